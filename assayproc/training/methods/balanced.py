"""Hamaneh and Yu 2022: exhaustive search for n up and n down genes, with the top n genes fixed.

A candidate's weights are u(positive means) - u(negative means) over its genes, where u
centres a vector and scales it to length 1. The score is Pearson's r with the weights. They
sum to 0, so the search needs only the sign of a dot product.

1. Rank by Wilcoxon's test the genes that pass `fdr` (our choice of limit) and `min_difference`. A
   direction with under four genes is filled with the next best.
2. For each n up to `max_size`, try every way to complete the top n genes to n up and n down.
   Beyond `max_candidates`, only the best-ranked genes are searched; the paper searched 765 billion.
3. Choose by fewest training errors, then smallest gap between sensitivity and specificity, then
   fewest genes, then lowest sum of ranks.
"""

import itertools
import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse, stats

from assayproc.signatures.model import Correlation
from assayproc.training.dataset import FitResult, Indices, ProgressCallback, SizeCurve, TrainingSet
from assayproc.training.options import BalancedOptions
from assayproc.training.t_test import compute_class_means
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask

_BATCH_SIZE = 4096
_MIN_GENES_PER_DIRECTION = 4  # genes, however few pass the filters


@dataclass(frozen=True, order=True)
class GeneSetCandidate:
    """A gene set. The lowest sorts best: the fields are the paper's tie-breaks, in order."""

    errors: int
    imbalance: int  # |sensitivity - specificity| x both class sizes, so that ties are exact
    size: int
    rank_sum: int
    genes: tuple[int, ...]  # indices into the ranking


