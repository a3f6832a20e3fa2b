"""Figures of scores against a signature's cut-offs."""

from collections.abc import Sequence

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import Json, format_number
from assayproc.report.sample_layout import SampleLayout
from assayproc.signatures.cohort import Cohort
from assayproc.signatures.model import Calls, Signature
from assayproc.signatures.scoring import Score

_BORDERLINE_COLOUR = "rgba(217,145,20,0.14)"
_BIN_COUNT = 12


def make_cutoff_shapes(calls: Calls | None, axis: str = "y", *, shaded: bool = True) -> list[Json]:
    """Return the cut-off lines, and the indeterminate and borderline bands."""
    if calls is None:
        return []
    shapes = [draw.make_band(*calls.indeterminate, axis=axis)] if calls.indeterminate else []
    for edge in calls.boundaries:
        if shaded and (margin := calls.borderline):
            shapes.append(
                draw.make_band(edge - margin, edge + margin, axis=axis, colour=_BORDERLINE_COLOUR)
            )
        shapes.append(draw.make_reference_line(edge, axis=axis, color=draw.INK, width=1))
    return shapes


def make_score_figure(
    signature: Signature,
    scores: Sequence[Score],
    sample_layout: SampleLayout,
    cohort: Cohort | None,
) -> Json:
    """Plot every sample's score, beside the reference's score distribution."""
    scored = [score for score in scores if score.score is not None]
    values = [score.score for score in scored]
    traces = draw.make_group_traces(
        sample_layout.get_positions([score.sample for score in scored]),
        values,
        [sample_layout.format_hover(score.sample, _format_score_hover(score)) for score in scored],
        list(map(_get_call_group, scored)),
        _get_call_styles(signature.calls),
    )
    x, layout = sample_layout.make_axis(), {}
    if cohort:
        bin_centers, heights = _compute_histogram(cohort)
        traces.append(_make_bar_trace(x=heights, y=bin_centers, orientation="h", xaxis="x2"))
        x["domain"] = [0, 0.88]
        layout["xaxis2"] = draw.make_axis("Reference", domain=[0.9, 1], anchor="y", tickvals=[])
    y = draw.make_axis("Score", range=_compute_score_range(signature.calls, values, cohort))
    return draw.make_figure(
        traces,
        x,
        y,
        make_cutoff_shapes(signature.calls),
        showlegend=True,
        **layout,
    )


def make_gauge_figure(signature: Signature, score: float, cohort: Cohort | None) -> Json:
    """Plot one score on its scale, over the reference's score distribution."""
    marker_trace = draw.make_marker_trace(
        [score], [0.45], [], style=(draw.BLUE, "diamond"), size=15
    )
    label = {"mode": "markers+text", "text": [format_number(score)], "textposition": "top center"}
    traces = [marker_trace | label | {"hoverinfo": "skip"}]
    if cohort:
        bin_centers, heights = _compute_histogram(cohort)
        traces.append(_make_bar_trace(x=bin_centers, y=heights))
    return draw.make_figure(
        traces,
        draw.make_axis(
            range=_compute_score_range(signature.calls, [score], cohort),
            showgrid=False,
            ticks="outside",
        ),
        draw.make_axis(range=[0, 1.05], visible=False),
        make_cutoff_shapes(signature.calls, "x"),
        annotations=_make_call_annotations(signature.calls, "x"),
        margin={"l": 12, "r": 12, "t": 20, "b": 24},
    )


