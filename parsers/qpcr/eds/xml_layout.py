"""The first `.eds` layout (StepOne, 7500, ViiA 7, QuantStudio 1.x): XML and tab-separated text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lxml import etree

from parsers.core.errors import InputError
from parsers.core.limits import MAX_ROWS, check_limit
from parsers.core.source import decode_text
from parsers.core.xml_documents import Element, check_element_count, parse_xml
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
from parsers.qpcr.keywords import parse_cq_number, parse_melt_temperatures
from parsers.qpcr.metadata import to_confidence_level
from parsers.qpcr.positions import PLATE_SHAPES
from parsers.qpcr.unsupported import make_genotyping_error
from parsers.tabular.cells import clean_text
from parsers.tabular.numbers import parse_number
lazy from parsers.qpcr.curves.model import CurvesByWell, add_curve, parse_curve

EXPERIMENT, SETUP, PROGRAM, SETTINGS, RESULTS, MELT_RESULTS = MEMBER_NAMES = tuple(
    f"apldbio/sds/{name}"
    for name in (
        *("experiment.xml", "plate_setup.xml", "tcprotocol.xml", "analysis_protocol.xml"),
        *("analysis_result.txt", "meltcuve_result.txt"),  # the vendor's spelling
    )
)
# The stored flag codes, and their names in an export. Other codes are reported as they are.
_FLAG_NAMES = {
    "BAF": "BLFAIL", "BPR": "BADROX", "CAF": "CTFAIL", "CC": "CQCONF", "EAF": "EXPFAIL",
    "EW": "NOSIGNAL", "FOS": "OFFSCALE", "HRN": "NOISE", "HSD": "HIGHSD", "NA": "NOAMP",
    "NHC": "AMPNC", "NS": "SPIKE", "ORG": "OUTLIERRG", "ROXDROP": "PRFDROP",
    "ROXLOW": "PRFLOW", "TAF": "THOLDFAIL",
}  # fmt: skip
_AMP_STATUS_FLAGS = {"-1": ("NO_AMP",), "0": ("INCONCLUSIVE",)}
_INSTRUMENT_NAMES = {"appletini": "QuantStudio 3 or 5"}
_MAX_COLUMNS = 100
_MAX_RECORDS = 65536  # 20 times the wells of an OpenArray


class _ResultRecord(NamedTuple):
    """A reaction's line of results, and the labelled lines that follow it."""

    key: ReactionKey
    cells: dict[str, str]  # by header
    series: dict[str, str]  # the unsplit rest of each line, by label


def read_xml_experiment(members: EdsMembers) -> EdsExperiment:
    experiment = _parse_member(members[EXPERIMENT], EXPERIMENT)
    require_finished_run(_get_text(experiment, "RunState"))
    plate = _parse_member(members[SETUP], SETUP)
    if next(plate.iter("MarkerTask"), None) is not None:
        raise make_genotyping_error("")
    if RESULTS not in members:
        raise make_unanalysed_error()
    algorithm = _read_settings(members, b"IAlgorithmSelectSettings").get("AlgorithmName")
    if algorithm and algorithm != "default":
        raise InputError(
            f"was analysed with the algorithm {algorithm[:40]!r}, whose stored values we cannot "
            "interpret",
            EXPORT_FIX,
        )
    shape = (_parse_integer(plate, "Rows", SETUP), _parse_integer(plate, "Columns", SETUP))
    if shape not in PLATE_SHAPES.values():
        raise make_damage_error(SETUP, f"no plate has {shape[0]} rows and {shape[1]} columns")
    records = _read_records(members, RESULTS)
    cycles = _count_cycles(members, records)
    settings = _read_settings(members, b"IDDCtAnalysisSettings")
    instrument = _get_text(experiment, "InstrumentTypeId")
    return EdsExperiment(
        dialect="Applied Biosystems",
        instrument=_INSTRUMENT_NAMES.get(instrument, instrument),
        names=(_get_text(experiment, "Name"), _get_text(experiment, "FileName")),
        end_time_ms=parse_number(_get_text(experiment, "RunEndTime")),
        shape=shape,
        cycles=cycles,
        setups=dict(_iter_setups(plate)),
        results=_build_results(members, records, cycles),
        reference_genes=tuple(filter(None, [settings.get("EndogenousControl")])),
        calibrator=settings.get("Calibrator", ""),
        confidence=to_confidence_level(parse_number(settings.get("RQConfidence", ""))),
        group_by_sample=dict(_iter_groups(records)),
    )


