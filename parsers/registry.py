"""Format detection by file content, and dispatch to the matching reader."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, product
from pathlib import Path

import msgspec

from parsers import companions
from parsers.core.errors import CompanionFileError, IncompleteFileError, InputError
from parsers.core.model import CountRun, PlateRun, Run
from parsers.core.offload import offload_tasks
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import Source, attach_file_name, decode_text, get_base_name, load_source
from parsers.discovery import find_files, is_ignored, unpack_archive
from parsers.sample_sheet.reader import is_sample_sheet
from parsers.tabular.cells import WORKBOOK_SIGNATURES, TabularFile
lazy from parsers.counts.duplicates import compute_fingerprints, drop_repeated_tables
lazy from parsers.counts.htg import read_htg
lazy from parsers.counts.nsolver import read_collector_export
lazy from parsers.counts.probes import has_htg_controls
lazy from parsers.counts.rcc import read_rcc, read_rcc_sheet
lazy from parsers.counts.table import read_class_table, read_plain_table
lazy from parsers.counts.validation import NotRawCountsError
lazy from parsers.qpcr.layout.worksheets import has_results_sheet
lazy from parsers.qpcr.native import is_eds, read_run_file
lazy from parsers.qpcr.pairing import make_choice_error, merge_paired_runs
lazy from parsers.qpcr.plate_map.reader import is_plate_map
lazy from parsers.qpcr.reader import drop_repeated_plates, read_plates
lazy from parsers.qpcr.unsupported_tables import explain_missing_values
lazy from parsers.tabular.space_separated import split_on_spaces

# It returns None if the sheet is not in its format.
type SheetReader = Callable[[TabularFile, str], CountRun | None]
_QPCR_TEXT = compile_lazily(r"Block Type|Selected Filter:|Well\b[^\r\n]{0,300}?[\t,;\"]C[qtTт]\b")
_RCC_SIGNATURE = compile_lazily(
    r'(?:^|[\r\n])[ \t"]*<Header>[ \t",;]*[\r\n]+[ \t"]*FileVersion', re.I
)
_ONLY_NULS = compile_lazily(rb"\0*+")
_MAX_BATCH_FILES = 50  # in one task for a second process
_EXPORT_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".rdml", ".eds")


class ReadResult(msgspec.Struct):
    """The runs read from a set of files, and the errors. Every error has its `file` set."""

    runs: list[Run] = []  # one per file
    rejected: list[InputError] = []
    passed_over: list[InputError] = []

    def add_error(self, error: InputError) -> None:
        """Record `error` as passed over if it is a CompanionFileError, otherwise as rejected."""
        is_companion = isinstance(error, CompanionFileError)
        (self.passed_over if is_companion else self.rejected).append(_copy_error(error))


class _UnhashedSource(Source):
    sha256 = ""


class _UnpackedFile(msgspec.Struct, frozen=True):
    """An input file or archive member. A second process gives the outcome of reading it."""

    name: str
    sha256: str
    content: Source | Run | InputError


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    options: ReaderOptions = NO_OPTIONS,
    progress: Callable[[Sequence[Path]], Iterable[Path]] = iter,
    *,
    needs_digests: bool = True,
) -> ReadResult:
    """Read files, directories and archives, holding one large file in memory at a time.

    Without `needs_digests`, a single `.eds` has an empty `sha256`. It has no duplicate to find,
    and hashing its images and logs takes a third of the time.
    """
    input_paths = [Path(path) for path in paths]
    result, explicit_names = ReadResult(), {str(path) for path in input_paths}

    def iter_unpacked_files() -> Iterator[_UnpackedFile]:
        files = find_files(input_paths)
        batches = list(batched(files, min(len(files) // 24 + 1, _MAX_BATCH_FILES), strict=False))
        tasks = [
            (batch, options, explicit_names.intersection(map(str, batch))) for batch in batches
        ]
        parsed_inputs = chain.from_iterable(
            parsed_batch or [[]] * len(batch)
            for batch, parsed_batch in zip(batches, offload_tasks(_parse_batch, tasks), strict=True)
        )
        for path, parsed_files in zip(progress(files), parsed_inputs, strict=True):
            if parsed_files:
                yield from parsed_files
                continue
            try:
                loaded = _load_input_file(path)
            except InputError as error:
                result.add_error(error)
                continue
            if not needs_digests and len(files) == 1 and path.suffix.lower() == ".eds":
                loaded = _UnhashedSource(loaded.name, loaded.data, loaded.path)
            yield from _unpack_source(loaded, result)

    _collect_runs(iter_unpacked_files(), result, options, explicit_names)
    _reject_undecided_runs(result)
    return result


def read_sources(sources: Iterable[Source], options: ReaderOptions = NO_OPTIONS) -> ReadResult:
    """Unpack and read each file. A bad one is listed, never raised.

    Unlike `read_paths`, this keeps a run whose files differ: the caller checks `Plate.paired`.
    """
    result = ReadResult()
    files = (file for source in sources for file in _unpack_source(source, result))
    _collect_runs(files, result, options, explicit_names=())
    return result


def read_source(
    source: Source, options: ReaderOptions = NO_OPTIONS, *, is_explicit: bool = False
) -> Run:
    """Read the run in one unpacked file. assayproc's raw.csv is read only if `is_explicit`."""
    with attach_file_name(source.name):
        if is_ignored(source.name) and not (is_explicit and not source.is_binary):
            raise CompanionFileError("is a system file or a temporary copy")
        if _is_rcc(source):
            return read_rcc(source)
        companions.check_file_name(source.name)
        book = TabularFile(source, options)
        companions.check_content(book, is_explicit=is_explicit)
        run = _read_tabular_file(book)
        book.require_worksheet_match()
        return run


