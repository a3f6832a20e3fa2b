"""The quantities that an instrument's software read from its own standard curve."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from parsers.core.model import VendorQuantity, Well
from parsers.qpcr.layout.well_table import WellTable
from parsers.tabular.numbers import DecimalSeparator, infer_decimal_separator, parse_number


def add_vendor_quantities(table: WellTable, wells: list[Well]) -> None:
    """Set `vendor_quantity` of each row's well that is not a standard, in place."""
    if not (columns := table.find_columns(table.dialect.vendor_quantity_column)):
        return
    cells = table.get_cells(columns[0])
    separator = infer_decimal_separator(cells) or table.infer_field_decimal_separator("quantity")
    for row, (well, cell) in enumerate(zip(wells, cells, strict=True)):
        if well.role != "standard" and (value := parse_number(cell, separator)) and value > 0:
            quantity = VendorQuantity(value, _get_last_digit_value(cell, separator))
            wells[row] = replace(well, vendor_quantity=quantity)


def bind_vendor_standards(wells: list[Well]) -> list[Well]:
    """Record with each vendor quantity the standards that the export has for its curve."""
    points: dict[Sequence[str], list[tuple[float, float]]] = defaultdict(list)
    for well in wells:
        if well.quantity and well.cq:
            points[_get_curve_key(well)].append((well.quantity, well.cq))
    standards = {key: frozenset(curve_points) for key, curve_points in points.items()}
    return [
        replace(well, vendor_quantity=replace(quantity, standards=standards[key]))
        if (quantity := well.vendor_quantity) and (key := _get_curve_key(well)) in standards
        else well
        for well in wells
    ]


def _get_curve_key(well: Well) -> Sequence[str]:
    return well.plate, well.target, well.dye, well.page


def _get_last_digit_value(cell: str, separator: DecimalSeparator) -> float:
    """Return 0.01 for `2.50`, and 1000 for `1.01E+05`."""
    mantissa, _, exponent = cell.lower().partition("e")
    return (parse_number(f"1e{exponent or 0}") or 0) * 0.1 ** len(mantissa.partition(separator)[2])
