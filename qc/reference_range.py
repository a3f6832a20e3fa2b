"""The distance of a sample from the patients that a reference was fitted on."""

from collections.abc import Mapping

import numpy as np

from parsers.core.model import Floats, Matrix
from parsers.core.serialization import Record
from qc.counts.metrics import compute_row_means
from qc.rules import Rule

OUT_OF_RANGE_NOTE = "far outside the reference's range"  # in the note of a score
REFERENCE_RANGE_RULE = Rule(
    name="reference_range",
    metric="reference_distance",
    label="distance from the reference's patients (root mean square of z-scores)",
    max=3,
    level="warn",
    source="assayproc's own: the reference's patients average 1",
    cause="another kind of specimen, or another protocol, than the reference was fitted on",
    action="Check the specimen's type and the reagent lot",
)
# A gene that hardly varies among the patients would turn counting noise into a huge z-score.
_MIN_SD = 0.25


class ReferenceBaseline(Record, frozen=True):
    """The count, mean and SD of one quantity among a reference's patients."""

    n: int
    mean: float
    sd: float


def fit_baselines(
    names: tuple[str, ...], values: Floats, min_count: int
) -> dict[str, ReferenceBaseline]:
    """Return the baseline of each column of `values` with `min_count` (and 2) finite values."""
    counts = np.isfinite(values).sum(axis=0)
    columns = np.flatnonzero(counts >= max(min_count, 2))
    means = np.nanmean(values[:, columns], axis=0)
    sds = np.nanstd(values[:, columns], axis=0, ddof=1)
    rows = zip(columns, means.tolist(), sds.tolist(), strict=True)
    return {names[i]: ReferenceBaseline(int(counts[i]), mean, sd) for i, mean, sd in rows}


def compute_reference_distances(log2: Matrix, genes: Mapping[str, ReferenceBaseline]) -> Floats:
    """Compute each sample's root mean square z-score against the reference's patients.

    For each gene, z = (value - mean) / max(SD, 0.25). Genes without a value or a baseline
    are ignored.

    Parameters
    ----------
    log2 : Matrix
        Expression in log2 units.
    genes : Mapping[str, ReferenceBaseline]
        The patients' mean and SD of each gene, in log2 units.

    Returns
    -------
    Floats
        One unitless distance per sample.
    """
    missing_baseline = ReferenceBaseline(0, np.nan, np.nan)
    gene_baselines = [genes.get(gene, missing_baseline) for gene in log2.genes]
    means = np.array([baseline.mean for baseline in gene_baselines])
    sds = np.array([baseline.sd for baseline in gene_baselines])
    z = (np.ascontiguousarray(log2.values) - means) / np.maximum(sds, _MIN_SD)
    return np.sqrt(compute_row_means(z**2))
