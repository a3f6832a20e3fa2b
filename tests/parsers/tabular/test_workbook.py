"""Hidden worksheets, several candidate worksheets, and identifiers made by a number format."""

import io

import openpyxl
import pytest
from openpyxl.worksheet.cell_range import CellRange

from parsers.core.errors import InputError
from parsers.core.reader_options import NO_OPTIONS, parse_reader_options
from parsers.core.source import Source, load_source
from parsers.matrix.reader import read_matrix
from parsers.registry import read_source
from parsers.sample_sheet.reader import read_sample_sheet
from parsers.tabular.cells import TabularFile
from parsers.tabular.merged_cells import read_unmerged_rows
from parsers.tabular.number_formats import format_identifier, is_identifier_format
from tests.parsers.builders import get_sample_names, make_workbook


def modify_workbook(data, modify):
    book, buffer = openpyxl.load_workbook(io.BytesIO(data)), io.BytesIO()
    modify(book)
    book.save(buffer)
    return Source("book.xlsx", buffer.getvalue())


def test_overlapping_merged_ranges_past_the_cell_limit_are_refused():
    def add_ranges(book):
        for top in range(1, 700):
            book.active.merged_cells.ranges.add(
                CellRange(min_col=1, min_row=top, max_col=48, max_row=top + 398)
            )

    source = modify_workbook(make_workbook(map=[["Well", "Sample"]]), add_ranges)
    with pytest.raises(InputError, match="limit of 12,000,000 merged cells"):
        read_unmerged_rows(TabularFile(source), "map")


def make_table(sample):
    return [["gene", sample, "other"], ["KRT5", 10, 30], ["TP63", 20, 40]]


def make_sheet(sample):
    return [["sample", "lot"], [sample, "A"]]


def read_first_matrix_sample(source, options):
    return read_matrix(source, "log2", is_gene=str.isupper, options=options).samples[0]


every_reader = pytest.mark.parametrize(
    ("make_rows", "read_first_sample"),
    [
        (make_table, lambda source, options: get_sample_names(read_source(source, options))[0]),
        (make_table, read_first_matrix_sample),
        (make_sheet, lambda source, options: read_sample_sheet(source, options).rows[0]["sample"]),
    ],
    ids=["counts", "matrix", "sample sheet"],
)


@every_reader
@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_worksheet_is_read_only_by_name(make_rows, read_first_sample, state):
    def hide_first_sheet(book):
        book["Old"].sheet_state, book.active = state, 1

    source = modify_workbook(
        make_workbook(Old=make_rows("p1"), New=make_rows("p2")), hide_first_sheet
    )
    assert read_first_sample(source, NO_OPTIONS) == "p2"
    assert read_first_sample(source, parse_reader_options("Old")) == "p1"


@every_reader
def test_visible_worksheets_require_a_choice_only_if_they_differ(make_rows, read_first_sample):
    equal = Source("book.xlsx", make_workbook(A=make_rows("p1"), B=make_rows("p1")))
    assert read_first_sample(equal, NO_OPTIONS) == "p1"
    different = Source("book.xlsx", make_workbook(A=make_rows("p1"), B=make_rows("p2")))
    with pytest.raises(InputError, match=r"""\('A', 'B'\).*--worksheet "book.xlsx:A\""""):
        read_first_sample(different, NO_OPTIONS)
    assert read_first_sample(different, parse_reader_options("book.xlsx:B")) == "p2"


@pytest.mark.parametrize(
    ("code", "number", "expected"),
    [
        ("0000", 42, "0042"),
        ("00", 1318, "1318"),
        ('"P"000', 42, "P042"),
        (r"\S0", 42, "S42"),
        ("00-000", 42, "00-042"),
    ],
)
def test_identifier_format(code, number, expected):
    assert is_identifier_format(code)
    assert format_identifier(number, code) == expected


@pytest.mark.parametrize(
    "code", ["General", "0", "0.00", "#,##0", "00%", '0" ng"', '"$"0', "mm:ss"]
)
def test_measurement_formats_are_not_identifiers(code):
    assert not is_identifier_format(code)


def test_xlsx_identifier_is_read_as_displayed():
    def apply_number_format(book):
        for address in ("A3", "A5", "A6", "A9"):
            book["S"][address].number_format = "0000"

    source = modify_workbook(
        make_workbook(S=[[], ["sample"], [42], [42], ["x1"], [1.5]]), apply_number_format
    )
    assert TabularFile(source).get_rows("S")[2:] == [["0042"], ["42"], ["x1"], ["1.5"]]


def test_xls_identifier_is_read_as_displayed(fixtures):
    sheet = read_sample_sheet(load_source(fixtures / "zero-padded-ids.xls"))
    assert sheet.rows == ({"sample": "0042", "age": "61"}, {"sample": "42", "age": "70"})
