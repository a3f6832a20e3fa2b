"""Tests of the expression matrix reader."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import build_table_from_matrix
from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.model import Matrix
from parsers.core.source import Source
from parsers.matrix.reader import read_matrix
from tests.parsers.builders import make_delimited_file, make_workbook, parse_csv_rows

TEXT = "gene,007,b\nKRT5,1.5,-2.25\nTP63,,10\nEGFR,0.125,3\n"
ROWS = parse_csv_rows(TEXT)
VALUES = [[1.5, np.nan, 0.125], [-2.25, 10, 3]]
FRAME = pd.DataFrame(VALUES, index=["007", "b"], columns=["KRT5", "TP63", "EGFR"])
GEO = (
    '!Series_title\t"Simulated"\n!Sample_taxid_ch1\t"9606"\t"9606"\n!series_matrix_table_begin\n'
    '"ID_REF"\t"007"\t"b"\n"KRT5"\t1.5\t-2.25\n"TP63"\tnull\t10\n"EGFR"\t0.125\t3\n'
    "!series_matrix_table_end\n"
)


def load_test_matrix(data, scale="log2"):
    source = Source("m.csv", data.encode() if isinstance(data, str) else data)
    genes = {"KRT5", "TP63", "EGFR", "C2", "C3"}
    return read_matrix(source, scale, is_gene=lambda name: name.upper() in genes)


def make_parquet(frame):
    buffer = io.BytesIO()
    frame.to_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        gzip.compress(TEXT.encode()),
        TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace(",,", ",NA,").replace(",", "\t"),
        TEXT.replace(",,", ",#N/A,").replace(",", " , ").replace("\n", ",\r\n"),
        make_delimited_file([[cell.replace(".", ",") for cell in row] for row in ROWS]),
        make_delimited_file(ROWS, quoting=1),
        "Lung cohort\n\n" + TEXT + "\nlog2 values\n",
        TEXT.replace("gene,", ""),
        TEXT.replace("KRT5", "histology,LUAD,LUSC\nKRT5"),
        "gene,class,007,b\nKRT5,Endogenous,1.5,-2.25\nPOS_A,Positive,1,1\n"
        "TP63,Housekeeping,,10\nEGFR,Endogenous,.125,+3\n",
        FRAME.to_csv(),
        TEXT + "Total,1.625,10.75\n",
        FRAME.assign(histology="LUAD").to_csv(index_label="sample"),
        FRAME.rename_axis("sample").reset_index().to_csv(),
        make_workbook(Notes=[["a note"]], Sheet=[["gene", " 007", "b"], *ROWS[1:]]),
        make_workbook(
            S=[["gene", " 007", "b"], *ROWS[1:], [], ["Confidential"], ["Source: lab 4"]]
        ),
        FRAME.to_csv() + "*estimated,,,\n",
        GEO,
        '"007" "b"\n"KRT5" 1.5 -2.25\n"TP63" NA 10\n"EGFR" 0.125 3\n',
        make_parquet(FRAME.T.astype({"007": "float32"}).convert_dtypes()),
        make_parquet(FRAME),
        make_parquet(FRAME.T.rename_axis("gene").reset_index()),
    ],
    ids=range(23),
)
def test_matrix_format_variants_give_same_values(data):
    loaded = load_test_matrix(data)
    assert (loaded.samples, loaded.genes) == (("007", "b"), ("KRT5", "TP63", "EGFR"))
    assert np.array_equal(loaded.values, VALUES, equal_nan=True)


@given(st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3))
def test_written_matrix_round_trips(numbers):
    values = np.array([[*numbers[:2]], [numbers[2], 1]])
    written = Matrix(samples=("=a", "-b, c"), genes=("KRT5", "TP63"), values=values, scale="log2")
    loaded = load_test_matrix(b"".join(iter_csv_lines(build_table_from_matrix(written))))
    assert loaded.samples == written.samples
    assert np.array_equal(loaded.values, values, equal_nan=True)


def test_first_header_resolves_gene_like_sample_names():
    text = ",C2,C3\nKRT5,1,2\nTP63,3,4\n"
    assert load_test_matrix("gene" + text).samples == ("C2", "C3")
    with pytest.raises(InputError, match="rows or in columns"):
        load_test_matrix(text)


def test_comma_groups_thousands_only_on_linear_scale():
    text = 'gene,a,b\nKRT5,"1,234",512\n'
    assert load_test_matrix(text, "linear").values[0, 0] == 1234
    assert load_test_matrix(text, "log2").values[0, 0] == 1.234


def test_undetermined_ct_is_bound_and_empty_ct_is_missing():
    loaded = load_test_matrix("gene,a,b,c\nKRT5,Undetermined,20.5,\n", "ct")
    assert np.array_equal(loaded.values[:, 0], [np.nan, 20.5, np.nan], equal_nan=True)
    assert np.array_equal(loaded.bounds[:, 0], [40, np.nan, np.nan], equal_nan=True)


@pytest.mark.parametrize("label", ["Ct {}", "{} Ct Mean", "Mean Cq {}", "{}_CT", "{} (Cp)"])
def test_ct_label_is_stripped_from_gene_header(label):
    loaded = load_test_matrix(
        f"Name,{label.format('KRT5')},{label.format('TP63')}\na,20,21\nb,22,23\n", "ct"
    )
    assert (loaded.samples, loaded.genes) == (("a", "b"), ("KRT5", "TP63"))


def test_raw_well_table_error_suggests_expression_table():
    wells = Source("out/raw.csv", b"plate,well,sample,target,role,cq,status\n")
    with pytest.raises(InputError, match="Give the expression table beside it"):
        read_matrix(wells, "ct", is_gene=str.isupper)


def test_row_without_symbol_is_named_by_id():
    loaded = load_test_matrix("Hugo_Symbol\tEntrez_Gene_Id\ta\n\t100130426\t0.5\nKRT5\t3852\t1.5\n")
    assert (loaded.genes, loaded.values.tolist()) == (("100130426", "KRT5"), [[0.5, 1.5]])


def test_integer_parquet_preserves_missing_values():
    frame = pd.DataFrame({"KRT5": [1, None], "TP63": [70_000, 4]}, index=["a", "b"], dtype="Int32")
    assert np.array_equal(
        load_test_matrix(make_parquet(frame)).values, [[1, 70_000], [np.nan, 4]], equal_nan=True
    )


def test_duplicate_and_date_like_genes_are_retained_with_warning():
    loaded = load_test_matrix(TEXT + "KRT5,1,2\n1-Mar,3,4\n")
    assert loaded.genes[3:] == ("KRT5", "1-Mar")
    assert "1-Mar (MARCHF1 or MTARC1)" in loaded.warnings[0]
    assert "more than once: KRT5" in loaded.warnings[1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TEXT.replace("0.125", "high"), "m.csv, cell B4: 'high' is not a number"),
        (TEXT.replace("0.125", "-Inf"), "cell B4"),
        (TEXT.replace("0.125", '"0,125"'), "cell B4"),
        (TEXT.replace("0.125,3", "low,high"), "text in place of the values of EGFR"),
        (TEXT.replace("1.5,", ""), "row 2: the row has 2 cells under 3 headings"),
        ("sample,KRT5,TP63\na,1,2\n,3,4\n", "cell A3: a row of values has no name"),
        (TEXT.replace("007", "b"), "more than one sample named b"),
        ("some words\n", "not a table of numbers"),
        ("gene,sample,log2\nKRT5,a,1\nKRT5,b,2\n", "a row for each sample and gene"),
        (GEO.replace("0.125", "high"), "cell B7"),
        (GEO[:-30], "ends before its table does"),
        ("KRT5,TP63\n1.5,2\n2.5,3\n", "no column of sample names"),
    ],
    ids=range(12),
)
def test_damaged_matrix_error_names_location(data, message):
    with pytest.raises(InputError, match=message):
        load_test_matrix(data)


@pytest.mark.parametrize("data", [TEXT[:-3], make_parquet(FRAME)[:-9]], ids=["text", "parquet"])
def test_truncated_matrix_is_incomplete(data):
    with pytest.raises(IncompleteFileError):
        load_test_matrix(data)


def test_public_cohort_matrix_matches_pandas(shared):
    path = shared / "cohorts/beer2002/expression.csv.gz"
    expected = pd.read_csv(path, index_col=0)
    loaded = load_test_matrix(path.read_bytes())
    assert (list(loaded.samples), list(loaded.genes)) == (
        list(expected.index),
        list(expected.columns),
    )
    np.testing.assert_allclose(loaded.values, expected.to_numpy(), rtol=1e-14)
