"""Public functions that read and process instrument files, write results and fit references."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

lazy import pandas as pd

from assayproc.output.results import create_file, require_new_file, write_results
from assayproc.pipeline.inputs import combine_runs, read_input_paths
from assayproc.pipeline.process import Batch, process_read_result
from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import AnyPath
from assayproc.reference.model import Reference, serialize_reference
from assayproc.signatures.scales import InputScale
from assayproc.tables.run_tables import build_raw_frame
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, Platform
from parsers.core.reader_options import ColumnsArgument, ReaderOptions, parse_reader_options
from parsers.core.source import load_source
from parsers.registry import ReadResult
from qc.rules import Overrides
lazy from assayproc.api.arguments import (
    Paths,
    SignaturesArgument,
    TableArgument,
    is_frame,
    raise_first_error,
    to_matrix,
    to_paths,
    to_settings,
)
lazy from assayproc.api.frames import read_frame
lazy from assayproc.pipeline.fit_matrix_reference import fit_reference_on_matrix
lazy from assayproc.pipeline.fit_reference import fit_reference_on_runs
lazy from assayproc.workspace.ledger import get_user_and_host


def read(
    paths: Paths,
    *,
    plate_map: AnyPath | None = None,
    worksheet: str | Sequence[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read instrument files, without QC or normalization.

    Parameters
    ----------
    paths : path or list of paths
        Files, directories or archives of one panel.
    plate_map, worksheet, columns, use_file
        As in `process`.

    Returns
    -------
    DataFrame
        Raw counts, with one row per sample and one column per probe. For qPCR, one row per
        well and target, with the Cq in cycles.

    Raises
    ------
    InputError
        If a file cannot be read, or the files hold more than one panel.
    """
    options = parse_reader_options(worksheet, columns, use_file)
    read_result = read_input_paths(to_paths(paths), options, needs_digests=False)
    raise_first_error(read_result.rejected)
    return build_raw_frame(
        combine_runs(read_result.runs, Path(plate_map) if plate_map else None, options)
    )


def process(
    paths: Paths | pd.DataFrame,
    *,
    assay: AnyPath | None = None,
    reference: Reference | AnyPath | None = None,
    samples: TableArgument | None = None,
    plate_map: AnyPath | None = None,
    signatures: SignaturesArgument = (),
    housekeeping: str | Iterable[str] = (),
    calibrator: str | Iterable[str] | None = None,
    calibrator_group: str | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    accept: str | Iterable[str] | None = None,
    omit_wells: str | Iterable[str] | None = None,
    reason: str = "",
) -> Result:
    """Run QC, normalization and scoring on the files of one panel.

    Parameters
    ----------
    paths : path, list of paths or DataFrame
        Files, directories or archives, or the frame that `read` returned, with rows or columns
        removed if needed. A frame has no nCounter lane attributes and no qPCR well flags, so
        those are not checked.
    assay : str or path, optional
        A built-in assay's name or an assay file, with QC limits and normalization steps.
        Default: the reference's assay, or else the platform's.
    reference : Reference or path, optional
        Frozen parameters from `fit_reference`.
    samples : path or DataFrame, optional
        The sample sheet. A frame has a `sample` column, or the sample names as its index.
    plate_map : path, optional
        qPCR: each well's sample and target.
    signatures : str, path, Signature or a list of them, optional
        Signatures to score besides the assay's: catalog names, files or results of `train`.
    housekeeping : str or list of str, optional
        Housekeeping or reference genes. A string is split at commas.
    calibrator : str or list of str, optional
        qPCR: the sample whose RQ is 1. With several, their mean ΔCt is used.
    calibrator_group : str, optional
        qPCR: the biological group whose RQ is 1, as `COLUMN=VALUE`. The column is in `samples`;
        `group` is otherwise the export's Biogroup.
    worksheet : str or list of str, optional
        The worksheet to read in each workbook, as `NAME` or `FILE:NAME`.
    columns : str or dict, optional
        The roles of a lab-made table's columns, as in `{"sample": "Group", "cq": "Ct.Mean"}`
        or `"sample=Group,cq=Ct.Mean"`.
    use_file : str or list of str, optional
        qPCR: the file to use, where an export differs from its `.eds` or from `plate_map`.
    exclude, accept : str or list of str, optional
        Samples to fail manually, and samples to use although they failed QC.
    omit_wells : str or list of str, optional
        qPCR: wells to leave out manually, each `WELL` or `PLATE:WELL`.
    reason : str, optional
        The reason for a manual decision, which requires one. It is recorded in the outputs.

    Returns
    -------
    Result
        A sample that fails QC is reported in `Result.qc`, and raises no exception.

    Raises
    ------
    InputError
        If a file or setting is invalid, or the files hold more than one panel.
    """
    batch = process_all(
        paths,
        assay=assay,
        reference=reference,
        samples=samples,
        plate_map=plate_map,
        signatures=signatures,
        housekeeping=housekeeping,
        calibrator=calibrator,
        calibrator_group=calibrator_group,
        worksheet=worksheet,
        columns=columns,
        use_file=use_file,
        exclude=exclude,
        accept=accept,
        omit_wells=omit_wells,
        reason=reason,
    )
    raise_first_error(batch.rejected)
    if len(batch.results) > 1:
        raise InputError(
            f"these files hold {len(batch.results)} panels "
            f"({format_truncated_list(r.name for r in batch.results)})",
            "Use assayproc.process_all, which gives a result for each",
        )
    return batch.results[0]


