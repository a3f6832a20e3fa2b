"""Build each sample's printable subpage. It contains no other sample's results."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from assayproc.pipeline.result import Result
from assayproc.report.page import (
    HeadlineBlock,
    KeyValueBlock,
    NoticeBlock,
    PageContent,
    ReportCell,
    ReportSection,
    StyledText,
    TableBlock,
    Tone,
    capitalize_sentence,
)
from assayproc.report.sample_layout import SampleLayout, list_override_tags
from assayproc.report.sections.absolute_quantities import build_absolute_quantity_table
from assayproc.report.sections.detection import DetectionTables
from assayproc.report.sections.metrics import (
    build_metric_cell,
    format_limits,
    group_rules_by_metric,
    select_binding_rules,
)
from assayproc.report.sections.poor_replicates import find_replicate_marks
from assayproc.report.sections.provenance import list_run_facts, list_settings_facts
from assayproc.report.sections.relative_quantity import build_ddct_table
from assayproc.report.sections.scores import build_sample_score_blocks
from assayproc.report.sections.summary import (
    SEVERITY_ORDER,
    STATUS_DESCRIPTIONS,
    build_blocked_headline,
    describe_release,
)
from assayproc.signatures.scoring import Score
from parsers.core.model import CountRun
from parsers.core.source import get_base_name
from qc.rules import Metric, QcVerdict, Rule

_SHARED_FACTS = ("Platform", "Panel", "Instrument", "Assay", "Revision")
_LABELS = {"rcc_id": "ID in the RCC file"}
_SEE_RUN_REPORT = "The run's report gives the reason."
_PROVENANCE_FACTS = ("Reference", "QC profile")


class _MetricCheck(NamedTuple):
    """A metric's rules and formatted limits, shared by the samples of one instrument."""

    label: str
    rules: Sequence[Rule]
    limits: str


def build_sample_pages(
    result: Result,
    sample_layout: SampleLayout,
    scores: Mapping[str, Sequence[Score]],
    provenance: Mapping[str, str],
    detection: DetectionTables | None,
) -> Iterator[PageContent]:
    hold = provenance.get("hold", "")
    shared_facts = [fact for fact in list_run_facts(result, provenance) if fact[0] in _SHARED_FACTS]
    provenance_facts = [
        fact for fact in list_settings_facts(result, provenance) if fact[0] in _PROVENANCE_FACTS
    ]
    instruments = {verdict.metrics.get("instrument") for verdict in sample_layout.verdicts}
    checks = {
        instrument: _list_instrument_checks(instrument, result.checks.rules)
        for instrument in instruments
    }
    help = "The worst target's value is given." if result.plates else ""
    if isinstance(result.run, CountRun):
        origins = {sample.name: (sample.file, sample.date) for sample in result.run.samples}
    else:
        plate_samples = result.plates.samples if result.plates else {}
        origins = {name: (sample.file, sample.date) for name, sample in plate_samples.items()}
    ddct = defaultdict(list)
    for row in result.plates.rows if result.plates else ():
        # A rejected run's note is the reason, which can name another patient.
        ddct[row.sample].append(structs.replace(row, note="") if "rejected" in provenance else row)
    quantities = defaultdict(list)
    for quantity_row in result.quantity_rows:
        quantities[quantity_row.sample].append(
            structs.replace(quantity_row, note="") if "rejected" in provenance else quantity_row
        )
    marks = find_replicate_marks(result.plates) if result.plates else {}
    run_notices = list(_iter_run_notices(result, provenance))
    for verdict in sample_layout.verdicts:
        name = verdict.sample
        file, date = origins.get(name, (None, ""))
        location_facts = [
            (key.title(), str(verdict.metrics.get(key) or ""))
            for key in ("cartridge", "lane", "well")
        ]
        sheet_row = result.annotations.get(name, {})
        sheet_facts = [
            (_LABELS.get(k) or capitalize_sentence(k.replace("_", " ")), v)
            for k, v in sheet_row.items()
            if v not in (name, "sample")
        ]
        source = [("File", f"{get_base_name(file.name)}, SHA-256 {file.sha256}")] if file else []
        blocks = [
            _build_headline(result, verdict, provenance),
            *run_notices,
            _build_findings_table(verdict),
            *build_sample_score_blocks(result, scores.get(name, ()), hold),
            build_ddct_table(result.plates, ddct[name], marks)
            if result.plates and name in ddct
            else None,
            build_absolute_quantity_table(quantities[name], is_one_sample=True)
            if name in quantities
            else None,
            detection.build_sample_table(name) if detection and name not in ddct else None,
            _build_checks_table(verdict, checks[verdict.metrics.get("instrument")], help),
            KeyValueBlock(pairs=[*source, *provenance_facts]),
        ]
        yield PageContent(
            kind="Sample report",
            title=name,
            facts=[
                *sheet_facts,
                ("Run", result.name),
                ("Date", date),
                *location_facts,
                *shared_facts,
            ],
            sections=[ReportSection("Sample", blocks, titled=False)],
        )


