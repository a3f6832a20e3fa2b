"""Absolute risk from a score: by a Cox model for survival, and a logistic model for classes."""

import msgspec
import numpy as np
lazy from scipy.special import expit

from assayproc.stats.cox import Z_95, CoxFit, RiskSets
from parsers.core.model import Floats, Mask

_MAX_ITERATIONS = 50
_TOLERANCE = 1e-9


def predict_cox_risks(
    time: Floats, event: Mask, linear_predictor: Floats, horizons: Floats
) -> Floats:
    """Return each patient's probability of death by each horizon, as horizons x patients."""
    risk_sets = RiskSets(time, event)
    relative_risk = np.exp(linear_predictor - linear_predictor.max())
    hazards = 1 / risk_sets.sum_at_risk(relative_risk[risk_sets.order])
    baseline = (risk_sets.death_times <= horizons[:, None]) @ hazards
    return np.asarray(-np.expm1(-np.outer(baseline, relative_risk)))


def estimate_cox_risk(
    time: Floats, event: Mask, scores: Floats, fit: CoxFit, horizon: float, new_scores: Floats
) -> Floats:
    """Estimate the probability of death by `horizon`, as `survfit` of R's survival package does.

        risk = 1 - exp(-baseline cumulative hazard * exp(coefficient * score))

    Parameters
    ----------
    time, event, scores
        The cohort. Somebody must have died by `horizon`.
    fit
        The Cox model of `scores` alone.
    new_scores
        The scores at which to estimate the risk.

    Returns
    -------
    Floats
        Three rows: the risk, and its 95% limits on the log-log scale.
    """
    risk_sets, center, slope = RiskSets(time, event), scores.mean(), fit.coefficients[0]
    x, new_x = scores[risk_sets.order] - center, new_scores - center
    totals, sums = risk_sets.sum_at_risk(np.exp(slope * x) * [np.ones_like(x), x])
    hazards = (risk_sets.death_times <= horizon) / totals
    baseline = hazards.sum()
    slope_derivative = new_x - hazards @ (sums / totals) / baseline
    error = np.sqrt(
        hazards @ hazards / baseline**2 + (slope_derivative * fit.standard_errors[0]) ** 2
    )
    with np.errstate(over="ignore"):
        cumulative = baseline * np.exp(slope * new_x + np.outer([0, -Z_95, Z_95], error))
    return np.asarray(-np.expm1(-cumulative))


class LogisticFit(msgspec.Struct, frozen=True):
    """log odds = intercept + slope * x."""

    coefficients: Floats  # intercept, slope
    covariance: Floats

    def estimate_probability(self, x: Floats, offset: float = 0.0) -> Floats:
        """Return three rows: the probability at `x`, and its 95% limits.

        `offset` is added to the log odds.
        """
        terms = np.column_stack([np.ones_like(x), x])
        error = np.sqrt(np.vecdot(terms @ self.covariance, terms))
        log_odds = terms @ self.coefficients + offset
        return np.asarray(expit(log_odds + np.outer([0, -Z_95, Z_95], error)))


def fit_logistic(x: Floats, is_positive: Mask) -> LogisticFit | None:
    """Fit a logistic regression on `x` by Newton's method, as R's `glm` does.

    Return None if no finite estimate exists: the classes do not overlap in `x`.
    """
    positive, negative = x[is_positive], x[~is_positive]
    if positive.min() >= negative.max() or negative.min() >= positive.max():
        return None
    to_standard = np.array([[1, -x.mean() / x.std()], [0, 1 / x.std()]])
    terms, beta = np.column_stack([np.ones_like(x), x]) @ to_standard, np.zeros(2)
    for _ in range(_MAX_ITERATIONS):
        probability = expit(terms @ beta)
        covariance = np.linalg.pinv((terms.T * probability * (1 - probability)) @ terms)
        step = covariance @ terms.T @ (is_positive - probability)
        beta += step
        if np.abs(step).max() < _TOLERANCE * max(np.abs(beta).max(), 1):
            return LogisticFit(to_standard @ beta, to_standard @ covariance @ to_standard.T)
    return None
