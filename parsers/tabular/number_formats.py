"""Workbook cells that store a number and display an identifier, such as 42 shown as `0042`.

calamine returns values without their number formats. The formats are read here, and only for a
workbook that defines such a format.
"""

import io
import re
from collections.abc import Iterator

lazy import xlrd
lazy from lxml import etree

from parsers.tabular.xlsx_size import parse_column_letters

type CellFormat = tuple[int, int, str]  # row index, column index, format code

_TOKEN = re.compile(r'"([^"]*)"|\\(.)|([-/ ])|(0)')
_ADDRESS = re.compile(r"([A-Z]{1,3})(\d{1,7})")
# A BIFF8 FORMAT record: type 0x041E, size, format index, character count, 8-bit flag, code.
_XLS_FORMAT = re.compile(rb"\x1e\x04.\x00..([\x02-\x40])\x00([\x00\x01])", re.DOTALL)


def is_identifier_format(code: str) -> bool:
    """Whether `code` pads an integer with zeros (`0000`) or gives it a prefix (`"P"0`)."""
    if "0" not in code or _TOKEN.sub("", code):
        return False
    text = format_identifier(1, code)
    return text.endswith("1") and (text.startswith("0") or text[0].isalpha() or "01" in text)


def format_identifier(number: int, code: str) -> str:
    """Return the non-negative `number` as the format `code` displays it."""
    tokens = [(match[4], match[1] or match[2] or match[3] or "") for match in _TOKEN.finditer(code)]
    width = sum(1 for zero, _ in tokens if zero)
    digits = str(number).zfill(width)
    split = len(digits) - width + 1  # the first placeholder takes the surplus digits
    pieces = iter([digits[:split], *digits[split:]])
    return "".join(next(pieces) if zero else literal for zero, literal in tokens)


def find_xlsx_styles(styles_xml: bytes) -> dict[str, str]:
    """Return the identifier format of each cell style that has one, by style index."""
    codes, styles = {}, []
    for element in (
        _iter_elements(styles_xml, "numFmt", "xf") if b"formatCode" in styles_xml else ()
    ):
        parent = element.getparent()
        parent_name = "" if parent is None else etree.QName(parent).localname
        if parent_name == "cellXfs":
            styles.append(element.get("numFmtId", ""))
        elif parent_name == "numFmts" and is_identifier_format(
            code := element.get("formatCode", "")
        ):
            codes[element.get("numFmtId", "")] = code
    return {str(index): codes[key] for index, key in enumerate(styles) if key in codes}


def find_xlsx_formats(sheet_xml: bytes, styles: dict[str, str]) -> Iterator[CellFormat]:
    row = column = -1
    for element in _iter_elements(sheet_xml, "row"):
        number = element.get("r", "")
        row, column = int(number) - 1 if number.isdecimal() else row + 1, -1
        for cell in element:
            column += 1
            if address := _ADDRESS.fullmatch(cell.get("r", "")):
                column = parse_column_letters(address[1].encode()) - 1
            if code := styles.get(cell.get("s", "")):
                yield row, column, code


def has_xls_identifier_format(data: bytes) -> bool:
    for match in _XLS_FORMAT.finditer(data):
        width, encoding = (2, "utf-16-le") if match[2] == b"\x01" else (1, "latin-1")
        code = data[match.end() : match.end() + width * match[1][0]].decode(encoding, "replace")
        if is_identifier_format(code):
            return True
    return False


def find_xls_formats(data: bytes, sheet_name: str) -> list[CellFormat]:
    """Raise ValueError if the workbook is damaged."""
    try:
        with xlrd.open_workbook(
            file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO()
        ) as book:
            codes = [book.format_map[style.format_key].format_str for style in book.xf_list]
            styles = {
                i: code for i, code in enumerate(codes) if code and is_identifier_format(code)
            }
            sheet = book.sheet_by_name(sheet_name)
            return [
                (row, column, styles[cell.xf_index])
                for row in range(sheet.nrows)
                for column, cell in enumerate(sheet.row(row))
                if cell.xf_index in styles
            ]
    except Exception as error:  # xlrd raises many exception types for a damaged file
        raise ValueError(f"number formats: {error}") from error


def _iter_elements(xml: bytes, *tags: str) -> Iterator[etree._Element]:
    events = etree.iterparse(
        io.BytesIO(xml), tag=[f"{{*}}{tag}" for tag in tags], resolve_entities=False
    )
    try:
        for _, element in events:
            yield element
            element.clear()
    except etree.XMLSyntaxError as error:
        raise ValueError(f"number formats: {error}") from error
