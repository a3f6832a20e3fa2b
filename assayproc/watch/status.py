"""The data of `assayproc status`. This module imports no heavy library."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from assayproc.watch.clock import Clock
from assayproc.watch.heartbeat import (
    Heartbeat,
    InboxHealth,
    ListEntry,
    is_locked,
    read_heartbeat,
)
from assayproc.watch.state import (
    Item,
    get_run_inputs,
    get_tables_version,
    normalize_name,
    select_items,
    select_runs,
)
from assayproc.workspace import outbox
from assayproc.workspace.companion_reviews import ReviewType, list_reviews
from assayproc.workspace.holds.causes import CompanionKind
from assayproc.workspace.holds.commands import list_hold_commands, quote_argument
from assayproc.workspace.ledger import Ledger, open_ledger
from assayproc.workspace.revisions import (
    Revision,
    RunState,
    SampleHit,
    find_sample,
    list_run_states,
)

STATUS_VERSION = 1
_MAX_PASSED_OVER_ENTRIES = 500  # the ledger's events have the rest
type WatcherState = Literal["running", "hung", "finished", "stopped", "died", "never started"]

_UNBOUND_REASONS = {
    "sheet": "{}, and waits for its run. If that is here, the sheet is not bound to "
    "it: name it after the export (plate7_samples.csv for plate7.csv), add a `file` column, or run",
    "map": "{}, and waits for its export. If that is here, the map is not bound to "
    "it: name it after the export (plate7_map.csv for plate7.csv), or run",
}
_DEFAULT_DESCRIPTIONS = {"sheet": "is a sample sheet", "map": "is a plate map"}
_ATTACH_OPTIONS = {"sheet": "--samples", "map": "--plate-map"}
_REVIEW_SUMMARIES = {
    "candidate": "is a candidate for run {}: it names the run's samples, but is not bound to it",
    "correction": "is a proposed correction of run {}",
    "conflict": "disagrees with another file that is bound to run {}",
    "contradiction": "contradicts names that the export of run {} states",
}


class WatcherStatus(msgspec.Struct, frozen=True, kw_only=True):
    alive: bool
    state: WatcherState
    heartbeat: str = ""
    pid: int | None = None
    host: str = ""
    program: str = ""


class RunStatus(RunState, frozen=True):
    short: str = ""  # such as "11 of 12 lanes"
    withheld: str = ""  # why its passed samples have no calls, such as an absent control
    hold_commands: tuple[str, ...] = ()  # each way to end its hold
    rejection: str = ""  # who rejected it, and why
    samples_to_repeat: tuple[str, ...] = ()


class CompanionEntry(msgspec.Struct, frozen=True, kw_only=True):
    """A sample sheet or plate map that waits for a person's decision."""

    id: str
    type: ReviewType
    kind: CompanionKind
    run: str
    file: str
    sha256: str
    since: str
    reason: str
    differences: tuple[str, ...]
    apply_command: str
    dismiss_command: str


class FileLists(msgspec.Struct, frozen=True, kw_only=True):
    waiting: list[ListEntry] = []
    rejected: list[ListEntry] = []
    passed_over: list[ListEntry] = []
    passed_over_count: int = 0


class Status(FileLists, frozen=True, kw_only=True):
    version: int = STATUS_VERSION
    watcher: WatcherStatus
    runs: list[RunStatus]
    companions: list[CompanionEntry]
    inboxes: tuple[InboxHealth, ...]
    faults: dict[str, str]
    outbox_pending: int


class SampleLookupResult(msgspec.Struct, frozen=True, kw_only=True):
    version: int = STATUS_VERSION
    found: list[SampleHit]
    waiting: list[ListEntry]  # files that name the sample, but are in no result yet


