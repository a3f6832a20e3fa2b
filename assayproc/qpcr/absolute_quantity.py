"""Absolute quantities, read from the standard curve on each well's own plate.

A well's quantity is 10^((Cq - intercept) / slope). A sample's is the arithmetic mean of its wells',
as in Applied Biosystems' and Bio-Rad's software.

The instrument's software may have used another curve: Roche's is not the least-squares line, and
an export of selected wells lacks some standards. Then the export's own quantities are reported.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import starmap

import numpy as np

from assayproc.qpcr.model import DEFAULT_CONFIDENCE, AbsoluteQuantity, PlateAnalysis, QuantityRange
from assayproc.qpcr.relative_quantity import describe_well_changes
from assayproc.stats.distributions import compute_t_quantile
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Matrix, PlateRun, Well
from qc.qpcr.replicates import Replicates, compute_mean, compute_mean_and_sd
from qc.qpcr.standard_curves import StandardCurve

_MAX_EXPONENT = 100  # of 10. A nearly flat curve that an assay's limits allow must not overflow
_RANGE_TOLERANCE = 1e-9  # relative: a sample with a standard's exact Cq is within the range
VENDOR_CURVE_NOTE = "the instrument's own quantity: its curve is not the fit of these standards"
VENDOR_CONFLICT_NOTE = "the export's quantity contradicts its own standards and Cq"


def compute_absolute_quantities(
    analysis: PlateAnalysis,
    run: PlateRun,
    valid_curves: Sequence[StandardCurve],
    confidence: float | None,
) -> tuple[AbsoluteQuantity, ...]:
    """Return a row for each sample and each of its targets that has a standard curve in `run`.

    `valid_curves` are those within the QC limits. `confidence` is the assay's, if it has one.
    """
    fitted_keys = {(curve.plate, curve.target) for curve in analysis.curves}
    targets = {target for _, target in fitted_keys}
    curves = {(curve.plate, curve.target): curve for curve in valid_curves if curve.efficiency > 0}
    replicates: dict[tuple[str, str], list[Replicates]] = defaultdict(list)
    for group in analysis.groups:
        if group.target in targets and analysis.samples[group.sample].is_quantified:
            replicates[group.sample, group.target].append(group)
    failed = analysis.checks.failures
    withheld = {(entry.sample, entry.target): entry.reason for entry in analysis.withheld}
    levels = {p.name: confidence or p.confidence or DEFAULT_CONFIDENCE for p in run.plates}
    # A plate's samples share one curve, also where it crosses the fitted line.
    vendor_keys = {
        key
        for groups in replicates.values()
        for group in groups
        if (curve := curves.get(key := (group.plate, group.target)))
        for well in _list_measured_wells(group)
        if _has_other_vendor_quantity(well, curve)
        and _find_vendor_log_quantity(well, curve) is not None
    }
    rows = []
    for (sample, target), groups in replicates.items():
        reason = "the sample failed QC" if sample in failed else withheld.get((sample, target))
        if reason := reason or _describe_missing_curves(groups, curves, fitted_keys):
            well_count = sum(len(_list_measured_wells(group)) for group in groups)
            rows.append(AbsoluteQuantity(sample, target, well_count, note=reason))
        else:
            rows.append(_compute_row(groups, curves, vendor_keys, levels[groups[0].plate]))
    return tuple(rows)


def build_quantity_matrix(rows: Sequence[AbsoluteQuantity], samples: Sequence[str]) -> Matrix:
    """Return the log2 quantities of `samples`, against which controls are checked.

    An undetected target's bound is the lowest standard's quantity.
    """
    row_indices = {sample: index for index, sample in enumerate(samples)}
    targets = {target: index for index, target in enumerate(dict.fromkeys(r.target for r in rows))}
    values, bounds = np.full((2, len(samples), len(targets)), np.nan)
    for row in rows:
        if row.sample in row_indices:
            cell = row_indices[row.sample], targets[row.target]
            if row.quantity:
                values[cell] = math.log2(row.quantity)
            elif row.range == "undetected" and row.standard_min:
                bounds[cell] = math.log2(row.standard_min)
    return Matrix(
        samples=tuple(samples),
        genes=tuple(targets),
        values=values,
        bounds=bounds,
        scale="log2",
        platform="qpcr",
    )


def warn_of_vendor_curves(rows: Sequence[AbsoluteQuantity]) -> list[str]:
    """Return warnings that name the targets whose quantities are not from the fitted curve."""
    texts = {
        "used": "Quantities of {} are those in the export. The instrument's software "
        "used another curve than the line through the export's standards, as it does if wells "
        "were left out of the export, and on a LightCycler 480.",
        "conflict": "Some samples have no quantity for {}: the one from the instrument's "
        "software is absent, or outside the confidence band of the export's standards. Export "
        "every well again, unedited. To use only these standards and Cq, process raw.csv.",
    }
    return [
        text.format(format_truncated_list(targets))
        for status, text in texts.items()
        if (targets := dict.fromkeys(row.target for row in rows if row.vendor_status == status))
    ]


def _describe_missing_curves(
    groups: Sequence[Replicates],
    valid_keys: Collection[tuple[str, str]],
    fitted_keys: Collection[tuple[str, str]],
) -> str:
    keys = [key for group in groups if (key := (group.plate, group.target)) not in valid_keys]
    if plates := [plate for plate, target in keys if (plate, target) not in fitted_keys]:
        return f"no standard curve for it on {format_truncated_list(plates)}"
    return "its standard curve is outside the QC limits" if keys else ""


def _list_measured_wells(group: Replicates) -> list[Well]:
    names = set(group.used).difference(group.imputed)
    return [well for well in group.wells if well.cq and well.well in names]


def _compute_log_quantity(well: Well, curve: StandardCurve) -> float:
    exponent = ((well.cq or 0) - curve.intercept) / curve.slope
    return max(-_MAX_EXPONENT, min(exponent, _MAX_EXPONENT))


def _has_other_vendor_quantity(well: Well, curve: StandardCurve) -> bool:
    """Whether the export states another quantity, beyond rounding, given the same standards."""
    stated = well.vendor_quantity
    if stated is None or stated.standards != curve.standards:
        return False
    fitted = _compute_log_quantity(well, curve)
    rounding = (
        10**fitted * math.log(10) * curve.compute_rounding_error(fitted) + stated.resolution / 2
    )
    return abs(10**fitted - stated.value) > rounding


def _find_vendor_log_quantity(well: Well, curve: StandardCurve) -> float | None:
    """Return the export's log10 quantity, if it is within the 95% confidence band of `curve`.

    Outside it, a Cq or a standard may have been edited after the export was made.
    """
    fitted = _compute_log_quantity(well, curve)
    if well.vendor_quantity is None or well.vendor_quantity.standards != curve.standards:
        return None
    stated = math.log10(well.vendor_quantity.value)
    if not _has_other_vendor_quantity(well, curve):
        return stated
    margin = _compute_curve_margin(curve, fitted, DEFAULT_CONFIDENCE)
    return stated if abs(stated - fitted) <= margin else None


def _compute_row(
    groups: Sequence[Replicates],
    curves: Mapping[tuple[str, str], StandardCurve],
    vendor_keys: Collection[tuple[str, str]],
    confidence: float,
) -> AbsoluteQuantity:
    own_curves = [curves[group.plate, group.target] for group in groups]
    wells = [
        (well, curve)
        for group, curve in zip(groups, own_curves, strict=True)
        for well in _list_measured_wells(group)
    ]
    sample, target = groups[0].sample, groups[0].target
    notes = [note for group in groups for note in describe_well_changes(group)]
    log_quantities = list(starmap(_compute_log_quantity, wells))
    has_vendor_curve = any((curve.plate, target) in vendor_keys for _, curve in wells)
    uses_vendor_values = has_vendor_curve or any(starmap(_has_other_vendor_quantity, wells))
    if uses_vendor_values:
        stated = starmap(_find_vendor_log_quantity, wells)
        log_quantities = [value for value in stated if value is not None]
        if len(log_quantities) < len(wells):
            return AbsoluteQuantity(
                sample, target, len(wells), note=VENDOR_CONFLICT_NOTE, vendor_status="conflict"
            )
        notes.append(VENDOR_CURVE_NOTE)
    # On tied plates, only the quantities that every plate's standards cover are interpolated.
    lowest = max(min(point.quantity for point in curve.points) for curve in own_curves)
    highest = min(max(point.quantity for point in curve.points) for curve in own_curves)
    quantity = low = high = None
    position: QuantityRange = "undetected" if any(group.undetected for group in groups) else ""
    if log_quantities:
        quantity = compute_mean(10**value for value in log_quantities)
        position = _locate_in_range(quantity, lowest, highest)
        if position != "within":
            notes.insert(0, f"{position} the standards' range ({lowest:.6g} to {highest:.6g})")
        if (margin := _compute_margin(log_quantities, own_curves, confidence)) is not None:
            factor = 10 ** min(margin, _MAX_EXPONENT)
            low, high = quantity / factor, quantity * factor
    return AbsoluteQuantity(
        sample=sample,
        target=target,
        n=len(log_quantities),
        quantity=quantity,
        low=low,
        high=high,
        note="; ".join(notes),
        range=position,
        standard_min=lowest,
        standard_max=highest,
        vendor_status="used" if uses_vendor_values else "",
    )


def _locate_in_range(quantity: float, lowest: float, highest: float) -> QuantityRange:
    if quantity < lowest * (1 - _RANGE_TOLERANCE):
        return "below"
    return "above" if quantity > highest * (1 + _RANGE_TOLERANCE) else "within"


def _compute_curve_margin(curve: StandardCurve, log_quantity: float, confidence: float) -> float:
    """Return the half-width in log10 of the confidence band of `curve`; 0 for two wells."""
    df = len(curve.points) - 2
    return df and compute_t_quantile(confidence, df) * curve.compute_standard_error(log_quantity)


def _compute_margin(
    log_quantities: Sequence[float], curves: Sequence[StandardCurve], confidence: float
) -> float | None:
    """Return the interval's half-width in log10: the wells' and the curve's, in quadrature.

    Return None for one well, or for a curve of two wells, whose error is unknown.
    """
    mean, sd = compute_mean_and_sd(log_quantities)
    if sd is None or any(curve.residual_sd is None for curve in curves):
        return None
    well_count = len(log_quantities)
    curve_margin = max(_compute_curve_margin(curve, mean, confidence) for curve in curves)
    well_margin = compute_t_quantile(confidence, well_count - 1) * sd / math.sqrt(well_count)
    return math.hypot(well_margin, curve_margin)
