"""Quantile normalization in log2, with ties handled as limma's normalizeQuantiles does."""

from copy import replace
from typing import Self

import numpy as np
from msgspec import structs

from assayproc.normalize.state import NormalizationState, Step, StepOutcome
from parsers.core.model import Floats
from qc.counts.metrics import get_analyte_mask, select_columns


def compute_quantile_target(log2: Floats) -> Floats:
    """Compute the target distribution: the mean of the sorted samples, rank by rank.

    Parameters
    ----------
    log2 : Floats
        log2 values, one row per sample. A row with NaN is interpolated to the full length.

    Returns
    -------
    Floats
        Ascending log2 values, one per column.
    """
    grid = np.linspace(0, 1, log2.shape[1])
    rows = [np.sort(row[np.isfinite(row)]) for row in log2]
    interpolated = [np.interp(grid, np.linspace(0, 1, len(row)), row) for row in rows if len(row)]
    return np.asarray(np.mean(interpolated, axis=0))


def normalize_quantiles(log2: Floats, target: Floats) -> Floats:
    """Replace each value with the target's value at its rank within its sample.

    Ties take their mean rank. Ranks are rescaled to the target's length, and interpolated
    linearly.

    Parameters
    ----------
    log2 : Floats
        log2 values, one row per sample. NaN stays NaN.
    target : Floats
        The ascending target distribution, in log2 units.

    Returns
    -------
    Floats
        The normalized log2 values.
    """
    normalized = np.full(log2.shape, np.nan)
    for row, normalized_row in zip(log2, normalized, strict=True):
        is_finite = np.isfinite(row)
        _, group, tie_counts = np.unique(row[is_finite], return_inverse=True, return_counts=True)
        ranks = np.cumsum(tie_counts) - (tie_counts + 1) / 2
        positions = ranks * ((len(target) - 1) / max(is_finite.sum() - 1, 1))
        normalized_row[is_finite] = np.interp(positions, np.arange(len(target)), target)[group]
    return normalized


class Quantile(Step, kw_only=True, frozen=True, tag="quantile"):
    """Give every sample's genes the same distribution of log2 values.

    Parameters
    ----------
    target : tuple[float, ...]
        The ascending target distribution in log2 units; fitted on the samples if empty.
    """

    target: tuple[float, ...] = ()
    reads_all_genes = True

    @property
    def requires_fit(self) -> bool:
        return not self.target

    def fit(self, state: NormalizationState) -> Self:
        if self.target:
            return self
        target = compute_quantile_target(select_columns(state.log2, get_analyte_mask(state.probes)))
        return structs.replace(self, target=tuple(target.tolist()))

    def apply(self, state: NormalizationState) -> StepOutcome:
        genes, log2 = get_analyte_mask(state.probes), state.log2.copy()
        log2[:, genes] = normalize_quantiles(select_columns(log2, genes), np.array(self.target))
        summary = f"Gave each sample one distribution, of median {np.median(self.target):.3g} log2."
        return StepOutcome(replace(state, linear=np.exp2(log2), compute_log2=lambda: log2), summary)
