"""`precision` on matrices: the CLSI example, factors, messages and acceptance limits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.report.browser import MARKUP_NAMES, ParsedPage
from tests.study.builders import read_output, run_study, simulate_matrix

DAYS, RUNS = np.repeat([1, 2, 3], 4), np.tile([1, 1, 2, 2], 3)
SHEET = {"specimen": "pool", "day": DAYS, "run": RUNS}


def run_precision(directory, matrix, sheet, *options):
    return run_study(directory, "precision", matrix, sheet, *options)


def read_pooled(directory, analyte="G0"):
    table = read_output(directory, "precision")
    return table[table["specimen"].isna() & (table["analyte"] == analyte)].set_index("component")


def write_limits(directory, *entries):
    (directory / "assay.toml").write_text(f"acceptance = [{', '.join(entries)}]")
    return "--assay", directory / "assay.toml"


@pytest.mark.parametrize("options", [("--factors", "day,run"), ("--factors", "Run,Day"), ()])
def test_glucose_example_equals_clsi(shared, tmp_path, options):
    data = pd.read_csv(shared / "oracles/precision/glucose.csv").rename(index="S{}".format)
    matrix = pd.DataFrame({"G0": data["result"], "G1": data["result"] * 2})
    sheet = {"specimen": "pool", "day": data["day"].array, "run": data["run"].array}
    result = run_precision(tmp_path, matrix, sheet, "--scale", "linear", "--no-report", *options)
    assert "run: 40 levels, nested in day" in result.output
    table = read_pooled(tmp_path)
    assert list(table.index) == ["repeatability", "day", "run", "total"]
    expected = np.array([2.810694, 1.399483, 1.753568, 3.596325])
    np.testing.assert_allclose(table["sd"], expected, atol=1e-6)
    np.testing.assert_allclose(table["cv"], expected / 2.442, atol=1e-6)
    # Satterthwaite's formula on the mean squares of day (19 df), run (20) and error (40).
    error, day, run = expected[:3] ** 2
    terms = np.array([error + 2 * run + 4 * day, error + 2 * run, 2 * error]) / 4
    df = np.array([40, terms.sum() ** 2 / (terms**2 / [19, 20, 40]).sum()])
    ends = table.loc[["repeatability", "total"]]
    np.testing.assert_allclose(ends["df"], df, rtol=1e-5)
    high = ends["sd"] * np.sqrt(df / stats.chi2.ppf(0.025, df))
    np.testing.assert_allclose(ends["high"], high, rtol=1e-5)


def test_molania_replicates_equal_lme4(shared, tmp_path):
    cohort = shared / "cohorts/nanostring_molania2019"
    sheet = pd.read_csv(cohort / "samples.csv").query("low_signal == 0")
    inputs = [cohort / "expression.csv.gz", "--scale", "log2"]
    run_precision(tmp_path, inputs, sheet, "--factors", "cartridge", "--no-report")
    # lmer(AASS ~ specimen + (1 | specimen:cartridge)), on the specimens that have replicates.
    np.testing.assert_allclose(
        read_pooled(tmp_path, "AASS")["sd"][:2], [0.5809155, 0.5527291], atol=2e-6
    )


def test_log2_sd_gives_cv_of_linear_values(tmp_path):
    matrix = simulate_matrix(12)
    run_precision(tmp_path, matrix, {"specimen": "pool"}, "--no-report")
    total = read_pooled(tmp_path).loc["total"]
    assert total["sd"] == pytest.approx(matrix["G0"].std())
    distribution = stats.lognorm(total["sd"] * np.log(2))
    assert total["cv"] == pytest.approx(100 * distribution.std() / distribution.mean())


@pytest.mark.parametrize(
    ("column", "suffix", "statement"),
    [
        ("operator", "", "operator: 2 levels, crossed with day"),
        ("operator", ":nested", "operator: 6 levels, nested in day"),
        ("run", ":crossed", "run: 2 levels, crossed with day"),
        ("kit", "", "write kit:crossed if"),
    ],
)
def test_recurring_labels_are_read_as_stated(tmp_path, column, suffix, statement):
    sheet = {"specimen": "pool", "day": DAYS, column: RUNS}
    options = ("--factors", f"day,{column}{suffix}", "--no-report")
    result = run_precision(tmp_path, simulate_matrix(12), sheet, *options)
    assert statement in result.output
    assert result.exit_code == (column == "kit")


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ({"day": DAYS}, (), "no column 'specimen'"),
        ({"specimen": range(12)}, (), "no two usable samples have the same `specimen`"),
        (SHEET, ("--factors", "operator"), "no column 'operator' with values"),
        (SHEET, ("--factors", "specimen"), "cannot be a factor"),
        (SHEET | {"input_ng": "50 ng"}, (), "`input_ng` of S0 is '50 ng'"),
    ],
)
def test_bad_design_is_refused_with_its_cause(tmp_path, sheet, options, message):
    result = run_precision(tmp_path, simulate_matrix(12), sheet, *options)
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert message in result.output


def test_inestimable_components_are_explained_and_never_pass(tmp_path):
    sheet = {"specimen": "pool", "day": DAYS, "lot": DAYS, "operator": "A"}
    limits = write_limits(
        tmp_path,
        '{measure = "sd", analyte = "g0", component = "repeatability", max = 5}',
        '{measure = "sd", analyte = "G0", component = "lot", max = 5}',
        '{measure = "sd", analyte = "G0", max = 5}',
        '{measure = "sd", analyte = "G0", max = 0.001}',
        '{measure = "limit_of_blank", analyte = "G0", max = 5}',
    )
    run_precision(tmp_path, simulate_matrix(12), sheet, "--factors", "operator,lot,day", *limits)
    assert list(read_pooled(tmp_path)["sd"].notna()) == [True, False, False, False, True]
    verdicts = ["pass", "not estimated", "not estimated", "fail", "not estimated"]
    assert list(read_output(tmp_path, "acceptance")["verdict"]) == verdicts
    page = ParsedPage((tmp_path / "out/report.html").read_bytes())
    assert [row["Verdict"] for row in page.get_table_rows("Verdict")] == verdicts
    assert "Lot: the design cannot separate it from day" in page.text
    assert "no specimen was measured in more than one operator" in page.text


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{measure = "sd", analyte = "G0"}', "needs `min` or `max`"),
        ('{measure = "call_agreement", analyte = "G0", min = 0.95}', "in percent"),
        ('{measure = "sd", analyte = "G99", max = 1}', "neither a gene nor a signature"),
    ],
)
def test_bad_limit_is_refused(tmp_path, entry, message):
    result = run_precision(tmp_path, simulate_matrix(12), SHEET, *write_limits(tmp_path, entry))
    assert result.exit_code == 1
    assert message in result.output


def test_lot_bias_is_that_of_a_paired_t_test(tmp_path):
    matrix = simulate_matrix(12)
    sheet = {"specimen": np.repeat(MARKUP_NAMES, 2), "lot": ["=1+2", "<b>new</b>"] * 6}
    run_precision(tmp_path, matrix, sheet)
    row, values = read_output(tmp_path, "lot_bias").iloc[0], matrix["G0"].to_numpy()
    expected = stats.ttest_rel(values[1::2], values[::2]).confidence_interval()
    assert (row["lot"], row["baseline_lot"], row["n"]) == ("<b>new</b>", "'=1+2", 6)
    assert (row["low"], row["high"]) == pytest.approx(expected)
    sd = (values[1::2] - values[::2]).std(ddof=1)
    assert row["agreement_high"] == pytest.approx(row["bias"] + 1.96 * sd)
    page = ParsedPage((tmp_path / "out/report.html").read_bytes())
    assert "all genes: lot <b>new</b> minus lot =1+2" in page.figures


@pytest.mark.parametrize(("count", "expected"), [(20, 19.5), (5, 3 + 1.645 * 16 / 15 * 2.5**0.5)])
def test_limit_of_blank_follows_ep17(tmp_path, count, expected):
    matrix = 2 ** simulate_matrix(count + 2)
    matrix["G0"] = [*range(1, count + 1), 500, 510]
    sheet = {"specimen": [""] * count + ["pool"] * 2, "role": ["blank"] * count + [""] * 2}
    run_precision(tmp_path, matrix, sheet, "--scale", "linear", "--no-report")
    assert read_output(tmp_path, "blanks")["limit_of_blank"][0] == pytest.approx(expected)


def test_undetected_replicate_removes_its_specimen_from_that_gene(tmp_path):
    ct = simulate_matrix(12) + 18
    ct.loc["S0", "G0"] = 40
    run_precision(tmp_path, ct, {"specimen": list("ab") * 6}, "--scale", "ct", "--no-report")
    total = read_pooled(tmp_path).loc["total"]
    assert (total["n"], total["sd"]) == (6, pytest.approx(ct["G0"][1::2].std()))
    assert "not detected in 1 of 6 replicates" in set(read_output(tmp_path, "precision")["note"])


def test_table_past_the_row_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("assayproc.study.precision.MAX_TABLE_ROWS", 79)
    result = run_precision(tmp_path, simulate_matrix(12), {"specimen": "pool"})
    assert (result.exit_code, "would give 80 rows" in result.output) == (1, True)


def test_report_and_tables_keep_users_text_as_text(tmp_path):
    matrix = simulate_matrix(12).rename(columns={"G0": "<b>G0</b>", "G1": "=1+2"})
    sheet = {
        "specimen": ["=1+2"] * 6 + ["<b>pool</b>"] * 6,
        "lot": ["=1+2"] * 3 + ["<b>lot</b>"] * 6 + ["=1+2"] * 3,
    }
    assert run_precision(tmp_path, matrix, sheet).exit_code == 0
    for name in ("precision", "lot_bias"):
        cells = set(read_output(tmp_path, name).to_numpy().ravel())
        assert ("'=1+2" in cells, "=1+2" in cells) == (True, False)
    page = ParsedPage((tmp_path / "out/report.html").read_bytes())
    assert "<b>lot</b>" in page.text
    figures = str([page.figures, page.choices.values()])
    assert "&lt;b&gt;G0" in figures
    assert not any(text in figures for text in ("<b>pool", "<b>G0"))


def test_signature_without_scores_is_reported_with_its_cause(tmp_path):
    result = run_precision(tmp_path, simulate_matrix(12), SHEET, "--signature", "krt5-agr2")
    assert "krt5-agr2 has no score for 12 of 12 samples. No call: 0 of 2 genes" in result.output
