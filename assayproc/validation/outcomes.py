"""Parse observed outcomes from a sample sheet: classes, follow-up and treatment."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from assayproc.signatures.clinical import (
    CellError,
    ClinicalValue,
    SampleSheetRow,
    normalize_yes_no,
    parse_clinical_cell,
    parse_clinical_number,
    parse_row_value,
    parse_yes_no,
)
from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.model import Floats
from parsers.tabular.cells import normalize_header, to_snake_case
from parsers.tabular.numbers import infer_decimal_separator, parse_number

_EVENT_WORDS = {
    "dead": 1,
    "died": 1,
    "deceased": 1,
    "death": 1,
    "alive": 0,
    "living": 0,
    "censored": 0,
}
_TREATMENT_WORDS = {"treated": 1, "act": 1, "chemo": 1, "untreated": 0, "obs": 0, "observation": 0}


def parse_column_values(
    rows: Mapping[str, SampleSheetRow], column: str
) -> list[ClinicalValue | None]:
    """Parse `column` for each sample; None if blank. Raise InputError for an invalid cell."""
    values = []
    for sample, row in rows.items():
        try:
            values.append(parse_row_value(row, to_snake_case(column)))
        except CellError as error:
            raise InputError(str(error), location=f"sample sheet, {sample}") from error
    return values


def normalize_level(value: ClinicalValue) -> str:
    """Return a category's canonical spelling: `Yes`, `y` and `1` are equal, as are `A` and `a`."""
    return normalize_yes_no(str(value)) or str(value).casefold()


def parse_class_labels(
    rows: Mapping[str, SampleSheetRow], column: str, positive: str, negative: str = ""
) -> Floats:
    """Return 1 for the `positive` class, 0 for the `negative` class, and NaN for the rest.

    If `negative` is empty, every other non-blank value is negative.
    """

    def normalize_class(value: ClinicalValue | None) -> str | None:
        return None if value is None else normalize_level(value)

    try:
        classes = [
            normalize_class(parse_clinical_cell(to_snake_case(column), name))
            for name in (positive, negative)
        ]
    except CellError as error:
        raise InputError(str(error)) from error
    labels = {classes[1]: 0.0, classes[0]: 1.0, None: math.nan}
    default_label = math.nan if negative else 0.0
    return np.array(
        [
            labels.get(normalize_class(value), default_label)
            for value in parse_column_values(rows, column)
        ]
    )


def parse_follow_up(
    rows: Mapping[str, SampleSheetRow], time_column: str, event_column: str
) -> tuple[Floats, Floats]:
    """Return follow-up times and events (1 or 0). Both are NaN if either is blank or time is 0."""
    times = _parse_time_column(rows, time_column)
    events = parse_binary_column(rows, event_column, _EVENT_WORDS)
    unknown = ~(times > 0) | np.isnan(events)
    return np.where(unknown, np.nan, times), np.where(unknown, np.nan, events)


def parse_binary_column(
    rows: Mapping[str, SampleSheetRow], column: str, words: Mapping[str, int] = _TREATMENT_WORDS
) -> Floats:
    """Parse a yes/no column as 1 and 0, and NaN if blank. `words` are additional spellings."""

    def parse_flag(text: str) -> float | None:
        answer = parse_yes_no(text)
        # cBioPortal writes 1:DECEASED.
        return (
            words.get(normalize_header(text.rpartition(":")[2]))
            if answer is None
            else float(answer)
        )

    return _parse_numeric_column(rows, column, parse_flag, "1 or 0, or yes or no")


def _parse_time_column(rows: Mapping[str, SampleSheetRow], column: str) -> Floats:
    def parse_value(text: str) -> float | None:
        numeric_value = (
            parse_number(text, decimal_separator)
            if decimal_separator
            else parse_clinical_number(text)
        )
        return numeric_value if numeric_value is not None and numeric_value >= 0 else None

    # Follow-up in days reaches the thousands, so `1,234` alone could be either.
    decimal_separator = infer_decimal_separator(
        str(value) for value in parse_column_values(rows, column) if value is not None
    )
    accepted = "a number, 0 or more, with no thousands separator"
    return _parse_numeric_column(rows, column, parse_value, accepted)


def _parse_numeric_column(
    rows: Mapping[str, SampleSheetRow],
    column: str,
    parser: Callable[[str], float | None],
    accepted: str,
) -> Floats:
    numbers = []
    for sample, value in zip(rows, parse_column_values(rows, column), strict=True):
        numeric_value = math.nan if value is None else parser(str(value))
        if numeric_value is None:
            raise InputError(
                f"{column} {quote_cell(str(value))} is not understood",
                f"Write {accepted}, or leave it blank",
                location=f"sample sheet, {sample}",
            )
        numbers.append(numeric_value)
    return np.array(numbers, dtype=np.float64)
