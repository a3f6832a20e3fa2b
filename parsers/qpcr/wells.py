"""Conversion of a results table's rows to Well records."""

from collections.abc import Iterable
from functools import cache
from itertools import repeat
from typing import cast, get_args

from msgspec.structs import replace

from parsers.core.message_format import quote_cell
from parsers.core.model import Well, WellRole, WellStatus
from parsers.qpcr.biogroups import get_group_names
from parsers.qpcr.cq_values import CqReading, parse_cq_cell, parse_cq_column, resolve_cq_readings
from parsers.qpcr.dialects import PLAIN_DIALECT, RAW_CSV_DIALECT, WellField
from parsers.qpcr.extra_columns import list_extra_columns
from parsers.qpcr.keywords import parse_cq_number, parse_melt_temperatures, resolve_well_role
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.means import MEANS_WARNING, collapse_means
from parsers.qpcr.positions import (
    PLATE_SHAPES,
    format_well_name,
    get_numbered_position,
    parse_well_number,
    parse_well_position,
)
from parsers.qpcr.specimens import ExtraColumn, find_specimens
from parsers.qpcr.table_warnings import collect_table_warnings
from parsers.tabular.cells import normalize_header
from parsers.tabular.numbers import parse_number
lazy from parsers.qpcr.vendor_quantities import add_vendor_quantities

_REFIT_WARNING = (
    "it lacks the instrument's own quantities, so any come from the line through its standards, "
    "and may differ from the export's"
)


def read_table_wells(table: WellTable, plate: str) -> tuple[list[Well], list[str]]:
    """Return the used wells of `table`, and warnings. `plate` is the default plate name."""
    _check_row_widths(table)
    if table.dialect is RAW_CSV_DIALECT:
        wells = _read_raw_csv_wells(table, plate)
        return wells, [_REFIT_WARNING] if any(well.quantity for well in wells) else []
    if (
        table.get_column_index("well") is None
        and table.rows
        and (unnamed := _find_unnamed_lines(table))
    ):
        raise table.make_error(
            "this row has a Cq but no sample or target",
            "Write both names on every row, or delete the row if it is a mean",
            min(unnamed),
        )
    readings, flags, warnings = resolve_cq_readings(table)
    wells, splitting_columns = _build_wells(table, plate, readings, table.get_column("cq"))
    for row, names in flags.items():
        wells[row] = replace(wells[row], flags=tuple(names))
    _add_melt_temperatures(table, wells)
    wells = _drop_unused_wells(table, wells)
    if table.is_mean:
        wells = collapse_means(table, wells)
        warnings.append(MEANS_WARNING)
    return wells, [
        *table.layout.warnings,
        *warnings,
        *collect_table_warnings(table, wells, splitting_columns),
    ]


def _add_melt_temperatures(table: WellTable, wells: list[Well]) -> None:
    """Set each row's stored Tm values, in place."""
    columns = [table.get_cells(index) for index in table.find_columns(table.dialect.melt_columns)]
    parse_cells = cache(parse_melt_temperatures)  # CFX rounds Tm to 0.5 °C, so most rows repeat
    for row, cells in enumerate(zip(*filter(any, columns), strict=True)):
        if temperatures := parse_cells(cells):
            wells[row] = replace(wells[row], melt_temperatures=temperatures)


def _find_unnamed_lines(table: WellTable) -> list[int]:
    """Return the lines with a Cq that lack a name, in a table that no plate map can complete."""
    if table.dialect is not PLAIN_DIALECT:
        return list(table.unassigned_lines)
    names: tuple[WellField, ...] = ("sample", "target", "role", "cq")
    columns = map(table.get_column, names)
    return [*table.unassigned_lines] + [
        line
        for line, sample, target, role, cq in zip(table.lines, *columns, strict=True)
        if not (target and (sample or resolve_well_role(role, "") != "unknown"))
        and parse_cq_number(cq)
    ]


def read_setup_wells(table: WellTable, plate: str) -> list[Well]:
    """Return each row's well without a result, so that its status is `missing`."""
    return _build_wells(table, plate, repeat(CqReading("missing")), repeat(""))[0]


def _build_wells(
    table: WellTable, plate: str, readings: Iterable[CqReading], texts: Iterable[str]
) -> tuple[list[Well], list[ExtraColumn]]:
    """Return a well for each row, and the columns that split a sample name into specimens."""
    names = _get_well_names(table)
    samples, targets = _get_sample_names(table), _get_target_names(table)
    dyes = table.get_column("dye")
    plates, pages = table.get_column("plate"), table.get_column("page")
    roles = list(map(resolve_well_role, table.get_column("role"), samples, strict=True))
    quantities = _parse_quantities(table, roles)
    patients = [
        name if role == "unknown" else "" for name, role in zip(samples, roles, strict=True)
    ]
    specimens, splitting_columns = find_specimens(
        list_extra_columns(table, samples, patients),
        patients,
        [target or dye for target, dye in zip(targets, dyes, strict=True)],
        plates,
        is_vendor_export=table.dialect is not PLAIN_DIALECT,
        has_means=table.is_mean,
    )
    positions = repeat(None) if table.dialect.layout == "rotor" else map(parse_well_position, names)
    groups = get_group_names(table, samples)
    fields = (plates, names, samples, specimens, groups, targets, dyes, pages, roles, quantities)
    wells = [
        Well(
            plate=row_plate or plate,
            well=name,
            sample=sample,
            specimen=specimen,
            group=group,
            target=target,
            dye=dye or table.dye,
            page=page or table.page,
            role="standard" if quantity else role,
            cq=reading.number if reading.status == "measured" else None,
            status=reading.status,
            cq_text=text,
            stored_cq=reading.number,
            quantity=quantity,
            position=position,
        )
        for (
            row_plate, name, sample, specimen, group, target, dye, page, role, quantity,
            reading, text, position,
        ) in zip(*fields, readings, texts, positions, strict=False)
    ]  # fmt: skip
    if any(quantities):
        add_vendor_quantities(table, wells)
    return wells, splitting_columns


