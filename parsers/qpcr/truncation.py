"""Truncation detection for text exports, which have no end marker."""

import re
from collections import Counter
from collections.abc import Sequence

from parsers.block_boundary import check_block_boundary
from parsers.core.errors import IncompleteFileError
from parsers.core.model import DEFAULT_CYCLE_COUNT, Well
from parsers.qpcr.column_options import FIELD_ROLES
from parsers.qpcr.dialects import PLAIN_DIALECT, RAW_CSV_DIALECT, WellField
from parsers.qpcr.headers import classify_header
from parsers.qpcr.keywords import is_fractional, parse_cq_number
from parsers.qpcr.layout.vendor_tables import join_leading_rows
from parsers.qpcr.layout.well_table import WellTable
from parsers.tabular.cells import CellRows, TabularFile
from parsers.tabular.last_cell import make_last_cell_error, may_be_truncated

# Applied Biosystems' software ends these exports with the analysis settings.
_EXPECTS_FOOTER = re.compile(r"(?im)^\* Experiment Type = Comparative")
# Those settings' first line, or the title of another section, shows that the wells are complete.
_FOOTER_STARTS = ("Analysis Type", "[")
_READ_FIELDS: tuple[WellField, ...] = (*FIELD_ROLES, "role", "quantity", "omit")


def reject_truncated_text(book: TabularFile, tables: list[WellTable]) -> None:
    """Raise IncompleteFileError if a text export may be truncated, or contains NUL bytes."""
    text, file = book.source.text, book.source.name
    fix = "Wait for the export or copy to finish, or make it again"
    if "\0" in text:
        raise IncompleteFileError("holds empty bytes in place of text", fix, file=file)
    rows = book.get_rows()
    if not text.endswith(("\n", "\r")) and _is_last_row_truncated(rows):
        raise IncompleteFileError("ends in the middle of a row", fix, file=file)
    if tables and book.source.may_end_within_cell and _may_have_truncated_cell(tables[-1], rows):
        raise make_last_cell_error(rows[-1][-1], file)
    if tables:
        footer_rows = filter(None, rows[tables[-1].end :])
        has_footer = any(row[0].startswith(_FOOTER_STARTS) for row in footer_rows)
        check_block_boundary(book.source, has_footer=has_footer)


def detect_truncation_between_rows(
    book: TabularFile, table: WellTable, wells: Sequence[Well]
) -> list[str]:
    """Return a warning if the export may be truncated between two rows.

    A complete plate can look the same, so only a missing footer raises IncompleteFileError.
    """
    rows = book.get_rows(table.sheet)
    if book.is_workbook or table.dialect in (PLAIN_DIALECT, RAW_CSV_DIALECT) or not wells:
        return []
    if table.end != len(rows) or table.layout.source_lines or table.dialect.paired_columns:
        return []
    if not book.source.is_archived and _EXPECTS_FOOTER.search(
        join_leading_rows(rows[: table.header_row])
    ):
        raise IncompleteFileError(
            f"ends at well {wells[-1].well}, without the analysis settings that follow the wells",
            "Export it again. If you deleted those lines, save the file as .xlsx",
            file=book.source.name,
        )
    if not _is_last_sample_incomplete(wells):
        return []
    return [
        f"it ends at well {wells[-1].well}, with fewer wells for {wells[-1].sample} than for any "
        "other sample, so it may have been cut short. If the plate had more wells, export it again."
    ]


def _is_last_sample_incomplete(wells: Sequence[Well]) -> bool:
    """Return whether the last sample, or its last target, has fewer wells than all others.

    Both are checked because rows may be sorted by either.
    """
    named = [well for well in wells if well.sample and well.role == "unknown"]
    if wells[-1] not in named[-1:]:
        return False
    for groups in ([w.sample for w in named], [(w.sample, w.target) for w in named]):
        sizes = Counter(groups)
        last_size = sizes.pop(groups[-1])
        if len(sizes) > 1 and last_size < min(sizes.values()):
            return True
    return False


def _is_last_row_truncated(rows: CellRows) -> bool:
    *previous_rows, last_row = rows[-400:]
    widths = []
    for row in reversed(previous_rows):
        if len(row) < 2:
            break
        widths.append(len(row))
    # A row truncated in its first cell has one cell, as does a footnote or a divider line.
    is_footnote = len(last_row) == 1 and not re.fullmatch(r'[\s"]*[\w.-]*"?', last_row[0])
    return bool(widths) and len(last_row) < min(widths) and max(widths) > 2 and not is_footnote


def _may_have_truncated_cell(table: WellTable, rows: CellRows) -> bool:
    """Return whether the file's last cell is one that is read, and may be truncated."""
    *previous_rows, last_row = rows
    column, cell = len(last_row) - 1, last_row[-1].strip() if last_row else ""
    if table.layout.source_lines:  # a wide table, in which an empty cell is no well
        cells = [row[column].strip() for row in previous_rows if len(row) == len(last_row) > 0]
        is_cq = bool(cell) and set(filter(is_fractional, cells)) <= set(table.get_column("cq"))
        if not is_cq:
            return False
    elif table.rows and table.end == len(rows) and column < len(table.labels):
        cells, is_cq = table.get_cells(column)[:-1], table.get_column_index("cq") == column
        is_lab_column = table.dialect is PLAIN_DIALECT and table.keys[column]
        if not (
            column in map(table.get_column_index, _READ_FIELDS)
            or (is_lab_column and classify_header(table.labels[column]) in ("specimen", "unknown"))
        ):
            return False
    else:
        return False
    if cell == "0" and column == table.get_column_index("quantity"):
        return False  # a LightCycler 480 writes that for every well but a standard
    number = parse_cq_number(cell) if is_cq else None
    # Exports write 0, -1, and 40 or more for an undetected well.
    is_undetected = number is not None and not 0 < number < DEFAULT_CYCLE_COUNT
    return not is_undetected and may_be_truncated(cell, cells)
