"""Scoring of expression matrices, with the same assays and references as runs."""

from collections.abc import Mapping, Sequence
from copy import replace

import numpy as np
from msgspec import structs

from assayproc.assay import Assay, RequiredControl
from assayproc.normalize.lot_correction import Lot
from assayproc.normalize.state import NormalizationState, create_state_from_log2, to_log2_matrix
from assayproc.normalize.steps import AnyStep, apply_steps
from assayproc.pipeline.assay_resolution import get_steps_to_fit
from assayproc.pipeline.controls import list_declared_roles, mark_controls
from assayproc.pipeline.matrix_sheet import match_matrix_sheet
from assayproc.pipeline.result_directory import InputMatrix, restore_matrix
from assayproc.pipeline.roles import describe_unknown_roles
from assayproc.pipeline.sample_metadata import StoredMetadata
from assayproc.pipeline.settings import Settings
from assayproc.reference.model import Reference
from assayproc.signatures.reasons import SHEET_ROW_CODES, Reason, create_reason
from assayproc.signatures.sample_state import SampleState
from assayproc.signatures.scales import to_log2
from parsers.core.errors import InputError
from parsers.core.model import Matrix
from parsers.sample_sheet.run_column import to_study_sheet
from qc.rules import Checks, QcVerdict
lazy from assayproc.pipeline.calls import MATRIX_BATCH, correct_levels, make_calls
lazy from assayproc.pipeline.normalization_record import (
    compute_bridge_digests,
    compute_reference_digest,
)
lazy from assayproc.pipeline.unconfirmed_roles import find_blank_name
lazy from assayproc.reference.apply import describe_unbridged_lot
lazy from assayproc.reference.compatibility import (
    map_to_reference_gene_names,
    require_assay,
    require_genes,
)
lazy from assayproc.signatures.scoring import Score

type Annotations = Mapping[str, Mapping[str, str]]  # by sample, its row of the sheet


def to_input_matrix(matrix: Matrix) -> InputMatrix:
    return matrix if isinstance(matrix, InputMatrix) else restore_matrix(matrix, StoredMetadata())


