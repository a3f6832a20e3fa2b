"""Lab-made layouts of one simulated data set. Each is read as the same wells, or rejected."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsers.core.errors import InputError
from parsers.core.limits import TooLargeError
from parsers.qpcr.layout import blocks, wide
from tests.parsers.qpcr.builders import get_well_fields, make_xlsx, read_export, split_rows
from tests.qpcr.builders import analyse_runs, get_ddct_row

# Duplicate Cq values of two samples and two targets.
CQS = {
    ("ctrl", "GAPDH"): (18.1, 18.2),
    ("ctrl", "IL6"): (28.1, 28.3),
    ("lps", "GAPDH"): (18.4, 18.5),
    ("lps", "IL6"): (22.6, 22.7),
}
EXPECTED_WELLS = Counter((*key, cq) for key, cqs in CQS.items() for cq in cqs)
LONG_ROWS = [",".join(map(str, well)) for well in EXPECTED_WELLS]
WIDE_ROWS = "ctrl,18.1,28.1\nctrl,18.2,28.3\nlps,18.4,22.6\nlps,18.5,22.7"
REPLICATE_ROWS = "ctrl,GAPDH,18.1,18.2\nctrl,IL6,28.1,28.3\nlps,GAPDH,18.4,18.5\nlps,IL6,22.6,22.7"
PAIRED_ROWS = "ctrl,18.1,18.2,28.1,28.3\nlps,18.4,18.5,22.6,22.7"


def format_rows(header, template, rows=LONG_ROWS):
    """Format each row's cells by position; `n` is the row number."""
    lines = (template.format(*line.split(","), n=n) for n, line in enumerate(rows, 1))
    return "\n".join((header, *lines))


def format_wide(header, template):
    return format_rows(header, template, WIDE_ROWS.splitlines())


