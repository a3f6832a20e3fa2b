"""What the watcher knows of the runs that a restore adopted from `results/`."""

import shutil

import pytest

from tests.builders import run_command
from tests.watch.harness import make_plate_map
from tests.watch.test_plate_sets import REFERENCES, TARGETS, TIE
from tests.watch.test_wrong_patient import (
    NO_PATIENTS,
    list_patients,
    make_export,
    make_sheet,
)


@pytest.fixture
def restore_backup(qpcr_lab, tmp_path):
    """Back up the empty workspace, and return a function that restores that backup."""
    qpcr_lab.deliver()
    assert qpcr_lab.run_command("backup", "--out", str(tmp_path / "copy")).exit_code == 0

    def restore_workspace():
        qpcr_lab.stop()
        assert run_command("restore", tmp_path / "copy", qpcr_lab.root).exit_code == 0
        qpcr_lab.deliver()

    return restore_workspace


def test_sheet_that_a_person_removed_is_not_applied_again(qpcr_lab, restore_backup):
    qpcr_lab.deliver({"p.csv": make_export(1), "p_samples.csv": make_sheet(list_patients(2))})
    qpcr_lab.run_command("reprocess", "p", "--without", "samples", "--reason", "another plate's")
    restore_backup()
    assert (qpcr_lab.runs, qpcr_lab.get_patients("p")) == ({"p": (2, 12)}, NO_PATIENTS)


@pytest.mark.parametrize("is_export_removed", [True, False])
def test_name_of_superseded_export_counts_as_used(qpcr_lab, restore_backup, is_export_removed):
    patients = list_patients(1)
    qpcr_lab.deliver({"p.csv": make_export(1, named=False), "p_map.csv": make_plate_map(patients)})
    qpcr_lab.deliver({"named.csv": make_export(1, patients)})
    if is_export_removed:
        (qpcr_lab.inbox / "p.csv").unlink()
    restore_backup()
    assert qpcr_lab.runs == {"p": (2, 12)}
    qpcr_lab.deliver({"p.csv": make_export(2, named=False)})
    assert set(qpcr_lab.get_samples("p-2")).isdisjoint(patients)


@pytest.mark.parametrize("decision", ["release", "reject"])
def test_decision_on_a_run_with_lost_revisions_keeps_the_restore_hold(qpcr_lab, tmp_path, decision):
    lab = qpcr_lab
    lab.configure({"housekeeping": ["ACTB"], "require_approval": True}, outbox={"path": "../lims"})
    lab.deliver({"p.csv": make_export(1)})
    lab.run_command("backup", "--out", str(tmp_path / "copy"))
    lab.run_command("reprocess", "p", "--exclude", "1", "--reason", "wrong tube")
    lab.run_command("release", "p", "--reason", "checked")
    lab.stop()
    shutil.rmtree(lab.root)
    assert run_command("restore", tmp_path / "copy", lab.root).exit_code == 0
    lab.deliver()
    output = lab.run_command(decision, "p", "--reason", "checked").output
    if decision == "reject":
        lab.run_command("reprocess", "p", "--reopen", "--reason", "rejected by mistake")
    assert lab.get_hold_codes("p")[-1:] == ["restore"]
    assert "Released the calls" not in output
    assert lab.run_command("release", "p", "--reason", "compared with the LIMS").exit_code == 0
    assert lab.get_hold_codes("p") == []


def test_lost_plate_holds_the_new_run_that_it_is_tied_to(qpcr_lab, tmp_path):
    lab = qpcr_lab
    lab.run_command("backup", "--out", str(tmp_path / "copy"))
    lab.stop()
    shutil.rmtree(lab.root)
    assert run_command("restore", tmp_path / "copy", lab.root).exit_code == 0
    lab.deliver({"sets.csv": TIE, "two.csv": f"Run Date,2099-01-01\n\n{TARGETS}"})
    lab.advance_time(601)
    assert lab.get_hold_codes("two") == []
    lab.deliver({"one.csv": f"Run Date,2026-01-01\n\n{REFERENCES}"})
    assert (list(lab.runs), lab.get_hold_codes("two")) == (["two"], ["restore"])
