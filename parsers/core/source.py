"""A file's bytes, read once, so that the same content is hashed, archived and parsed."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
lazy import logging

lazy from bs4 import UnicodeDammit

from parsers.core.errors import InputError
from parsers.core.limits import MAX_FILE_BYTES, check_limit

_IN_ARCHIVE = re.compile(r"\.(?:zip|tar|t?gz)!", re.IGNORECASE)
_LANE_SUFFIX = re.compile(r"\.(?<=..)(?:rcc(?:\.gz)?|gz)$", re.IGNORECASE)
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Source:
    """The name and content of one input file or archive member."""

    name: str  # a path as the user gave it, or `archive!member`
    data: bytes
    path: Path | None = field(default=None, compare=False)  # absolute, if `data` is a whole file
    is_archived: bool = False  # a workspace accepted it, and nobody can edit it any more
    is_generated: bool = False  # built in memory from complete data, so never truncated

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def text(self) -> str:
        return decode_text(self.data)

    @cached_property
    def head(self) -> str:
        """The start of `text`, for identifying a file without decoding all of it."""
        return decode_text(self.data[:_HEAD_BYTES])

    @property
    def is_binary(self) -> bool:
        if self.data.startswith(b"%PDF"):
            return True
        return 0 in self.data[:_HEAD_BYTES] and "\0" in self.head.rstrip("\0")

    @property
    def may_end_within_cell(self) -> bool:
        """Whether text ends without a line break, a space or a closing quote."""
        if self.is_archived or self.is_generated:
            return False
        tail = self.data[-2:]  # one character of UTF-16
        end = self.text[-_HEAD_BYTES:] if 0 in tail else self.data[-_HEAD_BYTES:].decode("latin-1")
        is_quoted = end.endswith('"') and re.split(r"[\r\n]", end)[-1].count('"') % 2 == 0
        return not (is_quoted or end.endswith(("\n", "\r", " ")))

    @property
    def has_unwritten_bytes(self) -> bool:
        """Whether text ends in NULs or has a run of them: Windows sizes a copy, then fills it."""
        if 0 not in self.data or self.is_binary:
            return False
        return bytes(16) in self.data or (self.data.endswith(b"\0") and self.text.endswith("\0"))


def decode_text(data: bytes) -> str:
    """Decode by byte-order mark, else as UTF-8, Windows-1252 or Latin-1.

    Latin-1 maps every byte to its own character, so two different names never decode to one.
    """
    with suppress(UnicodeDecodeError):  # importing bs4 takes longer than processing a plate
        return data.decode("utf-8-sig")
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # our readers say what is wrong
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def load_source(path: str | os.PathLike[str]) -> Source:
    """Read the file at `path`; raise InputError if it is unreadable or too large."""
    file_path = path if isinstance(path, Path) else Path(path)  # a copy would be parsed again
    try:
        with file_path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            check_limit(size, MAX_FILE_BYTES, "bytes in a file", "Split it", str(path))
            return Source(str(path), file.read(), file_path.absolute())
    except OSError as error:
        raise InputError(
            f"cannot be read ({error.strerror})",
            "Check the path, and close the file in other programs",
            file=str(path),
        ) from error


@contextmanager
def attach_file_name(name: str) -> Iterator[None]:
    """Set `file` to `name` on any InputError from the block that has no file."""
    try:
        yield
    except InputError as error:
        if error.file:
            raise
        raise type(error)(error.problem, error.fix, name, error.location) from None


def get_base_name(name: str) -> str:
    """Return `name` without its directories or containing archives."""
    name = name.rpartition("/")[2].rpartition("\\")[2]
    return _IN_ARCHIVE.split(name)[-1] if "!" in name else name


def is_rcc_file_name(name: str) -> bool:
    return name.strip().lower().endswith((".rcc", ".rcc.gz"))


def get_lane_name(file_name: str) -> str:
    """Return an nCounter sample's name: `file_name` without `.rcc` and `.gz`.

    The ID inside the file is not used, because it is often repeated.
    """
    return _LANE_SUFFIX.sub("", file_name, count=1)
