"""The public function that trains a signature."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from assayproc.api.arguments import TableArgument, emit_warnings, to_matrix, to_names, to_settings
from assayproc.output.results import require_new_file
from assayproc.output.training import write_training
from assayproc.pipeline.matrix_input import annotate_samples
from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import AnyPath
from assayproc.signatures.model import Signature
from assayproc.signatures.scales import InputScale
from assayproc.training.options import make_options
from assayproc.training.train import train_signature
from parsers.core.model import Platform
from parsers.core.names import to_name_tuple
from parsers.core.reader_options import ColumnsArgument


def train(
    method: str,
    matrix: Result | TableArgument,
    *,
    samples: TableArgument,
    out: AnyPath | None = None,
    scale: InputScale | None = None,
    platform: Platform | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    where: str | Iterable[str] | None = None,
    genes: str | Iterable[str] | None = None,
    patient: str | None = None,
    folds: int | None = None,
    seed: int | None = None,
    label: str | None = None,
    positive: str | None = None,
    negative: str | None = None,
    time: str | None = None,
    event: str | None = None,
    covariates: str | Iterable[str] | None = None,
    min_size: int | None = None,
    max_size: int | None = None,
    repeats: int | None = None,
    axes: Literal["scaled", "raw"] | None = None,
    fdr: float | None = None,
    min_difference: float | None = None,
    max_candidates: int | None = None,
    index: Literal["molecular", "clinical", "composite"] | None = None,
    p: float | None = None,
    clusters: int | None = None,
    per_cluster: int | None = None,
    resamples: int | None = None,
    top: int | None = None,
    drop: float | None = None,
    cost: float | None = None,
    size: int | None = None,
    sensitivity: float | None = None,
    quantile: bool | None = None,
    housekeepers: int | None = None,
    background: float | None = None,
    outcome: Literal["prognosis", "response"] | None = None,
    treatment: str | None = None,
    horizon: float | None = None,
    components: int | None = None,
    prognosis: str | None = None,
) -> Signature:
    """Train a signature on your own samples, by a published method.

    An option that is `None` takes the method's default, which `assayproc train METHOD --help`
    shows.

    Parameters
    ----------
    method : {"centroid", "balanced", "svm-rfe", "cox-index", "superpc"}
        The first three separate two classes. The last two model survival.
    matrix, scale, worksheet, columns
        As in `score`.
    samples : path or DataFrame
        The sample sheet with the classes or follow-up.
    out : path, optional
        A new TOML file to write the signature to. Its stem is the signature's name. The report,
        `NAME.report.html`, is written beside it.
    platform : str, optional
        The platform that measured the values. The signature then makes no calls on the others.
    where : str or list of str, optional
        Use only the samples with `COLUMN=VALUE`, such as `"histology=LUAD"`.
    genes : str or list of str, optional
        Choose among these genes only. A string is split at commas.
    patient : str, optional
        The column that identifies the samples of one patient.
    folds, seed : int, optional
        The number of cross-validation folds that measure performance, and the random seed.
    label, positive, negative : str, optional
        Two classes: their column, the class with high scores, and the other class.
    time, event : str, optional
        Survival: the column with the months of follow-up, and the one that is 1 for a death.
    covariates : str or list of str, optional
        Survival: clinical columns, or `"none"`. A string is split at commas.
    min_size, max_size : int, optional
        `centroid` (both) and `balanced` (`max_size`): limits on the genes in each direction.
    repeats : int, optional
        `centroid` and `svm-rfe`: repeats of the inner cross-validation.
    axes : {"scaled", "raw"}, optional
        `centroid`: the axes of the volcano plot on which genes are ranked.
    fdr, min_difference : float, optional
        `balanced`: keep genes below this false discovery rate whose class means differ by more
        than `min_difference`, in log2.
    max_candidates : int, optional
        `balanced`: the largest number of gene sets to search for each size.
    index : {"molecular", "clinical", "composite"}, optional
        `cox-index`: fit on genes, on age, sex and stage, or on both.
    p : float, optional
        `cox-index` and `superpc`: keep genes below this likelihood-ratio P value.
    clusters, per_cluster, resamples : int, optional
        `cox-index`: the number of gene clusters, of genes taken from each, and of bootstrap
        samples that rank them.
    top, size : int, optional
        `svm-rfe`: the number of genes to start from, and to keep.
    drop, cost, sensitivity : float, optional
        `svm-rfe`: the fraction of genes dropped per round, the SVM's C, and the sensitivity
        that the cut-off must reach.
    quantile : bool, optional
        `svm-rfe`: whether to quantile-normalize first.
    housekeepers : int, optional
        `svm-rfe`: choose this many housekeepers, and normalize to their mean.
    background : float, optional
        `svm-rfe`: in counts. A housekeeper's mean must exceed 5 times this.
    outcome : {"prognosis", "response"}, optional
        `superpc`: fit on the untreated patients, or on the treated.
    treatment : str, optional
        `superpc`: the column that is 1 for a treated patient.
    horizon : float, optional
        `superpc`: censor follow-up at this many months.
    components : int, optional
        `superpc`: the number of principal components.
    prognosis : str, optional
        `superpc`: a prognostic signature (name or file) whose risk group is also a covariate.

    Returns
    -------
    Signature
        For the `signatures` parameter of the other functions. Its `performance` is
        cross-validated.

    Raises
    ------
    InputError
        If an option is out of range or belongs to another method, the samples are too few, or
        `out` exists.
    """
    if out:
        require_new_file(Path(out))
    option_values = {
        "where": to_name_tuple(where) or None,
        "genes": None if genes is None else to_names(genes),
        "patient": patient,
        "folds": folds,
        "seed": seed,
        "label": label,
        "positive": positive,
        "negative": negative,
        "time": time,
        "event": event,
        "covariates": None if covariates is None else to_names(covariates),
        "min_size": min_size,
        "max_size": max_size,
        "repeats": repeats,
        "axes": axes,
        "fdr": fdr,
        "min_difference": min_difference,
        "max_candidates": max_candidates,
        "index": index,
        "p": p,
        "clusters": clusters,
        "per_cluster": per_cluster,
        "resamples": resamples,
        "top": top,
        "drop": drop,
        "cost": cost,
        "size": size,
        "sensitivity": sensitivity,
        "quantile": quantile,
        "housekeepers": housekeepers,
        "background": background,
        "outcome": outcome,
        "treatment": treatment,
        "horizon": horizon,
        "components": components,
        "prognosis": prognosis,
    }
    options = make_options(
        method, **{name: value for name, value in option_values.items() if value is not None}
    )
    settings = to_settings(samples=samples, worksheet=worksheet, columns=columns)
    values = to_matrix(matrix, scale, platform, settings.reading)
    annotations, problems = annotate_samples(values, settings)
    emit_warnings(problems)
    result = train_signature(
        values, annotations, options, name=Path(out or method).stem, warn=emit_warnings
    )
    if out:
        write_training(result, Path(out))
    return result.signature
