"""The workspace's control charts, as the reports draw them."""

from copy import replace

from assayproc.report.control_chart import build_levey_jennings_plot
from assayproc.report.page import PlotBlock
from assayproc.report.workspace_model import ControlChart
from assayproc.workspace.index_page import query_control_charts
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import Revision


def build_chart_plots(ledger: Ledger, revision: Revision | None = None) -> list[PlotBlock]:
    """Return every chart, or those of `revision`'s controls and violations with its run marked."""
    titles = {
        point.series.title
        for point in (revision.points if revision else ())
        if point.series.control or point.broken
    }
    if revision and not titles:
        return []
    plots = []
    for chart in query_control_charts(ledger):
        plot = build_levey_jennings_plot(chart)
        if not isinstance(plot, PlotBlock):
            continue
        if revision is None:
            plots.append(plot)
        elif chart.title in titles and any(point.run == revision.run for point in chart.points):
            plots.append(_mark_run(plot, chart, revision.run))
    return plots


def _mark_run(plot: PlotBlock, chart: ControlChart, run: str) -> PlotBlock:
    """Shade the points of `run`, and drop the flag, which is about the latest run."""
    assert plot.figure
    bands = [
        {
            "type": "rect",
            "yref": "paper",
            "x0": position - 0.4,
            "x1": position + 0.4,
            "y0": 0,
            "y1": 1,
            "fillcolor": "rgba(31, 95, 145, 0.14)",
            "line": {"width": 0},
            "label": {"text": "this run", "textposition": "bottom center", "font": {"size": 11}},
        }
        for position, point in enumerate(chart.points, 1)
        if point.run == run
    ]
    layout = plot.figure["layout"]
    layout = {**layout, "shapes": [*layout.get("shapes", ()), *bands]}
    return replace(plot, figure={**plot.figure, "layout": layout}, flag=None)