def read_status(workspace: Path, clock: Clock | None = None) -> Status:
    root = workspace.absolute()
    with open_ledger(root) as ledger:
        heartbeat = read_heartbeat(root)
        lists = read_lists(ledger, heartbeat)
        query = "SELECT run, short FROM watch_runs WHERE short != ''"
        shortfalls = dict(ledger.execute_query(query)) if get_tables_version(ledger) else {}
        flagged = _load_flagged_revisions(ledger)
        return Status(
            watcher=get_watcher_status(root, heartbeat, clock or Clock()),
            runs=[
                _create_run_status(root, run, shortfalls.get(run.run, ""), flagged.get(run.run))
                for run in list_run_states(ledger)
            ],
            companions=list_companion_entries(ledger),
            inboxes=heartbeat.inboxes if heartbeat else (),
            faults=heartbeat.faults if heartbeat else {},
            outbox_pending=outbox.count_pending(ledger),
            **msgspec.structs.asdict(lists),
        )


def _load_flagged_revisions(ledger: Ledger) -> dict[str, Revision]:
    """Return, by run, each latest revision that may be held, rejected or without calls."""
    condition = "seq IN (SELECT seq FROM runs)"
    if get_tables_version(ledger) >= 2:
        condition = """seq IN (SELECT seq FROM watch_flagged JOIN runs USING (key) UNION
            SELECT seq FROM runs
            WHERE seq > (SELECT value FROM watch_meta WHERE key = 'last_event'))"""
    return {event.run: event.decode_details(Revision) for event in ledger.query_events(condition)}


def _create_run_status(
    root: Path, state: RunState, shortfall: str, revision: Revision | None
) -> RunStatus:
    fields = msgspec.structs.asdict(replace(state, path=str(root / state.path)))
    if revision is None:
        return RunStatus(**fields, short=shortfall)
    return RunStatus(
        **fields,
        short=shortfall,
        withheld=revision.withheld_reason,
        hold_commands=tuple(list_hold_commands(root, revision)),
        rejection=revision.rejection.describe() if revision.rejection else "",
        samples_to_repeat=tuple(revision.samples_to_repeat),
    )


def list_companion_entries(ledger: Ledger, limit: int = -1) -> list[CompanionEntry]:
    workspace = quote_argument(str(ledger.root))
    entries = []
    for review in list_reviews(ledger, limit):
        arguments = f'{workspace} {quote_argument(review.run)} {review.id} --reason "..."'
        entry = CompanionEntry(
            id=review.id,
            type=review.type,
            kind=review.kind,
            run=review.run,
            file=str(ledger.root / review.inbox / review.name) if review.inbox else review.name,
            sha256=review.sha256,
            since=review.since,
            reason=_REVIEW_SUMMARIES[review.type].format(review.run),
            differences=review.differences,
            apply_command=f"assayproc apply {arguments}",
            dismiss_command=f"assayproc dismiss {arguments}",
        )
        entries.append(entry)
    return entries


def locate_sample(workspace: Path, name: str) -> SampleLookupResult:
    root = workspace.absolute()
    with open_ledger(root) as ledger:
        hits = find_sample(ledger, name)
        condition = (
            "id IN (SELECT item FROM watch_names WHERE key = ?) AND +run != '' AND +state = 'used'"
        )
        files = (
            select_items(ledger, condition, normalize_name(name))
            if get_tables_version(ledger)
            else []
        )
        waiting = [
            _create_entry(
                ledger,
                file,
                f"is in run {run.name}, which {_describe_delay(run.shortfall, run.note)}",
            )
            for file in files
            if file.run not in {hit.run for hit in hits}
            for run in select_runs(ledger, "folded = ? AND phase != 'done'", file.run.casefold())
        ]
        lists = read_lists(ledger, read_heartbeat(root))
    waiting += [
        entry
        for entry in (*lists.waiting, *lists.rejected)
        if normalize_name(entry.file) == normalize_name(name)
    ]
    return SampleLookupResult(
        found=[replace(hit, path=str(root / hit.path)) for hit in hits],
        waiting=list({entry.file: entry for entry in waiting}.values()),
    )


