"""Amplification and melt curves in the report."""

import pytest

from assayproc.pipeline.process import process_runs
from assayproc.pipeline.settings import Settings
from assayproc.report.run_page import render_run_report
from assayproc.report.sections import curves
from parsers.qpcr.curves.loader import CurveLoader
from parsers.registry import read_paths
from tests.parsers.qpcr.eds.builders import make_eds, simulate_amplification, simulate_reactions
from tests.report.builders import process_files, render_and_parse

REACTIONS = [
    r._replace(melt_temperatures=(80.0,)) for r in simulate_reactions(("S1", "<b>2", "S3"))
]


def list_wells(figure):
    return [trace["meta"].split("\t")[1] for trace in figure["data"]]


def test_curves_are_drawn_by_target_and_on_each_sample_page():
    page = render_and_parse(process_files({"a.eds": make_eds(REACTIONS)}))
    actb, tp63 = page.choices["Amplification curves"]
    assert sorted(list_wells(tp63)) == ["A11", "A12", "A3", "A4", "A7", "A8"]
    trace = actb["data"][list_wells(actb).index("A1")]
    assert (trace["x0"], trace["dx"]) == (1, 1)
    assert trace["y"] == pytest.approx(simulate_amplification(REACTIONS[0].cq), abs=0.003)
    melt = page.get_sample_page("S3").figures["Melt curves"]
    assert list_wells(melt) == ["A9", "A10", "A11", "A12"]
    trace = melt["data"][0]
    assert trace["x0"] + trace["dx"] * trace["y"].index(max(trace["y"])) == 80


def test_well_limit_keeps_the_plates_with_findings(monkeypatch):
    monkeypatch.setattr(curves, "MAX_DRAWN_WELLS", 20)
    faulty = simulate_reactions(("T1", "T2", "T3"), shift=1)
    faulty[0] = faulty[0]._replace(cq=None)
    files = {"a.eds": make_eds(REACTIONS), "b.eds": make_eds(faulty, name="b")}
    page = render_and_parse(process_files(files))
    figures = page.choices["Amplification curves"]
    assert {trace["meta"][0] for figure in figures for trace in figure["data"]} == {"b"}
    assert "Curves of 1 of 2 plates" in page.text


def test_file_that_changed_after_reading_shows_no_curves(tmp_path):
    path = tmp_path / "a.eds"
    path.write_bytes(make_eds(REACTIONS))
    (result,) = process_runs(read_paths([path]).runs, Settings())
    path.write_bytes(make_eds(simulate_reactions(shift=3)))
    page = render_and_parse(result)
    assert "Amplification curves" not in page.figures
    assert "has changed since it was read" in page.text


@pytest.mark.parametrize(
    ("name", "well_name", "threshold"),
    [
        ("qpcr-native/stepone.eds", "A2", 1.04722),  # the thresholds are those that the files state
        ("qpcr-native/qs3.eds", "H4", 0.56571),
        ("qpcr-native/da2.eds", "A2", 0.13603),
    ],
)
def test_public_curve_crosses_its_threshold_at_the_cq(shared, name, well_name, threshold):
    (run,) = read_paths([shared / "corpus" / name]).runs
    loaded = CurveLoader().load_curves(run.plates[0], run.wells, "amplification")
    ((well, curve),) = (p for p in zip(run.wells, loaded, strict=True) if p[0].well == well_name)
    assert curve.y[int(well.cq) - 1] < threshold < curve.y[int(well.cq)]


@pytest.mark.parametrize(
    ("name", "kind", "curve_count"),
    [
        ("qpcr-native/lc96_excluded_standard.lc96p", "melt", 72),
        ("qpcr/rdml/stepone_v10.rdml", "amplification", 24),
        ("qpcr/ab-da2/qs7pro_rq_96.xlsx", "amplification", 72),
        ("qpcr-tables/stepone_biogroups_curves_melt.xls", "melt", 85),
    ],
)
def test_every_well_of_a_public_file_has_its_curve(shared, name, kind, curve_count):
    (run,) = read_paths([shared / "corpus" / name]).runs
    loaded = CurveLoader().load_curves(run.plates[0], run.wells, kind)
    assert sum(map(bool, loaded)) == len(run.wells) == curve_count


def test_clicking_a_well_marks_its_curves(tab):
    page = tab.open(render_run_report(process_files({"a.eds": make_eds(REACTIONS)})))
    plate = page.locator(".plot[aria-label^=Plate]")
    plate.evaluate("(plot) => plot.scrollIntoView({block: 'center'})")
    label = plate.locator(".textpoint", has_text=f"{REACTIONS[6].cq:.1f}").first
    box = label.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
    for title in ("Amplification curves", "Melt curves"):
        annotation = page.locator(f".plot[aria-label='{title}'] .annotation-text")
        assert annotation.text_content().startswith("A7 <b>2TP63")
