"""Tests of format detection, deduplication and merging of input files."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from assayproc.demo import htg
from assayproc.demo.ncounter import simulate_cartridge, simulate_rcc
from assayproc.demo.specimens import Specimen
from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from parsers.companions import AssayprocResultFile, PlateMapFile, SampleSheetFile, UnknownFile
from parsers.core.errors import CompanionFileError, InputError
from parsers.core.source import Source
from parsers.counts.merge import find_duplicate_lanes, join_codesets, merge_by_panel
from parsers.registry import read_paths, read_sources
from tests.builders import make_zip
from tests.parsers.builders import (
    get_counts_by_probe,
    get_sample_names,
    make_tar,
    read_run,
    write_files,
)

LANES = simulate_cartridge(3)


def read_runs(files):
    return read_sources(Source(name, data) for name, data in files.items()).runs


def make_raw_csv(files):
    (run,) = merge_by_panel(read_runs(files))
    labels = {"gene": run.probes.names, "class": run.probes.classes}
    return b"".join(iter_csv_lines(Table(labels, get_sample_names(run), run.counts.T)))


def get_error_types(errors):
    return {Path(error.file).name: type(error) for error in errors}


def test_read_paths_reads_lanes_and_lists_other_files(tmp_path):
    others = {
        "README": b'Run of 5 January, "as agreed\nwith 3 lanes, 100 ng\n',
        "protocol.pdf": b"%PDF-1.4",
        "scan.dat": bytes(range(256)),
        "Panel.rlf": b"[Header]\nVersion=3.0\n",
        "samples.csv": b"sample,lot\na,1\n",
        "out/raw.csv": make_raw_csv(simulate_cartridge(2, seed=1)),
        "out/qc.csv": b"sample,status,reasons\na,pass,\n",
        "out/normalized.csv": b"gene,a\nKRT5,10\n",
        "out/manifest.json": b"{}",
        "bad.RCC": simulate_rcc(counts={"KRT5": -1}),
        "._a.RCC": b"\0\5",
        "~$book.xlsx": b"lock",
    }
    result = read_paths([write_files(tmp_path, LANES | others), tmp_path / "absent.RCC"])
    assert [f"{get_sample_names(run)[0]}.RCC" for run in result.runs] == list(LANES)
    assert get_error_types(result.rejected) == {"bad.RCC": InputError, "absent.RCC": InputError}
    assert get_error_types(result.passed_over) == {
        **dict.fromkeys(["README", "protocol.pdf", "scan.dat"], UnknownFile),
        **dict.fromkeys(
            ["raw.csv", "qc.csv", "normalized.csv", "manifest.json"], AssayprocResultFile
        ),
        "Panel.rlf": CompanionFileError,
        "samples.csv": SampleSheetFile,
    }


def test_raw_csv_is_read_when_named_explicitly(tmp_path):
    write_files(tmp_path, {"raw.csv": make_raw_csv(LANES)})
    assert len(read_paths([tmp_path / "raw.csv"]).runs[0].samples) == 3


def test_table_adds_only_samples_absent_from_rcc_files():
    assert len(read_runs(LANES | {"table.csv": make_raw_csv(LANES)})) == 3
    (run,) = [
        run
        for run in read_runs(LANES | {"t.csv": make_raw_csv(simulate_cartridge(4))})
        if run.is_table
    ]
    assert get_sample_names(run) == ["20260105_SIM-001_S004_04"]


def test_identical_files_are_read_once_in_any_archive():
    packed = {
        "run_RCC.ZIP": make_zip(LANES | {"__MACOSX/x.RCC": b"\0"}),
        "geo.tar.gz": gzip.compress(
            make_tar({f"./{n}.gz": gzip.compress(d) for n, d in LANES.items()})
        ),
    }
    for name, data in packed.items():
        assert [f"{get_sample_names(run)[0]}.RCC" for run in read_runs({name: data})] == list(LANES)
    result = read_sources(Source(name, data) for name, data in (LANES | packed).items())
    assert (len(result.runs), len(result.passed_over), result.rejected) == (3, 6, [])


def test_identical_files_retain_shortest_name_in_any_order():
    for order in (["a - Copy.RCC", "a.RCC"], ["a.RCC", "a - Copy.RCC"]):
        result = read_sources(Source(name, simulate_rcc()) for name in order)
        assert [get_sample_names(run) for run in result.runs] == [["a"]]
        assert [error.file for error in result.passed_over] == ["a - Copy.RCC"]


def test_damaged_member_does_not_reject_rest_of_archive():
    members = LANES | {"cut.RCC.gz": gzip.compress(simulate_rcc())[:300], "bad.RCC": b"text"}
    result = read_sources([Source("a.tar", make_tar(members))])
    assert len(result.runs) == 3
    assert [error.file for error in result.rejected] == ["a.tar!cut.RCC.gz", "a.tar!bad.RCC"]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege on Windows")
def test_symlink_cycle_terminates(tmp_path):
    (write_files(tmp_path, LANES) / "again").symlink_to(tmp_path)
    result = read_paths([tmp_path])
    assert (len(result.runs), result.passed_over) == (3, [])


@pytest.mark.startup
def test_reading_cartridge_imports_no_heavy_library(tmp_path):
    write_files(tmp_path, simulate_cartridge() | {"more.zip": make_zip(simulate_cartridge(seed=1))})
    script = (
        "import sys; from parsers.registry import read_paths; "
        "print(len(read_paths(sys.argv[1:]).runs), *sys.modules)"
    )
    completed = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, check=True
    )
    count, *modules = completed.stdout.decode().split()
    assert count == "24"
    assert not {"pandas", "pyarrow", "python_calamine", "bs4", "parsers.qpcr"} & set(modules)


def test_merge_by_panel_is_independent_of_file_and_row_order():
    probes = [("Endogenous", "KRT5", 1), ("Endogenous", "TP63", 2)]
    runs = read_runs(
        {
            "b.RCC": simulate_rcc(probes=probes[::-1], lane=2),
            "a.RCC": simulate_rcc(probes=probes),
            "other panel.RCC": simulate_rcc(probes=probes, panel="Z"),
            "fewer probes.RCC": simulate_rcc(probes=probes[:1]),
            "htg.csv": htg.simulate_export(2),
        }
    )
    for order in (runs, runs[::-1]):
        merged = merge_by_panel(order)
        assert [get_sample_names(run) for run in merged] == [
            ["S001", "S002"],
            ["a", "b"],
            ["fewer probes"],
            ["other panel"],
        ]
        assert merged[1].counts.tolist() == [[1, 2], [1, 2]]


def test_duplicate_lane_files_are_both_retained_with_warning():
    (run,) = merge_by_panel(
        read_runs(
            {
                "one/a.RCC": simulate_rcc(),
                "two/a.RCC": simulate_rcc(seed=1),
                "b.RCC": simulate_rcc(lane=2),
            }
        )
    )
    assert get_sample_names(run) == [
        *(f"a_{sample.file.sha256[:8]}" for sample in run.samples[:2]),
        "b",
    ]
    assert find_duplicate_lanes(run.samples) == [get_sample_names(run)[:2]]
    assert len(run.warnings) == 2
    (again,) = merge_by_panel([run])
    assert (again.samples, again.warnings) == (run.samples, run.warnings)


def test_warning_shared_by_many_files_is_pooled():
    (run,) = merge_by_panel(read_runs(simulate_cartridge(date="")))
    (warning,) = run.warnings
    assert "and 9 more: The date is empty" in warning


def test_join_codesets_fills_absent_probes_with_nan():
    old = simulate_rcc(probes=[("Endogenous", "KRT5", 1), ("Endogenous", "ACTB", 2)], panel="v1")
    new = simulate_rcc(
        probes=[("Housekeeping", "ACTB", 3), ("Endogenous", "TP63", 4)], panel="v2", lane=2
    )
    run = join_codesets(read_runs({"old.RCC": old, "new.RCC": new}))
    assert (run.panel, run.probes.genes) == ("v1 + v2", ("KRT5", "ACTB", "TP63"))
    assert np.array_equal(run.counts, [[1, 2, np.nan], [np.nan, 3, 4]], equal_nan=True)
    assert "KRT5, TP63" in run.warnings[0]


def test_join_codesets_rejects_mixed_platforms():
    with pytest.raises(InputError, match="different platforms"):
        join_codesets(read_runs({"a.RCC": simulate_rcc(), "b.csv": htg.simulate_export(1)}))


def test_simulator_reproduces_specimen_and_applies_lot_effect():
    def simulate_log2_counts(**options):
        run = read_run(simulate_rcc(Specimen("P1", "LUSC"), **options), "a.RCC")
        assert get_counts_by_probe(run)["KRT5"] > 8 * get_counts_by_probe(run)["SPINK1"]
        return np.log2(run.counts[0, run.probes.get_kind_mask("target")])

    assert (
        np.std(simulate_log2_counts() - simulate_log2_counts(seed=1))
        < 0.3
        < np.std(simulate_log2_counts() - simulate_log2_counts(lot="B"))
    )


def test_fixture_files_are_readable(fixtures):
    result = read_paths([fixtures / "ncounter", fixtures / "htg"])
    assert not result.rejected
    assert [len(run.samples) for run in merge_by_panel(result.runs)] == [8, 12]


@pytest.mark.parametrize(
    ("content", "error_type", "expected_message"),
    [
        ("Well,Sample,Target,Cq\n", InputError, "a header but no rows"),
        ("Run 7\n\nsample;gene;ct\n;;\n", InputError, "a header but no rows"),
        ("Well,Cq\n", InputError, "a header but no rows"),
        ("Sample,GAPDH,IL6\n", SampleSheetFile, "a header but no rows"),
        ("Well,Sample,Target,Cq\nA1,a,IL6,\n", PlateMapFile, "column 'Cq'.*missing.*plate map"),
        ("Sample,Target,Ct\na,IL6,\n", SampleSheetFile, "column 'Ct'.*missing.*sample sheet"),
        ("Well,Cq\nA1,\nA2,\n", UnknownFile, "no values in its column 'Cq'"),
        ("Sample,GAPDH,IL6\na,,\nb,,\n", SampleSheetFile, "first column.*missing.*sample sheet"),
        ("Well,Sample,Target\nA1,a,IL6\n", PlateMapFile, "csv: is a plate map"),
        ("Sample,CT\na,clear\n", SampleSheetFile, "csv: is a sample sheet"),
    ],
)
def test_cq_table_without_values_reports_the_cause(content, error_type, expected_message):
    with pytest.raises(InputError, match=expected_message) as raised:
        read_run(content, "plate.csv")
    assert type(raised.value) is error_type
