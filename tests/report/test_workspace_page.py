from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from assayproc.report.plotly_script import read_plotly_script
from assayproc.report.workspace_model import (
    ChartPoint,
    ControlChart,
    FailedSampleRow,
    FileRow,
    InboxRow,
    Overview,
    RevisionRow,
    RunRow,
)
from assayproc.report.workspace_page import render_workspace_page
from tests.report.browser import MARKUP_NAMES, ParsedPage


def make_past_timestamp(**time):
    return (datetime.now(UTC) - timedelta(**time)).isoformat()


def make_run_row(name, revisions=1, **fields):
    revision_rows = tuple(
        RevisionRow(
            number=n,
            report=f"results/{name}/r{n}/report.html",
            time=make_past_timestamp(),
            reason=f"why {n}",
        )
        for n in range(1, revisions + 1)
    )
    return RunRow(run=name, platform="ncounter", revisions=revision_rows, samples=12, **fields)


def make_drifting_chart(count=30, **fields):
    values = [*np.random.default_rng(1).normal(10, 0.3, count - 2).clip(9.1, 10.9), 11.2, 11.7]
    broken = {count - 2: ("warn", ("1-2s",)), count - 1: ("reject", ("1-3s", "2-2s"))}
    points = tuple(
        ChartPoint(
            run=f"run {i}",
            date=f"2026-03-{i % 28 + 1:02}",
            value=float(value),
            lot="A" if i < count - 10 else "B",
            level=broken.get(i, ("ok", ()))[0],
            rules=broken.get(i, ("ok", ()))[1],
        )
        for i, value in enumerate(values)
    )
    fields = {"title": "Control, KRT5", "mean": 10.0, "sd": 0.5, "unit": "log2", **fields}
    return ControlChart(points=points, **fields)


def make_overview(**fields):
    defaults = {
        "name": "Lab",
        "written": make_past_timestamp(),
        "stale_after": 300,
        "inboxes": (
            InboxRow(
                name="nCounter", path="D:\\RCC", last_good_scan=make_past_timestamp(seconds=5)
            ),
            InboxRow(
                name="qPCR",
                last_good_scan=make_past_timestamp(hours=3),
                problem="the share is away",
            ),
        ),
        "waiting": (
            FileRow(
                file="cartridge 9", reason="11 of 12 lanes", since=make_past_timestamp(minutes=2)
            ),
        ),
        "rejected": (
            FileRow(file="cut.RCC", reason="ends early", since=make_past_timestamp(days=1)),
        ),
        "runs": (
            make_run_row("third", held="Control broke 1-3s", date="2026-03-03"),
            make_run_row(
                "second #2",
                2,
                failed_samples=(FailedSampleRow(name="S7"),),
                warned=2,
                calls={"sig": "6 LUAD, 4 LUSC"},
                released="kim: new lot verified",
            ),
            make_run_row("first"),
        ),
        "charts": (make_drifting_chart(),),
    }
    return Overview(**defaults | fields)


def test_alerts_precede_run_table():
    text = ParsedPage(render_workspace_page(make_overview(), script="x.js")).text
    assert "1 inbox folder cannot be read, 1 run with calls held, 1 file rejected" in text
    assert text.index("third is held") < text.index("The newest first")
    assert "11 of 12 lanes" in text
    assert "ends early" in text


def test_run_table_shows_holds_releases_and_revisions():
    page = ParsedPage(render_workspace_page(make_overview(), script="x.js"))
    assert [(row["QC"], row["Calls"]) for row in page.get_table_rows("QC")] == [
        ("All passed", "Held Control broke 1-3s"),
        ("1 failed S7 2 warned", "6 LUAD, 4 LUSC released kim: new lot verified"),
        ("All passed", "–"),
    ]
    assert [row["Revision"] for row in page.get_table_rows("Who")] == ["r2", "r1 superseded"]
    assert page.main.xpath("//tr[td[1]='third']//*[@class='pass']") == []
    assert "results/second%20%232/r2/report.html" in page.main.xpath("//a/@href")


def test_failed_samples_of_all_listed_runs_are_counted_and_linked():
    failed = FailedSampleRow(name="S 1&2", alias="P1", reasons="low input")
    runs = (
        *(make_run_row(f"new {n}") for n in range(6)),
        *(make_run_row(f"old{n}", failed_samples=(failed,)) for n in range(2)),
    )
    overview = Overview(name="Lab", written=make_past_timestamp(), runs=runs, older_runs=5)
    page = ParsedPage(render_workspace_page(overview))
    assert "2 failed samples in 2 runs P1. Only the 8 runs on this page are counted." in page.text
    assert [(row["Sample"], row["Run"]) for row in page.get_table_rows("Why it failed")] == [
        ("S 1&2 P1", "old0"),
        ("S 1&2 P1", "old1"),
    ]
    assert "results/old1/r1/report.html#sample=S%201%262" in page.main.xpath("//a/@href")


