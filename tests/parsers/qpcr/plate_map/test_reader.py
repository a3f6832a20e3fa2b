"""Tests of reading plate maps and applying them to exports."""

import contextlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsers.core.errors import InputError
from parsers.qpcr.plate_map.apply import apply_plate_map
from parsers.qpcr.plate_map.model import PlateMap
from parsers.qpcr.plate_map.reader import is_plate_map, read_plate_map
from parsers.tabular.cells import TabularFile
from tests.parsers.qpcr.builders import (
    get_well_fields,
    make_source,
    make_xlsx,
    read_export,
    split_rows,
)
from tests.qpcr.builders import analyse_runs, get_ddct_row

UNNAMED = ",Well,Fluor,Content,Cq\n" + "".join(
    f",{well},SYBR,Unkn,20.5\n" for well in ("A01", "A02", "B01", "B02")
)
DUPLEX = ",Well,Fluor,Content,Cq\n,A01,FAM,Unkn,20.5\n,A01,Cy5,Unkn,25.5\n"
SAMPLES = ",1,2\nA,0042,0042\nB,NA,NTC\n"
TARGETS = ",1,2\nA,GAPDH,TP53\nB,GAPDH,TP53\n"


def apply_test_map(layout, export=UNNAMED, name="plate.csv"):
    return apply_plate_map(
        read_export(export, name), read_plate_map(make_source(layout, "map.csv"))
    )


