"""Plate metadata, from the `key = value` lines above and below the results table."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import compress, groupby
from operator import attrgetter

from msgspec.structs import replace

from parsers.core.model import InputFile, Plate, Well
from parsers.core.source import get_base_name
from parsers.qpcr.headers import HEADER_SEARCH_ROWS
from parsers.qpcr.keywords import match_known_name, split_header_keys, to_header_key
from parsers.qpcr.layout.well_table import WellTable
from parsers.qpcr.positions import (
    PLATE_SHAPES,
    PlateShape,
    find_smallest_shape,
    get_numbered_position,
    is_well_name,
    measure_extent,
    parse_well_number,
)
from parsers.tabular.cells import CellRows, normalize_header
from parsers.tabular.dates import parse_date
from parsers.tabular.numbers import parse_number

FOOTER_ROWS = 400  # a table saved again in Excel can keep a plate's worth of empty rows
_KEY_VALUE_LINE = re.compile(r"[*#\s]*+([^=:]{1,60}+)\s*+(?:=|:(?!\\))\s*(.*)", re.DOTALL)
_RUN_DATE_KEYS = split_header_keys(
    "Experiment Run End Time|Experiment Run Stop Time|Run End Date/Time|Run End Data/Time"
    "|Run Ended|Run Finish|Run DateTime|Run Date"
)


_RUN_NAME_KEYS = split_header_keys("Experiment Name|Experiment File Name|File Name")
_CLOCK_TIME = re.compile(r"(?i)\b(\d\d?):([0-5]\d):([0-5]\d)(?: *([AP]M))?")


class ExportMetadata:
    """An export's key-value lines. Operator names and directories are never read."""

    def __init__(self, rows: Iterable[list[str]]) -> None:
        self._values: dict[str, set[str]] = {}
        for row in rows:
            for key, value in _parse_settings_row(row):
                self._values.setdefault(normalize_header(key), set()).add(value)

    def get(self, *candidate_keys: str) -> str:
        """Return the value of the first key that has exactly one, or "".

        A multi-plate study has several values for a key such as the date.
        """
        for key in candidate_keys:
            if len(values := self._values.get(key, set()) - {""}) == 1:
                return values.pop()
        return ""


def _parse_settings_row(row: list[str]) -> list[tuple[str, str]]:
    """Return the possible (key, value) pairs of `row`, ignoring a user's remarks in it."""
    filled = [
        (column_index, text)
        for column_index, cell in compress(enumerate(row), row)
        if (text := cell.strip(" \t,;"))
    ]
    if not filled:
        return []
    first_column, key = filled[0]
    adjacent_values = [
        text
        for offset, (column_index, text) in enumerate(filled)
        if offset and column_index == first_column + offset
    ]
    # The two columns of a key and its value may have been moved apart, or swapped.
    pairs = [(key, filled[1][1]), (filled[1][1], key)] if len(filled) == 2 else []
    if (match := _KEY_VALUE_LINE.match(key)) and (match[2] or adjacent_values):
        # A comma in the value is a separator to the CSV around it.
        return [(match[1], ", ".join(filter(None, (match[2], *adjacent_values)))), *pairs[1:]]
    return pairs or [(key, value) for value in adjacent_values[:1]]


def derive_plate_name(file: str) -> str:
    """Return the name of `file` without its extension and the suffix that CFX appends."""
    name = re.sub(r"(?i)(?<=.)\.[a-z][a-z0-9]{1,4}(\.gz)?$", "", get_base_name(file))
    return re.sub(r"(?<=.) - +Quantification (Cq Results|Summary).*", "", name).strip()


