"""expression.csv is safe on its own, and in place it gives what `process` gave. Simulated data."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import assayproc
from assayproc.demo import qpcr
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.demo.specimens import Specimen, simulate_specimens
from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from assayproc.workspace.lims import build_lims_rows
from tests.builders import run_command, write_files
from tests.reference.test_fit_reference import BRIDGE, PATIENTS, write_lanes
from tests.workspace import lab as workspace

PAIR = "krt5-agr2"
MATRICES = ["expression.csv", "expression.parquet", "results.xlsx"]


def write_result(result, directory, formats=("csv",)):
    assayproc.write(result, directory / "out", formats=formats, report=False)
    return directory / "out"


def score_matrix(matrix, signatures=PAIR, scale="log2", **options):
    return assayproc.score(matrix, signatures, scale=scale, **options)


def list_called(scores):
    return (scores["call"] != "").tolist()


def format_plate(cqs):
    """`cqs` has the replicates by sample and target. None is an undetected well."""
    wells = [
        (s, t, cq) for s, targets in cqs.items() for t, values in targets.items() for cq in values
    ]
    lines = (
        f"{'ABCDEFGH'[i // 12]}{i % 12 + 1},{sample},{target},{cq or 'Undetermined'}\n"
        for i, (sample, target, cq) in enumerate(wells)
    )
    return "Well,Sample,Target,Cq\n" + "".join(lines)


@pytest.fixture(scope="module")
def htg_result(tmp_path_factory):
    """Counts of two genes that differ eightfold, and lie among the negatives' in `faint`."""
    directory = tmp_path_factory.mktemp("htg")
    rows = {f"ANT{n}": (count, count) for n, count in enumerate((10, 30, 50, 70), 1)}
    rows |= {f"POS{n}": (9000, 9000) for n in range(1, 5)}
    rows |= {"KRT5": (8, 800), "AGR2": (64, 6400)}
    rows |= {f"G{n}": (1000 * n, 1000 * n) for n in range(1, 100)}
    lines = ["gene,faint,clear", *(f"{gene},{a},{b}" for gene, (a, b) in rows.items())]
    write_files(directory, {"counts.csv": "\n".join(lines) + "\n"})
    result = assayproc.process(directory / "counts.csv", assay="htg", signatures=PAIR)
    assert result.scores["call"].tolist() == ["", "LUAD"]
    return result, write_result(result, directory, ("csv", "parquet", "xlsx"))


@pytest.mark.parametrize("scale", ["linear", "log2"])
@pytest.mark.parametrize("has_classes", [False, True])
def test_foreign_matrix_is_compared_with_its_negatives(htg_result, tmp_path, scale, has_classes):
    counts = htg_result[0].raw
    values = counts * 1.5 if scale == "linear" else np.log2(counts)
    table = values.T.rename_axis("gene")
    if has_classes:
        table.insert(
            0, "CodeClass", ["Negative" if "ANT" in n else "Endogenous" for n in table.index]
        )
    table.to_csv(tmp_path / "matrix.csv")
    for matrix in (tmp_path / "matrix.csv", pd.DataFrame(values.to_numpy(), *values.axes)):
        scores = score_matrix(matrix, scale=scale)
        assert scores["call"].tolist() == ["", "LUAD"]
        assert scores["genes_detected"].tolist() == [0, 2]


def test_matrix_that_was_edited_in_place_gets_the_scale_check(htg_result, tmp_path):
    path = shutil.copytree(htg_result[1], tmp_path / "out") / "expression.csv"
    values = pd.read_csv(path, index_col=0)
    values.round(1).to_csv(path)
    assert score_matrix(path)["call"].tolist() == ["", "LUAD"]
    values.sub(values.mean(axis=1), axis=0).to_csv(path)
    scores = score_matrix(path)
    assert list_called(scores) == [False, False]
    assert scores["reason_codes"].str.contains("looks_centered").all()
    with pytest.raises(assayproc.InputError, match="If you converted its values, rename"):
        score_matrix(path, scale="dct")


