"""Report section for qPCR quality: replicate spread, controls and withheld values."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from assayproc.pipeline.controls import should_amplify
from assayproc.qpcr.model import PlateAnalysis
from assayproc.report import figures as draw
from assayproc.report.page import (
    NoticeBlock,
    PlotBlock,
    ReportCell,
    StyledText,
    TableBlock,
    Tone,
)
from assayproc.report.sections.metrics import make_limit_lines
from parsers.core.message_format import format_count
from parsers.core.model import DEFAULT_CYCLE_COUNT
from qc.qpcr.replicates import BLANK_ROLES, Replicates
from qc.rules import Rule, get_worst_status

type RulesByMetric = Mapping[str, Sequence[Rule]]

ROLE_LABELS = {
    "ntc": "NTC",
    "nrt": "no-RT",
    "standard": "Std",
    "positive": "Pos",
    "negative": "Neg",
    "ipc": "IPC",
}
MIN_CQ_SPAN = 4  # of an axis or colour scale, so that noise does not look like a pattern


def apply_sample_roles(analysis: PlateAnalysis) -> list[Replicates]:
    """Return the replicate groups with each sample's role, which a sample sheet may override."""
    roles = {
        name: "positive"
        if sample.is_quantified and should_amplify(analysis.annotations.get(name, {}))
        else sample.role
        for name, sample in analysis.samples.items()
    }
    groups = []
    for group in analysis.groups:
        if group.wells[0].role not in (roles[group.sample], "ipc"):
            wells = tuple(replace(well, role=roles[group.sample]) for well in group.wells)
            group = replace(group, wells=wells)
        groups.append(group)
    return groups


def build_replicate_sd_plot(analysis: PlateAnalysis, rules: RulesByMetric) -> PlotBlock | None:
    """Plot each replicate group's SD against its mean Cq."""
    groups = [
        g
        for g in apply_sample_roles(analysis)
        if g.sd is not None and g.wells[0].role not in BLANK_ROLES
    ]
    if not groups:
        return None
    limits = rules.get("max_replicate_sd", ())
    sds = [group.sd or 0 for group in groups]
    levels = [get_violation_tone(sd, limits) or "within limits" for sd in sds]
    hovers = [
        draw.format_hover(
            g.sample,
            g.target,
            *(f"{w}: {cq:.2f}" for w, cq in zip(g.used[:8], g.cqs, strict=False)),
        )
        for g in groups
    ]
    styles = {"within limits": draw.STATUS_STYLES["pass"]} | draw.STATUS_STYLES
    flagged_count = sum(level != "within limits" for level in levels)
    return PlotBlock(
        title="Replicate spread",
        help="A mark is one target in one sample. Spread grows at late Cq, where copies are few; "
        "at early Cq it points to pipetting.",
        flag=StyledText(f"{flagged_count:,} out of limits", "warn") if flagged_count else None,
        figure=draw.make_figure(
            draw.make_group_traces([g.mean for g in groups], sds, hovers, levels, styles),
            draw.make_axis("Mean Cq"),
            draw.make_axis(
                "SD of the replicates",
                range=draw.compute_axis_range([0, *sds, *(r.max for r in limits)]),
            ),
            make_limit_lines(limits),
            showlegend=bool(flagged_count),
        ),
        height=290,
    )


