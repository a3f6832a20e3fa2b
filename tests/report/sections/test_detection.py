import assayproc
from assayproc.report.page import StyledText
from assayproc.report.run_page import render_run_report
from assayproc.report.sample_layout import build_sample_layout
from assayproc.report.sections.detection import DetectionTables
from tests.builders import write_files
from tests.normalize.test_scaled_floor import TABLE
from tests.report.browser import ParsedPage


def process_table(directory):
    return assayproc.process(write_files(directory, {"counts.csv": TABLE}) / "counts.csv")


def test_undetected_values_are_marked_for_the_run_and_for_each_sample(tmp_path):
    result = process_table(tmp_path)
    tables = DetectionTables(result, result.log2, show_values=True)
    table = tables.build_run_table(build_sample_layout(result))
    cells = dict(
        zip(table.headings, table.rows[build_sample_layout(result).index["low"]], strict=True)
    )
    assert cells["Detected"].split() == ["3", "of", "4"]
    assert cells["KRT5"] == "8.97"  # log2 of 500
    assert cells["KRT7"] == StyledText("not detected", "muted", below="3.32")  # log2 of 10
    assert [row[0] for row in tables.build_sample_table("low").rows] == ["KRT7"]
    assert b"not detected" in render_run_report(result)


def test_a_held_runs_page_has_no_gene_values(tmp_path):
    page = render_run_report(process_table(tmp_path), provenance={"hold": "approval is required"})
    assert b"Detected genes" in page
    assert "not detected" not in ParsedPage(page).text
    assert b"Look up genes" not in page