def _load_input_file(path: Path) -> Source:
    if path.suffix.lower() != ".rcc" and path.exists():
        companions.check_file_name(str(path))
    return load_source(path)


def _unpack_source(packed: Source, result: ReadResult) -> Iterator[_UnpackedFile]:
    """Yield the members of an archive, or `packed` itself. Errors are added to `result`."""
    errors: list[InputError] = []
    try:
        members = unpack_archive(packed, errors)
        if not members and not errors:
            raise CompanionFileError("is an archive with no files in it", file=packed.name)
    except InputError as error:
        members, errors = [], [error]
    for problem in errors:
        result.add_error(problem)
    members.reverse()
    while members:  # pop, to release each member's bytes once it is read
        source = members.pop()
        yield _UnpackedFile(source.name, source.sha256, source)


def _read_run_or_error(
    source: Source, options: ReaderOptions, explicit_names: Collection[str]
) -> Run | InputError:
    try:
        return read_source(source, options, is_explicit=source.name in explicit_names)
    except InputError as error:
        return _copy_error(error)


def _copy_error(error: InputError) -> InputError:
    """Return `error` without its traceback, which holds on to the file's bytes."""
    return type(error)(error.problem, error.fix, error.file, error.location)


def _parse_batch(
    paths: Sequence[Path], options: ReaderOptions, explicit_names: Collection[str]
) -> list[list[_UnpackedFile]]:
    """Read the files in each path. One that cannot be loaded or unpacked gives an empty list."""

    def parse_path(path: Path) -> list[_UnpackedFile]:
        with suppress(InputError):
            return [
                _UnpackedFile(s.name, s.sha256, _read_run_or_error(s, options, explicit_names))
                for s in unpack_archive(_load_input_file(path))
            ]
        return []

    return list(map(parse_path, paths))


def _is_rcc(source: Source) -> bool:
    """Return whether `source` is an RCC file, by its suffix or its first bytes."""
    if source.name.lower().endswith(".rcc"):
        return True
    return not source.data.startswith(WORKBOOK_SIGNATURES) and bool(
        _RCC_SIGNATURE.search(source.head[:400])
    )


def _list_labelled_readers() -> list[SheetReader]:
    """Return the readers of count tables that identify their format. Calling this imports them."""
    return [read_rcc_sheet, read_collector_export, read_htg, read_class_table]


def _read_tabular_file(book: TabularFile) -> Run:
    source = book.source
    if _ONLY_NULS.fullmatch(source.data) and source.name.lower().endswith(_EXPORT_SUFFIXES):
        raise IncompleteFileError("is empty", "Copy or export the file again")
    # An .eds can hold an empty workbook, so it must not reach the table readers.
    if _may_be_eds(source) and is_eds(source) and (native_run := read_run_file(source)):
        return native_run
    # Unambiguous formats come first, so that they do not import the qPCR readers.
    if (
        book.has_cells
        and not _is_probably_qpcr(book)
        and (counts := _read_count_sheets(book, _list_labelled_readers()))
    ):
        return counts

    if plates := read_plates(book):
        return plates
    if book.has_cells:
        if is_plate_map(book) and not _has_htg_sheet(book):
            raise explain_missing_values(
                book, companions.PlateMapFile("is a plate map", "To use it, give it as --plate-map")
            )
        untried_readers = _list_labelled_readers() if _is_probably_qpcr(book) else []
        if counts := _read_count_sheets(book, [*untried_readers, read_plain_table]):
            return counts
        if is_sample_sheet(book):
            raise explain_missing_values(
                book,
                companions.SampleSheetFile("is a sample sheet", "To use it, give it as --samples"),
            )
        if (spaced := split_on_spaces(book)) and (
            run := read_plates(spaced)
            or _read_count_sheets(spaced, (read_class_table, read_plain_table))
        ):
            return run
        raise explain_missing_values(book, companions.make_unknown_file_error(source.name))
    if source.name.lower().endswith((".csv", ".tsv", ".xls", ".xlsx")):
        raise InputError(
            "is neither text nor an Excel workbook",
            "Save it again as CSV or .xlsx, without a password",
        )
    raise companions.make_unknown_file_error(source.name)