def normalize_run_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return experiment names or paths without their directory, `.eds` suffix and letter case."""
    stems = (get_base_name(name).strip().casefold().removesuffix(".eds") for name in names)
    return tuple(sorted(set(stems) - {""}))


def get_metadata_rows(tables: Sequence[WellTable], rows: CellRows) -> list[list[str]]:
    """Return the rows above the first of `tables` and below the last."""
    end = tables[-1].end
    footer = [row for row in rows[end : end + FOOTER_ROWS] if not _is_curve_point(row)]
    return rows[: min(tables[0].header_row, HEADER_SEARCH_ROWS)] + footer


def _is_curve_point(row: list[str]) -> bool:
    """Detect a row of the curve sections after the results: a well, then a cycle number."""
    return len(row) > 2 and is_well_name(row[0]) and is_well_name(row[1])


def build_plates(
    file: InputFile, wells: list[Well], tables: Sequence[WellTable], metadata: ExportMetadata
) -> tuple[tuple[Plate, ...], tuple[Well, ...]]:
    """Return the plates of `wells`, and the wells with numbered ones given positions."""
    by_plate: dict[str, list[Well]] = {}
    for name, group in groupby(wells, attrgetter("plate")):
        by_plate.setdefault(name, []).extend(group)
    shared_settings = _read_shared_settings(file, wells, tables, metadata)
    plates: list[Plate] = []
    positioned_wells: list[Well] = []
    for name, plate_wells in by_plate.items():
        shape = _infer_plate_shape(plate_wells, tables[0], metadata)
        plates.append(replace(shared_settings, name=name, shape=shape))
        positioned_wells += assign_numbered_positions(plate_wells, shape) if shape else plate_wells
    return tuple(plates), tuple(positioned_wells)


def assign_numbered_positions(wells: list[Well], shape: PlateShape) -> list[Well]:
    return [
        replace(well, position=get_numbered_position(number, shape))
        if well.position is None and (number := parse_well_number(well.well))
        else well
        for well in wells
    ]


def _read_shared_settings(
    file: InputFile, wells: list[Well], tables: Sequence[WellTable], metadata: ExportMetadata
) -> Plate:
    """Return a nameless Plate with the settings that apply to every plate in the file."""
    table = tables[0]
    index = table.get_column_index("cq")
    method = metadata.get("quantificationcyclemethod")
    is_crt = normalize_header(method) == "crt" or (index is not None and table.keys[index] == "crt")
    confidence_match = re.match(
        r"(\d\d)(?:(?:\.|, ?)(\d+))?", metadata.get("rqminmaxconfidencelevel")
    )
    confidence = (
        float(f"{confidence_match[1]}.{confidence_match[2] or 0}") if confidence_match else None
    )
    mode = normalize_header(metadata.get("analysistype", "multiplicity").partition(",")[0])
    date = _parse_run_date(metadata)
    return Plate(
        name="",
        file=file,
        dialect=table.dialect.name,
        instrument=metadata.get("instrumenttype"),
        date=date,
        run_names=normalize_run_names(map(metadata.get, _RUN_NAME_KEYS)),
        end_time=_parse_end_time(metadata, date),
        cq_method="crt" if is_crt else "ct",
        cycles=_count_cycles(table),
        reference_genes=_find_reference_genes(wells, tables, metadata),
        calibrator=_find_calibrator(metadata, {well.sample for well in wells}),
        calibrator_group=metadata.get("referencebiogroupname", "referencebiogroup"),
        confidence=to_confidence_level(confidence),
        multiplex={"multiplex": True, "singleplex": False, "nonmultiplex": False}.get(mode),
        efficiencies=_read_efficiencies(table),
    )


def to_confidence_level(percent: float | None) -> float | None:
    """Convert an RQ confidence such as 95 to 0.95; return None if it is out of range."""
    return percent / 100 if percent and 50 <= percent < 100 else None


def to_efficiency_percent(number: float | None) -> float | None:
    """Convert an efficiency written as 95, 0.95 or 1.95 to percent.

    Return None outside those ranges, where the value is unset or from a failed fit.
    """
    if number is None:
        return None
    for low, high, percent in ((50, 150, number), (0.5, 1.3, 100 * number)):
        if low <= number <= high:
            return round(percent, 10)
    return round(100 * (number - 1), 10) if 1.5 <= number <= 2.5 else None


def _infer_plate_shape(
    wells: list[Well], table: WellTable, metadata: ExportMetadata
) -> PlateShape | None:
    if table.dialect.layout == "rotor":
        return None
    positions = [well.position for well in wells if well.position]
    if table.dialect.layout == "chip" and positions:
        return measure_extent(positions)
    block = (
        normalize_header(metadata.get("blocktype"))
        .replace("arraycard", "384")
        .replace("openarray", "3072")
    )
    declared_shape = next(
        (shape for size, shape in PLATE_SHAPES.items() if str(size) in block), None
    )
    if positions:
        rows, columns = measure_extent(positions)
        fits = declared_shape and rows <= declared_shape[0] and columns <= declared_shape[1]
        return declared_shape if fits else find_smallest_shape([(rows - 1, columns - 1)])
    # SDS does not state its block, and 25 is B1 on one and C1 on the other.
    highest = max((parse_well_number(well.well) or 0 for well in wells), default=0)
    is_384 = table.dialect.numbers_wells_by_row and 96 < highest <= 384
    return declared_shape or (PLATE_SHAPES[384] if is_384 else None)


def _parse_run_date(metadata: ExportMetadata) -> str:
    # SDS 2 puts the time and zone before the year: Fri May 15 17:10:28 BST 2009.
    text = re.sub(r"\d\d:\d\d:\d\d \w+ (?=\d{4}$)", "", metadata.get(*_RUN_DATE_KEYS))
    date = parse_date(re.sub(r"(?<=[a-z]), ", " ", text))
    if not text:
        # A spreadsheet turns a bare date into one of its own, and may swap day and month.
        text = metadata.get("date")
        date = parse_date(text)
        year, month, day = date[:4], date[5:7], date[8:]
        if text.startswith(year) and day != month and day <= "12":
            return ""
    return date if date >= "1995" else ""  # a run that never started is dated 1970


def _parse_end_time(metadata: ExportMetadata, date: str) -> int | None:
    """Return the run's local end time as if it were UTC. Exports write `19:48:02 PM` too."""
    if not (date and (match := _CLOCK_TIME.search(metadata.get(*_RUN_DATE_KEYS)))):
        return None
    hours, minutes, seconds = map(int, match.groups()[:3])
    if match[4]:
        hours = hours % 12 + 12 * (match[4].upper() == "PM")
    midnight = datetime.fromisoformat(date).replace(tzinfo=UTC)
    return int(midnight.timestamp()) + 3600 * hours + 60 * minutes + seconds


