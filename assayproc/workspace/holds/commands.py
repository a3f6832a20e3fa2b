"""The complete commands that end a hold, for `status`, the workspace page and the report."""

import re
import shlex
import sys
from pathlib import Path

from assayproc.workspace.holds.causes import AnalysisConflictHold, CompanionHold, RestoreHold
from assayproc.workspace.recovery.copies import has_unfinished_restore
from assayproc.workspace.revisions import Revision

_COMPANION_OPTIONS = {"samples": "--samples", "plate_map": "--plate-map"}


def list_hold_commands(root: Path, revision: Revision) -> list[str]:
    """Return one line for each way to end the revision's hold: its effect, then its command."""
    if not revision.hold:
        return []
    arguments = f"{quote_argument(str(root))} {quote_argument(revision.run)}"
    options = f'--reason "..." --revision {revision.number}'
    kinds = dict.fromkeys(hold.kind for hold in revision.holds if isinstance(hold, CompanionHold))
    release_effect = "To give its results" + (" without that file" if kinds else "")
    is_restored = any(isinstance(hold, RestoreHold) for hold in revision.holds)
    return [
        *(
            f"To apply the right file: assayproc reprocess {arguments} "
            f"{_COMPANION_OPTIONS[kind]} FILE {options}"
            for kind in kinds
        ),
        *(
            f"To use this analysis: assayproc reprocess {arguments} "
            f"--use-file {quote_argument(file)} {options}"
            for hold in revision.holds
            if isinstance(hold, AnalysisConflictHold)
            for file in hold.files
        ),
        f"{release_effect}: assayproc release {arguments} {options}",
        f"To close it without results: assayproc reject {arguments} {options}",
        *([format_finish_command(root)] if is_restored and has_unfinished_restore(root) else []),
    ]


def format_finish_command(root: Path) -> str:
    return (
        "To stop holding new runs, once every lost run and correction is back: "
        f'assayproc finish-restore {quote_argument(str(root))} --reason "..."'
    )


def quote_argument(text: str) -> str:
    """Quote for a POSIX shell or, on Windows, for both cmd.exe and PowerShell."""
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:\\/+-]+", text) else f'"{text}"'
