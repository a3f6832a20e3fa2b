"""Expansion of a worksheet's merged cells."""

from collections.abc import Callable, Container

from parsers.core.limits import MAX_CELLS, check_limit
from parsers.tabular.cells import CellRows, TabularFile


def read_unmerged_rows(
    book: TabularFile,
    sheet: str,
    skipped_columns: Container[int] = (),
    should_skip_value: Callable[[str], bool] = lambda _: False,
) -> CellRows:
    """Return the rows of `sheet`, with each merged cell's value copied to all of its cells.

    Values in `skipped_columns` are not copied, nor are those that pass `should_skip_value`.
    """
    rows = book.get_rows(sheet)
    spans = [
        span
        for span in book.get_merged_ranges(sheet)
        if span[1][0] - span[0][0] < 400 and span[1][1] - span[0][1] < 48
    ]
    # Ranges overlap only in a damaged file, whose cells would be filled again and again.
    area = sum((bottom - top + 1) * (right - left + 1) for (top, left), (bottom, right) in spans)
    check_limit(area, MAX_CELLS, "merged cells", "Unmerge the cells", book.source.name)
    if spans:
        rows = [list(row) for row in rows]
    for (top, left), (bottom, right) in spans:
        if top < len(rows) and left < len(rows[top]) and left not in skipped_columns:
            if should_skip_value(rows[top][left]):
                continue
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows
