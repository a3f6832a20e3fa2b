"""The decisions that the console offers. Each calls the function that its command calls."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from werkzeug.datastructures import MultiDict

from assayproc.console.grids import MapEditor, SheetEditor
from assayproc.watch.dismissal import dismiss_companion
from assayproc.workspace.companion_actions import apply_companion
from assayproc.workspace.holds.causes import ApprovalHold
from assayproc.workspace.holds.decisions import reject_run, release_run
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.next_revision import RevisionOutcome
from assayproc.workspace.reprocess import reprocess_runs
from assayproc.workspace.revisions import Revision
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.core.names import split_names
from parsers.core.source import Source, get_base_name


@dataclass(frozen=True)
class DecisionRequest:
    ledger: Ledger
    revision: Revision  # the one that the person saw
    form: MultiDict[str, str]
    person: str
    reason: str
    dry_run: bool

    def call_function[T](self, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        return function(
            self.ledger,
            *arguments,
            reason=self.reason,
            person=self.person,
            expected_revision=self.revision.number,
            dry_run=self.dry_run,
            **options,
        )

    def reprocess_run(self, **options: Any) -> RevisionOutcome:
        (outcome,) = self.call_function(reprocess_runs, [self.revision.run], **options)
        if outcome.error:
            raise outcome.error
        return outcome


@dataclass(frozen=True)
class DecisionType:
    label: str  # of the page and of the button that confirms it
    description: str
    execute: Callable[[DecisionRequest], RevisionOutcome]
    is_reviewer_only: bool = False
    # The form before the preview.
    editor: Literal["", "lot", "sheet", "map", "wells", "reference_genes"] = ""
    shows_pairing: bool = False


def needs_approval(revision: Revision) -> bool:
    return any(isinstance(hold, ApprovalHold) for hold in revision.holds)


def _change_lot(request: DecisionRequest) -> RevisionOutcome:
    if not (lot := " ".join(request.form.get("lot", "").split())):
        raise InputError("The lot is empty", "Type the lot as it is printed on the reagents")
    return request.reprocess_run(lot=lot)


def _set_reference_genes(request: DecisionRequest) -> RevisionOutcome:
    if not (genes := split_names(request.form.get("housekeeping", ""))):
        raise InputError("No reference gene is named", "Type one or more of the run's targets")
    return request.reprocess_run(housekeeping=genes)


def _change_wells(request: DecisionRequest) -> RevisionOutcome:
    settings = load_stored_settings(request.ledger.root, request.revision.settings)
    omitted, selected = set(settings.overrides.omitted), set(request.form.getlist("well"))
    if omitted == selected:
        raise InputError(
            "No well is changed", "Tick a well to omit it, or untick one to restore it"
        )
    return request.reprocess_run(
        omit_wells=sorted(selected - omitted), restore_wells=sorted(omitted - selected)
    )


def _get_source(request: DecisionRequest, editor_type: type[SheetEditor | MapEditor]) -> Source:
    """Return the uploaded file if there is one, else the typed table."""
    if file_name := request.form.get("file_name"):
        try:
            return Source(get_base_name(file_name), base64.b64decode(request.form["file_data"]))
        except ValueError as error:
            raise InputError("The upload is damaged", "Choose the file again") from error
    return editor_type(request.ledger.root, request.revision, request.form).build_source()


def _apply_map(request: DecisionRequest) -> RevisionOutcome:
    """The preview names each contradiction of the export, so confirming it chooses the map."""
    source = _get_source(request, MapEditor)
    return request.reprocess_run(plate_map=source, use_file=[source.name])


DECISION_TYPES = {
    "exclude": DecisionType(
        "Exclude sample",
        "The sample fails by hand, and its results are withdrawn.",
        lambda request: request.reprocess_run(exclude=[request.form["sample"]]),
    ),
    "accept": DecisionType(
        "Accept sample",
        "The sample is used although it failed QC. Its results are marked as accepted by hand.",
        lambda request: request.reprocess_run(accept=[request.form["sample"]]),
        is_reviewer_only=True,
    ),
    "restore": DecisionType(
        "Restore sample",
        "The exclusion or acceptance ends, and the sample's own QC verdict applies again.",
        lambda request: request.reprocess_run(restore=[request.form["sample"]]),
    ),
    "lot": DecisionType(
        "Change lot",
        "The lot applies to every sample whose row in the sample sheet gives none.",
        _change_lot,
        editor="lot",
    ),
    "wells": DecisionType(
        "Omit wells",
        "A ticked well is left out, with all of its targets. Untick a well to use it again.",
        _change_wells,
        editor="wells",
    ),
    "reference-genes": DecisionType(
        "Set reference genes",
        "They apply to this run only. For later runs, set the inbox's housekeeping or its assay.",
        _set_reference_genes,
        is_reviewer_only=True,
        editor="reference_genes",
    ),
    "sheet": DecisionType(
        "Apply sample sheet",
        "The sheet says whose each sample is. It replaces the run's present sheet.",
        lambda request: request.reprocess_run(samples=_get_source(request, SheetEditor)),
        editor="sheet",
        shows_pairing=True,
    ),
    "map": DecisionType(
        "Apply plate map",
        "The map names each well's sample and target. It replaces the run's present map.",
        _apply_map,
        editor="map",
        shows_pairing=True,
    ),
    "apply": DecisionType(
        "Apply file",
        "Apply it only if it belongs to this run. Check each pair against the run's paperwork.",
        lambda request: request.call_function(
            apply_companion, request.revision.run, request.form["review"]
        ),
        shows_pairing=True,
    ),
    "dismiss": DecisionType(
        "Dismiss file",
        "The file is not applied to this run. If it is the only cause of a hold, the hold ends.",
        lambda request: request.call_function(
            dismiss_companion, request.revision.run, request.form["review"]
        ),
        shows_pairing=True,
    ),
    "release": DecisionType(
        "Release run",
        "Every hold of this run ends, and its results are given.",
        lambda request: request.call_function(release_run, request.revision.run),
        is_reviewer_only=True,
    ),
    "use-file": DecisionType(
        "Use this file",
        "The run's results come from this file, and not from the other of the same instrument run.",
        lambda request: request.reprocess_run(use_file=[request.form["chosen_file"]]),
        is_reviewer_only=True,
    ),
    "reject": DecisionType(
        "Reject run",
        "The run is closed without results, and its samples are listed to be repeated.",
        lambda request: request.call_function(reject_run, request.revision.run),
        is_reviewer_only=True,
    ),
    "reopen": DecisionType(
        "Reopen run",
        "The rejection ends, and the run is held again.",
        lambda request: request.reprocess_run(reopen=True),
        is_reviewer_only=True,
    ),
}
