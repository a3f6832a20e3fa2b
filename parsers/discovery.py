"""File discovery in directories and archives. Nothing is written to disk."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from parsers.core.errors import InputError
from parsers.core.limits import MAX_NESTING, TooLargeError, check_limit
from parsers.core.source import Source, get_base_name
lazy from parsers.core import archives
lazy from parsers.qpcr.native import is_run_file

_IGNORED_PREFIXES = (".", "~$")  # macOS side files, locks, rsync's partial copies; Office's locks
_IGNORED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")
_IGNORED_NAMES = {
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "$recycle.bin",
    "system volume information",
}


def is_ignored(name: str) -> bool:
    """Return whether `name` is a system file or directory, or an unfinished copy."""
    name = get_base_name(name).lower()
    return (
        name.startswith(_IGNORED_PREFIXES)
        or name.endswith(_IGNORED_SUFFIXES)
        or name in _IGNORED_NAMES
    )


def find_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the files in `paths`, searching directories recursively, without duplicates.

    A missing path or an unlistable directory stays in the list, so that reading it reports
    the cause.
    """
    return list(dict.fromkeys(iter_files(paths)))


def iter_files(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Yield the files that `find_files` returns, with any duplicates."""
    visited: set[Path] = set()
    for path in map(Path, paths):
        yield from _walk_directory(path, visited) if path.is_dir() else [path]


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    if (resolved := directory.resolve()) in visited:  # a symbolic link can form a cycle
        return
    visited.add(resolved)
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError:
        yield directory
        return
    for entry in entries:
        if is_ignored(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_directory(directory / entry.name, visited)
        elif entry.is_file() or entry.is_symlink():
            yield directory / entry.name


def unpack_archive(source: Source, errors: list[InputError] | None = None) -> list[Source]:
    """Return the files in a zip, tar or gz, recursively; any other file is returned as is.

    Members are named `archive!member`. If `errors` is a list, a damaged nested archive is
    appended to it and the other members are still returned.
    """
    return _unpack_recursively(source, errors, archives.ExtractionBudget(source.name), depth=1)


def _unpack_recursively(
    source: Source, errors: list[InputError] | None, budget: archives.ExtractionBudget, depth: int
) -> list[Source]:
    iter_members = archives.find_archive_reader(source)
    if not iter_members or (iter_members is archives.iter_zip_members and _is_document(source)):
        return [source]
    check_limit(depth, MAX_NESTING, "archives within archives", "Unpack it first", budget.file)
    members = []
    for name, data in iter_members(source, budget):
        if any(is_ignored(part) for part in name.split("/") if part not in (".", "..")):
            continue
        try:
            member = Source(f"{source.name}!{name}", data, is_archived=source.is_archived)
            members += _unpack_recursively(member, errors, budget, depth + 1)
        except InputError as error:
            if errors is None or isinstance(error, TooLargeError):
                raise
            errors.append(error)
    return members


def _is_document(source: Source) -> bool:
    """Return whether the zip is a workbook or qPCR run file, which has its own reader."""
    if source.name.lower().endswith(".eds"):  # listing its hundreds of members is slow
        return True
    names = [name.lower() for name in archives.open_zip(source).namelist()]
    if "[content_types].xml" in names or "mimetype" in names:
        return True
    if any(name.endswith(".rcc") for name in names):
        return False
    return is_run_file(source)
