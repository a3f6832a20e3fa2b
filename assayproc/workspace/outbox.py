"""Deliver each revision to the LIMS outbox: complete files, in order, exactly once.

The files are first written to a hidden directory in the outbox, and the ledger records that
they are ready. Each is then renamed into the outbox, the manifest last. After a kill, the
files still in the hidden directory are the undelivered ones, whatever the LIMS has removed.
"""

import itertools
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from assayproc.workspace.config import CONFIG_FILE, load_config
from assayproc.workspace.filesystem import move_path, sync_directory, write_synced
from assayproc.workspace.ledger import Event, Ledger
from assayproc.workspace.network_paths import is_share
from assayproc.workspace.revisions import Revision, get_revision_by_event
from parsers.core.errors import InputError
lazy from assayproc.workspace.lims import build_lims_files

QUEUED, READY, SENT = "outbox queued", "outbox ready", "outbox sent"
CANCELLED = "outbox cancelled"
# A line for each delivered revision. It outlives the ledger, so that a restore sends none again.
RECEIPTS_FILE = "outbox-receipts.txt"
MANIFEST_SUFFIX = ".manifest"
_LOCK_TIMEOUT_SECONDS = 10
_PARTIAL_SUFFIX = ".part"


class Delivery(msgspec.Struct, frozen=True, omit_defaults=True):
    event: int  # the revision's
    files: tuple[str, ...] = ()  # in the order of delivery
    share: str = ""  # the outbox directory, if it was on a network share


class Cancellation(Delivery, frozen=True):
    """A restore emptied the queue, up to the revision of `event`."""

    unconfirmed_events: tuple[int, ...] = ()  # the revisions that may not have been delivered


def queue_revision(ledger: Ledger, revision: Event) -> None:
    """Queue `revision` if an outbox is configured. An outbox added later gets no old results."""
    try:
        has_outbox = load_config(ledger.root).outbox is not None
    except InputError:
        # A temporary error in the settings file must not keep a result from the LIMS.
        has_outbox = (ledger.root / CONFIG_FILE).exists() and _find_last_delivery(
            ledger, QUEUED
        ) is not None
    if has_outbox:
        ledger.append(QUEUED, Delivery(revision.seq), run=revision.run)


def count_pending(ledger: Ledger) -> int:
    """Return the number of revisions that await delivery."""
    return len(_list_queued_events(ledger))


def deliver_pending(ledger: Ledger) -> int:
    """Deliver the queued revisions, and return their number."""
    if not count_pending(ledger) or (outbox := load_config(ledger.root).outbox) is None:
        return 0
    outbox_directory = ledger.root / outbox.path
    try:
        with FileLock(ledger.root / "outbox.lock", timeout=_LOCK_TIMEOUT_SECONDS):
            _prepare_outbox(ledger, outbox_directory)
            queued = _list_queued_events(ledger)
            for seq in queued:
                _send_revision(ledger, outbox_directory, ledger.query_events("seq = ?", seq)[0])
            return len(queued)
    except Timeout as error:
        raise OSError(
            f"{outbox_directory}: another assayproc is still writing to this outbox"
        ) from error


def cancel_queue(ledger: Ledger, delivered: Collection[tuple[str, int]]) -> None:
    """Empty a restored ledger's queue. `delivered` has the (run, revision) pairs known as sent."""
    if queued := _list_queued_events(ledger):
        revisions = {seq: get_revision_by_event(ledger, seq) for seq in queued}
        unconfirmed_events = tuple(
            seq
            for seq, revision in revisions.items()
            if (revision.run, revision.number) not in delivered
        )
        ledger.append(CANCELLED, Cancellation(queued[-1], unconfirmed_events=unconfirmed_events))


def list_cancelled_runs(ledger: Ledger) -> list[str]:
    """Return the runs whose latest revision was cancelled without a confirmed delivery."""
    return [
        run
        for event in ledger.query_events("action = ? ORDER BY seq", CANCELLED)
        for seq in event.decode_details(Cancellation).unconfirmed_events
        for (run,) in ledger.execute_query("SELECT run FROM runs WHERE seq = ?", seq)
    ]


def read_receipts(root: Path) -> set[tuple[str, int]]:
    path = root / RECEIPTS_FILE
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    return {(run, int(number)) for run, number in re.findall(r"(?m)^(\S+) (\d+)\n", text)}


def add_receipts(root: Path, revisions: Collection[tuple[str, int]]) -> None:
    # Without a receipt, a restore holds the run for a person. That must not stop a delivery.
    with suppress(OSError), (root / RECEIPTS_FILE).open("ab") as file:
        file.write("".join(f"{run} {number}\n" for run, number in sorted(revisions)).encode())


def is_inside(directory: Path, root: Path) -> bool:
    return directory.is_relative_to(root) and ".." not in directory.relative_to(root).parts


