"""Student's t, F and the polygamma functions in numpy alone.

Importing scipy.special takes longer than a whole comparison of 12 samples.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parsers.core.model import Floats

_MAX_ITERATIONS = 2000
_RECURRENCE_STEPS = 16  # raises the argument to where the asymptotic series is exact to 1e-13
_BERNOULLI_NUMBERS = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}


def compute_t_p_values(t: ArrayLike, df: ArrayLike) -> Floats:
    """Return the two-sided P value of each `t` on `df` degrees of freedom. NaN stays NaN."""
    return compute_f_p_values(np.asarray(t, float) ** 2, 1, df)


def compute_f_p_values(f: ArrayLike, numerator_df: float, denominator_df: ArrayLike) -> Floats:
    """Return the upper tail of the F distribution: the regularized incomplete beta function."""
    f, df = np.broadcast_arrays(np.asarray(f, float), np.asarray(denominator_df, float))
    p_values = np.full(f.shape, np.nan)
    is_valid = (f >= 0) & (df > 0)
    a, b = df[is_valid] / 2, numerator_df / 2
    with np.errstate(divide="ignore"):
        odds = f[is_valid] * b / a
        log_x, log_complement = -np.log1p(odds), -np.log1p(1 / odds)
    factor = np.exp(a * log_x + b * log_complement - _compute_log_beta(a, b))
    # The fraction converges quickly below the mean. Above it, I(x; a, b) = 1 - I(1 - x; b, a).
    is_direct = np.exp(log_x) < (a + 1) / (a + b + 2)
    first, second = np.where(is_direct, a, b), np.where(is_direct, b, a)
    x = np.exp(np.where(is_direct, log_x, log_complement))
    tail = factor / (first * _evaluate_beta_fraction(x, first, second))
    p_values[is_valid] = np.where(is_direct, tail, 1 - tail)
    return p_values


def compute_t_multipliers(df: ArrayLike) -> Floats:
    """Return the multiple of a standard error that gives a two-sided 95% interval."""
    distinct, indices = np.unique(np.asarray(df, float), return_inverse=True)
    if len(distinct) == 1 and distinct[0] > 0:  # no gene has missing values
        return np.full(indices.shape, _solve_t_quantiles(0.95, float(distinct[0])))
    return np.asarray(_solve_t_quantiles(0.95, np.where(distinct > 0, distinct, np.nan))[indices])


@cache
def compute_t_quantile(confidence: float, df: int) -> float:
    """Return Student's t for a two-sided interval at `confidence`, from 0.5 to below 1."""
    return float(_solve_t_quantiles(confidence, df))


def _solve_t_quantiles(confidence: float, df: Any) -> Any:
    """Apply Newton's method to log P against log t. `df` is an array or, far faster, one number."""
    log_scale = -_compute_log_beta(np.asarray(df / 2), 0.5) - np.log(df) / 2
    t = math.sqrt(-math.pi / 2 * math.log1p(-(confidence**2)))  # near the normal quantile
    for _ in range(_MAX_ITERATIONS):
        log_density = log_scale - (df + 1) / 2 * np.log1p(t * t / df)
        slope = df * _evaluate_beta_fraction(df / (df + t * t), df / 2, 0.5)  # -dlog P / dlog t
        step = (log_density + np.log(2 * t / (slope * (1 - confidence)))) / slope
        t = t * np.exp(step)
        if not np.any(abs(step) > 1e-7):
            break
    return t


def compute_polygamma(order: int, x: ArrayLike) -> Floats:
    """Return the digamma function (`order` 0) or its derivative of that order, for `x` above 0."""
    x = np.asarray(x, float)
    shifted = x + _RECURRENCE_STEPS
    series = np.log(shifted) if order == 0 else -math.factorial(order - 1) / shifted**order
    series -= math.factorial(order) / (2 * shifted ** (order + 1))
    for index, number in _BERNOULLI_NUMBERS.items():
        coefficient = number * math.factorial(index + order - 1) / math.factorial(index)
        series -= coefficient / shifted ** (index + order)
    terms = np.add.outer(x, np.arange(_RECURRENCE_STEPS)) ** -(order + 1.0)
    return np.asarray((-1) ** order * (series - math.factorial(order) * terms.sum(axis=-1)))


def _compute_log_beta(a: Floats, b: float) -> Floats:
    distinct, indices = np.unique(a, return_inverse=True)
    values = [math.lgamma(v) + math.lgamma(b) - math.lgamma(v + b) for v in distinct.tolist()]
    return np.asarray(np.array(values, float)[indices])


def _evaluate_beta_fraction(x: Any, a: Any, b: Any) -> Any:
    """Evaluate 1 + d1 / (1 + d2 / ...) of DLMF 8.17.22 by Lentz's method, for arrays or numbers."""
    value, upper, lower = 1.0, 1.0, 0.0
    is_converged = np.isnan(x)  # once is enough: rounding keeps later terms from 1
    for index in range(1, _MAX_ITERATIONS):
        m = index // 2
        numerator = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = numerator * x / ((a + index - 1) * (a + index))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if index % 2:
            is_converged |= abs(upper * lower - 1) < 1e-13
            if is_converged.all():
                break
    return value
