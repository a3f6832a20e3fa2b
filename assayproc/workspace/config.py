"""A workspace's `assayproc.toml`. Relative paths in it start at the workspace."""

import datetime as dt
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from assayproc.qpcr.calibrator_choice import check_calibrator_choice
from parsers.core.errors import InputError
from parsers.core.reader_options import Names, parse_reader_options
from parsers.core.serialization import Record, load_toml
from parsers.core.source import Source, load_source

CONFIG_FILE = "assayproc.toml"
CONFIG_VERSION = 1
LOOPBACK_ADDRESS = "127.0.0.1"

NonEmptyString = Annotated[str, Meta(min_length=1)]
Duration = Annotated[float, Meta(gt=0, le=1_000_000)]


class LotRange(Record, frozen=True, kw_only=True):
    """The reagent lot of runs dated from `first` to `last`, both included."""

    lot: NonEmptyString
    first: dt.date = dt.date.min
    last: dt.date = dt.date.max


class Inbox(Record, frozen=True, kw_only=True):
    """A watched directory, and the settings of the runs that arrive in it."""

    path: NonEmptyString
    assay: str = ""
    reference: str = ""
    samples: str = ""
    plate_map: str = ""
    match_companions_by: Literal["name", "directory", "sample"] = "name"
    worksheet: Names = ()
    columns: str | dict[str, Names] = ""
    signatures: tuple[str, ...] = ()
    housekeeping: tuple[str, ...] = ()
    calibrator: str | tuple[str, ...] = ""
    calibrator_group: str = ""
    lot: str = ""
    lots: tuple[LotRange, ...] = ()
    since: dt.date | None = None  # files last changed before this day are listed, not processed
    ignore: tuple[str, ...] = ()
    lanes: Annotated[int, Meta(ge=1)] = 12
    marker: str = ""  # a file whose arrival marks the runs in its directory as complete
    share: bool | None = None  # None: detect whether it is a network share
    require_approval: bool = False  # hold every result until a person releases it

    def __post_init__(self) -> None:
        try:
            parse_reader_options(self.worksheet, self.columns)
            check_calibrator_choice(self.calibrator, self.calibrator_group)
        except InputError as error:
            raise ValueError(str(error)) from error
        if self.lot and self.lots:
            raise ValueError("give `lot` or `lots`, not both")
        for lot_range in self.lots:
            if lot_range.first > lot_range.last:
                raise ValueError(
                    f"lot {lot_range.lot} ends ({lot_range.last}) before it starts "
                    f"({lot_range.first})"
                )
        for lot_range, other in combinations(self.lots, 2):
            if lot_range.first <= other.last and other.first <= lot_range.last:
                raise ValueError(f"the dates of lots {lot_range.lot} and {other.lot} overlap")

    def get_lot_for_date(self, day: dt.date) -> str:
        return next(
            (lot_range.lot for lot_range in self.lots if lot_range.first <= day <= lot_range.last),
            self.lot,
        )


class TimingConfig(Record, frozen=True, kw_only=True):
    quiet_seconds: Duration = 1
    # Windows caches a share's listings and file details for 10 s.
    share_quiet_seconds: Duration = 15
    scan_seconds: Duration = 15
    short_run_minutes: Duration = 10
    job_seconds: Duration = 120


class OutboxConfig(Record, frozen=True, kw_only=True):
    path: NonEmptyString


class NotifyConfig(Record, frozen=True, kw_only=True):
    command: Annotated[tuple[NonEmptyString, ...], Meta(min_length=1)]
    timeout_seconds: Duration = 30
    cooldown_minutes: Duration = 120


class ConsoleConfig(Record, frozen=True, kw_only=True):
    """The console checks these itself, so that a wrong certificate does not stop the watcher."""

    port: Annotated[int, Meta(ge=0, le=65535)] = 8750
    address: NonEmptyString = LOOPBACK_ADDRESS
    host_names: tuple[NonEmptyString, ...] = ()  # accepted in the Host header, besides loopback
    certificate: str = ""
    private_key: str = ""
    session_minutes: Duration = 30  # without a request


class WorkspaceConfig(Record, frozen=True, kw_only=True):
    version: int = CONFIG_VERSION
    inboxes: tuple[Inbox, ...] = ()
    formats: tuple[str, ...] = ("csv", "parquet")
    log_days: Annotated[int, Meta(ge=1, le=100_000)] = 90
    timing: TimingConfig = TimingConfig()
    outbox: OutboxConfig | None = None
    notify: NotifyConfig | None = None
    console: ConsoleConfig | None = None  # if set, the watcher serves the console

    def __post_init__(self) -> None:
        if unknown := set(self.formats) - {"csv", "parquet", "xlsx"}:
            raise ValueError(f"`formats` takes csv, parquet and xlsx, not {min(unknown)}")
        if "csv" not in self.formats:
            raise ValueError("`formats` must include csv, which `export` and `verify` read")


def load_config(workspace: Path) -> WorkspaceConfig:
    """Load the workspace's settings. Raise InputError if they are missing or invalid."""
    if not (workspace / CONFIG_FILE).is_file():
        raise InputError(
            f"is not a workspace: it has no {CONFIG_FILE}",
            "Check the path, or make one with `assayproc init`",
            file=str(workspace),
        )
    return _parse_config(load_source(workspace / CONFIG_FILE))


@lru_cache(maxsize=1)  # every commit reads the file
def _parse_config(source: Source) -> WorkspaceConfig:
    return load_toml(source, WorkspaceConfig, newest_version=CONFIG_VERSION)
