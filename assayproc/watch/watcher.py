"""The watcher's loop. Each step does a bounded part of every task, so that none starves another."""

import os
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from assayproc.version import VERSION
from assayproc.watch.bindings import BindingIndex, list_other_inboxes
from assayproc.watch.clock import Clock
from assayproc.watch.heartbeat import (
    HEARTBEAT_INTERVAL_SECONDS,
    INBOX_FAULT_PREFIX,
    Heartbeat,
    InboxHealth,
    write_heartbeat,
)
from assayproc.watch.ingest import Ingester, InspectedArrival, load_known_files
from assayproc.watch.log import Log
from assayproc.watch.maintenance import MaintenanceTasks
from assayproc.watch.notifications import Notifier
from assayproc.watch.plan import load_inbox_settings
from assayproc.watch.run_processor import RunProcessor
from assayproc.watch.scanner import Scanner
from assayproc.watch.state import (
    Item,
    WatchedRun,
    get_run_inputs,
    save_item,
    select_items,
    select_runs,
)
from assayproc.worker import Worker
from assayproc.workspace.config import CONFIG_FILE, WorkspaceConfig
from assayproc.workspace.ledger import Ledger
from parsers.core.errors import InputError

_RETRY_SECONDS = 10
_BATCH_SECONDS = 2
_MAX_REREAD_INTERVAL_SECONDS = 600
_MAX_LISTED_UNREAD_FILES = 1000
_DUE_RUNS_PAGE_SIZE = 32


@dataclass
class _WatchedInbox:
    scanner: Scanner
    ingester: Ingester
    marker_times: dict[str, float] = field(default_factory=dict)  # by directory


