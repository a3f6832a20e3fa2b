"""Replicate wells: one target of one sample on one plate."""

import math
from collections.abc import Iterable, Sequence

import msgspec

from parsers.core.model import InputFile, Well, WellRole

BLANK_ROLES: frozenset[WellRole] = frozenset({"ntc", "nrt", "negative"})


class PlateSample(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A row of qc.csv: a sample, a control or a standard."""

    name: str  # unique in the run
    original_name: str  # as the export or plate map has it; may be empty
    role: WellRole
    plates: tuple[str, ...]
    file: InputFile
    paired_files: tuple[InputFile, ...] = ()  # of the same instrument run
    date: str = ""
    # The samples whose own no-RT control this is; empty for one that is the whole plate's.
    control_for: tuple[str, ...] = ()

    @property
    def is_quantified(self) -> bool:
        """Whether it is a sample or a positive control, which get a dCt."""
        return self.role == "positive" or (self.role == "unknown" and bool(self.original_name))


class Replicates(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The wells of one sample, target and plate, with their mean Cq and SD."""

    sample: str
    target: str  # empty where nothing names it: such wells are not known to be replicates
    plate: str
    wells: tuple[Well, ...]  # all of them, as read
    used: tuple[str, ...]  # the wells that make the mean
    cqs: tuple[float, ...]  # their Cq
    mean: float | None
    sd: float | None
    later_than: float | None  # where no well amplified: the bound on the Cq
    undetected: tuple[str, ...]  # wells that did not amplify, `too_late` among them
    # Wells that the assay's declared rules changed.
    too_late: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    imputed: tuple[str, ...] = ()

    @property
    def changes(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """What each declared rule did, and to which wells."""
        return (
            ("later than max_cq", self.too_late),
            ("dropped as an outlier", self.dropped),
            ("imputed", self.imputed),
        )


def summarize_replicates(
    sample: str,
    target: str,
    wells: Sequence[Well],
    *,
    cycles: float,
    are_replicates: bool = True,
    max_cq: float | None = None,
    undetected_cq: float | None = None,
    outlier_sd: float | None = None,
) -> Replicates:
    """Compute the mean and SD of a group of wells' Cq values.

    Undetected wells are excluded from the mean, as in Applied Biosystems software, unless
    `undetected_cq` is set.

    Parameters
    ----------
    sample, target : str
        The group's names. Without a target, no mean is computed.
    wells : Sequence[Well]
        The group's wells, all on one plate.
    cycles : float
        The run's cycle count, which bounds the Cq of an undetected target.
    are_replicates : bool
        Whether the wells are known to be replicates. If not, no mean is computed.
    max_cq : float, optional
        A later Cq counts as undetected.
    undetected_cq : float, optional
        The Cq imputed for undetected wells, after outlier removal.
    outlier_sd : float, optional
        Outliers are dropped while the SD, in cycles, exceeds this.

    Returns
    -------
    Replicates
        The statistics, and the wells that each option changed.
    """
    limit = cycles if max_cq is None else min(cycles, max_cq)
    used, cqs, undetected, too_late = [], [], [], []
    for well in wells:
        if well.cq is None:
            if well.status in ("undetected", "censored"):
                undetected.append(well.well)
                if well.status == "censored" and well.stored_cq is not None:
                    limit = min(limit, well.stored_cq)
        elif max_cq is not None and well.cq > max_cq:
            undetected.append(well.well)
            too_late.append(well.well)
        else:
            used.append(well.well)
            cqs.append(well.cq)
    later_than = limit if undetected and not cqs else None
    dropped = _drop_outliers(used, cqs, outlier_sd) if target and outlier_sd is not None else []
    imputed = []
    if target and undetected_cq is not None:
        imputed = undetected
        used += imputed
        cqs += [undetected_cq] * len(imputed)
    mean, sd = compute_mean_and_sd(cqs) if are_replicates and target and cqs else (None, None)
    return Replicates(
        sample=sample,
        target=target,
        plate=wells[0].plate,
        wells=tuple(wells),
        used=tuple(used),
        cqs=tuple(cqs),
        mean=mean,
        sd=sd,
        later_than=later_than,
        undetected=tuple(undetected),
        too_late=tuple(too_late),
        dropped=tuple(dropped),
        imputed=tuple(imputed),
    )


def compute_mean(values: Iterable[float]) -> float:
    """Return `statistics.fmean(values)`, without that module's imports of fractions and decimal."""
    numbers = list(values)
    return math.fsum(numbers) / len(numbers)


def compute_mean_and_sd(values: Sequence[float]) -> tuple[float, float | None]:
    """Return the mean and sample SD (n - 1) of `values`; the SD is None for one value.

    Sums are exact, so the result does not depend on the order of the values.
    """
    n = len(values)
    mean = math.fsum(values) / n
    if n < 2:
        return mean, None
    return mean, math.sqrt(math.fsum([(value - mean) ** 2 for value in values]) / (n - 1))


def _drop_outliers(used: list[str], cqs: list[float], max_sd: float) -> list[str]:
    """Remove the well farthest from the mean until the SD is at most `max_sd`.

    More than half of the wells, and at least two, remain. Mutates `used` and `cqs`, and
    returns the removed wells.
    """
    dropped: list[str] = []
    min_well_count = max(2, len(cqs) // 2 + 1)
    while len(cqs) > min_well_count:
        mean, sd = compute_mean_and_sd(cqs)
        low, high = min(cqs), max(cqs)
        # Where both ends are equally far out, nothing says which one is wrong.
        if (sd or 0) <= max_sd or math.isclose(mean - low, high - mean):
            break
        index = cqs.index(low if mean - low > high - mean else high)
        del cqs[index]
        dropped.append(used.pop(index))
    return dropped
