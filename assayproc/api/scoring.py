"""Public functions that score and validate signatures on an expression matrix."""

from collections.abc import Iterable
from pathlib import Path

lazy import pandas as pd

from assayproc.api.arguments import (
    SignaturesArgument,
    TableArgument,
    emit_warnings,
    to_matrix,
    to_names,
    to_settings,
)
from assayproc.pipeline.matrix_input import annotate_samples, score_matrix
from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import AnyPath, Settings
from assayproc.reference.model import Reference
from assayproc.signatures.scales import InputScale
from assayproc.signatures.scoring import create_scores_table
from assayproc.tables.model import to_frame
from parsers.core.errors import InputError
from parsers.core.model import Matrix, Platform
from parsers.core.names import to_name_tuple
from parsers.core.reader_options import ColumnsArgument
lazy from assayproc.output.validation import write_validation
lazy from assayproc.signatures.catalog import load_catalog
lazy from assayproc.validation.dataset import ValidationOptions
lazy from assayproc.validation.matrix import build_matrix_from_sheet, validate_matrix
lazy from assayproc.validation.validate import build_validation_tables


def score(
    matrix: Result | TableArgument | None,
    signatures: SignaturesArgument = (),
    *,
    scale: InputScale | None = None,
    platform: Platform | None = None,
    assay: AnyPath | None = None,
    reference: Reference | AnyPath | None = None,
    samples: TableArgument | None = None,
    plate_map: AnyPath | None = None,
    housekeeping: str | Iterable[str] = (),
    calibrator: str | Iterable[str] | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
) -> pd.DataFrame:
    """Score signatures on normalized expression values.

    Parameters
    ----------
    matrix : Result, DataFrame, path or None
        A `Result`, a frame with samples in rows, or a matrix file. Only a `Result`, or a file
        in its result directory, records which genes were detected and how they were
        normalized. For a model that needs no genes, pass `None` and `samples`.
    signatures : str, path, Signature or a list of them
        Catalog names, files or results of `train`. Optional if `assay` names signatures.
    scale : {"log2", "linear", "ct", "dct"}, optional
        The scale of the values: `ct` is Ct as measured, and `dct` is ΔCt, both in cycles.
        Required unless `matrix` is a `Result` or one of its frames.
    platform : str, optional
        The platform that measured the values, such as `"ncounter"`, `"htg"` or `"qpcr"`.
    assay, reference, samples, worksheet, columns
        As in `process`. The assay supplies its signatures, gates and gene names.
    plate_map, housekeeping, calibrator
        No effect on a matrix. They let `process` and `score` share one dict of settings.

    Returns
    -------
    DataFrame
        The table `scores.csv`: one row per sample and signature. A sample without a call has
        the reason in its row.

    Raises
    ------
    InputError
        If no signature is named, `scale` is missing or contradicts the values, or a file is
        invalid.
    """
    settings = to_settings(
        assay=assay,
        reference=reference,
        samples=samples,
        plate_map=plate_map,
        signatures=signatures,
        housekeeping=housekeeping,
        calibrator=calibrator,
        worksheet=worksheet,
        columns=columns,
    )
    values = _load_matrix(matrix, scale, platform, settings)
    annotations, problems = annotate_samples(values, settings, is_study=False)
    emit_warnings(problems)
    return to_frame(create_scores_table(score_matrix(values, settings, annotations)))


