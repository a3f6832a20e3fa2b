"""Validation options, and the selection of the samples on which a signature is validated."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from assayproc.signatures.clinical import (
    SampleSheetRow,
    get_column_headers,
    get_patient_key,
    is_control,
)
from assayproc.signatures.model import Signature
from assayproc.signatures.population import list_population_violations
from assayproc.signatures.reasons import format_reasons
from assayproc.signatures.scoring import Score, classify_by_cutoff
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask
from parsers.tabular.cells import to_snake_case


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """Sample sheet columns and settings. An empty name selects the default column, if present."""

    label: str = ""  # usually the column that holds the signature's calls: histology or tissue
    positive: str = ""  # the label that a high score means; usually the positive call, or yes
    negative: str = ""
    prevalence: float | None = None
    time: str = ""  # usually os_months
    event: str = ""  # usually os_event
    censor_at: float | None = None
    horizons: tuple[float, ...] = ()  # for the AUC and the risk; in months, usually 12, 24, 36, 60
    adjust: tuple[str, ...] = ()
    treatment: str = ""  # usually chemo
    pairs: str = ""  # distinguishes a specimen's two samples, such as frozen and FFPE
    subgroups: tuple[str, ...] = ()  # COLUMN, COLUMN=A,B or COLUMN=LOW..HIGH
    grade: str = ""  # usually grade
    markers: tuple[str, ...] = ()  # genes to show for discordant cases
    any_population: bool = False  # include patients outside the intended population

    def __post_init__(self) -> None:
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise InputError(
                f"prevalence is {self.prevalence:g}",
                "Give a fraction between 0 and 1, such as 0.036 for 3.6%",
            )
        for name, time in ("censor_at", self.censor_at), *(("a horizon", t) for t in self.horizons):
            if time is not None and not time > 0:
                raise InputError(f"{name} is {time:g}", "Give a time above 0")


@dataclass(frozen=True)
class ValidationSet:
    """The scored samples of one signature, sorted by name."""

    signature: Signature
    results: Sequence[Score]
    rows: Mapping[str, SampleSheetRow]

    @property
    def scores(self) -> Floats:
        return np.array([result.score for result in self.results], dtype=np.float64)

    @property
    def has_call(self) -> Mask:
        return np.array([bool(result.call) for result in self.results], dtype=np.bool_)

    @property
    def above_cutoff(self) -> Mask:
        """Mask of the samples on the positive side of the cut-off, with or without a call."""
        calls = self.signature.calls
        sides = [
            calls and classify_by_cutoff(calls, score) == calls.positive for score in self.scores
        ]
        return np.array(sides, dtype=np.bool_)

    def has_column(self, column: str) -> bool:
        keys = get_column_headers(to_snake_case(column))
        return any(key in row for row in self.rows.values() for key in keys)

    def select_samples(self, included: Mask) -> ValidationSet:
        results = list(compress(self.results, included))
        return ValidationSet(
            self.signature, results, {r.sample: self.rows[r.sample] for r in results}
        )

    def select_named_samples(self, samples: Container[str]) -> ValidationSet:
        return self.select_samples(np.array([name in samples for name in self.rows], np.bool_))

    def select_first_per_patient(self, groups: Floats) -> Mask:
        """Return a mask of each patient's first sample in each group that is not NaN.

        Counting replicates would narrow the confidence intervals.
        """
        first_indices: dict[tuple[str, float], int] = {}
        for i, ((sample, row), group) in enumerate(zip(self.rows.items(), groups, strict=True)):
            if not np.isnan(group):
                first_indices.setdefault((get_patient_key(sample, row), group), i)
        return np.isin(np.arange(len(groups)), list(first_indices.values()))


def build_validation_set(
    signature: Signature, scores: Sequence[Score], annotations: Mapping[str, SampleSheetRow]
) -> tuple[ValidationSet, list[str]]:
    """Select the scored samples in the signature's population. Return them with exclusion notes."""
    included, exclusion_counts = [], Counter[str]()
    for result in sorted(scores, key=lambda result: result.sample):
        if result.signature != signature.name:
            continue
        row = annotations.get(result.sample, {})
        reasons = [
            *(["it is a control"] if is_control(row) else []),
            *(
                violation
                for part in signature.parts
                for violation in list_population_violations(part.population, row)
            ),
            *([format_reasons(result.reasons)] if result.score is None else []),
        ]
        if reasons:
            exclusion_counts[reasons[0]] += 1
        else:
            included.append(result)
    notes = [f"{count} left out: {reason}." for reason, count in exclusion_counts.most_common()]
    no_call_notes = [result.note for result in included if not result.call]
    if no_call_notes and signature.calls:
        notes.append(
            f"{len(no_call_notes)} have a score and no call, and count only in figures of the "
            f"score. {no_call_notes[0]}."
        )
    return ValidationSet(
        signature, included, {r.sample: annotations.get(r.sample, {}) for r in included}
    ), notes


def describe_exclusions(analysis: str, values: Floats, included: Mask, column: str) -> list[str]:
    """Return notes that count the samples excluded for a blank `column` or as replicates."""
    blank_count = int(np.isnan(values).sum())
    counts = {
        f"have no usable {column}": blank_count,
        "are a patient's further samples": len(values) - blank_count - int(included.sum()),
    }
    return [f"{analysis}: {n} left out, as they {reason}." for reason, n in counts.items() if n]
