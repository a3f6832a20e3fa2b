"""Per-probe factors that bring one reagent lot onto another's scale, from specimens run on both.

`ratios` is the published method (Kossenkov 2019; nanostringr's refMethod): the mean log2
difference. With few specimens one odd pair can make agreement worse, so the default, `shrunk`,
is the posterior mean under

    difference[s, g] ~ Normal(factor[g], counting variance[s, g] + noise[s])
    factor[g] ~ Normal(0, spread)

where each specimen's noise and the spread are estimated from all probes together.
"""

from typing import Literal

import msgspec
import numpy as np

from parsers.core.model import Floats, Mask
from parsers.core.serialization import Record

type BridgeMethod = Literal["shrunk", "ratios"]

_ITERATION_COUNT = 10
_INITIAL_NOISE_VARIANCE = 0.06  # an SD of 0.25 log2; not re-estimated with one specimen
_MIN_NOISE_VARIANCE = 0.005  # so that no single specimen takes all the weight
_MAX_FOLDS = 50


class LotSettings(Record, kw_only=True, frozen=True):
    """An assay's [lots] table."""

    method: BridgeMethod = "shrunk"


class BridgePairs(msgspec.Struct, frozen=True):
    """Paired measurements on two lots: one row per bridge specimen, one column per gene."""

    differences: Floats  # log2, base lot minus new lot; NaN where either lacks the gene
    variances: Floats  # of each difference, from counting alone

    def drop_row(self, row: int) -> BridgePairs:
        return BridgePairs(np.delete(self.differences, row, 0), np.delete(self.variances, row, 0))


def compute_counting_variance(counts: Floats) -> Floats:
    """Return the Poisson variance of log2(count): 1 / (max(count, 1) * ln(2)²)."""
    return np.asarray(1 / (np.maximum(counts, 1) * np.log(2) ** 2))


def fit_lot_factors(pairs: BridgePairs, method: BridgeMethod) -> Floats:
    """Estimate the per-gene factors that bring a new lot onto the base lot's scale.

    Parameters
    ----------
    pairs : BridgePairs
        The log2 differences (base lot minus new lot) and their counting variances.
    method : {"shrunk", "ratios"}
        `ratios` takes each gene's mean difference. `shrunk` takes the posterior mean under
        the model in the module docstring.

    Returns
    -------
    Floats
        The value to add to each gene's log2 value on the new lot; NaN where no pair has the
        gene.
    """
    is_measured = np.isfinite(pairs.differences)
    has_pair = is_measured.any(axis=0)
    factors = np.full(is_measured.shape[1], np.nan)
    if method == "ratios":
        factors[has_pair] = np.nanmean(pairs.differences[:, has_pair], axis=0)
    elif has_pair.any():
        factors[has_pair] = _estimate_posterior_mean(
            np.where(is_measured, pairs.differences, 0)[:, has_pair],
            np.where(is_measured, pairs.variances, 0)[:, has_pair],
            is_measured[:, has_pair],
        )
    return factors


def cross_validate_factors(pairs: BridgePairs, method: BridgeMethod) -> tuple[float, float | None]:
    """Measure the disagreement between lots before and after leave-one-out correction.

    Each held-out specimen is corrected with factors fitted on the others. At most 50 evenly
    spaced specimens are held out.

    Parameters
    ----------
    pairs : BridgePairs
        The bridge specimens' differences.
    method : {"shrunk", "ratios"}
        How the factors are fitted.

    Returns
    -------
    before, after : float, float or None
        The mean absolute log2 difference. `after` is None with only one specimen.
    """
    absolute_differences = np.abs(pairs.differences)
    if len(absolute_differences) < 2:
        return float(np.nanmean(absolute_differences)), None
    rows = np.unique(np.linspace(0, len(absolute_differences) - 1, _MAX_FOLDS).astype(int)).tolist()
    factors = np.nan_to_num([fit_lot_factors(pairs.drop_row(row), method) for row in rows])
    residuals = np.abs(pairs.differences[rows] - factors)
    return float(np.nanmean(absolute_differences[rows])), float(np.nanmean(residuals))


def _estimate_posterior_mean(differences: Floats, variances: Floats, is_measured: Mask) -> Floats:
    """Shrink each gene's weighted mean difference toward 0, by empirical Bayes.

    The prior variance and each specimen's noise variance are re-estimated iteratively.
    """
    noise = np.full((len(differences), 1), _INITIAL_NOISE_VARIANCE)
    for _ in range(_ITERATION_COUNT):
        weights = is_measured / (variances + noise)
        mean_variance = 1 / weights.sum(axis=0)
        mean = (weights * differences).sum(axis=0) * mean_variance
        # Well-counted probes say most about the spread of the true factors.
        prior_variance = max(
            np.average(mean**2 - mean_variance, weights=(mean_variance + 0.1) ** -2), 0.001
        )
        shrinkage = prior_variance / (prior_variance + mean_variance)
        if len(differences) == 1:
            break
        excess_variance = (
            (differences - shrinkage * mean) ** 2 + shrinkage * mean_variance - variances
        )
        weight_total = np.maximum((weights**2).sum(axis=1, keepdims=True), 1e-12)
        noise = np.maximum(
            (weights**2 * excess_variance).sum(axis=1, keepdims=True) / weight_total, 0
        )
        noise += _MIN_NOISE_VARIANCE
    return np.asarray(shrinkage * mean)
