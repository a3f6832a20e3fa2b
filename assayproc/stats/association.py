"""The association of an outcome with the batches in which its samples were measured."""

from collections.abc import Hashable, Iterable

import msgspec
import numpy as np

from assayproc.stats.distributions import compute_f_p_values

BATCH_COLUMNS = tuple(
    name + suffix
    for name in ("cartridge", "plate", "lot", "batch", "run", "site")
    for suffix in ("", "_id", "_name", "_number", "_no")
)
_MAX_P_VALUE = 0.01
_MIN_CRAMERS_V = 0.3  # Cohen's medium effect size


class Confounding(msgspec.Struct, frozen=True):
    cramers_v: float
    p_value: float  # of a one-way analysis of variance
    batch_count: int
    mixed_batches: list[str]  # those with more than one outcome; none if it is complete


def detect_confounding(observations: Iterable[tuple[Hashable, str, float]]) -> Confounding | None:
    """Return the association of outcome and batch, if it is both strong and significant.

    An observation is a subject, its batch and its outcome. Equal observations are replicates, and
    count once.
    """
    outcomes_by_batch: dict[str, list[float]] = {}
    for _, batch, outcome in dict.fromkeys(observations):
        outcomes_by_batch.setdefault(batch, []).append(outcome)
    outcomes = [outcome for values in outcomes_by_batch.values() for outcome in values]
    count, batch_count = len(outcomes), len(outcomes_by_batch)
    if not 1 < batch_count < count or len(set(outcomes)) < 2:
        return None
    mixed = {batch: values for batch, values in outcomes_by_batch.items() if len(set(values)) > 1}
    if not mixed:
        return Confounding(1.0, 0.0, batch_count, [])
    total = float(np.var(outcomes, dtype=float)) * count
    within = sum(float(np.var(values, dtype=float)) * len(values) for values in mixed.values())
    between = max(total - within, 0)
    f = between / (batch_count - 1) / (within / (count - batch_count))
    p_value = float(compute_f_p_values(f, batch_count - 1, count - batch_count))
    cramers_v = (between / total) ** 0.5
    is_confounded = p_value < _MAX_P_VALUE and cramers_v >= _MIN_CRAMERS_V
    return Confounding(cramers_v, p_value, batch_count, list(mixed)) if is_confounded else None
