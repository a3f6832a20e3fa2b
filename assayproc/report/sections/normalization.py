"""Report section on normalization: distributions, housekeepers, principal components and steps."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from assayproc.pipeline.result import Result
from assayproc.platforms import PLATFORMS
from assayproc.report import figures as draw
from assayproc.report.page import Json, PlotBlock, TableBlock, format_number
from assayproc.report.sample_layout import SampleLayout
from assayproc.stats.clustering import project_on_components
from assayproc.stats.row_statistics import compute_row_quantiles
from parsers.core.model import CountRun, Floats, Matrix
from qc.counts.metrics import get_analyte_mask, select_columns

_BOX_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MAX_BOXES = 48
_MIN_PCA_SAMPLES = 6
_PCA_GENES = 500
_MAX_LEGEND_ENTRIES = 16
_MAX_LABELLED_SAMPLES = 16
_MAX_STABILITY_GENES = 40
_FITTED_ON_LABELS = {
    "fixed": "fixed values",
    "reference": "the reference",
    "this run": "this run: a sample's values depend on the others",
}


def build_distribution_plots(result: Result, sample_layout: SampleLayout) -> list[PlotBlock | None]:
    """Build box plots of each sample's values before and after normalization."""
    help = "Median, quartiles, and 5th to 95th percentile of each sample's genes. "
    if isinstance(result.run, CountRun):
        samples = [sample.name for sample in result.run.samples]
        counts = select_columns(result.run.counts, get_analyte_mask(result.run.probes))
        quantiles = np.log2(np.maximum(compute_row_quantiles(counts, _BOX_QUANTILES), 0.5))
        units = ("log2 count", "log2 expression")
    else:
        samples, quantiles = _compute_cq_quantiles(result)
        units = ("Cq", "-ΔCt")
    before = _make_box_figure(samples, quantiles, sample_layout, units[0])
    after = None
    if log2 := result.log2:
        after = _make_box_figure(
            log2.samples,
            compute_row_quantiles(log2.values, _BOX_QUANTILES),
            sample_layout,
            units[1],
        )
    details = (
        "Levels differ with the amount of RNA.",
        "Similar samples should now line up. Failed samples leave a gap.",
    )
    return [
        PlotBlock(title=f"{stage} normalization", help=help + detail, figure=figure, height=290)
        for stage, detail, figure in zip(("Before", "After"), details, (before, after), strict=True)
        if figure
    ]


def _compute_cq_quantiles(result: Result) -> tuple[list[str], Floats]:
    means = defaultdict(list)
    for group in result.plates.groups if result.plates else ():
        if group.mean is not None and group.wells[0].role in ("unknown", "positive"):
            means[group.sample].append(group.mean)
    values = np.full((len(means), max(map(len, means.values()), default=0)), np.nan)
    for row, sample_means in zip(values, means.values(), strict=True):
        row[: len(sample_means)] = sample_means
    # With one or two targets, a box plot adds nothing to the plate map.
    return list(means), compute_row_quantiles(
        values if values.shape[1] > 2 else values[:, :0], _BOX_QUANTILES
    )


