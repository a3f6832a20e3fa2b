"""The files of a workspace that a backup or restore copies."""

from collections.abc import Iterator
from pathlib import Path

from assayproc.workspace.archive import ARCHIVE_DIRECTORY
from assayproc.workspace.commit import LATEST_FILE
from assayproc.workspace.config import load_config
from assayproc.workspace.filesystem import (
    STAGING_DIRECTORY,
)
from assayproc.workspace.ledger import (
    BACKUP_DIRECTORY,
    HEADS_FILE,
    LEDGER_FILE,
    Ledger,
)
from assayproc.workspace.outbox import RECEIPTS_FILE
from assayproc.workspace.revisions import RESULTS_DIRECTORY, find_revision
from parsers.core.errors import InputError

REPLACED = "replaced"  # the directory that keeps the files that a restore replaced
SEARCH_INDEX_FILE = "search-index.sqlite"  # the console's cache, which it rebuilds
# State of the running programs, which must not move from one workspace directory to another.
_LOCAL_NAMES = (
    STAGING_DIRECTORY,
    BACKUP_DIRECTORY,
    REPLACED,
    HEADS_FILE,
    RECEIPTS_FILE,
    LATEST_FILE,
    "index.html",
)
_LOCAL_PREFIXES = (LEDGER_FILE, SEARCH_INDEX_FILE, "heartbeat.json")


def iter_workspace_files(root: Path) -> Iterator[Path]:
    """Yield the files that a backup or restore copies as they are, relative to `root`."""
    try:
        config = load_config(root)
        paths = [entry.path for entry in (*config.inboxes, config.outbox) if entry]
    except InputError:  # a wrong or absent settings file must not prevent a backup
        paths = []
    excluded = {root / path for path in paths} - {
        root / RESULTS_DIRECTORY,
        root / ARCHIVE_DIRECTORY,
    }

    def raise_error(error: OSError) -> None:
        raise error

    for directory, subdirectories, files in root.walk(on_error=raise_error):
        for names in (subdirectories, files):
            names[:] = sorted(
                name
                for name in names
                if directory / name not in excluded and not (directory == root and _is_local(name))
            )
        yield from (
            (directory / name).relative_to(root) for name in files if (directory / name).is_file()
        )


def is_ledger_outdated(ledger: Ledger) -> bool:
    """Return whether `ledger` lacks the revision that `LATEST_FILE` names."""
    try:
        run, number = (ledger.root / LATEST_FILE).read_text(encoding="utf-8").split()
        return find_revision(ledger, run, int(number)) is None
    except FileNotFoundError, ValueError:  # no commit yet, or the file is being written
        return False


def _is_local(name: str) -> bool:
    return name in _LOCAL_NAMES or name.startswith(_LOCAL_PREFIXES) or name.endswith(".lock")
