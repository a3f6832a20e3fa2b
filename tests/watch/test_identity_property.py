"""No order of drops, overwrites, partial saves, downtime and restores misassigns a patient.

The data are simulated. Batch N has one plate, whose patients are named `N:sample`. The tests use
only `watch_workspace(once=True)`, the ledger and the outbox.
"""

import hashlib
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from assayproc.watch import api
from assayproc.workspace.ledger import open_ledger
from assayproc.workspace.revisions import Revision
from tests.builders import make_zip
from tests.watch.harness import InProcessWorker
lazy from assayproc.workspace.holds.decisions import release_run
lazy from assayproc.workspace.recovery.backup import create_backup
lazy from assayproc.workspace.recovery.restore import restore_workspace

SAMPLE_COUNT = 4
CONFIG = """version = 1
formats = ["csv"]
[outbox]
path = "out"
[[inboxes]]
path = "inbox"
housekeeping = ["ACTB"]
"""
# By convention: the export's path and the sheet's, for a batch number.
CONVENTIONS = {
    "stem": ("plate{}.csv", "plate{}_samples.csv"),
    "file column": ("plate{}.csv", "worklist.csv"),
    "archive": ("run.zip", ""),
    "directory": ("day{}/Plate1.csv", "day{}/samples.csv"),
    "sample": ("Plate1.csv", "worklist.csv"),
}


class WorkspaceMachine(RuleBasedStateMachine):
    config = CONFIG

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.root = self.directory / "lab"
        api.init_workspace(self.root).write_text(self.config, encoding="utf-8")
        self.batches_by_hash, self.exempt_batches, self.backups = {}, set(), []

    def list_samples(self, batch):
        return [str(number) for number in range(1, SAMPLE_COUNT + 1)]

    def make_export(self, batch):
        rows = ["Well,Sample,Target,Cq"]
        for index, sample in enumerate(self.list_samples(batch)):
            cq = 20 + index + batch * 0.13
            rows.append(f"A{index + 1},{sample},ACTB,{cq:.2f}")
            rows.append(f"B{index + 1},{sample},TP63,{cq + 5:.2f}")
        data = "\n".join([*rows, ""]).encode()
        self.batches_by_hash[hashlib.sha256(data).hexdigest()] = batch
        return data

    def write_file(self, name, data):
        path = self.root / "inbox" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)

    def load_revisions(self):
        with open_ledger(self.root) as ledger:
            return [
                event.decode_details(Revision)
                for event in ledger.query_events("action = 'revision'")
            ]

    def load_outbox_rows(self):
        paths = (self.root / "out").glob("*.json")
        return [row for path in paths for row in json.loads(path.read_bytes())["results"]]

    def run_watcher(self):
        """Process the inbox, then check every revision and outbox row that was ever made."""
        api.watch_workspace(self.root, once=True)
        revisions = self.load_revisions()
        batches = {r.run: self.batches_by_hash[r.inputs[0].sha256] for r in revisions}
        assert set(Counter(batches.values()).values()) <= {1}, "a batch has two runs"
        pairs = [(r.run, sample.name, sample.given) for r in revisions for sample in r.samples]
        pairs += [(r["run"], r["sample"], r["sample_id"]) for r in self.load_outbox_rows()]
        for run, sample, patient in pairs:
            if batches[run] not in self.exempt_batches:
                assert patient in ("", sample, f"{batches[run]}:{sample}"), "wrong patient"

    @rule()
    def watch(self):
        """The steps between two of these are the watcher's downtime."""
        self.run_watcher()

    @rule()
    def back_up(self):
        self.backups.append(self.directory / f"backup{len(self.backups)}")
        with open_ledger(self.root) as ledger:
            create_backup(ledger, self.backups[-1])

    @precondition(lambda self: self.backups)
    @rule(data=st.data())
    def restore(self, data):
        restore_workspace(self.backups[data.draw(st.integers(0, len(self.backups) - 1))], self.root)

    def teardown(self):
        try:
            self.check_end_state()
        finally:
            shutil.rmtree(self.directory)

    def check_end_state(self):
        self.run_watcher()


