"""Verdicts on an assay's acceptance limits. A value without an estimate never passes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import replace

from assayproc.assay import EVERY_GENE, AcceptanceLimit
from assayproc.study.precision import PrecisionStudy
from assayproc.study.precision_model import TOTAL, AcceptanceRow
from assayproc.study.signal import CQ
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.names import normalize_name
from parsers.tabular.cells import to_snake_case

# An analyte, a specimen, a value, a note, and whether the value may pass.
type _Measurement = tuple[str, str, float, str, bool]


def evaluate_acceptance_limits(
    study: PrecisionStudy, limits: Sequence[AcceptanceLimit]
) -> PrecisionStudy:
    return replace(study, acceptance=[list(_iter_verdicts(study, limit)) for limit in limits])


def find_worst_row(rows: Sequence[AcceptanceRow]) -> AcceptanceRow:
    """Return the row that decides a limit: of the worst verdict, and furthest towards failing."""

    def rank_row(row: AcceptanceRow) -> tuple[int, float]:
        excesses = (
            -math.inf if row.max is None else row.value - row.max,
            -math.inf if row.min is None else row.min - row.value,
        )
        excess = -math.inf if math.isnan(row.value) else max(excesses)
        return ("pass", "not estimated", "fail").index(row.verdict), excess

    return max(rows, key=rank_row)


def _iter_verdicts(study: PrecisionStudy, limit: AcceptanceLimit) -> Iterator[AcceptanceRow]:
    component = to_snake_case(limit.component or TOTAL) if limit.measure in ("sd", "cv") else ""
    specimen = normalize_name(limit.specimen)
    is_pooled = limit.measure in ("sd", "cv", "call_agreement")
    measurements = defaultdict(list)
    for item in _iter_measurements(study, limit, component):
        if normalize_name(item[1]) == specimen or not (specimen or is_pooled):
            measurements[item[0]].append(item)
    for analyte in _select_analytes(study, limit):
        absent = (analyte, limit.specimen, math.nan, "the study does not measure it", False)
        for _, name, value, note, may_pass in measurements[analyte] or [absent]:
            is_outside = (limit.min is not None and value < limit.min) or (
                limit.max is not None and value > limit.max
            )
            is_estimated = may_pass and not math.isnan(value)
            yield AcceptanceRow(
                limit.measure,
                analyte,
                name,
                component,
                value if math.isfinite(value) else math.nan,
                limit.min,
                limit.max,
                "fail" if is_outside else "pass" if is_estimated else "not estimated",
                note,
            )


def _select_analytes(study: PrecisionStudy, limit: AcceptanceLimit) -> Sequence[str]:
    if limit.analyte == EVERY_GENE:
        return study.dataset.matrix.genes
    key = normalize_name(limit.analyte)
    if names := [name for name in study.analytes.names if normalize_name(name) == key]:
        return names
    raise InputError(
        f"an acceptance limit is for {limit.analyte}, which is neither a gene nor a signature of "
        f"this study ({format_truncated_list(study.analytes.names)})",
        "Correct `analyte` under [[acceptance]] in the assay",
    )


def _iter_measurements(
    study: PrecisionStudy, limit: AcceptanceLimit, component: str
) -> Iterator[_Measurement]:
    match limit.measure:
        case "sd" | "cv":
            for row in study.precision if limit.specimen else study.pooled:
                if row.component == component:
                    value = getattr(row, limit.measure)
                    note = row.note or ("it has no CV; limit its sd" if math.isnan(value) else "")
                    yield row.analyte, row.specimen, value, note, row.is_complete
        case "call_agreement":
            for calls in study.agreement:
                note = f"{calls.agreeing} of {calls.n} replicates"
                yield calls.signature, calls.specimen, calls.agreement, note, True
        case "lot_bias":
            for bias in (row for pair in study.lot_pairs for row in pair.rows):
                note = f"lot {bias.lot} against {bias.baseline_lot}, without its sign"
                yield bias.analyte, "", abs(bias.bias), note, True
        case "limit_of_blank":
            for blank in study.blanks:
                is_clean = blank.unit == CQ and math.isnan(blank.limit_of_blank)
                value = math.inf if is_clean else blank.limit_of_blank
                yield blank.analyte, "", value, blank.note, True
        case "linearity_r2":
            for line in study.linearity:
                yield line.analyte, line.specimen, line.r2, "", True
        case "lowest_input_ng":
            lowest = {(d.signature, d.specimen): d.lowest_input_ng for d in study.dilution}
            for (name, specimen), amount in lowest.items():
                if math.isnan(amount):
                    yield name, specimen, math.inf, "no input holds", False
                else:
                    yield name, specimen, amount, "", True
