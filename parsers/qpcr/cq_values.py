"""Interpretation of Cq cells: measurements, no amplification, caps and vendor calls."""

import re
from collections import Counter
from collections.abc import Container
from itertools import filterfalse

import msgspec

from parsers.core.message_format import quote_cell
from parsers.core.model import WellStatus
from parsers.qpcr.dialects import LATE_CALL_FLAG, WellField
from parsers.qpcr.keywords import (
    NO_CQ_MARKERS,
    NO_CQ_NUMBERS,
    is_no_cq_marker,
    parse_boolean,
    parse_cq_number,
)
from parsers.qpcr.layout.well_table import WellTable
from parsers.tabular.cells import normalize_header

MAX_CQ = 80  # no run is this long, so a larger number has lost its decimal mark
# Some software and many people write one of these in place of a late or absent Cq.
CQ_CAP_VALUES = (35, 40, 45, 50)

# Measured on every instrument: 1 to 39.x, with a decimal point.
_USUAL_CQ = re.compile(r"(?:[1-3][0-9]|[1-9])\.[0-9]+")


class CqReading(msgspec.Struct, frozen=True, gc=False):
    """The status of a Cq cell, and the number stored in it, if any."""

    status: WellStatus
    number: float | None = None


def parse_cq_cell(text: str) -> CqReading | None:
    """Interpret a non-empty Cq cell from any instrument; return None if it is invalid."""
    number = parse_cq_number(text)
    if number is None:
        if bound := re.fullmatch(r"(?:>=?|≥) *(\d\d(?:[.,]\d+)?)", text):
            return CqReading("censored", parse_cq_number(bound[1]))
        if normalize_header(text) in ("omit", "omitted", "excluded"):
            return CqReading("omitted")
        return CqReading("undetected") if is_no_cq_marker(text) else None
    if number in NO_CQ_MARKERS:
        return CqReading("undetected")
    if number in NO_CQ_NUMBERS:
        return CqReading("undetected", number)
    return CqReading("measured", number) if 0 < number <= MAX_CQ else None


def parse_cq_column(table: WellTable) -> list[CqReading]:
    """Return the reading of each row's Cq cell, before vendor calls are applied."""
    texts = table.get_column("cq")
    reading_by_text: dict[str, CqReading | None] = {
        text: parse_cq_cell(text)
        for text in filterfalse(_USUAL_CQ.fullmatch, dict.fromkeys(texts))
        if text
    }
    for text, reading in reading_by_text.items():
        if reading is None and text != table.dialect.passive_reference:
            raise table.make_error(
                f"the Cq {quote_cell(text)} is neither a cycle number nor a word for no "
                f"amplification",
                "Write a number or Undetermined, or use the instrument's own export: a spreadsheet "
                "set to another language turns decimals into dates and thousands",
                table.lines[texts.index(text)],
                table.get_column_index("cq"),
            )
        if reading and reading.number is not None and reading.number == table.dialect.no_cq_number:
            reading_by_text[text] = CqReading("undetected", reading.number)
    empty_reading = CqReading(table.dialect.empty_cq)
    reading_by_text[""] = empty_reading
    return [
        (reading_by_text[text] or empty_reading)
        if text in reading_by_text
        else CqReading("measured", float(text))
        for text in texts
    ]


def resolve_cq_readings(
    table: WellTable,
) -> tuple[list[CqReading], dict[int, list[str]], list[str]]:
    """Return readings after caps, calls and omissions, vendor flags by row, and warnings."""
    readings = parse_cq_column(table)
    call_statuses, flags = _read_vendor_calls(table, readings)
    warnings = _censor_capped_cqs(table, readings, call_statuses, flags)
    call_statuses.update(dict.fromkeys(_find_omitted_rows(table), "omitted"))
    for row, status in call_statuses.items():
        readings[row] = CqReading(status, readings[row].number)
    return readings, flags, warnings


