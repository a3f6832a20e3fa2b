"""Record arrivals: each file joins a run, is indexed as a companion, or is listed with a reason."""

import hashlib
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from assayproc.version import VERSION
from assayproc.watch import inspection
from assayproc.watch.binding_keys import get_kind_by_name, list_whole_file_keys
from assayproc.watch.bindings import (
    BindingIndex,
    get_companion_keys,
    index_companion,
    is_applied,
    make_retention_key,
    mark_names_reused,
)
from assayproc.watch.clock import Clock
from assayproc.watch.file_access import FileStamp
from assayproc.watch.log import Log
from assayproc.watch.run_assignment import RunAssigner
from assayproc.watch.scanner import Arrival, is_before_cutoff
from assayproc.watch.state import (
    COMPANION_KINDS,
    INPUT_KINDS,
    Content,
    Item,
    create_item,
    delete_item,
    get_run,
    get_run_inputs,
    mark_runs_due,
    save_item,
    save_run,
    select_items,
    select_runs,
)
from assayproc.worker import JobError, Worker, wrap_internal_error
from assayproc.workspace.config import Inbox
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.recovery.state import record_file_age
from parsers.core.errors import InputError
from parsers.core.limits import MAX_FILE_BYTES, MB
from parsers.core.reader_options import ReaderOptions


@dataclass(frozen=True)
class InspectedArrival:
    arrival: Arrival
    sha256: str = ""
    contents: list[Content] | None = None  # None: the bytes are unchanged, or were not read


@dataclass
class IngestResult:
    """What a batch changed, for the caller to act on after the commit."""

    items: list[Item] = field(default_factory=list)
    runs_with_new_inputs: set[str] = field(default_factory=set)
    archived_hashes: list[str] = field(default_factory=list)

    def extend(self, other: IngestResult) -> None:
        self.items += other.items
        self.runs_with_new_inputs |= other.runs_with_new_inputs
        self.archived_hashes += other.archived_hashes


def load_known_files(ledger: Ledger, inbox: Inbox) -> dict[str, FileStamp]:
    """Return the stamp of each recorded file. One that must be read again gets an invalid stamp."""
    rows = ledger.execute_query("SELECT path, stamp FROM watch_files WHERE inbox = ?", inbox.path)
    stamps = {path: FileStamp(*map(int, stamp.split())) for path, stamp in rows}
    for path, state in ledger.execute_query(
        """SELECT path, state FROM watch_items JOIN watch_files USING (inbox, path)
           WHERE inbox = ? AND (state IN ('incomplete', 'cut', 'old')
           OR state IN ('rejected', 'passed over') AND program != ?)""",
        inbox.path,
        get_reader_version(inbox),
    ):
        if path in stamps and not (state == "old" and is_before_cutoff(inbox, stamps[path])):
            stamps[path] = FileStamp(-1, 0, 0)
    return stamps


def get_reader_version(inbox: Inbox) -> str:
    """Return a value that changes when a rejected file may become readable."""
    options = [str(option) for option in (inbox.worksheet, inbox.columns, inbox.assay) if option]
    return " ".join((VERSION, *options))


