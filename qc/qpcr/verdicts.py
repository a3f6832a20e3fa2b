"""Accumulation of a qPCR sample's findings and metrics into its verdict."""

from collections.abc import Iterable, Mapping, Sequence
from copy import replace

from parsers.core.message_format import format_truncated_list
from parsers.core.model import WellStatus
from qc.qpcr.omissions import explain_omissions
from qc.qpcr.replicates import PlateSample, Replicates
from qc.qpcr.rules import RULES
from qc.rules import Finding, Metric, QcVerdict, Rule

_METRICS = tuple(rule.metric for rule in RULES)


RULE_BY_WELL_STATUS: Mapping[WellStatus, str] = {
    "failed": "rejected_wells",
    "omitted": "omitted_wells",
    "missing": "missing_wells",
}


class VerdictBuilder:
    """Accumulates one sample's findings and metrics."""

    def __init__(self, rules: Mapping[str, Rule], omission_reasons: Mapping[str, str]) -> None:
        self.rules = rules
        self.omission_reasons = omission_reasons  # by well key
        self.findings: list[Finding | None] = []
        self.metrics: dict[str, Metric] = dict.fromkeys(_METRICS)

    def check_count(
        self, rule_name: str, items: Sequence[str], explanation: tuple[str, str] | None = None
    ) -> None:
        """Apply a rule to the number of offending wells or targets, naming them in the finding.

        `explanation` is a (cause, action) pair that replaces the rule's.
        """
        rule = self.rules[rule_name]
        if explanation:
            rule = replace(rule, cause=explanation[0], action=explanation[1])
        self.metrics[rule.metric] = len(items)
        if finding := rule.check(len(items)):
            reason = f"{rule.label} ({format_truncated_list(items)}): {rule.cause}"
            # With the default limit of 0, report the names instead of the count.
            self.findings.append(replace(finding, reason=reason) if rule.max == 0 else finding)

    def check_values(self, rule_name: str, values: Sequence[tuple[str, float]]) -> dict[str, str]:
        """Apply a rule to each (target, value), and return the reasons of those that violate it.

        One finding is recorded, which reports the worst value and names the other targets.
        """
        if not values:
            return {}
        rule = self.rules[rule_name]
        numbers = [value for _, value in values]
        low, high = min(numbers), max(numbers)
        if rule.min is None or rule.max is None:
            worst = high if rule.min is None else low
        else:
            worst = low if rule.min - low > high - rule.max else high
        self.metrics[rule.metric] = worst
        worst_target = values[numbers.index(worst)][0]
        if not rule.check(worst):
            return {}
        reason_by_target = {t: finding.reason for t, v in values if (finding := rule.check(v, t))}
        other_targets = [target for target in reason_by_target if target != worst_target]
        detail = f" (also {format_truncated_list(other_targets)})" if other_targets else ""
        self.findings.append(rule.check(worst, worst_target, detail))
        return reason_by_target

    def mark_not_evaluable(self, rule_name: str, reason: str) -> None:
        self.findings.append(self.rules[rule_name].make_not_evaluable_finding(reason))

    def build_verdict(self, sample: PlateSample) -> QcVerdict:
        metrics: dict[str, Metric] = {
            "role": "sample" if sample.role == "unknown" else sample.role,
            "plate": "; ".join(sample.plates),
        }
        return QcVerdict(sample.name, tuple(filter(None, self.findings)), metrics | self.metrics)


def check_unused_wells(
    builder: VerdictBuilder, groups: Sequence[Replicates], statuses: Iterable[WellStatus]
) -> None:
    wells_without_cq = [
        (well, group.target) for group in groups for well in group.wells if well.cq is None
    ]
    for status in statuses:
        wells = [(well, target) for well, target in wells_without_cq if well.status == status]
        builder.check_count(
            RULE_BY_WELL_STATUS[status],
            [format_well_label(well.well, target) for well, target in wells],
            explain_omissions([well for well, _ in wells], builder.omission_reasons)
            if status == "omitted" and wells
            else None,
        )


def format_well_label(well: str, target: str) -> str:
    return f"{target} in {well}" if target else well
