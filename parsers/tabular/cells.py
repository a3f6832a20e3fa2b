"""Delimited text and workbooks as rows of text cells."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from operator import contains, itemgetter

import numpy as np

from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.limits import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_ROWS,
    MAX_SHEETS,
    MAX_TABLE_BYTES,
    SPLIT_FILE_FIX,
    check_limit,
)
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import Source, get_base_name
lazy from parsers.tabular.workbook import Workbook, is_excel

type CellRows = list[list[str]]
type MergedRange = tuple[tuple[int, int], tuple[int, int]]
_MAX_HEADER_LENGTH = 1000
_PUNCTUATION = compile_lazily(r"[\W_]+")
# U+0085 is whitespace to Python, but half of a character in Shift-JIS that was read as Latin-1.
_PADDING = " \t\n\r\v\f\x1c\x1d\x1e\x1f\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_CHUNK_BYTES = 2**18
_INTERNING_MIN_CHARACTERS = 2**21
_MAX_INTERNED_CELLS = 2**17
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class TabularFile:
    """A file's sheets, each loaded when first asked for. Text is one sheet, named ''.

    Rows may differ in length. Row i is line or row i + 1 of the file, and cells are not trimmed.
    A file that is neither text nor an Excel workbook has no rows. `text_rows` replaces the
    usual splitting of text.
    """

    def __init__(
        self, source: Source, options: ReaderOptions = NO_OPTIONS, text_rows: CellRows | None = None
    ) -> None:
        self.source = source
        self.options = options
        self.is_workbook = source.data.startswith(WORKBOOK_SIGNATURES)
        self._loaded: dict[str, CellRows] = {} if text_rows is None else {"": text_rows}

    @cached_property
    def has_cells(self) -> bool:
        if self.is_workbook:
            return is_excel(self.source)
        return not self.source.is_binary

    @property
    def sheet_names(self) -> list[str]:
        """The candidates for the data: those that `options` selects, else the visible ones."""
        return self.selected_sheet_names or self.visible_sheet_names

    @property
    def visible_sheet_names(self) -> list[str]:
        """All visible worksheets, for metadata that accompanies the selected one."""
        return self._workbook.visible_sheet_names if self.is_workbook and self.has_cells else [""]

    @cached_property
    def selected_sheet_names(self) -> list[str]:
        """The worksheets, hidden or not, that `options.worksheets` names in this file."""
        if not (self.options.worksheets and self.is_workbook and self.has_cells):
            return []
        specific, general = self.options.get_worksheets(self.source.name)
        existing = {name.strip().casefold(): name for name in self._workbook.sheet_names}
        if missing := [name for name in specific if name.strip().casefold() not in existing]:
            raise self.make_missing_worksheet_error(missing)
        requested = {name.strip().casefold() for name in specific or general}
        return [name for key, name in existing.items() if key in requested]

    def require_worksheet_match(self) -> None:
        """Raise if `--worksheet` matched nothing here: a typo must not select the default."""
        _, general = self.options.get_worksheets(self.source.name)
        if general and not self.selected_sheet_names and len(self.visible_sheet_names) > 1:
            raise self.make_missing_worksheet_error(general)

    def make_missing_worksheet_error(self, names: Sequence[str]) -> InputError:
        return InputError(
            f"has no worksheet named {format_truncated_list(map(quote_cell, names))}; "
            f"its worksheets are "
            f"{format_truncated_list(map(quote_cell, self.visible_sheet_names), 20)}",
            "Correct --worksheet. For a worksheet of another file, write FILE:NAME",
            file=self.source.name,
        )

    def make_worksheet_choice_error(self, sheets: Sequence[str], content: str) -> InputError:
        """Return the error for candidate `sheets` that differ. `content` is a plural noun."""
        return InputError(
            f"has different {content} on {len(sheets)} worksheets "
            f"({format_truncated_list(map(quote_cell, sheets), 20)})",
            f"Name the one to read, as in --worksheet "
            f'"{get_base_name(self.source.name)}:{sheets[0]}" '
            "(`worksheet` in an assay or inbox), or save it as a file of its own",
            file=self.source.name,
        )

    def get_rows(self, sheet: str = "") -> CellRows:
        """Return the rows of `sheet`, loading and caching them on first use."""
        if not self.has_cells:
            return []
        if sheet not in self._loaded:
            self._loaded[sheet] = (
                self._workbook.read_rows(sheet) if self.is_workbook else self._parse_text_rows()
            )
        return self._loaded[sheet]

    def get_merged_ranges(self, sheet: str = "") -> list[MergedRange]:
        """Return the first and last cell of each merged range, as zero-based (row, column)."""
        return (
            self._workbook.read_merged_ranges(sheet) if self.is_workbook and self.has_cells else []
        )

    @cached_property
    def _workbook(self) -> Workbook:
        book, fix = Workbook(self.source), "Copy the sheets that you need to a new workbook"
        check_limit(len(book.sheet_names), MAX_SHEETS, "sheets", fix, self.source.name)
        return book

    def _parse_text_rows(self) -> CellRows:
        source, data, fix = self.source, self.source.data, SPLIT_FILE_FIX
        check_fully_written(source)
        check_limit(len(data), MAX_TABLE_BYTES, "bytes in a table", fix, source.name)
        row_count = count_most_frequent_byte(b"\n\r", data)
        cell_count = count_most_frequent_byte(b"\t;,", data)
        if cell_count < row_count:  # the cells may be separated by spaces
            cell_count = count_most_frequent_byte(b" ", data)
        check_limit(row_count, MAX_ROWS, "rows", fix, source.name)
        check_limit(cell_count, MAX_CELLS, "cells", fix, source.name)
        rows = parse_delimited_text(source.text)
        check_limit(max(map(len, rows), default=0), MAX_COLUMNS, "columns", fix, source.name)
        return rows


def count_most_frequent_byte(candidates: bytes, data: bytes) -> int:
    """Return how often the most frequent byte of `candidates` occurs in `data`."""
    # numpy counts ten times as fast as `bytes.count`. Chunks keep its temporary arrays small.
    array = np.frombuffer(data, np.uint8)
    chunks = [array[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES)]
    return max(sum(int(np.count_nonzero(chunk == byte)) for chunk in chunks) for byte in candidates)


def check_fully_written(source: Source) -> None:
    """Raise IncompleteFileError if `source` has NUL bytes left by an unfinished copy."""
    if source.has_unwritten_bytes:
        raise IncompleteFileError(
            "has bytes that were never written", "Copy the file again", file=source.name
        )


def split_into_lines(text: str) -> list[str]:
    """Split `text` at CRLF, LF or CR.

    `str.splitlines` also splits at other characters, which can occur in names.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    return lines if lines[-1] else lines[:-1]


