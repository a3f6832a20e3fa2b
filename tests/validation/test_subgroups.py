import pytest

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.validation.subgroups import find_subgroups
from assayproc.validation.validate import build_validation_tables
from parsers.core.errors import InputError
from tests.validation.builders import SURVIVAL_SHEET, assert_estimate, run_validation


def find_members(column, cells, specification):
    rows = {str(index): {column: cell} for index, cell in enumerate(cells.split("|"))}
    subgroups = find_subgroups(rows, [specification])
    return {name: "".join(sorted(samples)) for name, samples in subgroups.items()}


@pytest.mark.parametrize(
    ("specification", "name", "expected"),
    [
        # coxph(Surv(t, e) ~ m, d[...])
        ("sex", "sex=female", [3.569044666, 1.499338816, 8.495798076, 0.004036644153]),
        ("age=60..70", "age=60..70", [3.967440626, 0.9169503921, 17.16623414, 0.06518969573]),
    ],
)
def test_subgroup_hazard_ratio_matches_r(specification, name, expected):
    validation, _ = run_validation(SURVIVAL_SHEET, subgroups=(specification,))
    rows = {(row.subgroup, row.measure): row for row in validation.statistics}
    assert_estimate(rows[name, "hazard ratio per unit"], expected)
    assert rows["", "hazard ratio per unit"].n == 24


@pytest.mark.parametrize(
    ("column", "cells", "specification", "expected"),
    [
        (
            "stage",
            "IA|1b|Stage IA2|IIA|",
            "stage",
            {"stage=I": "012", "stage=IA": "02", "stage=IA2": "2", "stage=IB": "1"}
            | {"stage=II": "3", "stage=IIA": "3"},
        ),
        ("stage", "IA|IIB|IIIA", "Stage = 1, ii", {"Stage=1, ii": "01"}),
        ("kind", "F|f|N|R|n/a", "kind", {"kind=F": "01", "kind=N": "2", "kind=R": "3"}),
        ("egfr", "Yes|y|0|no", "egfr", {"egfr=0": "23", "egfr=Yes": "01"}),
        ("dose", "10|2|2,0", "dose", {"dose=2": "12", "dose=10": "0"}),
        ("nodule_size_cm", "0.5|0.6|2|2.1", "nodule_size_mm=6..20", {"nodule_size_mm=6..20": "12"}),
        ("dose", "1|8|9", "dose=8..", {"dose=8..": "12"}),
    ],
)
def test_specification_selects_samples(column, cells, specification, expected):
    assert find_members(column, cells, specification) == expected


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("chemo=maybe", "no eligible sample has chemo"),
        ("age", r"age=LOW\.\.HIGH"),
        ("age=70..60", "not a range"),
        ("sex=1..2", "not a number"),
        ("sex=", "not understood"),
        ("site", "gives no site"),
    ],
)
def test_invalid_specification_is_rejected(specification, message):
    with pytest.raises(InputError, match=message):
        run_validation(SURVIVAL_SHEET, subgroups=(specification,))


def test_patient_counts_in_the_subgroup_of_each_specimen_type():
    sheet = {
        "marker": "1 -1 -2 -3",
        "label": "yes yes no no",
        "patient": "A A B B",
        "kind": "biopsy resection " * 2,
    }
    validation, _ = run_validation(sheet, subgroups=("kind",))
    accuracies = {r.subgroup: r.detail for r in validation.statistics if r.measure == "accuracy"}
    assert accuracies == {"": "2 of 2", "kind=biopsy": "2 of 2", "kind=resection": "1 of 2"}


def test_tiny_and_empty_subgroups_are_reported():
    sheet = SURVIVAL_SHEET | {"site": "=1+2 " + "b " * 22 + "c"}
    validation, _ = run_validation(sheet, subgroups=("site", "age=100.."), adjust=("age",))
    notes = b"".join(iter_csv_lines(build_validation_tables(validation)["notes"])).decode()
    assert "site==1+2: Survival: nothing to fit" in notes
    assert "age=100..: No eligible sample" in notes
