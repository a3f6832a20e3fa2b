"""`--columns` and `--worksheet` in qPCR tables and plate maps, and real lab-made tables."""

import pytest

from parsers.core.errors import InputError
from parsers.core.reader_options import parse_reader_options
from parsers.core.source import load_source
from parsers.qpcr.plate_map.reader import read_plate_map
from parsers.registry import read_source
from tests.parsers.qpcr.builders import (
    QUANTSTUDIO,
    get_well_fields,
    make_source,
    make_xlsx,
    read_export,
    split_rows,
)
from tests.public import load_expected_rows

CORPUS_OPTIONS = {
    "lc96_sample_means.xlsx": {
        "worksheet": [f"LC96-stats-{n}" for n in ("run1-plate1", "run2-plate1", "run2-plate2")]
    },
    "means_sheet_per_tissue.xlsx": {
        "worksheet": ["EGL", "MLPC", "IGL", "WM"],
        "columns": "sample=Sample.Name,target=Target.Name,cq=Ct.Mean",
    },
    "long_treatment_and_time.tsv": {"columns": "sample=treatment,sample=brep,sample=dpi"},
}
# Counted in the files: the distinct combinations of the columns that identify a specimen.
SPECIMEN_COUNTS = {
    "long_task_is_replicate.csv": 16,
    "long_treatment_and_time.tsv": 18,
    "wide_sample_by_gene.csv": 10,
}
PLATE = "Well,Sample,Target,Cq\nA1,S1,G,20.5\nA2,S2,G,21.5\nA3,S3,G,22.5\nA4,S4,G,{}"


@pytest.mark.parametrize(
    "expected", load_expected_rows("corpus/qpcr-tables/EXPECTED.tsv"), ids=lambda row: row["file"]
)
def test_corpus_table_has_the_expected_cq_values(shared, expected):
    name = expected["file"]
    file = load_source(shared / "corpus/qpcr-tables" / name)
    if expected["expected"].startswith("refused"):
        with pytest.raises(InputError, match="has no header row"):
            read_source(file)
        return
    if name in CORPUS_OPTIONS:
        with pytest.raises(InputError, match=f"--{next(iter(CORPUS_OPTIONS[name]))} "):
            read_source(file)
    run = read_source(file, parse_reader_options(**CORPUS_OPTIONS.get(name, {})))
    cqs = [cq for cq in get_well_fields(run, "cq") if cq is not None]
    assert len(cqs) == int(expected["n_numeric_cq"])
    assert sum(cqs) == pytest.approx(float(expected["sum_cq"]), abs=1e-3)
    if name in SPECIMEN_COUNTS:
        assert len(set(get_well_fields(run, "sample", "specimen"))) == SPECIMEN_COUNTS[name]


def test_named_columns_override_known_headers():
    text = "Sample,Line,Day,Gene,Ct,Corrected\nx,A,7,G,20.5,21.5\n"
    run = read_export(text, columns="sample=line,sample=#3,cq=Corrected")
    assert get_well_fields(run, "sample", "target", "cq") == [("A 7", "G", 21.5)]


@pytest.mark.parametrize("columns", ["cq=Ct.Maen", "sample=Gruop", "cq=Cq,cq=Cq2"])
def test_a_mistyped_header_is_an_error(columns):
    with pytest.raises(InputError, match=r"has no column .* --columns names.*Its headers are"):
        read_export(PLATE.format(23.5), columns=columns)


def test_a_header_meant_for_the_plate_map_only_warns():
    for export in (QUANTSTUDIO, "Well,Cq\nA1,20.5\n"):
        assert "has no column 'Line'" in read_export(export, columns="sample=Line").warnings[0]


def test_a_plate_map_takes_named_columns():
    text = "Slot,Sample,Line,Day,Locus,Operator\nA1,x,A,7,G,p\nA2,x,A,7,G,q\n"
    columns = "well=Slot,sample=Line,sample=Day,target=Locus,ignore=Operator"
    entries = read_plate_map(make_source(text), parse_reader_options(columns=columns)).entries
    assert [(e.well, e.sample, e.target) for e in entries] == [
        ("A1", "A 7", "G"),
        ("A2", "A 7", "G"),
    ]


def test_a_hidden_worksheet_is_read_only_by_name():
    sheets = {"Plate": split_rows(PLATE.format(23.5)), "Results": split_rows(PLATE.format(33.5))}
    content = make_xlsx(sheets, hidden=["Results"])
    assert get_well_fields(read_export(content), "cq")[-1] == 23.5
    assert get_well_fields(read_export(content, worksheet="Results"), "cq") == [
        20.5,
        21.5,
        22.5,
        33.5,
    ]


def test_an_edited_copy_of_a_worksheet_requires_a_choice():
    content = make_xlsx(
        {"Raw": split_rows(PLATE.format(23.5)), "Edited": split_rows(PLATE.format(33.5))}
    )
    with pytest.raises(InputError, match=r"versions of one plate on 2 worksheets.*--worksheet"):
        read_export(content)
    assert get_well_fields(read_export(content, worksheet="edited"), "cq") == [
        20.5,
        21.5,
        22.5,
        33.5,
    ]


def test_plate_map_worksheets_that_differ_are_rejected_unless_one_is_hidden():
    sheets = {"New": split_rows("Well,Sample\nA1,P2"), "Old": split_rows("Well,Sample\nA1,P1")}
    assert read_plate_map(make_source(make_xlsx(sheets, hidden=["Old"]))).entries[0].sample == "P2"
    with pytest.raises(InputError, match="--worksheet"):
        read_plate_map(make_source(make_xlsx(sheets)))
    options = parse_reader_options(worksheet="Old")
    assert read_plate_map(make_source(make_xlsx(sheets)), options).entries[0].sample == "P1"


def test_a_labs_raw_data_worksheet_is_preferred_to_its_means():
    means = split_rows("Sample,Target,Ct Mean\nS1,G,30.5")
    run = read_export(make_xlsx({"Summary": means, "Raw data": split_rows(PLATE.format(23.5))}))
    assert get_well_fields(run, "cq") == [20.5, 21.5, 22.5, 23.5]
    assert "have Cq values too: Summary" in run.warnings[0]


def test_rs_default_space_separated_table_is_read():
    text = '"sample" "gene" "ct"\n"1" "wild type" "GAPDH" 18.1\n"2" "wild type" "IL6" 28.1\n'
    run = read_source(make_source(text, "ct.txt"))
    assert get_well_fields(run, "sample", "cq") == [("wild type", 18.1), ("wild type", 28.1)]
