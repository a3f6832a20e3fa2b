import hashlib
import json
import re
import shutil
from importlib.resources import files

import pytest

from assayproc.demo.qpcr import QpcrSample, simulate_mpi_plate
from assayproc.workspace.outbox import count_pending, deliver_pending
from tests.workspace.lab import (
    SIGNATURE,
    get_column_by_sample,
    make_lanes,
    read_csv_rows,
    read_directory,
)


def test_lims_files_have_exact_ids_and_no_value_for_failed_sample(lab):
    sheet = lab.write_file("sheet.csv", "sample,name\nS1,0042\nS3,=1+2\n")
    lab.commit_run("R", make_lanes(faults={2: "imaging"}), samples=sheet)
    assert (count_pending(lab.ledger), deliver_pending(lab.ledger), count_pending(lab.ledger)) == (
        1,
        1,
        0,
    )
    first, failed, third = lab.read_outbox_json("R", 1)["results"]
    assert [first["sample_id"], failed["sample_id"], third["sample_id"]] == ["0042", "S2", "=1+2"]
    assert (first["test"], first["status"], first["call"]) == (SIGNATURE, "final", "LUAD")
    assert first["value"] == float(
        get_column_by_sample(lab.read_table("R", "scores"), "score")["S1"]
    )
    assert (failed["status"], failed["value"], failed["call"]) == ("failed", None, "")
    table = read_csv_rows(lab.root / "outbox/R.r1.csv")
    assert (
        get_column_by_sample(table, "value")["S2"],
        get_column_by_sample(table, "sample_id")["S3"],
    ) == ("", "'=1+2")
    files = read_directory(lab.root / "outbox")
    manifest = json.loads(files.pop("R.r1.manifest"))
    assert manifest["files"] == {n: hashlib.sha256(data).hexdigest() for n, data in files.items()}
    assert "Intact" in lab.run_command("verify", "--head", manifest["ledger_head"])


def test_later_revision_keeps_result_ids_and_sets_supersedes(lab):
    lab.commit_run("R", make_lanes())
    lab.commit_run("other", make_lanes(date="20260301"))
    lab.run_command("reprocess", "R", "--exclude", "S1", "--reason", "spilt")
    old, new, other = (
        lab.read_outbox_json(*revision_key)["results"]
        for revision_key in (("R", 1), ("R", 2), ("other", 1))
    )
    assert get_column_by_sample(old, "result_id") == get_column_by_sample(new, "result_id")
    assert len({row["result_id"] for row in old + other}) == 6
    assert [(r["revision"], r["supersedes"]) for r in (old[0], new[0])] == [(1, None), (2, 1)]
    assert (new[0]["status"], new[0]["value"], new[0]["reason"]) == ("failed", None, "spilt")


def test_dropped_result_is_withdrawn(lab):
    lab.commit_run("R", make_lanes(1))
    lab.run_command("reprocess", "R", "--without", "signatures", "--reason", "wrong test")
    by_test = {row["test"]: row for row in lab.read_outbox_json("R", 2)["results"]}
    assert (by_test["qc"]["status"], by_test[SIGNATURE]["status"]) == ("qc only", "withdrawn")
    assert (
        by_test[SIGNATURE]["result_id"] == lab.read_outbox_json("R", 1)["results"][0]["result_id"]
    )


def test_an_absorbed_runs_results_keep_their_ids_in_the_joined_run(lab):
    files = make_lanes(2)
    lab.commit_run("A", {"S1.RCC": files["S1.RCC"]})
    lab.commit_run("A", files, absorbs=[lab.commit_run("B", {"S2.RCC": files["S2.RCC"]})])
    deliver_pending(lab.ledger)
    last = lab.read_outbox_json("A", 2)["results"][-1]
    assert last["result_id"] == lab.read_outbox_json("B", 1)["results"][0]["result_id"]
    assert (last["run"], last["status"], last["revision"]) == ("A", "final", 2)


