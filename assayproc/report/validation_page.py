"""Render the report of `validate`: each signature's statistics and plots."""

from collections.abc import Sequence
from copy import replace

from assayproc.report.page import (
    RESEARCH_USE,
    NoticeBlock,
    PageContent,
    PlotBlock,
    ReportBlock,
    ReportSection,
    TableBlock,
    build_notice,
    capitalize_sentence,
    format_distinct,
    format_interval,
    format_number,
    split_plot_choices,
)
from assayproc.report.rendering import render_page
from assayproc.report.sections.provenance import build_files_table
from assayproc.report.sections.scores import build_signature_facts
from assayproc.report.validation_plots import (
    build_calibration_plot,
    build_class_plot,
    build_forest_plot,
    build_grade_plot,
    build_kaplan_meier_plot,
    build_pair_plot,
    build_risk_plot,
    build_roc_plot,
)
from assayproc.validation.model import (
    SignatureValidation,
    Statistic,
    Validation,
)

_HEADLINE_MEASURES = ("accuracy", "AUC", "hazard ratio per SD", "C-index")
_MAX_OPEN_ROWS = 25
_ANALYSIS_TITLES = {
    "classes": "Against the known classes",
    "grade": "Against grade",
    "markers": "Marker genes of the discordant cases",
    "survival": "Survival",
    "treatment": "Treatment",
    "pairs": "Paired specimens",
    "comparison": "Against the other signatures",
}


def render_validation_page(validation: Validation) -> bytes:
    summary_blocks: list[ReportBlock | None] = [
        NoticeBlock(
            "", RESEARCH_USE, ["Figures are optimistic on samples that a model was trained on."]
        ),
        build_notice("warn", "About these data", validation.warnings),
    ]
    if len(validation.findings) > 1:
        summary_blocks += [
            _build_comparison_table(validation),
            build_roc_plot(validation.findings, "ROC curves of all signatures"),
        ]
    page_content = PageContent(
        kind="Validation",
        title=format_distinct(result.signature.name for result in validation.findings),
        facts=[("Samples", f"{len({score.sample for score in validation.scores}):,}")],
        sections=[
            ReportSection("Summary", summary_blocks, titled=False),
            *(
                ReportSection(result.signature.name, _build_signature_blocks(result))
                for result in validation.findings
            ),
            ReportSection(
                "Subgroups",
                [
                    block
                    for result in validation.findings
                    for block in _build_subgroup_blocks(result, validation.subgroups)
                ],
            ),
            ReportSection("Provenance", [build_files_table(validation.files)]),
        ],
    )
    return render_page(page_content)


def _build_signature_blocks(result: SignatureValidation) -> list[ReportBlock | None]:
    signature = result.signature
    tables = [
        _build_statistics_table(
            _ANALYSIS_TITLES.get(analysis, analysis),
            [s for s in result.statistics if s.analysis == analysis],
        )
        for analysis in dict.fromkeys(row.analysis for row in result.statistics)
    ]
    return [
        build_notice("", "Left out, or not done", result.notes),
        build_roc_plot([result], f"{signature.name}: ROC curve"),
        build_class_plot(signature, result.classes) if result.classes else None,
        *(build_kaplan_meier_plot(signature, plot) for plot in result.survival),
        *_build_risk_plots(result),
        build_grade_plot(signature, result.grades) if result.grades else None,
        build_pair_plot(signature, result.pairs) if result.pairs else None,
        *tables,
        _build_discordant_table(result) if result.discordant else None,
        build_signature_facts(signature),
    ]


def _build_risk_plots(result: SignatureValidation) -> list[PlotBlock]:
    return [
        build(result.signature, risks, title)
        for analysis, title in (("classes", "probability"), ("survival", "risk of death"))
        if (risks := [risk for risk in result.risks if risk.analysis == analysis])
        for build in (build_risk_plot, build_calibration_plot)
    ]


def _build_discordant_table(result: SignatureValidation) -> TableBlock:
    genes = list(result.discordant[0].markers)
    return TableBlock(
        title=f"Discordant cases ({len(result.discordant):,})",
        help="The score lies on the other side of the cut-off from the sheet's class."
        + (" Genes are in log2." if genes else ""),
        headings=["Sample", "Class", "Call", "Score", *genes],
        rows=[
            [
                *(case.score.sample, case.label, case.score.call_label),
                *map(format_number, (case.score.score, *case.markers.values())),
            ]
            for case in result.discordant
        ],
        numeric=range(3, 4 + len(genes)),
        collapsed=len(result.discordant) > _MAX_OPEN_ROWS,
    )


def _build_subgroup_blocks(
    whole: SignatureValidation, subgroups: Sequence[SignatureValidation]
) -> list[ReportBlock | None]:
    signature = whole.signature
    results = [result for result in subgroups if result.signature.name == signature.name]
    if not results:
        return []
    rows = [row for result in results for row in result.statistics]
    blocks: list[ReportBlock | None] = []
    for overall in whole.statistics:
        estimates = [
            r for r in (overall, *rows) if r.measure == overall.measure and r.value is not None
        ]
        if overall.measure in whole.forest_measures and len(estimates) > 1:
            title = f"{signature.name}: {overall.measure}"
            is_ratio = whole.forest_measures[overall.measure]
            blocks.append(build_forest_plot(title, estimates, is_ratio=is_ratio))
    curves = {
        plot.title: build_kaplan_meier_plot(signature, plot)
        for result in results
        for plot in result.survival
    }
    if curves:
        first_plot = next(iter(curves.values()))
        choices = {name: plot.figure for name, plot in curves.items() if plot.figure}
        title = f"{signature.name}: survival"
        blocks += split_plot_choices(
            replace(first_plot, title=title, figure=None, flag=None, choices=choices)
        )
    table = _build_statistics_table(f"{signature.name}: all figures by subgroup", rows)
    notes = [[result.subgroup, note] for result in results for note in result.notes]
    return [
        *blocks,
        replace(
            table,
            headings=["Subgroup", *table.headings],
            rows=[[row.subgroup, *cells] for row, cells in zip(rows, table.rows, strict=True)],
            numeric=[index + 1 for index in table.numeric],
            collapsed=len(rows) > _MAX_OPEN_ROWS,
        ),
        TableBlock(
            title=f"{signature.name}: left out, or not done, by subgroup",
            headings=["Subgroup", "Note"],
            rows=notes,
            collapsed=True,
        ),
    ]


def _build_comparison_table(validation: Validation) -> TableBlock:
    rows = [
        [
            row.signature,
            capitalize_sentence(row.measure),
            format_number(row.value),
            format_interval(row.low, row.high),
        ]
        for measure in _HEADLINE_MEASURES
        for row in validation.statistics
        if row.measure == measure and row.analysis in ("classes", "survival") and not row.subgroup
    ]
    headings = ["Signature", "Figure", "Value", "95% interval"]
    return TableBlock(headings=headings, rows=rows, numeric=[2, 3], wide=False)


def _build_statistics_table(title: str, rows: Sequence[Statistic]) -> TableBlock:
    return TableBlock(
        title=title,
        headings=["Measure", "Value", "95% interval", "p", "n", "Detail"],
        rows=[
            [
                capitalize_sentence(row.measure),
                format_number(row.value),
                format_interval(row.low, row.high),
                format_number(row.p, 2),
                f"{row.n:,}",
                row.detail,
            ]
            for row in rows
        ],
        numeric=range(1, 5),
    )
