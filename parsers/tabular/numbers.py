"""Parsing of numbers in cells, with either decimal separator."""

import math
import re
from collections.abc import Iterable
from functools import cache
from itertools import tee
from typing import Literal

type DecimalSeparator = Literal[".", ","]


@cache
def _get_number_pattern(decimal_separator: str) -> re.Pattern[str]:
    thousands_separator = "," if decimal_separator == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_separator} '’\xa0\u202f]\d{{3}})+"
    return re.compile(
        rf"[-+−]?(?:(?:{grouped}|\d+)(?:[{decimal_separator}]\d*)?|[{decimal_separator}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )


_FULL_WIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－", "0123456789.,+-")
_FLOAT_TRANSLATIONS = {
    mark: str.maketrans({**dict.fromkeys("., '’\xa0\u202f"), mark: ".", "−": "-"}) for mark in ".,"
}


def parse_number(cell: str, decimal_separator: DecimalSeparator = ".") -> float | None:
    """Return the finite number in `cell`, or None. Thousands may be grouped, in threes."""
    text = cell.strip() if cell.isascii() else cell.strip().translate(_FULL_WIDTH_TO_ASCII)
    if not _get_number_pattern(decimal_separator).fullmatch(text):
        return None
    number = float(text.translate(_FLOAT_TRANSLATIONS[decimal_separator]))
    return number if math.isfinite(number) else None


def infer_decimal_separator(cells: Iterable[str]) -> DecimalSeparator | None:
    """Return the decimal separator of the first unambiguous cell, or None if there is none.

    `1,5` is unambiguous; `1,234` is not.
    """
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = (
                _get_number_pattern(separator).fullmatch(cell.strip()) for separator in ".,"
            )
            if bool(point) != bool(comma):
                return "." if point else ","
    return None


def choose_decimal_separator(cells: Iterable[str]) -> DecimalSeparator:
    """Return the decimal separator of values below 1,000, such as Cq: `23,456` is 23.456."""
    cells, same_cells = tee(cells)  # not a list: the first cell usually decides
    has_comma = ("," in cell and parse_number(cell, ",") is not None for cell in same_cells)
    return infer_decimal_separator(cells) or ("," if any(has_comma) else ".")
