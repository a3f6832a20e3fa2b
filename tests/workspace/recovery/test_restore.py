"""`backup` and `restore`, on simulated runs."""

import datetime as dt
import json
import shutil
import sqlite3
import time
from contextlib import closing
from zipfile import ZipFile

import pytest
from filelock import FileLock

from assayproc.timestamps import get_utc_timestamp
from assayproc.workspace.ledger import LOOKUP_TABLES, open_ledger
from assayproc.workspace.lims import build_lims_rows
from assayproc.workspace.outbox import count_pending, deliver_pending
from assayproc.workspace.recovery import restore, state
from assayproc.workspace.recovery.startup import recover_workspace
from assayproc.workspace.recovery.state import list_adopted_runs
from assayproc.workspace.revisions import REVISION_ACTION, Revision, index_revision
from tests.builders import run_command, write_files
from tests.workspace.lab import (
    WorkspaceHarness,
    clear_directory,
    get_column_by_sample,
    make_lanes,
    read_directory,
)

FIRST, SECOND, THIRD = (make_lanes(2, date=f"2026010{day}") for day in (1, 2, 3))
NOON_UTC = "2099-01-01T12:00:00+00:00"


@pytest.fixture
def outbox(lab, tmp_path):
    """An outbox and an inbox that outlive the workspace."""
    (tmp_path / "inbox").mkdir()
    lab.configure('[[inboxes]]\npath = "../inbox"\n[outbox]\npath = "../lims"\n')
    yield tmp_path / "lims"
    lab.ledger.close()


@pytest.fixture
def backup(lab, outbox, tmp_path):
    """A backup with run A. After it, B is delivered, and a sample of each is excluded."""
    lab.commit_run("A", FIRST)
    deliver_pending(lab.ledger)
    lab.ledger.write_backup()
    lab.run_command("backup", "--out", tmp_path / "copy")
    write_files(tmp_path / "inbox", SECOND)
    lab.commit_run("B", SECOND)
    for run in ("A", "B"):
        lab.run_command("reprocess", run, "--exclude", "S1", "--reason", "wrong tube")
    return tmp_path / "copy"


def run_restore(lab, backup, exit_code=0, *, lose_workspace=False):
    lab.ledger.close()
    if lose_workspace:
        shutil.rmtree(lab.root)
    result = run_command("restore", backup, lab.root)
    assert result.exit_code == exit_code, result.output
    lab.ledger = open_ledger(lab.root)
    return result.output


def get_delivered(lab, outbox, run, field):
    deliver_pending(lab.ledger)
    path = outbox / f"{run}.r{lab.get_latest_revision(run).number}.json"
    return get_column_by_sample(json.loads(path.read_bytes())["results"], field)


@pytest.mark.parametrize("is_daily_backup", [False, True])
def test_newer_revisions_are_adopted_and_not_sent_again(lab, outbox, backup, is_daily_backup):
    expected = [lab.get_latest_revision(run) for run in ("A", "B")]
    results = read_directory(lab.root / "results")
    clear_directory(outbox)
    output = run_restore(lab, lab.root / "backup" if is_daily_backup else backup)
    assert "Adopted 3 newer revisions" in output
    assert [lab.get_latest_revision(run) for run in ("A", "B")] == expected
    assert {run for _, run in list_adopted_runs(lab.ledger)} == {"A", "B"}
    assert (read_directory(lab.root / "results"), read_directory(outbox)) == (results, {})
    assert "Intact" in lab.run_command("verify", "--recompute")

    lab.run_command("reprocess", "B", "--reason", "the exclusion must last")
    assert get_delivered(lab, outbox, "B", "status") == {"S1": "failed", "S2": "final"}
    assert lab.get_latest_revision("B").number == 3


def test_an_adopted_revision_is_not_made_again(lab, outbox, tmp_path):
    lab.run_command("backup", "--out", tmp_path / "copy")
    expected = lab.commit_run("A", FIRST)
    deliver_pending(lab.ledger)
    run_restore(lab, tmp_path / "copy")
    assert lab.commit_run("A", FIRST) == expected


def test_a_ledger_that_is_copied_back_by_hand_is_reconciled(lab, outbox, backup):
    expected = lab.get_latest_revision("B")
    lab.ledger.close()
    shutil.copytree(lab.root / "backup", lab.root, dirs_exist_ok=True)
    lab.ledger = open_ledger(lab.root)
    recover_workspace(lab.ledger)
    assert (lab.get_latest_revision("B"), count_pending(lab.ledger)) == (expected, 0)
    assert "Intact" in lab.run_command("verify")


