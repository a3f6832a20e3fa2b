"""Row-wise statistics whose result for one row is bit-identical whatever the other rows are.

Matrix products and `sum` choose their order of addition from the array's shape and layout, so
the sums here run from left to right. NaN marks an unmeasured gene and is skipped.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from parsers.core.model import Floats


def sum_rows(values: Floats) -> Floats:
    """Sum each row from left to right, skipping NaN."""
    if not values.shape[1]:
        return np.zeros(len(values))
    return np.where(np.isnan(values), 0.0, values).cumsum(axis=1)[:, -1]


def average_rows(values: Floats) -> Floats:
    """Return the mean of each row, skipping NaN. A row without values gives NaN."""
    with np.errstate(invalid="ignore"):
        means: Floats = sum_rows(values) / (~np.isnan(values)).sum(axis=1)
    return means


def correlate_rows(values: Floats, profile: ArrayLike) -> Floats:
    """Compute Pearson's r between each row and `profile`, over the row's measured genes.

    Parameters
    ----------
    values
        Samples x genes. NaN marks an unmeasured gene.
    profile
        One value per gene.

    Returns
    -------
    Floats
        One r per row, from -1 to 1. NaN if the row or the profile is constant.
    """
    masked_profile = np.where(np.isnan(values), np.nan, np.asarray(profile, dtype=np.float64))
    # Subtract the row maximum first, so that a constant row is exactly 0, not rounding noise.
    x, y = (
        array - np.fmax.reduce(array, axis=1, keepdims=True) for array in (values, masked_profile)
    )
    x, y = (array - average_rows(array)[:, None] for array in (x, y))
    with np.errstate(invalid="ignore", divide="ignore"):
        r: Floats = np.clip(sum_rows(x * y) / np.sqrt(sum_rows(x * x) * sum_rows(y * y)), -1, 1)
    return r


def compute_row_quantiles(values: Floats, probabilities: Sequence[float]) -> Floats:
    """Return the quantiles of each row, skipping NaN, as probabilities x samples.

    This is vectorized; numpy's `nanquantile` loops in Python.
    """
    if not values.shape[1]:
        return np.full((len(probabilities), len(values)), np.nan)
    ordered = np.sort(values, axis=1)
    positions = np.outer(probabilities, np.maximum(np.isfinite(values).sum(axis=1) - 1, 0))
    rows = np.arange(len(values))
    low, high = (ordered[rows, side(positions).astype(int)] for side in (np.floor, np.ceil))
    return np.asarray(low + (high - low) * (positions % 1), dtype=np.float64)


def compute_percent_ranks(values: Floats) -> Floats:
    """Rank the values within each row, as Excel's PERCENTRANK does.

        rank = (number of lower values) / (number of values - 1)

    Parameters
    ----------
    values
        Samples x genes. NaN marks an unmeasured gene.

    Returns
    -------
    Floats
        Ranks from 0 to 1. NaN for an unmeasured gene, and in a row with fewer than 2 values.
    """
    order = np.argsort(values, axis=1)  # NaN comes last
    ascending = np.take_along_axis(values, order, axis=1)
    # Tied values all take the lowest rank of the tie.
    is_first = ascending != np.roll(ascending, 1, axis=1)
    sorted_ranks = np.maximum.accumulate(is_first * np.arange(values.shape[1]), axis=1)
    lower_counts = np.take_along_axis(sorted_ranks, np.argsort(order, axis=1), axis=1)
    other_counts = (~np.isnan(values)).sum(axis=1, keepdims=True) - 1
    return np.where(
        np.isnan(values) | (other_counts < 1), np.nan, lower_counts / np.maximum(other_counts, 1)
    )
