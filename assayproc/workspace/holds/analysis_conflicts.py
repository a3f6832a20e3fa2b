"""The hold of a run whose native file and export have different results."""

from collections.abc import Iterable, Sequence

from assayproc.workspace.holds.causes import AnalysisConflictHold, Hold
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun, Run
lazy from parsers.qpcr.pairing import is_named_file


def find_open_conflicts(run: Run, released_holds: Iterable[Hold]) -> list[AnalysisConflictHold]:
    """Return a hold for each plate whose files differ in a way that nobody has decided on."""
    decided = {
        hold.fingerprint for hold in released_holds if isinstance(hold, AnalysisConflictHold)
    }
    return [
        AnalysisConflictHold(
            files=tuple(sorted(file.name for file in plate.all_files)),
            used_file=plate.file.name,
            difference=plate.paired.difference,
            fingerprint=plate.paired.fingerprint,
        )
        for plate in (run.plates if isinstance(run, PlateRun) else ())
        if plate.paired and plate.paired.difference and plate.paired.fingerprint not in decided
    ]


def find_decided_conflicts(run: Run, chosen_files: Sequence[str]) -> list[AnalysisConflictHold]:
    """Return the conflicts that `chosen_files` decide. Raise InputError if a name decides none."""
    conflicts, decided = find_open_conflicts(run, ()), []
    for name in chosen_files:
        if not (matches := [hold for hold in conflicts if is_named_file(hold.used_file, name)]):
            files = format_truncated_list(file for hold in conflicts for file in hold.files)
            raise InputError(
                f"--use-file {name} does not select one of this run's differing files",
                f"Name one of {files}" if files else "Leave it out: the run has none",
            )
        decided += matches
    return decided
