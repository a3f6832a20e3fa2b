"""Lab-made tables: locating the header row, classifying columns, and suggesting `--columns`."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from statistics import median

import msgspec

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.reader_options import Columns, format_columns
from parsers.qpcr.column_options import (
    ALL_VALUE_COLUMNS,
    FIELD_ROLES,
    format_reference,
    resolve_columns,
)
from parsers.qpcr.dialects import PLAIN_DIALECT
from parsers.qpcr.headers import (
    CQ_KEYS,
    HEADER_SEARCH_COLUMNS,
    HEADER_SEARCH_ROWS,
    MEAN_CQ_KEYS,
    SAMPLE_KEYS,
    TARGET_KEYS,
    WELL_KEYS,
    classify_header,
    is_mean_header,
    is_replicate_header,
    is_statistic_header,
)
from parsers.qpcr.keywords import (
    CQ_LIKE_HEADER,
    NO_CQ_MARKERS,
    NO_CQ_NUMBERS,
    is_fractional,
    is_no_cq_marker,
    parse_cq_number,
    to_header_key,
)
from parsers.qpcr.positions import parse_well_position
from parsers.tabular.cells import CellRows, clean_text, is_blank

MIN_MEDIAN_CQ = 15  # log2 expression of the supported platforms has a lower median
MAX_PLAUSIBLE_CQ = 50
_COVARIATE = re.compile(
    r"(?i)(?<![a-z])(?:age|bmi|[od]s|[dpr]fs|time|(?:day|month|year)s?|size|[cm]m|ng|conc\w*"
    r"|weight|percent|pct|rin|dv200)(?![a-z0-9])|%"
)
# Evidence that a column or header names genes. Never used to choose a run's reference genes.
REFERENCE_GENE = re.compile(
    r"(?i)(?<![a-z0-9])[hmr]?(?:gapdh?|g3pdh|actb|(?:beta|b|β)?[ -]?actin|b2m|hprt1?|tbp|gusb|ppia"
    r"|rplp0|36b4|rpl13a|ywhaz|ubc|ubq\d*|ef1a|18s|rna?18s\d?|u6|rnu6b?)(?![a-z0-9])"
)
_NO_CQ_VALUES = frozenset((*NO_CQ_MARKERS, *NO_CQ_NUMBERS))
_NAME_KEYS = WELL_KEYS | SAMPLE_KEYS | TARGET_KEYS
_KNOWN_KEYS = SAMPLE_KEYS | TARGET_KEYS | CQ_KEYS | MEAN_CQ_KEYS


class LabTable(msgspec.Struct, frozen=True, dict=True):
    """A header row and the non-blank rows under it, before any column has a meaning."""

    start: int  # the index of the header row
    labels: list[str]
    rows: CellRows

    @cached_property
    def keys(self) -> list[str]:
        return list(map(to_header_key, self.labels))

    @cached_property
    def columns(self) -> list[list[str]]:
        """Each column's non-empty cells. A row with only its first cell filled is a note."""
        rows = (row for row in self.rows if any(row[1:]))
        columns = zip_longest(self.labels, *rows, fillvalue="")
        return [list(filter(None, map(str.strip, cells))) for _, *cells in columns]

    @cached_property
    def value_indices(self) -> list[int]:
        """The columns of decimal numbers whose header names no covariate, group or position."""
        return [
            index
            for index, label in enumerate(self.labels)
            if self.keys[index] not in _NAME_KEYS
            and (self.keys[index] in CQ_KEYS or _has_decimal_values(self.columns[index]))
            and classify_header(label) not in ("specimen", "ambiguous")
            and not _COVARIATE.search(label)
        ]

    @cached_property
    def cq_indices(self) -> list[int]:
        """The value columns whose numbers are in the range of Cq values."""
        numbers = {index: sorted(self.get_numbers([index])) for index in self.value_indices}
        # The largest may be a total, or a Cq that lost its decimal mark.
        usual_indices = {
            i
            for i, column_values in numbers.items()
            if is_cq_range(column_values[:-1] if len(column_values) > 3 else column_values)
        }
        # Beside those, an abundant reference gene such as 18S may have a Cq below the usual range.
        early_indices = {
            index
            for index, column_values in numbers.items()
            if REFERENCE_GENE.search(self.labels[index])
            and column_values
            and 5 < column_values[-1] < MIN_MEDIAN_CQ
        }
        return sorted(usual_indices | early_indices) if usual_indices else []

    def select_measured(self, indices: Iterable[int]) -> list[int]:
        """Return those of `indices` whose header names no statistic."""
        return [index for index in indices if not is_statistic_header(self.labels[index])]

    def select_means(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if is_mean_header(self.labels[index])]

    def get_numbers(self, indices: Sequence[int]) -> list[float]:
        """Return the columns' numbers, without those that mean no Cq, such as 999."""
        numbers = (parse_cq_number(cell) for index in indices for cell in self.columns[index])
        return [number for number in numbers if number and number not in _NO_CQ_VALUES]

    def find_column(self, keys: Collection[str]) -> int | None:
        return next((self.keys.index(key) for key in keys if key in self.keys), None)


