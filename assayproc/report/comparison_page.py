"""The report of `compare`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from assayproc.report import figures as draw
from assayproc.report.expression_figures import build_heatmap_figure, build_volcano_figure
from assayproc.report.page import (
    HeadlineBlock,
    Json,
    PageContent,
    PlotBlock,
    ReportBlock,
    ReportSection,
    TableBlock,
    build_notice,
    format_log2,
    format_number,
)
from assayproc.report.rendering import render_page
from assayproc.report.sample_figures import build_correlation_figures, build_pca_figures
from assayproc.report.study_inputs import build_inputs_section
from assayproc.stats.clustering import center_columns
from assayproc.stats.row_statistics import compute_row_quantiles
from assayproc.study.columns import encode_levels, get_value
from assayproc.study.comparison import FDR_LIMIT, GroupComparison, GroupContrast
from parsers.core.message_format import format_count
from parsers.core.model import Floats

_MAX_TABLE_GENES = 100
_HEATMAP_GENES = 40
_MAX_MENU_GENES = 3000
_MAX_STRIP_SPECIMENS = 60  # above it, a group is a box instead of points
_MAX_PLOTTED_SPECIMENS = 2000  # clustering takes memory in the square of their number
_MAX_COLOUR_COLUMNS = 40
_IDENTIFIER_COLUMNS = ("sample", "file", "name", "rcc_id", "specimen")


def render_comparison_page(comparison: GroupComparison) -> bytes:
    design, dataset = comparison.design, comparison.dataset
    sizes = np.bincount(design.groups.indices).tolist()
    groups = list(zip(sizes, design.groups.names, strict=True))
    lowest_p = np.fmin.reduce([contrast.p for contrast in comparison.contrasts])
    ranking = np.argsort(lowest_p, stable=True)
    sample_count, specimen_count = len(dataset.matrix.samples), len(design.specimens)
    averaged = f", averaged from {sample_count:,} samples" if sample_count > specimen_count else ""
    summary: list[ReportBlock | None] = [
        HeadlineBlock(
            "",
            comparison.summarize_contrast(contrast),
            counts=[(size, name, "") for size, name in (groups[index], groups[0])],
        )
        for index, contrast in enumerate(comparison.contrasts, 1)
    ]
    summary += [
        build_notice("warn", "The groups were not run together", comparison.confounding),
        build_notice("warn", "Warnings", comparison.warnings),
    ]
    methods = [
        ("Model", " + ".join([comparison.column, *design.covariates])),
        ("Test", comparison.method),
        ("Interval", "95%, for each gene alone"),
        ("FDR", "Benjamini-Hochberg, within each group's comparison"),
        ("Figures", "log2 values of each specimen, not adjusted for covariates"),
    ]
    content = PageContent(
        kind="Comparison of groups",
        title=f"{comparison.column}: each group against {comparison.baseline}",
        facts=[
            ("Specimens", f"{specimen_count:,}{averaged}"),
            ("Genes", f"{len(comparison.genes):,} of {len(dataset.matrix.genes):,}"),
            ("Adjusted for", ", ".join(design.covariates)),
        ],
        sections=[
            ReportSection("Summary", summary, titled=False),
            ReportSection(
                "Genes",
                [
                    *(
                        b
                        for c in comparison.contrasts
                        for b in _build_contrast_blocks(comparison, c)
                    ),
                    _build_gene_plot(comparison, ranking[:_MAX_MENU_GENES]),
                ],
            ),
            ReportSection("Samples", _build_sample_blocks(comparison, ranking)),
            build_inputs_section(dataset, comparison.exclusions, methods),
        ],
    )
    return render_page(content)


def _build_contrast_blocks(
    comparison: GroupComparison, contrast: GroupContrast
) -> list[ReportBlock]:
    label = f"{contrast.group} against {comparison.baseline}"
    rows = [
        [
            comparison.genes[i],
            f"{format_log2(contrast.log2_fold_change[i])} {contrast.bounds[i]}".strip(),
            *(format_log2(values[i]) for values in (contrast.low, contrast.high)),
            *(format_number(values[i], 2) for values in (contrast.p, contrast.fdr)),
            contrast.notes[i],
        ]
        for i in np.argsort(contrast.p, stable=True)[:_MAX_TABLE_GENES]
    ]
    headings = ["Gene", "log2 fold change", "95% low", "95% high", "P", "FDR", "Note"]
    column_count = len(headings) - (not any(row[-1] for row in rows))
    return [
        PlotBlock(
            title=f"Volcano plot: {label}",
            help=f"Genes on the right are higher in {contrast.group}; 1 is a doubling.",
            figure=build_volcano_figure(
                comparison.genes,
                contrast.log2_fold_change,
                contrast.p,
                contrast.is_significant,
                f"FDR below {FDR_LIMIT}",
            ),
            height=420,
        ),
        TableBlock(
            title=f"Lowest P values: {label}",
            help=f"{format_count(len(rows), 'gene')}; comparison.csv has all.",
            headings=headings[:column_count],
            rows=[row[:column_count] for row in rows],
            numeric=range(1, 6),
            wide=False,
        ),
    ]


def _build_gene_plot(comparison: GroupComparison, genes: NDArray[np.intp]) -> PlotBlock:
    design = comparison.design
    names = sorted(design.groups.names)  # the order that gives a group its colour in every figure
    is_strip = len(design.specimens) <= _MAX_STRIP_SPECIMENS
    traces_by_group = []
    for index, name in enumerate(design.groups.names):
        rows = np.flatnonzero(design.groups.indices == index)
        values = comparison.values[np.ix_(rows, genes)]
        colour = draw.get_group_style(names.index(name))[0]
        if is_strip:
            hovers = [draw.escape_text(design.specimens[row]) for row in rows]
            detected = comparison.is_detected[np.ix_(rows, genes)].T.tolist()
            traces_by_group.append(_make_strips(values, detected, hovers, index + 1, colour))
        else:
            traces_by_group.append(_make_boxes(values, index + 1, colour))
    layout = draw.make_figure(
        [], draw.make_labelled_axis(design.groups.names), draw.make_axis("log2 expression")
    )
    choices: dict[str, Json] = {}
    for gene, traces in zip(genes.tolist(), zip(*traces_by_group, strict=True), strict=True):
        name = comparison.genes[gene]
        choices[f"{name} ({gene + 1})" if name in choices else name] = layout | {"data": traces}
    marks = (
        "A point is a specimen; an open one is undetected, and drawn at its limit."
        if is_strip
        else "A box spans the quartiles, and its whiskers the range."
    )
    listed = "the genes" if len(genes) == len(comparison.genes) else f"{len(genes):,} genes"
    return PlotBlock(
        title="Each gene by group",
        help=f"The menu lists {listed} in order of P. {marks}",
        choices=choices,
        height=280,
        wide=True,
    )


def _make_strips(
    values: Floats, detected: list[list[bool]], hovers: list[str], position: int, colour: str
) -> list[Json]:
    """Return a trace for each column of `values`. They share what they can, as there are many."""
    marker = {"color": colour, "size": 9}
    common = {
        "mode": "markers",
        "x": (position + draw.compute_jitter(len(values))).round(2).tolist(),
        "hovertext": hovers,
        "hoverinfo": "text+y",
        "showlegend": False,
    }
    return [
        common
        | {
            "y": y,
            # plotly's codes for a filled and an open circle.
            "marker": marker if all(flags) else marker | {"symbol": [100 * (not f) for f in flags]},
        }
        for y, flags in zip(values.T.round(2).tolist(), detected, strict=True)
    ]


def _make_boxes(values: Floats, position: int, colour: str) -> list[Json]:
    quartiles = compute_row_quantiles(values.T, (0, 0.25, 0.5, 0.75, 1)).round(2)
    common = {"type": "box", "x": [position], "width": 0.4, "showlegend": False, "hoverinfo": "y"}
    keys = ("lowerfence", "q1", "median", "q3", "upperfence")
    return [
        {**common, "line": {"color": colour}, **dict(zip(keys, numbers, strict=True))}
        for numbers in quartiles.T[:, :, None].tolist()
    ]


def _build_sample_blocks(comparison: GroupComparison, ranking: NDArray[np.intp]) -> list[PlotBlock]:
    design = comparison.design
    step = -(-len(design.specimens) // _MAX_PLOTTED_SPECIMENS)
    rows = np.sort(np.argsort(design.groups.indices, stable=True)[::step]).tolist()
    subset = f" One specimen in {step} of each group is shown." if step > 1 else ""
    values, names = comparison.values[rows], [design.specimens[row] for row in rows]
    groups = [design.groups.names[design.groups.indices[row]] for row in rows]
    columns = {comparison.column: groups} | _list_colour_columns(comparison, rows)
    variances = np.square(center_columns(values)).sum(axis=0)
    gene_sets = {"lowest P values": ranking, "highest variance": np.argsort(-variances)}
    heatmaps = {
        label: build_heatmap_figure(
            values[:, genes[:_HEATMAP_GENES]],
            names,
            [comparison.genes[gene] for gene in genes[:_HEATMAP_GENES]],
            groups,
        )
        for label, genes in gene_sets.items()
    }
    gene_count = min(len(ranking), _HEATMAP_GENES)
    blocks = [
        PlotBlock(
            title="Clustered heatmap",
            help=f"z-scores of {format_count(gene_count, 'gene')}. Genes that were chosen by P "
            f"separate the groups even by chance; those chosen by variance do not.{subset}",
            choices=heatmaps,
            height=200 + 13 * gene_count,
            wide=True,
        ),
        PlotBlock(
            title="Principal components",
            help=f"Of all genes, centered. The menu chooses the column that colours.{subset}",
            choices=build_pca_figures(values, names, columns),
            height=460,
        ),
    ]
    if len(comparison.genes) > 2:
        blocks.append(
            PlotBlock(
                title="Sample correlations",
                help=f"Pearson's r over all genes, clustered. An outlier is a pale line.{subset}",
                choices=build_correlation_figures(values, names, columns),
                height=460,
            )
        )
    return blocks


def _list_colour_columns(comparison: GroupComparison, rows: Sequence[int]) -> dict[str, list[str]]:
    """Return the sheet's columns that vary, with a value for each of the specimens `rows`."""
    dataset, design = comparison.dataset, comparison.design
    samples = dataset.matrix.samples
    keys = dict.fromkeys(key for sample in samples for key in dataset.rows[sample])
    columns: dict[str, list[str]] = {}
    for key in keys:
        if key in (comparison.column, *_IDENTIFIER_COLUMNS) or len(columns) == _MAX_COLOUR_COLUMNS:
            continue
        levels = encode_levels([get_value(dataset, sample, key) for sample in samples])
        cells: list[set[str]] = [set() for _ in design.specimens]
        for specimen, level in zip(design.specimen_indices, levels.indices, strict=True):
            cells[specimen].add(levels.names[level])
        if len(levels.names) > 1:
            columns[key] = [min(cells[row]) if len(cells[row]) == 1 else "(mixed)" for row in rows]
    return columns
