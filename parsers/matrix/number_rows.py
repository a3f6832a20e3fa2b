"""The rows of a matrix as names and numbers. Errors do not name the file."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched, chain
lazy from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.limits import MAX_MATRIX_VALUES
from parsers.core.message_format import quote_cell
from parsers.core.model import Floats
from parsers.matrix.number_batches import parse_number_batch
from parsers.matrix.text_lines import TextLines
from parsers.tabular.cells import (
    clean_text,
    format_cell_address,
    is_blank,
    normalize_header,
    split_line,
)
from parsers.tabular.layout import (
    NAME_HEADERS,
    UNDETECTED_LABELS,
    TableLayout,
    get_cell,
    is_footnote,
    is_missing,
    is_number,
)
from parsers.tabular.numbers import DecimalSeparator, parse_number

# Below this many values, importing pyarrow takes longer than the time that it saves.
MIN_ARROW_VALUES = 750_000
_BATCH_VALUES = 100_000
_THREAD_COUNT = 3
_NON_NUMERIC_CHARACTER = {mark: re.compile(rf"[^-+0-9eE {mark}]") for mark in ".,"}

type _Row = tuple[int, list[str], Floats | None]  # line index, cells, values if already parsed


class ParsedRows(msgspec.Struct):
    values: Floats  # NaN: no value. Infinite: a word such as Undetermined
    names: list[str] = []
    classes: list[str] = []
    text_rows: list[str] = []  # the names of rows without numbers
    unnamed_cells: list[str] = []  # where a row of values has no name
    has_undetected: bool = False  # if false, no value is infinite


class RowParser(msgspec.Struct, frozen=True):
    layout: TableLayout
    columns: list[int]
    mark: DecimalSeparator

    def parse_cells(self, rows: Sequence[list[str]]) -> ParsedRows:
        """Parse a worksheet's rows."""
        indices = range(self.layout.header_row + 1, len(rows))
        header = rows[self.layout.header_row]
        body = ((i, rows[i], None) for i in indices if rows[i] != header)
        return self._collect_rows(body, len(rows), sum(len(row) > self.columns[-1] for row in rows))

    def parse_lines(self, lines: TextLines, separator: str) -> ParsedRows:
        """Parse delimited text: plain numbers in batches, anything else cell by cell."""
        capacity = sum(count >= self.columns[-1] for count in lines.byte_counts)
        # Every row of values has its separators, and so its share of MAX_MATRIX_VALUES.
        capacity = min(capacity, MAX_MATRIX_VALUES // max(self.columns[-1], 1) + 1)
        use_pyarrow = capacity * len(self.columns) >= MIN_ARROW_VALUES
        indices = range(self.layout.header_row + 1, len(lines))
        batches = batched(indices, max(_BATCH_VALUES // len(self.columns), 1), strict=False)
        parse = partial(self._parse_batch, lines, separator, use_pyarrow)
        with ExitStack() as stack:
            results: Iterator[Iterator[_Row]] = map(parse, batches)
            if use_pyarrow:  # it releases the GIL
                pool = stack.enter_context(ThreadPoolExecutor(_THREAD_COUNT))
                results = pool.map(parse, batches, buffersize=2 * _THREAD_COUNT)
            return self._collect_rows(chain.from_iterable(results), len(lines), capacity)

    def _parse_batch(
        self, lines: TextLines, separator: str, use_pyarrow: bool, indices: Sequence[int]
    ) -> Iterator[_Row]:
        """Return the rows at `indices`, with their values if all of them are plain numbers."""
        header = lines[self.layout.header_row]
        batch = {index: line for index in indices if (line := lines[index]) != header}
        if batch and (parts := self._split_labels(batch.values(), separator)):
            labels, texts = parts
            values = parse_number_batch(
                texts, separator, self.mark, len(self.columns), use_pyarrow=use_pyarrow
            )
            if values is not None:
                return zip(batch, labels, values, strict=True)
        return ((index, split_line(line, separator), None) for index, line in batch.items())

    def _split_labels(
        self, lines: Iterable[str], separator: str
    ) -> tuple[list[list[str]], list[str]] | None:
        """Return each line's leading cells, and the rest of it; None unless the values are last."""
        first, layout = self.columns[0], self.layout
        is_contiguous = self.columns[-1] - first + 1 == len(self.columns)
        if not is_contiguous or first <= max(layout.name_column, layout.class_column or 0):
            return None
        labels, texts = [], []
        for line in lines:
            *cells, text = line.split(separator, first)
            if len(cells) < first or not text:
                return None
            if '"' in (prefix := separator.join(cells)):
                if any(cell.count('"') % 2 for cell in cells):
                    return None
                cells = split_line(prefix, separator)
            labels.append(cells)
            texts.append(text)
        return labels, texts

    def _collect_rows(self, rows: Iterator[_Row], row_count: int, capacity: int) -> ParsedRows:
        """Parse `rows` into one array. `capacity` is an upper bound on those that have values."""
        parsed = ParsedRows(np.empty((capacity, len(self.columns))))
        for index, values in enumerate(self._iter_values(rows, row_count, parsed)):
            parsed.values[index] = values
        parsed.values = parsed.values[: len(parsed.names)]
        return parsed

    def _iter_values(
        self, rows: Iterator[_Row], row_count: int, parsed: ParsedRows
    ) -> Iterator[Floats]:
        """Yield the values of each named row, and record everything else in `parsed`."""
        layout = self.layout
        for index, row, known_values in rows:
            name = clean_text(get_cell(row, layout.name_column)) or self._get_other_name(row)
            values = self._parse_plain_row(row) if known_values is None else known_values
            if values is None:
                if is_blank(row) or is_footnote(row):
                    continue
                cells = [get_cell(row, column) for column in self.columns]
                if not any(map(is_number, cells)) and not (name and all(map(is_missing, cells))):
                    parsed.text_rows += [name] if name else []
                    continue
                values = self._parse_row(row, index, is_last=index == row_count - 1)
                parsed.has_undetected |= math.inf in values
            if name:
                yield values
                parsed.names.append(name)
                if layout.class_column is not None:
                    parsed.classes.append(get_cell(row, layout.class_column).strip())
            elif not np.isnan(values).all():
                parsed.unnamed_cells.append(format_cell_address(index, layout.name_column))

    def _get_other_name(self, row: list[str]) -> str:
        """Return the first non-empty name cell. cBioPortal rows can have only an Entrez ID."""
        labelled = zip(self.layout.headers[: self.columns[0]], row, strict=False)
        names = (
            clean_text(cell) for label, cell in labelled if normalize_header(label) in NAME_HEADERS
        )
        return next(filter(None, names), "")

    def _parse_plain_row(self, row: list[str]) -> Floats | None:
        """Return the values of a complete row of plain numbers and gaps; otherwise None."""
        first, last = self.columns[0], self.columns[-1]
        if len(row) <= last or not is_blank(row[len(self.layout.headers) :]):
            return None
        is_contiguous = last - first + 1 == len(self.columns)
        cells = row[first : last + 1] if is_contiguous else [row[i] for i in self.columns]
        text = "".join(cells)
        # `float` also accepts `inf`, `1_000` and digits of other scripts.
        if not text or _NON_NUMERIC_CHARACTER[self.mark].search(text.replace("NA", "")):
            return None
        if self.mark == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        if "" in cells or "NA" in text:
            cells = ["nan" if cell in ("", "NA") else cell for cell in cells]
        try:
            values = np.array(cells, dtype=np.float64)
        except ValueError:
            return None
        has_overflow = ("e" in text or "E" in text or len(text) > 300) and np.isinf(values).any()
        return None if has_overflow else values

    def _parse_row(self, row: list[str], index: int, *, is_last: bool) -> Floats:
        headings = self.layout.headers
        if len(row) <= self.columns[-1] or not is_blank(row[len(headings) :]):
            is_truncated = is_last and len(row) <= self.columns[-1]
            raise (IncompleteFileError if is_truncated else InputError)(
                f"the row has {len(row)} cells under {len(headings)} headings",
                "Copy or save the file again",
                location=f"row {index + 1}",
            )
        values = []
        for column in self.columns:
            value = parse_number(clean_text(row[column]), self.mark)
            if value is None and not is_missing(row[column]):
                raise InputError(
                    f"{quote_cell(row[column])} is not a number with `{self.mark}` as its "
                    f"decimal mark",
                    "Leave a cell empty where there is no measurement",
                    location=f"cell {format_cell_address(index, column)}",
                )
            if value is None:
                value = math.inf if normalize_header(row[column]) in UNDETECTED_LABELS else math.nan
            values.append(value)
        return np.array(values)
