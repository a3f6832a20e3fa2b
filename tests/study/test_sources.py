"""Every kind of INPUT gives the same comparison."""

import pandas as pd
import pytest

import assayproc
from assayproc.demo import htg, qpcr
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.demo.specimens import simulate_specimens
from parsers.companions import AssayprocResultFile
from parsers.registry import read_paths
from tests.builders import run_command, write_files
from tests.study.builders import read_output, run_study

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OPTIONS = {"group": "histology", "baseline": "LUAD"}


@pytest.fixture
def study(tmp_path):
    """Two cartridges, in the directories 0 and 1, with one failed lane; and their sheet."""
    rows = []
    for index in (0, 1):
        specimens = simulate_specimens(6, first=1 + 6 * index)
        faults = {2: "low_input"} if index else {}
        files = simulate_cartridge(specimens, cartridge_id=f"C{index}", faults=faults)
        write_files(tmp_path / "runs" / str(index), files)
        rows += zip(files, (specimen.histology for specimen in specimens), strict=True)
    return pd.DataFrame(rows, columns=["file", "histology"])


def assert_same_tables(actual, expected):
    pd.testing.assert_frame_equal(actual["comparison"], expected["comparison"])
    # A QC reason may quote a factor that is relative to the lanes processed together.
    reasons = [tables["excluded"].map(lambda text: text[:60]) for tables in (actual, expected)]
    pd.testing.assert_frame_equal(*reasons)


@pytest.mark.parametrize("file_format", ["csv", "parquet", "xlsx"])
def test_result_directories_equal_instrument_files(tmp_path, study, file_format):
    expected = assayproc.compare(tmp_path / "runs", samples=study, **OPTIONS)
    assert list(expected["excluded"].query("kind == 'sample'")["name"]) == ["20260105_C1_S008_02"]
    directories = [tmp_path / "results" / index for index in "01"]
    for directory in directories:
        result = assayproc.process(tmp_path / "runs" / directory.name)
        assayproc.write(result, directory, formats=[file_format], report=False)
    assert_same_tables(assayproc.compare(directories, samples=study, **OPTIONS), expected)
    assert_same_tables(assayproc.compare(tmp_path / "results", samples=study, **OPTIONS), expected)


def test_result_and_workspace_export_equal_instrument_files(tmp_path, study):
    expected = assayproc.compare(tmp_path / "runs", samples=study, **OPTIONS)
    result = assayproc.process(tmp_path / "runs")
    assert_same_tables(assayproc.compare(result, samples=study, **OPTIONS), expected)
    assayproc.init_workspace(tmp_path / "lab", [tmp_path / "runs"])
    assert run_command("watch", tmp_path / "lab", "--once").exit_code == 0
    assert run_command("export", tmp_path / "lab", "--out", tmp_path / "export").exit_code == 0
    assert_same_tables(assayproc.compare(tmp_path / "export", samples=study, **OPTIONS), expected)


def test_cartridges_of_the_files_are_checked_for_confounding(tmp_path, study):
    study["histology"] = ["LUAD"] * 6 + ["LUSC"] * 6
    with pytest.warns(UserWarning, match="completely confounded with `cartridge`"):
        assayproc.compare(tmp_path / "runs", samples=study, **OPTIONS)


@pytest.mark.parametrize(
    ("second_run", "settings", "message"),
    [
        ("0", {}, "both have a sample named"),
        ("1", {"housekeeping": "ACTB,TBP"}, r"normalized differently \(housekeeping"),
    ],
)
def test_results_that_cannot_be_joined_are_refused(tmp_path, study, second_run, settings, message):
    runs = tmp_path / "runs"
    assayproc.write(assayproc.process(runs / "0"), tmp_path / "a", report=False)
    assayproc.write(assayproc.process(runs / second_run, **settings), tmp_path / "b", report=False)
    with pytest.raises(assayproc.InputError, match=message):
        assayproc.compare([tmp_path / "a", tmp_path / "b"], samples=study, **OPTIONS)


def test_damaged_file_stops_the_study(tmp_path, study):
    lane = min((tmp_path / "runs/0").iterdir())
    lane.write_bytes(lane.read_bytes()[:700])
    with pytest.raises(assayproc.InputError, match=lane.name):
        assayproc.compare(tmp_path / "runs", samples=study, **OPTIONS)


