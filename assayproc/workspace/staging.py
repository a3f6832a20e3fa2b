"""Build a revision's record and files in a staging directory. A child process may run this."""

import copy
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from assayproc.file_names import sanitize_file_name
from assayproc.output.results import MANIFEST, write_result
from assayproc.pipeline.blocked_values import find_quantity_reasons
from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import Settings
from assayproc.qpcr.model import DdctRow
from assayproc.reference.model import derive_panel
from assayproc.report.page import WorkspaceLinks
from assayproc.signatures.reasons import Reason, format_reasons
from assayproc.timestamps import get_utc_timestamp
from assayproc.workspace import archive
from assayproc.workspace.archived_run import (
    inherit_lot,
    map_sample_file_hashes,
    require_lots,
)
from assayproc.workspace.assets import ensure_shared_script
from assayproc.workspace.commit import OUTPUT_SUBDIRECTORY
from assayproc.workspace.control_points import hash_normalization
from assayproc.workspace.filesystem import hash_file, sync_directory, sync_file, write_synced
from assayproc.workspace.holds.causes import (
    ApprovalHold,
    CompanionKind,
    Hold,
    LapsedOverrideHold,
    describe_holds,
)
from assayproc.workspace.holds.commands import list_hold_commands
from assayproc.workspace.holds.evaluation import HoldState, evaluate_holds, get_published_result
from assayproc.workspace.ledger import Ledger, get_user_and_host, open_ledger
from assayproc.workspace.override_transfer import process_with_overrides
from assayproc.workspace.recovery.state import get_restore_effect
from assayproc.workspace.result_keys import compute_result_keys
from assayproc.workspace.revisions import (
    ArchivedInput,
    CallRecord,
    QuantityRecord,
    Revision,
    RevisionCause,
    SampleRecord,
    compute_fingerprint,
    get_revision_path,
)
from assayproc.workspace.stored_settings import load_stored_settings, store_settings
from assayproc.workspace.superseded import get_marker_path
from parsers.core.model import CountRun
from qc.rules import Overrides

# A copy of the ledger's record in the revision's directory, from which a restore adopts it.
RECORD_FILE = "revision.json"


@dataclass(frozen=True, kw_only=True)
class RevisionDraft:
    """A revision and its result before anything is written, as a dry run needs it."""

    revision: Revision
    result: Result
    quantities: tuple[QuantityRecord, ...]


def stage_revision(
    root: Path,
    staging_directory: Path,
    *,
    run: str,
    inputs: Sequence[ArchivedInput],
    settings: Settings,
    previous: Revision | None,
    formats: Sequence[str] = ("csv", "parquet"),
    reason: str = "",
    absorbs: Sequence[Revision] = (),
    holds: Sequence[Hold] = (),
    require_approval: bool = False,
    inbox: str = "",
) -> Revision:
    """Process archived files that have arrived, keeping the run's overrides, lot and hold.

    `absorbs` are the latest revisions of runs whose files are now part of this one. `holds` are
    the causes that the watcher finds now: an earlier companion hold that is not among them ends.
    `settings` must not have the companion that a hold is about.
    """
    if run != sanitize_file_name(run):
        raise ValueError(f"{run!r} is not a safe name")
    settings = replace(settings, run=previous.run if previous else run)
    if previous:
        settings = inherit_lot(previous, load_stored_settings(root, previous.settings), settings)
    predecessors = [*filter(None, [previous]), *absorbs]
    result, lapsed_count = process_with_overrides(root, inputs, settings, predecessors)
    if lapsed_count:
        holds = (*holds, LapsedOverrideHold(revision=max(r.number for r in predecessors)))
    if previous:
        require_lots(previous, result)
    with open_ledger(root) as ledger:
        draft = build_revision_draft(
            ledger,
            result,
            inputs,
            previous,
            "arrival",
            reason,
            absorbs=absorbs,
            new_holds=holds,
            resolved_kinds=("samples", "plate_map"),
            require_approval=require_approval,
            inbox=inbox,
        )
    return write_draft(root, staging_directory, draft, formats)