class Ingester:
    def __init__(
        self, index: BindingIndex, worker: Worker, clock: Clock, log: Log, options: ReaderOptions
    ) -> None:
        self._index, self._ledger, self._inbox = index, index.ledger, index.inbox
        self._worker, self._clock, self._log, self._options = worker, clock, log, options
        self._assigner = RunAssigner(index.ledger, index.inbox, worker, log, options)
        self._reader_version = get_reader_version(index.inbox)

    def inspect_arrival(self, arrival: Arrival) -> InspectedArrival:
        """Parse the file. This is slow, so it is done outside any transaction."""
        path = arrival.path
        if arrival.kind == "old":
            reason = f"is older than this inbox's `since`, {self._inbox.since}."
            return InspectedArrival(arrival, "", [Content(name=path, state="old", reason=reason)])
        if arrival.kind == "large":
            reason = f"is larger than {MAX_FILE_BYTES // MB} MB. Split it, or add it to `ignore`."
            content = Content(name=path, state="rejected", reason=reason)
            return InspectedArrival(arrival, "", [content])
        if arrival.kind != "read":
            return InspectedArrival(arrival)
        sha256 = hashlib.sha256(arrival.data).hexdigest()
        if self._ledger.execute_query(
            "SELECT 1 FROM watch_files WHERE inbox = ? AND path = ? AND sha256 = ? AND program = ?",
            *(self._inbox.path, path, sha256, self._reader_version),
        ):
            return InspectedArrival(arrival, sha256)
        try:
            contents = self._worker.call(
                inspection.inspect_file, self._ledger.root, path, arrival.data, self._options
            )
        except JobError as error:
            contents = self._reject_file(path, error)
        return InspectedArrival(arrival, sha256, contents)

    def record_batch(self, batch: Sequence[InspectedArrival]) -> IngestResult:
        result = IngestResult()
        with self._ledger.transaction():
            for inspected in batch:
                result.extend(self._record_or_reject(inspected))
            for run_name in result.runs_with_new_inputs:
                self._queue_run(run_name)
            if result.items:
                fields = ("name", "sha256", "kind", "state", "reason", "run")
                files = [{f: v for f in fields if (v := getattr(i, f))} for i in result.items]
                details = {"inbox": self._inbox.path, "files": files}
                self._ledger.append(
                    "files received", details | {"archived": result.archived_hashes}
                )
        return result

    def _record_or_reject(self, inspected: InspectedArrival) -> IngestResult:
        self._ledger.execute_query("SAVEPOINT file")
        try:
            result = self._record_file(inspected)
        except OSError, InputError, sqlite3.OperationalError:
            raise
        except Exception as error:  # noqa: BLE001 - otherwise this file would block the queue
            self._ledger.execute_query("ROLLBACK TO file")
            arrival = inspected.arrival
            contents = self._reject_file(arrival.path, wrap_internal_error(error))
            result = self._record_file(InspectedArrival(arrival, inspected.sha256, contents))
        self._ledger.execute_query("RELEASE file")
        return result

    def _reject_file(self, path: str, error: JobError) -> list[Content]:
        self._log.write(f"{path} {error.problem}\n{error.details}".strip())
        reason = f"{error.problem}. Export it again; if that fails too, report the fault."
        return [Content(name=path, state="rejected", reason=reason)]

    def _record_file(self, inspected: InspectedArrival) -> IngestResult:
        ledger, arrival, result = self._ledger, inspected.arrival, IngestResult()
        location = (self._inbox.path, arrival.path)
        if arrival.stamp is None:
            self._record_removal(arrival.path)
            return result
        stamp = " ".join(map(str, arrival.stamp))
        row = (*location, stamp, inspected.sha256, self._reader_version)
        ledger.execute_query("REPLACE INTO watch_files VALUES (?, ?, ?, ?, ?)", *row)
        if inspected.contents is None:
            return result
        earlier_versions = {
            item.name: (item, get_companion_keys(ledger, item) if item.is_present else {})
            for item in select_items(ledger, "inbox = ? AND path = ? AND +run = ''", *location)
        }
        for item, _ in earlier_versions.values():
            delete_item(ledger, item)
        hashes = {c.sha256 for c in inspected.contents if inspection.is_archived(c)}
        result.archived_hashes = sorted(hashes | {inspected.sha256}) if hashes else []
        record_file_age(ledger, hashes, arrival.stamp.modified_ns)
        # Inputs first: an archive's companions are bound through their keys.
        for content in sorted(inspected.contents, key=lambda c: c.kind not in INPUT_KINDS):
            item = create_item(*location, content, self._clock.get_timestamp())
            if item.kind in COMPANION_KINDS:
                self._record_companion(item, content, earlier_versions.pop(item.name, None))
            elif item.kind not in INPUT_KINDS:
                save_item(ledger, item)
                if (
                    item.state in ("incomplete", "rejected")
                    and get_kind_by_name(item.name) != "other"
                ):
                    file_keys = list_whole_file_keys(arrival.path, content)
                    index_companion(ledger, item, dict.fromkeys(file_keys, ""))
            elif not self._assigner.assign(item, content, inspected.contents):
                continue
            elif arrival.has_unseen_version:
                mark_names_reused(ledger, item)
            result.runs_with_new_inputs.update(filter(None, [item.run]))
            result.items.append(item)
        for item, keys in earlier_versions.values():
            if keys:
                self._queue_affected_runs(item, keys)
        return result

    def _record_companion(
        self, item: Item, content: Content, earlier: tuple[Item, dict[str, str]] | None
    ) -> None:
        new_keys, old_keys = content.companion_keys, earlier[1] if earlier else {}
        changed_keys = {key for key, _ in new_keys.items() ^ old_keys.items()}
        has_same_rows = earlier is not None and earlier[0].state == "used" and not changed_keys
        if has_same_rows or is_applied(self._ledger, item.sha256):
            item.state = "used"
        save_item(self._ledger, item)
        index_companion(self._ledger, item, new_keys)
        if changed_keys:
            self._queue_affected_runs(item, changed_keys)

    def _record_removal(self, path: str) -> None:
        ledger, location = self._ledger, (self._inbox.path, path)
        condition = "inbox = ? AND path = ? AND +present = 1"
        companions = select_items(ledger, f"{condition} AND +kind NOT IN {INPUT_KINDS}", *location)
        ledger.execute_query("DELETE FROM watch_files WHERE inbox = ? AND path = ?", *location)
        ledger.execute_query(f"UPDATE watch_items SET present = 0 WHERE {condition}", *location)
        for item in companions:
            keys = get_companion_keys(ledger, item)
            if item.kind in COMPANION_KINDS:
                # A companion that is moved away together with its run stays bound to it.
                retention_keys = map(make_retention_key, self._index.find_bound_runs(item, keys))
                index_companion(ledger, item, dict.fromkeys(retention_keys, ""))
                self._queue_affected_runs(item, ())
            elif keys:
                self._queue_affected_runs(item, keys)

    def _queue_affected_runs(self, companion: Item, keys: Collection[str]) -> None:
        """Queue the runs that `keys` refer to, that dispute the file, or that failed to plan."""
        ledger = self._ledger
        query = """SELECT run FROM watch_reviews WHERE name = ? AND type IN (?, ?)
                   UNION SELECT run FROM watch_reviews WHERE sha256 = ?"""
        rows = ledger.execute_query(
            query, companion.name, "conflict", "contradiction", companion.sha256
        )
        failed_runs = select_runs(
            ledger, "phase IN ('blocked', 'rejected') AND +inbox = ?", companion.inbox
        )
        run_names = [run for (run,) in rows] + [run.name for run in failed_runs]
        mark_runs_due(ledger, [*run_names, *self._index.find_affected_runs(companion, keys)])

    def _queue_run(self, run_name: str) -> None:
        run = get_run(self._ledger, run_name)
        lanes = [item for item in get_run_inputs(self._ledger, run_name) if item.kind == "lane"]
        lane_count, expected = len({i.content.lane or i.sha256 for i in lanes}), self._inbox.lanes
        run.shortfall = f"{lane_count} of {expected} lanes" if 0 < lane_count < expected else ""
        run.phase, run.has_new_inputs, run.since = "due", True, self._clock.get_timestamp()
        save_run(self._ledger, run)
