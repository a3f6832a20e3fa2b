"""The Cox screen beside R, the balanced search's rate, and each trainer's default run on TCGA.

    python -m benchmarks.training --rscript RSCRIPT

RSCRIPT is an Rscript that has the survival package. The first two are timed by CPU. A trainer is
timed by the clock, as the whole command, reading the matrix included.
"""

import argparse
import gzip
import os
import subprocess
import tempfile
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from assayproc.pipeline.matrix_input import annotate_samples
from assayproc.pipeline.matrix_loading import load_matrix
from assayproc.pipeline.settings import load_settings
from assayproc.stats.cox import screen_genes
from assayproc.training.loading import prepare_training_input
from assayproc.training.methods import balanced
from assayproc.training.options import METHODS, ClassOptions, make_options
from benchmarks.timing import ASSAYPROC, SHARED, print_table, time_process

LUAD, LUSC = SHARED / "cohorts/tcga_luad", SHARED / "cohorts/tcga_lusc"
R_LOOP = """
library(survival)
directory <- commandArgs(TRUE)[1]
follow <- read.table(file.path(directory, "follow.txt"))
path <- file.path(directory, "values.bin")
x <- matrix(readBin(path, "double", file.size(path) / 8), nrow = nrow(follow))
y <- Surv(follow[[1]], follow[[2]])
seconds <- system.time(gain <- suppressWarnings(apply(x, 2, function(g) diff(coxph(y ~ g)$loglik))))
cat(seconds[["user.self"]] + seconds[["sys.self"]], format(2 * gain, digits = 12))
"""


def load_training_set(cohort_directory, method):
    matrix = load_matrix(cohort_directory / "expression.csv.gz", "log2")
    rows, _ = annotate_samples(matrix, load_settings(samples=cohort_directory / "samples.csv"))
    return prepare_training_input(matrix, rows, make_options(method)).dataset


def measure_cpu_seconds(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def benchmark_cox_screen(rscript, temporary_directory):
    dataset = load_training_set(LUAD, "cox-index")
    assayproc_seconds, screen = measure_cpu_seconds(
        lambda: screen_genes(dataset.months, dataset.outcome, dataset.values)
    )
    row = [
        f"{len(dataset.genes):,} genes x {len(dataset.rows)} patients",
        assayproc_seconds,
        "not run",
        "",
        "",
    ]
    if rscript:
        dataset.values.T.tofile(temporary_directory / "values.bin")
        np.savetxt(
            temporary_directory / "follow.txt", np.column_stack([dataset.months, dataset.outcome])
        )
        (temporary_directory / "loop.R").write_text(R_LOOP, encoding="utf-8")
        output = subprocess.check_output(
            [rscript, temporary_directory / "loop.R", temporary_directory], text=True
        )
        r_seconds, *chi_square = map(float, output.split())
        row[2:] = (
            r_seconds,
            r_seconds / assayproc_seconds,
            float(np.abs(screen.chi_square - chi_square).max()),
        )
    print_table(
        ["Cox screen", "assayproc, s", "R's coxph, s", "Ratio", "Largest gap in chi-square"], [row]
    )


def benchmark_balanced_search(combined_directory):
    """183 LUAD and 80 LUSC, as in the paper, and the 20 genes each way that differ most."""
    dataset = load_training_set(combined_directory, "balanced")
    rows = np.r_[np.flatnonzero(dataset.outcome)[:183], np.flatnonzero(~dataset.outcome)[:80]]
    values, luad = dataset.values[rows], dataset.outcome[rows]
    order = np.argsort(values[luad].mean(axis=0) - values[~luad].mean(axis=0))
    genes = np.column_stack([order[:-21:-1], order[:20]]).ravel()
    is_up, table = np.arange(40) % 2 == 0, []
    # With shuffled labels no candidate can be dropped early, which is the slowest case.
    for name, labels in ("real", luad), ("shuffled", np.random.default_rng(0).permutation(luad)):
        search, count = balanced.GeneSetSearch(values[:, genes], labels, is_up), 0
        start = time.process_time()
        for size in 4, 5, 6, 7:
            search.find_best(size, depth=20)
            count += balanced.count_candidates(is_up, size, depth=20)
        seconds = time.process_time() - start
        table.append([f"263 samples, {name} labels", f"{count:,}", seconds, count / seconds / 1e6])
    print_table(["Balanced search", "Candidates", "Seconds", "Million a second"], table)


def benchmark_trainers(combined_directory, temporary_directory):
    table = []
    for method, options in METHODS.items():
        cohort_directory = combined_directory if issubclass(options, ClassOptions) else LUAD
        command = [
            ASSAYPROC,
            "train",
            method,
            cohort_directory / "expression.csv.gz",
            "--scale",
            "log2",
        ]
        command += [
            "--samples",
            cohort_directory / "samples.csv",
            "--out",
            temporary_directory / f"{method}.toml",
        ]
        seconds, _, _ = time_process(command)
        data = "TCGA LUAD and LUSC" if cohort_directory == combined_directory else "TCGA LUAD"
        table.append([method, data, seconds])
    print_table(["Trainer", "Data", "Seconds"], table)


def join_cohorts(cohort_directory):
    """The two sheets start with the same four columns: sample, patient, histology and tissue."""
    cohort_directory.mkdir()
    first, second = (gzip.decompress((c / "expression.csv.gz").read_bytes()) for c in (LUAD, LUSC))
    joined = first + second.partition(b"\n")[2]
    (cohort_directory / "expression.csv.gz").write_bytes(gzip.compress(joined, 1))
    first, second = ((c / "samples.csv").read_bytes().splitlines() for c in (LUAD, LUSC))
    lines = (b",".join(line.split(b",")[:4]) for line in first + second[1:])
    (cohort_directory / "samples.csv").write_bytes(b"\n".join(lines))
    return cohort_directory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rscript", help="Without it, R is not timed.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        benchmark_cox_screen(arguments.rscript, directory)
        combined_directory = join_cohorts(directory / "combined")
        benchmark_balanced_search(combined_directory)
        benchmark_trainers(combined_directory, directory)
