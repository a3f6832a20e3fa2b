"""Identify and compare inbox files, in the worker process."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from assayproc.watch.binding_keys import list_companion_keys
from assayproc.watch.companion_rows import list_map_rows
from assayproc.watch.state import (
    COUNTS_KEY_PREFIX,
    INPUT_KINDS,
    PAIRING_KEY_PREFIX,
    Content,
    normalize_name,
)
from assayproc.workspace import archive
from assayproc.workspace.revisions import ArchivedInput
from parsers.companions import PlateMapFile, SampleSheetFile
from parsers.core.errors import (
    CompanionFileError,
    IncompleteFileError,
    InputError,
    UnfinishedRunError,
)
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, PlateRun, Run
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import Source
from parsers.counts.duplicates import compute_fingerprints
from parsers.discovery import unpack_archive
from parsers.qpcr.pairing import list_pairing_keys
from parsers.qpcr.plate_map.reader import read_plate_map
from parsers.qpcr.reader import drop_repeated_plates
from parsers.registry import read_source
from parsers.sample_sheet.reader import SampleSheet, read_sample_sheet
from parsers.tabular.cells import normalize_header

_MIN_DISTINCTIVE_COUNT = 20  # lower counts are often equal by chance
_LAB_COLUMNS = {
    *("role", "lot", "specimen", "patient", "plate_set"),
    *("histology", "tissue", "tumor_percent", "stage", "age", "sex"),
}
# Without one of these, a table with a `file` column is more likely checksums or a packing list.
_SHEET_COLUMNS = _LAB_COLUMNS | {"sample", "lane", "name"}
_QC_HEADINGS = {"bindingdensity", "fovcount", "fovcounted", "verdict"}


def inspect_file(root: Path, path: str, data: bytes, options: ReaderOptions) -> list[Content]:
    """Return a Content for the file, or for each member of an archive. Archive complete files."""
    file = Source(path, data)
    member_errors: list[InputError] = []
    try:
        members = unpack_archive(file, member_errors)
    except InputError as error:
        members, contents = [file], [_describe_error(file, error)]
    else:
        contents = [inspect_source(member, path, "", options) for member in members]
    if any(content.kind in INPUT_KINDS and content.name != path for content in contents):
        contents = [  # the names in an archive of measurements are resolved inside it
            inspect_source(member, path, file.sha256, options)
            if content.companion_keys
            else replace(content, archive=file.sha256)
            for member, content in zip(members, contents, strict=True)
        ]
    complete_members = [m for m, c in zip(members, contents, strict=True) if is_archived(c)]
    archive_hash = contents[0].archive if contents else ""
    contents += [
        Content(name=error.file, state="rejected", reason=error.reason, archive=archive_hash)
        for error in member_errors
    ]
    if not contents:
        return [Content(name=path, state="passed over", reason="is an archive with no files in it")]
    if contents[0].name != path:  # the archive is complete, so its members cannot grow
        contents = [
            replace(c, state="rejected", sha256="") if c.state == "incomplete" else c
            for c in contents
        ]
    if complete_members:
        for source in {source.sha256: source for source in (*complete_members, file)}.values():
            archive.store_bytes(root, source.data)
    return contents


def inspect_source(
    source: Source, path: str, archive_hash: str, options: ReaderOptions = NO_OPTIONS
) -> Content:
    """Identify `source`. `path` is the inbox file that is `source`, or is its archive."""
    content = Content(name=source.name, sha256=source.sha256, archive=archive_hash)
    try:
        try:
            return _describe_run(content, read_source(source, options))
        except SampleSheetFile as companion:
            if not (sheet := read_sample_sheet(source, options)).rows:
                raise
            _require_sample_sheet(sheet)
            keys = list_companion_keys(path, content, sheet.rows)
            return replace(
                content, kind="sheet", state="unused", reason=companion.problem, companion_keys=keys
            )
        except PlateMapFile as companion:
            rows = list_map_rows(read_plate_map(source, options))
            keys = list_companion_keys(path, content, rows)
            return replace(
                content, kind="map", state="unused", reason=companion.problem, companion_keys=keys
            )
    except InputError as error:
        return _describe_error(source, error)


def is_archived(content: Content) -> bool:
    return bool(content.sha256) and content.state not in ("incomplete", "passed over")


def load_archived_source(root: Path, file: ArchivedInput) -> Source:
    return Source(file.name, archive.load_bytes(root, file.sha256), is_archived=True)


def is_same_run(
    root: Path, earlier: ArchivedInput, later: ArchivedInput, options: ReaderOptions
) -> bool:
    """Whether two files of one name share most measurements, as a grown or corrected one does."""
    sources = [load_archived_source(root, file) for file in (earlier, later)]
    shorter, longer = sorted((source.data for source in sources), key=len)
    if longer.startswith(shorter):
        return True
    try:
        old, new = (read_source(source, options) for source in sources)
    except InputError:
        return False
    if isinstance(old, PlateRun) and isinstance(new, PlateRun):
        return _is_majority_shared(_count_readings(old), _count_readings(new))
    if isinstance(old, CountRun) and isinstance(new, CountRun):
        return _has_same_counts(old, new)
    return False


def find_repeated_exports(
    root: Path, earlier: ArchivedInput, later: ArchivedInput, options: ReaderOptions
) -> dict[str, str]:
    """Return, by name, the export that only repeats the other's Cq values, with the reason."""
    runs = [read_source(load_archived_source(root, file), options) for file in (earlier, later)]
    _, repeats = drop_repeated_plates([run for run in runs if isinstance(run, PlateRun)])
    return {repeat.file: repeat.reason for repeat in repeats}


