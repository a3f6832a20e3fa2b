"""Tests of the qPCR export reader, on small synthetic exports."""

import contextlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from assayproc.tables.run_tables import build_raw_table
from parsers.core.errors import CompanionFileError, IncompleteFileError, InputError
from parsers.qpcr.keywords import infer_role_from_name
from parsers.qpcr.reader import drop_repeated_plates, read_plates
from parsers.tabular.cells import TabularFile
from tests.builders import make_zip
from tests.parsers.qpcr.builders import (
    QUANTSTUDIO,
    check_damaged_export,
    get_well_fields,
    make_source,
    make_xlsx,
    read_export,
    split_rows,
)

RAW_COLUMNS = ("plate", "well", "sample", "target", "role", "cq", "status", "cq_text")
QUANTSTUDIO_WELLS = [
    ("A1", "285", "unknown", 18.125, "measured", None, ("HIGHSD",)),
    ("A2", "0042", "unknown", None, "omitted", None, ()),
    ("A3", "NA", "unknown", 20.5, "measured", None, ()),
    ("A5", "", "standard", 25.75, "measured", 1250, ()),
    ("A6", "", "ntc", None, "undetected", None, ()),
    ("A4", "NA", "unknown", None, "missing", None, ()),
]
CFX = ",Well,Fluor,Target,Content,Sample,Cq,Cq Mean\n"
GENOTYPING = (
    "* Experiment Type = Genotyping\n\nWell\tSample Name\tTask\tAllele1 Ct\tAllele2 Ct\n"
    "A1\twater\tNTC\tUndetermined\tUndetermined\n"
)


def resave_as_single_sheet(text, transform_row):
    """Return `text` as a padded single sheet, with `transform_row` applied to each row."""
    rows = split_rows(text.replace(" = ", "\t"), "\t")
    padded = (row + [""] * (12 - len(row)) for row in rows)
    return "".join("\t".join(transform_row(row) if any(row) else row) + "\n" for row in padded)


def convert_to_workbook(text):
    header, setup, results = text.replace('"1,250.000"', "1250").split("\n[")
    top = [line.lstrip("* ").split(" = ") for line in header.splitlines()]
    table, footer = results.split("\n\n")
    return make_xlsx(
        {
            "Sample Setup": top + split_rows(setup, "\t")[1:],
            "Results": [*top, *split_rows(table, "\t")[1:], [], *split_rows(footer, " = ")],
        }
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\t", ",").replace("* ", "").replace(" = ", ","),
        lambda text: text.replace("1,250", "1250").replace(".", ",").replace("\t", ";"),
        lambda text: text.replace("\n", "\t\t\t\t\t\t\t\t\t\t\t\t\n\n"),
        lambda text: text.replace("[Results]\n", "").replace("[Sample Setup]\n", ""),
        lambda text: text.replace("\tCT\t", "\tCт\t"),
        lambda text: text.replace("\tCT\t", "\tC?\t").replace("Ct Mean", "?C?"),
        lambda text: text.replace("Ct Mean", "∆Ct"),
        lambda text: text.replace("false", "FALSCH").replace("true", "WAHR"),
        lambda text: text.replace("Sample = 285", "Sample = 285\t\tchecked"),
        lambda text: resave_as_single_sheet(text, lambda row: [*row, "checked"]),
        lambda text: resave_as_single_sheet(text, lambda row: row[::-1]),
        lambda text: resave_as_single_sheet(text, lambda row: [*row[2:], *row[:2]]),
        convert_to_workbook,
    ],
)
def test_export_format_variants_give_same_wells_and_settings(save):
    run = read_export(save(QUANTSTUDIO))
    wells = get_well_fields(run, "well", "sample", "role", "cq", "status", "quantity", "flags")
    assert wells == QUANTSTUDIO_WELLS
    (plate,) = run.plates
    assert (plate.reference_genes, plate.calibrator) == (("GAPDH",), "285")
    assert (plate.confidence, plate.multiplex) == (0.95, False)
    assert (plate.date, plate.shape) == ("2024-03-05", (8, 12))