AUTOMATIC_LAYOUTS = {
    "wide": f"Sample,GAPDH,IL6\n{WIDE_ROWS}",
    "wide, Ct in headers": f"Sample ID,Ct GAPDH,IL6 (Ct)\n{WIDE_ROWS}",
    "wide, calculations": format_wide(
        "Sample,GAPDH,IL6,dCt,Fold,RIN", "{0},{1},{2},4.{n},0.{n},8.5"
    ),
    "wide, write.csv": format_wide('"",Sample,GAPDH,IL6', '"{n}",{0},{1},{2}'),
    "wide, write.table": format_wide("Sample,GAPDH,IL6", "{n},{0},{1},{2}"),
    "wide, float index": format_wide(",Sample,GAPDH,IL6", "{n}.0,{0},{1},{2}"),
    "wide, float index, short header": format_wide("Sample,GAPDH,IL6", "{n}.0,{0},{1},{2}"),
    "wide, dashes as units": f"Sample,GAPDH,IL6\n-,-,-\n{WIDE_ROWS}",
    "wide, units": f"Sample,GAPDH,IL6\n,(cycles),(cycles)\n{WIDE_ROWS}",
    "wide, Ct as unit": f"Sample,GAPDH,IL6\nUnit,Ct,Ct\n{WIDE_ROWS}",
    "replicate columns, units": f"Sample,Gene,Ct 1,Ct 2\n-,-,cycles,cycles\n{REPLICATE_ROWS}",
    "long, float index": format_rows(",Sample,Target,Cq", "{n}.0,{0},{1},{2}"),
    "long, dashes as units": format_rows("Sample,Target,Cq\n-,-,-", "{0},{1},{2}"),
    "long, units": format_rows("Well,Sample,Target,Cq\n-,-,-,[cycles]", "A{n},{0},{1},{2}"),
    "wide, repeated genes": f"Sample,GAPDH,GAPDH,IL6,IL6\n{PAIRED_ROWS}",
    "wide, numbered genes": f"Sample,GAPDH_1,GAPDH_2,IL6_1,IL6_2\n{PAIRED_ROWS}",
    "wide, numbered Ct": f"Sample,GAPDH Ct1,GAPDH Ct2,IL6 Ct1,IL6 Ct2\n{PAIRED_ROWS}",
    "wide, two header rows": f",GAPDH,,IL6,\nSample,Ct1,Ct2,Ct1,Ct2\n{PAIRED_ROWS}",
    "wide, gene above Ct": format_wide(",GAPDH,,IL6,\nSample,Ct,Mean,Ct,Mean", "{0},{1},9.5,{2},"),
    "replicate columns": f"Sample,Gene,Ct 1,Ct 2\n{REPLICATE_ROWS}",
    "long, write.table": format_rows("Sample,Target,Cq", "{n},{0},{1},{2}"),
    "long, write.csv": format_rows(",Sample,Target,Cq", "{n},{0},{1},{2}"),
    "Ct pasted twice": format_rows("Sample,Target,Ct,Ct", "{0},{1},{2},{2}"),
    "table pasted twice": format_rows("Sample,Gene,Ct,,Sample,Gene,Ct", "{0},{1},{2},,{0},{1},{2}"),
    "names pasted beside": format_rows(
        "Well,Ct,,Well,Sample,Gene,Ct", "A{n},{2},,A{n},{0},{1},{2}"
    ),
    "blocks": format_wide("Sample,Gene,Ct,,Sample,Target,Cq", "{0},GAPDH,{1},,{0},IL6,{2}"),
    "blocks, one sample column": format_wide("Sample,Gene,Ct,Gene,Ct", "{0},GAPDH,{1},IL6,{2}"),
    "blocks beside means": format_rows(
        "Sample,Gene,Ct,Sample,Gene,Ct Mean", "{0},{1},{2},x,y,20.5"
    ),
    "qTOWER": format_wide(
        "Well,,Sample name,Sample type,GOI,Reference gene,Ct GOI,Ct Ref. gene,Mean Ct GOI",
        "A{n},,{0},Unknown,,GAPDH,,{1},\nB{n},,{0},Unknown,IL6,,{2},,25.5\nC{n},,{0},Unknown,,,,,",
    ),
}
# The refusal of each must include a --columns option that reads it correctly.
ASKING_LAYOUTS = {
    "other names": format_rows("Group,Locus,Ct", "{0},{1},{2}"),
    "target first": format_rows("Locus,Line,Value", "{1},{0},{2}"),
    "unknown Cq header": format_rows("Sample,Gene,Ct (SYBR),dCt", "{0},{1},{2},3.{n}"),
    "German": format_rows("Probe,Gen,Zyklus", "{0},{1},{2}"),
    "French": format_rows("Puits,Nom,Cible,Cq", "A{n},{0},{1},{2}"),
    "efficiencies": format_wide("Line,E_GAPDH,Ct_GAPDH,E_IL6,Ct_IL6", "{0},1.9,{1},2.1,{2}"),
    "paired": format_wide("Sample,Gene,Gene Ct,Control,Control Ct", "{0},IL6,{2},GAPDH,{1}"),
    "unquotable header": format_rows("$line,Gene,Ct", "{0},{1},{2}"),
    "wide, other sample header": f"Condition,GAPDH,IL6\n{WIDE_ROWS}",
    "wide, row names": f",GAPDH,IL6\n{WIDE_ROWS}",
    "replicates, no Ct word": f"Sample,Gene,Rep1,Rep2\n{REPLICATE_ROWS}",
    "a column a sample": (
        "Gene,ctrl,ctrl,lps,lps\nGAPDH,18.1,18.2,18.4,18.5\nIL6,28.1,28.3,22.6,22.7"
    ),
    "two Cq columns": format_rows("Sample,Target,Cq,Ct", "{0},{1},{2},30.{n}"),
    "titled blocks": "GAPDH,,,IL6,\n" + format_wide("Sample,Ct,,Sample,Ct", "{0},{1},,{0},{2}"),
}


def count_wells(run):
    assert not any(get_well_fields(run, "specimen"))
    return Counter(
        (s.lower(), t.upper(), cq) for s, t, cq in get_well_fields(run, "sample", "target", "cq")
    )


