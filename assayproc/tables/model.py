"""Result tables, without pandas, whose import dominates a small job."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

import msgspec
lazy import pandas as pd

from parsers.core.model import Floats, Matrix

type TableCell = str | float | int | bool | None


class Table(msgspec.Struct, frozen=True):
    """Named columns of cells, optionally followed by one column of numbers per sample."""

    columns: Mapping[str, Sequence[TableCell]]
    samples: Sequence[str] = ()
    numbers: Floats | None = None  # one row per table row; NaN is an empty cell
    is_binary: bool = False  # the numbers are 0, 1 or NaN, which Parquet stores as integers

    @property
    def headers(self) -> list[str]:
        return [*self.columns, *self.samples]


def build_table_from_records(
    record_type: type[msgspec.Struct], rows: Iterable[msgspec.Struct], names: Sequence[str] = ()
) -> Table:
    """Return a table of `rows`, with a column for each of `names`, or else for each field."""
    rows, names = list(rows), names or record_type.__struct_fields__
    return Table({name: list(map(attrgetter(name), rows)) for name in names})


def build_table_from_rows(rows: Sequence[Mapping[str, TableCell]]) -> Table:
    """Return a table with one column for every key that any of `rows` has."""
    headers = dict.fromkeys(key for row in rows for key in row)
    return Table({key: [row.get(key) for row in rows] for key in headers})


def build_table_from_matrix(matrix: Matrix) -> Table:
    """Return `matrix` with genes in rows, since a spreadsheet cannot hold 19,000 columns."""
    return Table({"gene": matrix.genes}, matrix.samples, matrix.values.T)


def to_frame(table: Table) -> pd.DataFrame:
    frame = pd.DataFrame({name: list(cells) for name, cells in table.columns.items()})
    if table.numbers is None:
        return frame
    return pd.concat([frame, pd.DataFrame(table.numbers, columns=list(table.samples))], axis=1)


def build_matrix_frame(matrix: Matrix) -> pd.DataFrame:
    """Return `matrix` as a frame with samples in rows, and scale and platform in `attrs`."""
    frame = pd.DataFrame(
        matrix.values,
        index=pd.Index(matrix.samples, name="sample"),
        columns=pd.Index(matrix.genes, name="gene"),
    )
    frame.attrs.update(scale=matrix.scale, platform=matrix.platform)
    return frame
