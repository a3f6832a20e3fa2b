"""Scan one inbox, and read each file once it has been unchanged for the quiet period.

All access to the inbox is here, on its own thread, so that a hung share blocks nothing else.
"""

import os
import stat
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Literal

from assayproc.watch.clock import Clock
from assayproc.watch.file_access import (
    FileStamp,
    list_change_times,
    read_if_unchanged,
    read_stamp,
    to_extended_path,
    was_overwritten,
)
from assayproc.watch.file_events import FileEventHandler
from assayproc.watch.heartbeat import ListEntry
from assayproc.workspace.config import Inbox, TimingConfig
from assayproc.workspace.network_paths import is_share
from parsers.core.limits import MAX_FILE_BYTES
from parsers.discovery import is_ignored

HUNG_SECONDS = 60
_QUEUE_FILES, _QUEUE_BYTES = 96, 64 << 20
_LOCKED_RETRY_SECONDS = 3
_MAX_SCAN_CPU_FRACTION = 0.004  # the fraction of a core that timed scans may use
_SETTLING_REASON = "has only just arrived, or is still being written"


@dataclass(frozen=True)
class Arrival:
    path: str  # relative to the inbox, with forward slashes
    kind: Literal["read", "marker", "old", "large", "removed"]
    stamp: FileStamp | None = None
    data: bytes = b""
    has_unseen_version: bool = False  # it was overwritten while the inbox was not watched


@dataclass(slots=True)
class _PendingFile:
    os_path: str
    stamp: FileStamp | None
    due_time: float
    since: str
    reason: str = _SETTLING_REASON  # empty when a recorded file is being read again


def is_before_cutoff(inbox: Inbox, stamp: FileStamp) -> bool:
    if inbox.since is None:
        return False
    return stamp.modified_ns < datetime.combine(inbox.since, datetime.min.time()).timestamp() * 1e9


