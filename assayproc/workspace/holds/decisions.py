"""A person's decisions about holds: `release_run`, `reject_run` and `finish_restore`."""

import math
from collections.abc import Callable

from assayproc.pipeline.overrides import normalize_reason
from assayproc.pipeline.result import Result
from assayproc.timestamps import get_utc_timestamp
from assayproc.workspace.archived_run import process_archived
from assayproc.workspace.control_points import extract_measurements
from assayproc.workspace.holds.causes import Hold
from assayproc.workspace.holds.evaluation import HoldState, list_chart_warnings
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.next_revision import RevisionOutcome, add_revision
from assayproc.workspace.recovery.copies import renew_marker
from assayproc.workspace.recovery.startup import recover_workspace
from assayproc.workspace.recovery.state import (
    RESTORE_FINISHED,
    get_restore_effect,
    list_unfinished_restores,
)
from assayproc.workspace.revisions import Rejection, Revision, RevisionCause, require_revision
from assayproc.workspace.staging import RevisionDraft, build_revision_draft
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError


def release_run(
    ledger: Ledger,
    run: str,
    *,
    reason: str,
    person: str,
    expected_revision: int | None = None,
    dry_run: bool = False,
) -> RevisionOutcome:
    """End every hold of `run`, and give its results in a new revision.

    `expected_revision` is the revision that `person` saw. If the run has another, the release is
    refused. `dry_run` computes the results that would be given, and writes nothing.
    If a restore may have lost later revisions of `run`, the new revision is held for that instead.
    """
    reason = normalize_reason(reason)

    def create_draft(held: Revision, result: Result) -> RevisionDraft:
        if difference := _find_difference(held, result):
            raise InputError(
                f"{difference}, and a release changes no number or verdict",
                f"Run `assayproc reprocess` on {held.run}, check the changes, then release it",
            )
        state = HoldState(
            held.points,
            holds=_find_restore_holds(ledger, held, "release"),
            released=f"by {person} on {get_utc_timestamp()[:10]}: {reason}",
            released_holds=tuple(dict.fromkeys((*held.released_holds, *held.get_holds()))),
            warnings=list_chart_warnings(held.points),
        )
        return build_revision_draft(
            ledger, result, held.inputs, held, "release", reason, person=person, state=state
        )

    return _record_decision(ledger, run, expected_revision, create_draft, dry_run=dry_run)


def reject_run(
    ledger: Ledger,
    run: str,
    *,
    reason: str,
    person: str,
    expected_revision: int | None = None,
    dry_run: bool = False,
) -> RevisionOutcome:
    """Close the held `run` without results. The parameters are those of `release_run`."""
    reason = normalize_reason(reason)

    def create_draft(held: Revision, result: Result) -> RevisionDraft:
        state = HoldState(
            held.points,
            released_holds=held.released_holds,
            rejection=Rejection(
                person=person,
                time=get_utc_timestamp(),
                reason=reason,
                holds=(*held.get_holds(), *_find_restore_holds(ledger, held, "reject")),
            ),
            warnings=list_chart_warnings(held.points),
        )
        return build_revision_draft(
            ledger, result, held.inputs, held, "reject", reason, person=person, state=state
        )

    return _record_decision(ledger, run, expected_revision, create_draft, dry_run=dry_run)


def finish_restore(ledger: Ledger, *, reason: str) -> None:
    """Record that the workspace has every run and correction that preceded its restores."""
    reason = normalize_reason(reason)
    recover_workspace(ledger)
    with ledger.transaction():
        if not list_unfinished_restores(ledger):
            raise InputError(
                "has no unfinished restore",
                "To end a run's hold, use `assayproc release`",
                file=str(ledger.root),
            )
        ledger.append(RESTORE_FINISHED, {}, reason=reason)
    renew_marker(ledger)


def _record_decision(
    ledger: Ledger,
    run: str,
    expected_revision: int | None,
    create_draft: Callable[[Revision, Result], RevisionDraft],
    *,
    dry_run: bool,
) -> RevisionOutcome:
    if not dry_run:
        recover_workspace(ledger)

    def create_checked_draft(latest: Revision) -> RevisionDraft:
        _require_hold(latest)
        settings = load_stored_settings(ledger.root, latest.settings)
        return create_draft(latest, process_archived(ledger.root, latest.inputs, settings))

    if expected_revision is None:
        expected_revision = require_revision(ledger, run).number
    return add_revision(ledger, run, create_checked_draft, expected_revision, dry_run=dry_run)


def _find_restore_holds(ledger: Ledger, held: Revision, cause: RevisionCause) -> tuple[Hold, ...]:
    """Return the hold that `held` lacks because it precedes a restore that may have lost others."""
    return get_restore_effect(ledger, held.run, cause, "", (), held.number + 1).holds


def _require_hold(revision: Revision) -> None:
    if revision.rejection:
        raise InputError(
            f"{revision.run} was rejected {revision.rejection.describe()}",
            "To undo that, run `assayproc reprocess` on it with --reopen",
        )
    if not revision.hold:
        raise InputError(
            f"{revision.run} is not held"
            + (f": it was released {revision.released}" if revision.released else ""),
            "To withdraw a result that was given, run `assayproc reprocess` with --exclude SAMPLE",
        )


def _find_difference(held: Revision, result: Result) -> str:
    """Describe the first verdict or number of `held` that `result` does not reproduce, if any."""
    statuses = {verdict.sample: verdict.status for verdict in result.checks.verdicts}
    for sample in held.samples:
        if (status := statuses.get(sample.name, "absent")) != sample.status:
            return f"the QC status of {sample.name} was {sample.status} and is now {status}"
    stored_values = {(point.sample, point.series.analyte): point.value for point in held.points}
    stored_values |= {
        (sample.name, call.signature): call.score
        for sample in held.samples
        for call in sample.calls
        if call.score is not None
    }
    values: dict[tuple[str, str], float | None] = {
        (point.sample, point.series.analyte): point.value
        for point in extract_measurements(result).points
    }
    values |= {(row.sample, row.signature): row.score for row in result.score_rows}
    for (sample_name, analyte), stored_value in stored_values.items():
        value = values.get((sample_name, analyte))
        if value is not None and not math.isclose(value, stored_value, abs_tol=1e-9):
            subject = " ".join(filter(None, (sample_name, analyte)))
            return f"{subject} was {stored_value:.6g} and is now {value:.6g}"
    return ""
