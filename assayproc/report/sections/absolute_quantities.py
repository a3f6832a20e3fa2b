"""Report section for the quantities that are read from standard curves."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from assayproc.qpcr.model import AbsoluteQuantity
from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    PlotBlock,
    ReportCell,
    StyledText,
    TableBlock,
    format_interval,
    format_number,
    split_plot_choices,
)

_MAX_PLOTS = 6
_MAX_EXPANDED_ROWS = 48


def build_absolute_quantity_blocks(
    rows: Sequence[AbsoluteQuantity],
) -> list[PlotBlock | TableBlock]:
    """Build a plot for each target, and the table of quantities.csv."""
    if not rows:
        return []
    rows_by_target = defaultdict(list)
    for row in rows:
        if row.quantity is not None:
            rows_by_target[row.target].append(row)
    plot = PlotBlock(
        title="Quantity",
        help="In the standards' unit. The band is the standards' range; a value outside it is "
        "extrapolated.",
        choices={
            target: _make_figure(target_rows) for target, target_rows in rows_by_target.items()
        },
        height=290,
        wide=len(rows_by_target) == 1
        or any(len(target_rows) > 24 for target_rows in rows_by_target.values()),
    )
    return [*split_plot_choices(plot, _MAX_PLOTS), build_absolute_quantity_table(rows)]


def build_absolute_quantity_table(
    rows: Sequence[AbsoluteQuantity], *, is_one_sample: bool = False
) -> TableBlock:
    first_column = int(is_one_sample)
    cells: list[list[ReportCell]] = [
        [
            row.sample,
            row.target,
            str(row.n),
            StyledText(format_number(row.quantity), "warn" if row.is_extrapolated else ""),
            format_interval(row.low, row.high),
            row.note,
        ]
        for row in rows
    ]
    return TableBlock(
        title="Quantities from standard curves",
        help="The interval includes the spread of the wells and the error of the curve.",
        headings=["Sample", "Target", "Wells", "Quantity", "Interval", "Note"][first_column:],
        rows=[row[first_column:] for row in cells],
        numeric=range(2 - first_column, 5 - first_column),
        collapsed=len(rows) > _MAX_EXPANDED_ROWS and not is_one_sample,
    )


def _make_figure(rows: Sequence[AbsoluteQuantity]) -> Json:
    table = np.array(
        [(r.quantity, r.low, r.high, r.standard_min, r.standard_max) for r in rows], dtype=float
    )
    is_extrapolated = np.array([row.is_extrapolated for row in rows])
    traces = []
    for selection, name, status in (
        (~is_extrapolated, "", "pass"),
        (is_extrapolated, "extrapolated", "warn"),
    ):
        indices = np.flatnonzero(selection)
        values, low, high = table[indices, :3].T
        hovers = [
            draw.format_hover(row.sample, format_number(row.quantity), row.note)
            for row in (rows[int(index)] for index in indices)
        ]
        trace = draw.make_marker_trace(
            indices + 1.0, values, hovers, name, draw.STATUS_STYLES[status]
        )
        traces.append(trace | {"error_y": draw.make_error_bars(values, low, high)})
    lowest, highest = table[:, 3].max(), table[:, 4].min()  # the range that all plates cover
    return draw.make_figure(
        traces,
        draw.make_labelled_axis(
            [row.sample for row in rows], max_ticks=96 if len(rows) > 24 else 24
        ),
        draw.make_log_axis("Quantity", table.ravel()),
        [draw.make_band(float(lowest), float(highest))] if lowest < highest else [],
        showlegend=bool(is_extrapolated.any()),
    )
