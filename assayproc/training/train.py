"""Train a signature, cross-validate it, and record its provenance and limitations."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np

from assayproc.normalize.state import select_samples
from assayproc.signatures.catalog import list_catalog_names
from assayproc.signatures.clinical import SampleSheetRow
from assayproc.signatures.model import Calls, Linear, Performance, Population, Signature
from assayproc.signatures.sample_state import SampleMatrix, to_sample_matrix
from assayproc.signatures.training_record import add_training_record
from assayproc.training import cross_validation
from assayproc.training.confounding import describe_confounding
from assayproc.training.dataset import FitResult, ProgressCallback, TrainingSet, discard_progress
from assayproc.training.loading import DEFAULT_HORIZONS, TrainingInput, prepare_training_input
from assayproc.training.options import SuperpcOptions, SvmRfeOptions, TrainingOptions
from assayproc.training.selection import parse_optional_value
from assayproc.version import VERSION
from parsers.core.errors import InputError
from parsers.core.model import Floats, Matrix

_MAX_CENTERED_FRACTION = 0.05
NO_BETTER_THAN_CHANCE = (
    "In cross-validation this signature did no better than chance. Do not rely on its calls."
)
PERFECT_ACCURACY_CAVEAT = (
    "Cross-validation found no error. It cannot tell biology from a batch, lot or pipeline that "
    "differs between the classes: test on samples from elsewhere."
)
RESPONSE_CAVEAT = (
    "It was fitted on treated patients alone, so it may be merely prognostic. Only a comparison "
    "with untreated patients, best randomized, can show a benefit of treatment."
)


class FitFunction(Protocol):
    """The `fit_model` function of a training method's module."""

    def __call__(
        self,
        dataset: TrainingSet,
        options: Any,
        rng: np.random.Generator,
        report_progress: ProgressCallback,
    ) -> FitResult: ...


@dataclass(frozen=True)
class TrainingResult:
    """A trained signature, with the data that its report shows."""

    signature: Signature
    training_input: TrainingInput
    fitted: FitResult
    margins: Floats  # held out, one per row of the training set


def train_signature(
    matrix: Matrix,
    annotations: Mapping[str, SampleSheetRow],
    options: TrainingOptions,
    *,
    name: str,
    data: Mapping[str, str] = {},
    report_progress: ProgressCallback = discard_progress,
    warn: Callable[[list[str]], None] | None = None,
) -> TrainingResult:
    """Train and cross-validate a signature by the method of `options`.

    `data` has the names of the input files, which the signature records.
    `warn` gets the warnings on confounding before the fit. The signature's notes repeat them.
    """
    fit = load_fit_function(options)
    matrix = to_sample_matrix(matrix)
    training_input = prepare_training_input(matrix, annotations, options)
    dataset, subject = training_input.dataset, _describe_training_set(training_input, options)
    for note in training_input.notes:
        report_progress(note)
    confounding = describe_confounding(dataset)
    if warn:
        warn(confounding)
    report_progress(f"Training on {subject}, with {len(dataset.genes):,} genes.")
    # Each job draws from its own stream, so that --folds cannot change the model.
    model_rng, fold_rng, check_rng = np.random.default_rng(options.seed).spawn(3)
    fitted = fit(dataset, options, model_rng, report_progress)

    fold_options = options
    if isinstance(options, SvmRfeOptions):
        # Repeats only stabilize the mean model; with them the folds take 5/6 of a long run.
        fold_options = msgspec.structs.replace(options, repeats=1)
    folds = list(dataset.iter_folds(options.folds, fold_rng))
    margins = cross_validation.compute_held_out_margins(
        dataset,
        lambda training: fit(training, fold_options, fold_rng, discard_progress),
        folds,
        report_progress,
    )
    evaluate = (
        cross_validation.evaluate_classification
        if training_input.classes
        else cross_validation.evaluate_survival
    )
    performance = tuple(
        evaluate(dataset, margins, f"{len(folds)}-fold cross-validation by patient")
    )
    model = fitted.model
    needs_all_genes = not model.genes or (isinstance(model, Linear) and model.quantiles)
    signature = Signature(
        name=f"trained-{name}" if name.casefold() in list_catalog_names() else name,
        title=f"Trained by {options.method} on {subject}",
        origin="trained",
        citation=f"Not a published model. Trained by the method of {options.paper}",
        scale="centered" if _is_centered(matrix) else "log2",
        platform=matrix.platform,
        min_genes=None
        if needs_all_genes
        else cross_validation.find_min_gene_count(dataset, fitted, check_rng),
        not_validated=("Any samples but those it was trained on",),
        notes=(*fitted.notes, *confounding, *_list_caveats(performance, options)),
        population=_build_population(training_input, options),
        calls=_build_calls(
            training_input,
            options,
            fitted,
            cross_validation.estimate_borderline_width(dataset, fitted, margins),
        ),
        model=model,
        performance=performance,
        training={
            "method": options.method,
            "assayproc": VERSION,
            **data,
            "samples": len(dataset.rows),
            "patients": len(np.unique(dataset.patients)),
            "left_out": " ".join(training_input.notes),
            **_resolve_settings(training_input, options),
            **fitted.diagnostics,
        },
    )
    signature = add_training_record(
        signature, select_samples(matrix, set(training_input.samples)), annotations
    )
    return TrainingResult(signature, training_input, fitted, margins)


