"""Plan a run's next revision, in the worker process: its settings, companions and holds."""

import datetime as dt
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from assayproc.pipeline.settings import Settings
from assayproc.watch.bindings import BindingIndex, is_applied
from assayproc.watch.companion_loader import CompanionLoader
from assayproc.watch.companion_rows import Document, MapAdapter, SheetAdapter
from assayproc.watch.companion_selection import Companion, CompanionSelector, Selection
from assayproc.watch.paired_files import find_redundant_hashes
from assayproc.watch.plan import Plan, PlanRequest, load_inbox_settings
from assayproc.watch.plate_sets import find_plate_set
from assayproc.watch.state import (
    COMPANION_KINDS,
    CompanionState,
    ItemKind,
    normalize_name,
)
from assayproc.workspace import archive
from assayproc.workspace.companion_reviews import (
    SETTINGS_FIELDS,
    Review,
    get_companion_digest,
    is_dismissed,
    select_reviews,
)
from assayproc.workspace.holds.causes import (
    CompanionHold,
    CompanionKind,
    ConflictingCompanionsHold,
    MapContradictsExportHold,
    UnconfirmedCompanionHold,
    UnreadableCompanionHold,
)
from assayproc.workspace.ledger import Ledger, open_ledger
from assayproc.workspace.revisions import Revision, list_revisions
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.sample_sheet.reader import SampleSheet

_CONFIGURED_SUFFIX = " (in assayproc.toml)"
_MAX_CANDIDATES = 20  # of one kind, for one run


def plan_run(root: Path, request: PlanRequest) -> Plan:
    with open_ledger(root) as ledger:
        return create_plan(ledger, request)


def create_plan(ledger: Ledger, request: PlanRequest) -> Plan:
    return _Planner(ledger, request).create_plan()


