"""Joining of several qPCR runs into one."""

import copy
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from parsers.core.model import PlateRun


def join_plate_runs(runs: Sequence[PlateRun], run_type: type[PlateRun] = PlateRun) -> PlateRun:
    """Return one run with the plates of `runs`, whose names are made unique."""
    name_counts = Counter(plate.name for run in runs for plate in run.plates)
    runs = [_disambiguate_plate_names(run, name_counts) for run in runs]
    return run_type(
        plates=tuple(plate for run in runs for plate in run.plates),
        wells=tuple(chain.from_iterable(run.wells for run in runs)),
        files=tuple(dict.fromkeys(file for run in runs for file in run.files)),
        warnings=tuple(dict.fromkeys(warning for run in runs for warning in run.warnings)),
    )


def _disambiguate_plate_names(run: PlateRun, name_counts: Counter[str]) -> PlateRun:
    """Append a file hash to plate names that repeat, as in different directories."""
    if all(name_counts[plate.name] == 1 for plate in run.plates):
        return run
    names = {
        plate.name: plate.name
        if name_counts[plate.name] == 1
        else f"{plate.name}-{plate.file.sha256[:8]}"
        for plate in run.plates
    }
    return copy.replace(
        run,
        plates=tuple(replace(plate, name=names[plate.name]) for plate in run.plates),
        wells=tuple(replace(well, plate=names[well.plate]) for well in run.wells),
    )
