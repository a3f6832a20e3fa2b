"""Detection of tables of wells in rows of cells, for every dialect."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from itertools import groupby

from parsers.core.limits import check_limit
from parsers.qpcr.column_options import resolve_columns
from parsers.qpcr.dialects import DIALECTS, PLAIN_DIALECT, RAW_CSV_DIALECT, Dialect
from parsers.qpcr.headers import (
    HEADER_SEARCH_COLUMNS,
    HEADER_SEARCH_ROWS,
    SAMPLE_KEYS,
    TARGET_KEYS,
    WELL_KEYS,
)
from parsers.qpcr.keywords import is_no_cq_marker, is_units_row, parse_cq_number, to_header_key
from parsers.qpcr.layout.well_table import Layout, WellTable
from parsers.qpcr.positions import is_well_name, parse_well_position
from parsers.tabular.cells import CellRows, clean_text, is_blank
lazy from parsers.qpcr.layout.lab_tables import find_lab_table

MAX_TABLES = 2000  # SDS repeats its headings for each of up to 384 detectors

_NAME_KEYS = SAMPLE_KEYS | TARGET_KEYS
_STACKED_HEADER_KEYS = frozenset(dialect.stacked_header_key for dialect in DIALECTS) - {""}
_SECTION = re.compile(r"\s*\[[A-Za-z ]+\]\s*")
# The value beside these, `95` or `B1`, can stand in the column of wells.
_FOOTER = re.compile(r"(?i)\s*(?:RQ Min/Max Conf|Endogenous Control|Reference (?:Sample|Biogroup))")
# After `Ct `, what names a statistic of the Cq and not a dye.
_STATISTIC = re.compile(
    r"(?:mean|avg|average|median|dev|sd|std|se|err|conf|thres|comment|value|min|max)|\d", re.I
)


def iter_header_rows(rows: CellRows) -> Iterator[tuple[int, frozenset[str]]]:
    """Yield the index and header keys of each row that could be a header row."""
    for index, row in enumerate(rows):
        if header_keys := _get_header_keys(row):
            yield index, header_keys


def _get_header_keys(row: list[str]) -> frozenset[str] | None:
    if len(row) < 2 or row[0][:1].isdigit() or row[1][:1].isdigit():
        return None
    if parse_well_position(row[0]) or parse_well_position(row[1]):
        return None
    header_keys = frozenset(map(to_header_key, filter(None, row[:HEADER_SEARCH_COLUMNS])))
    return header_keys if len(header_keys) > 1 else None


def join_leading_rows(rows: CellRows) -> str:
    """Join the leading rows into text, for patterns that must not depend on the separator."""
    lines = (
        " ".join(filter(None, row[:HEADER_SEARCH_COLUMNS])) for row in rows[:HEADER_SEARCH_ROWS]
    )
    return "\n".join(line.strip()[:400] for line in lines)


def find_tables(layout: Layout, file: str, sheet: str = "") -> list[WellTable]:
    """Return every table in `layout` that has a Cq for each well."""
    rows, columns = layout.rows, layout.columns
    # With `--columns`, a row needs no known header to be the header row.
    header = rows[find_lab_table(rows, columns).start] if columns and rows else None
    named_keys = {to_header_key(name) for headers in columns.values() for name in headers}
    tables: list[WellTable] = []
    banner_dialects: set[Dialect] = set()
    start, end, candidate_count = -1, 0, 0
    while (start := max(start + 1, end)) < len(rows):
        header_keys = _get_header_keys(rows[start]) or frozenset()
        is_named = rows[start] == header or not header_keys.isdisjoint(named_keys)
        if not (
            is_named or not header_keys.isdisjoint(WELL_KEYS) or _can_omit_well_column(header_keys)
        ):
            continue
        if not candidate_count:
            preamble = join_leading_rows(rows[:start])
            banner_dialects = {
                dialect for dialect in DIALECTS if preamble and dialect.matches_banner(preamble)
            }
        candidate_count += 1
        check_limit(candidate_count, MAX_TABLES, "rows of headings", "Split it", file)
        is_stacked = not header_keys.isdisjoint(_STACKED_HEADER_KEYS)
        labels = (
            _join_stacked_headers(rows, start)
            if is_stacked
            else rows[start][:HEADER_SEARCH_COLUMNS]
        )
        empty_table = WellTable(
            dialect=PLAIN_DIALECT,
            file=file,
            sheet=sheet,
            labels=labels,
            header_row=start,
            layout=layout,
            assigned=resolve_columns(labels, columns),
        )
        if not (empty_tables := _match_dialect(empty_table, banner_dialects)):
            continue
        filled_table = _attach_rows(empty_tables[0], rows)
        title = _parse_table_title(filled_table.dialect, rows[max(end, start - 10) : start])
        if tables:  # with no title of their own, these are headings repeated on a new page
            title = title or {"dye": tables[-1].dye, "page": tables[-1].page}
            filled_table = replace(
                filled_table,
                preceding_row_count=tables[-1].preceding_row_count + len(tables[-1].rows),
            )
        end = filled_table.end
        dye, page = title.get("dye", ""), title.get("page", "")
        if len(empty_tables) == 1 and not (dye or page):
            tables.append(filled_table)
            continue
        tables += [
            replace(
                filled_table,
                dye=dye_table.dye or dye,
                page=page,
                assigned=dye_table.assigned,
                is_reference=dye_table.is_reference,
            )
            for dye_table in empty_tables
        ]
    tables = [
        table for table in tables if table.dialect is not PLAIN_DIALECT or _has_cq_values(table)
    ]
    return _disambiguate_page_names(_join_continuations(tables))


def _join_continuations(tables: list[WellTable]) -> list[WellTable]:
    """Join consecutive tables with equal headers, so that a column is judged over all its rows."""
    joined = []
    for _, group in groupby(tables, lambda t: (t.labels, t.dye, t.page, t.assigned)):
        first, *rest = parts = list(group)
        if rest:
            first = replace(
                first,
                lines=[line for part in parts for line in part.lines],
                rows=[row for part in parts for row in part.rows],
                unassigned_lines=[line for part in parts for line in part.unassigned_lines],
            )
        joined.append(first)
    return joined


def _disambiguate_page_names(tables: list[WellTable]) -> list[WellTable]:
    """Make Rotor-Gene page names unique per analysis, since they are used as target names."""
    analyses = {(table.dye, table.page) for table in tables}
    dyes, pages = (Counter(analysis[axis] for analysis in analyses) for axis in (0, 1))

    def get_page_name(table: WellTable) -> str:
        if re.fullmatch(r"Page \d+", table.page) and dyes[table.dye] == 1:
            return ""
        return f"{table.page} {table.dye}" if pages[table.page] > 1 else table.page

    return [replace(table, page=get_page_name(table)) if table.page else table for table in tables]


def find_setup_table(rows: CellRows, results_table: WellTable, sheet: str) -> WellTable | None:
    """Return the plate's set-up table, read in the dialect of `results_table`, or None."""
    for start, header_keys in iter_header_rows(rows):
        if "well" in header_keys and not header_keys.isdisjoint(("task", "welltype")):
            labels = rows[start][:HEADER_SEARCH_COLUMNS]
            table = replace(
                results_table, sheet=sheet, labels=labels, header_row=start, assigned={}
            )
            if sheet != results_table.sheet or not table.find_candidate_columns("cq"):
                return _attach_rows(table, rows)
    return None


