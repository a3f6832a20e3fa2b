"""The causes for which a run is held, as the ledger stores them: a code and its values.

To add a cause, subclass `HoldCause` with a new tag and add the class to `Hold`.
"""

from collections.abc import Iterable
from typing import Literal

import msgspec

from parsers.core.message_format import format_truncated_list
from qc.westgard import RULES

type CompanionKind = Literal["samples", "plate_map"]
_COMPANION_NOUNS = {"samples": "sample sheet", "plate_map": "plate map"}


class HoldCause(msgspec.Struct, frozen=True, kw_only=True, tag_field="code"):
    def describe(self) -> str:
        """Return the cause as a clause. It goes to the outbox, so it must name no patient."""
        raise NotImplementedError


class ControlChartHold(HoldCause, frozen=True, tag="control_chart"):
    sample: str
    analyte: str
    z: float
    rules: tuple[str, ...]

    def describe(self) -> str:
        return describe_violation(f"control {self.sample}", self.analyte, self.z, self.rules)


class FailedControlHold(HoldCause, frozen=True, tag="failed_control"):
    """A charted control failed QC, so it has no point on its chart."""

    samples: tuple[str, ...]

    def describe(self) -> str:
        return f"control {format_truncated_list(self.samples)} failed QC"


class TextHold(HoldCause, frozen=True, tag="text"):
    """A control-chart hold of ledger format 1, which stored only the message."""

    text: str

    def describe(self) -> str:
        return self.text


class CompanionHold(HoldCause, frozen=True):
    """A cause in a sample sheet or plate map. The watcher or `reprocess` can end it too."""

    kind: CompanionKind
    files: tuple[str, ...]  # the companions' paths, relative to the inbox


class UnconfirmedCompanionHold(CompanionHold, frozen=True, tag="unconfirmed_companion"):
    def describe(self) -> str:
        noun = _COMPANION_NOUNS[self.kind]
        return (
            f"the {noun} {format_truncated_list(self.files)} may be this run's, but is not "
            f"bound to it"
        )


class UnreadableCompanionHold(CompanionHold, frozen=True, tag="unreadable_companion"):
    def describe(self) -> str:
        return (
            f"{format_truncated_list(self.files)} is named as this run's "
            f"{_COMPANION_NOUNS[self.kind]}, but is incomplete or cannot be read"
        )


class ConflictingCompanionsHold(CompanionHold, frozen=True, tag="conflicting_companions"):
    def describe(self) -> str:
        noun = _COMPANION_NOUNS[self.kind]
        return (
            f"the {noun}s {format_truncated_list(self.files)} are bound to this run, and disagree"
        )


class MapContradictsExportHold(CompanionHold, frozen=True, tag="map_contradicts_export"):
    wells: tuple[str, ...] = ()

    def describe(self) -> str:
        location = f", in {format_truncated_list(self.wells)}" if self.wells else ""
        return (
            f"the plate map {format_truncated_list(self.files)} contradicts the export's own "
            f"names{location}"
        )


class AnalysisConflictHold(HoldCause, frozen=True, tag="analysis_conflict"):
    """A native run file and its export differ. `reprocess --use-file` can end it too."""

    files: tuple[str, ...]
    used_file: str  # the one whose QC is shown, and whose results `release` gives
    difference: str
    fingerprint: str  # of the files' results; a decision covers no later change to them

    def describe(self) -> str:
        return (
            f"{format_truncated_list(self.files)} are one instrument run, but {self.difference} "
            f"(a release gives the results of {self.used_file})"
        )


class LapsedOverrideHold(HoldCause, frozen=True, tag="lapsed_override"):
    """A new file lacks an excluded sample or omitted well, which a later file could bring back."""

    revision: int  # the last one that had the override

    def describe(self) -> str:
        return (
            f"an exclusion or omitted well of revision {self.revision} matches nothing in the "
            "file that came next, so it must be given again if it still applies"
        )


class RestoreHold(HoldCause, frozen=True, tag="restore"):
    restore_time: str  # UTC

    def describe(self) -> str:
        return (
            f"the workspace was restored on {self.restore_time[:10]}, and this run may have been "
            "reported or corrected after the backup was made"
        )


class ApprovalHold(HoldCause, frozen=True, tag="approval"):
    def describe(self) -> str:
        return "its inbox requires approval of each result"


type Hold = (
    ControlChartHold
    | FailedControlHold
    | TextHold
    | UnconfirmedCompanionHold
    | UnreadableCompanionHold
    | ConflictingCompanionsHold
    | MapContradictsExportHold
    | AnalysisConflictHold
    | LapsedOverrideHold
    | RestoreHold
    | ApprovalHold
)


def describe_holds(holds: Iterable[Hold]) -> str:
    return "; ".join(hold.describe() for hold in holds)


def describe_violation(subject: str, analyte: str, z: float, rules: Iterable[str]) -> str:
    rule_text = " and ".join(f"{rule} ({RULES[rule].meaning})" for rule in rules)
    return f"{subject}, {analyte}, is at {z:+.2f} SD and breaks {rule_text}"
