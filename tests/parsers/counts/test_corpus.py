"""Tests on real instrument files, against independently computed totals."""

import csv
from collections import Counter, defaultdict
from copy import replace
from pathlib import Path

import numpy as np
import pytest

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from parsers.core.errors import CompanionFileError, IncompleteFileError, InputError
from parsers.core.model import ProbeKind
from parsers.core.source import load_source
from parsers.counts.merge import merge_by_panel
from parsers.discovery import unpack_archive
from parsers.registry import read_paths, read_source
from tests.parsers.builders import get_counts_by_probe, get_sample_names, read_run
from tests.public import load_expected_rows

LANES = defaultdict(list)
for _row in load_expected_rows("corpus/nanostring/EXPECTED.tsv"):
    LANES[_row["file"].split("/")[0]].append(_row)


def check_lane(run, row):
    lane = run.samples[0].lane
    expected = Counter()
    for part in row["probes_by_class"].split(";"):
        code_class, count = part.split("=")
        expected[code_class[:-2] if code_class[-2:-1].isdigit() else code_class] += int(count)
    assert Counter(run.probes.classes * len(run.samples)) == expected
    assert (run.counts.size, run.counts.sum()) == (int(row["n_probes"]), int(row["sum_counts"]))
    assert (run.platform, run.panel) == ("ncounter", row["GeneRLF"].strip())
    assert (lane.number, lane.sample_id) == (int(row["lane_id"]), row["sample_id"].strip())
    assert (lane.fov_count, lane.fov_counted) == (int(row["FovCount"]), int(row["FovCounted"]))
    assert lane.binding_density == float(row["BindingDensity"])
    assert lane.cartridge == row["CartridgeID"].strip()
    assert len(lane.messages) == int(row["n_messages"])


@pytest.mark.parametrize("directory", LANES)
def test_public_rcc_matches_expected_totals_or_is_rejected(shared, directory):
    root = shared / "corpus/nanostring"
    sources = {}
    for file in {row["file"].split("!")[0] for row in LANES[directory]}:
        for member in unpack_archive(load_source(root / file)):
            inside = member.name.removeprefix(str(root / file))
            sources[(file + inside).split(".gz!")[0].removesuffix(".gz")] = member
    for row in LANES[directory]:
        source = sources[row["file"].removesuffix(".gz")]
        if row["verdict"] == "ok":
            check_lane(read_source(source), row)
            continue
        with pytest.raises(InputError) as raised:
            read_source(source)
        is_truncated = "being written" in row["note"] or "zero bytes" in row["note"]
        assert isinstance(raised.value, IncompleteFileError) == is_truncated
        assert isinstance(raised.value, CompanionFileError) == ("without alarm" in row["note"])


@pytest.mark.parametrize(
    "row", load_expected_rows("corpus/htg/EXPECTED.tsv"), ids=lambda r: r["file"]
)
def test_public_htg_export_matches_expected_totals_or_is_rejected(shared, row):
    result = read_paths([shared / "corpus/htg" / row["file"]])
    if row["kind"] == "reject":
        assert not result.runs
        assert "no probe names" in str(result.rejected[0])
        return
    (run,) = result.runs
    assert run.platform == "htg"
    assert run.counts.shape == (int(row["n_samples"]), int(row["n_probes"]))
    assert run.counts.sum() == int(row["sum_counts"])
    spot = get_counts_by_probe(run, get_sample_names(run).index(row["spot_sample"]))[
        row["spot_probe"]
    ]
    assert spot == int(row["spot_count"])
    assert run.probes.kinds.count(ProbeKind.POSITIVE) == 4
    assert run.probes.kinds.count(ProbeKind.NEGATIVE) == {"ant": 4, "htp": 100}[row["qc_profile"]]
    if "date_names" in row["file"]:
        counts = dict(
            zip(
                run.probes.genes, run.counts[get_sample_names(run).index("pacient_11")], strict=True
            )
        )
        assert [counts[f"AGO{n}"] for n in (1, 2, 3, 4)] == [582, 616, 462, 5]
        assert "2002-08-01 is AGO2" in run.warnings[0]


