"""QC: from a run to its verdicts and initial normalization state."""

from collections import Counter
from collections.abc import Collection, Mapping
from copy import replace

import msgspec
import numpy as np

from assayproc.assay import Assay
from assayproc.normalize.genorm import GeneStability, rank_genes
from assayproc.normalize.lot_correction import Lot
from assayproc.normalize.state import (
    NormalizationState,
    create_state_from_counts,
    create_state_from_log2,
    find_housekeeper_columns,
)
from assayproc.pipeline.assay_resolution import can_normalize, is_mirna_run
from assayproc.pipeline.controls import list_declared_roles, mark_controls
from assayproc.pipeline.roles import BLANK, describe_unknown_roles, get_role
from assayproc.pipeline.settings import Settings
from assayproc.platforms import PLATFORMS
from assayproc.qpcr.model import PlateAnalysis
from assayproc.reference.compatibility import map_to_reference_gene_names
from assayproc.reference.model import Reference, derive_panel
from assayproc.signatures.reasons import Reason
from parsers.core.model import CountRun, Mask, PlateRun, ProbeKind, Run
from qc.counts.metrics import get_analyte_mask, select_columns
from qc.rules import Checks, apply_overrides
lazy from assayproc.qpcr.analysis import analyse_plates
lazy from assayproc.qpcr.grouping import match_plate_sheet
lazy from assayproc.qpcr.samples import warn_of_untied_samples
lazy from assayproc.reference.fit_lots import get_specimen_key
lazy from parsers.qpcr.curves.peaks import add_melt_temperatures
lazy from parsers.sample_sheet.matching import match_sheet
lazy from qc.counts.checks import CountCheckInputs

_MAX_HOUSEKEEPER_CANDIDATES = 40


class MeasuredRun(msgspec.Struct, frozen=True, kw_only=True):
    """A run after QC and sample sheet matching, before any step is fitted."""

    checks: Checks
    annotations: dict[str, dict[str, str]]
    lots: Mapping[str, Lot]  # by sample; the codeset is empty unless the run joins several
    # By sample: the cartridges or plates that it was on, whose controls apply to it.
    batch_ids_by_sample: Mapping[str, tuple[str, ...]]
    state: NormalizationState | None
    plates: PlateAnalysis | None = None
    stability: tuple[GeneStability, ...] = ()
    warnings: list[str] = []
    unconfirmed_roles: Mapping[str, Reason] = {}  # by sample; `process_run` sets it


def measure_run(
    run: Run, assay: Assay, settings: Settings, assumed_blanks: Collection[str] = ()
) -> MeasuredRun:
    """Run the platform's QC on `run`, and match its samples to the sample sheet.

    The samples in `assumed_blanks` are checked as if they had the role `ntc`.
    """
    housekeeping = (settings.reference and settings.reference.housekeepers) or assay.housekeeping
    if isinstance(run, PlateRun):
        measured = _measure_plates(run, assay, settings, housekeeping, assumed_blanks)
    else:
        measured = _measure_counts(run, assay, settings, housekeeping, assumed_blanks)
    unknown_roles = describe_unknown_roles(measured.annotations, list_declared_roles(assay))
    return replace(measured, warnings=[*measured.warnings, *unknown_roles])


def find_housekeeper_candidates(state: NormalizationState) -> tuple[GeneStability, ...]:
    """Rank the most highly expressed, always detected genes by geNorm stability."""
    usable = np.flatnonzero(get_analyte_mask(state.probes) & ~state.undetected.any(axis=0))
    highest = usable[np.argsort(-state.log2[:, usable].mean(axis=0))[:_MAX_HOUSEKEEPER_CANDIDATES]]
    return _rank_gene_columns(state, np.isin(np.arange(len(state.probes.genes)), highest))


