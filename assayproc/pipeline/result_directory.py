"""Restore a matrix's detection marks and sample states from the files beside it.

This applies to `expression` and `normalized` as CSV, Parquet or worksheets of `results.xlsx`, and
to results of 0.2.0. From `normalized`, a sample that needs a lot or plate correction gets no call.
"""

import re
from collections.abc import Iterable, Mapping
from copy import replace
from pathlib import Path

import numpy as np

from assayproc.pipeline.blocked_values import mask_blocked_values
from assayproc.pipeline.sample_metadata import (
    MANIFEST,
    RunMetadata,
    SampleMetadata,
    StoredMetadata,
    compute_max_values,
    read_metadata,
)
from assayproc.signatures.reasons import Reason, format_reasons
from assayproc.signatures.sample_state import SampleMatrix, SampleState
from assayproc.signatures.scales import detect_scale_mismatches
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, Matrix
from parsers.core.reader_options import ReaderOptions
from parsers.core.source import Source, attach_file_name, load_source
from parsers.tabular.cells import TabularFile
from parsers.tabular.numbers import choose_decimal_separator
lazy from parsers.matrix.number_table import read_number_table

_MAX_ROUNDING_ERROR = 0.06  # of a value that was saved with one decimal
_OWN_MATRIX = re.compile(
    r"(expression|normalized|results)\.(?:csv|tsv|txt|xlsx|parquet)(?:\.gz|\.zip)?"
)


class InputMatrix(SampleMatrix, frozen=True, kw_only=True):
    """A matrix that a user gave. `metadata` has the samples whose values `process` wrote."""

    metadata: Mapping[str, tuple[RunMetadata, SampleMetadata]] = {}


def read_result_directory(
    matrix: Matrix, path: Path, options: ReaderOptions, *, is_negated_dct: bool
) -> InputMatrix:
    """Complete `matrix` with the manifest and detected.csv that lie beside its `path`."""
    manifest = path.with_name(MANIFEST)
    stored = read_metadata(manifest) if manifest.is_file() else StoredMetadata()
    match = _OWN_MATRIX.fullmatch(path.name.lower()) if stored.runs else None
    table = match[1] if match else ""
    if table == "results":
        worksheets = TabularFile(load_source(path), options).selected_sheet_names
        table = "normalized" if worksheets == ["normalized"] else "expression"
    scale = "linear" if table == "normalized" else "log2"
    if table and (matrix.scale != scale or is_negated_dct):
        raise InputError(
            f"is on the {scale} scale, as assayproc wrote it",
            f"Use --scale {scale}. If you converted its values, rename the file",
            str(path),
        )
    if not (stored.detection or (stored.runs and _is_all_excluded(stored))):
        stored = replace(stored, detection=_read_detection(path, options))
    restored = restore_matrix(matrix, stored, table, is_negated_dct=is_negated_dct)
    names = set(matrix.samples)
    absent = [name for run in stored.runs for name in run.samples if name not in names]
    unknown = [name for name in matrix.samples if name not in restored.metadata]
    warnings = list(restored.warnings)
    if table and absent:
        warnings.append(
            f"Not in {path.name}: {format_truncated_list(absent)}. A sample is left out if its "
            f"run is held, its "
            "controls failed or its lot is not bridged: see scores.csv or the report."
        )
    if table and unknown:
        warnings.append(
            f"Not in {MANIFEST}: {format_truncated_list(unknown)}. Their controls, lots and "
            "detected genes are not known, so there may be a call that `process` withholds."
        )
    return replace(restored, warnings=tuple(warnings))


def check_has_samples(path: Path) -> None:
    """Explain an expression table that `process` wrote with no samples."""
    manifest, match = path.with_name(MANIFEST), _OWN_MATRIX.fullmatch(path.name.lower())
    if not (match and match[1] != "normalized" and path.is_file() and manifest.is_file()):
        return
    stored = read_metadata(manifest)
    if _is_all_excluded(stored):
        reasons = (sample.reasons for run in stored.runs for sample in run.samples.values())
        cause = format_reasons(next(reasons, ())) or "the run is held, or none passed QC"
        raise InputError(
            f"has no sample that may be called: {cause}", "See the report", file=str(path)
        )


def _is_all_excluded(stored: StoredMetadata) -> bool:
    samples = (sample for run in stored.runs for sample in run.samples.values())
    return all(SampleState(reasons=sample.reasons).exclusions for sample in samples)


