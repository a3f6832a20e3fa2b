"""Reports in a workspace: their links, and the banner that a later revision gives them."""

from urllib.parse import unquote
from zipfile import ZipFile

import lxml.html
import pytest

from assayproc.workspace.superseded import get_marker_path, update_markers
from tests.builders import run_command
from tests.report.browser import ParsedPage
from tests.workspace.lab import WorkspaceHarness, make_lanes


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda handle: None)
    workspace = WorkspaceHarness(tmp_path / "lab")
    workspace.configure("")
    with workspace.ledger:
        yield workspace


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_open_report_and_sample_page_show_banner_once_superseded(lab, tab):
    directory = (
        lab.root / lab.commit_run("Lauf-ä+1", make_lanes(names=["S 1&2", "S2"], count=2)).path
    )
    files = read_files(directory)
    page = tab.open_file(directory / "report.html", "#sample=S%201%262")
    assert page.locator("#subpage h1").text_content() == "S 1&2"
    assert page.locator("#superseded").count() == 0

    lab.run_command("reprocess", "Lauf-ä+1", "--exclude", "S2", "--reason", "Ann Lee's tube")
    page.evaluate("dispatchEvent(new Event('focus'))")
    banner = page.locator("#superseded")
    assert "Superseded" in banner.text_content()
    assert "Ann Lee" not in banner.text_content()
    page.emulate_media(media="print")
    assert banner.is_visible()
    links = [
        *page.locator("#workspace, .files a").evaluate_all(
            "(all) => all.map((a) => a.getAttribute('href'))"
        ),
        banner.locator("a").get_attribute("href"),
    ]
    targets = [(directory / unquote(link)).resolve() for link in links]
    assert {lab.root / "index.html", directory / "scores.csv"} < set(targets)
    assert targets[-1] == directory.parent / "r2" / "report.html"
    assert all(path.is_file() for path in targets)
    assert read_files(directory) == files


def test_stored_report_shows_banner_after_upgrade(fixtures, tmp_path, tab):
    root = tmp_path / "lab"
    with ZipFile(fixtures / "format-1.zip") as archive:
        archive.extractall(root)
    report = root / "results/htg-plate-1/r1/report.html"
    # The fixture omits plotly.js. This replacement has the one function that the report calls.
    script = lxml.html.parse(report).getroot().get_element_by_id("library").get("data-src")
    (root / "assets").mkdir(exist_ok=True)
    (report.parent / script).write_bytes(b"window.Plotly = { newPlot() {} }")
    completed = run_command("reprocess", root, "2026-03-10_LUNG-7", "--reason", "upgrade")
    assert completed.exit_code == 0, completed.stderr
    banner = tab.open_file(report).locator("#superseded")
    assert "Open revision 2 of htg-plate-1" in banner.text_content()


def test_absorbed_run_is_marked_and_verification_passes(lab):
    first, second = make_lanes(2).items()
    absorbed = lab.commit_run("A", dict([first]))
    lab.commit_run("B", dict([first, second]), absorbs=[absorbed])
    assert b"results/B/r2/report.html" in (lab.root / get_marker_path("A", 1)).read_bytes()
    assert not (lab.root / get_marker_path("B", 2)).exists()
    lab.run_command("verify")


def test_marker_that_cannot_be_written_is_retried(lab):
    lab.commit_run("A", make_lanes(1))
    marker = lab.root / get_marker_path("A", 1)
    marker.parent.write_bytes(b"a file where the directory should be")
    lab.run_command("reprocess", "A", "--reason", "again")
    marker.parent.unlink()
    update_markers(lab.ledger)
    assert marker.is_file()


def test_rejection_reason_stays_off_sample_pages(lab):
    lab.commit_run("A", make_lanes(2), require_approval=True)
    lab.run_command("reject", "A", "--reason", "swapped with Ann Lee")
    page = ParsedPage((lab.root / "results/A/r2/report.html").read_bytes())
    assert "swapped with Ann Lee" in page.text
    assert {row["hamaneh2022"] for row in page.get_table_rows("QC")} == {"Rejected"}
    assert "Repeat this sample" in page.get_sample_page("S1").text
    assert "Ann Lee" not in page.get_sample_page("S1").text


def test_workspace_page_names_failed_samples(lab):
    lab.commit_run("A", make_lanes(2, faults={2: "imaging"}))
    lab.run_command("reprocess", "A", "--exclude", "S1", "--reason", "wrong tube")
    rows = ParsedPage((lab.root / "index.html").read_bytes()).get_table_rows("Why it failed")
    assert [row["Sample"] for row in rows] == ["S1", "S2"]
    assert rows[0]["Why it failed"] == "Excluded by hand: wrong tube"


def test_report_links_to_csv_instead_of_parquet(lab):
    revision = lab.commit_run("A", make_lanes(1), formats=("parquet", "xlsx"))
    page = ParsedPage((lab.root / revision.path / "report.html").read_bytes())
    unlinked = revision.outputs.keys() - set(page.main.xpath("//div[@class='files']/a/@href"))
    assert {name for name in unlinked if not name.endswith(".parquet")} == {
        "report.html",
        "revision.json",
    }
    assert "qc.parquet" in unlinked
