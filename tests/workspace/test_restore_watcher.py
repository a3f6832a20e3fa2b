"""`restore` between two passes of the real watcher, on simulated cartridges."""

import json
import os
import shutil
from pathlib import Path

import pytest

from assayproc.watch import api
from assayproc.workspace.ledger import open_ledger
from tests.builders import run_command, write_files
from tests.watch.harness import InProcessWorker, make_plate, make_plate_map
from tests.workspace.lab import clear_directory, make_lanes, read_directory


def run_successfully(*arguments):
    result = run_command(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def workspace(tmp_path):
    """After its backup, one cartridge was delivered, and its sample S1 excluded."""
    root, inbox = tmp_path / "lab", tmp_path / "inbox"
    inbox.mkdir()
    run_successfully("init", root, "--inbox", inbox)
    (root / "assayproc.toml").write_text(
        'formats = ["csv"]\n[[inboxes]]\npath = "../inbox"\nsignatures = ["hamaneh2022"]\n'
        '[outbox]\npath = "../lims"\n',
        encoding="utf-8",
    )
    run_successfully("backup", root, "--out", tmp_path / "copy")
    write_files(inbox, make_lanes(2))
    run_successfully("watch", root, "--once")
    run_successfully("reprocess", root, "--all", "--exclude", "S1", "--reason", "wrong tube")
    return root


def test_the_watcher_does_not_repeat_an_adopted_run(workspace, tmp_path):
    assert (workspace / "backup/ledger.sqlite").exists()  # `--once` made it
    expected = read_directory(workspace / "results"), read_directory(tmp_path / "lims")
    run_successfully("restore", tmp_path / "copy", workspace)
    run_successfully("watch", workspace, "--once")
    assert (read_directory(workspace / "results"), read_directory(tmp_path / "lims")) == expected


def test_the_watcher_holds_a_lost_run(workspace, tmp_path):
    delivered_files = read_directory(tmp_path / "lims")
    shutil.rmtree(workspace)
    run_successfully("restore", tmp_path / "copy", workspace)
    run_successfully("watch", workspace, "--once")
    files = read_directory(tmp_path / "lims")
    assert delivered_files.items() < files.items()
    (new_name,) = (name for name in files.keys() - delivered_files if name.endswith(".json"))
    assert {row["status"] for row in json.loads(files[new_name])["results"]} == {"held"}
    (run,) = json.loads(run_successfully("status", workspace, "--json"))["runs"]
    assert "was restored" in run["hold"]
    assert run["hold_commands"][0] in run_successfully("status", workspace)


class UndatedPlates:
    """Plate `old` precedes both backups. Plate `lost` follows them, and has sample A excluded."""

    def __init__(self, directory):
        self.root, self.inbox = directory / "lab", directory / "inbox"
        self.outbox, self.backup = directory / "lims", directory / "backup"
        self.plain_copy = directory / "plain"
        self.inbox.mkdir()
        run_successfully("init", self.root, "--inbox", self.inbox)
        (self.root / "assayproc.toml").write_text(
            'formats = ["csv"]\n[[inboxes]]\npath = "../inbox"\nhousekeeping = ["ACTB"]\n'
            '[outbox]\npath = "../lims"\n',
            encoding="utf-8",
        )
        self.deliver_plate("old", make_plate(("X", "Y"), shift=2))
        run_successfully("backup", self.root, "--out", self.backup)
        shutil.copytree(self.root, self.plain_copy)
        self.deliver_plate("lost", make_plate())
        run_successfully("reprocess", self.root, "lost", "--exclude", "A", "--reason", "wrong tube")
        (self.inbox / "lost.csv").unlink()

    def deliver_plate(self, name, text):
        """Return the statuses of the rows that the watcher delivers for the plate."""
        (self.inbox / f"{name}.csv").write_bytes(text.encode())
        run_successfully("watch", self.root, "--once")
        return {row["status"] for row in read_outbox_rows(self.outbox) if row["run"] == name}

    def export_lost_plate_again(self):
        return self.deliver_plate("again", make_plate().replace("\n", "\r\n"))  # other bytes

    def deliver_new_plate(self):
        return self.deliver_plate("new", make_plate(("C", "D"), shift=1))


@pytest.fixture
def plates(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "Worker", InProcessWorker)
    return UndatedPlates(tmp_path)


def test_the_outbox_identifies_a_lost_run_that_is_exported_again(plates):
    shutil.rmtree(plates.root)
    run_successfully("restore", plates.backup, plates.root)
    run_successfully("finish-restore", plates.root, "--reason", "compared with the LIMS")
    assert plates.export_lost_plate_again() == {"held"}
    assert plates.deliver_new_plate() == {"final"}


def test_a_file_that_is_older_than_the_restore_is_held(workspace, tmp_path):
    shutil.rmtree(workspace)
    run_successfully("restore", tmp_path / "copy", workspace)
    lanes = make_lanes(2, date="20990101")
    write_files(tmp_path / "inbox", lanes)
    for name in lanes:
        os.utime(tmp_path / "inbox" / name, (1.7e9, 1.7e9))
    run_successfully("watch", workspace, "--once")
    rows = read_outbox_rows(tmp_path / "lims")
    assert {row["status"] for row in rows if row["run_date"] == "2099-01-01"} == {"held"}


def test_a_lost_run_is_held_if_its_new_export_has_other_result_keys(plates):
    shutil.rmtree(plates.root)
    run_successfully("restore", plates.backup, plates.root)
    assert plates.deliver_plate("rounded", make_plate(shift=0.01)) == {"held"}


def test_a_lost_run_is_held_if_its_map_follows_its_new_export(plates):
    shutil.rmtree(plates.root)
    run_successfully("restore", plates.backup, plates.root)
    plates.deliver_plate("again", make_plate(named=False))
    plates.deliver_plate("again_map", make_plate_map())
    rows = [row for row in read_outbox_rows(plates.outbox) if row["run"] == "again"]
    assert {row["status"] for row in rows if row["sample"] == "A"} == {"held"}


def test_a_lost_run_is_held_if_the_backup_has_no_outbox(plates):
    settings = (plates.root / "assayproc.toml").read_bytes()
    (plates.backup / "assayproc.toml").write_bytes(settings.partition(b"[outbox]")[0])
    shutil.rmtree(plates.root)
    run_successfully("restore", plates.backup, plates.root)
    (plates.root / "assayproc.toml").write_bytes(settings)
    assert plates.export_lost_plate_again() == {"held"}


@pytest.mark.parametrize("restore_count", [1, 2])
def test_undated_runs_are_held_until_the_restore_is_finished(plates, restore_count):
    clear_directory(plates.outbox)
    shutil.rmtree(plates.root)
    for _ in range(restore_count):
        assert "finish-restore" in run_successfully("restore", plates.backup, plates.root)
    assert plates.export_lost_plate_again() == {"held"}
    assert "assayproc finish-restore" in run_successfully("status", plates.root)

    run_successfully("finish-restore", plates.root, "--reason", "compared with the LIMS")
    assert "assayproc finish-restore" not in run_successfully("status", plates.root)
    assert plates.deliver_new_plate() == {"final"}
    output = run_successfully("reprocess", plates.root, "old", "--reason", "new reference")
    assert ("r1 -> r101" in output, "held" in output) == (True, False)
    repeated = run_command("finish-restore", plates.root, "--reason", "again")
    assert "has no unfinished restore" in repeated.output
    assert "Intact" in run_successfully("verify", plates.root)


def test_a_new_run_is_not_held_if_only_the_ledger_was_lost(plates):
    clear_directory(plates.outbox)
    (plates.root / "ledger.sqlite").unlink()
    assert "finish-restore" not in run_successfully("restore", plates.root / "backup", plates.root)
    assert plates.deliver_new_plate() == {"final"}


@pytest.mark.parametrize(
    ("copy_name", "runs_restore"), [("plain_copy", False), ("plain_copy", True), ("backup", False)]
)
def test_an_old_copy_is_not_taken_for_the_latest_state(plates, copy_name, runs_restore):
    clear_directory(plates.outbox)
    plates.root.rename(plates.root.with_name("unreadable"))
    shutil.copytree(getattr(plates, copy_name), plates.root)
    if runs_restore:
        run_successfully("restore", plates.root / "backup", plates.root)
    assert plates.export_lost_plate_again() == {"held"}


@pytest.mark.parametrize("last_writer", ["watcher", "reprocess"])
def test_a_copy_that_overwrites_the_workspace_loses_no_revision(plates, tmp_path, last_writer):
    shutil.copytree(plates.root, tmp_path / "latest")
    os.link(plates.root / "file-id.txt", tmp_path / "link")  # Wine would reuse the file ID
    if last_writer == "watcher":
        plates.deliver_new_plate()
    else:
        run_successfully("reprocess", plates.root, "old", "--exclude", "X", "--reason", "clotted")
    expected = list_revision_paths(plates.root)
    shutil.copytree(tmp_path / "latest", plates.root, dirs_exist_ok=True)
    for _ in range(2):
        run_successfully("watch", plates.root, "--once")
    assert list_revision_paths(plates.root) == expected
    with open_ledger(plates.root) as ledger:
        assert len(ledger.query_events("action = 'restore'")) == 1


def test_an_account_that_cannot_write_the_marker_can_back_up(plates, tmp_path, monkeypatch):
    def deny_access(path, **_):
        raise PermissionError(path)

    (plates.root / "file-id.txt").unlink()  # as in a workspace of release 0.2.0
    monkeypatch.setattr(Path, "touch", deny_access)
    assert "Backed up 3" in run_successfully("backup", plates.root, "--out", tmp_path / "second")


def test_a_restore_is_unfinished_if_the_latest_revision_was_deleted(plates):
    clear_directory(plates.outbox)
    (plates.root / "outbox-receipts.txt").unlink()  # as in a workspace without an outbox
    shutil.rmtree(plates.root / "results")
    run_successfully("restore", plates.backup, plates.root)
    assert plates.export_lost_plate_again() == {"held"}


def test_a_renamed_workspace_is_not_taken_for_a_copy(plates):
    clear_directory(plates.outbox)
    plates.root = plates.root.rename(plates.root.with_name("renamed"))
    assert plates.deliver_new_plate() == {"final"}


def list_revision_paths(root):
    return [run["path"] for run in json.loads(run_successfully("status", root, "--json"))["runs"]]


def read_outbox_rows(outbox):
    return [
        row for path in outbox.glob("*.json") for row in json.loads(path.read_bytes())["results"]
    ]
