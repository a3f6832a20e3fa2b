"""Read a file's creation time, which `os.stat` lacks on Linux."""

import os
import struct
import sys
lazy import ctypes

_AT_FDCWD, _STATX_BTIME = -100, 0x800
_STATX = struct.Struct("=I76xqI164x")  # of struct statx: stx_mask and stx_btime


def read_creation_time(path: str | os.PathLike[str]) -> int:
    """Return nanoseconds since 1970, or 0 where the system records no creation time."""
    if sys.platform == "win32":
        return os.stat(path).st_birthtime_ns  # noqa: PTH116
    buffer = ctypes.create_string_buffer(_STATX.size)
    if statx := getattr(ctypes.CDLL(None), "statx", None):  # not every build has `os.statx`
        statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer)
    mask, seconds, nanoseconds = _STATX.unpack(buffer.raw)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0
