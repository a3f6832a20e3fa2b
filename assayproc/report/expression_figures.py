"""The volcano plot and the heatmap of a cohort's genes."""

from collections.abc import Sequence

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import Json, format_number
from assayproc.stats.clustering import center_columns, compute_cluster_order
from parsers.core.model import Floats, Mask

MAX_SAMPLE_LABELS = 48
_MAX_GENE_LABELS = 12
_MAX_HOVER_CELLS = 5000
_Z_LIMIT = 3
_DIVERGING_COLOURS = [[0, draw.BLUE], [0.5, "#f7f7f7"], [1, draw.RED]]


def build_volcano_figure(
    genes: Sequence[str],
    log2_fold_changes: Floats,
    p_values: Floats,
    is_highlighted: Mask,
    highlight_label: str,
    x_title: str = "log2 fold change",
) -> Json:
    """Plot -log10 P against the fold change, and name the highlighted genes of lowest P."""
    x, y = log2_fold_changes, -np.log10(np.maximum(p_values, 1e-300))
    is_drawn = np.isfinite(x) & np.isfinite(y)
    traces = []
    for mask, name, style in (
        (is_drawn & ~is_highlighted, "other genes", (draw.PALE, "circle")),
        (is_drawn & is_highlighted, highlight_label, (draw.RED, "diamond")),
    ):
        rows = np.flatnonzero(mask)
        hovers = [
            draw.format_hover(genes[row], f"{x_title} {change:.2f}, P {p:.2g}")
            for row, change, p in zip(
                rows.tolist(), x[rows].tolist(), p_values[rows].tolist(), strict=True
            )
        ]
        size = 8 if len(genes) <= 100 else 5
        traces.append(draw.make_marker_trace(x[rows], y[rows], hovers, name, style, size))
    x_limit = 1.15 * float(np.abs(x[is_drawn]).max(initial=1))
    y_limit = draw.compute_axis_range(np.append(y[is_drawn], 0), min_span=2)[1]
    labelled = _select_separated(x / x_limit, y / y_limit, is_drawn & is_highlighted)
    labels = draw.make_text_trace(x[labelled], y[labelled], [genes[row] for row in labelled])
    return draw.make_figure(
        [*traces, labels | {"textposition": "top center"}],
        draw.make_axis(x_title, range=[-x_limit, x_limit]),
        draw.make_axis("-log10 P", range=[0, y_limit]),
        [draw.make_reference_line(0, axis="x")],
    )


def build_heatmap_figure(
    values: Floats,
    samples: Sequence[str],
    genes: Sequence[str],
    groups: Sequence[str],
    sample_order: Sequence[int] | None = None,
) -> Json:
    """Plot each gene's z-scores, with clustered genes in rows and the groups above the columns.

    `values` is samples x genes, in log2. Samples are clustered unless `sample_order` is given.
    """
    centered = center_columns(values)
    df = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 1)
    z = centered / np.maximum(np.sqrt(np.square(centered).sum(axis=0) / df), 1e-9)
    columns = list(compute_cluster_order(z) if sample_order is None else sample_order)
    rows = compute_cluster_order(z.T)
    cells = np.where(np.isnan(values), np.nan, z)[np.ix_(columns, rows)].T
    hovers = None
    if cells.size <= _MAX_HOVER_CELLS:
        hovers = [
            [
                draw.format_hover(genes[row], samples[i], f"log2 {format_number(values[i, row])}")
                for i in columns
            ]
            for row in rows
        ]
    heatmap = draw.make_heatmap_trace(
        cells.round(1), hovers, 0, "z", colorscale=_DIVERGING_COLOURS, zmin=-_Z_LIMIT, zmax=_Z_LIMIT
    )
    names = [samples[i] for i in columns]
    return add_group_strip(
        draw.make_figure(
            [heatmap],
            make_sample_axis(names),
            draw.make_labelled_axis([genes[row] for row in rows], max_ticks=60),
        ),
        names,
        [groups[i] for i in columns],
    )


def make_sample_axis(names: Sequence[str]) -> Json:
    """Return an axis that names every sample, or none if they would not be legible."""
    if len(names) <= MAX_SAMPLE_LABELS:
        return draw.make_labelled_axis(names, max_ticks=MAX_SAMPLE_LABELS, tickfont={"size": 10})
    return draw.make_labelled_axis(names, f"{len(names):,} samples", showticklabels=False)


def add_group_strip(figure: Json, samples: Sequence[str], groups: Sequence[str]) -> Json:
    """Return the heatmap `figure` with a strip above it, coloured by each column's group."""
    traces = []
    for index, name in enumerate(sorted(set(groups))):
        columns = [column for column, group in enumerate(groups) if group == name]
        traces.append(
            {
                "type": "bar",
                "x": [column + 1 for column in columns],
                "y": [1] * len(columns),
                "width": 1,
                "yaxis": "y2",
                "name": draw.escape_text(name, 40),
                "showlegend": bool(name),
                "hovertext": [draw.format_hover(samples[column], name) for column in columns],
                "hoverinfo": "text",
                "marker": {"color": draw.get_group_style(index)[0], "line": {"width": 0}},
            }
        )
    layout = figure["layout"] | {
        "yaxis": figure["layout"]["yaxis"] | {"domain": [0, 0.955]},
        "yaxis2": {"domain": [0.965, 1], "range": [0, 1], "visible": False, "fixedrange": True},
        "barmode": "overlay",
    }
    return {"data": [*figure["data"], *traces], "layout": layout}


def _select_separated(x: Floats, y: Floats, is_candidate: Mask) -> list[int]:
    """Return the highest candidates whose labels do not overlap. Coordinates are at most 1."""
    selected: list[int] = []
    candidates = np.flatnonzero(is_candidate)
    for row in candidates[np.argsort(-y[candidates])][: 3 * _MAX_GENE_LABELS].tolist():
        if all(abs(x[row] - x[i]) > 0.2 or abs(y[row] - y[i]) > 0.045 for i in selected):
            selected.append(row)
    return selected[:_MAX_GENE_LABELS]
