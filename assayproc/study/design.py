"""The design matrix of a comparison, with one row per specimen."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from assayproc.study.columns import Levels, encode_levels, list_values, parse_numeric_cell
from assayproc.study.dataset import StudyDataset
from parsers.core.errors import InputError
from parsers.core.message_format import format_count, format_truncated_list, quote_cell
from parsers.core.model import Floats, Mask
from parsers.core.names import normalize_name
from parsers.tabular.layout import is_mostly_numeric

NUMERIC, CATEGORY = "numeric", "category"
# The columns whose meaning the sample sheet's format defines.
_KIND_BY_COLUMN = {
    **dict.fromkeys(("age", "tumor_percent", "input_ng"), NUMERIC),
    **dict.fromkeys(("patient", "lot", "cartridge", "plate", "run"), CATEGORY),
}
_RANK_TOLERANCE = 1e-7
MAX_LEVELS = 2000  # of one column: the fit's time grows with the cube of the model's terms


class ComparisonDesign(msgspec.Struct, frozen=True, kw_only=True):
    specimens: tuple[str, ...]  # their names in the report
    specimen_indices: NDArray[np.intp]  # by sample
    groups: Levels  # by specimen; the baseline is the first
    matrix: Floats  # intercept, covariates, and last each group but the baseline
    covariates: tuple[str, ...]  # how each was read
    warnings: tuple[str, ...]


def build_design(
    dataset: StudyDataset, group: str, baseline: str, covariates: Sequence[tuple[str, str]]
) -> ComparisonDesign:
    """Build the model. Each of `covariates` is a column and its kind, which may be empty."""
    samples = dataset.matrix.samples
    specimen_names = list_values(dataset, "specimen")
    indices = encode_levels(
        [f"specimen {name}" if name else str(row) for row, name in enumerate(specimen_names)]
    ).indices
    _, first_rows, sizes = np.unique(indices, return_index=True, return_counts=True)
    groups, warnings = _read_groups(dataset, group, baseline)

    def list_conflicts(values: NDArray[np.intp] | Floats) -> str:
        rows = np.flatnonzero(values != values[first_rows][indices])
        return format_truncated_list(dict.fromkeys(specimen_names[row] for row in rows))

    if conflicts := list_conflicts(groups.indices):
        raise InputError(
            f"the technical replicates of specimen {conflicts} differ in `{group}`",
            "Correct the sheet. If they are different samples of one source, give each its own "
            "`specimen`, name the source under `patient`, and add --pairs patient",
            file=dataset.sheet.file,
        )
    specimen_groups = Levels(groups.names, groups.indices[first_rows])
    _require_replicated_groups(dataset, group, specimen_groups)
    terms, descriptions = {}, []
    for column, kind in covariates:
        levels = encode_levels(list_values(dataset, column))
        if _choose_kind(column, kind, levels) == NUMERIC:
            numbers = np.array([parse_numeric_cell(dataset, sample, column) for sample in samples])
            term = ((numbers - numbers[0]) / (np.ptp(numbers) or 1))[:, None]
            descriptions.append(f"{column} (numeric)")
        else:
            term = _encode_indicators(levels, column)
            descriptions.append(f"{column} ({format_count(len(levels.names), 'level')})")
        # The mean of replicates on two cartridges has half of each cartridge's effect.
        terms[column] = average_replicates(term, indices)
        if conflicts := list_conflicts(levels.indices):
            warnings.append(
                f"The replicates of specimen {conflicts} differ in `{column}`, so each specimen "
                "is adjusted for the mean effect of its replicates' values."
            )
    matrix, redundant = _assemble_matrix(terms, specimen_groups, group)
    warnings += [
        f"`{column}` is constant or follows from the other covariates, so it adjusts nothing."
        for column in redundant
    ]
    if "patient" not in terms:
        patients = list_values(dataset, "patient")
        counts = Counter(normalize_name(patients[row]) for row in first_rows if patients[row])
        if repeated := sum(count > 1 for count in counts.values()):
            warnings.append(
                f"{format_count(repeated, 'patient')} gave several specimens, which are treated "
                "as independent. If a patient's specimens are in different groups, add --pairs "
                "patient. To average those of one group, give them the same `specimen`."
            )
    return ComparisonDesign(
        specimens=tuple(
            specimen_names[row]
            if size > 1
            else dataset.rows[samples[row]].get("name") or specimen_names[row] or samples[row]
            for row, size in zip(first_rows, sizes, strict=True)
        ),
        specimen_indices=indices,
        groups=specimen_groups,
        matrix=matrix,
        covariates=tuple(descriptions),
        warnings=tuple(warnings),
    )


def average_replicates(values: Floats | Mask, indices: NDArray[np.intp]) -> Floats:
    """Return the mean of the rows that share an index, skipping NaN.

    The indices must be numbered in order of first appearance.
    """
    if len(indices) == indices.max() + 1:
        return np.asarray(values, float)
    order = np.argsort(indices, stable=True)
    starts = np.flatnonzero(np.diff(indices[order], prepend=-1))
    is_measured = ~np.isnan(values[order])
    sums = np.add.reduceat(np.where(is_measured, values[order], 0), starts)
    counts = np.add.reduceat(is_measured.astype(float), starts)
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _normalize_group(value: str) -> str:
    return "".join(value.casefold().split())


def _read_groups(dataset: StudyDataset, column: str, baseline: str) -> tuple[Levels, list[str]]:
    values = list_values(dataset, column)
    spellings = defaultdict(list)
    for value, _ in Counter(values).most_common():
        spellings[_normalize_group(value)].append(value)
    names = sorted(group_spellings[0] for group_spellings in spellings.values())
    baseline_key = _normalize_group(baseline)
    if baseline_key not in spellings or len(names) < 2:
        listed = format_truncated_list(map(quote_cell, names), 12)
        is_absent = baseline_key not in spellings
        problem = f"is {quote_cell(baseline)}" if is_absent else "is in a second group"
        raise InputError(
            f"no usable sample {problem}: `{column}` has {listed}. "
            f"{dataset.describe_exclusions()}".strip(),
            "Give one of these as --baseline" if is_absent else "Check --group and the sheet",
            file=dataset.sheet.file,
        )
    names.sort(key=lambda name: _normalize_group(name) != baseline_key)
    indices = encode_levels([*names, *values], _normalize_group).indices[len(names) :]
    warnings = [
        f"In `{column}`, {format_truncated_list(map(quote_cell, texts))} are read as one group."
        for texts in spellings.values()
        if len(texts) > 1
    ]
    return Levels(tuple(names), indices), warnings


def _require_replicated_groups(dataset: StudyDataset, column: str, groups: Levels) -> None:
    sizes = zip(groups.names, np.bincount(groups.indices), strict=True)
    if single := [quote_cell(name) for name, size in sizes if size < 2]:
        raise InputError(
            f"in `{column}`, the group {format_truncated_list(single)} has only one specimen, "
            "which shows no variation; technical replicates count once. "
            f"{dataset.describe_exclusions()}".strip(),
            "Add specimens, correct the spelling, or empty its cell to leave it out",
            file=dataset.sheet.file,
        )


def _choose_kind(column: str, kind: str, levels: Levels) -> str:
    if kind := kind or _KIND_BY_COLUMN.get(column, ""):
        return kind
    # With two values, both readings give the same model.
    if len(levels.names) > 2 and is_mostly_numeric(levels.names):
        raise InputError(
            f"the covariate `{column}` holds numbers ({format_truncated_list(levels.names, 4)}), "
            "which may be quantities or labels",
            f"Write --covariate {column}:{NUMERIC} for a quantity such as a dose, or "
            f"--covariate {column}:{CATEGORY} for labels such as batch or patient numbers",
        )
    return CATEGORY


def _encode_indicators(levels: Levels, column: str) -> Floats:
    if len(levels.names) > MAX_LEVELS:
        raise InputError(
            f"`{column}` has {len(levels.names):,} different values, and the limit is "
            f"{MAX_LEVELS:,}",
            "Leave the column out of the model, or compare fewer specimens",
        )
    return np.equal.outer(levels.indices, np.arange(1, len(levels.names))).astype(float)


def _assemble_matrix(
    terms: dict[str, Floats], groups: Levels, group_column: str
) -> tuple[Floats, list[str]]:
    """Return a design of full rank, and the covariates that add nothing to it."""
    specimen_count = len(groups.indices)
    basis = np.full((specimen_count, 1), specimen_count**-0.5)
    indicators, redundant = _encode_indicators(groups, group_column), []
    for column, term in terms.items():
        added = _find_new_directions(basis, term)
        basis = np.hstack([basis, added])
        redundant += [] if added.size else [column]
        if _find_new_directions(basis, indicators).shape[1] < indicators.shape[1]:
            earlier = " and the covariates before it" if column != next(iter(terms)) else ""
            raise InputError(
                f"the effect of `{group_column}` cannot be estimated, as a group is completely "
                f"confounded with `{column}`{earlier}",
                f"Leave out `{column}`, or add specimens so that the groups share its values",
            )
    matrix = np.hstack([basis, indicators])
    if matrix.shape[1] >= specimen_count:
        raise InputError(
            f"the model has {matrix.shape[1]} terms for {specimen_count} specimens, which leaves "
            "nothing to estimate the variance from",
            "Leave out a covariate, or add specimens",
        )
    return matrix, redundant


def _find_new_directions(basis: Floats, columns: Floats) -> Floats:
    """Return an orthonormal basis of the part of `columns` that is orthogonal to `basis`."""
    remainder = columns - basis @ (basis.T @ columns)
    directions, lengths, _ = np.linalg.svd(remainder, full_matrices=False)
    return np.asarray(directions[:, lengths > _RANK_TOLERANCE])
