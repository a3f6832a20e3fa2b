"""Report section for qPCR amplification and melt curves: by target, by sample and by well."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from assayproc.pipeline.result import Result
from assayproc.qpcr.model import PlateAnalysis
from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    NoticeBlock,
    PageContent,
    PlotBlock,
    ReportBlock,
    ReportSection,
)
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun, Well
from parsers.qpcr.curves.loader import CurveLoader
from parsers.qpcr.curves.model import Curve, CurveKind
from qc.qpcr.replicates import BLANK_ROLES

MAX_DRAWN_WELLS = 1536  # four 384-well plates; bounds the report's size and the time to load them
_MAX_POINTS = 100
_MAX_LEGEND_ENTRIES = 12
_PLOT_TEXTS: dict[CurveKind, tuple[str, str, str]] = {  # title, x axis and help
    "amplification": (
        "Amplification curves",
        "Cycle",
        "A true signal is a smooth S, and replicates overlap. A step, a spike or a slow drift "
        "gives a false Cq.",
    ),
    "melt": (
        "Melt curves",
        "Temperature (°C)",
        "One product gives one peak, at the same temperature in every well. An extra peak at a "
        "lower temperature is usually primer dimers.",
    ),
}
_LINE_HELP = " Blanks are dashed, and wells that are left out are dotted."


class _DrawnCurve(NamedTuple):
    kind: CurveKind
    sample: str  # as in qc.csv
    target: str  # with its plate, if several plates are drawn
    unit: str
    trace: Json


def get_well_key(well: Well) -> str:
    """Return the key by which curves.js finds the curve of a well that is clicked on a plate."""
    return "\t".join((well.plate, well.well, well.target, well.dye))


class CurvePlots:
    """Loads the curves of a run once, for its page and its samples' subpages."""

    def __init__(self, result: Result) -> None:
        self._curves: list[_DrawnCurve] = []
        self._notices: list[ReportBlock] = []
        if isinstance(result.run, PlateRun) and result.plates:
            self._load_plates(result.run, result.plates)
        self._curves_by_sample = _group_curves(self._curves, lambda curve: curve.sample)

    def add_run_section(self, sections: Sequence[ReportSection]) -> list[ReportSection]:
        """Insert the plots, with a menu of targets, after the first section: the plate."""
        help = f"{_LINE_HELP} Click a well of the plate to mark its curve."
        plots = _build_plots(self._curves, lambda c: c.target, lambda c: c.sample, help)
        return [*sections[:1], ReportSection("Curves", [*self._notices, *plots]), *sections[1:]]

    def add_sample_section(self, subpage: PageContent) -> PageContent:
        """Append the plots of only that sample's wells, coloured by target."""
        curves = self._curves_by_sample.get(subpage.title, [])
        plots = _build_plots(curves, lambda curve: curve.unit, lambda c: c.target, _LINE_HELP)
        return replace(subpage, sections=[*subpage.sections, ReportSection("Curves", plots)])

    def _load_plates(self, run: PlateRun, analysis: PlateAnalysis) -> None:
        """Load plates up to MAX_DRAWN_WELLS, beginning with those with most QC findings."""
        plates = [plate for plate in run.plates if plate.curve_source]
        if not plates:
            return
        wells_by_plate: dict[str, list[tuple[str, Well]]] = defaultdict(list)
        for group in analysis.groups:
            wells_by_plate[group.plate] += [(group.sample, well) for well in group.wells]
        flagged = {v.sample for v in analysis.checks.verdicts if v.status != "pass"}
        plates.sort(key=lambda plate: -len(flagged & {s for s, _ in wells_by_plate[plate.name]}))
        loader, well_count, skipped_names = CurveLoader(), 0, []
        for plate in plates:
            entries = wells_by_plate[plate.name]
            if well_count and well_count + len(entries) > MAX_DRAWN_WELLS:
                skipped_names.append(plate.name)
                continue
            well_count += len(entries)
            wells = [well for _, well in entries]
            try:
                curves_by_kind = {k: loader.load_curves(plate, wells, k) for k in _PLOT_TEXTS}
            except InputError as error:
                self._notices.append(NoticeBlock("warn", "Curves cannot be shown", [str(error)]))
                continue
            for kind, curves in curves_by_kind.items():
                for (sample, well), curve in zip(entries, curves, strict=True):
                    if curve:
                        target = well.target or well.dye or "No target"
                        target += f", {plate.name}" if len(plates) > 1 else ""
                        is_blank = analysis.samples[sample].role in BLANK_ROLES
                        trace = _make_curve_trace(curve, well, sample, is_blank=is_blank)
                        self._curves.append(_DrawnCurve(kind, sample, target, curve.unit, trace))
        if skipped_names:
            title = f"Curves of {len(plates) - len(skipped_names)} of {len(plates)} plates"
            text = (
                f"A report draws at most {MAX_DRAWN_WELLS:,} wells, from the plates with the most "
                f"warnings and failures. To see {format_truncated_list(sorted(skipped_names))}, "
                "process each file by itself."
            )
            self._notices.append(NoticeBlock("", title, [text]))


