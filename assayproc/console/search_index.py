"""An index of every run and sample at its latest revision, for search, filters and the to-do list.

It is a cache in a file of its own, derived from the ledger's events. So a workspace of any
version gets one, and it is rebuilt if it is deleted, damaged or ahead of a restored ledger.
"""

import re
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from assayproc.signatures.clinical import is_control
from assayproc.workspace.ledger import Event, Ledger
from assayproc.workspace.recovery.workspace_files import SEARCH_INDEX_FILE
from assayproc.workspace.repeats import REPEAT_CLOSED_ACTION, ClosedRepeat, get_repeat_reason
from assayproc.workspace.revisions import REVISION_ACTION, Revision, SampleRecord
from assayproc.workspace.stored_tables import read_table
from parsers.core.errors import InputError

PAGE_SIZE = 50
_INDEX_VERSION = 1
_EVENT_BATCH_SIZE = 500
# A sample's id is its run's id in the high bits, so descending ids put the newest run first.
_POSITION_BITS = 20
_MAX_POSITION = 2**_POSITION_BITS - 1
_SCHEMA = f"""
CREATE TABLE head (seq INTEGER, hash TEXT);
INSERT INTO head VALUES (0, '');
CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, run TEXT, date TEXT,
    platform TEXT, assay TEXT, lot TEXT, revision INTEGER, sample_count INTEGER,
    failed_count INTEGER, state TEXT, note TEXT);
CREATE INDEX runs_by_date ON runs (date);
CREATE INDEX runs_by_state ON runs (state, date);
CREATE TABLE samples (id INTEGER PRIMARY KEY, run TEXT, sample TEXT, name TEXT, specimen TEXT,
    date TEXT, platform TEXT, assay TEXT, status TEXT, state TEXT, result TEXT,
    identity TEXT, repeat_reason TEXT, is_open INTEGER);
CREATE INDEX samples_by_identity ON samples (identity, assay, date);
CREATE INDEX samples_by_status ON samples (status);
CREATE INDEX open_samples ON samples (is_open) WHERE is_open = 1;
CREATE TABLE closed_repeats (run TEXT, sample TEXT, reason TEXT, PRIMARY KEY (run, sample, reason));
CREATE VIRTUAL TABLE sample_words USING fts5 (words, tokenize = 'ascii');
CREATE VIRTUAL TABLE run_words USING fts5 (words, tokenize = 'ascii');
PRAGMA user_version = {_INDEX_VERSION};
"""
# A sample is repeated by a later measurement of its identity with the same assay, or by a valid
# one of the same day.
_UPDATE_OPEN_SAMPLES = """
UPDATE samples AS s SET is_open =
    NOT EXISTS (SELECT 1 FROM closed_repeats AS c
                WHERE c.run = s.run AND c.sample = s.sample AND c.reason = s.repeat_reason)
    AND NOT EXISTS (SELECT 1 FROM samples AS r
                    WHERE r.identity = s.identity AND r.assay = s.assay AND r.date >= s.date
                    AND (r.date > s.date OR r.repeat_reason = ''))
WHERE identity = ? AND repeat_reason != ''
"""


