"""End-to-end tests of simulated qPCR exports, from bytes to results."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from assayproc.demo.qpcr import QpcrSample, simulate_mpi_plate
from assayproc.pipeline.process import process_runs
from assayproc.pipeline.settings import Settings
from parsers.core.source import Source
from parsers.registry import read_paths, read_sources
from tests.qpcr.builders import get_ddct_row, get_matrix_value
from tests.workspace.lab import read_csv_rows

MPI_GENES = ("SLC2A1", "MAD2L1", "GINS1", "KRT6A", "FCGRT", "TNIK", "BCAM", "KDM6A", "FCMR")

FIXTURE = [
    QpcrSample("CTRL"),
    QpcrSample("285", risk=1.5),
    QpcrSample("0042", risk=-1.5, undetected=("KRT6A",)),
    QpcrSample("NA", cq_delay=11),
]


def process_export(data, **settings):
    (result,) = process_runs(read_sources([Source("plate.txt", data)]).runs, Settings(**settings))
    return result


def test_fixture_matches_simulator_and_processes_with_defaults(fixtures):
    path = fixtures / "qpcr/simulated_mpi_plate.txt"
    assert (
        path.read_bytes().splitlines()
        == simulate_mpi_plate(FIXTURE, calibrator="CTRL").splitlines()
    )
    (result,) = process_runs(read_paths([path]).runs, Settings())
    statuses = {verdict.sample: verdict.status for verdict in result.checks.verdicts}
    assert statuses == {"CTRL": "pass", "285": "pass", "0042": "pass", "NA": "fail", "NTC": "pass"}
    assert (result.log2.samples, result.log2.genes) == (("CTRL", "285", "0042"), MPI_GENES)
    assert math.isnan(get_matrix_value(result.log2, "0042", "KRT6A"))
    assert get_matrix_value(result.log2, "0042", "KRT6A", "bounds") < get_matrix_value(
        result.log2, "CTRL", "KRT6A"
    )
    assert get_ddct_row(result.plates, "CTRL", "TNIK").rq == 1
    assert get_matrix_value(result.linear, "285", "TNIK") == pytest.approx(
        2 ** -get_ddct_row(result.plates, "285", "TNIK").dct
    )


def test_simulated_risk_raises_only_adverse_genes():
    low, high = (
        process_export(simulate_mpi_plate([QpcrSample("P", risk)])).log2 for risk in (-1, 1)
    )
    raised = {
        gene
        for gene in MPI_GENES
        if get_matrix_value(high, "P", gene) > get_matrix_value(low, "P", gene)
    }
    assert raised == {"SLC2A1", "MAD2L1", "GINS1", "KRT6A"}


def test_simulated_drift_and_contamination_affect_results():
    baseline = process_export(simulate_mpi_plate())
    faulty = process_export(simulate_mpi_plate(drift={"TNIK": 1}, contaminated={"BCAM": 27}))
    assert get_matrix_value(baseline.log2, "P001", "TNIK") - get_matrix_value(
        faulty.log2, "P001", "TNIK"
    ) == pytest.approx(1, abs=1e-3)
    assert [(entry.sample, entry.target) for entry in faulty.plates.withheld] == [("P001", "BCAM")]


@pytest.mark.startup
def test_processing_a_plate_imports_no_unneeded_library(tmp_path):
    (tmp_path / "plate.txt").write_bytes(simulate_mpi_plate([QpcrSample("S1")], calibrator="S1"))
    script = (
        "import sys; from assayproc.cli.main import cli\n"
        "cli(['process', 'plate.txt', '--no-report', '--out', 'out'], standalone_mode=False)\n"
        "print(*{'scipy', 'lxml', 'bs4', 'statistics', 'pandas', 'jinja2'} & set(sys.modules))\n"
        "print(*{'parsers.counts.rcc', 'parsers.counts.table'} & set(sys.modules))"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.split() == []
    assert any(row["rq_min"] for row in read_csv_rows(tmp_path / "out/ddct.csv"))
