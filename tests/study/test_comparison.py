"""The design, messages and report of `compare`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.cli.test_process import list_imported_modules
from tests.report.browser import MARKUP_NAMES, ParsedPage
from tests.study.builders import read_output, run_study, simulate_matrix

ARMS = ["a", "b"] * 4
ARM_OPTIONS = ("--group", "arm", "--baseline", "a")


def run_compare(directory, matrix, sheet, *options):
    return run_study(directory, "compare", matrix, sheet, *ARM_OPTIONS, "--no-report", *options)


def test_technical_replicates_are_averaged(tmp_path):
    matrix = simulate_matrix(8, 3)
    specimens = ["x", "y", "X ", "y", "", "", "z", "w"]
    assert run_compare(tmp_path, matrix, {"arm": ARMS, "specimen": specimens}).exit_code == 0
    row, g = read_output(tmp_path, "comparison").set_index("gene").loc["G0"], matrix["G0"].array
    expected = stats.ttest_ind([(g[1] + g[3]) / 2, g[5], g[7]], [(g[0] + g[2]) / 2, g[4], g[6]])
    assert (row["n"], row["n_baseline"]) == (3, 3)
    assert row["t"] == pytest.approx(expected.statistic)


def test_replicates_on_two_cartridges_are_adjusted_for_both(tmp_path):
    cartridges = np.array([1, 1, 2, 2, 1, 2, 2, 1])
    matrix = simulate_matrix(8, 3)
    matrix["G0"] = 8 + 1.5 * (np.array(ARMS) == "b") + 0.7 * cartridges
    sheet = {"arm": ARMS, "cartridge": cartridges, "specimen": list("ABACDEFG")}
    run_compare(tmp_path, matrix, sheet, "--covariate", "cartridge")
    table = read_output(tmp_path, "comparison").set_index("gene")
    assert table.loc["G0", "log2_fold_change"] == pytest.approx(1.5)


def test_spellings_of_a_group_are_merged_but_signs_are_not(tmp_path):
    arms = ["A", " a", "ER+", "er +", "ER-", "er-", "none", "None"]
    result = run_compare(tmp_path, simulate_matrix(), {"arm": arms})
    assert set(read_output(tmp_path, "comparison")["group"]) == {"ER+", "ER-", "none"}
    assert "'ER+', 'er +' are read as one group" in result.output


def test_unusable_samples_are_listed(tmp_path):
    sheet = {
        "sample": [*(f"S{i}" for i in range(7)), "S99"],
        "arm": [*ARMS[:5], "NA", "a", "b"],
        "role": ["", "", "", "", "positive", "", "ntc", ""],
    }
    result = run_compare(tmp_path, simulate_matrix(), sheet)
    assert dict(read_output(tmp_path, "excluded")[["name", "reason"]].values) == {
        "S4": "a control: positive",
        "S5": "no `arm`",
        "S6": "a blank",
        "S7": "no row in the sheet",
    }
    assert "Left out 4 samples" in result.output
    assert "no sample for 1 row of sheet.csv: S99" in result.output


@pytest.mark.parametrize(("kind", "column_count"), [("numeric", 3), ("category", 5)])
def test_numeric_covariate_is_read_as_declared(tmp_path, kind, column_count):
    matrix, batches = simulate_matrix(8, 1), np.array([1, 1, 2, 2, 2, 5, 9, 9])
    run_compare(tmp_path, matrix, {"arm": ARMS, "Batch": batches}, "--covariate", f"Batch:{kind}")
    terms = batches if kind == "numeric" else np.equal.outer(batches, [2, 5, 9])
    design = np.column_stack([np.ones(8), terms, np.array(ARMS) == "b"])
    assert design.shape[1] == column_count
    expected = np.linalg.lstsq(design, matrix["G0"])[0][-1]
    assert read_output(tmp_path, "comparison")["log2_fold_change"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ({"group": ARMS}, (), "no column 'arm' with values, which --group needs"),
        ({"arm": ["x", "y"] * 4}, (), "no usable sample is 'a': `arm` has 'x', 'y'"),
        ({"arm": ["a"] * 8}, (), "no usable sample is in a second group"),
        ({"arm": ["a"] * 7 + ["b"]}, (), "the group 'b' has only one specimen"),
        ({"arm": ARMS, "specimen": list("pqrqsqtq")}, (), "'b' has only one specimen"),
        ({"arm": ARMS, "specimen": list("ppqqrrss")}, (), "add --pairs patient"),
        (
            {"arm": ARMS, "batch": [1, 1, 2, 2, 3, 3, 4, 4]},
            ("--covariate", "batch"),
            "batch:numeric",
        ),
        ({"arm": ARMS, "lot": ["x", "y"] * 4}, ("--covariate", "lot"), "confounded with `lot`"),
        ({"arm": ARMS, "age": [*range(60, 67), ">89"]}, ("--covariate", "age"), "S7 is '>89'"),
        ({"arm": ARMS, "patient": list("ppqrstuv")}, ("--pairs", "patient"), "8 terms for 8"),
        ({"arm": ARMS}, ("--covariate", "arm"), "both the group and a covariate"),
        ({"arm": ARMS, "sample": list("pqrstuvw")}, (), "no sample can be analysed"),
        ({"arm": ARMS}, ("--scale", "linear"), "use --scale log2"),
        ({"arm": ARMS}, ("--housekeeping", "G1"), "is normalized already"),
    ],
)
def test_bad_design_is_refused_with_its_cause(tmp_path, sheet, options, message):
    result = run_compare(tmp_path, simulate_matrix(), sheet, *options)
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert message in result.output


@pytest.mark.parametrize(("plates", "is_confounded"), [("xyxy", True), ("xxyy", False)])
def test_confounding_is_found_among_four_samples(tmp_path, plates, is_confounded):
    result = run_compare(tmp_path, simulate_matrix(4), {"arm": ARMS[:4], "plate": list(plates)})
    assert ("completely confounded with `plate`" in result.output) == is_confounded


def test_molania_normals_are_confounded_with_cartridge(shared, tmp_path):
    cohort = shared / "cohorts/nanostring_molania2019"
    options = ("--group", "tissue", "--baseline", "normal", "--no-report")
    sheet = pd.read_csv(cohort / "samples.csv")
    result = run_study(tmp_path, "compare", [cohort / "raw_counts.csv"], sheet, *options)
    assert "tumor against normal is confounded with `cartridge`" in result.output
    excluded = read_output(tmp_path, "excluded").groupby("kind")["name"].agg(set)
    assert excluded["sample"] == set(sheet.query("low_signal == 1")["sample"])
    assert excluded["gene"].isdisjoint(read_output(tmp_path, "comparison")["gene"])


def test_undetected_genes_give_bounds_or_are_left_out(tmp_path):
    ct = simulate_matrix(8, 6) + 18
    ct["G0"], ct["G1"], ct["G2"], ct["G5"] = [30, 40] * 4, [40, 32] * 4, [33] + [40] * 7, 20
    ct.loc["S0", "G0"] = ct.loc["S1", "G1"] = 34
    run_compare(tmp_path, ct, {"arm": ARMS}, "--scale", "ct", "--housekeeping", "G5")
    table = read_output(tmp_path, "comparison").set_index("gene")
    assert list(table.loc[["G0", "G1"], "bound"]) == ["at most", "at least"]
    assert list(table.loc[["G0", "G1"], "log2_fold_change"]) == pytest.approx([-9, 7.5])
    assert table.loc[["G0", "G1"], ["low", "high"]].isna().values.tolist() == [[1, 0], [0, 1]]
    assert list(read_output(tmp_path, "excluded")["name"]) == ["G2"]


def test_gene_missing_in_one_group_has_no_estimate(tmp_path):
    matrix = simulate_matrix()
    matrix.loc[::2, "G3"] = np.nan
    run_compare(tmp_path, matrix, {"arm": ARMS})
    row = read_output(tmp_path, "comparison").iloc[-1]
    assert (row["gene"], row["n_baseline"]) == ("G3", 0)
    assert row[["log2_fold_change", "p", "bound"]].isna().all()


@pytest.mark.parametrize("sample_count", [6, 130])
def test_report_keeps_users_text_as_text(tmp_path, sample_count):
    matrix = simulate_matrix(sample_count).rename(columns={"G0": "<b>G0</b>"})
    names = np.resize(MARKUP_NAMES, sample_count)
    sheet = {"arm": np.resize(["=1+2", "<b>b</b>"], sample_count), "name": names, "site": names}
    run_study(tmp_path, "compare", matrix, sheet, "--group", "arm", "--baseline", "=1+2")
    assert set(read_output(tmp_path, "comparison")["baseline"]) == {"'=1+2"}
    page = ParsedPage((tmp_path / "out/report.html").read_bytes())
    assert "<b>b</b> against =1+2" in page.text
    assert len(page.choices["Each gene by group"]) == 20
    assert (
        len(page.choices["Principal components"]) == len(page.choices["Sample correlations"]) == 2
    )
    figures = str(list(page.choices.values()))
    assert "&lt;b&gt;bold" in figures
    assert not any(text in figures for text in ("<b>bold", "<b>G0", "<b>b</b>", "<a ", "<i>"))


@pytest.mark.startup
def test_compare_imports_neither_pandas_nor_scipy(tmp_path):
    run_compare(tmp_path, simulate_matrix(), {"arm": ARMS})
    inputs = (tmp_path / "matrix.csv", "--scale", "log2", "--samples", tmp_path / "sheet.csv")
    modules = list_imported_modules("compare", *inputs, *ARM_OPTIONS, "--out", tmp_path / "again")
    assert "assayproc.report.rendering" in modules
    assert not modules & {"pandas", "pyarrow", "scipy", "plotly", "jinja2"}


def test_column_past_the_level_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("assayproc.study.design.MAX_LEVELS", 3)
    sheet = {"arm": ARMS, "patient": list("ppqqrrss")}
    result = run_compare(tmp_path, simulate_matrix(), sheet, "--pairs", "patient")
    assert (result.exit_code, "`patient` has 4 different values" in result.output) == (1, True)
