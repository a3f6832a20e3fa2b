"""Detection of a plate map that contradicts the export.

A command raises InputError for it and the watcher holds the run. A map that a revision stores is
not checked again.
"""

import math
from collections.abc import Iterable, Iterator

from parsers.core.errors import InputError
from parsers.core.message_format import format_count
from parsers.core.model import Plate, PlateRun, Run, Well
from parsers.core.source import get_base_name
from parsers.qpcr.keywords import infer_role_from_name
from parsers.qpcr.plate_map.apply import DEFAULT_NAME, apply_map_to_plate
from parsers.qpcr.plate_map.model import PlateMap
from parsers.qpcr.plate_map.plate_names import is_titled_for_other_plate


def is_map_name(plate_map: PlateMap, name: str) -> bool:
    return get_base_name(name).casefold() == plate_map.file.casefold()


def require_confirmed_map(
    runs: Iterable[Run], plate_map: PlateMap, chosen_files: Iterable[str]
) -> None:
    """Raise InputError if `plate_map` contradicts an export, unless `chosen_files` names it."""
    if any(is_map_name(plate_map, name) for name in chosen_files):
        return
    for run in (run for run in runs if isinstance(run, PlateRun)):
        wells_by_plate = run.group_wells_by_plate()
        # Applying a map that is titled for another plate raises its own error.
        for plate in (p for p in run.plates if not is_titled_for_other_plate(plate_map, p)):
            wells = wells_by_plate[plate.name]
            if contradictions := find_contradicted_wells(plate, wells, plate_map):
                well, difference = next(iter(contradictions.items()))
                raise InputError(
                    f"contradicts {get_base_name(plate.file.name)} in "
                    f"{format_count(len(contradictions), 'well')} (in {well}, {difference}): it "
                    "may be another plate's map, or a correction",
                    "If the export is right, leave out the map or correct it. If the map is "
                    f'right, add --use-file "{plate_map.file}"',
                    file=plate_map.file,
                )


def find_contradicted_wells(plate: Plate, wells: list[Well], plate_map: PlateMap) -> dict[str, str]:
    """Return, by well, a value that the export states and `plate_map` changes.

    That is a sample or target name, a standard's quantity, or a control that becomes a specimen.
    Letter case and the software's default names, such as `Sample 1`, are not contradictions.
    """
    if is_titled_for_other_plate(plate_map, plate):
        return {"its title": f"the export is {plate.name}, the map has {plate_map.title_plate}"}
    mapped_wells = apply_map_to_plate(plate, wells, plate_map)[1]
    return {
        well.well: f"the export has {stated}, the map has {mapped}"
        for well, mapped_well in zip(wells, mapped_wells, strict=False)
        for stated, mapped in _list_contradictions(well, mapped_well)
    }


def _list_contradictions(well: Well, mapped: Well) -> Iterator[tuple[str, str]]:
    # An export may round its quantities.
    if well.quantity and not math.isclose(
        well.quantity, mapped.quantity or well.quantity, rel_tol=0.01
    ):
        yield f"the quantity {well.quantity:g}", f"{mapped.quantity:g}"
    if mapped.role == "unknown" and well.role not in ("unknown", infer_role_from_name(well.sample)):
        yield f"the role {well.role}", "a specimen"
    for stated, name in ((well.target, mapped.target), (well.sample, mapped.sample)):
        if stated.casefold() != name.casefold() and not (
            stated == well.dye or DEFAULT_NAME.fullmatch(stated)
        ):
            yield stated, name
