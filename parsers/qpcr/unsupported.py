"""Specific errors for qPCR instrument files that do not give a Cq for each well."""

import re
from functools import lru_cache
from itertools import takewhile

from parsers.core.errors import CompanionFileError, InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import Columns
from parsers.qpcr.dialects import COMMON_HEADERS
from parsers.qpcr.headers import HEADER_SEARCH_ROWS, MEAN_CQ_KEYS
from parsers.qpcr.keywords import (
    CQ_LIKE_HEADER,
    has_header_set,
    parse_cq_number,
    parse_role,
    split_header_keys,
    to_header_key,
)
from parsers.qpcr.layout.vendor_tables import iter_header_rows, join_leading_rows
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.positions import parse_well_position
from parsers.tabular.cells import CellRows, is_blank, normalize_header
lazy from parsers.qpcr.layout.lab_tables import find_lab_table, make_columns_error
lazy from parsers.qpcr.unsupported_tables import reject_custom_cq_table

_BANNER = compile_lazily(
    r"^[*# ]*(Block Type\b|Experiment Type\W+Genotyping)|^SDS (2\.|v1)"
    r"|^Excel (Analysed|Raw) Data Export|^Chip Run (Info|File)|^File Name .*\.pcrd"
    r"|Selected Filter:|^Amplification Plots|^Dissociation Curve",
    re.IGNORECASE | re.MULTILINE,
)
_CALL_TABLE_HEADERS = ("Call|Consolidated Call", "Call|Quality issue(s)")
# The header sets that identify each kind of companion table.
_COMPANION_HEADERS = {
    "amplification curves": ("Well|Cycle", "Well Position|Cycle Number", "Well|Cycle Number",
                             "SamplePos|Cycle#", "Well|Sample|1|2|30"),
    "melt curves": ("Well|Melt Temperature", "Well|Melt Temp", "Well|Temperature|Derivative",
                    "Well|Target Type|Tm", "Pos|Name|Tm1"),
    "end-point results": ("Well|End RFU",),
    "allelic discrimination results": ("Well|RFU1|RFU2",),
    "presence calls": _CALL_TABLE_HEADERS,
    "standard curves": ("Fluor|Slope|Y-Intercept",),
    "gene expression results": ("Data Set|Target|Sample|Mean Cq", "Target|Sample|Expression SEM",
                                "Target|Sample|Mean Cq|Relative Quantity"),
    "means of replicates": ("Sample|Target|Number of Replicates|Cq Mean",
                            "Sample|Target|EqCq Mean"),
}  # fmt: skip
_CURVES_BY_AXIS = {"cycle": "amplification curves", "temperature": "melt curves"}
_ALLELE_HEADERS = frozenset(
    split_header_keys(
        "Allele1 Ct|Allele1 Crt|Allele1 Rn|Allele1 Delta Rn|Allele1 ΔRn|Allele X|Allele X Rn"
    )
)
# A bare CT may be a scan.
_UNAMBIGUOUS_CQ_HEADERS = split_header_keys("Cq|Ct (dRn)|Ct (dR)|Cq (∆R)|Cq (∆Rn)")
_WELL_OR_TARGET = split_header_keys("Well|" + COMMON_HEADERS["target"])
_EXPORT_RESULTS_FIX = "Export the results table, with the Cq of each well"


def reject_unsupported_export(sheets: dict[str, CellRows], file: str, columns: Columns) -> None:
    """Raise for a file with no table of wells, if anything shows that it is about qPCR."""
    for rows in sheets.values():
        _reject_genotyping_export(rows, file)
        reject_incomplete_results(rows, file, columns)
    for name, rows in sheets.items():
        # A run's only results must be rejected visibly, not skipped as a companion file.
        if has_instrument_banner(rows) and (
            normalize_header(name) == "results" or _has_results_section(rows)
        ):
            raise InputError(
                "has a table of results without each well's Cq",
                "Export it again with the Well and Cq (or CT) columns selected",
                file=file,
            )
    for rows in sheets.values():
        if kind := detect_companion_kind(rows):
            raise _make_companion_error(kind, file)
    for rows in sheets.values():
        if has_instrument_banner(rows) and any(
            header_keys & MEAN_CQ_KEYS for _, header_keys in iter_header_rows(rows)
        ):
            raise _make_companion_error("means of replicates", file)
        _reject_unknown_cq_column(rows, file, columns)
    if any(map(has_instrument_banner, sheets.values())):
        raise _make_companion_error("a run's settings or other data", file)
    # Later sheets may be calculations that accompany a plate map or sample sheet.
    reject_custom_cq_table(next(iter(sheets.values()), []), file, columns)


def _has_results_section(rows: CellRows) -> bool:
    return any(row[0].strip() == "[Results]" for row in rows if row)


def is_call_table(table: WellTable) -> bool:
    """Detect Design & Analysis 2's presence call table, which repeats some wells' Cq."""
    return has_header_set(frozenset(table.keys), _CALL_TABLE_HEADERS)


def has_instrument_banner(rows: CellRows) -> bool:
    return _matches_banner(join_leading_rows(rows))


@lru_cache(maxsize=4)  # several checks ask about the same rows
def _matches_banner(text: str) -> bool:
    return bool(_BANNER.search(text))


def detect_companion_kind(rows: CellRows) -> str:
    """Return the kind of companion table in `rows`, such as `melt curves`, or ""."""
    rows = rows[:HEADER_SEARCH_ROWS]
    for index, header_keys in iter_header_rows(rows):
        for kind, header_sets in _COMPANION_HEADERS.items():
            if has_header_set(header_keys, header_sets):
                return kind
        cells = [cell.strip() for cell in rows[index][:6] if cell.strip()]
        # CFX writes a column for each well.
        has_well_columns = len(cells) > 1 and all(map(parse_well_position, cells[1:]))
        if has_well_columns and normalize_header(cells[0]) in _CURVES_BY_AXIS:
            return _CURVES_BY_AXIS[normalize_header(cells[0])]
    return "a plate view" if _is_plate_view(rows) else ""


