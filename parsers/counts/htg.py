"""HTG EdgeSeq exports, as CSV or workbook: one row per probe, one column per sample.

Above the probes are rows labelled Sample Name, Sample ID, Well and Total Counts, in any
order, and often run metadata. Total Counts is each column's sum including the controls,
and is verified. A plain table with HTG control probes is read as a count table, and
checked here for truncation.
"""

import re

from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.model import CountRun, Sample
from parsers.counts.block import CountBlock, make_missing_probes_error, warn_of_excluded_columns
from parsers.counts.probes import has_htg_controls
from parsers.tabular.cells import TabularFile, clean_text, normalize_header
from parsers.tabular.dates import parse_date
from parsers.tabular.layout import (
    AMBIGUOUS_HEADERS,
    ANNOTATION_HEADERS,
    get_cell,
    index_row_labels,
    is_missing,
    is_mostly_numeric,
    is_number,
)

_SAMPLE_ROWS = ("samplename", "sampleid", "well", "totalcounts")
_ALTERNATIVE_NAME_ROWS = ("samplenames", "id")  # the R package HTGAnalyzer asks for `id`
_PANEL_ROWS = ("probeset", "assay", "panel")
_DATE_ROWS = ("experimentdate", "startdate", "runstart")
_OTHER_ROWS = ("dateparsed", "parserversion", "htgrunid", "description", "notes", "operator")
_MAX_HEADER_ROWS = 10
_NUMBERED_CONTROL = re.compile(r"(?:POS|NC|GDNA)[-_.]\d{3}")
_TRANSCRIPTOME_TARGETS = 19_000  # of 19,398; fewer means a user's subset


def read_htg(book: TabularFile, sheet: str) -> CountRun | None:
    """Read an HTG export; return None if `sheet` is not one."""
    rows = book.get_rows(sheet)
    labels = index_row_labels(rows)
    # The header of a column added left of the probe names would hide its row's label.
    if first_column := max(labels.get(label, (0, 0))[1] for label in _SAMPLE_ROWS):
        labels = index_row_labels(rows, first_column)
    if "sampleid" in labels:  # which only numbers the samples
        for label in _ALTERNATIVE_NAME_ROWS:
            if label in labels:
                labels.setdefault("samplename", labels[label])
    sample_labels = [label for label in _SAMPLE_ROWS if label in labels]
    # If truncated within its header, an HTG Parser sheet looks like a sample sheet.
    is_parser_sheet = "probeset" in labels and {"experimentname", "experimentdate"} & labels.keys()
    if is_parser_sheet and len(rows) <= _MAX_HEADER_ROWS and "totalcounts" not in labels:
        raise make_missing_probes_error()
    if len(sample_labels) < 2 or sample_labels[0] not in ("samplename", "sampleid"):
        return None
    header, label_column = labels[sample_labels[0]]
    start = 1 + max(labels[label][0] for label in sample_labels)
    metadata_rows = {
        labels[label][0] for label in (*_PANEL_ROWS, *_DATE_ROWS, *_OTHER_ROWS) if label in labels
    }
    while start in metadata_rows:
        start += 1
    block = CountBlock(book, sheet, rows, header, start, name_column=label_column)
    if "totalcounts" not in labels and not has_htg_controls(block.names):
        return None

    def get_labelled_cell(label: str, column: int) -> str:
        return clean_text(get_cell(rows[labels[label][0]], column)) if label in labels else ""

    names: dict[int, str] = {}
    text_columns = {i: name for i in range(label_column) if (name := clean_text(rows[header][i]))}
    for column in range(
        label_column + 1, max(len(rows[labels[label][0]]) for label in sample_labels)
    ):
        if name := get_labelled_cell("samplename", column) or get_labelled_cell("sampleid", column):
            label_count = sum(bool(get_labelled_cell(label, column)) for label in sample_labels)
            is_text = _is_text_column(block, column, name, has_sample_labels=label_count > 1)
            (text_columns if is_text else names)[column] = name
        elif any(
            is_number(get_cell(rows[row_index], column)) for row_index in block.probe_rows[:5]
        ):
            raise InputError(
                "a sample has no name", "Type it in", location=block.format_location(header, column)
            )
    # A column inserted before the first sample also shifts the metadata values.
    value_offset = min(names, default=label_column + 1) - label_column
    date = parse_date(_find_metadata_value(book, sheet, _DATE_ROWS, value_offset))
    samples = {
        column: Sample(
            name=name, file=block.file, date=date, well=get_labelled_cell("well", column)
        )
        for column, name in names.items()
    }
    panel = _find_metadata_value(book, sheet, _PANEL_ROWS, value_offset)
    return block.to_run(samples, "htg", panel, warn_of_excluded_columns([*text_columns.values()]))


def _is_text_column(block: CountBlock, column: int, name: str, *, has_sample_labels: bool) -> bool:
    """Whether `column` is an annotation: it has no total and no counts.

    Only missing values under `has_sample_labels`, such as a well, are a sample without its counts.
    """
    totals_row = block.totals_row
    if totals_row is not None and is_number(get_cell(block.rows[totals_row], column).strip()):
        return False
    cells = (get_cell(block.rows[row_index], column).strip() for row_index in block.probe_rows)
    # A note may be a number. If it were a shifted count, the totals would not match.
    if totals_row is not None and normalize_header(name) in AMBIGUOUS_HEADERS | ANNOTATION_HEADERS:
        return not is_mostly_numeric(list(cells))
    has_text = False
    for cell in cells:
        if is_number(cell):
            return False
        has_text = has_text or not (is_missing(cell) or cell.startswith("#"))
    return has_text or not has_sample_labels


def check_htg_controls_complete(block: CountBlock) -> None:
    """Detect a truncated plain Transcriptome table, which must end with control POS-004."""
    numbered = [name for name in block.names if _NUMBERED_CONTROL.fullmatch(name)]
    positive_count = sum(name.startswith("POS") for name in numbered)
    is_transcriptome = len(block.names) - len(numbered) > _TRANSCRIPTOME_TARGETS
    ends_in_controls = numbered[-1:] == block.names[-1:]
    if is_transcriptome and ends_in_controls and positive_count < 4 and not block.book.is_workbook:
        raise IncompleteFileError(
            f"ends among its control probes, at {block.names[-1]} and without POS-004: "
            "it was cut short or is still being written",
            "Copy the file again",
            location=block.format_location(block.probe_rows[-1], block.name_column),
        )


def _find_metadata_value(
    book: TabularFile, sheet: str, expected_labels: tuple[str, ...], value_offset: int
) -> str:
    """Return the value beside the first of `expected_labels` that has one, or "".

    The instrument's Plate Info sheet is searched first, because it is not free text. On `sheet`,
    the cell `value_offset` columns right of the label is preferred to the adjacent one.
    """
    plate_info = [name for name in book.visible_sheet_names if name.strip().lower() == "plate info"]
    for name in (*plate_info, sheet):
        rows = book.get_rows(name)
        labels = index_row_labels(rows)
        for row_index, column in (labels[label] for label in expected_labels if label in labels):
            for offset in (value_offset if name == sheet else 1, 1):
                if value := clean_text(get_cell(rows[row_index], column + offset)):
                    return value
    return ""
