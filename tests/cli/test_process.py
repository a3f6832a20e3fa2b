"""Tests of the `process`, `read` and `template` commands."""

import hashlib
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import assayproc
from assayproc.cli.main import COMMANDS
from assayproc.demo import htg
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.pipeline.matrix_loading import load_matrix
from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from parsers.tabular.cells import clean_text, parse_delimited_text
from tests.builders import run_command, write_files
from tests.parsers.builders import make_workbook, parse_csv_rows

NAMES = ["=1+2", "<b>", "0042", "NA", "-80 freezer", 'a,"b"', "Müller"]


@pytest.fixture
def run(tmp_path):
    return write_files(tmp_path / "run", simulate_cartridge(4, faults={4: "imaging"}))


def load_manifest(directory):
    return json.loads((directory / "manifest.json").read_text(encoding="utf-8"))


def test_process_writes_all_result_files(run, tmp_path):
    completed = run_command("process", run, "--signature", "hamaneh2022", "--out", tmp_path / "out")
    assert (completed.exit_code, completed.stdout) == (0, "")
    assert "4 samples (3 pass, 0 warn, 1 fail)" in completed.stderr
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").glob("*.csv")}
    lanes = sorted(path.stem for path in run.iterdir())
    assert list(tables["raw"]) == ["gene", "class", *lanes]
    assert list(tables["qc"])[:3] == ["sample", "status", "reasons"]
    assert list(tables["normalized"]) == list(tables["expression"]) == ["gene", *lanes[:3]]
    assert list(tables["scores"])[:8] == [
        *("sample", "signature", "score", "call", "borderline"),
        *("genes_used", "genes_missing", "note"),
    ]
    assert list(tables["scores"]["call"]) == ["LUAD", "LUSC", "LUAD"]
    assert (tmp_path / "out/report.html").exists()
    hashes = {hashlib.sha256(path.read_bytes()).hexdigest() for path in run.iterdir()}
    assert {file["sha256"] for file in load_manifest(tmp_path / "out")["inputs"]} == hashes


def test_signature_is_suggested_but_runs_only_when_named(run, tmp_path):
    completed = run_command("process", run, "--out", tmp_path / "out", "--no-report")
    assert "hamaneh2022" in completed.stderr
    assert not {"scores.csv", "report.html"} & {path.name for path in (tmp_path / "out").iterdir()}


def test_transcriptome_table_fails_three_samples_and_scores_eight(shared, tmp_path):
    table = shared / "corpus/htg/gpl3_htp_with_controls.csv"
    completed = run_command(
        "process", table, "--signature", "hamaneh2022", "--out", tmp_path, "--no-report"
    )
    qc, scores = (pd.read_csv(tmp_path / name, index_col=0) for name in ("qc.csv", "scores.csv"))
    assert (completed.exit_code, len(scores)) == (0, 8)
    assert list(qc.index[qc["status"] == "fail"]) == ["VSCC_9", "VSCC_10", "VSCC_11"]
    assert list(scores.loc[["VSCC_1", "VSCC_6"], "score"].round(6)) == [0.361119, -0.806043]


def test_invalid_file_is_listed_and_others_are_processed(run, tmp_path):
    (run / "cut.RCC").write_bytes(next(run.iterdir()).read_bytes()[:900])
    completed = run_command("process", run, "--out", tmp_path / "out", "--no-report")
    assert (completed.exit_code, "cut.RCC" in completed.stderr) == (1, True)
    assert len(pd.read_csv(tmp_path / "out/qc.csv")) == 4
    assert [bad["file"] for bad in load_manifest(tmp_path / "out")["rejected"]] == [
        str(run / "cut.RCC")
    ]
    with pytest.raises(assayproc.InputError, match=r"cut\.RCC"):
        assayproc.process(run)