def test_detected_marks_each_value(htg_result):
    result, out = htg_result
    lines = (out / "detected.csv").read_text().splitlines()
    assert lines[:4] == ["gene,faint,clear", "KRT5,0,1", "AGR2,0,1", "G1,1,1"]
    assert result.detected.shape == result.expression.shape
    assert result.scores["genes_detected"].tolist() == [0, 2]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 1, np.nan]))
)
def test_binary_table_has_a_digit_or_an_empty_cell(flags):
    names = [f"s{i}" for i in range(flags.shape[1])]
    lines = list(iter_csv_lines(Table({"gene": ["g"] * len(flags)}, names, flags, is_binary=True)))
    cells = [["" if np.isnan(flag) else f"{flag:.0f}" for flag in row] for row in flags]
    assert lines[1:] == [",".join(["g", *row]).encode() + b"\n" for row in cells]


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_score_in_result_directory_equals_process(htg_result, tmp_path, kind):
    result, _ = htg_result
    out = write_result(result, tmp_path, [kind])
    name = "results.xlsx" if kind == "xlsx" else f"expression.{kind}"
    pd.testing.assert_frame_equal(score_matrix(out / name), result.scores)


def test_score_takes_a_result_or_its_linear_matrix(htg_result):
    result, out = htg_result
    pd.testing.assert_frame_equal(assayproc.score(result, PAIR), result.scores)
    assert score_matrix(out / "normalized.csv", scale="linear")["call"].tolist() == ["", "LUAD"]


def test_detected_applies_by_name_to_any_matrix_beside_it(htg_result, tmp_path):
    result, out = htg_result
    result.expression.loc[["clear", "faint"], ["G7", "AGR2", "KRT5"]].to_csv(tmp_path / "m.csv")
    assert score_matrix(tmp_path / "m.csv")["assumes"].str.contains("no detected.csv").all()
    shutil.copy(out / "detected.csv", tmp_path)
    scores = score_matrix(tmp_path / "m.csv")
    assert scores["call"].tolist() == ["LUAD", ""]
    assert scores["assumes"][0].endswith("controls, lot and normalization (no manifest.json)")
    assert "detected.csv" not in scores["assumes"][0]


def test_wrong_scale_or_damaged_companion_is_refused(htg_result, tmp_path):
    _, out = htg_result
    for scale in ("linear", "dct"):
        with pytest.raises(assayproc.InputError, match="Use --scale log2"):
            score_matrix(out / "expression.csv", scale=scale)
    matrix = shutil.copy(out / "expression.csv", tmp_path)
    write_files(tmp_path, {"manifest.json": "another program's"})
    assert score_matrix(matrix)["call"][1] == "LUAD"
    for name, text, message in [
        ("detected.csv", "gene,faint\nKRT5,7\n", r"detected\.csv.*0 or 1"),
        ("manifest.json", '{"matrix_notes": [', r"manifest\.json.*Restore"),
        ("manifest.json", '{"version": 3, "matrix_notes": []}', "Upgrade"),
    ]:
        write_files(tmp_path, {name: text})
        with pytest.raises(assayproc.InputError, match=message):
            score_matrix(matrix)


def test_frame_attrs_hold_only_scale_and_platform(htg_result):
    result, _ = htg_result
    assert result.expression.attrs == {"scale": "log2", "platform": "htg"}
    assert result.normalized.attrs == {"scale": "linear", "platform": "htg"}


def test_run_dependent_values_make_no_calls_in_result_directory(tmp_path):
    run = write_files(tmp_path / "run", simulate_cartridge(simulate_specimens(2)))
    out = write_result(assayproc.process(run, assay="nsolver"), tmp_path)
    assert score_matrix(out / "expression.csv")["reason_codes"].tolist() == ["run_dependent"] * 2


def test_failed_control_leaves_its_run_out_of_expression(tmp_path):
    files = simulate_cartridge([Specimen("patient", "LUSC"), Specimen("CTRL", "LUSC")])
    write_files(tmp_path, {"assay.toml": '[[controls]]\nsample = "*CTRL*"\nranges.KRT5.min = 25'})
    run = write_files(tmp_path / "run", files)
    result = assayproc.process(run, assay=tmp_path / "assay.toml", signatures=PAIR)
    assert (len(result.expression), len(result.normalized)) == (0, 2)
    assert result.scores["score"].notna().all()
    out = write_result(result, tmp_path, ("csv", "parquet", "xlsx"))
    for name in MATRICES:
        with pytest.raises(assayproc.InputError, match=r"no sample that may be called: control"):
            score_matrix(out / name)
    assert list_called(score_matrix(out / "normalized.csv", scale="linear")) == [False, False]