def _measure_counts(
    run: CountRun,
    assay: Assay,
    settings: Settings,
    housekeeping: tuple[str, ...],
    assumed_blanks: Collection[str],
) -> MeasuredRun:
    housekeepers = find_housekeeper_columns(run.probes, housekeeping)
    by_content = is_mirna_run(run) and not housekeeping
    rows, warnings = (
        match_sheet(settings.sheet, run.samples, settings.run) if settings.sheet else ({}, [])
    )
    annotations = _apply_default_lot(
        {s.name: rows.get(s.name, {}) for s in run.samples}, settings.lot
    )
    for sample in run.samples:
        if sample.lane and sample.lane.sample_id:
            annotations[sample.name]["rcc_id"] = sample.lane.sample_id
    mark_controls(assay, annotations)
    blanks = {name for name, row in annotations.items() if get_role(row) == BLANK}
    blanks.update(assumed_blanks)
    platform = PLATFORMS[assay.platform or ""]
    assert platform.check_counts, "resolve_assay accepts only a count platform for a CountRun"
    checks = platform.check_counts(
        run,
        CountCheckInputs(
            limits=assay.qc,
            overrides=settings.overrides,
            blanks=blanks,
            specimens=_get_specimen_keys(annotations),
            housekeepers=housekeepers,
            is_mirna=by_content,
            htg_profile=assay.profile,
        ),
    )
    verdicts = tuple(apply_overrides(verdict, settings.overrides) for verdict in checks.verdicts)
    # A blank has no RNA to normalize, whatever its status.
    passed = np.array(
        [v.status != "fail" and v.sample not in blanks for v in verdicts], dtype=np.bool_
    )
    state = (
        create_state_from_counts(run, passed, is_sequenced=platform.is_sequenced)
        if can_normalize(run)
        else None
    )
    return MeasuredRun(
        checks=replace(checks, verdicts=verdicts),
        annotations=annotations,
        lots={
            s.name: Lot(
                s.codeset, annotations[s.name].get("lot", ""), s.lane.plexset if s.lane else ""
            )
            for s in run.samples
        },
        batch_ids_by_sample={
            s.name: (f"{s.lane.scanner} {s.lane.cartridge} {s.date}" if s.lane else s.file.sha256,)
            for s in run.samples
        },
        state=state,
        stability=_rank_gene_columns(state, housekeepers) if state and not by_content else (),
        warnings=[*warnings, *_warn_of_unsupported_probes(run)],
    )


def _measure_plates(
    run: PlateRun,
    assay: Assay,
    settings: Settings,
    housekeeping: tuple[str, ...],
    assumed_blanks: Collection[str],
) -> MeasuredRun:
    rows, warnings = match_plate_sheet(run, assay.qpcr, settings.sheet, settings.run)
    rows = {
        name: {**row, "role": BLANK} if get_role(row) == BLANK else row
        for name, row in rows.items()
    }
    rows |= {name: {"role": BLANK} for name in assumed_blanks}
    plates = analyse_plates(
        add_melt_temperatures(run),
        assay.qpcr,
        limits=assay.qc,
        housekeeping=housekeeping,
        calibrator=assay.calibrator,
        annotations=rows,
        overrides=settings.overrides,
        frozen=_get_frozen_calibrators(run, settings.reference),
        calibrator_group=assay.calibrator_group,
        specimens=_get_specimen_keys(rows),
        needs_expression=bool(settings.signatures or settings.reference),
    )
    names = [verdict.sample for verdict in plates.checks.verdicts]
    annotations = _apply_default_lot(
        {name: plates.annotations.get(name, {}) for name in names}, settings.lot
    )
    mark_controls(assay, annotations)
    warnings += warn_of_untied_samples(plates.samples, annotations, assay.calibrator)
    return MeasuredRun(
        checks=plates.checks,
        annotations=annotations,
        lots={name: Lot("", row.get("lot", "")) for name, row in annotations.items()},
        batch_ids_by_sample={name: tuple(sample.plates) for name, sample in plates.samples.items()},
        state=create_state_from_log2(plates.expression) if plates.expression else None,
        plates=plates,
        stability=plates.stability,
        warnings=[*warnings, *plates.warnings],
    )


def _get_specimen_keys(rows: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {name: get_specimen_key(row) for name, row in rows.items() if "specimen" in row}


def _get_frozen_calibrators(
    run: PlateRun, reference: Reference | None
) -> dict[str, dict[str, float]] | None:
    """Return the reference's calibrator dCt, keyed by the target names that `run` uses."""
    if reference is None or not reference.calibrators:
        return None
    targets = derive_panel(run).genes
    target_by_reference_name = dict(
        zip(map_to_reference_gene_names(reference, targets), targets, strict=True)
    )
    return {
        name: {target_by_reference_name.get(target, target): dct for target, dct in dcts.items()}
        for name, dcts in reference.calibrators.items()
    }


def _apply_default_lot(
    rows: Mapping[str, Mapping[str, str]], lot: str
) -> dict[str, dict[str, str]]:
    return {sample: {"lot": lot, **row} if lot else dict(row) for sample, row in rows.items()}


def _rank_gene_columns(state: NormalizationState, columns: Mask) -> tuple[GeneStability, ...]:
    genes = [state.probes.genes[i] for i in np.flatnonzero(columns)]
    return rank_genes(genes, np.log2(np.maximum(select_columns(state.linear, columns), 1)))


def _warn_of_unsupported_probes(run: CountRun) -> list[str]:
    columns = np.flatnonzero(run.probes.get_kind_mask(ProbeKind.UNSUPPORTED))
    classes = Counter(run.probes.classes[i] for i in columns)
    listed = ", ".join(f"{name} ({count} probes)" for name, count in classes.items())
    if not listed:
        return []
    return [
        f"Not normalized: {listed}. assayproc has no method for copy-number, protein, SNV and "
        "miRGE probes, or for an unknown class; their counts are in raw.csv."
    ]
