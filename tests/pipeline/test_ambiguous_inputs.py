"""Inputs with two readings give no result on either, until the user chooses one."""

import pandas as pd
import pytest

import assayproc
from parsers.core.errors import InputError
from parsers.core.names import is_blank_name
from tests.builders import run_command, write_files

# The reference gene is at 20, so the krt5-agr2 score is Cq(KRT5) - Cq(AGR2).
PATIENT = {"S1": (20.1, 24.5, 29.5)}


def make_export(cqs_by_sample):
    rows = (
        f"{chr(ord('A') + row)}{column},{sample},{target},{cq}\n"
        for row, (sample, cqs) in enumerate(cqs_by_sample.items())
        for column, (target, cq) in enumerate(zip(("GAPDH", "AGR2", "KRT5"), cqs, strict=True), 1)
    )
    return "Well,Sample,Target,Cq\n" + "".join(rows)


def process_export(directory, cqs_by_sample, sheet=None, **options):
    write_files(directory, {"runB.csv": make_export(cqs_by_sample), "sheet.csv": sheet or ""})
    return assayproc.process(
        directory / "runB.csv",
        samples=directory / "sheet.csv" if sheet else None,
        housekeeping="GAPDH",
        **{"signatures": "krt5-agr2"} | options,
    )


def get_score(result, sample):
    return next(row for row in result.score_rows if row.sample == sample)


@pytest.mark.parametrize("run", ["runA", "1", "runB2"])
def test_sheet_with_only_unknown_run_is_rejected(tmp_path, run):
    with pytest.raises(InputError, match=r"write runB\.csv under `run`"):
        process_export(tmp_path, PATIENT, f"run,sample,name\n{run},S1,Alice\n")


@pytest.mark.parametrize("run", ["runB", "RUNB.csv"])
def test_row_of_this_run_overrides_other_rows(tmp_path, run):
    sheet = f"run,sample,name\nrunA,S1,Alice\n,S1,Anybody\n{run},S1,Bob\nrunA,S2,Carol\n"
    result = process_export(tmp_path, PATIENT | {"S2": (20.2, 25.5, 28.5)}, sheet)
    assert result.annotations["S1"]["name"] == "Bob"
    assert "name" not in result.annotations["S2"]


def test_score_of_result_does_not_use_row_of_another_run(tmp_path):
    result = process_export(tmp_path, PATIENT)
    sheet = pd.DataFrame({"run": ["runA", "runB"], "sample": "S1", "tissue": ["normal", "tumor"]})
    assert assayproc.score(result, signatures="krt5-agr2", samples=sheet)["call"].item() == "LUAD"
    with pytest.raises(InputError, match="`run` is"):
        assayproc.score(result, signatures="krt5-agr2", samples=sheet[:1])


def test_run_number_beside_file_is_a_label(tmp_path):
    result = process_export(tmp_path, PATIENT, "run,file,sample,name\n7,runB.csv,S1,Bob\n")
    assert result.annotations["S1"]["name"] == "Bob"


@pytest.mark.parametrize(
    ("export_name", "is_accepted"),
    [
        ("plate1", False),
        ("2027-01-04 Plate_12", False),
        ("P1", False),
        ("plateB", False),
        ("2027-01-04_plate02", True),
        ("export", True),
    ],
)
def test_map_title_must_not_name_another_plate(tmp_path, export_name, is_accepted):
    plate_map = "Plate 2: samples,1,2\nA,Al,Al\nB,Bo,Bo\n\nPlate 2: targets,1,2\nA,R,T\nB,R,T\n"
    export = "Well,Cq\nA1,18.2\nA2,25.1\nB1,19.2\nB2,22.1\n"
    write_files(tmp_path, {f"{export_name}.csv": export, "map.csv": plate_map})
    outcome = run_command(
        "read", tmp_path / f"{export_name}.csv", "--plate-map", tmp_path / "map.csv"
    )
    assert (outcome.exit_code == 0) == is_accepted
    assert ("is titled Plate 2" in outcome.output) != is_accepted


def test_blank_names():
    blanks = ["Blank", "blank_2", "extraction blank", "NEG-1", "Neg ctrl", "H20", "dH2O", "Water"]
    specimens = ["Blankenship", "ER neg", "H2009", "H2", "waste water", "siNTC", "S1", ""]
    assert list(filter(is_blank_name, blanks + specimens)) == blanks


