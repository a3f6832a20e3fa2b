"""Marks on qPCR results whose replicates disagree, and the method named beside the results."""

import pytest

from tests.report.builders import process_files, render_and_parse

# By sample: the Cq of the target G and of the reference gene R, in two wells each.
CQ_VALUES = {
    "base": ((25.0, 25.1), (20.0, 20.1)),
    "good": ((24.0, 24.1), (20.0, 20.1)),
    "target": ((24.0, 25.5), (20.0, 20.1)),
    "reference": ((24.0, 24.1), (20.0, 21.0)),
}


def render_plate(calibrator):
    lines = ["Well,Sample,Target,Cq"]
    for row, (sample, (target, reference)) in zip("ABCD", CQ_VALUES.items(), strict=True):
        for column, (gene, cq) in enumerate(zip("GGRR", target + reference, strict=True), 1):
            lines.append(f"{row}{column},{sample},{gene},{cq}")
    files = {"plate.csv": "\n".join(lines).encode()}
    return render_and_parse(process_files(files, housekeeping=("R",), calibrator=calibrator))


@pytest.fixture(scope="module")
def page():
    return render_plate("base")


def get_notes(page):
    return {row["Sample"]: row["Note"] for row in page.get_table_rows("RQ") if row["Target"] == "G"}


def test_rq_is_marked_with_its_wells(page):
    assert get_notes(page) == {
        "base": "",
        "good": "",
        "target": "replicates disagree: C1 24.00, C2 25.50",
        "reference": "replicates of the reference gene R disagree",
    }
    # 2^-((24.75 - 20.05) - (25.05 - 20.05)), and the SD of 24 and 25.5.
    assert page.get_sample_page("target").main.xpath(
        ".//tr[td='G']//span[@class='warn']/text()"
    ) == [
        "1.06",
        "1.23",
    ]
    assert page.main.xpath("//details//th[.='RQ']") == []


def test_rq_plot_marks_poor_replicates(page):
    figure = page.figures["RQ: G"]
    (trace,) = (trace for trace in figure["data"] if trace["name"] == "poor replicates")
    names = figure["layout"]["xaxis"]["ticktext"]
    assert {names[int(x) - 1] for x in trace["x"]} == {"target", "reference"}


def test_calibrators_poor_replicates_mark_other_samples():
    assert get_notes(render_plate("target"))["good"] == "the calibrator's replicates of G disagree"


def test_dct_is_marked_and_rq_columns_are_omitted_without_calibrator():
    page = render_plate("").get_sample_page("reference")
    assert list(page.get_table_rows("ΔCt")[0]) == ["Target", "Wells", "Cq", "SD", "ΔCt", "Note"]
    assert page.main.xpath(".//tr[td='G']//span[@class='warn']/text()") == ["3.55"]


def test_warning_names_wells(page):
    reasons = {row["Sample"]: row["Why"] for row in page.get_table_rows("Why")}
    assert "(wells: G C1 C2)" in reasons["target"]


def test_sample_page_names_calibrator_and_confidence(page):
    expected = "Calibrator: base. The interval is RQ's 95% confidence interval."
    assert f"ΔCt is relative to R. {expected}" in page.get_sample_page("good").text


def test_sample_page_distinguishes_highest_and_lowest_cq(page):
    values = {
        row["Check"]: row["Value"]
        for row in page.get_sample_page("good").get_table_rows("Should be")
    }
    assert (values["Cq, lowest"], values["Cq, highest"]) == ("20", "24.05")  # a well; a mean
