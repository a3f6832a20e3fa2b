"""Plots in Chromium. The `tab` fixture fails a test on any error or outgoing request.

Compiling plotly.js and drawing take nearly all of the time, so each platform's report is loaded
and drawn once. Tests that need no plot belong in test_tables.py.
"""

from assayproc.demo import htg
from assayproc.demo.qpcr import simulate_mpi_plate, simulate_patients
from assayproc.demo.specimens import Specimen
from assayproc.report.run_page import render_run_report
from tests.report.browser import MARKUP_NAMES
from tests.report.builders import process_files, process_two_lots


def assert_all_plots_are_drawn_for_printing(tab, expected_titles):
    element_counts = tab.count_marks()
    assert expected_titles <= element_counts.keys()
    assert [title for title, count in element_counts.items() if not count] == []


def scroll_to_plot(plot, selector=".point"):
    plot.evaluate("(plot) => plot.scrollIntoView({block: 'center'})")
    plot.locator(selector).first.wait_for(state="attached")


def test_ncounter_plots_are_drawn_on_scroll_and_have_no_upload_button(tab):
    page = tab.open(render_run_report(process_two_lots()))
    last = page.locator(".plot").last
    assert last.locator("svg").count() == 0
    scroll_to_plot(last)
    buttons = last.locator(".modebar-btn").evaluate_all("(all) => all.map((b) => b.dataset.title)")
    assert [title.split()[0] for title in buttons] == ["Zoom", "Pan", "Reset", "Download"]
    assert_all_plots_are_drawn_for_printing(
        tab, {"Positive controls", "Binding density", "hamaneh2022", "The bridge's quality"}
    )


def test_htg_plots_and_sample_page_escape_markup_in_names(tab):
    names = [*MARKUP_NAMES, "failed"]
    export = htg.simulate_export(list(map(Specimen, names)), faults={len(names): "low_input"})
    result = process_files({"plate.csv": export}, signatures=["hamaneh2022"])
    page = tab.open(render_run_report(result))
    assert page.locator("#section-1 td a").all_text_contents() == ["failed", *MARKUP_NAMES]
    plot = page.locator(".plot").first
    scroll_to_plot(plot)
    assert plot.locator(".xtick text").all_text_contents() == names
    hovered = plot.evaluate(
        """(plot) => plot.data[0].x.map((_, pointNumber) => {
            Plotly.Fx.unhover(plot);
            Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber}]);
            return plot.querySelector(".hovertext .line").textContent;
        })"""
    )
    assert hovered == MARKUP_NAMES
    page.locator("#section-1 td a").nth(3).dispatch_event("click")
    page.locator("#subpage .point").first.wait_for()
    assert page.locator("#subpage h1").text_content() == page.title() == MARKUP_NAMES[2]
    assert page.locator("#page").is_hidden()
    # The margin of each printed page shows this property.
    printed_title = "getComputedStyle(document.body).getPropertyValue('--page-title')"
    assert page.evaluate(printed_title).replace("\\", "") == f'"{MARKUP_NAMES[2]}"'
    page.click("#back")
    page.locator("#page").wait_for()
    assert_all_plots_are_drawn_for_printing(
        tab, {"Number of target reads, on the plate", "Principal components"}
    )


def test_qpcr_plots_have_well_hover_and_target_menu(tab):
    export = simulate_mpi_plate(simulate_patients(6), calibrator="P001", name="plate")
    page = tab.open(render_run_report(process_files({"plate.txt": export})))
    plate = page.locator(".plot").first
    scroll_to_plot(plate, ".textpoint")
    plate.locator(".textpoint").first.hover(force=True)
    assert "P001" in plate.locator(".hovertext").text_content()
    assert_all_plots_are_drawn_for_printing(
        tab, {"Plate: plate", "Replicate spread", "RQ", "After normalization"}
    )
    figure = page.locator("figure:has(.plot[aria-label=RQ])")
    values = "(plot) => plot.data[0].y"
    before = figure.locator(".plot").evaluate(values)
    figure.locator("select").select_option(index=1, force=True)
    assert figure.locator(".plot").evaluate(values) != before
