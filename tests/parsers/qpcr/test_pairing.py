"""An `.eds` and its export as one run, in `read` and `process`."""

import csv
from datetime import timedelta

import pytest

from parsers.core.source import Source
from parsers.registry import read_sources
from tests.parsers.qpcr.eds.builders import END_TIME, make_eds, make_export, simulate_reactions
from tests.signatures.builders import parse_csv, run_cli

REACTIONS, SHIFTED = simulate_reactions(), simulate_reactions(shift=0.4)


def read_pair(native, export):
    return read_sources([Source("plate7.eds", native), Source("plate7.txt", export.encode())]).runs


def add_temperatures(reactions, start):
    return [r._replace(melt_temperatures=(start + r.index / 100,)) for r in reactions]


def test_equal_cqs_prove_one_run_whatever_the_recorded_names():
    (run,) = read_pair(make_eds(REACTIONS), make_export(REACTIONS, name="other", end_time=None))
    assert (run.files[0].name, run.plates[0].paired.difference) == ("plate7.eds", "")


@pytest.mark.parametrize(
    ("reactions", "difference"),
    [
        (SHIFTED, "the Cq differs in 12 wells, by up to 0.40 cycles"),
        ([REACTIONS[0]._replace(cq=None), *REACTIONS[1:]], "the Cq differs in 1 well"),
        (REACTIONS[2:], "only one file has a result for A1 and A2"),
        (
            [REACTIONS[0]._replace(sample="S9"), *REACTIONS[1:]],
            "the sample, task or standard quantity differs in A1",
        ),
    ],
)
def test_differences_within_one_run_are_described(reactions, difference):
    (run,) = read_pair(make_eds(REACTIONS), make_export(reactions))
    assert run.plates[0].paired.difference.replace("A1, A2", "A1 and A2") == difference


@pytest.mark.parametrize(
    "options",
    [
        {"end_time": END_TIME + timedelta(days=1)},
        {"end_time": END_TIME + timedelta(hours=2, seconds=1)},
        {"end_time": None},
        {"name": "plate7_repeat"},
    ],
)
def test_same_file_name_and_layout_do_not_prove_one_run(options):
    assert len(read_pair(make_eds(REACTIONS), make_export(SHIFTED, **options))) == 2


@pytest.mark.parametrize(("start", "run_count"), [(80.0, 1), (80.2, 2)])
def test_melt_temperatures_decide_without_end_times(start, run_count):
    native = make_eds(add_temperatures(REACTIONS, 80.0), end_time=None)
    export = make_export(add_temperatures(SHIFTED, start), end_time=None)
    assert len(read_pair(native, export)) == run_count


@pytest.mark.parametrize(("chosen", "cq"), [("plate7.eds", 18.11231), ("results.txt", 18.512)])
def test_process_requires_a_chosen_file_and_accepts_either_name_in_the_sheet(tmp_path, chosen, cq):
    (directory := tmp_path / "in").mkdir()
    (directory / "plate7.eds").write_bytes(make_eds(REACTIONS))
    (directory / "results.txt").write_text(make_export(SHIFTED))
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("file,sample,name\nplate7.eds,S1,P1\nresults.txt,S2,P2\nother.eds,S3,P3\n")
    command = ["process", directory, "--samples", sheet, "--housekeeping", "ACTB", "--no-report"]
    asked = run_cli(*command, "--out", tmp_path / "asked")
    assert asked.exit_code == 1
    assert f'--use-file "{chosen}"' in " ".join(asked.stderr.split())
    assert not (tmp_path / "asked/qc.csv").exists()

    assert run_cli(*command, "--use-file", chosen, "--out", tmp_path / "out").exit_code == 0
    raw, verdicts = (
        parse_csv((tmp_path / f"out/{n}.csv").read_text("utf-8")) for n in ("raw", "qc")
    )
    assert (len(raw), float(raw[0]["cq"])) == (12, cq)
    assert [row["name"] for row in verdicts] == ["P1", "P2", ""]


def list_expected_rows(shared):
    with (shared / "corpus/qpcr-native/EXPECTED.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def assert_expected_cqs(raw_rows, expected):
    cqs = [float(row["cq"]) for row in raw_rows if row["cq"]]
    assert cqs
    if expected["n_numeric_cq"]:
        assert len(cqs) == int(expected["n_numeric_cq"]), expected["file"]
        assert sum(cqs) == pytest.approx(float(expected["sum_cq"]), abs=1e-3)


def test_read_and_process_give_every_expected_public_result(shared, tmp_path):
    for expected in list_expected_rows(shared):
        path, out = shared / "corpus/qpcr-native" / expected["file"], tmp_path / expected["file"]
        read, processed = (
            run_cli("read", path),
            run_cli("process", path, "--no-report", "--out", out),
        )
        if expected["n_numeric_cq"] == "0":
            message = "analyse and save it" if "refused" in expected["expected"] else "not finished"
            for result in (read, processed):
                assert (result.exit_code, message in " ".join(result.stderr.split())) == (1, True)
        else:
            assert_expected_cqs(parse_csv(read.stdout), expected)
            assert_expected_cqs(parse_csv((out / "raw.csv").read_text("utf-8")), expected)
