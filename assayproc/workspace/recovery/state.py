"""The ledger's record of a restore, and its effect on later revisions.

A run is held:

- when the watcher processes it, if its files were in an inbox or the archive at the restore, if the
  outbox had its measurements, if it is dated between the backup and the restore, or if it has a
  revision from before the restore;
- at its next revision, if the outbox or its receipts show a revision that the workspace lacks;
- at once, if its latest revision was queued and nothing shows that it was delivered.

If results may have been lost, it is also held, until a person finishes the restore:

- when the watcher processes it, if it has no date, or its date or its file is older than the
  restore. The outbox cannot show that a run is new: another export of it may have other hashes;
- at a `reprocess`, if the newer results were unavailable or could not be adopted.
"""

import datetime as dt
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from assayproc.timestamps import get_utc_timestamp
from assayproc.workspace.holds.causes import RestoreHold
from assayproc.workspace.ledger import Event, Ledger
from assayproc.workspace.revisions import RevisionCause

RESTORE, RESTORE_FINISHED = "restore", "restore finished"
# The LIMS keeps a result's highest revision, and a lost revision's number may be unknown. So
# numbering resumes above the next multiple of this.
_REVISION_GAP = 100


class RestoreRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    backup_head: str  # the last event of the ledger that was restored
    backup_date: str
    is_complete: bool  # whether the workspace is known to have every result that preceded it
    has_newer_results: bool  # whether the `results/` that followed the backup was available
    first_number: int  # the lowest number of a revision that supersedes a lost one
    adopted_runs: tuple[str, ...] = ()
    # By run name without case: the highest delivered revision, where the ledger lacks it.
    lost_revisions: Mapping[str, int] = {}


class RestoreEffect(NamedTuple):
    revision_number: int
    holds: tuple[RestoreHold, ...] = ()


def record_restore(
    ledger: Ledger, record: RestoreRecord, hashes: Iterable[str], *, by: tuple[str, str]
) -> None:
    """Append `record`, and store the `hashes` of the files and results that precede it."""
    with ledger.transaction():
        ledger.execute_query(
            "CREATE TABLE IF NOT EXISTS restore_hashes (hash PRIMARY KEY) WITHOUT ROWID"
        )
        _store_pre_restore_hashes(ledger, hashes)
        ledger.append(RESTORE, record, author=by)


def compute_first_number(ledger: Ledger, backup_time: str, lost_numbers: Iterable[int]) -> int:
    """Return a revision number above `lost_numbers`, and above those of any earlier restore."""
    earlier_numbers = [
        event.decode_details(RestoreRecord).first_number
        for event in ledger.query_events("action = ?", RESTORE)
    ]
    # An earlier restore of this backup may be lost too, so the number grows with the backup's age.
    age = dt.datetime.fromisoformat(get_utc_timestamp()) - dt.datetime.fromisoformat(backup_time)
    age_hours = max(age // dt.timedelta(hours=1), 0)
    return _skip_numbers(max([0, *earlier_numbers, *lost_numbers])) + age_hours * _REVISION_GAP


def record_file_age(ledger: Ledger, file_hashes: Iterable[str], modified_ns: int) -> None:
    """Store `file_hashes` if their file is older than an unfinished restore."""
    if any(
        modified_ns < dt.datetime.fromisoformat(event.time).timestamp() * 1e9
        for event in list_unfinished_restores(ledger)
    ):
        _store_pre_restore_hashes(ledger, file_hashes)


def list_unfinished_restores(ledger: Ledger) -> list[Event]:
    """Return the restores that may have lost results, and that no person has finished."""
    events = ledger.query_events(
        "action = ? AND seq > (SELECT coalesce(max(seq), 0) FROM events WHERE action = ?)",
        *(RESTORE, RESTORE_FINISHED),
    )
    return [event for event in events if not event.decode_details(RestoreRecord).is_complete]


def list_adopted_runs(ledger: Ledger, after_event: int = 0) -> list[tuple[int, str]]:
    """Return each run that a restore after `after_event` adopted, with that restore's event."""
    events = ledger.query_events("action = ? AND seq > ? ORDER BY seq", RESTORE, after_event)
    return [
        (event.seq, run)
        for event in events
        for run in event.decode_details(RestoreRecord).adopted_runs
    ]


def get_restore_effect(
    ledger: Ledger, run: str, cause: RevisionCause, date: str, hashes: Collection[str], number: int
) -> RestoreEffect:
    """Return the number and hold of a revision that would otherwise be `number` of `run`.

    `date` is the run's own, or empty. `hashes` are those of its files, and its result keys. Only a
    run's first revision after a restore is affected, and one that adds an older plate.
    """
    rows = ledger.execute_query("SELECT seq, date FROM runs WHERE key = ?", run.casefold())
    latest_event, latest_date = rows[0] if rows else (0, "")
    if cause == "arrival" and date and date < latest_date:
        latest_event = 0
    effect = RestoreEffect(number)
    for event in ledger.query_events(
        "action = ? AND seq > ? ORDER BY seq DESC", RESTORE, latest_event
    ):
        record = event.decode_details(RestoreRecord)
        lost_number = record.lost_revisions.get(run.casefold(), 0)
        if cause == "arrival":
            # An instrument's date is local, and may be a day ahead of UTC.
            local_time = dt.datetime.fromisoformat(event.time).astimezone().isoformat()
            restore_date = max(event.time[:10], local_time[:10])
            has_evidence = (
                bool(latest_event)
                or record.backup_date <= date <= restore_date
                or any(_is_pre_restore_hash(ledger, value) for value in hashes)
            )
            may_be_lost = not date or date <= restore_date
        else:
            has_evidence, may_be_lost = cause == "restore", not record.has_newer_results
        is_unfinished = event in list_unfinished_restores(ledger)
        next_number = max(_skip_numbers(number - 1), record.first_number, effect.revision_number)
        if has_evidence or lost_number or (may_be_lost and is_unfinished):
            return RestoreEffect(next_number, (RestoreHold(restore_time=event.time),))
        if may_be_lost and latest_event:  # the LIMS may still have a lost revision's number
            effect = RestoreEffect(next_number)
    return effect


def _skip_numbers(highest_number: int) -> int:
    return (highest_number // _REVISION_GAP + 1) * _REVISION_GAP + 1


def _store_pre_restore_hashes(ledger: Ledger, hashes: Iterable[str]) -> None:
    rows = [(value,) for value in hashes]
    ledger.db.executemany("INSERT OR IGNORE INTO restore_hashes VALUES (?)", rows)


def _is_pre_restore_hash(ledger: Ledger, value: str) -> bool:
    return bool(ledger.execute_query("SELECT 1 FROM restore_hashes WHERE hash = ?", value))
