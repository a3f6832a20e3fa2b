"""Size checks on an .xlsx file before calamine loads it.

calamine allocates each sheet as a full rectangle and copies a shared string into every
cell that uses it. Its own limit is 100 million cells (3 GB), and a failed allocation
aborts the process, which no handler can catch.
"""

import re
from collections.abc import Callable, Iterator

lazy from lxml import etree

from parsers.core.archives import ExtractionBudget, iter_zip_members
from parsers.core.limits import MAX_CELLS, MAX_ROWS, MAX_TABLE_BYTES, check_limit
from parsers.core.patterns import compile_lazily
from parsers.core.source import Source

_SAVE_AS_CSV_FIX = "Delete any stray cells far from the table, or save the sheet as CSV"
_SHEET_DIRECTORY = "worksheets/"
_COLUMN = compile_lazily(rb"""r\s*=\s*["']([A-Za-z]+)\d""")
_ROW = compile_lazily(rb"""r\s*=\s*["'][A-Za-z]*(\d+)["']""")
_CELL = compile_lazily(rb"c(?<=[<:]c)[\s/>]")  # <c or <x:c, found twice as fast by its letter
_EMPTY_CELL = compile_lazily(rb'<c r="[A-Z]+\d+"[^<>]*/>|<row r="\d+"[^<>]*/>')
# A script cannot compute a formula: openpyxl stores no result, and XlsxWriter stores 0. Excel gives
# a formula whose result is empty text the type `str`.
_UNCOMPUTED_FORMULA = compile_lazily(
    rb'<c r="([A-Z]+)(\d+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v>(0?)</v>)?</c>'
)
_CHUNK_BYTES = 2**22


class XlsxSizeChecker:
    """Checks each sheet's size on first use, since most qPCR sheets are never loaded."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._measured: set[str] = set()
        self._cells = self._shared_uses = self._longest_shared = 0
        parts = dict(self._iter_parts(lambda name: _SHEET_DIRECTORY not in name))
        for name, xml in parts.items():
            if name.endswith("sharedstrings.xml"):
                check_cell_count(xml.count(b"si>") // 2, source.name)
                self._longest_shared = max(map(len, re.split(rb"</(?:\w+:)?si>", xml)))
            elif b"sheetData" in xml:
                self._add_sheet_size(xml)
        self._part_by_sheet = _map_sheets_to_parts(parts)
        self._has_placeholders = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
        self._sheets_with_formulas: set[str] = set()
        self.styles_xml = parts.get("xl/styles.xml", b"")

    def read_sheet_xml(self, sheet: str) -> bytes:
        suffix = f"/{self._part_by_sheet.get(sheet, '')}"
        parts = self._iter_parts(lambda name: _SHEET_DIRECTORY in name and name.endswith(suffix))
        return next((xml for _, xml in parts), b"")

    def check_sheet(self, sheet: str) -> None:
        """Add `sheet` to the workbook's totals; raise TooLargeError past a limit."""
        part = self._part_by_sheet.get(sheet, "")  # if the part is unknown, every sheet is measured
        for name, xml in self._iter_parts(
            lambda name: (
                _SHEET_DIRECTORY in name and name.endswith(part) and name not in self._measured
            )
        ):
            self._measured.add(name)
            self._add_sheet_size(xml)
            if b"</f>" in xml:
                self._sheets_with_formulas.add(sheet)

    def find_uncomputed_formulas(self, sheet: str) -> Iterator[tuple[int, int]]:
        """Yield the row and column of each formula without a result. Call `check_sheet` first."""
        xml = self.read_sheet_xml(sheet) if sheet in self._sheets_with_formulas else b""
        for letters, row, zero in _UNCOMPUTED_FORMULA.findall(xml) if xml else ():
            if self._has_placeholders or not zero:
                yield int(row[:12]) - 1, parse_column_letters(letters) - 1

    def _iter_parts(self, should_extract: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
        budget = ExtractionBudget(self._source.name, MAX_TABLE_BYTES, _SAVE_AS_CSV_FIX)
        for name, xml in iter_zip_members(
            self._source, budget, lambda name: should_extract(name.lower())
        ):
            yield name.lower(), xml

    def _add_sheet_size(self, sheet_xml: bytes) -> None:
        file = self._source.name
        self._cells += _estimate_cell_count(sheet_xml, file)
        check_cell_count(self._cells, file)
        self._shared_uses += sheet_xml.count(b'"s"') + sheet_xml.count(b"'s'")
        text_bytes = self._longest_shared * self._shared_uses
        check_limit(text_bytes, 4 * MAX_TABLE_BYTES, "bytes of text", _SAVE_AS_CSV_FIX, file)


def _map_sheets_to_parts(parts: dict[str, bytes]) -> dict[str, str]:
    """Map each sheet name to the name of its XML file in the zip."""

    def read_attributes(name: str, tag: str) -> list[dict[str, str]]:
        parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True)
        try:
            root = etree.fromstring(parts.get(name, b"")[:_CHUNK_BYTES], parser)
        except etree.XMLSyntaxError:
            return []
        return [
            {str(key).rpartition("}")[2]: str(value) for key, value in element.items()}
            for element in root.iter("{*}" + tag)
        ]

    links = read_attributes("xl/_rels/workbook.xml.rels", "Relationship")
    targets = {link.get("Id"): link.get("Target", "").lower().rpartition("/")[2] for link in links}
    sheets = read_attributes("xl/workbook.xml", "sheet")
    return {sheet.get("name", ""): targets.get(sheet.get("id"), "") for sheet in sheets}


