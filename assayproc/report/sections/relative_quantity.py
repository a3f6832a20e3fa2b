"""Report section for qPCR results: RQ with its interval, or ΔCt if there is no calibrator."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from assayproc.qpcr.model import DdctRow, PlateAnalysis
from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    PlotBlock,
    ReportCell,
    StyledText,
    TableBlock,
    format_distinct,
    format_interval,
    format_log2,
    format_number,
    split_plot_choices,
)
from assayproc.report.sample_layout import SampleLayout
from assayproc.report.sections.poor_replicates import (
    ReplicateMark,
    ReplicateMarks,
    find_replicate_marks,
)

_MAX_PLOTS = 6
_POOR_REPLICATES = "poor replicates"


def build_quantity_blocks(
    analysis: PlateAnalysis, sample_layout: SampleLayout
) -> list[PlotBlock | TableBlock]:
    """Build the per-target plots, a heatmap if there are many targets, and the ΔΔCt table."""
    rows, marks = analysis.rows, find_replicate_marks(analysis)
    relative = any(row.rq is not None for row in rows)
    by_target = defaultdict(list)
    for row in rows:
        if row.dct is not None or row.dct_above is not None:
            by_target[row.target].append(row)
    if not by_target:
        return []
    plotted_samples = {row.sample for target_rows in by_target.values() for row in target_rows}
    samples = [sample for sample in sample_layout.names if sample in plotted_samples]
    plot = PlotBlock(
        title="RQ" if relative else "-ΔCt",
        help="Expression relative to the calibrator, with the interval that the replicates give."
        if relative
        else "Expression relative to the reference genes, with its standard error. "
        "Name a calibrator to get RQ.",
        choices={
            target: _make_target_figure(target_rows, samples, marks, relative=relative)
            for target, target_rows in by_target.items()
        },
        height=290,
        wide=len(samples) > 24,
    )
    overview = (
        [_build_target_heatmap(by_target, samples, marks, relative)]
        if len(by_target) > _MAX_PLOTS
        else []
    )
    table = build_ddct_table(analysis, rows, marks, is_whole_run=True)
    return [*overview, *split_plot_choices(plot, _MAX_PLOTS), table]


def build_ddct_table(
    analysis: PlateAnalysis,
    rows: Sequence[DdctRow],
    marks: ReplicateMarks,
    *,
    is_whole_run: bool = False,
) -> TableBlock:
    """Build the ΔΔCt table of the whole run, or of the one sample that `rows` belong to."""
    has_rq = bool(analysis.rq_calibrators)
    cells: list[list[ReportCell]] = [
        [
            *([row.sample] if is_whole_run else []),
            *_build_row_cells(row, marks.get((row.sample, row.target)), has_rq=has_rq),
        ]
        for row in rows
    ]
    first_numeric_column = 2 if is_whole_run else 1
    numeric_headers = ["Wells", "Cq", "SD", "ΔCt", *(["ΔΔCt", "RQ", "Interval"] if has_rq else [])]
    return TableBlock(
        title="Cq, ΔCt and RQ" if has_rq else "Cq and ΔCt",
        help=_describe_method(analysis, rows),
        headings=[*(["Sample"] if is_whole_run else []), "Target", *numeric_headers, "Note"],
        rows=cells,
        numeric=range(first_numeric_column, first_numeric_column + len(numeric_headers)),
        collapsed=is_whole_run and not marks,
    )


def _build_row_cells(row: DdctRow, mark: ReplicateMark | None, *, has_rq: bool) -> list[ReportCell]:
    def mark_text(text: str, is_marked: bool) -> ReportCell:
        return StyledText(text, "warn") if is_marked else text

    dct = format_log2(row.dct) if row.dct_above is None else f"> {row.dct_above:.2f}"
    cells: list[ReportCell] = [
        row.target,
        str(row.n),
        format_log2(row.ct_mean),
        mark_text(format_log2(row.ct_sd), mark is not None and mark.is_own_target),
        mark_text(dct, mark is not None and row.rq is None and row.dct is not None),
    ]
    if has_rq:
        cells += [
            format_log2(row.ddct),
            mark_text(format_number(row.rq), mark is not None and row.rq is not None),
            format_interval(row.rq_min, row.rq_max),
        ]
    return [*cells, "; ".join(filter(None, (*mark.notes, row.note))) if mark else row.note]


def _describe_method(analysis: PlateAnalysis, rows: Sequence[DdctRow]) -> str:
    """Name the reference genes and, for the samples of `rows`, the calibrators and confidence."""
    if not analysis.reference_genes:
        return ""
    sentences = [f"ΔCt is relative to {' and '.join(analysis.reference_genes)}."]
    samples = dict.fromkeys(row.sample for row in rows if row.rq is not None)
    if samples:
        calibrators = (" and ".join(analysis.rq_calibrators[sample]) for sample in samples)
        levels = (f"{analysis.rq_confidence[sample] * 100:g}%" for sample in samples)
        sentences.append(
            f"Calibrator: {format_distinct(calibrators)}. "
            f"The interval is RQ's {format_distinct(levels)} confidence interval."
        )
    return " ".join(sentences)


def _list_replicate_notes(row: DdctRow, marks: ReplicateMarks) -> list[str]:
    mark = marks.get((row.sample, row.target))
    return mark.notes if mark else []


def _get_plotted_value(row: DdctRow, relative: bool) -> float | None:
    if relative:
        return row.rq
    return None if row.dct is None else -row.dct


def _make_target_figure(
    rows: Sequence[DdctRow], samples: Sequence[str], marks: ReplicateMarks, *, relative: bool
) -> Json:
    sample_positions = {sample: i + 1 for i, sample in enumerate(samples)}
    plotted_rows = [row for row in rows if _get_plotted_value(row, relative) is not None]
    values = np.array([_get_plotted_value(row, relative) for row in plotted_rows], dtype=float)
    if relative:
        low, high = (
            np.array([(r.rq_min, r.rq_max) for r in plotted_rows], dtype=float).reshape(-1, 2).T
        )
        y = draw.make_log_axis("RQ", np.concatenate([values, low, high, [0.5, 2]]))
    else:
        errors = np.array([row.dct_se for row in plotted_rows], dtype=float)
        low, high, y = values - errors, values + errors, draw.make_axis("-ΔCt")
    hovers = [
        draw.format_hover(
            row.sample,
            format_number(v) + ("" if math.isnan(a) else f" ({format_interval(a, b)})"),
            *_list_replicate_notes(row, marks),
            row.note,
        )
        for row, v, a, b in zip(
            plotted_rows, values.tolist(), low.tolist(), high.tolist(), strict=True
        )
    ]
    marker_trace = draw.make_marker_trace(
        [sample_positions[row.sample] for row in plotted_rows], values, hovers
    )
    traces = [marker_trace | {"error_y": draw.make_error_bars(values, low, high)}]
    if marked := [i for i, row in enumerate(plotted_rows) if (row.sample, row.target) in marks]:
        traces.append(
            draw.make_marker_trace(
                [sample_positions[plotted_rows[i].sample] for i in marked],
                values[marked],
                [hovers[i] for i in marked],
                _POOR_REPLICATES,
                draw.STATUS_STYLES["warn"],
                size=15,
            )
        )
    if undetected_rows := [row for row in rows if row.dct_above is not None]:
        # An undetected target has no value, so it is drawn at 0 on a hidden secondary axis.
        hovers = [draw.format_hover(row.sample, "not detected") for row in undetected_rows]
        x = [sample_positions[row.sample] for row in undetected_rows]
        style = (draw.GREY, "triangle-down-open")
        traces.append(
            draw.make_marker_trace(x, [0] * len(x), hovers, "not detected", style) | {"yaxis": "y2"}
        )
    return draw.make_figure(
        traces,
        draw.make_labelled_axis(samples, max_ticks=96 if len(samples) > 24 else 24),
        y,
        [draw.make_reference_line(1, "calibrator")] if relative else [],
        yaxis2={"overlaying": "y", "range": [-0.03, 1], "visible": False, "fixedrange": True},
        showlegend=len(traces) > 1,
    )


def _build_target_heatmap(
    by_target: dict[str, list[DdctRow]],
    samples: Sequence[str],
    marks: ReplicateMarks,
    relative: bool,
) -> PlotBlock:
    sample_positions = {sample: i for i, sample in enumerate(samples)}
    values = np.full((len(samples), len(by_target)), np.nan)
    hovers = [[""] * len(by_target) for _ in samples]
    for column, (target, rows) in enumerate(by_target.items()):
        for row in rows:
            if (value := _get_plotted_value(row, relative)) is not None:
                values[sample_positions[row.sample], column] = value
                hovers[sample_positions[row.sample]][column] = draw.format_hover(
                    row.sample, target, format_number(value), *_list_replicate_notes(row, marks)
                )
    scale = [[0, draw.BLUE], [0.5, "#f1f1ee"], [1, "#d9730d"]]
    if relative:
        trace = draw.make_heatmap_trace(
            np.log2(values), hovers, 1, "log2 RQ", colorscale=scale, zmid=0
        )
    else:
        trace = draw.make_heatmap_trace(values, hovers, 1, "-ΔCt", colorscale=draw.BLUES)
    traces = [trace | {"hoverongaps": False}]
    if marked_cells := [
        (sample_positions[row.sample], column)
        for column, rows in enumerate(by_target.values())
        for row in rows
        if (row.sample, row.target) in marks and _get_plotted_value(row, relative) is not None
    ]:
        traces.append(
            draw.make_marker_trace(
                [column + 1 for _, column in marked_cells],
                [position + 1 for position, _ in marked_cells],
                [hovers[position][column] for position, column in marked_cells],
                _POOR_REPLICATES,
                (draw.INK, "triangle-up"),
            )
        )
    return PlotBlock(
        title="Every target in every sample",
        help=(
            "Orange is more RNA than in the calibrator, blue is less."
            if relative
            else "Darker is more RNA."
        )
        + " A gap has no value.",
        figure=draw.make_figure(
            traces,
            draw.make_labelled_axis(list(by_target), max_ticks=64),
            draw.make_labelled_axis(samples, range=[len(samples) + 0.6, 0.4]),
            showlegend=bool(marked_cells),
        ),
        height=150 + min(680, 22 * len(samples)),
        wide=True,
    )
