"""Melt QC of dye assays, on simulated plates and public files."""

import numpy as np
import pytest

from parsers.core.source import load_source
from parsers.qpcr.curves.model import Curve
from parsers.qpcr.curves.peaks import add_melt_temperatures, find_melt_peaks
from parsers.registry import read_source
from tests.parsers.qpcr.eds.builders import (
    TEMPERATURES,
    make_eds,
    make_export,
    simulate_melt_derivative,
    simulate_reactions,
)
from tests.report.builders import process_files


def simulate_melts(peaks_by_index):
    return [
        reaction._replace(
            melt_temperatures=peaks_by_index.get(
                reaction.index, (80.0 if reaction.target == "ACTB" else 86.0,)
            )
        )
        for reaction in simulate_reactions()
    ]


def make_rdml(reactions):
    """Return RDML with raw melt fluorescence, whose negative derivative has the given peaks."""
    reacts = ""
    for r in reactions:
        fluorescence = 50 - np.cumsum(simulate_melt_derivative(r.melt_temperatures))
        points = "".join(
            f"<mdp><tmp>{temperature}</tmp><fluor>{value}</fluor></mdp>"
            for temperature, value in zip(TEMPERATURES, fluorescence, strict=True)
        )
        reacts += (
            f'<react id="{r.index + 1}"><sample id="{r.sample}"/><data><tar id="{r.target}"/>'
            f"<cq>{r.cq}</cq>{points}</data></react>"
        )
    plate_format = "<pcrFormat><rows>8</rows><columns>12</columns></pcrFormat>"
    run = f'<run id="1">{plate_format}{reacts}</run>'
    return f'<rdml><experiment id="1">{run}</experiment></rdml>'


def list_melt_findings(name, content):
    data = content.encode() if isinstance(content, str) else content
    return [
        (verdict.sample, finding.rule, finding.level)
        for verdict in process_files({name: data}, housekeeping=("ACTB",)).checks.verdicts
        for finding in verdict.findings
        if finding.rule.startswith("melt")
    ]


@pytest.mark.parametrize(
    ("name", "make_file"), [("a.eds", make_eds), ("a.txt", make_export), ("a.rdml", make_rdml)]
)
def test_second_peak_and_offset_tm_warn_in_every_format(name, make_file):
    reactions = simulate_melts({1: (81.5,), 4: (80.0, 73.0), 10: (83.0,)})
    assert list_melt_findings(name, make_file(reactions)) == [
        ("S2", "melt_peaks", "warn"),
        ("S3", "melt_temperature", "warn"),
    ]


@pytest.mark.parametrize("dye", ["FAM", "465-510"])
def test_dye_that_is_named_after_its_channel_is_checked(dye):
    export = make_export(simulate_melts({4: (80.0, 73.0)})).replace("SYBR", dye)
    assert list_melt_findings("a.txt", export) == [("S2", "melt_peaks", "warn")]


def test_probe_assays_and_undetected_omitted_or_blank_wells_are_not_checked():
    reactions = simulate_melts(dict.fromkeys((0, 4, 8), (70.0, 75.0)))
    assert list_melt_findings("a.txt", make_export(reactions).replace("SYBR", "VIC")) == []
    reactions[0] = reactions[0]._replace(cq=None)
    reactions[4] = reactions[4]._replace(is_omitted=True)
    reactions[8] = reactions[8]._replace(sample="", task="NTC", cq=38.5)
    assert list_melt_findings("a.txt", make_export(reactions)) == []


def test_noise_is_no_second_peak():
    noise = np.random.default_rng(0).normal(0, 0.08, len(TEMPERATURES))
    curve = Curve(np.array(TEMPERATURES), simulate_melt_derivative([80]) + noise, "")
    assert find_melt_peaks(curve) == pytest.approx((80,), abs=0.5)


@pytest.mark.parametrize(
    "name", ["qpcr/rdml/excluded_wells_v14.rdml", "qpcr-native/lc96_excluded_standard.lc96p"]
)
def test_noise_and_shoulders_in_public_curves_are_no_peaks(shared, name):
    run = add_melt_temperatures(read_source(load_source(shared / "corpus" / name)))
    assert {len(w.melt_temperatures) for w in run.wells if w.cq and w.role != "ntc"} == {1}


def test_second_peaks_are_the_wells_that_the_vendor_flags(shared):
    run = read_source(load_source(shared / "corpus/qpcr/ab-quantstudio/viia7_ddct_384.xls"))
    flagged_wells = {well.well for well in run.wells if well.cq and "MTP" in well.flags}
    assert flagged_wells
    assert {w.well for w in run.wells if w.cq and len(w.melt_temperatures) > 1} == flagged_wells