def test_score_checks_the_positive_control_for_a_new_signature(tmp_path):
    cqs = {
        "patient": {"ACTB": [20], "AGR2": [22], "KRT5": [28]},
        "pool": {"ACTB": [20], "AGR2": [22], "KRT5": [None]},
    }
    plate = write_files(tmp_path, {"plate.csv": format_plate(cqs)}) / "plate.csv"
    sheet = pd.DataFrame({"sample": ["patient", "pool"], "role": ["", "positive"]})
    options = {"housekeeping": "ACTB", "samples": sheet}
    expected = assayproc.process(plate, signatures=PAIR, **options).scores
    scores = score_matrix(
        write_result(assayproc.process(plate, **options), tmp_path) / "expression.csv"
    )
    assert scores["reason_codes"][0] == expected["reason_codes"][0] == "control_failed"


@pytest.fixture(scope="module")
def lots(tmp_path_factory):
    """Settings that bridge lots A and B, and a patient on each of A, B and C."""
    directory = tmp_path_factory.mktemp("lots")
    sheet = pd.concat(
        [write_lanes(directory / "bridge", BRIDGE, lot) for lot in "AB"]
        + [write_lanes(directory / "patients", PATIENTS[:1], lot) for lot in "ABC"]
    )
    reference = assayproc.fit_reference(directory / "bridge", base_lot="A", samples=sheet)
    return directory, {"reference": reference, "samples": sheet}


def test_unbridged_lot_is_in_no_copy_of_expression(lots, tmp_path):
    directory, options = lots
    result = assayproc.process(directory / "patients", signatures=PAIR, **options)
    out = write_result(result, tmp_path)
    assert list_called(result.scores) == [True, True, False]
    copy = shutil.copy(out / "expression.csv", tmp_path / "copy.csv")
    assert score_matrix(copy)["call"].tolist() == result.scores["call"][:2].tolist()
    assert score_matrix(copy, **options)["reason_codes"].tolist() == ["", "correction_unknown"]
    with pytest.warns(UserWarning, match=r"Not in expression\.csv: S010-C"):
        directory_scores = score_matrix(out / "expression.csv", reference=options["reference"])
    pd.testing.assert_frame_equal(directory_scores, result.scores[:2])
    assert list_called(score_matrix(out / "normalized.csv", scale="linear")) == [True, False, False]


def test_matrix_made_without_the_reference_is_called_on_its_base_lot_alone(lots):
    directory, options = lots
    result = assayproc.process(directory / "patients")
    codes = score_matrix(result, **options)["reason_codes"].tolist()
    assert codes == ["", "reference_not_applied", "lot_unbridged"]
    codes = score_matrix(result.expression, **options)["reason_codes"].tolist()
    assert codes == ["", "correction_unknown", "lot_unbridged"]
    other = assayproc.process(directory / "patients", housekeeping="KRT7")
    assert "steps, housekeepers or calibrators" in score_matrix(other, **options)["note"][0]


def test_matrix_reference_corrects_no_lot_twice(lots, tmp_path):
    directory, options = lots
    sheet = {"samples": options["samples"]}
    bridge = assayproc.process(directory / "bridge")
    options = {"reference": assayproc.fit_reference(bridge, base_lot="A", **sheet), **sheet}
    result = assayproc.process(directory / "patients", signatures=PAIR, **options)
    assert score_matrix(result, **options)["score"].tolist() == pytest.approx(
        result.scores["score"]
    )
    copy = shutil.copy(write_result(result, tmp_path) / "expression.csv", tmp_path / "copy.csv")
    for matrix in (copy, result.expression):
        assert score_matrix(matrix, **options)["reason_codes"].tolist() == [
            "",
            "correction_unknown",
        ]


