"""Render a workspace's index page: alerts, runs, control charts and unprocessed files."""

from collections.abc import Sequence
from textwrap import shorten
from urllib.parse import quote

from assayproc.platforms import get_platform_label
from assayproc.report.control_chart import build_levey_jennings_plot
from assayproc.report.page import (
    HeadlineBlock,
    NoticeBlock,
    PageContent,
    ReportCell,
    ReportSection,
    StyledText,
    TableBlock,
    Tone,
    capitalize_sentence,
    format_distinct,
)
from assayproc.report.rendering import render_page
from assayproc.report.workspace_model import CompanionRow, FileRow, InboxRow, Overview, RunRow
from assayproc.timestamps import format_local_time
from parsers.core.message_format import format_count

_MAX_LISTED_FILES = 500
_MAX_DIFFERENCES = 24
_MAX_REASON_LENGTH = 200  # the sample's page has all findings
_MAX_HOLD_NOTICES = 10
_MAX_FAILED_SAMPLES = 200  # shown at once; the search covers the rest
_RECENT_RUN_COUNT = 5  # an older failure is counted, but no longer colours the headline


def render_workspace_page(overview: Overview, *, script: str | None = None) -> bytes:
    """Render index.html. `script` is the URL of a shared plotly.js; by default it is embedded."""
    page_content = PageContent(
        kind="Workspace",
        title=overview.name,
        facts=[
            ("Written", format_local_time(overview.written)),
            ("Watcher", "" if overview.stale_after else "not running, so new files are not taken"),
        ],
        sections=[
            ReportSection(
                "Summary", [_build_headline(overview), *_build_alerts(overview)], titled=False
            ),
            ReportSection(
                "Sample sheets and plate maps",
                [*map(_create_companion_notice, overview.companions)],
            ),
            ReportSection("Runs", [_build_runs_table(overview)]),
            ReportSection("Failed samples", [_build_failed_samples_table(overview)]),
            ReportSection(
                "Control charts", [build_levey_jennings_plot(chart) for chart in overview.charts]
            ),
            ReportSection(
                "Inboxes and files",
                [
                    _build_inbox_table(overview),
                    _build_file_table("Rejected", overview.rejected, "fail"),
                    _build_file_table("Waiting", overview.waiting, ""),
                    _build_file_table("Passed over", overview.passed_over, "muted"),
                ],
            ),
            ReportSection("Revisions", [_build_revisions_table(overview.runs)]),
        ],
    )
    return render_page(
        page_content, script=script, written=overview.written, stale_after=overview.stale_after
    )


def _build_headline(overview: Overview) -> HeadlineBlock:
    held_count = sum(bool(run.held) for run in overview.runs)
    problems = [
        (sum(bool(inbox.problem) for inbox in overview.inboxes), "inbox folder", "cannot be read"),
        (len(overview.faults), "fault", "in the watcher's work"),
        (held_count, "run", "with calls held"),
        (sum(bool(run.problem) for run in overview.runs), "run", "not finished"),
        (len(overview.rejected), "file", "rejected"),
        (len(overview.companions), "file", "to apply or dismiss"),
    ]
    problem_summary = ", ".join(
        f"{format_count(n, noun)} {description}" for n, noun, description in problems if n
    )
    failed_count = sum(len(run.failed_samples) for run in overview.runs)
    counts: list[tuple[int, str, Tone]] = [
        (len(overview.runs) + overview.older_runs, "Runs", ""),
        (held_count, "Held", "fail"),
        (failed_count, "Failed samples", "fail"),
        (len(overview.waiting), "Waiting", ""),
        (len(overview.rejected), "Rejected files", "fail"),
    ]
    if problem_summary:
        return HeadlineBlock("fail", "Needs attention", f"{problem_summary}.", counts)
    if withheld := [run.run for run in overview.runs[:_RECENT_RUN_COUNT] if run.withheld]:
        headline = f"{format_count(len(withheld), 'recent run')} without calls"
        return HeadlineBlock("warn", headline, format_distinct(withheld, 3), counts)
    if failed_runs := [run for run in overview.runs if run.failed_samples]:
        is_recent = any(run.failed_samples for run in overview.runs[:_RECENT_RUN_COUNT])
        names = format_distinct(
            (sample.alias or sample.name for run in failed_runs for sample in run.failed_samples), 3
        )
        return HeadlineBlock(
            "warn" if is_recent else "",
            f"{format_count(failed_count, 'failed sample')} "
            f"in {format_count(len(failed_runs), 'run')}",
            f"{names}. {_describe_run_window(overview)}".strip(),
            counts,
        )
    return HeadlineBlock("pass", "Nothing is held or rejected", "", counts)


