"""The watcher's liveness: a lock that ends with its process, and a heartbeat file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock, Timeout

from assayproc.workspace.filesystem import WATCHER_LOCK_FILE
from parsers.core.errors import InputError

HEARTBEAT_FILE = "heartbeat.json"
HEARTBEAT_INTERVAL_SECONDS = 30
INBOX_FAULT_PREFIX = "Inbox "  # the prefix of an inbox's key in Heartbeat.faults


class InboxHealth(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    last_good_scan: str = ""
    problem: str = ""


class ListEntry(msgspec.Struct, frozen=True, kw_only=True):
    """A file or a run that is not in a result, and why."""

    file: str
    reason: str
    since: str = ""


class Heartbeat(msgspec.Struct, frozen=True, kw_only=True):
    version: int = 1
    state: Literal["running", "stopped", "finished"]  # finished: a completed `--once`
    time: str
    stale_after_seconds: float
    pid: int
    host: str
    program: str
    inboxes: tuple[InboxHealth, ...] = ()
    faults: dict[str, str] = {}
    unread: tuple[ListEntry, ...] = ()  # files that are settling or locked, and not yet recorded


def write_heartbeat(workspace: Path, heartbeat: Heartbeat) -> None:
    temporary_path = workspace / f"{HEARTBEAT_FILE}.tmp"
    temporary_path.write_bytes(msgspec.json.encode(heartbeat))
    temporary_path.replace(workspace / HEARTBEAT_FILE)


def read_heartbeat(workspace: Path) -> Heartbeat | None:
    for _ in range(3):  # on Windows, a read fails while the file is being replaced
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((workspace / HEARTBEAT_FILE).read_bytes(), type=Heartbeat)
    return None


@contextmanager
def acquire_watcher_lock(workspace: Path) -> Iterator[None]:
    lock = FileLock(workspace / WATCHER_LOCK_FILE)
    try:
        lock.acquire(timeout=1)  # `status` holds it for an instant
    except Timeout:
        heartbeat = read_heartbeat(workspace)
        raise InputError(
            "already has a watcher running"
            + (f" (process {heartbeat.pid} on {heartbeat.host})" if heartbeat else ""),
            "Leave the files to that one, or stop it first",
            file=str(workspace),
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(workspace: Path) -> bool | None:
    """Whether a watcher holds the lock; None if this account cannot open the lock file."""
    try:
        with FileLock(workspace / WATCHER_LOCK_FILE).acquire(timeout=0.02, poll_interval=0.01):
            return False
    except Timeout:
        return True
    except OSError:
        return None
