"""Compare a revision's stored tables with a recomputed result.

Rows and columns are matched by name, so their order, a new column or a new table is no difference.
Explanatory text (reasons, notes, assumptions) is not compared.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table, TableCell
from assayproc.version import VERSION
from assayproc.workspace.revisions import Revision
from assayproc.workspace.stored_tables import read_table
lazy from assayproc.pipeline.result import Result

# Another processor or numpy version may round the last digits differently.
TOLERANCE = 1e-9
_KEY_COLUMNS = ("plate", "well", "sample", "signature", "group", "target", "gene", "class")
_WORDING_COLUMNS = ("reasons", "not_evaluable", "note", "assumes", "use", "genes_missing")
# Counts that follow from the detection and reading rules, not from arithmetic.
_RULE_COLUMNS = ("genes_detected", "wells_omitted")
# QC metrics relative to the passed samples, blanks left out. They are not compared, since they
# follow from columns that are.
_RELATIVE_COLUMN_SUFFIX = "_vs_passed"

type RowKey = tuple[tuple[TableCell, ...], int]


class TableDifference(NamedTuple):
    """A stored value that this version does not reproduce.

    `kind` is "number" where a measured or computed value changed. It is "rule" where a verdict or
    call changed, or where a value is now withheld or now given.
    """

    file: str
    kind: Literal["number", "rule"]
    description: str


def compare_tables(root: Path, revision: Revision, result: Result) -> Iterator[TableDifference]:
    """Yield the differences between the CSV tables of `revision` and those of `result`."""
    tables = result.tables
    for name in revision.text_columns:
        file = f"{name}.csv"
        if name not in tables:
            yield TableDifference(file, "rule", "is not written by this version")
        elif _hash_table(tables[name]) != revision.outputs[file]:
            for difference in _compare_table(file, read_table(root, revision, name), tables[name]):
                # No rule withholds a raw value, but another version's reader may read other cells.
                if name == "raw" and revision.versions["assayproc"] == VERSION:
                    yield difference._replace(kind="number")
                elif name == "detected":
                    yield difference._replace(kind="rule")
                else:
                    yield difference


def _hash_table(table: Table) -> str:
    return hashlib.sha256(b"".join(iter_csv_lines(table))).hexdigest()


def _compare_table(file: str, stored: Table, current: Table) -> Iterator[TableDifference]:
    key_columns = [name for name in stored.columns if name in _KEY_COLUMNS]
    if lost_columns := [name for name in key_columns if name not in current.columns]:
        yield TableDifference(file, "number", f"column {lost_columns[0]} is no longer written")
        return
    stored_rows, current_rows = (_index_rows(table, key_columns) for table in (stored, current))
    for key in sorted(stored_rows.keys() ^ current_rows.keys(), key=str):
        yield _describe_membership(file, f"row {_format_key(key)}", key in stored_rows)
    keys = [key for key in stored_rows if key in current_rows]

    for name, cells in stored.columns.items():
        if (
            name in key_columns
            or name in _WORDING_COLUMNS
            or name.endswith(_RELATIVE_COLUMN_SUFFIX)
        ):
            continue
        if name not in current.columns:
            yield TableDifference(file, "number", f"column {name} is no longer written")
            continue
        for key in keys:
            old, new = cells[stored_rows[key]], current.columns[name][current_rows[key]]
            if difference := _compare_cells(file, key, name, old, new):
                yield difference._replace(kind="rule") if name in _RULE_COLUMNS else difference

    current_columns = {sample: index for index, sample in enumerate(current.samples)}
    for sample in sorted(current_columns.keys() ^ set(stored.samples)):
        yield _describe_membership(file, f"sample {sample}", sample not in current_columns)
    if stored.numbers is None or current.numbers is None:
        return
    old_block = stored.numbers[[stored_rows[key] for key in keys]]
    new_block = current.numbers[[current_rows[key] for key in keys]]
    for old_values, sample in zip(old_block.T, stored.samples, strict=True):
        if sample in current_columns:
            new_values = new_block[:, current_columns[sample]]
            for index in np.flatnonzero(old_values != new_values):
                old, new = float(old_values[index]), float(new_values[index])
                if difference := _compare_cells(file, keys[index], sample, old, new):
                    yield difference


def _index_rows(table: Table, key_columns: Sequence[str]) -> dict[RowKey, int]:
    """Map each row's key cells, with their occurrence number, to its row index."""
    occurrences: Counter[tuple[TableCell, ...]] = Counter()
    row_indices = {}
    columns = (map(_normalize_cell, table.columns[name]) for name in key_columns)
    for row_index, cells in enumerate(zip(*columns, strict=True)):
        occurrences[cells] += 1
        row_indices[cells, occurrences[cells]] = row_index
    return row_indices


def _compare_cells(
    file: str, key: RowKey, column: str, old: TableCell, new: TableCell
) -> TableDifference | None:
    old, new = _normalize_cell(old), _normalize_cell(new)
    if old == new:
        return None
    description = (
        f"row {_format_key(key)}, column {column} is {_format_cell(old)}, "
        f"and is recomputed as {_format_cell(new)}"
    )
    if not (isinstance(old, float) and isinstance(new, float)):
        return TableDifference(file, "rule", description)
    is_close = math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return None if is_close else TableDifference(file, "number", description)


def _describe_membership(file: str, subject: str, is_stored: bool) -> TableDifference:
    return TableDifference(file, "rule", f"{subject} is now {'absent' if is_stored else 'present'}")


def _normalize_cell(cell: TableCell) -> TableCell:
    """Return None for an empty cell, and a float for a number."""
    if isinstance(cell, bool):
        return cell
    if isinstance(cell, int | float):
        return None if math.isnan(cell) else float(cell)
    return cell or None


def _format_key(key: RowKey) -> str:
    return " ".join(str(cell) for cell in key[0] if cell is not None)


def _format_cell(cell: TableCell) -> str:
    return "empty" if cell is None else str(cell).removesuffix(".0")
