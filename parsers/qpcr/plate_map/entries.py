"""Conversion of plate map cells to one validated entry per well."""

from typing import Any

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.source import Source
from parsers.qpcr.keywords import is_no_cq_marker, parse_boolean, parse_role
from parsers.qpcr.plate_map.cells import MapCell
from parsers.qpcr.plate_map.model import MapEntry
from parsers.tabular.numbers import DecimalSeparator, infer_decimal_separator, parse_number


def build_map_entries(cells: list[MapCell], source: Source) -> tuple[MapEntry, ...]:
    """Group `cells` by plate, well and dye; raise InputError on conflicting values."""
    decimal_separator = infer_decimal_separator(
        cell.text for cell in cells if cell.field == "quantity"
    )
    values_by_well: dict[tuple[str, str, str], dict[str, Any]] = {}
    for cell in cells:
        if cell.field == "quantity" and is_no_cq_marker(cell.text):  # n/a, NaN or a dash
            continue
        value = _parse_cell_value(cell, decimal_separator, source)
        field_values = values_by_well.setdefault((cell.plate, cell.well, cell.dye), {})
        if (previous := field_values.setdefault(cell.field, value)) != value:
            raise InputError(
                f"well {cell.well} has two {cell.field}s, "
                f"{quote_cell(str(previous))} and {quote_cell(cell.text)}",
                "Keep one, or say which dye or plate each is for, in a Dye or Plate column "
                "or in the grid's title. To read only some worksheets, give --worksheet FILE:NAME",
                file=source.name,
                location=cell.location,
            )
    return tuple(
        MapEntry(plate=plate, well=well, dye=dye, **field_values)
        for (plate, well, dye), field_values in values_by_well.items()
    )


def _parse_cell_value(
    cell: MapCell, decimal_separator: DecimalSeparator | None, source: Source
) -> object:
    value: object
    if cell.field == "role":
        value = parse_role(cell.text)
        fix = "Use unknown, ntc, nrt, standard, positive, negative or ipc"
    elif cell.field == "omit":
        value, fix = parse_boolean(cell.text), "Write yes or no"
    elif cell.field == "quantity":
        # With no other cell to show the decimal mark, 1,000 may be one or a thousand.
        is_ambiguous = "," in cell.text or (
            not decimal_separator and _has_semicolons(source) and "." in cell.text
        )
        number = (
            None
            if is_ambiguous and not decimal_separator
            else parse_number(cell.text, decimal_separator or ".")
        )
        value = number if number is not None and number >= 0 else None
        fix = "Write a plain number with no thousands mark and no unit, such as 1000 or 0.5"
    else:
        return cell.text
    if value is None:
        raise InputError(
            f"the {cell.field} of well {cell.well} is {quote_cell(cell.text)}",
            fix,
            file=source.name,
            location=cell.location,
        )
    return value


def _has_semicolons(source: Source) -> bool:
    return not source.is_binary and ";" in source.text
