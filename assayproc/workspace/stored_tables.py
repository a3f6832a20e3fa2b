"""Read a revision's CSV tables back, after checking their hashes."""

import csv
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.csv as pa_csv

from assayproc.tables.model import Table, TableCell
from assayproc.workspace.revisions import Revision
from parsers.core.errors import InputError
from parsers.tabular.cells import unescape_formula_prefix

_MATRIX_LABELS = ("gene", "class")


def read_verified_bytes(root: Path, revision: Revision, file: str) -> bytes:
    path = root / revision.path / file
    data = path.read_bytes() if path.exists() else b""
    if hashlib.sha256(data).hexdigest() != revision.outputs[file]:
        raise InputError(
            "has been changed or removed since it was written",
            "Restore it from a backup, or make a new revision with `assayproc reprocess`",
            file=str(path),
        )
    return data


def read_table(root: Path, revision: Revision, name: str) -> Table:
    data, text_columns = (
        read_verified_bytes(root, revision, f"{name}.csv"),
        revision.text_columns[name],
    )
    if data.startswith(b"gene"):
        return _read_matrix(data, len(text_columns) or 1)
    headings, *rows = _parse_rows(data)
    columns = list(zip(*rows, strict=True)) or [()] * len(headings)
    return Table(
        {
            heading: list(
                map(unescape_formula_prefix if heading in text_columns else _parse_cell, cells)
            )
            for heading, cells in zip(headings, columns, strict=True)
        }
    )


def _read_matrix(data: bytes, label_count: int) -> Table:
    """Parse a matrix. Columns are named by index, since a sample may be named `class`."""
    samples = list(map(unescape_formula_prefix, next(_parse_rows(data))[label_count:]))
    types = [pa.string()] * label_count + [pa.float64()] * len(samples)
    names = list(map(str, range(len(types))))
    table = pa_csv.read_csv(
        pa.BufferReader(data),
        pa_csv.ReadOptions(
            column_names=names, skip_rows_after_names=1, use_threads=False, block_size=len(data) + 1
        ),
        pa_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pa_csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=[""]),
    )
    labels = {
        label: list(map(unescape_formula_prefix, table.column(index).to_pylist()))
        for index, label in enumerate(_MATRIX_LABELS[:label_count])
    }
    numbers = np.empty((table.num_rows, len(samples)))
    if numbers.size:  # as a tensor, since `to_numpy` imports pandas
        (batch,) = table.select(names[label_count:]).combine_chunks().to_batches()
        numbers = np.asarray(batch.to_tensor(null_to_nan=True))
    return Table(labels, samples, numbers)


def _parse_rows(data: bytes) -> Iterator[list[str]]:
    return csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""))


def _parse_cell(cell: str) -> TableCell:
    if cell in ("", "true", "false"):
        return cell == "true" if cell else None
    return int(cell) if cell.lstrip("-").isdecimal() else float(cell)
