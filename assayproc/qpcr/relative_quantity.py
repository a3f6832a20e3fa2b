"""ddCt and RQ against one or more calibrator samples, and the rows of ddct.csv.

    ddCt = dCt(sample) - mean dCt(calibrators)        RQ = 2^-ddCt, within 2^-(ddCt +- t SE)

As in Applied Biosystems' software, the calibrators' own error is not carried into other samples.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from assayproc.qpcr.baselines import CalibratorBaseline, TargetQuantity
from assayproc.qpcr.model import DdctRow
from assayproc.stats.distributions import compute_t_quantile
from parsers.core.message_format import format_truncated_list
from qc.qpcr.replicates import Replicates, compute_mean_and_sd

_WELL_STATUS_NOTES = {
    "failed": "rejected by the instrument",
    "omitted": "omitted",
    "missing": "not exported",
}


def compute_rq_interval(ddct: float, margin: float) -> tuple[float, float]:
    """Return the lower and upper RQ for `ddct` ± `margin`, both in cycles."""
    # Two wells far apart give a t SE that no float can hold as a power of 2.
    return 2.0 ** -(ddct + margin), 2.0 ** min(margin - ddct, 1023)


def iter_ddct_rows(
    groups: Sequence[Replicates],
    quantities: Mapping[str, TargetQuantity],
    reasons: Mapping[str, str],
    baseline: CalibratorBaseline | None,
    group_name: str,
) -> Iterator[DdctRow]:
    """Yield one sample's rows of ddct.csv, one per target.

    ddCt = dCt - the calibrator's dCt, in cycles, after inter-run calibration. RQ = 2^-ddCt,
    and its interval is 2^-(ddCt ± t * SE), with the SE of the sample's dCt.

    Parameters
    ----------
    groups : Sequence[Replicates]
        The sample's replicate groups.
    quantities : Mapping[str, TargetQuantity]
        Its dCt, by target.
    reasons : Mapping[str, str]
        By target, the reason that it has no quantity.
    baseline : CalibratorBaseline or None
        The calibrator. Without one, there is no ddCt or RQ.
    group_name : str
        The sample's biological group.
    """
    by_target = defaultdict(list)
    for group in groups:
        if group.target:
            by_target[group.target].append(group)
    for target, target_groups in by_target.items():
        n, mean, sd = len(target_groups[0].cqs), target_groups[0].mean, target_groups[0].sd
        if len(target_groups) > 1 and (cqs := [cq for group in target_groups for cq in group.cqs]):
            n, (mean, sd) = len(cqs), compute_mean_and_sd(cqs)
        notes = [note for group in target_groups for note in describe_well_changes(group)]
        if (quantity := quantities.get(target)) is None:
            note = "; ".join(filter(None, (reasons.get(target), *notes)))
            yield DdctRow(target_groups[0].sample, target, n, mean, sd, note=note, group=group_name)
            continue
        if quantity.unpaired:
            notes.append(f"no reference Cq in the well: {' '.join(quantity.unpaired)}")
        measured, calibrated = quantity.measured, quantity.calibrated
        ddct = rq = rq_min = rq_max = None
        if baseline and calibrated.dct is not None:
            is_on_other_plate = any(group.plate not in baseline.plates for group in target_groups)
            base_dct, is_base_shifted = baseline.levels.get(target, (None, False))
            if base_dct is None:
                names = format_truncated_list(baseline.list_calibrators_without(target))
                notes.append(f"no RQ: the calibrator {names} has no dCt for it")
            elif (
                is_on_other_plate
                and baseline.is_inter_run_calibrated
                and not (quantity.is_shifted and is_base_shifted)
            ):
                notes.append("no RQ: its plate is not calibrated with the calibrator's")
            else:
                ddct = calibrated.dct - base_dct
                rq = 2.0**-ddct
                if calibrated.se is not None:
                    margin = compute_t_quantile(baseline.confidence, calibrated.df) * calibrated.se
                    rq_min, rq_max = compute_rq_interval(ddct, margin)
        yield DdctRow(
            sample=target_groups[0].sample,
            target=target,
            n=n,
            ct_mean=mean,
            ct_sd=sd,
            dct=measured.dct,
            ddct=ddct,
            rq=rq,
            rq_min=rq_min,
            rq_max=rq_max,
            dct_sd=calibrated.sd,
            dct_se=calibrated.se,
            dct_above=measured.above,
            plate_shift=_compute_plate_shift(quantity),
            note="; ".join(notes),
            group=group_name,
        )


def _compute_plate_shift(quantity: TargetQuantity) -> float | None:
    if quantity.is_shifted:
        before, after = quantity.measured, quantity.calibrated
        for old, new in ((before.dct, after.dct), (before.above, after.above)):
            if old is not None and new is not None:
                return old - new
    return None


def describe_well_changes(group: Replicates) -> list[str]:
    if len(group.used) == len(group.wells) and not group.imputed:
        return []
    notes = []
    if group.later_than is not None:
        notes.append(f"undetected by cycle {group.later_than:g}")
    elif group.undetected:
        notes.append(f"undetected: {' '.join(group.undetected)}")
    for status, label in _WELL_STATUS_NOTES.items():
        if wells := [well.well for well in group.wells if well.status == status]:
            notes.append(f"{label}: {' '.join(wells)}")
    return notes + [f"{change}: {' '.join(wells)}" for change, wells in group.changes if wells]