def is_cq_range(numbers: Sequence[float]) -> bool:
    if not numbers or min(numbers) <= 0 or max(numbers) > MAX_PLAUSIBLE_CQ:
        return False
    return median(numbers) >= MIN_MEDIAN_CQ


def find_lab_table(rows: CellRows, columns: Columns | None = None) -> LabTable:
    """Return the part of the table within HEADER_SEARCH_ROWS and HEADER_SEARCH_COLUMNS."""
    head = [row[:HEADER_SEARCH_COLUMNS] for row in rows[:HEADER_SEARCH_ROWS]]
    widths = [len(row) - row.count("") for row in head]
    max_width = max(widths, default=0)
    candidates = [index for index, width in enumerate(widths) if 2 * width > max_width]
    if not candidates:
        return LabTable(0, [], [])
    named_columns = {
        to_header_key(header) for headers in (columns or {}).values() for header in headers
    }
    known = (_KNOWN_KEYS | named_columns) - {""}
    # The header is the first full row, unless a later one, above all numbers, has more known keys.
    start, best_count = candidates[0], 0
    for index in candidates:
        if (count := len(known.intersection(map(to_header_key, head[index])))) > best_count:
            start, best_count = index, count
        numbers = (cell for cell in head[index] if cell[:1].isdigit())
        if (index > start and "".join(head[index][1:]).isdecimal()) or any(
            map(is_fractional, numbers)
        ):
            break
    body = [row for row in head[start + 1 :] if not is_blank(row)]
    return make_lab_table(start, head[start], body)


def make_lab_table(start: int, header: Sequence[str], body: CellRows) -> LabTable:
    padding = [""] * (max(map(len, body), default=0) - len(header))
    return LabTable(start, [*map(clean_text, header), *padding], body)


def make_columns_error(
    table: LabTable, problem: str, fix: str, file: str, columns: Columns | None = None
) -> InputError:
    """Return a refusal that lists the table's headers and a `--columns` option for it."""
    header_hint = f"Its headers are {format_headers(table.labels)}. "
    if suggestion := suggest_columns(table, columns or {}):
        header_hint += (
            f"If these are the right columns, add {format_columns(suggestion)}. Otherwise: "
        )
        fix = fix[0].lower() + fix[1:]
    return InputError(problem, header_hint + fix, file=file)


def format_headers(labels: Sequence[str]) -> str:
    return format_truncated_list((quote_cell(label) for label in labels if label.strip()), 24)


def _has_decimal_values(cells: Sequence[str]) -> bool:
    """Whether the cells are mostly numbers with decimals, or say that nothing amplified."""
    if "".join(cells).isdecimal():  # the quick answer for a column of counts
        return set(cells) == {"40"}
    present = [cell for cell in cells if not is_no_cq_marker(cell)]
    numbers = [number for cell in present if (number := parse_cq_number(cell)) is not None]
    if not present:
        return any(cell.casefold().startswith(("undet", "no c")) for cell in cells)
    if 2 * len(numbers) <= len(present):
        return False
    return set(numbers) == {40} or not all(number.is_integer() for number in numbers)


