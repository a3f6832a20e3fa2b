"""Evaluate a new revision's holds, and redact the results of a held or rejected revision."""

import copy
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from assayproc.normalize.state import select_samples
from assayproc.pipeline.plate_tables import redact_plate_tables
from assayproc.pipeline.result import Result
from assayproc.qpcr.model import DdctRow
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.scoring import Score
from assayproc.workspace.control_charts import describe_point, evaluate_points, get_reported_rules
from assayproc.workspace.control_points import extract_measurements
from assayproc.workspace.holds.analysis_conflicts import find_decided_conflicts, find_open_conflicts
from assayproc.workspace.holds.causes import (
    AnalysisConflictHold,
    ApprovalHold,
    CompanionHold,
    CompanionKind,
    ControlChartHold,
    FailedControlHold,
    Hold,
    TextHold,
)
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import ControlPoint, Rejection, Revision

_CHART_CAUSES = (ControlChartHold, FailedControlHold, TextHold)


class HoldState(NamedTuple):
    """The fields of a `Revision` that say whether its results are given, and why not."""

    points: tuple[ControlPoint, ...]
    holds: tuple[Hold, ...] = ()
    released: str = ""
    released_holds: tuple[Hold, ...] = ()
    rejection: Rejection | None = None
    warnings: tuple[str, ...] = ()


def evaluate_holds(
    ledger: Ledger,
    result: Result,
    date: str,
    predecessors: Sequence[Revision],
    *,
    new_holds: Sequence[Hold] = (),
    resolved_kinds: Collection[CompanionKind] = (),
    chosen_files: Sequence[str] = (),
    reopen: bool = False,
) -> HoldState:
    """Combine the control charts' verdict, `new_holds` and the holds of `predecessors`.

    A predecessor's hold stays until `release`, except a companion hold whose kind is in
    `resolved_kinds`. A hold that was released does not return. A rejection stays unless `reopen`.
    A conflict between a run's files ends when they agree, or one of them is in `chosen_files`.
    """
    chart_values = extract_measurements(result)
    points = evaluate_points(ledger, result.settings.run, date, chart_values.points)
    releases = [revision for revision in predecessors if revision.released]
    released_holds = tuple(
        dict.fromkeys(
            [
                *(hold for revision in predecessors for hold in revision.released_holds),
                *find_decided_conflicts(result.run, chosen_files),
            ]
        )
    )
    # A required control that fails leaves no calls to hold.
    failed_controls = () if result.control_faults else chart_values.failed_controls
    chart_holds = _find_chart_holds(points, failed_controls, releases)
    inherited_holds = [
        hold
        for revision in predecessors
        for hold in (revision.rejection.holds if revision.rejection else revision.get_holds())
        if not (isinstance(hold, CompanionHold) and hold.kind in resolved_kinds)
        and not isinstance(hold, AnalysisConflictHold)
        and not (chart_holds and isinstance(hold, _CHART_CAUSES))
    ]
    # An approval covers one revision's results, so its release does not carry over.
    unreleased_holds = [
        hold for hold in new_holds if isinstance(hold, ApprovalHold) or hold not in released_holds
    ]
    conflict_holds = find_open_conflicts(result.run, released_holds)
    holds = tuple(
        dict.fromkeys((*chart_holds, *conflict_holds, *inherited_holds, *unreleased_holds))
    )
    state = HoldState(
        points,
        released=releases[0].released if releases else "",
        released_holds=released_holds,
        warnings=(*list_chart_warnings(points), *chart_values.gaps),
    )
    rejection = next(filter(None, (revision.rejection for revision in predecessors)), None)
    if rejection and not reopen:
        return state._replace(rejection=replace(rejection, holds=holds))
    return state._replace(holds=holds)


def list_chart_warnings(points: Sequence[ControlPoint]) -> tuple[str, ...]:
    return tuple(f"Control chart: {describe_point(point)}." for point in points if point.broken)


def get_published_result(result: Result, revision: Revision) -> Result:
    """Return `result` as the files of `revision` show it."""
    reasons = (
        create_reason("rejected" if revision.rejection else "held", detail=revision.block_note),
    )
    if revision.hold and not revision.holds:  # format 1 omitted only the calls
        score_rows = tuple(
            _prepend_note(
                replace(row, call="", borderline=False, assumes="", favours="", reasons=reasons),
                revision.block_note,
            )
            for row in result.score_rows
        )
        return copy.replace(result, score_rows=score_rows)
    return _redact_result(result, reasons[0]) if revision.block_note else result


def _redact_result(result: Result, reason: Reason) -> Result:
    """Keep the raw values and QC. Remove every value from which a call can be read or scored."""
    note = reason.text
    result = redact_plate_tables(result, note)
    plates = result.plates and copy.replace(
        result.plates,
        rows=tuple(
            DdctRow(row.sample, row.target, row.n, row.ct_mean, row.ct_sd, note=note)
            for row in result.plates.rows
        ),
    )
    return copy.replace(
        result,
        linear=result.linear and select_samples(result.linear, ()),
        log2=result.log2 and select_samples(result.log2, ()),
        log2_quantities=result.log2_quantities and select_samples(result.log2_quantities, ()),
        run_metadata=(),
        plates=plates,
        score_rows=tuple(
            Score(
                sample=row.sample,
                signature=row.signature,
                genes_used=row.genes_used,
                genes_detected=row.genes_detected,
                genes_missing=row.genes_missing,
                reasons=(reason,),
                note=note,
            )
            for row in result.score_rows
        ),
    )


def _find_chart_holds(
    points: Sequence[ControlPoint], failed_controls: Collection[str], releases: Sequence[Revision]
) -> list[Hold]:
    """Return the control chart holds, except for values that one of `releases` covered."""
    released_points = {
        _get_point_key(point)
        for revision in releases
        for point in revision.points
        if point.causes_hold
    }
    released_failures = {
        sample.name
        for revision in releases
        for sample in revision.samples
        if sample.status == "fail"
    }
    holds: list[Hold] = [
        ControlChartHold(
            sample=point.sample,
            analyte=point.series.analyte,
            z=point.z or 0.0,
            rules=get_reported_rules(point),
        )
        for point in points
        if point.causes_hold and _get_point_key(point) not in released_points
    ]
    if new_failures := sorted(set(failed_controls) - released_failures):
        holds.append(FailedControlHold(samples=tuple(new_failures)))
    return holds


def _prepend_note(row: Score, note: str) -> Score:
    return replace(row, note="; ".join(filter(None, (note, row.note))))


def _get_point_key(point: ControlPoint) -> tuple[str, float]:
    return point.series.id, round(point.value, 9)
