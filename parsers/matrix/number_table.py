"""Reader for large tables of named numbers: text, workbook or Parquet.

Errors raised here may not name the file.
"""

from collections.abc import Callable, Iterable
from copy import replace

import msgspec
import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from parsers.block_boundary import check_block_boundary
from parsers.companions import is_own_workbook
from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.limits import MAX_CELLS, MAX_MATRIX_VALUES, MAX_ROWS, SPLIT_FILE_FIX, check_limit
from parsers.core.model import Floats
from parsers.core.reader_options import ReaderOptions
from parsers.core.source import Source, decode_text
from parsers.matrix.number_rows import ParsedRows, RowParser
from parsers.matrix.text_lines import TextLines
from parsers.tabular import cells
from parsers.tabular.cells import CellRows, TabularFile, clean_text, normalize_header
from parsers.tabular.last_cell import make_last_cell_error, may_be_truncated
from parsers.tabular.layout import (
    ANNOTATION_HEADERS,
    LAYOUT_SEARCH_ROWS,
    NAME_HEADERS,
    SAMPLE_HEADERS,
    find_columns,
    find_layout,
    find_value_columns,
    get_cell,
    is_mostly_numeric,
    is_number,
    require_named_columns,
)
from parsers.tabular.numbers import DecimalSeparator

type DecimalSeparatorRule = Callable[[Iterable[str]], DecimalSeparator]

_HEAD_CHARACTERS = 2**21


class NumberTable(msgspec.Struct, frozen=True, kw_only=True):
    corner_header: str  # the heading over the row names
    row_names: list[str]
    column_names: list[str]
    values: Floats  # NaN: no value. Infinite: a word such as Undetermined
    classes: list[str]  # of the rows, where the table has a class column
    excluded_names: list[str]  # rows and columns of text
    headers: list[str]  # of all columns
    unnamed_cells: list[str] = []  # rows of values without a name
    has_undetected: bool = False  # if false, no value is infinite
    is_own_workbook: bool = False