class SearchIndex:
    """One connection, which the server's threads use in turn."""

    def __init__(self, root: Path) -> None:
        self._path, self._lock = root / SEARCH_INDEX_FILE, threading.Lock()
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def find_runs(
        self, ledger: Ledger, text: str = "", *, offset: int = 0, **filters: str
    ) -> list[sqlite3.Row]:
        """Return up to `PAGE_SIZE` + 1 runs, the newest first. `filters` are column values."""
        conditions, values = _build_conditions(filters)
        if text:
            conditions.append("id IN (SELECT rowid FROM run_words WHERE run_words MATCH ?)")
            values.append(_build_match_expression(text))
        query = f"SELECT * FROM runs WHERE {' AND '.join(conditions)} ORDER BY date DESC, id DESC"
        return self._query(ledger, f"{query} LIMIT ? OFFSET ?", *values, PAGE_SIZE + 1, offset)

    def find_samples(
        self, ledger: Ledger, text: str = "", *, offset: int = 0, **filters: str
    ) -> list[sqlite3.Row]:
        """Return up to `PAGE_SIZE` + 1 samples, those of the run that arrived last first."""
        is_open = filters.get("status") == "repeat"
        conditions, values = _build_conditions({**filters, "status": ""} if is_open else filters)
        conditions += ["is_open = 1"] * is_open
        source, order = "samples", "id"
        if text:
            source = "sample_words CROSS JOIN samples ON id = sample_words.rowid"
            order = "sample_words.rowid"
            conditions.append("sample_words MATCH ?")
            values.append(_build_match_expression(text))
        query = f"SELECT samples.* FROM {source} WHERE {' AND '.join(conditions)}"
        return self._query(
            ledger,
            f"{query} ORDER BY {order} DESC LIMIT ? OFFSET ?",
            *values,
            PAGE_SIZE + 1,
            offset,
        )

    def list_run_samples(self, ledger: Ledger, run: str) -> dict[str, sqlite3.Row]:
        rows = self._query(
            ledger,
            "SELECT samples.* FROM runs CROSS JOIN samples ON samples.id BETWEEN runs.id << ?1"
            " AND (runs.id << ?1) + ?2 WHERE key = ?3 ORDER BY samples.id DESC",
            _POSITION_BITS,
            _MAX_POSITION,
            run.casefold(),
        )
        return {row["sample"]: row for row in rows}

    def list_measurements(self, ledger: Ledger, identity: str) -> list[sqlite3.Row]:
        """Return the newest samples that have this `identity`."""
        query = "SELECT * FROM samples WHERE identity = ? ORDER BY date DESC, id DESC LIMIT ?"
        return self._query(ledger, query, identity, PAGE_SIZE)

    def count_open_samples(self, ledger: Ledger) -> int:
        return int(self._query(ledger, "SELECT count(*) FROM samples WHERE is_open = 1")[0][0])

    def update_from_ledger(self, ledger: Ledger) -> None:
        self._query(ledger, "SELECT 1")

    def _query(self, ledger: Ledger, query: str, *parameters: object) -> list[sqlite3.Row]:
        with self._lock:
            try:
                return self._update_index(ledger).execute(query, parameters).fetchall()
            except sqlite3.DatabaseError:  # the file is damaged; any other error recurs below
                self._delete_file()
                return self._update_index(ledger).execute(query, parameters).fetchall()

    def _delete_file(self) -> None:
        self.close()
        self._path.unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            self._path.touch()  # SQLite would create it with mode 0644, whatever the umask
            self._db = sqlite3.connect(
                self._path, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._db.row_factory = sqlite3.Row
            if not self._db.execute("PRAGMA user_version").fetchone()[0]:
                self._db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        return self._db

    def _update_index(self, ledger: Ledger) -> sqlite3.Connection:
        db = self._connect()
        seq, event_hash = db.execute("SELECT * FROM head").fetchone()
        query = "SELECT 1 FROM events WHERE seq = ? AND hash = ?"
        is_foreign = seq and not ledger.execute_query(query, seq, event_hash)
        if is_foreign or db.execute("PRAGMA user_version").fetchone()[0] != _INDEX_VERSION:
            self._delete_file()
            db, seq = self._connect(), 0
        while events := ledger.query_events("seq > ? ORDER BY seq LIMIT ?", seq, _EVENT_BATCH_SIZE):
            with _open_transaction(db):
                seq = db.execute("SELECT seq FROM head").fetchone()[0]  # another server's progress
                for event in events:
                    if event.seq > seq:
                        _index_event(db, ledger.root, event)
                        db.execute("UPDATE head SET seq = ?, hash = ?", (event.seq, event.hash))
            seq = max(seq, events[-1].seq)
        return db


def get_run_state(revision: Revision) -> str:
    if revision.rejection:
        return "rejected"
    return "held" if revision.hold else "unfinished" if revision.problem else "reported"


@contextmanager
def _open_transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _build_conditions(filters: dict[str, str]) -> tuple[list[str], list[Any]]:
    """The keys of `filters` come from the code, never from a request."""
    operators = {"since": "date >= ?", "until": "date <= ?"}
    active_filters = {key: value for key, value in filters.items() if value}
    conditions = [operators.get(key, f"{key} = ?") for key in active_filters]
    return ["TRUE", *conditions], list(active_filters.values())


def _split_words(text: str) -> list[str]:
    """Split into runs of letters or digits, without case, accents or leading zeros."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    plain_text = "".join(c for c in decomposed if not unicodedata.combining(c))
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", plain_text)]


def _build_match_expression(text: str) -> str:
    """Require each term of `text`. A term's trailing letters match as a prefix, digits do not."""
    terms = filter(None, map(_split_words, text.split()))
    phrases = [f'"{" ".join(words)}"' + "*" * (not words[-1].isdecimal()) for words in terms]
    return " ".join(phrases) or '""'


def _join_words(texts: Sequence[str]) -> str:
    # The separator is a token that no query has, so a phrase cannot span two names.
    return " ¦ ".join(" ".join(_split_words(text)) for text in texts if text)


def _index_event(db: sqlite3.Connection, root: Path, event: Event) -> None:
    identities: set[str] = set()
    if event.action == REVISION_ACTION:
        revision = event.decode_details(Revision)
        for run in (revision.run, *revision.absorbs):
            identities |= _delete_run(db, run, keep_row=run == revision.run)
        identities |= _insert_run(db, revision, _read_specimens(root, revision))
    elif event.action == REPEAT_CLOSED_ACTION:
        closed = event.decode_details(ClosedRepeat)
        values = (event.run, closed.sample, closed.repeat_reason)
        db.execute("REPLACE INTO closed_repeats VALUES (?, ?, ?)", values)
        db.execute(
            "UPDATE samples SET is_open = 0"
            " WHERE is_open = 1 AND run = ? AND sample = ? AND repeat_reason = ?",
            values,
        )
    db.executemany(_UPDATE_OPEN_SAMPLES, [(identity,) for identity in identities])


def _delete_run(db: sqlite3.Connection, run: str, *, keep_row: bool) -> set[str]:
    """Delete the run's samples, and return their identities. `keep_row` preserves the run's id."""
    row = db.execute("SELECT id FROM runs WHERE key = ?", (run.casefold(),)).fetchone()
    if row is None:
        return set()
    id_range = (row[0] << _POSITION_BITS, (row[0] << _POSITION_BITS) + _MAX_POSITION)
    query = "DELETE FROM samples WHERE id BETWEEN ? AND ? RETURNING identity"
    identities = {identity for (identity,) in db.execute(query, id_range)}
    db.execute("DELETE FROM sample_words WHERE rowid BETWEEN ? AND ?", id_range)
    db.execute("DELETE FROM run_words WHERE rowid = ?", (row[0],))
    if not keep_row:
        db.execute("DELETE FROM runs WHERE id = ?", (row[0],))
    return identities


def _insert_run(db: sqlite3.Connection, revision: Revision, specimens: dict[str, str]) -> set[str]:
    run, state, lot = revision.run, get_run_state(revision), revision.lot
    shared_values = (revision.date, revision.platform, revision.assay)
    note = revision.hold or revision.problem or revision.withheld_reason
    (run_id,) = db.execute(
        "REPLACE INTO runs VALUES ((SELECT id FROM runs WHERE key = ?1), ?1, ?2, ?3, ?4, ?5, ?6,"
        " ?7, ?8, ?9, ?10, ?11) RETURNING id",
        (
            *(run.casefold(), run, *shared_values, lot, revision.number),
            *(len(revision.samples), revision.failed, state, note),
        ),
    ).fetchone()
    db.execute(
        "INSERT INTO run_words (rowid, words) VALUES (?, ?)",
        (run_id, _join_words([run, revision.assay, lot])),
    )
    identities = set()
    for position, sample in enumerate(revision.samples):
        sample_id = (run_id << _POSITION_BITS) + _MAX_POSITION - position
        specimen = specimens.get(sample.name, "")
        identities.add(identity := _get_identity(run, sample, specimen))
        db.execute(
            "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            (
                *(sample_id, run, sample.name, sample.given, specimen, *shared_values),
                *(sample.status, state, _summarize_result(revision, sample), identity),
                get_repeat_reason(revision, sample),
            ),
        )
        db.execute(
            "INSERT INTO sample_words (rowid, words) VALUES (?, ?)",
            (sample_id, _join_words([sample.name, sample.given, *sample.aliases, run])),
        )
    return identities


