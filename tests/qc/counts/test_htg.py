"""Tests of HTG EdgeSeq QC."""

import numpy as np
import pandas as pd
import pytest

import assayproc
from assayproc.demo.htg import simulate_export


def load_expected_qc(shared, profile, file):
    table = pd.read_csv(shared / f"corpus/htg/EXPECTED_QC_{profile}.tsv", sep="\t")
    return table[table["file"] == file].set_index("sample")


@pytest.mark.parametrize(
    "file", ["gpl3_htp_with_controls.csv", "gpl3_htp_strict_ooxml_date_names.xlsx"]
)
def test_transcriptome_qc_matches_htganalyzer(shared, file):
    expected_table = load_expected_qc(shared, "htp", file).rename(columns={"nc_pct": "neg_pct"})
    qc = assayproc.process(shared / "corpus/htg" / file).qc.loc[expected_table.index]
    metrics = ["target_reads", "pos_pct", "neg_pct", "gdna_pct", "ercc_pct", "target_median"]
    np.testing.assert_allclose(qc[metrics], expected_table[metrics], rtol=1e-5)
    assert list(qc["status"]) == list(expected_table["verdict"])


@pytest.mark.parametrize(
    ("file", "profile"),
    [("pio_instrument_layout.xlsx", "ant"), ("mouse_parser52_sheet.csv", "ant, borrowed")],
)
def test_ant_metrics_match_htgqc_and_z_score_rule_only_warns(shared, file, profile):
    expected_table = load_expected_qc(shared, "ant", file).rename(columns={"total": "total_reads"})
    result = assayproc.process(shared / "corpus/htg" / file)
    qc = result.qc.loc[expected_table.index]
    metrics = ["total_reads", "pos_pct", "neg_pct", "neg_z"]
    np.testing.assert_allclose(qc[metrics], expected_table[metrics], rtol=1e-5)
    has_no_signal = qc["top_over_background"] < 4
    assert set(expected_table["verdict"][has_no_signal]) <= {"fail"}
    assert list(qc["status"] == "fail") == list((expected_table["pos_pct"] > 40) | has_no_signal)
    assert list(qc["status"] == "pass") == list(expected_table["verdict"] == "pass")
    assert result.checks.profile.split(" from")[0] == profile


def test_z_score_rule_is_not_evaluable_with_five_samples(tmp_path):
    (tmp_path / "plate.csv").write_bytes(simulate_export(5))
    qc = assayproc.process(tmp_path).qc
    assert qc["not_evaluable"].str.contains("it takes 6 samples").all()


def test_table_without_controls_is_not_evaluable_and_empty_well_fails(tmp_path):
    table = tmp_path / "counts.csv"
    table.write_text("probe,a,b\nKRT5,50,0\nKRT7,350,0\nTP63,600,0\n")
    result = assayproc.process(table, assay="htg")
    assert result.qc["status"].to_dict() == {"a": "pass", "b": "fail"}
    assert "no QC profile" in result.qc.loc["a", "not_evaluable"]
    assert result.normalized.loc["a"].tolist() == [5e4, 3.5e5, 6e5]


def test_failed_well_does_not_change_other_verdicts(shared, tmp_path):
    raw = assayproc.read(shared / "corpus/htg/pio_instrument_layout.xlsx")
    raw.drop("Sample13").T.to_csv(tmp_path / "without.csv")
    raw.loc["Sample13", raw.columns.str.contains(r"ANT\d")] = 9000
    raw.T.to_csv(tmp_path / "beside.csv")
    without_failed, with_failed = (
        assayproc.process(tmp_path / f"{n}.csv").qc for n in ("without", "beside")
    )
    assert with_failed.loc["Sample13", "status"] == "fail"
    compared = without_failed.drop(columns="neg_z")
    pd.testing.assert_frame_equal(with_failed.loc[compared.index, compared.columns], compared)


def test_assay_limit_applies_without_qc_profile(tmp_path):
    (tmp_path / "counts.csv").write_text("probe,a,b\nKRT5,10,1\nKRT7,30,2\nTP63,600,500\n")
    (tmp_path / "a.toml").write_text('platform = "htg"\nqc.depth.min = 640')
    qc = assayproc.process(tmp_path / "counts.csv", assay=tmp_path / "a.toml").qc
    assert qc["status"].to_dict() == {"a": "pass", "b": "fail"}
    assert "target reads" not in qc.loc["a", "not_evaluable"]


def test_sparse_wells_fail_without_the_control_probes(shared):
    file = "gpl3_htp_with_controls.csv"
    expected_table = load_expected_qc(shared, "htp", file)
    counts = assayproc.read(shared / "corpus/htg" / file).loc[expected_table.index].iloc[:, :2000]
    counts.attrs.clear()
    # Ten times the depth, so that the depth rule fails no well.
    qc = assayproc.process(counts * 10, assay="htg").qc
    is_sparse = expected_table["target_median"] == 0
    assert is_sparse.sum() == 2
    assert qc.loc[is_sparse, "reasons"].str.contains("missing negative controls").all()
    assert list(qc["status"] == "fail") == list(is_sparse)
