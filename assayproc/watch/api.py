"""Create a workspace, and run its watcher."""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path
from typing import Literal

from assayproc.version import VERSION
from assayproc.watch.clock import Clock
from assayproc.watch.console_process import ConsoleSupervisor
from assayproc.watch.heartbeat import acquire_watcher_lock
from assayproc.watch.log import Log
from assayproc.watch.migration import create_tables
from assayproc.watch.notifications import Notifier
from assayproc.watch.starter import format_starter_config
from assayproc.watch.state import select_runs
from assayproc.worker import Worker
from assayproc.workspace.config import (
    CONFIG_FILE,
    CONFIG_VERSION,
    Inbox,
    WorkspaceConfig,
    load_config,
)
from assayproc.workspace.ledger import Ledger, open_ledger
from assayproc.workspace.recovery.startup import recover_workspace
from parsers.core.errors import InputError
from parsers.core.reader_options import ColumnsArgument
from parsers.core.serialization import to_record
lazy from assayproc.pipeline.settings import AnyPath
lazy from assayproc.watch.plan import load_inbox_settings
lazy from assayproc.watch.watcher import Watcher

_MAX_ROOT_LENGTH = 150  # of Windows' 259 characters; a revision's paths need the rest


def init_workspace(
    workspace: AnyPath,
    inboxes: Sequence[AnyPath] = (),
    *,
    assay: AnyPath | None = None,
    reference: AnyPath | None = None,
    samples: AnyPath | None = None,
    plate_map: AnyPath | None = None,
    match_companions_by: Literal["name", "directory", "sample"] | None = None,
    worksheet: str | Sequence[str] | None = None,
    columns: ColumnsArgument | None = None,
    signatures: Sequence[AnyPath] | None = None,
    housekeeping: Sequence[str] | None = None,
    calibrator: str | Sequence[str] | None = None,
    calibrator_group: str | None = None,
    lot: str | None = None,
    lots: Sequence[Mapping[str, str | date]] | None = None,
    since: str | date | None = None,
    ignore: Sequence[str] | None = None,
    lanes: int | None = None,
    marker: str | None = None,
    share: bool | None = None,
    require_approval: bool | None = None,
) -> Path:
    """Create a workspace, with a commented `assayproc.toml`.

    The keyword parameters are keys of that file, and apply to every inbox. A `Path` is stored
    as an absolute path. A string is stored unchanged, so a relative one starts at the workspace.

    Parameters
    ----------
    workspace : path
        The directory to create, on a local disk.
    inboxes : list of paths, optional
        The directories to watch. Default: the workspace's own directory `inbox`.
    assay, reference, samples, plate_map : str or path, optional
        As in `process`, for every run. Only files can be named.
    signatures, housekeeping : list of str, optional
        As in `process`.
    calibrator, calibrator_group, worksheet, columns
        As in `process`.
    match_companions_by : {"name", "directory", "sample"}, optional
        The convention that binds a sample sheet or plate map to a run. Default: `"name"`.
    lot : str, optional
        The reagent lot of samples whose sheet gives none.
    lots : list of dict, optional
        Instead of `lot`: lots by run date, each with `lot` and the dates `first` and `last`.
    since : date or str, optional
        Files last modified before this day are listed, and not processed.
    ignore : list of str, optional
        Name patterns of files and directories to skip, such as `"*.pdf"`.
    lanes : int, optional
        nCounter: the number of lanes that complete a cartridge. Default: 12.
    marker : str, optional
        The name of a file whose arrival marks the runs in its directory as complete.
    share : bool, optional
        Whether the inboxes are on network shares. Default: detected.
    require_approval : bool, optional
        Whether to hold every run until a person releases it. Default: `False`.

    Returns
    -------
    Path
        The new `assayproc.toml`.

    Raises
    ------
    InputError
        If the workspace exists, a value is invalid, or an inbox is named twice or is one of
        the workspace's output directories.
    """
    root = Path(workspace).absolute()
    file = root / CONFIG_FILE
    if file.exists():
        raise InputError("exists already", "Edit it, or name another directory", file=str(file))
    paths = [str(Path(inbox).absolute()) for inbox in inboxes] or ["inbox"]
    settings = {
        "assay": assay,
        "reference": reference,
        "samples": samples,
        "plate_map": plate_map,
        "match_companions_by": match_companions_by,
        "worksheet": worksheet,
        "columns": columns,
        "signatures": signatures,
        "housekeeping": housekeeping,
        "calibrator": calibrator,
        "calibrator_group": calibrator_group,
        "lot": lot,
        "lots": lots,
        "since": since,
        "ignore": ignore,
        "lanes": lanes,
        "marker": marker,
        "share": share,
        "require_approval": require_approval,
    }
    table = {key: _to_toml_value(value) for key, value in settings.items() if value is not None}
    inbox_records = [
        to_record({"path": path, **table}, Inbox, str(file), newest_version=CONFIG_VERSION)
        for path in paths
    ]
    _check_directories(root, WorkspaceConfig(inboxes=tuple(inbox_records)))
    with open_ledger(root, create=True) as ledger:
        create_tables(ledger)
    for inbox in inbox_records:
        # Outside the workspace, a missing directory may be a typing error or an offline share.
        if (root / inbox.path).is_relative_to(root):
            (root / inbox.path).mkdir(parents=True, exist_ok=True)
    file.write_text(format_starter_config(inbox_records), encoding="utf-8")
    return file