def test_operator_names_and_paths_are_not_read():
    assert "operator" not in repr(read_export(QUANTSTUDIO))


def test_only_results_and_setup_sheets_are_loaded():
    rows = split_rows("Well,Sample Name,Target Name,Task,CT\nA1,S1,GAPDH,UNKNOWN,20.5")
    sheets = {"Amplification Data": [["x"]], "Notes": [["x"]], "Results": rows}
    book, loaded_sheets = TabularFile(make_source(make_xlsx(sheets))), set()
    load = book.get_rows
    book.get_rows = lambda sheet="": loaded_sheets.add(sheet) or load(sheet)
    assert get_well_fields(read_plates(book), "cq") == [20.5]
    assert loaded_sheets == {"Results"}


def test_numeric_and_na_sample_names_are_preserved():
    rows = [["Sample", "Gene", "Ct"], [285, "G", 20.5], ["0042", "G", 21.5], ["NA", "G", 22.5]]
    for content in (make_xlsx({"Sheet1": rows}), "\n".join(",".join(map(str, r)) for r in rows)):
        assert get_well_fields(read_export(content), "sample") == ["285", "0042", "NA"]


def test_sample_named_like_footer_setting_is_read():
    run = read_export("Sample,Target,Cq\nReference sample,G,20.5\nReference sample,G,\nS1,G,21.5\n")
    assert get_well_fields(run, "sample") == ["Reference sample", "Reference sample", "S1"]


def test_merged_name_fills_rows_but_merged_cq_does_not():
    rows = split_rows("Sample,Target,Cq\nS1,A,20.5\n,,\n,B,25.5\n,,25.7")
    run = read_export(make_xlsx({"Sheet1": rows}, merged=["A2:A5", "B2:B3", "B4:B5", "C2:C3"]))
    assert get_well_fields(run, "sample") == ["S1"] * 4
    assert get_well_fields(run, "target", "cq") == [
        ("A", 20.5),
        ("A", None),
        ("B", 25.5),
        ("B", 25.7),
    ]


@pytest.mark.parametrize("heading", ["Plate Number", "Plate Barcode", "Run", "Experiment"])
def test_run_column_splits_table_into_plates(heading):
    run = read_export(f"{heading},Sample,Target,Cq\n1,S1,G,20.5\n2,S1,G,23.5\n")
    assert get_well_fields(run, "plate") == ["1", "2"]


def test_date_target_names_are_repaired_if_unambiguous():
    rows = "".join(f"A{n},S1,{gene},20.5\n" for n, gene in enumerate(("4-Oct", "2-Sep", "ACTB"), 1))
    run = read_export(f"Endogenous Control,4-Oct\nWell,Sample,Target,Cq\n{rows}A4,S1,TP53,20.5\n")
    assert get_well_fields(run, "target") == ["POU5F1", "2-Sep", "ACTB", "TP53"]
    assert run.plates[0].reference_genes == ("POU5F1",)
    assert "4-Oct is POU5F1" in run.warnings[0]
    assert "2-Sep" in run.warnings[1]


def test_table_without_well_column_gets_unique_well_names():
    table = "Sample,Target,Cq\nS1,A,20.5\nS1,B,21.5\n"
    assert get_well_fields(read_export(table + "\n" + table), "well") == ["#1", "#2", "#3", "#4"]


def test_numbered_wells_are_positioned_only_with_known_block():
    table = "Well\tSample Name\tDetector Name\tTask\tCt\n25\tS1\tG\tUnknown\t20.5\n"
    assert get_well_fields(read_export(table), "position") == [None]
    assert get_well_fields(read_export(table + "384\tS1\tG\tUnknown\t20.5\n"), "position") == [
        (1, 0),
        (15, 23),
    ]


