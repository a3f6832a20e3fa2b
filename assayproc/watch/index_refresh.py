"""Write index.html with the watcher's status."""

from assayproc.report.workspace_model import CompanionRow, FileRow, InboxRow
from assayproc.watch.clock import Clock
from assayproc.watch.heartbeat import (
    INBOX_FAULT_PREFIX,
    Heartbeat,
    ListEntry,
    read_heartbeat,
)
from assayproc.watch.status import get_watcher_status, list_companion_entries, read_lists
from assayproc.workspace.index_page import write_index
from assayproc.workspace.ledger import Ledger

PAGE_SECONDS = 300  # a running watcher writes index.html at least this often
_MAX_PAGE_COMPANIONS = 50


def refresh_index(ledger: Ledger, heartbeat: Heartbeat | None = None) -> None:
    """Write index.html. It warns of its own age unless no watcher is meant to be running."""
    watcher_problem = ""
    if heartbeat is None:  # a page written by another command must still show a dead watcher
        heartbeat = read_heartbeat(ledger.root)
        if get_watcher_status(ledger.root, heartbeat, Clock()).state not in (
            "running",
            "finished",
        ):
            watcher_problem = "is not being watched"
    inboxes = [
        InboxRow(
            name=entry.path,
            last_good_scan=entry.last_good_scan,
            problem=watcher_problem or entry.problem,
        )
        for entry in (heartbeat.inboxes if heartbeat else ())
    ]
    lists, faults = read_lists(ledger, heartbeat), heartbeat.faults if heartbeat else {}
    write_index(
        ledger,
        inboxes=inboxes,
        companions=[
            CompanionRow(
                file=entry.file,
                reason=entry.reason,
                differences=entry.differences,
                apply_command=entry.apply_command,
                dismiss_command=entry.dismiss_command,
            )
            for entry in list_companion_entries(ledger, _MAX_PAGE_COMPANIONS)
        ],
        waiting=_to_file_rows(lists.waiting),
        rejected=_to_file_rows(lists.rejected),
        passed_over=_to_file_rows(lists.passed_over),
        faults=[
            f"{s} {problem}"
            for s, problem in faults.items()
            if not s.startswith(INBOX_FAULT_PREFIX)
        ],
        stale_after=3 * PAGE_SECONDS if heartbeat and heartbeat.state != "finished" else None,
    )


def _to_file_rows(entries: list[ListEntry]) -> list[FileRow]:
    return [FileRow(file=entry.file, reason=entry.reason, since=entry.since) for entry in entries]
