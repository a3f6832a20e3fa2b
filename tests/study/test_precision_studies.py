"""`precision` on instrument files: calls, dilutions, blanks and real replicates."""

from copy import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import assayproc
from assayproc.demo import htg, qpcr
from assayproc.demo.specimens import simulate_specimens
from parsers.companions import STUDY_TABLE_HEADERS, AssayprocResultFile
from parsers.registry import read_paths
from tests.builders import write_files
from tests.study.builders import write_precision_runs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("precision")
    sheet = write_precision_runs(directory / "runs")
    (directory / "assay.toml").write_text(
        'signatures = ["hamaneh2022"]\n'
        'acceptance = [{measure = "lowest_input_ng", analyte = "hamaneh2022", max = 25}]'
    )
    settings = {"samples": sheet, "assay": directory / "assay.toml"}
    tables = assayproc.precision(directory / "runs", out=directory / "out", **settings)
    return directory, settings, tables


def test_calls_agree_and_the_repeat_distance_follows_the_total_sd(study):
    _, _, tables = study
    agreement = tables["agreement"].set_index("specimen")
    assert list(agreement.loc[["S001", "S002"], "call"]) == ["LUAD", "LUSC"]
    assert agreement.loc["", "agreement"] == 100
    total = tables["precision"].query("unit == 'score' and specimen == '' and component == 'total'")
    expected = stats.norm.ppf(0.95, scale=2**0.5 * total["sd"].item())
    assert agreement.loc["", "repeat_distance"] == pytest.approx(expected, rel=1e-3)


def test_input_that_fails_qc_does_not_hold(study):
    rows = study[2]["dilution"].set_index("input_ng")
    assert list(rows.loc[0.1, ["n", "scored", "holds"]]) == [2, 0, False]
    assert set(rows["lowest_input_ng"]) == {25}


def test_linearity_and_blanks_use_raw_counts(study):
    directory, settings, tables = study
    sheet = settings["samples"].set_index("sample")
    counts = assayproc.read(directory / "runs")["ACTB"]
    series = sheet.query("specimen == 'S001' and input_ng > 1")["input_ng"]
    expected = stats.linregress(np.log2(series), np.log2(counts[series.index]))
    row = tables["linearity"].set_index("analyte").loc["ACTB"]
    assert (row["slope"], row["r2"]) == pytest.approx((expected.slope, expected.rvalue**2))
    blanks = counts[sheet.query("role == 'ntc'").index]
    limit = tables["blanks"].set_index("analyte").loc["ACTB", "limit_of_blank"]
    assert limit == pytest.approx(blanks.mean() + 1.645 / (1 - 1 / 20) * blanks.std())


def test_result_directory_gives_the_same_tables(study):
    directory, settings, expected = study
    result = assayproc.process(directory / "runs", samples=settings["samples"])
    assayproc.write(result, directory / "results", report=False)
    actual = assayproc.precision(directory / "results", **settings)
    assert {*actual, "comparison"} == set(STUDY_TABLE_HEADERS)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(actual[name], table)


def test_every_table_is_recognized_as_own_output(study):
    errors = read_paths([study[0] / "out"]).passed_over
    assert [type(error) for error in errors] == [AssayprocResultFile] * 10


def test_discordant_and_missing_calls_lower_the_agreement(study):
    directory, settings, _ = study
    sheet = settings["samples"].query("input_ng == 100").copy()
    sheet.loc[sheet.query("specimen == 'S002'").index[:2], "specimen"] = "S001"
    sheet.loc[sheet.index[0], "role"] = "positive"
    tables = assayproc.precision(directory / "runs", **settings | {"samples": sheet})
    row = tables["agreement"].set_index("specimen").loc["S001"]
    assert list(row[["n", "agreeing", "no_call"]]) == [14, 11, 1]


def test_qpcr_plates_give_replicates_and_blank_wells(tmp_path):
    samples = [qpcr.QpcrSample("A"), qpcr.QpcrSample("B", risk=1)]
    plates = {
        f"day{day}.txt": qpcr.simulate_mpi_plate(
            samples, name=f"day {day}", contaminated={"MAD2L1": 38.5} if day else None
        )
        for day in range(3)
    }
    write_files(tmp_path, plates)
    rows = [(name, file, name) for file in plates for name in "AB"]
    sheet = pd.DataFrame(rows, columns=["sample", "file", "specimen"])
    tables = assayproc.precision(tmp_path, samples=sheet, housekeeping=qpcr.REFERENCE_GENES)
    total = tables["precision"].query("specimen == '' and component == 'total'")
    assert set(total["n"]) == {6}
    assert total["sd"].between(0.005, 0.15).all()  # a simulated well has an SD of 0.08
    blanks = tables["blanks"].set_index("analyte")
    assert set(blanks["n"]) == {9}
    assert dict(blanks["limit_of_blank"].dropna()) == {"MAD2L1": pytest.approx(38.5, abs=0.3)}