def _estimate_cell_count(xml: bytes, file: str) -> int:
    """Return an upper bound on the cells between A1 and the farthest row and column."""
    check_cell_count(xml.count(b"<c") + xml.count(b":c"), file)
    # A cell with a format and no value is not laid out, and people format whole columns.
    rows, columns, all_addressed = _measure_extent(
        (_EMPTY_CELL.sub(b"", part) for part in _iter_chunks_reversed(xml)), file
    )
    if not all_addressed:  # a cell without an address follows the one before it, empty or not
        rows, columns, _ = _measure_extent(_iter_chunks_reversed(xml), file)
        check_limit(xml.count(b"row") // 2, MAX_ROWS, "rows", _SAVE_AS_CSV_FIX, file)
        lines = re.split(rb"<(?:\w+:)?row[\s/>]", xml)
        rows += len(lines)
        columns += max(len(_CELL.findall(line)) for line in lines)
    check_limit(rows, MAX_ROWS, "rows", _SAVE_AS_CSV_FIX, file)
    return rows * columns


def _measure_extent(chunks: Iterator[bytes], file: str) -> tuple[int, int, bool]:
    """Return the farthest addressed row and column, and whether all cells have addresses."""
    rows = columns = unaddressed = 0
    for chunk in chunks:
        letters = _COLUMN.findall(chunk)
        unaddressed += len(_CELL.findall(chunk)) - len(letters)
        columns = max(columns, *map(parse_column_letters, set(letters)), 0)
        rows = max(rows, *(int(digits[:12]) for digits in set(_ROW.findall(chunk))), 0)
        check_limit(rows, MAX_ROWS, "rows", _SAVE_AS_CSV_FIX, file)
        check_cell_count(rows * columns, file)
    return rows, columns, unaddressed <= 0


def _iter_chunks_reversed(xml: bytes) -> Iterator[bytes]:
    """Yield chunks of `xml` from the end, so that an oversized sheet is detected first."""
    end = len(xml)
    while end:
        start = max(xml.rfind(b"<", 0, max(end - _CHUNK_BYTES, 0)), 0)
        yield xml[start:end]
        end = start


def parse_column_letters(letters: bytes) -> int:
    return sum(
        26**exponent * (letter - 64) for exponent, letter in enumerate(letters.upper()[:8][::-1])
    )


def check_cell_count(cell_count: int, file: str) -> None:
    check_limit(
        cell_count, MAX_CELLS, "cells, counting the empty ones between", _SAVE_AS_CSV_FIX, file
    )
