"""Analyses of a cohort: compare and precision."""

import hashlib
from collections.abc import Iterable, Sequence
from copy import replace
from functools import partial
from pathlib import Path

from msgspec import structs
lazy import pandas as pd

from assayproc.api.arguments import (
    Paths,
    SignaturesArgument,
    TableArgument,
    emit_warnings,
    is_frame,
    to_matrix,
    to_names,
    to_paths,
    to_settings,
)
from assayproc.output.study import write_comparison, write_precision
from assayproc.pipeline.matrix_input import get_matrix_assay, to_input_matrix
from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import AnyPath, Settings
from assayproc.reference.model import Reference
from assayproc.signatures.scales import InputScale
from assayproc.study.acceptance import evaluate_acceptance_limits
from assayproc.study.comparison import compare_groups
from assayproc.study.dataset import StudyDataset, join_sources
from assayproc.study.precision import measure_precision
from assayproc.study.sources import create_matrix_source, load_sources, read_result_columns
from assayproc.tables.model import to_frame
from parsers.core.model import InputFile
from parsers.core.reader_options import ColumnsArgument


def compare(
    data: Paths | Result | pd.DataFrame,
    *,
    samples: TableArgument,
    group: str,
    baseline: str,
    covariates: str | Iterable[str] = (),
    pairs: str = "",
    out: AnyPath | None = None,
    formats: Sequence[str] = ("csv",),
    scale: InputScale | None = None,
    assay: AnyPath | None = None,
    reference: Reference | AnyPath | None = None,
    plate_map: AnyPath | None = None,
    housekeeping: str | Iterable[str] = (),
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
) -> dict[str, pd.DataFrame]:
    """Find the genes that differ between each group and a baseline, by moderated t tests.

    Parameters
    ----------
    data : path, list of paths, Result or DataFrame
        Instrument files, result directories, or normalized matrices. A DataFrame has samples in
        rows.
    samples : path or DataFrame
        The sample sheet. Samples with the same `specimen` are averaged.
    group : str
        The sheet's column of groups.
    baseline : str
        The group that the others are compared with.
    covariates : str or list of str, optional
        Columns to adjust for. A column of numbers is written `"dose:numeric"` or
        `"batch:category"`. A string is split at commas.
    pairs : str, optional
        The column whose value paired specimens share, such as `"patient"`.
    out : path, optional
        A directory for the tables and `report.html`.
    formats : list of str
        The formats of the tables in `out`: `"csv"`, `"parquet"` or `"xlsx"`.
    scale : {"log2", "linear", "ct", "dct"}, optional
        The scale of a matrix. Results and their frames state their own.
    assay, reference, plate_map, housekeeping, worksheet, columns, use_file
        As in `process`.

    Returns
    -------
    dict of DataFrame
        The tables `"comparison"` and `"excluded"`.

    Raises
    ------
    InputError
        If a file or column cannot be read, the design cannot be estimated, or `out` already
        holds results.
    """
    settings = to_settings(
        samples=samples,
        assay=assay,
        reference=reference,
        plate_map=plate_map,
        housekeeping=housekeeping,
        worksheet=worksheet,
        columns=columns,
        use_file=use_file,
    )
    dataset = _load_dataset(data, scale, structs.replace(settings, signatures=()))
    comparison = compare_groups(dataset, group, str(baseline), to_names(covariates), pairs)
    emit_warnings((*comparison.warnings, *comparison.confounding))
    if out:
        write_comparison(comparison, Path(out), formats, report=True)
    return {name: to_frame(table) for name, table in comparison.tables.items()}


def precision(
    data: Paths | Result | pd.DataFrame,
    *,
    samples: TableArgument,
    factors: str | Iterable[str] = (),
    signatures: SignaturesArgument = (),
    out: AnyPath | None = None,
    formats: Sequence[str] = ("csv",),
    scale: InputScale | None = None,
    assay: AnyPath | None = None,
    reference: Reference | AnyPath | None = None,
    plate_map: AnyPath | None = None,
    housekeeping: str | Iterable[str] = (),
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
) -> dict[str, pd.DataFrame]:
    """Measure the precision of genes and scores, and judge the assay's acceptance limits.

    Parameters
    ----------
    data, out, formats, scale
        As in `compare`.
    samples : path or DataFrame
        The sample sheet. Samples with the same `specimen` are replicates.
    factors : str or list of str, optional
        The columns that differ between replicates, outermost first. Each may end in `:nested` or
        `:crossed`. A string is split at commas. Default: those of `site`, `instrument`,
        `operator`, `lot`, `day` and `run` that vary.
    signatures, assay, reference, plate_map, housekeeping, worksheet, columns, use_file
        As in `process`.

    Returns
    -------
    dict of DataFrame
        The tables `"precision"` and `"excluded"`, and those that the design allows of
        `"agreement"`, `"blanks"`, `"linearity"`, `"dilution"`, `"lot_bias"` and `"acceptance"`.
        `attrs["factors"]` of the first says whether each factor was nested or crossed.

    Raises
    ------
    InputError
        If a file or column cannot be read, there are no replicates, or `out` already holds
        results.
    """
    settings = to_settings(
        samples=samples,
        signatures=signatures,
        assay=assay,
        reference=reference,
        plate_map=plate_map,
        housekeeping=housekeeping,
        worksheet=worksheet,
        columns=columns,
        use_file=use_file,
    )
    dataset, chosen_assay = _load_dataset(data, scale, settings), get_matrix_assay(settings)
    study = measure_precision(dataset, to_names(factors), settings.signatures)
    study = evaluate_acceptance_limits(study, chosen_assay.acceptance)
    emit_warnings(study.warnings)
    if out:
        write_precision(study, chosen_assay.name, Path(out), formats, report=True)
    frames = {name: to_frame(table) for name, table in study.tables.items()}
    frames["precision"].attrs["factors"] = study.factors.descriptions
    return frames


def _load_dataset(
    data: Paths | Result | pd.DataFrame, scale: InputScale | None, settings: Settings
) -> StudyDataset:
    if not (isinstance(data, Result) or is_frame(data)):
        return join_sources(load_sources(to_paths(data), settings, scale), settings)
    matrix = to_input_matrix(to_matrix(data, scale, None))
    file = InputFile("a data frame", hashlib.sha256(matrix.values.tobytes()).hexdigest())
    if isinstance(data, Result):  # it is matched to `samples`, not to the sheet that it had
        source = create_matrix_source(matrix, settings, file, partial(read_result_columns, data))
        return join_sources([replace(source, name=data.name, files=data.run.files)], settings)
    return join_sources([create_matrix_source(matrix, settings, file)], settings)
