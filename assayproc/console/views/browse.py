"""Search, the lists of runs and samples, and the page of each."""

from typing import Any

from flask import Blueprint, abort, render_template, request, url_for

from assayproc.console.charts import build_chart_plots
from assayproc.console.context import get_ledger, get_revision_or_404, get_state
from assayproc.console.search_index import PAGE_SIZE, get_run_state
from assayproc.console.views.history import list_run_history
from assayproc.watch.status import list_companion_entries
from assayproc.workspace.assets import ensure_shared_script
from assayproc.workspace.lims import build_lims_rows
from assayproc.workspace.stored_settings import load_stored_settings

blueprint = Blueprint("browse", __name__)
_MAX_QUERY_LENGTH = 200
_MAX_PAGE_NUMBER = 1_000_000
_MAX_MATCHING_RUNS = 5


@blueprint.get("/runs")
def list_runs() -> str:
    page_number = _get_page_number()
    rows = get_state().index.find_runs(
        get_ledger(), _get_query(), offset=(page_number - 1) * PAGE_SIZE, **_get_filters("state")
    )
    return render_template("runs.html", **_build_page_values(rows, page_number))


@blueprint.get("/samples")
def list_samples() -> str:
    index, ledger = get_state().index, get_ledger()
    query, page_number = _get_query(), _get_page_number()
    offset = (page_number - 1) * PAGE_SIZE
    rows = index.find_samples(ledger, query, offset=offset, **_get_filters("status"))
    runs = index.find_runs(ledger, query)[:_MAX_MATCHING_RUNS] if query and not offset else []
    return render_template("samples.html", runs=runs, **_build_page_values(rows, page_number))


@blueprint.get("/runs/<run>")
def show_run(run: str) -> str:
    ledger, revision = get_ledger(), get_revision_or_404(run)
    return render_template(
        "run.html",
        revision=revision,
        state=get_run_state(revision),
        overrides=load_stored_settings(ledger.root, revision.settings).overrides,
        indexed_samples=get_state().index.list_run_samples(ledger, revision.run),
        companions=[e for e in list_companion_entries(ledger) if e.run == revision.run],
        plots=build_chart_plots(ledger, revision) if revision.hold else [],
        plotly_script=ensure_shared_script(ledger.root),
        history=list_run_history(ledger, revision.run),
    )


@blueprint.get("/runs/<run>/sample")
def show_sample(run: str) -> str:
    ledger, revision, name = get_ledger(), get_revision_or_404(run), request.args.get("sample")
    sample = next((sample for sample in revision.samples if sample.name == name), None)
    index = get_state().index
    row = index.list_run_samples(ledger, revision.run).get(name or "")
    if sample is None or row is None:
        abort(404, f"The latest revision of {revision.run} has no sample named {name}.")
    return render_template(
        "sample.html",
        revision=revision,
        sample=sample,
        row=row,
        overrides=load_stored_settings(ledger.root, revision.settings).overrides,
        results=[
            result
            for result in build_lims_rows(ledger, revision)
            if result.sample == name and result.status not in ("withdrawn", "qc only")
        ],
        measurements=index.list_measurements(ledger, row["identity"]),
    )


@blueprint.get("/charts")
def show_charts() -> str:
    ledger = get_ledger()
    return render_template(
        "charts.html",
        plots=build_chart_plots(ledger),
        plotly_script=ensure_shared_script(ledger.root),
    )


def _get_query() -> str:
    return request.args.get("q", "").strip()[:_MAX_QUERY_LENGTH]


def _get_filters(state_key: str) -> dict[str, str]:
    return {key: request.args.get(key, "") for key in (state_key, "platform", "since", "until")}


def _get_page_number() -> int:
    return min(max(request.args.get("page", 1, type=int), 1), _MAX_PAGE_NUMBER)


def _build_page_values(rows: list[Any], page_number: int) -> dict[str, Any]:
    def build_page_url(number: int) -> str:
        keys = ("q", "state", "status", "platform", "since", "until")
        arguments: dict[str, Any] = {key: request.args.get(key) or None for key in keys}
        return url_for(str(request.endpoint), page=number, **arguments)

    return {
        "rows": rows[:PAGE_SIZE],
        "previous_url": build_page_url(page_number - 1) if page_number > 1 else "",
        "next_url": build_page_url(page_number + 1) if len(rows) > PAGE_SIZE else "",
    }
