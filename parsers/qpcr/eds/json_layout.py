"""The second `.eds` layout (Design & Analysis 2): JSON documents."""

import json
import re
from collections.abc import Iterator

import msgspec

from parsers.core.errors import InputError
from parsers.core.limits import MAX_CELLS, check_limit
from parsers.qpcr.eds.members import EdsMembers, make_damage_error
from parsers.qpcr.eds.model import (
    EXPORT_FIX,
    EdsExperiment,
    ReactionKey,
    ReactionResult,
    ReactionSetup,
    make_unanalysed_error,
    require_finished_run,
)
from parsers.qpcr.keywords import select_melt_temperatures
from parsers.qpcr.positions import PLATE_SHAPES
from parsers.tabular.cells import clean_text
lazy from parsers.qpcr.curves.model import CurvesByWell, add_curve, parse_curve

SUMMARY, RUN_SUMMARY, SETUP, PROGRAM, SETTINGS, RESULTS, RQ_SETTINGS = MEMBER_NAMES = (
    "summary.json",
    "run/run_summary.json",
    "setup/plate_setup.json",
    "setup/run_method.json",
    "primary/analysis_setting.json",
    "primary/analysis_result.json",
    "extensions/am.rq/relative_quantification_setting.json",
)
# A JSON string cannot hold a line break, so this never matches inside one.
_NAN_AT_LINE_END = re.compile(rb"NaN(?=,?\r?\n)")
_AMP_STATUS_FLAGS = ("NO_AMP", "INCONCLUSIVE")
_MAX_OBJECTS = 500_000  # 20 for each of an OpenArray's 3,072 wells would be 61,440


class _JsonRecord(msgspec.Struct, rename="camel", gc=False):
    """The decoder skips undeclared keys without allocating them, which includes the curves."""


class _JsonSummary(_JsonRecord):
    name: str | None = None
    instrument_type: str | None = None
    run_status: str = ""
    end_time: float | None = None  # in RUN_SUMMARY


class _JsonName(_JsonRecord):
    name: str
    reporter: str | None = None  # of a target
    biogroup: str | None = None  # of a sample


class _JsonAssignment(_JsonRecord):
    target_name: str
    task: str | None = None
    quantity: float | None = None


class _JsonWell(_JsonRecord):
    index: int
    sample_name: str | None = None
    omitted: bool = False
    target_assignments: tuple[_JsonAssignment, ...] = ()


class _JsonSetup(_JsonRecord):
    block_type: str
    samples: tuple[_JsonName, ...] = ()
    targets: tuple[_JsonName, ...] = ()
    wells: tuple[_JsonWell, ...] = ()


class _JsonStage(_JsonRecord):
    repeat: int = 1


class _JsonProgram(_JsonRecord):
    stages: tuple[_JsonStage, ...] = ()


class _JsonSettings(_JsonRecord):
    cq_algorithm_type: str = "CT"
    cq_analysis_stage_number: int = 0


class _JsonRqSettings(_JsonRecord):
    endo_control_target_names: tuple[str, ...] | None = None
    ref_sample_name: str | None = None
    ref_group_name: str | None = None


class _JsonAmplification(_JsonRecord):
    cq: float | None = None
    amp_status: str | None = None
    flags: tuple[str, ...] = ()


class _JsonCurve(_JsonRecord):
    delta_rn: tuple[float | None, ...] = ()


class _JsonMeltPeaks(_JsonRecord):
    melt_temperatures: tuple[float | None, ...] | None = None


class _JsonMeltCurve(_JsonRecord):
    derivative_rn_temperatures: tuple[float | None, ...] | None = None
    derivative_rn: tuple[float | None, ...] | None = None


class _JsonReaction[A, M](_JsonRecord):
    target_name: str = ""
    omitted: bool = False
    amplification_result: A | None = None
    melt_result: M | None = None


class _JsonWellResult[A, M](_JsonRecord):
    well_index: int
    sample_name: str | None = None
    reaction_results: tuple[_JsonReaction[A, M], ...] = ()


class _JsonResults[A, M](_JsonRecord):
    well_results: tuple[_JsonWellResult[A, M], ...] = ()