def _describe_run_window(overview: Overview) -> str:
    if not overview.older_runs:
        return ""
    return f"Only the {len(overview.runs):,} runs on this page are counted."


def _build_failed_samples_table(overview: Overview) -> TableBlock:
    rows: list[list[ReportCell]] = [
        [
            StyledText(
                sample.name,
                link=f"{_quote_path(run.revisions[-1].report)}#sample={_quote_path(sample.name)}",
                beside="" if sample.role == "sample" else sample.role,
                below="" if sample.alias == sample.name else sample.alias,
            ),
            run.run,
            run.date,
            capitalize_sentence(shorten(sample.reasons, _MAX_REASON_LENGTH, placeholder=" …")),
        ]
        for run in overview.runs
        for sample in run.failed_samples
    ]
    return TableBlock(
        help="The newest first, whether or not they have been repeated since. "
        + _describe_run_window(overview),
        headings=["Sample", "Run", "Date", "Why it failed"],
        rows=rows,
        numeric=[2],
        row_limit=_MAX_FAILED_SAMPLES,
    )


def _build_alerts(overview: Overview) -> list[NoticeBlock]:
    alerts = [
        NoticeBlock("fail", f"Inbox {inbox.name} cannot be read", [inbox.problem])
        for inbox in overview.inboxes
        if inbox.problem
    ]
    if overview.faults:
        alerts.append(
            NoticeBlock("fail", "The watcher cannot do all its work", list(overview.faults))
        )
    held_runs = [run for run in overview.runs if run.held]
    alerts += [
        NoticeBlock(
            "fail",
            f"{run.run} is held",
            [capitalize_sentence(run.held)],
            commands=run.hold_commands,
        )
        for run in held_runs[:_MAX_HOLD_NOTICES]
    ]
    if other_runs := held_runs[_MAX_HOLD_NOTICES:]:
        lines = [
            format_distinct(run.run for run in other_runs),
            "Each one's report gives its commands.",
        ]
        alerts.append(
            NoticeBlock("fail", f"{format_count(len(other_runs), 'more run')} held", lines)
        )
    return alerts


def _create_companion_notice(companion: CompanionRow) -> NoticeBlock:
    lines = ["Applying it would change:"] if companion.differences else []
    lines += companion.differences[:_MAX_DIFFERENCES]
    if (hidden_count := len(companion.differences) - _MAX_DIFFERENCES) > 0:
        lines.append(f"And {hidden_count} more: assayproc status --json lists all.")
    commands = [
        f"To apply it: {companion.apply_command}",
        f"To dismiss it: {companion.dismiss_command}",
    ]
    return NoticeBlock("warn", f"{companion.file} {companion.reason}", lines, commands=commands)


def _build_runs_table(overview: Overview) -> TableBlock | NoticeBlock:
    if not overview.runs:
        return NoticeBlock("", "No runs yet", ["A run appears here once its files are whole."])
    older_runs_note = (
        f" assayproc status --json lists {format_count(overview.older_runs, 'older run')} too."
    )
    return TableBlock(
        help="The newest first. A run's name opens its latest report."
        + (older_runs_note if overview.older_runs else ""),
        headings=["Run", "Date", "Assay", "Lot", "Samples", "QC", "Calls", "Revision"],
        rows=[_build_run_row(run) for run in overview.runs],
        numeric=[1, 4, 7],
        row_tones=["fail" if run.held or run.problem else "" for run in overview.runs],
    )