@pytest.mark.parametrize("lims_took_files", [False, True])
def test_a_lost_run_is_held_and_keeps_its_result_ids(lab, outbox, backup, lims_took_files):
    expected_ids = get_delivered(lab, outbox, "B", "result_id")
    if lims_took_files:
        clear_directory(outbox)
    delivered_files = read_directory(outbox)
    run_restore(lab, backup, lose_workspace=True)

    # Another patient's run takes the name that the lost run had.
    lab.commit_run("B", THIRD)
    assert not set(get_delivered(lab, outbox, "B", "result_id").values()) & {*expected_ids.values()}
    held = lab.commit_run("B-2", SECOND)
    assert (held.number, "restored" in held.hold) == (101, True)
    assert get_delivered(lab, outbox, "B-2", "status") == {"S1": "held", "S2": "held"}
    lab.run_command("reprocess", "B-2", "--exclude", "S1", "--reason", "as before the restore")
    lab.run_command("release", "B-2", "--reason", "compared with the LIMS")
    assert get_delivered(lab, outbox, "B-2", "status") == {"S1": "failed", "S2": "final"}
    assert get_delivered(lab, outbox, "B-2", "result_id") == expected_ids
    assert delivered_files.items() <= read_directory(outbox).items()


def test_a_run_whose_exclusion_was_lost_is_not_delivered_as_final(lab, outbox, backup):
    clear_directory(outbox)
    run_restore(lab, backup, lose_workspace=True)
    lab.run_command("reprocess", "A", "--reason", "new reference")
    assert get_delivered(lab, outbox, "A", "status") == {"S1": "held", "S2": "held"}
    assert lab.get_latest_revision("A").number > 2  # the LIMS has revision 2


