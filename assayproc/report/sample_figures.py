"""Figures of how a cohort's samples relate: principal components and correlations."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.expression_figures import add_group_strip, make_sample_axis
from assayproc.report.page import Json
from assayproc.signatures.clinical import parse_clinical_number
from assayproc.stats.clustering import center_columns, order_by_distances, project_on_components
from parsers.core.model import Floats

MAX_CORRELATION_CELLS = 120  # along each side
_MAX_LEGEND_ENTRIES = 24
_MAX_NAMED_POINTS = 12
_MAX_HOVER_SAMPLES = 48
_EMPTY, _OTHER = "(empty)", "(other)"


def build_pca_figures(
    values: Floats, names: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> dict[str, Json]:
    """Plot the first two principal components, once for each of the sheet's `columns`."""
    scores, fractions = project_on_components(center_columns(values))
    x, y = scores.T
    x_axis, y_axis = (
        draw.make_axis(f"PC{i + 1} ({fractions[i]:.0%} of the variance)") for i in (0, 1)
    )
    labels = []
    if len(names) <= _MAX_NAMED_POINTS:
        trace = draw.make_text_trace(x, y, [name[:24] for name in names])
        labels.append(trace | {"textposition": "top center", "cliponaxis": False})
    figures = {}
    for column, cells in columns.items():
        hovers = list(map(draw.format_hover, names, cells, strict=True))
        if numbers := _parse_quantities(cells):
            trace = draw.make_marker_trace(x, y, hovers)
            title = {"text": draw.escape_text(column, 16)}
            trace["marker"] |= {
                "color": numbers,
                "colorscale": "Viridis",
                "colorbar": {"title": title, "thickness": 10, "outlinewidth": 0},
            }
            traces = [trace]
        else:
            groups = _merge_rare_levels(cells)
            styles = {name: draw.get_group_style(i) for i, name in enumerate(sorted(set(groups)))}
            styles |= {name: (draw.PALE, "circle") for name in (_EMPTY, _OTHER) if name in styles}
            traces = draw.make_group_traces(x, y, hovers, groups, styles)
        figures[column] = draw.make_figure([*traces, *labels], x_axis, y_axis)
    return figures


def build_correlation_figures(
    values: Floats, names: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> dict[str, Json]:
    """Plot Pearson's r between clustered samples, with a strip for each of `columns`."""
    is_missing = np.isnan(values)
    means = values.sum(axis=0, where=~is_missing) / np.maximum((~is_missing).sum(axis=0), 1)
    profiles = np.where(is_missing, means, values)
    profiles -= profiles.mean(axis=1, keepdims=True)
    profiles /= np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), 1e-12)
    correlations = profiles @ profiles.T
    order = order_by_distances(1 - correlations)
    correlations, ordered_names = correlations[np.ix_(order, order)], [names[i] for i in order]
    hovers = None
    if len(names) <= _MAX_HOVER_SAMPLES:
        hovers = [
            [draw.format_hover(f"r {r:.3f}", a, b) for b, r in zip(ordered_names, row, strict=True)]
            for a, row in zip(ordered_names, correlations.tolist(), strict=True)
        ]
    # With more samples than pixels, a cell is the mean of neighbours in the tree.
    step = -(-len(names) // MAX_CORRELATION_CELLS)
    starts = np.arange(0, len(names), step)
    sizes = np.diff(starts, append=len(names))
    np.fill_diagonal(correlations, 0)
    pair_counts = np.outer(sizes, sizes) - np.diag(sizes)
    sums = np.add.reduceat(np.add.reduceat(correlations, starts), starts, axis=1)
    cells = (sums / np.where(pair_counts > 0, pair_counts, np.nan)).round(3)
    # A sample's r with itself would take up the colour scale, and a gap would look like a low r.
    cells[np.isnan(cells)] = np.nanmax(cells)
    origin = (step + 1) / 2
    colours = [[0, "#f3f8fc"], [1, draw.BLUE]]
    trace = draw.make_heatmap_trace(
        cells, hovers, 0, "r", colorscale=colours, x0=origin, y0=origin, dx=step, dy=step
    )
    axis = make_sample_axis(ordered_names)
    figure = draw.make_figure([trace], axis, axis | {"range": axis["range"][::-1]})
    return {
        column: add_group_strip(
            figure, ordered_names, _merge_rare_levels([texts[i] for i in order])
        )
        for column, texts in columns.items()
    }


def _parse_quantities(cells: Sequence[str]) -> list[float | None]:
    """Return the numbers of a column that has too many values for a legend, or else nothing."""
    if len(set(cells)) <= _MAX_LEGEND_ENTRIES:
        return []
    numbers = [parse_clinical_number(cell) for cell in cells]
    return numbers if numbers.count(None) == cells.count("") else []


def _merge_rare_levels(cells: Sequence[str]) -> list[str]:
    """Keep the most frequent values, so that the legend stays legible."""
    counts = Counter(cells)
    limit = _MAX_LEGEND_ENTRIES if len(counts) <= _MAX_LEGEND_ENTRIES else 7
    common_values = {value for value, _ in counts.most_common(limit)}
    return [(cell if cell in common_values else _OTHER) if cell else _EMPTY for cell in cells]
