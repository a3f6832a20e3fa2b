"""Variance components by restricted maximum likelihood (REML), for many analytes at once.

    value = mean of the stratum + a random effect of each factor + residual

The likelihood is that of the contrasts within each stratum (Patterson and Thompson 1971), and is
maximized by Fisher scoring with every variance at 0 or above (Harville 1977). In a balanced design
whose ANOVA estimates are all positive, the two are equal.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import chdtri

from assayproc.stats.linear_model import group_columns_by_pattern
from parsers.core.model import Floats, Mask

type IndexArray = NDArray[np.intp]

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 12
_TOLERANCE = 1e-8
_MIN_RESIDUAL_SHARE = 1e-9  # of the mean square. It keeps the covariance matrix invertible
_CHUNK_CELL_COUNT = 8_000_000


@dataclass(frozen=True, kw_only=True)
class VarianceComponents:
    """Arrays are analytes x components: the residual, each factor, and last the total."""

    variances: Floats  # NaN where the design cannot estimate it
    df: Floats  # Satterthwaite's; NaN for a variance of 0
    # False if the factor has one level in every stratum, so that the total lacks it. A factor
    # that varies and has no estimate is confounded with another component, and is in the total.
    is_varied: Mask
    counts: IndexArray  # by analyte: the number of values


@dataclass(frozen=True)
class _Blocks:
    """Independent blocks of contrasts of one size. Each array has an entry per block."""

    analytes: IndexArray
    multiplicities: Floats  # contrasts of equal variance are merged into their root sum of squares
    structures: Floats  # components x size x size: the covariance per unit of each variance
    contrasts: Floats

    def select(self, is_selected: Mask) -> _Blocks:
        rows = is_selected[self.analytes]
        return _Blocks(*(getattr(self, item.name)[rows] for item in fields(self)))


def fit_variance_components(
    values: Floats, factors: IndexArray, strata: Sequence[IndexArray]
) -> VarianceComponents:
    """Estimate variances that all `strata` share.

    Parameters
    ----------
    values
        Samples x analytes. NaN marks a missing value.
    factors
        Samples x factors: each sample's level. A nested factor needs levels that are unique
        across those of its parent. Effects are independent between strata.
    strata
        The rows of each specimen, which has its own mean.
    """
    chunk_indices = np.cumsum(_estimate_cell_counts(values, factors, strata)) // _CHUNK_CELL_COUNT
    starts = np.flatnonzero(np.diff(chunk_indices)) + 1
    chunks = [_fit_chunk(part, factors, strata) for part in np.split(values, starts, axis=1)]
    names = (item.name for item in fields(VarianceComponents))
    return VarianceComponents(**{n: np.concatenate([getattr(c, n) for c in chunks]) for n in names})


def compute_sd_intervals(variances: Floats, df: Floats) -> tuple[Floats, Floats]:
    """Return the 95% chi-squared interval of each SD. Below 1 df it has no meaning, and is NaN."""
    df = np.where(df > 1 - 1e-6, df, np.nan)
    return np.sqrt(variances * df / chdtri(df, 0.025)), np.sqrt(variances * df / chdtri(df, 0.975))


def _estimate_cell_counts(
    values: Floats, factors: IndexArray, strata: Sequence[IndexArray]
) -> IndexArray:
    """Return for each analyte the size of the arrays that its fit needs."""
    component_count = factors.shape[1] + 1
    cell_counts = np.full(values.shape[1], 2**component_count, np.intp)
    for rows in (rows for rows in strata if len(rows) > 1):
        counts = (~np.isnan(values[rows])).sum(axis=0)
        blocks = _decompose_design(tuple(map(tuple, factors[rows].tolist())))
        complete_size = sum(structures[0].size for _, structures in blocks)
        # A missing value may link all contrasts into one block.
        cell_counts += np.where(counts == len(rows), complete_size, counts**2)
    cell_counts *= component_count**2
    return cell_counts


def _fit_chunk(
    values: Floats, factors: IndexArray, strata: Sequence[IndexArray]
) -> VarianceComponents:
    analyte_count, component_count = values.shape[1], factors.shape[1] + 1
    blocks, counts = _build_blocks(values, factors, strata)
    gram = np.zeros((analyte_count, component_count, component_count))
    squares = np.zeros(analyte_count)
    for block in blocks:
        _add_rows(gram, block.analytes, _sum_products(block.structures, block.multiplicities))
        np.add.at(squares, block.analytes, np.square(block.contrasts).sum(axis=1))
    is_varied, is_fitted, is_estimable = _check_identifiability(gram)
    scales = squares / np.maximum(gram[:, 0, 0], 1)
    for block in blocks:
        block.contrasts[:] /= np.sqrt(np.where(scales > 0, scales, 1))[block.analytes, None]
    shares, information = _maximize_likelihood(blocks, is_fitted & (scales > 0)[:, None])
    is_positive = shares > 2 * _MIN_RESIDUAL_SHARE
    shares = np.where(is_positive, shares, 0)
    matrices, norms = _normalize_matrices(information, is_positive)
    weights = np.where(is_positive, 1 / norms, 0)
    covariances = 2 * np.linalg.inv(matrices) * weights[:, :, None] * weights[:, None, :]
    shares = np.column_stack([shares, shares.sum(axis=1)])
    errors = np.column_stack([np.diagonal(covariances, 0, 1, 2), covariances.sum(axis=(1, 2))])
    return VarianceComponents(
        variances=np.where(is_estimable, shares * scales[:, None], np.nan),
        df=2 * shares**2 / np.where(is_estimable & (errors > 0), errors, np.nan),
        is_varied=np.column_stack([is_varied, is_varied.all(axis=1)]),
        counts=counts,
    )


def _build_blocks(
    values: Floats, factors: IndexArray, strata: Sequence[IndexArray]
) -> tuple[list[_Blocks], IndexArray]:
    parts_by_size = defaultdict(list)
    counts = np.zeros(values.shape[1], np.intp)
    for rows in strata:
        is_measured = ~np.isnan(values[rows])
        for analytes in group_columns_by_pattern(is_measured):
            used = rows[is_measured[:, analytes[0]]]
            if len(used) < 2:
                continue
            counts[analytes] += len(used)
            # Subtracting a row makes the contrasts of equal values exactly 0.
            differences = values[np.ix_(used, analytes)] - values[used[0], analytes]
            for basis, structures in _decompose_design(tuple(map(tuple, factors[used].tolist()))):
                contrasts, size = differences.T @ basis, structures.shape[1]
                if size == 1:
                    contrasts = np.linalg.norm(contrasts, axis=1, keepdims=True)
                multiplicities = np.full(len(analytes), basis.shape[1] / size)
                repeated = np.broadcast_to(structures, (len(analytes), *structures.shape))
                parts_by_size[size].append((analytes, multiplicities, repeated, contrasts))
    blocks = [_Blocks(*map(np.concatenate, zip(*p, strict=True))) for p in parts_by_size.values()]
    return blocks, counts


@lru_cache(maxsize=32)
def _decompose_design(levels: tuple[tuple[int, ...], ...]) -> list[tuple[Floats, Floats]]:
    """Split a stratum's contrasts into blocks that are independent whatever the variances are.

    Returns each block's basis and covariance structures. A balanced design gives one scalar block
    for each line of its ANOVA table, so that no large matrix is inverted.
    """
    count = len(levels)
    columns = [np.arange(count), *np.array(levels, np.intp).T]
    covariances = np.array([np.equal.outer(column, column) for column in columns], float)
    basis = np.linalg.qr(np.ones((count, 1)), mode="complete")[0][:, 1:]
    # Irrational weights keep the eigenvalues of different ANOVA lines apart.
    mixture = np.tensordot(np.exp(np.arange(len(columns)) / 3), covariances, 1)
    basis = basis @ np.linalg.eigh(basis.T @ mixture @ basis)[1]
    structures = basis.T @ covariances @ basis
    structures[np.abs(structures) < _TOLERANCE] = 0
    is_linked, remaining = structures.any(axis=0), np.ones(count - 1, bool)
    members_by_key = defaultdict(list)
    while remaining.any():
        members = np.arange(count - 1) == remaining.argmax()
        while ((expanded := is_linked[members].any(axis=0) | members) != members).any():
            members = expanded
        remaining &= ~members
        indices = np.flatnonzero(members)
        scalars = tuple(structures[:, indices[0], indices[0]].round(9))
        members_by_key[scalars if len(indices) == 1 else int(indices[0])].append(indices)
    return [
        (basis[:, np.concatenate(group)], structures[:, group[0]][:, :, group[0]])
        for group in members_by_key.values()
    ]


def _add_rows(totals: Floats, indices: IndexArray, rows: Floats) -> None:
    """Add `rows` to `totals[indices]`. `np.add.at` is several times as fast in one dimension."""
    size = math.prod(totals.shape[1:])
    flat_indices = np.add.outer(indices * size, np.arange(size)).ravel()
    np.add.at(totals.reshape(-1, copy=False), flat_indices, rows.ravel())


def _sum_products(matrices: Floats, multiplicities: Floats) -> Floats:
    """Return the trace of the product of each pair of a block's `matrices`."""
    traces = np.einsum("ekij,elji->ekl", matrices, matrices)
    return np.asarray(multiplicities[:, None, None] * traces)


