"""Render the report of `train`: cross-validated performance, and the papers' figures."""

import numpy as np

from assayproc.report import figures as draw
from assayproc.report.expression_figures import build_heatmap_figure, build_volcano_figure
from assayproc.report.page import (
    RESEARCH_USE,
    KeyValueBlock,
    NoticeBlock,
    PageContent,
    PlotBlock,
    ReportSection,
    TableBlock,
    capitalize_sentence,
    format_number,
)
from assayproc.report.rendering import render_page
from assayproc.report.sections.scores import build_signature_facts
from assayproc.report.validation_plots import build_kaplan_meier_plot, make_roc_figure
from assayproc.signatures.model import Correlation
from assayproc.stats.classification import compute_roc_curve
from assayproc.stats.row_statistics import correlate_rows
from assayproc.stats.survival import estimate_kaplan_meier
from assayproc.training.cross_validation import average_by_patient
from assayproc.training.gene_effects import estimate_gene_effects
from assayproc.training.t_test import compute_class_means
from assayproc.training.train import TrainingResult
from assayproc.validation.model import SurvivalPlot

MAX_HEATMAP_GENES = 60
MAX_HEATMAP_SAMPLES = 1000


def render_training_page(result: TrainingResult, signature_sha256: str) -> bytes:
    """Render the report of `result`. `signature_sha256` identifies its signature file."""
    signature = result.signature
    settings = [(key, str(value)) for key, value in signature.training.items()]
    caveat = "This model was trained on your data. It is not the paper's model."
    sections = [
        ReportSection(
            "Summary",
            [
                NoticeBlock("", RESEARCH_USE, [caveat]),
                NoticeBlock("warn", "Notes", signature.notes) if signature.notes else None,
                _build_performance_table(result),
                _build_held_out_plot(result),
            ],
            titled=False,
        ),
        ReportSection("Gene selection", [_build_volcano_plot(result), _build_size_plot(result)]),
        ReportSection(
            "Training samples",
            [_build_heatmap(result), _build_centroid_plot(result)],
            note="The genes were chosen on these samples, so the separation is optimistic.",
        ),
        ReportSection(
            "Provenance",
            [
                build_signature_facts(signature),
                KeyValueBlock(
                    title="Training",
                    pairs=[*settings, ("SHA-256 of the signature file", signature_sha256)],
                ),
            ],
        ),
    ]
    facts = [
        ("Method", str(signature.training["method"])),
        ("Patients", f"{signature.training['patients']:,}"),
        ("Genes", f"{len(signature.genes):,}"),
    ]
    return render_page(
        PageContent(kind="Training", title=signature.name, facts=facts, sections=sections)
    )


def _build_performance_table(result: TrainingResult) -> TableBlock:
    performance = result.signature.performance
    return TableBlock(
        title=f"Performance, by {performance[0].method}",
        headings=["Measure", "Value", "95% interval", "n"],
        rows=[
            [
                capitalize_sentence(row.measure),
                format_number(row.value),
                " to ".join(map(format_number, row.interval or ())) or "–",
                f"{row.n:,}",
            ]
            for row in performance
        ],
        numeric=[1, 2, 3],
        wide=False,
    )


def _build_held_out_plot(result: TrainingResult) -> PlotBlock:
    """Return the ROC curve or the Kaplan-Meier curves of the cross-validation."""
    dataset, signature = result.training_input.dataset, result.signature
    if result.training_input.classes:
        curve = compute_roc_curve(*average_by_patient(dataset, result.margins))
        return PlotBlock(
            title="ROC curve in cross-validation",
            help="Each patient is scored by a model that was trained without them.",
            figure=make_roc_figure([draw.make_line_trace(*curve, **draw.get_group_line_style(0))]),
            height=380,
        )
    assert signature.calls
    groups = zip(signature.calls.names, (result.margins > 0, result.margins <= 0), strict=True)
    plot = SurvivalPlot(
        title="risk groups in cross-validation",
        time=str(signature.training["time"]),
        curves={
            name: estimate_kaplan_meier(dataset.months[members], dataset.outcome[members])
            for name, members in groups
            if members.any()
        },
        log_rank_p=None,
    )
    return build_kaplan_meier_plot(signature, plot)