def _make_box_figure(
    samples: Sequence[str], quantiles: Floats, sample_layout: SampleLayout, unit: str
) -> Json | None:
    plotted_indices = np.flatnonzero(np.isfinite(quantiles[2])).tolist()
    if not plotted_indices:
        return None
    plotted_indices.sort(key=lambda i: sample_layout.index[samples[i]])
    names = [samples[i] for i in plotted_indices]
    x = np.array(sample_layout.get_positions(names), dtype=float)
    low, q1, median, q3, high = quantiles[:, plotted_indices]
    statuses = [sample_layout.statuses[sample_layout.index[name]] for name in names]
    hovers = [
        sample_layout.format_hover(n, f"median {format_number(m)}")
        for n, m in zip(names, median, strict=True)
    ]
    if len(sample_layout.names) <= _MAX_BOXES:
        box_statistics = {
            "x": x,
            "lowerfence": low,
            "q1": q1,
            "median": median,
            "q3": q3,
            "upperfence": high,
        }
        style = {"line": {"color": "#7d9db8", "width": 1}, "fillcolor": "#e3edf5", "width": 0.6}
        box = {name: draw.to_rounded_list(values) for name, values in box_statistics.items()}
        traces = [{"type": "box", "hoverinfo": "skip", "showlegend": False, **box, **style}]
    else:
        gaps = np.full(len(x), np.nan)
        traces = [
            draw.make_line_trace(
                np.repeat(x, 3), np.column_stack([a, b, gaps]).ravel(), color=colour, width=w
            )
            for a, b, colour, w in ((low, high, "#dbe5ee", 1), (q1, q3, "#a3c0d8", 2))
        ]
    traces += draw.make_group_traces(x, median, hovers, statuses, draw.STATUS_STYLES)
    return draw.make_figure(
        traces,
        sample_layout.make_axis(),
        draw.make_axis(unit),
        showlegend=set(statuses) != {"pass"},
    )


def build_stability_plot(result: Result) -> PlotBlock | None:
    """Plot geNorm's M of each housekeeper. Return None with fewer than 3 genes."""
    ranking = result.stability or (result.plates.stability if result.plates else ())
    # Two genes can only tie.
    if len(ranking) < 3:
        return None
    plotted = ranking[:_MAX_STABILITY_GENES]
    values = [gene.m for gene in plotted]
    hovers = [
        draw.format_hover(g.gene, f"M {format_number(g.m)}", f"V {format_number(g.v)}")
        for g in plotted
    ]
    truncation_note = (
        f" The most stable {len(plotted)} of {len(ranking):,}."
        if len(plotted) < len(ranking)
        else ""
    )
    return PlotBlock(
        title="Housekeeper stability",
        help="geNorm's M: lower is more stable across these samples. The ranking changes no "
        f"result.{truncation_note}",
        figure=draw.make_figure(
            [draw.make_marker_trace(range(1, len(plotted) + 1), values, hovers)],
            draw.make_labelled_axis([gene.gene for gene in plotted], tickfont={"size": 10}),
            draw.make_axis("M (log2)", rangemode="tozero"),
        ),
        height=290,
    )


