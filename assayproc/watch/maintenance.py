"""Periodic tasks: outbox delivery, the index page, the disk check, the backup and log deletion.

A task that fails, as when Excel has a file open, is reported as a fault and retried.
"""

import shutil
import threading
from collections.abc import Callable

from assayproc.watch.clock import Clock
from assayproc.watch.heartbeat import Heartbeat
from assayproc.watch.index_refresh import PAGE_SECONDS, refresh_index
from assayproc.watch.log import Log
from assayproc.workspace import outbox
from assayproc.workspace.config import WorkspaceConfig
from assayproc.workspace.ledger import BACKUP_DIRECTORY, LEDGER_FILE, Ledger, open_ledger
from assayproc.workspace.recovery.startup import recover_workspace
from parsers.core.errors import InputError
from parsers.core.limits import MB

_RETRY_SECONDS = 15
_BUSY_PAGE_SECONDS = 30
_DAY_SECONDS = 86_400
_MIN_FREE_BYTES = 200 * MB
_HUNG_SECONDS = 300


class MaintenanceTasks:
    def __init__(self, ledger: Ledger, config: WorkspaceConfig, clock: Clock, log: Log) -> None:
        self._ledger, self._config, self._clock, self._log = ledger, config, clock, log
        self._faults: dict[str, str] = {}
        self._due_times: dict[str, float] = {}
        self._is_page_stale = True
        self._page_write_time = float("-inf")
        self._outbox_thread: threading.Thread | None = None
        self._outbox_start_time = 0.0

    def get_faults(self) -> dict[str, str]:
        faults = dict(self._faults)
        if (
            self._is_delivering()
            and self._clock.get_monotonic() - self._outbox_start_time > _HUNG_SECONDS
        ):
            faults["The outbox"] = "does not answer"
        return faults

    def mark_changed(self) -> None:
        self._is_page_stale = True
        if "The outbox" not in self._faults:
            self._due_times.pop("The outbox", None)

    def run_due_tasks(self, heartbeat: Heartbeat, *, is_busy: bool) -> None:
        now = self._clock.get_monotonic()
        if self._config.outbox and not self._is_delivering() and self._is_due("The outbox"):
            self._start_outbox_thread()
        interval_seconds = PAGE_SECONDS
        if self._is_page_stale:
            interval_seconds = _BUSY_PAGE_SECONDS if is_busy else 0
        if now - self._page_write_time >= interval_seconds and self._is_due("The index page"):
            self._run_task("The index page", lambda: self._write_page(heartbeat), 1)
        if self._is_due("The disk"):
            self._run_task("The disk", self._check_space, 60)
        if not is_busy and self._is_due("The backup"):
            self._run_task("The backup", self._run_daily_tasks, _DAY_SECONDS)

    def run_overdue_daily_tasks(self) -> None:
        """Run the daily tasks if the backup is a day old. `watch --once` has no timer."""
        backup_path = self._ledger.root / BACKUP_DIRECTORY / LEDGER_FILE
        backup_time = backup_path.stat().st_mtime if backup_path.exists() else 0
        # An hour short of a day, or a daily schedule would renew it only every other day.
        if not 0 <= self._clock.get_utc_now().timestamp() - backup_time < _DAY_SECONDS - 3600:
            self._run_task("The backup", self._run_daily_tasks, _DAY_SECONDS)

    def finish(self, heartbeat: Heartbeat, timeout_seconds: float) -> None:
        self._run_task("The index page", lambda: self._write_page(heartbeat), 0)
        if self._outbox_thread:
            self._outbox_thread.join(timeout_seconds)
        if self._config.outbox and not self._is_delivering():
            self._start_outbox_thread().join(timeout_seconds)
        if self._is_delivering():
            self._faults["The outbox"] = "does not answer"

    def _is_due(self, subject: str) -> bool:
        return self._clock.get_monotonic() >= self._due_times.get(subject, float("-inf"))

    def _run_task(self, subject: str, task: Callable[[], object], interval_seconds: float) -> None:
        self._due_times[subject] = self._clock.get_monotonic() + interval_seconds
        try:
            task()
        except (OSError, InputError) as error:
            self._faults[subject] = f"has a problem: {error}"
            self._due_times[subject] = self._clock.get_monotonic() + _RETRY_SECONDS
        else:
            self._faults.pop(subject, None)

    def _is_delivering(self) -> bool:
        return self._outbox_thread is not None and self._outbox_thread.is_alive()

    def _start_outbox_thread(self) -> threading.Thread:
        """Deliver on a separate thread, since the outbox may be on a share that hangs."""

        def deliver() -> None:
            with open_ledger(self._ledger.root) as ledger:
                outbox.deliver_pending(ledger)

        self._outbox_start_time = self._clock.get_monotonic()
        task_arguments = ("The outbox", deliver, _RETRY_SECONDS)
        self._outbox_thread = threading.Thread(
            target=self._run_task, args=task_arguments, daemon=True
        )
        self._outbox_thread.start()
        return self._outbox_thread

    def _write_page(self, heartbeat: Heartbeat) -> None:
        refresh_index(self._ledger, heartbeat)
        self._is_page_stale, self._page_write_time = False, self._clock.get_monotonic()

    def _check_space(self) -> None:
        if shutil.disk_usage(self._ledger.root).free < _MIN_FREE_BYTES:
            raise OSError(f"less than {_MIN_FREE_BYTES // MB} MB is free")

    def _run_daily_tasks(self) -> None:
        self._log.delete_old_files(self._config.log_days)
        recover_workspace(self._ledger)
        self._ledger.write_backup()
