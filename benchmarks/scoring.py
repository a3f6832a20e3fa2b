"""What scoring costs beside reading, and how well two of its guards work on TCGA.

python -m benchmarks.scoring
"""

import sys
import tempfile
from copy import replace
from pathlib import Path

import numpy as np

from assayproc.pipeline.matrix_input import annotate_samples
from assayproc.pipeline.matrix_loading import load_matrix
from assayproc.pipeline.settings import load_settings
from assayproc.reference.fit_cohorts import fit_cohorts
from assayproc.signatures.catalog import load_signature
from assayproc.signatures.scales import detect_scale_mismatches, to_log2
from assayproc.signatures.scoring import score_samples
from benchmarks.matrices import list_gene_symbols, write_matrix
from benchmarks.timing import ASSAYPROC, SHARED, TABLE_FLOOR, TIMED, measure_commands, print_table

HAMANEH, MPI = map(load_signature, ("hamaneh2022", "gentles2015-mpi"))
SCORE = TIMED.format(
    "import pandas; from assayproc import score", "score(sys.argv[1], 'hamaneh2022', scale='log2')"
)


def benchmark_scoring(output_directory):
    """Time the 8-gene classifier on simulated matrices, as whole processes."""
    rows = []
    for samples, width in ((12, 800), (1000, 20_000)):
        genes = list_gene_symbols(width, HAMANEH.genes)
        values = np.random.default_rng(0).normal(8, 3, (samples, width)).round(2)
        names = [f"Sample_{i}" for i in range(samples)]
        layouts = {
            "rows": ("gene", genes, names, values.T),
            "columns": ("sample", names, genes, values),
        }
        for kind, layout in (("csv", "rows"), ("csv", "columns"), ("parquet", "rows")):
            path = output_directory / f"{samples}.{kind}"
            write_matrix(path, *layouts[layout])
            commands = {
                "floor": [sys.executable, "-c", TABLE_FLOOR, path],
                "command": [
                    ASSAYPROC,
                    "score",
                    path,
                    "--scale",
                    "log2",
                    "--signature",
                    HAMANEH.name,
                ],
                "Python": [sys.executable, "-c", SCORE, path],
            }
            floor, command, python = measure_commands(
                {name: lambda c=c: c for name, c in commands.items()}, 7
            ).values()
            size = f"{samples:,} x {width:,}, {kind}, genes in {layout}"
            rows.append([size, floor[0], command[0], floor[2], python[2]])
    print_table(["matrix", "floor", "score", "floor after imports", "Python"], rows)


def select_signature_genes(matrix, signature):
    return to_log2(matrix, [matrix.genes.index(gene) for gene in signature.genes])


def evaluate_scale_check(full_matrix):
    def count_mismatches(matrix):
        x = matrix.values
        centered = x - x.mean(axis=0)
        z = centered / np.maximum(x.std(axis=0), 1e-9)
        forms = (x, 2**x, 38 - x, 14 - x, z, centered)
        return [len(detect_scale_mismatches(replace(matrix, values=values))) for values in forms]

    kinds = ["log2", "linear", "Ct", "ΔCt", "z-scores", "centered"]
    print_table(
        [f"of {len(full_matrix.samples)}, declared log2", *kinds],
        [
            ["all genes", *count_mismatches(full_matrix)],
            ["8 genes", *count_mismatches(select_signature_genes(full_matrix, HAMANEH))],
        ],
    )


def evaluate_censoring(matrix, rows):
    def compute_calls(scored, fitted_on):
        cohorts, _ = fit_cohorts(fitted_on, [MPI], rows)
        return np.array(
            [s.call for s in score_samples(scored, [MPI], annotations=rows, cohorts=cohorts)]
        )

    expected_calls, x = compute_calls(matrix, matrix), matrix.values
    krt6a, table = np.array(matrix.genes) == "KRT6A", []
    for fraction in (0.3, 0.5):
        limit = np.quantile(x[expected_calls != ""][:, krt6a], fraction)
        is_censored = krt6a & (x < limit)
        censored = replace(
            matrix,
            values=np.where(is_censored, np.nan, x),
            bounds=np.where(is_censored, limit, np.nan),
        )
        filled = replace(matrix, values=np.where(is_censored, limit, x))
        for method, fitted_on in (("bounds", censored), ("values", filled)):
            actual_calls = compute_calls(censored, fitted_on)
            changed = (actual_calls != "") & (actual_calls != expected_calls)
            table.append(
                [
                    f"{fraction:.0%}",
                    method,
                    (actual_calls != expected_calls).sum() - changed.sum(),
                    changed.sum(),
                ]
            )
    print_table(["KRT6A hidden in", "reference takes limits as", "no call", "call changed"], table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        benchmark_scoring(Path(scratch))
    cohort_directory = SHARED / "cohorts" / "tcga_luad"
    tcga = load_matrix(cohort_directory / "expression.csv.gz", "log2")
    evaluate_scale_check(tcga)
    evaluate_censoring(
        select_signature_genes(tcga, MPI),
        annotate_samples(tcga, load_settings(samples=cohort_directory / "samples.csv"))[0],
    )
