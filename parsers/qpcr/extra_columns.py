"""The columns and section titles of a results table that may identify specimens."""

from itertools import compress

from parsers.qpcr.column_options import format_reference, resolve_columns
from parsers.qpcr.dialects import PLAIN_DIALECT, RAW_CSV_DIALECT
from parsers.qpcr.headers import classify_header
from parsers.qpcr.keywords import parse_role
from parsers.qpcr.layout.blocks import BLOCK_HEADER
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.specimens import ExtraColumn
from parsers.tabular.cells import clean_text


def list_extra_columns(
    table: WellTable, samples: list[str], patients: list[str]
) -> list[ExtraColumn]:
    """Return the non-empty columns that are neither a field nor known to be technical."""
    dialect = table.dialect
    if dialect is RAW_CSV_DIALECT:
        return [
            ExtraColumn("specimen", "specimen", table.get_cells(i))
            for i in table.find_columns("specimen")
        ]
    assigned_indices = {
        table.get_column_index(name)
        for name in dialect.header_keys
        if name not in ("sample", "role")
    }
    assigned_indices.update(index for indices in table.assigned.values() for index in indices)
    for headers in (dialect.flag_columns, dialect.flag_lists, *(c.headers for c in dialect.calls)):
        assigned_indices.update(table.find_columns(headers))
    # A lab may use Task or Type for its own groups.
    if (role := table.get_column_index("role")) is not None and any(
        map(parse_role, set(compress(table.get_cells(role), patients)))
    ):
        assigned_indices.add(role)
    return _find_sections(table, samples) + [
        ExtraColumn(label.strip(), format_reference(table.labels, index), cells)
        for index, label in enumerate(table.labels)
        if index not in assigned_indices
        and classify_header(label) != "technical"
        and not (dialect.has_cycle_columns and label.isdecimal())
        and any(cells := table.get_cells(index))
        and cells != samples
    ]


def _find_sections(table: WellTable, samples: list[str]) -> list[ExtraColumn]:
    """Return a column of section titles, if rows of text divide a lab's table into sections."""
    is_ignored = resolve_columns([BLOCK_HEADER], table.layout.columns).get("ignore")
    if (
        table.dialect is not PLAIN_DIALECT
        or is_ignored
        or len(table.lines) == table.end - table.header_row - 1
    ):
        return []
    titles, title, data_lines, names = [], "", set(table.lines), set(samples)
    for line, row in enumerate(table.layout.rows[: table.end]):
        if line in data_lines:
            titles.append(title or "1")
        elif len(texts := set(map(clean_text, row)) - {""}) == 1 and texts.isdisjoint(names):
            title = texts.pop()
    return [ExtraColumn(BLOCK_HEADER, BLOCK_HEADER, titles)]
