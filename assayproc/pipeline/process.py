"""Processing of runs into results: QC, normalization, and then `calls.make_calls`."""

from collections.abc import Iterable, Sequence
from copy import replace

import msgspec
from msgspec import structs

from assayproc.assay import Assay
from assayproc.normalize.background import ProbeCorrection
from assayproc.normalize.lot_correction import Lot
from assayproc.normalize.scaling import NoHousekeepersError
from assayproc.normalize.state import (
    NormalizationState,
    create_state_from_log2,
    select_samples,
    to_linear_matrix,
    to_log2_matrix,
)
from assayproc.normalize.steps import AnyStep, NormalizationResult, apply_steps
from assayproc.pipeline.assay_resolution import (
    get_steps_to_fit,
    require_reference_assay,
    resolve_assay,
)
from assayproc.pipeline.calls import check_run_dependence, correct_levels, make_calls
from assayproc.pipeline.grouping import check_plate_map, group_runs
from assayproc.pipeline.measurement import MeasuredRun, find_housekeeper_candidates, measure_run
from assayproc.pipeline.normalization_record import describe_delta_ct, describe_steps
from assayproc.pipeline.overrides import resolve_overrides
from assayproc.pipeline.plate_tables import add_plate_tables
from assayproc.pipeline.recommendations import add_housekeeper_candidates
from assayproc.pipeline.result import Result
from assayproc.pipeline.result_names import format_cartridge_suffix, get_panel_name
from assayproc.pipeline.sample_metadata import create_run_metadata
from assayproc.pipeline.settings import Settings
from assayproc.pipeline.unconfirmed_roles import describe_unconfirmed_roles, find_unconfirmed_roles
from assayproc.qpcr.model import DdctRow, PlateAnalysis
from assayproc.reference.compatibility import require_panel
from assayproc.reference.model import Reference
from assayproc.signatures.reasons import UNCONFIRMED_CODES, create_reason
from assayproc.signatures.sample_state import SampleMatrix, SampleState, attach_states
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, PlateRun, Run, Sample
from parsers.core.source import get_base_name
from parsers.registry import ReadResult
from parsers.sample_sheet.reader import INSTRUMENT_NAME
from parsers.sample_sheet.run_column import list_run_names
lazy from assayproc.qpcr.absolute_quantity import build_quantity_matrix
lazy from assayproc.qpcr.omissions import omit_wells, resolve_omissions
lazy from parsers.counts.probes import lacks_mirna_corrections


class Batch(msgspec.Struct, frozen=True):
    """The outcome of processing: each input file is in a result, rejected or passed over."""

    results: list[Result]
    rejected: list[InputError]
    passed_over: list[InputError]


def process_read_result(read_result: ReadResult, settings: Settings) -> Batch:
    """Process each panel. One that raises InputError is rejected, and the others continue."""
    results, rejected = [], list(read_result.rejected)
    check_plate_map(read_result.runs, settings)
    runs = group_runs(read_result.runs, settings)
    if runs and settings.overrides.omitted:
        omitted = resolve_omissions(settings.overrides.omitted, runs)
        settings = structs.replace(
            settings, overrides=structs.replace(settings.overrides, omitted=omitted)
        )
    for run in runs:
        try:
            results.append(process_run(run, settings))
        except InputError as error:
            rejected += _reject_files(run, error)
    if results and (settings.overrides.excluded or settings.overrides.accepted):
        overrides = resolve_overrides(
            settings.overrides, [(result.name, result.annotations) for result in results]
        )
        if overrides != settings.overrides:  # a sample was given by an alias
            settings = structs.replace(settings, overrides=overrides)
            results = [process_run(result.run, settings) for result in results]
    if len(results) == 1 and not settings.run:
        results = [
            replace(results[0], name=results[0].name + format_cartridge_suffix(results[0].run))
        ]
    passed_over = tuple(read_result.passed_over)
    results = [replace(r, rejected=tuple(rejected), passed_over=passed_over) for r in results]
    return Batch(results, rejected, read_result.passed_over)


def _reject_files(run: Run, error: InputError) -> list[InputError]:
    """Return `error` once for each file of `run`. It may name one of them, or a settings file."""
    names = list(dict.fromkeys(file.name for file in run.files))
    is_about_other_file = error.file and error.file not in (*names, *map(get_base_name, names))
    location = ", ".join(filter(None, (error.file if is_about_other_file else "", error.location)))
    return [InputError(error.problem, error.fix, name, location) for name in names]


def process_runs(runs: Sequence[Run], settings: Settings) -> list[Result]:
    return [process_run(run, settings) for run in group_runs(runs, settings)]


