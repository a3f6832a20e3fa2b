"""The rows of an RCC file's Code_Summary, exactly as the instrument writes them.

A row is a label (`CodeClass,Name,Accession,`) and a count. Lanes share their labels, so these are
parsed once, and each further lane is only compared with them, byte for byte.
"""

from collections import deque
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from parsers.core.model import Floats
from parsers.counts.probes import CodesetLayout, build_codeset
from parsers.tabular.cells import clean_text

# Labels are padded to the longest. This bounds the padded size, as a multiple of the rows' size.
_MAX_PADDING_FACTOR = 16
_MAX_DIGIT_COUNT = 8  # a longer count is left to the general parser
_ZEROS = np.uint64(int.from_bytes(b"0" * _MAX_DIGIT_COUNT))
# Element n selects the last n of `_MAX_DIGIT_COUNT` bytes.
_DIGIT_MASKS = np.array([2**64 - 256 ** (8 - count) for count in range(9)], "<u8")
_DIGIT_WEIGHTS = np.array([10**power for power in reversed(range(_MAX_DIGIT_COUNT))], np.float64)


class _Labels(msgspec.Struct, frozen=True):
    """A codeset's expected window at each line break. The first break precedes the first row.

    A window is `_MAX_DIGIT_COUNT` bytes that end with a count, the line break, and the next label.
    """

    layout: CodesetLayout
    line_break: bytes
    lengths: NDArray[np.intp]  # of each row without its count
    mask: NDArray[np.uint8]  # breaks x bytes: 255 within the break and the label, otherwise 0
    expected: bytes  # the windows after `mask`


_recent_labels: deque[_Labels] = deque(maxlen=8)


def parse_standard_rows(data: bytes) -> tuple[CodesetLayout, Floats] | None:
    """Return the codeset and counts of the rows in `data`, or None if any is not standard."""
    if not data.endswith(b"\n"):
        return None
    line_feeds = (np.frombuffer(b"\n" + data, np.uint8) == ord("\n")).nonzero()[0]
    for labels in tuple(_recent_labels):  # a copy, since another thread may append
        if (counts := _parse_counts(data, line_feeds, labels)) is not None:
            return labels.layout, counts
    if not (parsed := _parse_labels(data)):
        return None
    _recent_labels.appendleft(parsed)
    counts = _parse_counts(data, line_feeds, parsed)
    return None if counts is None else (parsed.layout, counts)


def _parse_counts(data: bytes, line_feeds: NDArray[np.intp], labels: _Labels) -> Floats | None:
    """Return the counts, or None unless each line of `data` is its label and then digits."""
    window_count, width = labels.mask.shape
    if window_count != len(line_feeds):
        return None
    padded = b"".join((bytes(_MAX_DIGIT_COUNT), labels.line_break, data, bytes(width)))
    all_windows = np.ndarray((len(padded) - width + 1,), f"V{width}", padded, strides=(1,))
    windows = all_windows[line_feeds].view(np.uint8).reshape(-1, width)
    if (windows & labels.mask).tobytes() != labels.expected:
        return None
    digit_counts = line_feeds[1:] - line_feeds[:-1] - labels.lengths
    if digit_counts.min() < 1 or digit_counts.max() > _MAX_DIGIT_COUNT:
        return None
    # Only a digit becomes 9 or less.
    words = (windows.view("<u8")[1:, 0] ^ _ZEROS) & _DIGIT_MASKS[digit_counts]
    digits = words.view(np.uint8).reshape(-1, _MAX_DIGIT_COUNT)
    return None if digits.max() > 9 else digits.astype(np.float64) @ _DIGIT_WEIGHTS


def _parse_labels(data: bytes) -> _Labels | None:
    line_break = b"\r\n" if data.endswith(b"\r\n") else b"\n"
    labels = tuple(line[: line.rfind(b",") + 1] for line in data.split(b"\n")[:-1])
    texts = [line_break + label for label in (*labels, b"")]
    lengths = np.array([len(text) for text in texts])
    width = _MAX_DIGIT_COUNT * (2 + int(lengths.max()) // _MAX_DIGIT_COUNT)  # whole words
    if width * len(labels) > _MAX_PADDING_FACTOR * len(data):
        return None
    if not (layout := _parse_codeset(labels)):
        return None
    offsets = np.arange(width) - _MAX_DIGIT_COUNT
    mask = ((offsets >= 0) & (offsets < lengths[:, None])).astype(np.uint8) * np.uint8(255)
    expected = np.array([bytes(_MAX_DIGIT_COUNT) + text for text in texts], f"S{width}")
    return _Labels(layout, line_break, lengths[:-1], mask, expected.tobytes())


@lru_cache(maxsize=64)
def _parse_codeset(labels: tuple[bytes, ...]) -> CodesetLayout | None:
    lines = [label[:-1].decode() for label in labels]
    if not all(line.isprintable() and '"' not in line for line in lines):
        return None
    rows = [[clean_text(cell) for cell in line.split(",")] for line in lines]
    if not all(len(row) == 3 and row[0] and row[1] for row in rows):
        return None
    classes, names, accessions = zip(*rows, strict=True)
    is_unique = len({(row[0].casefold(), row[1]) for row in rows}) == len(rows)
    return build_codeset(classes, names, accessions) if is_unique else None
