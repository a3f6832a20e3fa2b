"""Survival statistics: Kaplan-Meier curves, the log-rank test, Harrell's C-index and the
proportional-hazards test.

`time` is the follow-up of each patient. `event` is true where it ended in the event, and false
where it is right-censored. All confidence intervals are 95%.
"""

import math
import warnings

import msgspec
import numpy as np
lazy from scipy.special import chdtrc
lazy from scipy.stats import CensoredData, ecdf, logrank

from assayproc.stats.classification import Estimate
from assayproc.stats.cox import Z_95, CoxFit, RiskSets
from parsers.core.model import Floats, Mask


class KaplanMeierStep(msgspec.Struct, frozen=True):
    """The survival curve from `time` until the next step."""

    time: float
    at_risk: int
    events: int
    censored: int
    survival: float
    low: float | None
    high: float | None


def estimate_kaplan_meier(time: Floats, event: Mask) -> tuple[KaplanMeierStep, ...]:
    """Estimate S(t), the product of 1 - events / at_risk over the times up to t.

    Returns
    -------
    tuple of KaplanMeierStep
        One step for time 0, then one for each distinct follow-up time. The interval is
        Greenwood's on the log-log scale, and is None where S(t) is 0 or 1.
    """
    steps = [KaplanMeierStep(0.0, len(time), 0, 0, 1.0, None, None)]
    curve = ecdf(CensoredData.right_censored(time, ~event)).sf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # S(t) is 0 or 1
        interval = curve.confidence_interval(method="log-log")
    times, time_indices, exit_counts = np.unique(time, return_inverse=True, return_counts=True)
    event_counts = np.bincount(time_indices[event], minlength=len(times))
    columns = (
        times,
        exit_counts[::-1].cumsum()[::-1],
        event_counts,
        exit_counts - event_counts,
        curve.evaluate(times),
        interval.low.evaluate(times),
        interval.high.evaluate(times),
    )
    for row in zip(*(column.tolist() for column in columns), strict=True):
        step = KaplanMeierStep(*row)
        has_interval = 0 < step.survival < 1
        steps.append(step if has_interval else msgspec.structs.replace(step, low=None, high=None))
    return tuple(steps)


def compute_log_rank_p(time: Floats, event: Mask, in_group: Mask) -> float:
    """Return the two-sided log-rank P value for the patients `in_group` against the others.

    The result is NaN if either side is empty, or if the statistic has no variance.
    """
    if in_group.all() or not in_group.any():
        return math.nan
    sides = (
        CensoredData.right_censored(time[side], ~event[side]) for side in (in_group, ~in_group)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(logrank(*sides).pvalue)


def estimate_c_index(time: Floats, event: Mask, risk: Floats) -> Estimate:
    """Estimate Harrell's C: the fraction of comparable pairs whose higher `risk` fails first."""
    c, error = compute_concordance(time, event, risk)
    return Estimate(c, max(c - Z_95 * error, 0), min(c + Z_95 * error, 1))


def compute_proportional_hazards_p(time: Floats, event: Mask, terms: Floats, fit: CoxFit) -> Floats:
    """Test each term for a hazard ratio that changes with time, as R's `cox.zph` does.

    It is the score test of adding term x g(t), where g is 1 - the Kaplan-Meier curve just
    before t (Grambsch and Therneau 1994).

    Parameters
    ----------
    terms
        Patients x terms.
    fit
        The Cox model of `terms`, with finite estimates.

    Returns
    -------
    Floats
        One P value per term; NaN if all deaths are simultaneous.
    """
    risk_sets, sds = RiskSets(time, event), terms.std(axis=0)
    x = ((terms - terms.mean(axis=0)) / sds)[risk_sets.order].T
    risk = np.exp(fit.coefficients * sds @ x)
    totals = risk_sets.sum_at_risk(risk)
    means = risk_sets.sum_at_risk(x * risk) / totals
    variances = risk_sets.sum_at_risk(x[:, None] * x * risk) / totals - means[:, None] * means

    times, time_indices, counts = np.unique(
        risk_sets.death_times, return_inverse=True, return_counts=True
    )
    at_risk = len(time) - np.searchsorted(np.sort(time), times)
    g = 1 - np.append(1, np.cumprod(1 - counts / at_risk))[time_indices]
    g -= g.mean()
    score, cross_information = (x[:, risk_sets.died == 1] - means) @ g, variances @ g
    information = np.diagonal(
        variances @ g**2
        - cross_information @ np.linalg.pinv(variances.sum(axis=-1)) @ cross_information
    )
    return np.asarray(chdtrc(1, score**2 / np.where(information > 1e-12, information, np.nan)))


def compute_concordance(time: Floats, event: Mask, risk: Floats) -> tuple[float, float]:
    """Compute Harrell's C-index, as R's `concordance` does.

    C is the fraction of comparable pairs in which the patient who died first had the higher
    risk. Equal risks count one half, and simultaneous deaths are not comparable. A patient
    censored at a time is taken to outlive one who died at that time.

    Parameters
    ----------
    risk
        One score per patient; higher predicts earlier death.

    Returns
    -------
    tuple
        C and its infinitesimal-jackknife standard error. NaN without a comparable pair.
    """
    event = np.asarray(event, dtype=np.bool_)
    pairs, concordant = np.zeros((2, len(time)))
    for death_index in np.flatnonzero(event):
        survived_longer = (time > time[death_index]) | ((time == time[death_index]) & ~event)
        credit = survived_longer * (np.sign(risk[death_index] - risk) + 1) / 2
        pairs += survived_longer
        concordant += credit
        pairs[death_index] += survived_longer.sum()
        concordant[death_index] += credit.sum()
    if not pairs.any():
        return np.nan, np.nan
    c = concordant.sum() / pairs.sum()
    return float(c), float(np.linalg.norm(concordant - c * pairs) / (pairs.sum() / 2))
