"""Application of a plate map to the wells of one plate.

A named well that only the map has becomes `missing`. These raise InputError: no well in common;
one target for a well with several dyes (a Rotor-Gene's page can serve as the dye); and lettered
wells for an export that numbers them, unless the block is known or an Applied Biosystems export
has a map of a whole 96- or 384-well grid.
"""

import copy
import re
from collections import Counter

from msgspec.structs import replace

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Plate, PlateRun, Well
from parsers.core.names import group_spelling_variants
from parsers.qpcr.dialects import DIALECT_NAMES_NUMBERED_BY_ROW
from parsers.qpcr.keywords import infer_role_from_name
from parsers.qpcr.metadata import assign_numbered_positions
from parsers.qpcr.plate_map.model import MapEntry, PlateMap
from parsers.qpcr.plate_map.plate_names import is_titled_for_other_plate, select_plate_entries
from parsers.qpcr.positions import (
    PLATE_SHAPES,
    format_well_name,
    normalize_well_name,
    parse_well_number,
    parse_well_position,
)
from parsers.qpcr.target_dates import repair_target_names
from parsers.tabular.cells import normalize_header

# The default names that instrument software gives to samples and targets.
DEFAULT_NAME = re.compile(
    r"(?i)(?:(?:sample|target|unknown|gene) \d+|none|(?:\w[\w ]*@)?[0-9a-f-]{36})?"
)


def apply_map_to_plate(
    plate: Plate, wells: list[Well], plate_map: PlateMap
) -> tuple[Plate, list[Well], list[str]]:
    """Return `plate` and `wells` as `plate_map` names them, and warnings on differences."""
    if is_titled_for_other_plate(plate_map, plate):
        raise InputError(
            f"is titled {plate_map.title_plate}, and the export is {plate.name}: it may be "
            "another plate's map, or a layout that the plates share",
            f"Give this plate's map. If the layout is shared, delete `{plate_map.title_plate}` "
            "from the map's titles and worksheet names",
            file=plate_map.file,
        )
    entries = _select_dye_entries(select_plate_entries(plate, plate_map), wells)
    plate, wells = _assign_positions(plate, wells, entries, plate_map)
    return plate, *_apply_entries(plate, wells, entries, plate_map.file)


def _select_dye_entries(entries: list[MapEntry], wells: list[Well]) -> list[MapEntry]:
    """Drop entries for other dyes if `wells` have one: a LightCycler 480 exports per dye."""
    if len({(well.dye, well.page) for well in wells}) != 1 or not wells[0].dye:
        return entries
    return [entry for entry in entries if _matches_dye(entry, wells[0], entries)] or entries


def _assign_positions(
    plate: Plate, wells: list[Well], entries: list[MapEntry], plate_map: PlateMap
) -> tuple[Plate, list[Well]]:
    """Position the wells of an export that only numbers them, using the map's grid shape."""
    has_lettered_wells = any(parse_well_position(entry.well) for entry in entries)
    if (
        not has_lettered_wells
        or plate.shape
        or not all(parse_well_number(well.well) for well in wells)
    ):
        return plate, wells
    if plate_map.block is None or plate.dialect not in DIALECT_NAMES_NUMBERED_BY_ROW:
        raise InputError(
            f"names wells by letter, and {plate.name} numbers them without saying how",
            "List the wells by their numbers in the export",
            file=plate_map.file,
        )
    shape = PLATE_SHAPES[plate_map.block]
    return replace(plate, shape=shape), assign_numbered_positions(wells, shape)


def _apply_entries(
    plate: Plate, wells: list[Well], entries: list[MapEntry], file: str
) -> tuple[list[Well], list[str]]:
    by_well: dict[str, list[MapEntry]] = {}
    for entry in sorted(entries, key=lambda entry: (bool(entry.plate), bool(entry.dye))):
        by_well.setdefault(entry.well, []).append(entry)
    dye_counts = Counter(normalize_well_name(well.well) for well in wells)
    mapped, unnamed, changed = [], [], []
    used: set[MapEntry] = set()
    for well in wells:
        well_entries = by_well.get(normalize_well_name(well.well), [])
        if not well_entries and well.position and parse_well_number(well.well):
            well_entries = by_well.get(format_well_name(well.position), [])
        matching_entries = [
            entry for entry in well_entries if _matches_dye(entry, well, well_entries)
        ]
        if dye_counts[normalize_well_name(well.well)] > 1 and any(
            e.target and not e.dye for e in matching_entries
        ):
            raise InputError(
                f"gives well {well.well} one target, but {plate.name} has several dyes there",
                "Add a Dye column, or make a grid for each dye, titled as `Target FAM`",
                file=file,
            )
        used.update(matching_entries)
        mapped.append(
            mapped_well := _update_well(well, matching_entries)
            if matching_entries
            else _clear_default_name(well)
        )
        if (
            not matching_entries
            and well.status == "measured"
            and not (mapped_well.sample and mapped_well.target)
        ):
            unnamed.append(f"{well.well} {well.dye}" if well_entries else well.well)
        changed += _describe_changes(well, mapped_well)
    if not used:
        raise InputError(
            f"names none of the wells of {plate.name}: it has "
            f"{format_truncated_list(by_well, 3)}, and the export "
            f"has "
            + format_truncated_list(dict.fromkeys(f"{w.well} {w.dye}".strip() for w in wells), 3),
            "Check that it is this plate's map, and write wells and dyes as the export does",
            file=file,
        )
    absent = _build_missing_wells(plate, by_well, used)
    names = (name for entry in entries for name in (entry.sample, entry.target))
    spelling_variants = [name for variants in group_spelling_variants(names) for name in variants]
    names_by_warning = {
        "wells with a Cq that the map does not name": unnamed,
        "the map's names replace the export's": changed,
        "names that differ only in letter case or punctuation are kept apart": spelling_variants,
        "wells in the map but not in the export": [well.well for well in absent],
    }
    # A well without both names is an unused position in a reusable layout.
    mapped += [replace(well, is_setup_only=True) for well in absent if well.sample and well.target]
    return mapped, [
        f"{warning}: {format_truncated_list(dict.fromkeys(names))}"
        for warning, names in names_by_warning.items()
        if names
    ]


