"""The lines of a large text file, decoded on demand."""

from collections.abc import Iterator
from itertools import islice, pairwise

from parsers.core.limits import MAX_ROWS, SPLIT_FILE_FIX, check_limit
from parsers.core.source import Source


class TextLines:
    """The lines that `split_into_lines` returns, as offsets into the file's bytes.

    Decoding and splitting the whole text would hold two more copies of the file in memory.
    """

    def __init__(self, source: Source) -> None:
        self.data = data = source.data if source.data.isascii() else source.text.encode()
        ends = {0, len(data)}
        for terminator in b"\n\r":
            offsets = list(islice(_find_offsets(data, terminator), MAX_ROWS + 1))
            check_limit(len(offsets), MAX_ROWS, "rows", SPLIT_FILE_FIX)
            ends.update(offset + 1 for offset in offsets if not data.startswith(b"\r\n", offset))
        self._offsets = sorted(ends)
        self.byte_counts = [end - start for start, end in pairwise(self._offsets)]

    def __len__(self) -> int:
        return len(self.byte_counts)

    def __getitem__(self, index: int) -> str:
        return self.data[self._offsets[index] : self._offsets[index + 1]].decode().rstrip("\r\n")


def _find_offsets(data: bytes, byte: int) -> Iterator[int]:
    offset = -1
    while (offset := data.find(byte, offset + 1)) >= 0:
        yield offset