def read_lists(ledger: Ledger, heartbeat: Heartbeat | None) -> FileLists:
    """List every file that is in no result, and every run that is waiting."""
    if not get_tables_version(ledger):
        return FileLists()
    waiting = [*_list_waiting_runs(ledger), *(heartbeat.unread if heartbeat else ())]
    pending_condition = "state IN ('incomplete', 'unused') AND present = 1"
    # A companion that is under review, or was, has its own list.
    if get_tables_version(ledger) >= 2:
        pending_condition += """ AND NOT EXISTS (SELECT 1 FROM watch_reviews AS r
                       WHERE r.sha256 = watch_items.sha256)
                       AND NOT EXISTS (SELECT 1 FROM watch_dismissals
                       WHERE identifier IN (sha256, 'bound ' || sha256))"""
    for item in select_items(ledger, f"{pending_condition} ORDER BY +id"):
        waiting.append(_create_entry(ledger, item, _describe_pending_item(ledger, item)))
    rejected = [
        _create_entry(ledger, item, item.reason)
        for item in select_items(ledger, "state IN ('rejected', 'cut') AND present = 1 ORDER BY id")
    ]
    removed_prefix = "was removed from the inbox. Until then: "
    removed = []
    for run in select_runs(ledger, "phase = 'rejected'"):
        reason = f"is in run {run.name}, which {_describe_delay('', run.note)}"
        for file in get_run_inputs(ledger, run.name):
            if file.is_present:
                rejected.append(_create_entry(ledger, file, reason))
            else:
                removed.append(_create_entry(ledger, file, removed_prefix + reason))
    passed_over_condition = """state IN ('duplicate', 'passed over', 'old', 'replaced')
               OR state IN ('rejected', 'incomplete', 'cut') AND present = 0"""
    newest_condition = (
        f"id IN (SELECT id FROM watch_items WHERE {passed_over_condition}) ORDER BY id DESC LIMIT ?"
    )
    rejected_states = ("rejected", "incomplete", "cut")
    passed_over = [
        _create_entry(
            ledger,
            item,
            removed_prefix + item.reason if item.state in rejected_states else item.reason,
        )
        for item in select_items(ledger, newest_condition, _MAX_PASSED_OVER_ENTRIES)
    ]
    ((count,),) = ledger.execute_query(
        f"SELECT count(*) FROM watch_items WHERE {passed_over_condition}"
    )
    return FileLists(
        waiting=waiting,
        rejected=rejected,
        passed_over=[*removed, *passed_over],
        passed_over_count=len(removed) + count,
    )


def _describe_pending_item(ledger: Ledger, item: Item) -> str:
    if item.kind not in _UNBOUND_REASONS:
        return f"may still be being written: {item.reason}"
    workspace, file = (
        quote_argument(str(path)) for path in (ledger.root, ledger.root / item.inbox / item.name)
    )
    command = (
        f'assayproc reprocess {workspace} RUN {_ATTACH_OPTIONS[item.kind]} {file} --reason "..."'
    )
    description = item.reason or _DEFAULT_DESCRIPTIONS[item.kind]  # 0.2.0 stored no reason
    return f"{_UNBOUND_REASONS[item.kind].format(description)}: {command}"


def _list_waiting_runs(ledger: Ledger) -> Iterator[ListEntry]:
    queued_runs = select_runs(ledger, "phase IN ('due', 'blocked')")
    for run in (*queued_runs, *select_runs(ledger, "phase = 'done' AND note != ''")):
        shortfall = run.shortfall if run.has_new_inputs else ""
        reason = run.note if run.phase == "done" else _describe_delay(shortfall, run.note)
        yield ListEntry(file=run.name, reason=reason, since=run.since)


def _describe_delay(shortfall: str, note: str) -> str:
    if note:
        return f"is not processed. {note}"
    return f"has {shortfall}, and waits for the rest." if shortfall else "is next to be processed."


def _create_entry(ledger: Ledger, item: Item, reason: str) -> ListEntry:
    return ListEntry(
        file=str(ledger.root / item.inbox / item.name), reason=reason, since=item.since
    )


def get_watcher_status(root: Path, heartbeat: Heartbeat | None, clock: Clock) -> WatcherStatus:
    if heartbeat is None:
        return WatcherStatus(alive=False, state="never started")
    state: WatcherState = heartbeat.state
    if state == "running":
        if is_locked(root) is False:
            state = "died"
        elif clock.get_seconds_since(heartbeat.time) > heartbeat.stale_after_seconds:
            state = "hung"
    return WatcherStatus(
        alive=state == "running",
        state=state,
        heartbeat=heartbeat.time,
        pid=heartbeat.pid,
        host=heartbeat.host,
        program=heartbeat.program,
    )
