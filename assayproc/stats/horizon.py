"""Discrimination of death by a fixed time, weighted by the inverse probability of censoring.

A case died by the horizon, and a control was seen alive at it. The patients who were censored
earlier are neither; each case is weighted by 1 / G(its time), where G is the Kaplan-Meier estimate
of remaining uncensored (Uno et al. 2007; Blanche et al. 2013). All controls have equal weights.
Censoring is assumed to be independent of the score.
"""

import math

import numpy as np

from assayproc.stats.classification import Estimate, compute_two_sided_p, make_auc_estimate
from assayproc.stats.cox import Z_95
from parsers.core.model import Floats, Mask


class HorizonOutcome:
    """The cases, controls and case weights of one cohort at `horizon`."""

    def __init__(self, time: Floats, event: Mask, horizon: float) -> None:
        self.is_case = event & (time <= horizon)
        self.is_control = (time >= horizon) & ~self.is_case
        times, self._time_index, exit_counts = np.unique(
            time, return_inverse=True, return_counts=True
        )
        self._is_censored = ~event
        censored_counts = np.bincount(self._time_index[~event], minlength=len(times))
        # At equal times a death precedes a censoring, so the dead are not at risk of it.
        self._at_risk = np.maximum(len(time) - exit_counts.cumsum() + censored_counts, 1)
        self._censoring_hazard = censored_counts / self._at_risk
        uncensored_before = np.append(1, np.cumprod(1 - self._censoring_hazard))
        weights = 1 / uncensored_before[self._time_index[self.is_case]]
        self._case_weights = weights / (weights.sum() or 1)

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self.is_case.any() and self.is_control.any())

    def estimate_auc(self, scores: Floats) -> Estimate:
        """Estimate P(a case's score > a control's), with an influence-function interval."""
        area, influence = self._compute_auc(scores)
        return make_auc_estimate(area, self._compute_standard_error(influence))

    def compare_aucs(self, first: Floats, second: Floats) -> tuple[Estimate, float]:
        """Return the AUC of `first` less that of `second`, and its two-sided P value."""
        (first_area, first_influence), (second_area, second_influence) = map(
            self._compute_auc, (first, second)
        )
        difference = first_area - second_area
        error = self._compute_standard_error(first_influence - second_influence)
        if not error > 0:
            return Estimate(difference), 1.0 if difference == 0 else math.nan
        interval = difference - Z_95 * error, difference + Z_95 * error
        return Estimate(difference, *interval), compute_two_sided_p(difference / error)

    def compute_reclassification(self, old_risk: Floats, new_risk: Floats) -> tuple[float, float]:
        """Return the category-free NRI (from -2 to 2) and the IDI (Pencina et al. 2008, 2011).

        With change = `new_risk` - `old_risk`:

            NRI = mean sign of the change in cases - that in controls
            IDI = mean change in cases - that in controls
        """
        change = new_risk - old_risk
        nri, idi = (
            float(self._case_weights @ values[self.is_case] - values[self.is_control].mean())
            for values in (np.sign(change), change)
        )
        return nri, idi

    def _compute_auc(self, scores: Floats) -> tuple[float, Floats]:
        """Return the AUC, and its derivative with respect to each patient's frequency."""
        cases, controls = scores[self.is_case], scores[self.is_control]
        control_weights = np.full(len(controls), 1 / len(controls))
        case_placements = _sum_weights_below(cases, controls, control_weights)
        control_placements = 1 - _sum_weights_below(controls, cases, self._case_weights)
        area = float(self._case_weights @ case_placements)
        influence = np.zeros(len(scores))
        influence[self.is_case] = self._case_weights * (case_placements - area)
        # A censoring raises the weights of all later cases; being at risk of it lowers them.
        by_time = np.bincount(self._time_index, influence, len(self._at_risk))
        later_cases = (by_time.sum() - by_time.cumsum()) / self._at_risk
        expected = np.append(0, np.cumsum(later_cases * self._censoring_hazard))
        influence += self._is_censored * later_cases[self._time_index]
        influence -= expected[self._time_index + self._is_censored]
        influence[self.is_control] += control_weights * (control_placements - area)
        return area, influence

    def _compute_standard_error(self, influence: Floats) -> float:
        if min(self.is_case.sum(), self.is_control.sum()) < 2:
            return math.nan
        error = float(influence.std(ddof=1)) * math.sqrt(len(influence))
        return error if error > 1e-12 else 0.0


def _sum_weights_below(scores: Floats, others: Floats, weights: Floats) -> Floats:
    """For each score, sum the `weights` of the `others` below it. Ties count one half."""
    order = np.argsort(others)
    cumulative = np.append(0, weights[order].cumsum())
    below, up_to = (np.searchsorted(others[order], scores, side) for side in ("left", "right"))
    return np.asarray((cumulative[below] + cumulative[up_to]) / 2)