def _normalize_matrices(matrices: Floats, is_used: Mask) -> tuple[Floats, Floats]:
    """Scale to a unit diagonal, with the identity's rows for unused components."""
    norms = np.sqrt(np.where(is_used, np.diagonal(matrices, 0, -2, -1), 1))
    weights = is_used / norms
    scaled = matrices * weights[..., :, None] * weights[..., None, :]
    return np.where(np.eye(matrices.shape[-1], dtype=bool), 1 + 1e-13, scaled), norms


def _check_identifiability(gram: Floats) -> tuple[Mask, Mask, Mask]:
    """Return the components that vary, an independent set of them, and the estimable ones.

    `gram` holds the inner products of the covariance structures. The last mask includes the total.
    """
    distinct, first, indices = np.unique(
        gram.reshape(len(gram), -1).round(6), axis=0, return_index=True, return_inverse=True
    )
    gram = gram[first]
    is_varied = np.diagonal(gram, 0, 1, 2) > _TOLERANCE
    is_fitted = np.zeros((len(distinct), gram.shape[1]), bool)
    for component in range(gram.shape[1]):
        is_fitted[:, component] = is_varied[:, component]
        lowest = np.linalg.eigvalsh(_normalize_matrices(gram, is_fitted)[0])[:, 0]
        is_fitted[:, component] &= lowest > _TOLERANCE
    projections = np.linalg.pinv(gram, rtol=1e-11, hermitian=True) @ gram
    is_separate = np.diagonal(projections, 0, 1, 2) > 1 - 1e-6
    has_total = (np.abs(np.matvec(projections, is_varied * 1.0) - is_varied) < 1e-6).all(axis=1)
    is_estimable = np.column_stack([is_separate, has_total & is_varied[:, 0]])
    return is_varied[indices], is_fitted[indices], is_estimable[indices]