def _may_be_eds(source: Source) -> bool:
    """Check the name, and a zip's last 64 kB of member names, without importing a qPCR reader."""
    return source.name.lower().endswith(".eds") or (
        source.data.startswith(b"PK") and b"apldbio/" in source.data[-65536:]
    )


def _has_htg_sheet(book: TabularFile) -> bool:
    """Return whether a multi-sheet workbook has HTG counts, possibly beside a plate layout."""
    sheets = map(book.get_rows, book.sheet_names) if len(book.sheet_names) > 1 else ()
    return any(has_htg_controls([row[0] for row in rows if row]) for rows in sheets)


def _is_probably_qpcr(book: TabularFile) -> bool:
    """Detect qPCR by first lines or sheet names, to avoid searching its curves for counts."""
    if not book.is_workbook:
        return bool(_QPCR_TEXT.search(decode_text(book.source.data[:16384])[:8192]))
    return has_results_sheet(book)


def _read_count_sheets(book: TabularFile, readers: Sequence[SheetReader]) -> CountRun | None:
    """Read the raw counts of `book`, which may also have sheets of QC or normalized values."""
    raw_sheets = [name for name in book.sheet_names if re.search(r"(?i)(?<![a-z])raw", name)]
    other_sheets = [name for name in book.sheet_names if name not in raw_sheets]
    errors_by_sheet: dict[str, InputError] = {}
    for sheets, reader in product((raw_sheets, other_sheets), readers):
        runs_by_sheet: dict[str, CountRun] = {}
        for sheet in (sheet for sheet in sheets if sheet not in errors_by_sheet):
            try:
                if run := reader(book, sheet):
                    runs_by_sheet[sheet] = run
            except (NotRawCountsError, CompanionFileError) as error:
                errors_by_sheet[sheet] = error
        if runs_by_sheet:
            largest_run = max(runs_by_sheet.values(), key=lambda run: len(run.samples))
            if len(runs_by_sheet) > 1 and not all(
                set(compute_fingerprints(run)) <= set(compute_fingerprints(largest_run))
                for run in runs_by_sheet.values()
            ):
                raise book.make_worksheet_choice_error(list(runs_by_sheet), "counts")
            return largest_run
    if errors_by_sheet:
        raise next(iter(errors_by_sheet.values()))
    return None


def _collect_runs(
    files: Iterable[_UnpackedFile],
    result: ReadResult,
    options: ReaderOptions,
    explicit_names: Collection[str],
) -> None:
    """Read `files` into `result`. Of identical files, keep the one with the shortest name."""
    runs: dict[str, Run] = {}  # by their file's hash
    for file in files:
        earlier = runs.get(file.sha256)
        names = [file.name]
        if earlier:
            names.insert(0, earlier.files[0].name)
            names.sort(key=lambda name: (len(get_base_name(name)), get_base_name(name)))
        preferred_name, *copies = names
        if not earlier or preferred_name != earlier.files[0].name:
            outcome = file.content
            if isinstance(outcome, Source):
                outcome = _read_run_or_error(outcome, options, explicit_names)
            if isinstance(outcome, InputError):
                result.add_error(outcome)
                continue
            runs[file.sha256] = outcome
        for copy in copies:
            problem = f"has the same bytes as {preferred_name}, which is read"
            result.add_error(CompanionFileError(problem, file=copy))
    result.runs = list(runs.values())
    _drop_duplicate_measurements(result, options)


def _reject_undecided_runs(result: ReadResult) -> None:
    """Reject each run whose native file and export differ, unless `--use-file` chose one."""
    runs, result.runs = result.runs, []
    unused_files: set[str] = set()
    for run in runs:
        paired = run.plates[0].paired if isinstance(run, PlateRun) else None
        if paired and isinstance(run, PlateRun) and (error := make_choice_error(run)):
            result.add_error(error)
            unused_files.update(file.name for file in paired.files)
        else:
            result.runs.append(run)
    result.passed_over = [error for error in result.passed_over if error.file not in unused_files]


def _drop_duplicate_measurements(result: ReadResult, options: ReaderOptions) -> None:
    """Drop measurements that arrived in two formats, such as RCC files and nSolver's table."""
    counts = [run for run in result.runs if isinstance(run, CountRun)]
    plates = [run for run in result.runs if isinstance(run, PlateRun)]
    if len(plates) > 1 and any(run.plates[0].is_native for run in plates):
        plates, duplicates = merge_paired_runs(plates, options.chosen_files)
        result.passed_over += duplicates
    if plates:
        plates, duplicates = drop_repeated_plates(plates)
        result.passed_over += duplicates
    if counts:
        counts, duplicates = drop_repeated_tables(counts)
        result.passed_over += duplicates
    result.runs = [*counts, *plates]
