"""nSolver's RCC Collector export, as CSV or workbook: one column per lane.

Rows of lane attributes (File Name, Sample ID, FOV Count and so on), found by label,
precede rows of class, name, accession and counts. Older workbooks add section titles
and a header row. nSolver's other export is a plain table with a class column.
"""

import re

from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.message_format import format_count, format_truncated_list
from parsers.core.model import CountRun, Sample
from parsers.core.source import get_lane_name
from parsers.counts.block import CountBlock, make_missing_probes_error
from parsers.counts.lanes import attach_lane_attributes
from parsers.counts.probes import is_probe_class
from parsers.tabular.cells import TabularFile, clean_text, is_blank, normalize_header
from parsers.tabular.dates import parse_date
from parsers.tabular.layout import get_cell, index_row_labels

_ATTRIBUTES = {
    "sampleid": "SampleID",
    "sampledate": "Date",
    "laneid": "LaneID",
    "fovcount": "FovCount",
    "fovcounted": "FovCounted",
    "scannerid": "ScannerID",
    "bindingdensity": "BindingDensity",
    "cartridgeid": "CartridgeID",
    "generlf": "GeneRLF",
    "messages": "Messages",
}
# A codeset has 6 or 8 negatives, and 6 positives, of which people often drop POS_F.
_MIN_CONTROL_COUNTS = {"Negative": 6, "Positive": 5}
_CONTROL_LETTER = re.compile(r"(?:POS|NEG)_([A-H])", re.IGNORECASE)
_PROBE_COLUMNS = 3  # class, name, accession
_SHORT_YEAR = re.compile(r"^(\d\d?[/.]\d\d?[/.])(?=\d\d$)")  # as a spreadsheet saves it: 2/24/14


def read_collector_export(book: TabularFile, sheet: str) -> CountRun | None:
    """Read an RCC Collector export; return None if `sheet` is not one."""
    rows = book.get_rows(sheet)
    labels = index_row_labels(rows)
    if "filename" not in labels:
        return None
    header, label_column = labels["filename"]
    # In a truncated export, only the empty cells before the lanes rule out a sample sheet.
    gap = rows[header][label_column + 1 : label_column + _PROBE_COLUMNS]
    lanes_row = rows[header][label_column + _PROBE_COLUMNS :]
    has_gap = is_blank(gap) and ".rcc" in "".join(lanes_row).lower()
    if not (has_gap or {"fovcount", "generlf"} & labels.keys()):
        return None
    attribute_rows = {
        key: labels[label][0] for label, key in _ATTRIBUTES.items() if label in labels
    }
    start = 1 + max([header, *attribute_rows.values()])
    while start < len(rows) and not _is_probe_row(rows[start], label_column):
        start += 1
    block = CountBlock(
        book,
        sheet,
        rows,
        header,
        start,
        name_column=label_column + 1,
        class_column=label_column,
        accession_column=label_column + 2,
    )
    if not block.probe_rows:
        raise make_missing_probes_error()
    warnings = check_trailing_controls(block)

    names = enumerate(map(clean_text, rows[header]))
    lanes = {
        column: name for column, name in names if name and column >= label_column + _PROBE_COLUMNS
    }
    attributes = {
        column: {
            key: clean_text(get_cell(rows[row_index], column))
            for key, row_index in attribute_rows.items()
        }
        for column in lanes
    }
    for row_index in block.probe_rows[:1]:
        for column in range(label_column + _PROBE_COLUMNS, len(rows[row_index])):
            if column not in lanes and rows[row_index][column].strip():
                raise InputError(
                    "a lane has no file name",
                    "Type it in",
                    location=block.format_location(header, column),
                )
    for lane in attributes.values():
        lane["Date"] = _SHORT_YEAR.sub(r"\g<1>20", lane.get("Date", ""))
    day_first = _is_day_first([lane["Date"] for lane in attributes.values()])
    samples = {}
    for column, lane in attributes.items():
        lane["Date"] = parse_date(lane["Date"], day_first=day_first) or lane["Date"]
        sample = Sample(name=get_lane_name(lanes[column]), file=block.file)
        messages = tuple(filter(None, [lane.get("Messages", "").strip("; ")]))
        samples[column], lane_warnings = attach_lane_attributes(sample, lane, messages)
        warnings += lane_warnings
    panels = sorted({lane.get("GeneRLF", "") for lane in attributes.values()})
    if len(panels) > 1:
        raise InputError(
            f"mixes lanes of {len(panels)} codesets ({format_truncated_list(panels)})",
            "Export one codeset at a time, or give the RCC files",
        )
    return block.to_run(samples, "ncounter", "".join(panels), warnings)


def check_trailing_controls(block: CountBlock) -> list[str]:
    """Detect a text table that is truncated within its final controls, and return warnings.

    nSolver's tables end with their controls, so such a truncation retains every gene but
    changes its normalization. If one control class is complete, the other should be too.
    Truncation leaves its first letters (A, B, ...), which raises IncompleteFileError. Any
    other subset is a user's selection, and gives a warning.
    """
    classes = block.classes
    if (
        not classes
        or block.book.is_workbook
        or (last_class := classes[-1]) not in _MIN_CONTROL_COUNTS
    ):
        return []
    incomplete_classes = [
        name for name, minimum in _MIN_CONTROL_COUNTS.items() if classes.count(name) < minimum
    ]
    if incomplete_classes != [last_class]:
        return []
    names = [name for name, kind in zip(block.names, classes, strict=True) if kind == last_class]
    letters = "".join(match[1].upper() for match in map(_CONTROL_LETTER.match, names) if match)
    problem = f"ends after only {format_count(len(names), f'{last_class.lower()} control')}"
    if letters == "ABCDEFGH"[: len(names)]:
        raise IncompleteFileError(
            f"{problem}: it was cut short or is still being written",
            "Copy the file again; if the others were deleted on purpose, save it as .xlsx",
            location=block.format_location(block.probe_rows[-1], block.name_column),
        )
    return [f"The table {problem}. If it should have more, copy it again."] if letters else []


def _is_probe_row(row: list[str], label_column: int) -> bool:
    code_class, name = get_cell(row, label_column).strip(), get_cell(row, label_column + 1).strip()
    return is_probe_class(code_class) or bool(
        code_class and name and normalize_header(code_class) != "codeclass"
    )


def _is_day_first(dates: list[str]) -> bool | None:
    """Infer the locale's date order from an unambiguous date such as 25/4/2014, else None."""
    day_first_evidence = (
        int(parse_date(date)[-2:]) == int(date.split("/")[0])
        for date in dates
        if date.count("/") == 2 and date.split("/")[0].isdecimal() and parse_date(date)[-2:] > "12"
    )
    return next(day_first_evidence, None)
