"""Process a due run: the worker plans and stages its revision, and this process commits it."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from assayproc.watch.adoption import register_adopted_runs
from assayproc.watch.bindings import list_other_inboxes, record_applied, record_attached
from assayproc.watch.clock import Clock
from assayproc.watch.log import Log
from assayproc.watch.notifications import Notifier
from assayproc.watch.plan import Plan, PlanRequest
from assayproc.watch.planning import plan_run
from assayproc.watch.state import (
    RunPhase,
    WatchedRun,
    get_run,
    get_run_inputs,
    mark_runs_due,
    merge_run,
    save_name_keys,
    save_run,
    select_runs,
    update_run_flag,
)
from assayproc.worker import JobError, Worker
from assayproc.workspace.commit import StaleRevisionError, commit_revision, open_staging_directory
from assayproc.workspace.companion_reviews import (
    APPLIED_ACTION,
    DISMISSED_ACTION,
    SETTINGS_FIELDS,
    Review,
    get_companion_digest,
    replace_reviews,
    select_reviews,
)
from assayproc.workspace.config import Inbox, WorkspaceConfig
from assayproc.workspace.holds.commands import quote_argument
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.recovery.copies import is_copy, renew_marker
from assayproc.workspace.revisions import (
    REVISION_ACTION,
    ArchivedInput,
    Revision,
    find_latest_revision,
    find_revision,
    get_latest_number,
    list_latest_revisions,
)
from assayproc.workspace.staging import stage_revision
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list


class RunProcessor:
    def __init__(
        self,
        ledger: Ledger,
        config: WorkspaceConfig,
        worker: Worker,
        clock: Clock,
        log: Log,
        notifier: Notifier,
    ) -> None:
        self._ledger, self._config, self._worker = ledger, config, worker
        self._clock, self._log, self._notifier = clock, log, notifier

    def follow_ledger(self) -> None:
        """Read the new events, and queue each run on which a person or a restore has acted."""
        ledger = self._ledger
        register_adopted_runs(ledger, self._config, self._worker)
        ((last_event,),) = ledger.execute_query(
            "SELECT value FROM watch_meta WHERE key = 'last_event'"
        )
        actions = (REVISION_ACTION, APPLIED_ACTION, DISMISSED_ACTION)
        events = ledger.query_events("seq > ? AND +action IN (?, ?, ?)", last_event, *actions)
        if not events:
            return
        with ledger.transaction():
            for event in events:
                if event.action == APPLIED_ACTION:
                    review = event.decode_details(Review)
                    record_applied(ledger, review.run, review.kind, [review.sha256])
                    record_attached(ledger, review.run, review.name, review.sha256)
                    self._queue_reviewing_runs("sha256 = ?", review.sha256)
                if event.action == REVISION_ACTION:
                    update_run_flag(ledger, revision := event.decode_details(Revision))
                    _record_attached_companions(ledger, revision)
                if event.action != REVISION_ACTION or revision.cause != "arrival":
                    mark_runs_due(ledger, [event.run])
            ledger.execute_query("REPLACE INTO watch_meta VALUES ('last_event', ?)", events[-1].seq)

    def process_run(self, run: WatchedRun, inbox: Inbox, *, wait_expired: bool) -> None:
        """Plan a due run, and revise it if the plan differs. An OSError leaves the run due.

        With `wait_expired`, a set of tied plates is processed even if some are missing.
        """
        request = create_plan_request(self._ledger, self._config, run, inbox)
        phase_on_error: RunPhase = "blocked"
        try:
            plan = self._worker.call(plan_run, self._ledger.root, request)
            if plan.plate_set.partner_runs:
                self._merge_runs([run.name, *plan.plate_set.partner_runs])
                return
            if request.inputs[0].kind == "plate":
                run.shortfall = _describe_missing_plates(request, plan)
            if plan.plate_set.missing_files and not wait_expired:
                with self._ledger.transaction():
                    save_run(self._ledger, run)
                return
            phase_on_error = "rejected"
            self._commit_plan(run, request, plan)
        except StaleRevisionError:
            pass  # a person revised the run meanwhile, and it is still due
        except InputError as error:
            self._record_failure(run, phase_on_error, str(error))
        except JobError as error:
            self._log.write(f"{run.name} {error.problem}\n{error.details}".strip())
            self._record_failure(run, "rejected", f"It {error.problem}. Please report the fault.")

    def _merge_runs(self, run_names: list[str]) -> None:
        ledger = self._ledger
        runs = [get_run(ledger, name) for name in sorted(run_names)]
        runs.sort(key=lambda run: (not get_latest_number(ledger, run.name), run.since))
        target, *absorbed_runs = runs
        with ledger.transaction():
            for run in absorbed_runs:
                merge_run(ledger, run.name, target.name)
            target.phase, target.has_new_inputs, target.shortfall = "due", True, ""
            save_run(ledger, target)
            details = {"runs": [run.name for run in absorbed_runs]}
            ledger.append("plates tied", details, run=target.name)

    def _commit_plan(self, run: WatchedRun, request: PlanRequest, plan: Plan) -> None:
        ledger = self._ledger
        listed_ids = {review.id for review in select_reviews(ledger, "run = ?", run.name)}
        if plan.changes:
            merged_runs = select_runs(ledger, "phase = 'merged' AND merged_into = ?", run.name)
            with open_staging_directory(ledger) as directory:
                staged = self._worker.call(
                    stage_revision,
                    ledger.root,
                    directory,
                    run=run.name,
                    inputs=[ArchivedInput(item.name, item.sha256) for item in request.inputs],
                    settings=plan.settings,
                    previous=request.previous,
                    absorbs=list_latest_revisions(ledger, (merged.name for merged in merged_runs)),
                    formats=self._config.formats,
                    reason="; ".join(filter(None, (*plan.changes, run.shortfall))),
                    holds=plan.holds,
                    require_approval=request.inbox.require_approval,
                    inbox=request.inbox.path,
                )
                revision = commit_revision(
                    ledger,
                    directory,
                    staged,
                    on_commit=lambda committed: self._save_plan(run, request, plan, committed),
                )
            self._report_revision(revision, run)
        else:
            assert request.previous
            with ledger.transaction():
                self._save_plan(run, request, plan, request.previous)
        if new_reviews := [review for review in plan.reviews if review.id not in listed_ids]:
            for review in new_reviews:
                self._log.write(f"{review.name} is listed for run {run.name}: {review.type}")
            if not plan.changes:
                message = "A sample sheet or plate map needs a decision. See `assayproc status`."
                self._notifier.send("qc", message)

    def _save_plan(
        self, run: WatchedRun, request: PlanRequest, plan: Plan, revision: Revision
    ) -> None:
        """Update the watcher's tables, in the transaction that records `revision`."""
        ledger, notes = self._ledger, list(plan.notes)
        lacks_names = not all(item.content.has_names for item in request.inputs)
        if lacks_names and revision.problem and not plan.settings.plate_map:
            arguments = f"{quote_argument(str(ledger.root))} {quote_argument(run.name)}"
            notes.append(
                "Its wells lack sample or target names: it waits for a plate map that is bound to "
                f'it, or for: assayproc reprocess {arguments} --plate-map FILE --reason "..."'
            )
        save_name_keys(ledger, request.inputs[0], plan.map_sample_keys)
        self._save_reviews(run, [] if revision.rejection else plan.reviews, revision)
        # What this run now has, or could have, may have been listed for another.
        for kind, hashes in plan.applied_hashes.items():
            query = "SELECT sha256 FROM watch_applied WHERE run = ?"
            new_hashes = hashes - {sha256 for (sha256,) in ledger.execute_query(query, run.name)}
            record_applied(ledger, run.name, kind, new_hashes)
            for sha256 in new_hashes:
                self._queue_reviewing_runs("sha256 = ?", sha256)
        if plan.changes:
            with suppress(OSError):  # the next revision renews it
                if not is_copy(ledger.root):  # else `recover_workspace` must still detect the copy
                    renew_marker(ledger)
            for name in plan.bound_names:
                self._queue_reviewing_runs("name = ? AND type = 'candidate'", name)
        if request.previous is None:
            for review in plan.reviews:
                self._queue_reviewing_runs("name = ? AND type = 'conflict'", review.name)
        run.phase, run.has_new_inputs, run.note = "done", False, " ".join(notes)
        run.history_json = msgspec.json.encode(replace(plan.history, revision=revision.number))
        save_run(ledger, run)

    def _save_reviews(self, run: WatchedRun, reviews: list[Review], revision: Revision) -> None:
        ledger, now = self._ledger, self._clock.get_timestamp()
        first_listed = {r.id: r.since for r in select_reviews(ledger, "run = ?", run.name)}
        updated_reviews = [
            replace(
                review,
                since=first_listed.get(review.id, now),
                revision=revision.number,
                base_digest=get_companion_digest(ledger.root, revision, review.kind),
            )
            for review in reviews
        ]
        replace_reviews(ledger, run.name, updated_reviews)

    def _queue_reviewing_runs(self, condition: str, value: str) -> None:
        rows = self._ledger.execute_query(f"SELECT run FROM watch_reviews WHERE {condition}", value)
        mark_runs_due(self._ledger, (run_name for (run_name,) in rows))

    def _report_revision(self, revision: Revision, run: WatchedRun) -> None:
        summary = f"{len(revision.samples)} samples, {revision.failed} failed"
        withheld = revision.withheld_reason and f"no calls: {revision.withheld_reason}"
        details = (summary, run.shortfall, revision.hold, withheld, revision.problem, run.note)
        self._log.write(f"{revision.path}: {'; '.join(filter(None, details))}")
        conditions = {
            "it is short": run.shortfall,
            "its calls are held": revision.hold,
            "its calls are withheld": withheld,
            "it could not be finished": revision.problem,
        }
        message = "; ".join([summary, *(text for text, applies in conditions.items() if applies)])
        self._notifier.send(
            "qc" if revision.failed or any(conditions.values()) else "done",
            f"The {revision.platform} run of {revision.date}, r{revision.number}: {message}.",
        )

    def _record_failure(self, run: WatchedRun, phase: RunPhase, reason: str) -> None:
        with self._ledger.transaction():
            if reason != run.note:
                self._ledger.append(f"run {phase}", {}, run=run.name, reason=reason)
                self._log.write(f"{run.name} is not processed. {reason}")
                self._notifier.send("rejected", "A run is not processed. See `assayproc status`.")
                run.since = self._clock.get_timestamp()
            run.phase, run.note = phase, reason
            save_run(self._ledger, run)


