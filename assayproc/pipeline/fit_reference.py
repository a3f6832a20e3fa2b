"""Fitting of a reference on runs, and extension of one with new lots."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import structs

from assayproc.assay import Assay
from assayproc.normalize.scaling import Housekeeping
from assayproc.normalize.state import NormalizationState
from assayproc.normalize.steps import apply_steps
from assayproc.pipeline.assay_resolution import (
    get_steps_to_fit,
    require_reference_assay,
    resolve_assay,
)
from assayproc.pipeline.calls import select_on_scale
from assayproc.pipeline.fit_baselines import fit_patient_baselines, fit_qc_baselines
from assayproc.pipeline.grouping import check_plate_map, group_runs, tag_codeset
from assayproc.pipeline.measurement import MeasuredRun, measure_run
from assayproc.pipeline.process import list_sample_lots, process_run
from assayproc.pipeline.settings import Settings
from assayproc.reference.compatibility import find_matching_panel, require_panel
from assayproc.reference.fit_lots import fit_lots, get_specimen_key
from assayproc.reference.model import VERSION, FittedOn, Panel, Reference, derive_panel
from assayproc.timestamps import get_utc_timestamp
from assayproc.version import VERSION as PROGRAM
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, InputFile, PlateRun, Run
from parsers.core.names import find_duplicate_names
from parsers.core.source import get_base_name
from parsers.counts.merge import join_codesets
from parsers.sample_sheet.matching import match_sheet


def fit_reference_on_runs(runs: Sequence[Run], settings: Settings, base_lot: str = "") -> Reference:
    """Fit a new reference on `runs`, or extend `settings.reference` with their lots."""
    existing = settings.reference
    check_plate_map(runs, settings)
    groups = group_runs(runs, settings, join=False)
    platforms = {resolve_assay(group, settings).platform for group in groups}
    if len(platforms) != 1:
        raise InputError(
            f"a reference is for one platform, and these files are of {len(platforms)}",
            "Give it the files of one platform",
        )
    run, panels, notes = _select_bridgeable_runs(groups, settings, base_lot)
    assay = resolve_assay(run, settings)
    if existing:
        require_reference_assay(existing, run, assay)
    measured, state = _measure_passed_samples(run, assay, settings)
    failures = measured.checks.failures
    source = record_provenance("runs", run.files, state.samples, failures, settings)
    if existing:
        existing_panels = existing.panels
        reference = structs.replace(
            existing,
            fitted_on=(*existing.fitted_on, source),
            panels=(*existing_panels, *(panel for panel in panels if panel not in existing_panels)),
        )
    else:
        plates = measured.plates
        reference = Reference(
            version=VERSION,
            platform=assay.platform,
            scale="log2",
            fitted_on=(source,),
            assay=strip_file_references(assay),
            panels=panels,
            housekeepers=plates.reference_genes if plates else (),
            cq_method=plates.cq_method if plates else None,
            calibrators=plates.calibrators if plates else {},
        )
        if reference.calibrators:  # everything else is fitted on calibrated values
            measured, state = _measure_passed_samples(
                run, assay, structs.replace(settings, reference=reference)
            )
    frozen = existing is not None and not existing.is_from_matrix
    steps = existing.steps if existing and frozen else get_steps_to_fit(assay)
    normalized = apply_steps(state, steps, frozen=frozen)
    if not existing:
        genes = (step.genes for step in normalized.fitted if isinstance(step, Housekeeping))
        housekeepers = next(genes, reference.housekeepers)
        reference = structs.replace(reference, steps=normalized.fitted, housekeepers=housekeepers)
    lots = list_sample_lots(measured, state.samples, panels[0].name)
    reference = fit_lots(reference, normalized.state, lots, measured.annotations, base_lot)
    notes = list(dict.fromkeys((*reference.notes, *measured.warnings, *notes)))
    reference = structs.replace(reference, notes=tuple(notes))
    if existing:
        return reference
    result = process_run(run, structs.replace(settings, reference=reference))
    if result.log2 is None:
        raise result.problem or InputError("there is nothing to fit")
    log2 = select_on_scale(result.log2)
    reference = fit_patient_baselines(reference, log2, result.annotations, settings.signatures)
    return structs.replace(reference, baselines=fit_qc_baselines(result, log2))


def strip_file_references(assay: Assay) -> Assay:
    """Return `assay` without its plate map and signatures, which run only when named."""
    return structs.replace(assay, signatures=(), plate_map="")


def _measure_passed_samples(
    run: Run, assay: Assay, settings: Settings
) -> tuple[MeasuredRun, NormalizationState]:
    measured = measure_run(run, assay, settings)
    if measured.plates and measured.plates.problem:
        raise measured.plates.problem
    if measured.plates and not measured.plates.reference_genes:
        raise InputError(
            "no reference genes are named, and a reference is fitted on dCt",
            "Name them with --housekeeping A,B or in the assay",
        )
    if measured.state is None or not measured.state.samples:
        raise InputError(
            "no sample passed QC with probes that can be normalized, so there is nothing to fit",
            "Run `assayproc process` on these files to see why",
        )
    return measured, measured.state


def _select_bridgeable_runs(
    groups: Sequence[Run], settings: Settings, base_lot: str
) -> tuple[Run, tuple[Panel, ...], list[str]]:
    """Join the main panel with codesets that share specimens with it.

    Return the joined run, its panels, and notes on the excluded files.
    """
    existing = settings.reference
    panels = [(existing and find_matching_panel(existing, g)) or derive_panel(g) for g in groups]
    rows = [_match_sheet_rows(group, settings) for group in groups]
    base_lot_key = base_lot.casefold()

    def get_priority(i: int) -> tuple[bool, bool, int]:
        group, names = groups[i], {panels[i].name, *(row.get("lot", "") for row in rows[i])}
        size = len(group.samples if isinstance(group, CountRun) else group.wells)
        is_in_reference = existing is not None and panels[i] in existing.panels
        return (
            is_in_reference,
            bool(base_lot_key) and base_lot_key in map(str.casefold, names),
            size,
        )

    chosen = [max(range(len(groups)), key=get_priority)]
    main = groups[chosen[0]]
    specimens = [{get_specimen_key(row) for row in group_rows} - {""} for group_rows in rows]
    linked = specimens[chosen[0]] | set(existing.standards if existing else ())
    while newly_linked := [
        i for i in range(len(groups)) if i not in chosen and specimens[i] & linked
    ]:
        chosen += newly_linked
        linked.update(*(specimens[i] for i in newly_linked))
    if existing and not (
        isinstance(main, CountRun) and specimens[chosen[0]] & set(existing.standards)
    ):
        require_panel(existing, main)
    reason = (
        "their targets, reference genes or kind of Cq differ from the other plates'"
        if isinstance(main, PlateRun)
        else f"no `specimen` in the sample sheet bridges it to {panels[chosen[0]].name}"
    )
    notes = [
        f"Left out "
        f"{format_truncated_list((get_base_name(file.name) for file in groups[i].files), 3)}, "
        f"of the panel {panels[i].name}: {reason}."
        for i in range(len(groups))
        if i not in chosen
    ]
    if isinstance(main, PlateRun):
        return main, (panels[chosen[0]],), notes
    if duplicates := find_duplicate_names(panels[i].name for i in chosen):
        raise InputError(
            f"files that name the codeset {duplicates[0]} differ in their probes",
            "Leave out the files that were edited",
        )
    counts = [(g, panels[i].name) for i in chosen if isinstance(g := groups[i], CountRun)]
    joined = join_codesets(tag_codeset(group, name) for group, name in counts)
    return joined, tuple(panels[i] for i in chosen), [*joined.warnings, *notes]


def _match_sheet_rows(run: Run, settings: Settings) -> list[dict[str, str]]:
    if isinstance(run, PlateRun) or settings.sheet is None:
        return []
    return list(match_sheet(settings.sheet, run.samples)[0].values())


def record_provenance(
    kind: Literal["runs", "matrix"],
    files: Iterable[InputFile],
    samples: tuple[str, ...],
    excluded: Mapping[str, str],
    settings: Settings,
) -> FittedOn:
    sheet = [InputFile(settings.sheet.file, settings.sheet.sha256)] if settings.sheet else []
    return FittedOn(
        kind=kind,
        program=f"assayproc {PROGRAM}",
        time=get_utc_timestamp(),
        files=(*files, *sheet),
        samples=samples,
        left_out=excluded,
    )
