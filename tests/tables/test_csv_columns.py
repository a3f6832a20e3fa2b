"""A column is written the same at once as cell by cell."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from assayproc.tables.csv_format import format_number_rows, iter_csv_lines
from assayproc.tables.model import Table

NUMBERS = st.floats() | st.integers(-(2**63), 2**63)


@given(st.lists(NUMBERS, max_size=5) | st.lists(st.text("a=',\n-"), max_size=5))
@example([1e-4, 9.9e-5, 1e-7, 1e15, 1e16, -0.0, 100.0, float("-inf"), float("nan")])
def test_column_of_one_type_equals_a_mixed_column(cells):
    uniform, mixed = (list(iter_csv_lines(Table({"x": c}))) for c in (cells, [*cells, None]))
    assert uniform == mixed[:-1]


@given(
    st.lists(st.lists(st.none() | st.integers(0, 2**32 - 1), min_size=3, max_size=3), min_size=1)
)
def test_counts_are_written_as_integers(rows):
    expected = [",".join("" if n is None else str(n) for n in row).encode() for row in rows]
    assert list(format_number_rows(np.array(rows, np.float64))) == expected


def test_numbers_that_are_not_counts_round_trip():
    row = [-1.0, 2.0**32, 0.1, float("nan")]
    for number in row[:-1]:
        (text,) = format_number_rows(np.array([[number, row[-1]]]))
        assert float(text.removesuffix(b",")) == number