def create_plan_request(
    ledger: Ledger, config: WorkspaceConfig, run: WatchedRun, inbox: Inbox
) -> PlanRequest:
    inputs, history = get_run_inputs(ledger, run.name), run.history
    previous = find_latest_revision(ledger, run.name)
    known_hashes = {file.sha256 for file in previous.inputs} if previous else set()
    known_lanes = {item.content.lane for item in inputs if item.sha256 in known_hashes} - {None}
    rescans = [
        item.sha256
        for item in inputs
        if item.sha256 not in known_hashes and item.content.lane in known_lanes
    ]
    return PlanRequest(
        run_name=run.name,
        inbox=inbox,
        other_inboxes=list_other_inboxes(config, inbox),
        inputs=tuple(inputs),
        previous=previous,
        history=replace(history, rescans=(*history.rescans, *rescans)),
    )


def _record_attached_companions(ledger: Ledger, revision: Revision) -> None:
    """Record the sheet or map that a person gave to the run in `revision`, if any."""
    if revision.cause != "reprocess":
        return
    if (previous := find_revision(ledger, revision.run, revision.supersedes)) is None:
        return
    with suppress(InputError):  # a damaged archive, which `verify` reports
        before, after = (
            load_stored_settings(ledger.root, r.settings) for r in (previous, revision)
        )
        for field in SETTINGS_FIELDS.values():
            if (document := getattr(after, field)) and document != getattr(before, field):
                record_attached(ledger, revision.run, document.file, document.sha256)


def _describe_missing_plates(request: PlanRequest, plan: Plan) -> str:
    missing_files, plate_count = plan.plate_set.missing_files, len(request.inputs)
    if not missing_files:
        return ""
    total = plate_count + len(missing_files)
    return f"{plate_count} of {total} plates, without {format_truncated_list(missing_files)}"
