"""Select the companion files of one kind to apply to a run, to propose, or to hold the run for.

- A candidate that arrives after the run's results is listed, and changes nothing.
- A file that a person gave to one run is only a candidate for another run that it is named after,
  until its contents change.
- A sheet in an archive of several runs is bound to all of them only if none of its sample names is
  in two. In a batch of several plates, a map of samples must be named after its export, or name it
  under `plate`.
- If an export of another name supersedes a run's only export, rows that name the old export apply
  to the new one.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

from msgspec.structs import replace

from assayproc.watch.companion_rows import (
    Document,
    Rows,
    get_all_cells,
    get_cells,
    is_subset,
    list_differences,
)
from assayproc.watch.state import CompanionState
from assayproc.workspace.companion_reviews import ReviewType
from assayproc.workspace.revisions import compute_fingerprint


@dataclass(frozen=True)
class Companion:
    """One version of a companion file, reduced to what it says about one run."""

    run_name: str
    name: str
    sha256: str
    document: Document
    rows: Rows
    is_worklist: bool = False  # applies to many runs, so removing a row changes nothing

    @cached_property
    def review_id(self) -> str:
        """Stays the same while the file's rows for this run do."""
        return compute_fingerprint([self.run_name, self.name, get_all_cells(self.rows)])[:10]

    def is_in(self, identifiers: Collection[str]) -> bool:
        return self.sha256 in identifiers or self.review_id in identifiers


@dataclass(frozen=True)
class Proposal:
    """A companion that is not applied, and the document that the run would have if it were."""

    review_type: ReviewType
    companion: Companion
    document: Document
    differences: tuple[str, ...]


@dataclass
class Selection:
    document: Document | None
    rows: Rows
    state: CompanionState
    applied: list[Companion] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)
    contradicted_wells: list[str] = field(default_factory=list)


