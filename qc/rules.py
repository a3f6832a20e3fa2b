"""QC rules, and the verdicts that they lead to, on any platform.

Reasons are plain ASCII, since Excel opens a UTF-8 CSV file as Windows-1252.
"""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from copy import replace
from typing import Literal

import msgspec

from parsers.core.serialization import Record

type RuleLevel = Literal["warn", "fail", "off"]
type QcStatus = Literal["pass", "warn", "fail"]
type Metric = float | int | str | None


class Limit(Record, kw_only=True, frozen=True, omit_defaults=True):
    """An assay's override of one rule. Fields that are None retain the rule's value."""

    min: float | None = None
    max: float | None = None
    level: RuleLevel | None = None


class Finding(msgspec.Struct, frozen=True):
    """One rule's warning or failure for a sample, or a note that it is not evaluable."""

    rule: str
    level: Literal["warn", "fail", "not evaluable"]
    reason: str  # what was measured, the limit and the likely cause
    action: str = ""  # the technician's next step


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    """The limits on one QC metric, their source, and the text to report on a violation."""

    name: str  # its key under an assay's [qc]
    metric: str  # its column in qc.csv
    label: str  # the metric in words
    min: float | None = None
    max: float | None = None
    strict: bool = False  # whether a value on the limit breaks the rule
    level: RuleLevel
    source: str
    cause: str
    action: str
    applies_to: str = ""  # an instrument, where the limit depends on it

    def check(self, value: float, subject: str = "", detail: str = "") -> Finding | None:
        """Return a finding if `value` violates the limits or is NaN (not evaluable), else None.

        Its reason starts with `subject`, and has `detail` between the limit and the cause.
        """
        if self.level == "off" or (self.min is None and self.max is None):
            return None
        if math.isnan(value):
            return self.make_not_evaluable_finding("the file does not give it")
        on_limit = self.strict and value in (self.min, self.max)
        if self.min is not None and (value < self.min or (on_limit and value == self.min)):
            limit, comparison = self.min, "not above" if on_limit else "below"
        elif self.max is not None and (value > self.max or on_limit):
            limit, comparison = self.max, "not below" if on_limit else "above"
        else:
            return None
        measured = " ".join(
            filter(None, (subject, self.label, _format_value_near_limit(value, limit)))
        )
        reason = f"{measured} is {comparison} {limit:.10g}{detail}: {self.cause}"
        return Finding(self.name, self.level, reason, self.action)

    def make_not_evaluable_finding(self, reason: str) -> Finding | None:
        if self.level == "off":
            return None
        return Finding(self.name, "not evaluable", f"{self.label} not evaluable: {reason}")


class QcVerdict(msgspec.Struct, frozen=True):
    """One sample's QC findings and metrics, from which its status follows."""

    sample: str
    findings: tuple[Finding, ...] = ()
    metrics: Mapping[str, Metric] = {}

    @property
    def status(self) -> QcStatus:
        return get_worst_status({finding.level for finding in self.findings})

    @property
    def reasons(self) -> str:
        """The reasons of the findings that set the status, failures first."""
        return self._join_reasons("fail", "warn")

    @property
    def not_evaluable(self) -> str:
        return self._join_reasons("not evaluable")

    def add_findings(self, *findings: Finding | None) -> QcVerdict:
        """Return a copy with `findings` appended, ignoring None."""
        added = tuple(filter(None, findings))
        return replace(self, findings=self.findings + added) if added else self

    def _join_reasons(self, *levels: str) -> str:
        return "; ".join(
            finding.reason
            for level in levels
            for finding in self.findings
            if finding.level == level
        )


class Checks(msgspec.Struct, frozen=True, kw_only=True):
    """A run's QC: one verdict per sample, and the rules as they were applied."""

    verdicts: tuple[QcVerdict, ...]
    rules: tuple[Rule, ...]
    profile: str = ""  # HTG: the set of limits, and whether it is borrowed from another panel

    @property
    def failures(self) -> dict[str, str]:
        """The reasons of each failed sample."""
        return {v.sample: v.reasons for v in self.verdicts if v.status == "fail"}


class Overrides(Record, kw_only=True, frozen=True):
    """Manual decisions: the reason, by sample name or, for a qPCR well, by `PLATE:WELL`."""

    excluded: Mapping[str, str] = {}
    accepted: Mapping[str, str] = {}
    omitted: Mapping[str, str] = {}


