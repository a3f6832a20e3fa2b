"""Tables whose cells are separated by spaces, as R's `write.table` writes by default."""

import re

from parsers.core.limits import MAX_CELLS, MAX_COLUMNS, SPLIT_FILE_FIX, check_limit
from parsers.tabular.cells import TabularFile, split_into_lines, split_line

_HEAD_LINE_COUNT = 200
_HEAD_CHARACTERS = 2**20
_MAX_LABEL_COLUMNS = 4  # row number, class, name and accession
_NUMBER = re.compile(r'"?\d[\d.,]*"?')


def split_on_spaces(book: TabularFile) -> TabularFile | None:
    """Return `book` with its lines split on runs of spaces; None if it is no such table."""
    if book.is_workbook or not book.has_cells or "\t" in book.source.head:
        return None
    text = book.source.text
    if (header := _find_header(split_into_lines(text[:_HEAD_CHARACTERS]))) is None:
        return None
    check_limit(text.count(" "), MAX_CELLS, "cells", SPLIT_FILE_FIX)
    lines = split_into_lines(text)
    # A title's words would be taken for cells, so the lines above the header become empty rows.
    rows = [_split_at_spaces(line) if index >= header else [] for index, line in enumerate(lines)]
    check_limit(max(map(len, rows)), MAX_COLUMNS, "columns", SPLIT_FILE_FIX)
    return TabularFile(book.source, book.options, text_rows=rows)


def _find_header(lines: list[str]) -> int | None:
    """Return the header's line index; None unless most lines end in numbers."""
    rows = {
        i: row for i, line in enumerate(lines[:_HEAD_LINE_COUNT]) if (row := _split_at_spaces(line))
    }
    data_rows = [index for index, row in rows.items() if _is_data_row(row)]
    if len(data_rows) < 2 or 2 * len(data_rows) <= len(rows):
        return None
    width = len(rows[data_rows[len(data_rows) // 2]])
    first = next(index for index in data_rows if len(rows[index]) == width)
    above = [index for index in rows if index < first]
    # A header of numeric sample names looks like a data row.
    return above[-1] if above and width - len(rows[above[-1]]) in (0, 1) else first


def _is_data_row(row: list[str]) -> bool:
    return len(row) > 1 and all(map(_NUMBER.fullmatch, [row[-1], *row[_MAX_LABEL_COLUMNS:50]]))


def _split_at_spaces(line: str) -> list[str]:
    return split_line(line.strip(), " ") if '"' in line else line.split()
