"""The steps of every decision: an optional form, a preview, and a confirmation with a reason."""

import base64
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from werkzeug.datastructures import MultiDict

from assayproc.console.charts import build_chart_plots
from assayproc.console.context import MAX_UPLOAD_BYTES, get_ledger, get_revision_or_404, get_state
from assayproc.console.decisions import (
    DECISION_TYPES,
    DecisionRequest,
    DecisionType,
    needs_approval,
)
from assayproc.console.grids import MapEditor, SheetEditor, build_plate_views
from assayproc.console.preview import build_preview
from assayproc.console.views.login import require_password
from assayproc.platforms import has_cq_scale
from assayproc.watch.publishing import publish_changes
from assayproc.watch.state import select_items
from assayproc.workspace import archive
from assayproc.workspace.archived_run import process_archived
from assayproc.workspace.assets import ensure_shared_script
from assayproc.workspace.companion_reviews import select_reviews
from assayproc.workspace.next_revision import RevisionOutcome
from assayproc.workspace.repeats import close_repeat
from assayproc.workspace.revisions import Revision, require_revision
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from qc.qpcr.omissions import format_well_key

blueprint = Blueprint("decisions", __name__)
MAX_REASON_LENGTH = 500
# The fields that a page sets itself. It passes all others on to the next step.
_STEP_FIELDS = ("csrf_token", "step", "revision", "password", "reason")


@blueprint.route("/runs/<run>/<decision_name>", methods=["GET", "POST"])
def decide(run: str, decision_name: str) -> ResponseReturnValue:
    decision = DECISION_TYPES.get(decision_name) or abort(404)
    if decision.is_reviewer_only and not current_user.is_reviewer:
        abort(403, f"Only a reviewer may do this: {decision.label.lower()}.")
    revision = get_revision_or_404(run)
    if decision.editor in ("map", "wells") and not has_cq_scale(revision.platform):
        abort(404, "Only a qPCR run has a plate map.")
    if decision.editor == "reference_genes" and not revision.problem:
        abort(404, "Reference genes are set here only for an unfinished run.")
    page = _DecisionPage(decision, revision)
    if request.method == "GET":
        return page.render_first_step()
    try:
        page.read_upload()
    except InputError as error:
        return page.render_first_step(error, 413)
    if request.form["revision"] != str(revision.number):
        return page.render_first_step(_make_stale_error(revision), 409)
    step = request.form.get("step")
    if step == "confirm":
        return page.confirm_decision()
    return page.render_editor() if step == "edit" and decision.editor else page.render_preview()


@blueprint.route("/runs/<run>/close-repeat", methods=["GET", "POST"])
def close_sample_repeat(run: str) -> ResponseReturnValue:
    revision, sample, error = get_revision_or_404(run), request.values["sample"], ""
    if request.method == "POST":
        try:
            if request.form["revision"] != str(revision.number):
                raise _make_stale_error(revision)
            close_repeat(
                get_ledger(),
                revision.run,
                sample,
                reason=_require_reason(),
                person=current_user.account.name,
                expected_revision=revision.number,
            )
            flash(f"{sample} is no longer listed to be repeated.", "pass")
            return redirect("/", 303)
        except InputError as input_error:
            error = str(input_error)
    page = render_template("close_repeat.html", revision=revision, sample=sample, error=error)
    return page, 422 if error else 200


@blueprint.get("/attach")
def attach_waiting_file() -> ResponseReturnValue:
    """Preview a sheet or map from an inbox, which is bound to no run, on the run that is named."""
    ledger = get_ledger()
    items = select_items(ledger, "id = ? AND kind IN ('sheet', 'map')", request.args["item"])
    item = items[0] if items else abort(404, "That file is no longer waiting.")
    try:
        revision = require_revision(ledger, request.args["run"].strip())
    except InputError:
        flash(f"There is no run named {request.args['run']}. Copy its name from Runs.", "fail")
        return redirect("/")
    page = _DecisionPage(DECISION_TYPES[item.kind], revision)
    page.form, page.decision_name = MultiDict(), item.kind
    page.set_file(item.name, archive.load_bytes(ledger.root, item.sha256))
    return page.render_preview()


