"""Plots and tables of QC metrics against their limits, for all platforms."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import (
    Json,
    PlotBlock,
    ReportCell,
    StyledText,
    TableBlock,
    capitalize_sentence,
    format_number,
)
from assayproc.report.sample_layout import SampleLayout, build_verdict_cell
from parsers.core.model import Floats
from qc.rules import Checks, Metric, QcStatus, QcVerdict, Rule, get_worst_status

_LOG_SPAN = 50  # values and limits that span more than this factor get a log axis
_MIN_LIMIT_SEPARATION = 0.12  # as a fraction of the axis
_INSTRUMENTS = {"max": "MAX or FLEX", "sprint": "SPRINT", "pro": "Pro"}
_LEGEND = {"pass": "within limits", "warn": "warn", "fail": "fail"}
_STYLES = {_LEGEND[status]: style for status, style in draw.STATUS_STYLES.items()}


def group_rules_by_metric(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    """Group the active rules by metric. A metric can have one per level or per instrument."""
    grouped: dict[str, list[Rule]] = {}
    for rule in rules:
        if rule.level != "off":
            grouped.setdefault(rule.metric, []).append(rule)
    return grouped


def get_metric_values(sample_layout: SampleLayout, metric: str) -> Floats:
    """Return each sample's value of `metric`; NaN if it is missing or not numeric."""
    values = [verdict.metrics.get(metric) for verdict in sample_layout.verdicts]
    return np.array([np.nan if v is None or isinstance(v, str) else v for v in values], dtype=float)


def get_rule_status(verdict: QcVerdict, rules: Sequence[Rule]) -> QcStatus:
    """Return the sample's status according to `rules` alone."""
    if not verdict.findings:
        return "pass"
    levels = {f.level for f in verdict.findings for rule in rules if f.rule == rule.name}
    return get_worst_status(levels)


@lru_cache(maxsize=256)
def format_limits(rule: Rule) -> str:
    """Format the passing range of `rule`, or return "" if it has no limit."""
    low, high = (None if v is None else format_number(v, 6) for v in (rule.min, rule.max))
    if low and high:
        return f"{low} to {high}"
    if high == "0" and not rule.strict:
        return "0"
    if low:
        return f"{'>' if rule.strict else '≥'} {low}"
    return f"{'<' if rule.strict else '≤'} {high}" if high else ""


def _format_instrument_limits(rule: Rule) -> str:
    instrument = _INSTRUMENTS.get(rule.applies_to, "")
    return f"{format_limits(rule)} on {instrument}" if instrument else format_limits(rule)


def select_binding_rules(rules: Sequence[Rule]) -> list[Rule]:
    """Return the rules that have a limit and are not superseded by a stricter equivalent."""
    return [
        rule
        for rule in rules
        if format_limits(rule)
        and not any(
            (other.level, other.applies_to, other.max) == (rule.level, rule.applies_to, rule.max)
            and other.min is not None
            and rule.min is not None
            and other.min > rule.min
            for other in rules
        )
    ]


def format_metric(value: Metric) -> str:
    return value if isinstance(value, str) else format_number(value, 4)


def build_metric_plot(sample_layout: SampleLayout, rules: Sequence[Rule]) -> PlotBlock | None:
    """Plot one metric of every sample against the limits of `rules`."""
    metric, label = rules[0].metric, capitalize_sentence(rules[0].label)
    values = get_metric_values(sample_layout, metric)
    if not np.isfinite(values).any():
        return None
    statuses = [get_rule_status(verdict, rules) for verdict in sample_layout.verdicts]
    binding_rules = select_binding_rules(rules)
    limits = [
        limit for rule in binding_rules for limit in (rule.min, rule.max) if limit is not None
    ]
    plotted = np.concatenate([values[np.isfinite(values)], limits])
    traces = draw.make_group_traces(
        sample_layout.get_positions(sample_layout.names),
        values,
        [
            sample_layout.format_hover(v.sample, format_metric(v.metrics.get(metric)))
            for v in sample_layout.verdicts
        ],
        [_LEGEND[status] for status in statuses],
        _STYLES,
    )
    expected = "; ".join(f"{_format_instrument_limits(r)}, else {r.level}" for r in binding_rules)
    flagged_count = len(statuses) - statuses.count("pass")
    return PlotBlock(
        title=label,
        help=f"Should be {expected}. When it is not: {rules[0].cause}."
        if limits
        else f"No limit is set. An odd value suggests {rules[0].cause}.",
        flag=StyledText(f"{flagged_count:,} out of limits", get_worst_status(statuses))
        if flagged_count
        else None,
        figure=draw.make_figure(
            traces,
            sample_layout.make_axis(),
            _make_metric_axis(plotted, limits),
            make_limit_lines(binding_rules),
            showlegend=bool(flagged_count),
        ),
        height=230,
    )


def _make_metric_axis(values: Floats, limits: Sequence[float]) -> Json:
    """Use a log axis if the range is wide, or if the labels of two limits would overlap."""
    low, high = values.min(), values.max()
    crowded = (np.diff(sorted(set(limits))) < _MIN_LIMIT_SEPARATION * (high - low)).any()
    if low > 0 and (high / low > _LOG_SPAN or crowded):
        return draw.make_log_axis("", values)
    return draw.make_axis(range=draw.compute_axis_range(values))


def make_limit_lines(rules: Iterable[Rule]) -> list[Json]:
    levels = {
        (sides[rule.strict], limit): rule.level
        for rule in rules
        for sides, limit in (("<≤", rule.min), (">≥", rule.max))
        if limit is not None
    }
    return [
        draw.make_reference_line(
            limit,
            f"{level} {side} {format_number(limit, 6)}",
            color=draw.RED if level == "fail" else draw.AMBER,
            dash="dash" if level == "fail" else "dot",
        )
        for (side, limit), level in levels.items()
    ]


def build_metrics_table(sample_layout: SampleLayout, checks: Checks) -> TableBlock:
    metrics = {
        metric: rules
        for metric, rules in group_rules_by_metric(checks.rules).items()
        if np.isfinite(values := get_metric_values(sample_layout, metric)).any()
        and (values.any() or any(rule.max != 0 for rule in rules))
    }
    rows: list[list[ReportCell]] = [
        [
            key,
            verdict.sample,
            build_verdict_cell(verdict),
            *(build_metric_cell(verdict, r) for r in metrics.values()),
        ]
        for key, verdict in zip(sample_layout.keys, sample_layout.verdicts, strict=True)
    ]
    return TableBlock(
        title="Every sample's metrics",
        help="A heading sorts the table. qc.csv has every digit, and further metrics.",
        headings=[
            sample_layout.key_title,
            "Sample",
            "QC",
            *(capitalize_sentence(r[0].label) for r in metrics.values()),
        ],
        rows=rows,
        numeric=range(3, 3 + len(metrics)),
        collapsed=True,
    )


def build_metric_cell(verdict: QcVerdict, rules: Sequence[Rule]) -> ReportCell:
    text = format_metric(verdict.metrics.get(rules[0].metric))
    status = get_rule_status(verdict, rules)
    return text if status == "pass" else StyledText(text, status)


def build_rules_table(checks: Checks) -> TableBlock:
    return TableBlock(
        title="The limits, and where they come from",
        help=checks.profile and f"Profile: {checks.profile}",
        headings=["Check", "Key in the assay", "Passes", "Otherwise", "Source"],
        rows=[
            [
                capitalize_sentence(rule.label),
                rule.name,
                _format_instrument_limits(rule),
                rule.level,
                rule.source,
            ]
            for rule in checks.rules
        ],
        collapsed=True,
    )
