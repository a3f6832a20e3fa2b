"""Loading of an expression matrix from a file, a DataFrame or a result."""

from copy import replace
from pathlib import Path

import numpy as np
lazy import pandas as pd

from assayproc.pipeline.blocked_values import create_detection_matrix
from assayproc.pipeline.negative_controls import apply_negative_controls
from assayproc.pipeline.result_directory import (
    InputMatrix,
    check_has_samples,
    read_result_directory,
    restore_matrix,
)
from assayproc.pipeline.sample_metadata import StoredMetadata
from assayproc.pipeline.settings import AnyPath
from assayproc.signatures.gene_names import is_gene
from assayproc.signatures.scales import InputScale
from parsers.companions import list_result_samples
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Matrix, Platform
from parsers.core.names import find_duplicate_names
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import Source, load_source
lazy from assayproc.pipeline.result import Result
lazy from parsers.matrix.reader import read_matrix


def load_matrix(
    path: AnyPath,
    scale: InputScale,
    platform: Platform | None = None,
    options: ReaderOptions = NO_OPTIONS,
    source: Source | None = None,
) -> InputMatrix:
    """Read a matrix file with the result files beside it, and check its scale.

    `source` is the content of `path`, if the caller has loaded it.
    """
    read_scale = "log2" if scale == "dct" else scale
    source = source or load_source(path)
    try:
        matrix = read_matrix(
            source,
            read_scale,
            is_gene=is_gene,
            platform=platform,
            options=options,
            keep_negatives=scale != "ct",
            list_own_samples=lambda: list_result_samples(Path(path).parent),
        )
    except InputError:
        check_has_samples(Path(path))
        raise
    if scale == "dct":
        matrix = replace(matrix, values=-matrix.values)
    matrix = apply_negative_controls(matrix)
    return read_result_directory(matrix, Path(path), options, is_negated_dct=scale == "dct")


def load_frame_matrix(
    frame: pd.DataFrame, scale: InputScale, platform: Platform | None = None
) -> InputMatrix:
    samples, genes = tuple(map(str, frame.index)), tuple(map(str, frame.columns))
    if duplicate_names := find_duplicate_names(samples):
        raise InputError(
            f"the frame has several rows named {format_truncated_list(duplicate_names)}",
            "Give each its own name",
        )
    try:
        values = np.ascontiguousarray(frame.to_numpy(dtype=float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the frame holds something other than numbers ({error})",
            "Make the sample names its index, and keep only gene columns",
        ) from error
    if np.isinf(values).any():
        raise InputError("the frame holds infinite values", "Add 1 before taking logarithms")
    if _compute_gene_fraction(samples) >= 0.9 and _compute_gene_fraction(genes) <= 0.5:
        raise InputError("the frame has genes in its rows", "Pass frame.T, with samples in rows")
    matrix = Matrix(
        samples=samples,
        genes=genes,
        values=-values if scale == "dct" else values,
        scale="log2" if scale == "dct" else scale,
        platform=platform,
    )
    matrix = apply_negative_controls(matrix)
    return restore_matrix(matrix, StoredMetadata(), is_negated_dct=scale == "dct")


def load_result_matrix(result: Result) -> InputMatrix:
    """Return the result's log2 matrix, with the metadata that its result directory would hold."""
    if result.log2 is None:
        raise result.problem or InputError(f"{result.name} has no probes that can be normalized")
    stored = StoredMetadata(result.run_metadata, (create_detection_matrix(result.log2),))
    return restore_matrix(result.log2, stored, "expression")


def _compute_gene_fraction(names: tuple[str, ...]) -> float:
    return sum(map(is_gene, names[:200])) / max(len(names[:200]), 1)
