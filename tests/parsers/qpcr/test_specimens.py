"""Tests that wells with one sample name are replicates only if no other column differs."""

import pytest

from parsers.core.errors import InputError
from parsers.qpcr.plate_map.apply import apply_plate_map
from parsers.qpcr.plate_map.reader import read_plate_map
from tests.parsers.qpcr.builders import get_well_fields, make_source, read_export
from tests.qpcr.builders import analyse_runs

# Each specimen's name, its cell in the other column, and its Cq for T. REF is 20 throughout.
SPECIMENS = (("1", "treated", 23), ("1", "control", 25), ("2", "control", 26))
EXPECTED_DCTS = {"1 (treated)": 3, "1 (control)": 5, "2": 6}


def make_table(headers, row_template):
    wells = [
        (*specimen[:2], *target)
        for specimen in SPECIMENS
        for target in (("REF", 20), ("T", specimen[2]))
        for _ in range(2)
    ]
    return headers + "".join(
        f"\n{row_template.format(*well, n=n)}" for n, well in enumerate(wells, 1)
    )


def get_dcts(run):
    return {row.sample: row.dct for row in analyse_runs(run).rows if row.target == "T"}


@pytest.mark.parametrize(
    "column",
    [
        "Treatment",
        "Biological Set Name",
        "Sample ID",
        "Sample",
        "Strain",
        "Task",
        "Infection status",
        "",
        "Replicate",
        "Comment",
    ],
)
def test_specimens_with_same_name_are_not_averaged(column):
    run = read_export(make_table(f"Well,Sample Name,{column},Target,Cq", "A{n},{0},{1},{2},{3}"))
    assert get_dcts(run) == EXPECTED_DCTS
    assert "1 (treated), 1 (control)" in run.warnings[0]


@pytest.mark.parametrize("column", ["Group", "Strain"])
def test_plate_map_column_distinguishes_specimens(column):
    layout = read_plate_map(
        make_source(make_table(f"Well,Sample,{column},Target", "A{n},{0},{1},{2}"))
    )
    assert (
        get_dcts(apply_plate_map(read_export(make_table("Well,Cq", "A{n},{3}")), layout))
        == EXPECTED_DCTS
    )


def test_reaction_number_column_does_not_split_replicates():
    run = read_export(make_table("Well,Sample Name,Sample ID,Target,Cq", "A{n},{0}{1},{n},{2},{3}"))
    assert get_dcts(run) == {"1treated": 3, "1control": 5, "2control": 6}


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("A{0}", {"treated": 3, "control (A1)": 5, "control (A2)": 6}),
        ("lung {0}{1}", {"lung 1treated": 3, "lung 1control": 5, "lung 2control": 6}),
    ],
)
def test_openarray_description_names_sample_only_if_id_is_well(ids, expected):
    headings = (
        "ThroughHole.Address,SampleInfo.SampleID,SampleInfo.Description,Assay.Assay ID,"
        "ThroughHole.Ct"
    )
    run = read_export(make_table(headings, "A{n}a1," + ids + ",{1},{2},{3}") + "\n")
    assert get_dcts(run) == expected


def read_specimens(header, cells, vendor_header="Target", **options):
    """Return the specimens of one sample whose wells have `cells` for each of two targets."""
    rows = [f"S,{target},UNKNOWN,{cell},20.5\n" for target in "AB" for cell in cells]
    run = read_export(f"Sample,{vendor_header},Task,{header},Cq\n" + "".join(rows), **options)
    return get_well_fields(run, "specimen")[: len(cells)]


@pytest.mark.parametrize("vendor_header", ["Target", "Target Name"])
@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("dpi", ["0", "0", "7.0", "7.0"], ["dpi 0", "dpi 0", "dpi 7", "dpi 7"]),
        ("uM", ["0.5", "2.5"], ["uM 0.5", "uM 2.5"]),
        ("Cage", ["a", "b", "c"], ["a", "b", "c"]),
        ("Drug", ["", "", "LPS", "LPS"], ["no Drug", "no Drug", "LPS", "LPS"]),
        ("Rep", ["1", "1", "2", "2"], ["Rep 1", "Rep 1", "Rep 2", "Rep 2"]),
        ("Rep", ["1", "2", "3"], ["", "", ""]),
        ("Tech. rep", ["1", "1", "2", "2"], [""] * 4),
        ("Baseline End", ["20", "20", "21", "21"], [""] * 4),
        ("Notes", ["", "bubble", "low volume"], ["", "", ""]),
        ("Drug", ["LPS", "", ""], ["", "", ""]),
    ],
)
def test_only_a_technical_column_may_differ_between_replicates(
    header, cells, expected, vendor_header
):
    assert read_specimens(header, cells, vendor_header) == expected


def test_a_partly_filled_column_is_rejected_unless_ignored():
    cells = ["B6", "", "BALB", ""]
    with pytest.raises(InputError, match=r'only some wells of sample S.*"ignore=Strain"'):
        read_specimens("Strain", cells)
    assert read_specimens("Strain", cells, columns="ignore=Strain") == [""] * 4


def test_a_vendors_unknown_per_well_column_splits_nothing():
    cycles = {"A": (22, 22, 23), "B": (22, 23, 24), "C": (19, 19, 19)}
    rows = [
        f"S,{target},UNKNOWN,{n},20.5\n"
        for target, cycle_numbers in cycles.items()
        for n in cycle_numbers
    ]
    run = read_export("Sample,Target Name,Task,Takeoff,Cq\n" + "".join(rows))
    assert get_well_fields(run, "specimen") == [""] * 9


def test_a_column_is_judged_across_repeated_headers():
    part = "Sample,Target,Strain,Cq\nS,G,{},20.5\n"
    assert get_well_fields(read_export(part.format("B6") + part.format("BALB")), "specimen") == [
        "B6",
        "BALB",
    ]


def test_extra_column_case(shared):
    run = read_export((shared / "cases/extra-column/plate.csv").read_bytes())
    rows = analyse_runs(run, housekeeping=("GAPDH",)).rows
    assert {row.sample: row.dct for row in rows if row.target == "KRT5"} == {
        "ctrl (B6)": pytest.approx(4),
        "ctrl (BALB)": pytest.approx(4.4),
    }


def test_replicate_numbers_are_pooled_with_a_warning_unless_the_values_are_means():
    text = "Sample,Rep,Gene,{}\nS,1,G,20.5\nS,2,G,21.5\n"
    (warning,) = read_export(text.format("Ct")).warnings
    assert warning.endswith('--columns "sample=Sample,sample=Rep"')
    assert get_well_fields(
        read_export(text.format("Ct"), columns="sample=Sample,sample=Rep"), "sample"
    ) == [
        "S 1",
        "S 2",
    ]
    assert get_well_fields(read_export(text.format("Ct Mean")), "specimen") == ["Rep 1", "Rep 2"]
