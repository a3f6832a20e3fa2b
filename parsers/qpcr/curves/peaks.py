"""Melt temperatures for files that store melt curves and no Tm, as RDML does."""

from collections import defaultdict
from copy import replace

import numpy as np
from msgspec import structs

from parsers.core.errors import InputError
from parsers.core.model import PlateRun
from parsers.qpcr.keywords import may_be_dye_assay
lazy from parsers.qpcr.curves.loader import CurveLoader
lazy from parsers.qpcr.curves.model import Curve

# A further peak must pass both limits; noise is the median absolute second difference. On 188
# StepOne curves they give one peak, as the vendor does. docs/reference/qc.md gives their basis.
MIN_RELATIVE_PROMINENCE = 0.2  # of the main peak's
MIN_PROMINENCE_OVER_NOISE = 15
_MAX_CANDIDATES = 20


def add_melt_temperatures(run: PlateRun) -> PlateRun:
    """Return `run` with the peaks of its raw melt curves in each well's `melt_temperatures`."""
    plates = [p for p in run.plates if p.curve_source and p.curve_source.has_raw_melt]
    if not plates or not any(map(may_be_dye_assay, run.wells)):
        return run
    wells, warnings, loader = list(run.wells), list(run.warnings), CurveLoader()
    indices_by_plate = defaultdict(list)
    for index, well in enumerate(wells):
        indices_by_plate[well.plate].append(index)
    for plate in plates:
        indices = indices_by_plate[plate.name]
        try:
            curves = loader.load_curves(plate, [wells[index] for index in indices], "melt")
        except InputError as error:
            warnings.append(f"The melt curves were not checked: {error}")
            continue
        for index, curve in zip(indices, curves, strict=True):
            if curve and wells[index].cq:
                peaks = find_melt_peaks(curve)
                wells[index] = structs.replace(wells[index], melt_temperatures=peaks)
    return replace(run, wells=tuple(wells), warnings=tuple(dict.fromkeys(warnings)))


def find_melt_peaks(curve: Curve) -> tuple[float, ...]:
    """Return the temperatures of the prominent local maxima, the most prominent first.

    Prominence is a peak's height above the higher of the two valleys that separate it from
    higher points. It ignores the sloping background of a dye's fluorescence.
    """
    y = curve.y
    maxima = np.flatnonzero((y[1:-1] > y[:-2]) & (y[1:-1] >= y[2:])) + 1
    peaks = []
    for index in maxima[np.argsort(-y[maxima], kind="stable")][:_MAX_CANDIDATES]:
        higher = np.flatnonzero(y > y[index])
        start = higher[higher < index].max(initial=0)
        end = higher[higher > index].min(initial=len(y) - 1)
        valley = max(y[start:index].min(), y[index : end + 1].min())
        peaks.append((float(y[index] - valley), round(float(curve.x[index]), 2)))
    peaks.sort(reverse=True)
    noise = float(np.median(np.abs(np.diff(y, 2))))
    return tuple(
        temperature
        for rank, (prominence, temperature) in enumerate(peaks)
        if not rank
        or prominence
        >= max(MIN_RELATIVE_PROMINENCE * peaks[0][0], MIN_PROMINENCE_OVER_NOISE * noise)
    )