def read_xml_curves(members: EdsMembers) -> CurvesByWell:
    """Return the curves by well number, counted from 1."""
    curves: CurvesByWell = {}
    for (index, target), _, series in _read_records(members, RESULTS):
        curve = parse_curve(None, series.get("Delta Rn values", "").split(), "ΔRn")
        add_curve(curves, str(index + 1), target, "amplification", curve)
    for (index, target), _, series in _read_records(members, MELT_RESULTS):
        temperatures = series.get("Delta Rn Sample Temperatures", "").split()
        curve = parse_curve(temperatures, series.get("Delta Rn values", "").split(), "−dRn/dT")
        add_curve(curves, str(index + 1), target, "melt", curve)
    return curves


def _parse_member(xml: bytes, member: str) -> Element:
    check_element_count(xml, "")
    try:
        return parse_xml(xml, "")
    except etree.XMLSyntaxError as error:
        raise make_damage_error(member, error.msg) from error


def _get_text(element: Element, path: str) -> str:
    return clean_text(element.findtext(path) or "")


def _parse_integer(element: Element, path: str, member: str) -> int:
    return _to_integer(element.findtext(path), path, member)


def _to_integer(text: str | None, field: str, member: str) -> int:
    if not (text and len(text) < 10 and text.isascii() and text.isdecimal()):
        raise make_damage_error(member, f"{field} is {text!r}, not an integer")
    return int(text)


def _read_settings(members: EdsMembers, settings_type: bytes) -> dict[str, str]:
    """Parse only the first block of `settings_type`: the rest is a block for each well."""
    xml, end_tag = members.get(SETTINGS, b""), b"</JaxbAnalysisSettings>"
    if (type_offset := xml.find(settings_type + b"<")) < 0:
        return {}
    start, end = xml.rfind(b"<JaxbAnalysisSettings", 0, type_offset), xml.find(end_tag, type_offset)
    block = _parse_member(xml[start : end + len(end_tag)], SETTINGS)
    return {
        _get_text(setting, "Name"): _get_text(setting, "JaxbValueItem/*")
        for setting in block.iterfind("JaxbSettingValue")
    }


def _count_cycles(members: EdsMembers, records: list[_ResultRecord]) -> int:
    """Return the cycle count of the analysed stage, which is the stored Cq of `Undetermined`."""
    stage_cycles = {
        _parse_integer(stage, "NumOfRepetitions", PROGRAM)
        for stage in _parse_member(members[PROGRAM], PROGRAM).iterfind("TCStage")
        if stage.findtext("StageFlag") == "CYCLING"
    }
    if not records or not stage_cycles:
        raise make_unanalysed_error()
    # The curve's length also covers a program with several cycling stages, or with added cycles.
    if point_count := len(records[0].series.get("Rn values", "").split()):
        return point_count
    if len(stage_cycles) > 1:
        raise InputError("has several cycling stages, and does not say which has Cq", EXPORT_FIX)
    return stage_cycles.pop()


def _iter_features(plate: Element, feature_id: str) -> Iterator[tuple[int, Element]]:
    for feature_map in plate.iterchildren("FeatureMap"):
        if feature_map.findtext("Feature/Id") == feature_id:
            for value in feature_map.iterchildren("FeatureValue"):
                # This is several times as fast as `findtext`.
                texts = {child.tag: child.text for child in value}
                yield _to_integer(texts.get("Index"), "Index", SETUP), value