def get_suggested_columns(content):
    with pytest.raises(InputError, match="Its headers are") as caught:
        read_export(content)
    assert type(caught.value) is InputError
    return re.search(r'--columns "([^"]+)"', str(caught.value))[1]


@st.composite
def resave_table(draw, text):
    """The table with another separator, decimal mark, letter case, empty rows or title."""
    separator = draw(st.sampled_from(",;\t"))
    text = draw(st.sampled_from([str, str.upper, str.lower]))(text).replace(",", separator)
    if separator != "," and draw(st.booleans()):
        text = re.sub(r"(?<=\d)\.(?=\d)", ",", text)
    title = draw(st.sampled_from(["", "Experiment 12\n", "Experiment 12\n\n"]))
    footer = draw(st.sampled_from(["\n", "\n\nExported on Monday\n"]))
    return title + text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\n\n"]))) + footer


@pytest.mark.parametrize("name", AUTOMATIC_LAYOUTS)
@given(data=st.data())
@settings(max_examples=15)
def test_layout_is_read_without_options(name, data):
    assert (
        count_wells(read_export(data.draw(resave_table(AUTOMATIC_LAYOUTS[name])))) == EXPECTED_WELLS
    )


@pytest.mark.parametrize("name", ASKING_LAYOUTS)
@given(data=st.data())
@settings(max_examples=10)
def test_suggested_columns_read_the_layout(name, data):
    text = data.draw(resave_table(ASKING_LAYOUTS[name]))
    assert count_wells(read_export(text, columns=get_suggested_columns(text))) == EXPECTED_WELLS


@pytest.mark.parametrize("name", AUTOMATIC_LAYOUTS)
def test_layout_is_read_from_a_workbook(name):
    rows = split_rows(AUTOMATIC_LAYOUTS[name].replace('"', ""))
    assert count_wells(read_export(make_xlsx({"Sheet1": rows}))) == EXPECTED_WELLS


def test_a_merged_gene_header_names_each_replicate_column():
    rows = split_rows(f"Sample,GAPDH,,IL6,\n{PAIRED_ROWS}")
    assert (
        count_wells(read_export(make_xlsx({"Ct": rows}, merged=["B1:C1", "D1:E1"])))
        == EXPECTED_WELLS
    )
    with pytest.raises(InputError, match="column 3 has Cq values, but its header has no name"):
        read_export(make_xlsx({"Ct": rows}), columns="cq=*")


def test_a_qtower_export_states_its_reference_gene():
    assert read_export(AUTOMATIC_LAYOUTS["qTOWER"]).plates[0].reference_genes == ("GAPDH",)


@pytest.mark.parametrize(
    "table",
    [
        "Sample,KRT5,IL6\nS1,18.2,27.5\nS2,18.4,26.5\n",
        "Sample,GAPDH,IL6,KRT5\nS1,31.2,21.5,19.5\nS2,30.4,22.5,18.5\n",  # log2 intensities
        "Sample,18S,IL6\nS1,9.1,18.1\nS2,9.3,19.1\n",
        "Delta Ct\nSample,KRT5,IL6\nS1,18.2,17.5\nS2,18.4,16.5\n",
    ],
)
def test_a_wide_table_that_could_be_expression_is_rejected(table):
    with pytest.raises(InputError, match=r"Cq or normalized expression.*cq=\*.*assayproc score"):
        read_export(table)
    assert len(read_export(table, columns="cq=*").wells) >= 4


def test_whole_numbers_under_a_cq_header_are_not_counts():
    text = "Group,Gene,Ct\nctrl,GAPDH,18\nctrl,IL6,28\n"
    assert get_well_fields(read_export(text, columns=get_suggested_columns(text)), "cq") == [18, 28]


@pytest.mark.parametrize("columns", [None, "cq=*", "sample=Group,target=Gene,cq=Ct.Mean"])
@pytest.mark.parametrize(
    "table",
    [
        "Sample,GAPDH,IL6\nS1,18,27\nS2,19,26\n",
        "Sample,GAPDH,IL6\nS1,1800.5,270.5\nS2,1900.5,260.5\n",
        "Sample,GAPDH,IL6\nS1,6.5,9.5\nS2,7.5,8.5\n",
    ],
)
def test_counts_and_expression_are_never_read_as_cq(table, columns):
    assert read_export(table, columns=columns) is None