def make_pair_figure(
    pair: tuple[Signature, Signature], scores: Sequence[Score], sample_layout: SampleLayout
) -> Json | None:
    """Plot two signatures' scores against each other. Return None if no sample has both."""
    x_scores, y_scores = (
        {s.sample: s for s in scores if s.signature == signature.name and s.score is not None}
        for signature in pair
    )
    samples = [sample for sample in x_scores if sample in y_scores]
    if not samples:
        return None
    x, y = (
        [scores_by_sample[sample].score for sample in samples]
        for scores_by_sample in (x_scores, y_scores)
    )
    hovers = [
        sample_layout.format_hover(
            sample, _format_score_hover(x_scores[sample]), _format_score_hover(y_scores[sample])
        )
        for sample in samples
    ]
    groups = [_get_call_group(y_scores[sample]) for sample in samples]
    return draw.make_figure(
        draw.make_group_traces(x, y, hovers, groups, _get_call_styles(pair[1].calls)),
        draw.make_axis(pair[0].name, range=_compute_score_range(pair[0].calls, x, None)),
        draw.make_axis(pair[1].name, range=_compute_score_range(pair[1].calls, y, None)),
        [
            *make_cutoff_shapes(pair[0].calls, "x", shaded=False),
            *make_cutoff_shapes(pair[1].calls, "y", shaded=False),
        ],
        annotations=[
            *_make_call_annotations(pair[0].calls, "x"),
            *_make_call_annotations(pair[1].calls, "y"),
        ],
        showlegend=True,
        legend={"y": 1.06},
        margin={"l": 56, "r": 14, "t": 50, "b": 36},
    )


def _get_call_group(score: Score) -> str:
    if not score.call:
        return "no call"
    return "borderline" if score.borderline else score.call


def _get_call_styles(calls: Calls | None) -> dict[str, tuple[str, str]]:
    call_styles = {
        name: draw.get_group_style(i)
        for name, i in zip(calls.names if calls else (), (0, 2, 3), strict=False)
    }
    return call_styles | {
        "borderline": draw.STATUS_STYLES["warn"],
        "no call": (draw.GREY, "circle-open"),
    }


def _format_score_hover(score: Score) -> str:
    return f"{score.signature} {format_number(score.score)}: {score.call_label or 'no call'}"


def _compute_score_range(
    calls: Calls | None, values: Sequence[float | None], cohort: Cohort | None
) -> list[float]:
    """Return an axis range that includes both sides of the cut-off, whatever the scores."""
    plotted = [
        value
        for value in (*values, *(cohort.score_quantiles if cohort else ()))
        if value is not None
    ]
    if calls:
        padding = max(
            2 * calls.borderline, 0.35 * max(abs(value - calls.cutoff) for value in plotted)
        )
        plotted += [calls.boundaries[0] - padding, calls.boundaries[-1] + padding]
    return draw.compute_axis_range(plotted)


def _make_call_annotations(calls: Calls | None, axis: str) -> list[Json]:
    """Label each end of `axis` with its call."""
    if calls is None:
        return []
    common = {"xref": "paper", "yref": "paper", "showarrow": False, "font": {"color": draw.GREY}}
    low, high = draw.escape_text(calls.negative, 30), draw.escape_text(calls.positive, 30)
    if axis == "x":
        labels = [(f"← {low}", 0, 1, "bottom"), (f"{high} →", 1, 1, "bottom")]
    else:
        labels = [(f"↓ {low}", 0, 0, "bottom"), (f"↑ {high}", 0, 1, "top")]
    return [
        {"text": text, "x": x, "y": y, "yanchor": anchor, **common} for text, x, y, anchor in labels
    ]


def _compute_histogram(cohort: Cohort) -> tuple[list[float], list[float]]:
    """Return the bin centres of the cohort's scores, and heights relative to the tallest bin."""
    quantiles = cohort.score_quantiles
    edges = np.linspace(quantiles[0], quantiles[-1], _BIN_COUNT + 1)
    counts = np.diff(np.interp(edges[1:], quantiles, np.linspace(0, 1, len(quantiles))), prepend=0)
    return draw.to_rounded_list((edges[:-1] + edges[1:]) / 2), draw.to_rounded_list(
        counts / counts.max()
    )


def _make_bar_trace(**trace_options: object) -> Json:
    style = {
        "marker": {"color": "rgba(135,149,163,0.35)"},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    return {"type": "bar", **style, **trace_options}
