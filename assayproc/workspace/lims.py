"""Format a revision for a LIMS: CSV and JSON with one row per sample and test, and a manifest."""

import hashlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import build_table_from_records
from assayproc.workspace import archive
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import (
    QuantityRecord,
    Revision,
    SampleRecord,
    compute_fingerprint,
    find_revision,
)

LIMS_VERSION = 1
type LimsStatus = Literal["final", "failed", "held", "no result", "qc only", "withdrawn"]


class LimsRow(msgspec.Struct, frozen=True, kw_only=True):
    version: int = LIMS_VERSION
    result_id: str  # the same in every revision
    run: str
    revision: int
    supersedes: int | None
    sample: str
    sample_id: str
    role: str
    test: str
    status: LimsStatus
    value: float | None  # only where the status is `final`
    unit: str
    call: str
    borderline: bool | None
    qc_status: str
    qc_reasons: str
    note: str
    run_date: str
    lot: str
    assay: str
    reason: str  # for this revision


class _TestResult(NamedTuple):
    """The result of one test (a signature, a qPCR target or QC) on one sample."""

    sample: SampleRecord
    test: str
    unit: str
    status: LimsStatus
    note: str = ""
    value: float | None = None
    call: str = ""
    borderline: bool | None = None

    def get_result_id(self, workspace_id: str, run: str) -> str:
        sample = self.sample
        origin = [sample.result_key] if sample.result_key else [workspace_id, run]
        return compute_fingerprint([*origin, sample.name, self.test, self.unit])


def build_lims_files(ledger: Ledger, revision: Revision, stem: str) -> dict[str, bytes]:
    """Return the files named `stem` plus a suffix, in the order of delivery."""
    rows = build_lims_rows(ledger, revision)
    metadata = {
        "version": LIMS_VERSION,
        "workspace": ledger.get_workspace_id(),
        "run": revision.run,
        "revision": revision.number,
        "supersedes": revision.supersedes or None,
        "time": revision.time,
        "reason": revision.reason,
        "held": revision.hold,
        "released": "" if revision.block_note else revision.released,
        "rejected": revision.rejection.describe() if revision.rejection else "",
        "overrides": revision.overrides,
    }
    files = {
        f"{stem}.csv": b"".join(iter_csv_lines(build_table_from_records(LimsRow, rows))),
        f"{stem}.json": _encode_json({**metadata, "results": rows}),
    }
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest = {
        **metadata,
        "files": hashes,
        # From these, a restore recognizes a lost run that is exported again.
        "result_keys": sorted({sample.result_key for sample in revision.samples} - {""}),
        "ledger_head": str(ledger.get_head()),
    }
    return {**files, f"{stem}.manifest": _encode_json(manifest)}


def build_lims_rows(ledger: Ledger, revision: Revision) -> list[LimsRow]:
    """Return the revision's rows, and a `withdrawn` row for each result that it no longer has."""
    workspace_id = ledger.get_workspace_id()
    results = {
        result.get_result_id(workspace_id, revision.run): (revision.run, result)
        for result in _iter_test_results(ledger, revision)
    }
    # A result without a successor is withdrawn, or it would stay valid in the LIMS.
    superseded = {revision.run: revision.supersedes, **revision.absorbs}
    for run, number in superseded.items():
        earlier = find_revision(ledger, run, number)
        for previous in _iter_test_results(ledger, earlier) if earlier else ():
            note = f"not made by revision {revision.number} of {revision.run}"
            withdrawn = _TestResult(
                previous.sample, previous.test, previous.unit, "withdrawn", note
            )
            results.setdefault(previous.get_result_id(workspace_id, run), (run, withdrawn))
    return [
        LimsRow(
            result_id=result_id,
            run=run,
            # A run that was absorbed ends with one more revision, which withdraws everything.
            revision=revision.number if run == revision.run else superseded[run] + 1,
            supersedes=superseded[run] or None,
            sample=result.sample.name,
            sample_id="" if revision.hold else result.sample.given or result.sample.name,
            role=result.sample.role or "sample",
            test=result.test,
            status=result.status,
            value=result.value,
            unit=result.unit,
            call=result.call,
            borderline=result.borderline,
            qc_status=result.sample.status,
            qc_reasons=result.sample.reasons,
            note=result.note,
            run_date=revision.date,
            lot=result.sample.lot,
            assay=revision.assay,
            reason=revision.reason,
        )
        for result_id, (run, result) in results.items()
    ]


def _iter_test_results(ledger: Ledger, revision: Revision) -> Iterator[_TestResult]:
    quantities: dict[str, list[QuantityRecord]] = {}
    if revision.quantities:
        stored = archive.load_bytes(ledger.root, revision.quantities)
        for quantity in msgspec.json.decode(stored, type=list[QuantityRecord]):
            quantities.setdefault(quantity.sample, []).append(quantity)
    for sample in revision.samples:
        sample_results = [
            *_iter_score_results(revision, sample),
            *_iter_quantity_results(sample, quantities.get(sample.name, [])),
        ]
        for result in sample_results or [
            _TestResult(sample, "qc", "", "qc only", revision.problem)
        ]:
            yield _withhold_if_unreportable(revision, result)


def _iter_score_results(revision: Revision, sample: SampleRecord) -> Iterator[_TestResult]:
    calls = {call.signature: call for call in sample.calls}
    for name in dict.fromkeys((*revision.signatures, *calls)):
        call = calls.get(name)
        if call and call.is_result:
            yield _TestResult(
                sample, name, "score", "final", call.note, call.score, call.call, call.borderline
            )
        else:
            yield _TestResult(
                sample, name, "score", "no result", call.note if call else revision.problem
            )


def _iter_quantity_results(
    sample: SampleRecord, quantities: list[QuantityRecord]
) -> Iterator[_TestResult]:
    for quantity in quantities:
        status: LimsStatus = "no result" if quantity.value is None else "final"
        yield _TestResult(
            sample, quantity.target, quantity.unit, status, quantity.note, quantity.value
        )


def _withhold_if_unreportable(revision: Revision, result: _TestResult) -> _TestResult:
    """Remove the value and call if the sample failed, the run is held or a control failed."""
    sample, test, unit = result[:3]
    if note := revision.block_note:
        return _TestResult(sample, test, unit, "failed" if revision.rejection else "held", note)
    if sample.status == "fail":
        return _TestResult(sample, test, unit, "failed", sample.reasons)
    if sample.control_fault:
        return _TestResult(sample, test, unit, "no result", sample.control_fault)
    return result


def _encode_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