def read_json_experiment(members: EdsMembers) -> EdsExperiment:
    summary = _decode_member(members[SUMMARY], SUMMARY, _JsonSummary)
    require_finished_run(summary.run_status)
    setup = _decode_member(members[SETUP], SETUP, _JsonSetup)
    size = re.search(r"\d{2,4}", setup.block_type.replace("TAC", "384"))
    if not (shape := PLATE_SHAPES.get(int(size[0]) if size else 0)):
        raise InputError(f"has the unknown block type {setup.block_type[:40]!r}", EXPORT_FIX)
    if RESULTS not in members:
        raise make_unanalysed_error()
    settings = _decode_member(members[SETTINGS], SETTINGS, _JsonSettings)
    stages = dict(enumerate(_decode_member(members[PROGRAM], PROGRAM, _JsonProgram).stages, 1))
    stage = stages.get(settings.cq_analysis_stage_number)
    rq_settings = _decode_member(members.get(RQ_SETTINGS, b"{}"), RQ_SETTINGS, _JsonRqSettings)
    run_summary = _decode_member(members.get(RUN_SUMMARY, b"{}"), RUN_SUMMARY, _JsonSummary)
    return EdsExperiment(
        dialect="Applied Biosystems Design & Analysis 2",
        instrument=summary.instrument_type or "",
        names=(summary.name or "",),
        end_time_ms=run_summary.end_time,
        shape=shape,
        cycles=stage.repeat if stage and 1 < stage.repeat < 1000 else None,
        setups=dict(_iter_setups(setup)),
        results=_build_results(members),
        cq_method="crt" if settings.cq_algorithm_type == "CRT" else "ct",
        reference_genes=tuple(map(clean_text, rq_settings.endo_control_target_names or ())),
        calibrator=clean_text(rq_settings.ref_sample_name or ""),
        calibrator_group=clean_text(rq_settings.ref_group_name or ""),
        group_by_sample={
            clean_text(sample.name): clean_text(sample.biogroup or "") for sample in setup.samples
        },
    )


def read_json_curves(members: EdsMembers) -> CurvesByWell:
    """Return the curves by well number, counted from 1."""
    curves: CurvesByWell = {}
    document = _decode_member(members[RESULTS], RESULTS, _JsonResults[_JsonCurve, _JsonMeltCurve])
    for well in document.well_results:
        for reaction in well.reaction_results:
            name, target = str(well.well_index + 1), reaction.target_name
            if result := reaction.amplification_result:
                curve = parse_curve(None, result.delta_rn, "ΔRn")
                add_curve(curves, name, target, "amplification", curve)
            if melt := reaction.melt_result:
                temperatures = melt.derivative_rn_temperatures or ()
                curve = parse_curve(temperatures, melt.derivative_rn or (), "−dRn/dT")
                add_curve(curves, name, target, "melt", curve)
    return curves


def _decode_member[T](data: bytes, member: str, record_type: type[T]) -> T:
    """Decode JSON in which the vendor writes bare NaN and Infinity; those become None."""
    if len(data) > 2 * _MAX_OBJECTS:
        check_limit(data.count(b"{") + data.count(b"["), _MAX_OBJECTS, "JSON objects", EXPORT_FIX)
        check_limit(data.count(b","), MAX_CELLS, "JSON values", EXPORT_FIX)
    try:
        try:
            return msgspec.json.decode(_NAN_AT_LINE_END.sub(b"null", data), type=record_type)
        except msgspec.DecodeError:  # a constant within a line needs the slower, lenient parser
            return msgspec.convert(json.loads(data, parse_constant=lambda _: None), record_type)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise make_damage_error(member, error) from error


def _iter_setups(setup: _JsonSetup) -> Iterator[tuple[ReactionKey, ReactionSetup]]:
    dyes = {target.name: target.reporter or "" for target in setup.targets}
    for well in setup.wells:
        for assignment in well.target_assignments:
            reaction = ReactionSetup(
                sample=clean_text(well.sample_name or ""),
                dye=dyes.get(assignment.target_name, ""),
                task=assignment.task or "",
                quantity=assignment.quantity,
                is_omitted=well.omitted,
            )
            yield (well.index, clean_text(assignment.target_name)), reaction


def _build_results(members: EdsMembers) -> dict[ReactionKey, ReactionResult]:
    results = {}
    document = _decode_member(
        members[RESULTS], RESULTS, _JsonResults[_JsonAmplification, _JsonMeltPeaks]
    )
    for well in document.well_results:
        for reaction in well.reaction_results:
            key = (well.well_index, clean_text(reaction.target_name))
            if key in results:
                raise make_damage_error(RESULTS, f"well index {key[0]} has two results")
            if reaction.amplification_result or reaction.omitted:
                result = reaction.amplification_result or _JsonAmplification()
                cq = result.cq if result.cq and result.cq > 0 else None  # -1 is undetermined
                has_status_flag = cq and result.amp_status in _AMP_STATUS_FLAGS
                status_flags = (result.amp_status or "",) if has_status_flag else ()
                peaks = (reaction.melt_result or _JsonMeltPeaks()).melt_temperatures or ()
                results[key] = ReactionResult(
                    sample=clean_text(well.sample_name or ""),
                    cq=cq,
                    is_omitted=reaction.omitted,
                    flags=(*result.flags, *status_flags),
                    melt_temperatures=select_melt_temperatures(peaks),
                )
    return results