@pytest.mark.parametrize("name", ["Blank", "Neg", "H20"])
def test_amplified_blank_name_has_no_result_until_it_has_a_role(tmp_path, name):
    cqs = PATIENT | {name: (24.5, 26.5, 30.5)}
    result = process_export(tmp_path, cqs)
    assert [reason.code for reason in get_score(result, name).reasons] == ["role_unconfirmed"]
    assert [reason.code for reason in get_score(result, "S1").reasons] == ["blank_unconfirmed"]
    assert result.expression.empty
    assert any("named like blanks" in warning for warning in result.warnings)
    confirmed = process_export(tmp_path, cqs, f"sample,role\n{name},sample\n")
    assert [get_score(confirmed, sample).call for sample in cqs] == ["LUAD", "LUAD"]


@pytest.mark.parametrize(("blank_cq", "expected_call"), [(34.4, ""), (34.6, "LUAD")])
def test_failed_blank_name_stops_calls_only_within_the_ntc_margin(
    tmp_path, blank_cq, expected_call
):
    # The patient's KRT5 is at 29.5, and the margin is 5 cycles.
    result = process_export(
        tmp_path, PATIENT | {"Blank": ("Undetermined", "Undetermined", blank_cq)}
    )
    assert get_score(result, "S1").call == expected_call
    assert any("named like blanks" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("name", "sheet_row", "counts", "expected_call"),
    [
        ("Water", "", (9000, 9000, 300), ""),
        ("S2", "S2,Water,", (9000, 9000, 300), ""),
        ("Water", "", (8, 900, 7), ""),  # fails QC as a specimen, and `blank_probe` as a blank
        ("Water", "", (8, 9, 7), "LUAD"),
        ("Water", "Water,,sample", (9000, 9000, 300), "LUAD"),
    ],
)
def test_count_blank_name_with_signal_stops_calls(tmp_path, name, sheet_row, counts, expected_call):
    table = (
        f"CodeClass,Name,S1,{name}\nPositive,POS_A(128),28114,27650\nNegative,NEG_A(0),7,9\n"
        "Housekeeping,ACTB,11875,{}\nEndogenous,AGR2,9000,{}\nEndogenous,KRT5,112,{}\n"
    )
    sheet = f"sample,name,role\nS1,,\n{sheet_row}\n"
    write_files(tmp_path, {"counts.csv": table.format(*counts), "sheet.csv": sheet})
    result = assayproc.process(
        tmp_path / "counts.csv", samples=tmp_path / "sheet.csv", signatures="krt5-agr2"
    )
    assert get_score(result, "S1").call == expected_call


def test_matrix_sample_named_like_a_blank_gets_no_call(tmp_path):
    write_files(tmp_path, {"ct.csv": "gene,S1,NTC\nAGR2,24.5,30.5\nKRT5,29.5,34.5\n"})
    scores = assayproc.score(tmp_path / "ct.csv", scale="ct", signatures="krt5-agr2")
    assert scores["reason_codes"].fillna("").tolist() == ["", "role_unconfirmed"]


@pytest.mark.parametrize(
    "plate_map",
    [
        "Well,Sample\nA1-A3,S2\n",
        "Well,Target\nA2,KRT5\n",
        "Well,Role\nB1,sample\n",
        "Well,Quantity\nB2,10\n",
    ],
)
@pytest.mark.parametrize("command", ["read", "process", "reference"])
def test_contradicting_map_needs_use_file(tmp_path, command, plate_map):
    export = make_export(PATIENT).replace("Cq\n", "Cq,Role,Quantity\n").replace("5\n", "5,,\n")
    export += "B1,S3,GAPDH,38.5,NTC,\nB2,S4,GAPDH,21.5,standard,100\n"
    write_files(tmp_path, {"plate.csv": export, "layout.csv": plate_map})
    arguments = [command, tmp_path / "plate.csv", "--plate-map", tmp_path / "layout.csv"]
    if command != "read":
        arguments += ["--housekeeping", "GAPDH", "--out", tmp_path / "output"]
    outcome = run_command(*arguments)
    assert outcome.exit_code == 1
    assert 'add --use-file "layout.csv"' in " ".join(outcome.output.split())
    assert run_command(*arguments, "--use-file", "layout.csv").exit_code == 0