def process_all(
    paths: Paths | pd.DataFrame,
    *,
    assay: AnyPath | None = None,
    reference: Reference | AnyPath | None = None,
    samples: TableArgument | None = None,
    plate_map: AnyPath | None = None,
    signatures: SignaturesArgument = (),
    housekeeping: str | Iterable[str] = (),
    calibrator: str | Iterable[str] | None = None,
    calibrator_group: str | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    accept: str | Iterable[str] | None = None,
    omit_wells: str | Iterable[str] | None = None,
    reason: str = "",
) -> Batch:
    """Process files of any number of panels. An invalid file is listed, and raises no exception.

    Parameters
    ----------
    paths, assay, reference, samples, plate_map, signatures, housekeeping, calibrator
        As in `process`.
    use_file
        As in `process`.
    calibrator_group, worksheet, columns, exclude, accept, omit_wells, reason
        As in `process`.

    Returns
    -------
    Batch
        `results` has one `Result` per panel. `rejected` has an `InputError` for each invalid
        file, and `passed_over` one for each file that is a duplicate or has no measurements.

    Raises
    ------
    InputError
        If a setting is invalid.
    """
    settings = to_settings(
        assay=assay,
        reference=reference,
        samples=samples,
        plate_map=plate_map,
        signatures=signatures,
        housekeeping=housekeeping,
        calibrator=calibrator,
        calibrator_group=calibrator_group,
        worksheet=worksheet,
        columns=columns,
        use_file=use_file,
        exclude=exclude,
        accept=accept,
        omit_wells=omit_wells,
        reason=reason,
    )
    return process_read_result(_read_input(paths, settings.reader_options), settings)


def _read_input(data: Any, options: ReaderOptions) -> ReadResult:
    return read_frame(data) if is_frame(data) else read_input_paths(to_paths(data), options)


def write(
    results: Result | Batch, out: AnyPath, *, formats: Sequence[str] = ("csv",), report: bool = True
) -> list[Path]:
    """Write the files that `assayproc process` writes.

    Parameters
    ----------
    results : Result or Batch
        The return value of `process` or `process_all`.
    out : path
        The output directory. With several results, each gets a subdirectory.
    formats : list of str
        Any of `"csv"`, `"parquet"` and `"xlsx"`.
    report : bool
        Whether to write `report.html`.

    Returns
    -------
    list of Path
        The directory of each result.

    Raises
    ------
    InputError
        If `out` already holds results, which are never replaced, or a format is unknown.
    """
    if not isinstance(results, Result | Batch):
        raise TypeError(f"results must be a Result or a Batch, not {type(results).__name__}")
    result_list = [results] if isinstance(results, Result) else results.results
    has_decisions = any(result.settings.overrides != Overrides() for result in result_list)
    provenance = {"who": " on ".join(get_user_and_host())} if has_decisions else {}
    return write_results(result_list, out, formats=formats, report=report, provenance=provenance)


def fit_reference(
    data: Paths | pd.DataFrame | Result,
    out: AnyPath | None = None,
    *,
    base_lot: str | None = None,
    extend: Reference | AnyPath | None = None,
    scale: InputScale | None = None,
    platform: Platform | None = None,
    assay: AnyPath | None = None,
    samples: TableArgument | None = None,
    plate_map: AnyPath | None = None,
    signatures: SignaturesArgument = (),
    housekeeping: str | Iterable[str] = (),
    calibrator: str | Iterable[str] | None = None,
    calibrator_group: str | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
) -> Reference:
    """Fit a reference: the frozen parameters that make a score independent of other samples.

    Parameters
    ----------
    data : path, list of paths, DataFrame or Result
        Instrument files, the frame that `read` returned, a `Result`, an expression frame with
        samples in rows, or one matrix file with its `scale`.
    out : path, optional
        A new JSON file to write the reference to.
    base_lot : str, optional
        The reagent lot onto whose scale the other lots are corrected.
    extend : Reference or path, optional
        A reference to add the lots in `data` to. Its existing parameters do not change.
    scale, platform
        As in `score`, for a matrix. Omit them for instrument files.
    signatures : str, path, Signature or a list of them, optional
        Signatures whose cohort means and cut-offs are to be frozen.
    assay, samples, plate_map, housekeeping, calibrator, calibrator_group, worksheet, columns
        As in `process`.
    use_file
        As in `process`.

    Returns
    -------
    Reference
        For the `reference` parameter of the other functions.

    Raises
    ------
    InputError
        If any input file is invalid, the samples are too few for a fit, or `out` exists.
    """
    if out:
        require_new_file(Path(out))
    settings = to_settings(
        reference=extend,
        assay=assay,
        samples=samples,
        plate_map=plate_map,
        signatures=signatures,
        housekeeping=housekeeping,
        calibrator=calibrator,
        calibrator_group=calibrator_group,
        worksheet=worksheet,
        columns=columns,
        use_file=use_file,
    )
    is_raw_frame = not scale and {"classes", "plates"} & set(getattr(data, "attrs", ()))
    if isinstance(data, Result) or (is_frame(data) and not is_raw_frame):
        matrix = to_matrix(data, scale, platform)
        file = InputFile("a data frame", hashlib.sha256(matrix.values.tobytes()).hexdigest())
        reference = fit_reference_on_matrix(matrix, file, settings, base_lot or "")
    elif scale:
        first, *others = to_paths(data)
        if others:
            raise InputError("with a scale, the data is one matrix", "Give one file")
        file = InputFile(str(first), load_source(first).sha256)
        reference = fit_reference_on_matrix(
            to_matrix(first, scale, platform, settings.reading),
            file,
            settings,
            base_lot or "",
        )
    else:
        read_result = _read_input(data, settings.reader_options)
        raise_first_error(read_result.rejected)  # never fit on a subset of the given files
        reference = fit_reference_on_runs(read_result.runs, settings, base_lot or "")
    if out:
        create_file(Path(out), serialize_reference(reference))
    return reference