LAYOUTS = {
    "list": "Well,Sample,Target\nA1,0042,GAPDH\na02,0042,TP53\nB1,NA,GAPDH\nB2,NTC,TP53\n",
    "ranges": 'Wells,Sample,Gene\nA1-A2,0042,\nB1,NA,\nB2,NTC,\n"A1, B1",,GAPDH\nA2:B2,,TP53\n',
    "rows and columns": "Row;Col;Sample;Assay\nA;1;0042;GAPDH\nA;2;0042;TP53\nB;1;NA;GAPDH\n"
    "B;2;NTC;TP53\n",
    "titles in corners": f"Sample{SAMPLES}Target{TARGETS}",
    "titles above": f"Gene expression, plate 7\n\nSample names\n{SAMPLES}\nPrimers:\n{TARGETS}",
    "side by side": "Samples,1,2,,Genes,1,2\nA,0042,0042,,A,GAPDH,TP53\nB,NA,NTC,,B,GAPDH,TP53\n",
    "one grid": ",1,2\nA,0042 | GAPDH,0042 | TP53\nB,NA | GAPDH,NTC | TP53\n",
    "two lines a cell": ',1,2\nA,"0042\nGAPDH","0042\nTP53"\nB,"NA\nGAPDH","NTC\nTP53"\n',
    "target first": "Gene/Sample,1,2\nA,GAPDH/0042,TP53/0042\nB,GAPDH/NA,TP53/NTC\n",
    "turned": "Sample,A,B\n1,0042,NA\n2,0042,NTC\n\nTarget,A,B\n1,GAPDH,GAPDH\n2,TP53,TP53\n",
    "a title in two cells": f"Samples,Plate 7\n{SAMPLES}Target{TARGETS}",
    "margin above": f"Target,GAPDH,TP53\nSample{SAMPLES}",
    "margin above, under a title": f"Samples\nGene,GAPDH,TP53\n{SAMPLES}",
    "margin under the numbers": "Sample,1,2\nTarget,GAPDH,TP53\nA,0042,0042\nB,NA,NTC\n",
    "margin below": f"Sample{SAMPLES}Primers,GAPDH,TP53\n",
    "margin left": "Target,Sample,A,B\nGAPDH,1,0042,NA\nTP53,2,0042,NTC\n",
    "margin right": "Sample,A,B,Target\n1,0042,NA,GAPDH\n2,0042,NTC,TP53\n",
    "margin after the numbers": "Sample,Target,A,B\n1,GAPDH,0042,NA\n2,TP53,0042,NTC\n",
    "remarks beside both grids": f"Sample,1,2,\nA,0042,0042,new\nB,NA,NTC,old\nTarget{TARGETS}",
    "letters on both sides": "Sample,1,2,Target,1,2\nA,0042,0042,A,GAPDH,TP53\n"
    "B,NA,NTC,B,GAPDH,TP53\n",
    "sheets": make_xlsx(
        {"Samples": split_rows(SAMPLES), "Targets": split_rows(TARGETS), "Notes": [["x"]]}
    ),
    "merged cells": make_xlsx(
        {"Samples": split_rows(",1,2\nA,0042,\nB,NA,NTC"), "Targets": split_rows(TARGETS)},
        merged=["B2:C2"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_same_well_names(layout):
    run = apply_test_map(LAYOUTS[layout])
    assert get_well_fields(run, "well", "sample", "target", "role") == [
        ("A01", "0042", "GAPDH", "unknown"),
        ("A02", "0042", "TP53", "unknown"),
        ("B01", "NA", "GAPDH", "unknown"),
        ("B02", "NTC", "TP53", "ntc"),
    ]
    assert run.warnings == ()
    assert is_plate_map(TabularFile(make_source(LAYOUTS[layout])))


@pytest.mark.parametrize(
    "table",
    [
        "sample,well,histology\nS1,A1,LUAD\n",
        "gene,1,2\nTP53,5,6\nEGFR,7,8\n",
        ",gene,A,B\n1,TP53,5,6\n2,EGFR,7,8\n",
        ",1,2\nA,0.41,0.39\nB,0.26,0.25\n",
        ",Well,Fluor,Target,Content,Sample,End RFU\n,A01,FAM,G,Unkn,S1,3000.5\n",
    ],
)
def test_sample_sheets_and_measurements_are_not_plate_maps(table):
    assert not is_plate_map(TabularFile(make_source(table)))


@pytest.mark.parametrize(
    "layout",
    [
        "Sample,Target,1,2\nS1,A,G,R\nS2,B,G,R\n",
        "Target,Sample,1,2\nA,S1,G,R\nB,S2,G,R\n",
        "Target,1,2,Sample\nA,G,R,S1\nB,G,R,S2\n",
    ],
)
def test_samples_are_read_from_margin_of_target_grid(layout):
    names = get_well_fields(apply_test_map(layout), "sample", "target")
    assert names == [("S1", "G"), ("S1", "R"), ("S2", "G"), ("S2", "R")]


def test_merged_margin_name_applies_to_each_column():
    layout = make_xlsx({"Map": split_rows(f"Target,G,\nSample{SAMPLES}")}, merged=["B1:C1"])
    assert get_well_fields(apply_test_map(layout), "target") == ["G"] * 4


def test_numbered_samples_do_not_start_new_grid():
    run = apply_test_map("Sample,1,2\nA,1,2\nB,3,4\n")
    assert get_well_fields(run, "sample") == ["1", "2", "3", "4"]


def test_date_target_name_in_map_is_repaired():
    run = apply_test_map("Well,Sample,Target\nA1-B1,S1,GAPDH\nA2-B2,S1,2026-10-04\n")
    assert get_well_fields(run, "target") == ["GAPDH", "POU5F1"] * 2


def test_plate_map_round_trips_through_json():
    plate_map = read_plate_map(make_source("Well,Sample,Role,Quantity\nA1,S1,Std,2.5\n"))
    assert msgspec.json.decode(msgspec.json.encode(plate_map), type=PlateMap) == plate_map


@pytest.mark.parametrize(
    "layout",
    [
        "Well,Dye,Sample,Target\nA1,FAM,S1,G\nA1,cy5,S1,R\n",
        "Sample,1,2\nA,S1,\n\nTarget (FAM),1,2\nA,G,\n\nCy5,1,2\nA,R,\n",
    ],
)
def test_duplex_targets_are_assigned_by_dye(layout):
    run = apply_test_map(layout, DUPLEX)
    assert get_well_fields(run, "sample", "target", "cq") == [("S1", "G", 20.5), ("S1", "R", 25.5)]


@pytest.mark.parametrize(
    "layout",
    [
        "Plate,Well,Sample\n1,A1,one\n2,A1,two\n12,A1,twelve\n",
        "Plate 1: samples\n,1,2\nA,one,\n\nPlate 2: samples\n,1,2\nA,two,\n",
        make_xlsx({f"Plate{n}": split_rows(f",1,2\nA,{s},") for n, s in ((1, "one"), (2, "two"))}),
    ],
)
def test_each_plate_selects_matching_layout(layout):
    assert apply_test_map(layout, name="2026-01-12_plate2.csv").wells[0].sample == "two"
    with pytest.raises(InputError, match="no layout for plate plate3"):
        apply_test_map(layout, name="plate3.csv")


def test_rotor_gene_pages_are_matched_like_dyes():
    table = "Quantitative analysis of Cycling A.Green ({})\nNo.,Name,Ct\n7,S1,20.5\n"
    export = table.format("Page 1") + table.format("Page 2")
    run = apply_test_map("Tube,Dye,Target\n7,Page 1,G\n7,Page 2,R\n", export)
    assert get_well_fields(run, "target") == ["G", "R"]


def test_map_applies_to_duplex_exported_per_dye():
    layout = "Well,Sample,Dye,Target\nA1,S1,FAM,T\nA1,S1,HEX,REF\n"
    runs = [
        apply_test_map(
            layout, f"Selected Filter: {dye}\nPos\tName\tCp\nA1\tSample 1\t{cp}\n", f"{cp}.txt"
        )
        for dye, cp in (("FAM (465-510)", 25.5), ("VIC / HEX / Yellow555 (533-580)", 20.5))
    ]
    assert [run.warnings for run in runs] == [(), ()]
    assert get_ddct_row(analyse_runs(*runs, tie_plates=True), "S1").dct == 5


def test_single_grid_plate_title_need_not_match_file():
    assert apply_test_map(f"Plate 7\n{SAMPLES}", name="run.csv").wells[0].sample == "0042"


def test_map_sets_standards_and_omitted_wells():
    run = apply_test_map("Well;Sample;Quantity;Omit\nA1;s1;1.000;\nA2;s2;0,5;\nB1;s3;;yes\n")
    assert get_well_fields(run, "role", "quantity", "cq", "status")[:3] == [
        ("standard", 1000, 20.5, "measured"),
        ("standard", 0.5, 20.5, "measured"),
        ("unknown", None, None, "omitted"),
    ]


def test_map_warns_of_unnamed_extra_and_renamed_wells():
    export = "Pos,Name,Cp\nA1,Sample 1,20.5\nA2,NTC,21.5\nA3,Sample 3,22.5\nA4,Sample 4,\n"
    run = apply_test_map("Well,Sample,Target\nA1,S1,G\nA2,s1,G\nH1,S9,G\nH2,,G\n", export)
    assert get_well_fields(run, "well", "sample", "role", "status") == [
        ("A1", "S1", "unknown", "measured"),
        ("A2", "s1", "unknown", "measured"),
        ("A3", "", "unknown", "measured"),
        ("A4", "", "unknown", "undetected"),
        ("H1", "S9", "unknown", "missing"),
    ]
    assert [warning.rpartition(": ")[2] for warning in run.warnings] == [
        "A3",
        "A2 NTC is now s1, A2 ntc is now unknown",
        "S1, s1",
        "H1, H2",
    ]


def test_full_grid_positions_numbered_wells():
    export = "Well\tSample Name\tDetector\tTask\tCt\n13\t\tG\tUnknown\t20.5\n"
    rows = "".join(f"{letter},{letter}-first\n" for letter in "ABCDEFGH")
    assert (
        apply_test_map(",1,2,3,4,5,6,7,8,9,10,11,12\n" + rows, export).wells[0].sample == "B-first"
    )
    assert apply_test_map("Well,Sample\n13,S1\n", export).wells[0].sample == "S1"
    with pytest.raises(InputError, match="List the wells by their numbers"):
        apply_test_map("Well,Sample\nB1,S1\n", export)


@pytest.mark.parametrize(
    ("layout", "export", "message"),
    [
        ("sample,histology\nS1,LUAD\n", UNNAMED, "is not a plate map"),
        ("Well,Sample\nA1,S1\nA01,S2\n", UNNAMED, "line 3: well A1 has two samples"),
        ("Well,Sample\nA1x,S1\n", UNNAMED, "line 2: the well is 'A1x'"),
        ("Well,Sample\nA1,S1,G\n", UNNAMED, "3 cells under 2 headings"),
        ("Well,Sample,Role\nA1,S1,spare\n", UNNAMED, "role of well A1 is 'spare'"),
        ('Well,Quantity\nA1,"1,000"\n', UNNAMED, "no thousands mark"),
        (f"{SAMPLES}\n{TARGETS}", UNNAMED, "cell A1: this grid does not say what it holds"),
        (",1,2\nA,S1,S1\n,G,R\nB,S2,S2\n", UNNAMED, "cell A3: this row of the grid has no letter"),
        (",1,2\nA,S1,S1\n,G,R\n", UNNAMED, "cell A3: this row of the grid has no letter"),
        (f",G,R\n{SAMPLES}", UNNAMED, "cell A1: has names along the edge"),
        (f"Mix,G,R\nSample{SAMPLES}", UNNAMED, "cell A1: has names along the edge"),
        (f"{SAMPLES},G,R\n", UNNAMED, "cell A4: has names along the edge"),
        (",1,2\n,G,R\nA,S1,S1\nB,S2,S2\n", UNNAMED, "cell A2: has names along the edge"),
        (",,1,2\nS1,A,G,R\nS2,B,G,R\n", UNNAMED, "cell A1: has names along the edge"),
        (",1,2,\nA,G,R,S1\nB,G,R,S2\n", UNNAMED, "cell D1: has names along the edge"),
        (f"Target,G,\nSample{SAMPLES}", UNNAMED, "cell C1: the margin .* nothing for well A2"),
        (f"Target,G,R\n{SAMPLES}", UNNAMED, "cell A2: this grid does not say what it holds"),
        ("Target,,A,B\nG,1,S1,S2\nR,2,S1,S2\n", UNNAMED, "this grid does not say what it holds"),
        ("Well,Sample\nH12,S1\n", UNNAMED, "names none of the wells"),
        ("Well,Sample\n1,S1\n", UNNAMED, "names none of the wells"),
        ("Well,Sample,Target\nA1,S1,G\n", DUPLEX, "several dyes"),
        ("Well,Dye,Target\nA1,Cy5.5,G\n", DUPLEX, "names none of the wells"),
    ],
)
def test_ambiguous_map_is_rejected(layout, export, message):
    with pytest.raises(InputError, match=message):
        apply_test_map(layout, export)


CELLS = (
    "|1|2|3|A|B|H|A1|B2-A1|A1-B2|Well|Row|Col|Sample|Target|Role|Quantity|Plate|Plate 2|"
    "Dye|FAM|NTC|x/y|0.5"
)
cells = st.sampled_from(CELLS.split("|"))


@given(st.lists(st.lists(cells, max_size=4), max_size=6), st.sampled_from(["", SAMPLES, "Well,"]))
@settings(max_examples=300)
def test_any_map_raises_only_input_errors(rows, start):
    layout = start + "\n".join(map(",".join, rows))
    is_plate_map(TabularFile(make_source(layout)))
    with contextlib.suppress(InputError):
        apply_test_map(layout)


@given(st.lists(st.sampled_from(["S1", "0042", "x y", "285"]), min_size=4, max_size=4))
@settings(max_examples=20)
def test_a_valid_map_names_its_wells_and_changes_no_cq(samples):
    wells = get_well_fields(apply_test_map("Well,Sample\nA1,S\n"), "well")[:4]
    rows = (f"{well},{sample}\n" for well, sample in zip(wells, samples, strict=True))
    layout = "Well,Sample\n" + "".join(rows)
    assert is_plate_map(TabularFile(make_source(layout)))
    assert get_well_fields(apply_test_map(layout), "sample", "stored_cq")[:4] == [
        (name, 20.5) for name in samples
    ]


def test_well_range_may_omit_second_row_letter():
    entries = read_plate_map(make_source("Well,Sample\nB10-12,S1\n")).entries
    assert [entry.well for entry in entries] == ["B10", "B11", "B12"]
