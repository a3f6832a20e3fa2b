"""Habits that put the wrong patient on a result when companions were matched by inference.

The data are simulated. Every day's samples are named 1 to 12.
"""

import time

import pytest

from assayproc.demo.ncounter import simulate_rcc
from assayproc.demo.specimens import Specimen
from assayproc.watch import file_access
from assayproc.workspace.creation_time import read_creation_time
from assayproc.workspace.ledger import open_ledger
from assayproc.workspace.revisions import list_revisions
from tests.builders import make_zip
from tests.watch.harness import make_plate, make_plate_map

SAMPLES = [str(number) for number in range(1, 13)]
NO_PATIENTS = [""] * 12


def make_export(day, samples=SAMPLES, **options):
    return make_plate(samples, shift=day / 7, **options)


def list_patients(day):
    return [f"day{day}-{sample}" for sample in SAMPLES]


def make_sheet(patients, samples=SAMPLES, **columns):
    rows = [("sample", "name", *columns)]
    rows += [(*pair, *columns.values()) for pair in zip(samples, patients, strict=False)]
    return "".join(",".join(row) + "\n" for row in rows)


def collect_all_patients(lab, run):
    """Return every patient name in any revision of `run`."""
    with open_ledger(lab.root) as ledger:
        revisions = list_revisions(ledger, run)
    return {sample.given for revision in revisions for sample in revision.samples} - {""}


def test_sheet_typed_over_and_saved_on_way_changes_no_result(qpcr_lab):
    qpcr_lab.deliver({"p.csv": make_export(1), "p_samples.csv": make_sheet(list_patients(1))})
    for typed_count in (1, 2, 6, 12):
        patients = list_patients(2)[:typed_count] + list_patients(1)[typed_count:]
        qpcr_lab.deliver({"p_samples.csv": make_sheet(patients)})
        assert (qpcr_lab.runs, qpcr_lab.reviews) == (
            {"p": (1, 12)},
            [("p", "correction", "p_samples.csv")],
        )
    qpcr_lab.deliver({"p.csv": make_export(2)})
    assert qpcr_lab.get_hold_codes("p-2") == ["unconfirmed_companion"]
    qpcr_lab.decide("apply", "p-2")
    assert collect_all_patients(qpcr_lab, "p") == set(list_patients(1))
    assert collect_all_patients(qpcr_lab, "p-2") == set(list_patients(2))
    assert (qpcr_lab.reviews, qpcr_lab.get_hold_codes("p-2"), qpcr_lab.waiting) == ([], [], "")


def test_map_typed_over_and_saved_on_way_changes_no_result(qpcr_lab):
    export = make_export(1, named=False)
    qpcr_lab.deliver({"p.csv": export, "p_map.csv": make_plate_map(list_patients(1))})
    for typed_count in (1, 6, 12):
        patients = list_patients(2)[:typed_count] + list_patients(1)[typed_count:]
        qpcr_lab.deliver({"p_map.csv": make_plate_map(patients)})
    qpcr_lab.deliver({"p.csv": make_export(2, named=False)})
    assert qpcr_lab.runs["p"] == (1, 12)
    assert set(qpcr_lab.get_samples("p")) == set(list_patients(1))
    assert set(qpcr_lab.get_samples("p-2")).isdisjoint(list_patients(1) + list_patients(2))
    assert "--plate-map FILE" in qpcr_lab.waiting


def test_early_sheet_of_another_plate_holds_until_that_plate_arrives(qpcr_lab):
    qpcr_lab.deliver({"plateB_samples.csv": make_sheet(list_patients(2))})
    qpcr_lab.deliver({"plateA.csv": make_export(1)})
    assert qpcr_lab.get_hold_codes("plateA") == ["unconfirmed_companion"]
    qpcr_lab.deliver({"plateB.csv": make_export(2)})
    assert (qpcr_lab.get_hold_codes("plateA"), qpcr_lab.reviews) == ([], [])
    assert collect_all_patients(qpcr_lab, "plateA") == set()
    assert collect_all_patients(qpcr_lab, "plateB") == set(list_patients(2))