def _censor_capped_cqs(
    table: WellTable,
    readings: list[CqReading],
    call_statuses: Container[int],
    flags: dict[int, list[str]],
) -> list[str]:
    """Mark the latest Cq as censored if it is a round cap among Cq values with decimals.

    Several wells must share it, unless the dialect is known to cap. Mutates `readings` and
    `flags`, and returns warnings.
    """
    numbers = [r.number for r in readings if r.status == "measured" and r.number]
    latest_cq = max(numbers, default=0)
    if latest_cq not in CQ_CAP_VALUES:
        return []
    integer_counts = Counter(number.is_integer() for number in numbers if number != latest_cq)
    capped = [row for row, reading in enumerate(readings) if reading.number == latest_cq]
    min_capped_count = 1 if table.dialect.caps_late_cq else 2
    if (
        len(capped) < min_capped_count
        or all(row in call_statuses for row in capped)
        or integer_counts[True] >= integer_counts[False]
    ):
        return []
    for row in capped:
        readings[row] = CqReading("censored", latest_cq)
        if table.dialect.caps_late_cq and row not in call_statuses:
            flags.setdefault(row, []).append(LATE_CALL_FLAG)
    return [
        f"the latest Cq is exactly {latest_cq:g}, in {len(capped)} of the wells; "
        "it is taken as a cap, not as a measurement"
    ]


def _read_vendor_calls(
    table: WellTable, readings: list[CqReading]
) -> tuple[dict[int, WellStatus], dict[int, list[str]]]:
    """Return, by row, the status that a vendor call imposes, and the vendor's flags."""
    statuses: dict[int, WellStatus] = {}
    flags: dict[int, list[str]] = {}
    texts = table.get_column("cq")
    for call in table.dialect.calls:
        columns = [table.get_cells(index) for index in table.find_columns(call.headers)]
        cells = columns[0] if columns else []
        for fallback in columns[1:]:
            cells = [c if c.strip("-") else other for c, other in zip(cells, fallback, strict=True)]
        matching_cells = {
            cell for cell in set(cells) if re.search(call.pattern, cell, re.IGNORECASE)
        }
        for row in _find_rows(cells, matching_cells):
            # A Fail beside 999, or a No Amp beside Undetermined, adds nothing.
            is_undetected = readings[row].status == "undetected" and texts[row].strip("-")
            if is_undetected and call.status not in ("omitted", "missing"):
                continue
            if call.status:
                statuses.setdefault(row, call.status)
            if call.flag:
                flags.setdefault(row, []).append(call.flag)
    for index in table.find_columns(table.dialect.flag_columns):
        if " " in table.labels[index].strip():
            continue  # `Cq Conf` is a number, and CQCONF its flag
        cells = table.get_cells(index)
        flagged_cells = {cell for cell in set(cells) if parse_boolean(cell) is not False}
        for row in _find_rows(cells, flagged_cells):
            flags.setdefault(row, []).append(table.keys[index].upper())
    for index in table.find_columns(table.dialect.flag_lists):
        for row, cell in enumerate(table.get_cells(index)):
            if cell:
                flags.setdefault(row, []).extend(re.split(r"\s*[,;]\s*", cell.upper()))
    return statuses, {row: sorted(names) for row, names in flags.items()}


def _find_omitted_rows(table: WellTable) -> list[int]:
    omitted = []
    checkbox_fields: tuple[tuple[WellField, bool], ...] = (("omit", True), ("include", False))
    for name, state in checkbox_fields:
        if (index := table.get_column_index(name)) is None:
            continue
        cells = table.get_cells(index)
        states_by_cell = {cell: parse_boolean(cell) for cell in dict.fromkeys(cells)}
        for cell, cell_state in states_by_cell.items():
            if cell_state is None:
                raise table.make_error(
                    f"{quote_cell(cell)} under {table.labels[index].strip()} is neither yes nor no",
                    "Write true or false",
                    table.lines[cells.index(cell)],
                    index,
                )
        omitted += _find_rows(
            cells, {cell for cell, cell_state in states_by_cell.items() if cell_state is state}
        )
    return omitted


def _find_rows(cells: list[str], values: set[str]) -> list[int]:
    return [row for row, cell in enumerate(cells) if cell in values] if values else []