def test_reprocess_confirms_each_contradicting_map(tmp_path):
    workspace, plate_map = tmp_path / "lab", tmp_path / "layout.csv"
    assayproc.init_workspace(workspace, housekeeping=["GAPDH"])
    write_files(workspace / "inbox", {"plate.csv": make_export(PATIENT)})
    assayproc.watch_workspace(workspace, once=True)
    reprocess = ["reprocess", workspace, "plate", "--reason", "wrong name"]
    for sample in ("S2", "S3"):
        plate_map.write_text(f"Well,Sample\nA1-A3,{sample}\n")
        outcome = run_command(*reprocess, "--plate-map", plate_map)
        assert f"the export has S1, the map has {sample}" in " ".join(outcome.output.split())
        confirmed = run_command(*reprocess, "--plate-map", plate_map, "--use-file", "layout.csv")
        assert (outcome.exit_code, confirmed.exit_code) == (1, 0)
    assert run_command(*reprocess, "--exclude", "S3").exit_code == 0


@pytest.mark.parametrize(
    "table",
    [
        "Well,Sample,Target,Cq\nA1,S1,R,18.2\nA2,S1,T,25.1\nA3,S2,R,18.4\nA4,S2,T,2",
        "Well,Sample,Target,Cq\nA1,S1,R,18.2\nA2,S1,T,25.1\nA3,S2,R,18.4\nA4,S2,T,25",
        "Well,Sample,Target,Cq\nA1,S1,R,18.2\nA2,S1,T,Undetermined\nA3,S2,R,18.4\nA4,S2,T,",
        "Sample,GAPDH Ct,IL6 Ct\nS1,18.2,25.1\nS2,18.4,26.3\nS3,18.1,25",
        "CodeClass,Name,S1,S2\nPositive,POS_A(128),28114,27650\nNegative,NEG_A(0),7,9\n"
        "Housekeeping,ACTB,11875,12010\nEndogenous,KRT5,1120,14",
    ],
)
def test_truncated_last_value_is_rejected_until_line_break_is_added(tmp_path, table):
    write_files(tmp_path, {"truncated.csv": table, "complete.csv": table + "\n"})
    outcome = run_command("read", tmp_path / "truncated.csv")
    assert outcome.exit_code == 1
    assert "may be truncated" in " ".join(outcome.output.split())
    assert run_command("read", tmp_path / "complete.csv").exit_code == 0


@pytest.mark.parametrize("last_cq", ["25.3", "40", "Undetermined"])
def test_complete_table_needs_no_final_line_break(tmp_path, last_cq):
    write_files(tmp_path, {"plate.csv": make_export({"S1": (20.1, 24.5, last_cq)}).rstrip()})
    assert run_command("read", tmp_path / "plate.csv").exit_code == 0


# With KRT5 undetected, the score is at least the cycle count minus 30.5. The
# cut-off of this signature is 3, which only a run of over 33.5 cycles exceeds for certain.
UNDETECTED = {"S1": (20.1, 30.5, "Undetermined")}
SIGNATURE = """name = "difference"
[calls]
positive = "high"
negative = "low"
cutoff = 3.0
[model]
kind = "linear"
[model.weights]
AGR2 = 1.0
KRT5 = -1.0
"""


@pytest.mark.parametrize(
    ("other_samples", "cycles", "expected_call"),
    [({}, None, ""), ({}, 40, "high"), ({"S2": (20.1, 25.5, 34.5)}, None, "high")],
)
def test_call_needs_a_proven_cycle_count(tmp_path, other_samples, cycles, expected_call):
    assay = 'platform = "qpcr"\n' + (f"[qpcr]\ncycles = {cycles}\n" if cycles else "")
    write_files(tmp_path, {"difference.toml": SIGNATURE, "assay.toml": assay})
    signature = tmp_path / "difference.toml"
    result = process_export(
        tmp_path, UNDETECTED | other_samples, assay=tmp_path / "assay.toml", signatures=signature
    )
    score = get_score(result, "S1")
    assert (score.score, score.call) == (pytest.approx(40 - 30.5), expected_call)
    assert ("depends_on_cycle_count" in {r.code for r in score.reasons}) != bool(expected_call)
    rescored = assayproc.score(result, signatures=signature)
    assert pd.Series(rescored["call"]).fillna("").iloc[0] == expected_call


@pytest.mark.parametrize(("latest_ct", "is_called"), [(28.5, False), (34.5, True)])
def test_ct_matrix_call_needs_a_proven_cycle_count(tmp_path, latest_ct, is_called):
    matrix = f"gene,S1,S2\nAGR2,30.5,25.5\nKRT5,Undetermined,{latest_ct}\n"
    write_files(tmp_path, {"difference.toml": SIGNATURE, "ct.csv": matrix})
    scores = assayproc.score(
        tmp_path / "ct.csv", scale="ct", signatures=tmp_path / "difference.toml"
    )
    assert (scores["call"].fillna("").iloc[0] == "high") == is_called
