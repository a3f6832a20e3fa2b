"""Warnings about how a results table was read."""

from itertools import starmap

from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.model import Well
from parsers.core.reader_options import format_columns
from parsers.qpcr.column_options import format_reference
from parsers.qpcr.dialects import PLAIN_DIALECT
from parsers.qpcr.headers import HEADER_SEARCH_ROWS, classify_header
from parsers.qpcr.keywords import is_no_cq_marker
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.specimens import ExtraColumn, format_specimen_name
from parsers.tabular.numbers import parse_number
lazy from parsers.qpcr.layout.lab_tables import make_lab_table, suggest_columns


def collect_table_warnings(
    table: WellTable, wells: list[Well], splitting_columns: list[ExtraColumn]
) -> list[str]:
    warnings = []
    if any(well.role == "standard" and well.quantity is None for well in wells):
        decimal_separator = table.infer_field_decimal_separator("quantity")
        cells = dict.fromkeys(table.get_column("quantity"))
        if invalid_cells := [
            quote_cell(cell)
            for cell in cells
            if parse_number(cell, decimal_separator) is None and not is_no_cq_marker(cell)
        ]:
            warnings.append(
                f"quantities that are not numbers were left out: "
                f"{format_truncated_list(invalid_cells)}"
            )
    if table.unassigned_lines:
        lines = format_truncated_list(str(line + 1) for line in table.unassigned_lines)
        warnings.append(f"rows with a Cq but no well were left out (rows {lines})")
    missing_roles = [role for role in ("sample", "target") if table.get_column_index(role) is None]
    if table.dialect is PLAIN_DIALECT and missing_roles:
        lab_table = make_lab_table(
            table.header_row, table.labels, list(table.rows[:HEADER_SEARCH_ROWS])
        )
        suggestion = suggest_columns(lab_table, table.layout.columns)
        if not suggestion.keys().isdisjoint(missing_roles):
            warnings.append(
                "no column is headed Sample, or none Target. If these columns hold the names, add "
                + format_columns(suggestion)
            )
    warnings += _warn_of_replicate_numbers(table, splitting_columns)
    references = [column.reference for column in splitting_columns]
    if references and (
        specimen_names := {(w.sample, w.specimen): None for w in wells if w.specimen}
    ):
        warnings.append(
            f"wells of one sample name differ under "
            f"{format_truncated_list(map(quote_cell, references))}, so they are "
            f"separate samples: "
            f"{format_truncated_list(starmap(format_specimen_name, specimen_names))}. "
            "If they are technical replicates, add " + format_columns({"ignore": references})
        )
    return warnings


def _warn_of_replicate_numbers(table: WellTable, splitting_columns: list[ExtraColumn]) -> list[str]:
    """Warn that `Replicate` 1, 2, 3 is read as technical, since some labs number animals so."""
    sample = table.get_column_index("sample")
    if table.dialect is not PLAIN_DIALECT or sample is None or table.is_mean:
        return []
    used = {column.header for column in splitting_columns}
    assigned_indices = {index for indices in table.assigned.values() for index in indices}
    name_indices = table.assigned.get("sample", (sample,))
    return [
        f"{quote_cell(label)} is taken to number technical replicates, which are averaged. If it "
        "numbers biological replicates, add "
        + format_columns(
            {"sample": [format_reference(table.labels, i) for i in (*name_indices, index)]}
        )
        for index, label in enumerate(table.labels)
        if table.keys[index].startswith("rep")
        and classify_header(label) == "ambiguous"
        and not (index in assigned_indices or label.strip() in used)
        and len(set(table.get_cells(index))) > 1
    ]
