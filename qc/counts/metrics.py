"""Per-sample summaries of counts, shared by QC and normalization.

Each function reduces one row at a time, in an order that does not depend on the number
of rows, so a sample's value is bit-identical in any batch. NaN (a probe that the
sample's codeset lacks) is ignored.
"""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from parsers.core.model import Floats, Mask, ProbeKind, Probes

type NumericArray = NDArray[np.float64 | np.int64]

MIRNA_TOP_COUNT = 100
# The vendor's ladder in fM. Some files leave the concentration out of the name.
POSITIVE_CONCENTRATIONS_FM = {"A": 128.0, "B": 32.0, "C": 8.0, "D": 2.0, "E": 0.5, "F": 0.125}
_POSITIVE_CONTROL_NAME = re.compile(r"POS_([A-F])\b", re.IGNORECASE)
# The lowest background that a ratio divides by: below it, counting noise dominates the ratio.
MIN_BACKGROUND = 10.0
# A negative control above this multiple of the other negatives' limit is an outlier.
OUTLIER_RATIO = 3.0
_MIN_NEGATIVES_FOR_OUTLIER = 4
# With no negative controls, the median of at least this many probes estimates the background.
MIN_PROBES_FOR_ESTIMATE = 50
MAX_ESTIMATED_BACKGROUND = 100.0  # docs/reference/qc.md gives its basis


def select_columns(values: Floats, columns: Mask) -> Floats:
    """Return the masked `columns` of `values` in row-major order.

    `values[:, columns]` has another memory layout, which changes the order of summation.
    """
    return np.compress(columns, values, axis=1)


def divide_or_nan(numerator: NumericArray | float, denominator: NumericArray) -> Floats:
    """Divide elementwise, giving NaN without a warning where `denominator` is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan), dtype=np.float64)


def compute_row_sums(values: Floats) -> Floats:
    sums = values.sum(axis=1)  # nansum always copies the matrix, so it is only a fallback
    return np.asarray(np.nansum(values, axis=1) if np.isnan(sums).any() else sums)


def compute_row_means(values: Floats) -> Floats:
    return divide_or_nan(compute_row_sums(values), np.isfinite(values).sum(axis=1))


def compute_row_sds(values: Floats) -> Floats:
    """Return each row's sample standard deviation (n - 1), or NaN for fewer than 2 values."""
    squares = compute_row_sums((values - compute_row_means(values)[:, None]) ** 2)
    return np.sqrt(divide_or_nan(squares, np.isfinite(values).sum(axis=1) - 1))


def compute_row_geomeans(values: Floats) -> Floats:
    """Return each row's geometric mean. Values of 0 or less count as 1, as in nSolver."""
    return np.exp2(compute_row_means(np.log2(np.where(values <= 0, 1.0, values))))


def select_top_values(values: Floats, count: int) -> Floats:
    """Return the `count` highest values of each row, in descending order."""
    return -np.sort(-values, axis=1)[:, :count]


def compute_detection_limit(negatives: Floats) -> Floats:
    """Compute each sample's limit of detection: mean + 2 SD of its negative controls.

    Parameters
    ----------
    negatives : Floats
        Negative control counts, one row per sample.

    Returns
    -------
    Floats
        The limit in counts; NaN with fewer than two negative controls.
    """
    return compute_row_means(negatives) + 2 * compute_row_sds(negatives)


def compute_negative_limit(negatives: Floats) -> Floats:
    """Return the negatives' mean + 2 SD; the count itself for one negative, and NaN for none."""
    return np.fmax(compute_detection_limit(negatives), compute_row_means(negatives))


def compute_outlier_ratios(negatives: Floats) -> Floats:
    """Return each sample's highest negative over the limit of its others; NaN with too few."""
    if negatives.shape[1] < _MIN_NEGATIVES_FOR_OUTLIER:
        return np.full(len(negatives), np.nan)
    descending = select_top_values(negatives, negatives.shape[1])
    ratios = descending[:, 0] / np.maximum(
        compute_detection_limit(descending[:, 1:]), MIN_BACKGROUND
    )
    return np.where(np.isnan(descending[:, _MIN_NEGATIVES_FOR_OUTLIER - 1]), np.nan, ratios)


