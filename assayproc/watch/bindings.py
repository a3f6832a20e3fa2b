"""Bindings of companion files to runs. Every query uses an index and has a bounded result."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from assayproc.watch.binding_keys import (
    REFERENCE_TYPES,
    get_key_type,
    get_kind_by_name,
    list_input_keys,
    make_key,
    make_mention_key,
    make_sample_key,
)
from assayproc.watch.state import COMPANION_KINDS, Item, ItemKind, select_items
from assayproc.workspace.config import Inbox, WorkspaceConfig
from assayproc.workspace.holds.causes import CompanionKind
from assayproc.workspace.ledger import Ledger
from parsers.core.source import get_base_name

# A sample name that is in more runs, or more companions, than this is followed to the newest only.
MAX_MATCHES_PER_NAME = 8
_INSERT_RUN_KEY = "INSERT OR IGNORE INTO watch_run_keys VALUES (?, ?, ?, ?, ?)"
_NAME_TYPES = ("stem", *REFERENCE_TYPES)


@dataclass(frozen=True)
class Binding:
    companion: Item
    # "file": the whole companion is this run's. "rows": only the rows that name the run.
    # "sample": bound by `match_companions_by = "sample"` alone.
    extent: str


def index_input(ledger: Ledger, item: Item, run_name: str, *, can_bind: bool = True) -> None:
    """Record the keys of an input. A duplicate's keys count as used, but cannot bind."""
    rows = [
        (key, referent, item.inbox, run_name, can_bind)
        for key, referent in list_input_keys(item, run_name)
    ]
    ledger.db.executemany(_INSERT_RUN_KEY, rows)


def mark_names_reused(ledger: Ledger, item: Item) -> None:
    """Record that the names of `item` may have meant another run, which the watcher never saw.

    Names inside an archive came with it, and still bind.
    """
    rows = [
        (key, "", item.inbox, "", False)
        for key, _ in list_input_keys(item, item.run)
        if get_key_type(key) in _NAME_TYPES and not key.partition("|")[2].startswith("@")
    ]
    ledger.db.executemany(_INSERT_RUN_KEY, rows)


def index_companion(ledger: Ledger, item: Item, digests: Mapping[str, str]) -> None:
    rows = [(key, item.id, digest) for key, digest in digests.items()]
    ledger.db.executemany("REPLACE INTO watch_companion_keys VALUES (?, ?, ?)", rows)


def get_companion_keys(ledger: Ledger, item: Item) -> dict[str, str]:
    return dict(
        ledger.execute_query("SELECT key, digest FROM watch_companion_keys WHERE item = ?", item.id)
    )


def record_applied(
    ledger: Ledger, run_name: str, kind: CompanionKind, hashes: Iterable[str]
) -> None:
    for sha256 in hashes:
        ledger.execute_query("REPLACE INTO watch_applied VALUES (?, ?, ?)", sha256, run_name, kind)
        query = "UPDATE watch_items SET state = 'used' WHERE sha256 = ? AND +state = 'unused'"
        ledger.execute_query(query, sha256)


def record_attached(ledger: Ledger, run_name: str, file_name: str, sha256: str) -> None:
    """Record that a person gave a companion to `run_name`."""
    query = "INSERT OR IGNORE INTO watch_attached VALUES (?, ?, ?)"
    ledger.execute_query(query, sha256, get_base_name(file_name).casefold(), run_name)


def is_applied(ledger: Ledger, sha256: str) -> bool:
    return bool(
        ledger.execute_query("SELECT 1 FROM watch_applied WHERE sha256 = ? LIMIT 1", sha256)
    )


def make_retention_key(run_name: str) -> str:
    """Return the key of a companion that was bound to `run_name` when it left the inbox."""
    return make_key("retained", "", run_name)


def list_other_inboxes(config: WorkspaceConfig, inbox: Inbox) -> tuple[str, ...]:
    return tuple(other.path for other in config.inboxes if other.path != inbox.path)


