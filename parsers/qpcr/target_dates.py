"""Repair of qPCR target names that a spreadsheet converted to dates."""

import copy

from msgspec.structs import replace

from parsers.core.model import PlateRun
from parsers.tabular.gene_dates import repair_date_names


def repair_target_names(run: PlateRun) -> PlateRun:
    """Return `run` with date-like target names repaired in its wells and plate settings."""
    original_names = list(dict.fromkeys(well.target for well in run.wells if well.target))
    repaired, warnings = repair_date_names(original_names)
    if not warnings:
        return run
    genes = dict(zip(original_names, repaired, strict=True))
    plates = (
        replace(
            plate,
            reference_genes=tuple(genes.get(name, name) for name in plate.reference_genes),
            efficiencies={
                genes.get(name, name): efficiency for name, efficiency in plate.efficiencies.items()
            },
        )
        for plate in run.plates
    )
    return copy.replace(
        run,
        plates=tuple(plates),
        wells=tuple(replace(well, target=genes.get(well.target, "")) for well in run.wells),
        warnings=tuple(dict.fromkeys((*run.warnings, *warnings))),
    )
