"""Result records of `validate`. None marks a value that the data cannot determine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from assayproc.signatures.model import Signature
from assayproc.signatures.scoring import Score
from assayproc.stats.classification import Estimate
from assayproc.stats.survival import KaplanMeierStep
from parsers.core.model import InputFile


class Statistic(msgspec.Struct, frozen=True, kw_only=True):
    """A row of statistics.csv. `low` and `high` are a 95% interval."""

    signature: str
    analysis: str  # classes, grade, markers, survival, treatment, pairs or comparison
    measure: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    n: int
    detail: str = ""  # counts, or the method
    subgroup: str = ""  # empty for the whole cohort


@dataclass(frozen=True, kw_only=True)
class ClassificationResult:
    """One signature's scores against the true classes, with the ROC curve."""

    column: str
    positive: str
    negative: str
    samples: tuple[str, ...]
    scores: tuple[float, ...]
    is_positive: tuple[bool, ...]  # True: the positive class
    false_positive_rates: tuple[float, ...]  # the ROC curve; empty with one class
    sensitivities: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class SurvivalPlot:
    """Kaplan-Meier curves of the groups of one comparison."""

    title: str
    time: str  # the sheet's column, such as os_months
    curves: Mapping[str, tuple[KaplanMeierStep, ...]]  # by group
    log_rank_p: float | None


@dataclass(frozen=True, kw_only=True)
class PairedScores:
    """Scores of two samples per specimen, and the Passing-Bablok line of y on x."""

    x_name: str
    y_name: str
    samples: tuple[tuple[str, str], ...]
    x: tuple[float, ...]
    y: tuple[float, ...]
    slope: float | None
    intercept: float | None


class RiskPoint(msgspec.Struct, frozen=True):
    """The probability of an outcome at one score, with its 95% interval."""

    score: float
    risk: float
    low: float
    high: float


class CalibrationGroup(msgspec.Struct, frozen=True):
    """The mean predicted and the observed probability among patients with similar scores."""

    n: int
    predicted: float
    observed: float
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class RiskCurve:
    """Absolute risk by score for one outcome, and its calibration."""

    analysis: str  # classes or survival
    outcome: str  # such as "death by 60"
    points: tuple[RiskPoint, ...]
    calibration: tuple[CalibrationGroup, ...]
    # False if the calibration is that of the signature's own probabilities.
    is_fitted_here: bool = True


@dataclass(frozen=True, kw_only=True)
class GradeScores:
    """The score, grade and class of each graded sample."""

    levels: tuple[str, ...]  # in ascending order
    samples: tuple[str, ...]
    level_indices: tuple[int, ...]
    scores: tuple[float, ...]
    classes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DiscordantCase:
    """A sample whose score lies on the other side of the cut-off from its true class."""

    score: Score
    label: str
    markers: Mapping[str, float | None]  # log2, by gene


@dataclass(kw_only=True)
class SignatureValidation:
    """The validation results of one signature, in the whole cohort or in one subgroup."""

    signature: Signature
    subgroup: str = ""
    is_in_sample: bool = False  # whether the cohort includes training samples
    statistics: list[Statistic] = field(default_factory=list)
    # The measures to plot by subgroup, each with whether it is a hazard ratio.
    forest_measures: dict[str, bool] = field(default_factory=dict)
    classes: ClassificationResult | None = None
    survival: list[SurvivalPlot] = field(default_factory=list)
    pairs: PairedScores | None = None
    risks: list[RiskCurve] = field(default_factory=list)
    grades: GradeScores | None = None
    discordant: list[DiscordantCase] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # exclusions and skipped analyses

    def add_statistic(
        self,
        analysis: str,
        measure: str,
        estimate: Estimate | None,
        n: int,
        detail: str = "",
        p: float = math.nan,
    ) -> None:
        """Append a row of statistics.csv. Non-finite numbers are stored as None."""
        value, low, high = map(to_finite_or_none, estimate or Estimate(math.nan))
        if self.is_in_sample:
            detail = "; ".join(filter(None, ("on training samples", detail)))
        self.statistics.append(
            Statistic(
                signature=self.signature.name,
                analysis=analysis,
                measure=measure,
                value=value,
                low=low,
                high=high,
                p=to_finite_or_none(p),
                n=n,
                detail=detail,
                subgroup=self.subgroup,
            )
        )


@dataclass(frozen=True, kw_only=True)
class Validation:
    """The validation results of all signatures, with their scores and input files."""

    # A comparison is among the statistics of the earlier signature.
    findings: tuple[SignatureValidation, ...]
    subgroups: tuple[SignatureValidation, ...] = ()
    scores: tuple[Score, ...]
    files: tuple[InputFile, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def results(self) -> tuple[SignatureValidation, ...]:
        return (*self.findings, *self.subgroups)

    @property
    def statistics(self) -> list[Statistic]:
        return [row for result in self.results for row in result.statistics]


def to_finite_or_none(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
