"""Export the latest revisions of many runs as one set of joined tables per cohort."""

import copy
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from assayproc.file_names import sanitize_file_name
from assayproc.normalize.state import select_samples
from assayproc.output.results import MANIFEST, require_new_file, require_no_results
from assayproc.pipeline.blocked_values import create_expression_tables
from assayproc.pipeline.result_directory import restore_matrix
from assayproc.pipeline.sample_metadata import (
    MANIFEST_VERSION,
    RunMetadata,
    StoredMetadata,
    read_metadata,
)
from assayproc.tables.model import Table, TableCell
from assayproc.tables.writers import write_tables
from assayproc.timestamps import get_utc_timestamp
from assayproc.version import VERSION
from assayproc.workspace.filesystem import move_path
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import Revision, compute_fingerprint, list_latest_revisions
from assayproc.workspace.stored_tables import read_table, read_verified_bytes
from parsers.core.model import Matrix
lazy from assayproc.qpcr.grouping import describe_target_spellings

type ExportNames = Mapping[tuple[str, str], str]  # exported name, by (run, sample)


@dataclass(frozen=True)
class ExportCohort:
    """Runs that share a panel, assay and reference."""

    name: str
    revisions: tuple[Revision, ...]  # in order of date
    spelling_warnings: tuple[str, ...] = ()

    @property
    def warnings(self) -> list[str]:
        held_count = sum(bool(revision.hold) for revision in self.revisions)
        rejected_count = sum(bool(revision.rejection) for revision in self.revisions)
        unfinished_count = sum(bool(revision.problem) for revision in self.revisions)
        lots = {sample.lot for revision in self.revisions for sample in revision.samples}
        candidates = (
            held_count
            and f"Runs that are held, whose results are left out: {held_count}. See runs.csv.",
            rejected_count
            and f"Rejected runs, whose results are left out: {rejected_count}. See runs.csv.",
            unfinished_count
            and f"Runs that could not be finished: {unfinished_count}. See runs.csv.",
            len(self.revisions) > 1
            and self.revisions[0].run_dependent
            and "Each run was scaled on its own samples, so values do not compare across runs.",
            len(lots) > 1
            and not self.revisions[0].reference
            and "The runs are of several lots, and no reference corrects their differences.",
            *self.spelling_warnings,
        )
        return [warning for warning in candidates if isinstance(warning, str)]


def export_runs(
    ledger: Ledger, runs: Sequence[str], out: Path, formats: Sequence[str] = ("csv",)
) -> dict[Path, ExportCohort]:
    """Write one cohort into `out`, or several into a subdirectory each; nothing on an error."""
    require_no_results(out)
    export_cohorts = group_into_cohorts(ledger, runs)
    out.mkdir(parents=True, exist_ok=True)
    # Not a TemporaryDirectory: on Windows its files would keep its owner-only permissions.
    temporary_directory = out / f".exporting-{os.urandom(4).hex()}"
    cohorts_by_directory = {
        Path(cohort.name if len(export_cohorts) > 1 else ""): cohort for cohort in export_cohorts
    }
    try:
        for directory, cohort in cohorts_by_directory.items():
            (temporary_directory / directory).mkdir(parents=True)
            write_cohort(ledger, cohort, temporary_directory / directory, formats)
        written_paths = sorted(
            temporary_directory.iterdir(), key=lambda path: path.name == MANIFEST
        )
        for path in written_paths:
            require_new_file(out / path.name)
        for path in written_paths:
            move_path(path, out / path.name)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    return {out / directory: cohort for directory, cohort in cohorts_by_directory.items()}