@pytest.mark.parametrize(
    ("cell", "status"),
    [(cell, "undetected") for cell in ("", "-", "NaN", "N/A", "n. def.", "No Ct", "999", "-1", "0")]
    + [("-999", "undetected"), ("-999.0", "undetected")]
    + [(">35", "censored"), ("40", "measured"), ("44.2", "measured"), ('"20,5"', "measured")],
)
def test_cq_cell_is_mapped_to_status(cell, status):
    run = read_export(f"Well,Sample,Target,Cq\nA1,S1,G,{cell}\nA2,S1,G,20.5\n")
    assert (run.wells[0].status, run.wells[0].cq_text) == (status, cell.strip('"'))


def test_repeated_round_latest_cq_is_censored():
    cells = ("20.51", "38.12", "40", "40.0")
    run = read_export("Sample,Target,Cq\n" + "".join(f"S1,G,{cell}\n" for cell in cells))
    assert get_well_fields(run, "status") == ["measured", "measured", "censored", "censored"]
    assert "exactly 40" in run.warnings[0]


@pytest.mark.parametrize("cell", ["25123", "25. Mrz", "#DIV/0!", "-3.2", "2O.5"])
def test_corrupted_cq_error_names_line(cell):
    with pytest.raises(InputError, match=r"plate.csv, line 3: the Cq"):
        read_export(f"Well;Sample;Target;Cq\nA1;S1;G;20.5\nA2;S1;G;{cell}\n")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Well,Sample,Ct,Cq\nA1,S1,20.5,21.5\n", "two different columns for the Cq"),
        ("Well,Sample,Target,Cq\nA1,S1,G,20,5\n", "5 cells under 4 headings"),
        ("Well,Sample,Target,Cq\nA1,S1,G,20.5\nA01,S2,G,21.5\n", "well A01 has two results"),
        ("Well,Sample,Omit,Cq\nA1,S1,maybe,20.5\n", "neither yes nor no"),
        ("Well,Sample Name,Target Name,Ct Mean\nA1,S1,G,20.5\n", "mean Cq of replicates"),
        ("Well Name,Ct (dRn)\nS1,20.5\n", "which well or target"),
        ("ID,Name,rConc,Name,Value\nS01-A01,S1,1,G,20.5\n", "three rows of headings"),
        ("Sample,Gene,Ct\nS1,G,20.5\n,,20.7\n", "line 3: this row has a Cq but no sample"),
        ("Excel Analysed Data Export\n\nName,Type,Ct\nS1,Unknown,20.5\n", "which well or target"),
        (CFX, "no wells under them"),
        ("Ct values\n\nGene;S1;S2\nGAPDH;18,2;19,1\nIL6;28,4;NA\n", "wide table.*--scale ct"),
        (",1,2\nA,18.2,18.3\nB,28.2,28.3\n", "laid out as a plate"),
        ("gene,treatment,cq\nG,control,28.2\n", "headed as their sample"),
        ("Sample,Locus,Ct\nS1,G,28.2\nS1,R,18.2\n", "headed as their target"),
        ("Well,Sample,Target,FAM Ct\nA1,S1,G,20.5\n", "surely each well's Cq, only 'FAM Ct'"),
        ("Sample,Target,Ct (SYBR),dCt\nS1,G,20.5,3.5\n", "surely each well's Cq"),
        (GENOTYPING + "A2\tS1\tUNKNOWN\t25.5\t30.5\n", "is a genotyping run"),
        ("Chip Run Info,x\nID,Assay,Allele X,Allele Y,Name\nS01-A01,rs1,A,G,S1\n", "genotyping"),
        ("Chip Run Info,x\nExport Type,Heat Map Results\n", "Table Results"),
    ],
)
def test_ambiguous_cq_table_is_rejected(table, message):
    with pytest.raises(InputError, match=message) as caught:
        read_export(table)
    assert type(caught.value) is InputError