def build_revision_draft(
    ledger: Ledger,
    result: Result,
    inputs: Sequence[ArchivedInput],
    previous: Revision | None,
    cause: RevisionCause,
    reason: str,
    *,
    absorbs: Sequence[Revision] = (),
    person: str = "",
    state: HoldState | None = None,
    new_holds: Sequence[Hold] = (),
    resolved_kinds: Collection[CompanionKind] = (),
    chosen_files: Sequence[str] = (),
    reopen: bool = False,
    require_approval: bool | None = None,
    inbox: str = "",
) -> RevisionDraft:
    """Build the record. `state` is given by a decision; otherwise `evaluate_holds` computes it.

    `person` defaults to this process's account, and `require_approval` to that of `previous`.
    """
    run, time, (account, host) = result.settings.run, get_utc_timestamp(), get_user_and_host()
    predecessors = [*filter(None, [previous]), *absorbs]
    # The LIMS keeps the highest revision of each result ID, and an absorbed run's IDs carry over.
    number = max((revision.number for revision in predecessors), default=0) + 1
    date = _find_run_date(result) or (previous.date if previous else time[:10])
    result_keys = compute_result_keys(ledger, result)
    hashes = {*(file.sha256 for file in inputs), *result_keys.values()}
    # The day of processing says nothing about whether an undated run was processed before.
    number, restore_holds = get_restore_effect(
        ledger, run, cause, _find_run_date(result), hashes, number
    )
    while (ledger.root / get_revision_path(run, number)).exists():  # one that could not be adopted
        number += 1
    if require_approval is None:
        require_approval = previous is not None and previous.requires_approval
    quantities = tuple(_build_quantity_records(result))
    if state is None:
        if require_approval and not _has_same_results(previous, result, result_keys, quantities):
            new_holds = (*new_holds, ApprovalHold())
        state = evaluate_holds(
            ledger,
            result,
            date,
            predecessors,
            new_holds=(*new_holds, *restore_holds),
            resolved_kinds=resolved_kinds,
            chosen_files=chosen_files,
            reopen=reopen,
        )
    result = copy.replace(result, warnings=(*result.warnings, *state.warnings))
    panel, reference = derive_panel(result.run), result.settings.files.get("reference")
    revision = Revision(
        run=run,
        number=number,
        supersedes=previous.number if previous else 0,
        absorbs={absorbed.run: absorbed.number for absorbed in absorbs},
        cause=cause,
        time=time,
        account=person or account,
        host=host,
        reason=reason,
        inbox=inbox or (previous.inbox if previous else ""),
        inputs=tuple(inputs),
        settings="",
        platform=result.assay.platform or "",
        panel=panel.name,
        assay=result.assay.name,
        reference=reference.sha256 if reference else "",
        cohort=compute_fingerprint([panel, result.assay.name, hash_normalization(result)]),
        run_dependent=any(step.is_run_dependent for step in result.steps),
        date=date,
        signatures=tuple(signature.name for signature in result.signatures),
        overrides=_format_overrides(result.settings.overrides),
        points=state.points,
        holds=state.holds,
        hold=describe_holds(state.holds),
        released=state.released,
        released_holds=state.released_holds,
        rejection=state.rejection,
        requires_approval=require_approval,
        problem=str(result.problem or ""),
        warnings=result.warnings,
    )
    result = get_published_result(result, revision)
    if revision.block_note:  # the rows stay, so that their result IDs are those of the release
        quantities = tuple(replace(quantity, value=None, note="") for quantity in quantities)
    revision = replace(revision, samples=tuple(_build_sample_records(result, result_keys)))
    return RevisionDraft(revision=revision, result=result, quantities=quantities)


def write_draft(
    root: Path, staging_directory: Path, draft: RevisionDraft, formats: Sequence[str]
) -> Revision:
    """Write and sync the result files, and return the revision with their hashes."""
    result, quantities, output_directory = (
        draft.result,
        draft.quantities,
        staging_directory / OUTPUT_SUBDIRECTORY,
    )
    revision = replace(
        draft.revision,
        settings=store_settings(root, result.settings),
        quantities=archive.store_bytes(root, msgspec.json.encode(quantities)) if quantities else "",
    )
    output_directory.mkdir()
    root_url = "../" * len(Path(revision.path).parts)
    write_result(
        result,
        output_directory,
        formats=tuple(dict.fromkeys(("csv", *formats))),
        script=root_url + ensure_shared_script(root),
        workspace=WorkspaceLinks(
            index=f"{root_url}index.html",
            marker=root_url + quote(get_marker_path(revision.run, revision.number)),
        ),
        provenance=_build_provenance(root, revision),
    )
    outputs = {}
    for path in sorted(output_directory.iterdir()):
        sync_file(path)
        outputs[path.name] = hash_file(path)
    versions = msgspec.json.decode((output_directory / MANIFEST).read_bytes())["versions"]
    revision = replace(
        revision, versions=versions, outputs=outputs, text_columns=list_text_columns(result)
    )
    write_synced(output_directory / RECORD_FILE, msgspec.json.encode(revision))
    sync_directory(output_directory)
    return replace(
        revision, outputs={**outputs, RECORD_FILE: hash_file(output_directory / RECORD_FILE)}
    )


