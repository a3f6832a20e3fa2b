"""Distinguish a workspace from a copy of it, which may lack later results.

A marker file contains its own file ID. A copy of that file has another ID. The marker is created
anew for each revision, so that an older copy is detected even if it overwrites the files in place.
"""

import sys
from pathlib import Path

from assayproc.workspace.creation_time import read_creation_time
from assayproc.workspace.filesystem import write_synced
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.recovery.state import list_unfinished_restores

_MARKER_FILE = "file-id.txt"
_UNFINISHED = b"restore unfinished\n"  # must outlive the ledger, which the next restore replaces


def has_all_results(root: Path) -> bool:
    """Return whether `root` is the original workspace, and has no unfinished restore."""
    content = _read_marker(root)
    return bool(content) and content == _read_file_id(root / _MARKER_FILE)


def has_unfinished_restore(root: Path) -> bool:
    return _read_marker(root).endswith(_UNFINISHED)


def is_copy(root: Path) -> bool:
    """Return False too for a workspace without a marker, as release 0.2.0 left it."""
    content = _read_marker(root)
    return bool(content) and not content.startswith(_read_file_id(root / _MARKER_FILE))


def renew_marker(ledger: Ledger) -> None:
    path = ledger.root / _MARKER_FILE
    with ledger.transaction():  # or one process could write its file ID into another's file
        suffix = _UNFINISHED if list_unfinished_restores(ledger) else b""
        path.unlink(missing_ok=True)
        path.touch()
        write_synced(path, _read_file_id(path) + suffix)


def _read_marker(root: Path) -> bytes:
    try:
        return (root / _MARKER_FILE).read_bytes().strip(b"\0")  # a power cut can leave zeros
    except FileNotFoundError:
        return b""


def _read_file_id(path: Path) -> bytes:
    # Linux reuses the inode of a deleted file. An NTFS file ID includes a reuse counter.
    created_ns = 0 if sys.platform == "win32" else read_creation_time(path)
    return f"{path.stat().st_ino} {created_ns}\n".encode()
