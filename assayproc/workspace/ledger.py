"""The ledger: an append-only chain of events in SQLite, and look-up tables derived from them.

Each event's hash covers the one before, so an edit shows. A chain cut short is still a chain, so
the newest hash of each transaction is also added to a text file, `ledger.heads`.
"""

import getpass
import hashlib
import os
import re
import socket
import sqlite3
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from assayproc.timestamps import get_utc_timestamp
from assayproc.version import VERSION
from assayproc.workspace.filesystem import (
    make_directory,
    make_temporary_path,
    move_path,
    write_atomically,
)
from assayproc.workspace.network_paths import is_share
from parsers.core.errors import InputError
from parsers.core.serialization import check_format_version

LEDGER_FILE = "ledger.sqlite"
HEADS_FILE = "ledger.heads"
BACKUP_DIRECTORY = "backup"
# Version 2 adds hold causes, rejections and content-derived result IDs to revision events. The
# tables are those of version 1, so a ledger is upgraded by the first event that is appended to it.
LEDGER_VERSION = 2
HEADS_HEADER = b"assayproc ledger heads, version 1\n"
_HEAD = re.compile(rb"(\d{10}) ([0-9a-f]{64})\b")
_BUSY_TIMEOUT_SECONDS = 60

_EVENT_SCHEMA = (
    """CREATE TABLE events (seq INTEGER PRIMARY KEY, time TEXT NOT NULL, account TEXT NOT NULL,
       host TEXT NOT NULL, action TEXT NOT NULL, run TEXT NOT NULL, reason TEXT NOT NULL,
       hash TEXT NOT NULL, details TEXT NOT NULL)""",
    "CREATE INDEX events_by_action ON events (action, seq)",
    "CREATE INDEX events_by_run ON events (run, action, seq)",
    *(
        f"""CREATE TRIGGER events_refuse_{verb} BEFORE {verb} ON events
            BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"""
        for verb in ("update", "delete")
    ),
)
# Each run at its latest revision. `verify` builds these again from the events, and compares.
# `key` is the run's name without case; `arrival` is the event of its first revision.
LOOKUP_TABLES = ("runs", "sample_names", "series", "points")
LOOKUP_SCHEMA = (
    """CREATE TABLE runs (key TEXT PRIMARY KEY, arrival INTEGER, seq INTEGER, run TEXT,
       platform TEXT, revision INTEGER, samples INTEGER, failed INTEGER, warned INTEGER, path TEXT,
       problem TEXT, hold TEXT, date TEXT, time TEXT) WITHOUT ROWID""",
    "CREATE INDEX runs_by_seq ON runs (seq)",
    "CREATE INDEX runs_on_hold ON runs (seq) WHERE hold != '' OR problem != ''",
    "CREATE TABLE sample_names (name TEXT, key TEXT, PRIMARY KEY (name, key)) WITHOUT ROWID",
    "CREATE INDEX sample_names_by_run ON sample_names (key)",
    "CREATE TABLE series (series TEXT PRIMARY KEY, seq INTEGER, about TEXT) WITHOUT ROWID",
    "CREATE INDEX series_by_seq ON series (seq)",
    """CREATE TABLE points (key TEXT, position INTEGER, series TEXT, family TEXT, date TEXT,
       arrival INTEGER, run TEXT, value REAL, z REAL, broken TEXT, rejected INTEGER,
       PRIMARY KEY (key, position)) WITHOUT ROWID""",
    "CREATE INDEX points_by_arrival ON points (series, arrival, position)",
    "CREATE INDEX points_by_date ON points (series, date, arrival, position)",
    "CREATE INDEX points_by_family ON points (family, date, arrival, position)",
)


class Event(NamedTuple):
    """One row of the `events` table."""

    seq: int
    time: str  # UTC
    account: str
    host: str
    action: str
    run: str
    reason: str
    hash: str
    details: str  # JSON

    def compute_chained_hash(self, previous_hash: str) -> str:
        """Return the SHA-256 of `previous_hash` and this event's other fields, as a JSON array."""
        return hashlib.sha256(
            msgspec.json.encode([previous_hash, *self[:7], self.details])
        ).hexdigest()

    def decode_details[T](self, record_type: type[T]) -> T:
        try:
            return msgspec.json.decode(self.details, type=record_type)
        except (msgspec.DecodeError, TypeError) as error:
            raise InputError(
                f"event {self.seq} of the ledger cannot be read ({error})", "Run `assayproc verify`"
            ) from error


