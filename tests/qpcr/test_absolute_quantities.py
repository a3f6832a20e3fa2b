"""Quantities from standard curves, from the plate to the outbox."""

import pytest

import assayproc
from assayproc.qpcr.absolute_quantity import VENDOR_CONFLICT_NOTE, VENDOR_CURVE_NOTE
from tests.builders import run_command, write_files
from tests.qpcr.builders import format_plate_csv
from tests.workspace.lab import read_csv_rows

# Cq = 36 - 3.3 log10(quantity) exactly: 29.4 is 100, and 27.75 is 10^2.5.
STANDARDS = [(10, "T", [32.7, 32.7]), (100, "T", [29.4, 29.4]), (1000, "T", [26.1, 26.1])]
SAMPLES = [
    ("S1", "T", [27.75, 27.75]),
    ("high", "T", [22.8, 22.8]),
    ("low", "T", [34.35, 34.35]),
    ("none", "T", [None, None]),
    ("scattered", "T", [27, 31]),
]
PLATE = {"plate.csv": format_plate_csv([*STANDARDS, *SAMPLES])}


def process_plate(tmp_path, wells, assay="", **options):
    write_files(tmp_path, {"plate.csv": format_plate_csv(wells), "a.toml": f'name = "a"\n{assay}'})
    result = assayproc.process(tmp_path / "plate.csv", assay=tmp_path / "a.toml", **options)
    return result, {row.sample: row for row in result.quantity_rows if row.target == "T"}


def test_run_without_reference_gene_is_finished(tmp_path):
    inputs = write_files(tmp_path / "in", PLATE)
    completed = run_command("process", inputs, "--out", inputs / "out")
    assert completed.exit_code == 0, completed.stderr
    assert "outside the standards' range" in completed.stderr
    rows = read_csv_rows(inputs / "out/quantities.csv")
    assert list(rows[0])[:7] == ["sample", "target", "n", "quantity", "low", "high", "note"]
    assert [float(row["quantity"]) for row in rows[:3]] == pytest.approx([10**2.5, 1e4, 10**0.5])
    assert [row["range"] for row in rows] == ["within", "above", "below", "undetected", ""]
    assert rows[1]["note"] == "above the standards' range (10 to 1000)"
    assert [row["quantity"] for row in rows[3:]] == ["", ""]
    assert "Quantities from standard curves" in (inputs / "out/report.html").read_text("utf-8")
    again = assayproc.process_all(inputs)
    assert (len(again.results), again.rejected) == (1, [])
    assert any(error.file.endswith("quantities.csv") for error in again.passed_over)


def test_interval_equals_r(tmp_path):
    # m <- lm(y ~ x); u <- (cq - coef(m)[1]) / coef(m)[2]; the half-widths of t.test(u) and of
    # predict(m, data.frame(x = mean(u)), interval = "confidence") / slope, in quadrature.
    cqs = [[33.1, 33.3], [29.9, 29.7], [26.6, 26.5], [23.1, 23.3]]
    standards = [(10**power, "T", wells) for power, wells in enumerate(cqs, start=1)]
    _, rows = process_plate(
        tmp_path, [*standards, ("S1", "T", [28, 28.2, 28.3]), ("S2", "T", [28])]
    )
    assert (rows["S1"].quantity, rows["S1"].low, rows["S1"].high) == pytest.approx(
        (322.034062833, 245.612034667, 422.234756392), rel=1e-10
    )
    assert (rows["S2"].low, rows["S2"].high) == (None, None)


@pytest.mark.parametrize(
    ("extra_wells", "assay", "options", "expected"),
    [
        ([(10_000, "T", [26, 26])], "", {}, "curve is outside the QC limits"),
        ([("NTC", "T", [31])], "", {}, "NTC margin"),
        ([], "", {"exclude": "S1", "reason": "wrong tube"}, "failed QC"),
        ([], '[[controls]]\nsample = "PC"', {}, "required control PC"),
        (
            [("PC", "T", [29.4, 29.4])],
            '[[controls]]\nsample = "PC"\nranges = { T = { min = 8 } }',
            {},
            "control PC",
        ),
        (
            [("S1", "REF", [20, 20])],
            'housekeeping = ["REF"]\n[[controls]]\nsample = "PC"',
            {},
            "required control PC",
        ),
    ],
)
def test_fault_gives_no_quantity(tmp_path, extra_wells, assay, options, expected):
    result, rows = process_plate(tmp_path, [*STANDARDS, SAMPLES[0], *extra_wells], assay, **options)
    assert result.problem is None
    assert (rows["S1"].quantity, rows["S1"].low, rows["S1"].high) == (None, None, None)
    assert expected in rows["S1"].note


def test_control_within_its_log2_range_allows_quantities(tmp_path):
    assay = '[[controls]]\nsample = "PC"\nranges = { T = { min = 6, max = 7 } }'
    _, rows = process_plate(tmp_path, [*STANDARDS, SAMPLES[0], ("PC", "T", [29.4, 29.4])], assay)
    assert rows["S1"].quantity == pytest.approx(10**2.5)


