"""Classification and method-comparison statistics.

`is_positive` marks the samples of the positive class. All confidence intervals are 95%.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import binomtest

from assayproc.stats.cox import Z_95
from parsers.core.model import Floats, Mask


class Estimate(NamedTuple):
    """A point estimate and its 95% confidence limits. Undefined values are NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan


def compute_two_sided_p(z: float) -> float:
    """Return the two-sided P value of a standard normal statistic."""
    return math.erfc(abs(z) / math.sqrt(2))


def estimate_proportion(count: int, total: int) -> Estimate:
    """Estimate `count` / `total` with Wilson's score interval. NaN if `total` is 0."""
    if not total:
        return Estimate(math.nan)
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return Estimate(count / total, float(low), float(high))


def _compute_fraction_below(scores: Floats, others: Floats) -> Floats:
    """For each score, return the fraction of `others` below it. Ties count one half."""
    others = np.sort(others)
    below, up_to = (np.searchsorted(others, scores, side) for side in ("left", "right"))
    return (below + up_to) / (2 * len(others))


def _compute_placements(scores: Floats, is_positive: Mask) -> tuple[Floats, Floats]:
    """Return DeLong's placement values of the positive and of the negative samples.

    A placement is the fraction of the other class against which the sample is ranked
    correctly.
    """
    positive, negative = scores[is_positive], scores[~is_positive]
    negative_placements = 1 - _compute_fraction_below(negative, positive)
    return _compute_fraction_below(positive, negative), negative_placements


def _compute_standard_error(*placements: Floats) -> float:
    if min(map(len, placements)) < 2:
        return math.nan
    return math.sqrt(sum(part.var(ddof=1) / len(part) for part in placements))


def estimate_auc(scores: Floats, is_positive: Mask) -> Estimate:
    """Estimate the area under the ROC curve, with DeLong's interval.

        AUC = P(positive score > negative score) + P(equal scores) / 2

    Parameters
    ----------
    scores
        One per sample; higher predicts the positive class.
    is_positive
        The true class of each sample.

    Returns
    -------
    Estimate
        NaN with only one class. The interval is clipped to 0..1, and is NaN if the variance
        is 0 or a class has one sample.
    """
    if is_positive.all() or not is_positive.any():
        return Estimate(math.nan)
    placements = _compute_placements(scores, is_positive)
    return make_auc_estimate(float(placements[0].mean()), _compute_standard_error(*placements))


def make_auc_estimate(area: float, standard_error: float) -> Estimate:
    """Return `area` with its Wald interval clipped to 0..1, or with none if the error is 0."""
    if (half_width := Z_95 * standard_error) > 0:
        return Estimate(area, max(area - half_width, 0.0), min(area + half_width, 1.0))
    return Estimate(area)


def compute_delong_p(first: Floats, second: Floats, is_positive: Mask) -> float:
    """Return the two-sided P value of DeLong's test that two paired scores have equal AUC.

    `first` and `second` score the same samples. The result is NaN with only one class.
    """
    if is_positive.all() or not is_positive.any():
        return math.nan
    placements = (_compute_placements(scores, is_positive) for scores in (first, second))
    differences = [a - b for a, b in zip(*placements, strict=True)]
    auc_difference = float(differences[0].mean())
    standard_error = _compute_standard_error(*differences)
    if standard_error > 0:
        return compute_two_sided_p(auc_difference / standard_error)
    return 1.0 if auc_difference == 0 else math.nan


def compute_mcnemar_p(first_correct: Mask, second_correct: Mask) -> float:
    """Return the two-sided P value of McNemar's exact test of equal accuracy.

    Each mask marks the samples that one classifier called correctly.
    """
    discordant_count = int((first_correct != second_correct).sum())
    first_only_count = int((first_correct & ~second_correct).sum())
    return float(binomtest(first_only_count, discordant_count).pvalue) if discordant_count else 1.0


def find_threshold_at_sensitivity(
    scores: Floats, is_positive: Mask, sensitivity: float = 0.9
) -> float:
    """Return the most specific threshold that a fraction `sensitivity` of the positives exceed.

    It lies halfway between the lowest positive score that is required and the next lower
    score.
    """
    positive = np.sort(scores[is_positive])
    lowest_required = positive[len(positive) - math.ceil(round(sensitivity * len(positive), 9))]
    lower, just_below = scores[scores < lowest_required], np.nextafter(lowest_required, -np.inf)
    return float(min((lowest_required + lower.max()) / 2, just_below) if lower.size else just_below)


