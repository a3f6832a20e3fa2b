"""Later versions of a companion, disagreements, and a person's decisions on them."""

import json

import pytest

from assayproc.demo.ncounter import simulate_rcc
from assayproc.workspace.ledger import get_user_and_host, open_ledger
from assayproc.workspace.recovery.restore import restore_workspace
from tests.builders import make_zip
from tests.watch.harness import make_plate, make_plate_map

SHEET = "sample,name,lot\nA,Ann,L1\nB,Bo,L1\n"
SWAPPED_SHEET = "sample,name,lot\nA,Bo,L1\nB,Ann,L1\n"


@pytest.fixture
def lab(lab):
    lab.configure({"housekeeping": ["ACTB"]}, outbox={"path": "out"})
    return lab


def test_version_that_adds_rows_or_fills_cells_is_applied(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": "sample,name,lot\nA,Ann,\n"})
    lab.deliver({"p_samples.csv": "sample,name,lot\nA,Ann,\nB,Bo,\n"})
    lab.deliver({"p_samples.csv": SHEET})
    lab.deliver({"p_samples.csv": SHEET.replace(",", ";")})
    assert (lab.runs, lab.get_revision("p").lot) == ({"p": (3, 2)}, "L1")
    assert (lab.get_patients("p"), lab.reviews, lab.waiting) == (["Ann", "Bo"], [], "")


def test_map_version_that_adds_wells_is_applied(lab):
    lab.deliver({"p.csv": make_plate(named=False), "p_map.csv": make_plate_map("A")})
    lab.deliver({"p_map.csv": make_plate_map("AB")})
    assert (list(lab.get_samples("p")), lab.reviews) == (["A", "B"], [])


@pytest.mark.parametrize(
    ("sheet", "difference", "patients"),
    [
        (SHEET.replace("Bo", "Bob"), 'B: name "Bo" -> "Bob"', ["Ann", "Bob"]),
        (SHEET.replace("Bo", ""), 'B: name "Bo" -> (empty)', ["Ann", ""]),
        (
            SHEET.replace("B,Bo,L1\n", ""),
            'B: name "Bo" -> (empty), lot "L1" -> (empty)',
            ["Ann", ""],
        ),
    ],
)
def test_other_change_is_proposed_until_applied(lab, sheet, difference, patients):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.deliver({"p_samples.csv": sheet})
    (entry,) = json.loads(lab.run_command("status", "--json").output)["companions"]
    assert (lab.runs, entry["type"], entry["differences"]) == (
        {"p": (1, 2)},
        "correction",
        [difference],
    )
    text = lab.run_command("status").output
    assert difference in text
    assert entry["apply_command"] in text
    lab.watcher.finish("stopped")
    assert entry["id"] in (lab.root / "index.html").read_text(encoding="utf-8")
    lab.decide("apply", "p")
    assert (lab.runs, lab.get_patients("p")) == ({"p": (2, 2)}, patients)
    assert (lab.reviews, lab.waiting) == ([], "")
    lab.verify()


def test_map_correction_is_proposed_until_applied(lab):
    lab.deliver({"p.csv": make_plate(named=False), "p_map.csv": make_plate_map("AB")})
    lab.deliver({"p_map.csv": make_plate_map("AC")})
    assert lab.status.companions[0].differences[0] == 'p B1: sample "B" -> "C"'
    lab.decide("apply", "p")
    assert (lab.runs, list(lab.get_samples("p"))) == ({"p": (2, 2)}, ["A", "C"])


def test_dismissed_correction_is_recorded_and_does_not_return(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.deliver({"p_samples.csv": SWAPPED_SHEET})
    lab.decide("dismiss", "p")
    lab.deliver({"p_samples.csv": SWAPPED_SHEET + "C,Cy,L1\n"})
    assert (lab.runs, lab.reviews) == ({"p": (1, 2)}, [])
    with open_ledger(lab.root) as ledger:
        (event,) = ledger.query_events("action = 'companion dismissed'")
    assert (event.run, event.account, event.reason) == (
        "p",
        get_user_and_host()[0],
        "checked against the form",
    )
    lab.verify()


def test_correction_outlasts_deletion_but_not_reversal(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.deliver({"p_samples.csv": SWAPPED_SHEET})
    (lab.inbox / "p_samples.csv").unlink()
    lab.deliver()
    assert lab.reviews == [("p", "correction", "p_samples.csv")]
    lab.deliver({"p_samples.csv": SHEET})
    assert (lab.runs, lab.reviews) == ({"p": (1, 2)}, [])


@pytest.mark.parametrize("action", ["apply", "dismiss"])
def test_decision_needs_reason_and_current_id(lab, action):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.deliver({"p_samples.csv": SWAPPED_SHEET})
    review_id = lab.status.companions[0].id
    assert "reason is empty" in lab.run_command(action, "p", review_id, "--reason", "...").output
    lab.deliver({"p_samples.csv": SHEET.replace("Ann", "Cy")})
    assert "has no listed" in lab.run_command(action, "p", review_id, "--reason", "swap").output
    assert lab.runs == {"p": (1, 2)}


@pytest.mark.parametrize("second_sheet", [SWAPPED_SHEET, "sample,age\nA,61\nB,70\n"])
@pytest.mark.parametrize("resolution", ["apply", "dismiss", "delete"])
def test_disagreeing_sheets_hold_run(lab, second_sheet, resolution):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET, "p_sheet.csv": second_sheet})
    assert (lab.get_hold_codes("p"), lab.get_patients("p")) == (
        ["conflicting_companions"],
        ["", ""],
    )
    if resolution == "delete":
        (lab.inbox / "p_sheet.csv").unlink()
        lab.deliver()
    else:
        lab.decide(resolution, "p", "p_samples.csv" if resolution == "apply" else "p_sheet.csv")
    assert (lab.runs, lab.get_patients("p")) == ({"p": (2, 2)}, ["Ann", "Bo"])
    assert (lab.get_hold_codes("p"), lab.reviews) == ([], [])


def test_late_disagreeing_sheet_holds_run_and_release_keeps_first(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.deliver({"p_sheet.csv": SWAPPED_SHEET})
    assert lab.get_hold_codes("p") == ["conflicting_companions"]
    lab.run_command("release", "p", "--reason", "the first is right")
    lab.deliver()
    assert (lab.runs, lab.get_patients("p"), lab.reviews) == ({"p": (3, 2)}, ["Ann", "Bo"], [])


def test_sheets_for_different_samples_are_joined_over_configured_defaults(lab):
    lab.write_files({"controls.csv": "sample,role\nB,control\n"}, ".")
    lab.configure({"housekeeping": ["ACTB"], "samples": "controls.csv"})
    sheets = {"p_samples.csv": "sample,name\nA,Ann\n", "p_sheet.csv": "sample,name\nB,pool\n"}
    lab.deliver({"p.csv": make_plate(), **sheets})
    samples = lab.get_samples("p").values()
    assert [(sample.given, sample.role) for sample in samples] == [("Ann", ""), ("pool", "control")]


def test_configured_sheet_survives_release_of_candidate_hold(lab):
    lab.write_files({"controls.csv": "sample,role\nB,control\n"}, ".")
    lab.configure({"housekeeping": ["ACTB"], "samples": "controls.csv"})
    lab.deliver({"p.csv": make_plate(), "samples.csv": SHEET})
    lab.run_command("release", "p", "--reason", "it has no sheet")
    lab.deliver()
    assert (lab.runs, lab.get_samples("p")["B"].role) == ({"p": (2, 2)}, "control")


def test_new_configured_sheet_does_not_change_earlier_run(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.write_files({"controls.csv": "sample,role\nB,control\n"}, ".")
    lab.configure({"housekeeping": ["ACTB"], "samples": "controls.csv"})
    lab.deliver({"p_samples.csv": SHEET + "C,Cy,L2\n"})
    assert lab.runs == {"p": (1, 2)}


def test_late_candidate_is_listed_and_changes_nothing(lab):
    lab.deliver({"p.csv": make_plate()})
    lab.deliver({"samples.csv": SHEET})
    assert (lab.runs, lab.reviews) == ({"p": (1, 2)}, [("p", "candidate", "samples.csv")])


def test_candidate_for_other_samples_holds_nothing(lab):
    lab.deliver({"p.csv": make_plate("CD"), "samples.csv": SHEET})
    assert (lab.get_hold_codes("p"), lab.reviews) == ([], [])
    assert "waits for its run" in lab.waiting


def test_held_run_keeps_candidate_version_that_is_overwritten(lab):
    lab.deliver({"monday.csv": make_plate(), "samples.csv": SHEET})
    lab.deliver({"tuesday.csv": make_plate(shift=0.3), "samples.csv": SWAPPED_SHEET})
    lab.decide("apply", "tuesday")
    lab.decide("apply", "monday")
    assert lab.get_patients("monday") + lab.get_patients("tuesday") == ["Ann", "Bo", "Bo", "Ann"]


def test_reprocess_attaches_candidate_and_frees_other_runs(lab):
    lab.deliver({"p.csv": make_plate(), "q.csv": make_plate(shift=0.3), "samples.csv": SHEET})
    lab.stop()
    lab.run_command(
        "reprocess", "p", "--samples", str(lab.inbox / "samples.csv"), "--reason", "p's"
    )
    assert lab.reviews == [("q", "candidate", "samples.csv")]
    lab.deliver()
    assert (lab.runs, lab.reviews, lab.waiting) == ({"p": (2, 2), "q": (2, 2)}, [], "")
    assert (lab.get_hold_codes("q"), lab.get_patients("q")) == ([], ["", ""])


def test_sheet_attached_by_person_outlasts_late_lane(lab):
    lab.configure({"lanes": 1})
    lab.deliver({"a.RCC": simulate_rcc(lane=1), "s.csv": "file,name\na.RCC,wrong\nb.RCC,wrong\n"})
    (run,) = lab.runs
    lab.write_files({"right.csv": "sample,name\na,Ann\nb,Bo\n"}, ".")
    lab.run_command("reprocess", run, "--samples", str(lab.root / "right.csv"), "--reason", "typo")
    lab.deliver({"b.RCC": simulate_rcc(lane=2)})
    assert (lab.get_patients(run), lab.reviews) == (["Ann", "Bo"], [])


def test_late_lane_gets_its_row_and_rescan_takes_none(lab):
    lab.configure({"lanes": 1})
    lab.deliver(
        {
            "a.RCC": simulate_rcc(lane=1),
            "s.csv": "cartridge,lane,name\nSIM-001,1,Ann\nSIM-001,2,Bo\n",
        }
    )
    lab.deliver({"b.RCC": simulate_rcc(lane=2)})
    lab.deliver({"c.RCC": simulate_rcc(lane=2, seed=1)})
    (run,) = lab.runs
    assert lab.get_patients(run) == ["Ann", "Bo", ""]


def test_ambiguous_bound_sheet_blocks_run_until_corrected(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET + "A,other,L1\n"})
    assert (lab.runs, "two different rows" in lab.waiting) == ({}, True)
    lab.deliver({"p_samples.csv": SHEET})
    assert lab.runs == {"p": (1, 2)}


def test_rejected_run_lists_no_candidate_and_is_not_revised(lab):
    lab.deliver({"p.csv": make_plate(), "samples.csv": SHEET})
    lab.run_command("reject", "p", "--reason", "cancelled")
    lab.deliver({"p_samples.csv": SHEET})
    assert (lab.runs, lab.reviews) == ({"p": (2, 2)}, [])
    assert "samples to repeat: A, B" in lab.run_command("status").output


def test_dismissed_correction_is_candidate_for_next_export(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.deliver({"p_samples.csv": SWAPPED_SHEET})
    lab.decide("dismiss", "p")
    assert lab.waiting == ""
    lab.deliver({"p.csv": make_plate(shift=0.3)})
    assert lab.reviews == [("p-2", "candidate", "p_samples.csv")]


def test_run_adopted_by_restore_keeps_its_name_and_sheet_used(lab, tmp_path):
    assert lab.run_command("backup", "--out", str(tmp_path / "backup")).exit_code == 0
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    lab.stop()
    restore_workspace(tmp_path / "backup", lab.root)
    lab.deliver({"p.csv": make_plate(shift=0.3)})
    assert (lab.get_patients("p"), lab.get_patients("p-2")) == (["Ann", "Bo"], ["", ""])
    assert (len(lab.runs), lab.reviews) == (2, [])


UNREADABLE_SHEETS = {
    "incomplete": "sample,name\nA,P100\nB,P1",
    "rejected": b"PK\x03\x04 not a workbook" + bytes(range(256)),
}


@pytest.mark.parametrize("state", UNREADABLE_SHEETS)
@pytest.mark.parametrize(
    ("directory", "sheet_name", "convention"),
    [("", "p_samples.csv", "name"), ("day1/", "samples.csv", "directory")],
)
def test_unreadable_sheet_holds_its_run_until_it_is_corrected(
    lab, state, directory, sheet_name, convention
):
    lab.configure({"housekeeping": ["ACTB"], "match_companions_by": convention})
    sheet_path = directory + sheet_name
    lab.deliver({f"{directory}p.csv": make_plate(), sheet_path: UNREADABLE_SHEETS[state]})
    lab.deliver({"q.csv": make_plate(shift=1)})
    assert (lab.get_hold_codes("p"), lab.get_hold_codes("q")) == (["unreadable_companion"], [])
    lab.deliver({sheet_path: SHEET})
    assert (lab.get_hold_codes("p"), lab.get_patients("p")) == ([], ["Ann", "Bo"])

    lab.deliver({sheet_path: UNREADABLE_SHEETS[state]})  # results that were given stay
    assert (lab.runs["p"], lab.get_patients("p")) == ((2, 2), ["Ann", "Bo"])


def test_removing_an_unreadable_sheet_ends_its_hold(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": UNREADABLE_SHEETS["incomplete"]})
    (lab.inbox / "p_samples.csv").unlink()
    lab.deliver()
    assert (lab.runs, lab.get_hold_codes("p")) == ({"p": (2, 2)}, [])


def test_unreadable_sheet_in_an_archive_holds_its_run(lab):
    members = {"p.csv": make_plate().encode(), "samples.csv": UNREADABLE_SHEETS["rejected"]}
    lab.deliver({"run.zip": make_zip(members)})
    assert lab.get_hold_codes("p") == ["unreadable_companion"]


def test_status_reports_cq_tables_without_values(lab):
    lab.deliver({"a.csv": "Well,Sample,Target,Cq\nA1,Q,IL6,\n", "b.csv": "Sample,GAPDH,IL6\n"})
    assert "either its Cq values are missing, or it is a plate map, and waits" in lab.waiting
    (entry,) = lab.status.passed_over
    assert entry.reason.startswith("has a header but no rows")
