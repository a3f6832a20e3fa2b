"""Wells that a person omits. An omission's key is `PLATE:WELL`, spelled as in raw.csv."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun, Run
from parsers.core.names import split_names
from parsers.core.source import get_base_name
from parsers.qpcr.positions import normalize_well_name
from qc.qpcr.omissions import format_well_key


def resolve_omissions(reasons: Mapping[str, str], runs: Sequence[Run]) -> dict[str, str]:
    """Return `reasons`, which are by well argument as given, by key."""
    return {key: reason for text, reason in reasons.items() for key in resolve_wells([text], runs)}


def resolve_wells(arguments: Iterable[str], runs: Sequence[Run]) -> list[str]:
    """Return the keys of `arguments`, each `WELL` or `PLATE:WELL`, with commas between wells.

    PLATE is a plate's name or its export's file name. Raise InputError unless each well exists
    on exactly one plate.
    """
    plate_runs = [run for run in runs if isinstance(run, PlateRun)]
    keys = []
    for argument in arguments:
        if not plate_runs:
            raise InputError(f"there is no well {argument}: only a qPCR run has wells")
        plate_name, _, wells = argument.rpartition(":")
        keys += [
            _resolve_well(plate_name.strip(), well, plate_runs)
            for well in split_names(wells) or ("",)
        ]
    return keys


def _resolve_well(plate_name: str, well_name: str, runs: Sequence[PlateRun]) -> str:
    all_plates = [plate for run in runs for plate in run.plates]
    plates = [plate for plate in all_plates if plate.name == plate_name] or [
        plate
        for plate in all_plates
        if plate_name.casefold()
        in ("", plate.name.casefold(), get_base_name(plate.file.name).casefold())
    ]
    if not plates:
        raise InputError(
            f"there is no plate named {plate_name}",
            f"Spell it as in the `plate` column of raw.csv: "
            f"{format_truncated_list(plate.name for plate in all_plates)}",
        )
    names, normalized = {plate.name for plate in plates}, normalize_well_name(well_name)
    matches = [
        key
        for run in runs
        for key in dict.fromkeys(
            format_well_key(well)
            for well in run.wells
            if well.plate in names and normalize_well_name(well.well) == normalized
        )
    ]
    if not matches:
        raise InputError(
            f"there is no well `{well_name}` on {format_truncated_list(sorted(names))}",
            "Spell it as in the `well` column of raw.csv",
        )
    if len(matches) > 1:
        raise InputError(
            f"the well {well_name} may mean {format_truncated_list(matches)}",
            "Write PLATE:WELL"
            if len(set(matches)) == len(matches)
            else "Two exports have one name: process them separately",
        )
    return matches[0]


def omit_wells(run: PlateRun, keys: Collection[str]) -> PlateRun:
    """Return `run` with every target of the wells in `keys` omitted."""
    wells = tuple(
        replace(well, cq=None, status="omitted", omitted_by="person")
        if well.status != "omitted" and format_well_key(well) in keys
        else well
        for well in run.wells
    )
    return copy.replace(run, wells=wells)
