"""Warnings on groups that are confounded with the cartridge, plate or lot."""

from collections.abc import Container

from assayproc.stats.association import BATCH_COLUMNS, Confounding, detect_confounding
from assayproc.study.columns import encode_levels, list_values
from assayproc.study.dataset import StudyDataset
from assayproc.study.design import ComparisonDesign
from parsers.core.message_format import format_truncated_list


def describe_group_confounding(
    dataset: StudyDataset, design: ComparisonDesign, model_columns: Container[str]
) -> list[str]:
    """Return a warning for each batch column outside the model that predicts a group."""
    warnings = []
    baseline, *groups = design.groups.names
    specimens, group_indices = design.specimen_indices.tolist(), design.groups.indices.tolist()
    sheet_columns = set[str]().union(*dataset.rows.values())
    for column in BATCH_COLUMNS:
        if column in model_columns or column not in sheet_columns:
            continue
        batches = encode_levels(list_values(dataset, column))
        observations = [
            (specimen, batches.names[batch], group_indices[specimen])
            for specimen, batch in zip(specimens, batches.indices.tolist(), strict=True)
            if batches.names[batch]
        ]
        for index, group in enumerate(groups, 1):
            if confounding := detect_confounding(
                row for row in observations if row[2] in (0, index)
            ):
                warnings.append(
                    f"{group} against {baseline} is {_describe_confounding(confounding, column)}"
                )
    return warnings


def _describe_confounding(confounding: Confounding, column: str) -> str:
    if not (shared := confounding.mixed_batches):
        return (
            f"completely confounded with `{column}`: no {column} has both groups. "
            f"Any difference may come from the {column}; run both groups together."
        )
    return (
        f"confounded with `{column}` (Cramér's V {confounding.cramers_v:.2f}): the groups share "
        f"{len(shared)} of {confounding.batch_count} ({format_truncated_list(shared)}). "
        f"To adjust for it, add --covariate {column}:category."
    )
