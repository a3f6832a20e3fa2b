"""Parsing and validation of raw counts from any format. Errors do not name the file."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.model import Floats
from parsers.counts.probes import is_control_class
from parsers.tabular.gene_dates import is_date_name
from parsers.tabular.numbers import (
    DecimalSeparator,
    choose_decimal_separator,
    infer_decimal_separator,
    parse_number,
)

MAX_COUNT = 10**12  # far above any sequencer's run, and sums stay exact
_PRECHECK_CELL_COUNT = 50_000
_THOUSANDS_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+")


class NotRawCountsError(InputError):
    """Most values have decimals, so the table was normalized."""


def _parse_digit_list(data: bytes, expected_count: int) -> Floats | None:
    """Parse `data` such as `12,0,345`; return None unless it is `expected_count` integers."""
    if data.translate(None, b"0123456789") != b"," * (expected_count - 1):
        return None
    is_comma = np.frombuffer(b",%b," % data, np.uint8) == ord(",")
    if (is_comma[1:] & is_comma[:-1]).any():  # an empty cell; `in` is slower among so many commas
        return None
    counts = np.fromstring(data, dtype=np.int64, sep=",")  # overflow saturates at the int64 maximum
    return counts.astype(np.float64) if counts.max() <= MAX_COUNT else None


def parse_counts(
    row_count: int,
    get_cells: Callable[[int], Sequence[str]],
    format_location: Callable[[int, int], str],
) -> Floats:
    """Parse `row_count` rows of equal length into an array of non-negative whole numbers.

    `get_cells` returns a row's cells. `format_location` describes a row and column for
    errors.
    """
    _reject_normalized_table(row_count, get_cells, format_location)
    # A row at a time: a second copy of millions of cells costs more than reading them.
    text = ",".join(",".join(get_cells(row)) for row in range(row_count))
    counts = _parse_digit_list(text.encode(errors="replace"), row_count * len(get_cells(0)))
    if counts is not None:
        return counts.reshape(row_count, -1)

    rows = [get_cells(row) for row in range(row_count)]
    distinct = dict.fromkeys(cell for row in rows for cell in row)
    decimal_separator = infer_count_decimal_separator([cell.strip() for cell in distinct])
    number_by_cell = {
        cell: parse_number(cell, decimal_separator or choose_decimal_separator([cell]))
        for cell in distinct
    }
    counts = np.array([[number_by_cell[cell] for cell in row] for row in rows], dtype=np.float64)
    fractions = counts % 1 > 0
    if decimal_separator is None and fractions.sum() <= _get_fraction_limit(counts):
        grouped = [
            [bool(_THOUSANDS_GROUPED.fullmatch(cell.strip())) for cell in row] for row in rows
        ]
        row, column = np.argwhere(grouped)[0].tolist()
        raise InputError(
            f"the count {quote_cell(rows[row][column])} could have decimals or a thousands "
            f"separator",
            "Save the counts as plain whole numbers",
            location=format_location(row, column),
        )
    is_invalid = fractions | ~((counts >= 0) & (counts <= MAX_COUNT))
    if not is_invalid.any():
        return counts + 0.0  # -0 is 0
    if fractions.sum() > _get_fraction_limit(counts):
        row, column = np.argwhere(fractions)[0].tolist()
        raise NotRawCountsError(
            f"holds values that are already normalized, such as {rows[row][column].strip()}",
            "Export the raw counts; to score this table as it is, use `assayproc score`",
            location=format_location(row, column),
        )
    row, column = np.argwhere(is_invalid)[0].tolist()
    fix = "Export the raw counts again; a count that is missing cannot be taken for 0"
    if is_invalid.sum() > 1 and not rows[row][column].strip():
        fix += ". If the table joins codesets, give each one's own files"
    remainder_text = f" (nor are {is_invalid.sum() - 1:,} more)" if is_invalid.sum() > 1 else ""
    raise InputError(
        f"the count is {quote_cell(rows[row][column])}, not a whole number from 0{remainder_text}",
        fix,
        location=format_location(row, column),
    )


def _reject_normalized_table(
    row_count: int,
    get_cells: Callable[[int], Sequence[str]],
    format_location: Callable[[int, int], str],
) -> None:
    """Detect a normalized table from its first rows, without parsing millions of decimals."""
    precheck_row_count = _PRECHECK_CELL_COUNT // len(get_cells(0))
    if 0 < precheck_row_count < row_count:
        try:
            parse_counts(precheck_row_count, get_cells, format_location)
        except NotRawCountsError:
            raise
        except InputError:
            return  # parsing the whole table gives a more precise error


def _get_fraction_limit(counts: Floats) -> float:
    """Return the number of fractional values above which a table counts as normalized.

    The floor values and controls of a normalized table remain whole numbers.
    """
    return max(3, counts.size / 20)


def infer_count_decimal_separator(cells: list[str]) -> DecimalSeparator | None:
    """Return the decimal separator of values that can exceed 1,000, or None if ambiguous."""
    if separator := infer_decimal_separator(cells):
        return separator
    grouped = [cell for cell in cells if _THOUSANDS_GROUPED.fullmatch(cell)]
    if not grouped:
        return "."
    # A table that groups its thousands has bare hundreds, and no bare thousands. Log values with
    # three decimals have neither.
    if max((len(cell) for cell in cells if cell.isdecimal()), default=0) == 3:
        return "." if "," in grouped[0] else ","
    return None


def make_unique_probe_names(
    classes: Sequence[str],
    names: Sequence[str],
    get_accession: Callable[[int], str],
    format_location: Callable[[int], str],
) -> tuple[str, ...]:
    """Return the probe names made unique; raise InputError if a probe is repeated.

    Two genes that a spreadsheet converted to the same date are both retained, and numbered.
    """
    if len(set(names)) == len(names):
        return tuple(names)
    names = _append_accessions(classes, names, get_accession)
    unique: list[str] = []
    rows_by_probe: dict[tuple[str, str], list[int]] = {}
    for row, (code_class, name) in enumerate(zip(classes, names, strict=True)):
        rows = rows_by_probe.setdefault((code_class.casefold(), name), [])
        rows.append(row)
        if len(rows) > 1 and not is_date_name(name):
            raise InputError(
                f"probe {name} occurs again, after {format_location(rows[0])}",
                "Export the counts again; if two files were joined, give them one by one",
                location=format_location(row),
            )
        unique.append(name if len(rows) == 1 else f"{name} ({len(rows)})")
    return tuple(unique)


def _append_accessions(
    classes: Sequence[str], names: Sequence[str], get_accession: Callable[[int], str]
) -> list[str]:
    """Append the accession to probes that share a class and name.

    A custom codeset can give two transcripts one name, such as a mouse gene and its
    transgene.
    """
    rows_by_probe = defaultdict(list)
    for row, key in enumerate(zip(classes, names, strict=True)):
        rows_by_probe[key].append(row)
    unique_names = list(names)
    for (code_class, name), rows in rows_by_probe.items():
        # These names are parsed later, for a concentration, a correction or a date.
        if len(rows) == 1 or is_control_class(code_class) or "|" in name or is_date_name(name):
            continue
        if len(set(map(get_accession, rows)) - {""}) == len(rows):
            for row in rows:
                unique_names[row] = f"{name} ({get_accession(row)})"
    return unique_names
