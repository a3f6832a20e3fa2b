"""The watcher's handling of faults."""

import errno
import io
import json
import os
import sys
import threading
from contextlib import closing

import pytest
from watchdog.events import EventsLostEvent

from assayproc.demo.ncounter import simulate_cartridge, simulate_rcc
from assayproc.watch import scanner
from assayproc.watch.file_access import to_extended_path
from assayproc.watch.file_events import FileEventHandler
from assayproc.watch.log import Log
from assayproc.worker import JobError, Worker
from tests.watch.harness import FakeClock, wait_until

RUN, OTHER = "2026-01-05_SIM-001", "2026-01-05_two"
LANE, OTHER_LANE = {"a.RCC": simulate_rcc()}, {"b.RCC": simulate_rcc(cartridge_id="two")}
INBOXES = [{"path": "inbox", "lanes": 1}, {"path": "second", "lanes": 1}]


@pytest.fixture
def lab(lab):
    (lab.root / "second").mkdir()
    lab.configure(inboxes=INBOXES)
    return lab


def make_raising_function(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_missing_inbox_recovers_and_blocks_no_other(lab):
    lab.deliver({"bad.RCC": simulate_rcc(counts={"TP63": -1})})
    lab.inbox.rename(lab.root / "away")
    lab.write_files(LANE, "away")
    lab.deliver(OTHER_LANE, "second")
    assert list(lab.runs) == [OTHER]
    assert "cannot be reached" in lab.status.inboxes[0].problem
    assert len(lab.status.rejected) == 1  # unreachable is not empty
    assert lab.run_command("status", "--check").exit_code == 1
    (lab.root / "away").rename(lab.inbox)
    lab.deliver()
    assert (lab.runs, lab.status.faults) == ({OTHER: (1, 1), RUN: (1, 1)}, {})
    assert lab.run_command("status", "--check").exit_code == 0


def test_unmounted_share_is_not_taken_for_empty_one(lab, monkeypatch):
    monkeypatch.setattr(scanner, "is_share", lambda directory: True)
    lab.deliver()
    monkeypatch.setattr(scanner, "is_share", lambda directory: False)
    lab.deliver()
    assert "no longer mounted" in lab.status.inboxes[0].problem


def test_unreadable_subdirectory_is_reported(lab, monkeypatch):
    (lab.inbox / "private").mkdir()
    scandir, denied = os.scandir, make_raising_function(PermissionError(13, "Access is denied"))
    monkeypatch.setattr(os, "scandir", lambda p: (denied if "private" in str(p) else scandir)(p))
    lab.deliver(LANE)
    assert RUN in lab.runs
    assert "private/ cannot be read" in lab.status.inboxes[0].problem


def test_hung_inbox_blocks_no_other(lab, monkeypatch):
    lab.write_files(LANE)
    lab.write_files(OTHER_LANE, "second")
    hung, healthy = lab.watcher.scanners
    entered, released, scandir = threading.Event(), threading.Event(), os.scandir

    def wait_and_scan_directory(path):
        if path == to_extended_path(lab.inbox):
            entered.set()
            released.wait()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", wait_and_scan_directory)
    thread = threading.Thread(target=hung.poll, daemon=True)
    thread.start()
    assert entered.wait(60)
    for seconds in (0, 2, 100):
        lab.advance_time(seconds, [healthy])
    assert list(lab.runs) == [OTHER]
    assert "has not answered" in lab.status.inboxes[0].problem
    released.set()
    thread.join()
    lab.deliver()
    assert (len(lab.runs), lab.status.faults) == (2, {})


def test_files_are_found_with_no_event_at_all(lab):
    lab.deliver()
    lab.write_files(LANE)
    lab.advance_time(2)
    assert lab.runs == {}
    lab.deliver()
    assert RUN in lab.runs


def test_lost_events_trigger_scan(lab):
    lab.deliver()
    lab.write_files(LANE)
    FileEventHandler(lab.inbox, lab.watcher.scanners[0].notify_event).dispatch(
        EventsLostEvent(str(lab.inbox))
    )
    for _ in range(3):
        lab.advance_time(1)
    assert RUN in lab.runs


def test_observer_restarts_when_directory_is_replaced(tmp_path):
    directory, hints = tmp_path / "inbox", []
    directory.mkdir()
    with closing(FileEventHandler(directory, hints.append)) as events:
        events.ensure_observer()
        directory.rename(tmp_path / "away")
        directory.mkdir()
        events.ensure_observer()
        wait_until(
            lambda: (directory / "a.RCC").write_bytes(b"x") and str(directory / "a.RCC") in hints
        )


@pytest.mark.parametrize(
    "write",
    [
        "assayproc.workspace.archive.store_bytes",
        "assayproc.workspace.ledger.Ledger.append",
        "assayproc.workspace.staging.write_result",
        "assayproc.workspace.commit.move_path",
    ],
)
def test_full_disk_is_reported_and_loses_nothing(lab, monkeypatch, write):
    with monkeypatch.context() as patch:
        patch.setattr(
            write, make_raising_function(OSError(errno.ENOSPC, "No space left on device"))
        )
        lab.deliver(LANE)
        lab.advance_time(3600)
        assert "No space left" in lab.status.faults["The workspace"]
        assert (lab.runs, lab.status.rejected) == ({}, [])
        assert "No space left" in (lab.root / "index.html").read_text(encoding="utf-8")
    lab.deliver()
    assert (lab.runs, lab.status.faults) == ({RUN: (1, 1)}, {})
    lab.verify()


def test_unwritable_run_directory_blocks_no_other_run(lab):
    lab.deliver(LANE)
    (lab.root / "results" / RUN).rename(lab.root / "away")
    (lab.root / "results" / RUN).write_bytes(b"in the way")
    lab.deliver({"a2.RCC": simulate_rcc(lane=2), **OTHER_LANE})
    assert lab.runs == {RUN: (1, 1), OTHER: (1, 1)}
    assert "The workspace" in lab.status.faults
    (lab.root / "results" / RUN).unlink()
    (lab.root / "away").rename(lab.root / "results" / RUN)
    lab.deliver()
    assert (lab.runs[RUN], lab.status.faults) == ((2, 2), {})


def test_internal_error_on_one_file_blocks_no_other(lab, monkeypatch):
    def raise_for_first_lane(content):
        return {"b.RCC": OTHER}[content.name]

    monkeypatch.setattr("assayproc.watch.run_assignment.get_run_label", raise_for_first_lane)
    lab.deliver({**LANE, **OTHER_LANE})
    assert (list(lab.runs), lab.status.faults) == ([OTHER], {})
    assert "KeyError" in lab.status.rejected[0].reason


def test_ledger_that_cannot_grow_loses_nothing(lab):
    ledger = lab.watcher._ledger
    ledger.execute_query("PRAGMA max_page_count = 1")  # SQLite takes that for its present size
    lab.deliver(simulate_cartridge())
    assert "full" in lab.status.faults["The workspace"]
    ledger.execute_query("PRAGMA max_page_count = 1000000")
    lab.deliver()
    assert lab.runs == {RUN: (1, 12)}
    lab.verify()


def test_locked_outputs_block_no_revision_and_index_is_retried(lab, monkeypatch):
    lab.deliver(LANE)
    page = lab.root / "index.html"
    with (
        page.open("rb"),
        (lab.root / "results" / RUN / "r1/qc.csv").open("rb"),
        monkeypatch.context() as patch,
    ):
        if sys.platform != "win32":  # where an open file really does refuse to be replaced
            denied = make_raising_function(PermissionError(13, "Access is denied"))
            patch.setattr("assayproc.workspace.index_page.write_atomically", denied)
        lab.deliver({"a2.RCC": simulate_rcc(lane=2), **OTHER_LANE})
        lab.advance_time(1)
        assert lab.runs == {RUN: (2, 2), OTHER: (1, 1)}
        assert list(lab.status.faults) == ["The index page"]
    lab.deliver()
    assert OTHER in page.read_text(encoding="utf-8")
    assert lab.status.faults == {}


def test_unreachable_outbox_blocks_no_run_and_is_retried(lab):
    lab.configure(inboxes=INBOXES, outbox={"path": "lims/in"})
    (lab.root / "lims").write_bytes(b"a file where the share should be")
    lab.deliver(LANE)
    assert list(lab.watcher.finish("stopped")) == ["The outbox"]
    assert (RUN in lab.runs, lab.status.outbox_pending) == (True, 1)
    (lab.root / "lims").unlink()
    lab.deliver()
    wait_until(lambda: lab.advance_time(20) or not lab.status.outbox_pending)
    assert list((lab.root / "lims/in").glob("*.json"))


def test_blocked_console_loses_no_log_line(tmp_path):
    released = threading.Event()

    class Stuck(io.StringIO):
        def write(self, text):
            released.wait()

    with closing(Log(tmp_path, FakeClock(), Stuck())) as log:
        for number in range(1100):
            log.write(f"ΔCt {number}")
        released.set()
    (file,) = tmp_path.iterdir()
    assert file.read_text(encoding="utf-8").count("ΔCt") == 1100


def test_each_day_has_log_and_old_ones_are_pruned(tmp_path):
    clock = FakeClock()
    log = Log(tmp_path, clock)
    for _ in range(3):
        clock.elapsed += 20 * 86_400
        log.write("a day")
    assert len(list(tmp_path.iterdir())) == 3
    log.delete_old_files(30)
    assert len(list(tmp_path.iterdir())) == 2


def test_bad_file_is_listed_once_and_tried_again_when_it_changes(lab):
    lab.deliver({"a.RCC": simulate_rcc(counts={"TP63": "many"}), **OTHER_LANE})
    (rejected,) = lab.status.rejected
    assert rejected.file.endswith("a.RCC")
    assert "many" in rejected.reason
    lab.stop()
    lab.deliver()
    assert (lab.status.rejected, list(lab.runs)) == ([rejected], [OTHER])
    lab.deliver(LANE)
    assert (lab.status.rejected, len(lab.runs)) == ([], 2)
    lab.verify()


def test_rejected_file_that_is_removed_leaves_list_but_not_record(lab):
    lab.deliver({"a.RCC": simulate_rcc(counts={"TP63": "many"})})
    (lab.inbox / "a.RCC").unlink()
    lab.deliver()
    assert lab.status.rejected == []
    assert "was removed from the inbox" in lab.status.passed_over[0].reason


def test_new_version_tries_rejected_files_again(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(lab.worker, "call", make_raising_function(JobError("met a fault")))
        lab.deliver(LANE)
    lab.stop()
    lab.deliver()
    assert lab.runs == {}
    lab.stop()
    monkeypatch.setattr("assayproc.watch.ingest.VERSION", "99")
    lab.deliver()
    assert (list(lab.runs), lab.status.rejected) == ([RUN], [])


def test_file_that_kills_its_reader_each_time_blocks_nothing(lab):
    with closing(Worker(240, "tests.watch.poison")) as lab.worker:
        lab.deliver({"a.RCC": b"kill", "a2.RCC": b"bug", **OTHER_LANE})
        assert list(lab.runs) == [OTHER]
        killed, tripped = lab.status.rejected
        assert "crashed the process" in killed.reason
        assert "internal error in assayproc" in tripped.reason
        assert "Traceback" in next((lab.root / "logs").iterdir()).read_text(encoding="utf-8")
        lab.deliver(LANE)
        assert (RUN in lab.runs, lab.status.rejected) == (True, [tripped])

        lab.worker.timeout_seconds = 0.2
        lab.deliver({"a3.RCC": b"hang"})
        assert "took more than 0.2 seconds" in lab.status.rejected[-1].reason


def test_job_is_retried_after_external_kill_of_worker():
    with closing(Worker(240, "os")) as worker:
        first = worker.call(os.getpid)
        os.kill(first, 9)
        assert worker.call(os.getpid) not in (first, os.getpid())


def test_child_that_cannot_start_rejects_no_file(lab):
    with closing(Worker(240, "no_such_module")) as lab.worker:
        lab.deliver(LANE)
    assert lab.status.rejected == []
    assert "could not start" in lab.status.faults["The workspace"]


def configure_notifications(
    lab, script="open('notices.txt', 'ab').write(sys.stdin.buffer.read())", **options
):
    command = [sys.executable, "-S", "-c", f"import sys, time; {script}"]
    lab.configure(inboxes=INBOXES, notify={"command": command, **options})


def read_notices(lab):
    lab.stop()
    return [json.loads(line) for line in (lab.root / "notices.txt").read_bytes().splitlines()]


def test_notices_report_runs_and_rejections_without_names(lab):
    configure_notifications(lab)
    lab.deliver({"Jane Doe.RCC": simulate_rcc(cartridge_id="Doe", fault="imaging")})
    lab.deliver({"John Doe.RCC": simulate_rcc(counts={"TP63": -1}), **OTHER_LANE})
    notices = read_notices(lab)
    assert sorted(entry["kind"] for entry in notices) == ["done", "qc", "rejected"]
    assert {entry["audience"] for entry in notices} == {"lab"}
    assert "Doe" not in str(notices)


def test_fault_notices_follow_changes_and_cooldown(lab):
    configure_notifications(lab, cooldown_minutes=60)
    for _ in range(3):
        lab.inbox.rmdir()
        lab.deliver()
        lab.inbox.mkdir()
        lab.deliver()
    lab.inbox.rmdir()
    lab.deliver()
    lab.advance_time(3600)
    assert [(entry["kind"], entry["audience"]) for entry in read_notices(lab)] == [
        ("fault", "it"),
        ("recovered", "it"),
        ("fault", "it"),
    ]


@pytest.mark.parametrize(("script", "limit"), [("sys.exit(3)", 240), ("time.sleep(600)", 0.2)])
def test_notification_that_fails_or_hangs_fails_no_run(lab, script, limit):
    configure_notifications(lab, script, timeout_seconds=limit)
    lab.deliver(LANE)
    log = next((lab.root / "logs").iterdir())
    wait_until(lambda: "notification command failed" in log.read_text(encoding="utf-8"))
    assert (list(lab.runs), lab.status.faults) == ([RUN], {})