def test_corrected_sample_counts_as_one_of_its_base_lot(lots):
    directory, options = lots
    sheet = {"samples": options["samples"]}
    bridge = assayproc.process(directory / "bridge")
    corrected = assayproc.process(directory / "patients", **options)
    expected = (corrected.expression["AGR2"] - corrected.expression["KRT5"]).to_numpy()
    onto_a, onto_b = (
        score_matrix(corrected, reference=assayproc.fit_reference(bridge, base_lot=lot, **sheet))[
            "score"
        ]
        for lot in "AB"
    )
    assert onto_a[:2].tolist() == pytest.approx(expected)
    shifts = onto_b[:2] - expected
    assert shifts[0] == pytest.approx(shifts[1])
    assert abs(shifts[0]) > 0.1


def test_reference_of_corrected_values_serves_no_uncorrected_lot(lots):
    directory, options = lots
    sheet = {"samples": options["samples"]}
    corrected = assayproc.process(directory / "bridge", **options)
    assert assayproc.fit_reference(corrected.expression, **sheet).platform is None
    reference = assayproc.fit_reference(corrected, **sheet)
    assert reference.platform is None
    for made_with, expected in ((options, [True, True, False]), (sheet, [True, False, False])):
        patients = assayproc.process(directory / "patients", **made_with)
        assert list_called(score_matrix(patients, reference=reference)) == expected


def test_mpi_keeps_its_bounds_and_controls_in_result_directory(tmp_path):
    people = [*qpcr.simulate_patients(53), qpcr.QpcrSample("low", risk=-2, undetected=["KRT6A"])]
    plates = {
        f"plate{i}.txt": qpcr.simulate_mpi_plate(
            [*people[i::6], qpcr.QpcrSample("pool")], name=f"plate{i}"
        )
        for i in range(6)
    }
    rows = [{"sample": patient.name, "histology": "LUAD"} for patient in people]
    sheet = pd.DataFrame([*rows, {"sample": "pool", "role": "positive"}])
    options = {"assay": "gentles2015", "samples": sheet}
    options["reference"] = assayproc.fit_reference(write_files(tmp_path, plates), **options)
    result = assayproc.process(tmp_path / "plate5.txt", **options)
    scores = score_matrix(write_result(result, tmp_path) / "expression.csv", (), **options)
    pd.testing.assert_frame_equal(scores, result.scores)
    low = scores.query("sample == 'low' and signature == 'gentles2015-mpi'").iloc[0]
    assert (low["call"], low["genes_detected"]) == ("low risk", 8)


def test_reference_of_our_matrix_equals_that_of_its_runs(tmp_path):
    people = [Specimen(f"p{i}", "LUAD") for i in range(50)]
    write_lanes(tmp_path / "runs", people[:40], "A")
    write_lanes(tmp_path / "runs", people[40:], "A", counts={"KRT6A": 1})
    matrix = write_result(assayproc.process(tmp_path / "runs"), tmp_path) / "expression.csv"
    cohorts = assayproc.fit_reference(matrix, scale="log2").cohorts
    assert cohorts == assayproc.fit_reference(tmp_path / "runs").cohorts
    assert any(cohort.undetected.get("KRT6A", 0) >= 10 for cohort in cohorts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*MATRICES, "normalized.csv"])
def test_qpcr_files_keep_every_target_and_its_bound(tmp_path, name):
    """The small ΔCt values of `q` would look like z-scores in a matrix from elsewhere."""
    cqs = {
        "p": {"ACTB": [25], "AGR2": [19], "KRT5": [None], "my-spike": [None]},
        "q": {"ACTB": [25], "AGR2": [25.3], "KRT5": [24.9], "my-spike": [None]},
    }
    write_files(tmp_path, {"plate.csv": format_plate(cqs)})
    result = assayproc.process(tmp_path / "plate.csv", housekeeping="ACTB")
    out = write_result(result, tmp_path, ("csv", "parquet", "xlsx"))
    scores = score_matrix(out / name, scale="linear" if name == "normalized.csv" else "log2")
    assert scores["score"].tolist() == pytest.approx([40 - 19, 24.9 - 25.3])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "names", [("class", "ID"), ("=1+1", "a,b"), ("0042", "7"), ("Length", "x")]
)
def test_detected_reads_back_under_any_sample_name(tmp_path, names, kind):
    cqs = {f'"{name}"': {"ACTB": [20], "AGR2": [22], "KRT5": [None]} for name in names}
    write_files(tmp_path, {"plate.csv": format_plate(cqs)})
    result = assayproc.process(tmp_path / "plate.csv", housekeeping="ACTB", signatures=PAIR)
    name = "results.xlsx" if kind == "xlsx" else f"expression.{kind}"
    scores = score_matrix(write_result(result, tmp_path, [kind]) / name, columns={"sample": names})
    pd.testing.assert_frame_equal(scores, result.scores)


