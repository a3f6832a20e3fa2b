"""Sample sheets: per-sample metadata that the instrument does not record.

A sheet is a table with a header row and a column `sample`, `file`, or `cartridge` and
`lane`. Every cell is stored as text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from parsers.block_boundary import check_block_boundary
from parsers.companions import UnknownFile
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.names import normalize_name
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.serialization import Record
from parsers.core.source import Source, get_base_name, get_lane_name, is_rcc_file_name
from parsers.tabular.cells import (
    CellRows,
    TabularFile,
    clean_text,
    format_cell_address,
    is_blank,
    normalize_header,
    to_snake_case,
)
from parsers.tabular.last_cell import check_last_row
from parsers.tabular.layout import (
    LAYOUT_SEARCH_ROWS,
    SAMPLE_HEADERS,
    are_gene_symbols,
    find_columns,
    get_cell,
    is_missing,
    is_mostly_numeric,
)

_KEY_BY_HEADER = {
    **dict.fromkeys(("file", "filename", "rccfile", "rccfilename", "rccname", "rcc"), "file"),
    **dict.fromkeys(("cartridge", "cartridgeid"), "cartridge"),
    **dict.fromkeys(("lane", "laneid", "lanenumber"), "lane"),
    **dict.fromkeys(("lotnumber", "lotno", "lotnr", "lotid", "reagentlot", "codesetlot"), "lot"),
    **dict.fromkeys(("specimenid", "specimenname", "specimennumber", "specimenno"), "specimen"),
}
_HEADER_SEARCH_ROWS = 30  # rows of titles and notes above it
_FILE_HEADER = compile_lazily(
    r"(?i)[\W_]{0,3}(?:(?:raw|data|rcc|id|lane|file|name|sample)s?[\W_]?){1,4}\.rcc\s*"
)
_FRACTION = compile_lazily(r"[.,]\d*[1-9]")
# Columns that show a table to be a sample sheet, although it has a few markers' values too.
_LAB_COLUMNS = {"histology", "tissue", "tumorpercent", "role", "lot", "specimen"}
_MAX_COVARIATES = 50
_MAX_COLUMNS_TRIED = 200
INSTRUMENT_NAME = compile_lazily(r"(?i)X?(\d{8}_.*_\d\d)")  # date, cartridge, ID and lane


class SampleSheet(Record, kw_only=True, frozen=True):
    file: str
    sha256: str
    rows: tuple[dict[str, str], ...]  # keys in lower_snake_case; blank cells are left out
    lines: tuple[int, ...] = ()  # where each row stands in the file, for messages

    def iter_numbered_rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row with its line number in the file."""
        return zip(self.lines or range(2, len(self.rows) + 2), self.rows, strict=True)


def read_sample_sheet(source: Source, options: ReaderOptions = NO_OPTIONS) -> SampleSheet:
    book = TabularFile(source, options)
    if not book.has_cells:
        raise InputError(
            "is neither text nor an Excel workbook", "Save it as CSV or .xlsx", file=source.name
        )
    tables = _find_tables(book, is_declared=True)
    # An export's results may be in one workbook with its sample sheet.
    tables = {name: t for name, t in tables.items() if not _detect_measurements(*t)} or tables
    tables = {
        name: t for name, t in tables.items() if not all(map(is_blank, t[0][t[1] + 1 :]))
    } or tables
    if not tables:
        raise InputError(
            "has no `sample` column (nor `file`, nor `cartridge` and `lane`)",
            "Name the column of sample names `sample`, or start from `assayproc template samples`",
            file=source.name,
        )
    if not book.is_workbook:
        rows, header = tables[""]
        check_block_boundary(source)
        check_last_row(source, rows[header + 1 :])
    try:
        first, *others = (
            dict(_iter_records(_fill_merged_cells(book, name, rows, header), header, source.name))
            for name, (rows, header) in tables.items()
        )
    except InputError as error:
        if len(tables) == 1:
            raise
        raise book.make_worksheet_choice_error(list(tables), "sample tables") from error
    if any(list(other.values()) != list(first.values()) for other in others):
        raise book.make_worksheet_choice_error(list(tables), "sample tables")
    return SampleSheet(
        file=get_base_name(source.name),
        sha256=source.sha256,
        rows=tuple(first.values()),
        lines=tuple(first),
    )