def _prepare_outbox(ledger: Ledger, outbox_directory: Path) -> None:
    # Outside the workspace, a missing directory may be an offline share: create it only once.
    if is_inside(outbox_directory, ledger.root) or _find_last_delivery(ledger, SENT) is None:
        outbox_directory.mkdir(parents=True, exist_ok=True)
    if not outbox_directory.is_dir():
        raise OSError(f"{outbox_directory}: the outbox cannot be reached")
    if (sent := _find_last_delivery(ledger, SENT)) is not None:
        # An unmounted share leaves a local directory, where the LIMS would never see the files.
        if sent.share == str(outbox_directory) and not is_share(outbox_directory):
            raise OSError(
                f"{outbox_directory}: the share is no longer mounted there. Mount it, or set "
                "another outbox `path`"
            )
        shutil.rmtree(
            _get_hidden_directory(ledger, outbox_directory, sent.event), ignore_errors=True
        )


def _send_revision(ledger: Ledger, outbox_directory: Path, event: Event) -> None:
    hidden_directory = _get_hidden_directory(ledger, outbox_directory, event.seq)
    ready = _find_last_delivery(ledger, READY)
    if ready is None or ready.event != event.seq or not hidden_directory.is_dir():
        ready = _stage_delivery(ledger, hidden_directory, event)
    # List once: this fails if the share is offline, whereas a missing file would look delivered.
    unsent = {path.name for path in hidden_directory.iterdir()}
    for name in ready.files:
        if name + _PARTIAL_SUFFIX not in unsent:
            continue
        source, target = hidden_directory / (name + _PARTIAL_SUFFIX), outbox_directory / name
        if not target.exists():
            move_path(source, target)
        elif not _is_compatible(target, source.read_bytes()):
            raise OSError(f"{target}: another program wrote this file, and it is not overwritten")
    revision = event.decode_details(Revision)
    add_receipts(ledger.root, [(revision.run, revision.number)])
    ledger.append(SENT, ready, run=event.run)
    shutil.rmtree(hidden_directory, ignore_errors=True)


def _stage_delivery(ledger: Ledger, hidden_directory: Path, event: Event) -> Delivery:
    files = _name_files(ledger, hidden_directory.parent, event.decode_details(Revision))
    # Build under another name, so that the hidden directory appears with all of its files.
    partial_directory = hidden_directory.with_suffix(_PARTIAL_SUFFIX)
    for leftover in (hidden_directory, partial_directory):
        if leftover.exists():
            shutil.rmtree(leftover)
    partial_directory.mkdir()
    for name, data in files.items():
        write_synced(partial_directory / (name + _PARTIAL_SUFFIX), data)
    sync_directory(partial_directory)
    move_path(partial_directory, hidden_directory)
    outbox_directory = hidden_directory.parent
    share = str(outbox_directory) if is_share(outbox_directory) else ""
    ready = Delivery(event.seq, tuple(files), share)
    ledger.append(READY, ready, run=event.run)
    return ready


def _name_files(ledger: Ledger, directory: Path, revision: Revision) -> dict[str, bytes]:
    """Return the revision's files, under the first name that no other delivery has in use."""
    stem = f"{revision.run}.r{revision.number}"
    stems = itertools.chain([stem], (f"{stem}-{counter}" for counter in itertools.count(2)))
    return next(
        files
        for files in (build_lims_files(ledger, revision, stem) for stem in stems)
        if all(_is_compatible(directory / name, data) for name, data in files.items())
    )


def _is_compatible(path: Path, data: bytes) -> bool:
    """Return whether `path` is absent, or is an earlier delivery of the same content."""
    try:
        existing = path.read_bytes()
    except FileNotFoundError:
        return True
    # A manifest ends with the ledger's head, which differs between two deliveries of a revision.
    head_key = b'"ledger_head"'
    if path.suffix == MANIFEST_SUFFIX:
        return existing.rpartition(head_key)[0] == data.rpartition(head_key)[0]
    return existing == data


def _get_hidden_directory(ledger: Ledger, outbox_directory: Path, seq: int) -> Path:
    return outbox_directory / f".sending-{ledger.get_workspace_id()}-{seq}"


def _list_queued_events(ledger: Ledger) -> list[int]:
    closed = filter(
        None, (_find_last_delivery(ledger, SENT), _find_last_delivery(ledger, CANCELLED))
    )
    last_sent = max((delivery.event for delivery in closed), default=0)
    events = ledger.query_events("action = ? AND seq > ? ORDER BY seq", QUEUED, last_sent)
    return [
        seq for seq in (event.decode_details(Delivery).event for event in events) if seq > last_sent
    ]


def _find_last_delivery(ledger: Ledger, action: str) -> Delivery | None:
    events = ledger.query_events("action = ? ORDER BY seq DESC LIMIT 1", action)
    return events[0].decode_details(Delivery) if events else None