def compute_background(counts: Floats, probes: Probes) -> Floats:
    negatives = select_columns(counts, probes.get_kind_mask(ProbeKind.NEGATIVE))
    return compute_negative_background(negatives)


def compute_negative_background(negatives: Floats) -> Floats:
    """Return each sample's limit of detection, excluding an outlying highest negative."""
    background = compute_negative_limit(negatives)
    rows = compute_outlier_ratios(negatives) > OUTLIER_RATIO
    background[rows] = compute_detection_limit(
        select_top_values(negatives[rows], negatives.shape[1])[:, 1:]
    )
    return background


def fill_background(
    background: Floats, counts: Floats, probes: Probes, *, is_sequenced: bool = False
) -> Floats:
    """Return `background`, with an estimate for each sample that has no negative control.

    The estimate is capped, so that expressed genes stay detected. A sequenced background rises
    with depth, so it has no cap.
    """
    filled = background.copy()
    for row, values in _iter_rows_without_background(background, counts, probes):
        if len(values) < MIN_PROBES_FOR_ESTIMATE:
            filled[row] = MAX_ESTIMATED_BACKGROUND
        else:
            # Without RNA, the negatives' mean + 2 SD is about twice the median probe's count.
            estimate = 2 * values[(len(values) - 1) // 2]
            filled[row] = estimate if is_sequenced else min(estimate, MAX_ESTIMATED_BACKGROUND)
    if is_sequenced:
        return np.fmax(filled, estimate_baselines(background, counts, probes))
    return filled


def estimate_baselines(background: Floats, counts: Floats, probes: Probes) -> Floats:
    """Return twice the lower quartile of each sample whose `background` is NaN; NaN for others.

    It rises with sequencing depth, as the background does. A small panel uses the lower decile,
    because most of its genes may be expressed.
    """
    baselines = np.full(len(background), np.nan)
    for row, values in _iter_rows_without_background(background, counts, probes):
        if len(values):
            divisor = 4 if len(values) >= MIN_PROBES_FOR_ESTIMATE else 10
            baselines[row] = 2 * values[(len(values) - 1) // divisor]
    return baselines


def _iter_rows_without_background(
    background: Floats, counts: Floats, probes: Probes
) -> Iterator[tuple[int, Floats]]:
    """Yield each row index where `background` is NaN, with its analytes' sorted counts."""
    analytes = get_analyte_mask(probes)
    for row in np.flatnonzero(np.isnan(background)).tolist():
        yield row, np.sort(counts[row, analytes & np.isfinite(counts[row])])


def subtract_probe_corrections(counts: Floats, probes: Probes) -> Floats:
    """Subtract each miRNA probe's background, which is a fraction of POS_A, from `counts`."""
    pos_a = find_ladder_columns(probes).get("A") if any(probes.corrections) else None
    return counts if pos_a is None else counts - counts[:, [pos_a]] * np.array(probes.corrections)


def find_undetected(counts: Floats, probes: Probes, *, is_sequenced: bool) -> Mask:
    """True where a count is not above its sample's background."""
    background = fill_background(
        compute_background(counts, probes), counts, probes, is_sequenced=is_sequenced
    )
    return np.asarray(subtract_probe_corrections(counts, probes) <= background[:, None])


def find_within_negative_limit(counts: Floats, probes: Probes) -> Mask:
    """True where a raw count is not above the limit of all negatives, an outlier included.

    Stored QC metrics and bridges depend on this definition. Calls use `find_undetected`.
    """
    limit = compute_negative_limit(select_columns(counts, probes.get_kind_mask(ProbeKind.NEGATIVE)))
    return np.asarray(counts <= np.nan_to_num(limit)[:, None])


def find_ladder_columns(probes: Probes) -> dict[str, int]:
    """Return the column of each of POS_A to POS_F by letter; files list them in any order."""
    positives = np.flatnonzero(probes.get_kind_mask(ProbeKind.POSITIVE))
    matches = ((_POSITIVE_CONTROL_NAME.match(probes.names[i]), int(i)) for i in positives)
    return {match[1].upper(): i for match, i in matches if match}


def get_analyte_mask(probes: Probes) -> Mask:
    """Return the mask of target and housekeeping probes, which make up a normalized matrix."""
    return probes.get_kind_mask(ProbeKind.TARGET, ProbeKind.HOUSEKEEPING)
