"""Signature formulas: each sample's score, its bounds, and the problems that prevent a call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import not_

import numpy as np

from assayproc.signatures.clinical import CellError, SampleSheetRow
from assayproc.signatures.cohort import Cohort
from assayproc.signatures.gene_values import ExpressionReader, GeneReadings
from assayproc.signatures.model import Correlation, Linear, Signature
from assayproc.signatures.population import compute_covariate_term
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.sample_state import describe_differences
from assayproc.signatures.scales import LOG2_LIMIT
from assayproc.stats.row_statistics import compute_percent_ranks, correlate_rows, sum_rows
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, Mask

# In SDs. Of TCGA's 515 adenocarcinomas, none comes near either on the MPI's nine genes.
MAX_TYPICAL_GENE_Z = 3.0
MAX_SINGLE_GENE_Z = 10.0
MIN_SIGNAL_LOG2 = 1.0  # log2, above the undetected genes
NO_SIGNAL = Reason("no_signal")
MIN_PANEL_FRACTION = 0.95  # of a quantile-normalized panel's genes


@dataclass
class ScoreComputation:
    """One sample's score. With undetected genes, the true score lies from `low` to `high`."""

    score: float = 0.0  # NaN: none
    low: float = 0.0
    high: float = 0.0
    used_genes: list[str] = field(default_factory=list)
    missing_genes: list[str] = field(default_factory=list)
    undetected_genes: list[str] = field(default_factory=list)
    detected: list[str] = field(default_factory=list)
    problems: list[Reason] = field(default_factory=list)  # each one prevents a call
    notes: list[str] = field(default_factory=list)

    def add_term(self, score: float, low: float, high: float) -> None:
        self.score, self.low, self.high = self.score + score, self.low + low, self.high + high

    def reject_score(self, problem: Reason) -> None:
        """Record `problem` and discard the score as well as the call."""
        self.score = math.nan
        self.problems.append(problem)


def compute_scores(
    signature: Signature,
    expression: ExpressionReader,
    rows: Sequence[SampleSheetRow],
    cohorts: Mapping[str, Cohort],
) -> list[ScoreComputation]:
    """Compute a signature's score for every sample.

    A correlation model is scored by `compute_gene_scores`. For a linear model:

        score = link(intercept + gene terms + covariate terms + sum(weight * index score))

    Parameters
    ----------
    signature
        The signature, with its indices loaded.
    expression
        The samples' expression.
    rows
        Each sample's sample sheet row, in matrix order.
    cohorts
        The reference's gene means and SDs, by signature name.

    Returns
    -------
    list
        One ScoreComputation per sample.
    """
    model = signature.model
    if model.genes:
        results = _score_genes(signature, expression, cohorts.get(signature.name))
    else:
        results = [ScoreComputation() for _ in rows]
    if isinstance(model, Correlation):
        return results
    for index in model.indices:
        index_results = compute_scores(index.loaded_signature, expression, rows, cohorts)
        for result, index_result in zip(results, index_results, strict=True):
            _add_index_term(result, index_result, index.weight)
    for result, row in zip(results, rows, strict=True):
        for covariate in model.covariates:
            try:
                term, note = compute_covariate_term(covariate, row)
            except CellError as error:
                result.reject_score(create_reason("sheet_value_unusable", detail=str(error)))
            else:
                result.add_term(term, term, term)
                result.notes += filter(None, [note])
        result.add_term(model.intercept, model.intercept, model.intercept)
        if model.link == "logistic":
            result.score, result.low, result.high = map(
                _apply_logistic, (result.score, result.low, result.high)
            )
    return results


def compute_gene_scores(
    model: Correlation | Linear, values: Floats, cohort: Cohort | None = None
) -> Floats:
    """Compute the gene part of each sample's score, without any validity check.

        linear:     sum(weight * (x - mean) / sd)
        weights:    r(x, weights)
        centroids:  (r(x, positive centroid) - r(x, negative centroid)) / 2

    x is log2 expression, or its within-sample rank in a percent-rank model, and r is
    Pearson's correlation over the measured genes.

    Parameters
    ----------
    model
        The model to apply.
    values
        Log2 expression, samples x `model.genes`. NaN marks an unmeasured gene.
    cohort
        Means and SDs that replace those of a linear model.

    Returns
    -------
    Floats
        One score per sample; NaN if too few genes were measured.
    """
    if isinstance(model, Linear):
        x = _standardize_values(model, values, cohort)
        # Without centering, an omitted gene would count as a gene with a level of 0.
        unusable = np.isnan(x).all(axis=1) if cohort or model.means else np.isnan(x).any(axis=1)
        return np.where(unusable, np.nan, sum_rows(x * list(model.weights.values())))
    first, *second = (correlate_rows(values, profile) for profile in model.profiles)
    # Two points always lie on a line.
    has_too_few_genes = (~np.isnan(values)).sum(axis=1) < min(3, len(model.genes))
    return np.where(has_too_few_genes, np.nan, (first - second[0]) / 2 if second else first)


