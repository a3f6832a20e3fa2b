"""Cross-validation for all training methods. The entire fit is repeated in each fold."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from assayproc.signatures.formulas import compute_gene_scores
from assayproc.signatures.model import Linear, Performance
from assayproc.stats.classification import Estimate, estimate_auc, estimate_proportion
from assayproc.stats.cox import fit_cox
from assayproc.stats.survival import estimate_c_index
from assayproc.training.dataset import FitResult, ProgressCallback, TrainingSet
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask

_RANDOM_SUBSET_COUNT = 40
_MIN_CALL_AGREEMENT = 0.95


def compute_held_out_margins(
    dataset: TrainingSet,
    fit: Callable[[TrainingSet], FitResult],
    folds: Iterable[Mask],
    report_progress: ProgressCallback,
) -> Floats:
    """Return each sample's distance above the cut-off of a model fitted without its patient.

        margin = (score - cut-off) / SD of that model's training scores

    The common unit allows the folds to be pooled. A sample that the model cannot score gets
    0, which counts as no better than chance.
    """
    folds = list(folds)
    margins = np.zeros(len(dataset.rows))
    for fold_number, held_out in enumerate(folds, 1):
        report_progress(f"Cross-validation: fold {fold_number} of {len(folds)}.")
        try:
            fitted = fit(dataset.select_samples(~held_out))
        except InputError as error:
            raise InputError(
                f"in fold {fold_number} of the cross-validation, {error.problem}", error.fix
            ) from error
        scores = dataset.score_model(fitted.model)
        margins[held_out] = (scores[held_out] - fitted.cutoff) / _compute_score_sd(
            scores[~held_out]
        )
    return np.nan_to_num(margins)


def average_by_patient(dataset: TrainingSet, margins: Floats) -> tuple[Floats, Mask]:
    """Return the mean margin of each patient's samples of one class, and that class."""
    keys, group_index = np.unique(2 * dataset.patients + dataset.outcome, return_inverse=True)
    return np.asarray(np.bincount(group_index, margins) / np.bincount(group_index)), keys % 2 == 1


def evaluate_classification(
    dataset: TrainingSet, margins: Floats, method: str
) -> Iterator[Performance]:
    """Yield the AUC, accuracy, sensitivity and specificity of held-out `margins`.

    A patient's samples of one class are averaged, since replicates would narrow the
    intervals.
    """
    margins, is_positive = average_by_patient(dataset, margins)
    correct = np.where(is_positive, margins > 0, margins < 0)
    yield _build_performance("AUC", estimate_auc(margins, is_positive), len(is_positive), method)
    groups = {
        "accuracy": correct,
        "sensitivity": correct[is_positive],
        "specificity": correct[~is_positive],
    }
    for name, group_correct in groups.items():
        yield _build_performance(
            name,
            estimate_proportion(int(group_correct.sum()), len(group_correct)),
            len(group_correct),
            method,
        )


def evaluate_survival(dataset: TrainingSet, margins: Floats, method: str) -> Iterator[Performance]:
    """Yield the C-index and the hazard ratios of held-out `margins`."""
    yield _build_performance(
        "C-index", estimate_c_index(dataset.months, dataset.outcome, margins), len(margins), method
    )
    for name, term in (
        ("per SD", margins / _compute_score_sd(margins)),
        ("above the cut-off", margins > 0),
    ):
        cox = fit_cox(dataset.months, dataset.outcome, term.astype(np.float64))
        if cox.is_finite:
            estimate = Estimate(cox.hazard_ratios[0], *cox.confidence_intervals[0])
            yield _build_performance(f"hazard ratio {name}", estimate, len(margins), method)


def estimate_borderline_width(dataset: TrainingSet, fitted: FitResult, margins: Floats) -> float:
    """Return the RMS difference between final and held-out margins, in score units."""
    scores = dataset.score_model(fitted.model)
    return float(
        np.sqrt(np.nanmean((scores - fitted.cutoff - margins * _compute_score_sd(scores)) ** 2))
    )


def classify_with_gene_subsets(
    values: Floats, fitted: FitResult, gene_count: int, rng: np.random.Generator
) -> Floats:
    """Return each sample's side of the cut-off (1 or -1) for random sets of `gene_count` genes.

    `values` has one column per model gene, and the result one row per subset.
    """
    model, measured = fitted.model, np.flatnonzero(~np.isnan(values).all(axis=0))
    intercept = model.intercept if isinstance(model, Linear) else 0.0
    sides = []
    for _ in range(_RANDOM_SUBSET_COUNT):
        masked_values = values.copy()
        masked_values[:, rng.permutation(measured)[gene_count:]] = np.nan
        sides.append(np.sign(compute_gene_scores(model, masked_values) + intercept - fitted.cutoff))
    return np.array(sides)


def find_min_gene_count(dataset: TrainingSet, fitted: FitResult, rng: np.random.Generator) -> int:
    """Return the fewest genes for which 95% of random subsets preserve 95% of the calls.

    The result is at least half of the model's genes.
    """
    sides = np.sign(dataset.score_model(fitted.model) - fitted.cutoff)
    values = dataset.get_gene_values(fitted.model.genes)

    def measure_call_agreement(gene_count: int) -> float:
        agrees = classify_with_gene_subsets(values, fitted, gene_count, rng) == sides
        return float(np.quantile(agrees.mean(axis=1), 0.05))

    total = len(fitted.model.genes)
    counts = [*range((total + 1) // 2, total, max(total // 20, 1))]
    return [*counts, total][bisect_left(counts, _MIN_CALL_AGREEMENT, key=measure_call_agreement)]


def _compute_score_sd(scores: Floats) -> float:
    return float(np.nanstd(scores)) or 1.0


def _build_performance(measure: str, estimate: Estimate, n: int, method: str) -> Performance:
    value, low, high = (round(float(number), 4) for number in estimate)
    interval = (low, high) if np.isfinite([low, high]).all() else None
    return Performance(measure=measure, value=value, interval=interval, n=n, method=method)