@pytest.mark.parametrize(
    "table",
    [
        "sample,histology,well\nS1,LUAD,A1\n",
        "gene,S1,S2\nTP53,1,2\n",
        "gene,S1,S2\nTP53,21,32\nEGFR,18,25\n",
        "gene,S1,S2\nTP53,9.5,8.5\nACTB,15.5,16.5\nEGFR,6.5,7.5\n",
        "sample,BMI,os_months\nS1,24.5,31.5\nS2,27.5,18.5\n",
        "sample,histology,Ct\nS1,LUAD,24.5\nS2,LUSC,27.5\n",
        "sample,position,CT\nS1,1,scan done\n",
        "Well,Sample,Target\nA1,S1,G\n",
        b"\x89PNG\0\0\0 and so on",
        make_zip({"a.txt": "x"}),
    ],
)
def test_non_qpcr_file_returns_none(table):
    assert read_export(table) is None


@pytest.mark.parametrize(
    "table",
    [
        ",Well,Fluor,Target,Content,Sample,End RFU,Call\n,A01,FAM,G,Unkn,S1,3000.5,\n",
        ",Well,Fluor,Content,Sample,Melt Temperature\n,A01,FAM,Unkn,S1,80.5\n",
        ",Temperature,A1,A2\n,65,1.5,2.5\n",
        f"well,sample,target,{','.join(map(str, range(1, 41)))}\nA1,S1,G{',2.5' * 40}\n",
        "Sample,Target,Number of Replicates,Cq Mean\nS1,G,3,20.5\n",
        "Well,Sample,Target,Task,Call,Consolidated Call,Cq\nA1,S1,G,UNKNOWN,Presence,,20.5\n",
        QUANTSTUDIO.partition("[Results]")[0],
        GENOTYPING,  # nobody's result is lost
    ],
)
def test_auxiliary_instrument_tables_are_companions(table):
    with pytest.raises(CompanionFileError):
        read_export(table)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"\x01\0\x02", "run.ixo"),
        ("<Experiment/>", "run.REX"),
        (make_zip({"apldbio/x": ""}), "r.edm"),
    ],
)
def test_native_run_file_error_names_required_export(content, name):
    with pytest.raises(InputError, match=r"run file.*Open it there and export"):
        read_export(content, name)


def test_text_truncated_mid_row_is_incomplete():
    start = QUANTSTUDIO.index("1\tA1\tfalse")
    rows = QUANTSTUDIO[start : QUANTSTUDIO.index("\n\nAnalysis")].split("\n")
    for row in rows:
        for length in range(1, row.rindex("\t") + 1):
            with pytest.raises(IncompleteFileError):
                read_export(QUANTSTUDIO[: start + length])
        start += len(row) + 1


def test_text_truncated_in_last_cq_is_incomplete():
    table = "Well\tWell Type\tCt (dRn)\nA1\tUnknown\t29.10\nA2\tUnknown\t28.85\nA3\tUnknown\t27.46"
    assert get_well_fields(read_export(table), "cq") == [29.1, 28.85, 27.46]
    for cut in range(1, 6):
        with pytest.raises(IncompleteFileError):
            read_export(table[:-cut])


@pytest.mark.parametrize("by_target", [False, True])
def test_truncation_within_replicates_warns(by_target):
    wells = [(sample, target) for sample in "PQRS" for target in "AB" for _ in range(3)]
    wells.sort(key=lambda well: well[by_target])
    rows = [
        f",{n},FAM,{target_name},Unkn,{sample_name},20.{n},0\n"
        for n, (sample_name, target_name) in enumerate(wells, 1)
    ]
    assert read_export(CFX + "".join(rows)).warnings == ()
    for row_count in (n for n in range(7, len(rows)) if n % 3):
        (warning,) = read_export(CFX + "".join(rows[:row_count])).warnings
        assert (
            f"ends at well {row_count}, with fewer wells for {wells[row_count - 1][0]}" in warning
        )