def watch_workspace(
    workspace: AnyPath,
    *,
    once: bool = False,
    stop: threading.Event | None = None,
    echo: bool = False,
) -> None:
    """Process the files that arrive in a workspace's inboxes, until `stop` is set.

    Parameters
    ----------
    workspace : path
        A directory that `init_workspace` created.
    once : bool
        Whether to process every complete file now, short runs included, and then return.
    stop : threading.Event, optional
        Set it from another thread to make the function return.
    echo : bool
        Whether to copy the log to standard error.

    Raises
    ------
    InputError
        If the settings are invalid or another watcher is running. With `once`, also at the end
        if an inbox, the disk or the outbox failed.
    """
    root, clock, stop = Path(workspace).absolute(), Clock(), stop or threading.Event()
    if not (root / CONFIG_FILE).is_file():
        load_config(root)  # raises InputError before anything is written
    with ExitStack() as stack:
        log = stack.enter_context(closing(Log(root / "logs", clock, sys.stderr if echo else None)))
        try:
            ledger = stack.enter_context(open_ledger(root, create=True))
            stack.enter_context(acquire_watcher_lock(root))
            create_tables(ledger)
            recover_workspace(ledger)
            faults = None
            while faults is None:
                faults = _run_watcher(ledger, clock, log, stop, once=once)
        except (InputError, OSError) as error:
            log.write(f"The watcher cannot run: {error}", echo=False)  # a service has no console
            raise
    if once and faults:
        raise InputError(
            "; ".join(f"{subject} {problem}" for subject, problem in faults.items()),
            "Correct that and run it again: nothing is lost, and nothing will be done twice",
        )


def check_settings(root: Path) -> WorkspaceConfig:
    """Load the workspace's settings, and validate every file that they name."""
    config = load_config(root)
    _check_directories(root, config)
    for inbox in config.inboxes:
        load_inbox_settings(root, inbox)
    return config


def _run_watcher(
    ledger: Ledger, clock: Clock, log: Log, stop: threading.Event, *, once: bool
) -> dict[str, str] | None:
    """Return the faults at exit, or None if the settings changed and a restart is needed."""
    root = ledger.root
    text = (root / CONFIG_FILE).read_bytes()
    config = load_config(root)
    with closing(Worker(config.timing.job_seconds, *_list_worker_modules(config))) as worker:
        if not once:
            worker.start()  # it imports its modules in parallel with this process
        config = check_settings(root)
        ledger.append("watcher started", {"assayproc": VERSION, "once": once, "settings": config})
        log.write(f"assayproc {VERSION} watches {', '.join(i.path for i in config.inboxes)}")
        _annotate_orphaned_runs(ledger, config)
        with ExitStack() as stack:
            notifier = stack.enter_context(closing(Notifier(config.notify, root, clock, log)))
            console = None
            if config.console and not once:
                console = stack.enter_context(closing(ConsoleSupervisor(root, log)))
            watcher = Watcher(
                ledger, config, worker=worker, clock=clock, log=log, notifier=notifier, once=once
            )
            monitor = _ConfigMonitor(root, text, clock)

            def should_stop() -> bool:
                watcher.settings_problem = "" if once else monitor.check_file()
                watcher.console_problem = console.problem if console else ""
                return stop.is_set() or monitor.has_valid_change

            watcher.run(should_stop)
            if monitor.has_valid_change and not stop.is_set():
                return None
            log.write("The watcher stops")
            return watcher.finish("stopped" if stop.is_set() else "finished")