def test_two_plates_sheets_are_not_merged(qpcr_lab):
    qpcr_lab.deliver({"plateB_samples.csv": make_sheet(list_patients(2), lot="B")})
    qpcr_lab.deliver({"plateA.csv": make_export(1)})
    qpcr_lab.deliver({"plateA_samples.csv": make_sheet(list_patients(1))})
    assert (qpcr_lab.get_hold_codes("plateA"), qpcr_lab.get_revision("plateA").lot) == ([], "")
    assert collect_all_patients(qpcr_lab, "plateA") == set(list_patients(1))


def test_mondays_sheet_is_not_applied_to_fridays_export_after_downtime(qpcr_lab):
    qpcr_lab.write_files(
        {"friday.csv": make_export(1), "samples.csv": make_sheet(list_patients(1))}
    )
    qpcr_lab.deliver({"samples.csv": make_sheet(list_patients(2))})
    assert qpcr_lab.get_hold_codes("friday") == ["unconfirmed_companion"]
    assert collect_all_patients(qpcr_lab, "friday") == set()


@pytest.mark.parametrize(
    ("export_name", "samples", "columns"),
    [
        ("day{}.csv", [f"S{number:04}" for number in range(1, 13)], {}),
        ("ABI7500.csv", SAMPLES, {"file": "ABI7500.csv"}),
        ("day{}.csv", SAMPLES, {"specimen": "FFPE"}),
        ("Plate1.csv", SAMPLES, {"run": "Plate1"}),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_recurring_values_identify_no_run(qpcr_lab, export_name, samples, columns, order):
    for day in (1, 2, 3):
        steps = [
            {export_name.format(day): make_export(day, samples)},
            {"samples.csv": make_sheet(list_patients(day), samples, **columns)},
        ]
        for files in steps[::order]:
            qpcr_lab.deliver(files)
    assert len(qpcr_lab.runs) == 3
    for day, run in enumerate(qpcr_lab.runs, 1):
        assert collect_all_patients(qpcr_lab, run) <= set(list_patients(day))


def make_lanes(seed, date="20260105"):
    return {
        f"{date}_LUNG2027_{lane}_0{lane}.RCC": simulate_rcc(
            Specimen(str(lane)), lane=lane, cartridge_id="LUNG2027", date=date, seed=seed
        )
        for lane in (1, 2)
    }


def make_lane_sheet(day):
    return "cartridge,lane,name\n" + "".join(f"LUNG2027,{n},day{day}-{n}\n" for n in (1, 2))


def test_reused_cartridge_id_binds_nothing(lab):
    lab.configure({"lanes": 2})
    lab.deliver({**make_lanes(1), "monday.csv": make_lane_sheet(1)})
    lab.deliver({"tuesday.csv": make_lane_sheet(2)})
    lab.deliver(make_lanes(2, "20260106"))
    monday, tuesday = lab.runs
    assert collect_all_patients(lab, monday) == {"day1-1", "day1-2"}
    assert (lab.get_hold_codes(monday), collect_all_patients(lab, tuesday)) == ([], set())
    assert lab.reviews == [(tuesday, "candidate", "tuesday.csv")]


@pytest.mark.parametrize("has_morning_sheet", [True, False])
def test_second_cartridge_with_same_id_and_file_names_renames_nothing(lab, has_morning_sheet):
    lab.configure({"lanes": 2})
    names = [name.removesuffix(".RCC") for name in make_lanes(1)]
    lab.deliver(make_lanes(1))
    if has_morning_sheet:
        lab.deliver({"samples.csv": make_sheet(list_patients(1), names)})
    lab.deliver(make_lanes(2))
    lab.deliver({"samples.csv": make_sheet(list_patients(2), names)})
    (run,) = lab.runs
    assert collect_all_patients(lab, run) == set(list_patients(1)[: 2 * has_morning_sheet])


@pytest.mark.parametrize("layout", ["archive", "directory"])
def test_cartridges_with_same_id_in_two_batches_are_two_runs(lab, layout):
    lab.configure({"lanes": 2, "match_companions_by": "directory"})
    for day in (1, 2):
        files = {**make_lanes(day), "samples.csv": make_lane_sheet(day).encode()}
        if layout == "archive":
            lab.deliver({"run.zip": make_zip(files)})
        else:
            lab.deliver(files, f"inbox/batch{day}")
    assert [lab.get_patients(run) for run in lab.runs] == [list_patients(d)[:2] for d in (1, 2)]


@pytest.mark.parametrize("is_overwritten_first", [True, False])
def test_renamed_inbox_does_not_apply_used_sheet_again(qpcr_lab, is_overwritten_first):
    qpcr_lab.deliver({"p.csv": make_export(1), "p_samples.csv": make_sheet(list_patients(1))})
    qpcr_lab.inbox.rename(qpcr_lab.root / "renamed")
    qpcr_lab.configure({"path": "renamed", "housekeeping": ["ACTB"]})
    if not is_overwritten_first:
        qpcr_lab.deliver()
    qpcr_lab.deliver({"p.csv": make_export(2), "q.csv": make_export(3)}, "renamed")
    assert qpcr_lab.get_patients("p-2") == qpcr_lab.get_patients("q") == NO_PATIENTS


def test_cancelled_runs_sheet_holds_next_export_until_dismissed(qpcr_lab):
    qpcr_lab.deliver({"samples.csv": make_sheet(list_patients(1))})
    qpcr_lab.deliver({"next.csv": make_export(2)})
    assert qpcr_lab.get_hold_codes("next") == ["unconfirmed_companion"]
    qpcr_lab.decide("dismiss", "next")
    qpcr_lab.deliver({"later.csv": make_export(3)})
    assert qpcr_lab.runs == {"next": (2, 12), "later": (1, 12)}
    assert qpcr_lab.get_hold_codes("next") == qpcr_lab.get_hold_codes("later") == []
    assert (collect_all_patients(qpcr_lab, "next"), qpcr_lab.waiting) == (set(), "")


@pytest.mark.parametrize("map_name", ["layout.csv", "p_layout.csv", "../configured.csv"])
def test_layout_does_not_override_exports_own_targets(qpcr_lab, map_name):
    qpcr_lab.write_files({map_name: make_plate_map([""] * 12, ("TP63", "ACTB"))})
    if "configured" in map_name:
        qpcr_lab.configure({"housekeeping": ["ACTB"], "plate_map": "configured.csv"})
    qpcr_lab.deliver({"p.csv": make_export(1)})
    if map_name != "layout.csv":
        assert qpcr_lab.get_hold_codes("p") == ["map_contradicts_export"]
        (entry,) = qpcr_lab.status.companions
        assert entry.differences[0] == "A1: the export has ACTB, the map has TP63"
        assert qpcr_lab.run_command("release", "p", "--reason", "old layout").exit_code == 0
        qpcr_lab.deliver()
    rows = [row for row in qpcr_lab.read_table("p", "ddct.csv") if row["target"] == "TP63"]
    assert [round(float(row["dct"]), 6) for row in rows] == [5] * 12
    assert (qpcr_lab.get_hold_codes("p"), qpcr_lab.reviews) == ([], [])


def test_name_of_passed_over_export_counts_as_used(qpcr_lab):
    qpcr_lab.deliver({"first.csv": make_export(1)})
    repeated_export = make_export(1).replace(",", ";")
    qpcr_lab.deliver({"p.csv": repeated_export, "p_samples.csv": make_sheet(list_patients(1))})
    qpcr_lab.deliver({"p.csv": make_export(2)})
    assert collect_all_patients(qpcr_lab, "p") == set()
    assert qpcr_lab.get_hold_codes("p") == ["unconfirmed_companion"]


@pytest.mark.parametrize("command", ["apply", "reprocess"])
def test_misnamed_sheet_that_a_person_attached_does_not_bind_by_name(qpcr_lab, command):
    lab = qpcr_lab
    lab.deliver({"p1.csv": make_export(1), "p2_samples.csv": make_sheet(list_patients(1))})
    if command == "apply":
        lab.decide("apply", "p1")
    else:
        sheet_path = str(lab.inbox / "p2_samples.csv")
        lab.run_command("reprocess", "p1", "--samples", sheet_path, "--reason", "misnamed")
    lab.deliver({"p2.csv": make_export(2)})
    assert lab.get_hold_codes("p2") == ["unconfirmed_companion"]
    lab.deliver({"p2_samples.csv": make_sheet(list_patients(2))})
    assert (lab.get_hold_codes("p2"), lab.reviews) == ([], [])
    assert collect_all_patients(lab, "p1") == set(list_patients(1))
    assert collect_all_patients(lab, "p2") == set(list_patients(2))


def test_companions_that_name_a_superseded_export_stay_applied(qpcr_lab):
    header, *rows = make_plate_map(SAMPLES).splitlines()
    plate_map = "".join([f"Plate,{header}\n", *(f"p,{row}\n" for row in rows)])
    sheet = make_sheet(list_patients(1), file="p.csv")
    qpcr_lab.deliver({"p.csv": make_export(1, named=False), "m.csv": plate_map, "s.csv": sheet})
    qpcr_lab.deliver({"named.csv": make_export(1)})
    assert (qpcr_lab.runs, qpcr_lab.reviews) == ({"p": (2, 12)}, [])
    assert qpcr_lab.get_patients("p") == list_patients(1)


def test_applied_correction_needs_the_approval_that_the_inbox_now_requires(qpcr_lab):
    qpcr_lab.deliver({"p.csv": make_export(1), "p_samples.csv": make_sheet(list_patients(1))})
    qpcr_lab.configure({"housekeeping": ["ACTB"], "require_approval": True})
    qpcr_lab.deliver({"p_samples.csv": make_sheet(list_patients(2))})
    qpcr_lab.decide("apply", "p")
    assert qpcr_lab.get_hold_codes("p") == ["approval"]


def test_map_titled_for_another_plate_holds_until_applied(qpcr_lab):
    plate_map = (
        "Plate 2: samples,1,2\nA,Ann,Ann\nB,Bo,Bo\n\n"
        "Plate 2: targets,1,2\nA,ACTB,TP63\nB,ACTB,TP63\n"
    )
    qpcr_lab.deliver({"plate1.csv": make_plate(named=False), "plate1_map.csv": plate_map})
    assert qpcr_lab.get_hold_codes("plate1") == ["map_contradicts_export"]
    assert "Ann" not in qpcr_lab.get_samples("plate1")
    qpcr_lab.decide("apply", "plate1")
    assert list(qpcr_lab.get_samples("plate1")) == ["Ann", "Bo"]
    assert qpcr_lab.get_hold_codes("plate1") == []


@pytest.fixture
def overwrite_file(qpcr_lab, monkeypatch):
    """Write two versions of an inbox file, further apart than one write can take."""
    monkeypatch.setattr(file_access, "_MAX_WRITE_SECONDS", 0.25)

    def write_versions(name, first, second):
        path = str(qpcr_lab.inbox / name)
        qpcr_lab.write_files({name: first})
        created_ns = read_creation_time(path)
        time.sleep(0.3)
        qpcr_lab.write_files({name: second})
        if not created_ns or created_ns != read_creation_time(path):
            pytest.skip("this file system keeps no creation time")

    return write_versions


@pytest.mark.parametrize(
    ("sheet_name", "columns"), [("p_samples.csv", {}), ("list.csv", {"file": "p.csv"})]
)
def test_sheet_of_export_overwritten_during_downtime_holds_later_export(
    qpcr_lab, overwrite_file, sheet_name, columns
):
    qpcr_lab.write_files({sheet_name: make_sheet(list_patients(1), **columns)})
    overwrite_file("p.csv", make_export(1), make_export(2))
    qpcr_lab.deliver()
    assert qpcr_lab.get_hold_codes("p") == ["unconfirmed_companion"]
    assert collect_all_patients(qpcr_lab, "p") == set()


def test_sheet_in_archive_overwritten_during_downtime_is_applied(qpcr_lab, overwrite_file):
    archives = (
        make_zip({"p.csv": make_export(day), "p_samples.csv": make_sheet(list_patients(day))})
        for day in (1, 2)
    )
    overwrite_file("run.zip", *archives)
    qpcr_lab.deliver()
    assert qpcr_lab.get_patients("p") == list_patients(2)


def test_export_saved_twice_beside_running_watcher_gets_its_sheet(qpcr_lab, overwrite_file):
    qpcr_lab.deliver({"p_samples.csv": make_sheet(list_patients(1))})
    overwrite_file("p.csv", "", make_export(1))
    qpcr_lab.deliver()
    assert qpcr_lab.get_patients("p") == list_patients(1)
