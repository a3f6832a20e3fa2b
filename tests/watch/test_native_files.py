"""`.eds` files in the watcher: waiting, pairing with exports, and the hold where they differ."""

from datetime import timedelta

import pytest

from tests.builders import make_zip
from tests.parsers.qpcr.eds.builders import (
    END_TIME,
    make_eds,
    make_export,
    make_xml_members,
    simulate_reactions,
)
from tests.parsers.qpcr.test_pairing import assert_expected_cqs, list_expected_rows

REACTIONS, SHIFTED = simulate_reactions(), simulate_reactions(shift=0.4)
SHEET = "sample,name\nS1,P1\nS2,P2\nS3,P3\n"


def deliver_in_order(lab, files, order):
    for name in list(files)[::order]:
        lab.deliver({name: files[name]})


def get_first_cq(lab, run="plate7"):
    return float(lab.read_table(run, "raw.csv")[0]["cq"])


def choose_file(lab, name):
    result = lab.run_command("reprocess", "plate7", "--use-file", name, "--reason", "per the SOP")
    lab.deliver()
    return result


def test_unfinished_run_waits_and_is_taken_once_analysed(lab):
    lab.deliver({"plate7.eds": make_eds(REACTIONS, state="RUNNING"), "plate7_samples.csv": SHEET})
    lab.advance_time(6 * 3600)
    assert "has not finished" in lab.waiting
    assert not lab.status.rejected
    members = {k: v for k, v in make_xml_members(REACTIONS).items() if "result" not in k}
    lab.deliver({"plate7.eds": make_zip(members)})
    assert "analyse and save it" in lab.status.rejected[0].reason
    lab.deliver({"plate7.eds": make_eds(REACTIONS)})
    assert (lab.runs, lab.status.rejected) == ({"plate7": (1, 3)}, [])
    assert lab.get_patients("plate7") == ["P1", "P2", "P3"]


@pytest.mark.parametrize("order", [1, -1])
def test_agreeing_files_are_one_run_that_either_name_binds(qpcr_lab, order):
    files = {"plate7.eds": make_eds(REACTIONS), "results.txt": make_export(REACTIONS)}
    deliver_in_order(qpcr_lab, files, order)
    (run,) = qpcr_lab.runs
    # The .eds adds the stated reference gene and calibrator; the export adds nothing.
    assert qpcr_lab.runs[run] == (1 if order == 1 else 2, 3)
    qpcr_lab.deliver({"results_samples.csv" if order == 1 else "plate7_samples.csv": SHEET})
    assert qpcr_lab.get_patients(run) == ["P1", "P2", "P3"]
    assert qpcr_lab.get_hold_codes(run) == []
    qpcr_lab.verify()


@pytest.mark.parametrize("order", [1, -1])
def test_differing_files_hold_the_run_until_one_is_chosen(qpcr_lab, order):
    lab = qpcr_lab
    files = {"plate7.eds": make_eds(REACTIONS), "plate7.txt": make_export(SHIFTED)}
    deliver_in_order(lab, {**files, "plate7_samples.csv": SHEET}, order)
    assert (list(lab.runs), lab.get_hold_codes("plate7")) == (["plate7"], ["analysis_conflict"])
    assert "the Cq differs in 12 wells" in lab.get_revision("plate7").hold
    assert "--use-file plate7.eds" in lab.run_command("status").output
    assert choose_file(lab, "plate8.eds").exit_code == 1

    assert choose_file(lab, "plate7.eds").exit_code == 0
    assert (lab.get_hold_codes("plate7"), get_first_cq(lab)) == ([], 18.11231)
    assert lab.get_patients("plate7") == ["P1", "P2", "P3"]
    lab.verify()

    lab.deliver({"plate7.txt": make_export(simulate_reactions(shift=0.8))})
    assert lab.get_hold_codes("plate7") == ["analysis_conflict"]
    lab.deliver({"plate7.txt": make_export(REACTIONS)})
    assert (list(lab.runs), lab.get_hold_codes("plate7")) == (["plate7"], [])