@pytest.mark.parametrize(
    "extra", [{}, {"plate.csv": htg.simulate_export(2)}], ids=["one", "two panels"]
)
def test_existing_results_are_never_overwritten(run, tmp_path, extra):
    arguments = ("process", write_files(run, extra), "--out", tmp_path / "out", "--no-report")
    assert run_command(*arguments).exit_code == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    again = run_command(*arguments, "--assay", "nsolver")
    assert (again.exit_code, "never overwritten" in again.stderr) == (1, True)
    assert {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")} == before
    assert sum(path.name == "qc.csv" for path in before) == 1 + len(extra)


def test_panel_incompatible_with_assay_does_not_stop_others(run, tmp_path):
    write_files(run, {"plate.csv": htg.simulate_export(2)})
    completed = run_command(
        "process", run, "--assay", "htg", "--out", tmp_path / "out", "--no-report"
    )
    assert (completed.exit_code, "is for htg, and this run is ncounter" in completed.stderr) == (
        1,
        True,
    )
    assert load_manifest(tmp_path / "out")["platform"] == "htg"


def test_bare_table_requires_assay_to_process(tmp_path):
    table = write_files(tmp_path, {"t.dat": "probe\ta\nKRT5\t10\nKRT7\t30\nTP63\t5\n"}) / "t.dat"
    assert run_command("read", table).stdout.splitlines()[1].endswith(",10")
    completed = run_command("process", table, "--out", tmp_path / "out")
    assert (completed.exit_code, "--assay" in completed.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


def test_run_with_all_lanes_failed_writes_results(tmp_path):
    write_files(tmp_path / "run", simulate_cartridge(1, faults={1: "imaging"}))
    completed = run_command(
        "process", tmp_path / "run", "--signature", "hamaneh2022", "--out", tmp_path / "o"
    )
    assert completed.exit_code == 0
    assert list(pd.read_csv(tmp_path / "o/expression.csv")) == ["gene"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('housekeping = ["ACTB"]', "housekeping"),
        ('[[steps]]\nstep = "background"\nflor = 3', "flor"),
        ('[[steps]]\nstep = "combat"', "combat"),
        ("[qc]\ndensity = { max = 2 }", "binding_density"),
        ('[qc]\nimaging = { level = "error" }', "qc.imaging.level"),
        ("[qc]\nimaging = { min = 0,8 }", "line 2"),
        ("[qc]\nimaging = { min = nan }", "number"),
        ("version = 7", "format version 7"),
    ],
)
def test_assay_error_names_key_and_file(run, tmp_path, text, named):
    (tmp_path / "mine.toml").write_text(text)
    completed = run_command(
        "process", run, "--assay", tmp_path / "mine.toml", "--out", tmp_path / "out"
    )
    assert (completed.exit_code, "mine.toml" in completed.stderr, named in completed.stderr) == (
        1,
        True,
        True,
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "files", [simulate_cartridge(4), {"plate.csv": htg.simulate_export(4)}], ids=["rcc", "htg"]
)
def test_templates_are_valid_and_do_not_change_results(tmp_path, files):
    run = write_files(tmp_path / "run", files)
    for kind in ("assay", "samples"):
        (tmp_path / kind).write_bytes(run_command("template", kind, run).stdout_bytes)
    filled = assayproc.process(run, assay=tmp_path / "assay", samples=tmp_path / "samples")
    pd.testing.assert_frame_equal(filled.expression, assayproc.process(run).expression)
    assert filled.warnings == ()


def test_special_sample_names_round_trip_in_every_format(tmp_path):
    values = np.arange(1001, 1022).reshape(3, 7) * [[1], [3], [20]]
    counts = pd.DataFrame(values, ["KRT5", "KRT7", "TP63"], NAMES)
    counts.to_csv(tmp_path / "plate.csv", index_label="probe")
    result = assayproc.process(tmp_path / "plate.csv", assay="htg")
    assayproc.write(result, tmp_path / "out", formats=["csv", "parquet", "xlsx"], report=False)
    assert (tmp_path / "out/expression.csv").read_text(encoding="utf-8").startswith("gene,'=1+2,")
    for name in ("expression.csv", "expression.parquet"):
        matrix = load_matrix(tmp_path / "out" / name, "log2")
        assert list(matrix.samples) == NAMES
        np.testing.assert_array_equal(matrix.values, result.log2.values)
    pd.testing.assert_frame_equal(assayproc.read(tmp_path / "out/raw.csv"), result.raw)
    book = openpyxl.load_workbook(io.BytesIO((tmp_path / "out/results.xlsx").read_bytes()))
    assert book.sheetnames == ["raw", "qc", "normalized", "expression", "detected"]
    assert [(c.value, c.data_type) for c in book["expression"][1][1:]] == [(n, "s") for n in NAMES]


@given(st.text("'=+-@a1 ,\"", min_size=1).filter(lambda text: text == text.strip()))
def test_csv_cells_are_formula_escaped_and_round_trip(text):
    written = b"".join(iter_csv_lines(Table({"a": [text], "b": [1], "c": [2]}))).decode()
    cell = parse_delimited_text(written)[1][0]
    assert cell[0] not in "=+-@"
    assert clean_text(cell) == text


def test_to_anndata_holds_expression_qc_and_calls(run):
    pytest.importorskip("anndata")
    result = assayproc.process(run, signatures="hamaneh2022")
    data = result.to_anndata()
    np.testing.assert_array_equal(data.X, result.expression)
    assert list(data.obs["hamaneh2022_call"]) == ["LUAD", "LUSC", "LUAD"]


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_example(name):
    text = run_command(name, "--help").stdout
    assert f"assayproc {name}" in text.partition("Example")[2]


@pytest.mark.parametrize(
    ("statement", "expected_code"), [("exit(0)", 0), ("exit(3)", 3), ("exit('a')", 1), ("1 / 0", 1)]
)
def test_exit_keeps_the_code_buffered_output_threads_and_exit_handlers(statement, expected_code):
    script = (
        "import atexit, threading; from sys import exit; from assayproc.cli import main\n"
        "def run_command(*arguments, **options):\n"
        "    atexit.register(print, 'handler')\n"
        "    threading.Timer(0.05, print, ['thread']).start()\n"
        f"    {statement}\n"
        "main.cli = run_command; main.main()"
    )
    completed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (completed.returncode, completed.stdout) == (expected_code, "thread\nhandler\n")


def list_imported_modules(*arguments):
    script = (
        "import sys; from assayproc.cli.main import main\n"
        "try: main()\n"
        "finally: print('\\n', *sys.modules)"
    )
    completed = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, check=True
    )
    return set(completed.stdout.decode().splitlines()[-1].split())


