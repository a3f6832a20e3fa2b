"""Reader for all qPCR exports. Formats are detected by content, and columns by header."""

from msgspec.structs import replace

from parsers.core.errors import CompanionFileError, InputError
from parsers.core.message_format import prefix_file_name, quote_cell
from parsers.core.model import CurveSource, InputFile, PlateRun, Well
from parsers.core.source import attach_file_name, get_base_name
from parsers.qpcr import unsupported
from parsers.qpcr.biogroups import apply_group_sheet
from parsers.qpcr.column_options import list_missing_headers
from parsers.qpcr.dialects import PLAIN_DIALECT, RAW_CSV_DIALECT
from parsers.qpcr.duplicates import find_duplicate_runs
from parsers.qpcr.headers import HEADER_SEARCH_ROWS
from parsers.qpcr.layout.detection import find_layout, find_summary_tables, find_well_tables
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.layout.worksheets import (
    find_results,
    list_table_sheets,
    reject_conflicting_sheets,
    warn_of_unread_sheets,
)
from parsers.qpcr.merge import join_plate_runs
from parsers.qpcr.metadata import ExportMetadata, build_plates, derive_plate_name, get_metadata_rows
from parsers.qpcr.native import read_run_file
from parsers.qpcr.plate_setup import apply_setup_table
from parsers.qpcr.positions import normalize_well_name
from parsers.qpcr.target_dates import repair_target_names
from parsers.qpcr.truncation import detect_truncation_between_rows, reject_truncated_text
from parsers.qpcr.wells import read_table_wells
from parsers.tabular.cells import (
    CellRows,
    TabularFile,
    normalize_header,
    parse_delimited_text,
    split_into_lines,
)
lazy from parsers.qpcr.layout.lab_tables import format_headers
lazy from parsers.qpcr.unsupported_tables import reject_custom_cq_table
lazy from parsers.qpcr.vendor_quantities import bind_vendor_standards

_CURVE_TABLE_PREFIXES = ("Amplification Data", "Melt Curve Raw", "Melt Region")
HEAD_CHARACTERS = 65536  # the prefix of a long text that is used to detect its format


def read_plates(book: TabularFile) -> PlateRun | None:
    """Read the plates in a qPCR export; return None for any other file.

    Raises CompanionFileError for an instrument's other files, IncompleteFileError for a
    truncated export, and InputError for an unusable one.
    """
    if run := read_run_file(book.source):
        return run
    file = book.source.name
    if not book.has_cells or not (book.is_workbook or _has_export_header(book)):
        return None
    if any(normalize_header(sheet).startswith("genotyping") for sheet in book.sheet_names):
        raise unsupported.make_genotyping_error(file)
    tables_by_sheet = find_results(book)
    if not book.is_workbook and (tables_by_sheet or _is_from_instrument(book.get_rows())):
        reject_truncated_text(book, tables_by_sheet.get("", []))
    with attach_file_name(file):
        by_sheet = {
            name: _read_sheet(book, sheet_tables, len(tables_by_sheet) > 1)
            for name, sheet_tables in tables_by_sheet.items()
        }
    by_sheet = {sheet: run for sheet, run in by_sheet.items() if run.wells}
    if not by_sheet:
        if tables_by_sheet:
            raise InputError(
                "has the headings of qPCR results but no wells under them",
                "Select every well, analyse the run, and export it again",
                file=file,
            )
        columns = book.options.columns
        sheets = {s: find_layout(book.get_rows(s), columns).rows for s in list_table_sheets(book)}
        unsupported.reject_unsupported_export(sheets, file, columns)
        return None
    duplicate_indices = find_duplicate_runs(list(by_sheet.values())) if len(by_sheet) > 1 else {}
    by_sheet = dict(
        item for index, item in enumerate(by_sheet.items()) if index not in duplicate_indices
    )
    reject_conflicting_sheets(book, tables_by_sheet, by_sheet)
    runs = list(by_sheet.values())
    warnings = [text for run in runs for text in run.warnings]
    warnings += warn_of_unread_sheets(book, tables_by_sheet)
    joined = replace(join_plate_runs(runs), warnings=prefix_file_name(file, warnings))
    return repair_target_names(joined)


def drop_repeated_plates(runs: list[PlateRun]) -> tuple[list[PlateRun], list[InputError]]:
    """Drop runs that repeat a more complete export; return the rest and one error per drop."""
    duplicates = find_duplicate_runs(runs) if len(runs) > 1 else {}
    dropped: list[InputError] = [
        CompanionFileError(
            f"repeats the Cq values of {get_base_name(runs[original].files[0].name)}",
            file=runs[index].files[0].name,
        )
        for index, original in sorted(duplicates.items())
    ]
    return [run for index, run in enumerate(runs) if index not in duplicates], dropped


