"""The ledger's revision records, and the queries on them.

`status` imports this module at start-up, so any import that loads numpy must be lazy.
"""

import datetime as dt
import hashlib
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal
lazy from difflib import get_close_matches

import msgspec

from assayproc.signatures.reasons import Reason
from assayproc.workspace.holds.causes import Hold, TextHold
from assayproc.workspace.ledger import Event, Ledger
from parsers.core.errors import InputError
from qc.westgard import has_rejection_rule
lazy from assayproc.pipeline.call_counts import summarize_calls
lazy from assayproc.signatures.clinical import is_control
lazy from assayproc.signatures.scoring import Score

RESULTS_DIRECTORY = "results"
REVISION_ACTION = "revision"
type RevisionCause = Literal["arrival", "reprocess", "release", "reject", "restore"]


class LedgerRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """The base of the ledger's records."""


class ArchivedInput(LedgerRecord, frozen=True):
    name: str
    sha256: str


class CallRecord(LedgerRecord, frozen=True, kw_only=True):
    """A row of scores.csv, as the revision shows it: a held call is empty here too."""

    signature: str
    score: float | None = None
    call: str = ""
    borderline: bool = False
    note: str = ""
    reasons: tuple[Reason, ...] = ()  # why there is no call

    @property
    def is_result(self) -> bool:
        """Whether there is a call, or a valid score of a signature that has no cut-off."""
        if self.call or self.score is None:
            return bool(self.call)
        if self.reasons:
            return all(reason.code == "no_cutoff" for reason in self.reasons)
        return f"{self.signature} has no cut-off" in self.note  # 0.2.0 stored only this text


class SampleRecord(LedgerRecord, frozen=True, kw_only=True):
    name: str  # as in qc.csv
    status: str
    given: str = ""  # the lab's own ID, where it is not the name
    aliases: tuple[str, ...] = ()
    file: str = ""  # the hash of the file that it was read from
    # The content hash that its result IDs derive from. Empty: it has the IDs of format 1.
    result_key: str = ""
    role: str = ""
    lot: str = ""
    reasons: str = ""
    control_fault: str = ""  # why a required control is absent or failed
    calls: tuple[CallRecord, ...] = ()

    @property
    def scores(self) -> list[Score]:
        if not self.calls:
            return []
        return [Score(sample=self.name, **msgspec.structs.asdict(call)) for call in self.calls]


class QuantityRecord(LedgerRecord, frozen=True, kw_only=True):
    """A qPCR target's result in a sample."""

    sample: str
    target: str
    unit: Literal["dCt", "RQ", "quantity"]
    value: float | None = None
    note: str = ""


class ChartSeries(LedgerRecord, frozen=True, kw_only=True):
    """The identity of one control chart, with the limits and rules from a run's settings."""

    assay: str
    control: str = ""
    analyte: str
    instrument: str = ""
    lot: str = ""
    scale: str = ""  # hash of the normalization: each scale has its own chart
    rules: tuple[str, ...]
    mean: float | None = None  # None: from the first results
    sd: float | None = None
    origin: str = ""
    baseline_results: int
    baseline_days: int

    @property
    def title(self) -> str:
        return f"{self.control or 'Run mean'}: {self.analyte}"

    @property
    def id(self) -> str:
        return compute_fingerprint([self.family, self.control.casefold()])

    @property
    def family(self) -> str:
        """The id shared by one analyte's control materials, across which rules also apply."""
        typed = (self.assay, self.analyte, self.instrument, self.lot)
        words = [text.casefold().split() for text in typed]
        return compute_fingerprint([words, self.scale, bool(self.control)])


class ControlPoint(LedgerRecord, frozen=True, kw_only=True):
    """One result on a control chart, with its z-score and the rules that it violates."""

    series: ChartSeries
    sample: str = ""
    value: float
    z: float | None = None  # None while the baseline is being gathered
    broken: tuple[str, ...] = ()

    @property
    def causes_hold(self) -> bool:
        return bool(self.series.control) and has_rejection_rule(self.broken)


class Rejection(LedgerRecord, frozen=True, kw_only=True):
    person: str
    time: str  # UTC
    reason: str
    holds: tuple[Hold, ...]  # those that return if the run is reopened

    def describe(self) -> str:
        return f"by {self.person} on {self.time[:10]}: {self.reason}"


