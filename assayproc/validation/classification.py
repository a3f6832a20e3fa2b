"""Validate scores against known classes."""

import numpy as np

from assayproc.signatures.clinical import CellError, parse_clinical_cell
from assayproc.stats import classification
from assayproc.stats.classification import estimate_auc, estimate_proportion
from assayproc.validation.dataset import ValidationOptions, ValidationSet, describe_exclusions
from assayproc.validation.model import ClassificationResult, SignatureValidation
from assayproc.validation.outcomes import parse_class_labels, parse_column_values
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Mask

type ClassNames = tuple[str, str, str]  # the column, its positive and its negative class


def add_classification_statistics(
    validation: SignatureValidation,
    dataset: ValidationSet,
    classes: ClassNames,
    options: ValidationOptions,
) -> None:
    """Add the ROC curve, the AUC and the accuracy of the calls."""
    column, positive, negative = classes
    labels = parse_class_labels(dataset.rows, column, positive, negative)
    included = dataset.select_first_per_patient(labels)
    if not included.any():
        return
    validation.notes += describe_exclusions("Classes", labels, included, column)
    dataset, is_positive = dataset.select_samples(included), labels[included] == 1
    scores, n, negative = dataset.scores, len(is_positive), negative or f"not {positive}"
    has_both_classes = is_positive.any() and not is_positive.all()
    false_positive_rates, sensitivities = (
        classification.compute_roc_curve(scores, is_positive)
        if has_both_classes
        else (np.empty(0),) * 2
    )
    validation.classes = ClassificationResult(
        column=column,
        positive=positive,
        negative=negative,
        samples=tuple(dataset.rows),
        scores=tuple(scores.tolist()),
        is_positive=tuple(is_positive.tolist()),
        false_positive_rates=tuple(false_positive_rates.tolist()),
        sensitivities=tuple(sensitivities.tolist()),
    )
    if dataset.signature.calls:
        _add_call_statistics(
            validation, dataset, is_positive, (positive, negative), options.prevalence
        )
    if not has_both_classes:
        validation.notes.append(
            f"No AUC: every sample is {positive if is_positive.all() else negative}."
        )
        return
    counts = f"{is_positive.sum()} {positive}, {n - is_positive.sum()} {negative}"
    validation.add_statistic("classes", "AUC", estimate_auc(scores, is_positive), n, counts)
    validation.forest_measures |= {"AUC": False, "accuracy": False}
    threshold = classification.find_threshold_at_sensitivity(scores, is_positive)
    _add_proportion(
        validation,
        "specificity at 90% sensitivity",
        scores[~is_positive] <= threshold,
        f"; the threshold, {threshold:.4g}, was chosen on these samples",
    )


def resolve_classes(dataset: ValidationSet, options: ValidationOptions) -> ClassNames | None:
    """Return the label column, its positive class and its negative class ("" for any other)."""
    calls, trained_on = dataset.signature.calls, str(dataset.signature.training.get("label", ""))
    default_columns = filter(
        dataset.has_column, filter(None, (trained_on, "histology", "tissue", "label"))
    )
    for column in [options.label] if options.label else default_columns:
        choices = [(options.positive, options.negative)]
        if not options.positive:
            choices = [(calls.positive, options.negative or calls.negative)] if calls else []
            choices.append(("yes", "no"))
            # Every tumor is malignant, so `tissue` is no test of a risk index unless it is named.
            if options.label or column == "label":
                choices += [("malignant", "benign"), ("cancer", "benign")]
        for positive, negative in choices:
            if not all(_is_valid_value(column, name) for name in (positive, negative)):
                continue
            labels = parse_class_labels(dataset.rows, column, positive, negative)
            # With no positive sample, a class with another name may be the intended one.
            labelled_count = sum(
                value is not None for value in parse_column_values(dataset.rows, column)
            )
            is_unambiguous = (calls and positive == calls.positive) or (
                labels == 0
            ).sum() == labelled_count
            if (labels == 1).any() or (negative and (labels == 0).any() and is_unambiguous):
                return column, positive, negative
    if dataset.results and (options.label or options.positive):
        column = options.label or "histology"
        values = dict.fromkeys(
            str(v) for v in parse_column_values(dataset.rows, column) if v is not None
        )
        raise InputError(
            f"it is not clear which {column} a high score of {dataset.signature.name} means "
            f"(its samples have {format_truncated_list(values) or 'none'})",
            "Name the column with --label, and one of its values with --positive",
        )
    return None


def _is_valid_value(column: str, text: str) -> bool:
    try:
        parse_clinical_cell(column, text)
    except CellError:
        return False
    return True


def _add_proportion(
    validation: SignatureValidation, measure: str, successes: Mask, suffix: str = ""
) -> None:
    if total := len(successes):
        count = int(successes.sum())
        validation.add_statistic(
            "classes",
            measure,
            estimate_proportion(count, total),
            total,
            f"{count} of {total}{suffix}",
        )


def _add_call_statistics(
    validation: SignatureValidation,
    dataset: ValidationSet,
    is_positive: Mask,
    names: tuple[str, str],
    prevalence: float | None,
) -> None:
    _add_proportion(validation, "samples with a call", dataset.has_call)
    is_positive, dataset = is_positive[dataset.has_call], dataset.select_samples(dataset.has_call)
    calls, correct = dataset.signature.calls, dataset.above_cutoff == is_positive
    has_band = calls is not None and calls.indeterminate is not None
    suffix = ", by the side of the cut-off" if has_band else ""
    _add_proportion(validation, "accuracy", correct, suffix)
    _add_proportion(validation, "sensitivity", correct[is_positive], f" {names[0]}{suffix}")
    _add_proportion(validation, "specificity", correct[~is_positive], f" {names[1]}{suffix}")
    if calls and has_band:
        outside_band = np.array(
            [r.call != calls.indeterminate_call for r in dataset.results], np.bool_
        )
        _add_proportion(
            validation, "accuracy outside the indeterminate band", correct[outside_band]
        )
    borderline = np.array([result.borderline for result in dataset.results], dtype=np.bool_)
    _add_proportion(validation, "accuracy of borderline calls", correct[borderline], suffix)
    if prevalence is not None and len(is_positive):
        values = classification.estimate_predictive_values(
            dataset.above_cutoff, is_positive, prevalence
        )
        for measure, value in zip(("PPV", "NPV"), values, strict=True):
            validation.add_statistic(
                "classes", measure, value, len(is_positive), f"at a prevalence of {prevalence:g}"
            )