def test_comparative_export_without_footer_is_incomplete():
    complete = "* Experiment Type = Comparative Cт (ΔΔCт)\n" + QUANTSTUDIO
    assert read_export(complete).warnings == ()
    with pytest.raises(IncompleteFileError, match="without the analysis settings"):
        read_export(complete.partition("\nAnalysis Type")[0])


def test_nul_padded_text_is_incomplete():
    with pytest.raises(IncompleteFileError):
        read_export(QUANTSTUDIO + "\0" * 100)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("ntc", ["NTC", "ntc_2", "RNase P NTC", "x-no template control", "water", "ddH2O"]),
        ("nrt", ["S1 -RT", "S1 no RT", "NRT1", "S1_RT-"]),
        ("unknown", ["siNTC", "NTC siRNA", "CNTC1", "H20", "waste water", "S1-RT", "RT112"]),
    ],
)
def test_role_is_inferred_from_control_name(role, names):
    assert [infer_role_from_name(name) for name in names] == [role] * len(names)


def test_type_column_with_patient_status_sets_no_role():
    assert get_well_fields(read_export("Sample,Type,Gene,Ct\nP1,positive,ESR1,20.5\n"), "role") == [
        "unknown"
    ]
    run = read_export("Sample,Type,Gene,Ct\nP1,Unknown,G,20.5\nW,NTC,G,\n")
    assert get_well_fields(run, "role") == ["unknown", "ntc"]


def test_free_text_role_is_parsed():
    run = read_export("Sample,Role,Gene,Ct\nA,NTC (water),G,\nB,-RT,G,\nC,tumor,G,20.5\n")
    assert get_well_fields(run, "role") == ["ntc", "nrt", "unknown"]


def test_lightcycler_limit_values_are_not_measurements():
    run = read_export(
        "Experiment: x  Selected Filter: FAM (465-510)\n"
        "Include\tColor\tPos\tName\tCp\tConcentration\tStandard\tStatus\n"
        "True\t255\tA1\tS1\t35.00\t\t0\t> - Late Cp call (last five cycles)\n"
        "True\t255\tA2\tS1\t5.00\t\t0\t< - Early Cp call (first five cycles)\n"
        "True\t255\tA3\tS1\t31.20\t\t0\t? - Detector Call uncertain\n"
        "False\t255\tA4\tS1\t22.10\t\t0\t\n"
    )
    assert get_well_fields(run, "status") == ["censored", "failed", "measured", "omitted"]
    assert (run.wells[2].flags, run.wells[2].dye) == (("UNCERTAIN",), "FAM (465-510)")


def test_lightcycler_edited_call_overrides_automatic_call():
    run = read_export(
        "Position\tSample Name\tGene Name\tCq\tCall\tEdited Call\tDye\n"
        "A1\tS1\tNone\t30.1\tPositive\tNegative\tFAM\n"
        "A1\tS1\tNone\t31.1\tNegative\tPositive\tHex\n"
        "A2\tS1\tG\t-\tInvalid\t\tFAM\n"
    )
    assert get_well_fields(run, "target", "status") == [
        ("", "undetected"),
        ("", "measured"),
        ("G", "failed"),
    ]


def test_rotor_gene_page_names_are_unique():
    def read_pages(*titles):
        table = "Quantitative analysis of Cycling A.{}\n\nNo.,Name,Type,Ct\n1,S1,Unknown,20.5\n\n"
        return get_well_fields(read_export("".join(map(table.format, titles))), "dye", "page")

    assert read_pages("Green (Page 1)", "Red (Page 1)") == [("Green", ""), ("Red", "")]
    assert read_pages("Green (Page 1)", "Green (ACTB)") == [("Green", "Page 1"), ("Green", "ACTB")]
    assert read_pages("Green (Mix)", "Red (Mix)") == [("Green", "Mix Green"), ("Red", "Mix Red")]