def validate(
    matrix: Result | TableArgument | None,
    signatures: SignaturesArgument = (),
    *,
    samples: TableArgument,
    out: AnyPath | None = None,
    scale: InputScale | None = None,
    platform: Platform | None = None,
    label: str = "",
    positive: str = "",
    negative: str = "",
    prevalence: float | None = None,
    time: str = "",
    event: str = "",
    censor_at: float | None = None,
    horizons: Iterable[float] = (),
    adjust: str | Iterable[str] = (),
    treatment: str = "",
    pairs: str = "",
    subgroups: str | Iterable[str] = (),
    grade: str = "",
    markers: str | Iterable[str] = (),
    any_population: bool = False,
    assay: AnyPath | None = None,
    reference: Reference | AnyPath | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
) -> dict[str, pd.DataFrame]:
    """Measure signatures against the classes and outcomes in a sample sheet.

    Parameters
    ----------
    matrix, signatures, scale, platform
        As in `score`.
    samples : path or DataFrame
        The sample sheet with the classes and outcomes.
    out : path, optional
        A directory for the tables and `report.html`.
    label : str, optional
        The column of true classes. Default: `histology` or `tissue`.
    positive : str, optional
        The class that a high score means. Default: the signature's positive call.
    negative : str, optional
        The other class. Default: all the rest.
    prevalence : float, optional
        The positive class's prevalence, between 0 and 1, for PPV, NPV and the risk curve.
    time : str, optional
        The column of follow-up times. Default: `os_months`.
    event : str, optional
        The column that is 1 for a death. Default: `os_event`.
    censor_at : float, optional
        The time at which all follow-up ends, in the unit of `time`.
    horizons : list of float, optional
        The times of the AUCs and risks, in the unit of `time`. Default: 12, 24, 36 and 60 months.
    adjust : str or list of str, optional
        Columns to adjust the hazard ratios for. A string is split at commas.
    treatment : str, optional
        The column that is 1 for a treated patient. Default: `chemo`.
    pairs : str, optional
        The column that distinguishes a specimen's two samples, such as frozen and FFPE.
    subgroups : str or list of str, optional
        Subgroups to repeat the analyses in: `"stage"` for each value of that column,
        `"stage=I,II"` for the named values, or `"nodule_size_mm=6..20"` for a range.
    grade : str, optional
        The column of tumor grades. Default: `grade`.
    markers : str or list of str, optional
        Genes to show for discordant cases. Default, for histology: KRT5, TP63, NKX2-1 and NAPSA.
    any_population : bool
        Whether to include patients outside the signature's intended population.
    assay, reference, worksheet, columns
        As in `process`.

    Returns
    -------
    dict of DataFrame
        The tables of `assayproc validate` by name, such as `"statistics"` and `"scores"`.

    Raises
    ------
    InputError
        As `score` does, or if a named column is missing or `out` already holds results.
    """
    settings = to_settings(
        signatures=signatures,
        samples=samples,
        assay=assay,
        reference=reference,
        worksheet=worksheet,
        columns=columns,
    )
    options = ValidationOptions(
        label=label,
        positive=positive,
        negative=negative,
        prevalence=prevalence,
        time=time,
        event=event,
        censor_at=censor_at,
        horizons=tuple(horizons),
        adjust=to_names(adjust),
        treatment=treatment,
        pairs=pairs,
        subgroups=to_name_tuple(subgroups),
        grade=grade,
        markers=to_names(markers),
        any_population=any_population,
    )
    validation = validate_matrix(_load_matrix(matrix, scale, platform, settings), settings, options)
    emit_warnings(validation.warnings)
    if out:
        write_validation(validation, Path(out))
    return {name: to_frame(table) for name, table in build_validation_tables(validation).items()}


def list_signatures() -> pd.DataFrame:
    """List the built-in signatures.

    Returns
    -------
    DataFrame
        One row per signature, indexed by name, with `title`, `origin`, `genes` (their number)
        and `citation`.
    """
    rows = {s.name: (s.title, s.origin, len(s.genes), s.citation) for s in load_catalog()}
    frame = pd.DataFrame.from_dict(rows, "index", columns=["title", "origin", "genes", "citation"])
    return frame.rename_axis("signature")


def _load_matrix(
    matrix: Result | TableArgument | None,
    scale: InputScale | None,
    platform: Platform | None,
    settings: Settings,
) -> Matrix:
    if not settings.signatures:
        raise InputError("no signature is named", "See assayproc.list_signatures()")
    if matrix is None:
        return build_matrix_from_sheet(settings)
    return to_matrix(matrix, scale, platform, settings.reading)
