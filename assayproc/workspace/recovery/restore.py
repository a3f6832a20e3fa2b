"""Restore a backup's ledger, and reconcile it with the results written after the backup."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from assayproc.timestamps import get_utc_timestamp
from assayproc.workspace import outbox
from assayproc.workspace.archive import ARCHIVE_DIRECTORY
from assayproc.workspace.archived_run import process_archived
from assayproc.workspace.audit.verify import IntegrityFault, verify_workspace
from assayproc.workspace.commit import LATEST_FILE
from assayproc.workspace.config import CONFIG_FILE, load_config
from assayproc.workspace.filesystem import (
    WATCHER_LOCK_FILE,
    make_directory,
    make_temporary_path,
    move_path,
    sync_file,
    write_atomically,
)
from assayproc.workspace.ledger import (
    BACKUP_DIRECTORY,
    HEADS_FILE,
    HEADS_HEADER,
    LEDGER_FILE,
    Ledger,
    LedgerHead,
    check_version,
    get_user_and_host,
    open_ledger,
    parse_heads,
    prepare_directory,
    read_heads_file,
)
from assayproc.workspace.next_revision import add_revision
from assayproc.workspace.recovery.adoption import adopt_revisions
from assayproc.workspace.recovery.copies import has_all_results, renew_marker
from assayproc.workspace.recovery.deliveries import DeliveryEvidence, collect_delivery_evidence
from assayproc.workspace.recovery.state import RestoreRecord, compute_first_number, record_restore
from assayproc.workspace.recovery.workspace_files import (
    REPLACED,
    is_ledger_outdated,
    iter_workspace_files,
)
from assayproc.workspace.revisions import Revision, list_revision_keys
from assayproc.workspace.staging import RevisionDraft, build_revision_draft
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.core.source import load_source
from parsers.discovery import find_files, unpack_archive

# SQLite would replay the journal of the replaced ledger into the restored one.
_LEDGER_FILES = tuple(LEDGER_FILE + suffix for suffix in ("", "-journal", "-wal", "-shm"))


class RestoreReport(NamedTuple):
    backup_time: str  # of the last event in the backup
    adopted_revisions: list[Revision]
    warnings: list[str]
    held_revisions: tuple[Revision, ...] = ()
    faults: tuple[IntegrityFault, ...] = ()  # what `verify` finds afterwards


def restore_workspace(backup_directory: Path, root: Path, *, person: str = "") -> RestoreReport:
    """Restore `root` from `backup_directory`. `root` may be absent, damaged or intact.

    Nothing is deleted: the files that are replaced move to `replaced/`. After an interruption,
    the same call completes the restore.
    """
    backup_directory, root = backup_directory.absolute(), root.absolute()
    with closing(_load_backup_ledger(backup_directory)) as database:
        ledger = Ledger(root, database)
        _check_target(ledger, backup_directory)
        had_results = has_all_results(root) and bool(parse_heads(read_heads_file(root)))
        prepare_directory(root)
        with _lock_out_watcher(root):
            for path in iter_workspace_files(backup_directory):
                if not (root / path).exists():
                    _copy_into_workspace(root, backup_directory / path, root / path)
            if (backup_directory / outbox.RECEIPTS_FILE).exists():
                outbox.add_receipts(root, outbox.read_receipts(backup_directory))
            # In memory, and outside `Ledger.transaction`, so that the workspace's heads stay.
            database.execute("BEGIN")
            report = _reconcile_ledger(ledger, has_newer_results=had_results, person=person)
            database.execute("COMMIT")
            (root / LATEST_FILE).unlink(missing_ok=True)
            replaced_directory = _install_ledger(ledger)
            with open_ledger(root) as restored:
                renew_marker(restored)
                restored.write_backup()
                faults = _repair_files(restored, backup_directory, replaced_directory)
                held_revisions = hold_unconfirmed_deliveries(restored, person=person)
    return report._replace(held_revisions=held_revisions, faults=faults)


def reconcile_copied_ledger(ledger: Ledger) -> None:
    """Do what `restore_workspace` does for an older ledger or workspace that was copied by hand."""
    with ledger.transaction():
        _reconcile_ledger(ledger, has_newer_results=has_all_results(ledger.root), person="")


def hold_unconfirmed_deliveries(ledger: Ledger, *, person: str = "") -> tuple[Revision, ...]:
    """Hold each run whose delivery a restore cancelled, because it may or may not have happened."""

    def create_draft(latest: Revision) -> RevisionDraft:
        settings = load_stored_settings(ledger.root, latest.settings)
        result = process_archived(ledger.root, latest.inputs, settings)
        reason = "its delivery is not confirmed after a restore"
        return build_revision_draft(
            ledger, result, latest.inputs, latest, "restore", reason, person=person
        )

    revisions = []
    for run in outbox.list_cancelled_runs(ledger):
        with suppress(InputError):  # a damaged file, which `verify` lists; `recover` tries again
            revisions.append(add_revision(ledger, run, create_draft).after)
    return tuple(filter(None, revisions))


def _reconcile_ledger(ledger: Ledger, *, has_newer_results: bool, person: str) -> RestoreReport:
    head = ledger.get_head()
    backup_time = ledger.query_events("seq = ?", head.seq)[0].time
    adoption = adopt_revisions(ledger)
    warnings = [str(error) for error in adoption.errors]
    try:
        evidence = collect_delivery_evidence(ledger)
    except (OSError, InputError) as error:
        warnings.append(f"The outbox could not be checked for delivered files: {error}")
        evidence = DeliveryEvidence(outbox.read_receipts(ledger.root))
    outbox.cancel_queue(ledger, evidence.delivered)

    lost_revisions = {
        run.casefold(): number
        for run, number in sorted(evidence.delivered - set(list_revision_keys(ledger)))
    }
    file_hashes, read_errors = _hash_arrived_files(ledger.root)
    warnings += [f"{error}. Runs from before now will be held" for error in read_errors]
    has_newer_results = has_newer_results and not (adoption.errors or is_ledger_outdated(ledger))
    record = RestoreRecord(
        backup_head=str(head),
        backup_date=backup_time[:10],
        is_complete=has_newer_results and not (lost_revisions or read_errors),
        has_newer_results=has_newer_results,
        first_number=compute_first_number(ledger, backup_time, lost_revisions.values()),
        adopted_runs=tuple(dict.fromkeys(revision.run for revision in adoption.revisions)),
        lost_revisions=lost_revisions,
    )
    account, host = get_user_and_host()
    record_restore(
        ledger, record, file_hashes | evidence.lost_result_keys, by=(person or account, host)
    )
    return RestoreReport(backup_time, adoption.revisions, warnings)


def _hash_arrived_files(root: Path) -> tuple[set[str], list[str]]:
    """Return the hashes of the files in the archive and the inboxes, and what is unreadable."""
    file_hashes = {path.name for path in (root / ARCHIVE_DIRECTORY).glob("*/*")}
    try:
        inboxes = [root / inbox.path for inbox in load_config(root).inboxes]
    except InputError as error:
        return file_hashes, [str(error)]
    errors = []
    for inbox in inboxes:
        if inbox.resolve().is_relative_to(root.resolve()):
            make_directory(inbox)
        for path in find_files([inbox]):
            try:
                source = load_source(path)
                file_hashes |= {member.sha256 for member in unpack_archive(source, errors=[])}
            except InputError as error:
                if isinstance(error.__cause__, OSError):  # other files can never become a run
                    errors.append(f"{path} {error.problem}")
    return file_hashes, errors


def _load_backup_ledger(backup_directory: Path) -> sqlite3.Connection:
    """Copy the backup's ledger into memory, and check it. The backup itself is only read."""
    problems = []
    # A plain copy of a running workspace may have a torn ledger. Its `backup/` has a valid one.
    for directory in (backup_directory, backup_directory / BACKUP_DIRECTORY):
        if not (path := directory / LEDGER_FILE).is_file():
            continue
        journal = directory / f"{LEDGER_FILE}-journal"
        if journal.exists() and journal.stat().st_size:
            problems.append(f"{path} was copied during a write")
            continue
        database = sqlite3.connect(":memory:", isolation_level=None)
        try:
            if data := path.read_bytes():
                database.deserialize(data)
            _check_ledger(Ledger(directory, database))
        except (InputError, OSError) as error:
            database.close()
            problems.append(f"{path} {getattr(error, 'problem', error)}")
        else:
            return database
    raise InputError(
        f"cannot be restored: {'; '.join(problems) or f'it has no {LEDGER_FILE}'}",
        "Name a directory that `assayproc backup` made, or a workspace's `backup` directory",
        file=str(backup_directory),
    )


