"""Conversion of a batch of delimited lines to an array, if every cell is a plain number."""

import numpy as np
lazy import pyarrow as pa

from parsers.core.model import Floats

_MISSING_MARKERS = (b"#N/A", b"NA", b"null")


def parse_number_batch(
    texts: list[str], separator: str, mark: str, width: int, *, use_pyarrow: bool
) -> Floats | None:
    """Return a row of `width` values for each of `texts`, or None if one holds anything else."""
    if mark == ",":
        if separator == "," or any("." in text for text in texts):
            return None
        texts = [text.replace(",", ".") for text in texts]
    values = _parse_with_pyarrow(texts, separator, width) if use_pyarrow else None
    if values is None:  # numpy also accepts spaces around a number
        values = _parse_with_numpy(texts, separator, width)
    return None if values is None or np.isinf(values).any() else values


def _parse_with_numpy(texts: list[str], separator: str, width: int) -> Floats | None:
    try:
        values = np.loadtxt(texts, np.float64, comments=None, delimiter=separator, ndmin=2)
    except ValueError:
        return None
    return values if values.shape == (len(texts), width) else None


def _parse_with_pyarrow(texts: list[str], separator: str, width: int) -> Floats | None:
    """Cast the cells as one string array, which takes half the time of `pyarrow.csv`.

    The array is a view of the text. Its elements alternate between a cell and the delimiter after
    it. Delimiters and empty cells are null, so the cast skips them.
    """
    data = "\n".join(["", *texts, ""]).encode()
    for marker in _MISSING_MARKERS:
        if marker[-1] in data:  # a search for one byte is far faster than `replace`
            data = data.replace(marker, b"nan")
    characters = np.frombuffer(data, np.uint8)
    delimiters = np.flatnonzero((characters == ord(separator)) | (characters == ord("\n")))
    cell_count = len(texts) * width
    if len(delimiters) != cell_count + 1 or (characters[delimiters[::width]] != ord("\n")).any():
        return None
    is_filled = np.diff(delimiters) > 1
    validity = np.packbits(is_filled.astype("<u2").view(np.uint8), bitorder="little")
    # Each int64 offset becomes the int32 pair (offset, offset + 1), with no strided copy.
    delimiters *= 2**32 + 1
    delimiters += 2**32
    buffers = [pa.py_buffer(buffer) for buffer in (validity, delimiters.view("<i4")[1:], data)]
    cells = pa.Array.from_buffers(pa.string(), 2 * cell_count, buffers)
    reader = pa.Table.from_arrays([cells], ["cell"]).to_reader()
    try:  # `Array.cast` would import pyarrow.compute, which doubles pyarrow's import time
        numbers = reader.cast(pa.schema({"cell": pa.float64()})).read_next_batch().column(0)
    except pa.ArrowInvalid:
        return None
    # From the buffer, since `to_numpy` imports pandas.
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers))[::2].copy()
    values[~is_filled] = np.nan
    return values.reshape(len(texts), width)