def parse_delimited_text(text: str) -> CellRows:
    """Parse delimited `text` into rows of cells, detecting its separator."""
    return parse_delimited_lines(split_into_lines(text), find_separator(text))


def find_separator(text: str) -> str:
    """Return the separator (tab, semicolon or comma) that gives the largest regular table."""
    head = text[:65536]

    def measure_table_size(separator: str) -> int:
        lines = split_into_lines(head)
        if '"' in head:
            widths = Counter(len(row) - 1 for row in parse_delimited_lines(lines, separator))
        else:
            widths = Counter(line.count(separator) for line in lines)
        return max((width * count for width, count in widths.items()), default=0)

    # The comma comes last in a tie, because it may be a decimal separator.
    candidates = [separator for separator in "\t;," if separator in head] or ["\t"]
    if len(candidates) == 1:
        return candidates[0]
    # A table's size is at most its separator's count, so rare separators need not be tried.
    commonest = max(candidates, key=head.count)
    size = measure_table_size(commonest)
    frequent_separators = [separator for separator in candidates if head.count(separator) >= size]
    return max(
        frequent_separators,
        key=lambda candidate: size if candidate == commonest else measure_table_size(candidate),
    )


def parse_delimited_lines(lines: list[str], separator: str) -> CellRows:
    """Split `lines` into cells at `separator`, honouring CSV quoting."""
    collect = _intern_cells if sum(map(len, lines)) > _INTERNING_MIN_CHARACTERS else list
    if not any(map(contains, lines, repeat('"'))):
        return collect(line.split(separator) if line else [] for line in lines)
    terminated_lines = (line + "\n" for line in lines)
    # Strict mode, because an unclosed quote would consume the following rows.
    with suppress(csv.Error):
        return collect(
            csv.reader(terminated_lines, delimiter=separator, skipinitialspace=True, strict=True)
        )
    return collect(split_line(line, separator) for line in lines)


class _CellPool(dict[str, str]):
    """Maps each cell's text to its first string object."""

    def __missing__(self, cell: str) -> str:
        self[cell] = cell
        return cell


def _intern_cells(rows: Iterable[list[str]]) -> CellRows:
    """Store equal cells as one string, which cuts a count table's memory to a seventh."""
    pool = _CellPool()
    interned_rows = []
    for row in rows:
        if len(pool) > _MAX_INTERNED_CELLS:
            pool.clear()
        # itemgetter makes no call for each cell. It returns a tuple for two or more keys.
        interned_rows.append(list(itemgetter(*row)(pool)) if len(row) > 1 else row)
    return interned_rows


def split_line(line: str, separator: str) -> list[str]:
    """Split one `line` into cells at `separator`, honouring CSV quoting."""
    if '"' in line:
        with suppress(csv.Error):  # a cell over csv's field size limit is split as unquoted
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator) if line else []


def format_cell_address(row: int, column: int) -> str:
    """Return the spreadsheet address, such as `B3`, of a zero-based `row` and `column`."""
    letters = ""
    column += 1
    while column:
        column, remainder = divmod(column - 1, 26)
        letters = chr(ord("A") + remainder) + letters
    return f"{letters}{row + 1}"


def format_cell_location(sheet: str, row: int, column: int) -> str:
    """Return `sheet NAME, cell B3` for a message, or `cell B3` if `sheet` is empty."""
    cell = f"cell {format_cell_address(row, column)}"
    return f"sheet {sheet}, {cell}" if sheet else cell


def normalize_header(cell: str) -> str:
    """Remove case, spaces and punctuation, so that `Sample ID` equals `sample_id`."""
    return _PUNCTUATION.sub("", cell[:_MAX_HEADER_LENGTH].casefold())


def to_snake_case(cell: str) -> str:
    """Convert a header to a key: `Tumor percent (%)` becomes `tumor_percent`."""
    return re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")


def clean_text(cell: str) -> str:
    """Return `cell` in Unicode NFC, without surrounding whitespace or a formula escape."""
    # macOS stores é as two code points.
    return unescape_formula_prefix(
        unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip(_PADDING)
    )


def unescape_formula_prefix(text: str) -> str:
    """Remove the leading apostrophe that stops spreadsheets reading `text` as a formula."""
    return text[1:] if text.startswith("'") and re.match(r"'+[=+\-@\t\r]", text) else text


def is_blank(row: Iterable[str]) -> bool:
    return not "".join(row).strip()