def is_sample_sheet(book: TabularFile) -> bool:
    """Whether `book` could be a sample sheet. Raise if its only such tables hold measurements."""
    errors = [
        _detect_measurements(*table) for table in _find_tables(book, is_declared=False).values()
    ]
    if errors and errors[0] and all(errors):
        raise errors[0]
    return bool(errors)


def _find_tables(book: TabularFile, *, is_declared: bool) -> dict[str, tuple[CellRows, int]]:
    """Return the rows and header index of each worksheet that has a key column.

    `is_declared` means that the user gave the file as a sample sheet.
    """
    # Many tables have an `id`, so it counts only in a file that was given as the sheet.
    sample_headers = (*book.options.get_headers("sample")[:1], "id") if is_declared else ()
    tables = {}
    for name in book.sheet_names:
        rows = _rename_key_header(book.get_rows(name), sample_headers)
        if (header := _find_header_row(rows)) is not None:
            tables[name] = rows, header
    return tables


def _detect_measurements(rows: CellRows, header: int) -> InputError | None:
    """Return why a table with a key column holds measurements; None if it may be a sheet."""
    headers = [clean_text(cell) for cell in rows[header]]
    body = [row for row in rows[header + 1 :][:LAYOUT_SEARCH_ROWS] if not is_blank(row)]
    numeric, fractional = [], []
    for column in range(min(len(headers), _MAX_COLUMNS_TRIED)):
        cells = [cell for row in body if not is_missing(cell := get_cell(row, column))]
        if is_mostly_numeric(cells):
            numeric.append(column)
            fractional += [column] * any(_FRACTION.search(cell) for cell in cells)
    if (
        not _LAB_COLUMNS.intersection(map(normalize_header, headers))
        or len(numeric) > _MAX_COVARIATES
    ):
        genes = [headers[column] for column in numeric]
        if are_gene_symbols(genes) and 2 * len(fractional) > len(numeric):
            return UnknownFile(
                f"holds normalized values of genes ({format_truncated_list(genes, 3)}), not raw "
                f"counts",
                "To score it, give it to `assayproc score` with --scale",
            )
        if are_gene_symbols(genes):
            return _make_data_error(
                f"has numbers for genes ({format_truncated_list(genes, 3)})", headers
            )
    keys = [
        column
        for column, label in enumerate(map(normalize_header, headers))
        if label in (*SAMPLE_HEADERS, "run")
        or _KEY_BY_HEADER.get(label) in ("file", "cartridge", "lane")
    ]
    identities = [tuple(get_cell(row, column) for column in keys) for row in body]
    values = [tuple(get_cell(row, column) for column in fractional) for row in body]
    if body and len(set(zip(identities, values, strict=True))) >= 2 * len(set(identities)):
        return _make_data_error("has several rows of measurements for each sample", headers)
    return None


def _make_data_error(finding: str, headers: list[str]) -> InputError:
    return InputError(
        f"{finding}, in a layout that is not recognized; "
        f"its headers are {format_truncated_list(map(quote_cell, filter(None, headers)), 12)}",
        "For Cq values, name the columns with --columns sample=HEADER,target=HEADER,cq=HEADER. "
        "For counts, delete the columns that are neither sample names nor genes",
    )


def get_standard_key(header: str) -> str | None:
    """Return the key that a header such as `Lot number` is stored under, if it has one."""
    return _KEY_BY_HEADER.get(normalize_header(header))


def get_row_file_name(row: Mapping[str, str]) -> str:
    return normalize_file_name(row.get("file", ""))


@lru_cache(maxsize=256)  # a plate's samples share one file
def normalize_file_name(path: str) -> str:
    return normalize_sample_name(get_base_name(path))


def normalize_sample_name(name: str) -> str:
    """Normalize a sample or file name for matching: case, whitespace and RCC suffix."""
    normalized = normalize_name(get_lane_name(name))
    # R starts a lane's name with X, and turns its spaces and hyphens into points.
    match = INSTRUMENT_NAME.fullmatch(normalized)
    return re.sub(r"\W", ".", match[1]) if match else normalized