@pytest.mark.parametrize(("module", "name"), [(wide, "wide"), (blocks, "blocks")])
def test_reshaping_obeys_the_cell_limit(monkeypatch, module, name):
    monkeypatch.setattr(module, "MAX_ROWS", 10)
    with pytest.raises(TooLargeError):
        read_export(AUTOMATIC_LAYOUTS[name])


def test_a_wide_table_may_have_hundreds_of_targets():
    genes = [f"miR{number}" for number in range(400)]
    run = read_export(f"Sample,U6,{','.join(genes)}\nS1,16.5{',28.5' * 400}\n")
    assert get_well_fields(run, "target") == ["U6", *genes]


def test_an_error_in_a_reshaped_table_names_the_files_own_line():
    with pytest.raises(InputError, match=r"line 5: the Cq '22. Jul'"):
        read_export(AUTOMATIC_LAYOUTS["wide"].replace("22.7", "22. Jul"))


def test_a_sample_in_two_blocks_is_two_specimens_unless_the_block_is_ignored():
    block = "Sample,Gene,Ct\nS,REF,20.5\nS,T,{}\n"
    stacked = f"Day 1\n{block.format(25.5)}\nDay 2\n{block.format(27.5)}"
    assert get_well_fields(read_export(stacked), "specimen") == ["Day 1", "Day 1", "Day 2", "Day 2"]
    assert get_well_fields(read_export(stacked, columns="ignore=Block"), "specimen") == [""] * 4


@pytest.mark.parametrize(
    "table",
    [
        "Sample,Gene,Ct\nSham\n1,GAPDH,18.1\n1,IL6,28.1\nCLP\n1,GAPDH,18.2\n1,IL6,22.1\n",
        "Sample,GAPDH,IL6\nSham,,\n1,18.1,28.1\nCLP,,\n1,18.2,22.1\n",
        "Sham\nSample,GAPDH,IL6\n1,18.1,28.1\n\nCLP\nSample,GAPDH,IL6\n1,18.2,22.1\n",
        "Sham,,,,CLP\nSample,Gene,Ct,,Sample,Gene,Ct\n1,A,18.1,,1,A,18.2\n1,B,28.1,,1,B,22.1\n",
    ],
)
def test_section_titles_separate_samples_of_one_name(table):
    assert get_well_fields(read_export(table), "specimen") == ["Sham", "Sham", "CLP", "CLP"]
    assert get_well_fields(read_export(table, columns="ignore=Block"), "specimen") == [""] * 4


def test_named_cq_columns_are_replicates_only_with_replicate_headers():
    table = "Sample,Gene,Sham,CLP\n1,GAPDH,18.1,18.3\n1,IL6,28.1,22.3\n"
    assert get_well_fields(read_export(table, columns="cq=*"), "specimen") == ["Sham", "CLP"] * 2
    assert get_well_fields(read_export(table, columns="cq=*,ignore=Header"), "specimen") == [""] * 4


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Sample,Actb,Tnf\nWT,17.1,27.1\n,17.3,27.2\n", "line 3: this row has a Cq but no sample"),
        ("Sample,Gene,Ct\nWT,Actb,17.1\n,Actb,17.3\n", "line 3: this row has a Cq but no sample"),
        ("Sample,Actb,Tnf\nWT,17.1,27.1\nAverage,17.1,27.1\n", "a row named 'Average'"),
        ("Sample,Actb,,Sample,Tnf\nA,18.1,,B,22.1\nB,18.1,,A,28.1\n", "wide tables side by side"),
        ("Actb,Tnf\n17.1,27.1\n", "Add a column headed Sample"),
    ],
)
def test_a_table_without_clear_names_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        read_export(table)


def test_a_wide_table_with_a_total_row_is_no_sample_sheet():
    table = f"Sample,GAPDH,IL6\n{WIDE_ROWS}\nTotal,73.2,101.7\n"
    with pytest.raises(InputError, match="a row named 'Total'"):
        read_export(table, columns=get_suggested_columns(table))


