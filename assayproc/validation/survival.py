"""Validate scores against follow-up: prognosis, and interaction with treatment.

Only patients with follow-up above 0 count. In a subgroup, "per SD" uses the subgroup's own SD.
"""

import math
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from assayproc.signatures.clinical import to_clinical_number
from assayproc.stats.classification import Estimate
from assayproc.stats.cox import fit_cox
from assayproc.stats.horizon import HorizonOutcome
from assayproc.stats.survival import (
    compute_log_rank_p,
    compute_proportional_hazards_p,
    estimate_c_index,
    estimate_kaplan_meier,
)
from assayproc.validation.dataset import ValidationOptions, ValidationSet, describe_exclusions
from assayproc.validation.model import SignatureValidation, SurvivalPlot, to_finite_or_none
from assayproc.validation.outcomes import (
    normalize_level,
    parse_binary_column,
    parse_column_values,
    parse_follow_up,
)
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask
from parsers.tabular.cells import to_snake_case

DEFAULT_HORIZON_MONTHS = (12.0, 24.0, 36.0, 60.0)
MAX_LEVELS = 20  # of a column that is adjusted for


@dataclass(frozen=True)
class SurvivalSet:
    """One sample per patient with follow-up, the horizons and the columns to adjust for."""

    dataset: ValidationSet
    time_column: str
    time: Floats
    event: Mask
    horizons: tuple[float, ...]
    adjust: tuple[str, ...]

    @cached_property
    def horizon_outcomes(self) -> dict[float, HorizonOutcome]:
        """The outcome at each horizon by which some patients died and some were seen alive."""
        outcomes = {t: HorizonOutcome(self.time, self.event, t) for t in self.horizons}
        return {t: outcome for t, outcome in outcomes.items() if outcome.has_both_outcomes}

    def select_patients(self, included: Mask) -> SurvivalSet:
        dataset = self.dataset.select_samples(included)
        return replace(self, dataset=dataset, time=self.time[included], event=self.event[included])


def add_survival_statistics(
    validation: SignatureValidation, dataset: ValidationSet, options: ValidationOptions
) -> SurvivalSet | None:
    """Add hazard ratios, the C-index, AUCs and Kaplan-Meier curves.

    Return the patients analysed, or None if there is no usable follow-up.
    """
    time_column, event_column = options.time or "os_months", options.event or "os_event"
    if not (dataset.has_column(time_column) and dataset.has_column(event_column)):
        return None
    time, event = parse_follow_up(dataset.rows, time_column, event_column)
    single_group = np.where(np.isnan(time), np.nan, 0.0)
    included = dataset.select_first_per_patient(single_group)
    validation.notes += describe_exclusions(
        "Survival", time, included, f"{time_column} and {event_column}"
    )
    censoring_time = options.censor_at or math.inf
    horizons = options.horizons or (
        DEFAULT_HORIZON_MONTHS if "month" in time_column.lower() else ()
    )
    died = (event == 1) & (time <= censoring_time)
    patients = SurvivalSet(
        dataset, time_column, np.minimum(time, censoring_time), died, horizons, options.adjust
    ).select_patients(included)
    scores, n = patients.dataset.scores, int(included.sum())
    if not patients.event.any() or not np.ptp(scores):
        validation.notes.append("Survival: nothing to fit, as nobody died or all scores are equal.")
        return None
    if options.censor_at:
        validation.notes.append(f"Survival: follow-up was censored at {censoring_time:g}.")

    sd = float(scores.std(ddof=1))
    add_hazard_ratio(
        validation, "survival", "hazard ratio per SD", patients, scores / sd, f"SD {sd:.4g}"
    )
    validation.forest_measures["hazard ratio per SD"] = True
    _add_cox_term(validation, "survival", "hazard ratio per unit", patients, scores)
    if (fit := fit_cox(patients.time, patients.event, scores)).is_finite:
        (p,) = compute_proportional_hazards_p(patients.time, patients.event, scores[:, None], fit)
        detail = "a low P means that the hazard ratio changes with time"
        validation.add_statistic("survival", "proportional-hazards test", None, n, detail, p)
    validation.add_statistic(
        "survival",
        "C-index",
        estimate_c_index(patients.time, patients.event, scores),
        n,
        "Harrell's",
    )
    for horizon, outcome in patients.horizon_outcomes.items():
        detail = (
            f"{outcome.is_case.sum()} dead by then, {outcome.is_control.sum()} seen alive; "
            "weighted for censoring"
        )
        validation.add_statistic(
            "survival", f"AUC at {horizon:g}", outcome.estimate_auc(scores), n, detail
        )
    if skipped := [f"{t:g}" for t in horizons if t not in patients.horizon_outcomes]:
        validation.notes.append(
            f"Survival: no AUC or risk at {', '.join(skipped)}, as nobody had died by then or "
            "nobody was seen alive then."
        )

    grouped, is_high_risk, names = _split_risk_groups(patients)
    if is_high_risk.any() and not is_high_risk.all():
        measure = f"hazard ratio, {names[0]} against {names[1]}"
        add_hazard_ratio(validation, "survival", measure, grouped, is_high_risk)
        validation.forest_measures |= {measure: True, _format_adjusted_measure(measure): True}
        _add_survival_plot(
            validation,
            "survival",
            "All patients",
            grouped,
            {names[0]: is_high_risk, names[1]: ~is_high_risk},
        )
    else:
        validation.notes.append(
            f"Survival: no curves, as everybody is {names[0 if is_high_risk.any() else 1]}."
        )
    if dataset.has_column(column := options.treatment or "chemo"):
        _add_treatment_statistics(validation, grouped, is_high_risk, names, column)
    return patients