def _iter_setups(plate: Element) -> Iterator[tuple[ReactionKey, ReactionSetup]]:
    samples = {
        index: clean_text(name.text or "")
        for index, value in _iter_features(plate, "sample")
        for sample in value.iter("Sample")
        for name in sample.iterchildren("Name")
    }
    omitted_indices, flag_codes = set(), {}
    for well in plate.iterfind("Wells/Well"):
        fields = [(child.tag, child.text or "") for child in well]
        index = _to_integer(dict(fields).get("Index"), "Index", SETUP)
        if ("IsOmit", "true") in fields:
            omitted_indices.add(index)
        # A code applies to the whole well, and `CODE-target` to one target.
        flag_codes[index] = [text.partition("-") for tag, text in fields[:100] if tag == "FlagName"]
    for index, value in _iter_features(plate, "detector-task"):
        for task in value.iter("DetectorTask"):
            texts = {
                child.tag: child.text or ""
                for child in task.iter("Task", "Concentration", "Name", "Reporter")
            }
            target = clean_text(texts.get("Name", ""))
            flags = {
                _FLAG_NAMES.get(code, code)
                for code, _, flagged_target in flag_codes.get(index, ())
                if flagged_target in ("", target)
            }
            is_standard = texts.get("Task") == "STANDARD"
            setup = ReactionSetup(
                sample=samples.get(index, ""),
                dye=texts.get("Reporter", ""),
                task=texts.get("Task", ""),
                quantity=parse_number(texts.get("Concentration", "")) if is_standard else None,
                is_omitted=index in omitted_indices,
                flags=tuple(flags),
            )
            yield (index, target), setup


def _read_records(members: EdsMembers, member: str) -> list[_ResultRecord]:
    data = members.get(member, b"")
    if len(data) > MAX_ROWS:
        check_limit(data.count(b"\n"), MAX_ROWS, "rows", EXPORT_FIX)
    records: list[_ResultRecord] = []
    headers: list[str] = []
    for line in decode_text(data).split("\n") if data else ():
        label, _, rest = line.partition("\t")
        if label == "Well":
            headers = rest.strip().split("\t", _MAX_COLUMNS)
            if "Call" in headers and "Ct" not in headers:
                raise make_genotyping_error("")
        elif label.isdecimal():
            cells = dict(zip(headers, rest.rstrip("\r").split("\t", _MAX_COLUMNS), strict=False))
            if "Detector" not in cells or len(records) > _MAX_RECORDS:
                raise make_damage_error(member, f"the line of well index {label} is no result")
            key = (_to_integer(label, "Well", member), clean_text(cells["Detector"]))
            records.append(_ResultRecord(key, cells, {}))
        elif records:
            records[-1].series[label] = rest
    return records


def _build_results(
    members: EdsMembers, records: list[_ResultRecord], cycles: int
) -> dict[ReactionKey, ReactionResult]:
    melt_temperatures = {
        key: parse_melt_temperatures(re.split("[,;]", cells.get("Tm", ""), maxsplit=10))
        for key, cells, _ in _read_records(members, MELT_RESULTS)
    }
    results = {}
    for key, cells, _ in records:
        text = cells.get("Ct")
        cq = parse_cq_number(text or "")
        if key in results:
            raise make_damage_error(RESULTS, f"well index {key[0]} has two results for {key[1]}")
        if cq is None and text not in ("", "NaN", "Undetermined"):
            raise make_damage_error(RESULTS, f"the Ct of well index {key[0]} is {text!r}")
        if text:  # an empty cell: the well was not analysed
            is_measured = cq is not None and 0 < cq < cycles
            results[key] = ReactionResult(
                sample=clean_text(cells.get("Sample Name", "")),
                cq=cq if is_measured else None,
                flags=_AMP_STATUS_FLAGS.get(cells.get("Amp Status", ""), ()) if is_measured else (),
                melt_temperatures=melt_temperatures.get(key, ()),
            )
    return results


def _iter_groups(records: list[_ResultRecord]) -> Iterator[tuple[str, str]]:
    """Yield (sample, group) from a comparative Ct run's lines: well, group, sample, target ..."""
    for _, cells, series in records:
        match series.get("DDCT Values", "").split("\t", 3):
            case [_, group, sample, _] if sample == cells.get("Sample Name") and group != "null":
                yield clean_text(sample), clean_text(group)
