"""Tests of the plain, nSolver and HTG count table readers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assayproc.demo import htg
from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from parsers.companions import SampleSheetFile, UnknownFile
from parsers.core.errors import IncompleteFileError, InputError
from parsers.tabular.gene_dates import repair_date_names
from parsers.tabular.layout import find_layout
from tests.parsers.builders import (
    get_counts_by_probe,
    get_sample_names,
    make_delimited_file,
    make_workbook,
    parse_csv_rows,
    read_run,
)

BARE_TABLE = "gene,a,b\nKRT5,1200,7\nERCC1,350,0\nPOS_A(128),9000,8000\n"
COUNTS = [[1200, 350, 9000], [7, 0, 8000]]
ROWS = parse_csv_rows(BARE_TABLE)
GENES = ["KRT5", "TP63", "NAPSA", "EGFR", "MET", "ACTB", "GUSB", "DSG3"]
HTG_PARSER_EXPORT = htg.simulate_export(3)
COLLECTOR_EXPORT = """File Name,,,one.RCC,two.RCC
Sample ID,,,0,01
Sample Date,,,6/4/2014,25/4/2014
Gene RLF,,,Panel,Panel
Lane ID,,,1,2
FOV Count,,,280,280
FOV Counted,,,270,100
Scanner ID,,,1609P0140,1609P0140
Binding Density,,,1.11,0.75
Messages,,,,
Endogenous,KRT5,NM_1,10,20
Positive,POS_A,ERCC_1,30,40
"""


def test_bare_table_has_no_platform_and_classifies_controls_by_full_name():
    run = read_run(BARE_TABLE + "ANT1,1,1\nPOSTN,2,2\nNEG_A,3,3\n", "counts.dat")
    assert run.platform is None
    assert run.probes.kinds == ("target", "target", "positive", "target", "target", "negative")


@pytest.mark.parametrize(
    "data",
    [
        make_delimited_file(ROWS, delimiter=";"),
        make_delimited_file(ROWS, delimiter="\t", quoting=1),
        "Counts of 5 January\nOperator,AB\n\n" + BARE_TABLE + "\n,,\nExported by hand\n",
        BARE_TABLE.replace(",", " , ").replace("\n", " ,,\r"),
        BARE_TABLE.replace("gene", ""),
        BARE_TABLE.replace("gene,", ""),
        BARE_TABLE.replace("1200", '"1,200"').replace("9000", '"9,000"').replace("8000", '"8,000"'),
        "gene;a;b\nKRT5;1.200;7\nERCC1;350;0\nPOS_A(128);9.000;8.000\n",
        "gene;a;b\nKRT5;1200,00;7,00\nERCC1;350,00;0,00\nPOS_A(128);9000,00;8,0E+03\n",
        BARE_TABLE + "Total,10550,8007\n",
        make_delimited_file([*row[1:], row[0]] for row in ROWS),
        BARE_TABLE.replace("\n", ",checked\n"),
        make_delimited_file(
            [[number, *row] for number, row in zip(["", 17, 3, 5], ROWS, strict=True)]
        ),
        BARE_TABLE.replace("ERCC1", "gene,a,b\nERCC1"),
        make_delimited_file(
            [[number, *row] for number, row in zip(["", 1, 2, 3], ROWS, strict=True)]
        ),
        make_delimited_file(
            [[*row, mean] for mean, row in zip(["Mean", 603.5, 175, 8500], ROWS, strict=True)]
        ),
        make_workbook(Notes=[["made by hand"]], Counts=[[], *([None, *row] for row in ROWS)]),
        make_delimited_file(
            zip(*parse_csv_rows(BARE_TABLE.replace("gene", "sample")), strict=True)
        ),
    ],
    ids=range(18),
)
def test_count_table_format_variants_give_same_counts(data):
    run = read_run(data)
    assert (get_sample_names(run), run.probes.names) == (
        ["a", "b"],
        ("KRT5", "ERCC1", "POS_A(128)"),
    )
    assert run.counts.tolist() == COUNTS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (BARE_TABLE.replace("350", ""), r"cell B3 \(ERCC1, sample a\): the count is empty"),
        (BARE_TABLE.replace("350", "NA"), "cell B3"),
        (BARE_TABLE.replace("350", "-3"), "cell B3"),
        (BARE_TABLE.replace("350", "3.5"), "cell B3"),
        (BARE_TABLE.replace("1200", "1.000"), "cell B2"),
        (BARE_TABLE.replace("1200", '"1,000"'), "cell B2"),
        (BARE_TABLE.replace("1200", "1,200"), "no heading|more numbers"),
        (BARE_TABLE.replace("350,0", "350"), "cell C3"),
        (BARE_TABLE.replace("ERCC1", "KRT5"), "cell A3: probe KRT5 occurs again, after cell A2"),
        (BARE_TABLE.replace("ERCC1", ""), "cell A3: a row of counts has no probe name"),
        (BARE_TABLE.replace("gene,a,b", "gene,,b"), "cell B1: a column of numbers has no heading"),
        (BARE_TABLE + "Total,10551,8007\n", "add up to 10,550"),
        (BARE_TABLE + "gene,c,d\nKRT7,1,2\n", "cell B5"),
        ("gene,a,a\nKRT5,1,1\n", "occurs again with the same counts"),
        ("".join(f"{gene},1,2\n" for gene in [*GENES, "KRT7"]), "no row of sample names"),
        ("a,b,c\n" + "1,2,3\n" * 9, "no probe names"),
        (make_workbook(Sheet=[*ROWS, ["KRT7", "#DIV/0!", 1]]), "sheet Sheet, cell B5.*#DIV/0!"),
        (
            make_workbook(One=ROWS, Two=parse_csv_rows(BARE_TABLE.replace("350", "9"))),
            "different counts on 2",
        ),
    ],
    ids=range(18),
)
def test_damaged_count_table_error_names_location(data, message):
    with pytest.raises(InputError, match=message) as raised:
        read_run(data)
    assert type(raised.value) is InputError


def test_numeric_sample_names_are_preserved():
    assert get_sample_names(read_run(BARE_TABLE.replace("a,b", "007,1318"))) == ["007", "1318"]


def test_duplicate_sample_names_are_suffixed_with_warning():
    run = read_run(BARE_TABLE.replace("a,b", "a,a"))
    assert len(set(get_sample_names(run))) == 2
    assert "share the name a (cell B1, cell C1)" in run.warnings[0]


def test_count_table_with_samples_in_rows_is_transposed():
    run = read_run(f"sample,{','.join(GENES)}\nS1,1,2,3,4,5,6,7,8\nS2,0,0,0,0,0,0,0,9\n")
    assert (get_sample_names(run), get_counts_by_probe(run, 1)["DSG3"]) == (["S1", "S2"], 9)


def test_integer_sample_sheet_is_not_read_as_counts():
    with pytest.raises(SampleSheetFile):
        read_run("sample,age,lot\n" + "".join(f"{name},61,2\n" for name in ["POS_A", *"bcdefghij"]))


def test_three_decimal_log_values_are_not_read_as_thousands():
    with pytest.raises(UnknownFile, match="assayproc score"):
        read_run("gene,a,b\n" + "".join(f"{gene},11.677,7.767\n" for gene in GENES))


def test_nsolver_summary_columns_and_group_rows_are_excluded():
    run = read_run(
        "Probe Name,Class Name,% Samples above Threshold,A New Statistic,,a.RCC,b.RCC\r"
        ",,,,,1,2\r,,,,,,\rKRT5,Endogenous,100,4,,10,20\rPOS_A,Positive,100,4,,30,40\r"
    )
    assert (run.platform, get_sample_names(run)) == ("ncounter", ["a", "b"])
    assert run.counts.tolist() == [[10, 30], [20, 40]]


def test_collector_export_provides_lane_attributes():
    run = read_run(COLLECTOR_EXPORT)
    assert (run.panel, get_sample_names(run)) == ("Panel", ["one", "two"])
    assert [sample.date for sample in run.samples] == ["2014-04-06", "2014-04-25"]
    lane = run.samples[1].lane
    assert (lane.sample_id, lane.fov_counted, lane.instrument) == ("01", 100, "sprint")
    assert get_counts_by_probe(run, 1) == {"KRT5": 20, "POS_A": 40}


def test_collector_export_truncated_above_counts_is_incomplete():
    for size in range(COLLECTOR_EXPORT.index("two.RCC"), COLLECTOR_EXPORT.index("KRT5")):
        with pytest.raises(IncompleteFileError):
            read_run(COLLECTOR_EXPORT[:size])


def test_normalized_collector_export_is_rejected():
    with pytest.raises(InputError, match="already normalized"):
        read_run(COLLECTOR_EXPORT.replace("10,20", "10.51,20.27").replace("30,40", "30.1,40.2"))


def test_collector_export_with_two_codesets_is_rejected():
    with pytest.raises(InputError, match="mixes lanes of 2 codesets"):
        read_run(COLLECTOR_EXPORT.replace("Panel,Panel", "Panel,Other"))


LABELS = st.text("'=+-@\",; aB1µ_", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(
        LABELS | st.sampled_from(["Total", "gene", "sum"]), min_size=1, max_size=4, unique=True
    ),
    st.lists(
        LABELS | st.sampled_from(["mean", "name", "sample", "a.RCC"]),
        min_size=1,
        max_size=4,
        unique=True,
    ),
    st.sampled_from(["Endogenous", "Target"]),
)
def test_raw_count_table_round_trips(probes, samples, code_class):
    counts = np.arange(len(probes) * len(samples), dtype=float).reshape(len(probes), -1)
    table = Table({"gene": probes, "class": [code_class] * len(probes)}, samples, counts)
    run = read_run(b"".join(iter_csv_lines(table)))
    assert (list(run.probes.names), get_sample_names(run)) == (probes, samples)
    assert np.array_equal(run.counts, counts.T)
    assert run.platform == {"Endogenous": "ncounter", "Target": None}[code_class]


def test_text_column_is_excluded_with_warning():
    assert (
        "not taken for samples: checked"
        in read_run(BARE_TABLE.replace("\n", ",checked\n")).warnings[0]
    )


def test_htg_parser_sheet_provides_panel_date_and_wells():
    run = read_run(HTG_PARSER_EXPORT)
    assert (run.platform, run.panel, get_sample_names(run)) == (
        "htg",
        htg.PANEL,
        ["S001", "S002", "S003"],
    )
    assert (run.samples[2].well, run.samples[2].date) == ("C1", "2026-01-05")
    assert run.counts.sum(axis=1).tolist() == [
        int(cell) for cell in parse_csv_rows(HTG_PARSER_EXPORT)[7][1:]
    ]


def test_htg_header_rows_are_found_by_label_in_any_order():
    rows = parse_csv_rows(HTG_PARSER_EXPORT)
    header = [rows[6], rows[4], rows[5], ["Date Parsed", *["14/08/2024"] * 3], rows[7]]
    run = read_run(make_delimited_file([[row[0].upper(), *row[1:]] for row in header] + rows[8:]))
    assert np.array_equal(run.counts, read_run(HTG_PARSER_EXPORT).counts)


def insert_htg_column(column, cells_by_row):
    rows = parse_csv_rows(HTG_PARSER_EXPORT)
    return make_delimited_file(
        [
            [*row[:column], cells_by_row.get(index, ""), *row[column:]]
            for index, row in enumerate(rows)
        ]
    )


@pytest.mark.parametrize("column", [0, 1, 2, 4])
@pytest.mark.parametrize(
    "cells_by_row",
    [
        {6: "Function", 8: "keratin", 20: "kinase"},
        {6: "Checked by"},
        {6: "Notes", 8: "repeat", 20: "2"},
        {7: "Function", 8: "keratin"},
    ],
)
def test_htg_text_column_is_excluded(column, cells_by_row):
    run, expected = read_run(insert_htg_column(column, cells_by_row)), read_run(HTG_PARSER_EXPORT)
    assert np.array_equal(run.counts, expected.counts)
    assert (get_sample_names(run), run.panel) == (["S001", "S002", "S003"], htg.PANEL)
    assert (run.samples[2].well, run.samples[2].date) == ("C1", "2026-01-05")
    if 6 in cells_by_row:
        assert f"not taken for samples: {cells_by_row[6]}." in run.warnings[0]


@pytest.mark.parametrize(
    "cells_by_row",
    [
        {6: "S004", 8: "damaged", 9: "12"},
        {6: "S004", 7: "5000", 8: "damaged"},
        {5: "D1", 6: "S004", 8: "NA"},
    ],
)
def test_htg_sample_with_damaged_counts_is_rejected(cells_by_row):
    with pytest.raises(InputError, match=r"cell E9 .*sample S004"):
        read_run(insert_htg_column(4, cells_by_row))


def test_float_row_index_is_not_a_sample():
    run = read_run(",,a,b\n1.0,KRT5,1200,7\n2.0,ERCC1,350,0\n3.0,POS_A(128),9000,8000\n")
    assert (get_sample_names(run), run.counts.tolist()) == (["a", "b"], COUNTS)


def test_raw_sheet_is_preferred_to_normalized_sheets():
    rows = parse_csv_rows(HTG_PARSER_EXPORT)
    scaled = rows[:8] + [[row[0], *(int(cell) / 7 for cell in row[1:])] for row in rows[8:]]
    for sheets in ({"CPM": scaled, "Raw": rows}, {"CPM": scaled, "Data": rows}):
        assert np.array_equal(
            read_run(make_workbook(**sheets)).counts, read_run(HTG_PARSER_EXPORT).counts
        )


def test_htg_count_that_contradicts_total_is_rejected():
    rows = parse_csv_rows(HTG_PARSER_EXPORT)
    rows[20][2] = "1"
    with pytest.raises(InputError, match="cell C8: the counts of S002 add up to") as raised:
        read_run(make_delimited_file(rows))
    assert not isinstance(raised.value, IncompleteFileError)


def test_truncated_htg_parser_sheet_is_incomplete():
    for size in range(HTG_PARSER_EXPORT.index(b"Sample ID"), len(HTG_PARSER_EXPORT) - 2):
        with pytest.raises(IncompleteFileError):
            read_run(HTG_PARSER_EXPORT[:size])


def test_plain_table_with_htg_controls_has_htg_platform():
    run = read_run(htg.simulate_export(2, layout="plain", controls="htp"))
    assert (run.platform, run.probes.classes.count("GDNA")) == ("htg", 22)


def test_plain_table_truncated_mid_row_or_nul_padded_is_incomplete():
    for data in (
        BARE_TABLE[:-2],
        BARE_TABLE[:-6],
        BARE_TABLE[:-5],
        BARE_TABLE[:-15],
        BARE_TABLE[:20] + "\0" * 30,
        BARE_TABLE * 99 + "\0" * 30 + BARE_TABLE,
    ):
        with pytest.raises(IncompleteFileError):
            read_run(data)


def test_transcriptome_table_truncated_in_controls_is_incomplete():
    data = htg.simulate_export(1, layout="plain", controls="htp", extra_targets=19_365)
    for probe in (b"GDNA-002", b"NC-050", b"POS-004"):
        with pytest.raises(IncompleteFileError, match="among its control probes"):
            read_run(data[: data.index(probe)])


@pytest.mark.parametrize(
    ("written", "genes"),
    [
        (["9-Sep", "Mar-05", "2016-09-15", "42622"], ["9-Sep", "MARCHF5", "SELENOF", "42622"]),
        (["09-Sep", "07.09.2016"], ["SEPTIN9", "SEPTIN7"]),
        (["1-Mar", "1-Dec", "2-Sep"], ["1-Mar", "1-Dec", "2-Sep"]),
        (["1-Mar", "MTARC1"], ["MARCHF1", "MTARC1"]),
        (["2-Sep", "6-Sep", "8-Sep"], ["SEPTIN2", "SEPTIN6", "SEPTIN8"]),
        (["1-Mar", "1-Mar"], ["1-Mar", "1-Mar (2)"]),
        (["2001-08-01", "2002-08-01"], ["AGO1", "AGO2"]),
        (["9-Sep", "SEPTIN9"], ["9-Sep", "SEPTIN9"]),
    ],
)
def test_date_gene_names_are_reported_and_repaired_only_if_unambiguous(written, genes):
    run = read_run("gene,a\n" + "".join(f"{name},1\n" for name in GENES + written))
    assert list(run.probes.genes) == GENES + genes
    assert written[0] in "".join(run.warnings)


def test_repaired_gene_name_follows_panel_letter_case():
    assert repair_date_names(["4-Oct", "B2M", "18S"])[0][0] == "POU5F1"
    assert repair_date_names(["4-Oct", "Actb", "Gapdh"])[0][0] == "Pou5f1"


def test_duplicate_probe_names_are_disambiguated_by_accession():
    duplicates = "Endogenous,APP,NM_2,5,6\nEndogenous,APP,NM_3,700,800\n"
    for data in (COLLECTOR_EXPORT + duplicates, "Code Class,Name,Accession,a,b\n" + duplicates):
        assert (
            get_counts_by_probe(read_run(data)).items()
            >= {"APP (NM_2)": 5, "APP (NM_3)": 700}.items()
        )
        for other in ("NM_2", ""):
            with pytest.raises(InputError, match="probe APP occurs again"):
                read_run(data.replace("NM_3", other))


def test_collector_export_parses_two_digit_years():
    run = read_run(COLLECTOR_EXPORT.replace("/2014", "/14"))
    assert [sample.date for sample in run.samples] == ["2014-04-06", "2014-04-25"]


def test_nsolver_summary_columns_with_r_names_are_excluded():
    run = read_run(
        "Probe.Name,Class.Name,X..Samples.above.Threshold,Positive.Flag,a\n"
        "KRT5,Endogenous,100,false,7\nACTB,Housekeeping,50,false,9\n"
    )
    assert (get_sample_names(run), run.warnings) == (["a"], ())


def test_htg_sample_names_are_read_from_id_row():
    run = read_run("id,P7,P9\nSample ID,1,2\nWell,A1,B1\nTotal Counts,5,7\nKRT5,4,5\nANT1,1,2\n")
    assert get_sample_names(run) == ["P7", "P9"]


def test_rows_named_after_rcc_files_are_samples():
    run = read_run(
        make_delimited_file([["File Name", *GENES], *([f"{n}.RCC", *range(8)] for n in range(9))])
    )
    assert (list(run.probes.names), len(run.samples)) == (GENES, 9)


@pytest.mark.parametrize(
    "data",
    [
        "sample,class,age\na,Positive,61\nb,Negative,70\n",
        "IDFILE,batch,rin\n" + "".join(f"{n}.RCC,1,7\n" for n in range(9)),
    ],
)
def test_numeric_sample_sheet_is_detected_as_sample_sheet(data):
    with pytest.raises(SampleSheetFile):
        read_run(data)


def test_signature_and_date_footer_is_ignored():
    run = read_run(make_workbook(Data=[*ROWS, [], ["Checked by AB"], ["Date:", "2026-01-05"]]))
    assert run.counts.tolist() == COUNTS


def test_large_normalized_table_is_detected_from_first_rows(monkeypatch):
    monkeypatch.setattr("parsers.counts.validation._PRECHECK_CELL_COUNT", 8)
    rows = [["gene", "a", "b"], *([gene, 1.5, 2.25] for gene in GENES[:4])]
    with pytest.raises(UnknownFile, match="decimal values"):
        read_run(make_delimited_file([*rows, *([f"G{n}", 1, 2] for n in range(100))]))


def test_htg_counts_are_read_from_workbook_with_plate_layout():
    layout = [["Well", "Sample"], ["A1", "a"], ["B1", "b"]]
    counts = [["", "a", "b"], ["KRT5", 4, 5], ["ANT1", 1, 2], ["POS1", 8, 9]]
    run = read_run(make_workbook(Layout=layout, Counts=counts))
    assert (run.platform, run.counts.tolist()) == ("htg", [[4, 1, 8], [5, 2, 9]])


CONTROLS = {
    "Positive": [f"Positive,POS_{letter},900,800\n" for letter in "ABCDEF"],
    "Negative": [f"Negative,NEG_{letter},5,6\n" for letter in "ABCDEFGH"],
}


@pytest.mark.parametrize("head", ["class,gene,a,b\n", COLLECTOR_EXPORT.partition("Endogenous")[0]])
@pytest.mark.parametrize(
    ("first", "last", "enough"), [("Positive", "Negative", 6), ("Negative", "Positive", 5)]
)
def test_table_truncated_between_final_controls_is_incomplete(head, first, last, enough):
    lines = ["Endogenous,KRT5,10,20\n", *CONTROLS[first], *CONTROLS[last][:enough]]
    if head.startswith("File Name"):  # which has a column of accessions
        lines = ["{},{},x,{}".format(*line.split(",", 2)) for line in lines]
    assert len(read_run(head + "".join(lines)).probes.names) == len(lines)
    with pytest.raises(IncompleteFileError, match=f"only {enough - 1} {last.lower()} controls"):
        read_run(head + "".join(lines[:-1]))
    assert (
        read_run(make_workbook(Counts=parse_csv_rows(head + "".join(lines[:-1])))).platform
        == "ncounter"
    )


@pytest.mark.parametrize(
    ("head", "negatives", "warnings"),
    [
        ("class,gene", ["NEG_A", "NEG_C", "NEG_D", "NEG_H"], 1),
        ("class,gene", ["NEG_1", "NEG_2"], 0),
        ("gene,class", ["NEG_A", "NEG_B"], 0),  # our own raw.csv
    ],
)
def test_control_subset_without_truncation_pattern_is_read(head, negatives, warnings):
    lines = ["Endogenous,KRT5,10,20\n", *CONTROLS["Positive"]]
    rows = parse_csv_rows("".join(lines)) + [["Negative", name, 5, 6] for name in negatives]
    if head == "gene,class":
        rows = [[name, kind, *counts] for kind, name, *counts in rows]
    run = read_run(make_delimited_file([[*head.split(","), "a", "b"], *rows]))
    assert (len(run.probes.names), len(run.warnings)) == (len(rows), warnings)


@pytest.mark.parametrize("head", ["Type,Gene,RefSeq", ",,", "Probe type,Transcript,Accession"])
def test_class_column_is_detected_under_any_header(head):
    run = read_run(f"{head},a,b\nEndogenous,KRT5,NM_1,10,20\nControl,ACTB,NM_2,30,40\n")
    assert (run.platform, get_counts_by_probe(run, 1)) == ("ncounter", {"KRT5": 20, "ACTB": 40})
    assert run.probes.kinds == ("target", "housekeeping")


@pytest.mark.parametrize("corner", ["Patient", "ID"])
def test_control_probes_in_header_imply_samples_in_rows(corner):
    run = read_run(
        f"{corner},ANT1,POS1,KRT5\n" + "".join(f"P{n},1,50,{n}00\n" for n in range(1, 9))
    )
    assert (run.platform, get_sample_names(run)[1], get_counts_by_probe(run, 1)["KRT5"]) == (
        "htg",
        "P2",
        200,
    )


def test_mirna_table_with_mrna_class_is_detected_as_mirna():
    run = read_run("Probe Name,Class Name,a\nhsa-miR-21-5p,Endogenous,900\nACTB,Housekeeping,40\n")
    assert run.probes.corrections == (0, 0)


def test_header_with_empty_leading_cells_is_detected():
    run = read_run(
        ",,a,b\n" + "".join(f"{gene},NM_1,{n}0,{n}5\n" for n, gene in enumerate(GENES, 1))
    )
    assert (get_sample_names(run), get_counts_by_probe(run, 1)["KRT5"]) == (["a", "b"], 15)


@pytest.mark.parametrize("row", ["{},NM_1,10,20\n", "Endogenous,{},NM_1,10,20\n"])
def test_count_table_without_header_is_rejected(row):
    with pytest.raises(InputError, match="row 1: has no row of sample names"):
        read_run("".join(map(row.format, [*GENES, "TBP"])))


def test_units_row_is_not_chosen_as_header():
    rows = parse_csv_rows(
        "Hybridization REF,a,b,c\ngene_id,count,count,count\nKRT5,1,2,3\nMET,4,5,6\n"
    )
    assert find_layout(rows).headers[1:] == ["a", "b", "c"]


def test_group_row_is_not_chosen_as_header():
    assert get_sample_names(read_run(",Tumor,Tumor\n" + BARE_TABLE.replace("gene", ""))) == [
        "a",
        "b",
    ]


def test_qpcr_table_with_endogenous_type_is_read_as_qpcr():
    run = read_run("Gene,Type,Sample,Ct\nACTB,Endogenous,a,20.1\nKRT5,Target,a,25.3\n")
    assert run.platform == "qpcr"


def test_unsupported_nsolver_layouts_are_rejected():
    export = COLLECTOR_EXPORT + "".join(f"Endogenous,{gene},NM_1,1,2\n" for gene in GENES[1:])
    with pytest.raises(InputError, match="probes and their classes in columns"):
        read_run(make_delimited_file(zip(*parse_csv_rows(export), strict=True)))
    with pytest.raises(InputError, match="no File Name row"):
        read_run(export.partition("\n")[2])


@pytest.mark.parametrize("corner", ["", "Transcript"])
def test_control_like_sample_name_does_not_transpose_table(corner):
    run = read_run(f"{corner},a,NEG_A\n" + "".join(f"{gene},1,2\n" for gene in GENES))
    assert get_sample_names(run) == ["a", "NEG_A"]
