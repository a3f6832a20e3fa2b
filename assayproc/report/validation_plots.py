"""The plots of a signature's scores against classes, grades, survival and repeats."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import astuple

from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    PlotBlock,
    StyledText,
    format_number,
)
from assayproc.report.sections.score_figures import make_cutoff_shapes
from assayproc.signatures.model import Signature
from assayproc.stats.survival import KaplanMeierStep
from assayproc.validation.model import (
    ClassificationResult,
    GradeScores,
    PairedScores,
    RiskCurve,
    SignatureValidation,
    Statistic,
    SurvivalPlot,
)

_PERCENT_AXIS = {"range": [-0.02, 1.02], "tickformat": ".0%"}


def make_roc_figure(curves: Sequence[Json]) -> Json:
    return draw.make_figure(
        [draw.make_line_trace([0, 1], [0, 1], color=draw.PALE), *curves],
        draw.make_axis("1 - specificity", range=[-0.02, 1.02], constrain="domain", dtick=0.2),
        draw.make_axis("Sensitivity", range=[-0.02, 1.02], scaleanchor="x", constrain="domain"),
        showlegend=True,
    )


def build_roc_plot(results: Sequence[SignatureValidation], title: str) -> PlotBlock | None:
    traces = []
    for i, result in enumerate(results):
        if (classes := result.classes) and classes.sensitivities:
            auc = next(
                (s for s in result.statistics if (s.analysis, s.measure) == ("classes", "AUC")),
                None,
            )
            name = result.signature.name + (f", AUC {format_number(auc.value)}" if auc else "")
            curve = draw.make_line_trace(
                classes.false_positive_rates,
                classes.sensitivities,
                name,
                **draw.get_group_line_style(i),
            )
            traces.append(curve | {"hoverinfo": "x+y"})
    if not traces:
        return None
    return PlotBlock(
        title=title,
        help="Every possible cut-off. Nearer the top left is better; the diagonal is chance.",
        figure=make_roc_figure(traces),
        height=380,
    )


def build_class_plot(signature: Signature, classes: ClassificationResult) -> PlotBlock:
    names = [
        classes.positive if is_positive else classes.negative for is_positive in classes.is_positive
    ]
    hovers = [
        draw.format_hover(s, format_number(v))
        for s, v in zip(classes.samples, classes.scores, strict=True)
    ]
    x = np.add(classes.is_positive, 1 + draw.compute_jitter(len(names)))
    class_labels = [
        f"{name} ({names.count(name):,})" for name in (classes.negative, classes.positive)
    ]
    return PlotBlock(
        title=f"{signature.name}: score by class",
        help="Each mark is a sample. The less the classes overlap, the better"
        + ("; a mark across the dashed cut-off is called wrongly." if signature.calls else "."),
        figure=draw.make_figure(
            draw.make_group_traces(x, classes.scores, hovers, names),
            draw.make_labelled_axis(class_labels, classes.column),
            draw.make_axis("Score"),
            make_cutoff_shapes(signature.calls),
            showlegend=False,
        ),
        height=380,
    )


def build_kaplan_meier_plot(signature: Signature, plot: SurvivalPlot) -> PlotBlock:
    max_time = max((steps[-1].time for steps in plot.curves.values()), default=0) or 1
    tick_step = draw.round_up_step(max_time / 7)
    ticks = [tick_step * i for i in range(int(max_time / tick_step) + 1)]
    traces: list[Json] = []
    for i, (group, steps) in enumerate(plot.curves.items()):
        times, survival = [step.time for step in steps], [step.survival for step in steps]
        traces.append(
            draw.make_line_trace(times, survival, group, shape="hv", **draw.get_group_line_style(i))
        )
        censored_steps = [step for step in steps if step.censored]
        hovers = [
            draw.format_hover(group, f"{s.survival:.0%} at {format_number(s.time)}")
            for s in censored_steps
        ]
        censor_trace = draw.make_marker_trace(
            [s.time for s in censored_steps], [s.survival for s in censored_steps], hovers, size=6
        )
        censor_trace["marker"] |= {"symbol": "line-ns-open", "color": draw.get_group_style(i)[0]}
        at_risk = [str(_count_at_risk(steps, tick)) for tick in ticks]
        traces += [
            censor_trace,
            draw.make_text_trace(ticks, [i + 1] * len(ticks), at_risk) | {"yaxis": "y2"},
        ]
    groups = list(plot.curves)
    risk_table_height = 0.05 * len(groups)
    p = plot.log_rank_p
    return PlotBlock(
        title=f"{signature.name}: {plot.title}",
        help="Kaplan-Meier curves; a tick is a patient last seen alive. "
        "Below them, the numbers at risk.",
        flag=None if p is None else StyledText(f"Log-rank p = {format_number(p, 2)}"),
        figure=draw.make_figure(
            traces,
            draw.make_axis(plot.time, range=[-0.04 * max_time, 1.03 * max_time], tickvals=ticks),
            draw.make_axis(
                "Survival", range=[0, 1.03], domain=[risk_table_height + 0.17, 1], tickformat=".0%"
            ),
            yaxis2=draw.make_labelled_axis(
                groups,
                domain=[0, risk_table_height],
                range=[len(groups) + 0.5, 0.5],
                fixedrange=True,
            ),
            margin={"l": 56, "r": 14, "t": 28, "b": 8},
        ),
        height=380,
    )


def _count_at_risk(steps: Sequence[KaplanMeierStep], time: float) -> int:
    return next((step.at_risk for step in steps if step.time >= time), 0)


def build_pair_plot(signature: Signature, pairs: PairedScores) -> PlotBlock:
    axis_range = draw.compute_axis_range([*pairs.x, *pairs.y])
    hovers = [
        draw.format_hover(f"{first}: {format_number(x)}", f"{second}: {format_number(y)}")
        for (first, second), x, y in zip(pairs.samples, pairs.x, pairs.y, strict=True)
    ]
    traces = [
        draw.make_line_trace(axis_range, axis_range, "equal scores", color=draw.GREY, dash="dot")
    ]
    if pairs.slope is not None and pairs.intercept is not None:
        name = f"slope {format_number(pairs.slope)}, intercept {format_number(pairs.intercept)}"
        fitted = [pairs.intercept + pairs.slope * end for end in axis_range]
        traces.append(draw.make_line_trace(axis_range, fitted, name, color=draw.INK, width=1.6))
    return PlotBlock(
        title=f"{signature.name}: Passing-Bablok",
        help="Each mark is a specimen. The scores agree if the slope is near 1 and the "
        "intercept near 0.",
        figure=draw.make_figure(
            [*traces, draw.make_marker_trace(pairs.x, pairs.y, hovers)],
            draw.make_axis(pairs.x_name, range=axis_range),
            draw.make_axis(pairs.y_name, range=axis_range),
        ),
        height=380,
    )


def build_risk_plot(signature: Signature, risks: Sequence[RiskCurve], title: str) -> PlotBlock:
    bands, lines = [], []
    for index, risk in enumerate(risks):
        scores, values, lows, highs = np.array(list(map(astuple, risk.points))).T
        style = draw.get_group_line_style(index)
        outline = draw.make_line_trace([*scores, *scores[::-1]], [*lows, *highs[::-1]], width=0)
        bands.append(outline | {"fill": "toself", "fillcolor": style["color"], "opacity": 0.13})
        line = draw.make_line_trace(scores, values, risk.outcome, **style)
        lines.append(line | {"hoverinfo": "x+y"})
    return PlotBlock(
        title=f"{signature.name}: {title} by score",
        help="A model of the score, fitted on this cohort, with its 95% interval. It holds for "
        "patients like these only.",
        figure=draw.make_figure(
            [*bands, *lines],
            draw.make_axis("Score"),
            draw.make_axis("Probability", **_PERCENT_AXIS),
            make_cutoff_shapes(signature.calls, "x", shaded=False),
            showlegend=True,
        ),
        height=380,
    )


def build_calibration_plot(
    signature: Signature, risks: Sequence[RiskCurve], title: str
) -> PlotBlock:
    traces = [draw.make_line_trace([0, 1], [0, 1], color=draw.PALE)]
    for index, risk in enumerate(risks):
        groups = risk.calibration
        observed = [group.observed for group in groups]
        hovers = [
            draw.format_hover(
                risk.outcome, f"predicted {g.predicted:.0%}, observed {g.observed:.0%}, n {g.n}"
            )
            for g in groups
        ]
        trace = draw.make_marker_trace(
            [group.predicted for group in groups],
            observed,
            hovers,
            risk.outcome if len(risks) > 1 else "",
            draw.get_group_style(index),
        )
        bars = draw.make_error_bars(observed, [g.low for g in groups], [g.high for g in groups])
        traces.append(trace | {"error_y": bars})
    return PlotBlock(
        title=f"{signature.name}: calibration of {title}",
        help="Each mark is a group with similar scores. On the diagonal, predicted and observed "
        "agree. "
        + (
            "The prediction was fitted on these same patients, so agreement is optimistic."
            if risks[0].is_fitted_here
            else "The prediction is the signature's own probability."
        ),
        figure=draw.make_figure(
            traces,
            draw.make_axis("Predicted", **_PERCENT_AXIS),
            draw.make_axis("Observed", **_PERCENT_AXIS),
        ),
        height=380,
    )


def build_grade_plot(signature: Signature, grades: GradeScores) -> PlotBlock:
    hovers = [
        draw.format_hover(sample, format_number(score))
        for sample, score in zip(grades.samples, grades.scores, strict=True)
    ]
    x = np.add(grades.level_indices, 1 + draw.compute_jitter(len(hovers)))
    return PlotBlock(
        title=f"{signature.name}: score by grade",
        help="Each mark is a sample. The table gives the trend as Kendall's tau.",
        figure=draw.make_figure(
            draw.make_group_traces(x, grades.scores, hovers, grades.classes),
            draw.make_labelled_axis(grades.levels, "Grade"),
            draw.make_axis("Score"),
            make_cutoff_shapes(signature.calls),
        ),
        height=380,
    )


def build_forest_plot(title: str, rows: Sequence[Statistic], *, is_ratio: bool) -> PlotBlock:
    """Plot one measure with its interval, a line for each subgroup. `rows` all have a value."""
    values, lows, highs = (
        [getattr(row, name) for row in rows] for name in ("value", "low", "high")
    )
    names = [row.subgroup or "All" for row in rows]
    hovers = [
        draw.format_hover(name, format_number(row.value), f"n {row.n}", row.detail)
        for name, row in zip(names, rows, strict=True)
    ]
    trace = draw.make_marker_trace(values, range(1, len(rows) + 1), hovers)
    return PlotBlock(
        title=title,
        help="Lines are 95% intervals. Among many subgroups, some differ by chance alone. "
        "One with no estimate is not drawn.",
        figure=draw.make_figure(
            [trace | {"error_x": draw.make_error_bars(values, lows, highs)}],
            draw.make_log_axis("Hazard ratio", [1, *values, *lows, *highs])
            if is_ratio
            else draw.make_axis(rows[0].measure),
            draw.make_labelled_axis(names, range=[len(rows) + 0.6, 0.4], max_ticks=len(rows)),
            [draw.make_reference_line(1, axis="x")] if is_ratio else [],
        ),
        height=max(200, 90 + 22 * len(rows)),
    )
