"""Plain count tables: a header of sample names, then one row per probe.

A table with a column of nCounter classes (nSolver's raw table, R packages, assayproc's
raw.csv) has platform ncounter; one with HTG control probes has platform htg. Any other
table has no platform, and its assay must name one. Samples may be in rows instead, if
the first header is `sample`.
"""

from itertools import zip_longest

import numpy as np

from parsers.companions import UnknownFile
from parsers.core.errors import InputError
from parsers.core.model import CountRun, Floats, Sample
from parsers.core.source import get_lane_name, is_rcc_file_name
from parsers.counts.block import (
    CountBlock,
    check_table_size,
    make_missing_probes_error,
    warn_of_excluded_columns,
)
from parsers.counts.htg import check_htg_controls_complete
from parsers.counts.nsolver import check_trailing_controls
from parsers.counts.probes import (
    has_control_probes,
    has_htg_controls,
    infer_classes_from_names,
    infer_platform_from_classes,
    is_probe_class,
)
from parsers.counts.validation import NotRawCountsError
from parsers.tabular.cells import CellRows, TabularFile, clean_text, is_blank, normalize_header
from parsers.tabular.layout import (
    CLASS_HEADERS,
    LAYOUT_SEARCH_ROWS,
    NAME_HEADERS,
    PROBE_HEADERS,
    SAMPLE_HEADERS,
    TableLayout,
    are_gene_symbols,
    find_layout,
    find_value_columns,
    get_cell,
    get_table_options,
    has_known_header,
    is_mostly_numeric,
    is_number,
    require_named_columns,
)
from parsers.tabular.numbers import infer_decimal_separator, parse_number
from parsers.tabular.sample_selection import select_samples, warn_of_unmatched_columns

RAW_TABLE_HEADERS = ["gene", "class"]  # of assayproc's raw.csv, whose other columns are all samples
_MIN_TABLE_LENGTH = 8  # with fewer rows or columns, counts look like any other list
_SAMPLE_SHEET_HEADERS = set("age sex stage lot lane cartridge specimen role histology".split())


def read_class_table(book: TabularFile, sheet: str) -> CountRun | None:
    """Read a count table that has a probe class column; return None if `sheet` is not one."""
    rows = book.get_rows(sheet)
    options = get_table_options(book.options)
    layout = find_layout(rows, options)
    if len(rows) == 1 and {"codeclass", "classname"}.intersection(
        map(normalize_header, rows[0][:5])
    ):
        raise make_missing_probes_error()
    # A sample sheet can have a `class` of Positive and Negative too.
    if not layout or layout.class_column is None or layout.corner_header in SAMPLE_HEADERS:
        return None
    # A qPCR table's `Type` can be Endogenous too, so other class headers are tried last.
    class_header = normalize_header(get_cell(layout.headers, layout.class_column))
    if class_header not in CLASS_HEADERS and not options.get_headers("class"):
        return None
    classes = (get_cell(row, layout.class_column).strip() for row in rows[:LAYOUT_SEARCH_ROWS])
    return (
        _read_count_table(book, sheet, rows, layout) if any(map(is_probe_class, classes)) else None
    )


def read_plain_table(book: TabularFile, sheet: str) -> CountRun | None:
    """Read a table of names and whole numbers; return None if `sheet` is not one.

    This reader is the least specific, so call it after every other.
    """
    rows = book.get_rows(sheet)
    if not (layout := find_layout(rows, get_table_options(book.options))):
        return None
    _check_classes(layout, rows)
    body_rows = [
        row for row in rows[layout.header_row + 1 :][:LAYOUT_SEARCH_ROWS] if not is_blank(row)
    ]
    labels = [cell.strip() for cell in layout.drop_name_cell(layout.headers) if cell.strip()]
    if layout.name_role == "gene":
        return _read_count_table(book, sheet, rows, layout)
    if not _has_count_columns(layout, body_rows) or _SAMPLE_SHEET_HEADERS.intersection(
        map(normalize_header, labels)
    ):
        return None
    names = [get_cell(row, layout.name_column).strip() for row in rows[layout.header_row + 1 :]]
    try:
        if _can_list_samples(layout, names, labels):
            if _has_samples_in_rows(layout, names, labels):
                return _read_transposed(book, sheet, rows, layout)
            return (
                _read_count_table(book, sheet, rows, layout)
                if _is_probe_list(layout, names)
                else None
            )
        has_probe_header = (
            layout.corner_header in ("", *NAME_HEADERS) or layout.class_column is not None
        )
        if has_probe_header or has_control_probes(names) or len(body_rows) >= _MIN_TABLE_LENGTH:
            _check_probe_names(layout, body_rows)
            return _read_count_table(book, sheet, rows, layout)
    except NotRawCountsError as error:
        if has_control_probes(names) or has_control_probes(labels):
            raise
        raise UnknownFile(
            "is a table of decimal values, not of raw counts",
            "If it is an expression matrix, give it with --scale to a command that takes one, "
            "such as `assayproc score`",
        ) from error
    return None