@pytest.mark.parametrize(
    "export",
    [
        "Quantitative analysis of Cycling A.Green (ACTB)\nNo.,Name,Type,Ct\n1,S1,Unknown,20.5\n"
        "Quantitative analysis of Cycling A.Green (TP53)\nNo.,Name,Type,Ct\n2,S1,Unknown,25.5\n",
        "Sample,Group,Target,Cq\n1,treated,G,20.5\n1,control,G,25.5\n",
    ],
)
def test_pages_and_specimens_round_trip_through_raw_csv(export):
    field_names = ("sample", "specimen", "target", "dye", "page", "cq")
    run = read_export(export)
    assert len(set(get_well_fields(run, "page", "specimen"))) == 2
    assert get_well_fields(
        read_export(b"".join(iter_csv_lines(build_raw_table(run)))), *field_names
    ) == get_well_fields(run, *field_names)


@pytest.mark.parametrize("headings", ["Well;Threshold Cycle ( C(t) )", "Pos;Ct SYBR"])
def test_export_with_only_well_and_cq_is_read(headings):
    assert get_well_fields(read_export(f"{headings}\nA1;20,5\n"), "well", "cq") == [("A1", 20.5)]


@pytest.mark.parametrize("headings", ["Pos,Ct SYBR", "Position,Cq"])
def test_empty_cq_without_names_is_undetected(headings):
    run = read_export(f"{headings}\nA1,20.5\nA2,\nA3,21.5\n")
    assert get_well_fields(run, "status") == ["measured", "undetected", "measured"]


def test_export_without_well_column_retains_dialect():
    run = read_export(
        "Sample Name,Target Name,Task,CT,Amp Status\nS1,G,UNKNOWN,33.5,No Amp\nS2,G,,,\n"
    )
    assert get_well_fields(run, "status", "flags") == [("measured", ("NO_AMP",)), ("missing", ())]
    run = read_export("Fluor,Target,Content,Sample,Cq,SQ\nFAM,G,Std-01,,18.5,100\n")
    assert get_well_fields(run, "role", "quantity") == [("standard", 100)]
    run = read_export("Well Name,Assay,Ct (dRn)\nS1,G,18.5\nS1,R,No Ct\n")
    assert get_well_fields(run, "sample", "target", "cq") == [("S1", "G", 18.5), ("S1", "R", None)]


@pytest.mark.parametrize(
    "headings",
    [
        "Well,Sample Name,Target Name,Task,CT",
        "Well,Sample,Target,Content,Cq",
        "Well,Name,Gene,x,Ct",
    ],
)
def test_concatenated_exports_remain_separate_plates(headings):
    run = read_export(f"{headings},filename\nA1,S1,G,Unknown,20.5,one\nA2,S1,G,Unknown,22.5,two\n")
    assert get_well_fields(run, "plate") == ["one", "two"]


def test_rq_manager_rejected_well_is_omitted():
    run = read_export(
        "Well,Sample,Detector,Task,Ct,Rejected\n1,S1,G,Target,20.5,\n2,S1,G,Target,9.5,true"
    )
    assert get_well_fields(run, "status") == ["measured", "omitted"]


def test_long_table_accepts_patient_and_mirna_headers():
    assert get_well_fields(read_export("Patient,miRNA,Ct\n07,U6,18.5\n"), "sample", "target") == [
        ("07", "U6")
    ]


def test_per_dye_columns_are_read_as_separate_tables():
    eppendorf = "Pos;Name;Ct FAM;Ct Mean FAM;Target FAM;Ct VIC;Target VIC\nA1;S1;20,5;1;A;25,5;B\n"
    biomark = (
        "Experiment Information,,,,,,FAM-MGB,FAM-MGB,VIC-MGB,VIC-MGB\n"
        "Chamber,Sample,Sample,FAM-MGB,FAM-MGB,VIC-MGB,Ct,Ct,Ct,Ct\n"
        "ID,Name,rConc,Name,Type,Name,Value,Call,Value,Call\n"
        "S01-A01,S1,1,A,Reference,B,20.5,Pass,25.5,Fail\n"
    )
    assert get_well_fields(read_export(eppendorf), "target", "dye", "cq") == [
        ("A", "FAM", 20.5),
        ("B", "VIC", 25.5),
    ]
    run = read_export(biomark)
    assert get_well_fields(run, "target", "stored_cq", "cq") == [
        ("A", 20.5, 20.5),
        ("B", 25.5, None),
    ]
    assert run.plates[0].reference_genes == ("A",)