def _group_curves(
    curves: Sequence[_DrawnCurve], get_key: Callable[[_DrawnCurve], str]
) -> dict[str, list[_DrawnCurve]]:
    groups = defaultdict(list)
    for curve in curves:
        groups[get_key(curve)].append(curve)
    return groups


def _build_plots(
    curves: Sequence[_DrawnCurve],
    get_choice: Callable[[_DrawnCurve], str],
    get_colour_group: Callable[[_DrawnCurve], str],
    extra_help: str,
) -> list[PlotBlock]:
    plots, curves_by_kind = [], _group_curves(curves, lambda curve: curve.kind)
    for kind, (title, x_title, help) in _PLOT_TEXTS.items():
        choices = {
            name: _make_curve_figure(_group_curves(members, get_colour_group), x_title)
            for name, members in sorted(_group_curves(curves_by_kind[kind], get_choice).items())
        }
        if choices:
            is_wide = not all(curves_by_kind[other] for other in _PLOT_TEXTS)
            plots.append(
                PlotBlock(
                    title=title, help=help + extra_help, choices=choices, height=340, wide=is_wide
                )
            )
    return plots


def _make_curve_figure(curves_by_group: dict[str, list[_DrawnCurve]], x_title: str) -> Json:
    traces, unit = [], ""
    has_legend = len(curves_by_group) <= _MAX_LEGEND_ENTRIES
    for group_index, (name, curves) in enumerate(curves_by_group.items()):
        colour, unit = draw.get_group_style(group_index)[0], curves[0].unit
        for index, curve in enumerate(curves):
            style = {
                "name": draw.escape_text(name, 24),
                "legendgroup": str(group_index),
                "showlegend": has_legend and index == 0,
                "line": curve.trace["line"] | {"color": colour},
            }
            traces.append(curve.trace | style)
    return draw.make_figure(
        traces, draw.make_axis(x_title), draw.make_axis(unit), showlegend=has_legend
    )


def _make_curve_trace(curve: Curve, well: Well, sample: str, *, is_blank: bool) -> Json:
    """Resample to even steps, so that no x is stored, and round to 0.1% of the largest value."""
    step_count = round((curve.x[-1] - curve.x[0]) / max(float(np.diff(curve.x).min()), 0.01))
    x = np.linspace(curve.x[0], curve.x[-1], min(max(step_count + 1, len(curve.x)), _MAX_POINTS))
    y = np.interp(x, curve.x, curve.y)
    decimals = 3 - math.floor(math.log10(max(float(np.abs(y).max()), 1e-9)) + 0.5)
    temperatures = ", ".join(f"{value:.1f}" for value in well.melt_temperatures)
    is_left_out = well.status in ("omitted", "failed", "missing")
    return {
        "mode": "lines",
        "x0": round(float(x[0]), 3),
        "dx": round(float(x[1] - x[0]), 5),
        "y": np.round(y, decimals).tolist(),
        "meta": get_well_key(well),
        "hoverinfo": "text",
        "hovertext": draw.format_hover(
            f"{well.well} {sample}",
            well.target or well.dye,
            well.status if well.cq is None else f"Cq {well.cq:.2f}",
            f"Tm {temperatures} °C" if temperatures else "",
        ),
        "line": {"width": 1.2, "dash": "dot" if is_left_out else "dash" if is_blank else "solid"},
    }