def group_into_cohorts(ledger: Ledger, runs: Sequence[str]) -> list[ExportCohort]:
    """Group the latest revisions of `runs` into uniquely named cohorts."""
    groups: dict[tuple[str, str], list[Revision]] = defaultdict(list)
    for revision in sorted(
        list_latest_revisions(ledger, runs), key=lambda entry: (entry.date, entry.run)
    ):
        groups[revision.cohort, revision.reference].append(revision)
    plates = {key: group[0] for key, group in groups.items() if group[0].platform == "qpcr"}
    spelling_warnings = {}
    if len(plates) > 1:
        targets = [_read_targets(ledger.root, revision) for revision in plates.values()]
        spelling_warnings = dict(zip(plates, describe_target_spellings(targets), strict=True))
    labels = {key: _make_cohort_label(group[0]) for key, group in groups.items()}
    label_counts = Counter(label.casefold() for label in labels.values())
    return [
        ExportCohort(
            sanitize_file_name(
                labels[key]
                if label_counts[labels[key].casefold()] == 1
                else f"{labels[key]}-{compute_fingerprint(key)[:6]}"
            ),
            tuple(group),
            spelling_warnings.get(key, ()),
        )
        for key, group in groups.items()
    ]


def _read_targets(root: Path, revision: Revision) -> dict[str, str]:
    """Return the run's name by each of its qPCR targets."""
    targets = read_table(root, revision, "raw").columns["target"]
    return dict.fromkeys(map(str, targets), revision.run)


