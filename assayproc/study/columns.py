"""Reading of the sample sheet's columns as groups, identifiers and numbers."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from assayproc.signatures.clinical import parse_clinical_number
from assayproc.study.dataset import Exclusion, StudyDataset
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.names import normalize_name
from parsers.sample_sheet.reader import get_standard_key
from parsers.tabular.cells import normalize_header, to_snake_case
from parsers.tabular.layout import is_missing

# `none` and `-` are not among them: both name a group, as in untreated and ER-negative.
_MISSING_VALUES = frozenset({"na", "n/a", "#n/a", "nan", "<na>", "null", "unknown", "?"})


class Levels(msgspec.Struct, frozen=True):
    """A categorical column: its distinct values as first spelled, and each sample's index."""

    names: tuple[str, ...]
    indices: NDArray[np.intp]


def find_column(dataset: StudyDataset, name: str, option: str) -> str:
    """Return the key of the column `name`, which the user gave as `option`."""
    if not dataset.sheet.rows:
        raise InputError("has no rows", "Add a row for each sample", file=dataset.sheet.file)
    rows = (*dataset.sheet.rows, *dataset.rows.values())
    columns = dict.fromkeys(key for row in rows for key in row)
    if (key := to_snake_case(name)) in columns:
        return key
    # The sheet's reader renames such headers as `Lot number` and `Specimen ID`.
    for column in columns:
        if normalize_header(column) in (normalize_header(name), get_standard_key(name)):
            return column
    raise InputError(
        f"has no column {quote_cell(name)} with values, which {option} needs; its columns are "
        f"{format_truncated_list(columns, 30)}",
        "Add the column, or correct its name",
        file=dataset.sheet.file,
    )


def split_qualifier(text: str, qualifiers: Sequence[str]) -> tuple[str, str]:
    """Split `batch:category` into the column and one of `qualifiers`, which may be absent."""
    name, _, qualifier = text.rpartition(":")
    qualifier = qualifier.strip().casefold()
    return (name.strip(), qualifier) if name and qualifier in qualifiers else (text, "")


def get_value(dataset: StudyDataset, sample: str, column: str) -> str:
    """Return the sample's cell, or an empty string for a marker such as NA."""
    cell = dataset.rows[sample].get(column, "")
    is_empty = cell.casefold() in _MISSING_VALUES or (column == "patient" and is_missing(cell))
    return "" if is_empty else cell


def list_values(dataset: StudyDataset, column: str) -> list[str]:
    return [get_value(dataset, sample, column) for sample in dataset.matrix.samples]


def encode_levels(
    values: Sequence[str], normalize: Callable[[str], str] = normalize_name
) -> Levels:
    """Number the distinct `values` in order of first appearance."""
    levels: dict[str, tuple[int, str]] = {}
    indices = [levels.setdefault(normalize(value), (len(levels), value))[0] for value in values]
    return Levels(tuple(name for _, name in levels.values()), np.array(indices, np.intp))


def parse_numeric_cell(dataset: StudyDataset, sample: str, column: str) -> float:
    cell = get_value(dataset, sample, column)
    if (number := parse_clinical_number(cell)) is None:
        raise InputError(
            f"`{column}` of {sample} is {quote_cell(cell)}, which is not a plain number",
            "Write it without a unit or thousands separator, or empty the cell",
            file=dataset.sheet.file,
        )
    return number


def exclude_incomplete_samples(dataset: StudyDataset, columns: Sequence[str]) -> StudyDataset:
    """Exclude the samples that have no row in the sheet, or no value in one of `columns`."""
    exclusions = []
    for sample in dataset.matrix.samples:
        if missing := [column for column in columns if not get_value(dataset, sample, column)]:
            cause = "no row in the sheet" if sample in dataset.unlisted else f"no `{missing[0]}`"
            exclusions.append(Exclusion("sample", sample, cause))
    remaining = dataset.exclude_samples(exclusions)
    if not remaining.matrix.samples:
        causes = (remaining.describe_exclusions(), *dataset.warnings[:2])
        raise InputError(
            f"no sample can be analysed. {'. '.join(text.rstrip('.') for text in causes)}",
            "With a result directory, use the names of its qc.csv under `sample`, or give the "
            "instrument's files instead",
        )
    return remaining
