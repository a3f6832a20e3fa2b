"""The replicates of a precision study: each specimen at each input, and their values."""

import math
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from assayproc.signatures.model import Signature
from assayproc.signatures.scales import to_log2
from assayproc.signatures.scoring import Score
from assayproc.study.columns import get_value, parse_numeric_cell
from assayproc.study.dataset import StudyDataset
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask
from parsers.core.names import normalize_name

INPUT_COLUMN = "input_ng"
SCORE_UNIT = "score"


class ReplicateSeries(msgspec.Struct, frozen=True, kw_only=True):
    """The usable samples of one specimen at one input."""

    specimen: str
    label: str  # with the input, unless it is the standard one
    input_ng: float  # NaN: not stated
    rows: NDArray[np.intp]
    is_standard: bool  # the specimen's input with most replicates; of several, the highest


class AnalyteValues(msgspec.Struct, frozen=True, kw_only=True):
    """The scores, followed by the genes. Arrays are samples x analytes."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    values: Floats  # NaN: missing or undetected
    is_undetected: Mask
    signatures: tuple[Signature, ...]
    calls: tuple[tuple[str, ...], ...]  # by signature and sample


def get_input_ng(dataset: StudyDataset, sample: str) -> float:
    if not get_value(dataset, sample, INPUT_COLUMN):
        return math.nan
    if (amount := parse_numeric_cell(dataset, sample, INPUT_COLUMN)) <= 0:
        raise InputError(
            f"`{INPUT_COLUMN}` of {sample} is {amount:g}, but must be above 0",
            "For a blank, write ntc under `role`",
            file=dataset.sheet.file,
        )
    return amount


def group_replicates(dataset: StudyDataset) -> list[ReplicateSeries]:
    names: dict[str, str] = {}
    rows_by_input: dict[str, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, sample in enumerate(dataset.matrix.samples):
        value, amount = get_value(dataset, sample, "specimen"), get_input_ng(dataset, sample)
        name = names.setdefault(normalize_name(value), value)
        rows_by_input[name][math.inf if math.isnan(amount) else amount].append(row)
    series = []
    for name, inputs in rows_by_input.items():
        _, standard = max((len(rows), amount) for amount, rows in inputs.items())
        for amount, rows in sorted(inputs.items(), reverse=True):
            suffix = f"{amount:g} ng" if math.isfinite(amount) else f"no {INPUT_COLUMN}"
            series.append(
                ReplicateSeries(
                    specimen=name,
                    label=name if amount == standard else f"{name} ({suffix})",
                    input_ng=amount if math.isfinite(amount) else math.nan,
                    rows=np.array(rows),
                    is_standard=amount == standard,
                )
            )
    return series


def group_dilutions(series: Sequence[ReplicateSeries]) -> dict[str, list[ReplicateSeries]]:
    """Return each specimen's series, from the highest input down."""
    series_by_specimen = defaultdict(list)
    for item in series:
        series_by_specimen[item.specimen].append(item)
    return series_by_specimen


def collect_analytes(dataset: StudyDataset, signatures: Sequence[Signature]) -> AnalyteValues:
    matrix = dataset.matrix
    by_key = {(s.signature, s.sample): s for source in dataset.sources for s in source.scores}
    scores = [
        [
            by_key.get((name, sample)) or Score(sample=sample, signature=name)
            for sample in matrix.samples
        ]
        for name in (signature.name for signature in signatures)
    ]
    score_values = np.array([[score.score for score in column] for column in scores], float)
    score_values = score_values.reshape(len(scores), len(matrix.samples)).T
    log2 = to_log2(matrix)
    bounds = log2.bounds
    is_undetected = np.zeros(matrix.values.shape, bool) if bounds is None else np.isfinite(bounds)
    gene_values = np.where(log2.detected, matrix.values, np.nan)
    return AnalyteValues(
        names=(*(signature.name for signature in signatures), *matrix.genes),
        units=(SCORE_UNIT,) * len(scores) + (matrix.scale,) * len(matrix.genes),
        values=np.hstack([score_values, gene_values]),
        is_undetected=np.hstack([np.zeros(score_values.shape, bool), is_undetected]),
        signatures=tuple(signatures),
        calls=tuple(tuple(score.call for score in column) for column in scores),
    )


def average_measured(values: Floats) -> Floats:
    """Return each column's mean, skipping NaN. A column without values gives NaN."""
    is_measured = ~np.isnan(values)
    counts = is_measured.sum(axis=0)
    return np.asarray(values.sum(axis=0, where=is_measured) / np.where(counts, counts, np.nan))