def test_real_codeset_lots_give_the_bias_of_their_pairs(shared):
    path = shared / "corpus/nanostring/two-codesets/hld.csv"
    result = assayproc.process(path)
    names = result.qc.index
    lots, specimens = zip(*(name.split("_", 1) for name in names), strict=True)
    sheet = pd.DataFrame({"lot": lots, "specimen": specimens}, names)
    tables = assayproc.precision(path, samples=sheet)
    values = sheet.join(result.expression["A2M"]).pivot(index="specimen", columns="lot")["A2M"]
    differences = (values["HL2"] - values["HL1"]).dropna()
    row = tables["lot_bias"].set_index(["analyte", "lot"]).loc["A2M"].loc["HL2"]
    assert (row["n"], row["bias"]) == (len(differences), pytest.approx(differences.mean()))
    total = tables["precision"].query("analyte == 'A2M' and specimen == ''")["sd"]
    df = (values.count(axis=1) - 1).clip(0)  # each specimen is on a lot once
    pooled_sd = np.sqrt((values.var(axis=1) * df).sum() / df.sum())
    np.testing.assert_allclose(total, [np.nan, np.nan, pooled_sd])


def test_reference_corrects_the_lot_once_for_files_and_for_results(study, tmp_path):
    directory, settings, tables = study
    sheet = settings["samples"]
    reference = assayproc.fit_reference(directory / "runs", samples=sheet, base_lot="A")
    options = {"samples": sheet, "reference": reference}
    result = assayproc.process(directory / "runs", **options)
    assayproc.write(result, tmp_path / "results", report=False)
    patients = sheet.query("input_ng == 100")
    log2 = result.expression.loc[patients["sample"], "KRT5"].to_numpy()
    means = patients.assign(log2=log2).groupby(["lot", "specimen"])["log2"].mean()
    biases = {"uncorrected": tables["lot_bias"].set_index("analyte")["bias"]}
    for source in (directory / "runs", tmp_path / "results"):
        lot_bias = assayproc.precision(source, signatures="hamaneh2022", **options)["lot_bias"]
        biases[source.name] = lot_bias.set_index("analyte")["bias"]
        assert biases[source.name]["KRT5"] == pytest.approx((means["B"] - means["A"]).mean())
        groups = patients.assign(arm=patients["specimen"], specimen=patients["sample"])
        comparison = assayproc.compare(
            source, samples=groups, reference=reference, group="arm", baseline="S001"
        )["comparison"]
        expected = log2[groups["arm"] == "S002"].mean() - log2[groups["arm"] == "S001"].mean()
        change = comparison.set_index("gene").loc["KRT5", "log2_fold_change"]
        assert change == pytest.approx(expected)
    assert biases["runs"].abs().median() < biases["uncorrected"].abs().median() / 2
    pd.testing.assert_series_equal(biases["runs"], biases["results"])


def test_htg_replicates_give_the_sd_of_their_log2_values(tmp_path):
    first, second = simulate_specimens(2)
    wells = [replace(s, name=f"{s.name}_{index}") for s in (first, second) for index in range(4)]
    write_files(tmp_path, {"plate.csv": htg.simulate_export(wells)})
    names = [well.name for well in wells]
    sheet = pd.DataFrame({"sample": names, "specimen": [first.name] * 4 + [second.name] * 4})
    options = {"samples": sheet, "signatures": "hamaneh2022", "out": tmp_path / "out"}
    tables = assayproc.precision(tmp_path / "plate.csv", **options)
    log2 = assayproc.process(tmp_path / "plate.csv").expression.loc[names, "KRT5"].to_numpy()
    expected = log2.reshape(2, 4).var(axis=1, ddof=1).mean() ** 0.5
    row = tables["precision"].query("analyte == 'KRT5' and specimen == '' and component == 'total'")
    assert (row["sd"].item(), row["n"].item()) == pytest.approx((expected, 8))
    assert tables["agreement"].set_index("specimen").loc["", "agreement"] == 100
