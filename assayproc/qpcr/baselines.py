"""The calibrator samples that each plate's RQ is relative to."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cache, cached_property

import msgspec

from assayproc.qpcr.delta_ct import DeltaCt
from assayproc.qpcr.model import DEFAULT_CONFIDENCE, GroupDesign
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun
from parsers.qpcr.keywords import match_known_name
from qc.qpcr.replicates import PlateSample, compute_mean

_WHOLE_RUN = object()


class TargetQuantity(msgspec.Struct, frozen=True, gc=False):
    """The dCt of one target of one sample, before and after inter-run calibration."""

    measured: DeltaCt
    calibrated: DeltaCt
    unpaired: Sequence[str]  # see PlateDelta
    is_shifted: bool = False
    is_uncalibrated: bool = False  # it needs a shift, and one of its plates has none


type Quantities = Mapping[str, Mapping[str, TargetQuantity]]  # by passed sample and target


class CalibratorBaseline(msgspec.Struct, frozen=True, dict=True):
    """The calibrator samples as one plate's samples are compared with them."""

    calibrators: Quantities
    confidence: float
    plates: frozenset[str]  # those that hold every calibrator
    is_inter_run_calibrated: bool  # whether plates are compared through inter-run calibration
    # Set if the calibrators are a group.
    design: GroupDesign = msgspec.field(default_factory=GroupDesign)
    contaminated: Collection[tuple[str, str]] = ()  # samples and targets too close to a blank

    @property
    def name(self) -> str:
        if self.design.calibrator:
            return f"the mean dCt of the group {self.design.calibrator}"
        prefix = "the mean dCt of " if len(self.calibrators) > 1 else ""
        return prefix + " and ".join(self.calibrators)

    @cached_property
    def levels(self) -> dict[str, tuple[float, bool]]:
        """By target with an RQ: the calibrators' mean dCt, and whether all were shifted."""
        dcts: dict[str, dict[str, float]] = defaultdict(dict)
        for name, quantities in self.calibrators.items():
            for target, quantity in quantities.items():
                if quantity.calibrated.dct is not None:
                    dcts[target][name] = quantity.calibrated.dct
        return {
            target: (
                compute_mean(self.design.average_by_specimen(by_sample).values()),
                all(self.calibrators[name][target].is_shifted for name in by_sample),
            )
            for target, by_sample in dcts.items()
            if not self.list_calibrators_without(target)
        }

    def list_calibrators_without(self, target: str) -> list[str]:
        """Return the calibrators whose lack of a dCt for `target` prevents its RQ.

        A group's mean stays valid without a sample whose wells were lost, but not without one
        whose level is too low to measure.
        """
        deltas = {
            name: quantities[target].calibrated if target in quantities else DeltaCt(None, None)
            for name, quantities in self.calibrators.items()
        }
        names = [name for name, delta in deltas.items() if delta.dct is None]
        if not self.design.calibrator or len(names) == len(deltas):
            return names
        return [n for n in names if deltas[n].above is not None or (n, target) in self.contaminated]


