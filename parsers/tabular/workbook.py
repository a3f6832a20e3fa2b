"""Excel workbook (.xlsx and .xls) reading, through calamine."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from functools import cached_property

import msgspec
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from parsers.core.archives import make_truncation_error, open_zip
from parsers.core.errors import InputError
from parsers.core.source import Source
from parsers.tabular import number_formats
from parsers.tabular.xlsx_size import XlsxSizeChecker, check_cell_count

_SECTOR_BYTES = 512  # an .xls file is a whole number of these


def is_excel(source: Source) -> bool:
    """Return whether a zip or OLE file is an Excel workbook.

    Word files, RDML and instrument run files use the same two containers.
    """
    if not source.data.startswith(b"PK"):
        is_xls = _has_stream(source, "Workbook") or _has_stream(source, "Book")
        # The list of streams often comes last. A workbook with a password has another stream.
        if source.name.lower().endswith(".xls") and not (
            is_xls or _has_stream(source, "EncryptedPackage")
        ):
            raise make_truncation_error(source)
        return is_xls
    names = open_zip(source).namelist()
    if "xl/workbook.bin" in names or b"opendocument.spreadsheet" in source.data[:100]:
        raise InputError(
            "is an .xlsb or .ods workbook, which we do not read",
            "Save it as .xlsx or CSV",
            file=source.name,
        )
    return any(name.lower().replace("\\", "/") == "xl/workbook.xml" for name in names)


def _has_stream(source: Source, name: str) -> bool:
    return source.data.rfind(f"{name}\0".encode("utf-16-le")) >= 0  # their list is usually last


class Workbook:
    """An Excel workbook whose sheets are size-checked before they are loaded."""

    def __init__(self, source: Source) -> None:
        self._source, self._file = source, source.name
        self._size_checker = XlsxSizeChecker(source) if source.data.startswith(b"PK") else None
        with self._translate_errors():
            # From the bytes, not the path: Design & Analysis 2 names its xlsx files `.xls`.
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
            sheets = self._book.sheets_metadata
        sheets = [sheet for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheet_names = [sheet.name for sheet in sheets]
        self.visible_sheet_names = [
            sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible
        ]

    def read_rows(self, sheet: str) -> list[list[str]]:
        with self._translate_errors():
            cells = self._load_sheet(sheet, load_merged=False)
            last_row, last_column = cells.end or (0, 0)
            check_cell_count((last_row + 1) * (last_column + 1), self._file)
            # A cell with #DIV/0! must not pass for an empty one.
            values = cells.to_python(skip_empty_area=False, preserve_errors=True)
            rows = [
                [cell if type(cell) is str else format_cell(cell) for cell in row] for row in values
            ]
            for row, column, code in self._find_identifier_formats(sheet):
                if 0 <= row < len(rows) and column < len(rows[row]):
                    text = rows[row][column]
                    if type(values[row][column]) is not str and text.isdecimal():
                        rows[row][column] = number_formats.format_identifier(int(text), code)
            checker = self._size_checker
            for row, column in checker.find_uncomputed_formulas(sheet) if checker else ():
                # The row number keeps two such names from becoming one sample.
                if 0 <= row < len(rows) and column < len(rows[row]):
                    rows[row][column] = f"#UNCOMPUTED FORMULA in row {row + 1}"
        return rows

    def _find_identifier_formats(self, sheet: str) -> Iterable[number_formats.CellFormat]:
        if not self._size_checker:
            data = self._source.data
            return number_formats.find_xls_formats(data, sheet) if self._has_xls_format else ()
        if styles := self._identifier_styles:
            return number_formats.find_xlsx_formats(
                self._size_checker.read_sheet_xml(sheet), styles
            )
        return ()

    @cached_property
    def _has_xls_format(self) -> bool:
        return number_formats.has_xls_identifier_format(self._source.data)

    @cached_property
    def _identifier_styles(self) -> dict[str, str]:
        return number_formats.find_xlsx_styles(
            self._size_checker.styles_xml if self._size_checker else b""
        )

    def read_merged_ranges(self, sheet: str) -> list[tuple[tuple[int, int], tuple[int, int]]]:
        with self._translate_errors():
            return self._load_sheet(sheet, load_merged=True).merged_cell_ranges

    def _load_sheet(self, sheet: str, *, load_merged: bool) -> CalamineSheet:
        if self._size_checker:
            self._size_checker.check_sheet(sheet)
        return self._book.get_sheet_by_name(sheet, load_merged_cells=load_merged)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert calamine's exceptions and panics to InputError."""
        try:
            yield
        except BaseException as error:
            # A Rust panic arrives as a BaseException whose class cannot be imported.
            is_panic = type(error).__name__ == "PanicException"
            if not (
                is_panic or isinstance(error, CalamineError | ValueError | OverflowError | OSError)
            ):
                raise
            data = self._source.data
            if not self._size_checker and (
                len(data) % _SECTOR_BYTES or data.endswith(bytes(_SECTOR_BYTES))
            ):
                raise make_truncation_error(self._source) from error
            raise InputError(
                f"is not a readable workbook ({error})",
                "Export it again, without a password",
                file=self._file,
            ) from error


def format_cell(cell: object) -> str:
    """Format a workbook cell as a user would type it: sample 1318 is not `1318.0`."""
    if isinstance(cell, float):
        # The same digits as `str` gives, which takes three times as long over a measurement.
        return str(int(cell)) if cell.is_integer() else msgspec.json.encode(cell).decode()
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return cell.isoformat() if isinstance(cell, date) else str(getattr(cell, "value", cell))
