"""Relative quantification: dCt, inter-run calibration, RQ and the expression matrices."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import replace
from operator import attrgetter

import numpy as np

from assayproc.normalize.state import AppliedStep, FitSource
from assayproc.qpcr import inter_run
from assayproc.qpcr.analysis_settings import check_calibrator_names, compute_gain
from assayproc.qpcr.baselines import (
    CalibratorBaseline,
    Quantities,
    TargetQuantity,
    find_calibrator_baselines,
    find_group_baselines,
)
from assayproc.qpcr.delta_ct import DeltaCt, PlateDelta, compute_plate_deltas, pool_plate_deltas
from assayproc.qpcr.model import DdctRow, PlateAnalysis, QpcrSettings, WithheldTarget
from assayproc.qpcr.relative_quantity import iter_ddct_rows
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Matrix, PlateRun
from parsers.qpcr.keywords import match_known_name
from qc.qpcr.replicates import PlateSample, Replicates, compute_mean
from qc.rules import Finding

type PlateDeltasBySample = Mapping[str, Mapping[str, Sequence[PlateDelta]]]  # by sample and target


def quantify_targets(
    analysis: PlateAnalysis,
    run: PlateRun,
    settings: QpcrSettings,
    ties: Mapping[str, tuple[str, ...]],
    *,
    efficiency_percents: Mapping[tuple[str, str], float | None],
    calibrators: Sequence[str],
    frozen: inter_run.CalibratorLevels | None,
) -> PlateAnalysis:
    """Return `analysis`, which has had its QC, with dCt, RQ and the expression matrices added."""
    samples, references = analysis.samples, analysis.reference_genes
    groups = defaultdict(list)
    for group in analysis.groups:
        if samples[group.sample].is_quantified:
            groups[group.sample].append(group)
    plate_deltas, unquantified = _compute_passed_deltas(
        analysis, groups, run, settings, efficiency_percents
    )

    # A calibrator that an export names is often its first patient, so it never calibrates runs.
    inter_run_calibrators = tuple(frozen or settings.inter_run_calibrators or calibrators)
    readings = _collect_calibrator_readings(inter_run_calibrators, samples, plate_deltas)
    calibration = inter_run.InterRunCalibration()
    if frozen:
        calibration = inter_run.calibrate_to_frozen(readings, frozen)
    elif settings.inter_run_calibrators:
        calibration = inter_run.calibrate_within_run(readings)
        if not readings:
            calibration = replace(calibration, targets=frozenset(g.target for g in analysis.groups))
    quantities = {
        name: {
            target: _compute_quantity(entries, target, calibration)
            for target, entries in targets.items()
        }
        for name, targets in plate_deltas.items()
    }
    no_call = _describe_uncalibrated_samples(quantities, inter_run_calibrators)
    design, is_calibrated = analysis.design, bool(calibration.targets)
    inputs = run, ties, samples, quantities
    baselines: dict[str, CalibratorBaseline] = {}
    warnings: list[str] = []
    if design.calibrator:
        baselines, warnings = find_group_baselines(
            *inputs,
            design,
            analysis.contaminated,
            settings.confidence,
            is_inter_run_calibrated=is_calibrated,
        )
    elif not design.is_requested:  # the export's calibrator must not replace an absent group
        baselines, warnings = find_calibrator_baselines(
            *inputs, calibrators, settings.confidence, is_inter_run_calibrated=is_calibrated
        )
    # A calibrator that the reference froze is no typing error: its absence withholds the calls.
    unfrozen = [name for name in calibrators if not match_known_name(name, frozen or ())]
    problem = check_calibrator_names(run, samples, unfrozen)

    calibrators_by_plate = {name: tuple(b.calibrators) for name, b in baselines.items()}
    withheld = (*analysis.withheld, *unquantified)
    targets = dict.fromkeys(g.target for entries in groups.values() for g in entries)
    genes = tuple(target for target in targets if target and target not in references)
    if calibration.targets:
        warnings += inter_run.describe_calibration_gaps(
            calibration, readings, inter_run_calibrators, genes
        )
    return replace(
        _add_quantification_findings(analysis, unquantified, no_call),
        withheld=withheld,
        expression=_build_expression_matrix(genes, quantities, attrgetter("calibrated")),
        delta_ct=_build_expression_matrix(genes, quantities, attrgetter("measured")),
        rows=tuple(_iter_all_ddct_rows(analysis, groups, quantities, withheld, baselines)),
        steps=_describe_steps(
            analysis,
            efficiency_percents,
            baselines,
            inter_run_calibrators if calibration.targets else (),
            frozen=bool(frozen),
        ),
        calibrators=inter_run.compute_calibrator_levels(readings),
        inter_run_calibrators=frozenset(
            name
            for name in (quantities if calibration.targets else ())
            if match_known_name(samples[name].original_name or name, inter_run_calibrators)
        ),
        rq_calibrators={
            name: calibrators_by_plate[entries[0].plate]
            for name, entries in groups.items()
            if entries[0].plate in baselines
        },
        rq_confidence={
            name: baselines[entries[0].plate].confidence
            for name, entries in groups.items()
            if entries[0].plate in baselines
        },
        no_call=no_call,
        warnings=analysis.warnings if problem else (*analysis.warnings, *warnings),
        problem=problem,
    )


def _compute_passed_deltas(
    analysis: PlateAnalysis,
    groups: Mapping[str, Sequence[Replicates]],
    run: PlateRun,
    settings: QpcrSettings,
    efficiency_percents: Mapping[tuple[str, str], float | None],
) -> tuple[PlateDeltasBySample, list[WithheldTarget]]:
    """Return the passed samples' dCt per plate, and the targets that have none."""
    gains = {key: compute_gain(percent) for key, percent in efficiency_percents.items()}
    multiplex = {
        plate.name: plate.multiplex if settings.multiplex is None else settings.multiplex
        for plate in run.plates
    }
    withheld = {(entry.sample, entry.target) for entry in analysis.withheld}
    plate_deltas: dict[str, dict[str, Sequence[PlateDelta]]] = {}
    unquantified = []
    for verdict in analysis.checks.verdicts:
        if (name := verdict.sample) not in groups or verdict.status == "fail":
            continue
        plate_deltas[name] = {}
        deltas = compute_plate_deltas(groups[name], analysis.reference_genes, gains, multiplex)
        for target, target_deltas in deltas.items():
            if (name, target) in withheld:
                continue
            if isinstance(target_deltas, str):
                unquantified.append(WithheldTarget(name, target, target_deltas))
            else:
                plate_deltas[name][target] = target_deltas
    return plate_deltas, unquantified


