"""The figures of the precision report."""

from collections.abc import Sequence

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import Json, format_number
from assayproc.study.lot_bias import LotPair
from assayproc.study.precision import PrecisionStudy
from assayproc.study.precision_model import TOTAL, DilutionRow
from assayproc.study.replicates import SCORE_UNIT, average_measured
from parsers.core.model import Floats

_MAX_LEGEND_SPECIMENS = 8


def build_replicate_figure(study: PrecisionStudy, index: int) -> Json:
    """Plot a signature's scores by specimen, with the range in which a repeat may change a call."""
    signature, scores = study.analytes.signatures[index], study.analytes.values[:, index]
    series = sorted(
        (item for item in study.series if item.is_standard),
        key=lambda item: float(np.nan_to_num(average_measured(scores[item.rows]))),
    )
    rows = np.concatenate([item.rows for item in series])
    x = np.concatenate(
        [i + draw.compute_jitter(len(item.rows)) for i, item in enumerate(series, 1)]
    )
    calls = [study.analytes.calls[index][row] or "no call" for row in rows]
    dataset = study.dataset
    hovers = [
        draw.format_hover(
            dataset.get_display_name(dataset.matrix.samples[row]), format_number(scores[row])
        )
        for row in rows
    ]
    edges = signature.calls.boundaries if signature.calls else ()
    shapes = [draw.make_reference_line(edge, "cut-off") for edge in edges]
    for row in study.agreement:
        if row.signature == signature.name and not row.specimen and row.repeat_distance > 0:
            distance = row.repeat_distance
            shapes += [draw.make_band(edge - distance, edge + distance) for edge in edges]
    return draw.make_figure(
        draw.make_group_traces(x, scores[rows], hovers, calls),
        draw.make_labelled_axis([item.label for item in series], max_ticks=30),
        draw.make_axis("score", range=draw.compute_axis_range([*scores[rows], *edges])),
        shapes,
    )


def build_profile_figure(study: PrecisionStudy) -> Json:
    """Plot each gene's pooled total SD against its mean."""
    rows = [row for row in study.pooled if row.component == TOTAL and row.unit != SCORE_UNIT]
    hovers = [draw.format_hover(row.analyte, f"SD {format_number(row.sd)}") for row in rows]
    unit = study.dataset.matrix.scale
    return draw.make_figure(
        [draw.make_marker_trace([row.mean for row in rows], [row.sd for row in rows], hovers)],
        draw.make_axis(f"mean ({unit})"),
        draw.make_axis(f"total SD ({unit})", rangemode="tozero"),
    )


def build_dilution_figure(rows: Sequence[DilutionRow]) -> Json:
    amounts, biases = [row.input_ng for row in rows], [row.bias for row in rows]
    hovers = [draw.format_hover(row.specimen, f"{row.input_ng:g} ng") for row in rows]
    names = [row.specimen for row in rows]
    groups = names if len(set(names)) <= _MAX_LEGEND_SPECIMENS else [""] * len(rows)
    tolerance = rows[0].tolerance
    return draw.make_figure(
        draw.make_group_traces(amounts, biases, hovers, groups),
        draw.make_log_axis("input (ng)", amounts),
        draw.make_axis(
            "change in score", range=draw.compute_axis_range([*biases, -tolerance, tolerance])
        ),
        [
            draw.make_reference_line(0),
            *([draw.make_band(-tolerance, tolerance)] if tolerance > 0 else []),
        ],
    )


def build_bland_altman_figures(study: PrecisionStudy, pair: LotPair) -> dict[str, Json]:
    """Return a figure of specimens for each signature, and one of the genes' means."""
    score_count, names = len(study.analytes.signatures), study.analytes.names
    figures = {
        names[i]: _build_bland_altman(pair.means[:, i], pair.differences[:, i], pair.specimens)
        for i in range(score_count)
    }
    means, differences = (
        average_measured(values[:, score_count:]) for values in (pair.means, pair.differences)
    )
    return figures | {"all genes": _build_bland_altman(means, differences, names[score_count:])}


def _build_bland_altman(means: Floats, differences: Floats, names: Sequence[str]) -> Json:
    measured = differences[~np.isnan(differences)]
    lines = {"bias": float(measured.mean())} if len(measured) else {}
    if len(measured) > 1:
        margin = 1.96 * float(measured.std(ddof=1))
        lines |= {"-1.96 SD": lines["bias"] - margin, "+1.96 SD": lines["bias"] + margin}
    hovers = [
        draw.format_hover(n, format_number(d)) for n, d in zip(names, differences, strict=True)
    ]
    return draw.make_figure(
        [draw.make_marker_trace(means, differences, hovers)],
        draw.make_axis("mean of both lots"),
        draw.make_axis(
            "difference", range=draw.compute_axis_range([0, *measured, *lines.values()])
        ),
        [draw.make_reference_line(value, label) for label, value in lines.items()],
    )
