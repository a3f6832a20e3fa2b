"""QC of qPCR blanks (NTC and no-RT), and of each sample's margin to them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from parsers.core.message_format import format_truncated_list
from parsers.core.model import Well
from parsers.qpcr.dialects import LATE_CALL_FLAG
from qc.qpcr.replicates import BLANK_ROLES, PlateSample, Replicates
from qc.qpcr.verdicts import VerdictBuilder, check_unused_wells, format_well_label


class BlankSignals:
    """The earliest Cq of each target in each plate's blanks; infinite if none amplified."""

    def __init__(
        self, samples: Iterable[PlateSample], groups: Mapping[str, Sequence[Replicates]]
    ) -> None:
        # By kind, the sample that it is for (if it is one sample's) and target; then by plate.
        self._earliest: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
        self._unnamed: dict[tuple[str, str], float] = {}  # by plate and dye
        self.kinds: set[str] = set()
        for sample in samples:
            if sample.role not in BLANK_ROLES:
                continue
            kind = "nrt" if sample.role == "nrt" else "ntc"
            self.kinds.add(kind)
            for group in groups[sample.name]:
                if not group.target and kind == "ntc":
                    for cq, well in _list_amplified_wells(group):
                        key = group.plate, well.dye
                        self._unnamed[key] = min(self._unnamed.get(key, math.inf), cq)
                elif any(well.status not in ("omitted", "missing") for well in group.wells):
                    for owner in sample.control_for or ("",):
                        cqs = self._earliest[kind, owner, group.target]
                        signals = [cq for cq, _ in _list_amplified_wells(group)]
                        cqs[group.plate] = min((cqs.get(group.plate, math.inf), *signals))

    def get_earliest_cq(self, kind: str, sample: PlateSample, group: Replicates) -> float | None:
        """Return the earliest blank Cq for `group`, or None if no blank applies.

        The sample's no-RT control takes precedence over the plate's, and the same plate over a
        tied one.
        """
        for owner in (sample.name, "") if kind == "nrt" else ("",):
            if cqs := self._earliest.get((kind, owner, group.target)):
                if group.plate in cqs:
                    return cqs[group.plate]
                if tied_plate_cqs := [cqs[plate] for plate in sample.plates if plate in cqs]:
                    return min(tied_plate_cqs)
        # An NTC without a target may be for this one: a Cq counts, but no Cq proves nothing.
        return self._unnamed.get((group.plate, group.wells[0].dye)) if kind == "ntc" else None


def _list_amplified_wells(blank: Replicates) -> list[tuple[float, Well]]:
    """Return the wells of `blank` that amplified, each with its earliest possible Cq."""
    return [
        (cq, well)
        for well in blank.wells
        if (cq := well.stored_cq if _is_late_call(well) else well.cq) is not None
    ]


def _is_late_call(well: Well) -> bool:
    return well.status == "censored" and LATE_CALL_FLAG in well.flags


def check_blank(builder: VerdictBuilder, sample: PlateSample, groups: Sequence[Replicates]) -> None:
    amplified = sorted(
        (cq, group.target, well.well)
        for group in groups
        for cq, well in _list_amplified_wells(group)
    )
    builder.check_count(
        "blank_wells",
        [f"{format_well_label(well_id, target)} at {cq:.1f}" for cq, target, well_id in amplified],
    )
    if sample.role != "nrt":
        builder.check_values(
            "ntc_cq", [(group.target, min(group.cqs)) for group in groups if group.cqs]
        )
    check_unused_wells(builder, groups, ("omitted", "missing"))


def check_margins(
    builder: VerdictBuilder,
    sample: PlateSample,
    groups: Sequence[Replicates],
    blanks: BlankSignals,
) -> dict[str, str]:
    """Check each target's margin to its blanks, and return reasons to withhold, by target.

    The margin is the blank's earliest Cq minus the target's mean Cq, in cycles. Undetected
    targets are skipped, since contamination cannot explain them.
    """
    margins: dict[str, list[tuple[str, float]]] = defaultdict(list)
    measured = [
        (group, group.mean)
        for group in groups
        if group.mean is not None and group.later_than is None and not is_ipc(group)
    ]
    for kind, control in (("ntc", "NTC"), ("nrt", "no-RT control")):
        unchecked = []
        for group, mean in measured:
            cq = blanks.get_earliest_cq(kind, sample, group) if kind in blanks.kinds else None
            if cq is None:
                unchecked.append(group.target)
            elif cq < math.inf:
                failed = kind == "ntc" and builder.rules["ntc_cq"].check(cq)
                margin = round(cq - mean, 9)  # 33.3 - 28.3 must not fall short of 5
                margins[f"{kind}_margin"].append((group.target, margin))
                if failed and not builder.rules["ntc_margin"].check(margin):
                    margins["failed_ntc_margin"].append((group.target, margin))
        if len(unchecked) == len(measured):
            reason = (
                f"the plate has no {control} for its targets" if measured else "no target has a Cq"
            )
            builder.mark_not_evaluable(f"{kind}_margin", reason)
        elif unchecked:
            builder.mark_not_evaluable(
                f"{kind}_margin",
                f"the plate has no {control} for {format_truncated_list(unchecked)}",
            )
    contaminated: dict[str, str] = {}
    for name, values in margins.items():
        contaminated = builder.check_values(name, values) | contaminated
    return contaminated


def is_ipc(group: Replicates) -> bool:
    return group.wells[0].role == "ipc"
