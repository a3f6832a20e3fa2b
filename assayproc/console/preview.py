"""What a decision would change, computed from a dry run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from assayproc.console.grids import LOCATOR_COLUMNS, EditGrid, build_plate_views
from assayproc.pipeline.result import Result
from assayproc.report.page import format_number
from assayproc.workspace import archive
from assayproc.workspace.archived_run import process_archived
from assayproc.workspace.changes import RevisionChange, list_changes
from assayproc.workspace.revisions import QuantityRecord, Revision
from assayproc.workspace.staging import RevisionDraft
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.model import PlateRun, Well


class PreviewRow(NamedTuple):
    change: RevisionChange
    name: str  # from the sample sheet
    note: str


@dataclass(frozen=True, kw_only=True)
class DecisionPreview:
    after: Revision
    run_changes: list[RevisionChange]
    sample_changes: list[PreviewRow]
    value_changes: list[RevisionChange]  # scores and qPCR quantities
    warnings: list[str]
    pairing_columns: list[str]
    pairing: dict[str, list[tuple[str, str]]]  # by sample: each column's old and new value
    plates: list[EditGrid[list[Well]]]
    changed_wells: set[tuple[str, str]]  # by plate and well
    omissions: dict[str, bool]  # by `PLATE:WELL`: True if it is omitted, False if restored


def build_preview(
    root: Path, before: Revision, draft: RevisionDraft, *, shows_pairing: bool
) -> DecisionPreview:
    after = draft.revision
    changes = list_changes(before, after)
    samples = {sample.name: sample for sample in (*before.samples, *after.samples)}
    notes = {(s.name, "QC"): s.reasons for s in after.samples}
    if not after.block_note:
        notes |= {(s.name, call.signature): call.note for s in after.samples for call in s.calls}
    columns: list[str] = []
    pairing: dict[str, list[tuple[str, str]]] = {}
    plates, changed_wells = [], set()
    settings = load_stored_settings(root, before.settings)
    old_omitted, new_omitted = settings.overrides.omitted, draft.result.settings.overrides.omitted
    if shows_pairing:
        current = process_archived(root, before.inputs, settings)
        columns, pairing = _compare_annotations(current, draft.result)
        if current.settings.plate_map != draft.result.settings.plate_map:
            plates = build_plate_views(draft.result.run)
            differences = _list_well_names(draft.result) - _list_well_names(current)
            changed_wells = {(plate, well) for plate, well, *_ in differences}
    return DecisionPreview(
        after=after,
        run_changes=[change for change in changes if not change.sample],
        sample_changes=[
            PreviewRow(change, samples[change.sample].given, notes.get(change[:2], ""))
            for change in changes
            if change.sample and not (shows_pairing and change.subject == "ID")
        ],
        value_changes=list(_list_value_changes(root, before, draft)),
        warnings=[warning for warning in after.warnings if warning not in before.warnings],
        pairing_columns=columns,
        pairing=pairing,
        plates=plates,
        changed_wells=changed_wells,
        omissions={key: key in new_omitted for key in sorted({*old_omitted} ^ {*new_omitted})},
    )


def _list_well_names(result: Result) -> set[tuple[str, ...]]:
    wells = result.run.wells if isinstance(result.run, PlateRun) else ()
    return {(w.plate, w.well, w.sample, w.target, w.role, w.status) for w in wells}


def _compare_annotations(
    current: Result, proposed: Result
) -> tuple[list[str], dict[str, list[tuple[str, str]]]]:
    rows = (*proposed.annotations.values(), *current.annotations.values())
    columns = [
        column
        for column in dict.fromkeys(("name", *(key for row in rows for key in row)))
        if column not in LOCATOR_COLUMNS
    ]
    return columns, {
        sample: [
            (current.annotations.get(sample, {}).get(column, ""), row.get(column, ""))
            for column in columns
        ]
        for sample, row in proposed.annotations.items()
    }


def _list_value_changes(
    root: Path, before: Revision, draft: RevisionDraft
) -> Iterator[RevisionChange]:
    stored = archive.load_bytes(root, before.quantities) if before.quantities else b"[]"
    old = _collect_values(before, msgspec.json.decode(stored, type=list[QuantityRecord]))
    new = _collect_values(draft.revision, draft.quantities)
    for key in dict.fromkeys((*new, *old)):
        if key not in old or key not in new or not math.isclose(old[key], new[key], abs_tol=1e-9):
            yield RevisionChange(
                *key, format_number(old.get(key), 4), format_number(new.get(key), 4)
            )


def _collect_values(
    revision: Revision, quantities: Sequence[QuantityRecord]
) -> dict[tuple[str, str], float]:
    values = {(s.name, f"{c.signature} score"): c.score for s in revision.samples for c in s.calls}
    values |= {(q.sample, f"{q.target} {q.unit}"): q.value for q in quantities}
    return {key: value for key, value in values.items() if value is not None}
