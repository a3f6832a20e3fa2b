"""Tests of cell splitting, and of number and date parsing."""

import pytest

from parsers.core.source import Source
from parsers.tabular.cells import TabularFile, clean_text, parse_delimited_text
from parsers.tabular.dates import parse_date
from parsers.tabular.numbers import choose_decimal_separator, parse_number
from tests.parsers.builders import make_workbook


@pytest.mark.parametrize(
    ("cell", "mark", "number"),
    [
        (" 1,234.5 ", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("１２．５", ".", 12.5),
        ("1\xa0234", ",", 1234),
        ("−2,5E+01", ",", -25),
        *((cell, ".", None) for cell in ("", "1,5", "0,123", "nan", "inf", "1e999", "1_0", "٣")),
    ],
)
def test_parse_number_accepts_only_finite_numbers_with_the_separator(cell, mark, number):
    assert parse_number(cell, mark) == number


@pytest.mark.parametrize(
    ("cells", "mark"), [(["23,456", "No Ct"], ","), (["1,234", "2.5"], "."), (["a,b", "3"], ".")]
)
def test_decimal_separator_is_inferred_from_cells(cells, mark):
    assert choose_decimal_separator(cells) == mark


@pytest.mark.parametrize(
    "cell",
    [
        "20210528",
        "2021-05-28T10:00",
        "28/5/2021",
        "5/28/2021 3 PM",
        "28.05.2021",
        "44344",
        "28-May-2021",
        "Fri, May 28, 2021",
    ],
)
def test_parse_date_reads_unambiguous_formats(cell):
    assert parse_date(cell) == "2021-05-28"


@pytest.mark.parametrize("cell", ["6/4/2014", "201111122", "2021-02-30", ""])
def test_parse_date_rejects_ambiguous_and_impossible_dates(cell):
    assert parse_date(cell) == ""


def test_clean_text_removes_only_formula_escape_apostrophe():
    assert [clean_text(cell) for cell in ("'=a", "''-b", "'5 end")] == ["=a", "'-b", "'5 end"]


def test_clean_text_composes_accents():
    assert clean_text("Jose\u0301") == "Jos\xe9"


def test_unclosed_quote_does_not_consume_later_rows():
    assert parse_delimited_text('a,"b\nc,d\ne,f\n')[1:] == [["c", "d"], ["e", "f"]]


def test_cell_over_csv_field_limit_is_parsed():
    assert parse_delimited_text(f'a,b\n"{"x" * 200_000}",c\n')[1][1] == "c"


def test_interned_large_table_has_unchanged_cells():
    rows = [[f"gene {index}", *(str(index * n) for n in range(90))] for index in range(4000)]
    assert parse_delimited_text("\n".join(map(",".join, rows))) == rows


def test_workbook_cells_are_formatted_as_typed():
    book = TabularFile(Source("a.xls", make_workbook(Sheet=[[], [None, 1318.0, 0.5, "#N/A"]])))
    assert book.get_rows("Sheet")[1] == ["", "1318", "0.5", "#N/A"]