def process_run(run: Run, settings: Settings) -> Result:
    if settings.overrides.omitted and isinstance(run, PlateRun):
        run = omit_wells(run, settings.overrides.omitted)
    assay, reference = resolve_assay(run, settings), settings.reference
    codeset = _require_compatible_reference(reference, run, assay) if reference else ""
    measured = measure_run(run, assay, settings)
    unconfirmed = find_unconfirmed_roles(run, assay, settings, measured)
    measured = replace(measured, unconfirmed_roles=unconfirmed)
    plates = measured.plates
    result = Result(
        name=settings.run or get_panel_name(run),
        run=run,
        settings=structs.replace(settings, assay=assay),
        assay=assay,
        annotations=measured.annotations,
        checks=measured.checks,
        steps=plates.steps if plates else (),
        stability=measured.stability,
        plates=plates,
        signatures=settings.signatures,
        warnings=(*run.warnings, *measured.warnings, *describe_unconfirmed_roles(unconfirmed)),
        problem=plates.problem if plates else None,
    )
    if measured.state is None:
        if plates and plates.unchecked_quantities:
            return add_plate_tables(_check_quantity_controls(result, measured, plates))
        return result
    try:
        return add_plate_tables(_normalize_and_call(result, measured, measured.state, codeset))
    except NoHousekeepersError as error:
        ranked = find_housekeeper_candidates(measured.state)
        return replace(result, problem=add_housekeeper_candidates(error, ranked), stability=ranked)
    except InputError as error:
        return replace(result, problem=error)


def list_sample_lots(measured: MeasuredRun, samples: Iterable[str], codeset: str) -> list[Lot]:
    lots = (measured.lots[sample] for sample in samples)
    return [lot if lot.codeset else structs.replace(lot, codeset=codeset) for lot in lots]


def _require_compatible_reference(reference: Reference, run: Run, assay: Assay) -> str:
    """Raise InputError unless `reference` is compatible. Return the run's codeset, if only one."""
    joined = isinstance(run, CountRun) and all(sample.codeset for sample in run.samples)
    codeset = "" if joined else require_panel(reference, run).name
    require_reference_assay(reference, run, assay)
    if isinstance(run, PlateRun) and reference.cq_method:
        for plate in run.plates:
            if plate.cq_method != reference.cq_method:
                raise InputError(
                    f"the reference was fitted on {reference.cq_method.title()} values, and this "
                    f"plate has {plate.cq_method.title()}, which another algorithm finds",
                    "Export it with the reference's analysis method",
                    file=plate.file.name,
                )
    return codeset


def _normalize_and_call(
    result: Result, measured: MeasuredRun, levels: NormalizationState, codeset: str
) -> Result:
    """Normalize `levels`, make the calls, and return `result` with its matrices and scores."""
    assay, settings, plates = result.assay, result.settings, measured.plates
    reference = settings.reference
    frozen = reference is not None and not reference.is_from_matrix
    steps = reference.steps if reference and frozen else get_steps_to_fit(assay)
    if not (reference and reference.version == 1):  # it may have been fitted without them
        _require_probe_corrections(result.run, steps)
    normalized = apply_steps(levels, steps if levels.samples else (), frozen=frozen)
    states = _create_states(result, measured, normalized, codeset)
    correction = correct_levels(normalized, states, reference)
    calls = make_calls(
        attach_states(to_log2_matrix(correction.levels, assay.platform), correction.states),
        result.checks,
        assay,
        settings,
        annotations=measured.annotations,
        batches=measured.batch_ids_by_sample,
        plates=plates,
    )
    passed = {verdict.sample for verdict in calls.checks.verdicts if verdict.status != "fail"}
    log2 = select_samples(calls.matrix, passed)
    if plates and len(log2.samples) < len(levels.samples):
        plates = replace(
            plates, rows=tuple(_clear_failed_quantities(row, passed) for row in plates.rows)
        )
    uncorrected = (
        create_state_from_log2(plates.delta_ct) if plates and plates.delta_ct else normalized.state
    )
    metadata = create_run_metadata(
        log2,
        assay,
        settings,
        measured,
        steps=normalized.fitted,
        panel=result.run.panel if isinstance(result.run, CountRun) else "",
        run_names=_list_run_names_by_sample(result, measured),
    )
    result = replace(
        result,
        checks=calls.checks,
        linear=select_samples(to_linear_matrix(uncorrected, assay.platform), passed),
        log2=log2,
        run_metadata=(metadata,),
        steps=(*result.steps, *normalized.applied, *correction.steps),
        plates=plates,
        score_rows=tuple(score for score in calls.scores if score.sample in passed),
    )
    warnings = (*result.warnings, *correction.warnings, *_list_warnings(result, log2))
    return replace(result, warnings=warnings)


