"""Loading of a study's inputs: instrument files, result directories and matrices."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from threading import Thread

import msgspec
import numpy as np
from msgspec import structs
lazy import pyarrow.parquet as pq

from assayproc.pipeline.matrix_input import annotate_samples, prepare_matrix, score_matrix
from assayproc.pipeline.matrix_loading import load_matrix
from assayproc.pipeline.result_directory import InputMatrix
from assayproc.pipeline.sample_metadata import MANIFEST, RunMetadata, read_metadata
from assayproc.pipeline.settings import Settings
from assayproc.signatures.sample_state import SampleMatrix
from assayproc.signatures.scales import InputScale, to_log2
from assayproc.signatures.scoring import Score
from assayproc.tables.model import TableCell
from assayproc.tables.writers import WORKBOOK
from parsers.companions import AssayprocResultFile, SampleSheetFile
from parsers.core.errors import InputError
from parsers.core.model import InputFile, Matrix
from parsers.core.source import load_source
from parsers.sample_sheet.run_column import to_study_sheet
from parsers.tabular.cells import TabularFile, unescape_formula_prefix
lazy from assayproc.pipeline.inputs import read_input_paths
lazy from assayproc.pipeline.process import process_read_result
lazy from assayproc.pipeline.result import Result

type TableColumns = Mapping[str, Sequence[TableCell]]

_EXPRESSION_FILES = ("expression.csv", "expression.parquet", WORKBOOK)
_INHERITED_COLUMNS = ("name", "role", "lot", "specimen")  # qc.csv has them from the first sheet


class StudySource(msgspec.Struct, frozen=True, kw_only=True):
    """One processed run, result directory or matrix."""

    name: str
    matrix: SampleMatrix  # with the samples that expression.csv leaves out, where they are known
    rows: Mapping[str, Mapping[str, str]]  # the sheet's row of every sample, failed ones included
    failures: Mapping[str, str]  # QC's reasons, by failed sample
    runs: Sequence[RunMetadata]  # empty for a matrix of other software
    scores: Sequence[Score]
    files: Sequence[InputFile]
    warnings: Sequence[str]
    # Returns a result table such as "raw", or no columns if there is none.
    read_table: Callable[[str], TableColumns] = lambda _name: {}


def load_sources(
    paths: Sequence[Path], settings: Settings, scale: InputScale | None
) -> list[StudySource]:
    """Load each result directory and matrix, and process all other `paths` together."""
    sources, instrument_paths = [], []
    for path in dict.fromkeys(paths):
        if expression_paths := _find_expression_files(path):
            sources += [_load_matrix_file(p, settings, scale or "log2") for p in expression_paths]
        elif scale and path.is_dir():
            raise InputError(
                "is neither a matrix nor a result directory",
                "Leave out --scale for instrument files",
                file=str(path),
            )
        elif scale:
            sources.append(_load_matrix_file(path, settings, scale))
        else:
            instrument_paths.append(path)
    return [*sources, *(_process_files(instrument_paths, settings) if instrument_paths else ())]


def _create_result_source(result: Result) -> StudySource:
    if result.log2 is None:
        error = result.problem or InputError("has no probes that can be normalized")
        raise InputError(error.problem, error.fix, error.file or result.name, error.location)
    unexpected_files = [
        f"Passed over: {error}"
        for error in result.passed_over
        if not isinstance(error, SampleSheetFile | AssayprocResultFile)
    ]
    return StudySource(
        name=result.name,
        matrix=result.log2,
        rows=result.annotations,
        failures=result.checks.failures,
        runs=result.run_metadata,
        scores=result.score_rows,
        files=result.run.files,
        warnings=(*unexpected_files, *result.warnings),
        read_table=partial(read_result_columns, result),
    )


def read_result_columns(result: Result, name: str) -> TableColumns:
    if (table := result.tables.get(name)) is None:
        return {}
    numbers = [] if table.numbers is None else table.numbers.T.tolist()
    return {**table.columns, **dict(zip(table.samples, numbers, strict=True))}


def create_matrix_source(
    matrix: InputMatrix,
    settings: Settings,
    file: InputFile,
    read_table: Callable[[str], TableColumns] = lambda _name: {},
) -> StudySource:
    """Match `matrix` to the sheet and score it. `read_table` gives the tables beside it."""
    if settings.plate_map or (settings.housekeeping and matrix.scale != "ct"):
        raise InputError(
            "is normalized already, so --housekeeping and --plate-map would have no effect",
            "Leave them out, or give the instrument's files",
            file=file.name,
        )
    rows, warnings = annotate_samples(matrix, settings)
    qc = {name: [str(cell or "") for cell in cells] for name, cells in read_table("qc").items()}
    names = qc.get("sample", [])
    if absent := tuple(name for name in names if name not in rows):
        empty = Matrix(samples=absent, genes=(), values=np.empty((len(absent), 0)), scale="log2")
        rows |= annotate_samples(empty, settings)[0]
    sheet_columns = {key for row in settings.sheet.rows for key in row} if settings.sheet else set()
    for column in _INHERITED_COLUMNS:
        if column in qc and (column == "role" or column not in sheet_columns):
            for name, cell in zip(names, qc[column], strict=True):
                rows[name] = {column: cell, **rows[name]} if cell else rows[name]
    verdicts = zip(names, qc.get("status", ()), qc.get("reasons", ()), strict=False)
    return StudySource(
        name=file.name,
        matrix=prepare_matrix(matrix, settings, rows),
        rows=rows,
        failures={name: reasons for name, status, reasons in verdicts if status == "fail"},
        runs=list({id(run): run for run, _ in matrix.metadata.values()}.values()),
        scores=score_matrix(matrix, settings, rows) if settings.signatures else (),
        files=(file,),
        warnings=warnings,
        read_table=read_table,
    )


def _process_files(paths: Sequence[Path], settings: Settings) -> list[StudySource]:
    if settings.sheet:
        settings = structs.replace(settings, sheet=to_study_sheet(settings.sheet))
    batch = process_read_result(read_input_paths(paths, settings.reader_options), settings)
    if batch.rejected:  # statistics of a part of the study would pass for those of the whole
        raise batch.rejected[0]
    return [_create_result_source(result) for result in batch.results]


def _find_expression_files(path: Path) -> list[Path]:
    """Return the matrix of the result directory `path`, or of each that `path` consists of."""
    if not path.is_dir():
        return [path] if path.name in _EXPRESSION_FILES and _has_results(path.parent) else []
    entries = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith(".")]
    directories = [path] if (path / MANIFEST).is_file() else entries
    if not all(map(_has_results, directories)):
        return []
    candidates = ([directory / name for name in _EXPRESSION_FILES] for directory in directories)
    return [next(filter(Path.is_file, files), files[0]) for files in candidates]


def _has_results(directory: Path) -> bool:
    return (directory / MANIFEST).is_file() and bool(read_metadata(directory / MANIFEST).runs)


def _load_matrix_file(path: Path, settings: Settings, scale: InputScale) -> StudySource:
    content = load_source(path)
    hasher = Thread(target=lambda: content.sha256)  # it is cached, and releases the GIL
    hasher.start()
    matrix = load_matrix(path, scale, None, settings.reading, content)
    hasher.join()
    file = InputFile(str(path), content.sha256)
    if not matrix.metadata:
        return create_matrix_source(matrix, settings, file)
    source = create_matrix_source(matrix, settings, file, partial(_read_result_table, path.parent))
    tables = (f"{name}{path.suffix}" for name in ("detected", "qc", "raw", "ddct"))
    paths = filter(Path.is_file, map(path.with_name, (*tables, MANIFEST)))
    return replace(source, files=(file, *(InputFile(str(p), load_source(p).sha256) for p in paths)))


def _read_result_table(directory: Path, name: str) -> TableColumns:
    """Read the table `name` of a result directory, in whichever format it was written."""
    if (path := directory / f"{name}.csv").is_file():
        rows = TabularFile(load_source(path)).get_rows()
    elif (path := directory / f"{name}.parquet").is_file():
        return dict(pq.read_table(path).to_pydict())
    elif (path := directory / WORKBOOK).is_file():
        book = TabularFile(load_source(path))
        rows = book.get_rows(name) if name in book.sheet_names else []
    else:
        return {}
    columns = zip_longest(*filter(None, rows), fillvalue="")
    cells = ([unescape_formula_prefix(cell) for cell in column] for column in columns)
    return {header: values for header, *values in cells}


def subtract_housekeepers(source: StudySource, housekeeping: Sequence[str]) -> StudySource:
    """Return a source of Ct values as one of -ΔCt."""
    matrix = source.matrix
    keys = [gene.casefold() for gene in matrix.genes]
    if missing := [gene for gene in housekeeping if gene.casefold() not in keys]:
        raise InputError(f"has no gene named {missing[0]}", "Correct --housekeeping", source.name)
    is_reference = np.isin(keys, [gene.casefold() for gene in housekeeping])
    log2 = to_log2(matrix)
    levels = log2.values[:, is_reference].mean(axis=1, keepdims=True)
    failures = {
        sample: "a housekeeping gene has no Ct"
        for sample, level in zip(matrix.samples, levels[:, 0], strict=True)
        if np.isnan(level)
    }
    normalized = replace(
        matrix,
        scale="log2",
        genes=tuple(g for g, skip in zip(matrix.genes, is_reference, strict=True) if not skip),
        values=log2.values[:, ~is_reference] - levels,
        bounds=None if log2.bounds is None else log2.bounds[:, ~is_reference] - levels,
    )
    return replace(source, matrix=normalized, failures={**source.failures, **failures})