def read_number_table(
    source: Source, choose_separator: DecimalSeparatorRule, options: ReaderOptions
) -> NumberTable:
    if source.data.startswith(b"PAR1"):
        return _read_parquet(source, options)
    book = TabularFile(source, options)
    if book.is_workbook:
        return _read_workbook(book, choose_separator)
    if source.is_binary:
        raise _make_no_table_error()
    cells.check_fully_written(source)
    check_block_boundary(source)
    separator = _detect_separator(decode_text(source.data[:_HEAD_CHARACTERS]))
    separator_count = cells.count_most_frequent_byte(separator.encode(), source.data)
    check_limit(separator_count, MAX_MATRIX_VALUES, "values", SPLIT_FILE_FIX)
    lines = TextLines(source)
    longest = max(lines.byte_counts, default=1)
    check_limit(longest, MAX_CELLS, "characters in a line", SPLIT_FILE_FIX)
    head_count = min(len(lines), LAYOUT_SEARCH_ROWS, max(_HEAD_CHARACTERS // longest, 12))
    rows = [cells.split_line(lines[index], separator) for index in range(head_count)]
    table = _read_rows(
        rows, lambda parser: parser.parse_lines(lines, separator), choose_separator, options
    )
    if source.may_end_within_cell:
        _check_last_value(cells.split_line(lines[len(lines) - 1], separator), rows, table)
    return table


def _check_last_value(last_row: list[str], head: CellRows, table: NumberTable) -> None:
    """Raise if the file ends in a value that may be truncated. A lost value is only missing."""
    if table.row_names[-1] not in map(clean_text, last_row) or not is_number(last_row[-1]):
        return
    column = (row[-1] for row in head if len(row) == len(last_row))
    # A whole number's lost digits change it tenfold, and no other cell bounds its length.
    is_whole_number = last_row[-1].strip().lstrip("-0").isdecimal()
    other_cells = filter(is_number, (*last_row[1:-1], *column))
    if is_whole_number or may_be_truncated(last_row[-1], other_cells):
        raise make_last_cell_error(last_row[-1])


def _detect_separator(text: str) -> str:
    """Detect the cell separator, allowing the single space of R's `write.table`.

    Columns aligned with several spaces are not supported.
    """
    separator, head = cells.find_separator(text), text[:_HEAD_CHARACTERS]
    return " " if separator not in head and "  " not in head else separator


def _read_workbook(book: TabularFile, choose_separator: DecimalSeparatorRule) -> NumberTable:
    book.require_worksheet_match()
    sheets = [
        sheet for sheet in book.sheet_names if _is_number_table(book.get_rows(sheet), book.options)
    ]
    sheets = [sheet for sheet in sheets if normalize_header(sheet) == "expression"] or sheets
    if not sheets:
        raise _make_no_table_error()
    rows = book.get_rows(sheets[0])
    if any(book.get_rows(sheet) != rows for sheet in sheets[1:]):
        raise book.make_worksheet_choice_error(sheets, "tables of numbers")
    if (is_own := is_own_workbook(book)) and sheets[0] == "raw":
        raise InputError(
            "is assayproc's workbook, whose worksheet `raw` holds the samples that failed QC too",
            "Give its worksheet `expression`, with --scale log2",
        )
    table = _read_rows(
        rows[:LAYOUT_SEARCH_ROWS],
        lambda parser: parser.parse_cells(rows),
        choose_separator,
        book.options,
    )
    # A cell may wrap its text over several lines.
    return replace(
        table,
        row_names=[" ".join(name.split()) for name in table.row_names],
        column_names=[" ".join(name.split()) for name in table.column_names],
        is_own_workbook=is_own,
    )


def _is_number_table(rows: CellRows, options: ReaderOptions) -> bool:
    layout = find_layout(rows, options)
    if not layout:
        return False
    values = [
        cell
        for row in rows[layout.header_row + 1 :][:20]
        for cell in layout.drop_name_cell(row)[:50]
        if cell
    ]
    return is_mostly_numeric(values)


def _read_rows(
    head: CellRows,
    parse: Callable[[RowParser], ParsedRows],
    choose_separator: DecimalSeparatorRule,
    options: ReaderOptions,
) -> NumberTable:
    """Find the layout in `head`, the first rows, and pass its RowParser to `parse`."""
    layout = find_layout(head, options)
    body = head[layout.header_row + 1 :] if layout else []
    body = [row for row in body if layout and get_cell(row, layout.name_column).strip()]
    if not layout or not body:
        raise _make_no_table_error()
    require_named_columns(layout, options)
    columns, excluded_headers = find_value_columns(layout, body, options)
    if not columns:
        raise _make_no_table_error()
    mark = choose_separator(
        row[column].strip() for row in body for column in columns[:200] if column < len(row)
    )
    parsed = parse(RowParser(layout, columns, mark))
    if not parsed.names:
        raise _make_no_table_error()
    return NumberTable(
        corner_header=layout.corner_header,
        row_names=parsed.names,
        column_names=[clean_text(layout.headers[column]) for column in columns],
        values=parsed.values,
        classes=parsed.classes,
        excluded_names=excluded_headers + parsed.text_rows,
        headers=layout.headers,
        unnamed_cells=parsed.unnamed_cells,
        has_undetected=parsed.has_undetected,
    )


def _read_parquet(source: Source, options: ReaderOptions) -> NumberTable:
    if not source.data.endswith(b"PAR1"):
        raise IncompleteFileError("ends early: it was cut short", "Copy the file again")
    try:
        # A copy: an Arrow thread that holds a Python object as Python exits may abort the process.
        stream = pa.BufferOutputStream()
        stream.write(source.data)
        file = pq.ParquetFile(pa.BufferReader(stream.getvalue()))
        metadata = file.metadata
        check_limit(metadata.num_rows, MAX_ROWS, "rows", SPLIT_FILE_FIX)
        check_limit(
            metadata.num_rows * metadata.num_columns, MAX_MATRIX_VALUES, "values", SPLIT_FILE_FIX
        )
        table = file.read()
        names, numeric, text, named = table.column_names, [], {}, {}
        ignored = find_columns(names, options.get_headers("ignore"))
        targets, samples = (
            find_columns(names, options.get_headers(r)) for r in ("target", "sample")
        )
        has_text = any(
            pa.types.is_string(t) or pa.types.is_large_string(t) for t in table.schema.types
        )
        # Beside a column of text names, a numeric `ID` is a candidate for `select_samples`.
        name_headers = {*SAMPLE_HEADERS, *(ANNOTATION_HEADERS if has_text else NAME_HEADERS)}
        for index, (name, column) in enumerate(zip(names, table.columns, strict=True)):
            if index in ignored:
                continue
            is_values = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
            label = "" if name.startswith("__index_level_") else normalize_header(name)
            if index in targets or (index in samples and not is_values):
                role = "gene" if index in targets else "sample"
                named[role] = [str(cell) if cell is not None else "" for cell in column.to_pylist()]
            elif (
                is_values
                and label
                and (label not in name_headers or index in samples)
                and (index or label not in NAME_HEADERS)
            ):
                numeric.append(index)
            elif label or not is_values:
                text[label] = ["" if cell is None else str(cell) for cell in column.to_pylist()]
        if not numeric or not table.num_rows:
            raise _make_no_table_error()
        # As a tensor, since `to_numpy` imports pandas.
        (batch,) = table.select(numeric).combine_chunks().to_batches()
        tensor = batch.to_tensor(null_to_nan=True, row_major=False)
        values = np.asarray(tensor, dtype=np.float64)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"is not readable Parquet ({error})", "Write it again") from error
    text |= named
    corner = next(
        (key for key in (*named, *SAMPLE_HEADERS, *NAME_HEADERS, "", *text) if key in text), None
    )
    if corner is None:
        raise _make_no_table_error()
    if np.isinf(values).any() or "" in text[corner]:
        raise InputError(
            "has infinite values, or a row without a name",
            "Name every row, and leave a value empty where there is no measurement",
        )
    return NumberTable(
        corner_header=corner,
        row_names=text.pop(corner),
        column_names=[names[index] for index in numeric],
        values=values,
        classes=text.pop("class", []),
        excluded_names=list(text),
        headers=names,
    )


def _make_no_table_error() -> InputError:
    return InputError(
        "is not a table of numbers with names in its first row and column",
        "Give a CSV, TSV, .xlsx or Parquet file, with genes in rows or in columns",
    )
