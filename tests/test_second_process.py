"""A second process changes no result of `process`. The inputs are simulated."""

from concurrent.futures import Future
from contextlib import closing

import numpy as np
import pytest

from assayproc import second_process
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.tables.model import Table
from assayproc.tables.writers import write_tables
from assayproc.worker import Worker
from parsers.core.offload import current_submit, offload_tasks
from tests.builders import make_zip, run_command, write_files
from tests.watch.harness import make_plate


@pytest.fixture
def install_submit():
    yield current_submit.set
    current_submit.set(None)


def test_second_process_changes_no_table_or_message(tmp_path, monkeypatch):
    *lanes, (last_name, last_lane) = simulate_cartridge().items()
    other_files = {
        "z-copy.RCC": lanes[0][1],
        "z-cut.RCC": b"<Head",
        "z-notes.pdf": b"%PDF",
        "z-plate.csv": make_plate().encode(),
        "z.zip": make_zip({last_name: last_lane, "copy.RCC": lanes[1][1], "cut.RCC": b"<Header"}),
        "z-cut.zip": make_zip({"a.RCC": last_lane})[:-9],
        "z-empty.zip": make_zip({}),
    }
    write_files(tmp_path / "runs", dict(lanes) | other_files)

    def process_runs():
        out = tmp_path / "out"
        output = run_command("process", tmp_path / "runs", "--no-report", "--out", out).output
        tables = {path.relative_to(out): path.read_bytes() for path in out.rglob("*.csv")}
        out.rename(tmp_path / f"out{len(completed_jobs)}")
        return output, tables

    completed_jobs, original_call = [], Worker.call

    def record_job(worker, job, *arguments):
        result = original_call(worker, job, *arguments)
        completed_jobs.append(job.__name__)
        return result

    def offload_all_tasks(function, argument_tuples):
        """Let the second process do every task that it may, however slowly it starts."""
        results = offload_tasks(function, argument_tuples)
        current_submit.get()(abs, 0).result()
        return results

    expected = process_runs()
    assert len(expected[1]) > 5
    monkeypatch.setattr(second_process, "_MIN_INPUT_BYTES", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.setattr(Worker, "call", record_job)
    for module in ("parsers.registry", "assayproc.tables.writers"):
        monkeypatch.setattr(f"{module}.offload_tasks", offload_all_tasks)
    assert process_runs() == expected
    assert {"_parse_batch", "_write_csv"} <= set(completed_jobs)


def test_caller_gets_the_first_task_and_any_that_failed_or_has_not_started(install_submit):
    futures = {name: Future() for name in ("waiting", "failed", "done")}
    futures["failed"].set_exception(ChildProcessError())
    futures["done"].set_result("DONE")
    install_submit(lambda function, name: futures[name])
    results = offload_tasks(str.upper, [(name,) for name in ("first", *futures)])
    assert list(results) == [None, None, None, "DONE"]
    assert futures["waiting"].cancelled()


def test_large_array_of_any_memory_layout_reaches_the_second_process():
    values = np.arange(60_000.0).reshape(200, 300)
    with closing(Worker(60)) as worker:
        for array in (values, values.T, values[:, ::2]):
            np.testing.assert_array_equal(worker.call(np.negative, array), -array)


def test_existing_table_is_an_error_and_is_kept(tmp_path):
    (tmp_path / "table.csv").write_bytes(b"earlier")
    with pytest.raises(FileExistsError):
        write_tables({"table": Table({"gene": ["A"]}, ["a"], np.ones((1, 1)))}, tmp_path, ["csv"])
    assert (tmp_path / "table.csv").read_bytes() == b"earlier"
