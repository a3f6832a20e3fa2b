"""Kossenkov 2019: recursive feature elimination with linear SVMs, in 10 x 10 folds.

1. In each split, z-score the genes, keep the best `top` by t-test, and fit linear SVMs, dropping
   the weakest fraction `drop` in each round. For its nCounter panel the paper drops one at a time,
   as `drop` = 0 does. Our choice: C = 1, and equal weight for both classes.
2. Rank the genes by the sum of their reciprocal ranks, and take the number from `choose_size`.
3. Refit every split on those genes, and average the models.
4. Set the cut-off for the target sensitivity in the held-out scores. Our choice: never above 0,
   which misses fewer cases.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from itertools import compress

import numpy as np
from msgspec.structs import replace as replace_record
from sklearn import config_context
from sklearn.svm import SVC

from assayproc.normalize.quantile import compute_quantile_target, normalize_quantiles
from assayproc.signatures.model import Quantiles
from assayproc.stats.classification import estimate_auc, find_threshold_at_sensitivity
from assayproc.training.dataset import FitResult, Indices, ProgressCallback, SizeCurve, TrainingSet
from assayproc.training.housekeepers import choose_housekeepers
from assayproc.training.options import SvmRfeOptions
from assayproc.training.t_test import compute_t_statistics
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask

_FOLD_COUNT = 10
_NEAR_MARGIN = 1.25
_MAX_THREADS = 4


def fit_model(
    dataset: TrainingSet,
    options: SvmRfeOptions,
    rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> FitResult:
    """Select genes by recursive feature elimination, and average the splits' linear SVMs.

    Parameters
    ----------
    dataset
        Log2 expression and class labels.
    options
        Normalization, the elimination schedule, the SVM's C and the target sensitivity.
    rng
        Assigns patients to folds.

    Returns
    -------
    FitResult
        A z-score model. The cut-off is 0, or lower if the held-out scores need that to reach
        `options.sensitivity`.
    """
    quantiles = None
    if options.quantile:
        target = compute_quantile_target(dataset.values)
        quantiles = Quantiles(genes=dataset.genes, target=tuple(target.tolist()))
        dataset = replace(dataset, values=normalize_quantiles(dataset.values, target))
    diagnostics: dict[str, str | int | float] = {}
    housekeepers, values = np.empty(0, dtype=np.intp), dataset.values
    if options.housekeepers:
        housekeepers = choose_housekeepers(values, options.housekeepers, options.background)
        diagnostics["housekeeping"] = ",".join(dataset.genes[gene] for gene in housekeepers)
        report_progress(f"Housekeepers: {diagnostics['housekeeping']}.")
        values = values - values[:, housekeepers].mean(axis=1, keepdims=True)
    candidate_genes = np.setdiff1d(np.flatnonzero(np.ptp(values, axis=0) > 0), housekeepers)
    if len(candidate_genes) < (options.size or 1):
        raise InputError(
            f"only {len(candidate_genes)} candidate genes vary between samples",
            "Give more genes, or lower --size",
        )
    values = values[:, candidate_genes]

    splits = list(dataset.iter_folds(_FOLD_COUNT, rng, options.repeats))
    sizes = list_round_sizes(min(len(candidate_genes), options.top), options.drop, options.size)
    scores, reciprocal_rank_sums = _eliminate_in_splits(
        values, dataset.outcome, splits, sizes, options, report_progress
    )
    aucs = np.array([estimate_auc(column, dataset.outcome).value for column in scores.T])
    size = options.size or choose_size(sizes, aucs, filtered=len(candidate_genes) > options.top)
    selected = np.argsort(-reciprocal_rank_sums, kind="stable")[:size]
    slopes, intercept = _fit_mean_model(values[:, selected], dataset.outcome, splits, options.cost)
    if options.housekeepers:  # subtracting their mean from each gene is one more linear term
        slopes = np.append(slopes, [-slopes.sum() / len(housekeepers)] * len(housekeepers))
    model = dataset.build_z_score_model(
        np.append(candidate_genes[selected], housekeepers), slopes, intercept
    )
    # Use each split's own genes: the merged ranking has seen the held-out samples.
    threshold = find_threshold_at_sensitivity(
        scores[:, sizes.index(size)], dataset.outcome, options.sensitivity
    )
    return FitResult(
        model=replace_record(model, quantiles=quantiles),
        cutoff=min(threshold, 0.0),
        diagnostics={**diagnostics, "threshold_at_sensitivity": threshold},
        size_curve=SizeCurve("Held-out AUC", sizes, aucs.tolist(), size),
    )


def list_round_sizes(
    start: int, drop_fraction: float, required_size: int | None = None
) -> list[int]:
    """Return each round's gene count, from `start` down to 1 and including `required_size`."""
    sizes = [max(start, required_size or 1)]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] - max(int(sizes[-1] * drop_fraction), 1))
    return sorted({*sizes, required_size or 1}, reverse=True)