class ReusedNamesMachine(WorkspaceMachine):
    """A lab that follows no convention: it overwrites one export name and types over one sheet."""

    @initialize(
        export_name=st.sampled_from(["Plate1.csv", "plate{}.csv"]),
        sheet_name=st.sampled_from(["Plate1_samples.csv", "samples.csv"]),
        run_cell=st.sampled_from(["", "Plate1"]),
    )
    def choose_names(self, export_name, sheet_name, run_cell):
        self.export_name, self.sheet_name, self.run_cell = export_name, sheet_name, run_cell
        self.batch, self.exported_batch, self.watched_batches = 10, None, []
        self.row_batches, self.first_run_has_sheet = [], False

    @rule(watch=st.booleans())
    def export_next_plate(self, watch):
        self.batch += self.exported_batch == self.batch
        self.exported_batch = self.batch
        self.write_file(self.export_name.format(self.batch), self.make_export(self.batch))
        if watch:
            self.run_watcher()

    @rule(typed_count=st.integers(1, SAMPLE_COUNT), is_next=st.booleans(), watch=st.booleans())
    def save_sheet(self, typed_count, is_next, watch):
        """The first `typed_count` rows are the current batch's, and the rest are still older."""
        self.batch += is_next
        self.row_batches[:typed_count] = [self.batch] * typed_count
        rows = [f"{n},{batch}:{n},{self.run_cell}\n" for n, batch in enumerate(self.row_batches, 1)]
        self.write_file(self.sheet_name, "".join(["sample,name,run\n", *rows]).encode())
        if watch:
            self.run_watcher()

    def run_watcher(self):
        if self.exported_batch and self.exported_batch not in self.watched_batches:
            self.watched_batches.append(self.exported_batch)
        names_export = self.export_name == "Plate1.csv" and (
            self.run_cell or self.sheet_name == "Plate1_samples.csv"
        )
        # The stated limit: the name has meant one export so far, which lacks its own rows.
        if names_export and len(self.watched_batches) == 1 and self.row_batches:
            (batch,) = self.watched_batches
            if not self.first_run_has_sheet and set(self.row_batches) != {batch}:
                self.exempt_batches.add(batch)
            self.first_run_has_sheet = True
        super().run_watcher()


class ConventionMachine(WorkspaceMachine):
    """A lab that follows one binding convention, with its files in any order."""

    convention = ""

    def __init__(self):
        if self.convention in ("directory", "sample"):
            self.config = f'{CONFIG}match_companions_by = "{self.convention}"\n'
        super().__init__()
        self.export_name, self.sheet_name = CONVENTIONS[self.convention]
        self.exported_batches, self.row_counts = set(), {}

    def list_samples(self, batch):
        prefix = f"{batch}-" if self.convention == "sample" else ""
        return [prefix + sample for sample in super().list_samples(batch)]

    def make_sheet(self, batches):
        lines = ["sample,name,file"]
        for batch in batches:
            file = self.export_name.format(batch) if self.convention == "file column" else ""
            samples = self.list_samples(batch)[: self.row_counts.get(batch, SAMPLE_COUNT)]
            lines += [f"{sample},{batch}:{sample},{file}" for sample in samples]
        return "\n".join([*lines, ""]).encode()

    @rule(batch=st.integers(1, 3), watch=st.booleans())
    def export_plate(self, batch, watch):
        if batch in self.exported_batches:
            return
        self.exported_batches.add(batch)
        data = self.make_export(batch)
        if self.convention == "archive":
            data = make_zip({"Plate1.csv": data, "samples.csv": self.make_sheet([batch])})
        self.write_file(self.export_name.format(batch), data)
        if watch or "{}" not in self.export_name:  # an export that is overwritten unseen is lost
            self.run_watcher()

    @rule(batch=st.integers(1, 3), row_count=st.integers(1, SAMPLE_COUNT), watch=st.booleans())
    def save_sheet(self, batch, row_count, watch):
        if self.sheet_name:
            self.row_counts[batch] = max(row_count, self.row_counts.get(batch, 0))
            batches = [batch] if "{}" in self.sheet_name else self.row_counts
            self.write_file(self.sheet_name.format(batch), self.make_sheet(batches))
        if watch:
            self.run_watcher()

    def check_end_state(self):
        for batch in self.exported_batches | self.row_counts.keys():
            self.export_plate(batch, watch=False)
            self.save_sheet(batch, SAMPLE_COUNT, watch=False)
        self.run_watcher()
        with open_ledger(self.root) as ledger:
            for revision in {r.run: r for r in self.load_revisions()}.values():
                if revision.hold:  # only a restore may need a person
                    assert {hold.__struct_config__.tag for hold in revision.holds} == {"restore"}
                    release_run(ledger, revision.run, reason="checked", person="tester")
        self.run_watcher()
        rows = sorted(self.load_outbox_rows(), key=lambda row: row["revision"])
        latest_rows = {row["result_id"]: row for row in rows}.values()
        assert sorted((row["status"], row["sample_id"]) for row in latest_rows) == [
            ("final", f"{batch}:{sample}")
            for batch in sorted(self.exported_batches)
            for sample in self.list_samples(batch)
        ]


@pytest.fixture(autouse=True)
def _skip_slow_steps(monkeypatch):
    monkeypatch.setattr(api, "Worker", InProcessWorker)
    monkeypatch.setattr("assayproc.watch.index_refresh.write_index", lambda *_, **__: None)


def run_machine(machine, example_divisor):
    """The number of examples follows the hypothesis profile."""
    example_count = max(3, settings().max_examples // example_divisor)
    options = settings(max_examples=example_count, stateful_step_count=12, deadline=None)
    run_state_machine_as_test(seed(12)(machine), settings=options)


def test_reused_names_never_pair_run_with_another_runs_row():
    run_machine(ReusedNamesMachine, 4)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_each_convention_ends_final_with_own_patients(convention):
    run_machine(type("Machine", (ConventionMachine,), {"convention": convention}), 10)