def _iter_run_notices(result: Result, provenance: Mapping[str, str]) -> Iterator[NoticeBlock]:
    """Errors and people's reasons can name other patients, so they stay on the run's page."""
    if result.problem:
        yield NoticeBlock("fail", "The run could not be finished", [_SEE_RUN_REPORT])
    if "rejected" in provenance:
        yield NoticeBlock("fail", "Repeat this sample", [_SEE_RUN_REPORT])
    elif hold := provenance.get("hold"):
        yield NoticeBlock("fail", "Why the run is held", [capitalize_sentence(hold)])
    elif provenance.get("released"):
        title = f"Released {provenance.get('released_by') or 'by hand'}"
        yield NoticeBlock("warn", title, [describe_release(provenance), _SEE_RUN_REPORT])


def _build_headline(
    result: Result, verdict: QcVerdict, provenance: Mapping[str, str]
) -> HeadlineBlock:
    below = [f"Verdict {tag} by hand." for tag in list_override_tags(verdict)]
    if verdict.status == "fail":
        below.append("It is left out of the results, and gets no call.")
    tone: Tone = verdict.status
    headline = capitalize_sentence(STATUS_DESCRIPTIONS[verdict.status])
    if verdict.status != "fail" and (fault := result.control_faults.get(verdict.sample)):
        tone, headline = "fail", f"{headline}, but a control failed or is absent"
        below.append(f"{capitalize_sentence(fault)}.")
    elif verdict.status == "pass" and (result.problem or "released" in provenance):
        tone = ""
    return build_blocked_headline(HeadlineBlock(tone, headline, " ".join(below)), provenance)


def _build_findings_table(verdict: QcVerdict) -> TableBlock:
    rows: list[list[ReportCell]] = [
        [
            StyledText("Not checked", "muted")
            if f.level == "not evaluable"
            else StyledText(f.level.title(), f.level),
            capitalize_sentence(f.reason),
            capitalize_sentence(f.action),
        ]
        for f in sorted(verdict.findings, key=lambda finding: SEVERITY_ORDER[finding.level])
    ]
    return TableBlock(headings=["QC", "Why", "Next step"], rows=rows)


def _list_instrument_checks(instrument: Metric, rules: Sequence[Rule]) -> list[_MetricCheck]:
    by_metric = group_rules_by_metric(rule for rule in rules if rule.applies_to in ("", instrument))
    label_counts = Counter(metric_rules[0].label for metric_rules in by_metric.values())
    return [
        _MetricCheck(
            _format_check_label(metric_rules[0], label_counts),
            metric_rules,
            "; ".join(
                f"{format_limits(rule)}, else {rule.level}"
                for rule in select_binding_rules(metric_rules)
            ),
        )
        for metric_rules in by_metric.values()
    ]


def _format_check_label(rule: Rule, label_counts: Mapping[str, int]) -> str:
    """Tell apart the highest and lowest value of one quantity, whose rules share a label."""
    label = capitalize_sentence(rule.label)
    if label_counts[rule.label] == 1:
        return label
    return f"{label}, {'lowest' if rule.max is None else 'highest'}"


def _build_checks_table(
    verdict: QcVerdict, checks: Sequence[_MetricCheck], help: str
) -> TableBlock:
    rows: list[list[ReportCell]] = []
    for label, rules, limits in checks:
        value = verdict.metrics.get(rules[0].metric)
        # Omit fault counts that are zero.
        if _is_known(value) and (value or rules[0].max != 0):
            rows.append([label, build_metric_cell(verdict, rules), limits])
    return TableBlock(help=help, headings=["Check", "Value", "Should be"], rows=rows, numeric=[1])


def _is_known(value: Metric) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))
