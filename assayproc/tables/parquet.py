"""Writing of a table as a Parquet file.

Arrays are built from their buffers, because `pa.array` imports pandas, which takes longer than
processing a cartridge.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from assayproc.tables.model import Table, TableCell
from parsers.core.model import Mask


def write_parquet(table: Table, path: Path) -> None:
    """Write `table` to a new file at `path`. None and NaN become nulls."""
    arrays = [
        _convert_gene_labels(tuple(cells)) if header == "gene" else _convert_cells(cells)
        for header, cells in table.columns.items()
    ]
    if table.numbers is not None:
        numbers = np.ascontiguousarray(table.numbers.T)
        is_valid = ~np.isnan(numbers)
        values = (numbers == 1).astype(np.int8) if table.is_binary else numbers
        data_type = pa.from_numpy_dtype(values.dtype)
        arrays += [_build_array(data_type, *pair) for pair in zip(is_valid, values, strict=True)]
    with path.open("xb") as file:
        pq.write_table(pa.Table.from_arrays(arrays, table.headers), file, use_dictionary=False)


@lru_cache(maxsize=1)  # normalized, expression and detected list the same genes
def _convert_gene_labels(genes: tuple[TableCell, ...]) -> pa.Array:
    return _convert_cells(genes)


def _convert_cells(cells: Sequence[TableCell]) -> pa.Array:
    """Return the array that `pa.array(cells, from_pandas=True)` returns."""
    values: list[Any] = [None if isinstance(c, float) and math.isnan(c) else c for c in cells]
    is_valid = np.array([value is not None for value in values], np.bool_)
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pa.nulls(len(values))
    if types == {str}:
        texts = [(value or "").encode() for value in values]
        offsets = np.fromiter(accumulate(map(len, texts), initial=0), np.int32)
        return _build_array(pa.string(), is_valid, offsets, b"".join(texts))
    if types == {bool}:
        return _build_array(pa.bool_(), is_valid, _pack_bits(np.array(values, np.bool_)))
    if types == {int}:
        return _build_array(pa.int64(), is_valid, np.array([v or 0 for v in values], np.int64))
    if types <= {int, float, np.float64}:
        return _build_array(pa.float64(), is_valid, np.array(values, np.float64))
    return pa.array(cells, from_pandas=True)


def _build_array(data_type: pa.DataType, is_valid: Mask, *data: NDArray[Any] | bytes) -> pa.Array:
    buffers = [pa.py_buffer(buffer) for buffer in (_pack_bits(is_valid), *data)]
    return pa.Array.from_buffers(data_type, len(is_valid), buffers)


def _pack_bits(mask: Mask) -> NDArray[np.uint8]:
    return np.packbits(mask, bitorder="little")
