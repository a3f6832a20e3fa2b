"""Write the workspace's index.html from the newest ledger entries, at a bounded cost."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from assayproc.report.workspace_model import (
    ChartPoint,
    CompanionRow,
    ControlChart,
    FailedSampleRow,
    FileRow,
    InboxRow,
    Overview,
    RevisionRow,
    RunRow,
)
from assayproc.timestamps import get_utc_timestamp
from assayproc.workspace.assets import ensure_shared_script
from assayproc.workspace.control_charts import ControlLimits, compute_control_limits
from assayproc.workspace.filesystem import write_atomically
from assayproc.workspace.holds.commands import list_hold_commands
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import ChartSeries, Revision, list_revisions
from qc.westgard import has_rejection_rule
lazy from assayproc.report.workspace_page import render_workspace_page

INDEX_FILE = "index.html"
MAX_SHOWN_RUNS = 200
MAX_SHOWN_SERIES = 60
MAX_SHOWN_POINTS = 200
# By workspace, then by the hash of a run's latest event: the rows of the page last written.
_cached_run_rows: dict[Path, dict[str, RunRow]] = {}


def write_index(
    ledger: Ledger,
    *,
    inboxes: Sequence[InboxRow] = (),
    companions: Sequence[CompanionRow] = (),
    waiting: Sequence[FileRow] = (),
    rejected: Sequence[FileRow] = (),
    passed_over: Sequence[FileRow] = (),
    faults: Sequence[str] = (),
    stale_after: float | None = None,
) -> None:
    """Write the page: the watcher's lists as given, and the ledger's runs and charts."""
    runs = query_run_rows(ledger)
    overview = Overview(
        name=ledger.root.name,
        written=get_utc_timestamp(),
        stale_after=stale_after,
        inboxes=tuple(inboxes),
        faults=tuple(faults),
        companions=tuple(companions),
        waiting=tuple(waiting),
        rejected=tuple(rejected),
        passed_over=tuple(passed_over),
        runs=runs,
        older_runs=ledger.execute_query("SELECT count(*) FROM runs")[0][0] - len(runs),
        charts=query_control_charts(ledger),
    )
    page = render_workspace_page(overview, script=ensure_shared_script(ledger.root))
    write_atomically(ledger.root, ledger.root / INDEX_FILE, page)


def query_run_rows(ledger: Ledger) -> tuple[RunRow, ...]:
    """Return the newest runs, and the newest that are held or unfinished."""
    # A held or unfinished run stays on the page, however many have come since.
    run_names = ledger.execute_query(
        "SELECT run, (SELECT hash FROM events WHERE events.seq = runs.seq) FROM runs"
        " WHERE seq IN (SELECT seq FROM runs ORDER BY seq DESC LIMIT ?1)"
        " OR seq IN (SELECT seq FROM runs WHERE hold != '' OR problem != ''"
        " ORDER BY seq DESC LIMIT ?1) ORDER BY date DESC, arrival DESC",
        MAX_SHOWN_RUNS,
    )
    # An event's hash covers every earlier event, so it identifies all of the run's revisions.
    cached_rows = _cached_run_rows.get(ledger.root, {})
    rows = {
        event_hash: cached_rows.get(event_hash)
        or _build_run_row(ledger.root, list_revisions(ledger, run))
        for run, event_hash in run_names
    }
    _cached_run_rows[ledger.root] = rows
    return tuple(rows.values())


def _build_run_row(root: Path, revisions: list[Revision]) -> RunRow:
    latest = revisions[-1]
    return RunRow(
        run=latest.run,
        platform=latest.platform,
        revisions=tuple(
            RevisionRow(
                number=revision.number,
                report=f"{revision.path}/report.html",
                time=revision.time,
                account=revision.account,
                reason="; ".join(filter(None, (revision.reason, revision.overrides))),
            )
            for revision in revisions
        ),
        date=latest.date,
        assay=latest.assay,
        lot=latest.lot,
        samples=len(latest.samples),
        warned=latest.warned,
        failed_samples=tuple(
            FailedSampleRow(
                name=sample.name, alias=sample.given, role=sample.role, reasons=sample.reasons
            )
            for sample in latest.samples
            if sample.status == "fail"
        ),
        calls=latest.call_counts,
        held=latest.hold,
        withheld=latest.withheld_reason,
        hold_commands=tuple(list_hold_commands(root, latest)),
        released="" if latest.block_note else latest.released,
        rejected=latest.rejection.describe() if latest.rejection else "",
        samples_to_repeat=tuple(latest.samples_to_repeat),
        problem=latest.problem,
    )


def query_control_charts(ledger: Ledger) -> tuple[ControlChart, ...]:
    """Build the control charts. Lots with the same stated limits share one chart."""
    series_rows = ledger.execute_query(
        "SELECT about FROM series AS s WHERE EXISTS (SELECT 1 FROM points WHERE series = s.series)"
        " ORDER BY seq DESC LIMIT ?",
        MAX_SHOWN_SERIES,
    )
    charts: dict[ChartSeries, list[ChartSeries]] = {}
    for (series_json,) in series_rows:
        series = msgspec.json.decode(series_json, type=ChartSeries)
        key = series if series.sd is None else msgspec.structs.replace(series, lot="")
        charts.setdefault(key, []).append(series)
    keys = sorted(
        charts,
        key=lambda chart_key: (
            not chart_key.control,
            chart_key.assay,
            chart_key.control,
            chart_key.analyte,
        ),
    )
    return tuple(
        _query_chart(ledger, charts[key], compute_control_limits(ledger, key)) for key in keys
    )


def _query_chart(ledger: Ledger, lots: list[ChartSeries], baseline: ControlLimits) -> ControlChart:
    rows: list[Any] = sorted(
        (*row, series.lot)
        for series in lots
        for row in ledger.execute_query(
            "SELECT date, arrival, position, run, value, broken FROM points WHERE series = ?"
            " ORDER BY date DESC, arrival DESC, position DESC LIMIT ?",
            series.id,
            MAX_SHOWN_POINTS,
        )
    )
    series = lots[0]
    lot_names = ", ".join(sorted(lot_series.lot for lot_series in lots if lot_series.lot))
    return ControlChart(
        title=series.title,
        group=", ".join(
            filter(None, (series.assay, series.instrument, lot_names and f"lot {lot_names}"))
        ),
        unit=series.analyte,
        points=tuple(
            ChartPoint(
                run=run,
                date=date,
                value=value,
                lot=lot,
                level=_classify_violations(broken.split()),
                rules=tuple(broken.split()),
            )
            for date, _, _, run, value, broken, lot in rows[-MAX_SHOWN_POINTS:]
        ),
        mean=baseline.mean,
        sd=baseline.sd,
        baseline=baseline.origin,
        rules=series.rules,
    )


def _classify_violations(broken: list[str]) -> Literal["ok", "warn", "reject"]:
    if has_rejection_rule(broken):
        return "reject"
    return "warn" if broken else "ok"