def test_score_without_cutoff_is_final_result(lab):
    published = (files("assayproc.signatures") / f"models/{SIGNATURE}.toml").read_text("utf-8")
    text = re.sub(r"\[calls\][^[]*", "", published).replace(f'"{SIGNATURE}"', '"index"')
    sheet = lab.write_file("sheet.csv", "sample,tissue\nS1,tumor\nS2,normal\n")
    lab.commit_run(
        "R",
        make_lanes(2),
        signatures=[SIGNATURE, lab.write_file("index.toml", text)],
        samples=sheet,
    )
    deliver_pending(lab.ledger)
    called, scored, *normal = lab.read_outbox_json("R", 1)["results"]
    assert (scored["status"], scored["value"], scored["call"]) == ("final", called["value"], "")
    assert [(row["status"], row["value"]) for row in normal] == [("no result", None)] * 2


def test_withheld_call_is_delivered_as_no_result(lab):
    lab.commit_run(
        "R", make_lanes(1), samples=lab.write_file("sheet.csv", "sample,tissue\nS1,normal\n")
    )
    deliver_pending(lab.ledger)
    (row,) = lab.read_outbox_json("R", 1)["results"]
    assert (row["status"], row["value"]) == ("no result", None)
    assert row["note"]


@pytest.mark.parametrize("control_required", [False, True])
def test_qpcr_target_has_value_only_if_detected_and_controlled(lab, control_required):
    plate = simulate_mpi_plate(
        [QpcrSample("P1"), QpcrSample("P2", undetected=["KRT6A"])], calibrator="P1"
    )
    assay = lab.write_file(
        "a.toml", 'platform = "qpcr"\n' + '[[controls]]\nsample = "C"' * control_required
    )
    lab.commit_run("R", {"plate.txt": plate}, assay=assay)
    deliver_pending(lab.ledger)
    sent = {
        (r["sample"], r["test"], r["unit"]): r["value"]
        for r in lab.read_outbox_json("R", 1)["results"]
    }
    assert sent["P1", "KRT6A", "RQ"] == (None if control_required else 1)
    assert sent["P2", "KRT6A", "RQ"] is None
    assert (sent["P2", "BCAM", "dCt"] is None) is control_required


def test_consumed_files_are_not_delivered_again(lab):
    lab.commit_run("A", make_lanes(1))
    deliver_pending(lab.ledger)
    shutil.rmtree(lab.root / "outbox")
    lab.commit_run("B", make_lanes(1))
    deliver_pending(lab.ledger)
    assert {path.name[0] for path in (lab.root / "outbox").iterdir()} == {"B"}


def test_new_outbox_receives_no_earlier_results(lab):
    lab.configure("")
    lab.commit_run("old", make_lanes(1))
    lab.configure('[outbox]\npath = "outbox"\n')
    lab.commit_run("new", make_lanes(1))
    assert deliver_pending(lab.ledger) == 1
    assert lab.read_outbox_json("new", 1)["run"] == "new"


def test_invalid_config_does_not_lose_delivery(lab):
    lab.commit_run("A", make_lanes(1))
    lab.configure("[outbox")
    lab.commit_run("B", make_lanes(1))
    assert count_pending(lab.ledger) == 2


@pytest.mark.parametrize("relative", [False, True])
def test_offline_outbox_receives_backlog_on_return(lab, tmp_path, relative):
    share, away = tmp_path / "share", tmp_path / "away"
    lab.configure(f"[outbox]\npath = '{'../share' if relative else share}'\n")
    lab.commit_run("R", make_lanes(1))
    deliver_pending(lab.ledger)
    share.rename(away)
    output = lab.run_command("reprocess", "R", "--reason", "x")
    assert "the outbox is not up to date yet" in output
    assert not share.exists()
    away.rename(share)
    assert deliver_pending(lab.ledger) == 1
    assert (share / "R.r2.manifest").is_file()


def test_nothing_is_delivered_to_the_mount_point_of_an_unmounted_share(lab, monkeypatch):
    lab.commit_run("R", make_lanes(1))
    with monkeypatch.context() as mounted:
        mounted.setattr("assayproc.workspace.outbox.is_share", lambda path: True)
        deliver_pending(lab.ledger)
    lab.commit_run("later", make_lanes(1, date="20260301"))
    with pytest.raises(OSError, match="no longer mounted"):
        deliver_pending(lab.ledger)
    assert (count_pending(lab.ledger), list(lab.root.glob("outbox/later*"))) == (1, [])
