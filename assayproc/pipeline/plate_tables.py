"""A qPCR run's absolute quantities and group fold changes, without what may not be reported."""

import copy
from collections.abc import Container, Iterator, Mapping

from assayproc.pipeline.blocked_values import MAX_REPLICATE_SD, find_quantity_reasons
from assayproc.pipeline.result import Result
from assayproc.qpcr.model import AbsoluteQuantity, DdctRow, FoldChange, PlateAnalysis
from assayproc.signatures.reasons import create_reason, format_reasons
from assayproc.signatures.sample_state import SampleState
lazy from assayproc.qpcr.fold_change import compute_fold_changes


def add_plate_tables(result: Result) -> Result:
    """Fill in `quantity_rows` and `fold_change_rows`, once the run's controls are checked."""
    plates, states = result.plates, result.states
    if plates is None:
        return result

    def find_blocks(row: DdctRow) -> tuple[str, str]:
        dct_reasons, rq_reasons = find_quantity_reasons(row, plates, states)
        return format_reasons(dct_reasons), format_reasons(rq_reasons)

    failed = result.checks.failures
    return copy.replace(
        result,
        quantity_rows=tuple(_iter_checked_quantities(plates, states, failed)),
        fold_change_rows=tuple(compute_fold_changes(plates, find_blocks))
        if plates.design.groups
        else (),
    )


def redact_plate_tables(result: Result, note: str) -> Result:
    """Return `result` with `note` in place of every quantity and fold change."""
    return copy.replace(
        result,
        plates=result.plates and copy.replace(result.plates, unchecked_quantities=()),
        quantity_rows=tuple(_remove_quantity(row, note) for row in result.quantity_rows),
        fold_change_rows=tuple(
            FoldChange(row.group, row.target, row.calibrator, row.n, note=note)
            for row in result.fold_change_rows
        ),
    )


def _iter_checked_quantities(
    plates: PlateAnalysis, states: Mapping[str, SampleState], failed: Container[str]
) -> Iterator[AbsoluteQuantity]:
    # A run without reference genes has no ddct rows, from which `blocked_genes` is made.
    replicate_reasons = {
        (group.sample, group.target): create_reason(
            "replicates_disagree", gene=group.target, sd=group.sd
        )
        for group in (plates.groups if plates.unchecked_quantities else ())
        if group.sd and group.sd > MAX_REPLICATE_SD
    }
    for row in plates.unchecked_quantities:
        state = states[row.sample]
        block = state.blocked_genes.get(row.target) or replicate_reasons.get(
            (row.sample, row.target)
        )
        if row.sample in failed:
            yield _remove_quantity(row, "the sample failed QC")
        elif row.range and (reasons := [*state.exclusions, *filter(None, [block])]):
            yield _remove_quantity(row, format_reasons(reasons))
        else:
            yield row


def _remove_quantity(row: AbsoluteQuantity, note: str) -> AbsoluteQuantity:
    return AbsoluteQuantity(row.sample, row.target, row.n, note=note)