def _rename_key_header(rows: CellRows, sample_headers: Sequence[str]) -> CellRows:
    """Return `rows` with a key header, if they lack one and a column can be shown to be the key.

    That is a column of RCC file names under any header, else one of `sample_headers`.
    """
    if _find_header_row(rows) is not None:
        return rows
    head = [
        (index, row) for index, row in enumerate(rows[:_HEADER_SEARCH_ROWS]) if not is_blank(row)
    ]
    for (index, row), (_, next_row) in pairwise(head):
        keys = [("file", column) for column, cell in enumerate(row) if _FILE_HEADER.fullmatch(cell)]
        is_title = len(set(row) - {""}) < min(2, len(set(next_row) - {""}))
        is_header_below = any(map(_FILE_HEADER.fullmatch, next_row))
        if not (is_title or is_header_below or any(map(is_rcc_file_name, row))):
            keys += [
                ("file", i) for i, cell in enumerate(next_row[: len(row)]) if is_rcc_file_name(cell)
            ]
            keys += [("sample", column) for column in find_columns(row, sample_headers)]
        if keys:
            key, column = keys[0]
            renamed = [*row[:column], key, *row[column + 1 :]]
            return [*rows[:index], renamed, *rows[index + 1 :]]
    return rows


def _fill_merged_cells(book: TabularFile, sheet: str, rows: CellRows, header: int) -> CellRows:
    """Copy each merged cell's value, such as a lot, to all of the rows that it spans."""
    ranges = book.get_merged_ranges(sheet)
    filled = [list(row) for row in rows] if ranges else rows
    last_row_by_column: dict[int, int] = {}  # ranges overlap only in a damaged file
    for (top, column), (bottom, _) in sorted(ranges):
        if last_row_by_column.get(column, header) < top < len(rows) and column < len(rows[top]):
            last_row_by_column[column] = bottom
            for row in filter(None, filled[top + 1 : bottom + 1]):
                row[column] = rows[top][column]
    return filled


def _find_header_row(rows: CellRows) -> int | None:
    """Return the index of the widest leading row that names a key column, or None.

    The widest is chosen because a title may also read `Samples`.
    """
    candidates = []
    for row_index, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        labels = {normalize_header(cell) for cell in row} - {""}
        keys = {_KEY_BY_HEADER.get(label) for label in labels}
        if labels.intersection(SAMPLE_HEADERS) or "file" in keys or {"cartridge", "lane"} <= keys:
            candidates.append((-len(labels), row_index))
    return min(candidates)[1] if candidates else None


def _build_column_keys(header: list[str], row_index: int, file: str) -> list[str]:
    labels = [normalize_header(cell) for cell in header]
    keys = [to_snake_case(cell) for cell in header]
    if sample := next((label for label in SAMPLE_HEADERS if label in labels), None):
        keys = ["sample" if label == sample else k for label, k in zip(labels, keys, strict=True)]
    for column, label in enumerate(labels):
        if label in _KEY_BY_HEADER and _KEY_BY_HEADER[label] not in keys:
            keys[column] = _KEY_BY_HEADER[label]
    seen = set()
    for column, key in enumerate(keys):
        if key and key in seen:
            raise InputError(
                f"has two columns named `{key}`",
                "Rename or delete one",
                file=file,
                location=f"cell {format_cell_address(row_index, column)}",
            )
        seen.add(key)
    return keys


def _iter_records(rows: CellRows, header: int, file: str) -> Iterator[tuple[int, dict[str, str]]]:
    keys = _build_column_keys(rows[header], header, file)
    for line, row in enumerate(rows[header + 1 :], header + 2):
        if is_blank(row) or row == rows[header]:
            continue
        if not is_blank(row[len(keys) :]):
            raise InputError(
                f"the row has {len(row)} cells under {len(keys)} headings",
                "Put quotes around a value that holds a comma, or save the sheet from Excel",
                file=file,
                location=f"row {line}",
            )
        cells = zip(keys, map(clean_text, row), strict=False)
        if record := {key: cell for key, cell in cells if key and not _is_empty_cell(key, cell)}:
            yield line, _add_display_name(record)


def _add_display_name(row: dict[str, str]) -> dict[str, str]:
    """Copy `sample` to `name` if it is the lab's name for the row's RCC file."""
    name = row.get("sample", "")
    is_lab_name = (
        name
        and is_rcc_file_name(row.get("file", ""))
        and normalize_sample_name(name) != get_row_file_name(row)
    )
    return {**row, "name": name} if is_lab_name and "name" not in row else row


def _is_empty_cell(key: str, cell: str) -> bool:
    """Return whether `cell` is blank, or NA in an identifier column.

    R writes NA for a blank cell, which must not become a shared lot or specimen.
    """
    is_identifier = key in ("lot", "specimen", "run") or (key == "role" and cell not in "+-")
    return not cell or (is_identifier and is_missing(cell))