def restore_matrix(
    matrix: Matrix, stored: StoredMetadata, table: str = "", *, is_negated_dct: bool = False
) -> InputMatrix:
    """Create each sample's state, by its name, and check the scale where it is not known.

    `table` is "expression" or "normalized" if `matrix` is that table of `stored`. Any other matrix
    may hold other values, so it takes from `stored` only what withholds a call.
    """
    by_name = {name: (run, sample) for run in stored.runs for name, sample in run.samples.items()}
    metadata = {name: by_name[name] for name in matrix.samples if table and name in by_name}
    mismatches = {}
    is_edited = table == "expression" and _has_changed_values(matrix, metadata)
    if is_edited or len(metadata) < len(matrix.samples):
        mismatches = detect_scale_mismatches(matrix, is_negated_dct=is_negated_dct)
    bounds, marked_samples = _restore_bounds(matrix, stored.detection, metadata)
    states = {}
    for name in matrix.samples:
        state = SampleState(is_detection_known=name in marked_samples)
        if name in by_name:
            sample = by_name[name][1]
            state = replace(
                state, role=sample.role, reasons=sample.reasons, blocked_genes=sample.blocked_genes
            )
        if name in metadata:
            state = _restore_state(state, *metadata[name], table)
        if name in mismatches and (is_edited or name not in metadata):
            state = replace(state, scale_mismatch=mismatches[name])
        states[name] = state
    restored = InputMatrix(
        samples=matrix.samples,
        genes=matrix.genes,
        values=matrix.values,
        scale=matrix.scale,
        platform=matrix.platform,
        bounds=bounds,
        warnings=matrix.warnings,
        states=states,
        metadata=metadata,
    )
    return mask_blocked_values(restored)


def _has_changed_values(
    matrix: Matrix, metadata: Mapping[str, tuple[RunMetadata, SampleMetadata]]
) -> bool:
    """Return whether a sample's highest value differs from its `max_value` beyond rounding."""
    stored = {name: sample.max_value for name, (_, sample) in metadata.items()}
    return bool(stored) and any(
        (expected := stored.get(name)) is not None and abs(value - expected) > _MAX_ROUNDING_ERROR
        for name, value in zip(matrix.samples, compute_max_values(matrix), strict=True)
    )


def _restore_state(
    state: SampleState, run: RunMetadata, sample: SampleMetadata, table: str
) -> SampleState:
    if table == "normalized" and (sample.bridge or run.is_calibrated):
        state = state.add_reasons(Reason("not_corrected"))
    return replace(
        state,
        lot=sample.lot,
        normalization=run.normalization,
        is_run_checked=True,
        uncorrected_genes=sample.uncorrected_genes,
        bound_margin=sample.bound_margin,
        notes=sample.notes,
    )


def _restore_bounds(
    matrix: Matrix,
    detection: Iterable[Matrix],
    metadata: Mapping[str, tuple[RunMetadata, SampleMetadata]],
) -> tuple[Floats | None, set[str]]:
    """Return `Matrix.bounds`, and the samples that `detection` marks. A count is its own bound."""
    if not (detection or metadata):
        return matrix.bounds, set()
    bounds = np.full(matrix.values.shape, np.nan) if matrix.bounds is None else matrix.bounds.copy()
    row_by_sample = {sample: row for row, sample in enumerate(matrix.samples)}
    column_by_gene = {gene: column for column, gene in enumerate(matrix.genes)}
    marked_samples = set()
    for flags in detection:
        columns = np.arange(len(matrix.genes))  # by position where a gene's name may repeat
        if flags.genes != matrix.genes:
            columns = np.array([column_by_gene.get(gene, -1) for gene in flags.genes], np.intp)
        is_shared = columns >= 0
        for sample, sample_flags in zip(flags.samples, flags.values, strict=True):
            if (row := row_by_sample.get(sample)) is not None and is_shared.any():
                undetected = columns[is_shared & (sample_flags == 0)]
                values = matrix.values[row, undetected]
                bounds[row, undetected] = np.fmax(bounds[row, undetected], values)
                marked_samples.add(sample)
    for name, (_, sample_metadata) in metadata.items():
        for gene in sample_metadata.bounds.keys() & column_by_gene.keys():
            bound = sample_metadata.bounds[gene]
            cell = row_by_sample[name], column_by_gene[gene]
            bounds[cell] = 2**bound if matrix.scale == "linear" else bound
    return None if np.isnan(bounds).all() else bounds, marked_samples


def _read_detection(matrix_path: Path, options: ReaderOptions) -> tuple[Matrix, ...]:
    """Read detected.csv or detected.parquet, or else the worksheet `detected` of results.xlsx."""
    paths = (matrix_path.with_name(f"detected.{suffix}") for suffix in ("csv", "parquet"))
    if path := next(filter(Path.is_file, paths), None):
        source = load_source(path)
    elif matrix_path.name.lower() == "results.xlsx":
        book = TabularFile(load_source(matrix_path))
        if "detected" not in book.sheet_names:
            return ()
        text = "".join("\t".join(row) + "\n" for row in book.get_rows("detected"))
        source = Source(f"{matrix_path}!detected.csv", text.encode(), is_generated=True)
    else:
        return ()
    # A sample whose name needs `--columns sample=NAME` in the matrix needs it here too.
    options = ReaderOptions(columns={"sample": options.get_headers("sample")})
    with attach_file_name(source.name):
        table = read_number_table(source, choose_decimal_separator, options)
        flags = table.values.T
        if (
            table.corner_header != "gene"
            or not ((flags == 0) | (flags == 1) | np.isnan(flags)).all()
        ):
            raise InputError(
                "is not as assayproc wrote it, with a row for each gene and values of 0 or 1",
                "Restore it, or move it out of the matrix's directory",
            )
    samples, genes = tuple(table.column_names), tuple(table.row_names)
    return (Matrix(samples=samples, genes=genes, values=flags, scale="linear"),)
