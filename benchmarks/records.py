"""Time each workspace command, as a whole process, on a workspace of nCounter cartridges.

python -m benchmarks.records [--runs N...] [--baseline ASSAYPROC]

The lanes are the blood study's 120, and copies of them with every count drawn afresh. ASSAYPROC is
another version's command, which is timed at the first size on a workspace of its own.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.counts import write_lanes
from benchmarks.timing import ASSAYPROC, print_table, time_process

HASH_ALL = """
import hashlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    if path.is_file():
        hashlib.sha256(path.read_bytes()).digest()
"""


def iter_jobs(executable, root, lane_directory, *, is_baseline):
    """Yield each job's name and command. Each job needs those before it to have run."""
    reason = ("--reason", "timing")
    time_process([executable, "init", root, "--inbox", lane_directory])
    yield "watch --once", [executable, "watch", root, "--once"]
    yield "floor: hash every file", [sys.executable, "-c", HASH_ALL, root]
    yield "status", [executable, "status", root]
    yield "verify", [executable, "verify", root]
    yield "verify --recompute", [executable, "verify", root, "--recompute"]
    yield "export", [executable, "export", root, "--out", root.with_suffix(".export")]
    if not is_baseline:
        backup_directory, restored = root.with_suffix(".backup"), root.with_suffix(".restored")
        yield "backup", [executable, "backup", root, "--out", backup_directory]
        yield "restore", [executable, "restore", backup_directory, restored]
        shutil.rmtree(backup_directory)
    run = min(path.name for path in (root / "results").iterdir())
    yield "reprocess, one run", [executable, "reprocess", root, run, *reason]
    if not is_baseline:
        time_process([executable, "reprocess", restored, run, *reason])  # held by the restore
        yield "reject", [executable, "reject", restored, run, *reason]
        time_process([executable, "reprocess", restored, run, "--reopen", *reason])
        yield "release", [executable, "release", restored, run, *reason]
    yield "reprocess --all", [executable, "reprocess", root, "--all", *reason]
    if not is_baseline:
        yield "finish-restore", [executable, "finish-restore", restored, *reason]
        save_sheet(root, lane_directory, "first")
        for action in ("apply", "dismiss"):
            (review,) = save_sheet(root, lane_directory, action)
            yield action, [executable, action, root, review["run"], review["id"], *reason]
        add_user = [executable, "user", "add", root, "timing", "--password-stdin"]
        yield "user add", ["sh", "-c", 'echo "a long timing password" | "$@"', "sh", *add_user]


def save_sheet(root, lane_directory, patient):
    """Name the first lane's patient in a sheet, and return the corrections that it proposes."""
    sheet = f"file,name\nlane00000.RCC,{patient}\n"
    (lane_directory / "worklist.csv").write_text(sheet, encoding="utf-8")
    time_process([ASSAYPROC, "watch", root, "--once"])
    return json.loads(time_process([ASSAYPROC, "status", root, "--json"])[2])["companions"]


def measure_jobs(executable, run_count):
    with tempfile.TemporaryDirectory() as name:
        lane_directory = write_lanes(Path(name, "lanes"), 12 * run_count)
        root, is_baseline = Path(name, "lab"), executable != ASSAYPROC
        jobs = iter_jobs(executable, root, lane_directory, is_baseline=is_baseline)
        return {job: time_process(command)[:2] for job, command in jobs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--baseline", type=Path)
    options = parser.parse_args()
    columns = {}
    if options.baseline:
        columns["baseline"] = measure_jobs(options.baseline, options.runs[0])
    columns |= {f"{count:,} runs": measure_jobs(ASSAYPROC, count) for count in options.runs}
    print_table(
        ("job", *columns),
        (
            (
                job,
                *(
                    "{:.3g} s, {:.0f} MB".format(*c[job]) if job in c else ""
                    for c in columns.values()
                ),
            )
            for job in list(columns.values())[-1]
        ),
    )


if __name__ == "__main__":
    main()