def find_calibrator_baselines(
    run: PlateRun,
    ties: Mapping[str, tuple[str, ...]],
    samples: Mapping[str, PlateSample],
    quantities: Quantities,
    calibrators: Sequence[str],
    confidence: float | None,
    *,
    is_inter_run_calibrated: bool,
) -> tuple[dict[str, CalibratorBaseline], list[str]]:
    """Return the calibrator baseline of each plate, and warnings.

    Each must be on the plate or a tied one, or else be the only one in the export or, where
    inter-run calibration has joined the plates, in the run.
    """
    names_by_scope: dict[Hashable, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, sample in samples.items():
        if sample.is_quantified:
            for scope in (ties[sample.plates[0]][0], sample.file, _WHOLE_RUN):
                for label in {sample.original_name or name, name}:
                    names_by_scope[scope][label].append(name)
    export_calibrators = defaultdict(set)
    for plate in run.plates:
        if plate.calibrator:
            export_calibrators[ties[plate.name][0]].add(plate.calibrator)

    @cache
    def find_unique_sample(scope: Hashable, requested_name: str) -> str | None:
        names = names_by_scope[scope].get(
            match_known_name(requested_name, names_by_scope[scope]) or "", ()
        )
        return names[0] if len(names) == 1 else None

    baselines, warnings = {}, {}
    absent = defaultdict(list)
    for plate in run.plates:
        tie = ties[plate.name][0]
        if not calibrators and len(export_calibrators[tie]) > 1:
            warnings[tie] = (
                f"No RQ: tied plates state different calibrators "
                f"({format_truncated_list(sorted(export_calibrators[tie]))}). "
                "Name one with --calibrator."
            )
            continue
        scopes = (tie, plate.file, _WHOLE_RUN if is_inter_run_calibrated else tie)
        calibrator_names = []
        for requested in calibrators or export_calibrators[tie]:
            name = next(
                filter(None, (find_unique_sample(scope, requested) for scope in scopes)), ""
            )
            if not name:
                absent[requested].append(plate.name)
            elif name not in quantities:
                warnings[name] = f"No RQ against the calibrator {name}, which failed QC."
            calibrator_names.append(name)
        # A mean over only some of the calibrators would silently change the scale of RQ.
        if calibrator_names and all(name in quantities for name in calibrator_names):
            baselines[plate.name] = CalibratorBaseline(
                calibrators={name: quantities[name] for name in calibrator_names},
                confidence=confidence or plate.confidence or DEFAULT_CONFIDENCE,
                plates=frozenset.intersection(
                    *(frozenset(samples[n].plates) for n in calibrator_names)
                ),
                is_inter_run_calibrated=is_inter_run_calibrated,
            )
    return baselines, [
        *warnings.values(),
        *(
            f"No RQ on {format_truncated_list(names)}: the calibrator {requested_name} is not "
            f"among its samples. "
            "Name another with --calibrator, or tie the plate to the calibrator's."
            for requested_name, names in absent.items()
        ),
    ]


def find_group_baselines(
    run: PlateRun,
    ties: Mapping[str, tuple[str, ...]],
    samples: Mapping[str, PlateSample],
    quantities: Quantities,
    design: GroupDesign,
    contaminated: Collection[tuple[str, str]],
    confidence: float | None,
    *,
    is_inter_run_calibrated: bool,
) -> tuple[dict[str, CalibratorBaseline], list[str]]:
    """Return the calibrator group's passed samples by plate, and warnings.

    A plate uses those on it or on a tied plate, and else those of its export. Inter-run
    calibration puts all plates on one scale, so then each uses all of them.
    """
    members = [name for name, group in design.groups.items() if group == design.calibrator]
    passed_by_scope: dict[Hashable, list[str]] = defaultdict(list)
    for name in members:
        for scope in (ties[samples[name].plates[0]][0], samples[name].file, _WHOLE_RUN):
            passed_by_scope[scope] += [name] if name in quantities else []

    @cache
    def build_baseline(scope: Hashable, level: float) -> CalibratorBaseline:
        names = passed_by_scope[scope]
        return CalibratorBaseline(
            calibrators={name: quantities[name] for name in names},
            confidence=level,
            plates=frozenset.intersection(*(frozenset(samples[name].plates) for name in names)),
            is_inter_run_calibrated=is_inter_run_calibrated,
            design=design,
            contaminated=contaminated,
        )

    baselines, plates_without, warnings = {}, [], []
    for plate in run.plates:
        scopes = (_WHOLE_RUN,) if is_inter_run_calibrated else (ties[plate.name][0], plate.file)
        scope = next((scope for scope in scopes if scope in passed_by_scope), None)
        if passed_by_scope.get(scope):
            level = confidence or plate.confidence or DEFAULT_CONFIDENCE
            baselines[plate.name] = build_baseline(scope, level)
        else:
            plates_without.append(plate.name)
    if failed := [name for name in members if name not in quantities]:
        warnings.append(
            f"Left out of the calibrator group {design.calibrator}, as they failed QC or are "
            f"excluded: {format_truncated_list(failed)}."
        )
    if plates_without:
        warnings.append(
            f"No RQ on {format_truncated_list(plates_without)}: it has no passed sample of the "
            f"calibrator group {design.calibrator}. To compare across plates, set "
            "inter_run_calibrators or tie_plates under the assay's [qpcr]."
        )
    return baselines, warnings