class _Planner:
    def __init__(self, ledger: Ledger, request: PlanRequest) -> None:
        self._ledger, self._root, self._request = ledger, ledger.root, request
        self._index = BindingIndex(ledger, request.inbox, request.other_inboxes)
        self._revisions = list_revisions(ledger, request.run_name)
        self._old_reviews = select_reviews(ledger, "run = ?", request.run_name)
        self._date = min(filter(None, (item.content.date for item in request.inputs)), default="")
        self._get_inbox_settings = cache(lambda: load_inbox_settings(self._root, request.inbox))
        self._stored = self._load_run_settings()
        self._loader = CompanionLoader(self._index, request, self._stored.reader_options)
        self._plan = Plan(settings=self._stored, history=request.history)

    def create_plan(self) -> Plan:
        plan, request = self._plan, self._request
        is_plate_run = request.inputs[0].kind == "plate"
        if is_plate_run:
            selection = self._select("map", MapAdapter(self._loader.get_runs, plan.settings))
            samples = (row["sample"] for row in selection.rows.values() if "sample" in row)
            plan.map_sample_keys = set(map(normalize_name, samples))
            self._loader.name_keys |= plan.map_sample_keys
        adapter = SheetAdapter(self._loader.get_runs, plan.settings, request.history.rescans)
        sheet_rows = self._select("sheet", adapter).rows
        if is_plate_run:
            plan.plate_set = find_plate_set(
                self._index,
                request.run_name,
                request.inputs,
                plan.settings,
                self._loader.tie_sheets,
            )
        has_lot = plan.settings.lot or any("lot" in row for row in sheet_rows.values())
        if request.inbox.lots and not has_lot:
            cause = "the export has no date"
            if self._date:
                cause = f"none of the inbox's `lots` covers {self._date}"
            plan.notes.append(f"No lot is known: {cause}. Give `lot` in a sample sheet.")
        plan.changes = list(self._list_changes())
        return plan

    def _load_run_settings(self) -> Settings:
        """Load the previous revision's settings or, for a new run, the inbox's."""
        request = self._request
        if request.previous:
            return load_stored_settings(self._root, request.previous.settings)
        inbox, date = request.inbox, self._date
        lot = inbox.get_lot_for_date(dt.date.fromisoformat(date)) if date else inbox.lot
        settings = self._get_inbox_settings()
        return replace(settings, sheet=None, plate_map=None, lot=lot, run=request.run_name)

    def _select(self, item_kind: ItemKind, adapter: Any) -> Selection:
        plan, request, kind = self._plan, self._request, COMPANION_KINDS[item_kind]
        stored: Document | None = getattr(self._stored, SETTINGS_FIELDS[kind])
        stored = stored and adapter.rename_files(stored, self._loader.get_current_file_name)
        state = request.history.companions.get(kind, CompanionState())
        plan.applied_hashes[kind] = set()
        if is_decided := self._was_decided_by_person(kind):
            overridden = state.overridden | state.last_bound | self._list_replaced_hashes(kind)
            state = replace(state, overridden=overridden, supplied_cells={})
            plan.applied_hashes[kind].update([stored.sha256] if stored else [])
        configured, state = self._load_configured(kind, adapter, state)
        bindings = self._index.find_bindings(
            request.run_name,
            item_kind,
            self._loader.name_keys,
            inputs_removed=not any(item.is_present for item in request.inputs),
        )
        bound: list[Companion] = []
        contested: list[Companion] = []  # named after this run, but a person gave it to another
        for binding in bindings:
            if companion := self._loader.load_bound(binding, adapter):
                is_contested = (
                    binding.extent == "file"
                    and companion.sha256 not in state.applied
                    and self._index.is_attached_elsewhere(binding.companion, request.run_name)
                )
                (contested if is_contested else bound).append(companion)
        plan.bound_names.update(companion.name for companion in bound)
        if configured and is_dismissed(self._ledger, configured.review_id):
            configured = None
        selector = CompanionSelector(adapter, stored, configured, state)
        selector.apply_bound([c for c in bound if not is_dismissed(self._ledger, c.review_id)])
        selection = selector.selection
        if not (any(c.rows for c in bound) or selector.has_own_rows):
            candidates = chain(
                (c for c in contested if c.rows and not is_dismissed(self._ledger, c.review_id)),
                self._loader.find_candidates(
                    item_kind,
                    adapter,
                    [r for r in self._old_reviews if (r.type, r.kind) == ("candidate", kind)],
                    is_held=self._get_unconfirmed_hold(kind) is not None,
                ),
            )
            for candidate in islice(candidates, _MAX_CANDIDATES):
                selector.propose("candidate", candidate)

        plan.settings = replace(plan.settings, **{SETTINGS_FIELDS[kind]: selection.document})
        companions = plan.history.companions | {kind: selection.state}
        plan.history = replace(plan.history, companions=companions)
        plan.applied_hashes[kind].update(c.sha256 for c in selection.applied if c is not configured)
        self._add_holds(item_kind, selection)
        self._add_reviews(kind, selection, bound, is_decided=is_decided)
        return selection

    def _was_decided_by_person(self, kind: CompanionKind) -> bool:
        """Whether a person changed this companion, or ended its dispute, since the last plan."""

        def is_disputed(revision: Revision) -> bool:
            disputes = (ConflictingCompanionsHold, MapContradictsExportHold)
            return any(isinstance(hold, disputes) and hold.kind == kind for hold in revision.holds)

        return any(
            (is_disputed(earlier) and not is_disputed(later) and not later.rejection)
            or get_companion_digest(self._root, earlier, kind)
            != get_companion_digest(self._root, later, kind)
            for earlier, later in pairwise(self._revisions)
            if later.number > self._request.history.revision and later.cause != "arrival"
        )

    def _list_replaced_hashes(self, kind: CompanionKind) -> set[str]:
        """Return the companions that the run had since the last plan, and no longer has.

        After a restore, `last_bound` lacks those of the adopted revisions.
        """
        documents = [
            getattr(load_stored_settings(self._root, revision.settings), SETTINGS_FIELDS[kind])
            for revision in self._revisions
            if revision.number > self._request.history.revision
        ]
        return {d.sha256 for d in documents if d} - {d.sha256 for d in documents[-1:] if d}

    def _load_configured(
        self, kind: CompanionKind, adapter: Any, state: CompanionState
    ) -> tuple[Companion | None, CompanionState]:
        """Return the inbox's `samples` or `plate_map` as it was at the run's first revision."""
        if state.configured is None or self._request.previous is None:
            document = getattr(self._get_inbox_settings(), SETTINGS_FIELDS[kind])
            sha256 = (
                archive.store_bytes(self._root, msgspec.json.encode(document)) if document else ""
            )
            state = replace(state, configured=sha256)
        if not state.configured:
            return None, state
        document = adapter.decode_document(archive.load_bytes(self._root, state.configured))
        if isinstance(document, SampleSheet):
            self._loader.tie_sheets.append((document, ""))
        document = adapter.filter_document(
            document, lambda row: self._loader.may_describe_run(row, "")
        )
        rows = adapter.match_rows(document)
        name = document.file + _CONFIGURED_SUFFIX
        return Companion(self._request.run_name, name, document.sha256, document, rows), state

    def _get_unconfirmed_hold(self, kind: CompanionKind) -> UnconfirmedCompanionHold | None:
        holds = self._request.previous.holds if self._request.previous else ()
        unconfirmed = (hold for hold in holds if isinstance(hold, UnconfirmedCompanionHold))
        return next((hold for hold in unconfirmed if hold.kind == kind), None)

    def _add_holds(self, item_kind: ItemKind, selection: Selection) -> None:
        def list_names(review_type: str) -> tuple[str, ...]:
            proposals = (p for p in selection.proposals if p.review_type == review_type)
            return tuple(sorted({proposal.companion.name for proposal in proposals}))

        holds, kind = self._plan.holds, COMPANION_KINDS[item_kind]
        if names := list_names("conflict"):
            holds.append(ConflictingCompanionsHold(kind=kind, files=names))
        if names := list_names("contradiction"):
            wells = tuple(selection.contradicted_wells)
            holds.append(MapContradictsExportHold(kind=kind, files=names, wells=wells))
        has_given_results = any(
            revision.cause == "release" or not (revision.block_note or revision.problem)
            for revision in self._revisions
        )
        unreadable_names = self._index.find_unreadable_companions(self._request.run_name, item_kind)
        if unreadable_names and not has_given_results:
            holds.append(UnreadableCompanionHold(kind=kind, files=tuple(sorted(unreadable_names))))
        # A candidate that names only samples which the configured companion covers is just listed.
        is_uncovered = any(
            not proposal.companion.rows or proposal.companion.rows.keys() - selection.rows.keys()
            for proposal in selection.proposals
            if proposal.review_type == "candidate"
        )
        if is_uncovered and not has_given_results:
            names, earlier = list_names("candidate"), self._get_unconfirmed_hold(kind)
            is_unchanged = earlier is not None and set(earlier.files) <= set(names)
            new_hold = UnconfirmedCompanionHold(kind=kind, files=names)
            holds.append(earlier if earlier and is_unchanged else new_hold)

    def _add_reviews(
        self,
        kind: CompanionKind,
        selection: Selection,
        bound: Sequence[Companion],
        *,
        is_decided: bool,
    ) -> None:
        for proposal in selection.proposals:
            companion = proposal.companion
            document = proposal.document if companion.rows else companion.document
            review = Review(
                id=companion.review_id,
                type=proposal.review_type,
                run=self._request.run_name,
                kind=kind,
                inbox=""
                if companion.name.endswith(_CONFIGURED_SUFFIX)
                else self._request.inbox.path,
                name=companion.name,
                sha256=companion.sha256,
                differences=proposal.differences,
                document=archive.store_bytes(self._root, msgspec.json.encode(document)),
            )
            self._plan.reviews.append(review)
        # A correction stays listed when its file is deleted, or its name stops binding.
        if not is_decided and selection.document == getattr(self._stored, SETTINGS_FIELDS[kind]):
            bound_names = {companion.name for companion in bound}
            self._plan.reviews += [
                review
                for review in self._old_reviews
                if (review.type, review.kind) == ("correction", kind)
                and review.name not in bound_names
                and not is_applied(self._ledger, review.sha256)
            ]

    def _list_changes(self) -> Iterator[str]:
        previous, settings = self._request.previous, self._plan.settings
        known_hashes = {file.sha256 for file in previous.inputs} if previous else set()
        if known_hashes and any(item.content.is_native for item in self._request.inputs):
            known_hashes |= find_redundant_hashes(self._loader.read_inputs(), known_hashes)
        new_names = [item.name for item in self._request.inputs if item.sha256 not in known_hashes]
        if new_names:
            yield f"{new_names[0] if len(new_names) == 1 else f'{len(new_names)} files'} arrived"
        if previous and previous.rejection:
            return
        if settings.sheet and settings.sheet != self._stored.sheet:
            yield f"sample sheet {settings.sheet.file}"
        if settings.plate_map and settings.plate_map != self._stored.plate_map:
            yield f"plate map {settings.plate_map.file}"
        if previous:
            old_holds = {hold for hold in previous.holds if isinstance(hold, CompanionHold)}
            new_holds = set(self._plan.holds) - set(previous.released_holds)
            if new_holds - old_holds:
                yield "a sample sheet or plate map needs a decision"
            elif old_holds - new_holds:
                yield "the hold for a sample sheet or plate map has ended"