@pytest.mark.parametrize(
    "table",
    [
        *(f"corpus/nanostring/two-codesets/{n}.csv" for n in ("hld", "hlo", "ovc", "ovd", "ovo")),
        "corpus/nanostring/lung-counts/LungCancer_Nanostring_RawCounts.txt",
        "cohorts/nanostring_molania2019/raw_counts.csv",
    ],
)
def test_class_tables_match_csv_module_cell_by_cell(shared, table):
    with (shared / table).open(encoding="utf-8", newline="") as lines:
        header, *rows = csv.reader(lines, delimiter="\t" if table.endswith(".txt") else ",")
    run = read_source(load_source(shared / table))
    assert run.platform == "ncounter"
    assert get_sample_names(run) == [name.removesuffix(".RCC") for name in header[3:]]
    assert run.probes.names == tuple(row[1].strip() for row in rows)
    assert run.counts.T.tolist() == [[float(cell) for cell in row[3:]] for row in rows]


def test_nsolver_raw_exports_are_read_and_normalized_exports_rejected(shared):
    result = read_paths([shared / "corpus/nanostring/nsolver-exports"])
    table, collector = result.runs
    assert table.counts.shape == (48, 784)
    assert get_sample_names(table)[0] == "20230616_210462891024_K1241-B_02"
    assert (get_counts_by_probe(table)["A2M"], get_counts_by_probe(table)["POS_F"]) == (45, 59)
    assert (collector.panel, collector.counts.shape) == ("Watson_1_C621", (25, 68))
    assert get_counts_by_probe(collector, 1)["Ugt1a1"] == 2352
    first = collector.samples[0]
    assert (first.date, first.lane.fov_counted, first.lane.instrument) == ("2010-07-28", 598, "max")
    assert len(result.rejected) == 2
    assert all("already normalized" in error.problem for error in result.rejected)


def test_truncated_xls_workbook_is_incomplete(shared):
    data = (shared / "corpus/nanostring/nsolver-exports/RCCCollector1_rat_tcdd.xls").read_bytes()
    for size in (100, 5000, len(data) // 2 + 1):
        for cut in (data[:size], data[:size].ljust(len(data), b"\0")):
            with pytest.raises(IncompleteFileError):
                read_run(cut, "a.xls")


def test_collector_export_matches_its_rcc_files_and_is_deduplicated(shared):
    directory = shared / "corpus/nanostring/small-with-nsolver-export"
    result = read_paths([directory])
    (lanes,) = merge_by_panel(result.runs)
    passed_over = {Path(error.file).suffix for error in result.passed_over}
    assert (len(lanes.samples), passed_over, result.rejected) == (25, {".csv", ".rlf"}, [])
    export = read_source(load_source(directory / "RCC_collector_tool_export.csv"))
    for index, sample in enumerate(export.samples):
        same = get_sample_names(lanes).index(sample.name)
        assert get_counts_by_probe(export, index) == get_counts_by_probe(lanes, same)
        assert sample.lane.binding_density == lanes.samples[same].lane.binding_density


@pytest.mark.parametrize(
    ("directory", "instrument"),
    [
        ("sprint-blood", "sprint"),
        ("max-immunology", "max"),
        ("rna-protein-snv", "max"),
        ("pam50-gz", "max"),
    ],
)
def test_instrument_is_detected_for_any_file_version(shared, directory, instrument):
    runs = read_paths([shared / "corpus/nanostring" / directory]).runs
    assert {run.samples[0].lane.instrument for run in runs} == {instrument}


@pytest.mark.parametrize(
    "directory", ["mirna-v2", "plexset-salmon", "cnv", "protein", "rna-protein-snv"]
)
def test_every_assay_type_round_trips_through_raw_csv(shared, directory):
    for run in merge_by_panel(read_paths([shared / "corpus/nanostring" / directory]).runs):
        labels = {"gene": run.probes.names, "class": run.probes.classes}
        again = read_run(
            b"".join(iter_csv_lines(Table(labels, get_sample_names(run), run.counts.T)))
        )
        assert (again.platform, again.probes, get_sample_names(again)) == (
            "ncounter",
            replace(run.probes, accessions=()),
            get_sample_names(run),
        )
        assert np.array_equal(again.counts, run.counts)
