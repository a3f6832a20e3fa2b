"""Construction of the raw and qc result tables."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import msgspec
import numpy as np
lazy import pandas as pd

from assayproc.tables.model import Table, TableCell, build_table_from_records, to_frame
from parsers.core.model import PlateRun, Run, Well
from qc.rules import Checks

_WELL_COLUMNS = "plate well sample target role cq status cq_text dye quantity".split()
_SHEET_COLUMNS = ("name", "role", "lot", "specimen")


def build_raw_table(run: Run) -> Table:
    if isinstance(run, PlateRun):
        wells = [well for well in run.wells if not well.is_setup_only]
        optional_columns = [
            name for name in ("page", "specimen", "group") if any(map(attrgetter(name), wells))
        ]
        return build_table_from_records(Well, wells, (*_WELL_COLUMNS, *optional_columns))
    return Table(
        {"gene": run.probes.names, "class": run.probes.classes},
        [sample.name for sample in run.samples],
        run.counts.T,
    )


def build_raw_frame(run: Run) -> pd.DataFrame:
    if isinstance(run, PlateRun):
        frame = to_frame(build_raw_table(run))
        plates = [msgspec.structs.replace(plate, curve_source=None) for plate in run.plates]
        frame.attrs.update(platform=run.platform, plates=msgspec.to_builtins(plates))
        return frame
    frame = pd.DataFrame(
        run.counts if np.isnan(run.counts).any() else run.counts.astype(np.int64),
        index=pd.Index([sample.name for sample in run.samples], name="sample"),
        columns=pd.Index(run.probes.names, name="gene"),
    )
    frame.attrs.update(
        platform=run.platform, panel=run.panel, probes=run.probes.names, classes=run.probes.classes
    )
    return frame


def build_qc_table(checks: Checks, annotations: Mapping[str, Mapping[str, str]]) -> Table:
    verdicts = checks.verdicts
    columns: dict[str, Sequence[TableCell]] = {
        "sample": [verdict.sample for verdict in verdicts],
        "status": [verdict.status for verdict in verdicts],
        "reasons": [verdict.reasons for verdict in verdicts],
    }
    for metric in dict.fromkeys(name for verdict in verdicts for name in verdict.metrics):
        columns[metric] = [verdict.metrics.get(metric) for verdict in verdicts]
    columns["not_evaluable"] = [verdict.not_evaluable for verdict in verdicts]
    for name in _SHEET_COLUMNS:
        if any(cells := [annotations[verdict.sample].get(name, "") for verdict in verdicts]):
            columns.setdefault(name, cells)
    return Table(columns)
