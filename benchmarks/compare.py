"""`compare` against R's limma, and the growth of `compare` and `precision` with their input.

python -m benchmarks.compare

Every time is the wall time of a whole process, on a simulated CSV matrix.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path

lazy import numpy as np
lazy import pandas as pd

from benchmarks.timing import ASSAYPROC, measure_commands, print_table, time_process
lazy from benchmarks.matrices import list_gene_symbols, write_matrix

LIMMA = Path(__file__).with_name("limma.R")
GROUP_OPTIONS = ("--group", "arm", "--baseline", "control")
OUTPUT_NUMBERS = count()


def write_study(directory, sample_count, gene_count):
    """Write a matrix and its sheet: two arms, and specimens of 20 days, 2 runs and 2 replicates."""
    rng = np.random.default_rng(0)
    indices = np.arange(sample_count)
    names = [f"Sample_{index}" for index in indices]
    values = rng.normal(rng.uniform(5, 13, gene_count), 0.6, (sample_count, gene_count))
    values[::2, :40] += 1
    matrix, sheet = directory / "matrix.csv", directory / "samples.csv"
    write_matrix(matrix, "sample", names, list_gene_symbols(gene_count), values.round(4))
    arms = pd.DataFrame({"sample": names, "arm": np.where(indices % 2, "control", "treated")})
    arms.to_csv(sheet, index=False)
    design = {"specimen": indices // 80, "day": indices % 80 // 4, "run": indices % 4 // 2}
    pd.DataFrame({"sample": names, **design}).to_csv(directory / "replicates.csv", index=False)
    return matrix, sheet


def write_study_in_child(*arguments):
    """Keep this process small: Linux counts its peak memory in that of each command."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_study, *arguments).result()


def make_command(name, matrix, sheet, *options):
    output_directory = matrix.with_name(f"out{next(OUTPUT_NUMBERS)}")
    arguments = (matrix, "--scale", "log2", "--samples", sheet, "--out", output_directory)
    return [ASSAYPROC, name, *arguments, *options]


def benchmark_comparison(directory, sample_count):
    """Yield a row for the table alone, and one for the table with its figures."""
    matrix, sheet = write_study_in_child(directory, sample_count, 800)
    limma = ["Rscript", LIMMA, matrix, sheet, "arm", "control", "1", directory / "limma.csv"]
    for job, options, limma_options, repeats in (
        ("table", ["--no-report"], [], 15),
        ("table and figures", [], [directory / "limma.pdf"], 15 if sample_count < 100 else 1),
    ):
        commands = {
            "assayproc": lambda o=options: make_command(
                "compare", matrix, sheet, *GROUP_OPTIONS, *o
            ),
            "limma": lambda o=limma_options: [*limma, *o],
        }
        seconds, limma_seconds = (
            result[0] for result in measure_commands(commands, repeats).values()
        )
        yield f"{sample_count:,} x 800", job, seconds, limma_seconds, limma_seconds / seconds


def benchmark_growth(directory, sample_count, gene_count):
    """Return the seconds and peak MB of `compare` and of `precision`, with their reports."""
    matrix, sheet = write_study_in_child(directory, sample_count, gene_count)
    commands = (
        make_command("compare", matrix, sheet, *GROUP_OPTIONS),
        make_command("precision", matrix, directory / "replicates.csv"),
    )
    row = [f"{sample_count:,} x {gene_count:,}"]
    for seconds, megabytes, _ in map(time_process, commands):
        row += [seconds, round(megabytes)]
    return row


def main():
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        print_table(
            ["samples x genes", "job", "assayproc", "limma", "ratio"],
            [row for size in (12, 1200) for row in benchmark_comparison(directory, size)],
        )
        sizes = ((1200, 800), (12_000, 800), (80, 2000), (80, 20_000))
        print_table(
            ["samples x genes", "compare, s", "MB", "precision, s", "MB"],
            [benchmark_growth(directory, *size) for size in sizes],
        )


if __name__ == "__main__":
    main()