def _count_cycles(table: WellTable) -> int | None:
    """Return the cycle count of an RDES table, which has a fluorescence column per cycle."""
    last_header = table.keys[-1]
    return (
        int(last_header)
        if table.dialect.has_cycle_columns and last_header.isdecimal() and len(last_header) < 3
        else None
    )


def _find_reference_genes(
    wells: list[Well], tables: Sequence[WellTable], metadata: ExportMetadata
) -> tuple[str, ...]:
    targets = {well.target for well in wells}
    if declared := metadata.get("endogenouscontrol"):
        names = [declared] if declared in targets else re.split(r"\s*[,;]\s*", declared)
        return tuple(match_known_name(name, targets) or name for name in names if name)
    return tuple(
        dict.fromkeys(target for table in tables for target in _find_marked_references(table))
    )


def _find_marked_references(table: WellTable) -> list[str]:
    if table.is_reference:
        return list(filter(None, table.get_column("target")))
    has_type_column = table.get_column_index("target_type") is not None
    kinds = table.get_column("target_type" if has_type_column else "role")
    # As a sample's role, `Reference` is the calibrator.
    words = split_header_keys(
        "endo|endogenous control" + ("|ref|reference" if has_type_column else "")
    )
    reference_kinds = {kind for kind in set(kinds) if to_header_key(kind) in words}
    pairs = zip(table.get_column("target"), kinds, strict=True) if reference_kinds else ()
    return [target for target, kind in pairs if target and kind in reference_kinds]


def _find_calibrator(metadata: ExportMetadata, samples: set[str]) -> str:
    """Return the calibrator as spelled in `samples`. Text after a comma may be a remark."""
    declared = metadata.get("referencesample", "calibrator")
    names = (declared, declared.replace(", ", ","), declared.partition(", ")[0])
    return next(filter(None, (match_known_name(name, samples) for name in names)), declared)


def _read_efficiencies(table: WellTable) -> dict[str, float]:
    """Return the operator-set efficiencies by target, ignoring standard curve results."""
    if table.get_column_index("efficiency") is None or table.find_columns("Slope|Y-Intercept"):
        return {}
    if "standard" in map(normalize_header, set(table.get_column("role"))):
        return {}
    decimal_separator = table.infer_field_decimal_separator("efficiency")
    pairs = dict.fromkeys(
        zip(table.get_column("target"), table.get_column("efficiency"), strict=True)
    )
    percents = {
        (target, to_efficiency_percent(parse_number(cell, decimal_separator)))
        for target, cell in pairs
    }
    return dict(sorted((target, percent) for target, percent in percents if target and percent))
