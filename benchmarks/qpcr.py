"""qPCR exports: assayproc beside two open readers, and a floor that only reads the cells.

    python -m benchmarks.qpcr --peers-python PYTHON

PYTHON has allotropy and openreadout. Calls are timed by CPU, and whole processes by the clock.
Each contender runs in a process of its own, in turns.
The peers only read; a gap means that one cannot read the file. openreadout
returns a list of records, as `parse` does. `read` is `assayproc.read`, which builds a DataFrame.
"""

import argparse
import csv
import io
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

# Idle BLAS threads spin, and would count as CPU time. The peers inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

CORPUS = Path(__file__).resolve().parents[2] / "shared/corpus/qpcr"
# With the name that allotropy gives each one's format.
EXPORTS = {
    "ab-quantstudio/qs6flex_ddct_384.xls": "APPBIO_QUANTSTUDIO_DESIGNANDANALYSIS",
    "ab-quantstudio/qs5_ddct_384.xlsx": "APPBIO_QUANTSTUDIO_DESIGNANDANALYSIS",
    "ab-da2/qs7pro_rq_biogroups_384.xlsx": "APPBIO_QUANTSTUDIO_DESIGNANDANALYSIS",
    "ab-quantstudio/qs7flex_stdcurve_96.txt": "APPBIO_QUANTSTUDIO",
    "biorad-cfx/opus384_custom_export.csv": "CFXMAESTRO",
    "biorad-cfx/connect_Quantification_Cq_Results.csv": "CFXMAESTRO",
    "rdml/biorad_cfx_v11.rdml": "",
    "rdml/lc96_v11.rdml": "",
    "../qpcr-native/stepone.eds": "",
    "../qpcr-native/qs3.eds": "",
    "../qpcr-native/qs7_standard_curve.eds": "",
    "../qpcr-native/da2.eds": "",
}
ROUNDS = 3
SECONDS_PER_ROUND = 0.4


def read_cells_only(path):
    data = path.read_bytes()
    if path.suffix == ".eds":
        archive = zipfile.ZipFile(io.BytesIO(data))
        names = [name for name in archive.namelist() if "analysis_result" in name]
        return list(map(archive.read, names))
    if path.suffix == ".rdml":
        archive = zipfile.ZipFile(io.BytesIO(data))
        return [archive.read(name) for name in archive.namelist()]
    if path.suffix in (".csv", ".txt"):
        separator = "," if path.suffix == ".csv" else "\t"
        return list(csv.reader(data.decode().splitlines(), delimiter=separator))

    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return book.get_sheet_by_name("Results", load_merged_cells=False).to_python()


def parse_export(path, *, needs_digests=False):
    """Return the wells as records, which is `assayproc.read` without its DataFrame."""
    from parsers.registry import read_paths

    (run,) = read_paths([path], needs_digests=needs_digests).runs
    return run


def read_export(path):
    import assayproc

    return assayproc.read(path)


def analyse_export(path):
    """Analyse with the export's own settings: QC always, and RQ if it names a calibrator."""
    from assayproc.pipeline.process import process_runs
    from assayproc.pipeline.settings import Settings

    return process_runs([parse_export(path, needs_digests=True)], Settings())


def read_with_openreadout(path):
    import openreadout

    return openreadout.analyze(str(path), "qpcr")


def read_with_allotropy(path):
    from allotropy.parser_factory import Vendor
    from allotropy.to_allotrope import allotrope_from_file

    return allotrope_from_file(str(path), Vendor[EXPORTS[f"{path.parent.name}/{path.name}"]])


ASSAYPROC_JOBS = {
    "floor": read_cells_only,
    "parse": parse_export,
    "read": read_export,
    "parse and analyse": analyse_export,
}
PEER_JOBS = {"openreadout": read_with_openreadout, "allotropy": read_with_allotropy}


def measure_best_ms(job):
    """Return CPU ms per call in the fastest batch, after a warm-up. Windows ticks in 16 ms."""
    job()
    timings, start = [], time.process_time()
    while time.process_time() - start < SECONDS_PER_ROUND:
        calls, before = 0, time.process_time()
        while (elapsed := time.process_time() - before) < SECONDS_PER_ROUND / 4:
            job()
            calls += 1
        timings.append(1000 * elapsed / calls)
    return min(timings)


def time_exports(name):
    """Print one reader's milliseconds per export as JSON; None if a peer cannot read it."""
    job, times = (ASSAYPROC_JOBS | PEER_JOBS)[name], {}
    for export in EXPORTS:
        try:
            times[export] = measure_best_ms(lambda export=export: job(CORPUS / export))
        except Exception:
            if name in ASSAYPROC_JOBS:
                raise
            times[export] = None
    print(json.dumps(times))


