"""Tests of the `.eds` reader, on simulated files and on the public run files."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsers.core.errors import IncompleteFileError, InputError, UnfinishedRunError
from parsers.core.limits import TooLargeError
from parsers.core.source import Source, load_source
from parsers.qpcr.curves.loader import CurveLoader
from parsers.qpcr.eds import members as eds_members
from parsers.registry import read_source, read_sources
from tests.builders import make_zip
from tests.parsers.qpcr.eds.builders import (
    Reaction,
    make_eds,
    make_json_members,
    make_xml_members,
)

REACTIONS = [
    Reaction(0, "Zoë & co", "ACTB", 42.09),
    Reaction(1, "0042", "ACTB", None),
    Reaction(12, "0042", "ACTB", 21.5, is_omitted=True),
    Reaction(13, "", "TP63", 25.25, task="STANDARD", quantity=1250.0),
    Reaction(95, "", "TP63", None, task="NTC"),
]
LAYOUTS = [make_xml_members, make_json_members]
SETUP, RESULTS = "apldbio/sds/plate_setup.xml", "apldbio/sds/analysis_result.txt"


def make_members(layout=make_xml_members, **options):
    return layout([Reaction(2, "S1", "ACTB", 20.0), *REACTIONS], cycles=45, **options)


def read_members(members, name="plate7.eds"):
    return read_source(Source(name, make_zip(members)))


@pytest.mark.parametrize("name", ["plate7.eds", "plate7.EDS", "plate7.zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_layouts_give_the_stored_wells_and_settings(layout, name):
    (run,) = read_sources([Source(name, make_zip(make_members(layout)))]).runs
    assert [
        (w.well, w.sample, w.target, w.role, w.status, w.cq, w.quantity) for w in run.wells
    ] == [
        ("A1", "Zoë & co", "ACTB", "unknown", "measured", 42.09, None),
        ("A2", "0042", "ACTB", "unknown", "undetected", None, None),
        ("A3", "S1", "ACTB", "unknown", "measured", 20.0, None),
        ("B1", "0042", "ACTB", "unknown", "omitted", None, None),
        ("B2", "", "TP63", "standard", "measured", 25.25, 1250.0),
        ("H12", "", "TP63", "ntc", "undetected", None, None),
    ]
    (plate,) = run.plates
    assert (plate.name, plate.cycles, plate.shape) == ("plate7", 45, (8, 12))
    assert (plate.reference_genes, plate.calibrator) == (("ACTB",), "S1")


def test_both_layouts_give_biological_groups():
    members = make_members()
    members[RESULTS] = members[RESULTS].replace(
        "Rn values", "DDCT Values\t2\tcontrol\tS1\tACTB\r\nRn values", 1
    )
    for run in map(read_members, (members, make_members(make_json_members))):
        assert {well.sample: well.group for well in run.wells if well.group} == {"S1": "control"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_layouts_give_melt_peaks_and_curves(layout):
    reactions = [Reaction(0, "S1", "ACTB", 20.0, melt_temperatures=(82.5, 74.0)), REACTIONS[1]]
    run = read_members(layout(reactions))
    assert [well.melt_temperatures for well in run.wells] == [(82.5, 74.0), ()]
    curve, absent = CurveLoader().load_curves(run.plates[0], run.wells, "melt")
    assert (curve.x[curve.y.argmax()], absent) == (82.5, None)


def test_nan_within_a_json_line_leaves_names_unchanged():
    members = make_json_members([Reaction(0, "x NaN, y", "ACTB", 20.0)])
    run = read_members({name: text.replace("\n", "") for name, text in members.items()})
    assert [(well.sample, well.cq) for well in run.wells] == [("x NaN, y", 20.0)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unfinished_and_unanalysed_runs_have_their_own_errors(layout):
    with pytest.raises(UnfinishedRunError, match=r"has not finished.*RUNNING"):
        read_members(make_members(layout, state="RUNNING"))
    members = {k: v for k, v in make_members(layout).items() if "analysis_result" not in k}
    with pytest.raises(InputError, match="analyse and save it") as caught:
        read_members(members)
    assert not isinstance(caught.value, IncompleteFileError)


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        (SETUP, "<Name>S1<", "<Name>S9<", "another sample or target for well A3"),
        (SETUP, "<Name>TP63<", "<Name>KRT5<", "another sample or target for well B2"),
        (SETUP, "<Index>95<", "<Index>96<", "outside the plate"),
        (SETUP, "<Columns>12<", "<Columns>0<", "no plate has 8 rows and 0 columns"),
        (SETUP, "</Plate>", "", "damaged run file .plate_setup.xml"),
        (SETUP, "<Plate>", '<!DOCTYPE Plate [<!ENTITY x "y">]><Plate>', "DOCTYPE"),
        (RESULTS, "\t25.25\t", "\t2x.25\t", "the Ct of well index 13"),
        (RESULTS, "\n1\t0042", "\n0\t0042", "two results"),
        (RESULTS, "\tCt\t", "\tCall\t", "genotyping"),
    ],
)
def test_inconsistent_members_are_rejected(member, old, new, message):
    members = make_members()
    members[member] = members[member].replace(old, new)
    with pytest.raises(InputError, match=message) as caught:
        read_members(members)
    assert caught.value.file == "plate7.eds"


@pytest.mark.parametrize("length", [0, 3, 500, -1])
def test_truncated_file_is_incomplete(length):
    with pytest.raises(IncompleteFileError):
        read_source(Source("plate7.eds", make_eds(REACTIONS[1:])[:length]))


def test_oversize_member_is_rejected(monkeypatch):
    monkeypatch.setattr(eds_members, "MAX_EDS_MEMBER_BYTES", 1000)
    with pytest.raises(TooLargeError, match="1,000 bytes in one member"):
        read_members(make_members())


@settings(max_examples=150)
@given(st.sampled_from(LAYOUTS), st.data())
def test_edited_members_raise_only_input_errors(layout, data):
    members = make_members(layout)
    name = data.draw(st.sampled_from(sorted(members)))
    start = data.draw(st.integers(0, len(members[name])))
    insertion = data.draw(st.sampled_from(["", "\t", "\n", "-", "9" * 30, "NaN", "<", '"', "²"]))
    end = start + data.draw(st.integers(0, 20))
    members[name] = members[name][:start] + insertion + members[name][end:]
    with contextlib.suppress(InputError):
        run = read_members(members)
        assert all(0 < well.cq <= 80 for well in run.wells if well.status == "measured")
        CurveLoader().load_curves(run.plates[0], run.wells, "amplification")


@pytest.mark.parametrize("stem", ["stepone", "qs3"])
def test_public_run_file_equals_the_vendor_export(shared, stem):
    native, export = (
        {w.well: w for w in read_source(load_source(shared / "corpus/qpcr-native" / name)).wells}
        for name in (f"{stem}.eds", f"{stem}.xls")
    )
    assert native.keys() == export.keys()
    for name, expected in export.items():
        well = native[name]
        assert (well.sample, well.target, well.role, well.quantity) == (
            (expected.sample, expected.target, expected.role, expected.quantity)
        )
        assert well.cq == pytest.approx(expected.cq, abs=2e-6)
        assert well.melt_temperatures == pytest.approx(expected.melt_temperatures, abs=1e-4)
        assert stem != "qs3" or well.flags == expected.flags
