"""Relate scores to pathology: tumor grade, and the marker genes of discordant cases."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
lazy from scipy.stats import kendalltau, mannwhitneyu

from assayproc.signatures.clinical import parse_clinical_number
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.stats.classification import Estimate
from assayproc.validation.dataset import ValidationSet, describe_exclusions
from assayproc.validation.model import (
    DiscordantCase,
    GradeScores,
    SignatureValidation,
    to_finite_or_none,
)
from assayproc.validation.outcomes import parse_column_values
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.model import Floats
from parsers.tabular.cells import normalize_header

# Hamaneh and Yu 2022: two squamous markers, then two of adenocarcinoma.
HISTOLOGY_MARKERS = ("KRT5", "TP63", "NKX2-1", "NAPSA")
_GRADE_NAMES = ("well", "moderate", "poor", "undifferentiated")
_GRADE_WORDS = {"well": 1, "moderate": 2, "moderately": 2, "poor": 3, "poorly": 3, "un": 4}
_ROMAN_GRADES = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_MIN_GRADED_SAMPLES = 5


def add_grade_statistics(
    validation: SignatureValidation, dataset: ValidationSet, grade_column: str
) -> None:
    """Add Kendall's tau-b of score against grade, within each true class if there are classes.

    An invalid cell raises InputError if `grade_column` is given, and else skips the analysis.
    """
    if not dataset.has_column(column := grade_column or "grade"):
        return
    class_names = {}
    if classes := validation.classes:
        names = (classes.positive if flag else classes.negative for flag in classes.is_positive)
        class_names = dict(zip(classes.samples, names, strict=True))
        dataset = dataset.select_named_samples(class_names)
    try:
        grades, is_named = _parse_grades(dataset, column)
    except InputError as error:
        if grade_column:
            raise
        validation.notes.append(f"Grade: not analysed, as {error.problem}. {error.fix}.")
        return
    included = dataset.select_first_per_patient(grades * 0)
    validation.notes += describe_exclusions("Grade", grades, included, column)
    dataset = dataset.select_samples(included)
    values, level_indices = np.unique(grades[included], return_inverse=True)
    levels = [_GRADE_NAMES[int(value) - 1] if is_named else f"{value:g}" for value in values]
    if len(levels) < 2:
        validation.notes.append(f"Grade: not analysed, as {column} has under two different values.")
        return
    scores, groups = dataset.scores, [class_names.get(sample, "") for sample in dataset.rows]
    validation.grades = GradeScores(
        levels=tuple(levels),
        samples=tuple(dataset.rows),
        level_indices=tuple(level_indices.tolist()),
        scores=tuple(scores.tolist()),
        classes=tuple(groups),
    )
    for group in sorted(set(groups)):
        members = np.array(groups) == group
        x, y = level_indices[members], scores[members]
        if len(x) >= _MIN_GRADED_SAMPLES and np.ptp(x) and np.ptp(y):
            tau, p = kendalltau(x, y, method="asymptotic")
            measure = f"Kendall's tau with {column}" + (f", {group}" if group else "")
            detail = f"above 0: the score rises from {levels[0]} to {levels[-1]}"
            validation.add_statistic("grade", measure, Estimate(tau), len(x), detail, p)


def _parse_grades(dataset: ValidationSet, column: str) -> tuple[Floats, bool]:
    """Return each sample's grade (NaN if blank or GX), and whether the cells are words."""
    grades, kinds = np.full(len(dataset.rows), np.nan), set()
    cells = zip(dataset.rows, parse_column_values(dataset.rows, column), strict=True)
    for index, (sample, cell) in enumerate(cells):
        text = re.sub(r"^g(?:rade)?\s*", "", str(cell).casefold())
        if cell is None or text == "x":
            continue
        word = None if "?" in text else normalize_header(text).removesuffix("differentiated")
        grade = _GRADE_WORDS.get(word or "", _ROMAN_GRADES.get(text, parse_clinical_number(text)))
        if grade is None:
            raise InputError(
                f"{column} {quote_cell(str(cell))} of {sample} is not understood",
                "Write numbers (2, G2 or II), or well, moderate, poor and undifferentiated",
            )
        grades[index] = grade
        kinds.add(word in _GRADE_WORDS)
    if len(kinds) > 1:
        # Some scales count from well differentiated, and others from poorly differentiated.
        raise InputError(f"{column} mixes numbers and words", "Write every grade in one way")
    return grades, kinds == {True}


def require_markers(markers: Sequence[str], expression: ExpressionReader | None) -> None:
    """Raise InputError unless the matrix has every gene of `markers`."""
    measured = _list_measured_genes(markers, expression)
    if absent := [gene for gene in markers if gene not in measured]:
        raise InputError(f"the matrix has no {format_truncated_list(absent)}", "Correct --markers")


def _list_measured_genes(genes: Sequence[str], expression: ExpressionReader | None) -> list[str]:
    return list(compress(genes, expression.index.find_columns(genes))) if expression else []


def add_discordant_cases(
    validation: SignatureValidation,
    dataset: ValidationSet,
    expression: ExpressionReader | None,
    markers: Sequence[str],
) -> None:
    """List the wrongly called samples, and test their markers against the rest of their class."""
    signature, classes = validation.signature, validation.classes
    if not (classes and signature.calls):
        return
    dataset = dataset.select_named_samples(set(classes.samples))
    is_positive = np.array(classes.is_positive)[dataset.has_call]
    dataset = dataset.select_samples(dataset.has_call)
    is_discordant = dataset.above_cutoff != is_positive
    is_lung_histology = {signature.calls.positive, signature.calls.negative} == {"LUAD", "LUSC"}
    genes = _list_measured_genes(
        markers or (HISTOLOGY_MARKERS if is_lung_histology else ()), expression
    )
    values = np.empty((len(is_positive), 0))
    if genes and expression:
        row_indices = {sample: index for index, sample in enumerate(expression.matrix.samples)}
        values = expression.read_genes(genes, signature).values
        values = values[[row_indices[sample] for sample in dataset.rows]]
    for label, members in (classes.positive, is_positive), (classes.negative, ~is_positive):
        validation.discordant += [
            DiscordantCase(
                score=dataset.results[row],
                label=label,
                markers=dict(zip(genes, map(to_finite_or_none, values[row]), strict=True)),
            )
            for row in np.flatnonzero(members & is_discordant).tolist()
        ]
        for gene, levels in zip(genes, values.T, strict=True):
            measured = members & np.isfinite(levels)
            discordant, others = levels[measured & is_discordant], levels[measured & ~is_discordant]
            if not (len(discordant) and len(others)):
                continue
            medians = float(np.median(discordant)), float(np.median(others))
            validation.add_statistic(
                "markers",
                f"{gene} in discordant {label} less the other {label}",
                Estimate(medians[0] - medians[1]),
                int(measured.sum()),
                f"median log2 {medians[0]:.2f} in {len(discordant)}, {medians[1]:.2f} in "
                f"{len(others)}; Wilcoxon's test"
                + ("; the gene is in the signature" if gene in signature.genes else ""),
                mannwhitneyu(discordant, others, method="asymptotic").pvalue,
            )