def compute_principal_components(values: Floats) -> tuple[Floats, Floats, int] | None:
    """Compute the first two principal components of the samples.

    The input is the 500 most variable of the well-expressed genes that have no missing value,
    centered and not scaled.

    Parameters
    ----------
    values
        Log2 expression, samples x genes.

    Returns
    -------
    tuple or None
        Scores (samples x 2), each component's fraction of the variance, and the number of
        genes used. None with fewer than 6 samples or 3 genes, or without variance.
    """
    complete = values[:, np.isfinite(values).all(axis=0)]
    if len(complete) < _MIN_PCA_SAMPLES or complete.shape[1] < 3:
        return None
    # In a large panel, the most variable genes would otherwise be those near background.
    complete = complete[
        :, np.argsort(-complete.mean(axis=0))[: max(_PCA_GENES, complete.shape[1] // 2)]
    ]
    x = complete[:, np.argsort(-complete.var(axis=0), kind="stable")[:_PCA_GENES]]
    if np.ptp(x, axis=0).max() < 1e-6:
        return None
    return *project_on_components(x - x.mean(axis=0)), x.shape[1]


def build_pca_plots(result: Result, sample_layout: SampleLayout) -> list[PlotBlock]:
    """Build one PCA plot per batch factor (lot, cartridge, set or plate) that varies."""
    if (
        result.log2 is None
        or (components := compute_principal_components(result.log2.values)) is None
    ):
        return []
    batches = _find_batch_factors(result, result.log2)
    scores, variance_fractions, gene_count = components
    plots = []
    for factor, groups in (batches or {"": [""] * len(scores)}).items():
        hovers = [
            sample_layout.format_hover(s, g)
            for s, g in zip(result.log2.samples, groups, strict=True)
        ]
        x, y = (
            draw.make_axis(f"PC{i + 1} ({fraction:.0%})")
            for i, fraction in enumerate(variance_fractions)
        )
        interpretation = (
            f"Samples that cluster by {factor}, and not by biology, show a batch effect."
            if factor
            else "A sample far from the rest may be mislabelled, degraded or of another tissue."
        )
        traces = draw.make_group_traces(scores[:, 0], scores[:, 1], hovers, groups)
        if len(scores) <= _MAX_LABELLED_SAMPLES:
            labels = draw.make_text_trace(
                scores[:, 0], scores[:, 1], sample_layout.get_labels(result.log2.samples)
            )
            traces.append(labels | {"textposition": "top center", "cliponaxis": False})
        group_count = len(set(groups))
        has_side_legend = 4 < group_count <= _MAX_LEGEND_ENTRIES
        legend = {"orientation": "v", "x": 1.01, "yanchor": "top"} if has_side_legend else {}
        plots.append(
            PlotBlock(
                title=f"Principal components{factor and f', by {factor}'}",
                help=f"Of {gene_count} variable genes, after normalization. {interpretation}",
                figure=draw.make_figure(
                    traces, x, y, showlegend=1 < group_count <= _MAX_LEGEND_ENTRIES, legend=legend
                ),
                height=380 if has_side_legend else 290,
                wide=has_side_legend,
            )
        )
    return plots


def _find_batch_factors(result: Result, matrix: Matrix) -> dict[str, list[str]]:
    """Return each sample's lot, cartridge, set and plate, for the factors that vary."""
    levels_by_factor = {
        "lot": {name: row.get("lot", "") for name, row in result.annotations.items()}
    }
    if isinstance(result.run, CountRun):
        samples = result.run.samples
        levels_by_factor["cartridge"] = {s.name: s.lane.cartridge for s in samples if s.lane}
        levels_by_factor["set"] = {s.name: s.lane.plexset for s in samples if s.lane}
        if result.assay.platform and PLATFORMS[result.assay.platform].is_file_a_plate:
            levels_by_factor["plate"] = {s.name: s.file.name for s in samples}
    elif result.plates:
        levels_by_factor["plate"] = {
            name: ", ".join(s.plates) for name, s in result.plates.samples.items()
        }
    batches = {
        factor: [level_by_sample.get(name) or "not given" for name in matrix.samples]
        for factor, level_by_sample in levels_by_factor.items()
    }
    return {factor: groups for factor, groups in batches.items() if len(set(groups)) > 1}


def build_step_tables(result: Result, sample_layout: SampleLayout) -> list[TableBlock]:
    """Build the table of normalization steps, and the table of their per-sample values."""
    if not result.steps:
        return []
    rows = []
    for step_number, step in enumerate(result.steps, 1):
        values = [value for value in step.by_sample.values() if np.isfinite(value)]
        value_range = (
            dict.fromkeys(map(format_number, (min(values), max(values)))) if values else {}
        )
        fitted = _FITTED_ON_LABELS.get(step.fitted_on, step.fitted_on)
        rows.append([f"{step_number}. {step.name}", step.summary, fitted, " to ".join(value_range)])
    headings = ["Step", "What was done", "Based on", "Samples' values"]
    tables = [TableBlock(title="Steps, in order", headings=headings, rows=rows)]
    if steps_with_values := [step for step in result.steps if step.by_sample]:
        tables.append(
            TableBlock(
                title="Each sample's value in each step",
                headings=["Sample", *(step.name for step in steps_with_values)],
                rows=[
                    [
                        name,
                        *(format_number(step.by_sample.get(name), 4) for step in steps_with_values),
                    ]
                    for name in sample_layout.names
                    if any(name in step.by_sample for step in steps_with_values)
                ],
                numeric=range(1, len(steps_with_values) + 1),
                collapsed=True,
            )
        )
    return tables