def test_a_wide_table_of_means_says_so_and_an_empty_cell_is_no_well():
    run = read_export(
        "Sample,Actb mean,Actb SD,Tnf mean,Tnf SD\nA,18.1,0.1,28.1,0.2\nB,18.3,0.1,,\n"
    )
    assert get_well_fields(run, "target", "cq") == [("Actb", 18.1), ("Tnf", 28.1), ("Actb", 18.3)]
    assert "no replicate statistics" in run.warnings[1]


def test_wells_with_names_under_unknown_headers_get_a_suggestion():
    run = read_export("Well,Line,Locus,Cq\nA1,wt,GAPDH,18.1\n")
    assert '--columns "sample=Line,target=Locus,cq=Cq"' in run.warnings[0]


def test_a_pasted_copy_that_differs_is_refused():
    with pytest.raises(InputError, match="well A1 has two results"):
        read_export("Well,Ct,,Well,Ct\nA1,20.5,,A1,21.5\n")


@pytest.mark.parametrize(
    "rows", ["1,G,20,5\n2,G,21,5\n", "1,G,20.5,30.5\n2,G,21.5,31.5\n", "1,1,G,20.5\n1,2,G,21.5\n"]
)
def test_an_extra_cell_is_not_mistaken_for_a_row_number(rows):
    with pytest.raises(InputError, match=r"4 cells under 3 headings|surely each well"):
        read_export(f"Sample,Target,Cq\n{rows}")


@pytest.mark.parametrize("header", ["Ct.Mean", "Mean Cq", "avg_ct"])
def test_means_are_read_without_replicate_statistics(header):
    run = read_export(f"Sample,Target,{header},Ct SD\nS,REF,20.5,0.1\nS,T,25.5,0.2\n")
    assert "no replicate statistics" in run.warnings[0]
    result = get_ddct_row(analyse_runs(run, calibrator="S"), "S")
    assert (result.n, result.dct, result.dct_sd, result.rq_min) == (1, 5, None, None)


@pytest.mark.parametrize("second", ["20.5", ""])
def test_a_mean_on_each_replicates_row_counts_once(second):
    text = f"Well,Sample,Target,Ct Mean\nA1,S,G,20.5\nA2,S,G,{second}\n"
    run = read_export(text, columns=get_suggested_columns(text))
    assert get_well_fields(run, "well", "cq") == [("A1", 20.5)]


def test_two_means_for_one_sample_are_not_averaged():
    with pytest.raises(InputError, match="sample S has two mean Cq values for G"):
        read_export("Sample,Target,Ct Mean\nS,G,20.5\nS,G,23.5\n")


def test_a_well_number_stands_in_for_a_blank_position():
    header = "Well,Well Position,Sample,Target,Cq\n"
    assert get_well_fields(read_export(f"{header}25,B1,S,G,20.5\n50,,S,G,20.6\n"), "well") == [
        "B1",
        "C2",
    ]
    # Row A does not show the plate's width.
    assert get_well_fields(read_export(f"{header}1,A1,S,G,20.5\n50,,S,G,20.6\n"), "well") == [
        "A1",
        "50",
    ]


@pytest.mark.parametrize("sample", ["CT", "+", "(NTC)"])
def test_undetected_first_sample_is_not_a_units_row(sample):
    run = read_export(f"Sample,GAPDH,IL6\n{sample},-,-\n{WIDE_ROWS}\n")
    assert get_well_fields(run, "sample", "status")[:2] == [(sample, "undetected")] * 2


@pytest.mark.parametrize("marker", ["-999", "-999.0"])
def test_negative_999_in_a_wide_table_is_undetected(marker):
    run = read_export(f"Sample,GAPDH,IL6\n{WIDE_ROWS}\nlow,18.3,{marker}\n")
    wells = get_well_fields(run, "target", "status", "cq", "stored_cq")
    assert wells[-2:] == [("GAPDH", "measured", 18.3, 18.3), ("IL6", "undetected", None, None)]
