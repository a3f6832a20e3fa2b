"""Run `assayproc serve` as a child process, so that a fault in it cannot stop the watcher."""

import subprocess
import sys
import threading
from pathlib import Path

from assayproc.watch.log import Log
from assayproc.worker import NO_WINDOW, build_child_environment

RESTART_DELAY_SECONDS = 15
READY_PREFIX = "The console is at "  # the line that the child prints once it listens


class ConsoleSupervisor:
    """Restarts the child whenever it exits. The child exits when its standard input closes."""

    def __init__(self, root: Path, log: Log) -> None:
        self._root, self._log = root, log
        self._process: subprocess.Popen[str] | None = None
        self._lock, self._stop_event = threading.Lock(), threading.Event()
        self.problem = ""  # why the console is not being served
        self._thread = threading.Thread(target=self._supervise_child, daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._stop_event.set()
            if process := self._process:
                assert process.stdin
                process.stdin.close()
        self._thread.join(10)
        if process:
            process.kill()

    def _supervise_child(self) -> None:
        while not self._stop_event.is_set():
            try:
                cause = self._run_child()
            except OSError as error:
                cause = str(error)
            if not self._stop_event.is_set():
                self.problem = f"has stopped, and will be started again: {cause}"
            self._stop_event.wait(RESTART_DELAY_SECONDS)

    def _run_child(self) -> str:
        """Copy the child's output to the log until it exits, and return the cause."""
        with self._lock:
            if self._stop_event.is_set():
                return ""
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "assayproc", "serve", str(self._root), "--supervised"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                env=build_child_environment(),
                creationflags=NO_WINDOW,
            )
        assert process.stdout
        last_line = ""
        with process:
            for line in map(str.rstrip, process.stdout):
                is_ready = line.startswith(READY_PREFIX)
                if is_ready:
                    self.problem = ""
                if not self.problem:  # the same failure at each restart is logged once
                    self._log.write(line)
                last_line = "" if is_ready else line
        return last_line or f"exit code {process.returncode}"
