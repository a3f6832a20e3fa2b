"""Build a training set from a matrix and its sample sheet: eligible samples and their outcomes."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from itertools import compress

import numpy as np

from assayproc.signatures.catalog import load_signature
from assayproc.signatures.clinical import (
    SampleSheetRow,
    get_patient_key,
    is_control,
)
from assayproc.signatures.reasons import format_reasons
from assayproc.signatures.sample_state import to_sample_matrix
from assayproc.signatures.scoring import score_samples
from assayproc.training.dataset import Indices, TrainingSet
from assayproc.training.expression import extract_expression
from assayproc.training.labels import ClassDefinition, find_classes
from assayproc.training.options import (
    ClassOptions,
    CoxIndexOptions,
    SuperpcOptions,
    SurvivalOptions,
    TrainingOptions,
)
from assayproc.training.selection import SampleSelection, apply_where_filters
from assayproc.validation.outcomes import (
    parse_binary_column,
    parse_class_labels,
    parse_follow_up,
)
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, Matrix
from parsers.tabular.cells import to_snake_case

MIN_PATIENTS_PER_CLASS = 6  # nested folds need patients of each class
MIN_DEATHS = 10
DEFAULT_HORIZONS = {"prognosis": 60.0, "response": 36.0}
_MAX_MONTHS = 600
_MIN_COVARIATE_COVERAGE = 0.8  # fraction of patients with a value, for a default covariate


@dataclass(frozen=True)
class TrainingInput:
    """A training set, its classes and the notes on excluded samples and genes."""

    dataset: TrainingSet
    classes: ClassDefinition | None  # None: survival
    notes: tuple[str, ...]
    samples: tuple[str, ...]  # before a patient's samples are averaged
    row_names: tuple[str, ...]  # of `dataset`; an averaged row has its first sample's name


def prepare_training_input(
    matrix: Matrix, annotations: Mapping[str, SampleSheetRow], options: TrainingOptions
) -> TrainingInput:
    """Select the eligible samples and genes, and parse their outcomes.

    Raise InputError if too few patients remain.
    """
    selection = SampleSelection(matrix, annotations)
    selection.filter_samples(
        (bool(row) for row in selection.rows.values()), "no row in the sample sheet"
    )
    selection.filter_samples((not is_control(row) for row in selection.rows.values()), "controls")
    apply_where_filters(selection, options.where)
    matrix = to_sample_matrix(matrix)
    exclusions = {
        sample: format_reasons(matrix.states[sample].exclusions) for sample in selection.rows
    }
    for text in filter(None, dict.fromkeys(exclusions.values())):
        selection.filter_samples([exclusions[sample] != text for sample in selection.rows], text)
    if options.patient != "patient":
        selection.require_column(options.patient, "--patient")
    values, genes = extract_expression(matrix, options, selection)
    classes, covariates = None, tuple[str, ...]()
    if isinstance(options, ClassOptions):
        classes = find_classes(selection.rows, options)
        outcome = _select_labelled_samples(selection, classes)
        months = np.zeros(len(outcome))
    else:
        assert isinstance(options, SurvivalOptions)
        covariates = _select_survival_patients(selection, matrix, options)
        months, outcome = parse_follow_up(selection.rows, options.time, options.event)
    row_by_sample = {sample: row for row, sample in enumerate(matrix.samples)}
    values = np.ascontiguousarray(values[[row_by_sample[sample] for sample in selection.rows]])
    is_complete = np.asarray(np.isfinite(values).all(axis=0))
    if not is_complete.all():
        selection.notes.append(
            f"Genes left out (empty cells): {format_truncated_list(compress(genes, ~is_complete))}."
        )
        values, genes = values.compress(is_complete, axis=1), tuple(compress(genes, is_complete))
    if not genes and options.uses_genes:
        raise InputError("no gene has a value in every sample", "Leave out the samples with gaps")
    dataset = TrainingSet(
        genes=genes,
        values=values,
        patients=_assign_patient_indices(selection.rows, options.patient),
        rows=tuple(selection.rows.values()),
        outcome=outcome == 1,
        months=months,
        covariates=covariates,
    )
    samples = row_names = tuple(selection.rows)
    if isinstance(options, SurvivalOptions):
        first_rows = np.sort(np.unique(dataset.patients, return_index=True)[1])
        row_names = tuple(samples[row] for row in first_rows)
        dataset = _censor_at_horizon(_merge_patient_samples(dataset, list(samples)), options)
    _check_patient_counts(dataset, classes, selection.notes)
    return TrainingInput(dataset, classes, tuple(selection.notes), samples, row_names)


def _select_labelled_samples(selection: SampleSelection, classes: ClassDefinition) -> Floats:
    if classes.column == "histology" and "normal" not in classes:
        selection.exclude_normal_tissue()
    selection.filter_samples(
        ~np.isnan(parse_class_labels(selection.rows, *classes)),
        f"{classes.column} is neither {classes.positive} nor {classes.negative}",
    )
    return parse_class_labels(selection.rows, *classes)


def _select_survival_patients(
    selection: SampleSelection, matrix: Matrix, options: SurvivalOptions
) -> tuple[str, ...]:
    """Keep the tumors with follow-up, the required treatment and all covariates.

    Return the names of the covariates.
    """
    selection.require_column(options.time, "--time")
    selection.require_column(options.event, "--event")
    selection.exclude_normal_tissue()
    selection.filter_samples(
        ~np.isnan(parse_follow_up(selection.rows, options.time, options.event)[0]), "no follow-up"
    )
    default_covariates: tuple[str, ...] = ("age", "sex", "stage")
    if isinstance(options, SuperpcOptions):
        default_covariates += ("smoker", "grade")
        if options.outcome == "response" or options.treatment != SuperpcOptions().treatment:
            selection.require_column(options.treatment, "--treatment")
        treated = parse_binary_column(selection.rows, options.treatment) == 1
        if options.outcome == "response":
            selection.filter_samples(treated, f"not treated, by {options.treatment}")
        else:
            selection.filter_samples(~treated, f"treated, by {options.treatment}")
    elif isinstance(options, CoxIndexOptions) and options.index == "molecular":
        if options.covariates:
            raise InputError("a molecular index has no covariates", "Add --index composite")
        return ()
    covariates = tuple(dict.fromkeys(map(to_snake_case, options.covariates))) or tuple(
        column
        for column in default_covariates
        if np.mean(selection.has_values(column)) >= _MIN_COVARIATE_COVERAGE
    )
    if covariates == ("none",):
        covariates = ()
    for column in covariates:
        selection.require_column(column, "--covariates")
        selection.filter_samples(selection.has_values(column), f"no {column}")
    if isinstance(options, SuperpcOptions) and options.prognosis:
        _add_risk_groups(selection, matrix, options.prognosis)
        covariates += ("risk_group",)
    return covariates


def _add_risk_groups(selection: SampleSelection, matrix: Matrix, name: str) -> None:
    signature = load_signature(name)
    scores = score_samples(matrix, [signature], annotations=selection.rows)
    scores_by_sample = {row.sample: row for row in scores if row.sample in selection.rows}
    if not any(row.call for row in scores_by_sample.values()):
        note = next(iter(scores_by_sample.values())).note
        raise InputError(f"{signature.name} gives no risk groups here. {note}", file=name)
    selection.filter_samples(
        [bool(scores_by_sample[s].call) for s in selection.rows], f"no call of {signature.name}"
    )
    selection.rows = {
        s: {**row, "risk_group": scores_by_sample[s].call} for s, row in selection.rows.items()
    }


def _assign_patient_indices(rows: Mapping[str, SampleSheetRow], column: str) -> Indices:
    if column != "patient":
        rows = {
            sample: {**row, "patient": row.get(to_snake_case(column), "")}
            for sample, row in rows.items()
        }
    keys = [get_patient_key(sample, row) for sample, row in rows.items()]
    return np.unique(keys, return_inverse=True)[1]


def _merge_patient_samples(dataset: TrainingSet, samples: list[str]) -> TrainingSet:
    """Average each patient's samples into one row, so that each death counts once."""
    _, first_rows = np.unique(dataset.patients, return_index=True)
    if len(first_rows) == len(samples):
        return dataset
    values = dataset.values.copy()
    for row in first_rows:
        patient_rows = np.flatnonzero(dataset.patients == dataset.patients[row])
        if np.ptp(dataset.months[patient_rows]) or len(set(dataset.outcome[patient_rows])) > 1:
            raise InputError(
                f"{format_truncated_list(samples[row_index] for row_index in patient_rows)} are "
                f"one patient's, and differ in follow-up",
                "Correct the sample sheet",
            )
        values[row] = values[patient_rows].mean(axis=0)
    return replace(dataset, values=values).select_samples(
        np.isin(np.arange(len(samples)), first_rows)
    )


