"""dCt and its error, by Applied Biosystems' formulas.

With an efficiency of E percent, each Cq is first multiplied by log2(1 + E/100). For a target T and
k reference genes R in separate wells:

    dCt = mean(T) - mean over R of mean(R)        vR = mean over R of var(R)
    SD  = sqrt(var(T) + vR)                       SE = sqrt(var(T)/nT + vR/(nR/k))
    df  = nT + nR - 2, where nR counts the wells of all reference genes

In one well (multiplex), the difference is taken well by well: SE = SD/sqrt(n), and df = n - 1.
"""

import math
from collections.abc import Mapping, Sequence

import msgspec

from qc.qpcr.replicates import Replicates, compute_mean, compute_mean_and_sd

# By plate and target: log2 of the amplification factor; None where no valid curve gives it.
type EfficiencyGains = Mapping[tuple[str, str], float | None]


class ReferenceLevel(msgspec.Struct, frozen=True, gc=False):
    """The mean Cq of a sample's reference genes, as used for the targets on one plate."""

    mean: float
    variance: float | None
    gene_count: int
    wells: frozenset[tuple[str, str, str]]  # plate, well and gene
    by_well: Mapping[str, float]  # this plate's wells in which every one of them has a Cq


class PlateDelta(msgspec.Struct, frozen=True, gc=False):
    """The per-well dCt of one target of one sample on one plate."""

    plate: str
    values: Sequence[float]  # one dCt per well
    above: float | None  # the bound, where it was not detected
    level: ReferenceLevel | None  # None where each well has its own references
    unpaired: Sequence[str] = ()  # multiplex wells that are excluded for lack of a reference Cq


class DeltaCt(msgspec.Struct, frozen=True, gc=False):
    """The dCt of one target of one sample, pooled over its plates, with its error."""

    dct: float | None
    above: float | None
    sd: float | None = None
    se: float | None = None
    df: int = 0


def compute_plate_deltas(
    groups: Sequence[Replicates],
    references: Sequence[str],
    gains: EfficiencyGains,
    multiplex: Mapping[str, bool | None],
) -> dict[str, list[PlateDelta] | str]:
    """Compute one sample's per-well dCt for each target and plate.

    dCt = gain * Cq - the mean over reference genes of their gain * Cq, in cycles.

    Parameters
    ----------
    groups : Sequence[Replicates]
        The sample's replicate groups.
    references : Sequence[str]
        The reference genes.
    gains : EfficiencyGains
        log2 of the amplification factor, by plate and target; 1 where absent.
    multiplex : Mapping[str, bool or None]
        By plate, whether a target is paired with the references in its own well. None pairs
        them if every well of the target also holds all of the references.

    Returns
    -------
    dict[str, list[PlateDelta] or str]
        By target, one entry per plate, or the reason that no dCt can be computed.
    """
    # By gene, then by plate.
    reference_groups: dict[str, dict[str, Replicates]] = {gene: {} for gene in references}
    for group in groups:
        if group.target in reference_groups:
            reference_groups[group.target][group.plate] = group
    levels: dict[str, ReferenceLevel | str] = {}
    reference_wells: dict[str, set[str]] = {}  # by plate: the wells that hold every reference gene
    deltas: dict[str, list[PlateDelta] | str] = {}
    for group in groups:
        if not group.target or group.target in references:
            continue
        plate = group.plate
        if plate not in levels:
            levels[plate] = _compute_reference_level(plate, reference_groups, gains)
            reference_wells[plate] = set.intersection(
                *(
                    _get_well_names(groups_by_plate.get(plate))
                    for groups_by_plate in reference_groups.values()
                )
            )
        level, gain = levels[plate], gains.get((plate, group.target), 1.0)
        target_deltas = deltas.setdefault(group.target, [])
        if isinstance(level, str) or gain is None:
            deltas[group.target] = (
                level if isinstance(level, str) else _describe_missing_efficiency(group.target)
            )
        elif isinstance(target_deltas, list):
            has_references = [well.well in reference_wells[plate] for well in group.wells]
            # If multiplex is unset, pair only if every well also holds the references.
            paired = (
                all(has_references)
                if multiplex[plate] is None
                else multiplex[plate] and any(has_references)
            )
            target_deltas.append(_compute_plate_delta(group, level, gain, paired=bool(paired)))
    return deltas


def _get_well_names(group: Replicates | None) -> set[str]:
    return {well.well for well in group.wells} if group else set()


