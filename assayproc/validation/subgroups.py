"""Resolve `--subgroup` specifications to named sets of samples."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from assayproc.signatures.clinical import (
    CellError,
    ClinicalValue,
    SampleSheetRow,
    format_clinical_value,
    list_enclosing_stages,
    normalize_yes_no,
    parse_clinical_cell,
    parse_clinical_number,
    to_clinical_number,
)
from assayproc.validation.outcomes import normalize_level, parse_column_values
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.tabular.cells import to_snake_case

MAX_SUBGROUPS = 20  # of one column

type SampleValues = Mapping[str, ClinicalValue]  # without blank cells


def get_subgroup_column(specification: str) -> str:
    """Return the column of COLUMN, COLUMN=A,B or COLUMN=LOW..HIGH."""
    column, separator, selection = map(str.strip, specification.partition("="))
    if not column or (separator and not selection.strip(",. ")):
        raise InputError(
            f"--subgroup {quote_cell(specification)} is not understood",
            "Write COLUMN, COLUMN=A,B or COLUMN=LOW..HIGH",
        )
    return column


def find_subgroups(
    rows: Mapping[str, SampleSheetRow], specifications: Iterable[str]
) -> dict[str, set[str]]:
    """Return the samples of each subgroup, by its name. A blank cell is in no subgroup."""
    subgroups = {}
    for specification in specifications:
        column, selection = get_subgroup_column(specification), specification.partition("=")[2]
        cells = zip(rows, parse_column_values(rows, column), strict=True)
        values = {sample: value for sample, value in cells if value is not None}
        name = f"{column}={selection.strip()}"
        if ".." in selection:
            subgroups[name] = _select_range(values, column, selection)
        elif selection:
            subgroups[name] = _select_levels(values, column, selection)
        else:
            levels = _group_by_level(values, column)
            if not 0 < len(levels) <= MAX_SUBGROUPS:
                raise InputError(
                    f"--subgroup {column} needs 1 to {MAX_SUBGROUPS} different values, and the "
                    f"eligible samples have {len(levels)}",
                    f"Select samples with {column}=A,B or {column}=LOW..HIGH",
                )
            subgroups |= {name + label: samples for label, samples in levels.values()}
    return subgroups


def _is_yes_no(values: SampleValues) -> bool:
    return all(normalize_yes_no(str(value)) for value in values.values())


def _normalize_value(value: ClinicalValue, *, is_yes_no: bool) -> str:
    """Return one spelling for `2` and `2.0` and, in a yes/no column, for `Yes` and `y`."""
    number = to_clinical_number(value)
    text = format_clinical_value(value).casefold() if number is None else f"{number:.15g}"
    return normalize_level(text) if is_yes_no else text


def _group_by_level(values: SampleValues, column: str) -> dict[str, tuple[str, set[str]]]:
    """Return each level's first spelling and samples, in order. Stage I includes IA and IB."""
    labels: dict[str, str] = {}
    samples, is_yes_no = defaultdict(set), _is_yes_no(values)
    for sample, value in values.items():
        text = format_clinical_value(value)
        for level in list_enclosing_stages(text) if to_snake_case(column) == "stage" else [text]:
            labels.setdefault(key := _normalize_value(level, is_yes_no=is_yes_no), level)
            samples[key].add(sample)
    order = sorted(labels, key=lambda key: (to_clinical_number(labels[key]) or 0, key))
    return {key: (labels[key], samples[key]) for key in order}


def _select_levels(values: SampleValues, column: str, selection: str) -> set[str]:
    levels, selected = _group_by_level(values, column), set()
    for text in filter(None, map(str.strip, selection.split(","))):
        try:
            value = parse_clinical_cell(to_snake_case(column), text) or text
        except CellError as error:
            raise InputError(str(error), location="--subgroup") from error
        if (key := _normalize_value(value, is_yes_no=_is_yes_no(values))) not in levels:
            raise InputError(
                f"no eligible sample has {column} {quote_cell(text)}; they have "
                f"{format_truncated_list(label for label, _ in levels.values()) or 'none'}",
                f"Name these values, or a range of numbers as {column}=LOW..HIGH",
                location="--subgroup",
            )
        selected |= levels[key][1]
    return selected


def _select_range(values: SampleValues, column: str, selection: str) -> set[str]:
    low_text, _, high_text = map(str.strip, selection.partition(".."))
    low = parse_clinical_number(low_text) if low_text else -math.inf
    high = parse_clinical_number(high_text) if high_text else math.inf
    if low is None or high is None or low > high or "..." in selection:
        raise InputError(
            f"--subgroup {column}={selection} is not a range of numbers",
            "Write LOW..HIGH, LOW.. or ..HIGH. Both ends are included",
        )
    selected = set()
    for sample, value in values.items():
        if (number := to_clinical_number(value)) is None:
            raise InputError(
                f"{column} {quote_cell(str(value))} is not a number, which a range needs",
                f"Correct the cell, or name values with --subgroup {column}=A,B",
                location=f"sample sheet, {sample}",
            )
        if low <= number <= high:
            selected.add(sample)
    return selected