def _matches_dye(entry: MapEntry, well: Well, well_entries: list[MapEntry]) -> bool:
    if not entry.dye or normalize_header(entry.dye) == normalize_header(well.page) != "":
        return True
    if not well.dye:  # the export has one dye and does not name it
        return len({other.dye for other in well_entries} - {""}) == 1
    # A filter may list its dyes: `VIC / HEX / Yellow555 (533-580)`.
    return any(_is_same_dye(entry.dye, dye) for dye in (well.dye, *well.dye.split(" / ")))


def _is_same_dye(first: str, second: str) -> bool:
    """Compare dye names: `SYBR` is `SYBR Green I (483-533)`, but `Cy5` is not `Cy5.5`."""
    first_words, second_words = (
        re.findall(r"[^\W_]+(?:\.\d)?", dye.casefold()) for dye in (first, second)
    )
    shared_length = min(len(first_words), len(second_words))
    return (
        "".join(first_words) == "".join(second_words)
        or first_words[:shared_length] == second_words[:shared_length]
    )


def _update_well(well: Well, entries: list[MapEntry]) -> Well:
    """Return `well` with the values of `entries`; later, more specific entries override."""
    sample, target, quantity, role, omit = well.sample, well.target, None, None, False
    for entry in entries:
        sample, target = entry.sample or sample, entry.target or target
        role, quantity = entry.role or role, entry.quantity or quantity
        omit |= entry.omit
    if role is None:
        is_role_from_name = well.role == infer_role_from_name(well.sample) and sample != well.sample
        role = (
            infer_role_from_name(sample)
            if is_role_from_name or well.role == "unknown"
            else well.role
        )
        role = "standard" if quantity and role == "unknown" else role
    return replace(
        well,
        sample=sample,
        specimen=well.specimen if sample == well.sample else "",
        group=well.group if sample == well.sample or not well.sample else "",
        target=target,
        role=role,
        quantity=(quantity or well.quantity) if role == "standard" else None,
        status="omitted" if omit else well.status,
        omitted_by="plate map" if omit and well.status != "omitted" else well.omitted_by,
        cq=None if omit else well.cq,
    )


def _clear_default_name(well: Well) -> Well:
    """Clear a default sample name, such as a LightCycler's `Sample 97` for an empty well."""
    is_default = DEFAULT_NAME.fullmatch(well.sample) and DEFAULT_NAME.fullmatch(well.target)
    return replace(well, sample="") if is_default else well


def _describe_changes(old: Well, new: Well) -> list[str]:
    pairs = [(old.sample, new.sample), (old.target, new.target)]
    pairs += [(old.role, new.role)] if old.role != "unknown" else []
    return [
        f"{old.well} {old_value} is now {new_value}"
        for old_value, new_value in pairs
        if old_value != new_value and not DEFAULT_NAME.fullmatch(old_value) and old_value != old.dye
    ]


def _build_missing_wells(
    plate: Plate, by_well: dict[str, list[MapEntry]], used: set[MapEntry]
) -> list[Well]:
    """Return a `missing` well for each well, or dye of a well, that only the map has."""
    absent = []
    for name, well_entries in by_well.items():
        dyes = dict.fromkeys(entry.dye for entry in well_entries if entry.dye and entry not in used)
        for dye in dyes or ([""] if used.isdisjoint(well_entries) else []):
            empty_well = Well(
                plate=plate.name,
                well=name,
                dye=dye,
                status="missing",
                position=parse_well_position(name),
            )
            absent.append(
                _update_well(
                    empty_well, [entry for entry in well_entries if entry.dye in ("", dye)]
                )
            )
    return absent


def apply_plate_map(run: PlateRun, plate_map: PlateMap) -> PlateRun:
    """Return `run` with the map's names overriding the export's, and warn of differences."""
    wells_by_plate = run.group_wells_by_plate()
    plates, wells, warnings = [], [], []
    for plate in run.plates:
        plate, mapped_wells, plate_warnings = apply_map_to_plate(
            plate, wells_by_plate[plate.name], plate_map
        )
        plates.append(plate)
        wells += mapped_wells
        warnings += [
            f"{plate_map.file}, plate {plate.name}: {warning}" for warning in plate_warnings
        ]
    mapped = copy.replace(
        run, plates=tuple(plates), wells=tuple(wells), warnings=(*run.warnings, *warnings)
    )
    return repair_target_names(mapped)
