"""Columns that may be samples, summaries or annotations, in count tables and matrices."""

import io
import re
import statistics

import pandas as pd
import pytest

from parsers.core.errors import InputError
from parsers.core.reader_options import parse_reader_options
from parsers.core.source import Source
from parsers.matrix.reader import read_matrix
from parsers.registry import read_source
from tests.parsers.builders import get_sample_names, make_delimited_file

GENES = ["KRT5", "TP63", "EGFR", "MET", "ALK", "ROS1", "KRAS", "BRAF", "MAX", "TBP"]
COUNTS = [[n * n + 55, 200 - 7 * n, 3 * n + 90] for n in range(10)]
UNRELATED = [2200, 90, 510, 13, 7, 88, 301, 45, 9000, 61]


def make_rows(extra_columns, index=4, corner="gene"):
    rows = [[corner, "a", "b", "c"], *([g, *row] for g, row in zip(GENES, COUNTS, strict=True))]
    extra = [list(extra_columns), *zip(*extra_columns.values(), strict=True)]
    return [[*row[:index], *cells, *row[index:]] for row, cells in zip(rows, extra, strict=True)]


def transpose_rows(rows):
    return [["sample", *GENES], *list(zip(*rows, strict=True))[1:]]


def read_count_samples(rows, columns=""):
    options = parse_reader_options(columns=columns)
    return get_sample_names(read_source(Source("t.csv", make_delimited_file(rows)), options))


def read_matrix_samples(rows, columns="", encode=make_delimited_file, **arguments):
    source, options = Source("m.csv", encode(rows)), parse_reader_options(columns=columns)
    matrix = read_matrix(source, "linear", is_gene=GENES.__contains__, options=options, **arguments)
    assert list(matrix.genes) == GENES
    return list(matrix.samples)


def encode_parquet(rows):
    buffer = io.BytesIO()
    pd.DataFrame(rows[1:], columns=rows[0]).to_parquet(buffer)
    return buffer.getvalue()


READERS = {
    "counts": read_count_samples,
    "counts, samples in rows": lambda rows, columns="": read_count_samples(
        transpose_rows(rows), columns
    ),
    "matrix": read_matrix_samples,
    "matrix, samples in rows": lambda rows, columns="": read_matrix_samples(
        transpose_rows(rows), columns
    ),
    "parquet": lambda rows, columns="": read_matrix_samples(rows, columns, encode_parquet),
}
every_reader = pytest.mark.parametrize("read_samples", READERS.values(), ids=list(READERS))


@every_reader
@pytest.mark.parametrize("index", [1, 4])
def test_columns_that_equal_a_row_statistic_are_left_out(read_samples, index):
    summaries = {
        "Max counts": [max(row) for row in COUNTS],
        "MIN": [min(row) for row in COUNTS],
        "Total": [sum(row) for row in COUNTS],
        "Mean": [round(statistics.mean(row), 1) for row in COUNTS],
        "CV": [round(100 * statistics.stdev(row) / statistics.mean(row), 2) for row in COUNTS],
        "max of lanes 1 to 3": [max(row) for row in COUNTS],
    }
    assert read_samples(make_rows(summaries, index)) == ["a", "b", "c"]


@every_reader
@pytest.mark.parametrize("index", [1, 4])
def test_summaries_under_unknown_headers_are_left_out(read_samples, index):
    summaries = {
        "Mittelwert": [round(statistics.mean(row), 1) for row in COUNTS],
        "Streuung": [round(statistics.stdev(row), 2) for row in COUNTS],
        "Summe": [sum(row) for row in COUNTS],
    }
    assert read_samples(make_rows(summaries, index)) == ["a", "b", "c"]
    assert "Summe" in read_samples(make_rows(summaries, index), "sample=Summe")


@every_reader
def test_repeat_of_the_highest_sample_is_a_sample(read_samples):
    rows = make_rows({"d": [300 + n for n in range(10)], "e": [300 + n for n in range(10)]})
    assert read_samples(rows) == ["a", "b", "c", "d", "e"]


@every_reader
@pytest.mark.parametrize("header", ["Mean", "Total", "CV", "ID", "class", "Name", "Mean tumor"])
def test_undecided_column_is_rejected_with_working_columns_options(read_samples, header):
    rows = make_rows({header: UNRELATED}, index=1)
    with pytest.raises(InputError, match=f"'{header}' may be a sample") as raised:
        read_samples(rows)
    as_sample, as_ignored = re.findall(r'--columns "(.*?)"', raised.value.fix)
    assert read_samples(rows, as_sample) == [header, "a", "b", "c"]
    assert read_samples(rows, as_ignored) == ["a", "b", "c"]


@every_reader
@pytest.mark.parametrize("header", ["30 min", "Total RNA", "SD_01", "Maxine"])
def test_sample_name_that_contains_a_statistic_is_a_sample(read_samples, header):
    assert read_samples(make_rows({header: UNRELATED})) == ["a", "b", "c", header]


@pytest.mark.parametrize("header", ["class", "ID", "Name"])
@pytest.mark.parametrize("corner", ["gene", "", "Transcript"])
def test_fractional_values_prove_that_a_column_is_no_identifier(header, corner):
    rows = make_rows({header: [value + 0.25 for value in UNRELATED]}, 1, corner)
    assert read_matrix_samples(rows) == [header, "a", "b", "c"]


@pytest.mark.parametrize("read_samples", [read_count_samples, read_matrix_samples])
def test_featurecounts_coordinates_and_row_numbers_are_annotations(read_samples):
    annotations = {
        "ID": range(1, 11),
        "Chr": [*range(3, 12), "X"],
        "Start": UNRELATED,
        "End": [start + 900 for start in UNRELATED],
        "Strand": "+-" * 5,
        "Length": range(500, 510),
    }
    assert read_samples(make_rows(annotations, 1)) == ["a", "b", "c"]


def test_samples_of_our_own_result_need_no_answer():
    rows = make_rows({"Mean": UNRELATED})
    expected = ["a", "b", "c", "Mean"]
    assert read_matrix_samples(rows, list_own_samples=lambda: expected) == expected


@pytest.mark.parametrize("read_samples", [read_count_samples, read_matrix_samples])
def test_columns_option_names_the_gene_column(read_samples):
    rows = make_rows({"name": [f"probe {n}" for n in range(10)]}, 1, corner="Marker")
    assert read_samples(rows, "gene=marker,ignore=c") == ["a", "b"]
    with pytest.raises(InputError, match="gives 'Mraker'; the headers are 'Marker', 'name'"):
        read_samples(rows, "gene=Mraker")
