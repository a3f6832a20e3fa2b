"""Tests of grouping qPCR plates into runs."""

import pytest

import assayproc
from assayproc.assay import Assay, RequiredControl
from assayproc.pipeline.process import process_runs
from assayproc.pipeline.settings import Settings
from assayproc.qpcr.grouping import group_plates
from assayproc.qpcr.model import QpcrSettings
from parsers.core.errors import InputError
from tests.qpcr.builders import (
    analyse_runs,
    get_ddct_row,
    get_verdict,
    make_plate,
    make_sheet,
    make_study,
)

FIRST_PLATE = make_plate({"S": {"T": [25.0], "REF": [20.0]}}, "one")
SECOND_PLATE = make_plate({"S": {"T": [28.0], "REF": [21.0]}}, "two")
TIED_PLATES_SHEET = make_sheet(
    {"file": "targets.txt", "plate_set": "1"}, {"file": "refs.txt", "plate_set": "1"}
)


def test_plates_with_one_file_name_stay_separate_in_a_raw_table(tmp_path):
    for directory, cq in (("monday", 25.5), ("tuesday", 28.5)):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "plate.csv").write_text(
            f"Well,Sample,Target,Cq\nA1,S,T,{cq}\nA2,S,REF,20.5\n"
        )
    raw = assayproc.read(tmp_path)
    assert raw["plate"].nunique() == 2
    raw.to_csv(tmp_path / "joined.csv", index=False)
    ddct = assayproc.process(tmp_path / "joined.csv", housekeeping=["REF"]).ddct
    assert sorted(ddct["dct"].dropna()) == [5, 8]


def test_same_name_on_untied_plates_gives_separate_samples():
    analysis = analyse_runs(SECOND_PLATE, FIRST_PLATE)
    assert (get_ddct_row(analysis, "S (one)").dct, get_ddct_row(analysis, "S (two)").dct) == (5, 7)
    assert analysis.annotations["S (one)"] == {"name": "S"}


@pytest.mark.parametrize(
    ("controls", "reported"), [((), True), ((RequiredControl(sample="S"),), False)]
)
def test_same_name_on_two_plates_warns_unless_assay_control(controls, reported):
    assay = Assay(platform="qpcr", housekeeping=("REF",), controls=controls)
    (result,) = process_runs([FIRST_PLATE, SECOND_PLATE], Settings(assay=assay))
    assert any("kept apart" in warning for warning in result.warnings) is reported


def test_tied_plates_pool_dct_against_per_plate_reference():
    second_plate = make_plate({"S": {"T": [28.0, 28.0], "REF": [21.0]}}, "two")
    ddct_row = get_ddct_row(analyse_runs(FIRST_PLATE, second_plate, tie_plates=True), "S")
    assert (ddct_row.n, ddct_row.dct) == (3, pytest.approx((5 + 7 + 7) / 3))


@pytest.mark.parametrize("tie", [{"tie_plates": True}, {"sheet": TIED_PLATES_SHEET}])
def test_reference_gene_may_be_on_tied_plate(tie):
    runs = make_plate({"S": {"T": [25.0]}}, "targets"), make_plate({"S": {"REF": [20.0]}}, "refs")
    assert get_ddct_row(analyse_runs(*runs, **tie), "S").dct == 5
    assert len(group_plates(runs, QpcrSettings(), None)) == 2
    assert "tie_plates" in str(analyse_runs(runs[0]).problem)


def test_study_with_split_targets_ties_plates():
    run = make_study(
        make_plate({"S": {"T": [25.0]}}, "a", file="study.txt"),
        make_plate({"S": {"REF": [20.0]}}, "b", file="study.txt"),
    )
    assert get_ddct_row(analyse_runs(run), "S").dct == 5


def test_study_with_complete_plates_shares_calibrator_without_pooling():
    run = make_study(
        make_plate(
            {"C": {"T": [26.0], "REF": [20.0]}, "S": {"T": [25.0], "REF": [20.0]}},
            "a",
            file="s.txt",
        ),
        make_plate({"S": {"T": [24.0], "REF": [20.0]}}, "b", file="s.txt"),
    )
    analysis = analyse_runs(run, calibrator="C")
    assert (get_ddct_row(analysis, "S (a)").rq, get_ddct_row(analysis, "S (b)").rq) == (2, 4)


def test_untied_plates_share_no_calibrator_or_ntc():
    other = make_plate(
        {"C": {"T": [26.0], "REF": [20.0]}, ("", "ntc"): {"REF": [None], "T": [None]}}, "c"
    )
    analysis = analyse_runs(FIRST_PLATE, other, calibrator="C")
    assert (get_ddct_row(analysis, "C").rq, get_ddct_row(analysis, "S").rq) == (1, None)
    assert "No RQ on one" in analysis.warnings[0]
    assert "NTC margin (cycles) not evaluable" in get_verdict(analysis, "S").not_evaluable


def test_ct_and_crt_plates_are_never_combined():
    crt = make_plate({"S": {"T": [25.0], "REF": [20.0]}}, "crt", cq_method="crt")
    assert len(group_plates([FIRST_PLATE, crt], QpcrSettings(), None)) == 2
    analysis = analyse_runs(FIRST_PLATE, crt, tie_plates=True)
    assert "Ct and others Crt" in str(analysis.problem)
    assert analysis.expression is None


def test_differing_reference_genes_require_explicit_housekeeping():
    runs = [make_plate({"S": {"A": [25.0], "B": [20.0]}}, g, reference_genes=(g,)) for g in "AB"]
    assert len(group_plates(runs, QpcrSettings(), None)) == 2
    assert analyse_runs(*runs, housekeeping=("A",)).expression.samples == ("S (A)", "S (B)")
    assert "different reference genes" in str(
        analyse_runs(*runs, housekeeping=(), tie_plates=True).problem
    )


def test_same_plate_name_in_different_directories_gives_two_plates():
    runs = [
        make_plate({"S": {"T": [cq], "REF": [20.0]}}, file=f"{cq}/plate.txt") for cq in (25.0, 26.0)
    ]
    assert analyse_runs(*runs).expression.values.ravel().tolist() == [-5, -6]


def test_patient_row_requires_file_but_control_row_does_not():
    with pytest.raises(InputError, match="fits 2 samples"):
        analyse_runs(FIRST_PLATE, SECOND_PLATE, sheet=make_sheet({"sample": "S", "age": "60"}))
    by_file = make_sheet(
        {"sample": "S", "file": "one.txt", "age": "60"},
        {"sample": "S", "file": "two.txt", "age": "70"},
        {"file": "two.txt", "lot": "B"},
    )
    rows = analyse_runs(FIRST_PLATE, SECOND_PLATE, sheet=by_file).annotations
    assert [(row["age"], row.get("lot")) for row in rows.values()] == [("60", None), ("70", "B")]
    rows = analyse_runs(
        FIRST_PLATE, SECOND_PLATE, sheet=make_sheet({"sample": "S", "role": "control"})
    ).annotations
    assert [row["role"] for row in rows.values()] == ["control", "control"]
