"""Fitting of a reference on a matrix, and extension of one with new lots."""

from collections.abc import Iterable, Mapping
from copy import replace

from msgspec import structs

from assayproc.assay import Assay, get_assay_steps, load_default_assay
from assayproc.normalize.scaling import Housekeeping
from assayproc.normalize.steps import apply_steps
from assayproc.pipeline.calls import select_on_scale
from assayproc.pipeline.fit_baselines import fit_patient_baselines
from assayproc.pipeline.fit_reference import record_provenance, strip_file_references
from assayproc.pipeline.matrix_input import (
    annotate_samples,
    create_matrix_state,
    get_matrix_assay,
    get_matrix_lots,
    get_matrix_steps,
    prepare_matrix,
    require_compatible_matrix,
    to_input_matrix,
)
from assayproc.pipeline.result_directory import InputMatrix
from assayproc.pipeline.settings import Settings
from assayproc.reference.fit_cohorts import fit_cohorts
from assayproc.reference.fit_lots import fit_lots
from assayproc.reference.model import VERSION, Reference, create_panel
from assayproc.signatures.model import Signature
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, Matrix


def fit_reference_on_matrix(
    matrix: Matrix, file: InputFile, settings: Settings, base_lot: str = ""
) -> Reference:
    """Fit a new reference on `matrix`, or extend `settings.reference` with its lots."""
    matrix = to_input_matrix(matrix)
    reference, annotations = _fit_matrix_scale(matrix, file, settings, base_lot)
    if settings.reference:
        return reference
    prepared = prepare_matrix(matrix, structs.replace(settings, reference=reference), annotations)
    return fit_patient_baselines(
        reference, select_on_scale(prepared), annotations, settings.signatures
    )


def fit_cohort_reference(
    matrix: Matrix, settings: Settings, signatures: Iterable[Signature]
) -> tuple[Reference, list[str]]:
    """Fit a reference that z-scores `signatures` within `matrix`. Also return the cohorts' notes.

    It has no per-gene baselines, so no sample is judged by its distance from the others.
    """
    matrix = to_input_matrix(replace(matrix, platform=None))
    reference, annotations = _fit_matrix_scale(matrix, InputFile("", ""), settings, "")
    prepared = prepare_matrix(matrix, structs.replace(settings, reference=reference), annotations)
    cohorts, notes = fit_cohorts(
        select_on_scale(prepared),
        signatures,
        annotations,
        reference.assay.genes,
        with_catalog=False,
    )
    return structs.replace(reference, cohorts=cohorts), notes


def _fit_matrix_scale(
    matrix: InputMatrix, file: InputFile, settings: Settings, base_lot: str
) -> tuple[Reference, dict[str, dict[str, str]]]:
    """Fit the normalization steps and lot bridges. Also return each sample's sheet row."""
    existing, assay = settings.reference, get_matrix_assay(settings)
    annotations, warnings = annotate_samples(matrix, settings)
    source = record_provenance("matrix", [file], matrix.samples, {}, settings)
    state = create_matrix_state(matrix, existing)
    if existing:
        if not existing.is_from_matrix or existing.scale != matrix.scale:
            kind = f"a {existing.scale} matrix" if existing.is_from_matrix else "instrument files"
            raise InputError(f"the reference was fitted on {kind}", "Extend it with the same")
        require_compatible_matrix(existing, matrix, settings)
        normalized = apply_steps(state, existing.steps, frozen=True)
        reference = structs.replace(
            existing,
            fitted_on=(*existing.fitted_on, source),
            notes=tuple(dict.fromkeys((*existing.notes, *warnings))),
        )
    else:
        assay = _resolve_matrix_assay(matrix, assay, settings)
        normalized = apply_steps(state, get_matrix_steps(assay), frozen=False)
        platform = assay.platform
        if platform and (warning := _describe_prior_correction(matrix, annotations)):
            platform = None
            warnings.append(warning)
        reference = Reference(
            version=VERSION,
            platform=platform,
            scale=matrix.scale,
            notes=tuple(warnings),
            housekeepers=assay.housekeeping,
            fitted_on=(source,),
            assay=strip_file_references(assay),
            steps=normalized.fitted,
            panels=(create_panel("", matrix.genes),),
        )
    lots = [
        structs.replace(lot, codeset=reference.panels[0].name)
        for lot in get_matrix_lots(
            matrix, {s: row.get("lot", "") for s, row in annotations.items()}
        )
    ]
    return fit_lots(reference, normalized.state, lots, annotations, base_lot), annotations


def _describe_prior_correction(
    matrix: InputMatrix, annotations: Mapping[str, Mapping[str, str]]
) -> str:
    """Explain why a reference of `matrix` cannot serve instrument files. Empty if it can."""
    if any(sample.bridge or run.is_calibrated for run, sample in matrix.metadata.values()):
        return (
            "The matrix was corrected between lots or plates, which this reference cannot "
            "repeat: it serves such matrices, and no instrument files."
        )
    lots = {row["lot"].casefold() for row in annotations.values() if "lot" in row}
    if len(lots) > 1 and len(matrix.metadata) < len(matrix.samples):
        return (
            "The matrix has several lots and no manifest.json, so it may be corrected between them "
            "already: this reference serves no instrument files. For those, fit it on the "
            "instrument files, or on the matrix in its result directory."
        )
    return ""


def _resolve_matrix_assay(matrix: InputMatrix, assay: Assay, settings: Settings) -> Assay:
    """Resolve the assay of `matrix`. If it has a platform, it is that assay's output."""
    platform = matrix.platform or assay.platform
    if assay.platform not in (None, platform):
        raise InputError(
            f"the assay {assay.name} is for {assay.platform}, not {platform}",
            "Give only one of them",
        )
    housekeeping = settings.housekeeping or assay.housekeeping
    if platform is None:
        if housekeeping and not any(isinstance(s, Housekeeping) for s in assay.steps or ()):
            raise InputError(
                "housekeepers are named, but no step would scale the matrix by them",
                'Give an assay with a [[steps]] entry step = "housekeeping"; or, if the matrix is '
                "an expression.csv that has had it, give --platform",
            )
        return structs.replace(assay, housekeeping=housekeeping)
    source_assays = (
        run.assay for run, _ in matrix.metadata.values() if run.assay.platform == platform
    )
    assay = settings.assay or next(source_assays, load_default_assay(platform))
    housekeeping = housekeeping or assay.housekeeping
    steps = get_assay_steps(assay, platform)
    if unfitted_steps := [step.name for step in steps if step.requires_fit]:
        raise InputError(
            f"the assay's {format_truncated_list(unfitted_steps)} cannot be fitted on a matrix "
            f"that has already had it",
            "Fit the reference on the instrument's files",
        )
    return structs.replace(assay, platform=platform, steps=steps, housekeeping=housekeeping)
