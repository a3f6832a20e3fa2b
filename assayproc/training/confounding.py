"""Warnings on a training outcome that is associated with how the samples were batched."""

from assayproc.stats.association import BATCH_COLUMNS, detect_confounding
from assayproc.training.dataset import TrainingSet


def describe_confounding(study: TrainingSet) -> list[str]:
    """Return a warning for each batch column of the sheet that is associated with the outcome."""
    warnings = []
    for column in BATCH_COLUMNS:
        if confounding := detect_confounding(
            (patient, row[column].casefold(), outcome)
            for patient, row, outcome in zip(study.patients, study.rows, study.outcome, strict=True)
            if row.get(column)
        ):
            warnings.append(
                f"The outcome is confounded with the sheet's `{column}` (Cramér's V "
                f"{confounding.cramers_v:.2f}, P {confounding.p_value:.1g}). The signature may "
                f"have learned the {column}, and cross-validation cannot show that: train on "
                f"samples whose outcomes are mixed within each {column}."
            )
    return warnings
