import hashlib
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assayproc.demo.qpcr import simulate_mpi_plate, simulate_patients
from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from assayproc.workspace.stored_tables import read_table
from tests.workspace.lab import get_column_by_sample, make_lanes, read_csv_rows, read_directory


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def get_values_by_gene(table, sample):
    return {row["gene"]: row[sample] for row in table}


def test_export_uses_latest_revision_and_disambiguates_names(lab, out):
    lab.commit_run("A", make_lanes(names=["ctrl", "P1", "P2"], cartridge_id="A"))
    lab.commit_run("B", make_lanes(names=["CTRL", "P3", "ctrl (A)"], cartridge_id="B"))
    lab.run_command("reprocess", "A", "--exclude", "P2", "--reason", "spilt")
    lab.run_command("export", "--out", out)
    qc = read_csv_rows(out / "qc.csv")
    assert len({row["sample"].casefold() for row in qc}) == 6
    assert {"P1", "P3", "CTRL (B)"} <= get_column_by_sample(qc, "run").keys()
    for name in ("raw", "normalized", "expression"):
        joined = read_csv_rows(out / f"{name}.csv")
        assert ("P2" in joined[0]) is (name == "raw")
        for row in (row for row in qc if row["status"] != "fail"):
            expected = get_values_by_gene(lab.read_table(row["run"], name), row["sample_in_run"])
            assert get_values_by_gene(joined, row["sample"]) == expected
    assert get_column_by_sample(read_csv_rows(out / "scores.csv"), "revision")["P1"] == "2"


def test_single_run_export_matches_run_tables(lab, out):
    revision = lab.commit_run("A", make_lanes(names=["=1+2", "0042", "class"]))
    lab.run_command("export", "--out", out, "--format", "csv,parquet")
    expected = read_directory(lab.root / revision.path)
    for name in ("raw.csv", "normalized.csv", "expression.csv"):
        assert (out / name).read_bytes() == expected[name]
    for name in ("qc", "scores"):
        for joined, row in zip(
            read_csv_rows(out / f"{name}.csv"), lab.read_table("A", name), strict=True
        ):
            assert row.items() <= joined.items()
    scores = pq.read_table(out / "scores.parquet").to_pydict()
    assert sorted(scores["sample"]) == ["0042", "=1+2", "class"]
    assert {type(score) for score in scores["score"]} == {float}


def test_export_matches_rows_by_gene_name(lab, out):
    lines = make_lanes(1, cartridge_id="B")["S1.RCC"].split(b"\r\n")
    first = next(i for i, line in enumerate(lines) if line.startswith(b"Endogenous"))
    lines[first : first + 5] = reversed(lines[first : first + 5])
    lab.commit_run("A", make_lanes(1))
    lab.commit_run("B", {"T1.RCC": b"\r\n".join(lines)})
    lab.run_command("export", "--out", out)
    assert get_values_by_gene(read_csv_rows(out / "raw.csv"), "T1") == get_values_by_gene(
        lab.read_table("B", "raw"), "T1"
    )


def test_export_splits_cohorts_by_panel_assay_and_housekeepers(lab, out):
    lab.commit_run("A", make_lanes(1))
    lab.commit_run("B", make_lanes(1, panel="Other"))
    lab.commit_run("C", make_lanes(1), housekeeping=["TBP"])
    lab.commit_run("D", make_lanes(2), assay="nsolver")
    lab.commit_run("E", make_lanes(2, seed=1), assay="nsolver")
    lab.commit_run("P", {"p.txt": simulate_mpi_plate(simulate_patients(2), name="p")})
    lab.commit_run("Q", {"q.txt": simulate_mpi_plate(simulate_patients(1), name="q")})
    output = lab.run_command("export", "--out", out)
    joined = {
        "".join(row["run"] for row in read_csv_rows(f / "runs.csv")): f for f in out.iterdir()
    }
    assert sorted(joined) == ["A", "B", "C", "DE", "PQ"]
    assert output.count("do not compare across runs") == 1
    assert {row["sample"] for row in read_csv_rows(joined["PQ"] / "ddct.csv")} == {
        "P001 (P)",
        "P001 (Q)",
        "P002",
    }


def test_export_lists_run_with_only_failed_samples(lab, out):
    lab.commit_run("A", make_lanes(1, faults={1: "imaging"}))
    lab.commit_run("B", make_lanes(1, names=["T1"]))
    lab.run_command("export", "--out", out)
    assert get_column_by_sample(read_csv_rows(out / "qc.csv"), "status") == {
        "S1": "fail",
        "T1": "pass",
    }
    assert list(read_csv_rows(out / "expression.csv")[0]) == ["gene", "T1"]


def test_export_rejects_edited_result(lab, out):
    path = lab.root / lab.commit_run("A", make_lanes()).path / "scores.csv"
    path.write_bytes(path.read_bytes().replace(b"LUAD", b"LUSC"))
    assert "scores.csv: has been changed" in lab.run_command("export", "--out", out, exit_code=1)
    assert list(out.iterdir()) == []


def test_export_never_overwrites_output(lab, out):
    lab.commit_run("A", make_lanes(1))
    lab.run_command("export", "--out", out)
    assert "never overwritten" in lab.run_command("export", "--out", out, exit_code=1)


NAMES = st.text("ab ,\"'=-\n\r0é", min_size=1, max_size=5)
NUMBERS = st.floats(allow_infinity=False) | st.integers(0, 10**6).map(float)


@given(st.lists(NAMES, max_size=3), st.lists(NAMES, max_size=3), st.data())
def test_stored_matrix_round_trips_exactly(tmp_path_factory, genes, samples, data):
    size = len(genes) * len(samples)
    cells = data.draw(st.lists(NUMBERS, min_size=size, max_size=size))
    numbers = np.array(cells, dtype=float).reshape(len(genes), len(samples))
    written = b"".join(iter_csv_lines(Table({"gene": genes}, samples, numbers)))
    root = tmp_path_factory.mktemp("matrix")
    (root / "raw.csv").write_bytes(written)
    revision = SimpleNamespace(
        path="",
        outputs={"raw.csv": hashlib.sha256(written).hexdigest()},
        text_columns={"raw": ("gene",)},
    )
    table = read_table(root, revision, "raw")
    assert (table.columns, table.samples) == ({"gene": genes}, samples)
    np.testing.assert_array_equal(table.numbers, numbers)