def build_controls_plot(analysis: PlateAnalysis) -> PlotBlock | None:
    """Plot each target's samples beside its blanks, which should be undetected or much later."""
    groups = apply_sample_roles(analysis)
    wells = [(g.target, g.sample, well) for g in groups if g.target for well in g.wells]
    measured = [well.cq for *_, well in wells if well.cq is not None]
    if not measured:
        return None
    target_positions = {
        target: i + 1 for i, target in enumerate(dict.fromkeys(t for t, *_ in wells))
    }
    # Undetected wells are drawn beyond the last cycle, so they cannot be read as a Cq.
    undetected_position = max(*measured, DEFAULT_CYCLE_COUNT) + 3
    points = [
        (
            target_positions[g.target],
            g.mean,
            draw.format_hover(g.sample, g.target, f"Cq {g.mean:.2f}"),
            "sample",
        )
        for g in groups
        if g.target and g.mean is not None and g.wells[0].role == "unknown"
    ]
    for target, sample, well in wells:
        is_plotted = well.cq is not None or well.status in ("undetected", "censored")
        if is_plotted and well.role not in ("unknown", "standard"):
            cq_text = "not detected" if well.cq is None else f"Cq {well.cq:.2f}"
            hover = draw.format_hover(f"{well.well} {sample}", target, cq_text)
            points.append(
                (
                    target_positions[target],
                    well.cq or undetected_position,
                    hover,
                    ROLE_LABELS[well.role],
                )
            )
    if not points:
        return None
    x, y, hovers, role_labels = zip(*points, strict=True)
    styles = {
        "sample": ("#9dbbd4", "circle"),
        "Pos": draw.get_group_style(2),
        "IPC": draw.get_group_style(3),
        "NTC": (draw.INK, "square-open"),
        "no-RT": (draw.INK, "diamond-open"),
        "Neg": (draw.INK, "cross-open"),
    }
    return PlotBlock(
        title="Controls and samples, by target",
        help="Blanks (NTC, no-RT) should be undetected, or many cycles later than every sample.",
        figure=draw.make_figure(
            draw.make_group_traces(
                np.add(x, draw.compute_jitter(len(x), 0.2)), y, hovers, role_labels, styles
            ),
            draw.make_labelled_axis(list(target_positions), max_ticks=96),
            draw.make_axis("Cq", range=draw.compute_axis_range(y, min_span=MIN_CQ_SPAN)),
            [draw.make_reference_line(undetected_position, "not detected", color=draw.PALE)]
            if undetected_position in y
            else [],
            showlegend=True,
        ),
        height=290 if len(target_positions) <= 12 else 360,
        wide=len(target_positions) > 12,
    )


def build_controls_table(analysis: PlateAnalysis) -> TableBlock | NoticeBlock:
    controls = [
        g for g in apply_sample_roles(analysis) if g.wells[0].role not in ("unknown", "standard")
    ]
    if not controls:
        message = "Contamination cannot be ruled out. A plate map or sample sheet can mark blanks."
        return NoticeBlock("", "No well is marked as a control", [message])
    rows: list[list[ReportCell]] = []
    for group in sorted(controls, key=lambda group: not _is_amplified_blank(group)):
        cqs = ", ".join(f"{w.cq:.1f}" if w.cq else w.status for w in group.wells[:12])
        rows.append(
            [
                group.sample,
                ROLE_LABELS[group.wells[0].role],
                group.target,
                " ".join(well.well for well in group.wells[:12]),
                StyledText(cqs, "warn") if _is_amplified_blank(group) else cqs,
            ]
        )
    amplified_count = sum(map(_is_amplified_blank, controls))
    blank_count = sum(group.wells[0].role in BLANK_ROLES for group in controls)
    message = (
        f"{amplified_count:,} of {format_count(blank_count, 'blank')} amplified"
        if blank_count
        else "none is a blank"
    )
    return TableBlock(
        title=f"Control wells: {message}",
        headings=["Control", "Role", "Target", "Wells", "Cq"],
        rows=rows,
        collapsed=not amplified_count,
    )


def build_withheld_table(analysis: PlateAnalysis) -> TableBlock:
    rows = [[entry.sample, entry.target, entry.reason] for entry in analysis.withheld]
    return TableBlock(
        title="Measured, but withheld from the results",
        headings=["Sample", "Target", "Why"],
        rows=rows,
    )


def get_violation_tone(value: float | None, rules: Sequence[Rule]) -> Tone:
    """Return "warn" or "fail" if `value`, which is not a sample metric, violates `rules`."""
    findings = [rule.check(value) for rule in rules if value is not None]
    status = get_worst_status({finding.level for finding in findings if finding})
    return "" if status == "pass" else status


def _is_amplified_blank(group: Replicates) -> bool:
    return group.wells[0].role in BLANK_ROLES and any(well.cq is not None for well in group.wells)