def _censor_at_horizon(dataset: TrainingSet, options: SurvivalOptions) -> TrainingSet:
    if not isinstance(options, SuperpcOptions):
        return dataset
    if options.horizon is None and dataset.months.max() > _MAX_MONTHS:
        raise InputError(
            f"{options.time} goes up to {dataset.months.max():g}, which cannot be months",
            "Give --horizon in that column's unit, such as 1826 for five years in days",
        )
    horizon = options.horizon or DEFAULT_HORIZONS[options.outcome]
    return replace(
        dataset,
        months=np.minimum(dataset.months, horizon),
        outcome=dataset.outcome & (dataset.months <= horizon),
    )


def _check_patient_counts(
    dataset: TrainingSet, classes: ClassDefinition | None, notes: list[str]
) -> None:
    groups = [(dataset.outcome, "died", MIN_DEATHS)]
    if classes:
        groups = [
            (dataset.outcome, f"are {classes.positive}", MIN_PATIENTS_PER_CLASS),
            (~dataset.outcome, f"are {classes.negative}", MIN_PATIENTS_PER_CLASS),
        ]
    for mask, description, minimum in groups:
        if (count := len(np.unique(dataset.patients[mask]))) < minimum:
            raise InputError(
                " ".join(
                    [f"only {count} patients {description}, and training needs {minimum}.", *notes]
                ),
                "Add samples" + (", or name other classes with --label" if classes else ""),
            )
