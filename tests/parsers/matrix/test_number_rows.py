"""A matrix gives the same values and errors in batches as cell by cell."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsers.core.errors import InputError
from parsers.core.source import Source
from parsers.matrix import number_batches, number_rows
from parsers.matrix.text_lines import TextLines
from parsers.tabular.cells import split_into_lines
from parsers.tabular.layout import TableLayout

NUMBERS = st.floats(allow_nan=False, allow_infinity=False).map(repr)
ODD_CELLS = st.sampled_from(
    [*["", "NA", "nan", "inf", "1e999", "Undetermined", "1_0", "0x10", " 2 ", '"3"', "+4"], "1.5\t"]
)
ODD_CELLS |= st.sampled_from(["#N/A", "null", "1NA", "NAN", "-", "1e", ".5", "5.", "é", "1-2"])
ROWS = st.lists(NUMBERS | ODD_CELLS, min_size=2, max_size=4) | st.lists(
    NUMBERS, min_size=3, max_size=3
)


def make_lines(text, encoding="utf-8"):
    return TextLines(Source("matrix.csv", text.encode(encoding)))


def parse_table(lines, separator, mark, min_arrow_values):
    parser = number_rows.RowParser(TableLayout(0, ["gene", "a", "b", "c"], 0), [1, 2, 3], mark)
    with mock.patch.object(number_rows, "MIN_ARROW_VALUES", min_arrow_values):
        try:
            parsed = parser.parse_lines(make_lines("\n".join(["header", *lines])), separator)
        except InputError as error:
            return str(error)
    return parsed.names, parsed.text_rows, np.nan_to_num(parsed.values, nan=-7.25).tolist()


@settings(max_examples=200)
@given(st.lists(ROWS, min_size=1, max_size=3), st.sampled_from([",.", ";,", "\t.", "\t,", ",,"]))
def test_batch_parsers_agree_with_the_cell_loop(rows, dialect):
    separator, mark = dialect
    lines = [
        separator.join([f"G{index}", *(cell.replace(".", mark) for cell in row)])
        for index, row in enumerate(rows)
    ]
    with (
        mock.patch.object(number_rows.RowParser, "_split_labels", return_value=None),
        mock.patch.object(number_rows.RowParser, "_parse_plain_row", return_value=None),
    ):
        expected = parse_table(lines, separator, mark, 10**9)
    assert parse_table(lines, separator, mark, 0) == expected
    assert parse_table(lines, separator, mark, 10**9) == expected


@pytest.mark.parametrize("lines", [["A,1,2", "B,3,4,5,6"], ["A,1,2", "B,3,inf,5,6"]])
def test_short_row_is_not_filled_from_a_long_one(lines):
    assert parse_table(lines, ",", ".", 0).startswith("row 2: the row has 3 cells")


def test_plain_rows_are_parsed_by_pyarrow():
    with (
        mock.patch.object(number_rows.RowParser, "_parse_plain_row", side_effect=AssertionError),
        mock.patch.object(number_batches, "_parse_with_numpy", side_effect=AssertionError),
    ):
        actual = parse_table(['"A";1,5;;-2e3', "B;NA;0;7"], ";", ",", 0)
    assert actual == (["A", "B"], [], [[1.5, -7.25, -2000], [-7.25, 0, 7]])


@given(st.text("a,é\r\n\v"), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_text_lines_equal_the_split_text(text, encoding):
    lines = make_lines(text, encoding)
    assert [lines[index] for index in range(len(lines))] == split_into_lines(text)