class _DecisionPage:
    def __init__(self, decision: DecisionType, revision: Revision) -> None:
        self.form = MultiDict(request.form if request.method == "POST" else request.args)
        self.decision_name = (request.view_args or {}).get("decision_name")
        self._decision, self._revision = decision, revision

    def read_upload(self) -> None:
        if (upload := request.files.get("file")) and upload.filename:
            self.set_file(upload.filename, upload.read(MAX_UPLOAD_BYTES + 1))

    def set_file(self, name: str, data: bytes) -> None:
        if len(data) > MAX_UPLOAD_BYTES:
            raise InputError(f"is past the limit of {MAX_UPLOAD_BYTES // 2**20} MB", file=name)
        self.form["file_name"], self.form["file_data"] = name, base64.b64encode(data).decode()

    def render_first_step(
        self, error: Exception | None = None, status: int = 200
    ) -> tuple[str, int]:
        render_step = self.render_editor if self._decision.editor else self.render_preview
        return render_step(error, status)

    def render_editor(self, error: Exception | None = None, status: int = 200) -> tuple[str, int]:
        root, revision, editor = get_state().root, self._revision, self._decision.editor
        values: dict[str, Any] = {"grids": []}
        if editor in ("sheet", "map"):
            try:
                editor_type = SheetEditor if editor == "sheet" else MapEditor
                values["grids"] = editor_type(root, revision, self.form).build_grids()
            except InputError as grid_error:  # a file can still be uploaded
                error = error or grid_error
        elif editor == "wells":
            settings = load_stored_settings(root, revision.settings)
            omitted = settings.overrides.omitted
            # The ticks of a stale page would restore a well that another person has omitted.
            is_edited = request.method == "POST" and status != 409
            values = {
                "grids": build_plate_views(process_archived(root, revision.inputs, settings).run),
                "selected": {*self.form.getlist("well"), *(() if is_edited else omitted)},
                "format_well_key": format_well_key,
            }
        return self._render_template(f"edit_{editor}.html", error, **values), status

    def render_preview(self, error: Exception | None = None, status: int = 200) -> tuple[str, int]:
        ledger, revision, decision, preview = get_ledger(), self._revision, self._decision, None
        try:
            if draft := self._execute_decision("(your reason)", dry_run=True).draft:
                preview = build_preview(
                    ledger.root, revision, draft, shows_pairing=decision.shows_pairing
                )
        except InputError as preview_error:
            if self._reload_revision():
                if request.method == "GET":  # the person has seen no earlier state
                    return self.render_preview()
                return self.render_first_step(_make_stale_error(self._revision), 409)
            status = status if error else 422
            if decision.editor:
                return self.render_editor(preview_error, status)
            page = self._render_template("refused.html", error, cause=str(preview_error))
            return page, status
        reviews = select_reviews(
            ledger, "run = ? AND id = ?", revision.run, self.form.get("review")
        )
        page = self._render_template(
            "preview.html",
            error,
            preview=preview,
            review=reviews[0] if reviews else None,
            is_approval=self._is_approval,
            passed_fields=[(k, v) for k, v in self.form.items(multi=True) if k not in _STEP_FIELDS],
            plots=build_chart_plots(ledger, revision) if revision.hold else [],
            plotly_script=ensure_shared_script(ledger.root),
        )
        return page, status

    def confirm_decision(self) -> ResponseReturnValue:
        try:
            reason = _require_reason()
            if self._is_approval:
                require_password()
            outcome = self._execute_decision(reason, dry_run=False)
        except (InputError, OSError) as error:
            if self._reload_revision() and isinstance(error, InputError):
                return self.render_first_step(_make_stale_error(self._revision), 409)
            return self.render_preview(error, 422)
        revision_text = f" This is revision {outcome.after.number}." if outcome.after else ""
        message = f"Done: {self._label.lower()}.{revision_text}"
        if outcome.after and outcome.after.hold:
            flash(f"{message} The run is held, so its results are not given yet.", "warn")
        else:
            flash(message, "pass")
        for warning in publish_changes(get_ledger()):
            flash(warning, "warn")
        return redirect(url_for("browse.show_run", run=self._revision.run), 303)

    def _reload_revision(self) -> bool:
        """Return whether the run was revised during this request, as while it awaited the lock."""
        previous, self._revision = self._revision, get_revision_or_404(self._revision.run)
        return previous.number != self._revision.number

    @property
    def _is_approval(self) -> bool:
        return self.decision_name == "release" and needs_approval(self._revision)

    @property
    def _label(self) -> str:
        return "Approve run" if self._is_approval else self._decision.label

    def _execute_decision(self, reason: str, *, dry_run: bool) -> RevisionOutcome:
        person = current_user.account.name
        with get_state().decision_lock:
            return self._decision.execute(
                DecisionRequest(get_ledger(), self._revision, self.form, person, reason, dry_run)
            )

    def _render_template(self, template: str, error: Exception | None, **values: Any) -> str:
        return render_template(
            template,
            label=self._label,
            decision=self._decision,
            action_url=url_for(".decide", run=self._revision.run, decision_name=self.decision_name),
            revision=self._revision,
            form=self.form,
            error=str(error or ""),
            **values,
        )


def _make_stale_error(latest: Revision) -> InputError:
    return InputError(
        f"Nothing was changed, because the page was out of date: {latest.account} has made "
        f"revision {latest.number} of this run since ({latest.reason or latest.cause})",
        "Check this page, which is now current, and decide again",
    )


def _require_reason() -> str:
    reason = request.form.get("reason", "")
    if not any(character.isalnum() for character in reason) or len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Give a reason for the record, of at most {MAX_REASON_LENGTH} characters")
    return reason
