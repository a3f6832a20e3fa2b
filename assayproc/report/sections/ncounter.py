"""Report section for nCounter: positive-control linearity, and background against signal."""

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import Json, PlotBlock, format_number
from assayproc.report.sample_layout import SampleLayout
from assayproc.report.sections.metrics import get_metric_values
from assayproc.stats.row_statistics import compute_row_quantiles
from parsers.core.model import CountRun, ProbeKind
from qc.counts.metrics import POSITIVE_CONCENTRATIONS_FM, find_ladder_columns, select_columns

_LINE_STYLES: dict[str, Json] = {
    "within limits": {"color": draw.BLUE},
    "a control check failed": {"color": draw.RED, "dash": "dash", "width": 1.8},
}
_CONTROL_RULES = ("linearity", "detection_limit")
_MAX_HOVER_LANES = 120  # a trace with more lanes has no hover text


def build_positive_control_plot(run: CountRun, sample_layout: SampleLayout) -> PlotBlock | None:
    """Plot each lane's positive-control counts against concentration."""
    columns = find_ladder_columns(run.probes)
    letters = [letter for letter in reversed(POSITIVE_CONCENTRATIONS_FM) if letter in columns]
    if len(letters) < 2:
        return None
    counts = np.maximum(run.counts[:, [columns[letter] for letter in letters]], 0.5)
    flagged_samples = {
        verdict.sample
        for verdict in sample_layout.verdicts
        for finding in verdict.findings
        if finding.rule in _CONTROL_RULES and finding.level != "not evaluable"
    }
    traces = []
    for (name, style), is_flagged in zip(_LINE_STYLES.items(), (False, True), strict=True):
        rows = [i for i, s in enumerate(run.samples) if (s.name in flagged_samples) == is_flagged]
        if not rows:
            continue
        # All lanes share one trace, separated by gaps: one trace per lane takes seconds to draw.
        y = np.column_stack([counts[rows], np.full(len(rows), np.nan)])
        trace = draw.make_line_trace(
            [*range(1, len(letters) + 1), None] * len(rows), y.ravel(), name, **style
        )
        if len(rows) > 3 and not is_flagged:
            trace["line"]["color"] = "rgba(43,106,155,0.45)"
        if len(rows) <= _MAX_HOVER_LANES:
            trace["hoverinfo"] = "text"
            trace["hovertext"] = [
                sample_layout.format_hover(run.samples[i].name, format_number(count))
                for i, lane in zip(rows, y.tolist(), strict=True)
                for count in lane
            ]
        traces.append(trace)
    return PlotBlock(
        title="Positive controls",
        help="Each line is a lane. The concentrations rise fourfold, so lines should be "
        "straight and parallel. POS_F may sink into the background.",
        figure=draw.make_figure(
            traces,
            draw.make_labelled_axis(
                [f"{letter} ({POSITIVE_CONCENTRATIONS_FM[letter]:g})" for letter in letters],
                "POS (fM)",
            ),
            draw.make_log_axis("Count", counts.ravel()),
            showlegend=bool(flagged_samples),
        ),
        height=290,
    )


def build_background_plot(run: CountRun, sample_layout: SampleLayout) -> PlotBlock | None:
    """Plot each lane's background, median target count and housekeeping level."""
    rows = {sample.name: i for i, sample in enumerate(run.samples)}
    targets = select_columns(run.counts, run.probes.get_kind_mask(ProbeKind.TARGET))
    series = {
        "housekeepers": (get_metric_values(sample_layout, "hk_geomean"), draw.get_group_style(2)),
        "median target": (
            compute_row_quantiles(targets, [0.5])[0][[rows[name] for name in sample_layout.names]],
            draw.get_group_style(0),
        ),
        "background": (get_metric_values(sample_layout, "background"), (draw.INK, "square-open")),
    }
    series = {name: entry for name, entry in series.items() if np.isfinite(entry[0]).any()}
    if "background" not in series:
        return None
    traces = [
        draw.make_marker_trace(
            sample_layout.get_positions(sample_layout.names),
            np.maximum(values, 0.5),
            [
                sample_layout.format_hover(sample, f"{name} {format_number(value)}")
                for sample, value in zip(sample_layout.names, values.tolist(), strict=True)
            ],
            name,
            style,
        )
        for name, (values, style) in series.items()
    ]
    plotted = np.maximum(np.concatenate([values for values, _ in series.values()]), 0.5)
    return PlotBlock(
        title="Background against signal",
        help="Background is the negative controls' mean + 2 SD, without an outlying probe. The "
        "nearer a lane's signal comes to it, the more of its genes are lost in noise.",
        figure=draw.make_figure(
            traces, sample_layout.make_axis(), draw.make_log_axis("Count", plotted)
        ),
        height=290,
    )