def _evaluate_likelihood(
    blocks: Sequence[_Blocks], shares: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return -2 log likelihood, and the matrix and right side of the scoring equations."""
    deviances, targets = np.zeros(len(shares)), np.zeros(shares.shape)
    information = np.zeros((*shares.shape, shares.shape[1]))
    for block in blocks:
        covariances = np.einsum("ek,ekij->eij", shares[block.analytes], block.structures)
        inverses = np.linalg.inv(covariances)
        weighted = np.matvec(inverses, block.contrasts)
        log_determinants = block.multiplicities * np.linalg.slogdet(covariances)[1]
        np.add.at(
            deviances, block.analytes, log_determinants + np.vecdot(weighted, block.contrasts)
        )
        forms = np.vecdot(np.matvec(block.structures, weighted[:, None]), weighted[:, None])
        _add_rows(targets, block.analytes, forms)
        products = _sum_products(inverses[:, None] @ block.structures, block.multiplicities)
        _add_rows(information, block.analytes, products)
    return deviances, information, targets


def _solve_nonnegative(information: Floats, targets: Floats, is_fitted: Mask) -> Floats:
    """Solve the scoring equations for every subset of components, and take the best valid one."""
    subsets = np.array(list(product((False, True), repeat=targets.shape[1])))
    is_free = subsets & is_fitted[:, None]
    right_sides = (targets - _MIN_RESIDUAL_SHARE * information[:, 0])[:, None] * is_free
    matrices, norms = _normalize_matrices(information[:, None], is_free)
    solutions = np.linalg.solve(matrices, (right_sides / norms)[..., None])[..., 0] / norms
    gains = np.where((solutions >= 0).all(axis=2), np.vecdot(solutions, right_sides), -np.inf)
    shares = solutions[np.arange(len(targets)), gains.argmax(axis=1)]
    shares[:, 0] += _MIN_RESIDUAL_SHARE
    return np.asarray(shares)


def _maximize_likelihood(blocks: Sequence[_Blocks], is_fitted: Mask) -> tuple[Floats, Floats]:
    """Return the variances as shares of the mean square, and the information matrices."""
    shares = is_fitted / np.maximum(is_fitted.sum(axis=1, keepdims=True), 1)
    is_active = is_fitted[:, 0].copy()
    blocks = [block.select(is_active) for block in blocks]
    deviances, information, targets = _evaluate_likelihood(blocks, shares)
    for _ in range(_MAX_ITERATIONS):
        steps = np.zeros(shares.shape)
        solutions = _solve_nonnegative(
            information[is_active], targets[is_active], is_fitted[is_active]
        )
        steps[is_active] = solutions - shares[is_active]
        is_active &= (np.abs(steps) > _TOLERANCE * shares + 1e-13).any(axis=1)
        if not is_active.any():
            break
        is_pending = is_active.copy()
        for _ in range(_MAX_HALVINGS):
            trial = _evaluate_likelihood([b.select(is_pending) for b in blocks], shares + steps)
            is_accepted = is_pending & (trial[0] <= deviances + 1e-13 * np.abs(deviances))
            shares[is_accepted] += steps[is_accepted]
            for current, new in zip((deviances, information, targets), trial, strict=True):
                current[is_accepted] = new[is_accepted]
            is_pending &= ~is_accepted
            if not is_pending.any():
                break
            steps /= 2
        is_active &= ~is_pending
    return shares, information