def _build_volcano_plot(result: TrainingResult) -> PlotBlock | None:
    dataset, classes = result.training_input.dataset, result.training_input.classes
    if not dataset.genes:
        return None
    effects, p_values = estimate_gene_effects(dataset, has_classes=bool(classes))
    is_selected = np.isin(dataset.genes, result.signature.genes)
    x_title = "log2 fold change" if classes else "log2 hazard ratio per SD"
    return PlotBlock(
        title="Volcano plot",
        help=f"Each gene by Student's t-test. Genes on the right are higher in {classes.positive}."
        if classes
        else "Each gene in a Cox model of its own, unadjusted. Genes on the right are adverse.",
        figure=build_volcano_figure(
            dataset.genes, effects, p_values, is_selected, "in the signature", x_title
        ),
        height=380,
    )


def _build_size_plot(result: TrainingResult) -> PlotBlock | None:
    if not (curve := result.fitted.size_curve):
        return None
    hovers = [
        draw.format_hover(f"{size} genes", format_number(value))
        for size, value in zip(curve.sizes, curve.values, strict=True)
    ]
    trace = draw.make_marker_trace(curve.sizes, curve.values, hovers, size=6)
    title = "Number of genes"
    return PlotBlock(
        title="Performance by number of genes",
        help="The dashed line is the chosen number. This curve made that choice, so its peak is "
        "optimistic: quote the summary's figures.",
        figure=draw.make_figure(
            [draw.make_line_trace(curve.sizes, curve.values, color=draw.BLUE), trace],
            draw.make_log_axis(title, curve.sizes)
            if max(curve.sizes) > 20 * min(curve.sizes)
            else draw.make_axis(title, dtick=max(draw.round_up_step(max(curve.sizes) / 8), 1)),
            draw.make_axis(curve.measure),
            [draw.make_reference_line(curve.chosen_size, axis="x")],
        ),
        height=380,
    )


def _list_groups(result: TrainingResult) -> list[str]:
    classes = result.training_input.classes
    names = (classes.positive, classes.negative) if classes else ("died", "censored")
    return list(np.where(result.training_input.dataset.outcome, *names).tolist())


def _build_heatmap(result: TrainingResult) -> PlotBlock | None:
    dataset, genes = result.training_input.dataset, result.signature.genes
    if not genes:
        return None
    scores, values = dataset.score_model(result.fitted.model), dataset.get_gene_values(genes)
    help_text = "Each gene's z-scores. Samples are in order of score, from low to high."
    if len(genes) > MAX_HEATMAP_GENES:
        help_text += (
            f" These are the {MAX_HEATMAP_GENES} of {len(genes):,} genes that correlate most "
            "with the score."
        )
        strength = np.nan_to_num(np.abs(correlate_rows(values.T, np.nan_to_num(scores).tolist())))
        columns = np.argsort(-strength)[:MAX_HEATMAP_GENES]
        values, genes = values[:, columns], tuple(genes[column] for column in columns)
    step = -(-len(scores) // MAX_HEATMAP_SAMPLES)
    if step > 1:
        help_text += f" One sample in {step} is drawn."
    order = np.argsort(scores, kind="stable")[::step].tolist()
    names = result.training_input.row_names
    return PlotBlock(
        title="The signature's genes",
        help=help_text,
        figure=build_heatmap_figure(values, names, genes, _list_groups(result), order),
        height=max(380, 140 + 13 * len(genes)),
    )


def _build_centroid_plot(result: TrainingResult) -> PlotBlock | None:
    dataset, classes = result.training_input.dataset, result.training_input.classes
    # With two genes, every correlation is 1 or -1.
    if not (classes and isinstance(result.fitted.model, Correlation)):
        return None
    if len(genes := result.signature.genes) < 3:
        return None
    values = dataset.get_gene_values(genes)
    y, x = (
        correlate_rows(values, means.tolist())
        for means in compute_class_means(values, dataset.outcome)
    )
    hovers = [draw.format_hover(name) for name in result.training_input.row_names]
    axis = {"range": draw.compute_axis_range(np.append(x, y)), "constrain": "domain"}
    lines = [draw.make_line_trace([-1, 1], [-1, 1], color=draw.INK)]
    if gap := 2 * result.fitted.indeterminate_half_width:
        lines += [
            draw.make_line_trace([-1, 1], [shift - 1, shift + 1], dash="dot")
            for shift in (-gap, gap)
        ]
    return PlotBlock(
        title="Correlation with each class's centroid",
        help="Each mark is a sample. The solid line is the cut-off."
        + (" Between the dotted lines, the call is indeterminate." if gap else ""),
        figure=draw.make_figure(
            [*lines, *draw.make_group_traces(x, y, hovers, _list_groups(result))],
            draw.make_axis(f"r with {classes.negative}", **axis),
            draw.make_axis(f"r with {classes.positive}", scaleanchor="x", **axis),
        ),
        height=420,
    )