def test_imputed_cq_gives_no_quantity(tmp_path):
    _, rows = process_plate(tmp_path, [*STANDARDS, *SAMPLES], "[qpcr]\nundetected_cq = 32")
    assert (rows["none"].n, rows["none"].quantity) == (0, None)


@pytest.mark.parametrize("options", [{"calibrator": "S1"}, {"signatures": "gentles2015-mpi"}])
def test_request_for_relative_results_still_needs_a_reference_gene(tmp_path, options):
    result, rows = process_plate(tmp_path, [*STANDARDS, SAMPLES[0]], **options)
    assert "reference gene" in str(result.problem)
    assert rows["S1"].quantity == pytest.approx(10**2.5)


def test_curve_applies_to_its_own_plate_only(tmp_path):
    write_files(tmp_path, {**PLATE, "other.csv": format_plate_csv([("S2", "T", [28, 28.1])])})
    rows = assayproc.process(tmp_path).quantities.set_index("sample")
    assert rows.loc["S2", "note"] == "no standard curve for it on other"
    assert rows["quantity"].isna()["S2"]


def process_vendor_export(tmp_path, stated_quantities, **options):
    """The standards' line is Cq = 36 - 3.3 log10(quantity), with a band of 10% at 100."""
    standards = [(10, 32.6), (10, 32.8), (100, 29.3), (100, 29.5), (1000, 26.0), (1000, 26.2)]
    rows = [f"Std,,{cq},{quantity}" for quantity, cq in standards]
    rows += [f"Unkn,S1,29.4,{quantity}" for quantity in stated_quantities]
    lines = [f"A{number},FAM,T,{row}\n" for number, row in enumerate(rows, start=1)]
    write_files(tmp_path, {"p.csv": "Well,Fluor,Target,Content,Sample,Cq,SQ\n" + "".join(lines)})
    result = assayproc.process(tmp_path / "p.csv", **options)
    return result.quantity_rows[0], " ".join(result.warnings)


@pytest.mark.parametrize(
    ("stated", "expected", "note"),
    [
        (["100.3", "100.3"], 100, ""),  # within the rounding of Cq
        (["1.0E+02", ""], 100, ""),
        (["104", "106"], 105, VENDOR_CURVE_NOTE),
        (["104", ""], None, VENDOR_CONFLICT_NOTE),
        (["1000", "1000"], None, VENDOR_CONFLICT_NOTE),  # as after a correction of the standards
    ],
)
def test_quantity_never_differs_from_the_exports(tmp_path, stated, expected, note):
    row, warnings = process_vendor_export(tmp_path, stated)
    assert (row.quantity, row.note) == (pytest.approx(expected), note)
    assert ("instrument's software" in warnings) == bool(note)


def test_frame_gives_the_fitted_quantity_with_a_warning(tmp_path):
    process_vendor_export(tmp_path, ["104", "106"])
    result = assayproc.process(assayproc.read(tmp_path / "p.csv"))
    assert result.quantity_rows[0].quantity == pytest.approx(100)
    assert "may differ from the export's" in " ".join(result.warnings)


def test_omitted_standard_gives_a_new_fit(tmp_path):
    row, _ = process_vendor_export(tmp_path, ["104", "106"], omit_wells="A3,A4", reason="bubbles")
    assert (row.quantity, row.note) == (pytest.approx(100), "")


def test_held_run_shows_no_quantity_until_its_release(lab, tmp_path):
    lab.commit_run("R", PLATE, require_approval=True)
    assert {row["quantity"] for row in lab.read_table("R", "quantities")} == {""}
    report = lab.root / lab.get_latest_revision("R").path / "report.html"
    assert ">316<" not in report.read_text("utf-8")
    assert "above the standards" not in report.read_text("utf-8")
    lab.run_command("release", "R", "--reason", "checked")
    report = lab.root / lab.get_latest_revision("R").path / "report.html"
    assert ">316<" in report.read_text("utf-8")
    rows = {r["sample"]: r for r in lab.read_outbox_json("R", 2)["results"] if r["test"] == "T"}
    assert (rows["S1"]["status"], rows["S1"]["unit"]) == ("final", "quantity")
    assert rows["S1"]["value"] == pytest.approx(10**2.5)
    for sample in ("high", "low", "none", "scattered"):
        assert (rows[sample]["status"], rows[sample]["value"]) == ("no result", None)
    assert "above the standards' range" in rows["high"]["note"]
    lab.run_command("verify", "--recompute")
    lab.run_command("export", "--out", tmp_path / "export")
    exported = read_csv_rows(tmp_path / "export/quantities.csv")[0]
    assert (exported["run"], float(exported["quantity"])) == ("R", pytest.approx(10**2.5))
