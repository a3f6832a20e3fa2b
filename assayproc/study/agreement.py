"""Agreement of calls among replicates, and of scores and calls across a dilution series."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from assayproc.pipeline.roles import BLANK, get_role
from assayproc.study.columns import get_value
from assayproc.study.dataset import StudyDataset
from assayproc.study.precision_model import AgreementRow, DilutionRow
from assayproc.study.replicates import (
    AnalyteValues,
    ReplicateSeries,
    average_measured,
    get_input_ng,
    group_dilutions,
)
from parsers.core.names import normalize_name

# The difference of two results has an SD of sqrt(2) total SDs.
REPEAT_DISTANCE_SDS = 1.645 * math.sqrt(2)  # it exceeds this in one direction 1 time in 20
TOLERANCE_SDS = 1.96 * math.sqrt(2)  # it exceeds this in either direction 1 time in 20
MIN_AGREEING_SHARE = 0.95


def measure_agreement(
    analytes: AnalyteValues, series: Sequence[ReplicateSeries], total_sds: Mapping[str, float]
) -> list[AgreementRow]:
    """Count each specimen's replicates that have its most frequent call. No call disagrees."""
    rows = []
    for index, signature in enumerate(analytes.signatures):
        if signature.calls is None:
            continue
        repeat_distance = REPEAT_DISTANCE_SDS * total_sds[signature.name]
        specimen_rows, pooled = [], []
        for item in (item for item in series if len(item.rows) > 1):
            calls = [analytes.calls[index][row] for row in item.rows]
            call, agreeing = _find_majority(calls)
            mean = float(average_measured(analytes.values[item.rows, index]))
            row = AgreementRow(
                signature=signature.name,
                specimen=item.label,
                n=len(calls),
                call=call,
                agreeing=agreeing,
                no_call=calls.count(""),
                agreement=100 * agreeing / len(calls) if call else math.nan,
                mean=mean,
                distance=min(abs(mean - edge) for edge in signature.calls.boundaries),
                repeat_distance=repeat_distance,
            )
            specimen_rows.append(row)
            pooled += [row] if call and item.is_standard else []
        count, agreeing = sum(row.n for row in pooled), sum(row.agreeing for row in pooled)
        total = AgreementRow(
            signature=signature.name,
            specimen="",
            n=count,
            agreeing=agreeing,
            no_call=sum(row.no_call for row in pooled),
            agreement=100 * agreeing / count if count else math.nan,
            repeat_distance=repeat_distance,
        )
        rows += [total, *specimen_rows]
    return rows


def measure_dilutions(
    dataset: StudyDataset,
    analytes: AnalyteValues,
    series: Sequence[ReplicateSeries],
    total_sds: Mapping[str, float],
) -> list[DilutionRow]:
    """Compare each input of a specimen with its standard input."""
    failures: dict[str, Counter[float]] = defaultdict(Counter)
    for sample in (name for source in dataset.sources for name in source.failures):
        specimen = normalize_name(get_value(dataset, sample, "specimen"))
        is_replicate = specimen and get_role(dataset.rows[sample]) != BLANK
        if is_replicate and not math.isnan(amount := get_input_ng(dataset, sample)):
            failures[specimen][amount] += 1
    return [
        row
        for index, signature in enumerate(analytes.signatures)
        for specimen, inputs in group_dilutions(series).items()
        for row in _iter_dilution_rows(
            analytes,
            index,
            inputs,
            failures[normalize_name(specimen)],
            TOLERANCE_SDS * total_sds[signature.name],
        )
    ]


def _iter_dilution_rows(
    analytes: AnalyteValues,
    index: int,
    inputs: Sequence[ReplicateSeries],
    failures: Counter[float],
    tolerance: float,
) -> Iterator[DilutionRow]:
    standard = next(item for item in inputs if item.is_standard)
    rows_by_input = {i.input_ng: i.rows.tolist() for i in inputs if not math.isnan(i.input_ng)}
    amounts = sorted({*rows_by_input, *failures}, reverse=True)
    if not set(amounts) - {standard.input_ng}:
        return
    scores, calls = analytes.values[:, index], analytes.calls[index]
    expected_call, _ = _find_majority([calls[row] for row in standard.rows])
    expected_score = float(average_measured(scores[standard.rows]))
    rows = []
    for amount in amounts:
        usable = rows_by_input.get(amount, [])
        count = len(usable) + failures[amount]
        scored = sum(not math.isnan(scores[row]) for row in usable)
        agreeing = sum(calls[row] == expected_call for row in usable) if expected_call else None
        bias = float(average_measured(scores[usable])) - expected_score
        # Without an SD the calls decide alone, and without calls the score does.
        is_close = abs(bias) <= tolerance or (math.isnan(tolerance) and agreeing is not None)
        holds = (
            is_close and (scored if agreeing is None else agreeing) >= MIN_AGREEING_SHARE * count
        )
        rows.append((amount, count, scored, agreeing, bias, holds))
    dilutions = (row for row in rows if not row[0] > standard.input_ng)
    lowest = min((row[0] for row in takewhile(lambda row: row[-1], dilutions)), default=math.nan)
    for amount, count, scored, agreeing, bias, holds in rows:
        yield DilutionRow(
            signature=analytes.names[index],
            specimen=standard.specimen,
            input_ng=amount,
            n=count,
            scored=scored,
            agreeing=agreeing,
            bias=bias,
            tolerance=tolerance,
            holds=holds,
            lowest_input_ng=lowest,
        )


def _find_majority(calls: Sequence[str]) -> tuple[str, int]:
    return next(iter(Counter(sorted(filter(None, calls))).most_common(1)), ("", 0))
