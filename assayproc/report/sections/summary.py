"""The summary at the top of a run's report: which samples to repeat, and why."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import replace

from assayproc.pipeline.result import Result
from assayproc.report.page import (
    RESEARCH_USE,
    HeadlineBlock,
    NoticeBlock,
    ReportBlock,
    ReportCell,
    StyledText,
    TableBlock,
    Tone,
    build_notice,
    capitalize_sentence,
    format_distinct,
)
from assayproc.report.sample_layout import (
    STATUS_LABELS,
    SampleLayout,
    build_verdict_cell,
    list_override_tags,
)
from assayproc.report.sections.scores import build_call_cell
from assayproc.signatures.reasons import format_reasons
from assayproc.signatures.scoring import Score
from parsers.core.errors import InputError
from parsers.core.message_format import format_count
from qc.rules import Finding, QcStatus, QcVerdict, get_worst_status

STATUS_DESCRIPTIONS = {"fail": "failed QC", "warn": "passed with warnings", "pass": "passed QC"}
SEVERITY_ORDER = {"fail": 0, "warn": 1, "pass": 2, "not evaluable": 3}
_MAX_REASONS = 2  # in a row; the sample's own page has them all
# The first screen holds this many rows with reasons, and this many in all.
_MAX_UNGROUPED_ROWS, _MAX_SCREEN_ROWS = 5, 16
_MAX_CALL_COLUMNS, _MAX_DETAILED_COLUMNS = 6, 2  # signatures
_MAX_NOTICE_LINES = 3  # in a notice


def build_summary_blocks(
    result: Result,
    sample_layout: SampleLayout,
    scores: Mapping[str, Sequence[Score]],
    provenance: Mapping[str, str],
) -> list[ReportBlock | None]:
    """Build the summary: blocking problems, the QC headline, next steps and the sample table."""
    hold, released = provenance.get("hold", ""), provenance.get("released", "")
    # A warning that repeats the hold's cause is listed only under Provenance.
    warnings = _truncate_lines(
        [capitalize_sentence(text) for text in result.warnings if not (hold and hold in text)]
    )
    return [
        *_build_blocking_notices(result),
        *_build_outcome_blocks(_build_headline(result, sample_layout), provenance),
        NoticeBlock("warn", "Calls released by hand", [released, describe_release(provenance)])
        if released and not hold
        else None,
        _build_next_steps_table(result, sample_layout),
        NoticeBlock("warn", "About this run", warnings) if warnings else None,
        None if hold or "rejected" in provenance else _build_no_call_notice(result, sample_layout),
        _build_sample_table(result, sample_layout, scores, hold),
        _build_not_evaluable_table(sample_layout),
        build_notice("", "Advice", result.advice),
    ]


def describe_release(provenance: Mapping[str, str]) -> str:
    """Say why a released run had been held. Unlike the release's reason, it names no patient."""
    causes = provenance.get("released_from")
    return f"The run was held because {causes}." if causes else "The run was held."


def build_blocked_headline(
    qc_headline: HeadlineBlock, provenance: Mapping[str, str]
) -> HeadlineBlock:
    """Put a hold or rejection in the headline, and QC's outcome below it."""
    if "rejected" in provenance:
        headline = "The run was rejected, and has no results"
    elif provenance.get("hold"):
        headline = "Calls held: do not report them"
    else:
        return qc_headline
    return HeadlineBlock(
        "fail",
        headline,
        f"{qc_headline.headline}. {qc_headline.below}".strip(),
        [(n, word, "" if tone == "pass" else tone) for n, word, tone in qc_headline.counts],
    )


def _build_outcome_blocks(
    qc_headline: HeadlineBlock, provenance: Mapping[str, str]
) -> list[ReportBlock]:
    blocks: list[ReportBlock] = [build_blocked_headline(qc_headline, provenance)]
    if hold := provenance.get("hold"):
        commands = provenance.get("hold_commands", "").splitlines()
        blocks.append(
            NoticeBlock("fail", "Why it is held", [capitalize_sentence(hold)], commands=commands)
        )
    if rejected := provenance.get("rejected"):
        repeats = f"To repeat: {provenance.get('samples_to_repeat', 'none')}"
        blocks.append(NoticeBlock("fail", f"Rejected {rejected}", [repeats]))
    return blocks


