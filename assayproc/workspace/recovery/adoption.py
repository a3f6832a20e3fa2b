"""Read the records of revisions that are in `results/` and newer than the ledger."""

import csv
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from assayproc.output.results import MANIFEST
from assayproc.workspace import archive
from assayproc.workspace.archived_run import process_archived
from assayproc.workspace.commit import record_revision
from assayproc.workspace.control_charts import evaluate_points
from assayproc.workspace.control_points import extract_measurements
from assayproc.workspace.filesystem import hash_file
from assayproc.workspace.holds.evaluation import HoldState
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import (
    RESULTS_DIRECTORY,
    ArchivedInput,
    CallRecord,
    Revision,
    SampleRecord,
    find_latest_revision,
    get_revision_path,
    list_revision_keys,
)
from assayproc.workspace.staging import RECORD_FILE, build_revision_draft, list_text_columns
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.discovery import is_ignored
from parsers.tabular.cells import unescape_formula_prefix


class Adoption(NamedTuple):
    revisions: list[Revision]
    errors: list[InputError]  # one for each directory that could not be adopted


class _Provenance(msgspec.Struct, frozen=True):
    time: str
    who: str
    stored_settings: str
    supersedes: str = "0"
    reason: str = ""
    hold: str = ""
    released: str = ""


class _RevisionManifest(msgspec.Struct, frozen=True):
    provenance: _Provenance
    inputs: tuple[ArchivedInput, ...]
    versions: dict[str, str]


def adopt_revisions(ledger: Ledger) -> Adoption:
    """Record each revision on disk that follows its run's last one in `ledger`."""
    adoption = Adoption([], [])
    manifests: dict[Path, _RevisionManifest] = {}
    for directory in find_newer_directories(ledger):
        try:
            data = (directory / MANIFEST).read_bytes()
            manifests[directory] = msgspec.json.decode(data, type=_RevisionManifest)
        except (OSError, msgspec.DecodeError) as error:
            adoption.errors.append(_create_error(ledger, directory, error))
    # Control charts follow the order of arrival, but a run's own order must survive a clock change.
    by_time = sorted(manifests, key=lambda directory: manifests[directory].provenance.time)
    remaining: dict[Path, list[Path]] = {}
    for directory in sorted(manifests, key=_get_number, reverse=True):
        remaining.setdefault(directory.parent, []).append(directory)
    for directory in (remaining[entry.parent].pop() for entry in by_time):
        try:
            revision = _read_record(ledger, directory, manifests[directory])
        except (OSError, InputError, msgspec.DecodeError) as error:
            adoption.errors.append(_create_error(ledger, directory, error))
        else:
            record_revision(ledger, revision)
            adoption.revisions.append(revision)
    return adoption


def find_newer_directories(ledger: Ledger) -> Iterator[Path]:
    latest_numbers = dict(list_revision_keys(ledger))
    for directory in sorted((ledger.root / RESULTS_DIRECTORY).glob("*/r[0-9]*")):
        is_revision = directory.name[1:].isdecimal() and directory.is_dir()
        if is_revision and _get_number(directory) > latest_numbers.get(directory.parent.name, 0):
            yield directory


def _get_number(directory: Path) -> int:
    return int(directory.name[1:])


def _read_record(ledger: Ledger, directory: Path, manifest: _RevisionManifest) -> Revision:
    if not (directory / RECORD_FILE).exists():
        return _rebuild_record(ledger, directory, manifest)
    data = (directory / RECORD_FILE).read_bytes()
    revision = msgspec.json.decode(data, type=Revision)
    if revision.path != get_revision_path(directory.parent.name, _get_number(directory)):
        raise InputError(f"it is a copy of {revision.path}")
    for name, sha256 in revision.outputs.items():
        if hash_file(directory / name) != sha256:
            raise InputError(f"its file {name} was changed")
    load_stored_settings(ledger.root, revision.settings)
    for sha256 in filter(None, (revision.quantities, *(file.sha256 for file in revision.inputs))):
        archive.load_bytes(ledger.root, sha256)
    record_hash = hashlib.sha256(data).hexdigest()
    return replace(revision, outputs={**revision.outputs, RECORD_FILE: record_hash})


def _rebuild_record(ledger: Ledger, directory: Path, manifest: _RevisionManifest) -> Revision:
    """Rebuild the record of a format 1 revision, which has no `RECORD_FILE`.

    Its verdicts and calls are read from its tables, so they are those that were delivered.
    """
    root, run, provenance = ledger.root, directory.parent.name, manifest.provenance
    settings = load_stored_settings(root, provenance.stored_settings)
    if settings.run != run:
        raise InputError(f"it is a copy of a revision of {settings.run}")
    result = process_archived(root, manifest.inputs, settings)
    previous = find_latest_revision(ledger, run)
    draft = build_revision_draft(
        ledger, result, manifest.inputs, previous, "arrival", provenance.reason, state=HoldState(())
    )
    date = draft.revision.date
    if date == draft.revision.time[:10]:  # the run has no date of its own
        date = min(date, provenance.time[:10])
    account, _, host = provenance.who.rpartition(" on ")
    files = [path for path in sorted(directory.iterdir()) if not is_ignored(path.name)]
    quantities = draft.quantities and archive.store_bytes(
        root, msgspec.json.encode(draft.quantities)
    )
    return replace(
        draft.revision,
        number=_get_number(directory),
        supersedes=int(provenance.supersedes),
        time=provenance.time,
        account=account,
        host=host,
        versions=manifest.versions,
        settings=provenance.stored_settings,
        outputs={path.name: hash_file(path) for path in files},
        text_columns={
            name: columns
            for name, columns in list_text_columns(result).items()
            if (directory / f"{name}.csv").exists()
        },
        quantities=quantities or "",
        date=date,
        samples=_read_samples(directory, draft.revision.samples),
        points=evaluate_points(ledger, run, date, extract_measurements(result).points),
        hold=provenance.hold,
        released=provenance.released,
    )


def _read_samples(directory: Path, samples: tuple[SampleRecord, ...]) -> tuple[SampleRecord, ...]:
    verdicts = {row["sample"]: row for row in _read_rows(directory / "qc.csv")}
    if verdicts.keys() != {sample.name for sample in samples}:
        raise InputError("this version reads other samples from its files")
    calls: dict[str, list[CallRecord]] = {}
    for row in _read_rows(directory / "scores.csv"):
        calls.setdefault(row["sample"], []).append(
            CallRecord(
                signature=row["signature"],
                score=float(row["score"]) if row["score"] else None,
                call=row["call"],
                borderline=row["borderline"] == "true",
                note=row["note"],
            )
        )
    return tuple(
        replace(
            sample,
            result_key="",
            status=verdicts[sample.name]["status"],
            reasons=verdicts[sample.name]["reasons"],
            calls=tuple(calls.get(sample.name, ())),
        )
        for sample in samples
    )


def _read_rows(path: Path) -> list[dict[str, str]]:
    text = path.read_bytes().decode() if path.exists() else ""
    rows = csv.DictReader(io.StringIO(text, newline=""))
    return [
        {heading: unescape_formula_prefix(cell) for heading, cell in row.items()} for row in rows
    ]


def _create_error(ledger: Ledger, directory: Path, cause: Exception) -> InputError:
    return InputError(
        f"cannot be adopted ({cause})",
        "Its results may have been delivered: compare them with the run's next revision",
        file=directory.relative_to(ledger.root).as_posix(),
    )
