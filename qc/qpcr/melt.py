"""Melt QC of dye assays, from each well's melt temperatures. It loads no curves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
lazy from statistics import median_low

from parsers.core.model import Well
from parsers.qpcr.keywords import may_be_dye_assay
from qc.qpcr.replicates import Replicates

type TargetTemperatures = Mapping[tuple[str, str], float]  # °C, by plate and target

_MIN_WELLS = 3  # with fewer, the median cannot tell which well is off


def compute_target_temperatures(groups: Iterable[Replicates]) -> TargetTemperatures:
    """Return each target's median Tm on each plate, from `groups`, which must hold no blanks."""
    temperatures = defaultdict(list)
    for group, well in _iter_wells_with_tm(groups):
        temperatures[group.plate, group.target].append(well.melt_temperatures[0])
    # The lower median is a measured Tm, never a value between two products.
    return {
        key: median_low(values) for key, values in temperatures.items() if len(values) >= _MIN_WELLS
    }


def measure_melt_wells(
    groups: Sequence[Replicates], target_temperatures: TargetTemperatures
) -> tuple[list[str] | None, list[tuple[str, float]]]:
    """Return the wells with a second peak (None if no well has a Tm), and each well's Tm offset."""
    extra_peaks, offsets, has_temperatures = [], [], False
    for group, well in _iter_wells_with_tm(groups):
        has_temperatures = True
        label, temperatures = f"{group.target} in {well.well}", well.melt_temperatures
        if len(temperatures) > 1:
            extra_peaks.append(f"{label} at {temperatures[0]:.1f} and {temperatures[1]:.1f} °C")
        if (expected := target_temperatures.get((group.plate, group.target))) is not None:
            offsets.append((label, round(abs(temperatures[0] - expected), 2)))
    return extra_peaks if has_temperatures else None, offsets


def _iter_wells_with_tm(groups: Iterable[Replicates]) -> Iterator[tuple[Replicates, Well]]:
    """Yield the dye-assay wells that have a Tm, and whose Cq is part of a mean."""
    for group in groups:
        for well in group.wells:
            is_measured = well.melt_temperatures and well.cq is not None and group.target
            if is_measured and well.well in group.used and may_be_dye_assay(well):
                yield group, well
