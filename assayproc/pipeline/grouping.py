"""Grouping of input files into runs that are processed together."""

from collections.abc import Sequence
from copy import replace

from msgspec import structs

from assayproc.assay import Assay
from assayproc.pipeline.settings import Settings
from assayproc.reference.compatibility import find_matching_panel
from parsers.core.model import CountRun, PlateRun, Run
lazy from assayproc.qpcr.grouping import group_plates
lazy from parsers.counts.merge import join_codesets, merge_by_panel
lazy from parsers.qpcr.plate_map.apply import apply_plate_map
lazy from parsers.qpcr.plate_map.confirmation import require_confirmed_map


def group_runs(runs: Sequence[Run], settings: Settings, *, join: bool = True) -> list[Run]:
    """Return one run per panel. With `join`, codesets that the reference bridges merge."""
    reference = settings.reference
    bridged = {lot.codeset for lot in reference.lots} if reference and join else set()
    groups: list[Run] = []
    joined = []
    counts = [run for run in runs if isinstance(run, CountRun)]
    for run in merge_by_panel(counts) if counts else ():
        panel = find_matching_panel(reference, run) if reference and len(bridged) > 1 else None
        if panel and panel.name in bridged:
            joined.append(tag_codeset(run, panel.name))
        else:
            groups.append(run)
    if joined:
        groups.append(join_codesets(joined))
    if plates := [run for run in runs if isinstance(run, PlateRun)]:
        groups += _group_plates(plates, settings)
    return groups


def check_plate_map(runs: Sequence[Run], settings: Settings) -> None:
    """Raise InputError if a plate map that a person gave contradicts `runs` unconfirmed."""
    if settings.plate_map:
        require_confirmed_map(runs, settings.plate_map, settings.reading.chosen_files)


def tag_codeset(run: CountRun, name: str) -> CountRun:
    """Return `run` with every sample's `codeset` set to `name`."""
    return replace(
        run, samples=tuple(structs.replace(sample, codeset=name) for sample in run.samples)
    )


def _group_plates(plates: list[PlateRun], settings: Settings) -> list[PlateRun]:
    if settings.plate_map:
        plates = [apply_plate_map(run, settings.plate_map) for run in plates]
    assay = settings.chosen_assay or Assay()
    return group_plates(
        plates,
        assay.qpcr,
        settings.sheet,
        housekeeping=settings.housekeeping or assay.housekeeping,
        run_name=settings.run,
    )
