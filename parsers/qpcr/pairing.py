"""Pairing of a native run file with the exports, and other saved copies, of the same run."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from copy import replace

from msgspec import structs

from parsers.core.errors import CompanionFileError, InputError
from parsers.core.message_format import format_count, format_truncated_list
from parsers.core.model import PairedFiles, PlateRun, Well
from parsers.core.source import get_base_name
from parsers.qpcr.duplicates import CQ_ROUNDING_TOLERANCE, MAX_CHANCE_MATCHES
from parsers.qpcr.positions import format_well_name, normalize_well_name

_ZONE_STEP_SECONDS = 900  # every time zone's offset is a multiple of this
_MAX_ZONE_OFFSET_SECONDS = 14 * 3600
_CQ_KEY_COUNT = 8


def list_pairing_keys(run: PlateRun) -> list[str]:
    """Return index keys that two files of one run share. Only `is_same_instrument_run` decides."""
    if len(run.plates) != 1:
        return []
    plate = run.plates[0]
    second = None if plate.end_time is None else plate.end_time % _ZONE_STEP_SECONDS
    readings = sorted(f"{_get_well_name(well)} {well.cq:.2f}" for well in run.wells if well.cq)
    # A MinHash of consecutive readings, which tolerates wells that only one file has.
    triples = zip(readings, readings[1:], readings[2:], strict=False)
    cq_keys = sorted(map(_hash_value, triples))[:_CQ_KEY_COUNT]
    return [*(_hash_value((name, second)) for name in plate.run_names), *cq_keys]


def is_same_instrument_run(first: PlateRun, second: PlateRun) -> bool:
    """Return whether the files prove to be one run, of which at least one is the native file.

    The proof is equal Cq in most wells, or the same recorded experiment name together with the
    same end time. If neither file has an end time, melt temperatures or names are compared.
    """
    if len(first.plates) != 1 or len(second.plates) != 1:
        return False
    plates = first.plates[0], second.plates[0]
    if not any(plate.is_native for plate in plates):
        return False
    if _has_equal_cqs(first, second):
        return True
    times = [plate.end_time for plate in plates if plate.end_time is not None]
    if len(times) == 1 or set(plates[0].run_names).isdisjoint(plates[1].run_names):
        return False
    pairs = [(a, b) for a, b in _pair_wells(first, second).values() if a and b]
    same_names = [a.sample == b.sample for a, b in pairs]
    if times:
        offset = abs(times[0] - times[1])
        max_offset = 0 if all(plate.is_native for plate in plates) else _MAX_ZONE_OFFSET_SECONDS
        return offset <= max_offset and not offset % _ZONE_STEP_SECONDS and _is_majority(same_names)
    same_temperatures = [
        abs(a.melt_temperatures[0] - b.melt_temperatures[0]) <= CQ_ROUNDING_TOLERANCE
        for a, b in pairs
        if a.melt_temperatures and b.melt_temperatures
    ]
    if same_temperatures:
        return _is_majority(same_temperatures)
    # This only ever holds a run. Between two native files it could supersede another run.
    return bool(pairs) and all(same_names) and not all(plate.is_native for plate in plates)


def describe_difference(first: PlateRun, second: PlateRun) -> str:
    """Summarize how two files of one run disagree, without sample names; "" if they agree."""
    cq_offsets, unmatched_wells, renamed_wells = [], [], []
    for (name, _), (a, b) in _pair_wells(first, second).items():
        if not (a and b and _has_result(a) and _has_result(b)):
            if any(well and _has_result(well) and _is_used(well) for well in (a, b)):
                unmatched_wells.append(name)
            continue
        if (a.cq is None) != (b.cq is None):
            cq_offsets.append(0.0)
        elif (offset := abs((a.cq or 0) - (b.cq or 0))) > CQ_ROUNDING_TOLERANCE:
            cq_offsets.append(offset)
        if _has_other_setup(a, b):
            renamed_wells.append(name)
    clauses = []
    if cq_offsets:
        extent = f", by up to {max(cq_offsets):.2f} cycles" if any(cq_offsets) else ""
        clauses.append(f"the Cq differs in {format_count(len(cq_offsets), 'well')}{extent}")
    for text, names in (
        ("only one file has a result for", unmatched_wells),
        ("the sample, task or standard quantity differs in", renamed_wells),
    ):
        if names:
            clauses.append(f"{text} {format_truncated_list(dict.fromkeys(names))}")
    for noun, field in (("reference genes", "reference_genes"), ("calibrators", "calibrator")):
        values = [getattr(run.plates[0], field) for run in (first, second)]
        if all(values) and values[0] != values[1]:
            clauses.append(f"they state different {noun}")
    return ", and ".join(clauses)


def count_stated_fields(run: PlateRun) -> int:
    """Count the names and settings that affect results, to find the more complete of two files."""
    plate = run.plates[0]
    settings = (plate.reference_genes, plate.calibrator, plate.calibrator_group)
    has_efficiencies = any(percent != 100 for percent in plate.efficiencies.values())
    return sum(map(bool, (*settings, has_efficiencies, plate.multiplex))) + sum(
        bool(well.sample) + bool(well.target) + bool(well.quantity) + bool(well.group)
        for well in run.wells
        if well.cq
    )


def merge_paired_runs(
    runs: Sequence[PlateRun], chosen_files: Sequence[str] = ()
) -> tuple[list[PlateRun], list[InputError]]:
    """Keep one file of each instrument run. Return those, and an error for each other file.

    Of files that agree, the most complete is kept. Of files that differ, the last one named in
    `chosen_files` is kept, or else an export, whose `Plate.paired` then has the difference.
    """
    kept_runs: list[PlateRun] = []
    dropped: list[InputError] = []
    for group in _group_by_instrument_run(runs):
        preferred = group[0] if len(group) == 1 else _merge_group(group, chosen_files)
        kept_runs.append(preferred)
        problem = f"is the same instrument run as {_get_name(preferred)}, which is read"
        dropped += [
            CompanionFileError(problem, file=run.files[0].name)
            for run in group
            if run.files != preferred.files
        ]
    return kept_runs, dropped


def make_choice_error(run: PlateRun) -> InputError | None:
    """Return the error for a run whose files differ, unless `--use-file` has chosen one."""
    paired = run.plates[0].paired
    if not paired or not paired.difference or paired.is_chosen:
        return None
    names = [get_base_name(file.name) for file in paired.files]
    options = " or ".join(f'--use-file "{name}"' for name in (_get_name(run), *names))
    return InputError(
        f"is the same instrument run as {format_truncated_list(names)}, but {paired.difference}",
        f"Say which analysis to use, with {options}",
        file=run.files[0].name,
    )


def is_named_file(file_name: str, partial_name: str) -> bool:
    """Return whether `partial_name` is the path or member `file_name`, or its last parts."""
    file_path, partial_path = (
        "/" + name.casefold().replace("\\", "/").replace("!", "/").removeprefix("./")
        for name in (file_name, partial_name)
    )
    return file_path.endswith(partial_path)


def _group_by_instrument_run(runs: Sequence[PlateRun]) -> list[list[PlateRun]]:
    """Group the runs in order, comparing only files that share a key with a native one."""
    native_indices = [index for index, run in enumerate(runs) if run.plates[0].is_native]
    if not native_indices or len(runs) == 1:
        return [[run] for run in runs]
    groups: dict[int, list[PlateRun]] = {}
    group_by_index: dict[int, int] = {}
    natives_by_key: dict[str, list[int]] = defaultdict(list)
    for index in dict.fromkeys((*native_indices, *range(len(runs)))):
        run, keys = runs[index], list_pairing_keys(runs[index])
        candidates = sorted({other for key in keys for other in natives_by_key.get(key, ())})
        matches = [other for other in candidates if is_same_instrument_run(runs[other], run)]
        group_by_index[index] = group_by_index[matches[0]] if matches else index
        groups.setdefault(group_by_index[index], []).append(run)
        for key in keys if run.plates[0].is_native else ():
            natives_by_key[key].append(index)
    return [groups[index] for index in sorted(groups)]


def _merge_group(group: list[PlateRun], chosen_files: Sequence[str]) -> PlateRun:
    group = sorted(group, key=_rank_run)
    chosen = None
    for name in chosen_files:
        matches = [run for run in group if is_named_file(run.files[0].name, name)]
        chosen = matches[0] if len(matches) == 1 else chosen
    preferred = chosen or group[0]
    if not chosen and any(describe_difference(preferred, run) for run in group[1:]):
        preferred = min(group, key=lambda run: run.plates[0].is_native)
    others = [run for run in group if run is not preferred]
    difference = next(filter(None, (describe_difference(preferred, run) for run in others)), "")
    paired = PairedFiles(
        files=tuple(run.files[0] for run in others),
        difference=difference,
        fingerprint=_hash_value(sorted(set(map(_hash_results, group)))) if difference else "",
        is_chosen=chosen is not None,
    )
    plate = preferred.plates[0]
    # A threshold does not change the fluorescence, so an export can show the native curves.
    curve_source = next(
        filter(None, (run.plates[0].curve_source for run in (preferred, *others))), None
    )
    warnings = preferred.warnings
    if chosen and difference:
        other_names = format_truncated_list(map(_get_name, others))
        warnings += (f"{_get_name(preferred)} was chosen over {other_names}: {difference}",)
    plate = structs.replace(plate, paired=paired, curve_source=curve_source)
    return replace(preferred, plates=(plate,), warnings=warnings)


def _rank_run(run: PlateRun) -> tuple[int, bool, str]:
    return -count_stated_fields(run), not run.plates[0].is_native, run.files[0].name


def _get_name(run: PlateRun) -> str:
    return get_base_name(run.files[0].name)


def _get_well_name(well: Well) -> str:
    return format_well_name(well.position) if well.position else normalize_well_name(well.well)


def _pair_wells(
    first: PlateRun, second: PlateRun
) -> dict[tuple[str, str], tuple[Well | None, Well | None]]:
    """Join the wells by name and target or, where a file names no target, by name and dye."""
    runs = (first, second)
    fields = (
        f for f in ("target", "dye") if all(any(getattr(w, f) for w in r.wells) for r in runs)
    )
    field = next(fields, "")
    first_wells, second_wells = (
        {(_get_well_name(well), getattr(well, field, "")): well for well in run.wells}
        for run in runs
    )
    return {
        key: (first_wells.get(key), second_wells.get(key)) for key in first_wells | second_wells
    }


def _has_equal_cqs(first: PlateRun, second: PlateRun) -> bool:
    """Return whether most measured wells of the smaller file have their Cq in the other."""
    smaller, larger = sorted(([w for w in run.wells if w.cq] for run in (first, second)), key=len)
    cqs_by_well = defaultdict(list)
    for well in larger:
        cqs_by_well[_get_well_name(well)].append(well.cq or 0)
    matches = [
        any(_is_equal_when_rounded(cq, well.cq or 0) for cq in cqs_by_well[_get_well_name(well)])
        for well in smaller
    ]
    return sum(matches) > MAX_CHANCE_MATCHES and _is_majority(matches)


def _is_equal_when_rounded(first: float, second: float) -> bool:
    """Compare at the precision of the coarser value: replicate plates can agree within 0.005."""
    decimals = next(
        (n for n in (2, 3) if round(first, n) == first or round(second, n) == second), 4
    )
    return abs(first - second) <= 0.51 * 0.1**decimals


def _has_result(well: Well) -> bool:
    return well.status not in ("omitted", "missing")


def _is_used(well: Well) -> bool:
    return bool(well.cq or well.sample or well.role != "unknown")


def _has_other_setup(first: Well, second: Well) -> bool:
    if (first.sample and second.sample and first.sample != second.sample) or (
        first.role != second.role and first.target and second.target
    ):
        return True
    return bool(first.quantity and second.quantity) and not math.isclose(
        first.quantity or 0, second.quantity or 0, rel_tol=1e-4, abs_tol=5.1e-4
    )


def _is_majority(values: Sequence[bool]) -> bool:
    return 2 * sum(values) > len(values)


def _hash_results(run: PlateRun) -> str:
    plate = run.plates[0]
    wells = [(w.well, w.sample, w.target, w.role, w.status, w.cq, w.quantity) for w in run.wells]
    return _hash_value((wells, plate.reference_genes, plate.calibrator))


def _hash_value(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:16]
