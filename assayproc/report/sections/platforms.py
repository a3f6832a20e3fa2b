"""The table of report sections that depend on the platform."""

from collections.abc import Callable

from assayproc.pipeline.result import Result
from assayproc.report.page import ReportBlock, ReportSection
from assayproc.report.sample_layout import SampleLayout
from assayproc.report.sections import htg, ncounter, plate_maps, qpcr, standard_curves
from assayproc.report.sections.metrics import (
    build_metric_plot,
    build_metrics_table,
    build_rules_table,
    group_rules_by_metric,
)
from assayproc.report.sections.relative_quantity import build_quantity_blocks
from parsers.core.model import CountRun, PlateRun, Platform

type SectionBuilder = Callable[[Result, SampleLayout], list[ReportSection]]


def build_platform_sections(result: Result, sample_layout: SampleLayout) -> list[ReportSection]:
    """Build the sections of `result`'s platform. One without a builder gets its QC metrics."""
    build_sections = _SECTION_BUILDERS.get(result.assay.platform, _build_generic_sections)
    return build_sections(result, sample_layout)


def _build_generic_sections(result: Result, sample_layout: SampleLayout) -> list[ReportSection]:
    return [ReportSection("Quality", _build_metric_blocks(result, sample_layout))]


def _build_ncounter_sections(result: Result, sample_layout: SampleLayout) -> list[ReportSection]:
    assert isinstance(result.run, CountRun)
    blocks = [
        ncounter.build_positive_control_plot(result.run, sample_layout),
        ncounter.build_background_plot(result.run, sample_layout),
        *_build_metric_blocks(result, sample_layout),
    ]
    return [ReportSection("Quality", blocks)]


def _build_htg_sections(result: Result, sample_layout: SampleLayout) -> list[ReportSection]:
    assert isinstance(result.run, CountRun)
    metrics = group_rules_by_metric(result.checks.rules)
    return [
        ReportSection("Plate", htg.build_plate_plots(result.run, sample_layout, metrics)),
        *_build_generic_sections(result, sample_layout),
    ]


def _build_qpcr_sections(result: Result, sample_layout: SampleLayout) -> list[ReportSection]:
    run, plates, metrics = result.run, result.plates, group_rules_by_metric(result.checks.rules)
    assert isinstance(run, PlateRun)
    tables = _build_qc_tables(result, sample_layout)
    if plates is None:
        return [ReportSection("Quality", tables)]
    quality: list[ReportBlock | None] = [
        qpcr.build_replicate_sd_plot(plates, metrics),
        build_metric_plot(sample_layout, metrics["reference_cq"])
        if "reference_cq" in metrics
        else None,
        qpcr.build_controls_plot(plates),
        qpcr.build_controls_table(plates),
        qpcr.build_withheld_table(plates),
    ]
    return [
        ReportSection("Plate", plate_maps.build_plate_plots(run, plates, metrics)),
        ReportSection("Quality", [*quality, *tables]),
        ReportSection(
            "Standard curves", standard_curves.build_standard_curve_blocks(plates.curves, metrics)
        ),
        ReportSection("Expression", build_quantity_blocks(plates, sample_layout)),
    ]


def _build_metric_blocks(result: Result, sample_layout: SampleLayout) -> list[ReportBlock | None]:
    rule_groups = group_rules_by_metric(result.checks.rules).values()
    plots = [build_metric_plot(sample_layout, rules) for rules in rule_groups]
    return [*plots, *_build_qc_tables(result, sample_layout)]


def _build_qc_tables(result: Result, sample_layout: SampleLayout) -> list[ReportBlock | None]:
    return [build_metrics_table(sample_layout, result.checks), build_rules_table(result.checks)]


_SECTION_BUILDERS: dict[Platform | None, SectionBuilder] = {
    "ncounter": _build_ncounter_sections,
    "htg": _build_htg_sections,
    "qpcr": _build_qpcr_sections,
}