def _is_plate_view(rows: CellRows) -> bool:
    """Detect CFX's plate view, which has several lines per row, labelled in column 2."""
    return {"content", "sample"} <= {to_header_key(row[1]) for row in rows[:6] if len(row) > 2}


def _reject_genotyping_export(rows: CellRows, file: str) -> None:
    for start, header_keys in iter_header_rows(rows) if has_instrument_banner(rows) else ():
        if not header_keys.isdisjoint(_ALLELE_HEADERS):
            # Without a sample no result is lost, so the file is skipped, not rejected.
            if _has_only_blanks(rows[start], rows[start + 1 :]):
                raise CompanionFileError("is a genotyping export with no sample in it", file=file)
            raise make_genotyping_error(file)


def _has_only_blanks(labels: list[str], body_rows: CellRows) -> bool:
    columns = [index for index, label in enumerate(labels) if to_header_key(label) == "task"]
    wells = takewhile(lambda row: not is_blank(row), body_rows)
    roles = {parse_role(row[index]) for row in wells for index in columns if index < len(row)}
    return roles == {"ntc"}


def make_genotyping_error(file: str) -> InputError:
    return InputError(
        "is a genotyping run, which calls alleles and measures no expression",
        "Export the results of a Comparative Ct, Relative Quantification or Standard Curve run",
        file=file,
    )


def reject_incomplete_results(rows: CellRows, file: str, columns: Columns) -> None:
    """Raise for rows that come from an instrument but have no table of wells with their Cq."""
    if re.search(r"(?im)^Export Type.*Heat ?Map", join_leading_rows(rows)):
        raise InputError(
            "is a Biomark heat map", "Export the chip's Table Results instead", file=file
        )
    from_instrument = has_instrument_banner(rows)
    for start, header_keys in iter_header_rows(
        rows if from_instrument else rows[:HEADER_SEARCH_ROWS]
    ):
        if header_keys & MEAN_CQ_KEYS and header_keys & {"well", "wellposition", "no"}:
            raise make_columns_error(
                find_lab_table(rows[start : start + HEADER_SEARCH_ROWS], columns),
                "has the mean Cq of replicates but not each well's own",
                "Export it again with the Cq (or CT) column selected",
                file,
                columns,
            )
        if "rconc" in header_keys:
            raise InputError(
                "is a Biomark table without its three rows of headings, which say what each "
                "Name and Value is",
                "Export the chip's Table Results, and keep its header",
                file=file,
            )
        # A Rotor-Gene's or LightCycler's table, without its column of positions, has only `Name`.
        cq_keys = (
            split_header_keys(COMMON_HEADERS["cq"])
            if from_instrument and "name" in header_keys
            else _UNAMBIGUOUS_CQ_HEADERS
        )
        lacks_well_and_target = header_keys.intersection(cq_keys) and header_keys.isdisjoint(
            _WELL_OR_TARGET
        )
        if lacks_well_and_target and not _is_plate_view(rows):
            raise make_columns_error(
                find_lab_table(rows[start : start + HEADER_SEARCH_ROWS], columns),
                "has Cq values but does not say which well or target each is of",
                "Add a column headed Well, or columns headed Sample and Target",
                file,
                columns,
            )
    first_rows = [row for row in rows[:20] if not is_blank(row)][:3]
    if first_rows and all(map(_is_result_row, first_rows)):
        raise InputError(
            "has rows of qPCR results but no headings, and we do not guess which column is the Cq",
            f"{_EXPORT_RESULTS_FIX}, and keep its header",
            file=file,
        )


def _reject_unknown_cq_column(rows: CellRows, file: str, columns: Columns) -> None:
    """Reject results with an unrecognized Cq header, so they are not read as a map or sheet."""
    for start, header_keys in iter_header_rows(rows[:HEADER_SEARCH_ROWS]):
        body_rows = rows[start + 1 : start + HEADER_SEARCH_ROWS]
        cq_like_headers = [
            quote_cell(label)
            for column_index, label in enumerate(rows[start])
            if CQ_LIKE_HEADER.search(label)
            and any(
                parse_cq_number(row[column_index]) for row in body_rows if column_index < len(row)
            )
        ]
        present_fields = {
            name
            for name, headers in COMMON_HEADERS.items()
            if header_keys.intersection(split_header_keys(headers))
        }
        if cq_like_headers and "target" in present_fields and present_fields & {"well", "sample"}:
            raise make_columns_error(
                find_lab_table(rows[start : start + HEADER_SEARCH_ROWS], columns),
                f"has no column that is surely each well's Cq, only "
                f"{format_truncated_list(cq_like_headers)}",
                f"{_EXPORT_RESULTS_FIX}, or head the right column Cq",
                file,
                columns,
            )


def _make_companion_error(kind: str, file: str) -> CompanionFileError:
    return CompanionFileError(
        f"holds {kind}, not a Cq for each well",
        f"{_EXPORT_RESULTS_FIX}, if that is not beside it",
        file=file,
    )


def _is_result_row(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row[:12]]
    has_cq = any(
        normalize_header(cell) == "undetermined" or re.fullmatch(r"[1-4]?\d[.,]\d{2,}", cell)
        for cell in cells
    )
    return has_cq and any(map(parse_well_position, cells)) and any(map(parse_role, cells))