def _get_well_names(table: WellTable) -> list[str]:
    """Return each row's well. Where its position is blank, its well number is used."""
    best = table.get_column_index("well")
    if best is None:
        return [f"#{table.preceding_row_count + row + 1}" for row in range(len(table.rows))]
    names = table.get_column("well")
    others = [index for index in table.find_candidate_columns("well") if index != best]
    if all(names) or not others:
        return names
    cells = table.get_cells(others[0])
    pairs = [
        (parse_well_number(cell), parse_well_position(name))
        for cell, name in zip(cells, names, strict=True)
    ]
    # The block shapes in which every numbered well lies at its stated position.
    shapes = [
        shape
        for shape in PLATE_SHAPES.values()
        if all(
            get_numbered_position(n, shape) == position for n, position in pairs if n and position
        )
    ]

    def convert_number(cell: str) -> str:
        number = parse_well_number(cell)
        positions = {get_numbered_position(number, shape) for shape in shapes if number} - {None}
        return (
            format_well_name(only_position)
            if len(positions) == 1 and (only_position := positions.pop())
            else cell
        )

    return [name or convert_number(cell) for name, cell in zip(names, cells, strict=True)]


def _drop_unused_wells(table: WellTable, wells: list[Well]) -> list[Well]:
    if table.dialect.paired_columns:  # every well of the block has a row, for each pair
        return [well for well in wells if well.target or well.cq_text]
    # With no names at all, only a plate map can tell an unused well from one with no signal.
    if table.dialect.empty_cq != "undetected" or any(w.sample or w.target for w in wells):
        wells = [w for w in wells if w.cq_text or w.sample or w.target or (w.dye and not table.dye)]
    passive = table.dialect.passive_reference
    return [well for well in wells if well.cq_text != passive] if passive else wells


def _check_row_widths(table: WellTable) -> None:
    """Reject a row wider than the header: its cells have shifted, so its Cq is wrong."""
    width = len(table.labels)
    if table.sheet or max(map(len, table.rows), default=0) <= width:
        return
    min_row_width = min(map(len, table.rows))
    for line, row in zip(table.lines, table.rows, strict=True):
        if len(row) > max(width, min_row_width) or "".join(row[width:]).strip():
            raise table.make_error(
                f"has {len(row)} cells under {width} headings",
                "Put quotes round names and decimal commas that hold the separator, "
                "or export the table again",
                line,
            )


def _get_names(table: WellTable, name: WellField) -> list[str]:
    placeholder = table.dialect.empty_name
    cells = table.get_column(name)
    return ["" if cell == placeholder else cell for cell in cells] if placeholder else cells


def _get_sample_names(table: WellTable) -> list[str]:
    """Return the sample IDs, or the labels if the IDs are only sample plate positions."""
    samples, labels = _get_names(table, "sample"), table.get_column("sample_label")
    return labels if all(labels) and all(map(parse_well_position, set(samples))) else samples


def _get_target_names(table: WellTable) -> list[str]:
    targets, unset = _get_names(table, "target"), table.dialect.unset_target
    if unset:
        wells = [
            well for well, t in zip(table.get_column("well"), targets, strict=True) if t == unset
        ]
        if len(wells) > len(set(wells)):  # as a name, it would make replicates of a well's dyes
            return ["" if target == unset else target for target in targets]
    return targets


def _parse_quantities(table: WellTable, roles: list[WellRole]) -> list[float | None]:
    """Return the standards' quantities. For other wells the column is a vendor estimate."""
    infer_standards = table.dialect.standards_by_quantity
    if not infer_standards and "standard" not in roles:
        return [None] * len(roles)
    cells = table.get_column("quantity")
    decimal_separator = table.infer_field_decimal_separator("quantity")
    return [
        quantity
        if (role == "standard" or (infer_standards and role == "unknown"))
        and (quantity := parse_number(cell, decimal_separator))
        and quantity > 0
        else None
        for cell, role in zip(cells, roles, strict=True)
    ]


def _read_raw_csv_wells(table: WellTable, plate: str) -> list[Well]:
    """Read assayproc's raw.csv, taking each role and status as written."""
    wells = []
    columns = table.get_column("role"), table.get_column("status"), table.get_column("cq_text")
    for line, well, reading, role, status, text in zip(
        table.lines, read_setup_wells(table, plate), parse_cq_column(table), *columns, strict=True
    ):
        for word, allowed_values in (
            (role, get_args(WellRole.__value__)),
            (status, get_args(WellStatus.__value__)),
        ):
            if normalize_header(word) not in allowed_values:
                raise table.make_error(
                    f"{quote_cell(word)} is not known", f"Use {', '.join(allowed_values)}", line
                )
        is_measured = normalize_header(status) == "measured"
        if is_measured and reading.status != "measured":
            raise table.make_error(
                "a measured well has no cq", "Fill it in, or change the status", line
            )
        stored = parse_cq_cell(text) if text else None
        wells.append(
            replace(
                well,
                role=cast(WellRole, normalize_header(role)),
                status=cast(WellStatus, normalize_header(status)),
                cq=reading.number if is_measured else None,
                cq_text=text,
                stored_cq=stored.number if stored else None,
            )
        )
    return wells
