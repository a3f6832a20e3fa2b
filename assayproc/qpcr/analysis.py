"""qPCR analysis: from wells to QC verdicts and, given reference genes, expression."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import replace

import numpy as np

from assayproc.normalize.genorm import GeneStability, rank_genes
from assayproc.qpcr import analysis_settings
from assayproc.qpcr.biological_groups import add_export_groups, build_group_design
from assayproc.qpcr.model import DEFAULT_CONFIDENCE, PlateAnalysis, QpcrSettings, WithheldTarget
from assayproc.qpcr.quantification import quantify_targets
from assayproc.qpcr.roles import assign_roles, build_annotation
from assayproc.qpcr.samples import RunLayout, build_run_layout
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import DEFAULT_CYCLE_COUNT, PlateRun
from parsers.core.names import to_name_tuple
from qc.qpcr.checks import PlateChecks, check_plates
from qc.qpcr.replicates import PlateSample, Replicates, summarize_replicates
from qc.rules import Limit, Overrides
lazy from assayproc.qpcr.absolute_quantity import compute_absolute_quantities, warn_of_vendor_curves


def analyse_plates(
    run: PlateRun,
    settings: QpcrSettings,
    *,
    limits: Mapping[str, Limit],
    housekeeping: Sequence[str],
    calibrator: str | Sequence[str],
    annotations: Mapping[str, Mapping[str, str]],
    overrides: Overrides,
    frozen: Mapping[str, Mapping[str, float]] | None,
    calibrator_group: str = "",
    specimens: Mapping[str, str] = {},
    needs_expression: bool = False,
) -> PlateAnalysis:
    """Run QC on a qPCR run and compute dCt, ddCt, RQ and absolute quantities.

    Parameters
    ----------
    run : PlateRun
        The wells.
    settings : QpcrSettings
        The assay's [qpcr] table.
    limits : Mapping[str, Limit]
        The assay's changes to the QC rules, by rule name.
    housekeeping : Sequence[str]
        The reference genes; empty for the export's.
    calibrator : str or Sequence[str]
        The calibrator samples; empty for the export's.
    annotations : Mapping[str, Mapping[str, str]]
        Sample sheet rows, by sample name.
    overrides : Overrides
        Manual exclusions and acceptances.
    frozen : Mapping[str, Mapping[str, float]] or None
        A reference's dCt, by calibrator sample and target.
    calibrator_group : str
        `COLUMN=VALUE`: the biological group that is the calibrator.
    specimens : Mapping[str, str]
        By sample name, the key that technical replicates of one specimen share.
    needs_expression : bool
        Whether a run with standard curves is unfinished without reference genes.

    Returns
    -------
    PlateAnalysis
        The analysis. If the run cannot be normalized, it has verdicts and a `problem`.
    """
    calibrators = to_name_tuple(calibrator)
    layout = build_run_layout(run, settings)
    rows = {
        name: annotations.get(name, annotations.get(sample.original_name, {}))
        for name, sample in layout.samples.items()
    }
    # Not the export's calibrator: the vendor's default is the first sample, even if that is water.
    samples = assign_roles(layout, rows, (*calibrators, *settings.inter_run_calibrators))
    layout = replace(layout, samples=samples)
    rows, group_warnings = add_export_groups(layout, rows)
    design, group_problem = build_group_design(
        run, layout, rows, specimens, calibrator_group, has_calibrator=bool(calibrators)
    )
    targets = dict.fromkeys(
        target for name, target, _, _ in layout.wells if target and samples[name].is_quantified
    )

    references: tuple[str, ...] = ()
    problem = None
    try:
        if not targets:
            raise analysis_settings.make_unnamed_wells_error(run, layout)
        references = analysis_settings.resolve_reference_genes(run, housekeeping, targets)
    except InputError as error:
        problem = error

    groups = _build_replicate_groups(run, settings, layout, references)
    plate_checks = check_plates(samples, groups, references, limits=limits, overrides=overrides)
    passed = [
        samples[verdict.sample]
        for verdict in plate_checks.checks.verdicts
        if verdict.status != "fail" and samples[verdict.sample].is_quantified
    ]
    stability = _rank_gene_stability(passed, groups, references or targets, plate_checks.withheld)
    is_relative = needs_expression or any((housekeeping, calibrators, calibrator_group))
    curve_targets = {curve.target for curve in plate_checks.curves}.intersection(targets)
    # With one target, an export that calls it the reference gene states only a default.
    if curve_targets and not (references or is_relative or (problem and len(targets) > 1)):
        problem = None
    elif not references and not problem:
        problem = analysis_settings.make_no_reference_gene_error(run, targets, stability)
    inter_run_calibrators = (*settings.inter_run_calibrators, *(frozen or ()))
    rows = {
        name: build_annotation(sample, rows[name], inter_run_calibrators)
        for name, sample in samples.items()
    }
    analysis = PlateAnalysis(
        checks=plate_checks.checks,
        samples=samples,
        annotations=rows,
        groups=tuple(group for sample_groups in groups.values() for group in sample_groups),
        withheld=tuple(
            WithheldTarget(*key, reason, is_contaminated=True)
            for key, reason in plate_checks.withheld.items()
        ),
        curves=plate_checks.curves,
        stability=stability,
        reference_genes=references,
        cq_method=run.plates[0].cq_method,
        warnings=(*layout.warnings, *group_warnings),
        design=design,
        confidence=settings.confidence or run.plates[0].confidence or DEFAULT_CONFIDENCE,
        problem=problem,
    )
    if curve_targets:
        analysis = _add_absolute_quantities(analysis, run, settings, plate_checks, targets)
    if problem or not references:
        return analysis
    try:
        efficiency_percents = analysis_settings.resolve_efficiencies(
            run, settings, layout, plate_checks.valid_curves
        )
    except InputError as error:
        return replace(analysis, problem=error)
    analysis = quantify_targets(
        analysis,
        run,
        settings,
        layout.ties,
        efficiency_percents=efficiency_percents,
        calibrators=calibrators,
        frozen=frozen,
    )
    margins = _compute_bound_margins(run, settings, analysis.groups, efficiency_percents)
    return replace(analysis, problem=analysis.problem or group_problem, bound_margins=margins)


def _compute_bound_margins(
    run: PlateRun,
    settings: QpcrSettings,
    groups: Sequence[Replicates],
    efficiency_percents: Mapping[tuple[str, str], float | None],
) -> dict[str, float]:
    """Return `PlateAnalysis.bound_margins`. A plate ran at least until its latest Cq."""
    latest_cqs = {plate.name: 0.0 for plate in run.plates if not (settings.cycles or plate.cycles)}
    for well in run.wells:
        cq = well.stored_cq if well.status == "censored" else well.cq
        if cq and well.plate in latest_cqs:
            latest_cqs[well.plate] = max(latest_cqs[well.plate], cq)
    margins: dict[str, float] = {}
    for group in groups:
        # A bound at the assay's `max_cq` is declared, not assumed.
        if group.plate in latest_cqs and group.later_than not in (None, settings.max_cq):
            percent = efficiency_percents.get((group.plate, group.target))
            gain = analysis_settings.compute_gain(percent) or 1.0
            margin = ((group.later_than or 0) - latest_cqs[group.plate]) * gain
            margins[group.sample] = max(margins.get(group.sample, 0.0), margin)
    return margins


def _add_absolute_quantities(
    analysis: PlateAnalysis,
    run: PlateRun,
    settings: QpcrSettings,
    plate_checks: PlateChecks,
    targets: Collection[str],
) -> PlateAnalysis:
    rows = compute_absolute_quantities(
        analysis, run, plate_checks.valid_curves, settings.confidence
    )
    valid_keys = {(curve.plate, curve.target) for curve in plate_checks.valid_curves}
    warnings = warn_of_vendor_curves(rows)
    if invalid_curves := [
        f"{curve.target} (efficiency {curve.efficiency:.1f}%, R2 {curve.r2:.3f})"
        for curve in analysis.curves
        if curve.target in targets and (curve.plate, curve.target) not in valid_keys
    ]:
        warnings.append(
            f"No quantities from standard curves outside the QC limits: "
            f"{format_truncated_list(invalid_curves)}. Omit a faulty standard's well with "
            "--omit-well, or repeat the plate."
        )
    # No sample is named, since a held run shows its warnings too.
    if any(row.is_extrapolated for row in rows):
        warnings.append(
            "Some quantities are outside the standards' range: see `range` in quantities.csv."
        )
    if len(targets) > 1 and not (analysis.reference_genes or analysis.problem):
        quantified = {row.target for row in rows}
        others = format_truncated_list(target for target in targets if target not in quantified)
        warnings.append(
            "No reference genes are named, so there are quantities but no dCt"
            + (f", and no result for {others}, with no standard curve" if others else "")
            + ". For dCt, add --housekeeping A,B."
        )
    return replace(analysis, unchecked_quantities=rows, warnings=(*analysis.warnings, *warnings))


def _build_replicate_groups(
    run: PlateRun, settings: QpcrSettings, layout: RunLayout, references: Collection[str]
) -> dict[str, list[Replicates]]:
    """Return replicate groups by sample. Blanks and standards skip the replicate rules."""
    cycles = {
        plate.name: settings.cycles or plate.cycles or DEFAULT_CYCLE_COUNT for plate in run.plates
    }
    groups = defaultdict(list)
    for (name, target, plate, quantity), wells in layout.wells.items():
        sample = layout.samples[name]
        if sample.is_quantified:
            group = summarize_replicates(
                name,
                target,
                wells,
                cycles=cycles[plate],
                max_cq=settings.max_cq,
                undetected_cq=None if target in references else settings.undetected_cq,
                outlier_sd=settings.outlier_sd,
            )
        else:
            # Unnamed wells may be different samples, or different dilutions of a standard.
            are_replicates = bool(sample.original_name) or quantity is not None
            group = summarize_replicates(
                name, target, wells, cycles=cycles[plate], are_replicates=are_replicates
            )
        groups[name].append(group)
    return groups


def _rank_gene_stability(
    passed: Sequence[PlateSample],
    groups: Mapping[str, Sequence[Replicates]],
    genes: Collection[str],
    withheld: Collection[tuple[str, str]],
) -> tuple[GeneStability, ...]:
    if len(genes) < 2 or not passed:
        return ()
    column_by_gene = {gene: index for index, gene in enumerate(genes)}
    log2 = np.full((len(passed), len(genes)), np.nan)
    for index, sample in enumerate(passed):
        for group in groups[sample.name]:
            usable = group.mean is not None and not group.imputed and group.target in column_by_gene
            if usable and (sample.name, group.target) not in withheld:
                log2[index, column_by_gene[group.target]] = -(group.mean or 0)
    # geNorm leaves out a gene with a gap, so one poor sample must not put a gap in every gene.
    measured_counts = np.isfinite(log2).sum(axis=1)
    return rank_genes(list(genes), log2[measured_counts > measured_counts.max() / 2])
