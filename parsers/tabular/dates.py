"""Parsing of dates in cells."""

import re
from datetime import date, timedelta
from functools import lru_cache

from parsers.core.patterns import compile_lazily

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_FIRST = compile_lazily(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)$", re.ASCII
)
_YEAR_LAST = compile_lazily(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)", re.ASCII)
_NAMED_MONTH = compile_lazily(
    r"(?:[a-z]+,? )??(?:(\d\d?)[-. ]+([a-z]{3,9})|([a-z]{3,9})\.? +(\d\d?))[-., ]+(\d{4})(?!\d)",
    re.ASCII,
)


@lru_cache(maxsize=1024)  # the lanes of a cartridge have the same date
def parse_date(cell: str, *, day_first: bool | None = None) -> str:
    """Return the date in `cell` as YYYY-MM-DD, or "" if it is absent or ambiguous.

    `6/4/2014` is ambiguous unless `day_first` is set. A time may follow the date. A bare
    five-digit number is a spreadsheet serial date.
    """
    text = cell.strip().lower()
    if re.fullmatch(r"[3-6]\d{4}(?:[.,]\d+)?", text, re.ASCII):
        return (date(1899, 12, 30) + timedelta(int(text[:5]))).isoformat()
    if match := _YEAR_FIRST.match(text):
        year, month, day = (int(part) for part in match.groups() if part)
    elif match := _YEAR_LAST.match(text):
        day, month, year = int(match[1]), int(match[3]), int(match[4])
        if day_first is None and match[2] != "." and day != month and max(day, month) <= 12:
            return ""
        if month > 12 or (day_first is False and day <= 12):
            day, month = month, day
    elif (match := _NAMED_MONTH.match(text)) and (name := (match[2] or match[3])[:3]) in MONTHS:
        day, month, year = int(match[1] or match[4]), MONTHS.index(name) + 1, int(match[5])
    else:
        return ""
    try:
        return date(year, month, day).isoformat()
    except ValueError:
        return ""
