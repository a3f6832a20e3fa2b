"""Biological groups: the calibrator group, and each group's fold change."""

import pandas as pd
import pytest

import assayproc
from tests.builders import run_command, write_files
from tests.qpcr.builders import format_plate_csv
from tests.workspace.lab import read_csv_rows

DCTS = {"c1": 5, "c2": 5.6, "c3": 4.7, "t1": 3, "t2": 3.9, "t3": 2.4, "t4": 3.3}
OPTIONS = {"housekeeping": ["REF"], "calibrator_group": "group=control"}


def make_files(dcts=DCTS, specimens=None, name="plate.csv"):
    """A dCt may be a list of the target's Cq instead."""
    wells = []
    for sample, dct in dcts.items():
        cqs = dct if isinstance(dct, list) else [20 + dct] * 2
        wells += [(sample, "T", cqs), (sample, "REF", [20, 20])]
    groups = {"c": "Control", "t": "Treated"}
    rows = [f"{name},{groups[name[0]]},{(specimens or {}).get(name, '')}" for name in dcts]
    sheet = "\n".join(["sample,Group,specimen", *rows, ""]).encode()
    return {name: format_plate_csv(wells), "samples.csv": sheet}


def process_plate(tmp_path, files, **options):
    write_files(tmp_path, files)
    result = assayproc.process(tmp_path, samples=tmp_path / "samples.csv", **(OPTIONS | options))
    return result, {row.group: row for row in result.fold_change_rows}


def test_intervals_equal_r(tmp_path):
    # 2^-t.test(treated - mean(control)), and 2^-t.test(treated, control, var.equal = TRUE)
    result, rows = process_plate(tmp_path, make_files())
    treated, control = rows["Treated"], rows["Control"]
    assert (treated.n, treated.calibrator, control.rq, control.low) == (4, "Control", 1, None)
    assert (treated.rq, treated.rq_min, treated.rq_max, treated.low, treated.high) == pytest.approx(
        (3.8637453157, 1.94030232312, 7.69391846141, 1.79359956586, 8.32322227812), rel=1e-10
    )
    assert (control.rq_min, control.rq_max) == pytest.approx((0.454270992452, 2.201329199127))
    assert list(result.ddct.query("target == 'T'")["group"]) == ["Control"] * 3 + ["Treated"] * 4


def test_technical_replicates_of_a_specimen_count_once(tmp_path):
    dcts = {"c1": 4, "c1b": 6, "c2": 7, "t1": 2, "t1b": 2, "t2": 4}
    specimens = {"c1": "M1", "c1b": "m1", "t1": "M3", "t1b": "M3", "c2": "NA", "t2": "NA"}
    _, rows = process_plate(tmp_path, make_files(dcts, specimens))
    # Control: mean(5, 7) = 6. Treated: mean(2, 4) = 3.
    assert [(row.n, row.rq) for row in rows.values()] == [(2, 1), (2, 8)]


def test_calibrator_twice_case_gives_rq_8(shared, tmp_path):
    sheet = pd.DataFrame({"sample": ["c1", "c2", "t1"], "arm": ["control", "control", "treated"]})
    result = assayproc.process(
        shared / "cases/calibrator-twice/plate.csv",
        samples=sheet,
        housekeeping="GAPDH",
        calibrator_group="Arm=Control",
    )
    assert result.ddct.set_index(["sample", "target"]).loc[("t1", "MYC"), "rq"] == 8
    assert list(result.fold_changes["rq"]) == [1, 8]


def test_group_rq_equals_design_and_analysis(shared, tmp_path):
    # The export's Sample Group Result sheet. Its efficiencies are inferred, to 4 decimals.
    assay = "[qpcr]\nmultiplex = false\nefficiencies = { 'RNase P' = 93.051, IPC = 68.009 }"
    write_files(tmp_path, {"assay.toml": assay})
    result = assayproc.process(
        shared / "corpus/qpcr/ab-da2/qs7pro_rq_biogroups_384.xlsx",
        assay=tmp_path / "assay.toml",
        housekeeping="IPC",
        calibrator_group="biogroup=Brain",
    )
    assert {row.group: row.rq for row in result.fold_change_rows} == pytest.approx(
        {
            "Brain": 1,
            "Heart": 2.124337813673059,
            "Liver": 4.092384893991615,
            "Lung": 8.075463042441164,
        },
        rel=1e-9,
    )


def test_group_rq_equals_the_7500s_and_survives_raw_csv(shared):
    path = shared / "corpus/qpcr/ab-stepone-7500/7500_v2_all_sections.csv"
    for data in (path, assayproc.read(path)):
        table = assayproc.process(data, calibrator_group="group=Scramble Ctrl").fold_changes
        rqs = table.query("group == 'Pre-miR-125b'").set_index("target")["rq"].to_dict()
        assert rqs["MEMO1"] == pytest.approx(0.7531, abs=1e-4)
        # One control has no NRIP1 well. The vendor still averages its GAPDH into NRIP1's dCt.
        assert rqs["NRIP1"] == pytest.approx(0.6393, rel=0.03)