class LedgerHead(NamedTuple):
    """The sequence number and hash of the newest event at some time."""

    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"

    def format_line(self) -> bytes:
        """Return the head as a line of `HEADS_FILE`."""
        return f"{self.seq:010d} {self.hash}\n".encode()


class Ledger:
    """One thread's connection to a workspace's ledger."""

    def __init__(self, root: Path, db: sqlite3.Connection) -> None:
        self.root, self.db = root, db
        self._new_head: LedgerHead | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def execute_query(self, query: str, *parameters: object) -> list[Any]:
        """Execute SQL and fetch all rows at once: an open cursor would block every writer."""
        with _translate_sqlite_errors(self.root):
            return self.db.execute(query, parameters).fetchall()

    def query_events(self, where: str, *parameters: object) -> list[Event]:
        """Return the events that match the SQL clause `where`."""
        return [
            Event(*row)
            for row in self.execute_query(f"SELECT * FROM events WHERE {where}", *parameters)
        ]

    def get_head(self) -> LedgerHead:
        rows = self.execute_query("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")
        return LedgerHead(*rows[0]) if rows else LedgerHead(0, "")

    def get_workspace_id(self) -> str:
        """Return the workspace's unique id: the start of its first event's hash."""
        return str(self.execute_query("SELECT hash FROM events ORDER BY seq LIMIT 1")[0][0][:12])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold an exclusive write transaction. A nested transaction joins the outer one."""
        if self.db.in_transaction:
            yield
            return
        self._new_head = None
        with _translate_sqlite_errors(self.root):
            self.db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.db.execute("COMMIT")
            except BaseException:
                self.db.rollback()
                raise
        if self._new_head is not None:
            self._record_head(self._new_head)

    def append(
        self,
        action: str,
        details: Mapping[str, Any] | msgspec.Struct,
        *,
        run: str = "",
        reason: str = "",
        author: tuple[str, str] | None = None,
    ) -> Event:
        """Append an event. `author` is its (account, host), by default those of this process."""
        details_json = msgspec.json.encode(details).decode()
        with self.transaction():
            if get_format_version(self) < LEDGER_VERSION:
                self.db.execute(f"PRAGMA user_version = {LEDGER_VERSION}")
            head = self.get_head()
            event = Event(
                head.seq + 1,
                get_utc_timestamp(),
                *(author or get_user_and_host()),
                action,
                run,
                reason,
                "",
                details_json,
            )
            event = event._replace(hash=event.compute_chained_hash(head.hash))
            self.db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", event)
            self._new_head = LedgerHead(event.seq, event.hash)
        return event

    def create_snapshot(self, path: Path | str = ":memory:") -> Ledger:
        """Return a consistent copy, which can be read without blocking writers."""
        with _translate_sqlite_errors(self.root):
            copy = Ledger(self.root, sqlite3.connect(path, isolation_level=None))
            try:
                self.db.backup(copy.db)
            except BaseException:
                copy.close()
                raise
        return copy

    def write_backup(self) -> None:
        """Atomically refresh the files in `backup/`, which other programs may copy at any time."""
        heads = read_heads_file(self.root)  # first, so that they are never ahead of the copy
        temporary_path = make_temporary_path(self.root)
        try:
            temporary_path.touch()  # SQLite would create it with mode 0644, whatever the umask
            self.create_snapshot(temporary_path).close()
            make_directory(self.root / BACKUP_DIRECTORY)
            move_path(temporary_path, self.root / BACKUP_DIRECTORY / LEDGER_FILE)
        finally:
            temporary_path.unlink(missing_ok=True)
        write_atomically(self.root, self.root / BACKUP_DIRECTORY / HEADS_FILE, heads)

    def _record_head(self, head: LedgerHead) -> None:
        # The event is committed even if this fails, and the next head covers it too.
        with suppress(OSError), (self.root / HEADS_FILE).open("ab") as file:
            file.write(head.format_line())


def open_ledger(root: Path, *, create: bool = False) -> Ledger:
    """Open the ledger of the workspace at `root`, creating it if `create` is set.

    Raise InputError if it is on a network share, missing, damaged or of a newer format.
    """
    _refuse_share(root)
    root = root.absolute()
    if not (root / LEDGER_FILE).is_file():
        _check_absent_ledger(root, create=create)
        prepare_directory(root)
        # SQLite would create it with mode 0644, whatever the umask. The journal inherits the mode.
        (root / LEDGER_FILE).touch()
    _adapt_umask(root)
    with _translate_sqlite_errors(root):
        db = sqlite3.connect(
            root / LEDGER_FILE, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None
        )
    ledger = Ledger(root, db)
    try:
        # A rollback journal, unlike WAL, leaves one file that a read-only account can open. With
        # these two settings SQLite syncs the emptied journal, so a power cut undoes no commit.
        ledger.execute_query("PRAGMA journal_mode = TRUNCATE")
        ledger.execute_query("PRAGMA synchronous = FULL")
        _initialize_if_empty(ledger)
        check_version(ledger)
    except BaseException:
        ledger.close()
        raise
    return ledger


def prepare_directory(root: Path) -> None:
    """Create the directory of a workspace that is about to be written."""
    _refuse_share(root)
    make_directory(root)
    _adapt_umask(root)


def _refuse_share(root: Path) -> None:
    if is_share(root):
        raise InputError(
            "is on a network share, whose file locks can corrupt the ledger",
            "Keep the workspace on a local disk; its inboxes and outbox may be on shares",
            file=str(root),
        )


def _adapt_umask(root: Path) -> None:
    """If the group may write to `root`, let it write to all that this process creates.

    Otherwise one account's new directories, such as `results/<run>`, would lock the others out.
    """
    if root.stat().st_mode & stat.S_IWGRP:
        os.umask(os.umask(0o007) & ~stat.S_IRWXG)


def read_heads_file(root: Path) -> bytes:
    path = root / HEADS_FILE
    return path.read_bytes() if path.is_file() else b""


def parse_heads(heads_file: bytes) -> list[LedgerHead]:
    """Parse the heads file, skipping any line that a power cut truncated."""
    return [LedgerHead(int(seq), digest.decode()) for seq, digest in _HEAD.findall(heads_file)]


def get_user_and_host() -> tuple[str, str]:
    """Return the account and host names that the operating system reports."""
    try:
        account = getpass.getuser()
    except OSError, KeyError, ImportError:  # an account without a name, as in a container
        account = f"uid {os.getuid()}" if hasattr(os, "getuid") else "unknown"
    return account, socket.gethostname()


def _check_absent_ledger(root: Path, *, create: bool) -> None:
    # Another process may have made the ledger, and noted its head, since we looked.
    if parse_heads(read_heads_file(root)) and not (root / LEDGER_FILE).is_file():
        raise _make_restore_error(root, "is missing")
    if not create:
        raise InputError(
            f"is not a workspace: it has no {LEDGER_FILE}",
            "Check the path, or make one with `assayproc init`",
            file=str(root),
        )


def _initialize_if_empty(ledger: Ledger) -> None:
    if not get_format_version(ledger):
        with ledger.transaction():
            if not get_format_version(ledger):
                _initialize_ledger(ledger)


def check_version(ledger: Ledger) -> None:
    check_format_version(get_format_version(ledger), LEDGER_VERSION, str(ledger.root / LEDGER_FILE))


def get_format_version(ledger: Ledger) -> int:
    return int(ledger.execute_query("PRAGMA user_version")[0][0])


def _initialize_ledger(ledger: Ledger) -> None:
    if parse_heads(read_heads_file(ledger.root)):
        raise _make_restore_error(ledger.root, "has been emptied")
    write_atomically(ledger.root, ledger.root / HEADS_FILE, HEADS_HEADER)
    for statement in (*_EVENT_SCHEMA, *LOOKUP_SCHEMA, f"PRAGMA user_version = {LEDGER_VERSION}"):
        ledger.db.execute(statement)
    # The random part makes this workspace's hashes its own.
    ledger.append("workspace created", {"id": os.urandom(16).hex(), "assayproc": VERSION})


def _make_restore_error(root: Path, problem: str) -> InputError:
    return InputError(
        problem,
        f"Restore it, as from the daily backup: "
        f'assayproc restore "{root / BACKUP_DIRECTORY}" "{root}"',
        file=str(root / LEDGER_FILE),
    )


@contextmanager
def _translate_sqlite_errors(root: Path) -> Iterator[None]:
    """Raise OSError for transient SQLite errors and InputError for corruption.

    Any other error is a bug, and propagates unchanged.
    """
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "no such " in str(error):
            raise _make_restore_error(root, f"is damaged ({error})") from error
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise OSError(f"{root / LEDGER_FILE}: {error}") from error
        raise
