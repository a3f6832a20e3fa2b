"""Roles, quantities and omitted wells from an export's set-up table.

Applied Biosystems software leaves omitted wells out of its results table.
"""

from msgspec.structs import replace

from parsers.core.model import Well
from parsers.qpcr.layout.vendor_tables import find_setup_table
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.positions import normalize_well_name
from parsers.qpcr.wells import read_setup_wells
from parsers.tabular.cells import TabularFile, normalize_header

_SETUP_SHEETS = ("samplesetup", "platesetup")


def apply_setup_table(
    book: TabularFile, results: WellTable, wells: list[Well], plate: str
) -> list[Well]:
    """Return `wells` completed from the set-up table, then the wells that only it has."""
    if results.layout.source_lines:
        return wells
    setup_sheet_keys = list(_SETUP_SHEETS)
    if any(well.role == "standard" and well.quantity is None for well in wells):
        setup_sheet_keys.append("standardcurveresult")
    sheets = [
        sheet
        for sheet in book.visible_sheet_names
        if not sheet or normalize_header(sheet) in setup_sheet_keys
    ]
    for sheet in sheets:
        rows = book.get_rows(sheet)
        setup = find_setup_table(rows if sheet else rows[: results.header_row], results, sheet)
        if setup is not None:
            wells = _join_setup_wells(wells, read_setup_wells(setup, plate))
    return wells


def _join_setup_wells(wells: list[Well], setup_wells: list[Well]) -> list[Well]:
    by_target = any(well.target for well in wells)
    by_dye = any(well.dye for well in wells)

    def get_keys(well_list: list[Well]) -> list[tuple[str, str]]:
        if by_target:
            return [(normalize_well_name(well.well), well.target) for well in well_list]
        return [(normalize_well_name(well.well), well.dye if by_dye else "") for well in well_list]

    setup_wells = [well for well in setup_wells if well.target]
    planned, present = dict(zip(get_keys(setup_wells), setup_wells, strict=True)), get_keys(wells)
    absent = planned.keys() - present
    if len(absent) == len(planned):  # one table numbers its wells and the other letters them
        return wells
    joined = [
        _merge_setup_well(well, planned[key], by_dye) if key in planned else well
        for well, key in zip(wells, present, strict=True)
    ]
    return joined + [
        replace(setup_well, is_setup_only=True)
        for key, setup_well in planned.items()
        if key in absent
    ]


def _merge_setup_well(well: Well, setup_well: Well, by_dye: bool) -> Well:
    return replace(
        well,
        sample=well.sample or setup_well.sample,
        group=well.group or setup_well.group,
        target=setup_well.target if by_dye else well.target,
        role=setup_well.role if well.role == "unknown" else well.role,
        quantity=well.quantity or setup_well.quantity,
        vendor_quantity=well.vendor_quantity or setup_well.vendor_quantity,
    )