def _can_omit_well_column(header_keys: frozenset[str]) -> bool:
    return len(header_keys & _NAME_KEYS) > 1 or not header_keys.isdisjoint(_STACKED_HEADER_KEYS)


def _match_dialect(header_table: WellTable, banner_dialects: set[Dialect]) -> list[WellTable]:
    """Return empty tables in the first matching dialect: one, one per dye, or none."""
    header_keys = frozenset(header_table.keys)
    for dialect in DIALECTS:
        if not (
            dialect is PLAIN_DIALECT
            or dialect in banner_dialects
            or dialect.matches_headers(header_keys)
        ):
            continue
        table = header_table if dialect is PLAIN_DIALECT else replace(header_table, dialect=dialect)
        has_names = all(table.find_candidate_columns(name) for name in ("sample", "target"))
        if not (has_names or table.find_candidate_columns("well")):
            continue
        if "cq" in table.assigned:
            return [table]
        if dialect.paired_columns:
            return _split_pairs(table)
        if "{}" in dialect.columns.get("cq", ""):
            if dyes := _find_header_dyes(table.labels):
                return [replace(table, dye=dye) for dye in dyes]
        elif table.find_candidate_columns("cq"):
            return [table]
    return []


def _split_pairs(table: WellTable) -> list[WellTable]:
    """Return a table for each of `Dialect.paired_columns`; the last is the reference genes'."""
    pairs = table.dialect.paired_columns
    tables = []
    for target, cq in pairs:
        others = "|".join(header for pair in pairs if pair != (target, cq) for header in pair)
        assigned = {
            "target": tuple(table.find_columns(target)),
            "cq": tuple(table.find_columns(cq)),
            **table.assigned,
            "ignore": (*table.assigned.get("ignore", ()), *table.find_columns(others)),
        }
        tables.append(replace(table, assigned=assigned, is_reference=(target, cq) == pairs[-1]))
    return tables


def _find_header_dyes(labels: Sequence[str]) -> list[str]:
    """Return the dye names in headers such as `Ct SYBR`."""
    matches = (re.fullmatch(r"(?i)ct[ _]+(\S.*)", label.strip()) for label in labels)
    return list(
        dict.fromkeys(match[1] for match in matches if match and not _STATISTIC.match(match[1]))
    )


def _join_stacked_headers(rows: CellRows, start: int) -> list[str]:
    """Join Biomark's three header rows (probe, subject, quantity) into one header per column."""
    upper = [row for row in rows[max(0, start - 6) : start] if not is_blank(row)][-2:]
    if len(upper) < 2:
        return rows[start]
    labels = []
    for cells in zip(*upper, rows[start][:HEADER_SEARCH_COLUMNS], strict=False):
        probe, subject, label = map(clean_text, cells)
        if to_header_key(subject) == "ct":
            labels.append(f"Ct {probe}" if to_header_key(label) == "value" else f"{label} {probe}")
        elif to_header_key(subject) in ("chamber", "sample"):
            labels.append(f"{subject} {label}")
        else:
            labels.append(f"{label} {subject}")
    return labels


