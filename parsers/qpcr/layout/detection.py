"""A worksheet's tables of Cq values, in whichever layout it has."""

import re
from copy import replace

from parsers.core.reader_options import Columns
from parsers.qpcr.column_options import is_wide_request
from parsers.qpcr.headers import (
    CQ_KEYS,
    HEADER_SEARCH_ROWS,
    MEAN_CQ_KEYS,
    WELL_KEYS,
    is_replicate_header,
    is_statistic_header,
)
from parsers.qpcr.keywords import is_fractional, to_header_key
from parsers.qpcr.layout.blocks import stack_blocks
from parsers.qpcr.layout.vendor_tables import find_tables
from parsers.qpcr.layout.well_table import Layout, WellTable
from parsers.qpcr.positions import parse_well_position
from parsers.qpcr.unsupported import detect_companion_kind, has_instrument_banner
from parsers.tabular.cells import CellRows, is_blank
lazy from parsers.qpcr.layout.lab_tables import find_lab_table
lazy from parsers.qpcr.layout.wide import unpivot_wide_table

_ROW_NUMBER = re.compile(r"[1-9]\d*(?:[.,]0+)?")


def find_layout(rows: CellRows, columns: Columns) -> Layout:
    """Return the rows with R's row numbers given a header, and with blocks stacked."""
    rows = _align_row_numbers(rows)
    return stack_blocks(rows, columns) or Layout(rows=_join_group_headers(rows), columns=columns)


def find_well_tables(layout: Layout, file: str, sheet: str = "") -> list[WellTable]:
    """Return the tables that have a row for each well, or whose Cq column `--columns` names."""
    return [] if is_wide_request(layout.columns) else find_tables(layout, file, sheet)


def find_summary_tables(layout: Layout, file: str, sheet: str = "") -> list[WellTable]:
    """Return a wide table or a table of means. An instrument's own summaries are not read."""
    if has_instrument_banner(layout.rows) or detect_companion_kind(layout.rows):
        return []
    if wide := unpivot_wide_table(layout.rows, layout.columns, file):
        if layout.source_lines and wide.source_lines:
            wide = replace(wide, source_lines=[layout.source_lines[i] for i in wide.source_lines])
        return find_tables(wide, file, sheet)
    table = find_lab_table(layout.rows, layout.columns)
    means = [
        label for label, key in zip(table.labels, table.keys, strict=True) if key in MEAN_CQ_KEYS
    ]
    if "cq" in layout.columns or len(means) != 1 or not WELL_KEYS.isdisjoint(table.keys):
        return []
    return find_tables(replace(layout, columns=layout.columns | {"cq": (means[0],)}), file, sheet)


def _join_group_headers(rows: CellRows) -> CellRows:
    """Join a two-row header: `GAPDH` above `Ct1, Ct2, Mean` makes `GAPDH Ct` twice, and a mean."""
    above: list[str] = []
    for start, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if not any(row):
            continue
        # The groups are named above their first Cq column, and nothing is named in the corner.
        if len(above) > 2 and not above[0].strip() and len(set(map(str.strip, above))) > 2:
            is_cq = [to_header_key(label) in CQ_KEYS or is_replicate_header(label) for label in row]
            starts = [index for index, cell in enumerate(above) if cell.strip()]
            if not is_cq[0] and all(index < len(row) and is_cq[index] for index in starts):
                return [*rows[:start], _prefix_labels(row, above, is_cq), *rows[start + 1 :]]
        above = row
        if len(row) > 2 and (
            parse_well_position(row[0])
            or parse_well_position(row[1])
            or (row[2] and is_fractional(row[2]))
        ):
            break  # the data has begun
    return rows


def _prefix_labels(labels: list[str], groups: list[str], is_cq: list[bool]) -> list[str]:
    joined, group = [], ""
    for index, label in enumerate(labels):
        group = "".join(groups[index : index + 1]).strip() or group
        if is_cq[index]:
            joined.append(f"{group} {'Ct' if to_header_key(label).startswith('c') else 'rep 1'}")
        else:
            joined.append(f"{group} {label}" if group and is_statistic_header(label) else label)
    return joined


def _align_row_numbers(rows: CellRows) -> CellRows:
    """Shift the header right by one if it lacks a cell over row numbers, as R writes it."""
    # Rows of one cell are titles and notes.
    lines = (
        i for i in reversed(range(len(rows))) if len(rows[i]) > 1 and not is_blank(rows[i][1:])
    )
    end = next(lines, None)
    if end is None or not _ROW_NUMBER.fullmatch(rows[end][0]):
        return rows
    start = next((index for index in lines if not _ROW_NUMBER.fullmatch(rows[index][0])), None)
    if start is None:
        return rows
    header = rows[start]
    width = max(index for index, label in enumerate(header) if label.strip()) + 1
    body = [row for row in rows[start + 1 : end + 1] if not is_blank(row[1:])]
    if not all(len(row) > width and is_blank(row[width + 1 :]) for row in body):
        return rows
    # These would be a trailing separator, and an unquoted decimal comma.
    is_last_empty = not any(row[width].strip() for row in body)
    is_split_number = all(row[width].isdecimal() and row[width - 1].isdecimal() for row in body)
    if is_last_empty or is_split_number or len({row[0] for row in body}) < len(body):
        return rows
    # If the Cq column already holds Cq values, the extra column is the last, not the first.
    unshifted = find_lab_table(rows[start:])
    if any(unshifted.keys[index] in CQ_KEYS | MEAN_CQ_KEYS for index in unshifted.cq_indices):
        return rows
    if unshifted.keys[0] not in CQ_KEYS and any(is_fractional(row[1]) for row in body):
        return rows
    return [*rows[:start], ["", *header[:width]], *rows[start + 1 :]]