def suggest_columns(table: LabTable, columns: Columns) -> dict[str, list[str]]:
    """Return the likeliest header for each role, for a person to confirm, or {}."""
    explicit_columns = resolve_columns(table.labels, columns)
    indices_by_role: dict[str, list[int]] = {
        role: list(explicit_columns[role]) for role in FIELD_ROLES if role in explicit_columns
    }
    for role in ("sample", "target"):
        if (
            role not in indices_by_role
            and (index := table.find_column(PLAIN_DIALECT.header_keys[role])) is not None
        ):
            indices_by_role[role] = [index]
    cq = indices_by_role["cq"] = indices_by_role.get("cq") or _suggest_cq_columns(table)
    is_wide = len(cq) > 1 and not all(is_replicate_header(table.labels[index]) for index in cq)
    _suggest_name_columns(table, indices_by_role, is_wide=is_wide)
    has_wells = "well" in indices_by_role or table.find_column(WELL_KEYS) is not None
    name_count = len(indices_by_role.keys() & {"sample", "target"})
    if not cq or not (has_wells or name_count >= (1 if is_wide else 2)):
        return {}
    suggestion: dict[str, list[str]] = {
        role: [format_reference(table.labels, index) for index in indices_by_role[role]]
        for role in FIELD_ROLES
        if role in indices_by_role
    }
    measured = table.select_measured(table.value_indices)
    if is_wide and cq == measured and len(indices_by_role.get("target", ())) < 2:
        suggestion["cq"] = [ALL_VALUE_COLUMNS]
    return suggestion


def _suggest_name_columns(
    table: LabTable, indices_by_role: dict[str, list[int]], *, is_wide: bool
) -> None:
    """Add to `indices_by_role` the columns that may name the wells, samples and targets."""
    assigned_indices = {index for indices in indices_by_role.values() for index in indices}
    unassigned_indices = [
        index
        for index, label in enumerate(table.labels)
        if index not in assigned_indices
        and table.columns[index]
        and index not in table.value_indices
        and classify_header(label) in ("specimen", "unknown")
    ]
    unassigned_indices.sort(
        key=lambda index: all(parse_cq_number(cell) is not None for cell in table.columns[index])
    )
    genes = [
        index
        for index in unassigned_indices
        if any(map(REFERENCE_GENE.search, table.columns[index]))
    ]
    if genes and ("target" not in indices_by_role or (is_wide and len(indices_by_role["cq"]) == 2)):
        indices_by_role["target"] = sorted([*indices_by_role.get("target", ()), genes[0]])
        unassigned_indices.remove(genes[0])
    missing = [role for role in ("sample", "target") if role not in indices_by_role]
    if is_wide:  # its headers supply one of the two names
        missing = missing[:-1]
    wells = [
        index for index in unassigned_indices if all(map(parse_well_position, table.columns[index]))
    ]
    if wells and len(unassigned_indices) > len(missing) and table.find_column(WELL_KEYS) is None:
        indices_by_role.setdefault("well", wells[:1])
        unassigned_indices.remove(wells[0])
    indices_by_role.update(
        (role, [index]) for role, index in zip(missing, unassigned_indices, strict=False)
    )


def _suggest_cq_columns(table: LabTable) -> list[int]:
    for keys in (CQ_KEYS, MEAN_CQ_KEYS):
        if named_columns := [index for index in table.value_indices if table.keys[index] in keys]:
            return named_columns[:1]
    measured = table.select_measured(table.cq_indices)
    cq_like_indices = [index for index in measured if CQ_LIKE_HEADER.search(table.labels[index])]
    return cq_like_indices or measured or table.select_means(table.cq_indices)