def test_agilent_reads_roles_from_setup_and_drops_reference_dye():
    setup = split_rows("Well,Well Type,Dye,Target\nA1,NTC,FAM,G")
    results = split_rows(
        "Well,Well Name,Dye,Target,Cq (∆Rn)\nA1,---,FAM,G,No Cq\nA1,---,ROX,,Reference"
    )
    run = read_export(make_xlsx({"Plate Setup": setup, "Tabular Results": results}))
    assert get_well_fields(run, "sample", "target", "role") == [("", "G", "ntc")]


def test_configured_efficiency_is_read_and_fitted_one_ignored():
    table = "Well,Target Name,Task,CT,Efficiency,{}\nA1,G,UNKNOWN,20.5,0.92,\n"
    assert read_export(table.format("Comments")).plates[0].efficiencies == {"G": 92}
    assert read_export(table.format("Slope")).plates[0].efficiencies == {}


def test_sheets_become_plates_unless_duplicated():
    table = "Well,Sample,Target,Cq\nA1,S1,G,{0}\nA2,S1,G,{0}\nA3,S1,G,{0}"
    first, second = split_rows(table.format(20.5)), split_rows(table.format(22.5))
    run = read_export(make_xlsx({"P1": first, "P2": second, "Workings": first}), "may.xlsx")
    assert get_well_fields(run, "plate", "cq") == [("may P1", 20.5)] * 3 + [("may P2", 22.5)] * 3


def test_summary_export_is_dropped_in_either_order():
    full = read_export(CFX + ",A01,FAM,G,Unkn,S1,20.5149,0\n", "r -  Quantification Cq Results.csv")
    summary = read_export(
        ",Well,Fluor,Content,Cq\n,A01,FAM,Unkn,20.51\n", "r -  Quantification Summary_0.csv"
    )
    other = read_export(CFX + ",A01,FAM,G,Unkn,S2,20.5149,0\n", "renamed.csv")
    assert full.plates[0].name == "r"
    for runs in ([full, summary], [summary, full]):
        retained, (dropped,) = drop_repeated_plates(runs)
        assert (retained, dropped.file) == ([full], "r -  Quantification Summary_0.csv")
    assert drop_repeated_plates([full, other]) == ([full, other], [])


def test_plates_sharing_only_control_cq_are_not_duplicates():
    controls = "".join(f",A0{n},FAM,G,Pos Ctrl,PC,20.5,0\n" for n in (1, 2, 3))
    runs = [read_export(f"{CFX}{controls},B01,FAM,G,Unkn,{name},NaN,0\n") for name in ("P1", "P2")]
    assert drop_repeated_plates(runs) == (runs, [])
    runs = [read_export("Well,Cq\nA1,20.5\nA2,\n", name) for name in ("monday.csv", "tuesday.csv")]
    assert drop_repeated_plates(runs) == (runs, [])


names = st.text("aZé0 ,;\"'=-+@#NTC[]", max_size=6).map(str.strip)
raw_csv_rows = st.tuples(
    names.filter(bool),
    st.sampled_from(["A1", "A01", "135", "#3", "S48-A01"]),
    names | st.sampled_from(["NTC", "Sample", "NA", "Cq"]),
    names | st.just("Target"),
    st.sampled_from(["unknown", "ntc", "standard"]),
    st.floats(1, 50).map(lambda cq: (cq, "measured", str(cq).replace(".", ",")))
    | st.sampled_from(
        [
            (40.0, "measured", "40"),
            (None, "undetected", "-1.0"),
            (None, "censored", "35"),
            (None, "missing", ""),
        ]
    ),
).map(lambda row: (*row[:5], *row[5]))


