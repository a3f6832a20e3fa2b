"""Formatting of a table as CSV."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched
from operator import itemgetter
from typing import cast

import msgspec
import numpy as np

from assayproc.tables.model import Table, TableCell
from parsers.core.model import Floats

# Text that a spreadsheet would run as a formula. Text that already looks escaped is escaped
# again, so that removing one apostrophe always restores it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_CHUNK_CELL_COUNT = 20_000
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_NEEDS_ESCAPING = re.compile(f"\\0{_FORMULA.pattern}|{_NEEDS_QUOTES.pattern}")


def iter_csv_lines(table: Table) -> Iterator[bytes]:
    """Yield `table` as UTF-8 CSV lines. Numbers have enough digits to round-trip exactly."""
    yield ",".join(map(_format_csv_cell, table.headers)).encode() + b"\n"
    if table.numbers is not None and list(table.columns) == ["gene"]:
        labels: Iterable[bytes] = _encode_gene_labels(tuple(table.columns["gene"]))
    else:
        labels = _encode_rows(table.columns.values())
    if table.numbers is None or not table.samples:
        yield from (row + b"\n" for row in labels)
    else:
        numbers = format_number_rows(table.numbers)
        yield from map(b"%b,%b\n".__mod__, zip(labels, numbers, strict=True))


def format_number_rows(numbers: Floats) -> Iterator[bytes]:
    """Format each row as comma-separated numbers, with nothing for a value that is not finite."""
    chunk_rows = max(_CHUNK_CELL_COUNT // numbers.shape[1], 1)
    for start in range(0, len(numbers), chunk_rows):
        block = np.ascontiguousarray(numbers[start : start + chunk_rows])
        has_counts = _are_counts(block[0]) and _are_counts(block)  # one row usually decides
        yield from _format_counts(block) if has_counts else _format_floats(block)


def _are_counts(numbers: Floats) -> bool:
    """Return whether each of `numbers` is NaN, or a whole number that fits `np.uint32`."""
    return not ((numbers > np.floor(numbers)) | (numbers < 0) | (numbers >= 2**32)).any()


def _encode_rows(columns: Iterable[Sequence[TableCell]]) -> Iterator[bytes]:
    # In batches, so that the text of a long table is never in memory at once.
    batches = (batched(cells, _CHUNK_CELL_COUNT, strict=False) for cells in columns)
    for batch in zip(*batches, strict=True):
        yield from map(str.encode, map(",".join, zip(*map(_format_csv_column, batch), strict=True)))


@lru_cache(maxsize=1)  # normalized, expression and detected list the same genes
def _encode_gene_labels(genes: tuple[TableCell, ...]) -> tuple[bytes, ...]:
    return tuple(_encode_rows([genes]))


def _format_csv_column(cells: Sequence[TableCell]) -> Iterable[str]:
    """Format `cells` as `_format_csv_cell` does, with no Python call for each if of one type."""
    types = set(map(type, cells))
    if types <= {int, float}:
        return _format_number_column(cells)
    if types == {str}:
        texts = cast("Sequence[str]", cells)
        if not _NEEDS_ESCAPING.search("\0".join(["", *dict.fromkeys(texts)])):
            return texts
    return map(_format_csv_cell, cells)


def _format_number_column(cells: Sequence[TableCell]) -> list[str]:
    """Format with msgspec, which writes the digits of `repr` several times as fast."""
    text = msgspec.json.encode([*cells, 0]).decode()
    texts = text[1:].replace(".0,", ",").replace("null", "").split(",")[:-1]
    magnitudes = np.abs(np.array(cells, np.float64))
    has_exponent = ((magnitudes > 0) & (magnitudes < 1e-4)) | (magnitudes >= 1e16)
    for index in np.flatnonzero(has_exponent).tolist():  # which msgspec writes differently
        texts[index] = _format_csv_cell(cells[index])
    return texts


def _format_csv_cell(cell: TableCell) -> str:
    if isinstance(cell, str):
        text = "'" + cell if _FORMULA.match(cell) else cell
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return "" if cell is None or math.isnan(cell) else str(cell).removesuffix(".0")


def _format_counts(counts: Floats) -> list[bytes]:
    """Format rows of whole numbers and NaN as one array of characters, with no call for each."""
    has_value = ~np.isnan(counts)
    remainders = np.where(has_value, counts, 0).astype(np.uint32)
    digit_count = len(str(remainders.max()))
    characters = np.full((*counts.shape, digit_count + 1), ord(","), np.uint8)
    is_written = has_value
    for position in reversed(range(digit_count)):  # an unwritten digit is NUL, which is deleted
        quotients = remainders // 10
        digits = (remainders - 10 * quotients).astype(np.uint8) + np.uint8(ord("0"))
        characters[:, :, position] = digits * is_written
        remainders, is_written = quotients, quotients > 0
    characters[:, -1, -1] = ord("\n")
    return characters.tobytes().translate(None, b"\0").split(b"\n")[:-1]


def _format_floats(numbers: Floats) -> Iterator[bytes]:
    # A JSON array is a CSV row in brackets, and msgspec formats floats far faster than `str`.
    # Row by row, so that Python's free lists and the CPU's cache hold the number objects.
    arrays = map(msgspec.json.Encoder().encode, map(np.ndarray.tolist, numbers))
    texts = map(itemgetter(slice(1, -1)), arrays)
    return texts if np.isfinite(numbers).all() else (text.replace(b"null", b"") for text in texts)