def fit_model(
    dataset: TrainingSet,
    options: BalancedOptions,
    _rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> FitResult:
    """Search for the balanced gene set with the fewest training errors.

    Parameters
    ----------
    dataset
        Log2 expression and class labels.
    options
        Gene filters, and limits on the set size and the number of candidates.

    Returns
    -------
    FitResult
        A correlation model; a score of 0 or more is positive.
    """
    ranked, is_up, notes = _rank_genes(dataset, options)
    report_progress(f"{is_up.sum()} up and {(~is_up).sum()} down genes are kept.")
    depths = {}
    for size in range(1, min(options.max_size, int(is_up.sum()), int((~is_up).sum())) + 1):
        depths[size] = depth = find_max_depth(is_up, size, options.max_candidates)
        total_count = count_candidates(is_up, size, len(is_up))
        searched_count = count_candidates(is_up, size, depth)
        cap_note = f"; capped to the {searched_count:,} among the top {depth} genes each way"
        report_progress(
            f"{2 * size} genes: {total_count:,} "
            f"candidates{cap_note if searched_count < total_count else ''}."
        )
    search = GeneSetSearch(dataset.values[:, ranked], dataset.outcome, is_up)
    best_by_size, candidate_count = [], 0
    for size, depth in depths.items():
        best_by_size.append(search.find_best(size, depth))
        candidate_count += count_candidates(is_up, size, depth)
        report_progress(
            f"The best {2 * size} genes miss {best_by_size[-1].errors} of the training samples."
        )
        if not best_by_size[-1].errors:
            break  # a larger set could only tie, and ties go to the smaller set
    genes = np.array(min(best_by_size).genes)
    weights = search.compute_weights(genes[:, None])[:, 0]
    if not weights.any():
        raise InputError(
            "the selected genes rank equally in both classes, so no correlation separates them",
            "Keep more genes (--fdr, --min-difference), or use svm-rfe",
        )
    return FitResult(
        model=Correlation(weights=dataset.map_to_genes(ranked[genes], weights)),
        positive_at_cutoff=True,
        diagnostics={"candidates": candidate_count},
        notes=notes,
        size_curve=SizeCurve(
            "Training accuracy",
            [2 * best.size for best in best_by_size],
            [1 - best.errors / len(dataset.rows) for best in best_by_size],
            len(genes),
        ),
    )


def count_candidates(is_up: Mask, size: int, depth: int) -> int:
    """Count the candidates with `size` genes per direction among the top `depth` of each."""
    return math.prod(math.comb(len(pool), n) for pool, n in _list_free_genes(is_up, size, depth))


def find_max_depth(is_up: Mask, size: int, max_candidates: int) -> int:
    """Return the greatest search depth that gives at most `max_candidates` candidates."""
    depths = range(size, len(is_up) + 1)
    return depths[bisect(depths, max_candidates, key=partial(count_candidates, is_up, size)) - 1]


class GeneSetSearch:
    """Evaluates candidate gene sets. `values` has one column per ranked gene, best first."""

    def __init__(self, values: Floats, positive: Mask, is_up: Mask) -> None:
        self._positive, self._up = positive, is_up
        self._means = compute_class_means(values, positive)
        # Negative samples are negated, so that a product above 0 is a correct call.
        signed = (values - values.mean(axis=1, keepdims=True)).T * np.where(positive, 1, -1)
        self._signed = np.ascontiguousarray(signed, dtype=np.float32)

    def compute_weights(self, genes: Indices) -> Floats:
        """Return the candidates' weights. `genes` and the result have one column per candidate."""
        means = self._means.take(genes, axis=1)
        means -= means.mean(axis=1, keepdims=True)
        means /= np.sqrt(np.maximum(np.einsum("cgk,cgk->ck", means, means), 1e-24))[:, None]
        weights = means[0] - means[1]
        # Two genes in the same order in both classes give rounding noise, which is set to 0.
        return np.asarray(np.where(np.abs(weights) < 1e-9, 0, weights))

    def find_best(self, size: int, depth: int) -> GeneSetCandidate:
        """Return the best candidate with `size` genes per direction, to the given `depth`."""
        best = GeneSetCandidate(len(self._positive) + 1, 0, size, 0, ())
        hardest_samples = self._signed
        for genes in _iter_candidates(self._up, size, depth):
            weights = sparse.csr_array(
                (
                    self.compute_weights(genes).T.astype(np.float32, order="C").ravel(),
                    genes.T.ravel(),
                    np.arange(0, genes.size + 1, 2 * size),
                ),
                shape=(genes.shape[1], len(self._up)),
            )
            # Prune on the hardest samples first: few candidates then need the other samples.
            loses_ties = (genes.sum(axis=0) > best.rank_sum) & (best.imbalance == 0)
            remaining = np.flatnonzero(
                _count_errors(weights @ hardest_samples <= 0) + loses_ties <= best.errors
            )
            if not len(remaining):
                continue
            margins = weights[remaining] @ self._signed
            row, winner = self._select_best(margins <= 0, genes[:, remaining])
            if winner < best:
                best = winner
                hardest_samples = self._signed.take(
                    np.argsort(margins[row])[: 3 * best.errors + 32], 1
                )
        return best

    def _select_best(self, misclassified: Mask, genes: Indices) -> tuple[int, GeneSetCandidate]:
        errors = _count_errors(misclassified)
        false_negatives = _count_errors(misclassified & self._positive)
        imbalance = abs(
            false_negatives * (~self._positive).sum()
            - (errors - false_negatives) * self._positive.sum()
        )
        ranks = genes.sum(axis=0)
        row = int(np.lexsort((ranks, imbalance, errors))[0])
        chosen = tuple(sorted(genes[:, row].tolist()))
        return row, GeneSetCandidate(
            int(errors[row]), int(imbalance[row]), len(chosen) // 2, int(ranks[row]), chosen
        )


def _count_errors(misclassified: Mask) -> Indices:
    """Count True per row by a matrix product, which is faster than `count_nonzero` by axis."""
    return np.asarray(misclassified @ np.ones(misclassified.shape[1], np.float32), dtype=np.intp)


def _rank_genes(
    dataset: TrainingSet, options: BalancedOptions
) -> tuple[Indices, Mask, tuple[str, ...]]:
    """Rank the genes that pass the filters by FDR, then by fold change.

    Return their indices, a mask of those that are up in the positive class, and notes.
    """
    positive, negative = dataset.values[dataset.outcome], dataset.values[~dataset.outcome]
    log2_difference = positive.mean(axis=0) - negative.mean(axis=0)
    p = np.concatenate(
        [  # in slices, since ranking takes many times the memory of its input
            stats.mannwhitneyu(positive[:, part], negative[:, part], method="asymptotic").pvalue
            for part in (
                slice(first, first + 1000) for first in range(0, len(log2_difference), 1000)
            )
        ]
    )
    fdr = stats.false_discovery_control(np.nan_to_num(p, nan=1))
    order = np.lexsort((-np.abs(log2_difference), fdr))
    passes = (fdr < options.fdr) & (np.abs(log2_difference) > options.min_difference)
    notes = []
    for direction, sign in ("up", 1), ("down", -1):
        genes = order[sign * log2_difference[order] > 0]
        if not len(genes):
            raise InputError(
                f"no gene is {direction} in the positive class, and both directions are needed",
                "Give more genes, normalize the matrix, or use svm-rfe",
            )
        if (passing := int(passes[genes].sum())) < min(_MIN_GENES_PER_DIRECTION, len(genes)):
            passes[genes[~passes[genes]][: _MIN_GENES_PER_DIRECTION - passing]] = True
            notes.append(
                f"Of the {direction} genes, {passing} had FDR < {options.fdr:g} and a log2 "
                f"difference > {options.min_difference:g}, so the next best were searched too."
            )
    ranked = order[passes[order]]
    return ranked, log2_difference[ranked] > 0, tuple(notes)


def _list_free_genes(is_up: Mask, size: int, depth: int) -> list[tuple[list[int], int]]:
    """Return, per direction, the genes ranked below the fixed ones and how many to choose."""
    sides = [(np.flatnonzero(side), int(side[:size].sum())) for side in (is_up, ~is_up)]
    return [(genes[fixed:depth].tolist(), size - fixed) for genes, fixed in sides]


def _iter_candidates(is_up: Mask, size: int, depth: int) -> Iterator[Indices]:
    """Yield every candidate once, in batches with one column each, in constant memory."""
    free = _list_free_genes(is_up, size, depth)
    larger_pool, smaller_pool = sorted(free, key=lambda side: -math.comb(len(side[0]), side[1]))
    for outer in _iter_subsets(*larger_pool, _BATCH_SIZE):
        for inner in _iter_subsets(*smaller_pool, _BATCH_SIZE // len(outer)):
            genes = np.empty((2 * size, len(inner), len(outer)), dtype=np.intp)
            genes[:size] = np.arange(size)[:, None, None]
            genes[size : size + smaller_pool[1]] = inner.T[:, :, None]
            genes[size + smaller_pool[1] :] = outer.T[:, None, :]
            yield genes.reshape(2 * size, -1)


def _iter_subsets(pool: list[int], subset_size: int, batch_size: int) -> Iterator[Indices]:
    members = itertools.chain.from_iterable(itertools.combinations(pool, subset_size))
    for remaining in range(math.comb(len(pool), subset_size), 0, -batch_size):
        row_count = min(remaining, batch_size)
        yield np.fromiter(members, np.intp, row_count * subset_size).reshape(row_count, subset_size)
