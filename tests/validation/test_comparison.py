"""Two signatures against survival: the marker and age. Expected values are R's."""

from functools import cache

import pytest

from tests.validation.builders import (
    SURVIVAL_SHEET,
    assert_estimate,
    make_column_signature,
    run_validation,
)


def compare_with_age(sheet):
    signatures = map(make_column_signature, ("marker", "age"))
    return run_validation(sheet, *signatures, horizons=(10, 25))


@cache
def get_comparison_statistics():
    return compare_with_age(SURVIVAL_SHEET)[1]


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        # riskRegression::Score(list(d$m, d$age), Hist(t, e) ~ 1, d, times = 10)$AUC$contrasts
        ("AUC at 10 less that of age", [0.1378316, -0.11490423, 0.39056744, 0.28512249]),
        # f <- coxph(Surv(t, e) ~ age + scale(m), d); anova(single, f); cox.zph(f)
        ("hazard ratio per SD of marker beside age", [3.66668, 1.707611, 7.873307, 0.000861152]),
        ("likelihood-ratio test of marker beside age", [13.38797, None, None, 0.0002532435]),
        ("likelihood-ratio test of age beside marker", [2.75137, None, None, 0.09717110725]),
        ("proportional-hazards test of marker beside age", [None, None, None, 0.5495570713]),
        ("proportional-hazards test of age beside marker", [None, None, None, 0.3814598373]),
    ],
)
def test_comparison_matches_r(measure, expected):
    assert_estimate(get_comparison_statistics()[measure], expected)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("NRI at 25 of marker beside age", 1.191922058),
        ("IDI at 25 of marker beside age", 0.3994603377),
        ("NRI at 25 of age beside marker", 0.1023458191),
        ("IDI at 25 of age beside marker", 0.02566747373),
    ],
)
def test_reclassification_matches_r_risks_and_weights(measure, expected):
    # Weighted means in R, of survfit's risks with the weights of riskRegression::ipcw.
    row = get_comparison_statistics()[measure]
    assert row.value == pytest.approx(expected, rel=1e-5)
    assert row.low < row.value < row.high


def test_uncensored_reclassification_matches_hmisc():
    _, statistics = compare_with_age(SURVIVAL_SHEET | {"os_event": "1 " * 24})
    # Hmisc 4.8: improveProb(risk by age, risk by age + m, d$t <= 25), with survfit's risks.
    values = [statistics[f"{name} at 25 of marker beside age"].value for name in ("NRI", "IDI")]
    assert values == pytest.approx([0.875, 0.2875557324], rel=1e-5)


def test_collinear_signatures_get_no_joint_model():
    validation, statistics = compare_with_age(SURVIVAL_SHEET | {"marker": SURVIVAL_SHEET["age"]})
    assert not any("beside" in measure for measure in statistics)
    assert statistics["AUC at 25 less that of age"].p == 1
    assert any("no finite Cox model together" in note for note in validation.findings[0].notes)


def test_only_statistics_that_involve_a_trained_signature_are_marked_in_sample():
    signatures = map(make_column_signature, ("marker", "age"))
    validation, _ = run_validation(
        SURVIVAL_SHEET, *signatures, in_sample_names={"age"}, horizons=(3,), subgroups=("sex=f",)
    )
    assert {
        (row.signature, row.analysis, row.detail.startswith("on training samples"))
        for row in validation.statistics
        if row.analysis != "treatment"
    } == {("marker", "survival", False), ("marker", "comparison", True), ("age", "survival", True)}
