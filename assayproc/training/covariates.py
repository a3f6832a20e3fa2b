"""Encode clinical columns as Cox model terms, and fit the clinical index of Gentles 2015."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from assayproc.signatures.clinical import parse_row_value, parse_yes_no, to_clinical_number
from assayproc.signatures.model import Covariate, Linear
from assayproc.stats.cox import fit_cox
from assayproc.training.dataset import FitResult, TrainingSet, compute_percentile_cutoff
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats

_MAX_LEVELS = 12
_MIN_PATIENTS_PER_LEVEL = 5


@dataclass(frozen=True)
class _CovariateColumn:
    name: str
    numeric_values: Floats | None  # None: a column of levels
    labels: tuple[str, ...] = ()  # each patient's level

    @property
    def levels(self) -> list[str]:
        """The sorted levels. The first is the reference level."""
        return sorted(set(self.labels))

    @property
    def terms(self) -> Floats:
        if self.numeric_values is not None:
            return self.numeric_values[:, None]
        return np.asarray(np.array(self.labels)[:, None] == self.levels, dtype=np.float64)[:, 1:]


def build_design_matrix(dataset: TrainingSet) -> Floats:
    """Return one column per numeric covariate, and one per non-reference level of the others."""
    columns = (_parse_covariate(dataset, name).terms for name in dataset.covariates)
    return np.hstack([np.empty((len(dataset.rows), 0)), *columns])


def fit_clinical_index(dataset: TrainingSet) -> FitResult:
    """Fit a Cox model of the covariates, with the cut-off at the median score.

    The weights are log hazard ratios. A level with too few patients or no deaths gets no
    term.
    """
    usable, dropped = np.ones(len(dataset.rows), dtype=np.bool_), []
    for column in (_parse_covariate(dataset, name) for name in dataset.covariates):
        for level in column.levels:
            members = np.array(column.labels) == level
            if members.sum() < _MIN_PATIENTS_PER_LEVEL or not dataset.outcome[members].any():
                usable &= ~members
                dropped.append(f"{column.name} {level}")
    dataset = dataset.select_samples(usable)
    columns = [_parse_covariate(dataset, name) for name in dataset.covariates]
    terms = build_design_matrix(dataset)
    cox = fit_cox(dataset.months, dataset.outcome, terms)
    if cox.unbounded.any() or np.isnan(cox.coefficients).all():
        raise InputError(
            f"{format_truncated_list(dataset.covariates) or 'no clinical column'} gives no "
            f"finite Cox model",
            "Name other columns with --covariates, or train on more patients",
        )
    coefficients = np.nan_to_num(cox.coefficients)  # a term that repeats others adds nothing
    weights = iter(coefficients.tolist())
    covariates = tuple(
        Covariate(column=column.name, weight=next(weights))
        if column.numeric_values is not None
        else Covariate(
            column=column.name,
            levels={
                level: next(weights) if level_index else 0.0
                for level_index, level in enumerate(column.levels)
            },
        )
        for column in columns
    )
    note = (
        f"Too few patients or deaths had {format_truncated_list(dropped)}: such a patient "
        f"gets no score."
    )
    return FitResult(
        model=Linear(covariates=covariates),
        cutoff=compute_percentile_cutoff(terms @ coefficients),
        notes=(note,) if dropped else (),
    )


def _parse_covariate(dataset: TrainingSet, name: str) -> _CovariateColumn:
    cells = [parse_row_value(row, name) for row in dataset.rows]
    numbers = list(map(to_clinical_number, cells))
    if None not in numbers:
        return _CovariateColumn(name, np.array(numbers, dtype=np.float64))
    labels = [str(cell) for cell in cells]
    if name == "stage":
        labels = _group_stages(labels)
    elif all(parse_yes_no(label) is not None for label in labels):
        labels = ["yes" if parse_yes_no(label) else "no" for label in labels]
    elif name != "histology":
        labels = [label.casefold() for label in labels]
    if len(set(labels)) > _MAX_LEVELS:
        text_values = {
            str(cell)
            for cell, numeric_value in zip(cells, numbers, strict=True)
            if numeric_value is None
        }
        raise InputError(
            f"column {name} has text ({format_truncated_list(sorted(text_values), 3)}) and "
            f"{len(set(labels))} different "
            f"values; a covariate is all numbers, or has at most {_MAX_LEVELS} levels",
            "Correct those cells, or name other columns with --covariates",
        )
    return _CovariateColumn(name, None, tuple(labels))


def _group_stages(stages: list[str]) -> list[str]:
    """Pool substages. IA and IB stay separate if no stage I lacks a letter and each is frequent."""
    lettered = [re.sub(r"\d", "", stage) for stage in stages]
    pooled = {
        stage.rstrip("ABC")
        for stage, count in Counter(lettered).items()
        if stage[-1] in "IV" or count < 3 * _MIN_PATIENTS_PER_LEVEL
    }
    return [stage.rstrip("ABC") if stage.rstrip("ABC") in pooled else stage for stage in lettered]
