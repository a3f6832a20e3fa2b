"""Girard 2016: class centroids of the genes farthest from the origin of a volcano plot.

score = (r with the positive centroid - r with the negative centroid) / 2. Scores nearer to 0
than the SD of the absolute training scores are indeterminate.

1. Rank the up and the down genes by distance from the origin. Our choice: Student's t, with each
   axis scaled to its largest value.
2. Choose the number of genes in each direction by accuracy in repeated 5-fold cross-validation.
   The smallest size wins a tie.
"""

from collections.abc import Iterator, Sequence
from copy import replace

import numpy as np

from assayproc.signatures.model import Correlation
from assayproc.training.dataset import FitResult, Indices, ProgressCallback, SizeCurve, TrainingSet
from assayproc.training.options import CentroidOptions
from assayproc.training.t_test import (
    compute_class_means,
    compute_minus_log10_p,
    compute_t_statistics,
)
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask

_SIZE_FOLDS = 5


def fit_model(
    dataset: TrainingSet,
    options: CentroidOptions,
    rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> FitResult:
    """Choose the number of genes by repeated 5-fold accuracy, and fit their centroids.

    Parameters
    ----------
    dataset
        Log2 expression and class labels.
    options
        The range of genes per direction, the repeats, and the scaling of the volcano plot.
    rng
        Assigns patients to folds.

    Returns
    -------
    FitResult
        A correlation model with a cut-off of 0 and an indeterminate band.
    """
    ((ranked, _),) = _rank_genes_by_fold(dataset, [np.zeros_like(dataset.outcome)], options)
    max_size = len(ranked) // 2
    size = min(options.min_size, max_size)
    if size < 2:
        raise InputError(
            "each class needs two genes that are higher in it than in the other",
            "Give more genes, normalize the matrix, or use svm-rfe",
        )
    size_curve = None
    if size < max_size:
        report_progress(
            f"Choosing from {size} to {max_size} genes a direction, {options.repeats} x 5 folds."
        )
        correct_counts = np.zeros(max_size, dtype=np.intp)
        folds = list(dataset.iter_folds(_SIZE_FOLDS, rng, options.repeats))
        for held_out, (genes, means) in zip(
            folds, _rank_genes_by_fold(dataset, folds, options), strict=True
        ):
            scores = _compute_scores_by_size(
                dataset.values[np.ix_(np.flatnonzero(held_out), genes)], means
            )
            signs = np.where(dataset.outcome[held_out], 1, -1)
            fold_correct = (scores * signs[:, None] > 0).sum(axis=0)[:max_size]
            correct_counts[: len(fold_correct)] += fold_correct
        sizes = range(2 * size, 2 * max_size + 1, 2)
        accuracies = correct_counts[size - 1 :] / (options.repeats * len(dataset.rows))
        size += int(accuracies.argmax())  # the smallest, on a tie
        size_curve = SizeCurve("Held-out accuracy", sizes, accuracies.tolist(), 2 * size)
    return replace(fit_centroids(dataset, ranked[: 2 * size]), size_curve=size_curve)


def fit_centroids(dataset: TrainingSet, genes: Indices) -> FitResult:
    """Fit the centroids and indeterminate band for `genes`, an even number of column indices."""
    values = dataset.values[:, genes]
    means = compute_class_means(values, dataset.outcome)
    centroids = {
        dataset.genes[gene]: (float(positive), float(negative))
        for gene, positive, negative in zip(genes, *means, strict=True)
    }
    scores = _compute_scores_by_size(values, means)[:, -1]
    return FitResult(
        model=Correlation(centroids=centroids),
        indeterminate_half_width=float(np.abs(scores).std(ddof=1)),
    )


def _rank_genes_by_fold(
    dataset: TrainingSet, folds: Sequence[Mask], options: CentroidOptions
) -> Iterator[tuple[Indices, Floats]]:
    """Yield each fold's genes, alternating up and down from the best, and their class means."""
    comparisons = compute_t_statistics(dataset.values, dataset.outcome, folds)
    for held_out, (means, t) in zip(folds, comparisons, strict=True):
        log2_difference = means[0] - means[1]
        axes = np.array(
            [np.abs(log2_difference), compute_minus_log10_p(t, int((~held_out).sum()) - 2)]
        )
        if options.axes == "scaled":
            axes /= np.maximum(axes.max(axis=1, keepdims=True), 1e-12)
        distance = (axes**2).sum(axis=0)
        sides = [np.flatnonzero(side) for side in (log2_difference > 0, log2_difference < 0)]
        size = min(options.max_size, *map(len, sides))
        best = [side[np.argsort(-distance[side])[:size]] for side in sides]
        genes = np.column_stack(best).ravel()
        yield genes, means[:, genes]


def _compute_scores_by_size(values: Floats, centroids: Floats) -> Floats:
    """Score each sample on the first 2, 4, 6 ... genes, using cumulative sums."""

    def sum_cumulatively(numbers: Floats) -> Floats:
        return numbers.cumsum(axis=-1)[..., 1::2]

    x, y = values, centroids[:, None]
    n, x_sum, y_sum = map(sum_cumulatively, (np.ones(x.shape[-1]), x, y))
    variances = (sum_cumulatively(x * x) - x_sum * x_sum / n) * (
        sum_cumulatively(y * y) - y_sum * y_sum / n
    )
    r = (sum_cumulatively(x * y) - x_sum * y_sum / n) / np.sqrt(np.maximum(variances, 1e-18))
    return np.asarray((r[0] - r[1]) / 2)
