"""Fit each signature's cohort statistics on the patients of its intended population."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from assayproc.signatures.catalog import is_covered, load_catalog
from assayproc.signatures.clinical import SampleSheetRow, get_patient_key, is_control
from assayproc.signatures.cohort import Cohort
from assayproc.signatures.formulas import NO_SIGNAL, compute_scores
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.model import Signature
from assayproc.signatures.population import describe_missing_value, list_population_violations
from assayproc.stats.row_statistics import average_rows
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, Mask, Matrix

MIN_PATIENTS = 50
MIN_DETECTED = 10  # patients, for one gene's mean and SD


class _CohortFitError(Exception):
    """A cohort cannot be fitted for a signature. The message gives the reason."""


def average_patient_samples(matrix: Matrix, annotations: Mapping[str, SampleSheetRow]) -> Floats:
    """Return one row per patient, the mean of that patient's samples. Exclude controls."""
    rows = [annotations.get(sample, {}) for sample in matrix.samples]
    return _average_by_patient(
        matrix.values, _group_samples_by_patient(matrix.samples, rows, [True] * len(rows))
    )


def fit_cohorts(
    matrix: Matrix,
    signatures: Iterable[Signature],
    annotations: Mapping[str, SampleSheetRow],
    gene_map: Mapping[str, str] = {},
    *,
    with_catalog: bool = True,
) -> tuple[tuple[Cohort, ...], list[str]]:
    """Fit a cohort for `signatures` and each covered catalog signature. Also return notes."""
    expression = ExpressionReader(matrix, gene_map)
    rows = [annotations.get(sample, {}) for sample in matrix.samples]
    catalog = load_catalog() if with_catalog else ()
    covered = [signature for signature in catalog if is_covered(expression.index, signature)]
    signatures_by_name = {
        part.name: part for composite in (*covered, *signatures) for part in composite.parts
    }
    cohorts, notes = [], []
    for signature in signatures_by_name.values():
        if signature.model.genes:
            try:
                cohort, fit_notes = _fit_cohort(signature, expression, rows)
            except _CohortFitError as error:
                notes.append(f"No means and SDs for {signature.name}: {error}.")
            else:
                cohorts.append(cohort)
                notes += [f"{signature.name}: {fit_note}." for fit_note in fit_notes]
    return tuple(cohorts), notes


def _group_samples_by_patient(
    samples: Sequence[str], rows: Sequence[SampleSheetRow], included: Iterable[bool]
) -> list[list[int]]:
    """Return each patient's row indices, sorted by sample name so that file order has no effect."""
    patients = defaultdict(list)
    for i in sorted(compress(range(len(samples)), included), key=samples.__getitem__):
        if not is_control(rows[i]):
            patients[get_patient_key(samples[i], rows[i])].append(i)
    return list(patients.values())


def _average_by_patient(values: Floats, patients: Sequence[Sequence[int]]) -> Floats:
    means = np.ascontiguousarray(values[[samples[0] for samples in patients]])
    for row, samples in zip(means, patients, strict=True):
        if len(samples) > 1:
            row[:] = average_rows(values[samples].T)
    return means