def _require_probe_corrections(run: Run, steps: Sequence[AnyStep]) -> None:
    if (
        isinstance(run, CountRun)
        and any(isinstance(step, ProbeCorrection) for step in steps)
        and lacks_mirna_corrections(run.probes)
    ):
        raise InputError(
            "the miRNA probes' names lack background corrections, as in hsa-miR-155-5p|0.007: the "
            "table may have lost them, or the panel may need none",
            "Give the RCC files. To make no correction, delete the step probe-correction from the "
            "assay that `assayproc template assay` prints, and give that as --assay",
        )


def _check_quantity_controls(
    result: Result, measured: MeasuredRun, plates: PlateAnalysis
) -> Result:
    """Check the controls of a run that has quantities but no dCt, against log2 quantities."""
    passed = [
        verdict.sample
        for verdict in result.checks.verdicts
        if verdict.status != "fail" and plates.samples[verdict.sample].is_quantified
    ]
    levels = build_quantity_matrix(plates.unchecked_quantities, passed)
    unconfirmed = measured.unconfirmed_roles
    states = dict.fromkeys(measured.annotations, SampleState())
    states |= {sample: SampleState(reasons=(reason,)) for sample, reason in unconfirmed.items()}
    calls = make_calls(
        attach_states(levels, states),
        result.checks,
        result.assay,
        structs.replace(result.settings, reference=None, signatures=()),
        annotations=measured.annotations,
        batches=measured.batch_ids_by_sample,
        plates=plates,
    )
    result = replace(result, checks=calls.checks, log2_quantities=calls.matrix)
    faults = sorted(set(result.control_faults.values()))
    warnings = [f"No quantities: {t}." for t in faults]
    return replace(result, warnings=(*result.warnings, *warnings))


def _create_states(
    result: Result, measured: MeasuredRun, normalized: NormalizationResult, codeset: str
) -> dict[str, SampleState]:
    """Return the state of every sample of the run, including those that failed QC."""
    plates, samples = measured.plates, list(measured.annotations)
    normalization = describe_steps(normalized.fitted, len(normalized.state.genes))
    if plates:
        normalization |= describe_delta_ct(result.assay.qpcr, plates.reference_genes)
    reasons = check_run_dependence(result.steps)  # qPCR has had its steps
    states = {
        sample: SampleState(
            lot=lot,
            reasons=reasons,
            normalization=normalization,
            is_detection_known=True,
            is_run_checked=True,
        )
        for sample, lot in zip(samples, list_sample_lots(measured, samples, codeset), strict=True)
    }
    for sample, margin in plates.bound_margins.items() if plates else ():
        states[sample] = replace(states[sample], bound_margin=margin)
    for sample, reason in measured.unconfirmed_roles.items():
        states[sample] = states[sample].add_reasons(reason)
    for sample, detail in plates.no_call.items() if plates else ():
        reason = create_reason("plate_uncalibrated", detail=detail)
        states[sample] = states[sample].add_reasons(reason)
    return states


def _list_run_names_by_sample(result: Result, measured: MeasuredRun) -> dict[str, tuple[str, ...]]:
    """Return the names that a sheet's `run` may have for each sample, for a later `score`."""
    samples = result.run.samples if isinstance(result.run, CountRun) else ()
    if measured.plates:
        samples = tuple(Sample(name=s.name, file=s.file) for s in measured.plates.samples.values())
    run_name = result.settings.run
    return {
        sample.name: (run_name,) if run_name else list_run_names(sample)
        for sample in samples
        if not INSTRUMENT_NAME.match(sample.name)  # unique without a run
    }


def _list_warnings(result: Result, log2: SampleMatrix) -> list[str]:
    warnings = [f"No calls: {text}." for text in sorted(set(result.control_faults.values()))]
    for reason in check_run_dependence(result.steps):
        warnings.append(f"With the assay {result.assay.name}, {reason.text}.")
    codes = {s: {reason.code for reason in log2.states[s].exclusions} for s in log2.samples}
    if excluded := [sample for sample in codes if codes[sample] - UNCONFIRMED_CODES]:
        warnings.append(
            f"Left out of expression.csv, as their controls failed or their lot or plate is not "
            f"corrected: {format_truncated_list(excluded)}. They remain in normalized.csv."
        )
    if not log2.samples:
        warnings.append(
            "No sample passed QC, blanks and standards aside, so the matrices are empty."
        )
    return warnings


def _clear_failed_quantities(row: DdctRow, passed: set[str]) -> DdctRow:
    if row.sample in passed or row.dct is None:
        return row
    return DdctRow(
        row.sample, row.target, row.n, row.ct_mean, row.ct_sd, note="failed QC", group=row.group
    )