def _collect_calibrator_readings(
    inter_run_calibrators: Collection[str],
    samples: Mapping[str, PlateSample],
    plate_deltas: PlateDeltasBySample,
) -> inter_run.CalibratorReadings:
    readings: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    samples_by_plate: dict[str, dict[str, str]] = defaultdict(dict)
    for name, sample in samples.items():
        for plate in sample.plates if sample.is_quantified else ():
            samples_by_plate[plate][sample.original_name or name] = name
    for plate, names in samples_by_plate.items():
        for calibrator_name in inter_run_calibrators:
            name = names.get(match_known_name(calibrator_name, names) or "", "")
            for target, target_deltas in plate_deltas.get(name, {}).items():
                for delta in target_deltas:
                    if delta.plate == plate and delta.values and delta.above is None:
                        readings[target][plate][calibrator_name] = compute_mean(delta.values)
    return readings


def _compute_quantity(
    plate_deltas: Sequence[PlateDelta], target: str, calibration: inter_run.InterRunCalibration
) -> TargetQuantity:
    measured = pool_plate_deltas(plate_deltas, {})
    unpaired = [well for delta in plate_deltas for well in delta.unpaired]
    if target not in calibration.targets:
        return TargetQuantity(measured, measured, unpaired)
    shifts = {delta.plate: calibration.shifts.get((delta.plate, target)) for delta in plate_deltas}
    calibrated = pool_plate_deltas(plate_deltas, shifts)
    is_shifted = None not in shifts.values()
    return TargetQuantity(
        measured, calibrated, unpaired, is_shifted=is_shifted, is_uncalibrated=not is_shifted
    )


def _describe_uncalibrated_samples(
    quantities: Quantities, inter_run_calibrators: Sequence[str]
) -> dict[str, str]:
    no_call = {}
    for name, sample_quantities in quantities.items():
        if targets := [
            target for target, quantity in sample_quantities.items() if quantity.is_uncalibrated
        ]:
            no_call[name] = (
                f"not calibrated between runs: on its plate, the calibrator "
                f"{format_truncated_list(inter_run_calibrators)} is "
                f"absent, failed QC or has no dCt for {format_truncated_list(targets)}"
            )
    return no_call