@pytest.mark.parametrize("evidence", ["outbox", "newer backup", "elapsed time"])
def test_a_second_restore_repeats_no_revision_number(lab, outbox, backup, monkeypatch, evidence):
    run_restore(lab, backup, lose_workspace=True)
    if evidence == "newer backup":
        backup = backup.with_name("newer")
        lab.run_command("backup", "--out", backup)
    assert lab.commit_run("second", SECOND).number == 101
    deliver_pending(lab.ledger)
    if evidence != "outbox":
        clear_directory(outbox)
    if evidence == "elapsed time":
        later_time = (dt.datetime.now(dt.UTC) + dt.timedelta(minutes=70)).isoformat()
        monkeypatch.setattr(state, "get_utc_timestamp", lambda: later_time)
    run_restore(lab, backup, lose_workspace=True)
    assert lab.commit_run("third", SECOND).number == 201


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change the time zone")
def test_a_run_is_held_if_its_local_date_follows_the_utc_date(lab, backup, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setattr("assayproc.workspace.ledger.get_utc_timestamp", lambda: NOON_UTC)
            patch.setenv("TZ", "NZDT-13")
            time.tzset()
            run_restore(lab, backup, lose_workspace=True)
            assert lab.commit_run("C", make_lanes(2, date="20990102")).hold
    finally:
        time.tzset()


@pytest.mark.parametrize("lose_workspace", [False, True])
def test_a_run_is_held_by_its_date_if_its_files_left_the_inbox(lab, backup, lose_workspace):
    run_restore(lab, backup, lose_workspace=lose_workspace)
    today = get_utc_timestamp()[:10].replace("-", "")
    assert lab.commit_run("today", make_lanes(2, date=today)).hold
    # An old run can have been processed after the backup, which only surviving results rule out.
    assert bool(lab.commit_run("old", THIRD).hold) == lose_workspace
    revision = lab.commit_run("later", make_lanes(2, date="20990101"))
    assert (revision.number, revision.hold) == (1, "")


def test_an_unreadable_inbox_holds_every_earlier_run(lab, backup, tmp_path):
    shutil.rmtree(tmp_path / "inbox")
    assert "inbox cannot be read" in run_restore(lab, backup, lose_workspace=True)
    assert lab.commit_run("C", THIRD).hold


def test_a_delivery_that_was_queued_in_the_backup_is_held_not_repeated(lab, outbox, tmp_path):
    lab.commit_run("A", FIRST)
    lab.run_command("backup", "--out", tmp_path / "copy")
    lab.run_command("reprocess", "A", "--exclude", "S1", "--reason", "wrong tube")
    clear_directory(outbox)
    assert "assayproc release" in run_restore(lab, tmp_path / "copy", lose_workspace=True)
    assert {path.stem for path in outbox.iterdir()} == {"A.r101"}
    assert get_delivered(lab, outbox, "A", "status") == {"S1": "held", "S2": "held"}


def test_a_file_in_the_outbox_is_never_overwritten(lab, outbox):
    write_files(outbox, {"A.r1.csv": b"another workspace's"})
    lab.commit_run("A", FIRST)
    deliver_pending(lab.ledger)
    files = read_directory(outbox)
    assert files.pop("A.r1.csv") == b"another workspace's"
    assert set(files) == {"A.r1-2.csv", "A.r1-2.json", "A.r1-2.manifest"}


def read_hot_journal(lab):
    """Return the journal that a kill during a write would leave."""
    lab.ledger.db.executescript(
        "PRAGMA cache_size = 1; BEGIN; DELETE FROM runs; DELETE FROM points;"
    )
    lab.ledger.db.execute("CREATE TABLE filler AS SELECT randomblob(500000)")
    journal = (lab.root / "ledger.sqlite-journal").read_bytes()
    lab.ledger.db.rollback()
    assert journal[:4] == bytes.fromhex("d9d505f9")  # SQLite replays a journal with this header
    return journal


def test_a_hot_journal_is_not_replayed_into_the_restored_ledger(lab, backup):
    journal = read_hot_journal(lab)
    lab.ledger.close()
    (lab.root / "ledger.sqlite-journal").write_bytes(journal)
    run_restore(lab, backup)
    assert "Intact" in lab.run_command("verify")
    (kept_journal,) = lab.root.glob("replaced/*/ledger.sqlite-journal")
    assert kept_journal.read_bytes() == journal


def test_a_plain_copy_that_was_made_during_a_write_is_restored(lab, backup, tmp_path):
    expected = lab.get_latest_revision("B")
    journal = read_hot_journal(lab)
    shutil.copytree(lab.root, tmp_path / "plain")
    (tmp_path / "plain/ledger.sqlite-journal").write_bytes(journal)
    run_restore(lab, tmp_path / "plain", lose_workspace=True)
    assert (lab.get_latest_revision("B"), count_pending(lab.ledger)) == (expected, 0)


def test_damaged_files_are_repaired_and_kept(lab, backup):
    lab.ledger.close()
    for name in ("ledger.sqlite", "results/A/r1/qc.csv"):
        (lab.root / name).write_bytes(b"damaged" * 1000)
    assert "assayproc restore" in lab.run_command("verify", exit_code=1)
    run_restore(lab, backup)
    assert "Intact" in lab.run_command("verify")
    assert len(list(lab.root.glob("replaced/*/results/A/r1/qc.csv"))) == 1


def test_an_edited_revision_is_not_adopted_and_its_run_is_held(lab, backup):
    (lab.root / "results/B/r2/qc.csv").write_bytes(b"edited")
    assert "results/B/r2: cannot be adopted" in run_restore(lab, backup, exit_code=1)
    lab.run_command("reprocess", "B", "--reason", "x")
    assert lab.get_latest_revision("B").hold


@pytest.mark.parametrize("move_count", range(1, 6))
def test_an_interrupted_restore_is_completed_by_the_next(lab, backup, monkeypatch, move_count):
    expected, real_move, calls = lab.get_latest_revision("B"), restore.move_path, []

    def move_then_fail(source, target):
        real_move(source, target)
        calls.append(target)
        if len(calls) == move_count:
            raise OSError("no space left")

    lab.ledger.close()
    monkeypatch.setattr(restore, "move_path", move_then_fail)
    assert run_command("restore", lab.root / "backup", lab.root).exit_code == 1
    run_restore(lab, lab.root / "backup")
    assert (lab.get_latest_revision("B"), count_pending(lab.ledger)) == (expected, 0)


def test_a_restore_is_refused_before_it_changes_anything(lab, backup, tmp_path):
    head = lab.ledger.get_head()
    with FileLock(lab.root / "watcher.lock"):
        assert "running watcher" in run_restore(lab, backup, exit_code=1)
    assert "has no ledger.sqlite" in run_restore(lab, tmp_path / "inbox", exit_code=1)
    with WorkspaceHarness(tmp_path / "other").ledger:
        assert "another workspace" in run_restore(lab, tmp_path / "other", exit_code=1)
    for data in ((backup / "ledger.sqlite").read_bytes()[:9000], b""):
        (backup / "ledger.sqlite").write_bytes(data)
        assert "is damaged" in run_restore(lab, backup, exit_code=1)
    assert lab.ledger.get_head() == head


def test_a_backup_omits_a_revision_that_is_committed_while_it_is_made(lab, tmp_path, monkeypatch):
    lab.commit_run("A", FIRST)
    real_copy, pending_runs = shutil.copyfile, [SECOND]

    def commit_then_copy(source, target):
        if pending_runs:
            lab.commit_run("B", pending_runs.pop())
        real_copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", commit_then_copy)
    assert "Backed up 1 revision" in lab.run_command("backup", "--out", tmp_path / "copy")
    assert lab.get_latest_revision("B")
    assert "Intact" in run_command("verify", tmp_path / "copy").output


def test_a_backup_overwrites_nothing_and_reports_damage(lab, backup, tmp_path):
    assert "is not empty" in lab.run_command("backup", "--out", backup, exit_code=1)
    assert "inside the workspace" in lab.run_command("backup", "--out", lab.root / "x", exit_code=1)
    (lab.root / "results/A/r1/qc.csv").write_bytes(b"edited")
    assert "qc.csv: was changed" in lab.run_command("backup", "--out", tmp_path / "x", exit_code=1)


@pytest.fixture
def format_1_lab(fixtures, tmp_path):
    with ZipFile(fixtures / "format-1.zip") as archive:
        archive.extractall(tmp_path / "old")
    for name in ("ncounter", "htg", "qpcr"):
        (tmp_path / "old/inbox" / name).mkdir(parents=True)
    lab = WorkspaceHarness(tmp_path / "old")
    yield lab
    lab.ledger.close()


def list_lims_rows(lab, run):
    return build_lims_rows(lab.ledger, lab.get_latest_revision(run))


@pytest.mark.parametrize(("decision", "status"), [("release", "final"), ("reject", "failed")])
def test_a_format_1_hold_is_ended_under_its_delivered_ids(format_1_lab, decision, status):
    lab, run = format_1_lab, "2026-03-11_LUNG-8"
    held_ids = [row.result_id for row in list_lims_rows(lab, run)]
    assert held_ids[0] == "3e55488994dd32b1"  # as release 0.2.0 computes it
    lab.run_command(decision, run, "--reason", "checked")
    rows = list_lims_rows(lab, run)
    assert [row.result_id for row in rows] == held_ids
    assert status in {row.status for row in rows}
    assert lab.ledger.execute_query("PRAGMA user_version") == [(2,)]


def test_an_upgrade_restarts_no_control_chart(format_1_lab):
    lab, run = format_1_lab, "2026-03-11_LUNG-8"
    stored = lab.get_latest_revision(run)
    lab.run_command("reprocess", run, "--reason", "upgrade")
    assert [point.series.id for point in lab.get_latest_revision(run).points] == [
        point.series.id for point in stored.points
    ]
    assert lab.get_latest_revision(run).cohort == stored.cohort


def test_format_1_revisions_are_adopted_with_their_results_and_ids(format_1_lab, tmp_path):
    lab = format_1_lab
    events = lab.ledger.query_events("action = ? ORDER BY seq", REVISION_ACTION)
    expected = {event.run: list_lims_rows(lab, event.run) for event in events}
    (tmp_path / "copy").mkdir()
    lab.ledger.create_snapshot(tmp_path / "copy/ledger.sqlite").close()
    with closing(sqlite3.connect(tmp_path / "copy/ledger.sqlite")) as database, database:
        database.execute("DROP TRIGGER events_refuse_delete")
        database.execute("DELETE FROM events WHERE seq > ?", (events[0].seq,))
        for table in LOOKUP_TABLES:
            database.execute(f"DELETE FROM {table}")
        index_revision(database, events[0], events[0].decode_details(Revision))
    lab.ledger.close()
    restore_output = run_command("restore", tmp_path / "copy", lab.root).output
    lab.ledger = open_ledger(lab.root)
    assert f"Adopted {len(events) - 1} newer revisions" in restore_output
    for run, rows in expected.items():
        number = rows[0].revision
        adopted = next(
            revision
            for event in lab.ledger.query_events("run = ? AND action = ?", run, REVISION_ACTION)
            if (revision := event.decode_details(Revision)).number == number
        )
        assert build_lims_rows(lab.ledger, adopted) == rows
