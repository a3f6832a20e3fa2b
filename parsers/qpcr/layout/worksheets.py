"""Selection of the worksheets that hold a workbook's qPCR results.

Without `--worksheet`, those named `Result...` come first, then those with a row for each well, and
last those with means or wide tables. Several of the last kind raise InputError, as do two
worksheets that share over half of their Cq values. An exact copy is dropped.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun
from parsers.qpcr.dialects import PLAIN_DIALECT
from parsers.qpcr.duplicates import MAX_CHANCE_MATCHES
from parsers.qpcr.keywords import is_fractional
from parsers.qpcr.layout.detection import find_layout, find_summary_tables, find_well_tables
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.unsupported import is_call_table
from parsers.tabular.cells import TabularFile, normalize_header
lazy from parsers.qpcr.layout.lab_tables import find_lab_table
lazy from parsers.tabular.merged_cells import read_unmerged_rows

type TablesBySheet = dict[str, list[WellTable]]

_RESULTS_SHEET = re.compile(r"(?:primary|tabular)?results?\d*|0")
_CURVES_SHEET = re.compile(r"amplification|multicomponent|rawdata|melt(?:curve|region)|reagent")


def has_results_sheet(book: TabularFile) -> bool:
    """Return whether a sheet is named like qPCR results, without loading any sheet."""
    return any(_RESULTS_SHEET.fullmatch(normalize_header(sheet)) for sheet in book.sheet_names)


def find_results(book: TabularFile) -> TablesBySheet:
    """Return the tables to read. The rest of a vendor's workbook is not loaded."""
    names = book.sheet_names
    if book.selected_sheet_names:
        groups = [names]
    else:
        # People gather their plates in one workbook, as `Results` and `Results plate 2`.
        results = [
            sheet
            for sheet in (names if has_results_sheet(book) else ())
            if _RESULTS_SHEET.fullmatch(normalize_header(sheet))
            or normalize_header(sheet).startswith("result")
        ]
        others = [sheet for sheet in list_table_sheets(book) if sheet not in results]
        # A lab's own `Raw data` worksheet has Cq values; a vendor's has curves and is large.
        skipped = [] if results else [sheet for sheet in names if sheet not in others]
        groups = [results, others, skipped]
    for sheets in groups:
        find = _find_any_tables if book.selected_sheet_names else _find_well_tables
        if tables_by_sheet := _find_in_sheets(book, sheets, find):
            return tables_by_sheet
    return _find_in_sheets(book, [s for sheets in groups for s in sheets], _find_summary_tables)


def list_table_sheets(book: TabularFile) -> list[str]:
    sheets = [
        sheet for sheet in book.sheet_names if not _CURVES_SHEET.search(normalize_header(sheet))
    ]
    return sheets or book.sheet_names[:1]


def warn_of_unread_sheets(book: TabularFile, tables_by_sheet: TablesBySheet) -> list[str]:
    """Return a warning if a lab's own workbook has Cq values on worksheets that were not read."""
    if any(tables[0].dialect is not PLAIN_DIALECT for tables in tables_by_sheet.values()):
        return []
    unread: list[str] = []
    for sheet in (sheet for sheet in list_table_sheets(book) if sheet not in tables_by_sheet):
        with suppress(InputError):  # calculations, which need not be a valid table
            unread += _find_in_sheets(book, [sheet], _find_any_tables)
    warning = (
        f"only the worksheets {format_truncated_list(tables_by_sheet)} were read, and these "
        f"have Cq values too: {format_truncated_list(unread)}. To choose, give --worksheet once "
        "for each worksheet to read."
    )
    return [warning] if unread else []


def reject_conflicting_sheets(
    book: TabularFile, tables_by_sheet: TablesBySheet, runs: Mapping[str, PlateRun]
) -> None:
    """Raise if the worksheets in `runs`, which differ, may be versions of one data set."""
    if len(runs) < 2 or book.selected_sheet_names:
        return
    if any(tables_by_sheet[sheet][0].is_summary for sheet in runs):
        raise book.make_worksheet_choice_error(list(runs), "Cq values")
    first_sheet: dict[tuple[str, str, float], str] = {}
    for sheet, run in runs.items():
        values = dict.fromkeys((w.sample, w.target, w.cq) for w in run.wells if w.cq)
        counts_by_sheet = Counter(first_sheet.setdefault(value, sheet) for value in values)
        for other, count in counts_by_sheet.items():
            if other != sheet and count > max(MAX_CHANCE_MATCHES, len(values) / 2):
                raise book.make_worksheet_choice_error([other, sheet], "versions of one plate")


def _find_in_sheets(
    book: TabularFile, sheets: list[str], find: Callable[[TabularFile, str], list[WellTable]]
) -> TablesBySheet:
    tables_by_sheet = {sheet: find(book, sheet) for sheet in sheets}
    return {
        sheet: sheet_tables
        for sheet, sheet_tables in tables_by_sheet.items()
        if sheet_tables and not is_call_table(sheet_tables[0])
    }


def _find_any_tables(book: TabularFile, sheet: str) -> list[WellTable]:
    return _find_well_tables(book, sheet) or _find_summary_tables(book, sheet)


def _find_well_tables(book: TabularFile, sheet: str) -> list[WellTable]:
    file, columns = book.source.name, book.options.columns
    tables = find_well_tables(find_layout(book.get_rows(sheet), columns), file, sheet)
    if not (book.is_workbook and tables and tables[0].dialect is PLAIN_DIALECT):
        return tables
    # A merged name applies to all its rows. A merged Cq is one measurement, and is not copied.
    first = tables[0]
    cq_labels = {first.labels[index] for index in first.find_candidate_columns("cq")}
    cq_columns = [
        i for i, label in enumerate(book.get_rows(sheet)[first.header_row]) if label in cq_labels
    ]
    return find_well_tables(
        find_layout(read_unmerged_rows(book, sheet, cq_columns), columns), file, sheet
    )


def _find_summary_tables(book: TabularFile, sheet: str) -> list[WellTable]:
    rows, columns = book.get_rows(sheet), book.options.columns
    # Loading the merged cells reads the worksheet again, so a count table skips it.
    if book.is_workbook and find_lab_table(rows).cq_indices:
        rows = read_unmerged_rows(book, sheet, should_skip_value=is_fractional)
    return find_summary_tables(find_layout(rows, columns), book.source.name, sheet)
