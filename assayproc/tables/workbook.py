"""Writing of tables as one xlsx workbook.

XlsxWriter takes several microseconds per cell, and a cohort's matrices have millions. So it
writes a template, with all text and formats and one placeholder for each row of a matrix, and the
placeholders are then replaced with the numbers as they are formatted for CSV.
"""

import io
import math
import zipfile
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from isal import isal_zlib
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_col_to_name

from assayproc.tables.csv_format import format_number_rows
from assayproc.tables.model import Table
from parsers.core.errors import InputError

_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
# The end of a row whose last cell is the placeholder, 0. In a cell's text, `<` is escaped.
_PLACEHOLDER_END = b"<v>0</v></c></row>"
_CELL_END = b"</v></c>"
_MAX_NUMBER_CELL_BYTES = 64


def write_workbook(tables: Mapping[str, Table], path: Path) -> None:
    """Write one worksheet per table to a new file at `path`."""
    for name, table in tables.items():
        row_count = max(map(len, table.columns.values()), default=0)
        if row_count >= _EXCEL_ROWS or len(table.headers) > _EXCEL_COLUMNS:
            raise InputError(
                f"the table {name} is larger than a worksheet can be", "Use --format csv or parquet"
            )
    try:
        template_file = _build_template(tables)
    except FileCreateError as error:  # it wraps an OSError, which the watcher retries
        raise OSError(f"{path}: {error}") from error
    table_by_part = {
        f"xl/worksheets/sheet{number}.xml": table for number, table in enumerate(tables.values(), 1)
    }
    with (
        zipfile.ZipFile(template_file) as template,
        zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as book,
    ):
        for part in template.namelist():
            xml, table = template.read(part), table_by_part.get(part, Table({}))
            cell_count = 0 if table.numbers is None else table.numbers.size
            is_large = len(xml) + cell_count * _MAX_NUMBER_CELL_BYTES > zipfile.ZIP64_LIMIT
            with book.open(part, "w", force_zip64=is_large) as file:
                # zipfile has no parameter for the compressor. ISA-L writes the same format as zlib,
                # four times as fast. A negative `wbits` omits zlib's header, as zip requires.
                file._compressor = isal_zlib.compressobj(1, wbits=-15)  # type: ignore[attr-defined]
                file.writelines(_replace_placeholders(xml, table))


def _build_template(tables: Mapping[str, Table]) -> io.BytesIO:
    file = io.BytesIO()
    with Workbook(file, {"constant_memory": True}) as book:
        # Cells formatted as text stay text even after somebody edits them.
        text_format = book.add_format({"num_format": "@"})
        header_format = book.add_format({"num_format": "@", "bold": True})
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 1)
            sheet.set_column(0, 0, 24)
            placeholder = (0,) if table.numbers is not None and table.samples else ()
            rows = (labels + placeholder for labels in zip(*table.columns.values(), strict=True))
            for row, cells in enumerate(chain([table.headers], rows)):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str):
                        if cell:
                            sheet.write_string(
                                row, column, cell, text_format if row else header_format
                            )
                    elif isinstance(cell, bool):
                        sheet.write_boolean(row, column, cell)
                    elif cell is not None and math.isfinite(cell):
                        sheet.write_number(row, column, cell)
    return file


def _replace_placeholders(xml: bytes, table: Table) -> Iterator[bytes]:
    """Yield `xml` in pieces, with a row of `table.numbers` in place of each placeholder."""
    if table.numbers is None or not table.samples:
        yield xml
        return
    columns = range(len(table.columns), len(table.headers))
    letters = tuple(xl_col_to_name(column).encode() for column in columns)
    has_empty_cells = not np.isfinite(table.numbers).all()
    *row_starts, sheet_end = xml.split(_PLACEHOLDER_END)
    number_rows = format_number_rows(table.numbers)
    for row_number, (start, numbers) in enumerate(zip(row_starts, number_rows, strict=True), 2):
        cell_start = b'<c r="%%b%d"><v>' % row_number  # `%b` takes the column's letters
        cells = (cell_start + numbers.replace(b",", _CELL_END + cell_start) + _CELL_END) % letters
        if has_empty_cells:
            cells = cells.replace(b"><v>" + _CELL_END, b"/>")
        yield b"%b%b</row>" % (start.rpartition(b"<c ")[0], cells)
    yield sheet_end
