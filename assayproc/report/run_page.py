"""Assemble a run's report.html."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import replace

from msgspec import structs

from assayproc.pipeline.result import Result
from assayproc.report.page import (
    RESEARCH_USE,
    PageContent,
    ReportSection,
    WorkspaceLinks,
)
from assayproc.report.rendering import render_page
from assayproc.report.sample_layout import build_sample_layout
from assayproc.report.sample_page import build_sample_pages
from assayproc.report.sections import normalization as expression
from assayproc.report.sections.absolute_quantities import build_absolute_quantity_blocks
from assayproc.report.sections.curves import CurvePlots
from assayproc.report.sections.detection import DetectionTables
from assayproc.report.sections.fold_changes import build_fold_change_blocks
from assayproc.report.sections.gene_lookup import build_gene_lookup
from assayproc.report.sections.lots import build_bridge_blocks
from assayproc.report.sections.platforms import build_platform_sections
from assayproc.report.sections.provenance import build_provenance_blocks, list_run_facts
from assayproc.report.sections.scores import build_score_blocks
from assayproc.report.sections.summary import build_summary_blocks


def render_run_report(
    result: Result,
    *,
    script: str | None = None,
    workspace: WorkspaceLinks | None = None,
    provenance: Mapping[str, str] = {},
    files: Sequence[str] = (),
) -> bytes:
    """Render the report of `result`.

    `script` is the relative URL of a shared plotly.js; without it the library is embedded.
    `provenance` is listed verbatim. Its `hold` entry, if any, is the reason why the calls are
    held. `files` are the names of the result files beside the report.
    """
    sample_layout, hold = build_sample_layout(result), provenance.get("hold", "")
    if hold:  # so that no plot or hover text reveals a held call
        uncalled = (structs.replace(score, call="") for score in result.score_rows)
        result = replace(result, score_rows=tuple(uncalled))
    scores = defaultdict(list)
    for score in result.score_rows:
        scores[score.sample].append(score)
    detection = DetectionTables(result, result.log2, show_values=not hold) if result.log2 else None
    genes = [
        None if hold else build_gene_lookup(result, sample_layout),
        detection.build_run_table(sample_layout) if detection else None,
    ]
    normalization = [
        *expression.build_distribution_plots(result, sample_layout),
        expression.build_stability_plot(result),
        *expression.build_pca_plots(result, sample_layout),
        *expression.build_step_tables(result, sample_layout),
    ]
    curve_plots = CurvePlots(result)
    page_content = PageContent(
        kind="Run report",
        title=result.name,
        facts=list_run_facts(result, provenance),
        # Parquet is for programs, so a table's CSV is its only link.
        files=[name for name in files if name.replace(".parquet", ".csv") not in {*files} - {name}],
        sections=[
            ReportSection(
                "Summary",
                build_summary_blocks(result, sample_layout, scores, provenance),
                titled=False,
            ),
            ReportSection("Groups", build_fold_change_blocks(result)),
            ReportSection("Quantities", build_absolute_quantity_blocks(result.quantity_rows)),
            ReportSection(
                "Scores", build_score_blocks(result, sample_layout, hold), note=RESEARCH_USE
            ),
            *curve_plots.add_run_section(build_platform_sections(result, sample_layout)),
            ReportSection("Genes", genes),
            ReportSection("Normalization", normalization),
            ReportSection("Lots", build_bridge_blocks(result)),
            ReportSection("Provenance", build_provenance_blocks(result, provenance)),
        ],
    )
    subpages = build_sample_pages(result, sample_layout, scores, provenance, detection)
    return render_page(
        page_content,
        script=script,
        subpages=map(curve_plots.add_sample_section, subpages),
        workspace=workspace,
    )
