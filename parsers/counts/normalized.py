"""Detection of normalized counts that were rounded to whole numbers.

Scaling gives a set of probes the same geometric mean or total in every sample. Rounding changes
that level by a known amount, which is far less than raw counts differ by.
"""

import math
from collections.abc import Iterator

import numpy as np

from parsers.core.model import Floats, ProbeKind, Probes

_MAX_CHANCE = 1e-6  # that raw counts give levels as equal as those observed
_MAX_COMPARED_SAMPLES = 24  # more add cost, and no evidence that is needed
_MAX_DROPPED_PROBES = 10
_TOLERANCE_SDS = 4
_ROUNDING_SD = 12**-0.5  # of a uniform error from -0.5 to 0.5
_TOP_PROBE_COUNT = 100  # nSolver's default for miRNA panels
_CPM_TOTAL = 1e6


def find_equalized_level(counts: Floats, probes: Probes) -> str:
    """Describe the level that scaling made equal across the rows of `counts`, or return ""."""
    # A sample that occurs twice is no further evidence.
    counts = np.array(list({row.tobytes(): row for row in counts[:_MAX_COMPARED_SAMPLES]}.values()))
    if len(counts) < 2:
        return ""
    analytes = counts[:, probes.get_kind_mask(ProbeKind.TARGET, ProbeKind.HOUSEKEEPING)]
    controls = {"housekeepers": ProbeKind.HOUSEKEEPING, "positive controls": ProbeKind.POSITIVE}
    for label, kind in controls.items():
        values = counts[:, probes.get_kind_mask(kind)]
        if any(_has_equal_geomeans(*subset) for subset in _iter_subsets(values)):
            return f"geometric mean of its {label}"
    if analytes.shape[1] > _TOP_PROBE_COUNT:
        top_of_run = analytes[:, np.argsort(analytes.sum(axis=0))[-_TOP_PROBE_COUNT:]]
        top_of_sample = np.partition(analytes, -_TOP_PROBE_COUNT)[:, -_TOP_PROBE_COUNT:]
        if _has_equal_geomeans(top_of_run) or _has_equal_geomeans(np.sort(top_of_sample)):
            return f"geometric mean of its {_TOP_PROBE_COUNT} highest probes"
    totals = (counts, analytes)
    # Downsampling to one depth gives exactly equal totals, and rounding does not.
    is_downsampled = any(np.ptp(values.sum(axis=1)) == 0 for values in totals)
    return "total" if not is_downsampled and any(map(_has_equal_totals, totals)) else ""


def _iter_subsets(values: Floats) -> Iterator[tuple[Floats, int]]:
    """Yield ever fewer columns of `values`, each with the number of subsets of that size.

    Users leave unstable probes out of a normalization. Each step drops the column without which
    the geometric means are most equal.
    """
    column_count = values.shape[1]
    for dropped_count in range(min(column_count - 1, _MAX_DROPPED_PROBES + 1)):
        yield values, math.comb(column_count, dropped_count)
        logs = np.log(np.maximum(values, 1))
        variances = (logs.sum(axis=1, keepdims=True) - logs).var(axis=0)
        values = np.delete(values, variances.argmin(), axis=1)


def _has_equal_geomeans(values: Floats, trial_count: int = 1) -> bool:
    values = values[values.min(axis=1) > 1]  # 0 and 1 may be a floor, which was not scaled
    logs = np.log(values)
    levels = logs.sum(axis=1)
    if len(levels) < 2 or np.ptp(levels) < 1e-9:  # typed values; rounding leaves a difference
        return False
    tolerances = np.minimum(
        _TOLERANCE_SDS * _ROUNDING_SD * np.sqrt((values**-2).sum(axis=1)),
        np.log(values / (values - 0.5)).sum(axis=1),
    )
    return trial_count * _compute_chance(levels, tolerances, logs) < _MAX_CHANCE


def _has_equal_totals(values: Floats) -> bool:
    totals = values.sum(axis=1)
    if np.ptp(totals) > values.shape[1]:  # more than any rounding
        return False
    # Equal counts have one rounding error, so it adds up linearly among them.
    repeat_counts = (np.unique(row, return_counts=True)[1] for row in values)
    tolerances = _TOLERANCE_SDS * _ROUNDING_SD * np.array(list(map(np.linalg.norm, repeat_counts)))
    is_cpm = (abs(totals - _CPM_TOTAL) <= tolerances).all()
    # Random thinning to another depth leaves the totals a Poisson variance.
    max_variance = math.inf if is_cpm else float(totals.mean())
    return _compute_chance(totals, tolerances, values, max_variance) < _MAX_CHANCE


def _compute_chance(
    levels: Floats, tolerances: Floats, terms: Floats, max_variance: float = math.inf
) -> float:
    """Return the chance that raw counts give `levels`, the row sums of `terms`, so small a range.

    It is 1 unless one value is within `tolerances` of all `levels`. The columns are assumed to be
    independent. Raw counts also vary together, with the amount of RNA, so this overestimates it.
    """
    if (levels - tolerances).max() > (levels + tolerances).min():
        return 1.0
    variance = min(terms.var(axis=0, ddof=1).sum(), max_variance)
    # Whole numbers can coincide, so a range far below the rounding error is no further evidence.
    width = max(np.ptp(levels), tolerances.min() / _TOLERANCE_SDS)
    # An interval's probability is at most its width times the normal density's maximum.
    return float(len(levels) * (width / math.sqrt(math.tau * variance)) ** (len(levels) - 1))
