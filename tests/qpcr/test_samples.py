"""Tests of assigning qPCR wells to samples, targets and roles."""

import pytest

from tests.qpcr.builders import analyse_runs, get_ddct_row, get_verdict, make_plate, make_sheet

GOOD = {"T": [25.0], "REF": [20.0]}
CONTAMINATED = {"T": [26.0], "REF": [None]}


def get_roles(analysis):
    return {name: sample.role for name, sample in analysis.samples.items()}


@pytest.mark.parametrize("role", ["ntc", "NTC", "No template control", "blank"])
def test_sheet_role_marks_sample_as_blank(role):
    analysis = analyse_runs(
        make_plate({"S": GOOD, "X": CONTAMINATED}), sheet=make_sheet({"sample": "X", "role": role})
    )
    assert (get_roles(analysis)["X"], len(analysis.withheld)) == ("ntc", 1)


def test_negative_control_is_blank_unless_sheet_role_is_control():
    run = make_plate({"S": GOOD, ("WT", "negative"): GOOD})
    assert get_verdict(analyse_runs(run), "S").status == "fail"
    analysis = analyse_runs(run, sheet=make_sheet({"sample": "WT", "role": "control"}))
    assert analysis.expression.samples == ("S", "WT")


def test_sample_named_ntc_is_quantified_if_calibrator_or_sheet_sample():
    run = make_plate({"S": GOOD, "NTC": GOOD})
    assert get_ddct_row(analyse_runs(run, calibrator="NTC"), "S").rq == 1
    analysis = analyse_runs(run, sheet=make_sheet({"sample": "NTC", "role": "sample"}))
    assert analysis.expression.samples == ("S", "NTC")


def test_ntc_named_as_export_calibrator_remains_ntc():
    analysis = analyse_runs(make_plate({"NTC": CONTAMINATED, "S": GOOD}, calibrator="NTC"))
    assert (get_roles(analysis)["NTC"], len(analysis.withheld)) == ("ntc", 1)


def test_ntc_wells_with_patient_name_are_not_replicates():
    run = make_plate({("S", "ntc"): {"T": [38.0]}, "S": GOOD})
    analysis = analyse_runs(run, sheet=make_sheet({"sample": "S", "role": "sample", "age": "60"}))
    assert get_roles(analysis) == {"S (NTC)": "ntc", "S": "unknown"}
    assert (get_ddct_row(analysis, "S").dct, analysis.annotations["S"]["age"]) == (5, "60")


def test_positive_control_is_normalized_with_control_role():
    analysis = analyse_runs(make_plate({"S": GOOD, ("", "positive"): GOOD}))
    assert analysis.expression.samples == ("S", "Positive control")
    assert analysis.annotations["Positive control"] == {"role": "control"}


def test_unnamed_wells_get_verdict_only_if_amplified():
    analysis = analyse_runs(make_plate({"S": GOOD, "": {"T": [25.0], "": [None]}}))
    assert get_verdict(analysis, "(no name)").status == "fail"
    assert "(B1)" in get_verdict(analysis, "(no name)").reasons
    assert (analysis.expression.samples, analysis.problem) == (("S",), None)


@pytest.mark.parametrize(
    ("samples", "lacking"),
    [
        ({"": GOOD}, "names no samples for"),
        (
            {"S": {"": [{"cq": 20.0, "dye": "SYBR"}, {"cq": 30.0, "dye": "SYBR"}]}},
            "names no targets",
        ),
        ({"": {"": [20.0]}}, "names no samples or targets"),
        ({"": {"": [None]}}, "names no samples or targets"),
        ({("", "ntc"): CONTAMINATED}, "only controls"),
    ],
)
def test_export_without_names_requests_plate_map(samples, lacking):
    analysis = analyse_runs(make_plate(samples), housekeeping=())
    assert lacking in analysis.problem.problem
    assert "plate map" in analysis.problem.fix
    assert all("replicate SD" not in v.reasons for v in analysis.checks.verdicts)


@pytest.mark.parametrize(
    "names",
    [("Ctrl", "ctrl"), ("T 3", "T3"), ("T-3", "T_3"), ("Ctrl", "Ctrl."), ("T3", "\uff343")],
)
def test_spelling_variants_stay_separate_with_warning(names):
    analysis = analyse_runs(make_plate(dict.fromkeys(names, GOOD)))
    assert analysis.expression.samples == names
    assert f"are kept apart: {' / '.join(names)}" in analysis.warnings[0]


@pytest.mark.parametrize("names", [("1.1", "11"), ("P1 1", "P11"), ("CD4-", "CD4"), ("1-1", "11")])
def test_separator_between_digits_or_minus_sign_is_no_spelling_variant(names):
    assert not analyse_runs(make_plate(dict.fromkeys(names, GOOD))).warnings


def test_duplex_dyes_are_used_as_targets():
    wells = [{"cq": 25.0, "dye": "FAM", "well": "A1"}, {"cq": 20.0, "dye": "HEX", "well": "A1"}]
    analysis = analyse_runs(make_plate({"S": {"": wells}}), housekeeping=("HEX",))
    assert get_ddct_row(analysis, "S", "FAM").dct == 5
    assert "each dye stands for one: FAM, HEX" in analysis.warnings[0]


def test_rotor_gene_pages_are_used_as_targets():
    tubes = [{"cq": cq, "page": page, "dye": "Green"} for page, cq in (("T", 25.0), ("28S", 10.0))]
    assert (
        get_ddct_row(analyse_runs(make_plate({"S": {"": tubes}}), housekeeping=("28S",)), "S").dct
        == 15
    )


def test_two_dyes_with_same_target_are_not_replicates():
    wells = [{"cq": 25.0, "dye": "FAM", "well": "A1"}, {"cq": 29.0, "dye": "HEX", "well": "A1"}]
    analysis = analyse_runs(make_plate({"S": {"T": wells, "REF": [20.0]}}))
    assert analysis.expression.genes == ("T (FAM)", "T (HEX)")
