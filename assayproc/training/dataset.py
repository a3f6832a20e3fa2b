"""The input and result types of the training methods, and the assignment of patients to folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from assayproc.signatures.clinical import SampleSheetRow
from assayproc.signatures.formulas import compute_scores
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.model import Correlation, Linear, Signature
from assayproc.signatures.sample_state import SampleMatrix, SampleState
from parsers.core.model import Floats, Mask

type Indices = NDArray[np.intp]
type ProgressCallback = Callable[[str], None]


def discard_progress(_message: str) -> None:
    """Ignore a progress message."""


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """Labelled samples without missing values. A survival set has one row per patient."""

    genes: tuple[str, ...]
    values: Floats  # log2, samples x genes
    patients: Indices  # equal for one patient's samples
    rows: tuple[SampleSheetRow, ...]  # of the sample sheet
    outcome: Mask  # of the positive class, or died
    months: Floats  # of follow-up; zeros in a study of classes
    covariates: tuple[str, ...] = ()  # columns that every row has

    def select_samples(self, mask: Mask) -> TrainingSet:
        return replace(
            self,
            values=self.values[mask],
            patients=self.patients[mask],
            rows=tuple(self.rows[row] for row in np.flatnonzero(mask)),
            outcome=self.outcome[mask],
            months=self.months[mask],
        )

    def get_gene_values(self, genes: Sequence[str]) -> Floats:
        return self.values[:, [self.genes.index(gene) for gene in genes]]

    def map_to_genes(self, columns: Indices, numbers: Floats) -> dict[str, float]:
        """Return `numbers` keyed by the gene names of `columns`."""
        return {self.genes[c]: float(n) for c, n in zip(columns, numbers, strict=True)}

    def build_z_score_model(
        self, columns: Indices, slopes: Floats, intercept: float = 0.0
    ) -> Linear:
        """Build a z-score model of the genes in `columns`.

        `slopes` are per log2 unit. `intercept` is the score with every gene at its mean.
        """
        sds = self.values[:, columns].std(axis=0, ddof=1)
        sds[sds < 1e-9] = 1
        return Linear(
            transform="z-score",
            intercept=intercept,
            weights=self.map_to_genes(columns, slopes * sds),
            means=self.map_to_genes(columns, self.values[:, columns].mean(axis=0)),
            sds=self.map_to_genes(columns, sds),
        )

    def score_model(self, model: Correlation | Linear) -> Floats:
        """Score the samples with the production scorer. NaN marks a sample without a score."""
        names = tuple(map(str, range(len(self.rows))))
        states = dict.fromkeys(names, SampleState())
        matrix = SampleMatrix(
            samples=names, genes=self.genes, values=self.values, scale="log2", states=states
        )
        signature = Signature(name="model", model=model)
        results = compute_scores(signature, ExpressionReader(matrix, {}), self.rows, {})
        return np.array([result.score for result in results])

    def iter_folds(
        self, fold_count: int, rng: np.random.Generator, repeats: int = 1
    ) -> Iterator[Mask]:
        """Yield each fold's held-out mask, grouped by patient and stratified by outcome."""
        _, patient = np.unique(self.patients, return_inverse=True)
        # Patients with only negative samples, with both kinds, and with only positive ones.
        stratum = np.sign(np.bincount(patient, self.outcome)) - np.sign(
            np.bincount(patient, ~self.outcome)
        )
        fold_count = min(fold_count, len(stratum))
        fold = np.empty(len(stratum), dtype=np.intp)
        for _ in range(repeats):
            fold[np.lexsort((rng.random(len(fold)), stratum))] = np.arange(len(fold)) % fold_count
            for fold_number in range(fold_count):
                yield fold[patient] == fold_number


def compute_percentile_cutoff(scores: Floats, percentile: float = 50) -> float:
    """Return a cut-off just above the percentile, so that rounding cannot split tied scores."""
    return float(np.percentile(scores, percentile)) + 1e-9


@dataclass(frozen=True)
class SizeCurve:
    """The measure by which a method chose its number of genes, at each number that it tried."""

    measure: str
    sizes: Sequence[int]
    values: Sequence[float]
    chosen_size: int


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """A fitted model with its cut-off, and diagnostics for the signature's [training] table."""

    model: Correlation | Linear
    cutoff: float = 0.0
    positive_at_cutoff: bool = False
    indeterminate_half_width: float = 0.0  # of the band around 0
    diagnostics: Mapping[str, str | int | float] = field(default_factory=dict)  # for [training]
    notes: tuple[str, ...] = ()  # where the fit had to depart from the method
    size_curve: SizeCurve | None = None