def _fit_cohort(
    signature: Signature, expression: ExpressionReader, rows: Sequence[SampleSheetRow]
) -> tuple[Cohort, list[str]]:
    """Fit the gene statistics and score distribution of one signature. Return them with notes."""
    genes, readings = signature.model.genes, expression.read_signature(signature)
    has_signal = ~(readings.has_no_signal | np.isnan(readings.values).all(axis=1))
    if np.isnan(readings.values).all():
        raise _CohortFitError("none of its genes was measured")
    reasons = [
        mismatch.text
        if mismatch
        else "; ".join(list_population_violations(signature.population, row)) or no_signal_text
        for row, mismatch, no_signal_text in zip(
            rows,
            expression.get_scale_mismatches(signature),
            np.where(has_signal, "", NO_SIGNAL.text).tolist(),
            strict=True,
        )
    ]
    patients = _group_samples_by_patient(
        expression.matrix.samples, rows, [not reason for reason in reasons]
    )
    notes = []
    if exclusion_reasons := list(filter(None, reasons)):
        notes.append(
            f"{len(exclusion_reasons)} samples were left out "
            f"({format_truncated_list(dict.fromkeys(exclusion_reasons), 3)})"
        )
    if len(patients) < MIN_PATIENTS:
        raise _CohortFitError(
            "; ".join([f"it needs {MIN_PATIENTS} patients, and there are {len(patients)}", *notes])
        )
    untyped_count = sum(
        bool(describe_missing_value(rows[samples[0]], "histology")) for samples in patients
    )
    if signature.population.histology and signature.needs_reference and untyped_count:
        assumed = signature.population.description or " or ".join(signature.population.histology)
        notes.append(
            f"{untyped_count} patients have no histology in the sample sheet, and were taken to "
            f"have {assumed}"
        )

    values = _average_by_patient(
        np.where(readings.undetected, readings.bounds, readings.values), patients
    )
    undetected_flags = np.where(np.isnan(readings.values), np.nan, readings.undetected)
    censored = _average_by_patient(undetected_flags, patients) == 1
    fits = {
        gene: _fit_censored_normal(values[:, i], censored[:, i]) for i, gene in enumerate(genes)
    }
    fitted = {gene: fit for gene, fit in fits.items() if fit}
    if not fitted:
        raise _CohortFitError("each of its genes is constant, or was measured in too few patients")
    if unfitted := [gene for gene in genes if gene not in fitted]:
        notes.append(
            f"no mean for {format_truncated_list(unfitted)}: absent, constant or too seldom "
            f"detected"
        )
    cohort = Cohort(
        signature=signature.name,
        population=signature.population.description,
        n=len(patients),
        means={gene: mean for gene, (mean, _) in fitted.items()},
        sds={gene: sd for gene, (_, sd) in fitted.items()},
        undetected={g: n for g, n in zip(genes, censored.sum(axis=0).tolist(), strict=True) if n},
    )
    results = compute_scores(signature, expression, rows, {signature.name: cohort})
    scores = _average_by_patient(np.array([[result.score] for result in results]), patients)
    if len(scores := scores[~np.isnan(scores)]) >= MIN_PATIENTS:
        cohort = replace(
            cohort,
            score_mean=float(scores.mean()),
            score_sd=float(scores.std(ddof=1)),
            score_quantiles=tuple(np.quantile(scores, np.linspace(0, 1, 21)).tolist()),
        )
    return cohort, notes


def _fit_censored_normal(values: Floats, censored: Mask) -> tuple[float, float] | None:
    """Estimate one gene's mean and SD from values of which some are only upper bounds.

    With censored values this is the maximum-likelihood fit of a left-censored normal, by
    expectation-maximization; treating bounds as values would raise the mean and shrink the
    SD. Without any, it is the sample mean and SD (n - 1).

    Parameters
    ----------
    values
        Log2 expression per patient: the bound where censored, NaN where unmeasured.
    censored
        True where the value is an upper bound.

    Returns
    -------
    tuple or None
        Mean and SD in log2. None for a constant gene, or with too few patients or detections.
    """
    observed, bounds = values[~np.isnan(values) & ~censored], values[censored]
    n = len(observed) + len(bounds)
    if n < MIN_PATIENTS or len(observed) < MIN_DETECTED or np.ptp(observed) < 1e-9:
        return None
    mean, sd = float(observed.mean()), float(observed.std(ddof=1))
    for _ in range(2000 if len(bounds) else 0):  # expectation-maximization
        z = np.maximum((bounds - mean) / sd, -30)
        lower_tail = np.array([math.erfc(-limit / math.sqrt(2)) / 2 for limit in z.tolist()])
        inverse_mills = np.exp(-z * z / 2) / math.sqrt(2 * math.pi) / lower_tail
        expected = np.concatenate([observed, mean - sd * inverse_mills])
        censored_variance = sd**2 * (1 - z * inverse_mills - inverse_mills**2).sum() / n
        previous = mean, sd
        mean, sd = float(expected.mean()), math.sqrt(expected.var() + censored_variance)
        if math.dist(previous, (mean, sd)) < 1e-9:
            break
    return mean, sd
