"""The one path from a matrix to calls, for `process`, `score` and reference fitting."""

from collections.abc import Mapping, Sequence
from copy import replace
from functools import partial

import msgspec

from assayproc.assay import Assay
from assayproc.normalize.state import AppliedStep, NormalizationState, select_samples
from assayproc.normalize.steps import NormalizationResult
from assayproc.pipeline.blocked_values import find_blocked_genes, mask_blocked_values
from assayproc.pipeline.call_sensitivity import score_with_sensitivity_checks
from assayproc.pipeline.controls import check_controls
from assayproc.pipeline.settings import Settings
from assayproc.pipeline.sheet_checks import find_missing_rows
from assayproc.qpcr.model import PlateAnalysis
from assayproc.reference.apply import correct_lots
from assayproc.reference.compatibility import map_to_reference_gene_names
from assayproc.reference.model import Reference
from assayproc.signatures.clinical import SampleSheetRow, is_control
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.sample_state import BASE_LOT_KEY, SampleMatrix, SampleState
from assayproc.signatures.scales import to_log2
from assayproc.signatures.scoring import Score, score_samples
from parsers.core.model import Matrix
from qc.reference_range import OUT_OF_RANGE_NOTE, REFERENCE_RANGE_RULE, compute_reference_distances
from qc.rules import Checks, Finding, apply_limits, apply_overrides, evaluate_rules

MATRIX_BATCH = ("matrix",)  # a matrix does not say which samples shared a cartridge or plate


class Correction(msgspec.Struct, frozen=True, kw_only=True):
    levels: NormalizationState
    steps: tuple[AppliedStep, ...]  # one for each lot that was corrected
    states: dict[str, SampleState]
    warnings: tuple[str, ...]


class CallResult(msgspec.Struct, frozen=True, kw_only=True):
    matrix: SampleMatrix  # with every reason in its states
    checks: Checks  # with the findings on controls and on the reference's range
    scores: tuple[Score, ...]


def correct_levels(
    normalized: NormalizationResult, states: Mapping[str, SampleState], reference: Reference | None
) -> Correction:
    """Apply the reference's lot factors, and record what they and the steps mean for a call."""
    levels = normalized.state
    calibrated = correct_lots(levels, [states[s].lot for s in levels.samples], reference)
    run_dependence = check_run_dependence(normalized.applied)
    base_lot = reference.base_lot.name if reference and reference.base_lot else ""
    updated = dict(states)
    for sample in levels.samples:
        state = states[sample].add_reasons(*run_dependence)
        if detail := calibrated.unbridged.get(sample):
            state = state.add_reasons(create_reason("lot_unbridged", detail=detail))
        if genes := calibrated.uncorrected.get(sample):
            state = replace(state, uncorrected_genes=tuple(genes))
        if base_lot and state.normalization is not None:
            state = replace(state, normalization={**state.normalization, BASE_LOT_KEY: base_lot})
        updated[sample] = state
    return Correction(
        levels=calibrated.state,
        steps=calibrated.steps,
        states=updated,
        warnings=calibrated.warnings,
    )


def check_run_dependence(steps: Sequence[AppliedStep]) -> tuple[Reason, ...]:
    """Return a reason if any step was fitted on the samples that it was applied to."""
    names = ", ".join(step.name for step in steps if step.is_run_dependent)
    return (create_reason("run_dependent", steps=names),) if names else ()


