"""Inter-run calibration, by the qBase model (Hellemans 2007,
doi:10.1186/gb-2007-8-2-r19).

A plate's shift for a target is the mean difference between its calibrator samples' dCt
and their expected dCt: the value frozen in a reference, or else their mean over the
run's plates.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from parsers.core.message_format import format_truncated_list
from qc.qpcr.replicates import compute_mean

# dCt by target, plate and calibrator sample.
type CalibratorReadings = Mapping[str, Mapping[str, Mapping[str, float]]]
type CalibratorLevels = Mapping[str, Mapping[str, float]]  # dCt by calibrator sample and target


class InterRunCalibration(msgspec.Struct, frozen=True):
    """The shifts, in cycles, to subtract from each plate's dCt."""

    shifts: Mapping[tuple[str, str], float] = {}  # by plate and target
    # The targets that need a shift: a plate without one is off the scale of the others.
    targets: frozenset[str] = frozenset()


def calibrate_to_frozen(
    readings: CalibratorReadings, frozen: CalibratorLevels
) -> InterRunCalibration:
    """Compute each plate's shifts against the calibrator levels of a reference.

    shift = the mean over the plate's calibrators of (measured dCt - frozen dCt).

    Parameters
    ----------
    readings : CalibratorReadings
        Measured dCt, by target, plate and calibrator sample.
    frozen : CalibratorLevels
        The reference's dCt, by calibrator sample and target.

    Returns
    -------
    InterRunCalibration
        Shifts in cycles, for each plate and target that has a frozen calibrator.
    """
    shifts = {}
    for target, plates in readings.items():
        expected = {name: levels[target] for name, levels in frozen.items() if target in levels}
        for plate, dcts in plates.items():
            if differences := [
                dct - expected[name] for name, dct in dcts.items() if name in expected
            ]:
                shifts[plate, target] = compute_mean(differences)
    return InterRunCalibration(shifts, frozenset(t for levels in frozen.values() for t in levels))


def calibrate_within_run(readings: CalibratorReadings) -> InterRunCalibration:
    """Compute each plate's shifts against the mean of the run's plates.

    shift = the plate's mean calibrator dCt - the mean of that over plates. Only the
    calibrators that are on every plate with a reading count, since each has its own level.

    Parameters
    ----------
    readings : CalibratorReadings
        Measured dCt, by target, plate and calibrator sample.

    Returns
    -------
    InterRunCalibration
        Shifts in cycles, by plate and target.
    """
    shifts = {}
    for target, plates in readings.items():
        if common := set.intersection(*map(set, plates.values())):
            levels = {
                plate: compute_mean(dcts[name] for name in common) for plate, dcts in plates.items()
            }
            run_mean = compute_mean(levels.values())
            shifts.update({(plate, target): level - run_mean for plate, level in levels.items()})
    return InterRunCalibration(shifts, frozenset(readings))


def compute_calibrator_levels(readings: CalibratorReadings) -> dict[str, dict[str, float]]:
    """Return each calibrator's mean shift-corrected dCt, for a reference to freeze."""
    shifts = calibrate_within_run(readings).shifts
    dcts: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for target, plates in readings.items():
        for plate, calibrators in plates.items():
            for name, dct in calibrators.items():
                dcts[name][target].append(dct - shifts.get((plate, target), 0.0))
    return {
        name: {t: compute_mean(values) for t, values in dcts_by_target.items()}
        for name, dcts_by_target in dcts.items()
    }


def describe_calibration_gaps(
    calibration: InterRunCalibration,
    readings: CalibratorReadings,
    calibrators: Sequence[str],
    targets: Iterable[str],
) -> list[str]:
    """Return warnings for uncalibrated targets, and for calibrators missing from a plate."""
    warnings = []
    if uncalibrated := [target for target in targets if target not in calibration.targets]:
        warnings.append(
            f"Not calibrated between runs, since {format_truncated_list(calibrators)} gave no "
            f"dCt: {format_truncated_list(uncalibrated)}."
        )
    present: dict[str, set[str]] = defaultdict(set)
    for plates in readings.values():
        for plate, dcts in plates.items():
            present[plate].update(dcts)
    for calibrator in calibrators:
        if plates_without := [plate for plate, names in present.items() if calibrator not in names]:
            warnings.append(
                f"Calibrated without {calibrator}, which is absent or failed QC on "
                f"{format_truncated_list(plates_without)}."
            )
    return warnings