def annotate_samples(
    matrix: Matrix, settings: Settings, *, is_study: bool = True
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return each sample's sheet row, and the warnings on the matrix and the sheet.

    With `is_study`, a `run` column that names none of the matrix's runs is a factor.
    """
    sheet = to_study_sheet(settings.sheet) if settings.sheet and is_study else settings.sheet
    metadata = matrix.metadata if isinstance(matrix, InputMatrix) else {}
    stored = {name: sample for name, (_, sample) in metadata.items()}
    rows, warnings = match_matrix_sheet(sheet, matrix.samples, stored) if sheet else ({}, [])
    annotations = {name: rows.get(name, {}) for name in matrix.samples}
    states = matrix.states if isinstance(matrix, InputMatrix) else {}
    for name, row in annotations.items():
        if name in states and (role := states[name].role):
            row.setdefault("role", role)
    mark_controls(get_matrix_assay(settings), annotations)
    warnings += describe_unknown_roles(annotations, list_declared_roles(get_matrix_assay(settings)))
    return annotations, [*matrix.warnings, *warnings]


def get_matrix_assay(settings: Settings) -> Assay:
    return settings.chosen_assay or Assay()


def get_matrix_steps(assay: Assay) -> tuple[AnyStep, ...]:
    """Return the steps to apply: none if `assay` has a platform, as the matrix is its output."""
    return () if assay.platform else get_steps_to_fit(assay)


def get_matrix_lots(matrix: InputMatrix, names: Mapping[str, str]) -> list[Lot]:
    """Return the lots named by sample in `names`.

    A sample that `process` has corrected counts as one of the lot whose scale it took.
    """
    base_lots = {
        name: run.base_lot for name, (run, metadata) in matrix.metadata.items() if metadata.bridge
    }
    return [Lot("", name and (base_lots.get(sample) or name)) for sample, name in names.items()]


def score_matrix(matrix: Matrix, settings: Settings, annotations: Annotations) -> tuple[Score, ...]:
    matrix = to_input_matrix(matrix)
    assay, reference = get_matrix_assay(settings), settings.reference
    states = dict(matrix.states)
    if settings.sheet:  # it replaces the sheet that `process` had
        for sample, state in states.items():
            if reasons := state.reasons:
                remaining = tuple(
                    reason for reason in reasons if reason.code not in SHEET_ROW_CODES
                )
                states[sample] = replace(state, reasons=remaining)
    for sample, reason in _find_unknown_corrections(matrix, reference, annotations).items():
        states[sample] = states[sample].add_reasons(reason)
    for sample in matrix.samples:  # `process` has checked those with metadata
        if sample not in matrix.metadata and (name := find_blank_name(sample, annotations[sample])):
            reason = create_reason("role_unconfirmed", name=name)
            states[sample] = states[sample].add_reasons(reason)
    for sample, margin in _compute_ct_margins(matrix, assay).items():
        states[sample] = replace(states[sample], bound_margin=margin)
    platform = next((run.assay.platform for run, _ in matrix.metadata.values()), assay.platform)
    matrix = replace(matrix, platform=matrix.platform or platform, states=states)
    if reference:
        require_compatible_matrix(reference, matrix, settings)
    controls, batches = _select_controls(matrix, assay, settings)
    calls = make_calls(
        prepare_matrix(matrix, settings, annotations),
        Checks(verdicts=tuple(map(QcVerdict, matrix.samples)), rules=()),
        structs.replace(assay, controls=controls),
        settings,
        annotations=annotations,
        batches=batches,
    )
    return calls.scores


def _compute_ct_margins(matrix: Matrix, assay: Assay) -> dict[str, float]:
    """Return by sample how far its Ct bounds exceed the assay's `cycles`, or else the latest Ct."""
    if matrix.scale != "ct" or matrix.bounds is None:
        return {}
    cycles = assay.qpcr.cycles or np.nanmax(matrix.values, initial=0)
    margins = np.nanmax(matrix.bounds - cycles, axis=1, initial=0)
    return dict(zip(matrix.samples, margins.tolist(), strict=True))


def _select_controls(
    matrix: InputMatrix, assay: Assay, settings: Settings
) -> tuple[tuple[RequiredControl, ...], dict[str, tuple[str, ...]]]:
    """Return the controls that `process` has not checked, and the batches to check them in."""
    checked = {
        sample
        for sample, (run, _) in matrix.metadata.items()
        if assay.controls in ((), run.assay.controls)
    }
    if unchecked := [sample for sample in matrix.samples if sample not in checked]:
        return assay.controls, dict.fromkeys(unchecked, MATRIX_BATCH)
    # The positive controls have yet to show the genes of a signature that `process` did not have.
    names = {signature.name for signature in settings.signatures}
    batches = {
        sample: metadata.batches
        for sample, (run, metadata) in matrix.metadata.items()
        if not names.issubset(run.signatures) and not matrix.states[sample].exclusions
    }
    return tuple(control for control in assay.controls if control.ranges), batches


def prepare_matrix(matrix: Matrix, settings: Settings, annotations: Annotations) -> InputMatrix:
    """Apply the steps and lot factors that `matrix` has not had yet."""
    matrix = to_input_matrix(matrix)
    assay, reference = get_matrix_assay(settings), settings.reference
    lot_names = {s: annotations[s].get("lot") or matrix.states[s].lot.name for s in matrix.samples}
    if reference and not reference.is_from_matrix:
        states = dict(matrix.states)
        for sample, reason in _find_off_scale_samples(reference, matrix, lot_names).items():
            states[sample] = states[sample].add_reasons(reason)
        return replace(matrix, states=states)
    steps = reference.steps if reference else get_matrix_steps(assay)
    if not steps and not (reference and reference.base_lot):
        return matrix
    normalized = apply_steps(
        create_matrix_state(matrix, reference), steps, frozen=reference is not None
    )
    states = {
        sample: _add_matrix_steps(replace(matrix.states[sample], lot=lot), steps)
        for sample, lot in zip(matrix.samples, get_matrix_lots(matrix, lot_names), strict=True)
    }
    correction = correct_levels(normalized, states, reference)
    log2 = to_log2_matrix(correction.levels, matrix.platform)
    # A linear zero keeps its value beside its bound, as an undetected count does.
    values = np.where(np.isnan(to_log2(matrix).values), np.nan, correction.levels.log2)
    return replace(
        matrix,
        genes=log2.genes,
        values=values,
        bounds=log2.bounds,
        scale="log2",
        states=correction.states,
    )


def _add_matrix_steps(state: SampleState, steps: Sequence[AnyStep]) -> SampleState:
    if not (steps and state.normalization):
        return state
    names = ", ".join([state.normalization["steps"], *(step.name for step in steps)])
    return replace(state, normalization={**state.normalization, "steps": names})


def _find_unknown_corrections(
    matrix: InputMatrix, reference: Reference | None, annotations: Annotations
) -> dict[str, Reason]:
    """Find the samples of bridged lots that `process` may or may not have corrected.

    A matrix stands for the output of `process` if it or `reference` names a platform.
    """
    if not (reference and (matrix.platform or reference.platform)):
        return {}
    bridged = {bridge.lot for bridge in reference.bridges}
    lots = {s: Lot("", annotations[s].get("lot", "")) for s in matrix.samples}
    return {
        sample: create_reason("correction_unknown", lot=lot.label)
        for sample, lot in lots.items()
        if sample not in matrix.metadata and reference.find_lot(lot) in bridged
    }


def _find_off_scale_samples(
    reference: Reference, matrix: InputMatrix, lot_names: Mapping[str, str]
) -> dict[str, Reason]:
    """Find the samples that are not on the scale of `reference`, which changes no matrix."""
    recipe, bridges = compute_reference_digest(reference), compute_bridge_digests(reference)
    known_names = {known.key[1] for known in reference.lots}
    reasons = {}
    for sample, name in lot_names.items():
        lot = structs.replace(matrix.states[sample].lot, name=name)
        if sample not in matrix.metadata:  # only its lot's name can be checked
            if known_names and known_names.isdisjoint((lot.key[1], "")):
                detail = describe_unbridged_lot(lot, reference)
                reasons[sample] = create_reason("lot_unbridged", detail=detail)
            continue
        run, metadata = matrix.metadata[sample]
        known_lot = reference.find_lot(lot)
        if reference.base_lot and known_lot is None:
            reasons[sample] = create_reason(
                "lot_unbridged", detail=describe_unbridged_lot(lot, reference)
            )
        elif run.recipe != recipe:
            part = "steps, housekeepers or calibrators"
            reasons[sample] = create_reason("reference_not_applied", part=part)
        elif metadata.bridge != bridges.get(known_lot, ""):
            part = f"correction of lot {lot.label}"
            reasons[sample] = create_reason("reference_not_applied", part=part)
    return reasons


def create_matrix_state(matrix: Matrix, reference: Reference | None) -> NormalizationState:
    genes = map_to_reference_gene_names(reference, matrix.genes) if reference else matrix.genes
    # A sum's last digit depends on the layout, which follows the file's orientation.
    values = np.ascontiguousarray(matrix.values)
    return create_state_from_log2(to_log2(replace(matrix, genes=genes, values=values)))


def require_compatible_matrix(reference: Reference, matrix: Matrix, settings: Settings) -> None:
    if matrix.scale != reference.scale:
        expected_input = (
            "expression.csv (log2)"
            if not reference.is_from_matrix
            else f"a {reference.scale} matrix"
        )
        raise InputError(
            f"the reference serves {expected_input}, and this matrix is {matrix.scale}",
            "Score a matrix of the reference's scale, or fit a reference on this one",
        )
    if None not in (matrix.platform, reference.platform) and matrix.platform != reference.platform:
        raise InputError(
            f"the reference is for {reference.platform}, and this matrix is of {matrix.platform}",
            "Fit a reference on this platform's data",
        )
    require_genes(reference, matrix.genes)
    if assay := settings.assay:
        if reference.platform:  # the matrix has had its steps, and none is applied
            assay = structs.replace(assay, steps=reference.assay.steps)
        require_assay(reference, assay, reference.assay.steps or ())