def benchmark_in_process(peers_python):
    pythons = dict.fromkeys(ASSAYPROC_JOBS, sys.executable)
    pythons |= dict.fromkeys(PEER_JOBS if peers_python else (), peers_python)
    rounds = {name: [] for name in pythons}
    for round_index in range(ROUNDS):
        for name, python in pythons.items():
            if not (round_index and name == "allotropy"):  # it takes seconds a file
                output = subprocess.check_output([python, __file__, "--job", name])
                rounds[name].append(json.loads(output))
    rows = []
    for export in EXPORTS:
        ms = {
            name: min(filter(None, (times[export] for times in reader_rounds)), default="")
            for name, reader_rounds in rounds.items()
        }
        peer = min(filter(None, map(ms.get, PEER_JOBS)), default=None)
        speedups = [peer / ms[name] if peer else "" for name in ("parse", "read")]
        rows.append([Path(export).name, *ms.values(), *speedups])
    return ["ms after imports", *pythons, "fastest peer / parse", "/ read"], rows


def benchmark_whole_processes(peers_python, temporary_directory):
    from benchmarks.timing import ASSAYPROC, time_process

    workbook = CORPUS / next(iter(EXPORTS))
    peer = "import sys, pathlib, openreadout\nfor path in pathlib.Path(sys.argv[1]).iterdir():\n"
    peer += "    openreadout.analyze(str(path), 'qpcr')"
    rows = []
    for count, round_count in ((1, 15), (100, ROUNDS)):
        plate_directory = temporary_directory / f"plates{count}"
        write_copies(workbook, plate_directory, count)
        timings = []
        for round_index in range(round_count):
            out = temporary_directory / f"out{count}-{round_index}"
            commands = [
                [ASSAYPROC, "read", plate_directory],
                [ASSAYPROC, "process", plate_directory, "--no-report", "--out", out],
            ]
            commands += [[peers_python, "-c", peer, plate_directory]] if peers_python else []
            timings.append([time_process(command)[0] for command in commands])
        rows.append([count, *map(statistics.median, zip(*timings, strict=True))])
    headings = ["plates: seconds, whole process", "read", "process --no-report"]
    return headings + (["openreadout"] if peers_python else []), rows


def write_copies(workbook, plate_directory, count):
    """Write `count` copies with shifted Cq, so that none is a duplicate. .xls stores doubles."""
    data = bytearray(workbook.read_bytes())
    cqs = {data.find(struct.pack("<d", w.cq)): w.cq for w in parse_export(workbook).wells if w.cq}
    cqs.pop(-1, None)
    plate_directory.mkdir()
    for n in range(count):
        for offset, cq in cqs.items():
            struct.pack_into("<d", data, offset, cq + n / 100)
        (plate_directory / f"{n}.xls").write_bytes(data)


def benchmark_scaling():
    from assayproc.demo.qpcr import simulate_mpi_plate, simulate_patients
    from assayproc.pipeline.process import process_runs
    from assayproc.pipeline.settings import Settings
    from parsers.core.source import Source
    from parsers.registry import read_sources

    rows = []
    for count in (1, 25, 250):
        plates = (
            simulate_mpi_plate(simulate_patients(10, seed=n, prefix=f"{n}-"), seed=n)
            for n in range(count)
        )
        sources = [Source(f"{n}.txt", data) for n, data in enumerate(plates)]
        runs = read_sources(sources).runs
        wells = sum(len(run.wells) for run in runs)
        jobs = (
            lambda sources=sources: read_sources(Source(s.name, s.data) for s in sources),
            lambda runs=runs: process_runs(runs, Settings()),
        )
        rows.append([count, wells, *(1000 * measure_best_ms(job) / wells for job in jobs)])
    return ["simulated plates", "wells", "read, µs a well", "analyse, µs a well"], rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers-python", help="an interpreter with allotropy and openreadout")
    parser.add_argument("--job", choices=ASSAYPROC_JOBS | PEER_JOBS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not CORPUS.is_dir():
        parser.error(f"the public exports are absent from {CORPUS}")
    if options.job:
        time_exports(options.job)
        return

    from benchmarks.timing import print_table

    print_table(*benchmark_in_process(options.peers_python))
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(*benchmark_whole_processes(options.peers_python, Path(temporary_directory)))
    print_table(*benchmark_scaling())


if __name__ == "__main__":
    main()