def _check_classes(layout: TableLayout, rows: CellRows) -> None:
    """Reject nSolver exports in other layouts, which would be skipped as sample sheets."""
    fix = "Export it from nSolver with a row a probe and a column a file, or give the RCC files"
    if any(row.count("Endogenous") >= _MIN_TABLE_LENGTH for row in rows[:LAYOUT_SEARCH_ROWS]):
        raise InputError("has its probes and their classes in columns", fix)
    if layout.corner_header in SAMPLE_HEADERS and layout.class_column == layout.name_column:
        raise InputError("has lanes' attributes, but no File Name row", fix)


def _can_list_samples(layout: TableLayout, names: list[str], labels: list[str]) -> bool:
    """Return whether rows could be samples.

    The evidence is the first header, RCC file names in the rows, or control probes in the
    header.
    """
    if layout.corner_header in SAMPLE_HEADERS or any(
        map(is_rcc_file_name, names[:LAYOUT_SEARCH_ROWS])
    ):
        return True
    has_probe_header = layout.corner_header in PROBE_HEADERS
    return has_control_probes(labels) and not (has_probe_header or _is_probe_list(layout, names))


def _is_probe_list(layout: TableLayout, names: list[str]) -> bool:
    """Return whether `names` are probes. Under a `sample` header, NEG_A is a control sample."""
    return are_gene_symbols(names) or (
        has_control_probes(names) and layout.corner_header != "sample"
    )


def _has_samples_in_rows(layout: TableLayout, names: list[str], labels: list[str]) -> bool:
    controls_in_rows, controls_in_columns = has_control_probes(names), has_control_probes(labels)
    probes_in_rows = _is_probe_list(layout, names)
    probes_in_columns = controls_in_columns or are_gene_symbols(labels)
    if (
        probes_in_columns
        and probes_in_rows
        and layout.corner_header != "sample"
        and controls_in_columns == controls_in_rows
    ):
        raise InputError(
            "does not show whether its rows are samples or probes",
            "Head the first column `gene` if they are probes, or `sample` if samples",
            location=f"row {layout.header_row + 1}",
        )
    return probes_in_columns and not (probes_in_rows and controls_in_rows)


