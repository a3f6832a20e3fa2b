"""The factors of a precision study, and whether each is nested or crossed."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from assayproc.study.columns import encode_levels, find_column, list_values, split_qualifier
from assayproc.study.dataset import StudyDataset
from assayproc.study.precision_model import REPEATABILITY, TOTAL
from parsers.core.errors import InputError
from parsers.core.message_format import format_count

NESTED, CROSSED = "nested", "crossed"
MAX_FACTORS = 6
# Operator A is one person on every day. Run 1 is another run on every day.
_CROSSED_COLUMNS = ("site", "instrument", "operator", "lot")
_RUN_COLUMNS = ("run", "cartridge", "plate")
_NESTED_COLUMNS = ("day", *_RUN_COLUMNS)


class StudyFactors(msgspec.Struct, frozen=True):
    names: tuple[str, ...]
    levels: NDArray[np.intp]  # samples x factors; a nested factor's are unique across its parents
    descriptions: tuple[str, ...]  # how each was read


def resolve_factors(dataset: StudyDataset, texts: Sequence[str]) -> dict[str, str]:
    """Return each factor's column and declared relation. The default is the standard columns."""
    if not texts:
        varied = [
            column
            for column in (*_CROSSED_COLUMNS, *_NESTED_COLUMNS)
            if len(encode_levels(list(filter(None, list_values(dataset, column)))).names) > 1
        ]
        finer_columns = [column for column in varied if column in _RUN_COLUMNS][1:]
        return {column: "" for column in varied if column not in finer_columns}
    relations = {
        find_column(dataset, name, "--factors"): relation
        for name, relation in (split_qualifier(text, (NESTED, CROSSED)) for text in texts)
    }
    if reserved := relations.keys() & {"specimen", "sample", REPEATABILITY, TOTAL}:
        raise InputError(
            f"`{min(reserved)}` cannot be a factor",
            "Name what differs between a specimen's replicates, as in --factors day,run",
        )
    if len(relations) > MAX_FACTORS:
        raise InputError(f"--factors has {len(relations)} factors", f"Give at most {MAX_FACTORS}")
    # A run lies within a day, in whichever order they were given.
    columns = list(relations)
    if "day" in columns:
        early = [c for c in columns[: columns.index("day")] if c in _RUN_COLUMNS]
        columns = [c for c in columns if c not in early]
        columns[columns.index("day") + 1 : columns.index("day") + 1] = early
    return {column: relations[column] for column in columns}


def encode_factors(dataset: StudyDataset, relations: dict[str, str]) -> StudyFactors:
    """Number each factor's levels. A nested factor is nested in all factors before it."""
    levels = np.zeros((len(dataset.matrix.samples), 0), np.intp)
    descriptions = []
    for index, (column, declared) in enumerate(relations.items()):
        labels = encode_levels(list_values(dataset, column)).indices
        nested = np.unique(np.column_stack([levels, labels]), axis=0, return_inverse=True)[1]
        parents = " and ".join(list(relations)[:index])
        if nested.max() == labels.max():  # no label recurs, so both readings are the same
            reading = f", nested in {parents}" if parents else ""
        elif _choose_relation(column, declared, parents) == NESTED:
            labels = nested
            reading = (
                f", nested in {parents}: a {column} of the same name in another {parents} is "
                f"another {column}. If it is the same, write {column}:{CROSSED}"
            )
        else:
            reading = (
                f", crossed with {parents}: a name means the same {column} throughout. If it does "
                f"not, write {column}:{NESTED}"
            )
        levels = np.column_stack([levels, labels])
        descriptions.append(f"{column}: {format_count(int(labels.max()) + 1, 'level')}{reading}")
    return StudyFactors(tuple(relations), levels, tuple(descriptions))


def _choose_relation(column: str, declared: str, parents: str) -> str:
    if declared:
        return declared
    if column in (*_CROSSED_COLUMNS, *_NESTED_COLUMNS):
        return CROSSED if column in _CROSSED_COLUMNS else NESTED
    raise InputError(
        f"the values of `{column}` recur in more than one {parents}, which has two readings",
        f"In --factors, write {column}:{CROSSED} if a value means the same {column} throughout, "
        f"or {column}:{NESTED} if the numbering restarts in each {parents}",
    )
