"""Expression matrix reader: CSV, TSV, xlsx or Parquet, with genes in rows or columns."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import replace
from itertools import accumulate, compress

import numpy as np

from parsers.companions import detect_result_table, has_own_matrix_format
from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.message_format import format_truncated_list, prefix_file_name, quote_cell
from parsers.core.model import DEFAULT_CYCLE_COUNT, Floats, Matrix, Platform, Scale
from parsers.core.names import find_duplicate_names
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import Source, attach_file_name
from parsers.counts.probes import find_negative_names, is_control_class
from parsers.discovery import unpack_archive
from parsers.matrix.number_table import NumberTable, read_number_table
from parsers.tabular.cells import normalize_header
from parsers.tabular.gene_dates import repair_date_names
from parsers.tabular.layout import (
    AMBIGUOUS_HEADERS,
    LAYOUT_SEARCH_ROWS,
    PROBE_HEADERS,
    SAMPLE_HEADERS,
    SUMMARY_LABELS,
    get_table_options,
    is_number,
)
from parsers.tabular.numbers import DecimalSeparator, choose_decimal_separator
from parsers.tabular.sample_selection import select_samples, warn_of_unmatched_columns
lazy from parsers.counts.validation import infer_count_decimal_separator

_MAX_SAMPLED_NAMES = 200
_NOT_GENES = SUMMARY_LABELS | AMBIGUOUS_HEADERS
_IDENTIFIER_HEADERS = (*SAMPLE_HEADERS, "patient", "patientid", "specimen", "subject", "well")
_CT = r"(?:(?:mean|avg|average)[ _.]*)?c[tqp](?:[ _.]*(?:mean|avg|average|value))?"
_CT_HEADER = compile_lazily(rf"{_CT}[ _.:(-]+(.+?)\)?|(.+?)[ _.:(-]+{_CT}\)?", re.IGNORECASE)
_SAMPLE_NAME = re.compile(r"\S*\d\S*")  # mostly one word with a number in it
_GEO_BEGIN, _GEO_END = b"!series_matrix_table_begin", b"!series_matrix_table_end"


def read_matrix(
    source: Source,
    scale: Scale,
    *,
    is_gene: Callable[[str], bool],
    platform: Platform | None = None,
    options: ReaderOptions = NO_OPTIONS,
    keep_negatives: bool = False,
    list_own_samples: Callable[[], Sequence[str]] = list,
) -> Matrix:
    """Read an expression matrix on `scale`, without control probes unless `keep_negatives`.

    Empty cells and NA become NaN, and a Ct of Undetermined becomes a bound.
    `list_own_samples` returns the samples of the assayproc result that `source` may belong to.
    """
    extract_gene = _strip_ct_label if scale == "ct" else str
    options = get_table_options(options)
    with attach_file_name(source.name):
        member = _extract_table(source)
        # Only linear values reach the thousands that `1,234` could mean.
        table = read_number_table(
            member,
            _infer_linear_decimal_separator if scale == "linear" else choose_decimal_separator,
            options,
        )
        genes_in_rows = _has_genes_in_rows(table, lambda name: is_gene(extract_gene(name)))
        # In our own format, an empty last row is a target that no sample expressed.
        if not (table.is_own_workbook or has_own_matrix_format(member)):
            table = _drop_footer_rows(table, is_gene if genes_in_rows else _SAMPLE_NAME.fullmatch)
        _require_wide_format(table)
        if table.unnamed_cells and not genes_in_rows:
            raise InputError(
                "a row of values has no name",
                "Type the name there, or delete the row",
                location=f"cell {table.unnamed_cells[0]}",
            )
        samples, genes, values, excluded = _select_values(
            table,
            genes_in_rows,
            options,
            is_gene,
            lambda names: (
                table.is_own_workbook or (genes_in_rows and set(names) <= set(list_own_samples()))
            ),
            keep_negatives=keep_negatives,
        )
        if repeated := find_duplicate_names(samples):
            raise InputError(
                f"has more than one sample named {format_truncated_list(repeated)}",
                "Give each a name of its own, and one row or column with all of its genes",
            )
        if text_genes := [
            name for name in table.excluded_names if name.isupper() and is_gene(name)
        ]:
            raise InputError(
                f"has text in place of the values of {format_truncated_list(text_genes)}",
                "Leave a cell empty where there is no measurement",
            )
    genes, warnings = repair_date_names(list(map(extract_gene, genes)))
    if repeated := find_duplicate_names(genes):
        warnings.append(f"These genes occur more than once: {format_truncated_list(repeated)}.")
    warnings += warn_of_unmatched_columns([*table.headers, *table.row_names], options)
    if table.unnamed_cells:
        warnings.append(
            f"Rows of values with no gene name are left out: "
            f"{format_truncated_list(table.unnamed_cells)}."
        )
    if excluded_names := table.excluded_names + excluded:
        warnings.append(
            f"These hold no gene's or sample's values, and are left out: "
            f"{format_truncated_list(excluded_names)}."
        )
    bounds = None
    if table.has_undetected and (undetected := np.isinf(values)).any():
        values = np.where(undetected, np.nan, values)
        if scale == "ct":
            bounds = np.where(undetected, np.nanmax(values, initial=DEFAULT_CYCLE_COUNT), np.nan)
    return Matrix(
        samples=tuple(samples),
        genes=tuple(genes),
        values=values,
        scale=scale,
        platform=platform,
        bounds=bounds,
        warnings=prefix_file_name(source.name, warnings),
    )


def _select_values(
    table: NumberTable,
    in_rows: bool,
    options: ReaderOptions,
    is_gene: Callable[[str], bool],
    is_assayproc_table: Callable[[Sequence[str]], bool],
    *,
    keep_negatives: bool,
) -> tuple[list[str], list[str], Floats, list[str]]:
    """Return the samples, the genes, a row of values per sample, and the names left out."""
    samples, genes, values = table.row_names, table.column_names, table.values
    classes = [""] * len(genes)
    if in_rows:
        samples, genes, values = genes, samples, values.T
        classes = table.classes or [""] * len(genes)
    controls = set(filter(is_control_class, set(classes)))
    not_genes = {name for name in genes if name.isalpha() or " " in name}
    not_genes = {
        name for name in not_genes if normalize_header(name) in _NOT_GENES and not is_gene(name)
    }
    excluded = [name for name in genes if name in not_genes]
    negatives = find_negative_names(genes) if keep_negatives and controls else set()
    is_kept = [
        name not in not_genes and (probe_class not in controls or name in negatives)
        for name, probe_class in zip(genes, classes, strict=True)
    ]
    if not all(is_kept):
        genes, values = list(compress(genes, is_kept)), values[:, is_kept]
    indices, not_samples = select_samples(
        samples,
        lambda row_count: values[:, :row_count].T,
        options,
        lambda: is_assayproc_table(samples),
    )
    if not (indices and genes):
        raise InputError("has no samples or no genes", "Check the table, and --columns")
    if not_samples:
        return [samples[i] for i in indices], genes, values[indices], excluded + not_samples
    return samples, genes, values, excluded


def _extract_table(source: Source) -> Source:
    """Extract the only member of an archive, and the table of a GEO series matrix."""
    members = unpack_archive(source)
    if len(members) != 1:
        raise InputError(f"holds {len(members)} files", "Give the matrix by itself")
    (member,) = members
    if (result_table := detect_result_table(member)) not in ("", "expression", "normalized"):
        reason = "holds the samples that failed QC too" if result_table == "raw" else "is no matrix"
        raise InputError(
            f"is assayproc's {result_table} table, which {reason}",
            "Give the expression table beside it, with --scale log2",
        )
    if not member.data.startswith(b"!Series_"):
        return member
    preamble, _, remainder = member.data.partition(_GEO_BEGIN)
    table, end, _ = remainder.rpartition(_GEO_END)
    if not end:
        raise IncompleteFileError("ends before its table does", "Download it again")
    if table.strip().count(b"\n") == 0:
        raise InputError(
            "describes a GEO series, and holds no values",
            "Give the matrix from the series' supplementary files",
        )
    # Empty lines replace the descriptions, so that a message names the right row.
    padding = b"\n" * min(preamble.count(b"\n"), LAYOUT_SEARCH_ROWS // 2)
    return Source(member.name, padding + table, is_generated=True)


def _strip_ct_label(name: str) -> str:
    """Return the gene in a header: GAPDH for `Ct GAPDH` or `GAPDH (Cq mean)`."""
    match = _CT_HEADER.fullmatch(name)
    return (match[1] or match[2]) if match else name


def _drop_footer_rows(table: NumberTable, is_name: Callable[[str], object]) -> NumberTable:
    """Drop trailing rows with no values and no valid name, which are workbook footnotes."""
    end = len(table.row_names)
    while (
        end > 1 and np.isnan(table.values[end - 1]).all() and not is_name(table.row_names[end - 1])
    ):
        end -= 1
    return replace(
        table,
        row_names=table.row_names[:end],
        values=table.values[:end],
        classes=table.classes[:end],
        excluded_names=[*table.excluded_names, *table.row_names[end:]],
    )


def _require_wide_format(table: NumberTable) -> None:
    """Reject a long-format table, which as a matrix would average all patients into one."""
    headings = (*table.excluded_names, *table.column_names[:_MAX_SAMPLED_NAMES])
    if any(
        normalize_header(name) in _IDENTIFIER_HEADERS for name in headings
    ) and find_duplicate_names(table.row_names):
        raise InputError(
            "has a row for each sample and gene, so it is no matrix",
            "Give a qPCR export to `assayproc process`; pivot any other list to a column a sample",
        )


def _infer_linear_decimal_separator(cells: Iterable[str]) -> DecimalSeparator:
    cells = list(cells)
    separator = infer_count_decimal_separator(cells)
    if separator is None and (
        ambiguous_cell := next((cell for cell in cells if "," in cell), None)
    ):
        raise InputError(
            f"{quote_cell(ambiguous_cell)} could have a decimal comma or a thousands separator",
            "Save the table without thousands separators and with decimal points",
        )
    return separator or "."


def _has_genes_in_rows(table: NumberTable, is_gene: Callable[[str], bool]) -> bool:
    """Detect the orientation from the first header, unless the names contradict it.

    Names alone are not enough: C3 and T1 are used for both genes and samples.
    """
    rows, columns = (
        _select_evenly_spaced(table.row_names),
        _select_evenly_spaced(table.column_names),
    )
    corner = table.corner_header
    # `is_gene` is called as seldom as possible: a name that is no symbol loads all aliases.
    if any("." in name and is_number(name) for name in table.row_names) and is_gene(corner):
        raise InputError("has no column of sample names", "Add one in front, headed `sample`")
    if corner in PROBE_HEADERS:
        return any(map(is_gene, rows)) or sum(map(is_gene, columns)) / len(columns) <= 0.9
    if corner in SAMPLE_HEADERS:
        gene_counts = accumulate(map(is_gene, columns))
        has_gene_columns = any(count / len(columns) >= 0.1 for count in gene_counts)
        return not has_gene_columns and sum(map(is_gene, rows)) / len(rows) > 0.5
    row_fraction, column_fraction = (
        sum(map(is_gene, names)) / len(names) for names in (rows, columns)
    )
    if max(row_fraction, column_fraction) > 2 * min(row_fraction, column_fraction):
        return row_fraction > column_fraction
    raise InputError(
        "does not show whether its genes are in rows or in columns",
        "Head the first column `gene` if it lists genes, or `sample` if it lists samples",
    )


def _select_evenly_spaced(names: Sequence[str]) -> Sequence[str]:
    """Return at most _MAX_SAMPLED_NAMES of `names`, evenly spaced."""
    return names[:: len(names) // _MAX_SAMPLED_NAMES + 1]
