"""Tests of `--omit-well` in `process` and `reprocess`."""

import getpass
import json

import pytest

from tests.builders import run_command, write_files
from tests.workspace.lab import read_csv_rows

# Without A3, dCt = 25 - 20 = 5. With it, dCt = 27 - 20 = 7.
PLATE = (
    b"Well,Sample,Target,Cq\nA1,S1,MYC,25\nA2,S1,MYC,25\nA3,S1,MYC,31\n"
    b"B1,S1,GAPDH,20\nB2,S1,GAPDH,20\n"
)
OTHER_PLATE = PLATE.replace(b"S1", b"S2").replace(b",20", b",21")


def process_plate(tmp_path, files, *arguments):
    inputs = write_files(tmp_path / "in", files)
    options = ["--housekeeping", "GAPDH", "--no-report", "--out", tmp_path / "out"]
    return run_command("process", inputs, *options, *arguments)


def get_dcts(rows):
    return {row["sample"]: float(row["dct"]) for row in rows if row["dct"]}


@pytest.mark.parametrize("well", ["A3", "a03", "p1:A3", "P1.csv: A3"])
def test_omitted_well_leaves_the_mean_and_is_recorded(tmp_path, well):
    completed = process_plate(
        tmp_path, {"p1.csv": PLATE}, "--omit-well", well, "--reason", "a bubble"
    )
    assert completed.exit_code == 0, completed.stderr
    out = tmp_path / "out"
    assert get_dcts(read_csv_rows(out / "ddct.csv")) == {"S1": 5}
    assert read_csv_rows(out / "qc.csv")[0]["reasons"] == (
        "wells omitted (MYC in A3): omitted by hand (a bubble)"
    )
    raw_row = read_csv_rows(out / "raw.csv")[2]
    assert (raw_row["cq"], raw_row["status"], raw_row["cq_text"]) == ("", "omitted", "31")
    manifest = json.loads((out / "manifest.json").read_bytes())
    assert manifest["overrides"]["omitted"] == {"p1:A3": "a bubble"}
    assert manifest["provenance"]["who"].startswith(f"{getpass.getuser()} on ")


def test_omission_applies_to_the_named_plate_only(tmp_path):
    files = {"p1.csv": PLATE, "p2.csv": OTHER_PLATE}
    assert process_plate(tmp_path, files, "--omit-well", "p2:A3", "--reason", "x").exit_code == 0
    assert get_dcts(read_csv_rows(tmp_path / "out/ddct.csv")) == {"S1": 7, "S2": 4}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--omit-well", "p1:A3"], "--reason TEXT"),
        (["--omit-well", "A3", "--reason", "x"], "may mean p1:A3, p2:A3"),
        (["--omit-well", "p3:A3", "--reason", "x"], "no plate named p3"),
        (["--omit-well", "p1:A3,H12", "--reason", "x"], "no well `H12`"),
        (["--omit-well", "p1:", "--reason", "x"], "no well ``"),
    ],
)
def test_invalid_omission_writes_nothing(tmp_path, arguments, expected):
    completed = process_plate(tmp_path, {"p1.csv": PLATE, "p2.csv": OTHER_PLATE}, *arguments)
    assert completed.exit_code == 1
    assert expected in completed.stderr
    assert not (tmp_path / "out").exists()


def test_finding_names_each_source(tmp_path):
    plate = b"Well,Sample,Target,Cq,Omit\n" + b"".join(
        line + (b",true\n" if line.startswith(b"A1") else b",false\n")
        for line in PLATE.splitlines()[1:]
    )
    plate_map = tmp_path / "map.csv"
    plate_map.write_text("Well,Sample,Target,Omit\nB1,S1,GAPDH,yes\n", encoding="utf-8")
    arguments = ["--plate-map", plate_map, "--omit-well", "A3", "--reason", "a bubble"]
    assert process_plate(tmp_path, {"p1.csv": plate}, *arguments).exit_code == 0
    assert read_csv_rows(tmp_path / "out/qc.csv")[0]["reasons"].endswith(
        "A1 omitted in the instrument's software or the export, A3 omitted by hand (a bubble), "
        "B1 omitted by the plate map"
    )


def test_revisions_keep_an_omission_until_it_is_restored(lab):
    def get_dct():
        return get_dcts(lab.read_table("R", "ddct"))["S1"]

    lab.commit_run("R", {"p1.csv": PLATE}, housekeeping=["GAPDH"])
    lab.run_command("reprocess", "R", "--omit-well", "a3", "--reason", "a bubble")
    assert lab.get_latest_revision("R").overrides == "p1:A3 omitted (a bubble)"
    lab.run_command("reprocess", "R", "--reason", "an upgrade")
    assert get_dct() == 5
    lab.commit_run("R", {"p1.csv": PLATE + b"B3,S1,GAPDH,20\n"}, housekeeping=["GAPDH"])
    assert get_dct() == 5
    lab.run_command("verify", "--recompute")
    for arguments, expected in (
        (["--restore-well", "A1"], "p1:A1 is not omitted by hand"),
        (["--restore-well", "A3", "--omit-well", "p1:a3"], "both --omit-well and --restore-well"),
    ):
        assert expected in lab.run_command(
            "reprocess", "R", *arguments, "--reason", "x", exit_code=1
        )
    lab.run_command("reprocess", "R", "--restore-well", "A3", "--reason", "the curve is normal")
    assert get_dct() == 7
    assert lab.get_latest_revision("R").overrides == ""