def pool_plate_deltas(
    plate_results: Sequence[PlateDelta], shifts: Mapping[str, float | None]
) -> DeltaCt:
    """Pool one target's wells from all plates as replicates, and compute the dCt's error.

    The SD, SE and degrees of freedom follow the formulas in the module docstring. They are
    omitted if the target is undetected, or if it or a reference gene in separate wells has
    only one Cq.

    Parameters
    ----------
    plate_results : Sequence[PlateDelta]
        The per-well dCt on each plate.
    shifts : Mapping[str, float or None]
        By plate, the cycles to subtract from its dCt values.

    Returns
    -------
    DeltaCt
        The mean dCt in cycles, and its lower bound if no plate detected the target.
    """
    values: list[float] = []
    bounds, levels, detected = [], [], False
    for plate_result in plate_results:
        shift = shifts.get(plate_result.plate)
        values += [value - shift for value in plate_result.values] if shift else plate_result.values
        if plate_result.above is not None:  # imputed wells have values, and are still undetected
            bounds.append(plate_result.above - (shift or 0))
        elif plate_result.values:
            detected = True
        if plate_result.level and plate_result.values:
            levels.append(plate_result.level)
    above = min(bounds) if bounds and not detected else None
    if not values:
        return DeltaCt(None, above)
    dct, sd = compute_mean_and_sd(values)
    if sd is None or above is not None:
        return DeltaCt(dct, above)
    n = len(values)
    if not levels:
        return DeltaCt(dct, None, sd, sd / math.sqrt(n), n - 1)
    variances = [level.variance for level in levels if level.variance is not None]
    if len(variances) < len(levels):
        return DeltaCt(dct, None)
    variance = sum(variances) / len(variances)
    reference_well_count = len(frozenset().union(*[level.wells for level in levels]))
    se = math.sqrt(sd**2 / n + variance * levels[0].gene_count / reference_well_count)
    return DeltaCt(dct, None, math.sqrt(sd**2 + variance), se, n + reference_well_count - 2)


def _compute_reference_level(
    plate: str, references: Mapping[str, Mapping[str, Replicates]], gains: EfficiencyGains
) -> ReferenceLevel | str:
    """Average the reference genes for `plate`, or return the reason that they cannot be."""
    means, variances, wells = [], [], set()
    cqs_by_well: dict[str, list[float]] = {}
    for gene, groups_by_plate in references.items():
        cqs = []
        # The same plate's wells share the target's run-to-run error, which then cancels.
        for group in (
            [groups_by_plate[plate]] if plate in groups_by_plate else groups_by_plate.values()
        ):
            if (gain := gains.get((group.plate, gene), 1.0)) is None:
                return _describe_missing_efficiency(gene)
            for well, cq in zip(group.used, group.cqs, strict=True):
                cqs.append(cq * gain)
                wells.add((group.plate, well, gene))
                if group.plate == plate:
                    cqs_by_well.setdefault(well, []).append(cq * gain)
        if not cqs:
            return f"reference gene {gene} has no Cq"
        mean, sd = compute_mean_and_sd(cqs)
        means.append(mean)
        if sd is not None:
            variances.append(sd**2)
    gene_count = len(references)
    return ReferenceLevel(
        compute_mean(means),
        compute_mean(variances) if len(variances) == gene_count else None,
        gene_count,
        frozenset(wells),
        {well: compute_mean(cqs) for well, cqs in cqs_by_well.items() if len(cqs) == gene_count},
    )


def _compute_plate_delta(
    group: Replicates, level: ReferenceLevel, gain: float, *, paired: bool
) -> PlateDelta:
    if not paired:
        above = None if group.later_than is None else group.later_than * gain - level.mean
        return PlateDelta(group.plate, [cq * gain - level.mean for cq in group.cqs], above, level)
    reference_cq_by_well = level.by_well
    wells = zip(group.used, group.cqs, strict=True)
    values = [
        cq * gain - reference_cq_by_well[well] for well, cq in wells if well in reference_cq_by_well
    ]
    # A well in which the reference gene failed too says nothing about the target.
    reference_cqs = [
        reference_cq_by_well[well] for well in group.undetected if well in reference_cq_by_well
    ]
    above = None
    if group.later_than is not None and reference_cqs:
        above = group.later_than * gain - compute_mean(reference_cqs)
    unpaired = [well for well in group.used or group.undetected if well not in reference_cq_by_well]
    return PlateDelta(group.plate, values, above, None, unpaired)


def _describe_missing_efficiency(target: str) -> str:
    return f"no standard curve within the limits gives the efficiency of {target}"