def _standardize_values(model: Linear, values: Floats, cohort: Cohort | None) -> Floats:
    statistics = cohort or model
    means = np.array(
        [statistics.means.get(gene, math.nan if cohort else 0.0) for gene in model.genes]
    )
    sds = np.array([statistics.sds.get(gene, 1.0) for gene in model.genes])
    x = compute_percent_ranks(values) if model.transform == "percent-rank" else values
    return np.asarray((x - means) / sds)


def _apply_logistic(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x > 0 else math.exp(x) / (1 + math.exp(x))


def _add_index_term(
    result: ScoreComputation, index_result: ScoreComputation, weight: float
) -> None:
    limits = (
        sorted((weight * index_result.low, weight * index_result.high)) if weight else (0.0, 0.0)
    )
    result.add_term(weight * index_result.score, *limits)
    result.used_genes += index_result.used_genes
    result.missing_genes += index_result.missing_genes
    result.undetected_genes += index_result.undetected_genes
    result.detected += index_result.detected
    result.problems += index_result.problems
    result.notes += index_result.notes


def _score_genes(
    signature: Signature, expression: ExpressionReader, cohort: Cohort | None
) -> list[ScoreComputation]:
    """Score a signature's genes, excluding its indices, and record the data problems."""
    model, readings = signature.model, expression.read_signature(signature)
    measured = ~np.isnan(readings.values)
    results = [
        ScoreComputation(
            used_genes=list(compress(model.genes, measured_row)),
            missing_genes=list(compress(model.genes, map(not_, measured_row))),
            undetected_genes=list(compress(model.genes, undetected_row)),
            detected=list(compress(model.genes, detected)),
            problems=list(readings.reasons),
            notes=list(readings.notes),
        )
        for measured_row, undetected_row, detected in zip(
            measured.tolist(), readings.undetected.tolist(), readings.detected.tolist(), strict=True
        )
    ]
    too_large_counts = (readings.values > LOG2_LIMIT).sum(axis=1)
    mismatches = expression.get_scale_mismatches(signature)
    for result, mismatch, too_large_count in zip(
        results, mismatches, too_large_counts, strict=True
    ):
        if mismatch or too_large_count:
            result.reject_score(mismatch or Reason("looks_linear"))
    if isinstance(model, Correlation):
        _score_correlation(model, signature, readings, results)
    elif signature.needs_reference and cohort is None:
        for result in results:
            result.reject_score(create_reason("needs_reference", signature=signature.name))
    else:
        # A trained model with frozen scaling was fitted on background counts, so they stay values.
        # For a published one, or a reference's z-scores, they are upper limits.
        has_limits = signature.needs_reference or signature.origin != "trained"
        bounded = readings.undetected if has_limits else readings.bound_only
        _score_linear(
            model, readings, bounded, cohort if signature.needs_reference else None, results
        )
    _check_gene_coverage(signature, expression, results)
    for result in compress(results, readings.has_no_signal):
        result.problems.append(NO_SIGNAL)
    _check_detection(signature, results)
    _check_normalization(signature, expression, results)
    return results


def _score_correlation(
    model: Correlation,
    signature: Signature,
    readings: GeneReadings,
    results: Sequence[ScoreComputation],
) -> None:
    """Add each sample's correlation score to `results`, with the problems that prevent a call."""
    profiles = np.array(model.profiles)
    scores = compute_gene_scores(model, readings.values)
    # A call needs measured marker genes of both classes.
    class_contrast = profiles[0] - (profiles[1] if model.centroids else profiles[0].mean())
    measured = ~np.isnan(readings.values)
    one_sided = np.logical_or.reduce(
        [
            measured[:, class_genes].sum(axis=1) < min(2, class_genes.sum())
            for class_genes in (class_contrast > 0, class_contrast < 0)
        ]
    )
    # A correlation is scale-free: one gene just above background could give a strong score.
    background = np.where(readings.undetected, readings.bounds, -np.inf).max(axis=1)
    if signature.origin != "trained":
        # A matrix has no limits of detection, but the catalog's genes differ far more than this.
        background = np.fmax(background, np.fmin.reduce(readings.values, axis=1))
    faint = np.fmax.reduce(readings.values, axis=1) < background + MIN_SIGNAL_LOG2
    checks = zip(results, scores.tolist(), one_sided, faint, strict=True)
    for result, score, is_one_sided, is_faint in checks:
        result.add_term(score, score, score)
        if len(result.used_genes) < min(3, len(model.genes)):
            continue  # no score; _check_gene_coverage gives the reason
        if is_faint:
            result.problems.append(NO_SIGNAL)
        elif math.isnan(score):
            result.problems.append(Reason("constant_values"))
        elif is_one_sided and len(result.used_genes) >= signature.required_gene_count:
            result.problems.append(Reason("class_markers_missing"))


def _score_linear(
    model: Linear,
    readings: GeneReadings,
    bounded: Mask,
    cohort: Cohort | None,
    results: Sequence[ScoreComputation],
) -> None:
    weights = np.array(list(model.weights.values()))
    scores, x = (
        compute_gene_scores(model, readings.values, cohort),
        _standardize_values(model, readings.values, cohort),
    )
    bounded = bounded & (model.transform != "percent-rank")
    at_bound = np.where(bounded, _standardize_values(model, readings.bounds, cohort), x) * weights
    low = sum_rows(np.where(bounded & (weights > 0), -np.inf, at_bound))
    high = sum_rows(np.where(bounded & (weights < 0), np.inf, at_bound))
    for result, *score_and_limits in zip(
        results, scores.tolist(), low.tolist(), high.tolist(), strict=True
    ):
        result.add_term(*score_and_limits)
    if unfitted := [gene for gene in model.genes if cohort and gene not in cohort.means]:
        for result in results:
            if set(unfitted) & set(result.used_genes):
                result.problems.append(
                    create_reason("reference_lacks_gene", genes=format_truncated_list(unfitted))
                )
    if model.transform == "z-score":
        _check_z_score_range(model.genes, np.where(readings.undetected, np.nan, np.abs(x)), results)


def _check_z_score_range(
    genes: Sequence[str], absolute_z: Floats, results: Sequence[ScoreComputation]
) -> None:
    """Record a problem for each sample whose genes lie implausibly far from the frozen means."""
    measured_counts = (~np.isnan(absolute_z)).sum(axis=1)
    mostly_outlying = (absolute_z > MAX_TYPICAL_GENE_Z).sum(axis=1) * 2 > measured_counts
    for result, row, is_shifted in zip(results, absolute_z, mostly_outlying, strict=True):
        limit = MAX_TYPICAL_GENE_Z if is_shifted else MAX_SINGLE_GENE_Z
        if outlying_genes := list(compress(genes, row > limit)):
            result.problems.append(
                create_reason(
                    "outside_model_range", genes=format_truncated_list(outlying_genes), limit=limit
                )
            )


def _check_gene_coverage(
    signature: Signature, expression: ExpressionReader, results: Sequence[ScoreComputation]
) -> None:
    """Record a problem for a wrong platform or species, or too few measured genes."""
    model, platform = signature.model, expression.matrix.platform
    matrix_reasons = []
    if signature.platform and platform and platform != signature.platform:
        matrix_reasons.append(
            create_reason(
                "other_platform",
                signature=signature.name,
                expected=signature.platform,
                actual=platform,
            )
        )
    if mouse_genes := expression.index.find_mouse_genes(model.genes):
        matrix_reasons.append(
            create_reason("mouse_panel", genes=format_truncated_list(mouse_genes, 2))
        )
    has_blocked_genes = any(state.blocked_genes for state in expression.states)
    matches = expression.index.find_columns(model.genes) if has_blocked_genes else ()
    names = [expression.matrix.genes[column] for columns in matches for column in columns]
    for result, state in zip(results, expression.states, strict=True):
        result.problems += matrix_reasons
        blocked = [state.blocked_genes[name] for name in names if name in state.blocked_genes]
        if len(result.used_genes) < signature.required_gene_count or (
            result.missing_genes and math.isnan(result.score) and not result.problems
        ):
            too_few = create_reason(
                "too_few_measured",
                count=len(result.used_genes),
                total=len(model.genes),
                minimum=max(signature.required_gene_count, len(result.used_genes) + 1),
                genes=format_truncated_list(result.missing_genes, 9),
            )
            result.problems += [*blocked, too_few]
        else:
            result.notes += [f"left out of the score: {reason.text}" for reason in blocked]
    if isinstance(model, Linear) and model.quantiles:
        panel = expression.read_genes(model.quantiles.genes, signature).values
        for result, count in zip(results, (~np.isnan(panel)).sum(axis=1).tolist(), strict=True):
            if count < MIN_PANEL_FRACTION * panel.shape[1]:
                result.problems.append(
                    create_reason("panel_incomplete", count=count, total=panel.shape[1])
                )


def _check_detection(signature: Signature, results: Sequence[ScoreComputation]) -> None:
    minimum, total = signature.min_detected_count, len(signature.model.genes)
    for result in results:
        count = len(result.detected)
        # With too few measured genes, _check_gene_coverage has given the reason.
        if count < minimum and len(result.used_genes) >= signature.required_gene_count:
            result.problems.append(
                create_reason("too_few_detected", count=count, total=total, minimum=minimum)
            )


def _check_normalization(
    signature: Signature, expression: ExpressionReader, results: Sequence[ScoreComputation]
) -> None:
    if not signature.normalization:
        return
    for result, state in zip(results, expression.states, strict=True):
        actual = state.normalization or signature.normalization
        if differences := "; ".join(describe_differences(signature.normalization, actual)):
            result.problems.append(
                create_reason(
                    "other_normalization", signature=signature.name, differences=differences
                )
            )
