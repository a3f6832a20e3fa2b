"""Report section for qPCR standard curves."""

from collections.abc import Sequence

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    PlotBlock,
    ReportCell,
    StyledText,
    TableBlock,
    format_number,
    split_plot_choices,
)
from assayproc.report.sections.qpcr import RulesByMetric, get_violation_tone
from qc.qpcr.standard_curves import StandardCurve


def build_standard_curve_blocks(
    curves: Sequence[StandardCurve], rules: RulesByMetric
) -> list[PlotBlock | TableBlock]:
    if not curves:
        return []
    has_multiple_plates = len({curve.plate for curve in curves}) > 1
    names = [f"{c.target}, {c.plate}" if has_multiple_plates else c.target for c in curves]
    plot = PlotBlock(
        title="Standard curve",
        help="A slope of -3.32 is a doubling each cycle. A stray mark suggests a bad dilution.",
        choices=dict(zip(names, map(_make_curve_figure, curves), strict=True)),
    )
    rows: list[list[ReportCell]] = [
        [
            name,
            str(len(curve.points)),
            f"{curve.log_span:.1f}",
            f"{curve.slope:.3f}",
            f"{curve.intercept:.2f}",
            StyledText(
                f"{curve.efficiency:.1f}",
                get_violation_tone(curve.efficiency, rules.get("curve_efficiency", ())),
            ),
            StyledText(f"{curve.r2:.4f}", get_violation_tone(curve.r2, rules.get("curve_r2", ()))),
        ]
        for name, curve in zip(names, curves, strict=True)
    ]
    headings = ["Target", "Wells", "Span (log10)", "Slope", "Intercept", "Efficiency (%)", "R²"]
    return [
        TableBlock(headings=headings, rows=rows, numeric=range(1, 7)),
        *split_plot_choices(plot, 6),
    ]


def _make_curve_figure(curve: StandardCurve) -> Json:
    quantities = [point.quantity for point in curve.points]
    quantity_range = np.array([min(quantities), max(quantities)])
    fit_label = f"slope {curve.slope:.2f}, efficiency {curve.efficiency:.0f}%, R² {curve.r2:.3f}"
    hovers = [
        draw.format_hover(p.well, f"quantity {format_number(p.quantity)}", f"Cq {p.cq:.2f}")
        for p in curve.points
    ]
    return draw.make_figure(
        [
            draw.make_line_trace(
                quantity_range, curve.intercept + curve.slope * np.log10(quantity_range), fit_label
            ),
            draw.make_marker_trace(quantities, [point.cq for point in curve.points], hovers),
        ],
        draw.make_log_axis("Quantity", quantities),
        draw.make_axis("Cq"),
        showlegend=True,
    )