def test_own_output_is_recognized_and_never_overwritten(tmp_path, study):
    out = tmp_path / "runs/study"
    settings = {"samples": study, "out": out, "formats": ["csv", "parquet", "xlsx"], **OPTIONS}
    assayproc.compare(tmp_path / "runs", **settings)
    read_result = read_paths([out])
    assert [type(error) for error in read_result.passed_over] == [AssayprocResultFile] * 7
    with pytest.raises(assayproc.InputError, match="never overwritten"):
        assayproc.compare(tmp_path / "runs", **settings)


def test_htg_export_is_compared(tmp_path):
    specimens = simulate_specimens(8)
    write_files(tmp_path, {"plate.csv": htg.simulate_export(specimens)})
    names = assayproc.read(tmp_path / "plate.csv").index
    sheet = pd.DataFrame({"histology": [specimen.histology for specimen in specimens]}, names)
    table = assayproc.compare(tmp_path / "plate.csv", samples=sheet, **OPTIONS)["comparison"]
    assert table.set_index("gene").loc["KRT5", "low"] > 1


def test_qpcr_target_without_cq_in_one_group_is_a_bound(tmp_path):
    samples = [qpcr.QpcrSample(f"P{i}", undetected=["KRT6A"] * (i % 2)) for i in range(6)]
    write_files(tmp_path, {"plate.txt": qpcr.simulate_mpi_plate(samples)})
    sheet = {"sample": [sample.name for sample in samples], "arm": ["a", "b"] * 3}
    options = (
        "--group",
        "arm",
        "--baseline",
        "a",
        "--housekeeping",
        ",".join(qpcr.REFERENCE_GENES),
    )
    assert run_study(tmp_path, "compare", [tmp_path / "plate.txt"], sheet, *options).exit_code == 0
    row = read_output(tmp_path, "comparison").iloc[0]
    assert (row["gene"], row["bound"], row["n"], row["n_detected"]) == ("KRT6A", "at most", 3, 0)


@pytest.fixture
def plates(tmp_path):
    """Two plates that both have P0 to P2, with their results, and their sheet. One P2 fails QC."""
    rows = []
    for index in (1, 2):
        samples = [qpcr.QpcrSample(f"P{i}", cq_delay=30 * (i * index == 4)) for i in range(3)]
        samples.append(qpcr.QpcrSample(f"Q{index}"))
        plate = qpcr.simulate_mpi_plate(samples, name=f"Plate {index}")
        write_files(tmp_path / "runs", {f"plate{index}.txt": plate})
        rows += [(s.name, f"plate{index}.txt", "ab"[i % 2]) for i, s in enumerate(samples)]
    result = assayproc.process(tmp_path / "runs", housekeeping=qpcr.REFERENCE_GENES)
    assayproc.write(result, tmp_path / "results", report=False)
    return pd.DataFrame(rows, columns=["sample", "file", "arm"])


@pytest.mark.parametrize("column", ["file", "run"])
def test_sheet_of_several_plates_fits_their_result_directory(tmp_path, plates, column):
    options = {"samples": plates.rename(columns={"file": column}), "group": "arm", "baseline": "a"}
    expected = assayproc.compare(tmp_path / "runs", housekeeping=qpcr.REFERENCE_GENES, **options)
    actual = assayproc.compare(tmp_path / "results", **options)
    assert actual["comparison"][["n", "n_baseline"]].max().tolist() == [4, 3]
    pd.testing.assert_frame_equal(actual["comparison"], expected["comparison"])


def test_row_of_a_whole_plate_applies_to_its_result_directory(tmp_path, plates):
    sheet = pd.DataFrame({"file": ["plate1.txt", "plate2.txt"], "arm": ["a", "b"]})
    table = assayproc.compare(tmp_path / "results", samples=sheet, group="arm", baseline="a")
    assert table["comparison"][["n", "n_baseline"]].max().tolist() == [3, 4]


def test_shared_name_without_its_plate_matches_no_sample(tmp_path, plates):
    sheet = plates.assign(file=plates["file"].mask(plates["sample"] == "P2"))[:-2]
    with pytest.warns(UserWarning, match="which plate or run .* not used: P2"):
        tables = assayproc.compare(tmp_path / "results", samples=sheet, group="arm", baseline="a")
    assert (
        tables["excluded"].set_index("name").loc["P2 (plate1)", "reason"] == "no row in the sheet"
    )
    assert tables["comparison"]["n_baseline"].max() == 2
