"""The default floor, and the version 1 references that keep the earlier one."""

import json

import pytest

import assayproc
from benchmarks.lots import (
    compute_mean_gap,
    load_replicates,
    measure_flattened_fraction,
    measure_input_bias,
)
from tests.builders import write_files

# Simulated. The negatives' geometric mean is 8, so ACTB's net counts give factors 10 and 0.1.
TABLE = """CodeClass,Name,Accession,low,high
Positive,POS_A(128),a,12800,12800
Positive,POS_B(32),a,3200,3200
Positive,POS_C(8),a,800,800
Positive,POS_D(2),a,200,200
Positive,POS_E(0.5),a,50,50
Negative,NEG_A(0),a,4,4
Negative,NEG_B(0),a,16,16
Housekeeping,ACTB,a,108,10008
Endogenous,KRT5,a,58,58
Endogenous,KRT7,a,2,2
Endogenous,TP63,a,5008,5008
"""


@pytest.fixture
def table(tmp_path):
    return write_files(tmp_path, {"counts.csv": TABLE}) / "counts.csv"


def test_the_floor_does_not_rise_with_low_input_or_flatten_high_input(table):
    normalized = assayproc.process(table).normalized
    assert normalized["KRT7"].to_dict() == pytest.approx({"low": 10, "high": 1})
    assert normalized["KRT5"].to_dict() == pytest.approx({"low": 500, "high": 5})


def test_a_housekeeper_at_the_background_counts_as_ten(table):
    table.write_text(TABLE + "Housekeeping,TBP,a,1008,0\n")
    # The geometric mean of 10,000 and 10 is 316.2.
    expected = 5000 * 1000 / 100_000**0.5
    assert assayproc.process(table).normalized.loc["high", "TP63"] == pytest.approx(expected)


@pytest.mark.parametrize("assay", [None, "ncounter", "no-steps.toml"])
def test_a_version_1_reference_keeps_its_floor(table, tmp_path, monkeypatch, assay):
    monkeypatch.chdir(tmp_path)
    assayproc.fit_reference(table, "new.json")
    stored = json.loads((tmp_path / "new.json").read_bytes())
    steps = [  # as release 0.2.0 wrote them
        {"step": "background", "only": None, "level": "geomean", "mode": "subtract", "floor": 10},
        {"step": "positive", "only": None, "target": 1000, "pos_f": True},
        {"step": "housekeeping", "only": "mrna", "target": 1000, "genes": []},
    ]
    stored["assay"]["steps"] = steps
    stored |= {"version": 1, "steps": [*steps[:2], steps[2] | {"genes": ["ACTB"]}]}
    files = {"old.json": json.dumps(stored), "no-steps.toml": 'platform = "ncounter"'}
    write_files(tmp_path, files)
    normalized = assayproc.process(table, reference="old.json", assay=assay).normalized
    assert normalized["KRT7"].to_dict() == pytest.approx({"low": 100, "high": 1})


def test_undetected_genes_hardly_follow_the_rna_input_in_the_blood_study(shared):
    assert measure_input_bias("10 before scaling") == (73, pytest.approx(0.36, abs=0.005))
    assert measure_input_bias()[1] < 0.09


@pytest.mark.parametrize("study", ["Molania", "ovd", "hld"])
def test_real_replicates_agree_no_worse_and_detected_counts_are_not_flattened(shared, study):
    levels, pairs = load_replicates(study)
    earlier_levels, _ = load_replicates(study, "10 before scaling")
    assert compute_mean_gap(levels, *pairs.T) <= compute_mean_gap(earlier_levels, *pairs.T)
    assert measure_flattened_fraction(levels) < 0.03