def _build_blocking_notices(result: Result) -> list[NoticeBlock]:
    notices = []
    if problem := result.problem:
        lines = [str(InputError(problem.problem, "", problem.file, problem.location)), problem.fix]
        notices.append(NoticeBlock("fail", "The run could not be finished", lines))
    if result.rejected:
        title = f"{format_count(len(result.rejected), 'file')} refused: samples may be missing here"
        notices.append(NoticeBlock("fail", title, _truncate_lines(list(map(str, result.rejected)))))
    return notices


def _truncate_lines(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - _MAX_NOTICE_LINES
    return (
        [*lines[:_MAX_NOTICE_LINES], f"{omitted_count:,} more under Provenance."]
        if omitted_count > 0
        else lines
    )


def _build_headline(result: Result, sample_layout: SampleLayout) -> HeadlineBlock:
    counts = Counter(sample_layout.statuses)
    total = len(sample_layout.names)
    worst = get_worst_status(sample_layout.statuses)
    if total == 1:
        headline = f"The sample {STATUS_DESCRIPTIONS[worst]}"
    elif worst == "fail":
        prefix = "All" if counts["fail"] == total else f"{counts['fail']:,} of"
        headline = f"{prefix} {total:,} samples failed QC"
    else:
        warning_text = f", {counts['warn']:,} with warnings" if counts["warn"] else ""
        headline = f"All {total:,} samples passed QC{warning_text}"
    borderline_count = sum(score.borderline for score in result.score_rows if score.call)
    note_count = sum(bool(score.call and score.note) for score in result.score_rows)
    overridden_count = sum(bool(list_override_tags(verdict)) for verdict in sample_layout.verdicts)
    unchecked_count = sum(bool(verdict.not_evaluable) for verdict in sample_layout.verdicts)
    below = [
        "Failed samples are left out of the results." if counts["fail"] else "",
        f"{format_count(borderline_count, 'borderline call')}." if borderline_count else "",
        f"{format_count(note_count, 'call')} with a note." if note_count else "",
        f"{format_count(overridden_count, 'verdict')} changed by hand." if overridden_count else "",
        f"Some checks could not be made on {format_count(unchecked_count, 'sample')}."
        if unchecked_count
        else "",
    ]
    tiles = [(counts[status], word, status) for status, word in STATUS_LABELS.items()]
    # A run without results gets no green headline, even if all samples passed QC.
    tone: Tone = "" if result.problem and worst == "pass" else worst
    return HeadlineBlock(tone, headline, " ".join(filter(None, below)), tiles)


def _build_next_steps_table(result: Result, sample_layout: SampleLayout) -> TableBlock | None:
    """Group the flagged samples by rule, if one row per sample would not fit on the screen."""
    flagged = [verdict for verdict in sample_layout.verdicts if verdict.status != "pass"]
    if len(flagged) <= _MAX_UNGROUPED_ROWS or len(sample_layout.names) <= _MAX_SCREEN_ROWS:
        return None
    groups: dict[tuple[QcStatus, tuple[str, ...]], dict[str, list[Finding]]] = defaultdict(dict)
    for verdict in flagged:
        deciding_findings = _list_deciding_findings(verdict)
        # Each failed sample is in one row only, so the rows sum to the samples to repeat.
        for findings in (
            [deciding_findings] if verdict.status == "fail" else [[f] for f in deciding_findings]
        ):
            rules = tuple(dict.fromkeys(finding.rule for finding in findings))
            groups[verdict.status, rules][verdict.sample] = findings
    labels = {rule.name: rule.label for rule in result.checks.rules}
    order = sorted(groups, key=lambda key: (SEVERITY_ORDER[key[0]], -len(groups[key])))
    rows: list[list[ReportCell]] = []
    for status, rules in order:
        samples = groups[status, rules]
        first_findings = next(iter(samples.values()))
        rows.append(
            [
                StyledText(f"{STATUS_LABELS[status]} ×{len(samples):,}", status),
                [
                    StyledText(capitalize_sentence(labels.get(rule, rule.replace("_", " "))))
                    for rule in rules
                ],
                format_distinct(samples, 12 if status == "fail" else 3),
                _build_action_cells(first_findings) or "See the reasons below",
            ]
        )
    return TableBlock(
        title="What to do",
        headings=["Samples", "Check", "Which", "Next step"],
        rows=rows,
        row_tones=[status for status, _ in order],
    )


def _build_no_call_notice(result: Result, sample_layout: SampleLayout) -> NoticeBlock | None:
    """Warn of each signature that made no call at all, even if every sample passed QC."""
    lines = []
    for signature in result.signatures:
        signature_scores = [s for s in result.score_rows if s.signature == signature.name]
        notes = Counter(
            format_reasons(score.reasons)
            for score in signature_scores
            if not sample_layout.get_control_role(score.sample)
        )
        if signature.calls and notes and not any(score.call for score in signature_scores):
            lines.append(f"{signature.name}: {notes.most_common(1)[0][0]}")
    title = f"{format_count(len(lines), 'signature')} made no call"
    return NoticeBlock("warn", title, lines) if lines else None


def _list_deciding_findings(verdict: QcVerdict) -> list[Finding]:
    """Return the findings that determine the verdict's status."""
    status = verdict.status
    return [finding for finding in verdict.findings if finding.level == status]


def _build_sample_table(
    result: Result, sample_layout: SampleLayout, scores: Mapping[str, Sequence[Score]], hold: str
) -> TableBlock:
    order = sorted(
        range(len(sample_layout.names)), key=lambda i: SEVERITY_ORDER[sample_layout.statuses[i]]
    )
    signatures = list(dict.fromkeys(score.signature for score in result.score_rows))
    has_combined_column = len(signatures) > _MAX_CALL_COLUMNS
    has_flagged = any(status != "pass" for status in sample_layout.statuses)
    rows = []
    for i in order:
        verdict = sample_layout.verdicts[i]
        row: list[ReportCell] = [
            sample_layout.keys[i],
            sample_layout.build_link(verdict.sample),
            build_verdict_cell(verdict),
        ]
        call_cells = {
            s.signature: build_call_cell(
                s,
                hold,
                named=has_combined_column,
                detailed=len(signatures) <= _MAX_DETAILED_COLUMNS,
            )
            for s in scores.get(verdict.sample, ())
        }
        row += (
            [list(call_cells.values())]
            if has_combined_column
            else [call_cells.get(name, "–") for name in signatures]
        )
        if has_flagged:
            deciding_findings = _list_deciding_findings(verdict)
            row += [
                _build_reason_cells(verdict, deciding_findings),
                _build_action_cells(deciding_findings),
            ]
        rows.append(row)
    return TableBlock(
        help=("Failed samples first. " if "fail" in sample_layout.statuses else "")
        + "A name opens that sample's printable page, with every finding."
        + (f" {RESEARCH_USE} Scores, below, says what a call assumes." if signatures else ""),
        headings=[
            sample_layout.key_title,
            "Sample",
            "QC",
            *(["Calls"] if has_combined_column else signatures),
            *(["Why", "Next step"] if has_flagged else []),
        ],
        rows=rows,
        numeric=[0] if sample_layout.key_title == "#" else [],
        row_tones=[sample_layout.statuses[i] for i in order],
    )


def _build_reason_cells(
    verdict: QcVerdict, deciding_findings: Sequence[Finding]
) -> list[StyledText]:
    cells = [
        StyledText(capitalize_sentence(finding.reason))
        for finding in deciding_findings[:_MAX_REASONS]
    ]
    if omitted_count := sum(f.level != "not evaluable" for f in verdict.findings) - len(cells):
        cells[-1] = replace(cells[-1], beside=f"(+{omitted_count:,}\N{NO-BREAK SPACE}more)")
    return cells


def _build_action_cells(findings: Sequence[Finding]) -> list[StyledText]:
    actions = dict.fromkeys(finding.action for finding in findings if finding.action)
    return [StyledText(capitalize_sentence(action)) for action in list(actions)[:_MAX_REASONS]]


def _build_not_evaluable_table(sample_layout: SampleLayout) -> TableBlock:
    by_rule: dict[str, dict[str, str]] = defaultdict(dict)
    for verdict in sample_layout.verdicts:
        for finding in verdict.findings:
            if finding.level == "not evaluable":
                by_rule[finding.rule][verdict.sample] = finding.reason
    rows: list[list[ReportCell]] = []
    for reasons in by_rule.values():
        first, *others = dict.fromkeys(reasons.values())
        suffix = "(or as a sample's page says)" if others else ""
        samples = "all" if len(reasons) == len(sample_layout.names) else format_distinct(reasons, 3)
        rows.append([StyledText(capitalize_sentence(first), beside=suffix), samples])
    return TableBlock(
        title="Checks that could not be made",
        help="These neither pass nor fail a sample.",
        headings=["Check", "Samples"],
        rows=rows,
    )
