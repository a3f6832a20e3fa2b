"""Content-addressed storage of the inputs and settings of every result, keyed by SHA-256."""

import hashlib
from pathlib import Path

from assayproc.workspace.filesystem import write_atomically
from parsers.core.errors import InputError
from parsers.core.source import Source

ARCHIVE_DIRECTORY = "archive"


def get_archive_name(sha256: str) -> str:
    """Return the path of an archived file, relative to the workspace."""
    return f"{ARCHIVE_DIRECTORY}/{sha256[:2]}/{sha256}"


def get_archive_path(root: Path, sha256: str) -> Path:
    return root / get_archive_name(sha256)


def store_bytes(root: Path, data: bytes) -> str:
    """Archive `data` and return its SHA-256. A damaged existing copy is replaced."""
    sha256 = hashlib.sha256(data).hexdigest()
    path = get_archive_path(root, sha256)
    if not _has_content(path, data):
        try:
            write_atomically(root, path, data)
        except PermissionError:
            # Another process may have stored it first, and have it open.
            if not _has_content(path, data):
                raise
    return sha256


def load_bytes(root: Path, sha256: str) -> bytes:
    return load_archived_source(root, sha256, sha256).data


def load_archived_source(root: Path, sha256: str, name: str) -> Source:
    """Read an archived file. Raise InputError if it is missing or its hash differs."""
    path = get_archive_path(root, sha256)
    fix = "Restore it from a backup; `assayproc verify` lists all that is damaged"
    try:
        source = Source(name, path.read_bytes(), is_archived=True)
    except FileNotFoundError as error:
        raise InputError("is missing from the archive", fix, file=str(path)) from error
    if source.sha256 != sha256:
        raise InputError("has changed since it was archived", fix, file=str(path))
    return source


def _has_content(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data
