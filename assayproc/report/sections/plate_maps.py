"""Report section for qPCR plates: a heatmap of each well's Cq."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from assayproc.qpcr.model import PlateAnalysis
from assayproc.report import figures as draw
from assayproc.report.page import (
    PlotBlock,
    split_plot_choices,
)
from assayproc.report.plate_layout import (
    TUBES_PER_ROW,
    PlateCell,
    compute_plate_height,
    compute_plate_shape,
    make_plate_figure,
)
from assayproc.report.sections.curves import get_well_key
from assayproc.report.sections.qpcr import (
    MIN_CQ_SPAN,
    ROLE_LABELS,
    RulesByMetric,
    apply_sample_roles,
    get_violation_tone,
)
from parsers.core.model import PlateRun, Well
from qc.qpcr.replicates import BLANK_ROLES

_MARKER_STYLES = {
    "not detected": (draw.GREY, "circle-open"),
    "flagged or spread": draw.STATUS_STYLES["warn"],
    "blank that amplified": (draw.RED, "diamond"),
    "left out": draw.STATUS_STYLES["fail"],
}


def build_plate_plots(
    run: PlateRun, analysis: PlateAnalysis, rules: RulesByMetric
) -> list[PlotBlock]:
    """Build a Cq heatmap of each plate, or of each plate and dye if multiplexed."""
    shapes = {plate.name: plate.shape for plate in run.plates}
    groups = apply_sample_roles(analysis)
    high_sd_wells = {
        (well.plate, well.well, well.target)
        for group in groups
        if get_violation_tone(group.sd, rules.get("max_replicate_sd", ()))
        and group.wells[0].role not in BLANK_ROLES
        for well in group.wells
    }
    wells = [well for group in groups for well in group.wells] or run.wells
    plates_with_curves = {plate.name for plate in run.plates if plate.curve_source}
    figures, height = {}, 0
    for name, layer in _group_wells_by_layer(wells).items():
        has_positions = all(well.position for well in layer)
        if not has_positions:
            layer.sort(key=lambda well: well.well.zfill(12))
        cells = [
            _build_plate_cell(
                well,
                None if has_positions else i,
                (well.plate, well.well, well.target) in high_sd_wells,
            )
            for i, well in enumerate(layer)
        ]
        shape = compute_plate_shape(cells, shapes.get(layer[0].plate) if has_positions else None)
        figures[name] = make_plate_figure(
            cells,
            shape,
            "Cq",
            _MARKER_STYLES,
            min_span=MIN_CQ_SPAN,
            low_is_dark=True,
            lettered=has_positions,
        )
        if layer[0].plate in plates_with_curves:
            well_keys = {
                f"{cell.position[0] + 1},{cell.position[1] + 1}": get_well_key(well)
                for cell, well in zip(cells, layer, strict=True)
            }
            figures[name]["layout"]["meta"] = {"wellKeys": well_keys}
        height = max(height, compute_plate_height(shape))
    help = (
        "Each well's Cq: darker is earlier, so more template. Replicates should match; "
        "a row, a column or an edge that stands out points to pipetting or evaporation."
    )
    return split_plot_choices(
        PlotBlock(title="Plate", help=help, choices=figures, height=height, wide=True)
    )


def _group_wells_by_layer(wells: Sequence[Well]) -> dict[str, list[Well]]:
    """Group the wells by plate, and also by dye where wells hold several targets."""
    counts = Counter((well.plate, well.well) for well in wells)
    multiplex = {plate for (plate, _), count in counts.items() if count > 1}
    occurrences: Counter[tuple[str, str]] = Counter()
    layers = defaultdict(list)
    for well in wells:
        name = well.plate
        if name in multiplex:
            name = f"{name}, {well.page or well.dye or well.target}"
        occurrences[name, well.well] += 1
        occurrence = occurrences[name, well.well]
        layers[name if occurrence == 1 else f"{name} ({occurrence})"].append(well)
    return dict(sorted(layers.items()))


def _build_plate_cell(well: Well, tube_index: int | None, has_high_sd: bool) -> PlateCell:
    """Build a well's cell. `tube_index` positions it if the export has no grid, as for a rotor."""
    if well.cq is None:
        marker = "not detected" if well.status in ("undetected", "censored") else "left out"
    elif well.role in BLANK_ROLES:
        marker = "blank that amplified"
    else:
        marker = "flagged or spread" if has_high_sd or well.flags else ""
    role = ROLE_LABELS.get(well.role, "")
    label = role if tube_index is None else f"{well.well} {role}"
    text = "\n".join(filter(None, (label, "" if well.cq is None else f"{well.cq:.1f}")))
    hover = draw.format_hover(
        f"{well.well} {well.sample}",
        f"{well.target or well.page or well.dye} {role}".strip(),
        well.status if well.cq is None else f"Cq {well.cq:.2f}",
        ", ".join(well.flags),
    )
    position = (
        well.position
        if tube_index is None and well.position
        else divmod(tube_index or 0, TUBES_PER_ROW)
    )
    return PlateCell(position, well.cq, text, hover, marker)