def choose_size(sizes: Sequence[int], aucs: Floats, *, filtered: bool) -> int:
    """Choose the number of genes by the paper's two rules. `sizes` is in descending order.

    If the genes were `filtered` (arrays): the fewest within 1% of the first round's AUC.
    Otherwise (a panel): the peak of a five-round moving average, with the fewest genes on a
    tie.
    """
    if filtered:
        return min(compress(sizes, aucs >= 0.99 * aucs[0]))
    moving_average = np.array(
        [aucs[max(round_index - 2, 0) : round_index + 3].mean() for round_index in range(len(aucs))]
    )
    return min(compress(sizes, moving_average >= moving_average.max() - 1e-12))


def fit_svm(
    z: Floats, positive: Mask, cost: float, near_margin: Mask
) -> tuple[Floats, float, Mask]:
    """Fit a linear SVM in which both classes have the same total weight.

    Only samples inside the margin determine an SVM. It is fitted on `near_margin`, then
    refitted while any other sample lies inside. This gives the same model in far less time.

    Parameters
    ----------
    z
        Z-scores, samples x genes.
    positive
        True for the positive class.
    cost
        The SVM's C.
    near_margin
        An initial estimate of the samples inside the margin.

    Returns
    -------
    tuple
        The weights, the intercept, and an updated mask of the samples near the margin.
    """
    signs = np.where(positive, 1, -1)
    weight = {sign: len(z) / (2 * (signs == sign).sum()) for sign in (-1, 1)}
    while True:
        active = z[near_margin]
        svm = SVC(kernel="precomputed", C=cost, class_weight=weight, random_state=0)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(active @ active.T, signs[near_margin])
        weights, intercept = svm.dual_coef_[0] @ active[svm.support_], float(svm.intercept_[0])
        margins = signs * (z @ weights + intercept)
        if not np.any(margins[~near_margin] < 1 - svm.tol):
            return weights, intercept, margins < _NEAR_MARGIN
        near_margin = near_margin | (margins < _NEAR_MARGIN)


def _eliminate_in_splits(
    values: Floats,
    positive: Mask,
    splits: list[Mask],
    sizes: list[int],
    options: SvmRfeOptions,
    report_progress: ProgressCallback,
) -> tuple[Floats, Floats]:
    """Return each sample's mean held-out score per round, and each gene's sum of 1 / rank."""
    comparisons = compute_t_statistics(values, positive, splits)
    top_genes_by_t = [np.argsort(-np.abs(t))[: sizes[0]] for _, t in comparisons]

    def eliminate_genes(held_out: Mask, ranking: Indices) -> tuple[Floats, Indices]:
        z, _ = _compute_z_scores(values[:, ranking], ~held_out)
        near_margin = np.ones((~held_out).sum(), dtype=np.bool_)
        rounds = []
        for size in sizes:
            z = z[:, :size]
            weights, intercept, near_margin = fit_svm(
                z[~held_out], positive[~held_out], options.cost, near_margin
            )
            rounds.append(z[held_out] @ weights + intercept)
            order = np.argsort(-np.abs(weights), kind="stable")
            ranking[:size], z = ranking[order], z[:, order]
        return np.column_stack(rounds), ranking

    scores, reciprocal_rank_sums = np.zeros((len(values), len(sizes))), np.zeros(values.shape[1])
    report_progress(
        f"Eliminating from {sizes[0]:,} genes: {len(sizes)} rounds in {len(splits)} splits."
    )
    # libsvm releases the GIL. Results are summed in split order, so they are reproducible.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        for completed_count, (rounds, ranking) in enumerate(
            threads.map(eliminate_genes, splits, top_genes_by_t), 1
        ):
            scores[splits[completed_count - 1]] += rounds
            reciprocal_rank_sums[ranking] += 1 / np.arange(1, len(ranking) + 1)
            if completed_count % _FOLD_COUNT == 0:
                report_progress(f"{completed_count} of {len(splits)} splits are done.")
    return scores / options.repeats, reciprocal_rank_sums


def _fit_mean_model(
    values: Floats, positive: Mask, splits: list[Mask], cost: float
) -> tuple[Floats, float]:
    """Return the splits' mean slopes per log2 unit, and their mean score of the mean sample."""
    slopes, intercept = np.zeros(values.shape[1]), 0.0
    for held_out in splits:
        z, sds = _compute_z_scores(values, ~held_out)
        all_samples = np.ones((~held_out).sum(), dtype=np.bool_)
        weights, offset, _ = fit_svm(z[~held_out], positive[~held_out], cost, all_samples)
        slopes += weights / sds
        intercept += float(z.mean(axis=0) @ weights) + offset
    return slopes / len(splits), intercept / len(splits)


def _compute_z_scores(values: Floats, training: Mask) -> tuple[Floats, Floats]:
    means, sds = values[training].mean(axis=0), values[training].std(axis=0, ddof=1)
    sds[sds < 1e-9] = np.inf  # a gene that is constant in this split gets z = 0
    return (values - means) / sds, sds
