import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from assayproc.workspace import archive
from assayproc.workspace import ledger as ledger_module
from assayproc.workspace.audit.verify import verify_workspace
from assayproc.workspace.ledger import open_ledger
from assayproc.workspace.network_paths import (
    is_on_network_mount,
    is_share,
    parse_linux_mounts,
    parse_macos_mounts,
)
from parsers.core.errors import InputError


def test_hash_chain_is_verifiable_with_standard_library(lab):
    lab.ledger.append("note", {"text": "ΔCt"}, run="R", reason='a "quoted" réason')
    previous = ""
    rows = lab.ledger.execute_query("SELECT * FROM events ORDER BY seq")
    for *fields, digest, details in rows:
        text = json.dumps([previous, *fields, details], separators=(",", ":"), ensure_ascii=False)
        previous = hashlib.sha256(text.encode()).hexdigest()
        assert digest == previous
    assert len(rows) == 2


@pytest.mark.parametrize("statement", ["UPDATE events SET reason = 'x'", "DELETE FROM events"])
def test_events_reject_update_and_delete(lab, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        lab.ledger.db.execute(statement)


def test_failed_transaction_records_no_event_or_head(lab):
    def fail_midway():
        with lab.ledger.transaction():
            lab.ledger.append("note", {})
            raise KeyError

    with pytest.raises(KeyError):
        fail_midway()
    with lab.ledger.transaction():
        pass
    assert lab.ledger.get_head().seq == 1
    assert verify_workspace(lab.ledger).faults == []


def test_ledger_enables_durability_pragmas(lab):
    assert lab.ledger.execute_query("PRAGMA journal_mode") == [("truncate",)]
    assert lab.ledger.execute_query("PRAGMA synchronous") == [(2,)]


def test_full_disk_raises_recoverable_oserror(lab):
    lab.ledger.execute_query("PRAGMA max_page_count = 1")
    with pytest.raises(OSError, match="full"):
        lab.ledger.append("note", {"text": "x" * 100_000})
    lab.ledger.execute_query("PRAGMA max_page_count = 1000")
    assert lab.ledger.append("note", {"text": "x" * 100_000}).seq == 2


def test_writer_does_not_block_reader(lab):
    with lab.ledger.transaction(), open_ledger(lab.root) as reader:
        lab.ledger.append("note", {})
        assert reader.get_head().seq == 1


def test_second_writer_times_out_with_oserror(lab, monkeypatch):
    monkeypatch.setattr(ledger_module, "_BUSY_TIMEOUT_SECONDS", 0.01)
    with (
        lab.ledger.transaction(),
        open_ledger(lab.root) as other,
        pytest.raises(OSError, match="locked"),
    ):
        other.append("note", {})


def test_newer_ledger_format_is_rejected(lab):
    lab.ledger.execute_query("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="Upgrade"):
        open_ledger(lab.root)


def test_open_ledger_does_not_create_missing_workspace(tmp_path):
    with pytest.raises(InputError, match="not a workspace"):
        open_ledger(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_lost_ledger_is_never_recreated(lab, content):
    lab.ledger.close()
    path = lab.root / "ledger.sqlite"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match="Restore it"):
        open_ledger(lab.root, create=True)


def test_backup_restores_ledger(lab):
    event = lab.ledger.append("note", {})
    lab.ledger.write_backup()
    lab.ledger.close()
    (lab.root / "ledger.sqlite").unlink()
    shutil.copytree(lab.root / "backup", lab.root, dirs_exist_ok=True)
    with open_ledger(lab.root) as restored:
        assert restored.get_head() == (event.seq, event.hash)
        assert verify_workspace(restored).faults == []


def test_network_share_is_rejected_before_any_write(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_module, "is_share", lambda path: True)
    with pytest.raises(InputError, match="network share"):
        open_ledger(tmp_path / "lab", create=True)
    assert not (tmp_path / "lab").exists()


MOUNTS = """\
/dev/sda1 / ext4 rw 0 0
systemd-1 /mnt/lab\\040data autofs rw 0 0
//server/lab /mnt/lab\\040data cifs rw 0 0
/dev/sdb1 /mnt/lab\\040data/local xfs rw 0 0
server:/home /home nfs4 rw 0 0
"""


@pytest.mark.parametrize(
    ("path", "remote"),
    [
        ("/mnt/lab data/runs", True),
        ("/home", True),
        ("/mnt/lab data/local/lab", False),
        ("/mnt/lab database", False),
    ],
)
def test_network_mount_check_uses_deepest_and_latest_mount(path, remote):
    assert is_on_network_mount(path, parse_linux_mounts(MOUNTS)) is remote


def test_macos_shares_are_found_in_the_output_of_mount():
    mounts = parse_macos_mounts(
        "/dev/disk1s1 on / (apfs, local, journaled)\n"
        "//lab@server/runs on /Volumes/runs (old) (smbfs, nodev, nosuid, mounted by lab)\n"
        "server:/export on /Volumes/nfs (nfs)\n"
    )
    paths = ("/Users/lab", "/Volumes/runs (old)/lab", "/Volumes/runs", "/Volumes/nfs/lab")
    assert [is_on_network_mount(path, mounts) for path in paths] == [False, True, False, True]


@pytest.mark.skipif(sys.platform != "win32", reason="UNC paths are Windows's")
def test_unc_path_is_detected_as_share(tmp_path):
    assert is_share(Path(r"\\server\lab\workspace"))
    assert is_share(Path(r"\\?\UNC\server\lab\workspace"))
    assert not is_share(tmp_path)
    assert not is_share(Path(rf"\\?\{tmp_path}"))


def test_archive_detects_and_repairs_changed_file(tmp_path):
    sha256 = archive.store_bytes(tmp_path, b"abc")
    assert sha256.startswith("ba7816bf")  # FIPS 180's example
    archive.get_archive_path(tmp_path, sha256).write_bytes(b"abd")
    with pytest.raises(InputError, match="has changed"):
        archive.load_bytes(tmp_path, sha256)
    assert archive.load_bytes(tmp_path, archive.store_bytes(tmp_path, b"abc")) == b"abc"


@pytest.mark.startup
def test_status_and_verify_modules_do_not_import_numpy():
    modules = ("ledger", "revisions", "commit", "outbox", "index_page", "audit.verify")
    code = "".join(f"import assayproc.workspace.{name}\n" for name in modules)
    code += "import sys; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
