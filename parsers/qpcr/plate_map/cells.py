"""Plate map cells, and their extraction from a list with one row per well."""

import re
from collections.abc import Iterator
from itertools import product
from string import digits
from typing import Literal, NamedTuple

import msgspec

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.reader_options import Columns
from parsers.core.source import attach_file_name
from parsers.qpcr.column_options import format_reference, resolve_columns
from parsers.qpcr.dialects import COMMON_HEADERS
from parsers.qpcr.headers import HEADER_SEARCH_ROWS, classify_header
from parsers.qpcr.keywords import (
    AMBIGUOUS_ROLE_KEYS,
    infer_role_from_name,
    is_role_column,
    parse_role,
    split_header_keys,
    to_header_key,
)
from parsers.qpcr.layout.vendor_tables import iter_header_rows
from parsers.qpcr.positions import (
    format_well_name,
    is_well_name,
    normalize_well_name,
    parse_well_position,
)
from parsers.qpcr.specimens import ExtraColumn, find_specimens, format_specimen_name
from parsers.tabular.cells import CellRows, clean_text, is_blank, normalize_header

type MapField = Literal["sample", "target", "role", "quantity", "omit"]

# The `General:` headings are those of the LightCycler 480's sample editor.
MAP_FIELD_HEADERS: dict[MapField, tuple[str, ...]] = {
    "sample": split_header_keys(
        COMMON_HEADERS["sample"] + "|Name|Well Name|cDNA|Template|General:Sample Name"
    ),
    "target": split_header_keys(
        COMMON_HEADERS["target"]
        + "|Targets|Genes|Assays|Primer Pair|Primer Set|General:Target Name"
    ),
    "role": split_header_keys(COMMON_HEADERS["role"] + "|Roles|Tasks|Types"),
    "quantity": split_header_keys(
        "Quantity|Quantities|Starting Quantity (SQ)|Copies|Standard Quantity"
    ),
    "omit": split_header_keys(COMMON_HEADERS["omit"]),
}
_WELL_HEADERS = split_header_keys(COMMON_HEADERS["well"] + "|Wells|No.|General:Pos|General:Well")
_PLATE_HEADERS = split_header_keys(COMMON_HEADERS["plate"])
_DYE_HEADERS = split_header_keys(COMMON_HEADERS["dye"])
_ROW_HEADERS = split_header_keys("Row|Well Row")
_COLUMN_HEADERS = split_header_keys("Column|Col|Well Col|Well Column")
# The columns that say which reaction a row is about.
_LABEL_HEADERS = (_PLATE_HEADERS, _DYE_HEADERS, _WELL_HEADERS, _ROW_HEADERS, _COLUMN_HEADERS)
_COMMENT_HEADERS = split_header_keys("Note|Notes|Comment|Comments|Replicate|Rep")
MAP_FIELD_BY_HEADER = {
    key: field_name for field_name, known in MAP_FIELD_HEADERS.items() for key in known
}

ROW_LETTER = re.compile(r"[A-Z]|A[A-F]")


class MapCell(NamedTuple):
    """The value of one field of one well, and its location in the plate map file."""

    plate: str
    well: str
    dye: str
    field: MapField
    text: str
    location: str


class WellList(msgspec.Struct, frozen=True):
    """The header row of a plate map in list layout."""

    sheet: str
    header_row: int
    keys: list[str]  # of the headers; a column that `--columns` assigns has its role's key
    assigned: dict[str, tuple[int, ...]]

    def find_column(self, expected_keys: tuple[str, ...]) -> int | None:
        return next((self.keys.index(key) for key in expected_keys if key in self.keys), None)

    @property
    def is_plate_map_only(self) -> bool:
        """Whether the list cannot be a sample sheet, which may have wells but no targets."""
        map_keys = {"", *_COMMENT_HEADERS, *MAP_FIELD_BY_HEADER}.union(*_LABEL_HEADERS)
        has_targets = self.find_column(MAP_FIELD_HEADERS["target"]) is not None
        return has_targets or map_keys.issuperset(self.keys)


def find_well_list(rows: CellRows, sheet: str, columns: Columns | None = None) -> WellList | None:
    for start, _ in iter_header_rows(rows[:HEADER_SEARCH_ROWS]):
        assigned = resolve_columns(rows[start], columns or {})
        header_keys = _assign_keys(rows[start], assigned)
        present_keys = set(header_keys)
        has_well_columns = present_keys.intersection(_WELL_HEADERS) or (
            present_keys & set(_ROW_HEADERS) and present_keys & set(_COLUMN_HEADERS)
        )
        in_grid = any(ROW_LETTER.fullmatch(cell.strip()) for cell in rows[start][:2])
        if has_well_columns and present_keys.intersection(MAP_FIELD_BY_HEADER) and not in_grid:
            return WellList(sheet, start, header_keys, assigned)
    return None


def _assign_keys(labels: list[str], assigned: dict[str, tuple[int, ...]]) -> list[str]:
    """Return the header keys, changed so that each role's first assigned column is chosen."""
    header_keys = list(map(to_header_key, labels))
    known = {
        "sample": MAP_FIELD_HEADERS["sample"],
        "target": MAP_FIELD_HEADERS["target"],
        "well": _WELL_HEADERS,
        "plate": _PLATE_HEADERS,
    }
    for role, indices in assigned.items():
        role_headers = known.get(role, ())
        header_keys = [
            "" if key in role_headers or i in indices else key for i, key in enumerate(header_keys)
        ]
    for role in assigned.keys() & known.keys():
        header_keys[assigned[role][0]] = known[role][0]
    return header_keys