class CompanionSelector:
    """`adapter` is a SheetAdapter or MapAdapter. `configured` is the one in assayproc.toml."""

    def __init__(
        self,
        adapter: Any,
        stored: Document | None,
        configured: Companion | None,
        state: CompanionState,
    ) -> None:
        self._adapter, self._stored, self._state = adapter, stored, state
        is_overridden = configured is not None and configured.is_in(state.overridden)
        self._configured = None if is_overridden else configured
        self._default_rows: Rows = {}
        self._is_stored_usable = stored is None or adapter.is_usable(stored)
        self.selection = Selection(stored, adapter.match_rows(stored) if stored else {}, state)

    def apply_bound(self, bound: Sequence[Companion]) -> None:
        """Apply what only adds to the stored rows, and propose the rest."""
        state, configured = self._state, self._configured
        everything = [*bound, *filter(None, [configured])]
        last_bound = {key for c in everything for key in (c.sha256, c.review_id)}
        self.selection.state = replace(state, last_bound=frozenset(last_bound))
        active = [c for c in everything if c.rows and not c.is_in(state.overridden)]
        contradicting = self._find_contradicting(active)
        active = [c for c in active if c not in contradicting]
        conflicting = self._find_conflicting(active)
        if configured in active and configured not in conflicting:
            assert configured
            self._default_rows = configured.rows
        corrections = []
        for companion in active:
            if companion in conflicting:
                continue
            if companion is configured or (
                companion.sha256 in state.applied and self._is_stored_usable
            ):
                self._apply(companion, only_new_rows=True)
            elif self._is_additive(companion):
                self._apply(companion, only_new_rows=False)
            else:
                corrections.append(companion)
        self._update_document()
        for companion in corrections:
            self.propose("correction", companion)
        for companion in conflicting:
            self.propose("conflict", companion, replaced=conflicting)
        for companion in contradicting:
            contradictions = self._adapter.find_contradictions(companion.document)
            # A later version of an applied map is a correction, whatever it changes.
            is_later_version = companion.name in state.supplied_cells
            self.selection.contradicted_wells += () if is_later_version else contradictions
            self.propose(
                "correction" if is_later_version else "contradiction",
                companion,
                notes=[f"{well}: {text}" for well, text in contradictions.items()],
            )

    @property
    def has_own_rows(self) -> bool:
        """Whether the run has any row that is not the configured companion's."""
        return get_all_cells(self.selection.rows) != get_all_cells(self._default_rows)

    def propose(
        self,
        review_type: ReviewType,
        companion: Companion,
        *,
        replaced: Iterable[Companion] = (),
        notes: Sequence[str] = (),
    ) -> None:
        """Propose `companion` in place of its earlier version and of the `replaced` companions."""
        current_rows, supplied_cells = self.selection.rows, self._state.supplied_cells
        names = [c.name for c in (companion, *replaced) if not c.is_worklist]
        replaced_keys = {row_key for name in names for row_key in supplied_cells.get(name, ())}
        rows = {key: row for key, row in current_rows.items() if key not in replaced_keys}
        rows = self._default_rows | rows | self._add_defaults(companion)
        document = self._choose_document(rows, [companion])
        differences = tuple(notes or list_differences(current_rows, rows))
        self.selection.proposals.append(Proposal(review_type, companion, document, differences))

    def _find_contradicting(self, companions: Iterable[Companion]) -> list[Companion]:
        return [
            companion
            for companion in companions
            if companion.sha256 not in self._state.applied
            and self._adapter.find_contradictions(companion.document)
        ]

    def _find_conflicting(self, companions: Sequence[Companion]) -> list[Companion]:
        """Return the companions whose rows conflict with another's.

        Two rows agree if one contains all the other's cells, so cells are never merged.
        The configured companion gives defaults, and conflicts only where it has another value.
        """
        state = self._state
        conflicting: dict[str, Companion] = {}
        for first, second in combinations(companions, 2):
            shared_keys = first.rows.keys() & second.rows.keys()
            if second is self._configured:
                # A run that has rows keeps them: the difference is proposed as a correction.
                is_known = first.sha256 in state.applied or first.name in state.supplied_cells
                disagree = not is_known and any(
                    _contradict(key, first.rows[key], second.rows[key]) for key in shared_keys
                )
            else:
                disagree = not {first.sha256, second.sha256} <= state.applied and not all(
                    _agree(key, first.rows[key], second.rows[key]) for key in shared_keys
                )
            if disagree:
                conflicting |= {first.review_id: first, second.review_id: second}
        return list(conflicting.values())

    def _add_defaults(self, companion: Companion) -> Rows:
        return {key: self._default_rows.get(key, {}) | row for key, row in companion.rows.items()}

    def _is_additive(self, companion: Companion) -> bool:
        """Whether `companion` changes no cell of the run, and removes none that it supplied."""
        for row_key, columns in self._state.supplied_cells.get(companion.name, {}).items():
            if row_key not in companion.rows:
                if not companion.is_worklist and row_key in self.selection.rows:
                    return False
            elif not companion.rows[row_key].keys() >= set(columns):
                return False
        return all(
            _agree(row_key, self.selection.rows.get(row_key, {}), row)
            for row_key, row in self._add_defaults(companion).items()
        )

    def _apply(self, companion: Companion, *, only_new_rows: bool) -> None:
        selection = self.selection
        for row_key, row in self._add_defaults(companion).items():
            current_row = selection.rows.get(row_key)
            if current_row is None or not (only_new_rows or is_subset(row_key, row, current_row)):
                selection.rows = {**selection.rows, row_key: row}
        selection.applied.append(companion)
        cells = {key: tuple(get_cells(key, row)) for key, row in companion.rows.items()}
        selection.state = replace(
            selection.state,
            applied=selection.state.applied | {companion.sha256},
            supplied_cells=selection.state.supplied_cells | {companion.name: cells},
        )

    def _update_document(self) -> None:
        selection, stored = self.selection, self._stored
        stored_rows = self._adapter.match_rows(stored) if stored else {}
        is_current = get_all_cells(stored_rows) == get_all_cells(selection.rows)
        if not is_current or not self._is_stored_usable:
            selection.document = self._choose_document(selection.rows, selection.applied)
        elif stored is None and self._configured and not self._configured.rows:
            selection.document = self._configured.document  # the pipeline reports the mismatch

    def _choose_document(self, rows: Rows, companions: Sequence[Companion]) -> Document:
        """Prefer a companion's own document, whose name and hash the manifest then records."""
        for companion in companions:
            is_complete = get_all_cells(companion.rows) == get_all_cells(rows)
            if is_complete and self._adapter.is_usable(companion.document):
                return companion.document
        sources = [*(companion.document for companion in companions), self._stored]
        document: Document = self._adapter.build_document(rows, list(filter(None, sources)))
        return document


def _agree(row_key: str, row: dict[str, str], other: dict[str, str]) -> bool:
    return is_subset(row_key, row, other) or is_subset(row_key, other, row)


def _contradict(row_key: str, row: dict[str, str], other: dict[str, str]) -> bool:
    other_cells = get_cells(row_key, other)
    cells = get_cells(row_key, row).items()
    return any(other_cells.get(column, text) != text for column, text in cells)