class Watcher:
    def __init__(
        self,
        ledger: Ledger,
        config: WorkspaceConfig,
        *,
        worker: Worker,
        clock: Clock,
        log: Log,
        notifier: Notifier,
        once: bool = False,
    ) -> None:
        self._ledger, self._config, self._clock, self._log = ledger, config, clock, log
        self._notifier, self._once = notifier, once
        self._processor = RunProcessor(ledger, config, worker, clock, log, notifier)
        self._maintenance = MaintenanceTasks(ledger, config, clock, log)
        root = ledger.root
        excluded_directories = [root, *(root / inbox.path for inbox in config.inboxes)]
        excluded_directories += [root / config.outbox.path] if config.outbox else []
        self._inboxes = {
            inbox.path: _WatchedInbox(
                Scanner(
                    inbox,
                    root / inbox.path,
                    known_files=load_known_files(ledger, inbox),
                    excluded_directories=excluded_directories,
                    timing=config.timing,
                    clock=clock,
                    once=once,
                ),
                Ingester(
                    BindingIndex(ledger, inbox, list_other_inboxes(config, inbox)),
                    worker,
                    clock,
                    log,
                    load_inbox_settings(root, inbox).reader_options,
                ),
            )
            for inbox in config.inboxes
        }
        self.settings_problem = ""  # while this is set, no run is processed
        self.console_problem = ""
        self._problem = self._last_internal_error = ""
        self._retries: dict[str, tuple[float, str]] = {}  # by run: the retry time and the error
        self._resume_time = self._next_heartbeat_time = self._next_recheck_time = float("-inf")
        self._last_input_times: dict[str, float] = {}  # by due run
        self._faults: dict[str, str] = {}
        self._last_heartbeat: Heartbeat | None = None
        with ledger.transaction():  # the settings, or the program, may have been corrected
            ledger.execute_query("UPDATE watch_runs SET phase = 'due' WHERE phase = 'rejected'")

    @property
    def scanners(self) -> list[Scanner]:
        return [inbox.scanner for inbox in self._inboxes.values()]

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Loop until `should_stop` returns True or, with `once`, until no work can be done."""
        stop_event, poll_event = threading.Event(), threading.Event()
        for scanner in self.scanners:
            arguments = (stop_event, poll_event.set)
            threading.Thread(target=scanner.run, args=arguments, daemon=True).start()
        try:
            while not should_stop():
                poll_event.clear()
                is_caught_up = not any(map(_is_catching_up, self.scanners))
                if self.run_step():
                    continue
                if self._once and (is_caught_up or self._problem):
                    break
                poll_event.wait(0.25 if self._last_input_times else 1)
        finally:
            stop_event.set()
            for scanner in self.scanners:
                scanner.wake_event.set()

    def run_step(self) -> bool:
        """Return True if any work was done, so that more may remain."""
        did_work = False
        if self._clock.get_monotonic() >= self._resume_time:
            try:
                self._recheck_waiting()
                self._processor.follow_ledger()
                for inbox in self._inboxes.values():
                    did_work |= self._ingest_arrivals(inbox)
                did_work |= self._process_next_run()
                self._problem = ""
            except Exception as error:  # noqa: BLE001 - nothing was committed, so it is retried
                self._problem = self._handle_exception(error)
                self._resume_time = self._clock.get_monotonic() + _RETRY_SECONDS
                did_work = False
        if did_work:
            self._maintenance.mark_changed()
        heartbeat = self._update_heartbeat("running")
        if not self._once:
            is_busy = did_work or any(scanner.is_settling for scanner in self.scanners)
            self._maintenance.run_due_tasks(heartbeat, is_busy=is_busy)
        return did_work

    def finish(self, state: Literal["stopped", "finished"]) -> dict[str, str]:
        """Write the final heartbeat and index page, and return the faults."""
        if self._once:
            self._maintenance.run_overdue_daily_tasks()
        heartbeat = self._update_heartbeat(state)
        self._maintenance.finish(heartbeat, timeout_seconds=60 if self._once else 2)
        return self._update_heartbeat(state).faults

    def _ingest_arrivals(self, inbox: _WatchedInbox) -> bool:
        scanner, start_time = inbox.scanner, time.monotonic()
        batch: list[InspectedArrival] = []
        for arrival in scanner.arrivals.copy():
            batch.append(inbox.ingester.inspect_arrival(arrival))
            if time.monotonic() - start_time > _BATCH_SECONDS:
                break
        if not batch:
            return False
        result = inbox.ingester.record_batch(batch)
        for inspected in batch:
            scanner.arrivals.popleft()
            self._schedule_follow_up(inbox, inspected)
        scanner.wake_event.set()
        now = self._clock.get_monotonic()
        self._last_input_times |= dict.fromkeys(result.runs_with_new_inputs, now)
        self._log_items(result.items)
        return any(i.contents is not None or i.arrival.kind != "read" for i in batch)

    def _schedule_follow_up(self, inbox: _WatchedInbox, inspected: InspectedArrival) -> None:
        arrival, scanner = inspected.arrival, inbox.scanner
        if arrival.kind == "marker":
            directory = arrival.path.rpartition("/")[0]
            inbox.marker_times[directory] = self._clock.get_monotonic() + scanner.quiet_seconds
        if arrival.kind != "read":
            return
        condition = "inbox = ? AND path = ? ORDER BY id DESC LIMIT 1"
        for item in select_items(self._ledger, condition, scanner.inbox.path, arrival.path):
            age = self._clock.get_seconds_since(item.since)
            # A copy may be given its full size first, and be filled in afterwards.
            is_unfilled = arrival.data.endswith(bytes(16)) and age < _MAX_REREAD_INTERVAL_SECONDS
            if item.state in ("incomplete", "cut") or is_unfilled:
                delay = min(max(age / 4, scanner.quiet_seconds), _MAX_REREAD_INTERVAL_SECONDS)
                scanner.schedule_reread(arrival.path, delay)

    def _log_items(self, items: list[Item]) -> None:
        for item in items:
            is_rejected = item.state in ("rejected", "cut")
            self._notifier.add_rejected_count(is_rejected)
            if item.state != "old":
                outcome = (
                    f"joins run {item.run}" if item.run else item.reason or f"is a {item.kind}"
                )
                self._log.write(f"{'REJECTED ' if is_rejected else ''}{item.name}: {outcome}")

    def _recheck_waiting(self) -> None:
        """Periodically retry blocked runs, and reject files that have stayed incomplete."""
        now = self._clock.get_monotonic()
        if now < self._next_recheck_time:
            return
        timeout_seconds = self._config.timing.short_run_minutes * 60
        expired_items = [
            item
            for item in select_items(self._ledger, "state = 'incomplete' AND present = 1")
            if self._clock.get_seconds_since(item.since) > timeout_seconds
            and not item.content.is_unfinished
        ]
        with self._ledger.transaction():
            self._ledger.execute_query(
                "UPDATE watch_runs SET phase = 'due' WHERE phase = 'blocked'"
            )
            for item in expired_items:
                item.state = "cut"
                save_item(self._ledger, item)
                self._ledger.append("file rejected", {"name": item.name}, reason=item.reason)
        self._log_items(expired_items)
        self._next_recheck_time = float("inf") if self._once else now + min(timeout_seconds, 60)

    def _iterate_due_runs(self) -> Iterator[WatchedRun]:
        """Yield the oldest first, since control charts judge a run by those before it."""
        for offset in count(0, _DUE_RUNS_PAGE_SIZE):
            condition = "phase = 'due' ORDER BY date, id LIMIT ? OFFSET ?"
            runs = select_runs(self._ledger, condition, _DUE_RUNS_PAGE_SIZE, offset)
            yield from (run for run in runs if run.inbox in self._inboxes)
            if len(runs) < _DUE_RUNS_PAGE_SIZE:
                return

    def _process_next_run(self) -> bool:
        if self.settings_problem:
            return False
        now, due_names = self._clock.get_monotonic(), set()
        for run in self._iterate_due_runs():
            due_names.add(run.name)
            inbox = self._inboxes[run.inbox]
            scanner = inbox.scanner
            idle_seconds = now - self._last_input_times.setdefault(run.name, now)
            # Files that came with the run's last one, such as its sheet, may still be settling.
            is_settling = scanner.is_settling and idle_seconds < scanner.quiet_seconds
            if _is_catching_up(scanner) or is_settling:
                continue
            wait_expired = not run.has_new_inputs or self._is_wait_over(run, inbox, idle_seconds)
            retry_time, _ = self._retries.get(run.name, (now, ""))
            if (run.shortfall and not wait_expired) or now < retry_time:
                continue
            try:
                self._processor.process_run(run, scanner.inbox, wait_expired=wait_expired)
                self._retries.pop(run.name, None)
            except Exception as error:  # noqa: BLE001 - the error may be specific to this run
                retry_time = self._clock.get_monotonic() + _RETRY_SECONDS
                message = self._handle_exception(error)
                self._retries[run.name] = (float("inf") if self._once else retry_time, message)
            return True
        self._last_input_times = {name: self._last_input_times[name] for name in due_names}
        self._retries = {name: retry for name, retry in self._retries.items() if name in due_names}
        return False

    def _handle_exception(self, error: Exception) -> str:
        is_internal = not isinstance(error, OSError | InputError)
        if is_internal and repr(error) != self._last_internal_error:
            self._last_internal_error = repr(error)
            self._log.write(traceback.format_exc())
        return f"has a problem: {error}"

    def _is_wait_over(self, run: WatchedRun, inbox: _WatchedInbox, idle_seconds: float) -> bool:
        """Whether `short_run_minutes` have passed, or a marker has come in or above the run."""
        if self._once or idle_seconds >= self._config.timing.short_run_minutes * 60:
            return True
        last_input_time = self._last_input_times[run.name]
        marked_directories = [
            directory
            for directory, marker_time in inbox.marker_times.items()
            if marker_time >= last_input_time
        ]
        return any(
            not directory or f"{item.directory}/".startswith(f"{directory}/")
            for directory in marked_directories
            for item in get_run_inputs(self._ledger, run.name)
        )

    def _collect_faults(self) -> dict[str, str]:
        faults = {f"{INBOX_FAULT_PREFIX}{s.directory}": s.problem for s in self.scanners}
        problem = self._problem or next((message for _, message in self._retries.values()), "")
        faults |= {"The workspace": problem, CONFIG_FILE: self.settings_problem}
        faults |= {"The console": self.console_problem, **self._maintenance.get_faults()}
        return {subject: problem for subject, problem in faults.items() if problem}

    def _update_heartbeat(self, state: Literal["running", "stopped", "finished"]) -> Heartbeat:
        faults, scanners = self._collect_faults(), self.scanners
        for subject in self._faults.keys() - faults.keys():
            self._log.write(f"{subject} works again")
        for subject in faults.keys() - self._faults.keys():
            self._log.write(f"FAULT {subject} {faults[subject]}")
        self._faults = faults
        self._notifier.report_faults(faults)
        heartbeat = Heartbeat(
            state=state,
            time=self._clock.get_timestamp(),
            stale_after_seconds=4 * (HEARTBEAT_INTERVAL_SECONDS + self._config.timing.job_seconds),
            pid=os.getpid(),
            host=socket.gethostname(),
            program=VERSION,
            inboxes=tuple(
                InboxHealth(
                    path=str(s.directory), last_good_scan=s.last_good_scan, problem=s.problem
                )
                for s in scanners
            ),
            faults=faults,
            unread=tuple(
                f for s in scanners for f in s.list_unread_files(_MAX_LISTED_UNREAD_FILES)
            ),
        )
        previous, now = self._last_heartbeat, self._clock.get_monotonic()
        has_changed = previous is None or _get_change_key(heartbeat) != _get_change_key(previous)
        if has_changed:
            self._maintenance.mark_changed()
        if has_changed or now >= self._next_heartbeat_time:
            with suppress(OSError):  # a reader has it open, or the disk is full: retried next step
                write_heartbeat(self._ledger.root, heartbeat)
                self._last_heartbeat = heartbeat
                self._next_heartbeat_time = now + HEARTBEAT_INTERVAL_SECONDS
        return heartbeat


def _get_change_key(heartbeat: Heartbeat) -> object:
    was_scanned = [bool(inbox.last_good_scan) for inbox in heartbeat.inboxes]
    return heartbeat.state, heartbeat.faults, heartbeat.unread, was_scanned


def _is_catching_up(scanner: Scanner) -> bool:
    return (scanner.has_backlog and not scanner.is_hung) or bool(scanner.arrivals)