def _has_count_columns(layout: TableLayout, body_rows: CellRows) -> bool:
    """Return whether the table is mostly numbers, apart from a few leading text columns."""
    rows = [layout.drop_name_cell(row)[:50] for row in body_rows[:20]]
    columns = [
        [cell for cell in cells if cell.strip()] for cells in zip_longest(*rows, fillvalue="")
    ]
    numeric = [is_mostly_numeric(cells) for cells in columns if cells]
    max_text_columns = max(len(numeric) // 4, layout.corner_header in NAME_HEADERS)
    return any(numeric) and numeric[numeric.index(True) :].count(False) <= max_text_columns


def _check_probe_names(layout: TableLayout, body_rows: CellRows) -> None:
    if layout.corner_header in NAME_HEADERS:
        return
    if is_mostly_numeric([get_cell(row, layout.name_column) for row in body_rows]):
        raise InputError(
            "has no probe names: its first column holds numbers",
            "Export it with the column of names; if these are gene ids, head the column `gene`",
        )


def _check_header(layout: TableLayout, samples: list[str]) -> None:
    """Reject a table without a header, whose first row is a probe name and counts."""
    if (
        layout.corner_header
        and not layout.name_role
        and not has_known_header(layout.headers)
        and all(map(is_number, samples))
    ):
        raise InputError(
            "has no row of sample names: its first row holds a name and numbers",
            "Add that row; if these numbers are the samples' names, head the probes' names `gene`",
            location=f"row {layout.header_row + 1}",
        )


def _read_transposed(
    book: TabularFile, sheet: str, rows: CellRows, layout: TableLayout
) -> CountRun:
    check_table_size(len(rows), max(map(len, rows)))
    padded_rows: CellRows = (
        [[]] * layout.header_row + [layout.headers] + rows[layout.header_row + 1 :]
    )
    columns = [list(cells) for cells in zip_longest(*padded_rows, fillvalue="")]
    headings = columns[layout.name_column]
    transposed_layout = TableLayout(layout.name_column, headings, name_column=layout.header_row)
    return _read_count_table(book, sheet, columns, transposed_layout, transposed=True)


def _is_own_raw_table(block: CountBlock) -> bool:
    """Whether the table has the format of raw.csv, in which a column named `ID` is a sample."""
    headers = block.rows[block.header_row]
    return (
        headers[:2] == RAW_TABLE_HEADERS
        and block.class_column == 1
        and all(map(str.strip, headers))
    )


def _parse_columns(rows: CellRows, columns: list[int]) -> Floats:
    """Return the numbers in these columns, with NaN for any other cell."""
    cells = [[get_cell(row, column).strip() for column in columns] for row in rows]
    mark = infer_decimal_separator(cell for row in cells for cell in row) or "."
    return np.array([[parse_number(cell, mark) for cell in row] for row in cells], dtype=np.float64)


def _has_ncounter_evidence(block: CountBlock, columns: list[int]) -> bool:
    """Whether every sample is headed by an RCC file name, above POS and NEG control probes."""
    headers = block.rows[block.header_row]
    return all(is_rcc_file_name(headers[column]) for column in columns) and (
        {"Positive", "Negative"} <= set(infer_classes_from_names(block.names, htg=False))
    )


def _read_count_table(
    book: TabularFile, sheet: str, rows: CellRows, layout: TableLayout, transposed: bool = False
) -> CountRun:
    check_table_size(len(rows), max(map(len, rows)))
    header, options = layout.header_row, get_table_options(book.options)
    if not transposed:
        require_named_columns(layout, options)
    rows = [*rows[:header], layout.headers, *rows[header + 1 :]]
    block = CountBlock(
        book,
        sheet,
        rows,
        header,
        header + 1,
        layout.name_column,
        layout.class_column,
        layout.accession_column,
        transposed,
    )
    if not block.probe_rows:
        raise InputError("has no probe names", "Export it with the column of names")
    names = [clean_text(cell) for cell in layout.headers]
    body = [rows[row_index] for row_index in block.probe_rows]
    is_own = _is_own_raw_table(block)
    numeric, excluded_headers = (
        (list(range(2, len(names))), []) if is_own else find_value_columns(layout, body, options)
    )
    indices, excluded = select_samples(
        [names[column] for column in numeric],
        lambda row_count: _parse_columns(body[:row_count], numeric),
        options,
        is_assayproc_table=lambda: is_own,
    )
    columns, excluded_headers = [numeric[index] for index in indices], excluded_headers + excluded
    warnings = warn_of_unmatched_columns(names, options)
    warnings += warn_of_excluded_columns(excluded_headers)
    if not is_own:
        if columns and not transposed:
            _check_header(layout, [names[column] for column in columns])
        names = [get_lane_name(name) for name in names]
        warnings += check_trailing_controls(block)
    check_htg_controls_complete(block)
    platform = (
        "htg" if has_htg_controls(block.names) else infer_platform_from_classes(block.classes or ())
    )
    if not platform and _has_ncounter_evidence(block, columns):
        platform = "ncounter"
    samples = {column: Sample(name=names[column], file=block.file) for column in columns}
    return block.to_run(samples, platform, warnings=warnings)
