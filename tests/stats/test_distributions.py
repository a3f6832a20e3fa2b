"""The numpy distributions against scipy's."""

import numpy as np
import pytest
from scipy import special

from assayproc.stats import distributions

DF = np.array([1, 2, 3.7, 10, 158.3, 1200, 1e6])


def test_t_p_values_equal_scipy_far_into_the_tail():
    t = np.array([0, 1e-4, 0.5, -1.7, 1.75, 2, 8, 30, np.inf])[:, None]
    expected = 2 * special.stdtr(DF, -np.abs(t))
    np.testing.assert_allclose(distributions.compute_t_p_values(t, DF), expected, rtol=1e-8)


def test_t_p_value_is_nan_without_statistic_or_df():
    assert np.isnan(distributions.compute_t_p_values([np.nan, 1], [5, 0])).all()


def test_f_p_values_equal_scipy():
    f = np.array([0.1, 1, 4, 50])[:, None]
    actual = distributions.compute_f_p_values(f, 14, DF)
    np.testing.assert_allclose(actual, special.fdtrc(14, DF, f), rtol=1e-8)


def test_t_multipliers_equal_scipy():
    actual = distributions.compute_t_multipliers([*DF, 0])
    np.testing.assert_allclose(actual, [*special.stdtrit(DF, 0.975), np.nan], rtol=1e-8)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_polygamma_equals_scipy(order):
    x = np.array([0.01, 0.5, 1, 7.3, 600, 1e7])
    actual = distributions.compute_polygamma(order, x)
    np.testing.assert_allclose(actual, special.polygamma(order, x), rtol=1e-12)


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.95, 0.97, 0.99, 0.995, 0.999999])
def test_t_quantile_equals_scipy(confidence):
    for df in (*range(1, 60), 100, 383, 766, 3070):
        expected = -special.stdtrit(df, (1 - confidence) / 2)
        assert distributions.compute_t_quantile(confidence, df) == pytest.approx(expected, 1e-11)
