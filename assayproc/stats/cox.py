"""Cox proportional hazards regression with Efron's tie correction.

One Newton solver fits a stack of models at once, so that screening every gene takes a few
array operations. Callers must exclude patients with missing values: NaN is not accepted.
"""

import msgspec
import numpy as np
lazy from scipy.special import chdtrc

from parsers.core.model import Floats, Mask

Z_95 = 1.959963984540054
_MAX_ITERATIONS = 60
_TOLERANCE = 1e-9  # on the predicted gain in log likelihood from one more step
_BATCH_ELEMENT_COUNT = 60_000  # solved at once; small enough to stay in the CPU cache


class CoxFit(msgspec.Struct, frozen=True, kw_only=True):
    """A fitted Cox model. A constant term, or one collinear with earlier terms, is NaN."""

    coefficients: Floats  # log hazard ratios
    standard_errors: Floats
    # True where no finite estimate exists, as when a group has no deaths: ignore its numbers.
    unbounded: Mask
    log_likelihood: float

    @property
    def is_finite(self) -> bool:
        """Whether every term has a finite estimate."""
        return not (self.unbounded.any() or np.isnan(self.coefficients).any())

    @property
    def hazard_ratios(self) -> Floats:
        return np.exp(self.coefficients)

    @property
    def confidence_intervals(self) -> Floats:
        """95% Wald limits of the hazard ratios: one row (low, high) per term."""
        with np.errstate(over="ignore"):
            return np.exp(
                self.coefficients[:, None] + np.outer(self.standard_errors, [-Z_95, Z_95])
            )

    @property
    def p_values(self) -> Floats:
        """Two-sided Wald P value of each term."""
        return _compute_chi_square_p((self.coefficients / self.standard_errors) ** 2)


class GeneScreen(msgspec.Struct, frozen=True, kw_only=True):
    """Results of one Cox model per gene. A constant gene has coefficient 0 and P = 1."""

    coefficients: Floats
    z: Floats  # Wald
    chi_square: Floats  # likelihood ratio, against the covariates alone

    @property
    def p(self) -> Floats:
        return _compute_chi_square_p(self.chi_square)