def _get_identity(run: str, sample: SampleRecord, specimen: str) -> str:
    """Only a sample sheet identifies a repeat: every plate may have its own `Sample 1`."""
    if specimen:
        return f"specimen\n{specimen.casefold()}"
    return f"name\n{sample.given.casefold()}" if sample.given else f"run\n{run}\n{sample.name}"


def _read_specimens(root: Path, revision: Revision) -> dict[str, str]:
    if "specimen" in revision.text_columns.get("qc", ()):
        with suppress(InputError):  # a damaged file, which `verify` reports
            columns = read_table(root, revision, "qc").columns
            cells = zip(columns["sample"], columns["specimen"], strict=True)
            return {str(sample): str(specimen) for sample, specimen in cells}
    return {}


def _summarize_result(revision: Revision, sample: SampleRecord) -> str:
    """Return one line for each signature, or nothing if the sample's results are not given."""
    if revision.block_note or sample.status == "fail":
        return ""
    if sample.control_fault:
        return f"No result: {sample.control_fault}"
    if is_control({"role": sample.role}):
        return sample.role.capitalize()
    lines = []
    for call, score in zip(sample.calls, sample.scores, strict=True):
        outcome = score.call_label or (f"score {call.score:.3g}" if call.is_result else "no call")
        lines.append(f"{call.signature}: {outcome}")
    return "\n".join(lines)