DISCORDANT_PLATE = {
    "good": {"ACTB": (20, 20), "AGR2": (22, 22), "KRT5": (28, 28)},
    "bad": {"ACTB": (20, 20), "AGR2": (28, 28), "KRT5": (25, 34)},
}


def test_discordant_replicates_are_empty_in_expression(tmp_path):
    write_files(tmp_path, {"plate.csv": format_plate(DISCORDANT_PLATE)})
    result = assayproc.process(tmp_path / "plate.csv", housekeeping="ACTB", signatures=PAIR)
    out = write_result(result, tmp_path)
    assert "KRT5,-8.0,\n" in (out / "expression.csv").read_text()
    assert "KRT5,1,\n" in (out / "detected.csv").read_text()
    assert result.normalized.loc["bad", "KRT5"] == pytest.approx(2**-9.5)
    copy = shutil.copy(out / "expression.csv", tmp_path / "copy.csv")
    assert list_called(score_matrix(copy)) == list_called(result.scores) == [True, False]
    assert list_called(score_matrix(out / "normalized.csv", scale="linear")) == [True, False]


def test_discordant_calibrator_gives_no_final_rq(tmp_path):
    lab = workspace.WorkspaceHarness(write_files(tmp_path / "lab", {"assayproc.toml": ""}))
    with lab.ledger:
        files = {"plate.csv": format_plate(DISCORDANT_PLATE).encode()}
        revision = lab.commit_run("R", files, housekeeping=["ACTB"], calibrator="bad")
        rows = build_lims_rows(lab.ledger, revision)
    assert {(row.sample, row.test, row.unit) for row in rows if row.status != "final"} == {
        ("bad", "KRT5", "dCt"),
        ("bad", "KRT5", "RQ"),
        ("good", "KRT5", "RQ"),
    }


def test_discordant_inter_run_calibrator_blocks_its_plate(tmp_path):
    def write_plate(name, krt5):
        cqs = {name: DISCORDANT_PLATE["good"], "pool": {**DISCORDANT_PLATE["good"], "KRT5": krt5}}
        return write_files(tmp_path, {f"{name}.csv": format_plate(cqs)}) / f"{name}.csv"

    assay = 'housekeeping = ["ACTB"]\n[qpcr]\ninter_run_calibrators = ["pool"]'
    options = {"assay": write_files(tmp_path, {"assay.toml": assay}) / "assay.toml"}
    options["reference"] = assayproc.fit_reference(write_plate("first", (28, 28)), **options)
    result = assayproc.process(write_plate("second", (25, 34)), signatures=PAIR, **options)
    assert result.expression.loc["second"].isna().to_dict() == {"AGR2": False, "KRT5": True}
    assert result.scores["reason_codes"][0].startswith("calibrator_blocked")


def test_export_joins_detected(tmp_path):
    lab = workspace.WorkspaceHarness(write_files(tmp_path / "lab", {"assayproc.toml": ""}))
    with lab.ledger:
        for run, krt5 in (("A", [None]), ("B", [28])):
            plate = format_plate({f"p{run}": {"ACTB": [20], "AGR2": [22], "KRT5": krt5}})
            lab.commit_run(run, {f"{run}.csv": plate.encode()}, housekeeping=["ACTB"])
    assert run_command("export", lab.root, "--out", tmp_path / "out").exit_code == 0
    assert (tmp_path / "out/detected.csv").read_text() == "gene,pA,pB\nAGR2,1,1\nKRT5,0,1\n"
    assert score_matrix(tmp_path / "out/expression.csv")["score"].tolist() == [40 - 22, 28 - 22]