def make_calls(
    matrix: SampleMatrix,
    checks: Checks,
    assay: Assay,
    settings: Settings,
    *,
    annotations: Mapping[str, SampleSheetRow],
    batches: Mapping[str, tuple[str, ...]],
    plates: PlateAnalysis | None = None,
) -> CallResult:
    """Check the reference's range, the controls, the replicates and the sheet, and then score.

    `batches` has the cartridges or plates of each sample whose controls are to be checked.
    """
    reference, states = settings.reference, dict(matrix.states)
    control_findings: Mapping[str, Sequence[Finding]] = {}
    if reference:
        checks = _check_reference_range(matrix, checks, assay, settings, reference, annotations)
    if batches:
        control_findings, faults = check_controls(
            assay.controls,
            checks.verdicts,
            annotations,
            batches,
            to_log2(matrix),
            signatures=settings.signatures,
            reference=reference,
            gene_map=assay.genes,
        )
        for sample, detail in faults.items():
            code = "control_not_shown" if batches[sample] == MATRIX_BATCH else "control_failed"
            states[sample] = states[sample].add_reasons(create_reason(code, detail=detail))
    if plates:
        for sample, blocked in find_blocked_genes(plates, matrix, annotations, batches).items():
            states[sample] = replace(states[sample], blocked_genes=blocked)
    missing_rows = find_missing_rows(settings.sheet, annotations, is_qpcr=plates is not None)
    for sample, reason in missing_rows.items():
        states[sample] = states[sample].add_reasons(reason)
    verdicts = []
    for verdict in checks.verdicts:
        state = states[verdict.sample] = _apply_findings(states[verdict.sample], verdict.findings)
        lot_findings = (
            Finding("lot", "warn", f"not corrected: {reason.text}", "Check its lot")
            for reason in state.reasons
            if reason.code == "lot_unbridged"
        )
        findings = (*control_findings.get(verdict.sample, ()), *lot_findings)
        verdicts.append(verdict.add_findings(*findings))
    matrix = replace(matrix, states=states)
    score_matrix = partial(
        score_samples,
        signatures=settings.signatures,
        annotations=annotations,
        cohorts=reference.cohorts if reference else (),
        gates=assay.gates,
        gene_map=assay.genes,
        required=assay.required,
    )
    genes = map_to_reference_gene_names(reference, matrix.genes) if reference else matrix.genes
    scores = score_with_sensitivity_checks(mask_blocked_values(matrix), score_matrix, genes)
    return CallResult(
        matrix=matrix, checks=replace(checks, verdicts=tuple(verdicts)), scores=scores
    )


def select_on_scale(matrix: SampleMatrix) -> SampleMatrix:
    """Return the samples and values that a reference's means and SDs may be fitted on."""
    samples = {
        sample
        for sample in matrix.samples
        if (state := matrix.states[sample]).is_on_scale
        and all(reason.code != "role_unconfirmed" for reason in state.reasons)
    }
    return mask_blocked_values(select_samples(matrix, samples))


def _apply_findings(state: SampleState, findings: Sequence[Finding]) -> SampleState:
    """Add the QC findings that belong beside each of the sample's scores."""
    for finding in findings:
        if finding.rule == REFERENCE_RANGE_RULE.name and finding.level == "fail":
            state = state.add_reasons(create_reason("outside_reference", detail=OUT_OF_RANGE_NOTE))
        elif finding.rule == REFERENCE_RANGE_RULE.name and finding.level == "warn":
            state = state.add_note(OUT_OF_RANGE_NOTE)
        elif finding.rule == "accepted":
            state = state.add_note(finding.reason)
    return state


def _check_reference_range(
    matrix: Matrix,
    checks: Checks,
    assay: Assay,
    settings: Settings,
    reference: Reference,
    annotations: Mapping[str, SampleSheetRow],
) -> Checks:
    """Add each patient's distance from the reference's patients to `checks`."""
    rules = apply_limits([REFERENCE_RANGE_RULE], assay.qc)
    patients = select_samples(matrix, {s for s in matrix.samples if not is_control(annotations[s])})
    patients = replace(patients, genes=map_to_reference_gene_names(reference, patients.genes))
    metrics = {
        REFERENCE_RANGE_RULE.metric: compute_reference_distances(
            to_log2(patients), reference.genes
        ).tolist()
    }
    missing_reasons = {REFERENCE_RANGE_RULE.metric: "the reference was fitted on too few patients"}
    by_sample = {
        v.sample: v for v in evaluate_rules(patients.samples, metrics, rules, missing_reasons)
    }
    verdicts = []
    for verdict in checks.verdicts:
        if range_verdict := by_sample.get(verdict.sample):
            findings = apply_overrides(range_verdict, settings.overrides).findings
            verdict = verdict.add_findings(
                *(f for f in findings if f.rule == REFERENCE_RANGE_RULE.name)
            )
            verdict = replace(verdict, metrics={**verdict.metrics, **range_verdict.metrics})
        verdicts.append(verdict)
    return replace(checks, verdicts=tuple(verdicts), rules=(*checks.rules, *rules))
