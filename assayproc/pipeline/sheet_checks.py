"""Detection of patient samples that have no row in a sample sheet with a population column."""

import re
from collections.abc import Mapping

from assayproc.signatures.clinical import (
    SampleSheetRow,
    get_column_headers,
    infer_row_value,
    is_control,
)
from assayproc.signatures.reasons import Reason, create_reason
from parsers.sample_sheet.reader import SampleSheet

POPULATION_COLUMNS = ("histology", "tissue", "tumor_percent")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


def find_missing_rows(
    sheet: SampleSheet | None, annotations: Mapping[str, SampleSheetRow], *, is_qpcr: bool
) -> dict[str, Reason]:
    """Return a reason for each patient without a row: its row might have forbidden the call."""
    if sheet is None:
        return {}
    # A qPCR file holds many samples, so a row with only `file` is no sample's own.
    keys = ("sample", "lane") if is_qpcr else ("sample", "lane", "file")
    samples = [
        sample
        for sample, row in annotations.items()
        if row.keys().isdisjoint(keys) and not (is_control(row) or _find_population_column(row))
    ]
    rows = sheet.rows if samples else ()
    column = next(filter(None, map(_find_population_column, rows)), "")
    if not column:
        return {}
    names = {_strip_zeros(row["sample"]): row["sample"] for row in rows if "sample" in row}
    reasons = {}
    for sample in samples:
        # Other rows' names are not listed: they would reach this patient's report and the LIMS.
        name = names.get(_strip_zeros(sample), sample)
        reasons[sample] = (
            create_reason("no_sheet_row", column=column)
            if name.casefold() == sample.casefold()
            else create_reason("no_sheet_row_zeros", column=column, row=name, sample=sample)
        )
    return reasons


def _find_population_column(row: SampleSheetRow) -> str:
    for column in POPULATION_COLUMNS:
        if (
            not row.keys().isdisjoint(get_column_headers(column))
            or infer_row_value(row, column) is not None
        ):
            return column
    return ""


def _strip_zeros(name: str) -> str:
    return _LEADING_ZEROS.sub("", name).casefold()
