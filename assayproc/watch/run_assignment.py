"""Assign a file of measurements to its run: an existing one, a new one, or none."""

import json
from bisect import bisect_left
from collections.abc import Sequence

from assayproc.file_names import sanitize_file_name
from assayproc.watch import inspection
from assayproc.watch.binding_keys import get_run_label
from assayproc.watch.bindings import index_input
from assayproc.watch.log import Log
from assayproc.watch.paired_files import find_paired_file
from assayproc.watch.state import (
    COUNTS_KEY_PREFIX,
    INPUT_KINDS,
    PAIRING_KEY_PREFIX,
    Content,
    Item,
    WatchedRun,
    delete_item,
    get_run,
    get_run_inputs,
    normalize_name,
    save_item,
    save_run,
    select_items,
    select_runs,
)
from assayproc.worker import JobError, Worker
from assayproc.workspace.config import Inbox
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import RESULTS_DIRECTORY, ArchivedInput, find_latest_revision
from parsers.core.errors import InputError
from parsers.core.reader_options import ReaderOptions
from parsers.core.source import get_base_name

_CQ_TOLERANCE = 0.01  # cycles: one export may round what another does not
_MAX_PAIRING_CANDIDATES = 5  # for each index key, the newest first


class RunAssigner:
    def __init__(
        self, ledger: Ledger, inbox: Inbox, worker: Worker, log: Log, options: ReaderOptions
    ) -> None:
        self._ledger, self._inbox, self._worker = ledger, inbox, worker
        self._log, self._options = log, options

    def assign(self, item: Item, content: Content, siblings: Sequence[Content]) -> bool:
        """Save `item` with its run. Return False if a run already has this very file.

        `siblings` are the contents of the inbox file, which are several for an archive.
        """
        ledger = self._ledger
        condition = f"sha256 = ? AND run != '' AND +kind IN {INPUT_KINDS}"
        for copy in select_items(ledger, condition, item.sha256):
            has_same_name = (copy.inbox, copy.name) == (item.inbox, item.name)
            if has_same_name and copy.state == "used":
                ledger.execute_query("UPDATE watch_items SET present = 1 WHERE id = ?", copy.id)
                index_input(ledger, item, copy.run)  # its archive may be a new version
                return False
            if has_same_name:  # as when a copy was read while it was being rewritten
                delete_item(ledger, copy)
            elif copy.inbox != item.inbox and self._was_never_accepted(copy.run):
                self._move_to_this_inbox(copy)
            else:
                item.state = "duplicate"
                item.reason = f"has the same bytes as {copy.name}, of run {copy.run}."
                index_input(ledger, item, copy.run, can_bind=False)
        if item.state == "used":
            item.run = self._find_or_create_run(item, content, siblings)
        save_item(ledger, item, content.name_keys if item.run else ())
        if item.run:
            index_input(ledger, item, item.run)
        return True

    def _was_never_accepted(self, run_name: str) -> bool:
        is_rejected = get_run(self._ledger, run_name).phase == "rejected"
        return is_rejected and find_latest_revision(self._ledger, run_name) is None

    def _move_to_this_inbox(self, copy: Item) -> None:
        """Release a file from the run of an inbox whose settings did not fit it."""
        run_name = copy.run
        copy.state, copy.run = "replaced", ""
        copy.reason = f"did not fit this inbox, and was taken from {self._inbox.path} instead."
        save_item(self._ledger, copy)
        if not get_run_inputs(self._ledger, run_name):
            self._ledger.execute_query(
                "DELETE FROM watch_runs WHERE folded = ?", run_name.casefold()
            )
            self._ledger.execute_query(
                "UPDATE OR REPLACE watch_run_keys SET can_bind = 0 WHERE run = ?", run_name
            )

    def _find_or_create_run(self, item: Item, content: Content, siblings: Sequence[Content]) -> str:
        key = json.dumps(content.cartridge) if content.cartridge else item.sha256
        if content.cartridge:
            if run_name := self._find_cartridge_run(key, item, content, siblings):
                return run_name
        elif item.kind == "plate" and (run_name := self._find_paired_run(item, content)):
            for other in get_run_inputs(self._ledger, run_name):
                if (other.path, other.name) == (item.path, item.name):
                    self._supersede_item(other, item)
            return run_name
        elif earlier := self._find_earlier_export(item):
            self._supersede_item(earlier, item)
            return earlier.run
        elif item.kind == "table" and (run_name := self._find_run_with_counts(item, content)):
            self._pass_over_item(item, run_name, f"repeats the counts of run {run_name}.")
        if item.state != "used":
            return ""
        name, date = self._allocate_run_name(content), content.date or item.since[:10]
        run = WatchedRun(name=name, inbox=item.inbox, key=key, date=date, since=item.since)
        save_run(self._ledger, run)
        return name

    def _pass_over_item(self, item: Item, run_name: str, reason: str) -> None:
        """Mark `item` as a repeat of `run_name`. Its name counts as used, and cannot bind."""
        item.state, item.reason = "passed over", reason
        index_input(self._ledger, item, run_name, can_bind=False)

    def _supersede_item(self, earlier: Item, item: Item) -> None:
        earlier.state, earlier.reason = "replaced", f"was superseded by {item.name}."
        save_item(self._ledger, earlier)

    def _find_paired_run(self, item: Item, content: Content) -> str:
        """Return the run that has the native file of this export, or another file of this run."""
        keys = [key for key in content.name_keys if key.startswith(PAIRING_KEY_PREFIX)]
        candidates = []
        if content.is_native:  # an export that an earlier release recorded has no pairing keys
            keys.append(normalize_name(item.name))
            candidates = self._find_plates_with_same_cqs(item)
        condition = f"""id IN (SELECT item FROM watch_names WHERE key = ?) AND +state = 'used'
            AND +inbox = ? AND +kind = 'plate'
            AND (? OR json_extract(CAST(details AS TEXT), '$.is_native'))
            ORDER BY id DESC LIMIT {_MAX_PAIRING_CANDIDATES}"""
        for key in keys:
            candidates += select_items(self._ledger, condition, key, item.inbox, content.is_native)
        candidates = list({other.id: other for other in candidates}.values())
        if not candidates:
            return ""
        file, *others = (ArchivedInput(entry.name, entry.sha256) for entry in (item, *candidates))
        try:
            index = self._worker.call(
                find_paired_file, self._ledger.root, file, others, self._options
            )
        except (JobError, InputError) as error:
            self._log.write(f"{item.name} could not be compared with an earlier file: {error}")
            return ""
        return "" if index is None else candidates[index].run

    def _find_cartridge_run(
        self, key: str, item: Item, content: Content, siblings: Sequence[Content]
    ) -> str:
        """Return the run that a lane joins, or "" for a new one.

        Two cartridges can have one ID and date. So a lane that a run already has starts another
        run if it is in an archive, or in another directory under the same file name.
        """
        cartridge_files = [other for other in siblings if other.cartridge == content.cartridge]
        hashes = {other.sha256 for other in cartridge_files}
        lane_numbers = {other.lane for other in cartridge_files}
        is_batch_directory = self._inbox.match_companions_by == "directory"
        matching_run = ""
        for run in select_runs(self._ledger, "key = ? AND inbox = ? ORDER BY id", key, item.inbox):
            inputs = get_run_inputs(self._ledger, run.name)
            has_same_directory = any(other.directory == item.directory for other in inputs)
            if any(other.sha256 in hashes for other in inputs):
                return run.name
            if has_same_directory and not content.archive:
                return run.name
            has_free_lanes = lane_numbers.isdisjoint(other.content.lane for other in inputs)
            is_rescan = not content.archive and all(
                get_base_name(other.name) != get_base_name(item.name) for other in inputs
            )
            if (has_free_lanes or is_rescan) and (has_same_directory or not is_batch_directory):
                matching_run = matching_run or run.name
        return matching_run

    def _find_earlier_export(self, item: Item) -> Item | None:
        """Return the export that `item` supersedes. Mark `item` passed over if it adds nothing."""
        ledger, file = self._ledger, ArchivedInput(item.name, item.sha256)
        same_name = (
            "inbox = ? AND path = ? AND name = ? AND +state = 'used' ORDER BY id DESC LIMIT 1"
        )
        try:
            for other in select_items(ledger, same_name, item.inbox, item.path, item.name):
                arguments = (
                    ledger.root,
                    ArchivedInput(other.name, other.sha256),
                    file,
                    self._options,
                )
                if other.kind == item.kind and self._worker.call(
                    inspection.is_same_run, *arguments
                ):
                    return other
            for other in self._find_plates_with_same_cqs(item):
                arguments = (
                    ledger.root,
                    ArchivedInput(other.name, other.sha256),
                    file,
                    self._options,
                )
                repeats = self._worker.call(inspection.find_repeated_exports, *arguments)
                if item.name in repeats:
                    self._pass_over_item(item, other.run, repeats[item.name])
                    return None
                if repeats:
                    return other
        except (JobError, InputError) as error:
            self._log.write(f"{item.name} could not be compared with an earlier file: {error}")
        return None

    def _find_plates_with_same_cqs(self, item: Item) -> list[Item]:
        """Filter by mean and quantiles, so that hardly any other plate has to be parsed."""
        if item.mean_cq is None:
            return []
        condition = "level BETWEEN ? AND ? AND +state = 'used' AND +inbox = ?"
        limits = (item.mean_cq - _CQ_TOLERANCE, item.mean_cq + _CQ_TOLERANCE)
        quantiles = item.content.cq_quantiles
        return [
            other
            for other in select_items(self._ledger, condition, *limits, item.inbox)
            if all(
                abs(first - second) <= _CQ_TOLERANCE
                for first, second in zip(quantiles, other.content.cq_quantiles, strict=False)
            )
        ]

    def _find_run_with_counts(self, item: Item, content: Content) -> str:
        """Return the run that has all of a table's samples, as for nSolver's table of its lanes."""
        condition = (
            "id IN (SELECT item FROM watch_names WHERE key = ?) AND +state = 'used' AND +inbox = ?"
        )
        # Under other sample names it may be a correction, which must not be dropped.
        matches = [
            [
                other
                for other in select_items(self._ledger, condition, key, item.inbox)
                if other.kind == "lane" or set(content.samples) <= set(other.content.samples)
            ]
            for key in content.name_keys
            if key.startswith(COUNTS_KEY_PREFIX)
        ]
        return matches[0][0].run if matches and all(matches) else ""

    def _allocate_run_name(self, content: Content) -> str:
        """Return the label, or `label-N` with a free N, found by binary search."""
        label = get_run_label(content)

        def format_name(number: int) -> str:
            return sanitize_file_name(label if number == 1 else f"{label}-{number}")

        def is_free(number: int) -> bool:
            name, query = format_name(number), "SELECT 1 FROM watch_runs WHERE folded = ?"
            is_in_ledger = self._ledger.execute_query(query, name.casefold())
            return not is_in_ledger and not (self._ledger.root / RESULTS_DIRECTORY / name).exists()

        free_number = 1
        while not is_free(free_number):
            free_number *= 2
        return format_name(bisect_left(range(free_number), True, free_number // 2 + 1, key=is_free))
