"""Errors for unreadable lab-made Cq tables, which could be mistaken for a sample sheet."""

from parsers.core.errors import CompanionFileError, InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.reader_options import Columns
from parsers.qpcr.dialects import PLAIN_DIALECT
from parsers.qpcr.headers import CQ_KEYS, MEAN_CQ_KEYS, TARGET_KEYS, WELL_KEYS, is_replicate_header
from parsers.qpcr.keywords import CQ_LIKE_HEADER, is_fractional
from parsers.qpcr.layout.lab_tables import (
    REFERENCE_GENE,
    LabTable,
    find_lab_table,
    make_columns_error,
)
from parsers.qpcr.positions import parse_well_position
from parsers.tabular.cells import CellRows, TabularFile

_LONG_FORMAT_TEXT = "Give it a row for each replicate, under the headers Sample, Target and Cq"


def reject_custom_cq_table(rows: CellRows, file: str, columns: Columns) -> None:
    """Raise for a table with Cq values whose columns' meanings are not certain."""
    table = find_lab_table(rows, columns)
    if not (indices := table.cq_indices):
        return
    labels = [table.labels[index] for index in indices]
    if all(map(is_fractional, labels)):
        raise InputError(
            f"has no header row: line {table.start + 1} already holds values "
            f"({format_truncated_list(labels, 3)})",
            "Add a first row that names the columns, such as Sample, Target and Cq",
            file=file,
        )
    measured = table.select_measured(indices) or table.select_means(indices)
    is_named_cq = any(table.keys[index] in CQ_KEYS | MEAN_CQ_KEYS for index in indices)
    if len(measured) < 2 or is_named_cq:
        if problem := _describe_missing_names(table, is_named_cq=is_named_cq):
            raise make_columns_error(table, problem, _LONG_FORMAT_TEXT, file, columns)
        return
    if 2 * len(indices) < len(table.value_indices):
        return
    if table.labels[1] == "1" and all(parse_well_position(f"{cell}1") for cell in table.columns[0]):
        raise InputError(
            "has Cq values laid out as a plate",
            "Export the results table, or make one with the headers Well and Cq",
            file=file,
        )
    labels = [table.labels[index] for index in measured]
    listed = format_truncated_list(map(quote_cell, labels), 3)
    if all(CQ_LIKE_HEADER.search(label) or is_replicate_header(label) for label in labels):
        problem = f"has several columns that may hold Cq values ({listed})"
        raise make_columns_error(table, problem, _LONG_FORMAT_TEXT, file, columns)
    if 3 * len(indices) >= len(table.labels):
        problem = f"is a wide table ({listed}) whose values may be Cq or normalized expression"
        fix = "To score it without QC, use `assayproc score` with --scale ct, log2 or linear"
        if len(indices) == len(table.labels):
            fix = "Add a column headed Sample"
        raise make_columns_error(table, problem, fix, file, columns)


def explain_missing_values(book: TabularFile, error: CompanionFileError) -> InputError:
    """Return `error`, or a more specific one if `book` may be a Cq table without its values.

    A plate map or sample sheet may have empty columns too, so the type of `error` is kept unless
    the table has the headers of qPCR results and no rows.
    """
    tables = [
        table
        for sheet in book.sheet_names
        if (table := find_lab_table(book.get_rows(sheet), book.options.columns)).labels
    ]
    if len(tables) != 1 or len((table := tables[0]).labels) < 2:
        return error
    cq_indices = [index for index, key in enumerate(table.keys) if key in CQ_KEYS | MEAN_CQ_KEYS]
    fix = "Export or save it again with its values"
    if not table.rows:
        is_results_table = cq_indices and not (WELL_KEYS | TARGET_KEYS).isdisjoint(table.keys)
        if is_results_table or error.fix:
            error_type = InputError if is_results_table else type(error)
            return error_type("has a header but no rows under it", fix, file=error.file)
        return error
    if cq_indices and not any(table.columns[index] for index in cq_indices):
        cause = f"has no values in its column {quote_cell(table.labels[cq_indices[0]])}"
    elif error.fix and not any(table.columns):
        cause = "has values only in its first column"
    else:
        return error
    if error.fix:
        cause += f": either its Cq values are missing, or it {error.problem}"
        fix += f". Otherwise, {error.fix[0].lower()}{error.fix[1:]}"
    return type(error)(cause, fix, file=error.file)


def _describe_missing_names(table: LabTable, *, is_named_cq: bool) -> str:
    """Describe the sample or target column that a table of Cq values lacks.

    A sample sheet may have a Cq column too, but it lists each sample once and names no target.
    """
    sample = table.find_column(PLAIN_DIALECT.header_keys["sample"])
    target = table.find_column(PLAIN_DIALECT.header_keys["target"])
    names = [] if sample is None else table.columns[sample]
    if not is_named_cq:
        has_genes = any(
            len(set(cells)) < len(cells) and any(map(REFERENCE_GENE.fullmatch, cells))
            for cells in table.columns
        )
        has_targets = target is not None and (
            sample is not None or len(set(table.columns[target])) < len(table.columns[target])
        )
        is_like_cq = any(CQ_LIKE_HEADER.search(table.labels[index]) for index in table.cq_indices)
        is_long = has_genes or has_targets or (is_like_cq and len(set(names)) < len(names))
        return "has no column that is surely each well's Cq" if is_long else ""
    if sample is None:
        return "has Cq values, but no column is headed as their sample"
    if target is not None:
        return "has no column that is surely each well's Cq"
    is_sheet = len(set(names)) == len(names) and len(table.labels) > 2
    return "" if is_sheet else "has Cq values, but no column is headed as their target"