def list_text_columns(result: Result) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(
            heading
            for heading, cells in table.columns.items()
            if any(isinstance(cell, str) for cell in cells)
        )
        for name, table in result.tables.items()
    }


def _has_same_results(
    previous: Revision | None,
    result: Result,
    result_keys: Mapping[str, str],
    quantities: Sequence[QuantityRecord],
) -> bool:
    """Return whether `previous` already gave exactly these results, under the same names."""
    if previous is None or previous.block_note:
        return False
    samples = tuple(_build_sample_records(get_published_result(result, previous), result_keys))
    quantities_hash = hashlib.sha256(msgspec.json.encode(quantities)).hexdigest()
    return samples == previous.samples and previous.quantities == (
        quantities_hash if quantities else ""
    )


def _build_provenance(root: Path, revision: Revision) -> dict[str, str]:
    facts = {
        "run": revision.run,
        "revision": str(revision.number),
        "supersedes": str(revision.supersedes or ""),
        "time": revision.time,
        "who": f"{revision.account} on {revision.host}",
        "reason": revision.reason,
        "overrides": revision.overrides,
        "hold": revision.hold,
        "hold_commands": "\n".join(list_hold_commands(root, revision)),
        "released": "" if revision.block_note else revision.released,
        "released_by": "" if revision.block_note else revision.get_release_author(),
        "released_from": "" if revision.block_note else describe_holds(revision.released_holds),
        "rejected": revision.rejection.describe() if revision.rejection else "",
        "samples_to_repeat": ", ".join(revision.samples_to_repeat),
        "stored_settings": revision.settings,
    }
    return {key: value for key, value in facts.items() if value}


def _build_sample_records(result: Result, result_keys: Mapping[str, str]) -> Iterator[SampleRecord]:
    calls: dict[str, list[CallRecord]] = {}
    for score in result.score_rows:
        calls.setdefault(score.sample, []).append(
            CallRecord(
                signature=score.signature,
                score=score.score,
                call=score.call,
                borderline=bool(score.borderline),
                note=score.note,
                reasons=score.reasons,
            )
        )
    files = map_sample_file_hashes(result)
    lanes = {s.name: s.lane for s in result.run.samples} if isinstance(result.run, CountRun) else {}
    for verdict in result.checks.verdicts:
        name = verdict.sample
        row, lane = result.annotations[name], lanes.get(name)
        aliases = (row.get("specimen"), row.get("sample"), lane and lane.sample_id)
        yield SampleRecord(
            name=name,
            status=verdict.status,
            given=row.get("name", ""),
            aliases=tuple(sorted({alias for alias in aliases if alias and alias != name})),
            file=files.get(name, ""),
            result_key=result_keys[name],
            role=row.get("role", ""),
            lot=row.get("lot", ""),
            reasons=verdict.reasons,
            control_fault=result.control_faults.get(name, ""),
            calls=tuple(calls.get(name, ())),
        )


def _build_quantity_records(result: Result) -> Iterator[QuantityRecord]:
    for quantity_row in result.quantity_rows:
        value = None if quantity_row.is_extrapolated else quantity_row.quantity
        yield QuantityRecord(
            sample=quantity_row.sample,
            target=quantity_row.target,
            unit="quantity",
            value=value,
            note=quantity_row.note,
        )
    if (plates := result.plates) is None or not plates.reference_genes:
        return
    calibrated = any(row.rq is not None for row in plates.rows)
    for row in plates.rows:
        if row.target not in plates.reference_genes:
            dct_reasons, rq_reasons = find_quantity_reasons(row, plates, result.states)
            yield _create_quantity(row, "dCt", row.dct, dct_reasons)
            if calibrated:
                yield _create_quantity(row, "RQ", row.rq, rq_reasons)


def _create_quantity(
    row: DdctRow, unit: Literal["dCt", "RQ"], value: float | None, reasons: Sequence[Reason]
) -> QuantityRecord:
    note = row.note
    if reasons and value is not None:
        value, note = None, format_reasons(reasons)
    return QuantityRecord(sample=row.sample, target=row.target, unit=unit, value=value, note=note)


def _find_run_date(result: Result) -> str:
    dated_items = result.run.samples if isinstance(result.run, CountRun) else result.run.plates
    return min(filter(None, (item.date for item in dated_items)), default="")


def _format_overrides(overrides: Overrides) -> str:
    decisions = msgspec.structs.asdict(overrides).items()
    return "; ".join(
        f"{name} {kind} ({reason})"
        for kind, reasons in decisions
        for name, reason in reasons.items()
    )
