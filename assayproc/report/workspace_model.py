"""View model of a workspace's index page. Times are ISO 8601 with an offset; dates YYYY-MM-DD."""

from typing import Literal

from msgspec import Struct


class InboxRow(Struct, frozen=True, kw_only=True):
    name: str
    path: str = ""
    last_good_scan: str = ""  # empty: never
    problem: str = ""


class FileRow(Struct, frozen=True, kw_only=True):
    """A file, or an incomplete run, that is not part of any result."""

    file: str
    reason: str
    since: str = ""


class CompanionRow(Struct, frozen=True, kw_only=True):
    """A sample sheet or plate map that waits for a person's decision."""

    file: str
    reason: str
    differences: tuple[str, ...]
    apply_command: str
    dismiss_command: str


class RevisionRow(Struct, frozen=True, kw_only=True):
    number: int
    report: str  # the path of its report.html from the page, with forward slashes, not quoted
    time: str = ""
    account: str = ""
    reason: str = ""


class FailedSampleRow(Struct, frozen=True, kw_only=True):
    name: str  # as in qc.csv
    alias: str = ""  # the sample sheet's name for it
    role: str = ""
    reasons: str = ""


class RunRow(Struct, frozen=True, kw_only=True):
    """A run, at its latest revision."""

    run: str
    platform: str
    revisions: tuple[RevisionRow, ...]  # the oldest first
    date: str = ""
    assay: str = ""
    lot: str = ""
    samples: int = 0
    warned: int = 0
    failed_samples: tuple[FailedSampleRow, ...] = ()
    calls: dict[str, str] = {}  # by signature, as "6 LUAD, 5 LUSC"
    held: str = ""  # why its calls are held; empty if they are not, or no longer
    withheld: str = ""  # why its passed samples have no calls, such as an absent control
    released: str = ""  # who released its calls, and why
    hold_commands: tuple[str, ...] = ()  # each way to end the hold, with its command
    rejected: str = ""  # who rejected it, and why
    samples_to_repeat: tuple[str, ...] = ()  # of a rejected run
    problem: str = ""  # why it could not be finished


class ChartPoint(Struct, frozen=True, kw_only=True):
    run: str
    date: str
    value: float  # on the scale of the chart's mean and SD
    lot: str = ""  # the reagent lot; a change is marked
    level: Literal["ok", "warn", "reject"] = "ok"
    rules: tuple[str, ...] = ()  # those that it broke, such as "1-3s"


class ControlChart(Struct, frozen=True, kw_only=True):
    """One Levey-Jennings chart."""

    title: str  # the control material and analyte, or the QC metric
    group: str = ""  # the assay, instrument and lot that it is for
    unit: str = ""  # the axis's title, such as "log2 count"
    points: tuple[ChartPoint, ...]  # in run order
    mean: float | None = None  # None until the baseline exists
    sd: float | None = None
    baseline: str = ""  # where the limits come from, or "baseline 7 of 20"
    rules: tuple[str, ...] = ()  # those in force


class Overview(Struct, frozen=True, kw_only=True):
    """Everything that the index page shows."""

    name: str
    written: str
    # The page warns once it is this many seconds old. None: no watcher keeps it current.
    stale_after: float | None = None
    inboxes: tuple[InboxRow, ...] = ()
    faults: tuple[str, ...] = ()  # the watcher's, apart from its inboxes'
    companions: tuple[CompanionRow, ...] = ()
    waiting: tuple[FileRow, ...] = ()
    rejected: tuple[FileRow, ...] = ()
    passed_over: tuple[FileRow, ...] = ()
    runs: tuple[RunRow, ...] = ()  # the newest first
    older_runs: int = 0  # how many more the ledger holds
    charts: tuple[ControlChart, ...] = ()