def compute_roc_curve(scores: Floats, is_positive: Mask) -> tuple[Floats, Floats]:
    """Return 1 - specificity and sensitivity at each distinct score, from (0, 0) to (1, 1)."""
    thresholds = np.append(np.unique(scores), np.inf)[::-1]
    false_positive_rates, sensitivities = (
        1 - np.searchsorted(np.sort(scores[class_mask]), thresholds) / class_mask.sum()
        for class_mask in (~is_positive, is_positive)
    )
    return false_positive_rates, sensitivities


def estimate_predictive_values(
    called_positive: Mask, is_positive: Mask, prevalence: float
) -> tuple[Estimate, Estimate]:
    """Estimate PPV and NPV at a prevalence, with logit intervals (Mercaldo, Lau and Zhou 2007).

        PPV = se * p / (se * p + (1 - sp) * (1 - p))
        NPV = sp * (1 - p) / (sp * (1 - p) + (1 - se) * p)

    where se is the sensitivity, sp the specificity and p the prevalence.

    Parameters
    ----------
    called_positive
        True where the call is positive.
    is_positive
        The true class of each sample.
    prevalence
        Fraction of positives in the target population, from 0 to 1.

    Returns
    -------
    tuple
        PPV and NPV. A value of exactly 0 or 1 has no interval.
    """

    def estimate_value(call: Mask, cases: Mask, class_prevalence: float) -> Estimate:
        true_count, false_count = int((call & cases).sum()), int((call & ~cases).sum())
        n_cases, n_others = int(cases.sum()), int((~cases).sum())
        if not (n_cases and n_others and true_count + false_count):
            return Estimate(math.nan)
        true_rate = class_prevalence * true_count / n_cases
        false_rate = (1 - class_prevalence) * false_count / n_others
        if not (true_count and false_count):
            return Estimate(true_rate / (true_rate + false_rate))
        interval_factor = math.exp(
            Z_95 * math.sqrt(1 / true_count - 1 / n_cases + 1 / false_count - 1 / n_others)
        )
        factors = (1, interval_factor, 1 / interval_factor)
        return Estimate(*(true_rate / (true_rate + false_rate * factor) for factor in factors))

    ppv = estimate_value(called_positive, is_positive, prevalence)
    return ppv, estimate_value(~called_positive, ~is_positive, 1 - prevalence)


def fit_passing_bablok(x: Floats, y: Floats) -> tuple[Estimate, Estimate]:
    """Regress `y` on `x` by the method of Passing and Bablok (1983).

    The slope is the median of all pairwise slopes, shifted by the number of slopes below -1.
    The intercept is the median of y - slope * x.

    Parameters
    ----------
    x, y
        Paired measurements of the same specimens.

    Returns
    -------
    tuple
        The slope and the intercept (in the unit of `y`), with their intervals.
    """
    first, second = np.triu_indices(len(x), 1)
    run, rise = x[second] - x[first], y[second] - y[first]
    # Equal points have no slope, and one of exactly -1 is left out by the method.
    usable = run != -rise
    with np.errstate(divide="ignore"):
        slopes = np.sort(rise[usable] / run[usable])
    shift, n, count = int((slopes < -1).sum()), len(x), len(slopes)

    def get_ranked_slope(rank: int) -> float:
        in_range = rank >= 1 and rank + shift <= count and math.isfinite(slopes[rank + shift - 1])
        return float(slopes[rank + shift - 1]) if in_range else math.nan

    lower_rank = round((count - Z_95 * math.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    median_slope = (get_ranked_slope((count + 1) // 2) + get_ranked_slope(count // 2 + 1)) / 2
    slope = Estimate(
        median_slope, get_ranked_slope(lower_rank), get_ranked_slope(count - lower_rank + 1)
    )
    # With scores of either sign, the steeper line need not have the lower intercept.
    intercept, *intercept_limits = (float(np.median(y - line_slope * x)) for line_slope in slope)
    return slope, Estimate(intercept, *np.sort(intercept_limits).tolist())