@pytest.mark.startup
def test_commands_avoid_unneeded_imports(run, tmp_path):
    assert "numpy" not in list_imported_modules("--help")
    modules = list_imported_modules("process", run, "--out", tmp_path / "out", "--no-report")
    assert "numpy" in modules
    assert not modules & {"pandas", "pyarrow", "scipy", "jinja2", "plotly", "python_calamine"}


def test_lanes_with_differing_probes_are_separated_with_warning(run):
    lane = min(run.iterdir())
    lane.write_bytes(lane.read_bytes().replace(b",KRT7,", b",KRT77,"))
    results = assayproc.process_all(run).results
    assert ["other probes (KRT7, KRT77)" in result.warnings[0] for result in results] == [True] * 2


def test_lane_with_date_gene_name_merges_with_its_panel(run):
    for index, lane in enumerate(sorted(run.iterdir())):
        lane.write_bytes(
            lane.read_bytes().replace(b",KRT7,", b",SEPTIN9," if index else b",9-Sep,")
        )
    assert assayproc.process(run).expression["SEPTIN9"].notna().all()


def test_repeated_list_option_accumulates_values(run, tmp_path):
    twice = ["--housekeeping", "ACTB", "--housekeeping", "TBP,POLR2A", "--format", "csv"]
    run_command(
        "process", run, *twice, "--format", "xlsx", "--no-report", "--out", tmp_path / "out"
    )
    assert load_manifest(tmp_path / "out")["assay"]["housekeeping"] == ["ACTB", "TBP", "POLR2A"]
    assert {"raw.csv", "results.xlsx"} <= {path.name for path in (tmp_path / "out").iterdir()}


def test_result_workbook_is_read_only_when_named(run, tmp_path):
    out = tmp_path / "out"
    run_command("process", run, "--format", "csv,xlsx", "--no-report", "--out", out)
    assert run_command("read", out / "results.xlsx").stdout == run_command("read", run).stdout
    assert "earlier result" in run_command("read", out).stderr
    lab_directory = write_files(
        tmp_path / "lab",
        {"Results.xlsx": make_workbook(Data=parse_csv_rows(htg.simulate_export(2)))},
    )
    assert len(assayproc.process(lab_directory).qc) == 2


@pytest.mark.parametrize(
    ("assay", "fix"),
    [
        ('[genes]\nsignatures = ["va"]', "move it above the first [heading]"),
        ("[qc]\nimaging = 0.8", "Write { min = ... }, with any of min, max, level"),
        ('[steps]\nstep = "cpm"', "double [[brackets]]"),
        ('housekeeping = "ACTB, TBP"', 'Write it as ["first", "second"]'),
        (
            '[[controls]]\nrole = "x"\nranges.MET = { min = 2, max = 1 }',
            "MET: min is above max (2 > 1)",
        ),
    ],
)
def test_assay_error_suggests_fix(run, tmp_path, assay, fix):
    (tmp_path / "a.toml").write_text(assay, encoding="utf-8")
    completed = run_command(
        "process", run, "--assay", tmp_path / "a.toml", "--out", tmp_path / "out"
    )
    assert (completed.exit_code, fix in completed.stderr) == (1, True)


@pytest.mark.startup
def test_processing_lanes_imports_no_unneeded_module(tmp_path):
    unneeded = {"numpy.ma", "pandas", "scipy", "xlsxwriter", "parsers.counts.table"}
    write_files(tmp_path / "run", simulate_cartridge())
    script = (
        "import sys; from assayproc.cli.main import cli\n"
        "cli(['process', '--no-report', *sys.argv[1:]], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "run", "--out", tmp_path / "out"]
    assert not unneeded & set(subprocess.check_output(command, text=True).split())