def _is_from_instrument(rows: CellRows) -> bool:
    return unsupported.has_instrument_banner(rows) or bool(unsupported.detect_companion_kind(rows))


def _has_export_header(book: TabularFile) -> bool:
    """Check the start of a long text, to avoid splitting and searching a large count table."""
    text = book.source.text
    if len(text) <= HEAD_CHARACTERS:
        return True
    rows = parse_delimited_text(
        "\n".join(split_into_lines(text[:HEAD_CHARACTERS])[:HEADER_SEARCH_ROWS])
    )
    file, columns = book.source.name, book.options.columns
    if _is_from_instrument(rows):
        return True
    layout = find_layout(rows, columns)
    if find_well_tables(layout, file) or find_summary_tables(layout, file):
        return True
    unsupported.reject_incomplete_results(layout.rows, file, columns)
    reject_custom_cq_table(layout.rows, file, columns)
    return False


def _check_named_columns(table: WellTable) -> list[str]:
    """Raise if a header in `--columns` is absent and another column would be read in its place.

    Return warnings for the other absent headers, which may be meant for the plate map.
    """
    warnings = []
    for role, header in list_missing_headers(table.labels, table.layout.columns):
        problem = f"has no column {quote_cell(header)}, which --columns names as the {role}"
        if role == "cq" or (table.dialect is PLAIN_DIALECT and table.find_candidate_columns(role)):
            fix = f"Its headers are {format_headers(table.labels)}. Correct --columns"
            raise table.make_error(problem, fix, table.header_row)
        warnings.append(f"it {problem}, so that entry was not applied to it")
    return warnings


def _read_sheet(book: TabularFile, tables: list[WellTable], is_multi_sheet: bool) -> PlateRun:
    first_table = tables[0]
    file = InputFile(book.source.name, book.source.sha256)
    name = derive_plate_name(file.name) + (f" {first_table.sheet}" if is_multi_sheet else "")
    wells: list[Well] = []
    warnings: list[str] = []
    for table in tables:
        warnings += _check_named_columns(table)
        table_wells, table_warnings = read_table_wells(table, name)
        wells += table_wells
        warnings += table_warnings
    warnings += detect_truncation_between_rows(book, tables[-1], wells)
    if is_multi_sheet:  # each sheet may count its own plates from 1
        wells = [
            well if well.plate == name else replace(well, plate=f"{name} {well.plate}")
            for well in wells
        ]
    if first_table.dialect is not RAW_CSV_DIALECT:
        wells = _deduplicate_wells(wells, first_table)
    if wells and not is_multi_sheet and first_table.get_column_index("plate") is None:
        wells = apply_group_sheet(book, apply_setup_table(book, first_table, wells, name))
    if any(well.vendor_quantity for well in wells):
        wells = bind_vendor_standards(wells)
    metadata_rows = get_metadata_rows(tables, first_table.layout.rows)
    for sheet in book.visible_sheet_names:
        if normalize_header(sheet) == "runinformation":
            metadata_rows += book.get_rows(sheet)[:HEADER_SEARCH_ROWS]
    plates, positioned_wells = build_plates(file, wells, tables, ExportMetadata(metadata_rows))
    if len(plates) == 1 and not is_multi_sheet and _has_curve_tables(book):
        curve_source = CurveSource(file, "table", book.source.path or book.source.data)
        plates = (replace(plates[0], curve_source=curve_source),)
    return PlateRun(plates=plates, wells=positioned_wells, files=(file,), warnings=tuple(warnings))


def _has_curve_tables(book: TabularFile) -> bool:
    if book.is_workbook:
        return any(sheet.startswith(_CURVE_TABLE_PREFIXES) for sheet in book.visible_sheet_names)
    return any(f"[{prefix}" in book.source.text for prefix in _CURVE_TABLE_PREFIXES)


def _deduplicate_wells(wells: list[Well], table: WellTable) -> list[Well]:
    """Drop repeated rows; raise if a well has two different results (concatenated plates)."""
    if len({normalize_well_name(well.well) for well in wells}) == len(wells):
        return wells
    seen: dict[tuple[str, ...], Well] = {}
    for well in wells:
        key = (well.plate, normalize_well_name(well.well), well.target, well.dye, well.page)
        previous = seen.setdefault(key, well)
        if previous.cq_text != well.cq_text or previous.sample != well.sample:
            qualifier = f" for {well.target or well.dye}" if well.target or well.dye else ""
            raise table.make_error(
                f"well {well.well} has two results{qualifier}, "
                f"{quote_cell(previous.cq_text)} and {quote_cell(well.cq_text)}",
                "If they are from two plates or dyes, add a column headed Plate or Dye",
                table.header_row,
            )
    return list(seen.values())