def _add_quantification_findings(
    analysis: PlateAnalysis, unquantified: Iterable[WithheldTarget], no_call: Mapping[str, str]
) -> PlateAnalysis:
    """Add a warning to the verdict of each sample with a missing or uncalibrated dCt."""
    findings = defaultdict(list)
    for name, reason in dict.fromkeys((entry.sample, entry.reason) for entry in unquantified):
        findings[name].append(Finding("delta_ct", "warn", f"no dCt: {reason}", "Repeat the plate"))
    for name, reason in no_call.items():
        action = "Repeat the plate with the calibrator sample on it"
        findings[name].append(Finding("inter_run", "warn", reason, action))
    if not findings:
        return analysis
    verdicts = tuple(
        verdict.add_findings(*findings[verdict.sample]) for verdict in analysis.checks.verdicts
    )
    return replace(analysis, checks=replace(analysis.checks, verdicts=verdicts))


def _build_expression_matrix(
    genes: tuple[str, ...], quantities: Quantities, get_delta: Callable[[TargetQuantity], DeltaCt]
) -> Matrix:
    missing = DeltaCt(None, None)
    cells = [
        get_delta(by_target[gene]) if gene in by_target else missing
        for by_target in quantities.values()
        for gene in genes
    ]
    shape = len(quantities), len(genes)
    return Matrix(
        samples=tuple(quantities),
        genes=genes,
        values=0 - np.array([cell.dct for cell in cells], dtype=np.float64).reshape(shape),
        bounds=0 - np.array([cell.above for cell in cells], dtype=np.float64).reshape(shape),
        scale="log2",
        platform="qpcr",
    )


def _iter_all_ddct_rows(
    analysis: PlateAnalysis,
    groups: Mapping[str, Sequence[Replicates]],
    quantities: Quantities,
    withheld: Iterable[WithheldTarget],
    baselines: Mapping[str, CalibratorBaseline],
) -> Iterable[DdctRow]:
    reasons: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in withheld:
        reasons[entry.sample][entry.target] = entry.reason
    for name, sample_groups in groups.items():
        default_reasons = dict.fromkeys(analysis.reference_genes, "reference gene")
        if name not in quantities:
            default_reasons = {group.target: "the sample failed QC" for group in sample_groups}
        baseline = baselines.get(sample_groups[0].plate)
        yield from iter_ddct_rows(
            sample_groups,
            quantities.get(name, {}),
            default_reasons | reasons[name],
            baseline,
            analysis.design.groups.get(name, ""),
        )


def _describe_steps(
    analysis: PlateAnalysis,
    efficiency_percents: Mapping[tuple[str, str], float | None],
    baselines: Mapping[str, CalibratorBaseline],
    inter_run_calibrators: Sequence[str],
    *,
    frozen: bool,
) -> tuple[AppliedStep, ...]:
    steps = []
    if efficiency_labels := dict.fromkeys(
        f"{target} {percent:.5g}%"
        for (_, target), percent in efficiency_percents.items()
        if percent is not None
    ):
        summary = (
            f"Each Cq is corrected for its target's efficiency: "
            f"{format_truncated_list(efficiency_labels, 12)}."
        )
        steps.append(AppliedStep(name="efficiency", summary=summary, fitted_on=FitSource.FIXED))
    genes = " and ".join(analysis.reference_genes)
    summary = f"dCt is a target's mean Cq less that of {genes} in the same sample."
    steps.append(AppliedStep(name="delta_ct", summary=summary, fitted_on=FitSource.FIXED))
    if inter_run_calibrators:
        level = "the reference's frozen dCt" if frozen else "its mean over these plates"
        summary = (
            f"Each plate's dCt are shifted, by target, to bring "
            f"{format_truncated_list(inter_run_calibrators)} to {level}."
        )
        fitted_on = FitSource.REFERENCE if frozen else FitSource.RUN
        steps.append(AppliedStep(name="inter_run", summary=summary, fitted_on=fitted_on))
    if baselines:
        names = format_truncated_list(
            dict.fromkeys(baseline.name for baseline in baselines.values())
        )
        levels = format_truncated_list(
            dict.fromkeys(f"{b.confidence * 100:g}%" for b in baselines.values())
        )
        summary = f"RQ is 2^-ddCt against {names}, with a {levels} t interval."
        steps.append(AppliedStep(name="rq", summary=summary, fitted_on=FitSource.FIXED))
    return tuple(steps)