@given(st.lists(raw_csv_rows, min_size=1, max_size=8))
@settings(max_examples=60)
def test_raw_well_table_round_trips(rows):
    table = Table(dict(zip(RAW_COLUMNS, zip(*rows, strict=True), strict=True)))
    run = read_export(b"".join(iter_csv_lines(table)), "raw.csv")
    assert sorted(get_well_fields(run, *RAW_COLUMNS), key=repr) == sorted(rows, key=repr)


CELLS = (
    "|Well|Pos|No.|Name|Sample|Target|Task|Detector|Fluor|Omit|Quantity|Plate|Cq|Ct|Cp|Ct FAM|"
    "rConc|role|status|cq_text|A1|B02|7|99999|20.5|1e999|-1|>|NTC|Std|true|[Results]|"
    'Block Type|Date|Reference Sample|Efficiency|"|?|²'
)
cells = st.sampled_from(CELLS.split("|"))


@given(st.lists(st.lists(cells, max_size=7), max_size=7), st.sampled_from(",;\t"))
@settings(max_examples=150)
def test_any_table_raises_only_input_errors(rows, separator):
    for columns in (None, "cq=*", "sample=#1,cq=Ct", "target=Name,ignore=Well"):
        with contextlib.suppress(InputError):
            read_export("\n".join(map(separator.join, rows)), columns=columns)


@given(st.integers(0, len(QUANTSTUDIO)), st.integers(0, 40), st.text(max_size=4) | cells)
@settings(max_examples=200)
@example(50, 0, "")
def test_damage_to_an_export_raises_only_input_errors(index, length, insert):
    check_damaged_export(QUANTSTUDIO, index, length, insert)


@given(
    st.lists(st.floats(1, 39.9), min_size=1, max_size=8),
    st.permutations(range(4)),
    st.sampled_from(",;\t"),
)
@settings(max_examples=40)
def test_a_valid_table_gives_its_cq_values_in_any_column_order(cqs, order, separator):
    rows = [["Well", "Sample", "Target", "Cq"]]
    rows += [[f"A{number}", "S1", "G", repr(cq)] for number, cq in enumerate(cqs, 1)]
    text = "".join(separator.join(row[index] for index in order) + "\n" for row in rows)
    assert get_well_fields(read_export(text), "stored_cq") == cqs


def test_all_results_sheets_are_read_and_other_cq_sheets_reported():
    def make_sheet(sample, cq):
        return [["Well", "Sample", "Target", "Cq"], ["A1", sample, "G", cq]]

    sheets = {"Results": make_sheet("S1", 22.1), "Results plate 2": make_sheet("S2", 23.1)}
    run = read_export(
        make_xlsx(sheets | {"Old": make_sheet("S3", 24.1), "Notes": [["a"]]}), "plates.xlsx"
    )
    assert get_well_fields(run, "sample", "cq") == [("S1", 22.1), ("S2", 23.1)]
    assert "have Cq values too: Old." in run.warnings[0]


def test_results_without_cq_column_are_rejected():
    text = "* Block Type = 96-Well\n\n[Results]\nWell\tSample Name\tTarget Name\nA1\tS1\tG\n"
    with pytest.raises(InputError, match="without each well's Cq") as caught:
        read_export(text)
    assert not isinstance(caught.value, CompanionFileError)


def test_duplicate_run_is_detected_across_rounding_buckets():
    def make_export(name, first):
        return read_export(
            f"Well,Sample,Target,Cq\nA1,S,G,{first}\nA2,S,G,21.5\nA3,S,G,22.5\n", name
        )

    for thousandths in range(20_100, 20_112):
        full = thousandths / 1000
        runs = [make_export("full.csv", f"{full:.4f}"), make_export("summary.csv", f"{full:.2f}")]
        assert drop_repeated_plates(runs)[0] == runs[:1]