def _check_ledger(ledger: Ledger) -> None:
    check_version(ledger)
    if (damage := ledger.execute_query("PRAGMA integrity_check(1)")[0][0]) != "ok":
        raise InputError(f"is damaged ({damage})")
    previous = LedgerHead(0, "")
    for event in ledger.query_events("TRUE ORDER BY seq"):
        if event.compute_chained_hash(previous.hash) != event.hash:
            raise InputError(f"is damaged (event {event.seq} does not match its hash)")
        previous = LedgerHead(event.seq, event.hash)
    if not previous.seq:
        raise InputError("has no events")


def _check_target(backup_ledger: Ledger, backup_directory: Path) -> None:
    root = backup_ledger.root
    if root.resolve().is_relative_to(backup_directory.resolve()):
        raise InputError("is the backup, or inside it", "Name another directory", file=str(root))
    first_hashes = {head.hash for head in parse_heads(read_heads_file(root)) if head.seq == 1}
    is_other = any(
        not sha256.startswith(backup_ledger.get_workspace_id()) for sha256 in first_hashes
    )
    if is_other:
        raise InputError(
            "is another workspace than the one in the backup",
            "Name the workspace that was backed up, or a new directory",
            file=str(root),
        )
    if not (root / CONFIG_FILE).exists() and not (backup_directory / CONFIG_FILE).exists():
        raise InputError(
            f"has no {CONFIG_FILE}, and the backup has only a ledger",
            "Name the workspace that it belongs to, or a backup that `assayproc backup` made",
            file=str(root),
        )


