"""Report section for HTG EdgeSeq: read depth and control fractions by plate position."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import PlotBlock, capitalize_sentence, format_number
from assayproc.report.plate_layout import PlateCell, compute_plate_height, make_plate_figure
from assayproc.report.sample_layout import SampleLayout
from assayproc.report.sections.metrics import get_metric_values, get_rule_status
from parsers.core.model import CountRun
from qc.rules import Rule

_PLATE_SHAPE = (8, 12)
_MARKER_STYLES = {status: draw.STATUS_STYLES[status] for status in ("warn", "fail")}


def build_plate_plots(
    run: CountRun, sample_layout: SampleLayout, metrics: Mapping[str, Sequence[Rule]]
) -> list[PlotBlock]:
    """Build one plate map per metric. Return none if wells are missing or repeated."""
    positions = {}
    for sample in run.samples:
        if well := re.fullmatch(r"([A-H])0?([1-9]|1[0-2])", sample.well.upper()):
            positions[sample.name] = (ord(well[1]) - ord("A"), int(well[2]) - 1)
    if len(set(positions.values())) < len(run.samples):
        return []
    plots = []
    for metric, rules in metrics.items():
        values = get_metric_values(sample_layout, metric)
        if not np.isfinite(values).any():
            continue
        cells = [
            PlateCell(
                positions[verdict.sample],
                value,
                _format_well_value(value),
                sample_layout.format_hover(verdict.sample, format_number(value, 4)),
                get_rule_status(verdict, rules),
            )
            for verdict, value in zip(sample_layout.verdicts, values.tolist(), strict=True)
        ]
        plots.append(
            PlotBlock(
                title=f"{capitalize_sentence(rules[0].label)}, on the plate",
                help="A row, column or edge that stands out points to pipetting or evaporation.",
                figure=make_plate_figure(cells, _PLATE_SHAPE, "", _MARKER_STYLES),
                height=compute_plate_height(_PLATE_SHAPE) - 60,
            )
        )
    return plots


def _format_well_value(value: float) -> str:
    """Format `value` in few enough characters to fit in a well."""
    if math.isfinite(value) and abs(value) >= 1e4:
        return f"{value / 1e6:.1f}M" if abs(value) >= 1e6 else f"{value / 1e3:.0f}k"
    return "~0" if 0 < abs(value) < 0.001 else format_number(round(value, 3), 2)