class Revision(LedgerRecord, frozen=True, kw_only=True):
    """The ledger's record of one processing of a run."""

    run: str
    number: int
    supersedes: int = 0  # the revision that it was made after; 0 for the first
    absorbs: Mapping[str, int] = {}  # runs that became part of this one, at which revision
    cause: RevisionCause = "arrival"
    time: str
    account: str
    host: str
    reason: str = ""
    versions: Mapping[str, str] = {}
    inbox: str = ""  # its `path` in assayproc.toml; empty in format 1
    inputs: tuple[ArchivedInput, ...]
    settings: str  # the hash of the whole settings in the archive
    outputs: Mapping[str, str] = {}  # each file's hash, by name
    text_columns: Mapping[str, tuple[str, ...]] = {}  # by table, since CSV does not say
    quantities: str = ""  # qPCR: the hash of its Quantity rows in the archive
    platform: str
    panel: str = ""
    assay: str = ""
    reference: str = ""  # its hash
    cohort: str = ""  # shared by runs whose matrices can be joined
    run_dependent: bool = False  # whether a step was fitted on the run's own samples
    date: str = ""  # the run's own, else the day on which it was first processed
    signatures: tuple[str, ...] = ()
    samples: tuple[SampleRecord, ...] = ()
    overrides: str = ""  # in words
    points: tuple[ControlPoint, ...] = ()
    holds: tuple[Hold, ...] = ()  # read them with `get_holds`
    hold: str = ""  # the holds in words; empty if it is not held
    released: str = ""  # who last released it, and why
    released_holds: tuple[Hold, ...] = ()
    rejection: Rejection | None = None
    requires_approval: bool = False
    problem: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return get_revision_path(self.run, self.number)

    def get_release_author(self) -> str:
        """Return `by NAME on DATE` from `released`, without the reason, which may name patients."""
        match = re.match(r"(by .*? on \d{4}-\d\d-\d\d): ", self.released)  # as 0.2.0 stored it too
        return match[1] if match else ""

    def get_holds(self) -> tuple[Hold, ...]:
        return self.holds or ((TextHold(text=self.hold),) if self.hold else ())

    @property
    def block_note(self) -> str:
        """The note that stands in place of each result of a held or rejected run; else empty."""
        if self.rejection:
            return f"rejected {self.rejection.describe()}"
        return self.hold and f"held: {self.hold}"

    @property
    def samples_to_repeat(self) -> list[str]:
        """The patients' samples of a rejected run, each with its sheet's name if it has one."""
        return [
            f"{sample.name} ({sample.given})"
            if sample.given not in ("", sample.name)
            else sample.name
            for sample in self.samples
            if self.rejection and not is_control({"role": sample.role})
        ]

    @property
    def failed(self) -> int:
        return sum(sample.status == "fail" for sample in self.samples)

    @property
    def warned(self) -> int:
        return sum(sample.status == "warn" for sample in self.samples)

    @property
    def call_counts(self) -> dict[str, str]:
        """Each signature's calls on patient samples, except for signatures without a cut-off."""
        patients = [sample for sample in self.samples if not is_control({"role": sample.role})]
        without_cutoff = {
            c.signature for sample in patients for c in sample.calls if c.is_result and not c.call
        }
        return summarize_calls(
            s for sample in patients for s in sample.scores if s.signature not in without_cutoff
        )

    @property
    def withheld_reason(self) -> str:
        """Why samples that passed QC have no result, if the cause affects a whole plate or run."""
        if self.rejection:
            return ""
        passed = [sample for sample in self.samples if sample.status != "fail"]
        if faults := {sample.control_fault for sample in passed} - {""}:
            return "; ".join(sorted(faults))
        calls = [call for sample in passed for call in sample.calls]
        if self.hold or not calls or any(call.is_result for call in calls):
            return ""
        return Counter(call.note for call in calls).most_common(1)[0][0]

    @property
    def lot(self) -> str:
        return ", ".join(sorted({sample.lot for sample in self.samples} - {""}))


class RunState(msgspec.Struct, frozen=True):
    """A run at its latest revision."""

    run: str
    platform: str
    revision: int
    samples: int
    failed: int
    warned: int
    path: str
    problem: str
    hold: str
    date: str
    time: str


class SampleHit(msgspec.Struct, frozen=True):
    """A sample found in the latest revision of a run."""

    run: str
    revision: int
    path: str
    hold: str
    sample: SampleRecord


def compute_fingerprint(value: object) -> str:
    """Return the first 16 hex digits of the SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def get_revision_path(run: str, number: int) -> str:
    return f"{RESULTS_DIRECTORY}/{run}/r{number}"


def find_latest_revision(ledger: Ledger, run: str) -> Revision | None:
    events = ledger.query_events("seq = (SELECT seq FROM runs WHERE key = ?)", run.casefold())
    return events[0].decode_details(Revision) if events else None


def get_latest_number(ledger: Ledger, run: str) -> int:
    """Return the number of the run's latest revision, or 0 if it has none."""
    rows = ledger.execute_query("SELECT revision FROM runs WHERE key = ?", run.casefold())
    return int(rows[0][0]) if rows else 0


def list_latest_revisions(ledger: Ledger, runs: Iterable[str]) -> list[Revision]:
    return list(filter(None, (find_latest_revision(ledger, run) for run in runs)))