@contextmanager
def _lock_out_watcher(root: Path) -> Iterator[None]:
    lock = FileLock(root / WATCHER_LOCK_FILE)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError(
            "has a running watcher",
            "Stop it with `assayproc service remove`, restore, then install the service again",
            file=str(root),
        ) from None
    try:
        yield
    finally:
        lock.release()


def _install_ledger(ledger: Ledger) -> Path:
    """Write the in-memory `ledger` to its workspace. Return where the replaced files are."""
    root, head = ledger.root, ledger.get_head()
    replaced_directory = root / REPLACED / f"{get_utc_timestamp()[:10]}-{os.urandom(3).hex()}"
    # The daily copy is overwritten next, and may be newer than the backup or be the backup.
    for name in (
        HEADS_FILE,
        f"{BACKUP_DIRECTORY}/{LEDGER_FILE}",
        f"{BACKUP_DIRECTORY}/{HEADS_FILE}",
    ):
        if (root / name).exists():
            _copy_into_workspace(root, root / name, replaced_directory / name)
    for name in _LEDGER_FILES:
        if (root / name).exists():
            make_directory(replaced_directory)
            move_path(root / name, replaced_directory / name)
    first_head = LedgerHead(1, ledger.query_events("seq = 1")[0].hash)
    lines = b"".join(entry.format_line() for entry in (first_head, head))
    write_atomically(root, root / HEADS_FILE, HEADS_HEADER + lines)
    write_atomically(root, root / LEDGER_FILE, ledger.db.serialize())
    return replaced_directory


def _repair_files(
    ledger: Ledger, backup_directory: Path, replaced_directory: Path
) -> tuple[IntegrityFault, ...]:
    """Replace each damaged file that the backup has, and return the faults that remain."""
    root = ledger.root
    faults = verify_workspace(ledger).faults
    names = {fault.path for fault in faults} - {LEDGER_FILE, HEADS_FILE}
    repairable = [name for name in sorted(names) if (backup_directory / name).is_file()]
    for name in repairable:
        _copy_into_workspace(root, root / name, replaced_directory / name)
        _copy_into_workspace(root, backup_directory / name, root / name)
    return tuple(verify_workspace(ledger).faults if repairable else faults)


def _copy_into_workspace(root: Path, source: Path, target: Path) -> None:
    """Copy through `staging/`, so that an interruption leaves no partial file at `target`."""
    temporary_path = make_temporary_path(root)
    try:
        shutil.copyfile(source, temporary_path)
        sync_file(temporary_path)
        make_directory(target.parent)
        move_path(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)