class Scanner:
    def __init__(
        self,
        inbox: Inbox,
        directory: Path,
        *,
        known_files: dict[str, FileStamp],
        excluded_directories: Collection[Path],
        timing: TimingConfig,
        clock: Clock,
        once: bool,
    ) -> None:
        self.inbox, self.directory = inbox, directory
        self._io_root = Path(to_extended_path(directory))
        self.arrivals: deque[Arrival] = deque()
        self.last_good_scan = ""
        self.quiet_seconds = 0 if once else timing.quiet_seconds
        self.wake_event = threading.Event()
        self._known_files, self._timing, self._clock, self._once = known_files, timing, clock, once
        self._excluded_directories = {_normalize_path(path) for path in excluded_directories}
        self._is_share = inbox.share
        self._problem = ""
        self._unwatched_paths: set[str] = set()  # new before a start, or during an outage
        self._pending: dict[str, _PendingFile] = {}
        self._ready_paths: deque[str] = deque()
        self._event_paths: deque[str | None] = deque()
        self._rereads: deque[tuple[str, float]] = deque()
        self._events: FileEventHandler | None = None
        self._next_scan = clock.get_monotonic()
        self._scan_cpu_seconds = 0.0
        self._initial_scan_deadline: float | None = None
        self._working_since: float | None = None
        self.has_backlog = True  # whether more files are about to be added to `arrivals`
        self.is_settling = False

    # These may be called from other threads.

    @property
    def is_hung(self) -> bool:
        since = self._working_since
        return since is not None and self._clock.get_monotonic() - since > HUNG_SECONDS

    @property
    def problem(self) -> str:
        return f"has not answered for more than {HUNG_SECONDS} s" if self.is_hung else self._problem

    def list_unread_files(self, limit: int) -> list[ListEntry]:
        unread_files = ((path, file) for path, file in self._pending.copy().items() if file.reason)
        directory = os.path.join(self.directory, "")  # noqa: PTH118
        return [
            ListEntry(file=directory + path, reason=file.reason, since=file.since)
            for path, file in islice(unread_files, limit)
        ]

    def notify_event(self, os_path: str | None) -> None:
        self._event_paths.append(os_path)
        self.wake_event.set()

    def schedule_reread(self, path: str, seconds: float) -> None:
        """Read `path` again after `seconds`: its bytes can change while its stamp does not."""
        if not self._once:
            self._rereads.append((path, self._clock.get_monotonic() + seconds))
            self.wake_event.set()

    # These run on the scanner's thread.

    def run(self, stop: threading.Event, on_poll: Callable[[], None]) -> None:
        self._events = None if self._once else FileEventHandler(self.directory, self.notify_event)
        while not stop.is_set():
            self.wake_event.clear()
            try:
                self.poll()
            except Exception:  # noqa: BLE001 - if the thread ended, it would leave the inbox unwatched
                self._problem = (
                    f"caused an internal error in assayproc: {traceback.format_exc(limit=-1)}"
                )
                self._ready_paths.clear()
                self.has_backlog = False
                stop.wait(_LOCKED_RETRY_SECONDS)
            on_poll()
            time.sleep(0.02)  # collects a burst of events into one poll
            self.wake_event.wait(self._get_sleep_seconds())
        if self._events:
            self._events.close()

    def poll(self) -> None:
        self._working_since = self._clock.get_monotonic()
        try:
            self._process_events()
            if self._clock.get_monotonic() >= self._next_scan:
                self._scan_inbox()
            self._read_quiet_files()
        finally:
            self._working_since = None

    def _get_sleep_seconds(self) -> float:
        if self._ready_paths:
            return 1  # the watcher sets `wake_event` when `arrivals` has room
        due_time = min([self._next_scan, *(file.due_time for file in self._pending.values())])
        return min(max(due_time - self._clock.get_monotonic(), 0), 0.1 if self.has_backlog else 5)

    def _process_events(self) -> None:
        for os_path in {self._event_paths.popleft() for _ in range(len(self._event_paths))}:
            if os_path is None:
                earliest_scan = self._clock.get_monotonic() + 2 * self._scan_cpu_seconds
                self._next_scan = min(self._next_scan, earliest_scan)
            elif path := self._get_watched_path(os_path):
                io_path = to_extended_path(os_path)
                self._start_quiet_period(path, io_path, self._try_read_stamp(io_path))
        while self._rereads:
            path, due_time = self._rereads.popleft()
            reread = _PendingFile(
                str(self._io_root / path), self._known_files.get(path), due_time, "", ""
            )
            self._pending.setdefault(path, reread)

    def _scan_inbox(self) -> None:
        started = time.thread_time()
        problems: list[str] = []
        interval_seconds = self._timing.scan_seconds
        self._next_scan = self._clock.get_monotonic() + interval_seconds
        try:
            self._prepare_scan()
            missing_paths = set(self._known_files)
            was_unwatched = not self.last_good_scan or bool(self._problem)
            for path, os_path, stamp in self._walk_files(problems):
                missing_paths.discard(path)
                if self._known_files.get(path) != stamp:
                    if was_unwatched and path not in self._known_files:
                        self._unwatched_paths.add(path)
                    file = self._pending.get(path)
                    if file is None or not file.reason:
                        self._start_quiet_period(path, os_path, stamp)
        except OSError as error:
            self._problem = f"cannot be reached ({error.strerror or error})"
            self._next_scan = self._clock.get_monotonic() + min(interval_seconds, 5)
        else:
            self._problem = problems[0] if problems else ""
            if not problems:  # a file in a directory that could not be listed may still exist
                self.last_good_scan = self._clock.get_timestamp()
                for path in missing_paths:
                    self._record_removal(path)
            self._scan_cpu_seconds = time.thread_time() - started
            self._next_scan = self._clock.get_monotonic() + max(
                interval_seconds, self._scan_cpu_seconds / _MAX_SCAN_CPU_FRACTION
            )
        if self._once:
            self._next_scan = float("inf")
        if self._initial_scan_deadline is None:
            self._initial_scan_deadline = self._clock.get_monotonic() + self.quiet_seconds

    def _prepare_scan(self) -> None:
        if self.inbox.share is None:
            is_on_share = is_share(self.directory)
            if self._is_share and not is_on_share and not any(self._io_root.iterdir()):
                raise OSError("the share is no longer mounted there")
            self._is_share = is_on_share
        if self._is_share:
            self.quiet_seconds = 0 if self._once else self._timing.share_quiet_seconds
        elif self._events:
            self._events.ensure_observer()  # before the listing, so that no change is missed

    def _walk_files(self, problems: list[str]) -> Iterator[tuple[str, str, FileStamp]]:
        real_root = _normalize_path(os.path.realpath(self._io_root))
        directories, visited = [("", str(self._io_root), real_root)], {real_root}
        while directories:
            prefix, directory, real_directory = directories.pop()
            try:
                change_times = list_change_times(directory)
                with os.scandir(directory) as entries:
                    for entry in entries:
                        self._working_since = self._clock.get_monotonic()
                        path = prefix + _escape_name(entry.name)
                        if path not in self._known_files and self._is_ignored(entry.name):
                            continue
                        try:
                            stat_result = entry.stat()
                        except FileNotFoundError:
                            continue
                        except OSError as error:
                            problems.append(f"{path} cannot be read ({error.strerror})")
                            continue
                        if stat.S_ISREG(stat_result.st_mode):
                            changed_ns = change_times.get(entry.name, stat_result.st_ctime_ns)
                            yield (
                                path,
                                entry.path,
                                FileStamp(stat_result.st_size, stat_result.st_mtime_ns, changed_ns),
                            )
                        elif stat.S_ISDIR(stat_result.st_mode):
                            real_path = _resolve_entry(entry, real_directory)
                            if self._should_enter(entry.path, real_path, visited):
                                directories.append((f"{path}/", entry.path, real_path))
            except OSError as error:
                if not prefix:
                    raise
                if not isinstance(error, FileNotFoundError):
                    problems.append(f"its subdirectory {prefix} cannot be read ({error.strerror})")

    def _should_enter(self, directory: str, real_path: str, visited: set[str]) -> bool:
        if (
            real_path in visited
            or {real_path, _normalize_path(directory)} & self._excluded_directories
        ):
            return False
        visited.add(real_path)  # links can form a cycle
        return True

    def _is_ignored(self, name: str) -> bool:
        if self._is_marker(name):
            return False
        patterns = self.inbox.ignore
        return is_ignored(name) or any(fnmatchcase(name.lower(), p.lower()) for p in patterns)

    def _is_marker(self, name: str) -> bool:
        return fnmatchcase(name.lower(), self.inbox.marker.lower())

    def _get_watched_path(self, os_path: str) -> str:
        event_path = Path(os_path)
        if not event_path.is_relative_to(self.directory):
            return ""
        names = event_path.relative_to(self.directory).parts
        parent_directories = event_path.parents[: max(len(names) - 1, 0)]
        if any(map(self._is_ignored, names)) or self._excluded_directories & set(
            map(_normalize_path, parent_directories)
        ):
            return ""
        return _escape_name("/".join(names))

    def _start_quiet_period(self, path: str, os_path: str, stamp: FileStamp | None) -> None:
        earlier = self._pending.get(path)
        since = (earlier and earlier.since) or self._clock.get_timestamp()
        self._pending[path] = _PendingFile(
            os_path, stamp, self._clock.get_monotonic() + self.quiet_seconds, since
        )
        self.is_settling = True

    def _read_quiet_files(self) -> None:
        now = self._clock.get_monotonic()
        if not self._ready_paths:
            due_time = (path for path, file in self._pending.items() if file.due_time <= now)
            self._ready_paths.extend(
                sorted(due_time, key=lambda p: (self._is_marker(p.split("/")[-1]), p))
            )
        self.has_backlog |= bool(self._ready_paths)
        queued_bytes = sum(len(arrival.data) for arrival in self.arrivals.copy())
        while (
            self._ready_paths and len(self.arrivals) < _QUEUE_FILES and queued_bytes < _QUEUE_BYTES
        ):
            self._working_since = self._clock.get_monotonic()
            path = self._ready_paths.popleft()
            if (file := self._pending.get(path)) and file.due_time <= now:
                queued_bytes += self._read_file(path, file)
        if not self._ready_paths:
            self.is_settling = any(
                file.reason == _SETTLING_REASON for file in self._pending.values()
            )
            self.has_backlog = (
                self._initial_scan_deadline is None or now < self._initial_scan_deadline
            )

    def _read_file(self, path: str, file: _PendingFile) -> int:
        try:
            stat_result = Path(file.os_path).stat()
            if not stat.S_ISREG(stat_result.st_mode):
                self._record_removal(path)
                return 0
            stamp = read_stamp(file.os_path, stat_result)
            is_unchanged = stamp == file.stamp or self._once
            arrival = self._create_arrival(path, file.os_path, stamp) if is_unchanged else None
        except OSError as error:
            if isinstance(error, FileNotFoundError) and self._try_read_stamp(str(self._io_root)):
                self._record_removal(path)
                return 0
            file.reason = file.reason and (
                "is open in another program, or this account may not read it"
                if isinstance(error, PermissionError)
                else f"cannot be read just now ({error.strerror})"
            )
            file.due_time = self._clock.get_monotonic() + _LOCKED_RETRY_SECONDS
            return 0
        if arrival is None:
            self._start_quiet_period(path, file.os_path, stamp)
            return 0
        self._known_files[path] = stamp
        self.arrivals.append(arrival)
        del self._pending[path]
        self._unwatched_paths.discard(path)
        return len(arrival.data)

    def _create_arrival(self, path: str, os_path: str, stamp: FileStamp) -> Arrival | None:
        if self._is_marker(path.split("/")[-1]):
            return Arrival(path, "marker", stamp)
        if is_before_cutoff(self.inbox, stamp):
            return Arrival(path, "old", stamp)
        if stamp.size > MAX_FILE_BYTES:
            return Arrival(path, "large", stamp)
        if (data := read_if_unchanged(os_path, stamp)) is None:
            return None
        is_unseen = path in self._unwatched_paths
        return Arrival(path, "read", stamp, data, is_unseen and was_overwritten(os_path, stamp))

    @staticmethod
    def _try_read_stamp(os_path: str) -> FileStamp | None:
        try:
            return read_stamp(os_path)
        except OSError:
            return None

    def _record_removal(self, path: str) -> None:
        self._pending.pop(path, None)
        if self._known_files.pop(path, None):
            self.arrivals.append(Arrival(path, "removed"))


def _resolve_entry(entry: os.DirEntry[str], real_directory: str) -> str:
    """Return the real path of `entry`. `realpath` can fail on a long path, so only links use it."""
    is_link = entry.is_symlink() or entry.is_junction()
    return _normalize_path(
        os.path.realpath(entry.path) if is_link else str(Path(real_directory, entry.name))
    )


def _normalize_path(path: str | os.PathLike[str]) -> str:
    return os.path.normcase(to_extended_path(path))


def _escape_name(name: str) -> str:
    """Escape the bytes of a name that are not valid Unicode, which the ledger cannot store."""
    if name.isascii():
        return name
    return name.encode("utf-8", "backslashreplace").decode().replace("\\udc", "%")
