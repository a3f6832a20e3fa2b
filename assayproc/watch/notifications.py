"""The lab's notification command. It runs on its own thread, and a failure is only logged."""

import os
import queue
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from assayproc.watch.clock import Clock
from assayproc.watch.log import Log
from assayproc.worker import NO_WINDOW
from assayproc.workspace.config import NotifyConfig

type NoticeKind = Literal["fault", "recovered", "rejected", "qc", "done"]

_MAX_QUEUED_NOTICES = 200


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """It names no sample, file or run, since labs name all three after patients."""

    version: int = 1
    kind: NoticeKind
    audience: Literal["it", "lab"]
    message: str
    workspace: str
    time: str


class Notifier:
    def __init__(
        self, settings: NotifyConfig | None, workspace: Path, clock: Clock, log: Log
    ) -> None:
        self._settings, self._workspace, self._clock, self._log = settings, workspace, clock, log
        self._announced_faults: set[str] = set()  # faults that were announced and have not ended
        self._last_sent: dict[str, float] = {}
        self._rejected_count = 0
        self._notices: queue.Queue[Notice | None] = queue.Queue()
        self._sender = threading.Thread(target=self._send_notices, daemon=True)
        self._sender.start()

    def add_rejected_count(self, count: int) -> None:
        self._rejected_count += count

    def report_faults(self, faults: Mapping[str, str]) -> None:
        """Send notices of changed `faults`. One that a cooldown delays is sent when it expires."""
        for subject in self._announced_faults - faults.keys():
            self._announced_faults.remove(subject)
            self.send("recovered", f"{subject} works again.")
        for subject in faults:
            if self._try_start_cooldown(subject):
                self._announced_faults.add(subject)
                self.send("fault", f"{subject} has a fault. See `assayproc status`.")
        if self._rejected_count and self._try_start_cooldown("rejected"):
            self.send(
                "rejected", f"Files rejected: {self._rejected_count}. See `assayproc status`."
            )
            self._rejected_count = 0

    def send(self, kind: NoticeKind, message: str) -> None:
        if self._settings is None:
            return
        if self._notices.qsize() >= _MAX_QUEUED_NOTICES and kind == "done":
            return  # with a full queue, `done` notices are dropped so that the others get through
        self._notices.put(
            Notice(
                kind=kind,
                audience="it" if kind in ("fault", "recovered") else "lab",
                message=message,
                workspace=str(self._workspace),
                time=self._clock.get_timestamp(),
            )
        )

    def close(self) -> None:
        self._notices.put(None)
        self._sender.join(self._settings.timeout_seconds + 1 if self._settings else 1)

    def _try_start_cooldown(self, subject: str) -> bool:
        now, last_sent = self._clock.get_monotonic(), self._last_sent.get(subject)
        cooldown_seconds = self._settings.cooldown_minutes * 60 if self._settings else 0
        if last_sent is not None and now - last_sent < cooldown_seconds:
            return False
        self._last_sent[subject] = now
        return True

    def _send_notices(self) -> None:
        while (notice := self._notices.get()) is not None and self._settings:
            try:
                _run_command(self._settings, notice)
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                self._log.write(f"The notification command failed: {error}")


def _run_command(settings: NotifyConfig, notice: Notice) -> None:
    # A file, not a pipe: a program that the command leaves running would keep a pipe open.
    with tempfile.TemporaryFile() as message:
        message.write(msgspec.json.encode(notice) + b"\n")
        message.seek(0)
        subprocess.run(
            settings.command,
            stdin=message,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=notice.workspace,
            env={**os.environ, "ASSAYPROC_KIND": notice.kind, "ASSAYPROC_MESSAGE": notice.message},
            timeout=settings.timeout_seconds,
            check=True,
            creationflags=NO_WINDOW,
        )
