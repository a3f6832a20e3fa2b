"""Report section for each biological group's fold change."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from assayproc.pipeline.result import Result
from assayproc.qpcr.model import FoldChange
from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    PlotBlock,
    ReportCell,
    TableBlock,
    format_interval,
    format_number,
    split_plot_choices,
)

_MAX_PLOTS = 6
_MAX_EXPANDED_ROWS = 40
_MAX_PLOTTED_REPLICATES = 20_000  # in all figures together, to limit the report's size


def build_fold_change_blocks(result: Result) -> list[PlotBlock | TableBlock]:
    """Build a plot for each target, and the table of fold_changes.csv."""
    rows = result.fold_change_rows
    if not (result.plates and rows):
        return []
    rows_by_target = defaultdict(list)
    for row in rows:
        rows_by_target[row.target].append(row)
    level = f"{result.plates.confidence * 100:g}%"
    show_replicates = sum(row.n for row in rows) <= _MAX_PLOTTED_REPLICATES
    plot = PlotBlock(
        title="Fold change",
        help=f"Each group's geometric mean RQ, with the {level} interval over its biological "
        "replicates" + (", which are the grey marks." if show_replicates else "."),
        choices={
            target: _make_figure(target_rows, show_replicates)
            for target, target_rows in rows_by_target.items()
            if any(row.rq is not None for row in target_rows)
        },
        height=290,
    )
    return [*split_plot_choices(plot, _MAX_PLOTS), _build_table(rows, level)]


def _build_table(rows: Sequence[FoldChange], level: str) -> TableBlock:
    cells: list[list[ReportCell]] = [
        [
            row.target,
            row.group,
            row.calibrator,
            str(row.n),
            format_number(row.rq),
            format_interval(row.rq_min, row.rq_max),
            format_interval(row.low, row.high),
            row.note,
        ]
        for row in rows
    ]
    intervals = [f"{level} interval", "With the calibrator's spread"]
    return TableBlock(
        title="Fold change by group",
        help="The first interval is from the group's own biological replicates; the second adds "
        "the calibrator group's. For tests between groups, use assayproc compare.",
        headings=["Target", "Group", "Relative to", "Replicates", "RQ", *intervals, "Note"],
        rows=cells,
        numeric=range(3, 7),
        collapsed=len(rows) > _MAX_EXPANDED_ROWS,
    )


def _make_figure(rows: Sequence[FoldChange], show_replicates: bool) -> Json:
    positions = np.arange(1, len(rows) + 1, dtype=np.float64)
    values, low, high = np.array([(r.rq, r.rq_min, r.rq_max) for r in rows], dtype=float).T
    hovers = [
        draw.format_hover(
            row.group,
            f"RQ {format_number(row.rq)} ({format_interval(row.rq_min, row.rq_max)})",
            f"{row.n} biological replicates",
            row.note,
        )
        for row in rows
    ]
    means = draw.make_marker_trace(positions, values, hovers, style=(draw.BLUE, "diamond"), size=11)
    means["error_y"] = draw.make_error_bars(values, low, high) | {"color": draw.BLUE, "width": 4}
    replicate_rows = rows if show_replicates else ()
    replicates = _make_replicate_trace(replicate_rows)
    return draw.make_figure(
        [replicates, means],
        draw.make_labelled_axis([row.group for row in rows]),
        draw.make_log_axis("RQ", np.concatenate([values, low, high, replicates["y"], [0.5, 2]])),
        [draw.make_reference_line(1, "calibrator")],
        showlegend=False,
    )


def _make_replicate_trace(rows: Sequence[FoldChange]) -> Json:
    x: list[float] = []
    y, hovers = [], []
    for position, row in enumerate(rows, start=1):
        x += (position - 0.2 + draw.compute_jitter(len(row.replicates), 0.1)).tolist()
        for name, rq in row.replicates:
            y.append(rq)
            hovers.append(draw.format_hover(name, f"RQ {format_number(rq)}"))
    return draw.make_marker_trace(x, y, hovers, style=(draw.GREY, "circle"), size=6)
