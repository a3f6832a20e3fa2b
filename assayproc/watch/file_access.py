"""List and read files that another program may still be writing.

On Windows, `st_ctime_ns` is the creation time, so the change time comes from the Win32 API; and a
path over 259 characters is valid only in the extended form that `to_extended_path` returns.
"""

import os
import sys
from typing import BinaryIO, NamedTuple

from assayproc.workspace.creation_time import read_creation_time

_MAX_WRITE_SECONDS = 10  # longer than one export takes, and shorter than a person needs for two


class FileStamp(NamedTuple):
    """A file's metadata. A change in it means that the file must be read again."""

    size: int
    modified_ns: int
    changed_ns: int  # a copy keeps its source's modification time, but not this


def read_stamp(path: str, stat_result: os.stat_result | None = None) -> FileStamp:
    stat_result = stat_result or os.stat(path)  # noqa: PTH116
    changed_ns = _read_change_time(path, stat_result)
    return FileStamp(stat_result.st_size, stat_result.st_mtime_ns, changed_ns)


def read_if_unchanged(path: str, stamp: FileStamp) -> bytes | None:
    """Return the bytes, or None if the file no longer has `stamp`."""
    with _open_for_reading(path) as file:  # closed at once, since our handle blocks writers
        data = file.read(stamp.size + 1)
    return data if len(data) == stamp.size and read_stamp(path) == stamp else None


def was_overwritten(path: str, stamp: FileStamp) -> bool:
    """Return whether the file was written again, well after it was created.

    Saving or copying over a file keeps its creation time. The change time is a second bound,
    because a copy's modification time comes from another PC's clock.
    """
    created_ns = read_creation_time(path)
    written_ns = min(stamp.modified_ns, stamp.changed_ns)
    return 0 < created_ns < written_ns - _MAX_WRITE_SECONDS * 10**9


if sys.platform == "win32":
    import ctypes
    import msvcrt
    import struct
    from collections.abc import Iterator
    from contextlib import contextmanager
    from ctypes import wintypes

    _GENERIC_READ, _FILE_LIST_DIRECTORY, _FILE_READ_ATTRIBUTES = 0x80000000, 0x1, 0x80
    _SHARE_READ_AND_DELETE, _SHARE_ALL = 0x5, 0x7
    _OPEN_EXISTING, _FILE_FLAG_BACKUP_SEMANTICS = 3, 0x02000000
    _FILE_BASIC_INFO, _FILE_ID_BOTH_DIRECTORY_INFO = 0, 10
    _ERROR_NO_MORE_FILES = 18
    _UNIX_EPOCH_TICKS = 116_444_736_000_000_000  # 100 ns intervals since 1601
    # Of FILE_ID_BOTH_DIR_INFO: NextEntryOffset, ChangeTime and FileNameLength; FileName follows.
    _DIRECTORY_ENTRY = struct.Struct("<I28xq20xI40x")

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateFileW.restype = wintypes.HANDLE
    _kernel32.CreateFileW.argtypes = (
        *(wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID),
        *(wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE),
    )
    _get_information = _kernel32.GetFileInformationByHandleEx
    _get_information.argtypes = (wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD)
    _kernel32.CloseHandle.argtypes = (wintypes.HANDLE,)

    def to_extended_path(path: str | os.PathLike[str]) -> str:
        absolute_path = os.path.abspath(path)  # noqa: PTH100
        if absolute_path.startswith("\\\\?\\"):
            return absolute_path
        if absolute_path.startswith("\\\\"):
            return "\\\\?\\UNC" + absolute_path[1:]
        return "\\\\?\\" + absolute_path

    def list_change_times(directory: str) -> dict[str, int]:
        """Return each entry's change time by name, from the listing: no file is opened."""
        change_times, buffer = {}, ctypes.create_string_buffer(65_536)
        with _open_handle(directory, _FILE_LIST_DIRECTORY) as handle:
            while _get_information(handle, _FILE_ID_BOTH_DIRECTORY_INFO, buffer, len(buffer)):
                data, offset, next_offset = buffer.raw, 0, 1
                while next_offset:
                    next_offset, ticks, name_length = _DIRECTORY_ENTRY.unpack_from(data, offset)
                    name_start = offset + _DIRECTORY_ENTRY.size
                    name = data[name_start : name_start + name_length]
                    change_times[name.decode("utf-16-le", "surrogatepass")] = _to_unix_ns(ticks)
                    offset += next_offset
            if (code := ctypes.get_last_error()) not in (_ERROR_NO_MORE_FILES, 2):  # 2: empty root
                raise ctypes.WinError(code)
        return change_times

    def _read_change_time(path: str, stat_result: os.stat_result) -> int:
        basic_info = (ctypes.c_int64 * 5)()  # creation, access, write and change time; attributes
        with _open_handle(path, _FILE_READ_ATTRIBUTES) as handle:
            if not _get_information(handle, _FILE_BASIC_INFO, basic_info, 40):
                raise ctypes.WinError(ctypes.get_last_error())
        return _to_unix_ns(basic_info[3])

    def _to_unix_ns(ticks: int) -> int:
        return (ticks - _UNIX_EPOCH_TICKS) * 100

    def _create_handle(path: str, access: int, share_mode: int, flags: int) -> int:
        handle = _kernel32.CreateFileW(path, access, share_mode, None, _OPEN_EXISTING, flags, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return int(handle)

    @contextmanager
    def _open_handle(path: str, access: int) -> Iterator[int]:
        handle = _create_handle(path, access, _SHARE_ALL, _FILE_FLAG_BACKUP_SEMANTICS)
        try:
            yield handle
        finally:
            _kernel32.CloseHandle(handle)

    def _open_for_reading(path: str) -> BinaryIO:
        """Without FILE_SHARE_WRITE, the open fails exactly while a writer has the file open."""
        handle = _create_handle(path, _GENERIC_READ, _SHARE_READ_AND_DELETE, 0)
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")

else:

    def to_extended_path(path: str | os.PathLike[str]) -> str:
        return os.fspath(path)

    def list_change_times(directory: str) -> dict[str, int]:
        return {}  # each entry's stat has its change time

    def _read_change_time(path: str, stat_result: os.stat_result) -> int:
        return stat_result.st_ctime_ns

    def _open_for_reading(path: str) -> BinaryIO:
        return open(path, "rb")  # noqa: PTH123