def _is_centered(matrix: SampleMatrix) -> bool:
    """Whether a model trained on `matrix` must declare `scale = "centered"`."""
    mismatches = (matrix.states[sample].scale_mismatch for sample in matrix.samples)
    count = sum(reason.code == "looks_centered" for reason in mismatches if reason)
    return count > _MAX_CENTERED_FRACTION * len(matrix.samples)


def load_fit_function(options: TrainingOptions) -> FitFunction:
    """Import the module of `options.method`, and return its `fit_model` function."""
    if isinstance(options, SvmRfeOptions) and importlib.util.find_spec("sklearn") is None:
        raise InputError(
            "svm-rfe needs scikit-learn, which is not installed",
            'Install it with: pip install "assayproc[train]"',
        )
    module = importlib.import_module(f"{__package__}.methods.{options.method.replace('-', '_')}")
    fit: FitFunction = module.fit_model
    return fit


def _describe_training_set(training_input: TrainingInput, options: TrainingOptions) -> str:
    outcome = training_input.dataset.outcome
    if training_input.classes:
        column, positive, negative = training_input.classes
        return (
            f"{column} {positive} ({outcome.sum()} samples) against {negative} ({(~outcome).sum()})"
        )
    patient_label = "treated patients" if _is_response(options) else "patients"
    return f"the survival of {len(outcome)} {patient_label} ({outcome.sum()} deaths)"


def _is_response(options: TrainingOptions) -> bool:
    return isinstance(options, SuperpcOptions) and options.outcome == "response"


def _build_calls(
    training_input: TrainingInput, options: TrainingOptions, fitted: FitResult, borderline: float
) -> Calls:
    names = ("non-responder", "responder") if _is_response(options) else ("high risk", "low risk")
    positive, negative = training_input.classes[1:] if training_input.classes else names
    band = fitted.indeterminate_half_width
    return Calls(
        positive=positive,
        negative=negative,
        cutoff=fitted.cutoff,
        at_cutoff="positive" if fitted.positive_at_cutoff else "negative",
        borderline=borderline,
        indeterminate=(-band, band) if band else None,
    )


def _build_population(training_input: TrainingInput, options: TrainingOptions) -> Population:
    """Limit the population to the training tissues and histologies, if all samples have them."""
    label = training_input.classes.column if training_input.classes else ""
    values_by_column = {}
    for column in "histology", "tissue":
        values = {parse_optional_value(row, column) for row in training_input.dataset.rows}
        values_by_column[column] = () if None in values else tuple(sorted(map(str, values)))
    if label == "histology":
        values_by_column[label] += ("NSCLC",)  # untyped tumors are the intended use
    elif label == "tissue":
        values_by_column["histology"] = ()
    limits = [*(" or ".join(v) for v in values_by_column.values() if v), *options.where]
    return Population(
        description="a sample measured and normalized as the training samples were"
        + (f" ({'; '.join(limits)})" if limits else ""),
        histology=values_by_column["histology"],
        tissue=values_by_column["tissue"],
    )


def _list_caveats(performance: tuple[Performance, ...], options: TrainingOptions) -> list[str]:
    ranking = performance[0]  # the AUC or the C-index
    caveats = {
        NO_BETTER_THAN_CHANCE: not (ranking.interval or [ranking.value])[0] > 0.5,
        PERFECT_ACCURACY_CAVEAT: any(
            row.measure == "accuracy" and row.value == 1 for row in performance
        ),
        RESPONSE_CAVEAT: _is_response(options),
    }
    return [caveat for caveat, applies in caveats.items() if applies]


def _resolve_settings(
    training_input: TrainingInput, options: TrainingOptions
) -> dict[str, str | int | float | bool]:
    """Return the options for the [training] table, with the defaults resolved."""
    settings = msgspec.structs.asdict(options)
    settings |= training_input.classes._asdict() if training_input.classes else {}
    settings["label"] = settings.pop("column", None)
    settings["covariates"] = training_input.dataset.covariates
    settings["genes"] = len(training_input.dataset.genes)  # a count: the list would be long
    if isinstance(options, SuperpcOptions):
        settings["horizon"] = options.horizon or DEFAULT_HORIZONS[options.outcome]
    return {
        key: ",".join(value) if isinstance(value, tuple) else value
        for key, value in settings.items()
        if value not in (None, "", ())
    }
