"""Conversion of run names to safe file names."""

import hashlib
import re
import unicodedata

from parsers.core.patterns import compile_lazily

MAX_LENGTH = 60
_MAX_BYTES = 180  # Linux counts a name's 255 in bytes, and the outbox adds to it
_UNSAFE = compile_lazily(r"[^\w.+-]+")
# Windows takes these for devices, with any extension.
_DEVICE = compile_lazily(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\.|$)", re.IGNORECASE)


def sanitize_file_name(text: str) -> str:
    """Return a short name that is valid on any file system and needs no shell quoting.

    A name that had to change ends in a hash of `text`, so that two texts never share one.
    The caller must handle names that differ only in case.
    """
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", text)).lstrip(".+-").rstrip(".")
    if _DEVICE.match(name):
        name = "_" + name
    if name and name == text == _truncate_name(name, 0):
        return name
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{_truncate_name(name, len(digest) + 1) or 'run'}-{digest}"


def _truncate_name(name: str, reserved_length: int) -> str:
    return (
        name[: MAX_LENGTH - reserved_length]
        .encode()[: _MAX_BYTES - reserved_length]
        .decode(errors="ignore")
    )
