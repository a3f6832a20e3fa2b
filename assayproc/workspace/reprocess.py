"""Manual reprocessing of runs from the archive, as new revisions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from assayproc.pipeline.overrides import normalize_reason
from assayproc.pipeline.settings import Settings, load_settings
from assayproc.workspace.archived_run import (
    check_replacement_map,
    inherit_lot,
    require_lots,
)
from assayproc.workspace.batch_revisions import add_revisions
from assayproc.workspace.companion_reviews import SETTINGS_FIELDS
from assayproc.workspace.config import WorkspaceConfig, load_config
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.next_revision import RevisionOutcome
from assayproc.workspace.override_transfer import make_well_conflict_error, process_with_overrides
from assayproc.workspace.recovery.startup import recover_workspace
from assayproc.workspace.revisions import Revision, find_sample, require_revision
from assayproc.workspace.staging import RevisionDraft, build_revision_draft
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.reader_options import parse_reader_options

type OverrideDecisions = dict[str, tuple[str, str] | None]


def reprocess_runs(
    ledger: Ledger,
    runs: Sequence[str],
    reason: str,
    *,
    exclude: Sequence[str] = (),
    accept: Sequence[str] = (),
    restore: Sequence[str] = (),
    omit_wells: Sequence[str] = (),
    restore_wells: Sequence[str] = (),
    drop: Sequence[str] = (),
    reopen: bool = False,
    dry_run: bool = False,
    person: str = "",
    expected_revision: int | None = None,
    **options: Any,
) -> Iterator[RevisionOutcome]:
    """Add a revision to each run. `options` are those of `load_settings`; the others stay,
    unless `drop` names them (by their field of `Settings`).

    A run that cannot be processed with them keeps its revision, and the rest go on.

    `omit_wells` and `restore_wells` take `WELL` or `PLATE:WELL`, and need `runs` to be one run.
    Giving or dropping a sample sheet or plate map ends the holds that concern that kind of file.
    `reopen` returns a rejected run to its holds. `person` defaults to this process's account.
    A run whose latest revision is not `expected_revision`, if that is given, is refused.
    """
    reason = normalize_reason(reason)
    load_settings(**options)  # report a bad file once, not once per run
    if not dry_run:
        recover_workspace(ledger)
    decisions = _resolve_decisions(ledger, runs, reason, exclude, accept, restore)
    well_decisions = _create_well_decisions(runs, reason, omit_wells, restore_wells)
    build_draft = partial(
        _build_draft,
        config=load_config(ledger.root),
        reason=reason,
        decisions=decisions,
        well_decisions=well_decisions,
        drop=drop,
        reopen=reopen,
        person=person,
        options=options,
    )
    yield from add_revisions(ledger, runs, build_draft, expected_revision, dry_run=dry_run)


def _build_draft(
    ledger: Ledger,
    before: Revision,
    *,
    config: WorkspaceConfig,
    reason: str,
    decisions: Mapping[str, OverrideDecisions],
    well_decisions: Mapping[str, str | None],
    drop: Sequence[str],
    reopen: bool,
    person: str,
    options: Mapping[str, Any],
) -> RevisionDraft:
    if before.rejection and not reopen:
        raise InputError(
            f"it was rejected {before.rejection.describe()}", "To undo that, add --reopen"
        )
    if reopen and not before.rejection:
        raise InputError("it is not rejected", "Leave out --reopen")
    stored = load_stored_settings(ledger.root, before.settings)
    settings = load_settings(defaults=_drop_settings(stored, drop, options), **options)
    if not options.get("lot"):
        settings = inherit_lot(before, stored, settings)
    given_files = parse_reader_options(use_file=options.get("use_file")).chosen_files
    chosen_files = check_replacement_map(ledger.root, before, stored, settings, given_files)
    run_decisions = decisions.get(before.run, {})
    result = process_with_overrides(
        ledger.root, before.inputs, settings, [before], run_decisions, well_decisions
    ).result
    if lot := options.get("lot"):
        _require_lot(lot, result.annotations)
    require_lots(before, result)
    if result.problem and not before.problem and not (run_decisions or well_decisions):
        raise result.problem  # a mistaken option must not replace a finished result
    resolved_kinds = [
        kind for kind, field in SETTINGS_FIELDS.items() if options.get(kind) or field in drop
    ]
    return build_revision_draft(
        ledger,
        result,
        before.inputs,
        before,
        "reprocess",
        reason,
        person=person,
        resolved_kinds=resolved_kinds,
        chosen_files=chosen_files,
        reopen=reopen,
        require_approval=is_approval_required(config, before),
    )


def is_approval_required(config: WorkspaceConfig, revision: Revision) -> bool:
    """Return the current setting of the run's inbox. If that is unknown, any inbox's applies."""
    for inbox in config.inboxes:
        if inbox.path == revision.inbox:
            return inbox.require_approval
    return revision.requires_approval or any(inbox.require_approval for inbox in config.inboxes)


def _drop_settings(stored: Settings, drop: Sequence[str], options: Mapping[str, Any]) -> Settings:
    dropped = set(drop)
    # An implicit assay came from the platform or the reference, so new options replace it.
    # Otherwise it stays as stored, so that new defaults after an upgrade change nothing.
    if "assay" not in stored.files and (options.get("reference") or options.get("housekeeping")):
        dropped.add("assay")
    defaults = Settings()
    cleared = replace(stored, **{field: getattr(defaults, field) for field in dropped})
    return replace(cleared, files={k: v for k, v in stored.files.items() if k not in dropped})


def _require_lot(lot: str, annotations: Mapping[str, Mapping[str, str]]) -> None:
    if all(row.get("lot") != lot for row in annotations.values()):
        raise InputError(
            f"the sample sheet gives every sample a lot, so the lot {lot} would apply to none",
            "Correct the sheet, and give it with --samples",
        )


def _create_well_decisions(
    runs: Sequence[str], reason: str, omit_wells: Sequence[str], restore_wells: Sequence[str]
) -> dict[str, str | None]:
    if (omit_wells or restore_wells) and len(runs) > 1:
        raise InputError(
            f"a well belongs to one run, and {len(runs)} are selected",
            "Name one run with --omit-well or --restore-well",
        )
    if conflicts := sorted({*omit_wells} & {*restore_wells}):
        raise make_well_conflict_error(conflicts[0])
    return {**dict.fromkeys(omit_wells, reason), **dict.fromkeys(restore_wells)}


def _resolve_decisions(
    ledger: Ledger,
    runs: Sequence[str],
    reason: str,
    exclude: Sequence[str],
    accept: Sequence[str],
    restore: Sequence[str],
) -> dict[str, OverrideDecisions]:
    """Return the override decisions by run and sample. Each name must match one sample."""
    decisions: dict[str, OverrideDecisions] = {}
    for kind, names in (("excluded", exclude), ("accepted", accept), ("", restore)):
        for name in names:
            run, sample = _resolve_sample(ledger, runs, name)
            decision = (kind, reason) if kind else None
            if decisions.setdefault(run, {}).setdefault(sample, decision) != decision:
                raise InputError(
                    f"{sample} is given to two different options",
                    "Use only one of --exclude, --accept and --restore",
                )
            if not kind:
                stored = load_stored_settings(ledger.root, require_revision(ledger, run).settings)
                if sample not in (*stored.overrides.excluded, *stored.overrides.accepted):
                    raise InputError(f"{sample} is neither excluded nor accepted by hand in {run}")
    return decisions


def _resolve_sample(ledger: Ledger, runs: Sequence[str], name: str) -> tuple[str, str]:
    """Return the (run, sample) that `name` identifies, or raise InputError."""
    hits = [(hit.run, hit.sample.name) for hit in find_sample(ledger, name) if hit.run in runs]
    exact = [hit for hit in hits if hit[1] == name]
    if len({run for run, _ in hits}) == 1:
        hits = exact or hits
    if not hits:
        raise InputError(
            f"there is no sample named {name} in {format_truncated_list(runs)}",
            "Spell it as in the `sample` column of qc.csv",
        )
    if len(hits) > 1:
        raise InputError(
            f"{name} may mean "
            f"{format_truncated_list(f'{sample} in {run}' for run, sample in hits)}",
            "Name one run, and spell the sample as in the `sample` column of its qc.csv",
        )
    return hits[0]
