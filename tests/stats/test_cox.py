"""Expected numbers are from R's survival 3.8: `coxph` and `concordance(reverse = TRUE)`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from assayproc.stats.cox import fit_cox, screen_genes
from assayproc.stats.survival import compute_concordance


def parse_numbers(text):
    return np.array(text.split(), dtype=float)


# Made up, with tied deaths and with deaths tied to censorings.
TIME = parse_numbers("5 5 5 8 8 12 12 12 15 20 20 23 27 30 30 33 41 41 50 60")
DIED = parse_numbers("1 1 0 1 1 1 0 1 0 1 1 0 1 1 0 0 1 0 1 0") == 1
A = parse_numbers("9.1 7.4 8.0 8.8 6.1 7.9 5.5 8.3 6.6 7.0 5.9 7.7 6.4 6.8 5.2 6.6 5.0 7.1 6.2 4.8")
B = parse_numbers("1.2 3.4 2.2 0.7 2.9 3.1 1.8 2.0 4.0 2.6 3.8 1.1 2.4 4.4 3.0 2.7 3.6 4.9 1.9 4.1")
AGE = parse_numbers("71 64 58 77 69 55 62 73 49 66 70 61 57 68 52 60 65 54 59 63")
FEMALE = parse_numbers("0 1 0 0 1 1 0 0 1 0 1 1 0 1 0 1 0 1 1 0")


def test_cox_fit_with_ties_matches_r():
    fit = fit_cox(TIME, DIED, np.c_[A, AGE, FEMALE])
    assert_allclose(fit.coefficients, [0.68283666403, 0.11793799112, 0.07570510412], rtol=1e-7)
    assert_allclose(fit.standard_errors, [0.34455148312, 0.06114862542, 0.72485142252], rtol=1e-5)
    assert_allclose(fit.p_values, [0.04750015586, 0.05376682173, 0.91681840560], rtol=1e-4)
    assert_allclose(fit.confidence_intervals[0], [1.0075565742, 3.888973192], rtol=1e-5)
    assert not fit.unbounded.any()


def test_gene_screen_matches_r_and_skips_constant_gene():
    screen = screen_genes(TIME, DIED, np.c_[A, np.full(20, 0.1), B])
    assert_allclose(screen.coefficients, [0.9293671752, 0, -0.381034775], rtol=1e-7)
    assert_allclose(screen.z, [2.6593810964, 0, -1.397262312], rtol=1e-5)
    assert_allclose(screen.chi_square, [8.4898070730, 0, 2.008090978], rtol=1e-7)
    assert screen.p[1] == 1


def test_adjusted_gene_screen_matches_r():
    screen = screen_genes(TIME, DIED, np.c_[A, B], np.c_[AGE, FEMALE])
    assert_allclose(screen.coefficients, [0.682836664, -0.3352449026], rtol=1e-7)
    assert_allclose(screen.chi_square, [4.528935539, 1.6136347760], rtol=1e-7)


@pytest.mark.parametrize(("min_score", "fitted"), [(4.2924, True), (4.2925, False)])
def test_score_test_threshold_matches_r(min_score, fitted):
    # R gives 4.292417623.
    screen = screen_genes(TIME, DIED, A[:, None], np.c_[AGE, FEMALE], min_score=min_score)
    assert (screen.chi_square[0] > 0) == fitted


def test_gene_collinear_with_covariate_is_not_significant():
    assert screen_genes(TIME, DIED, (2 * AGE + 1)[:, None], np.c_[AGE, FEMALE]).p[0] > 0.99


def test_concordance_matches_r_with_and_without_tied_risks():
    assert_allclose(compute_concordance(TIME, DIED, A), [0.77165354331, 0.08391180249])
    assert_allclose(compute_concordance(TIME, DIED, FEMALE), [0.48031496063, 0.08660078025])


def test_constant_and_redundant_terms_have_no_estimate():
    fit = fit_cox(TIME, DIED, np.c_[np.ones(20), A, 3 - 2 * A])
    assert_allclose(fit.coefficients, [np.nan, 0.9293671752, np.nan], rtol=1e-7)


def test_group_without_deaths_is_unbounded():
    assert fit_cox(TIME, DIED, np.c_[~DIED, AGE]).unbounded.tolist() == [True, False]


def test_interaction_in_group_without_deaths_is_unbounded():
    group = np.isin(np.arange(20), [14, 15])
    fit = fit_cox(TIME, DIED, np.c_[FEMALE, group, FEMALE * group])
    assert fit.unbounded.tolist() == [False, True, True]


def test_no_deaths_give_no_estimates():
    no_deaths = np.zeros(20, dtype=bool)
    assert np.isnan(fit_cox(TIME, no_deaths, A).hazard_ratios).all()
    assert np.isnan(compute_concordance(TIME, no_deaths, A)).all()
    assert screen_genes(TIME, no_deaths, A[:, None]).p[0] == 1


@given(st.permutations(range(20)), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_cox_fit_is_invariant_to_order_and_units(order, unit, origin):
    fit = fit_cox(TIME[order] * unit, DIED[order], A[order] * unit + origin)
    assert fit.coefficients[0] * unit == pytest.approx(0.9293671752)
