"""The first page: everything that waits for a person."""

from flask import Blueprint, render_template

from assayproc.console.context import get_ledger, get_state
from assayproc.console.search_index import PAGE_SIZE
from assayproc.watch.clock import Clock
from assayproc.watch.heartbeat import read_heartbeat
from assayproc.watch.state import get_tables_version, select_items
from assayproc.watch.status import get_watcher_status, list_companion_entries, read_lists
from assayproc.workspace import outbox
from assayproc.workspace.holds.commands import format_finish_command
from assayproc.workspace.recovery.state import list_unfinished_restores
from assayproc.workspace.revisions import list_latest_revisions

blueprint = Blueprint("todo", __name__)
_MAX_SHOWN_SAMPLES = 10


@blueprint.get("/")
def show_todo() -> str:
    ledger, index = get_ledger(), get_state().index
    heartbeat = read_heartbeat(ledger.root)
    file_lists = read_lists(ledger, heartbeat)
    held_rows = index.find_runs(ledger, state="held")
    unfinished_rows = index.find_runs(ledger, state="unfinished")
    listed_runs = {row["run"] for row in (*held_rows, *unfinished_rows)}
    unbound_items = (
        select_items(ledger, "state = 'unused' AND present = 1")
        if get_tables_version(ledger)
        else []
    )
    return render_template(
        "todo.html",
        watcher=get_watcher_status(ledger.root, heartbeat, Clock()),
        faults=heartbeat.faults if heartbeat else {},
        outbox_pending=outbox.count_pending(ledger),
        finish_command=list_unfinished_restores(ledger) and format_finish_command(ledger.root),
        held=list_latest_revisions(ledger, (row["run"] for row in held_rows[:PAGE_SIZE])),
        has_more_held=len(held_rows) > PAGE_SIZE,
        unfinished=unfinished_rows[:PAGE_SIZE],
        has_more_unfinished=len(unfinished_rows) > PAGE_SIZE,
        companions=list_companion_entries(ledger),
        samples=index.find_samples(ledger, status="repeat")[:_MAX_SHOWN_SAMPLES],
        sample_count=index.count_open_samples(ledger),
        rejected=file_lists.rejected,
        waiting=[entry for entry in file_lists.waiting if entry.file not in listed_runs],
        unbound={str(ledger.root / item.inbox / item.name): item for item in unbound_items},
        inbox_prefix=str(ledger.root / "_")[:-1],
    )