class RiskSets:
    """The patients at risk at each death.

    The last axis of every array passed to a method is the patients, sorted by `order`:
    longest follow-up first, and censored before dead at equal times. A risk set is then a
    cumulative sum. Efron's set for a tied death interpolates the sums before and after the
    tie.
    """

    def __init__(self, time: Floats, event: Mask) -> None:
        event = np.asarray(event, dtype=np.bool_)
        self.order = np.lexsort((event, -time))
        self.died = event[self.order].astype(np.float64)
        deaths = np.flatnonzero(self.died)
        self.death_times = time[self.order][deaths]
        _, first, tie, size = np.unique(
            -self.death_times, return_index=True, return_inverse=True, return_counts=True
        )
        self._before = deaths[first][tie]  # number of patients sorted before the tie
        self._after = self._before + size[tie]
        self._tie_fraction = (deaths - self._before) / size[tie]
        patients = np.arange(len(time))
        self._first_before = np.searchsorted(self._before, patients, side="right")
        self._first_after = np.searchsorted(self._after, patients, side="right")

    def sum_at_risk(self, values: Floats) -> Floats:
        """Sum `values` over the risk set of each death."""
        cumulative = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values, axis=-1, out=cumulative[..., 1:])
        before = cumulative.take(self._before, axis=-1)
        after = cumulative.take(self._after, axis=-1)
        return np.asarray(self._tie_fraction * before + (1 - self._tie_fraction) * after)

    def compute_log_likelihood(self, linear_predictor: Floats) -> Floats:
        """Return Efron's log partial likelihood at `linear_predictor`."""
        return self._compute_risks(linear_predictor)[0]

    def compute_residuals(self, linear_predictor: Floats) -> tuple[Floats, Floats]:
        """Return the log likelihood and its gradient with respect to `linear_predictor`.

        The gradient is the martingale residual: observed minus expected deaths.
        """
        log_likelihood, risk, totals = self._compute_risks(linear_predictor)
        return log_likelihood, self.died - self._compute_expected_deaths(risk, totals)

    def compute_derivatives(
        self, linear_predictor: Floats, terms: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the log likelihood, its gradient and the information matrix.

        `terms` has the shape (..., term, patient).
        """
        log_likelihood, risk, totals = self._compute_risks(linear_predictor)
        expected = self._compute_expected_deaths(risk, totals)
        means = self.sum_at_risk(terms * risk[..., None, :]) / totals[..., None, :]
        gradient = (terms @ (self.died - expected)[..., None])[..., 0]
        information = (terms * expected[..., None, :]) @ terms.mT - means @ means.mT
        return log_likelihood, gradient, information

    def compute_score_tests(self, linear_predictor: Floats, terms: Floats, genes: Floats) -> Floats:
        """Return Rao's score chi-square for adding each row of `genes` to a fitted model.

        `terms` and `linear_predictor` describe that model.
        """
        _, risk, totals = self._compute_risks(linear_predictor)
        expected = self._compute_expected_deaths(risk, totals)
        means = self.sum_at_risk(genes * risk) / totals
        term_means = self.sum_at_risk(terms * risk) / totals
        information = genes**2 @ expected - np.vecdot(means, means)
        cross_information = genes @ (terms * expected).T - means @ term_means.T
        inverse = _invert_information((terms * expected) @ terms.T - term_means @ term_means.T)
        information -= np.vecdot(cross_information @ inverse, cross_information)
        return np.asarray((genes @ (self.died - expected)) ** 2 / np.maximum(information, 1e-9))

    def _compute_risks(self, linear_predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log likelihood, each patient's relative risk and each risk set's total."""
        # The floor keeps each risk set's total above zero when a coefficient diverges.
        linear_predictor = np.maximum(
            linear_predictor - linear_predictor.max(axis=-1, keepdims=True), -500
        )
        risk = np.exp(linear_predictor)
        totals = self.sum_at_risk(risk)
        return linear_predictor @ self.died - np.log(totals).sum(axis=-1), risk, totals

    def _compute_expected_deaths(self, risk: Floats, totals: Floats) -> Floats:
        hazard = np.zeros_like(risk)
        reverse_cumulative = np.zeros((*totals.shape[:-1], totals.shape[-1] + 1))
        for fraction, first in (
            (self._tie_fraction, self._first_before),
            (1 - self._tie_fraction, self._first_after),
        ):
            np.cumsum((fraction / totals)[..., ::-1], axis=-1, out=reverse_cumulative[..., -2::-1])
            hazard += reverse_cumulative.take(first, axis=-1)
        return hazard * risk


def fit_cox(time: Floats, event: Mask, covariates: Floats) -> CoxFit:
    """Fit a Cox model, as `coxph` of R's survival package does.

        hazard(t | x) = baseline(t) * exp(coefficients . x)

    Parameters
    ----------
    time
        Follow-up per patient, in any one unit.
    event
        True for a death, False for censoring.
    covariates
        Patients x terms, or one vector.

    Returns
    -------
    CoxFit
        Log hazard ratios per unit of each covariate. All NaN if there is no death.
    """
    covariates = np.asarray(covariates, dtype=np.float64)
    covariates = covariates[:, None] if covariates.ndim == 1 else covariates
    coefficients, standard_errors = np.full((2, covariates.shape[1]), np.nan)
    unbounded = np.zeros(covariates.shape[1], dtype=np.bool_)
    log_likelihood = 0.0
    if np.any(event):
        risk_sets = RiskSets(time, event)
        terms, sds = _standardize_terms(covariates, risk_sets)
        independent = _find_independent_terms(risk_sets, terms)
        beta, variance, (log_likelihood,), diverged = _solve_newton(
            risk_sets, terms[None, independent], np.zeros(independent.sum())
        )
        coefficients[independent] = beta[0] / sds[independent]
        standard_errors[independent] = np.sqrt(variance[0]) / sds[independent]
        unbounded[independent] = diverged[0]
    return CoxFit(
        coefficients=coefficients,
        standard_errors=standard_errors,
        unbounded=unbounded,
        log_likelihood=float(log_likelihood),
    )


def compute_likelihood_ratio(full: CoxFit, reduced: CoxFit) -> tuple[float, float]:
    """Return the chi-square and P value of one more term. Both fits are of the same patients."""
    chi_square = max(2 * (full.log_likelihood - reduced.log_likelihood), 0.0)
    return chi_square, float(chdtrc(1, chi_square))


def screen_genes(
    time: Floats,
    event: Mask,
    values: Floats,
    covariates: Floats | None = None,
    *,
    min_score: float = 0,
) -> GeneScreen:
    """Fit one Cox model per gene, with all covariates refitted in each.

    Parameters
    ----------
    time, event
        As for `fit_cox`.
    values
        Patients x genes.
    covariates
        Patients x terms to adjust for.
    min_score
        A gene whose score-test chi-square is lower is not fitted, and is reported like a
        constant gene. The test costs about a tenth of a fit.

    Returns
    -------
    GeneScreen
        Per gene: the log hazard ratio per unit, Wald z and the likelihood-ratio chi-square.
    """
    coefficients, z, chi_square = np.zeros((3, values.shape[1]))
    if not np.any(event):
        return GeneScreen(coefficients=coefficients, z=z, chi_square=chi_square)
    risk_sets = RiskSets(time, event)
    terms, _ = _standardize_terms(
        np.empty((len(time), 0)) if covariates is None else covariates, risk_sets
    )
    terms = terms[_find_independent_terms(risk_sets, terms)]
    (base_coefficients,), _, (base_likelihood,), _ = _solve_newton(
        risk_sets, terms[None], np.zeros(len(terms))
    )
    batch_size = max(_BATCH_ELEMENT_COUNT // len(time), 1)
    for batch_start in range(0, values.shape[1], batch_size):
        genes, sds = _standardize_terms(
            values[:, batch_start : batch_start + batch_size], risk_sets
        )
        selected = genes.any(axis=1)
        if min_score:
            selected &= (
                risk_sets.compute_score_tests(base_coefficients @ terms, terms, genes) >= min_score
            )
        stack = np.empty((selected.sum(), 1 + len(terms), len(time)))
        stack[:, 0], stack[:, 1:] = genes[selected], terms
        beta, variance, likelihood, _ = _solve_newton(
            risk_sets, stack, np.append(0, base_coefficients)
        )
        columns = batch_start + np.flatnonzero(selected)
        coefficients[columns] = beta[:, 0] / sds[selected]
        z[columns] = beta[:, 0] / np.sqrt(variance[:, 0])
        chi_square[columns] = np.maximum(2 * (likelihood - base_likelihood), 0)
    return GeneScreen(coefficients=coefficients, z=z, chi_square=chi_square)


def _standardize_terms(columns: Floats, risk_sets: RiskSets) -> tuple[Floats, Floats]:
    """Return z-scored terms (term x patient, in risk-set order) and their SDs.

    A constant term becomes zeros.
    """
    terms = np.ascontiguousarray(columns[risk_sets.order].T)
    terms -= terms[:, :1].copy()  # exactly zero if constant, unlike subtracting the mean
    terms -= terms.mean(axis=1, keepdims=True)
    sds = np.sqrt(np.vecdot(terms, terms) / terms.shape[1])
    terms /= np.where(sds > 0, sds, 1)[:, None]
    return terms, sds


def _find_independent_terms(risk_sets: RiskSets, terms: Floats) -> Mask:
    """Return a mask of the terms that are not collinear with earlier terms."""
    information = risk_sets.compute_derivatives(np.zeros(terms.shape[1]), terms)[2]
    independent = np.zeros(len(terms), dtype=np.bool_)
    for term in range(len(terms)):
        if information[term, term] > 1e-8 * risk_sets.died.sum():
            independent[term] = True
            information -= np.outer(information[term], information[term] / information[term, term])
    return independent


def _solve_newton(
    risk_sets: RiskSets, stack: Floats, start: Floats
) -> tuple[Floats, Floats, Floats, Mask]:
    """Maximize each model's likelihood by Newton's method with step halving.

    `stack` has the shape (model, term, patient). Return the coefficients, their variances,
    the log likelihoods and a mask of the coefficients that diverge.
    """
    beta = np.tile(start, (len(stack), 1))
    step, variance = np.zeros_like(beta), np.ones_like(beta)
    best_likelihood = np.full(len(stack), -np.inf)
    active = np.arange(len(stack))
    for _ in range(_MAX_ITERATIONS):
        if not len(active):
            break
        terms = stack if len(active) == len(stack) else stack[active]
        trial = beta[active] + step[active]
        likelihood, gradient, information = risk_sets.compute_derivatives(
            (trial[:, None] @ terms)[:, 0], terms
        )
        inverse = _invert_information(information)
        newton_step = (inverse @ gradient[..., None])[..., 0]
        improved = likelihood >= best_likelihood[active] - _TOLERANCE
        accepted = active[improved]
        beta[accepted], step[accepted] = trial[improved], newton_step[improved]
        best_likelihood[accepted] = likelihood[improved]
        variance[accepted] = np.abs(inverse.diagonal(axis1=1, axis2=2))[improved]
        step[active[~improved]] /= 2
        active = active[~improved | (np.vecdot(gradient, newton_step) > _TOLERANCE)]
    # Steps vanish near a finite maximum, but keep their length while a coefficient diverges.
    # A term informed only by the separated patients, such as an interaction, has huge variance.
    diverged = (np.abs(step) > 1e-3 * np.maximum(np.abs(beta), 1)) | (variance > 1e6)
    return np.where(diverged, beta, beta + step), variance, best_likelihood, diverged


def _invert_information(information: Floats) -> Floats:
    # The ridge is negligible, but avoids a singular matrix if a gene duplicates a covariate.
    return np.asarray(np.linalg.inv(information + 1e-11 * np.eye(information.shape[-1])))


def _compute_chi_square_p(chi_square: Floats) -> Floats:
    return np.asarray(chdtrc(1, np.maximum(chi_square, 0)))