def write_cohort(
    ledger: Ledger, cohort: ExportCohort, directory: Path, formats: Sequence[str]
) -> None:
    """Write the cohort's tables and manifest into the empty `directory`."""
    revisions, names = cohort.revisions, assign_export_names(cohort.revisions)
    tables = _iter_joined_tables(ledger.root, revisions, names)
    if "xlsx" in formats:
        write_tables(dict(tables), directory, formats)
    else:  # one at a time, since ten years' matrices need not be in memory together
        for name, table in tables:
            write_tables({name: table}, directory, formats)
    first = revisions[0]
    manifest = {
        "version": MANIFEST_VERSION,
        "assayproc": VERSION,
        "time": get_utc_timestamp(),
        "ledger_head": str(ledger.get_head()),
        "platform": first.platform,
        "panel": first.panel,
        "assay": first.assay,
        "reference": first.reference or None,
        "warnings": cohort.warnings,
        "revisions": [revision.path for revision in revisions],
        "matrix_notes": [
            run
            for revision in revisions
            for run in _iter_matrix_notes(ledger.root, revision, names)
        ],
    }
    (directory / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


def assign_export_names(revisions: Sequence[Revision]) -> ExportNames:
    """Name the exported samples, appending the run to a name that occurs in several runs."""
    samples = [(revision.run, sample.name) for revision in revisions for sample in revision.samples]
    # Excel, DuckDB and Spark take column names that differ only in case for the same.
    run_counts = Counter(name for _, name in {(run, name.casefold()) for run, name in samples})
    names = {key: key[1] for key in samples if run_counts[key[1].casefold()] == 1}
    used_names = set(names.values())
    for run, name in samples:
        if (run, name) not in names:
            label = f"{name} ({run})"
            while label in used_names:
                label += "'"
            names[run, name] = label
            used_names.add(label)
    return names


def _iter_joined_tables(
    root: Path, revisions: Sequence[Revision], names: ExportNames
) -> Iterator[tuple[str, Table]]:
    table_names = [name for revision in revisions for name in revision.text_columns]
    if "expression" in table_names:
        table_names.append("detected")
    for name in dict.fromkeys(table_names):
        table = _join_table(root, revisions, name, names)
        if table.samples or name != "detected":
            yield name, table
    yield "runs", _build_runs_table(revisions)


def _join_table(root: Path, revisions: Sequence[Revision], name: str, names: ExportNames) -> Table:
    source = "expression" if name == "detected" else name
    revisions = [revision for revision in revisions if source in revision.text_columns]
    with ThreadPoolExecutor(os.process_cpu_count()) as executor:  # hashing and pyarrow free the GIL
        tables = executor.map(partial(_read_table, root, name=name), revisions)
        parts = list(zip(revisions, tables, strict=True))
    if parts[0][1].numbers is None:
        return _concatenate_tables(parts, names)
    return copy.replace(_join_matrices(parts, names), is_binary=name == "detected")


def _read_table(root: Path, revision: Revision, name: str) -> Table:
    """Read the table `name`, converting a matrix that was written before 0.3.0.

    Those releases wrote no detected.csv, and expression.csv included values that may not be called.
    """
    if name not in ("expression", "detected") or "detected" in revision.text_columns:
        return read_table(root, revision, name)
    table = read_table(root, revision, "expression")
    assert table.numbers is not None
    genes = tuple(map(str, table.columns["gene"]))
    matrix = Matrix(samples=tuple(table.samples), genes=genes, values=table.numbers.T, scale="log2")
    stored = _read_metadata(root, revision)
    # 0.1.0 recorded holds and failed controls only in the ledger, and no undetected genes.
    is_withheld = revision.block_note or (name == "detected" and not stored.detection)
    samples = {s.name for s in revision.samples if not (is_withheld or s.control_fault)}
    restored = restore_matrix(select_samples(matrix, samples), stored, "expression")
    return create_expression_tables(restored)[name]


def _read_metadata(root: Path, revision: Revision) -> StoredMetadata:
    read_verified_bytes(root, revision, MANIFEST)  # raises if the manifest was edited
    return read_metadata(root / revision.path / MANIFEST)


def _iter_matrix_notes(root: Path, revision: Revision, names: ExportNames) -> Iterator[RunMetadata]:
    """Yield the revision's metadata under the export's sample names."""
    for run in _read_metadata(root, revision).runs:
        samples = {
            names[revision.run, name]: replace(
                sample, batches=tuple(f"{revision.run} {batch}" for batch in sample.batches)
            )
            for name, sample in run.samples.items()
        }
        yield replace(run, samples=samples)


def _make_cohort_label(revision: Revision) -> str:
    words = dict.fromkeys((revision.platform, revision.panel, revision.assay))
    return "-".join("_".join(word.replace("#", "").split()) for word in words)


def _join_matrices(parts: Sequence[tuple[Revision, Table]], names: ExportNames) -> Table:
    """Join matrices column-wise, matching rows by name, since their order may differ."""
    rows: dict[tuple[TableCell, ...], int] = {}
    blocks, row_indices, previous_columns = [], np.array([], dtype=np.intp), None
    for _, table in parts:
        if table.columns != previous_columns:
            previous_columns = table.columns
            labels = zip(*previous_columns.values(), strict=True)
            row_indices = np.array([rows.setdefault(label, len(rows)) for label in labels], np.intp)
        blocks.append((row_indices, table))
    samples = [names[revision.run, sample] for revision, table in parts for sample in table.samples]
    numbers, start = np.full((len(rows), len(samples)), np.nan), 0
    for row_indices, table in blocks:
        numbers[row_indices, start : start + len(table.samples)] = table.numbers
        start += len(table.samples)
    headers = enumerate(parts[0][1].columns)
    return Table({name: [label[i] for label in rows] for i, name in headers}, samples, numbers)


def _concatenate_tables(parts: Sequence[tuple[Revision, Table]], names: ExportNames) -> Table:
    headers = dict.fromkeys(header for _, table in parts for header in table.columns)
    columns: dict[str, list[TableCell]] = {header: [] for header in headers}
    added_columns: dict[str, list[TableCell]] = {"run": [], "revision": [], "sample_in_run": []}
    for revision, table in parts:
        row_count = len(next(iter(table.columns.values())))
        sample_names = table.columns.get("sample", [""] * row_count)
        renamed = [names.get((revision.run, str(sample)), sample) for sample in sample_names]
        for header, cells in columns.items():
            cells += (
                renamed if header == "sample" else table.columns.get(header, [None] * row_count)
            )
        added_columns["run"] += [revision.run] * row_count
        added_columns["revision"] += [revision.number] * row_count
        added_columns["sample_in_run"] += sample_names
    if "sample" not in columns:
        del added_columns["sample_in_run"]
    return Table(columns | added_columns)


def _build_runs_table(revisions: Sequence[Revision]) -> Table:
    fields = ("date", "lot", "failed", "hold", "overrides", "problem", "reason", "path")
    return Table(
        {
            "run": [revision.run for revision in revisions],
            "revision": [revision.number for revision in revisions],
            "samples": [len(revision.samples) for revision in revisions],
            **{field: [getattr(revision, field) for revision in revisions] for field in fields},
            "released": [
                "" if revision.block_note else revision.released for revision in revisions
            ],
            "rejected": [
                revision.rejection.describe() if revision.rejection else ""
                for revision in revisions
            ],
        }
    )
