"""Builders of simulated `.eds` files in both layouts, and of their text exports."""

import json
import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from xml.sax.saxutils import escape

from tests.builders import make_zip

END_TIME = datetime(2026, 3, 4, 12, 30, 41, tzinfo=UTC)
TEMPERATURES = [60 + step / 2 for step in range(71)]


class Reaction(NamedTuple):
    index: int
    sample: str
    target: str
    cq: float | None
    task: str = "UNKNOWN"
    quantity: float = 1.0
    is_omitted: bool = False
    melt_temperatures: tuple = ()


def simulate_reactions(samples=("S1", "S2", "S3"), shift=0.0):
    """Return duplicates of ACTB and TP63 for each sample, in consecutive wells."""
    return [
        Reaction(4 * row + column, sample, target, round(cq + shift + 0.73117 * (row % 7), 5))
        for row, sample in enumerate(samples)
        for column, (target, cq) in enumerate(
            [("ACTB", 18.11231), ("ACTB", 18.20457), ("TP63", 24.31873), ("TP63", 24.42119)]
        )
    ]


def simulate_amplification(cq, cycles=40):
    return [round(3 / (1 + 2.0 ** ((cq or 99) + 4 - cycle)), 5) for cycle in range(1, cycles + 1)]


def simulate_melt_derivative(peaks):
    """Return −dF/dT at TEMPERATURES. Each further peak has half the height of the one before."""
    return [
        round(sum(math.exp(-((t - peak) ** 2) / 2) / 2**rank for rank, peak in enumerate(peaks)), 5)
        for t in TEMPERATURES
    ]


def _join_cells(*cells):
    return "\t".join(map(str, cells)) + "\r\n"


def _make_feature_map(feature_id, items):
    values = "".join(
        f"<FeatureValue><Index>{index}</Index><FeatureItem>{item}</FeatureItem></FeatureValue>"
        for index, item in items
    )
    return f"<FeatureMap><Feature><Id>{feature_id}</Id></Feature>{values}</FeatureMap>"


def _make_plate_setup(reactions, shape):
    samples = [(r.index, f"<Sample><Name>{escape(r.sample)}</Name></Sample>") for r in reactions]
    tasks = [
        (
            r.index,
            f"<DetectorTaskList><DetectorTask><Task>{r.task}</Task><Concentration>{r.quantity}"
            f"</Concentration><Detector><Name>{escape(r.target)}</Name><Reporter>SYBR</Reporter>"
            "</Detector></DetectorTask></DetectorTaskList>",
        )
        for r in reactions
    ]
    wells = "".join(
        f"<Well><Index>{r.index}</Index><IsOmit>{str(r.is_omitted).lower()}</IsOmit></Well>"
        for r in reactions
    )
    return (
        f"<Plate><Rows>{shape[0]}</Rows><Columns>{shape[1]}</Columns>"
        f"{_make_feature_map('sample', samples)}{_make_feature_map('detector-task', tasks)}"
        f"<Wells>{wells}</Wells></Plate>"
    )


def make_xml_members(
    reactions, *, name="run", state="COMPLETE", end_time=END_TIME, cycles=40, shape=(8, 12)
):
    """Return the members of a comparative Ct run with reference ACTB and calibrator S1."""
    results = "Session Name\t\r\nWell\tSample Name\tDetector\tTask\tCt\tAvg Ct\r\n"
    melts = "Session Name\t\r\nWell\tSample Name\tDetector\tTask\tTm\r\n"
    for r in (reaction for reaction in reactions if not reaction.is_omitted):
        curve = simulate_amplification(r.cq, cycles)
        results += _join_cells(r.index, r.sample, r.target, "Target", r.cq or float(cycles), "")
        results += _join_cells("Rn values", *curve) + _join_cells("Delta Rn values", *curve)
        if peaks := r.melt_temperatures:
            melts += _join_cells(r.index, r.sample, r.target, "Target", ",".join(map(str, peaks)))
            melts += _join_cells("Delta Rn Sample Temperatures", *TEMPERATURES)
            melts += _join_cells("Delta Rn values", *simulate_melt_derivative(peaks))
    settings = "".join(
        f"<JaxbSettingValue><Name>{key}</Name><JaxbValueItem><StringValue>{value}</StringValue>"
        "</JaxbValueItem></JaxbSettingValue>"
        for key, value in (("EndogenousControl", "ACTB"), ("Calibrator", reactions[0].sample))
    )
    members = {
        "experiment.xml": f"<Experiment><Name>{name}</Name><RunState>{state}</RunState>"
        f"<RunEndTime>{int(end_time.timestamp() * 1000) if end_time else 0}</RunEndTime>"
        "</Experiment>",
        "plate_setup.xml": _make_plate_setup(reactions, shape),
        "tcprotocol.xml": "<TCProtocol><TCStage><StageFlag>CYCLING</StageFlag>"
        f"<NumOfRepetitions>{cycles}</NumOfRepetitions></TCStage></TCProtocol>",
        "analysis_protocol.xml": "<JaxbAnalysisProtocol><JaxbAnalysisSettings>"
        f"<Type>simulated.IDDCtAnalysisSettings</Type>{settings}</JaxbAnalysisSettings>"
        "</JaxbAnalysisProtocol>",
        "analysis_result.txt": results,
        "meltcuve_result.txt": melts,
    }
    return {f"apldbio/sds/{member}": text for member, text in members.items()}


