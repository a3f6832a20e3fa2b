"""Compare two signatures on the samples that both scored."""

import numpy as np

from assayproc.stats import classification
from assayproc.stats.absolute_risk import predict_cox_risks
from assayproc.stats.classification import Estimate, estimate_auc
from assayproc.stats.cox import compute_likelihood_ratio, fit_cox
from assayproc.stats.horizon import HorizonOutcome
from assayproc.stats.survival import compute_proportional_hazards_p
from assayproc.validation.dataset import ValidationSet
from assayproc.validation.model import SignatureValidation
from assayproc.validation.survival import SurvivalSet, add_hazard_ratio
from parsers.core.model import Floats, Mask

RESAMPLE_COUNT = 200
MIN_RECLASSIFICATION_DEATHS = 10
_MIN_USABLE_RESAMPLES = 0.9 * RESAMPLE_COUNT


def compare_classifiers(
    first: SignatureValidation,
    second: SignatureValidation,
    datasets: tuple[ValidationSet, ValidationSet],
) -> None:
    """Add DeLong's and McNemar's tests to `first`, on the samples that both signatures scored.

    Nothing is added unless both were validated against the same labels.
    """
    if not (first.classes and second.classes):
        return
    second_labels = dict(zip(second.classes.samples, second.classes.is_positive, strict=True))
    first_labels = zip(first.classes.samples, first.classes.is_positive, strict=True)
    shared = {
        sample: is_positive for sample, is_positive in first_labels if sample in second_labels
    }
    same_column = first.classes.column == second.classes.column
    if not (
        same_column and shared and all(second_labels[sample] == shared[sample] for sample in shared)
    ):
        return
    is_positive, name = np.array(list(shared.values())), second.signature.name
    first_set, second_set = (dataset.select_named_samples(shared) for dataset in datasets)
    if is_positive.any() and not is_positive.all():
        auc_difference = Estimate(
            estimate_auc(first_set.scores, is_positive).value
            - estimate_auc(second_set.scores, is_positive).value
        )
        p = classification.compute_delong_p(first_set.scores, second_set.scores, is_positive)
        first.add_statistic(
            "comparison",
            f"AUC less that of {name}",
            auc_difference,
            len(is_positive),
            "DeLong's test",
            p,
        )
    if (called := first_set.has_call & second_set.has_call).any():
        first_correct, second_correct = (
            (dataset.above_cutoff == is_positive)[called] for dataset in (first_set, second_set)
        )
        first.add_statistic(
            "comparison",
            f"accuracy less that of {name}",
            Estimate(first_correct.mean() - second_correct.mean()),
            len(first_correct),
            f"McNemar's exact test: {(first_correct & ~second_correct).sum()} right by this one "
            f"alone, {(second_correct & ~first_correct).sum()} by the other",
            classification.compute_mcnemar_p(first_correct, second_correct),
        )


def compare_survival(
    validation: SignatureValidation, first: SurvivalSet, second: SurvivalSet
) -> None:
    """Add the AUC differences, and a Cox model of both scores with what each adds to the other."""
    patients, others = (
        current.select_patients(
            np.array([sample in counterpart.dataset.rows for sample in current.dataset.rows])
        )
        for current, counterpart in ((first, second), (second, first))
    )
    if not patients.event.any():
        return
    scores = np.column_stack([patients.dataset.scores, others.dataset.scores])
    names = first.dataset.signature.name, second.dataset.signature.name
    for horizon, outcome in patients.horizon_outcomes.items():
        difference, p = outcome.compare_aucs(*scores.T)
        measure = f"AUC at {horizon:g} less that of {names[1]}"
        validation.add_statistic(
            "comparison", measure, difference, len(scores), "weighted for censoring", p
        )
    if not fit_cox(patients.time, patients.event, scores).is_finite:
        validation.notes.append(
            f"Comparison: {names[0]} and {names[1]} give no finite Cox model together."
        )
        return
    scores /= scores.std(axis=0, ddof=1)
    _add_joint_model(validation, patients, scores, names)
    if not validation.subgroup:
        _add_reclassification(validation, patients, scores, names)


def _add_joint_model(
    validation: SignatureValidation, patients: SurvivalSet, scores: Floats, names: tuple[str, str]
) -> None:
    time, event, n = patients.time, patients.event, len(scores)
    joint = fit_cox(time, event, scores)
    hazards_p = compute_proportional_hazards_p(time, event, scores, joint)
    for added, base in (0, 1), (1, 0):
        term = f"{names[added]} beside {names[base]}"
        measure = f"hazard ratio per SD of {term}"
        add_hazard_ratio(validation, "comparison", measure, patients, scores[:, [base, added]])
        chi_square, p = compute_likelihood_ratio(joint, fit_cox(time, event, scores[:, base]))
        measure = f"likelihood-ratio test of {term}"
        validation.add_statistic("comparison", measure, Estimate(chi_square), n, "chi-square", p)
        measure = f"proportional-hazards test of {term}"
        validation.add_statistic("comparison", measure, None, n, "", hazards_p[added])


def _add_reclassification(
    validation: SignatureValidation, patients: SurvivalSet, scores: Floats, names: tuple[str, str]
) -> None:
    """Add the NRI and IDI, with percentile intervals from a bootstrap that refits the models."""
    time, event, n = patients.time, patients.event, len(scores)
    horizons = np.array(
        [
            horizon
            for horizon, outcome in patients.horizon_outcomes.items()
            if outcome.is_case.sum() >= MIN_RECLASSIFICATION_DEATHS
        ]
    )
    if not len(horizons):
        validation.notes.append(
            f"Comparison: no NRI or IDI with {names[1]}, as no --horizon has "
            f"{MIN_RECLASSIFICATION_DEATHS} deaths before it and a survivor after it."
        )
        return
    values = _compute_reclassification(time, event, scores, horizons)
    rng = np.random.default_rng(0)
    resamples = (rng.integers(n, size=n) for _ in range(RESAMPLE_COUNT))
    resampled = np.array(
        [_compute_reclassification(time[i], event[i], scores[i], horizons) for i in resamples]
    )
    for added, row, statistic in np.ndindex(values.shape):
        draws = resampled[:, added, row, statistic]
        draws = draws[np.isfinite(draws)]
        interval = np.quantile(draws, [0.025, 0.975]) if len(draws) >= _MIN_USABLE_RESAMPLES else ()
        validation.add_statistic(
            "comparison",
            f"{('NRI', 'IDI')[statistic]} at {horizons[row]:g} of {names[added]} "
            f"beside {names[1 - added]}",
            Estimate(float(values[added, row, statistic]), *interval),
            n,
            f"{len(draws)} bootstrap resamples" if len(interval) else "",
        )


def _compute_reclassification(
    time: Floats, event: Mask, scores: Floats, horizons: Floats
) -> Floats:
    """Return NRI and IDI of the joint model over each single one, as added score x horizon x 2."""
    values, risks = np.full((2, len(horizons), 2), np.nan), []
    for terms in scores, scores[:, [1]], scores[:, [0]]:
        fit = fit_cox(time, event, terms)
        if not fit.is_finite:
            return values
        risks.append(predict_cox_risks(time, event, terms @ fit.coefficients, horizons))
    joint, *singles = risks
    for row, horizon in enumerate(horizons):
        if (outcome := HorizonOutcome(time, event, horizon)).has_both_outcomes:
            values[:, row] = [
                outcome.compute_reclassification(single[row], joint[row]) for single in singles
            ]
    return values
