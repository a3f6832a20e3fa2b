"""Withholding of calls that depend on an assumed cycle count or an uncorrected gene.

Such a sample is scored again without the assumption. Its score stays as first computed, and its
call stays only if both agree.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import replace

import numpy as np
from msgspec import structs

from assayproc.normalize.state import select_samples
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.sample_state import SampleMatrix
from assayproc.signatures.scoring import Score
from parsers.core.message_format import format_truncated_list

type Scorer = Callable[[SampleMatrix], Sequence[Score]]


def score_with_sensitivity_checks(
    matrix: SampleMatrix, score_matrix: Scorer, reference_genes: Sequence[str]
) -> tuple[Score, ...]:
    """Score `matrix`. `reference_genes` are its genes under the reference's names."""
    scores = tuple(score_matrix(matrix))
    states = {score.sample: matrix.states[score.sample] for score in scores if score.call}
    if reasons := {
        sample: create_reason("depends_on_cycle_count")
        for sample, state in states.items()
        if state.bound_margin
    }:
        widened = _widen_bounds(select_samples(matrix, set(reasons)))
        scores = _withhold_changed_calls(scores, score_matrix(widened), reasons)
    if reasons := {
        sample: create_reason("depends_on_uncorrected", genes=format_truncated_list(genes))
        for sample, state in states.items()
        if (genes := state.uncorrected_genes)
    }:
        masked = _mask_uncorrected_genes(select_samples(matrix, set(reasons)), reference_genes)
        scores = _withhold_changed_calls(scores, score_matrix(masked), reasons)
    return scores


def _widen_bounds(matrix: SampleMatrix) -> SampleMatrix:
    if matrix.bounds is None:
        return matrix
    margins = np.array([[matrix.states[sample].bound_margin] for sample in matrix.samples])
    if matrix.scale == "linear":
        return replace(matrix, bounds=matrix.bounds * 2**margins)
    return replace(matrix, bounds=matrix.bounds + (-margins if matrix.scale == "ct" else margins))


def _mask_uncorrected_genes(matrix: SampleMatrix, genes: Sequence[str]) -> SampleMatrix:
    uncorrected = (set(matrix.states[sample].uncorrected_genes) for sample in matrix.samples)
    mask = np.array([[gene in names for gene in genes] for names in uncorrected])
    return replace(matrix, values=np.where(mask, np.nan, matrix.values))


def _withhold_changed_calls(
    scores: Sequence[Score], alternatives: Sequence[Score], reasons: Mapping[str, Reason]
) -> tuple[Score, ...]:
    alternative_by_key = {(row.sample, row.signature): row for row in alternatives}
    checked = []
    for score in scores:
        alternative = alternative_by_key.get((score.sample, score.signature))
        if not (score.call and alternative):
            checked.append(score)
        elif alternative.call == score.call:
            is_borderline = score.borderline or alternative.borderline
            checked.append(structs.replace(score, borderline=is_borderline))
        else:
            reason = reasons[score.sample]
            note = ". Also: ".join(filter(None, (f"No call: {reason.text}", score.note)))
            checked.append(
                structs.replace(
                    score,
                    call="",
                    borderline=False,
                    assumes="",
                    favours="",
                    note=note,
                    reasons=(reason,),
                )
            )
    return tuple(checked)