def make_json_members(reactions, *, name="run", state="COMPLETED", cycles=40):
    def make_result(r):
        curve = simulate_amplification(r.cq, cycles)
        amplification = {"cq": r.cq or -1.0, "deltaRn": curve, "cqConf": math.nan}
        melt = {
            "meltTemperatures": r.melt_temperatures,
            "derivativeRnTemperatures": TEMPERATURES,
            "derivativeRn": simulate_melt_derivative(r.melt_temperatures),
        }
        return {
            "targetName": r.target,
            "omitted": r.is_omitted,
            "meltResult": melt if r.melt_temperatures else None,
            "amplificationResult": amplification,
        }

    wells = [
        {
            "index": r.index,
            "sampleName": r.sample,
            "targetAssignments": [{"targetName": r.target, "task": r.task, "quantity": r.quantity}],
        }
        for r in reactions
    ]
    results = [
        {"wellIndex": r.index, "sampleName": r.sample, "reactionResults": [make_result(r)]}
        for r in reactions
    ]
    members = {
        "summary.json": {"name": name, "runStatus": state},
        "run/run_summary.json": {"endTime": int(END_TIME.timestamp() * 1000)},
        "setup/plate_setup.json": {
            "blockType": "BLOCK_96W_02ML",
            "samples": [{"name": reactions[0].sample, "biogroup": "control"}],
            "targets": [{"name": r.target, "reporter": "SYBR"} for r in reactions],
            "wells": wells,
        },
        "setup/run_method.json": {"stages": [{"repeat": 1}, {"repeat": cycles}]},
        "primary/analysis_setting.json": {"cqAlgorithmType": "CT", "cqAnalysisStageNumber": 2},
        "primary/analysis_result.json": {"wellResults": results},
        "extensions/am.rq/relative_quantification_setting.json": {
            "endoControlTargetNames": ["ACTB"],
            "refSampleName": reactions[0].sample,
        },
    }
    return {member: json.dumps(document, indent=1) for member, document in members.items()}


def make_eds(reactions, **options):
    return make_zip(make_xml_members(reactions, **options))


def make_export(reactions, *, name="run", end_time=END_TIME):
    """Return the text export, with three decimals and a local time five hours behind UTC."""
    local_time = "Not Started"
    if end_time:
        local_time = f"{end_time - timedelta(hours=5):%Y-%m-%d %H:%M:%S %p} EST"
    text = (
        f"* Block Type = 96-Well Block (0.2mL)\n* Experiment File Name = D:\\runs\\{name}.eds\n"
        f"* Experiment Run End Time = {local_time}\n\n[Results]\n"
        "Well\tOmit\tSample Name\tTarget Name\tTask\tReporter\tCT\tTm1\tTm2\tComments\n"
    )
    for r in reactions:
        cq = f"{r.cq:.3f}" if r.cq else "Undetermined"
        peaks = (*r.melt_temperatures, "", "")[:2]
        cells = (r.index + 1, r.is_omitted, r.sample, r.target, r.task, "SYBR", cq, *peaks, "")
        text += "\t".join(map(str, cells)) + "\n"
    return text
