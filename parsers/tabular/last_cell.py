"""Detection of a text file that may be truncated inside its last cell.

Many complete files lack a final line break, so the last cell is compared with its column: it is
ambiguous if more characters would give it the form of another cell.
"""

import re
from collections.abc import Iterable, Sequence

from parsers.core.errors import IncompleteFileError
from parsers.core.message_format import quote_cell
from parsers.core.source import Source
from parsers.tabular.cells import CellRows

_DECIMAL_NUMBER = re.compile(r"-?\d*[.,](\d+)")
_NUMBER_PREFIX = re.compile(r"-?\d*(?:[.,](\d*))?")
_EXPONENT = re.compile(r"\d[eE][-+]\d\d+$")
_SUFFICIENT_DECIMALS = 3  # lost digits then change a value by less than 0.001
_MASKED_DIGITS = str.maketrans("123456789", "0" * 9)


def may_be_truncated(cell: str, other_cells: Iterable[str]) -> bool:
    """Return whether `cell` may be the start of a longer value like those in `other_cells`."""
    cell, others = cell.strip(), list(filter(None, map(str.strip, other_cells)))
    if number := _NUMBER_PREFIX.fullmatch(cell):
        if any(map(_EXPONENT.search, others)):
            return True
        if decimals := {len(match[1]) for match in map(_DECIMAL_NUMBER.fullmatch, others) if match}:
            is_fixed = len(decimals) == 1 and len(others) > 1
            required = max(decimals) if is_fixed else min(max(decimals), _SUFFICIENT_DECIMALS)
            return len(number[1] or "") < required
    elif cell[-1].isdigit() and cell in others and len(set(others)) == len(others) > 2:
        return True  # `P1` below `P1` to `P9`
    form = cell.translate(_MASKED_DIGITS)
    return any(
        len(other) > len(cell) and other.translate(_MASKED_DIGITS).startswith(form)
        for other in others
    )


def check_last_row(source: Source, rows: CellRows) -> None:
    """Raise IncompleteFileError if the last of `rows`, which end `source`, may be truncated."""
    if not source.may_end_within_cell or len(rows) < 2 or not rows[-1]:
        return
    *previous_rows, last_row = rows
    if _is_short_row(last_row, previous_rows) or may_be_truncated(
        last_row[-1], (row[len(last_row) - 1] for row in previous_rows if len(row) >= len(last_row))
    ):
        raise make_last_cell_error(last_row[-1], source.name)


def make_last_cell_error(cell: str, file: str = "") -> IncompleteFileError:
    return IncompleteFileError(
        f"ends in {quote_cell(cell)} with no line break, so that value may be truncated",
        "Copy or export the file again. If the value is complete, add a line break after it",
        file=file,
    )


def _is_short_row(row: Sequence[str], previous_rows: CellRows) -> bool:
    is_note = len(row) == 1 and " " in row[0].strip()
    return not is_note and len(row) < min(map(len, filter(None, previous_rows)), default=0)