@pytest.mark.parametrize(
    ("changes", "options", "expected_rq", "expected_note"),
    [
        ({"t2": 9}, {"exclude": "t2", "reason": "x"}, 4, "left out (the sample failed QC): t2"),
        ({"c2": 9}, {"exclude": "c2", "reason": "x"}, 4, "too few biological replicates"),
        ({"t2": [22, 30]}, {}, 4, "left out (the replicates of T"),
        ({"t2": [None, None]}, {}, None, "undetected in: t2"),
        ({"c2": [22, 30]}, {}, None, "in the calibrator c2"),
        ({"c2": [None, None]}, {}, None, "the calibrator c2 has no dCt"),
    ],
)
def test_faulty_replicate(tmp_path, changes, options, expected_rq, expected_note):
    _, rows = process_plate(tmp_path, make_files({"c1": 5, "t1": 3, **changes}), **options)
    assert rows["Treated"].rq == expected_rq
    assert expected_note in rows["Treated"].note


def test_each_plate_uses_its_own_control_samples(tmp_path):
    plates = [{"c1": 5, "t1": 3}, {"c2": 7, "t2": 5}, {"t3": 1}]
    files = {}
    for index, dcts in enumerate(plates):
        files |= make_files(dcts, name=f"p{index}.csv")
    files["samples.csv"] = make_files(plates[0] | plates[1] | plates[2])["samples.csv"]
    result, rows = process_plate(tmp_path, files)
    assert (rows["Treated"].n, rows["Treated"].rq, rows["Treated"].low) == (2, 4, None)
    assert rows["Control"].rq_min is None
    assert any("No RQ on p2" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--calibrator-group", "group=Ctrl"], "under `group` are: Control, Treated"),
        (["--calibrator-group", "arm=Control"], "one of these columns: group"),
        (["--calibrator-group", "Control"], "is not COLUMN=VALUE"),
        (["--calibrator-group", "group=Control", "--calibrator", "c1"], "Give only one"),
    ],
)
def test_invalid_group_is_an_error(tmp_path, arguments, expected):
    write_files(tmp_path, make_files())
    options = ["--samples", tmp_path / "samples.csv", "--housekeeping", "REF", "--no-report"]
    completed = run_command("process", tmp_path, *options, *arguments, "--out", tmp_path / "out")
    assert completed.exit_code == 1
    assert expected in completed.stderr


def test_option_replaces_the_assays_other_kind_of_calibrator(tmp_path):
    files = make_files({"c1": 4, "c2": 6, "t1": 3})
    assay = tmp_path / "assay.toml"
    files["assay.toml"] = 'calibrator = "c1"'
    assert process_plate(tmp_path, files, assay=assay)[1]["Treated"].rq == 4
    files["assay.toml"] = 'calibrator_group = "group=Control"'
    assert process_plate(tmp_path, files, assay=assay, calibrator_group=None)[1]["Treated"].rq == 4
    row = process_plate(tmp_path, files, assay=assay, calibrator_group=None, calibrator="c1")[1][
        "Treated"
    ]
    assert (row.rq, row.calibrator) == (2, "c1")


def test_held_run_shows_no_fold_change_until_its_release(lab, tmp_path):
    files = make_files({"c1": 4, "c2": 6, "t1": 3})
    sheet = lab.write_file("samples.csv", files.pop("samples.csv").decode())
    lab.commit_run("R", files, samples=sheet, require_approval=True, **OPTIONS)
    assert [row["rq"] for row in lab.read_table("R", "fold_changes")] == ["", ""]
    lab.run_command("release", "R", "--reason", "checked")
    assert [row["rq"] for row in lab.read_table("R", "fold_changes")] == ["1", "4"]
    lab.run_command("export", "--out", tmp_path / "export")
    assert read_csv_rows(tmp_path / "export/fold_changes.csv")[1]["rq"] == "4"
    passed_over = assayproc.process_all(
        [lab.root / "results/R/r2", write_files(tmp_path / "in", files)]
    ).passed_over
    assert any("fold_changes.csv: is an earlier result" in str(error) for error in passed_over)
    lab.run_command("reprocess", "R", "--calibrator", "c1", "--reason", "one calibrator")
    assert lab.read_table("R", "fold_changes")[1]["calibrator"] == "c1"
    lab.run_command("verify", "--recompute")


def test_targets_that_differ_in_case_between_plates_get_a_warning(tmp_path):
    plates = {
        f"p{index}.csv": format_plate_csv([(f"S{index}", target, [cq]), (f"S{index}", "REF", [20])])
        for index, (target, cq) in enumerate((("MYC", 25), ("Myc", 26), ("KRAS", 27)))
    }
    results = assayproc.process_all(write_files(tmp_path, plates), housekeeping="REF").results
    warned = [any("MYC on p0 / Myc on p1" in text for text in r.warnings) for r in results]
    assert warned == [True, True, False]
