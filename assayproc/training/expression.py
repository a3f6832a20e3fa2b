"""Extract the log2 expression of the candidate genes from a training matrix."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from assayproc.signatures.gene_names import GeneIndex, is_gene
from assayproc.signatures.sample_state import to_sample_matrix
from assayproc.signatures.scales import to_log2
from assayproc.stats.row_statistics import average_rows
from assayproc.training.options import (
    TrainingOptions,
)
from assayproc.training.selection import SampleSelection
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, Matrix
from parsers.tabular.cells import to_snake_case


def extract_expression(
    matrix: Matrix, options: TrainingOptions, selection: SampleSelection
) -> tuple[Floats, tuple[str, ...]]:
    """Return log2 values and gene names as scoring reads them.

    An undetected gene takes its bound, and columns with equal names are averaged.
    """
    if not options.uses_genes:
        return np.empty((len(matrix.samples), 0)), ()
    mismatches = {
        sample: state.scale_mismatch.text
        for sample, state in to_sample_matrix(matrix).states.items()
        if state.scale_mismatch and state.scale_mismatch.code != "looks_centered"
    }
    for reason in dict.fromkeys(mismatches.values()):
        if (
            sum(mismatches.get(sample) == reason for sample in selection.rows)
            > len(selection.rows) / 2
        ):
            raise InputError(reason)
        selection.filter_samples(
            [mismatches.get(sample) != reason for sample in selection.rows], reason
        )
    if matrix.scale == "ct" and options.depends_on_input_amount:
        raise InputError(
            f"{options.method} cannot be trained on raw Ct values: its score would change with "
            "the amount of RNA in each sample",
            "Train on the expression.csv that `assayproc process` writes, or on ΔCt values with "
            "--scale dct",
        )
    selected_columns = None
    if options.genes:
        gene_columns = GeneIndex(matrix.genes).find_columns(options.genes)
        selected_columns = sorted({column for columns in gene_columns for column in columns})
        if absent := [gene for gene, c in zip(options.genes, gene_columns, strict=True) if not c]:
            if not selected_columns:
                raise InputError(
                    f"the matrix has none of {format_truncated_list(absent)}", "Correct --genes"
                )
            selection.notes.append(
                f"Genes left out (not in the matrix): {format_truncated_list(absent)}."
            )
    elif clinical := _find_clinical_columns(matrix.genes, selection):
        selected_columns = [
            column for column, name in enumerate(matrix.genes) if name not in clinical
        ]
        selection.notes.append(
            f"Columns left out (in the sheet, and no gene): {format_truncated_list(clinical)}."
        )
    log2 = to_log2(matrix, selected_columns)
    values = log2.values
    if log2.bounds is not None:
        values = np.where(np.isnan(values), log2.bounds, values)
    probes = defaultdict(list)
    for column, gene in enumerate(log2.genes):
        probes[gene].append(column)
    if len(probes) < len(log2.genes):
        values = np.column_stack([average_rows(values[:, columns]) for columns in probes.values()])
    measured_counts = dict(zip(matrix.samples, np.isfinite(values).sum(axis=1), strict=True))
    median_count = np.median([measured_counts[sample] for sample in selection.rows])
    selection.filter_samples(
        [measured_counts[sample] >= median_count / 2 for sample in selection.rows], "mostly empty"
    )
    return values, tuple(probes)


def _find_clinical_columns(names: Iterable[str], selection: SampleSelection) -> dict[str, None]:
    """Find the matrix columns that are sample sheet columns and not genes.

    Users keep outcomes and genes in one table, and an outcome would predict itself.
    """
    columns = {column for row in selection.rows.values() for column in row}
    return dict.fromkeys(n for n in names if to_snake_case(n) in columns and not is_gene(n))
