"""Conversion of an `.eds` to a plate. Only the stored Cq is used; none is computed."""

from datetime import datetime

from parsers.core.errors import InputError
from parsers.core.model import CurveSource, InputFile, Plate, PlateRun, Well, WellStatus
from parsers.core.source import Source, attach_file_name
from parsers.qpcr.cq_values import MAX_CQ
from parsers.qpcr.eds import json_layout, xml_layout
from parsers.qpcr.eds.members import extract_members, make_damage_error
from parsers.qpcr.eds.model import EdsExperiment, ReactionKey, make_unanalysed_error
from parsers.qpcr.keywords import resolve_well_role
from parsers.qpcr.metadata import derive_plate_name, normalize_run_names
from parsers.qpcr.positions import format_well_name
lazy from parsers.qpcr.curves.model import CurvesByWell

_MEMBER_NAMES = frozenset((*xml_layout.MEMBER_NAMES, *json_layout.MEMBER_NAMES))
_VALID_TIMES_MS = (8e11, 4e12)  # 1995 to 2096; a run that never started has 0
_MAX_TARGETS_PER_WELL = 20  # the instruments have at most 6 filters


def read_eds(source: Source) -> PlateRun:
    """Raise UnfinishedRunError for a run in progress, and InputError for one with no Cq."""
    with attach_file_name(source.name):
        members = extract_members(source, _MEMBER_NAMES)
        # Design & Analysis 2 can keep the XML members of a file that it has converted.
        if json_layout.SUMMARY in members:
            experiment = json_layout.read_json_experiment(members)
        else:
            experiment = xml_layout.read_xml_experiment(members)
        _require_current_analysis(experiment)
    file, name = InputFile(source.name, source.sha256), derive_plate_name(source.name)
    time_ms = experiment.end_time_ms or 0
    end_time = int(time_ms // 1000) if _VALID_TIMES_MS[0] < time_ms < _VALID_TIMES_MS[1] else None
    plate = Plate(
        name=name,
        file=file,
        dialect=experiment.dialect,
        instrument=experiment.instrument,
        # In local time, as in an export.
        date=datetime.fromtimestamp(end_time).astimezone().date().isoformat() if end_time else "",
        shape=experiment.shape,
        cq_method=experiment.cq_method,
        cycles=experiment.cycles,
        reference_genes=experiment.reference_genes,
        calibrator=experiment.calibrator,
        calibrator_group=experiment.calibrator_group,
        confidence=experiment.confidence,
        is_native=True,
        run_names=normalize_run_names((*experiment.names, source.name)),
        end_time=end_time,
        curve_source=CurveSource(file, "eds", source.path or source.data),
    )
    keys = sorted(experiment.setups, key=lambda key: key[0])
    wells = tuple(_build_well(experiment, key, name) for key in keys)
    return PlateRun(plates=(plate,), wells=wells, files=(file,))


def read_eds_curves(source: Source) -> CurvesByWell:
    members = extract_members(source, _MEMBER_NAMES)
    if json_layout.SUMMARY in members:
        return json_layout.read_json_curves(members)
    return xml_layout.read_xml_curves(members)


def _require_current_analysis(experiment: EdsExperiment) -> None:
    """Raise InputError unless the stored results are those of the stored plate set-up."""
    if not experiment.results:
        raise make_unanalysed_error()
    well_count = experiment.shape[0] * experiment.shape[1]
    if len(experiment.setups) > well_count * _MAX_TARGETS_PER_WELL:
        raise make_damage_error("plate_setup", f"it has {len(experiment.setups):,} reactions")
    for index, _ in (*experiment.setups, *experiment.results):
        if not 0 <= index < well_count:
            raise make_damage_error("plate_setup", f"well index {index} is outside the plate")
    for key, result in experiment.results.items():
        setup = experiment.setups.get(key)
        if result.cq and result.cq > MAX_CQ:
            raise make_damage_error("analysis_result", f"{result.cq} is not a cycle number")
        if not key[1] and setup is None:  # a well with no target
            continue
        # The result text may be in a code page that cannot hold a non-ASCII name.
        if setup is None or (setup.sample != result.sample and setup.sample.isascii()):
            raise _make_outdated_error(format_well_name(divmod(key[0], experiment.shape[1])))


def _make_outdated_error(well: str) -> InputError:
    return make_unanalysed_error(
        f"has another sample or target for well {well} in its set-up than in its stored results"
    )


def _build_well(experiment: EdsExperiment, key: ReactionKey, plate: str) -> Well:
    setup, result = experiment.setups[key], experiment.results.get(key)
    position = divmod(key[0], experiment.shape[1])
    role = resolve_well_role(setup.task, setup.sample)
    cq = result.cq if result else None
    status: WellStatus = "measured" if cq else "undetected" if result else "missing"
    if setup.is_omitted or (result and result.is_omitted):
        status = "omitted"
    has_quantity = role == "standard" and setup.quantity and 0 < setup.quantity < float("inf")
    return Well(
        plate=plate,
        well=format_well_name(position),
        sample=setup.sample,
        group=experiment.group_by_sample.get(setup.sample, ""),
        target=key[1],
        dye=setup.dye,
        role=role,
        cq=cq if status == "measured" else None,
        status=status,
        cq_text=str(cq) if cq else "Undetermined" if status == "undetected" else "",
        stored_cq=cq,
        quantity=setup.quantity if has_quantity else None,
        flags=tuple(sorted({*setup.flags, *result.flags})) if result else (),
        melt_temperatures=result.melt_temperatures if result else (),
        position=position,
    )
