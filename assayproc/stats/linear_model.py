"""One linear model for many genes, with moderated t statistics.

The moderation is that of Smyth (2004), Stat Appl Genet Mol Biol 3:3, sections 3 and 6.2.
"""

import math
from collections import defaultdict

import msgspec
import numpy as np
from numpy.typing import NDArray

from assayproc.stats.distributions import (
    compute_polygamma,
    compute_t_multipliers,
    compute_t_p_values,
)
from parsers.core.model import Floats, Mask

# The prior comes from the variance of the genes' log variances, which fewer genes do not show.
MIN_GENES_FOR_PRIOR = 10
_RANK_TOLERANCE = 1e-9
_ROUNDING_VARIANCE = 1e-24  # what rounding leaves of a perfect fit


class LinearFit(msgspec.Struct, frozen=True, kw_only=True):
    """Least-squares estimates. Two-dimensional arrays are coefficients x genes."""

    coefficients: Floats  # NaN where a gene's missing values leave it inestimable
    unscaled_variances: Floats  # times the residual variance: a coefficient's variance
    residual_variances: Floats
    residual_df: Floats


class VariancePrior(msgspec.Struct, frozen=True):
    variance: float
    df: float  # infinite if the genes' variances differ no more than by chance


class CoefficientTests(msgspec.Struct, frozen=True, kw_only=True):
    """Arrays are coefficients x genes. `low` and `high` are the 95% interval."""

    low: Floats
    high: Floats
    t: Floats
    p: Floats
    prior: VariancePrior | None  # None: ordinary t statistics


def group_columns_by_pattern(mask: Mask) -> list[NDArray[np.intp]]:
    """Return the indices of each set of equal columns of `mask`."""
    columns_by_pattern = defaultdict(list)
    for column, pattern in enumerate(np.packbits(mask, axis=0).T):
        columns_by_pattern[pattern.tobytes()].append(column)
    return [np.array(columns) for columns in columns_by_pattern.values()]


def fit_linear_model(values: Floats, design: Floats, coefficient_count: int) -> LinearFit:
    """Fit every gene by least squares, on the samples in which it has a value.

    Parameters
    ----------
    values
        Samples x genes. NaN marks a missing value.
    design
        Samples x terms, of full column rank.
    coefficient_count
        The number of trailing columns of `design` whose coefficients are returned.
    """
    basis, triangle = np.linalg.qr(design)
    contrasts = np.zeros((coefficient_count, design.shape[1]))
    trailing = slice(-coefficient_count, None)
    contrasts[:, trailing] = np.linalg.inv(triangle[trailing, trailing])
    is_missing = np.isnan(values)
    residuals = np.where(is_missing, 0, values)
    effects = basis.T @ residuals
    unscaled = np.repeat(np.square(contrasts).sum(axis=1, keepdims=True), values.shape[1], axis=1)
    incomplete = np.flatnonzero(is_missing.any(axis=0))
    df = np.full(values.shape[1], len(design) - design.shape[1], float)
    df[incomplete] -= is_missing[:, incomplete].sum(axis=0)
    for indices in group_columns_by_pattern(is_missing[:, incomplete]):
        # Deleting rows changes the orthonormal basis's cross product only in the directions that
        # those rows span, so a design with hundreds of pairs is factorized once.
        genes = incomplete[indices]
        _, singular_values, directions = np.linalg.svd(
            basis[is_missing[:, genes[0]]], full_matrices=False
        )
        remaining = 1 - singular_values**2
        is_unobserved = remaining < _RANK_TOLERANCE
        gains = np.where(is_unobserved, 0, 1 / np.maximum(remaining, _RANK_TOLERANCE)) - 1
        effects[:, genes] += directions.T @ (gains[:, None] * (directions @ effects[:, genes]))
        loadings = np.square(contrasts @ directions.T)
        is_inestimable = loadings[:, is_unobserved].sum(axis=1) > _RANK_TOLERANCE * loadings.sum(
            axis=1
        )
        is_inestimable &= loadings[:, is_unobserved].sum(axis=1) > _RANK_TOLERANCE**2
        unscaled[:, genes] += np.where(is_inestimable, np.nan, loadings @ gains)[:, None]
        df[genes] += is_unobserved.sum()
    residuals -= basis @ effects
    residuals[is_missing] = 0
    squares = np.einsum("ij,ij->j", residuals, residuals)
    return LinearFit(
        coefficients=np.where(np.isnan(unscaled), np.nan, contrasts @ effects),
        unscaled_variances=unscaled,
        residual_variances=squares / np.where(df > 0, df, np.nan),
        residual_df=df,
    )


def fit_variance_prior(variances: Floats, df: Floats) -> VariancePrior | None:
    """Match the moments of the log `variances` to a scaled F distribution.

    Returns None if fewer than MIN_GENES_FOR_PRIOR genes have residual degrees of freedom, or
    if most of them have no variance.
    """
    variances, half_df = variances[df > 0], df[df > 0] / 2
    if len(variances) < MIN_GENES_FOR_PRIOR:
        return None
    ordered = np.sort(variances)  # np.median would import numpy.ma
    median = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    if median < _ROUNDING_VARIANCE:
        return None
    variances = np.maximum(variances, 1e-5 * median)  # as in limma: 0 has no logarithm
    logs = np.log(variances) - compute_polygamma(0, half_df) + np.log(half_df)
    excess = float(logs.var(ddof=1) - compute_polygamma(1, half_df).mean())
    if excess <= 0:
        return VariancePrior(float(variances.mean()), math.inf)
    half_prior_df = _invert_trigamma(excess)
    log_variance = logs.mean() + compute_polygamma(0, half_prior_df) - math.log(half_prior_df)
    return VariancePrior(math.exp(log_variance), 2 * half_prior_df)


def compute_coefficient_tests(fit: LinearFit) -> CoefficientTests:
    """Test each coefficient against 0, with the gene's variance shrunk towards the prior.

    posterior variance = (prior df * prior variance + df * variance) / (prior df + df)
    """
    variances, df = fit.residual_variances, fit.residual_df
    if prior := fit_variance_prior(variances, df):
        own_share = df / (df + prior.df)
        variances = own_share * np.nan_to_num(variances) + (1 - own_share) * prior.variance
        df = np.minimum(df + prior.df, df.sum())
    variances = np.where(variances > _ROUNDING_VARIANCE, variances, np.nan)
    errors = np.sqrt(fit.unscaled_variances * variances)
    t, margins = fit.coefficients / errors, errors * compute_t_multipliers(df)
    return CoefficientTests(
        low=fit.coefficients - margins,
        high=fit.coefficients + margins,
        t=t,
        p=compute_t_p_values(t, df),
        prior=prior,
    )


def compute_false_discovery_rates(p_values: Floats) -> Floats:
    """Adjust `p_values` by Benjamini and Hochberg's method. A NaN is not counted as a test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    rates = np.full(len(p_values), np.nan)
    rates[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return rates


def _invert_trigamma(value: float) -> float:
    """Solve by Newton's method on 1 / trigamma, which is nearly linear (Smyth's appendix)."""
    x = 0.5 + 1 / value
    for _ in range(100):
        trigamma = float(compute_polygamma(1, x))
        step = trigamma * (1 - trigamma / value) / float(compute_polygamma(2, x))
        x += step
        if abs(step) < 1e-10 * x:
            break
    return x
