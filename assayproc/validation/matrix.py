"""Score a matrix, or a sample sheet alone, and validate the scores."""

from copy import replace

import numpy as np
from msgspec import structs

from assayproc.pipeline.matrix_input import annotate_samples, get_matrix_assay, score_matrix
from assayproc.pipeline.settings import Settings
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.model import Linear, Population, Signature
from assayproc.signatures.training_record import describe_training_overlap, find_training_samples
from assayproc.validation.dataset import ValidationOptions
from assayproc.validation.model import Validation
from assayproc.validation.validate import validate_scores
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, Matrix
lazy from assayproc.pipeline.fit_matrix_reference import fit_cohort_reference


def build_matrix_from_sheet(settings: Settings) -> Matrix:
    """Return a matrix of the sheet's samples and no genes, for models that need none."""
    if gene_signatures := [signature.name for signature in settings.signatures if signature.genes]:
        raise InputError(
            f"{format_truncated_list(gene_signatures)} needs gene expression",
            "Give a matrix and its scale",
        )
    rows = settings.sheet.rows if settings.sheet else ()
    samples = tuple(dict.fromkeys(row.get("sample", "") for row in rows))
    if not samples or "" in samples:
        raise InputError(
            "without a matrix, every row of the sample sheet needs a name under `sample`",
            file=settings.sheet.file if settings.sheet else "",
        )
    return Matrix(samples=samples, genes=(), values=np.empty((len(samples), 0)), scale="log2")


def validate_matrix(
    matrix: Matrix, settings: Settings, options: ValidationOptions, file: InputFile | None = None
) -> Validation:
    """Score `matrix` and evaluate the scores against the outcomes in the sample sheet.

    Without a reference, z-scores are computed within this cohort, as in the papers.
    """
    annotations, warnings = annotate_samples(matrix, settings)
    if options.any_population:
        settings = structs.replace(
            settings, signatures=tuple(map(_remove_population_restrictions, settings.signatures))
        )
        warnings.append("Samples outside each signature's population were scored and called too.")
    parts = (part for signature in settings.signatures for part in signature.parts)
    z_scored_parts = {part.name: part for part in parts if part.needs_reference}
    if z_scored_parts and not settings.reference:
        reference, notes = fit_cohort_reference(matrix, settings, z_scored_parts.values())
        settings = structs.replace(settings, reference=reference)
        warnings += notes
        warnings.append(
            f"With no reference, the genes of {format_truncated_list(z_scored_parts)} were "
            f"z-scored within this cohort: "
            "these scores hold for its statistics, and for no single patient."
        )
    scores = score_matrix(matrix, settings, annotations)
    sheet = InputFile(settings.sheet.file, settings.sheet.sha256) if settings.sheet else None
    gene_map = get_matrix_assay(settings).genes
    expression = ExpressionReader(matrix, gene_map)
    in_sample_names = set()
    for signature in settings.signatures:
        if count := len(find_training_samples(signature, matrix, annotations, gene_map)):
            warnings.append(describe_training_overlap(signature, count, len(matrix.samples)))
            in_sample_names.add(signature.name)
    validation = validate_scores(
        scores, settings.signatures, annotations, options, expression, in_sample_names
    )
    return replace(
        validation,
        files=tuple(filter(None, (file, sheet, *settings.files.values()))),
        warnings=tuple(warnings),
    )


def _remove_population_restrictions(signature: Signature) -> Signature:
    model = signature.model
    if isinstance(model, Linear):
        indices = (
            structs.replace(
                index, signature=_remove_population_restrictions(index.loaded_signature)
            )
            for index in model.indices
        )
        model = structs.replace(model, indices=tuple(indices))
    return structs.replace(signature, model=model, population=Population())