def _list_worker_modules(config: WorkspaceConfig) -> list[str]:
    """Return the modules that the worker imports at its start, so that no run waits for them."""
    modules = ["assayproc.watch.run_processor", "assayproc.report.run_page", "bs4"]
    if "parquet" in config.formats:
        modules += ["pyarrow.parquet", "pandas"]  # pyarrow imports pandas with its first array
    return modules


class _ConfigMonitor:
    """Detects edits of `assayproc.toml`, so that they apply without a manual restart."""

    def __init__(self, root: Path, text: bytes, clock: Clock) -> None:
        self._root, self._text, self._clock = root, text, clock
        self._problem, self._next_check_time = "", float("-inf")
        self.has_valid_change = False

    def check_file(self) -> str:
        """Return the error in the file, or an empty string."""
        if self._clock.get_monotonic() < self._next_check_time:
            return self._problem
        try:
            if (self._root / CONFIG_FILE).read_bytes() != self._text:
                check_settings(self._root)
                self.has_valid_change = True
            self._problem = ""
        except (InputError, OSError) as error:
            self._problem = f"must be corrected before another run is processed: {error}"
            self._next_check_time = self._clock.get_monotonic() + 2
        return self._problem


def _annotate_orphaned_runs(ledger: Ledger, config: WorkspaceConfig) -> None:
    paths = {inbox.path for inbox in config.inboxes}
    for run in select_runs(ledger, "phase IN ('due', 'blocked')"):
        if run.inbox not in paths:
            note = f"Its inbox, {run.inbox}, is no longer in {CONFIG_FILE}."
            ledger.execute_query(
                "UPDATE watch_runs SET note = ? WHERE folded = ?", note, run.name.casefold()
            )


def _check_directories(root: Path, config: WorkspaceConfig) -> None:
    def create_error(problem: str, fix: str) -> InputError:
        return InputError(problem, fix, file=str(root / CONFIG_FILE))

    def resolve_path(path: str) -> Path:
        return Path(os.path.normpath(root / path))  # no file system access: a share may hang

    if sys.platform == "win32" and len(str(root)) > _MAX_ROOT_LENGTH:
        raise create_error("lies too deep for Windows' limit on paths", "Choose a shorter path")
    if not config.inboxes:
        raise create_error("names no inbox", "Add [[inboxes]], and under it a `path`")
    output_directories = [
        resolve_path(name) for name in ("results", "archive", "staging", "logs", "assets", "backup")
    ]
    used_directories = [
        resolve_path("."),
        *([resolve_path(config.outbox.path)] if config.outbox else []),
    ]
    for inbox in config.inboxes:
        if not inbox.path.isprintable():
            raise create_error(
                f"the inbox {inbox.path!r} has a control character in it",
                "Put a Windows path in single quotes: 'D:\\runs'",
            )
        if resolve_path(inbox.path) in used_directories or any(
            map(resolve_path(inbox.path).is_relative_to, output_directories)
        ):
            raise create_error(
                f"the inbox {inbox.path} is named twice, or assayproc writes to it",
                "Give each inbox its own directory",
            )
        used_directories.append(resolve_path(inbox.path))


def _to_toml_value(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_to_toml_value(part) for part in value]
    return str(Path(value).absolute()) if isinstance(value, os.PathLike) else value