def _build_run_row(run: RunRow) -> list[ReportCell]:
    latest = run.revisions[-1]
    failed_names = format_distinct((s.alias or s.name for s in run.failed_samples), 3)
    verdicts = [
        *([StyledText("Not finished", "fail", below=run.problem)] if run.problem else []),
        *(
            [StyledText(f"{len(run.failed_samples):,} failed", "fail", below=failed_names)]
            if run.failed_samples
            else []
        ),
        *([StyledText(f"{run.warned:,} warned", "warn")] if run.warned else []),
    ]
    has_multiple_signatures = len(run.calls) > 1
    calls = [
        StyledText(f"{name}: {call_counts}" if has_multiple_signatures else call_counts)
        for name, call_counts in run.calls.items()
    ]
    if run.held:
        calls = [StyledText("Held", "fail", below=run.held)]
    elif run.rejected:
        calls = [
            StyledText("Rejected", "fail", below=run.rejected),
            StyledText(
                f"{format_count(len(run.samples_to_repeat), 'sample')} to repeat",
                below=format_distinct(run.samples_to_repeat, 12),
            ),
        ]
    elif run.withheld:
        calls = [StyledText("No calls", "fail", below=run.withheld)]
    if run.released:
        calls.append(StyledText("", below=run.released, tags=("released",)))
    platform = get_platform_label(run.platform)
    return [
        StyledText(run.run, link=_quote_path(latest.report)),
        run.date,
        platform if run.assay in ("", run.platform) else f"{run.assay} ({platform})",
        run.lot,
        f"{run.samples:,}",
        verdicts or StyledText("All passed", "" if run.held or run.rejected else "pass"),
        calls or "–",
        str(latest.number),
    ]


def _build_inbox_table(overview: Overview) -> TableBlock:
    rows: list[list[ReportCell]] = [
        [
            StyledText(inbox.name, below="" if inbox.path == inbox.name else inbox.path),
            format_local_time(inbox.last_good_scan) or "never",
            _build_inbox_state_cell(inbox),
        ]
        for inbox in overview.inboxes
    ]
    return TableBlock(headings=["Inbox", "Last good scan", "State"], rows=rows)


def _build_inbox_state_cell(inbox: InboxRow) -> StyledText:
    if inbox.problem:
        return StyledText(inbox.problem, "fail")
    return (
        StyledText("Readable", "pass")
        if inbox.last_good_scan
        else StyledText("Not scanned yet", "muted")
    )


def _build_file_table(title: str, files: Sequence[FileRow], tone: Tone) -> TableBlock:
    listed_files = files[:_MAX_LISTED_FILES]
    return TableBlock(
        title=f"{title} ({len(files):,})",
        help=f"The first {len(listed_files)}; assayproc status --json lists all."
        if listed_files != files
        else "",
        headings=["File", "Why", "Since"],
        rows=[[file.file, file.reason, format_local_time(file.since)] for file in listed_files],
        row_tones=[tone] * len(listed_files),
        collapsed=tone == "muted",
    )


def _build_revisions_table(runs: Sequence[RunRow]) -> TableBlock:
    rows: list[list[ReportCell]] = [
        [
            run.run,
            StyledText(
                f"r{revision.number}",
                link=_quote_path(revision.report),
                tags=() if revision is run.revisions[-1] else ("superseded",),
            ),
            format_local_time(revision.time),
            revision.account,
            revision.reason,
        ]
        for run in runs
        if len(run.revisions) > 1
        for revision in reversed(run.revisions)
    ]
    return TableBlock(
        help="Runs that were processed more than once. Earlier results are kept as they were.",
        headings=["Run", "Revision", "When", "Who", "Why"],
        rows=rows,
    )


def _quote_path(path: str) -> str:
    return quote(path, errors="replace")