def _split_risk_groups(patients: SurvivalSet) -> tuple[SurvivalSet, Mask, tuple[str, str]]:
    """Split the patients with a call at the cut-off, or all at the median if none has a call."""
    calls = patients.dataset.signature.calls
    if calls and patients.dataset.has_call.any():
        called = patients.select_patients(patients.dataset.has_call)
        return called, called.dataset.above_cutoff, (calls.positive, calls.negative)
    scores = patients.dataset.scores
    return patients, scores > np.median(scores), ("above the median", "the rest")


def _encode_covariate(dataset: ValidationSet, column: str) -> Floats:
    """Return a numeric column unchanged, or indicator columns for each level but the first."""
    cells = parse_column_values(dataset.rows, column)
    numbers = list(map(to_clinical_number, cells))
    if numbers.count(None) == cells.count(None):
        return np.array(numbers, dtype=np.float64)[:, None]
    texts = np.array(["" if cell is None else normalize_level(cell) for cell in cells])
    levels = sorted(set(texts.tolist()) - {""})
    if len(levels) > MAX_LEVELS:
        text = next(cell for cell in cells if cell and to_clinical_number(cell) is None)
        raise InputError(
            f"{column} cannot be adjusted for: it holds text ({text}), of {len(levels)} kinds",
            f"Give numbers alone, or at most {MAX_LEVELS} categories",
        )
    indicators = texts[:, None] == (levels[1:] or levels)
    return np.asarray(np.where((texts == "")[:, None], np.nan, indicators))


def add_hazard_ratio(
    validation: SignatureValidation,
    analysis: str,
    measure: str,
    patients: SurvivalSet,
    terms: Floats | Mask,
    suffix: str = "",
) -> None:
    """Add the last term's hazard ratio, and again adjusted for `patients.adjust`."""
    _add_cox_term(validation, analysis, measure, patients, terms, suffix)
    if not patients.adjust:
        return
    covariates = (_encode_covariate(patients.dataset, column) for column in patients.adjust)
    terms = np.column_stack([*covariates, terms])
    is_complete = ~np.isnan(terms).any(axis=1)
    _add_cox_term(
        validation,
        analysis,
        _format_adjusted_measure(measure),
        patients.select_patients(is_complete),
        terms[is_complete],
        f"for {', '.join(patients.adjust)}",
    )