def require_revision(ledger: Ledger, run: str) -> Revision:
    """Return the latest revision of `run`, or raise InputError that suggests similar names."""
    if revision := find_latest_revision(ledger, run.rstrip("/\\")):
        return revision
    names = [state.run for state in list_run_states(ledger)]
    similar_names = [name for name in names if run.casefold() in name.casefold()][:3]
    similar_names = similar_names or get_close_matches(run, names)
    raise InputError(
        f"has no run named {run}",
        f"The nearest: {', '.join(similar_names)}"
        if similar_names
        else "`assayproc status` lists the runs",
        file=str(ledger.root),
    )


def list_revisions(ledger: Ledger, run: str) -> list[Revision]:
    """Return the run's revisions, oldest first. `run` must match the ledger's letter case."""
    events = ledger.query_events("run = ? AND action = ? ORDER BY seq", run, REVISION_ACTION)
    return [event.decode_details(Revision) for event in events]


def list_revision_keys(ledger: Ledger) -> list[tuple[str, int]]:
    """Return the run and number of every revision, oldest first."""
    query = "SELECT run, json_extract(details, '$.number') FROM events WHERE action = ?"
    return ledger.execute_query(f"{query} ORDER BY seq", REVISION_ACTION)


def get_revision_by_event(ledger: Ledger, seq: int) -> Revision:
    return ledger.query_events("seq = ?", seq)[0].decode_details(Revision)


def find_revision(ledger: Ledger, run: str, number: int) -> Revision | None:
    return next(
        (revision for revision in list_revisions(ledger, run) if revision.number == number), None
    )


def list_run_states(ledger: Ledger) -> list[RunState]:
    """Return the state of every run, in order of arrival."""
    columns = ", ".join(RunState.__struct_fields__)
    return [
        RunState(*row)
        for row in ledger.execute_query(f"SELECT {columns} FROM runs ORDER BY arrival")
    ]


def select_run_names(
    ledger: Ledger, run_names: Sequence[str] = (), since: dt.date | None = None
) -> list[str]:
    """Return `run_names` (default: all runs) dated `since` or later, in order of arrival."""
    requested = {require_revision(ledger, name).run for name in run_names}
    return [
        state.run
        for state in list_run_states(ledger)
        if (not run_names or state.run in requested)
        and (not since or state.date >= since.isoformat())
    ]


def find_sample(ledger: Ledger, name: str) -> list[SampleHit]:
    """Find a sample in every run's latest revision, by any of its names, ignoring case."""
    name_key = name.strip().casefold()
    events = ledger.query_events(
        "seq IN (SELECT seq FROM sample_names JOIN runs USING (key) WHERE name = ?) ORDER BY seq",
        name_key,
    )
    return [
        SampleHit(revision.run, revision.number, revision.path, revision.hold, sample)
        for revision in (event.decode_details(Revision) for event in events)
        for sample in revision.samples
        if name_key in _get_lookup_names(sample)
    ]


def index_revision(db: sqlite3.Connection, event: Event, revision: Revision) -> None:
    """Replace the run's rows in the look-up tables with those of `revision`."""
    key = revision.run.casefold()
    arrival_rows = db.execute("SELECT arrival FROM runs WHERE key = ?", (key,)).fetchall()
    arrival = arrival_rows[0][0] if arrival_rows else event.seq
    state = RunState(
        revision.run,
        revision.platform,
        revision.number,
        len(revision.samples),
        revision.failed,
        revision.warned,
        revision.path,
        revision.problem,
        revision.hold,
        revision.date,
        revision.time,
    )
    row = (key, arrival, event.seq, *msgspec.structs.astuple(state))
    for replaced_run in (revision.run, *revision.absorbs):
        for table in ("runs", "sample_names", "points"):
            db.execute(f"DELETE FROM {table} WHERE key = ?", (replaced_run.casefold(),))
    db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)

    names = {name for sample in revision.samples for name in _get_lookup_names(sample)}
    db.executemany("INSERT INTO sample_names VALUES (?, ?)", [(name, key) for name in names])

    run_rejected = any(point.causes_hold for point in revision.points)
    for position, point in enumerate(revision.points):
        series = point.series
        series_json = msgspec.json.encode(series).decode()
        db.execute("REPLACE INTO series VALUES (?, ?, ?)", (series.id, event.seq, series_json))
        key_columns = (
            key,
            position,
            series.id,
            series.family,
            revision.date,
            arrival,
            revision.run,
        )
        evaluation_columns = (
            point.z,
            " ".join(point.broken),
            run_rejected or has_rejection_rule(point.broken),
        )
        db.execute(
            "INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*key_columns, point.value, *evaluation_columns),
        )


def _get_lookup_names(sample: SampleRecord) -> set[str]:
    return {name.casefold() for name in (sample.name, sample.given, *sample.aliases) if name}