def get_worst_status(levels: Container[str]) -> QcStatus:
    if "fail" in levels:
        return "fail"
    return "warn" if "warn" in levels else "pass"


def apply_limits(rules: Iterable[Rule], limits: Mapping[str, Limit]) -> tuple[Rule, ...]:
    """Return `rules` with `limits` applied. A changed limit's source becomes the assay."""
    changed = []
    for rule in rules:
        limit = limits.get(rule.name, Limit())
        low = rule.min if limit.min is None else limit.min
        high = rule.max if limit.max is None else limit.max
        source = rule.source if (low, high) == (rule.min, rule.max) else "the assay"
        level = limit.level or rule.level
        changed.append(replace(rule, min=low, max=high, level=level, source=source))
    return tuple(changed)


def apply_overrides(verdict: QcVerdict, overrides: Overrides) -> QcVerdict:
    """Fail an excluded sample; downgrade an accepted sample's failures to warnings."""
    if (reason := overrides.excluded.get(verdict.sample)) is not None:
        return verdict.add_findings(Finding("excluded", "fail", f"excluded by hand: {reason}"))
    if (reason := overrides.accepted.get(verdict.sample)) is not None:
        findings = [
            replace(finding, level="warn") if finding.level == "fail" else finding
            for finding in verdict.findings
        ]
        accepted = Finding("accepted", "warn", f"QC verdict overridden by hand: {reason}")
        return replace(verdict, findings=(accepted, *findings))
    return verdict


def _format_value_near_limit(value: float, limit: float) -> str:
    """Format `value` with the fewest digits (at least 3) that distinguish it from `limit`."""
    if abs(value) >= 1000 and abs(value - limit) >= 1:
        return f"{value:.0f}"
    candidates = (f"{value:.{digits}g}" for digits in range(3, 18))
    return next(text for text in candidates if float(text) != limit or value == limit)


def evaluate_rules(
    samples: Iterable[str],
    metrics: Mapping[str, Sequence[Metric]],
    rules: Sequence[Rule],
    missing_reasons: Mapping[str, str],
) -> tuple[QcVerdict, ...]:
    """Evaluate `rules` on each sample's `metrics`; `missing_reasons` explains a NaN metric."""
    findings_by_row = _collect_findings(metrics, rules, missing_reasons)
    rows = zip(samples, zip(*metrics.values(), strict=True), strict=True)
    return tuple(
        QcVerdict(
            sample,
            tuple(findings_by_row.get(row_index, {}).values()),
            dict(zip(metrics, row, strict=True)),
        )
        for row_index, (sample, row) in enumerate(rows)
    )


def _collect_findings(
    metrics: Mapping[str, Sequence[Metric]],
    rules: Sequence[Rule],
    missing_reasons: Mapping[str, str],
) -> dict[int, dict[str, Finding]]:
    """Return findings by row and metric. A failure replaces a warning on the same metric."""
    findings_by_row: dict[int, dict[str, Finding]] = {}
    for rule in rules:
        low = -math.inf if rule.min is None else rule.min
        high = math.inf if rule.max is None else rule.max
        for row_index, value in enumerate(metrics[rule.metric]):
            if not isinstance(value, float) or low < value < high:
                continue
            if rule.applies_to and rule.applies_to != metrics["instrument"][row_index]:
                continue
            missing_reason = math.isnan(value) and missing_reasons.get(rule.metric)
            finding = (
                rule.make_not_evaluable_finding(missing_reason)
                if missing_reason
                else rule.check(value)
            )
            if finding and (
                rule.metric not in findings_by_row.get(row_index, ()) or finding.level == "fail"
            ):
                findings_by_row.setdefault(row_index, {})[rule.metric] = finding
    return findings_by_row


def find_passing_samples(
    samples: Iterable[str],
    metrics: Mapping[str, Sequence[Metric]],
    rules: Sequence[Rule],
    overrides: Overrides,
) -> list[bool]:
    """Return whether each sample passes on `metrics`, and so can be a baseline for others."""
    fail_level_rules = [rule for rule in rules if rule.level == "fail" and rule.metric in metrics]
    findings_by_row = _collect_findings(metrics, fail_level_rules, {})
    verdicts = (
        QcVerdict(name, tuple(findings_by_row.get(row_index, {}).values()))
        for row_index, name in enumerate(samples)
    )
    return [apply_overrides(verdict, overrides).status != "fail" for verdict in verdicts]