def _describe_error(source: Source, error: InputError) -> Content:
    content = Content(name=source.name, sha256=source.sha256, state="rejected", reason=error.reason)
    if isinstance(error, IncompleteFileError):
        return replace(
            content, state="incomplete", is_unfinished=isinstance(error, UnfinishedRunError)
        )
    if isinstance(error, CompanionFileError):
        return replace(content, state="passed over")
    return content


def _describe_run(content: Content, run: Run) -> Content:
    if isinstance(run, PlateRun):
        cqs = sorted(well.stored_cq for well in run.wells if well.stored_cq)
        samples = _sort_unique(well.sample for well in run.wells)
        return replace(
            content,
            kind="plate",
            date=min(_sort_unique(plate.date for plate in run.plates), default=""),
            mean_cq=fmean(cqs) if cqs else None,
            cq_quantiles=tuple(cqs[(len(cqs) - 1) * index // 4] for index in range(5) if cqs),
            has_names=bool(samples) and any(well.target or well.page for well in run.wells),
            is_native=run.plates[0].is_native,
            name_keys=(
                *_sort_unique(map(normalize_name, (content.name, *samples))),
                *(PAIRING_KEY_PREFIX + key for key in list_pairing_keys(run)),
            ),
        )
    lanes = [sample.lane for sample in run.samples if sample.lane]
    names = (content.name, *(s.name for s in run.samples), *(lane.cartridge for lane in lanes))
    counts_keys = [
        COUNTS_KEY_PREFIX + _hash_fingerprint(value) for value in compute_fingerprints(run)
    ]
    content = replace(
        content,
        kind="table",
        date=min(_sort_unique(sample.date for sample in run.samples), default=""),
        name_keys=(*_sort_unique(map(normalize_name, names)), *counts_keys),
    )
    if run.is_table:
        return replace(content, samples=_sort_unique(sample.name for sample in run.samples))
    lane = lanes[0]
    cartridge = (content.date, lane.cartridge.strip(), lane.scanner, run.panel)
    return replace(content, kind="lane", cartridge=cartridge, lane=lane.number)


def _require_sample_sheet(sheet: SampleSheet) -> None:
    """Raise CompanionFileError for a checksum list or QC table, which also has a row a sample."""
    columns = {column for row in sheet.rows for column in row}
    if not columns & _SHEET_COLUMNS:
        raise CompanionFileError(
            "is a list of files", "If it is meant as a sample sheet, add a `sample` column"
        )
    qc_columns = sorted(column for column in columns if normalize_header(column) in _QC_HEADINGS)
    # The reader copies `sample` to `name` beside an RCC file, also in a QC table.
    has_names = any("name" in row and row["name"] != row.get("sample") for row in sheet.rows)
    if qc_columns and not (has_names or columns & _LAB_COLUMNS):
        raise CompanionFileError(
            "is a table of QC results",
            f"If it is meant as a sample sheet, delete {format_truncated_list(qc_columns)}",
        )


def _hash_fingerprint(value: object) -> str:
    data = value if isinstance(value, bytes) else repr(value).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def _sort_unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names) - {""}))


def _count_readings(run: PlateRun) -> Counter[object]:
    return Counter((well.well, round(well.cq, 2)) for well in run.wells if well.cq is not None)


def _is_majority_shared(old: Counter[object], new: Counter[object]) -> bool:
    return 2 * (old & new).total() > min(old.total(), new.total())


def _has_same_counts(old: CountRun, new: CountRun) -> bool:
    """Compare by sample and probe or, in case the samples were renamed, by position and probe."""

    def count_cells(run: CountRun, labels: list[object]) -> Counter[object]:
        rows, columns = np.nonzero(run.counts[:, :2000] > _MIN_DISTINCTIVE_COUNT)
        cells = zip(
            rows.tolist(), columns.tolist(), run.counts[rows, columns].tolist(), strict=True
        )
        return Counter((labels[row], run.probes.names[column], n) for row, column, n in cells)

    by_name = (count_cells(run, [sample.name for sample in run.samples]) for run in (old, new))
    by_position = (count_cells(run, list(range(len(run.samples)))) for run in (old, new))
    return _is_majority_shared(*by_name) or _is_majority_shared(*by_position)
