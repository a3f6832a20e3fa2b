"""A table of wells, and the mapping of its columns to fields."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice, zip_longest

import msgspec

from parsers.core.errors import InputError
from parsers.core.reader_options import Columns, format_columns
from parsers.qpcr.column_options import FIELD_ROLES, format_reference
from parsers.qpcr.dialects import COMMON_HEADERS, PLAIN_DIALECT, Dialect, WellField
from parsers.qpcr.headers import is_mean_header
from parsers.qpcr.keywords import is_role_column, to_header_key
from parsers.qpcr.positions import parse_well_position
from parsers.tabular.cells import CellRows, clean_text, format_cell_location
from parsers.tabular.numbers import (
    DecimalSeparator,
    choose_decimal_separator,
    infer_decimal_separator,
)
lazy from parsers.qpcr.layout.lab_tables import format_headers


class Layout(msgspec.Struct, frozen=True, kw_only=True):
    """A worksheet's rows, as they are or reshaped to one table with a row for each Cq."""

    rows: CellRows
    columns: Columns  # `--columns`, as it applies to these rows
    source_lines: Sequence[int] | None = None  # if reshaped: each row's index in the worksheet
    is_wide: bool = False
    is_mean: bool = False
    warnings: tuple[str, ...] = ()


class WellTable(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A header row and its data rows; one table per dye if each dye has its own columns."""

    dialect: Dialect
    file: str
    sheet: str
    labels: Sequence[str]  # the headings as written
    header_row: int  # the index of the headings' row
    lines: Sequence[int] = ()  # the index of each row of the table
    rows: Sequence[list[str]] = ()
    preceding_row_count: int = 0  # rows in the tables before it
    unassigned_lines: Sequence[int] = ()  # rows among them that name no well
    dye: str = ""
    page: str = ""
    layout: Layout
    # Column indices by role, from `--columns` or `Dialect.paired_columns`. They override headers.
    assigned: Mapping[str, tuple[int, ...]] = {}
    is_reference: bool = False  # its targets are the run's reference genes

    # Caches are not fields, so that `replace` does not copy them.
    @cached_property
    def _indices(self) -> dict[WellField, int | None]:
        return {}

    @cached_property
    def _cells(self) -> dict[int, list[str]]:
        return {}

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Each column's header key; empty for an ignored column."""
        keys = list(map(to_header_key, self.labels))
        for index in self.assigned.get("ignore", ()):
            keys[index] = ""
        return tuple(keys)

    @property
    def is_mean(self) -> bool:
        """Whether the Cq column holds means of replicates."""
        labels = (self.labels[index] for index in self.assigned.get("cq", ()))
        return self.layout.is_mean or any(map(is_mean_header, labels))

    @property
    def is_summary(self) -> bool:
        """Whether it is a lab's compilation of Cq values, and so not known to be one plate."""
        return self.layout.is_wide or self.is_mean

    @property
    def end(self) -> int:
        """The index of the first row after the table."""
        return (self.lines[-1] if self.lines else self.header_row) + 1

    def get_column(self, name: WellField) -> list[str]:
        """Return the trimmed cells of field `name`, all empty if the table lacks it."""
        if name != "cq" and len(indices := self.assigned.get(name, ())) > 1:
            rows = zip(*map(self.get_cells, indices), strict=True)
            return [" ".join(filter(None, cells)) for cells in rows]
        index = self.get_column_index(name)
        return [""] * len(self.rows) if index is None else self.get_cells(index)

    def get_column_index(self, name: WellField) -> int | None:
        """Return the preferred non-empty column of field `name`; raise if candidates conflict."""
        if name not in self._indices:
            self._indices[name] = self._choose_column(name)
        return self._indices[name]

    def find_columns(self, headers: str) -> list[int]:
        """Return the columns matching `headers`, such as `Cq|Ct`; a final `*` matches a prefix."""
        return list(_match_columns(self.keys, headers.replace("{}", self.dye)))

    def find_candidate_columns(self, name: WellField) -> list[int]:
        if name in self.assigned:
            return list(self.assigned[name])
        dialect_headers = self.dialect.columns.get(name, "")
        common_headers = (
            "" if "{}" in dialect_headers and name == "cq" else COMMON_HEADERS.get(name, "")
        )
        matching_indices = self.find_columns(f"{dialect_headers}|{common_headers}".strip("|"))
        for assigned_indices in self.assigned.values():
            matching_indices = [
                index for index in matching_indices if index not in assigned_indices
            ]
        return matching_indices

    def get_cells(self, index: int) -> list[str]:
        if index not in self._cells:
            stored = self._stored_columns[index] if index < len(self._stored_columns) else ()
            joined = "".join(stored)
            if not joined:
                self._cells[index] = [""] * len(self.rows)
            else:
                is_plain = joined.isascii() and "'" not in joined
                self._cells[index] = list(map(str.strip if is_plain else clean_text, stored))
        return self._cells[index]

    @cached_property
    def _stored_columns(self) -> list[tuple[str, ...]]:
        return list(islice(zip_longest(*self.rows, fillvalue=""), len(self.labels)))

    def infer_field_decimal_separator(self, name: WellField) -> DecimalSeparator:
        """Return the decimal separator of field `name`, or of the Cq column if ambiguous."""
        return infer_decimal_separator(self.get_column(name)) or choose_decimal_separator(
            self.get_column("cq")
        )

    def make_error(
        self, problem: str, fix: str, line: int, column: int | None = None
    ) -> InputError:
        """Build an InputError located at row index `line`, or at its cell in `column`."""
        if self.layout.source_lines:
            line, column = self.layout.source_lines[line], None
        if not self.sheet:
            location = f"line {line + 1}"
        elif column is None:
            location = f"sheet {self.sheet}, row {line + 1}"
        else:
            location = format_cell_location(self.sheet, line, column)
        return InputError(problem, fix, file=self.file, location=location)

    def _choose_column(self, name: WellField) -> int | None:
        candidates = self.find_candidate_columns(name)
        empty = self.dialect.empty_name
        filled = [i for i in candidates if not {"", empty}.issuperset(self.get_cells(i))]
        if name == "role" and self.dialect is PLAIN_DIALECT:
            filled = [i for i in filled if is_role_column(self.keys[i], self.get_cells(i))]
        if name == "well":  # prefer `B1` to 13, whose position depends on the plate size
            filled.sort(key=lambda i: not any(map(parse_well_position, self.get_cells(i))))
        if not filled:
            return candidates[0] if candidates and name == "cq" else None
        best = filled[0]
        for alternative in filled[1:]:
            must_agree = name == "cq" or self.keys[alternative] == self.keys[best]
            if must_agree and self.get_cells(alternative) != self.get_cells(best):
                raise self.make_error(
                    f"has two different columns for the {'Cq' if name == 'cq' else name}, "
                    f"{self.labels[best].strip()!r} (column {best + 1}) and "
                    f"{self.labels[alternative].strip()!r} (column {alternative + 1})",
                    f"Its headers are {format_headers(self.labels)}. Keep only the one to use, "
                    f"or name it: {format_columns({name: format_reference(self.labels, best)})}"
                    if name in FIELD_ROLES
                    else "Keep only the one to use",
                    self.header_row,
                )
        return best


@lru_cache(maxsize=1024)
def _match_columns(keys: tuple[str, ...], headers: str) -> tuple[int, ...]:
    """Return the indices of `keys` that match `headers`. Cached, as exports share headers."""
    indices: list[int] = []
    for expected in headers.split("|") if headers else ():
        key = to_header_key(expected)
        if expected.endswith("*"):
            indices += [i for i, column_key in enumerate(keys) if column_key.startswith(key)][:1]
        elif key in keys:
            indices += [i for i, column_key in enumerate(keys) if column_key == key]
    return tuple(dict.fromkeys(indices))
