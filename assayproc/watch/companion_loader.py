"""Load companion files, each reduced to the rows that describe one run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

from assayproc.signatures.clinical import is_control
from assayproc.watch.binding_keys import (
    get_scope,
    list_file_keys,
    list_input_keys,
    list_row_references,
    list_stem_keys,
)
from assayproc.watch.bindings import Binding, BindingIndex, is_applied
from assayproc.watch.companion_rows import Document
from assayproc.watch.companion_selection import Companion
from assayproc.watch.inspection import load_archived_source
from assayproc.watch.paired_files import merge_input_runs
from assayproc.watch.plan import PlanRequest
from assayproc.watch.state import (
    Item,
    ItemKind,
    normalize_name,
    select_items,
)
from assayproc.workspace.companion_reviews import (
    Review,
    is_dismissed,
)
from assayproc.workspace.revisions import ArchivedInput
from parsers.core.errors import InputError
from parsers.core.reader_options import ReaderOptions
from parsers.core.source import Source, get_base_name, is_rcc_file_name
from parsers.registry import read_source
from parsers.sample_sheet.reader import SampleSheet


class CompanionLoader:
    def __init__(self, index: BindingIndex, request: PlanRequest, options: ReaderOptions) -> None:
        self._index, self._ledger, self._request = index, index.ledger, request
        self._run_keys = index.get_run_keys(request.run_name)
        self.read_inputs = cache(
            lambda: [read_source(self._load_source(item), options) for item in request.inputs]
        )
        self.get_runs = cache(lambda: merge_input_runs(self.read_inputs(), options))
        query = "SELECT key FROM watch_names WHERE item = ?"
        self.name_keys = {
            key for item in request.inputs for (key,) in self._ledger.execute_query(query, item.id)
        }
        self.tie_sheets: list[tuple[SampleSheet, str]] = []  # each loaded sheet, with its scope

    def _load_source(self, file: Item | Review) -> Source:
        return load_archived_source(self._ledger.root, ArchivedInput(file.name, file.sha256))

    def load_bound(self, binding: Binding, adapter: Any) -> Companion | None:
        item, run_name = binding.companion, self._request.run_name
        scope = get_scope(item.path, item.content)
        document = adapter.read_document(self._load_source(item))

        def is_bound_row(row: Mapping[str, str]) -> bool:
            references = list_row_references(row, scope)
            keys = {
                column: self._run_keys.intersection(options)
                for column, options in references.items()
            }
            if keys.get("lane") and not any(map(self._index.resolve_key, keys["lane"])):
                del keys["cartridge"]  # the lane has two files, which the cartridge ID shares
            return any(
                self._index.resolve_key(key) == run_name
                for key_group in keys.values()
                for key in key_group
            )

        is_row_bound = binding.extent == "rows"
        if is_row_bound:
            rows = [r for r in adapter.list_file_rows(document) if list_row_references(r, scope)]
            if not all(is_bound_row(row) for row in rows if self.may_describe_run(row, scope)):
                return None  # one of the names by which it knows this run is ambiguous
            # A header of whole-file rows that name only this run, or its plate set, binds the rest.
            own_sets = {row.get("plate_set") for row in rows if is_bound_row(row)} - {None}
            is_row_bound = not all(
                "sample" not in row
                and "lane" not in row
                and not is_rcc_file_name(row.get("file", ""))
                and (is_bound_row(row) or row.get("plate_set") in own_sets)
                for row in rows
            )
        if isinstance(document, SampleSheet):
            self.tie_sheets.append((document, scope))
        elif len(self.get_runs()) > 1 and (exports := self._find_named_exports(item, scope)):
            document = adapter.restrict_document(document, exports)
        document = adapter.filter_document(
            document,
            lambda row: (
                self.may_describe_run(row, scope)
                and (not is_row_bound or is_bound_row(row) or _is_shared_control(row, scope))
            ),
        )
        document = adapter.rename_files(document, self.get_current_file_name)
        rows_by_key = adapter.match_rows(document)
        is_worklist = binding.extent == "sample"
        return Companion(run_name, item.name, item.sha256, document, rows_by_key, is_worklist)

    def get_current_file_name(self, file_cell: str) -> str:
        """Return `file_cell` or, if it names a superseded export, its successor's name."""
        if not self._superseded_keys.isdisjoint(list_file_keys(get_base_name(file_cell), "")):
            runs = self.get_runs()
            if len(runs) == 1:
                return get_base_name(runs[0].files[0].name)
        return file_cell

    @cached_property
    def _superseded_keys(self) -> set[str]:
        """The file keys of the run's superseded exports, unless a current file has them too."""

        def collect_keys(items: Iterable[Item]) -> set[str]:
            return {key for item in items for key in list_file_keys(get_base_name(item.name), "")}

        condition = "run = ? AND +state = 'replaced'"
        superseded = select_items(self._ledger, condition, self._request.run_name)
        return collect_keys(superseded) - collect_keys(self._request.inputs)

    def _find_named_exports(self, companion: Item, scope: str) -> set[str]:
        """Return the exports of this run after which `companion` is named."""
        stem_keys = set(list_stem_keys(companion.name, scope))
        return {
            item.name
            for item in self._request.inputs
            if any(key in stem_keys for key, _ in list_input_keys(item, self._request.run_name))
        }

    def may_describe_run(self, row: Mapping[str, str], scope: str) -> bool:
        """False if the row names another file, cartridge or run than this one."""
        scoped, unscoped = list_row_references(row, scope), list_row_references(row, "")
        columns = scoped.keys() - {"sample"}  # `match_sheet` compares sample names
        if self._request.inputs[0].kind != "lane":  # a table can hold lanes, and name no cartridge
            columns -= {
                "cartridge",
                "lane",
                "file" if is_rcc_file_name(row.get("file", "")) else "",
            }
        is_sample_elsewhere = "sample" in scoped and not columns
        if is_sample_elsewhere and self._run_keys.isdisjoint(unscoped["sample"]):
            return normalize_name(row["sample"]) in self.name_keys
        return all(
            not self._run_keys.isdisjoint([*scoped[column], *unscoped[column]])
            for column in columns
        )

    def find_candidates(
        self, item_kind: ItemKind, adapter: Any, listed: Sequence[Review], *, is_held: bool
    ) -> Iterator[Companion]:
        """Yield the unbound files that name this run's samples. `listed` are the known ones."""
        request = self._request
        # A held run keeps its candidate when the file is overwritten or deleted.
        files: list[Item | Review] = [r for r in listed if is_held and self._is_still_unbound(r)]
        unbound = self._index.find_unbound_companions(request.run_name, item_kind, self.name_keys)
        listed_hashes, seen_ids = {review.sha256 for review in listed}, set()
        for file in chain(files, unbound):
            if file.sha256 not in listed_hashes and is_dismissed(self._ledger, file.sha256):
                continue
            scope = get_scope(file.path, file.content) if isinstance(file, Item) else ""
            with suppress(InputError):  # it does not fit this run
                document = adapter.filter_document(
                    adapter.read_document(self._load_source(file)),
                    partial(self.may_describe_run, scope=scope),
                )
                rows = self._match_candidate_rows(adapter, document)
                candidate = Companion(
                    request.run_name, file.name, file.sha256, document, rows or {}
                )
                review_id = candidate.review_id
                is_new = review_id not in seen_ids and not is_dismissed(self._ledger, review_id)
                if rows != {} and is_new:
                    seen_ids.add(review_id)
                    yield candidate

    @staticmethod
    def _match_candidate_rows(adapter: Any, document: Document) -> dict[str, dict[str, str]] | None:
        """None if a row is ambiguous: the file then names this run's samples, but gives no rows."""
        try:
            rows: dict[str, dict[str, str]] = adapter.match_rows(document)
        except InputError:
            return None
        return rows

    def _is_still_unbound(self, review: Review) -> bool:
        condition = "inbox = ? AND path = ? AND +run = '' AND +state IN ('used', 'unused')"
        versions = select_items(self._ledger, condition, review.inbox, review.name)
        copies = select_items(self._ledger, "sha256 = ? AND +present = 1", review.sha256)
        is_bound = any(map(self._index.is_bound, (*versions, *copies)))
        return not is_bound and not is_applied(self._ledger, review.sha256)


def _is_shared_control(row: Mapping[str, str], scope: str) -> bool:
    """Return whether `row` is a control's and names no run, so applies to all the sheet's runs."""
    return is_control(row) and not list_row_references(row, scope)
