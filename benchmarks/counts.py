"""Read, QC and normalize nCounter lanes: assayproc beside its peers and a floor, in one run.

python -m benchmarks.counts --peers-python PYTHON --rscript RSCRIPT --baseline ASSAYPROC

PYTHON has ncountr; RSCRIPT has NACHO and nanostringr; ASSAYPROC is another version's command.
Only assayproc writes its results.
"""

import argparse
import re
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np

from assayproc.demo.htg import simulate_export
from benchmarks.timing import ASSAYPROC, SHARED, TABLE_FLOOR, TIMED, measure_commands, print_table

FLOOR = TIMED.format(
    "import pathlib, numpy",
    """
numpy.array([
    [int(line.rpartition(b",")[2]) for line in
     path.read_bytes().split(b"Code_Summary>")[1].splitlines()[2:-1]]
    for path in pathlib.Path(sys.argv[1]).iterdir()
])""",
)
API = TIMED.format(
    "import pandas; from assayproc import process",
    "result = process(sys.argv[1]); result.qc; result.normalized",
)
NCOUNTR = TIMED.format(
    "import ncountr",
    "run = ncountr.read_rcc(sys.argv[1], sample_id_pattern='(.*)', sample_id_from='filename')\n"
    "ncountr.qc(run); ncountr.normalize(run, method='pos_hk')",
)
NANOSTRINGR = (
    "library(nanostringr); x <- read_rcc(commandArgs(TRUE)[1]);"
    "q <- NanoStringQC(x$raw, x$exp); n <- HKnorm(x$raw)"
)
NACHO = (
    "library(NACHO); d <- commandArgs(TRUE)[1];"
    "x <- load_rcc(d, data.frame(IDFILE = list.files(d)), 'IDFILE')"
)


def write_lanes(lane_directory, lanes):
    """Write the blood study's 120 lanes and, beyond those, copies with resampled counts."""
    templates = sorted((SHARED / "corpus/nanostring/blood-hostresponse").iterdir())
    templates = [
        re.split(rb"(?<=,)(\d+)(?=\r?\n(?:Endog|House|Posit|Negat|</Code))", p.read_bytes())
        for p in templates
    ]
    rng = np.random.default_rng(0)
    lane_directory.mkdir()
    for i in range(lanes):
        copy, parts = i // len(templates), list(templates[i % len(templates)])
        if copy:
            parts[1::2] = [b"%d" % n for n in rng.poisson(list(map(int, parts[1::2])))]
            parts[0] = parts[0].replace(b"CartridgeID,", b"CartridgeID,%d " % copy)
        (lane_directory / f"lane{i:05}.RCC").write_bytes(b"".join(parts))
    return lane_directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-python")
    parser.add_argument("--rscript")
    parser.add_argument("--baseline")
    parser.add_argument("--repeats", type=int, default=5, help="each figure is their median")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        temporary_directory, numbers = Path(temporary_directory), count()

        def make_process_command(path, *arguments, executable=ASSAYPROC):
            command = [executable, "process", path, *arguments, "--out"]
            return lambda: [*command, temporary_directory / f"{next(numbers)}"]

        def make_process_commands(path, *arguments):
            versions = {"process": ASSAYPROC, "baseline": options.baseline}
            return {
                " ".join((name, *flags)): make_process_command(
                    path, *flags, *arguments, executable=executable
                )
                for name, executable in versions.items()
                for flags in (["--no-report"], [])
                if executable
            }

        timings = {}
        for lanes in (12, 96, 120, 1200, 12000):
            lane_directory = write_lanes(temporary_directory / f"lanes{lanes}", lanes)
            comparison_commands = {
                "floor": [sys.executable, "-c", FLOOR],
                "Python": [sys.executable, "-c", API],
            }
            if options.peers_python and lanes <= 1200:
                comparison_commands["ncountr"] = [options.peers_python, "-c", NCOUNTR]
            if options.rscript and lanes <= 96:  # past that, they take 5 times as long as ncountr
                comparison_commands["nanostringr"] = [options.rscript, "-e", NANOSTRINGR]
                comparison_commands["NACHO"] = [options.rscript, "-e", NACHO]
            commands = make_process_commands(lane_directory)
            if lanes <= 1200:
                for kind in ("parquet", "xlsx"):
                    commands[kind] = make_process_command(
                        lane_directory, "--no-report", "--format", kind
                    )
            commands |= {
                name: lambda c=[*c, lane_directory]: c for name, c in comparison_commands.items()
            }
            timings[lanes] = measure_commands(commands, options.repeats if lanes <= 1200 else 1)
        table = temporary_directory / "htp.csv"
        table.write_bytes(simulate_export(96, layout="plain", controls="htp", extra_targets=19370))
        assay = write_lenient_assay(temporary_directory)
        commands = {
            "floor": lambda: [sys.executable, "-c", TABLE_FLOOR, table],
            **make_process_commands(table, "--assay", assay),
        }
        htp = measure_commands(commands, options.repeats)
    print_timings(timings)
    print_table(
        ["96 Transcriptome samples", "seconds", "peak MB"],
        ([name, seconds, round(peak)] for name, (seconds, peak, _) in htp.items()),
    )


def write_lenient_assay(temporary_directory):
    """Write an assay under which every simulated sample passes QC, whatever its depth."""
    (temporary_directory / "htp.toml").write_text('platform = "htg"\nprofile = "ant"')
    return temporary_directory / "htp.toml"


def print_timings(timings):
    names = list(timings[12])
    rows = []
    for lanes, lane_timings in timings.items():
        peers = [
            lane_timings[name][0]
            for name in ("ncountr", "nanostringr", "NACHO")
            if name in lane_timings
        ]
        speedup = min(peers) / lane_timings["process --no-report"][0] if peers else ""
        rows.append(
            [
                lanes,
                *(lane_timings[n][0] if n in lane_timings else "" for n in names),
                speedup,
                round(lane_timings["process"][1]),
            ]
        )
    print_table(["lanes", *names, "times the fastest peer", "peak MB"], rows)
    in_process_names = [name for name in ("floor", "Python", "ncountr") if name in names]
    print_table(
        ["lanes, after imports", *in_process_names],
        (
            [
                n,
                *(
                    lane_timings[name][2] if name in lane_timings else ""
                    for name in in_process_names
                ),
            ]
            for n, lane_timings in timings.items()
        ),
    )


if __name__ == "__main__":
    main()