@pytest.mark.parametrize("map_name", ["plate7_map.csv", "results_map.csv"])
def test_plate_map_named_after_either_file_is_bound(qpcr_lab, map_name):
    qpcr_lab.deliver({"plate7.eds": make_eds(REACTIONS), "results.txt": make_export(REACTIONS)})
    qpcr_lab.deliver({map_name: "Well,Sample,Target\nA1,S9,ACTB\nA2,S9,ACTB\n"})
    (run,) = qpcr_lab.runs
    assert qpcr_lab.get_hold_codes(run) == ["map_contradicts_export"]


def test_map_that_names_the_export_stays_applied_when_the_native_file_arrives(qpcr_lab):
    qpcr_lab.deliver({"results.txt": make_export(REACTIONS)})
    plate_map = "Plate,Well,Sample,Target\nresults,A1,S9,ACTB\nresults,A2,S9,ACTB\n"
    qpcr_lab.write_files({"map.csv": plate_map}, "documents")
    map_path = str(qpcr_lab.root / "documents/map.csv")
    qpcr_lab.run_command(
        "reprocess",
        "results",
        "--plate-map",
        map_path,
        "--use-file",
        "map.csv",
        "--reason",
        "mislabelled",
    )
    qpcr_lab.deliver({"plate7.eds": make_eds(REACTIONS)})
    assert (qpcr_lab.runs, qpcr_lab.status.rejected) == ({"results": (3, 4)}, [])
    assert "S9" in qpcr_lab.get_samples("results")


def test_release_gives_the_file_that_the_hold_names(qpcr_lab):
    qpcr_lab.deliver({"plate7.eds": make_eds(REACTIONS), "plate7.txt": make_export(SHIFTED)})
    assert "gives the results of plate7.txt" in qpcr_lab.get_revision("plate7").hold
    assert qpcr_lab.run_command("release", "plate7", "--reason", "checked").exit_code == 0
    qpcr_lab.deliver({"plate7_samples.csv": SHEET})
    assert (qpcr_lab.get_hold_codes("plate7"), get_first_cq(qpcr_lab)) == ([], 18.512)


def test_saved_reanalysis_is_a_revision_and_a_reused_name_is_another_run(lab):
    lab.deliver({"plate7.eds": make_eds(REACTIONS)})
    lab.deliver({"plate7.eds": make_eds(SHIFTED)})
    assert (lab.runs, get_first_cq(lab)) == ({"plate7": (2, 3)}, 18.51231)
    next_run = make_eds(simulate_reactions(shift=1), end_time=END_TIME + timedelta(days=1))
    lab.deliver({"plate7.eds": next_run})
    assert lab.runs == {"plate7": (2, 3), "plate7-2": (1, 3)}


def test_watcher_gives_every_expected_public_result(lab, shared):
    rows = {row["file"]: row for row in list_expected_rows(shared)}
    files = {name: (shared / "corpus/qpcr-native" / name).read_bytes() for name in rows}
    lab.deliver({name: data for name, data in files.items() if not name.endswith(".xls")})
    stems = {n.rpartition(".")[0]: r for n, r in rows.items() if int(r["n_numeric_cq"] or 0)}
    assert lab.runs.keys() == stems.keys()
    for stem, expected in stems.items():
        assert_expected_cqs(lab.read_table(stem, "raw.csv"), expected)
    assert "has not finished (its state is RUNNING)" in lab.waiting
    (rejected,) = lab.status.rejected
    assert rejected.file.endswith("qs3_not_analysed.eds")

    lab.deliver({name: data for name, data in files.items() if name.endswith(".xls")})
    assert lab.runs.keys() == stems.keys()
    assert [run for run, (number, _) in lab.runs.items() if number > 1] == [
        "stepone_other_threshold"
    ]
    assert "75 wells, by up to 0.90 cycles" in lab.get_revision("stepone_other_threshold").hold
