"""A workspace whose watcher is stepped by the test, on a fake clock."""

import csv
import io
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path

import tomli_w
from click.testing import CliRunner

from assayproc.cli.main import cli
from assayproc.watch.api import check_settings, init_workspace, watch_workspace
from assayproc.watch.clock import Clock
from assayproc.watch.heartbeat import acquire_watcher_lock
from assayproc.watch.log import Log
from assayproc.watch.migration import create_tables
from assayproc.watch.notifications import Notifier
from assayproc.watch.status import read_status
from assayproc.watch.watcher import Watcher
from assayproc.workspace.ledger import open_ledger
from assayproc.workspace.recovery.startup import recover_workspace
from assayproc.workspace.revisions import find_latest_revision


class FakeClock(Clock):
    def __init__(self):
        self.elapsed, self._start = 0.0, Clock().get_utc_now()

    def get_monotonic(self):
        return self.elapsed

    def get_utc_now(self):
        return self._start + timedelta(seconds=self.elapsed)


class InProcessWorker:
    def __init__(self, *_):
        pass

    def call(self, job, *args, **kwargs):
        return job(*args, **kwargs)

    def close(self):
        pass


class Lab:
    """Runs no observer, so each test also shows that scans alone suffice."""

    def __init__(self, root):
        self.root, self.inbox = root, root / "inbox"
        self.clock, self.worker = FakeClock(), InProcessWorker()
        self._open, self._watcher = ExitStack(), None
        if not (root / "assayproc.toml").exists():
            init_workspace(root)
            self.configure()

    def configure(self, inbox=None, **tables):
        self.stop()
        inboxes = [{"path": "inbox", **(inbox or {})}]
        text = tomli_w.dumps({"version": 1, "formats": ["csv"], "inboxes": inboxes, **tables})
        (self.root / "assayproc.toml").write_text(text, encoding="utf-8")

    @property
    def watcher(self):
        if self._watcher is None:
            self._open.enter_context(acquire_watcher_lock(self.root))
            ledger = self._open.enter_context(open_ledger(self.root))
            ledger.execute_query("PRAGMA synchronous = OFF")  # tests need no durability
            create_tables(ledger)
            recover_workspace(ledger)
            config, log = check_settings(self.root), Log(self.root / "logs", self.clock)
            notifier = Notifier(config.notify, self.root, self.clock, log)
            self._open.enter_context(closing(notifier))
            self._watcher = Watcher(
                ledger, config, worker=self.worker, clock=self.clock, log=log, notifier=notifier
            )
        return self._watcher

    def stop(self):
        self._open.close()
        self._watcher = None

    def write_files(self, files, directory="inbox"):
        for name, data in files.items():
            path = self.root / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)

    def advance_time(self, seconds, scanners=None):
        """Advance the clock, and step the watcher until it has no work."""
        self.clock.elapsed += seconds
        for _ in range(1000):
            for scanner in scanners or self.watcher.scanners:
                scanner.poll()
            if not self.watcher.run_step():
                return
        raise AssertionError("the watcher still has work after 1000 steps")

    def deliver(self, files=None, directory="inbox"):
        """Write `files`, and advance the clock past a scan and the quiet period."""
        self.write_files(files or {}, directory)
        self.advance_time(20)
        self.advance_time(2)

    @property
    def status(self):
        return read_status(self.root, self.clock)

    @property
    def runs(self):
        return {run.run: (run.revision, run.samples) for run in self.status.runs}

    @property
    def waiting(self):
        return "\n".join(f"{entry.file}: {entry.reason}" for entry in self.status.waiting)

    def get_revision(self, run):
        with open_ledger(self.root) as ledger:
            return find_latest_revision(ledger, run)

    def get_samples(self, run):
        return {sample.name: sample for sample in self.get_revision(run).samples}

    def get_patients(self, run):
        return [sample.given for sample in self.get_samples(run).values()]

    def get_hold_codes(self, run):
        return [hold.__struct_config__.tag for hold in self.get_revision(run).holds]

    @property
    def reviews(self):
        """The listed companions, as (run, type, file name)."""
        entries = self.status.companions
        return sorted((entry.run, entry.type, Path(entry.file).name) for entry in entries)

    def decide(self, action, run, file_name=""):
        """Run the `apply` or `dismiss` command that `status` prints, then the watcher."""
        (entry,) = (
            e for e in self.status.companions if e.run == run and e.file.endswith(file_name)
        )
        assert f" {run} {entry.id} --reason" in getattr(entry, f"{action}_command")
        result = self.run_command(action, run, entry.id, "--reason", "checked against the form")
        assert result.exit_code == 0, result.output
        self.deliver()

    def read_table(self, run, name):
        text = (self.root / self.get_revision(run).path / name).read_text(encoding="utf-8")
        return list(csv.DictReader(io.StringIO(text)))

    def run_command(self, name, *arguments):
        return CliRunner().invoke(cli, [name, str(self.root), *arguments], catch_exceptions=False)

    def verify(self):
        verified = self.run_command("verify")
        assert verified.exit_code == 0, verified.output


@contextmanager
def run_watcher(root):
    """The real watcher, with its threads, observer and child."""
    stop = threading.Event()
    thread = threading.Thread(target=watch_workspace, args=(root,), kwargs={"stop": stop})
    thread.start()
    try:
        wait_until(lambda: any(inbox.last_good_scan for inbox in read_status(root).inboxes))
        yield
    finally:
        stop.set()
        thread.join()


def wait_until(condition, timeout_seconds=240):
    """The timeout is long for the sake of a loaded machine."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition is false after {timeout_seconds} s"
        time.sleep(0.1)


def make_plate(samples=("A", "B"), targets=("ACTB", "TP63"), shift=0.0, *, named=True):
    """A plain qPCR table. Each sample's second target is 5 cycles behind its first."""
    rows = ["Well,Sample,Target,Cq"]
    for row, sample in enumerate(samples):
        for column, target in enumerate(targets):
            names = f"{sample},{target}" if named else ","
            cq = 20 + shift + row % 8 + 5 * column
            rows.append(f"{'ABCDEFGHIJKLMNOP'[row]}{column + 1},{names},{cq:.2f}")
    return "\n".join(rows) + "\n"


def make_plate_map(samples=("A", "B"), targets=("ACTB", "TP63")):
    return "".join(
        line.rpartition(",")[0] + "\n" for line in make_plate(samples, targets).splitlines()
    )