def _attach_rows(table: WellTable, rows: CellRows) -> WellTable:
    """Return `table` with its rows, skipping blank rows and notes, up to the next header."""
    well_columns = table.find_candidate_columns("well")
    cq_columns = table.find_candidate_columns("cq")
    name_columns = table.find_candidate_columns("sample") + table.find_candidate_columns("target")
    # In a free-form table, a well's label may be any text.
    is_free_form = table.dialect in (PLAIN_DIALECT, RAW_CSV_DIALECT) or not well_columns
    if is_free_form:
        body_rows = rows[table.header_row + 1 : table.header_row + HEADER_SEARCH_ROWS]
        well_columns = [
            i for i in well_columns if any(row[i].strip() for row in body_rows if i < len(row))
        ]
    first_well = well_columns[0] if well_columns else len(table.labels)
    if table.dialect is RAW_CSV_DIALECT:  # which may name neither sample nor target
        name_columns += table.find_columns("role|status")
    lines, unassigned_lines, is_past_gap = list[int](), [], False

    def is_data_row(row: list[str]) -> bool:
        """Return whether a free-form row has two names, or a name and a Cq, unlike a footnote."""
        has_well = not well_columns or _count_filled_cells(row, well_columns) > 0
        return (
            is_free_form
            and has_well
            and _count_filled_cells(row, name_columns + cq_columns[:1]) > 1
        )

    # The usual case, consecutive rows that start with a well, needs none of the checks below.
    next_line = table.header_row + 1
    while well_columns and first_well < 2 and next_line < len(rows):
        row = rows[next_line]
        if len(row) < 2 or (first_well and row[0]) or not is_well_name(row[first_well]):
            break
        next_line += 1
    lines += range(table.header_row + 1, next_line)
    for line in range(next_line, len(rows)):
        row = rows[line]
        if (well_columns or is_past_gap) and _is_footer_row(
            row, cq_columns, allow_any_column=is_past_gap
        ):
            continue
        if well_columns and first_well < len(row) and is_well_name(row[first_well].strip()):
            lines.append(line)
        elif is_blank(row):
            is_past_gap = True
        elif (
            is_free_form
            and not lines
            and is_units_row(row, well_columns + name_columns, cq_columns)
        ):
            continue
        elif _is_table_end(row, table, is_free_form=is_free_form):
            break
        elif any(
            is_well_name(clean_text(row[i])) for i in well_columns if i < len(row)
        ) or is_data_row(row):
            lines.append(line)
        elif any(parse_cq_number(row[i]) for i in cq_columns if i < len(row)):
            unassigned_lines.append(line)
    return replace(
        table, lines=lines, rows=[rows[line] for line in lines], unassigned_lines=unassigned_lines
    )


def _is_footer_row(row: list[str], cq_columns: list[int], *, allow_any_column: bool) -> bool:
    """Return whether `row` is a footer setting, and not a sample with a similar name.

    With `allow_any_column`, the setting's key need not be in the first column.
    """
    if row and _FOOTER.match(row[0]):
        return (
            not _count_filled_cells(row, cq_columns)
            or _count_filled_cells(row, range(len(row))) < 3
        )
    return (
        allow_any_column
        and _count_filled_cells(row, range(len(row))) < 3
        and any(map(_FOOTER.match, row))
    )


def _count_filled_cells(row: list[str], columns: Iterable[int]) -> int:
    return sum(bool(row[i].strip()) for i in columns if i < len(row))


def _is_table_end(row: list[str], table: WellTable, *, is_free_form: bool) -> bool:
    if _SECTION.fullmatch("".join(row)):
        return True
    header_keys = [to_header_key(cell) for cell in row[:HEADER_SEARCH_COLUMNS]]
    if is_free_form:  # a sample may well be called Sample, and a gene Target
        return any(
            i < len(header_keys) and header_keys[i] == table.keys[i]
            for i in table.find_candidate_columns("cq")
        )
    return (
        len((table.dialect.all_header_keys | {"cycle", "temperature"}).intersection(header_keys))
        > 1
    )


def _parse_table_title(dialect: Dialect, rows: CellRows) -> dict[str, str]:
    for line in reversed(join_leading_rows(rows).splitlines()) if dialect.title else ():
        if match := re.search(dialect.title, line, re.IGNORECASE):
            return {name: text or "" for name, text in match.groupdict().items()}
    return {}


def _has_cq_values(table: WellTable) -> bool:
    """Return whether a Ct or CP column holds Cq values, and not CT scans or chest pain."""
    cells = (
        cell
        for index in table.find_candidate_columns("cq")
        for cell in table.get_cells(index)
        if cell
    )
    return any(parse_cq_number(cell) or is_no_cq_marker(cell) for cell in cells)