def iter_list_cells(rows: CellRows, table: WellList, file: str) -> Iterator[MapCell]:
    """Yield a MapCell for each well and non-empty field of the list `table`."""
    field_columns = {
        field: column_index
        for field, header_keys in MAP_FIELD_HEADERS.items()
        if (column_index := table.find_column(header_keys)) is not None
    }
    label_columns = list(map(table.find_column, _LABEL_HEADERS))
    for column_index in field_columns.values():
        if table.keys.count(table.keys[column_index]) > 1:
            raise InputError(
                f"has two columns headed {quote_cell(rows[table.header_row][column_index])}",
                "For a duplex, give each dye a row of its own and add a column headed Dye",
                file=file,
            )
    body = dict(_iter_list_rows(rows, table, file))

    def get_column(index: int | None) -> list[str]:
        return ["" if index is None else row[index] for row in body.values()]

    cells_by_field = {
        field: get_column(column_index) for field, column_index in field_columns.items()
    }
    for field in cells_by_field:
        if len(indices := table.assigned.get(field, ())) > 1:
            cells_by_field[field] = [
                " ".join(filter(None, (row[i] for i in indices))) for row in body.values()
            ]
    if (
        "role" in field_columns
        and (key := table.keys[field_columns["role"]]) in AMBIGUOUS_ROLE_KEYS
    ):
        # Such a column may also hold sample types, such as tumor and normal.
        is_roles = is_role_column(key, cells_by_field["role"])
        cells_by_field["role"] = [
            cell if is_roles and parse_role(cell) else "" for cell in cells_by_field["role"]
        ]
    plates, dyes, names, letters, numbers = map(get_column, label_columns)
    if samples := cells_by_field.get("sample"):
        assigned_indices = {
            *field_columns.values(),
            *label_columns,
            *(i for indices in table.assigned.values() for i in indices),
        }
        if "role" in field_columns and not any(cells_by_field["role"]):
            assigned_indices.remove(field_columns["role"])
        extra_columns = [
            ExtraColumn(
                label.strip(), format_reference(rows[table.header_row], index), get_column(index)
            )
            for index, label in enumerate(rows[table.header_row])
            if index not in assigned_indices and classify_header(label) != "technical"
        ]
        with attach_file_name(file):
            specimens, _ = find_specimens(
                extra_columns,
                [name if infer_role_from_name(name) == "unknown" else "" for name in samples],
                cells_by_field.get("target") or get_column(None),
                plates,
            )
        cells_by_field["sample"] = list(map(format_specimen_name, samples, specimens, strict=True))
    for row_index, (location, row) in enumerate(body.items()):
        texts = {
            field: cells[row_index] for field, cells in cells_by_field.items() if cells[row_index]
        }
        wells = _parse_well_range(
            well := names[row_index] or letters[row_index] + numbers[row_index]
        )
        if texts and not wells and sum(map(bool, row)) > 1 and normalize_header(well) != "total":
            raise InputError(
                f"the well is {quote_cell(well)}",
                "Write it as A1, A01, a range such as A1-A3, or a tube's number",
                file=file,
                location=location,
            )
        for name, (field, text) in product(wells, texts.items()):
            yield MapCell(plates[row_index], name, dyes[row_index], field, text, location)


def _iter_list_rows(rows: CellRows, table: WellList, file: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's location and its cells, padded to the width of the header."""
    header_keys = list(map(to_header_key, rows[table.header_row]))
    for line in range(table.header_row + 1, len(rows)):
        row = [clean_text(cell) for cell in rows[line]]
        if re.fullmatch(r"\[[A-Za-z ]+\]", "".join(row)):
            return  # the next section of an instrument's set-up file
        location = f"sheet {table.sheet}, row {line + 1}" if table.sheet else f"line {line + 1}"
        if not table.sheet and not is_blank(row[len(table.keys) :]):
            raise InputError(
                f"has {len(row)} cells under {len(table.keys)} headings",
                "Put quotes round a name or a list of wells that holds the separator",
                file=file,
                location=location,
            )
        if list(map(to_header_key, rows[line])) != header_keys:
            yield location, row + [""] * (len(table.keys) - len(row))


def _parse_well_range(cell: str) -> list[str]:
    """Expand `A1`, `A1, A2` or the block `A1-B3`; return [] if any part is not a well."""
    wells = []
    for part in (
        re.split(r"\s*[,;]\s*|(?<=\d) +(?=[A-Za-z])", cell) if not is_well_name(cell) else [cell]
    ):
        endpoints = re.split(r"\s*[-–:]\s*", part)
        # `A1-3` ends in the same row.
        row = endpoints[0].rstrip(digits) if endpoints[-1].isdecimal() else ""
        first, last = parse_well_position(endpoints[0]), parse_well_position(row + endpoints[-1])
        if is_well_name(part):
            wells.append(normalize_well_name(part))
        elif len(endpoints) == 2 and first and last and first[0] <= last[0] and first[1] <= last[1]:
            rows, columns = range(first[0], last[0] + 1), range(first[1], last[1] + 1)
            wells += [format_well_name((row, column)) for row in rows for column in columns]
        else:
            return []
    return wells