class BindingIndex:
    """The bindings in one inbox.

    `other_inboxes` are the other configured inboxes, whose names are separate. The names of an
    inbox that is no longer configured still count as used, since it may have been renamed.
    """

    def __init__(self, ledger: Ledger, inbox: Inbox, other_inboxes: Collection[str]) -> None:
        self.ledger, self.inbox = ledger, inbox
        self._other_inboxes = tuple(other_inboxes)
        self._inbox_filter = f"inbox NOT IN ({', '.join('?' * len(other_inboxes))})"

    def resolve_key(self, key: str) -> str:
        """Return the run that `key` names; "" if it has had no referent, or more than one."""
        rows = self._get_referents(key)
        return rows[0][0] if len(rows) == 1 and rows[0][1] else ""

    def is_key_used(self, key: str) -> bool:
        return bool(self._get_referents(key))

    def get_run_keys(self, run_name: str) -> set[str]:
        query = "SELECT key FROM watch_run_keys WHERE run = ? AND can_bind"
        return {key for (key,) in self.ledger.execute_query(query, run_name)}

    def list_runs_with_key(self, key: str, limit: int = -1) -> list[str]:
        """Return the runs that have `key`, the newest first."""
        query = """SELECT run FROM watch_run_keys INDEXED BY watch_run_keys_by_arrival
                   WHERE key = ? AND inbox = ? AND can_bind ORDER BY rowid DESC LIMIT ?"""
        return [run for (run,) in self.ledger.execute_query(query, key, self.inbox.path, limit)]

    def find_bindings(
        self, run_name: str, kind: ItemKind, name_keys: Collection[str], *, inputs_removed: bool
    ) -> list[Binding]:
        """Return the companions of `kind` that are bound to a run with the samples `name_keys`."""
        run_keys = self.get_run_keys(run_name)
        unique_keys = {
            key
            for key in run_keys
            if get_key_type(key) in _NAME_TYPES
            and self._has_companion(key)
            and self.resolve_key(key) == run_name
        }
        batch_keys = {key for key in run_keys if get_key_type(key) == "batch"}
        companions = {
            item.id: item
            for key in unique_keys | set(filter(self._is_batch_enabled, batch_keys))
            for item in self._select_companions(key, kind)
        }
        if self.inbox.match_companions_by == "sample":
            for key in map(make_sample_key, name_keys):
                for item in self._select_companions(key, kind, MAX_MATCHES_PER_NAME):
                    companions[item.id] = item
        bindings = []
        for _, item in sorted(companions.items()):
            keys = get_companion_keys(self.ledger, item)
            if not item.is_present and not (
                inputs_removed and make_retention_key(run_name) in keys
            ):
                continue
            if run_name in self._find_file_runs(item, keys, only_run=run_name):
                bindings.append(Binding(item, "file"))
            elif self._is_bound_by_sample(item) and any(
                make_sample_key(key) in keys for key in name_keys
            ):
                bindings.append(Binding(item, "sample"))
            elif any(get_key_type(key) != "stem" for key in unique_keys & keys.keys()):
                bindings.append(Binding(item, "rows"))
        return bindings

    def find_bound_runs(self, companion: Item, keys: Collection[str]) -> set[str]:
        """Return the runs to which `keys`, all or some of the companion's, bind it."""
        runs = {self.resolve_key(key) for key in keys if get_key_type(key) in REFERENCE_TYPES}
        runs.update(self._find_file_runs(companion, keys))
        if self._is_bound_by_sample(companion):
            runs.update(self._find_runs_by_sample(keys))
        return runs - {""}

    def is_bound(self, companion: Item) -> bool:
        return bool(self.find_bound_runs(companion, get_companion_keys(self.ledger, companion)))

    def is_attached_elsewhere(self, companion: Item, run_name: str) -> bool:
        """Whether a person gave this file's samples to a run that it is not bound to."""
        rows = self.ledger.execute_query(
            "SELECT run FROM watch_attached WHERE sha256 = ? AND name = ?",
            *(companion.sha256, get_base_name(companion.name).casefold()),
        )
        if not (runs := {run for (run,) in rows}) or run_name in runs:
            return False
        keys = get_companion_keys(self.ledger, companion)
        names_samples = any(get_key_type(key) == "sample" for key in keys)
        return names_samples and not runs <= self.find_bound_runs(companion, keys)

    def find_unbound_companions(
        self, run_name: str, kind: ItemKind, name_keys: Collection[str]
    ) -> Iterator[Item]:
        """Yield, the newest first, the unapplied and unbound companions that share a name."""
        run_keys = self.get_run_keys(run_name)
        keys = {*map(make_sample_key, name_keys), *map(make_mention_key, run_keys)}
        condition = "state = 'unused' AND present = 1 AND +kind = ? AND +inbox = ? ORDER BY id DESC"
        for item in select_items(self.ledger, condition, kind, self.inbox.path):
            archive = item.content.archive
            if archive and make_key("batch", f"@{archive}") not in run_keys:
                continue
            item_keys = get_companion_keys(self.ledger, item)
            if not keys.isdisjoint(item_keys) and not self.find_bound_runs(item, item_keys):
                yield item

    def find_unreadable_companions(self, run_name: str, kind: ItemKind) -> set[str]:
        """Return the names of incomplete or rejected files that are named as the run's `kind`."""
        return {
            item.name
            for key in self.get_run_keys(run_name)
            if get_key_type(key) == "stem"
            or (get_key_type(key) == "batch" and self._is_batch_enabled(key))
            for item in self._select_companions(key, "other")
            if item.is_present and get_kind_by_name(item.name) == kind
        }

    def find_affected_runs(self, companion: Item, keys: Collection[str]) -> set[str]:
        """Return the runs to plan again when the rows under `keys` have changed."""
        if companion.kind not in COMPANION_KINDS:  # it is unreadable
            limit = MAX_MATCHES_PER_NAME
            return {run for key in keys for run in self.list_runs_with_key(key, limit)}
        if bound_runs := self.find_bound_runs(companion, keys):
            return bound_runs
        runs = set(self._find_runs_by_sample(keys))
        for key in keys:
            if get_key_type(key) == "mention":
                runs.update(self.list_runs_with_key(key.partition("|")[2], MAX_MATCHES_PER_NAME))
        query = "SELECT 1 FROM watch_applied WHERE run = ? AND kind = ? LIMIT 1"
        kind = COMPANION_KINDS[companion.kind]
        return {run for run in runs if not self.ledger.execute_query(query, run, kind)}

    def _get_referents(self, key: str) -> list[tuple[str, bool]]:
        return self.ledger.execute_query(
            f"""SELECT run, max(can_bind AND inbox = ?) FROM watch_run_keys
                WHERE key = ? AND {self._inbox_filter} GROUP BY referent LIMIT 2""",
            *(self.inbox.path, key, *self._other_inboxes),
        )

    def _has_companion(self, key: str) -> bool:
        query = "SELECT 1 FROM watch_companion_keys WHERE key = ? LIMIT 1"
        return bool(self.ledger.execute_query(query, key))

    def _select_companions(self, key: str, kind: ItemKind, limit: int = -1) -> list[Item]:
        return select_items(
            self.ledger,
            """id IN (SELECT item FROM watch_companion_keys CROSS JOIN watch_items ON id = item
               WHERE key = ? AND kind = ? AND inbox = ? ORDER BY item DESC LIMIT ?)""",
            *(key, kind, self.inbox.path, limit),
        )

    def _is_bound_by_sample(self, companion: Item) -> bool:
        return self.inbox.match_companions_by == "sample" and not companion.content.archive

    def _is_batch_enabled(self, batch_key: str) -> bool:
        return self.inbox.match_companions_by == "directory" or batch_key.startswith("batch|@")

    def _find_runs_by_sample(self, keys: Iterable[str]) -> Iterator[str]:
        query = """SELECT run FROM watch_names CROSS JOIN watch_items ON id = item
                   WHERE key = ? AND inbox = ? AND state = 'used' ORDER BY item DESC LIMIT ?"""
        for key in keys:
            if get_key_type(key) == "sample":
                parameters = (key.partition("|")[2], self.inbox.path, MAX_MATCHES_PER_NAME)
                yield from (run for (run,) in self.ledger.execute_query(query, *parameters))

    def _find_file_runs(
        self, companion: Item, keys: Collection[str], only_run: str = ""
    ) -> set[str]:
        """Return the runs that own the whole companion: by its name, else by its batch."""
        stem_keys = [key for key in keys if get_key_type(key) == "stem" and self.is_key_used(key)]
        if stem_keys:
            runs = set(map(self.resolve_key, stem_keys))
            return runs if len(runs) == 1 else set()
        batch_key = next((key for key in keys if get_key_type(key) == "batch"), "")
        if not batch_key or not self._is_batch_enabled(batch_key):
            return set()
        runs = set(self.list_runs_with_key(batch_key))
        if len(runs) > 1 and not self._can_serve_several(companion, keys, runs):
            return set()
        if only_run:
            runs &= {only_run}
        if companion.content.archive:
            return runs
        return {run for run in runs if not self._has_reused_name(run, companion.directory)}

    def _can_serve_several(self, companion: Item, keys: Collection[str], runs: set[str]) -> bool:
        """Whether the companion's samples can be told apart among the runs of its batch."""
        sample_keys = [key.partition("|")[2] for key in keys if get_key_type(key) == "sample"]
        if companion.kind == "map":
            return not sample_keys
        if not companion.content.archive:  # the inbox declares the directory to be one batch
            return True
        query = """SELECT key FROM watch_names WHERE item IN
                   (SELECT id FROM watch_items WHERE run = ? AND +state = 'used')"""
        names = [{key for (key,) in self.ledger.execute_query(query, run)} for run in runs]
        return all(sum(key in run_names for run_names in names) < 2 for key in sample_keys)

    def _has_reused_name(self, run_name: str, directory: str) -> bool:
        prefixes = (make_key("file", directory), make_key("lane", directory))
        keys = (key for key in self.get_run_keys(run_name) if key.startswith(prefixes))
        return any(self.resolve_key(key) != run_name for key in keys)