def test_empty_workspace_page_omits_plotly():
    content = render_workspace_page(Overview(name="Lab", written=make_past_timestamp()))
    assert "No runs yet" in ParsedPage(content).text
    assert len(content) < 50_000


def test_control_chart_shows_sd_lines_and_lot_change():
    page = ParsedPage(render_workspace_page(make_overview(), script="x.js"))
    shapes = page.figures["Control, KRT5"]["layout"]["shapes"]
    labelled = {s["label"]["text"]: s for s in shapes if "label" in s}
    assert labelled.pop("lot B")["x0"] == 20.5
    assert {label: shape["y0"] for label, shape in labelled.items()} == {
        "mean": 10, "+1 SD": 10.5, "-1 SD": 9.5,
        "+2 SD": 11, "-2 SD": 9, "+3 SD": 11.5, "-3 SD": 8.5
    }  # fmt: skip
    assert "Latest run rejected: 1-3s, 2-2s" in page.text


def test_chart_without_baseline_is_not_reported_in_control():
    chart = make_drifting_chart(mean=None, sd=None, baseline="baseline 7 of 20")
    page = ParsedPage(render_workspace_page(make_overview(charts=(chart,)), script="x.js"))
    assert "Baseline 7 of 20" in page.text
    assert "in control" not in page.text + str(page.figures)


def test_outlier_is_clipped_but_keeps_hover_value():
    page = ParsedPage(
        render_workspace_page(make_overview(charts=(make_drifting_chart(sd=0.1),)), script="x.js")
    )
    rejected = page.figures["Control, KRT5"]["data"][-1]
    assert rejected["y"] == [10.6]
    assert "11.7 (+17.00 SD)" in rejected["hovertext"][0]
    assert "beyond 6 SD are drawn at 6" in page.text


def test_long_chart_shows_latest_results():
    page = ParsedPage(
        render_workspace_page(make_overview(charts=(make_drifting_chart(500),)), script="x.js")
    )
    joined = page.figures["Control, KRT5"]["data"][0]["y"]
    assert (len(joined), joined[-1]) == (200, 11.7)
    assert "The last 200 of 500 results" in page.text


def test_page_uses_shared_script_and_escapes_names(tab):
    (tab.directory / "charts.js").write_bytes(read_plotly_script())
    overview = make_overview(
        runs=tuple(map(make_run_row, MARKUP_NAMES)),
        charts=(make_drifting_chart(unit=MARKUP_NAMES[1]),),
    )
    content = render_workspace_page(overview, script="charts.js")
    page = tab.open(content)
    assert len(content) < 60_000
    assert tab.count_marks() == {"Control, KRT5": 31}
    assert page.locator(".ytitle").text_content() == MARKUP_NAMES[1]
    assert page.locator("td a").all_text_contents() == MARKUP_NAMES
    assert page.locator("#age").text_content() == "Updated just now"
    assert page.locator("#stale").is_hidden()


@pytest.mark.parametrize(("stale_after", "warns"), [(300, True), (None, False)])
def test_page_shows_age_and_warns_when_stale(tab, stale_after, warns):
    old = make_overview(
        written=make_past_timestamp(hours=3, minutes=5), stale_after=stale_after, charts=()
    )
    page = tab.open(render_workspace_page(old))
    assert page.locator("#age").text_content() == "Updated 3 hours ago"
    assert page.locator("#stale").is_visible() == warns


def test_page_names_missing_shared_script(tab):
    page = tab.open(render_workspace_page(make_overview(), script="charts.js"))
    assert "need the file charts.js" in page.locator(".plot").text_content()
    assert ["ERR_FILE_NOT_FOUND" in error for error in tab.errors] == [True]
    tab.errors.clear()


def test_run_table_shows_reason_for_withheld_calls():
    runs = (make_run_row("first", calls={"sig": "12 without a call"}, withheld="no control"),)
    page = ParsedPage(
        render_workspace_page(Overview(name="Lab", written=make_past_timestamp(), runs=runs))
    )
    assert [row["Calls"] for row in page.get_table_rows("QC")] == ["No calls no control"]
    assert "1 recent run without calls" in page.text