def _format_adjusted_measure(measure: str) -> str:
    return f"adjusted {measure}"


def _add_cox_term(
    validation: SignatureValidation,
    analysis: str,
    measure: str,
    patients: SurvivalSet,
    terms: Floats | Mask,
    suffix: str = "",
) -> None:
    """Fit a Cox model, and add the last term's hazard ratio with its Wald interval and P."""
    fit = fit_cox(patients.time, patients.event, np.asarray(terms, dtype=np.float64))
    detail = "; ".join(filter(None, (f"{patients.event.sum()} deaths", suffix)))
    if fit.unbounded[-1] or math.isnan(fit.coefficients[-1]):
        validation.add_statistic(
            analysis, measure, None, len(terms), f"{detail}; no finite estimate"
        )
    else:
        with np.errstate(over="ignore"):
            ratio = Estimate(fit.hazard_ratios[-1], *fit.confidence_intervals[-1])
        validation.add_statistic(analysis, measure, ratio, len(terms), detail, fit.p_values[-1])


def _add_survival_plot(
    validation: SignatureValidation,
    analysis: str,
    title: str,
    patients: SurvivalSet,
    groups: Mapping[str, Mask],
) -> None:
    time, event = patients.time, patients.event
    p = compute_log_rank_p(time, event, next(iter(groups.values())))
    detail = ", ".join(f"{members.sum()} {name}" for name, members in groups.items())
    suffix = f", {title}" if analysis == "treatment" else ""
    validation.add_statistic(analysis, f"log-rank test{suffix}", None, len(time), detail, p)
    curves = {
        name: estimate_kaplan_meier(time[members], event[members])
        for name, members in groups.items()
    }
    validation.survival.append(
        SurvivalPlot(
            title=validation.subgroup + suffix if validation.subgroup else title,
            time=patients.time_column,
            curves=curves,
            log_rank_p=to_finite_or_none(p),
        )
    )


def _add_treatment_statistics(
    validation: SignatureValidation,
    patients: SurvivalSet,
    is_high_risk: Mask,
    names: tuple[str, str],
    column: str,
) -> None:
    treatment_flags = parse_binary_column(patients.dataset.rows, column)
    has_value = ~np.isnan(treatment_flags)
    patients, is_high_risk = patients.select_patients(has_value), is_high_risk[has_value]
    treated = treatment_flags[has_value] == 1
    adjust = (name for name in patients.adjust if to_snake_case(name) != to_snake_case(column))
    patients = replace(patients, adjust=tuple(adjust))
    if treated.all() or not treated.any():
        validation.notes.append(f"Treatment: not analysed, as {column} is the same for everybody.")
        return
    validation.notes.append(
        f"Treatment: these figures show benefit only if {column} was randomised."
    )
    for name, members in zip(names, (is_high_risk, ~is_high_risk), strict=True):
        group, arm = patients.select_patients(members), treated[members]
        if arm.any() and not arm.all():
            add_hazard_ratio(
                validation, "treatment", f"hazard ratio of {column}, {name}", group, arm
            )
            _add_survival_plot(
                validation, "treatment", name, group, {column: arm, f"no {column}": ~arm}
            )
    scores = patients.dataset.scores
    for measure, marker in (
        (f"interaction of {column} with {names[0]}", is_high_risk),
        (f"interaction of {column} with the score, per SD", scores / (scores.std(ddof=1) or 1)),
    ):
        terms = np.column_stack([treated, marker, treated * marker]).astype(np.float64)
        add_hazard_ratio(
            validation, "treatment", measure, patients, terms, "a ratio of hazard ratios"
        )
