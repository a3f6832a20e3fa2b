"""The rows of a sample sheet or plate map that apply to one run, for comparing versions.

A sheet's rows are keyed by sample, and a map's by plate, well and dye.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from assayproc.assay import Assay
from assayproc.pipeline.grouping import group_runs
from assayproc.pipeline.settings import Settings
from assayproc.qpcr.grouping import match_plate_sheet
from assayproc.workspace.revisions import compute_fingerprint
from parsers.core.errors import InputError
from parsers.core.model import PlateRun, Run
from parsers.core.source import Source
from parsers.qpcr.plate_map.confirmation import find_contradicted_wells
from parsers.qpcr.plate_map.model import MapEntry, PlateMap
from parsers.qpcr.plate_map.plate_names import is_titled_for_other_plate, select_plate_entries
from parsers.qpcr.plate_map.reader import read_plate_map
from parsers.sample_sheet.matching import match_sheet
from parsers.sample_sheet.reader import SampleSheet, normalize_sample_name, read_sample_sheet

type Rows = dict[str, dict[str, str]]
type Document = SampleSheet | PlateMap
type RowFilter = Callable[[Mapping[str, str]], bool]

_MAP_ROW_MARKER = "@plate"  # holds the plate's name; no sheet has a column of this name
_SAMPLE_LOCATORS = frozenset({"run", "file", "cartridge", "lane"})
_WELL_LOCATORS = frozenset({_MAP_ROW_MARKER, "plate", "well", "dye"})


def get_cells(row_key: str, row: Mapping[str, str]) -> dict[str, str]:
    """Return the cells of a row that describe the sample or well, without those that locate it."""
    is_map_row = _MAP_ROW_MARKER in row
    return {
        column: text
        for column, text in row.items()
        if column not in (_WELL_LOCATORS if is_map_row else _SAMPLE_LOCATORS)
        and not (column == "sample" and not is_map_row and _is_own_name(row_key, text))
    }


def _is_own_name(sample: str, text: str) -> bool:
    """Whether `text` is the sample's name, with or without the suffix that makes it unique."""
    return normalize_sample_name(sample).startswith(normalize_sample_name(text))


def get_all_cells(rows: Rows) -> Rows:
    return {row_key: get_cells(row_key, row) for row_key, row in rows.items()}


def is_subset(row_key: str, row: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return get_cells(row_key, row).items() <= get_cells(row_key, other).items()


def list_differences(current: Rows, proposed: Rows) -> Iterator[str]:
    """Yield a line for each row that differs, such as `3: name "Ann" -> "Bo"`."""
    for row_key in dict.fromkeys((*current, *proposed)):
        old, new = (get_cells(row_key, rows.get(row_key, {})) for rows in (current, proposed))
        changes = [
            f"{column} {_quote_cell(old.get(column))} -> {_quote_cell(new.get(column))}"
            for column in dict.fromkeys((*old, *new))
            if old.get(column) != new.get(column)
        ]
        if changes:
            yield f"{row_key}: {', '.join(changes)}"


def _quote_cell(text: str | None) -> str:
    return f'"{text}"' if text else "(empty)"


def _join_file_names(documents: Sequence[Document]) -> str:
    names = {name for document in documents for name in document.file.split(" + ")}
    return " + ".join(sorted(names))


class SheetAdapter:
    """Sample sheets, for the run whose parsed inputs `get_runs` returns."""

    def __init__(
        self, get_runs: Callable[[], Sequence[Run]], settings: Settings, rescans: Collection[str]
    ) -> None:
        self._get_runs, self._settings, self._rescans = get_runs, settings, rescans

    def read_document(self, source: Source) -> SampleSheet:
        return read_sample_sheet(source, self._settings.reader_options)

    def decode_document(self, data: bytes) -> SampleSheet:
        return msgspec.json.decode(data, type=SampleSheet)

    def list_file_rows(self, sheet: SampleSheet) -> Sequence[Mapping[str, str]]:
        return sheet.rows

    def filter_document(self, sheet: SampleSheet, keep_row: RowFilter) -> SampleSheet:
        """Keep the rows that pass `keep_row`, with this run's own name in their `run` cells."""
        numbered_rows = {
            line: {**row, "run": self._settings.run} if "run" in row else row
            for line, row in sheet.iter_numbered_rows()
            if keep_row(row)
        }
        return replace(sheet, rows=tuple(numbered_rows.values()), lines=tuple(numbered_rows))

    def rename_files(self, sheet: SampleSheet, get_name: Callable[[str], str]) -> SampleSheet:
        rows = ({**r, "file": get_name(r["file"])} if "file" in r else r for r in sheet.rows)
        return replace(sheet, rows=tuple(rows))

    def match_rows(self, sheet: SampleSheet) -> Rows:
        """Match `sheet`. A row that matches both a lane and its rescan goes to the earlier file."""
        try:
            return self._match_rows(sheet, ())
        except InputError:
            if not self._rescans:
                raise
            return self._match_rows(sheet, self._rescans)

    def is_usable(self, sheet: SampleSheet) -> bool:
        """Whether `sheet` still fits, now that a lane has a second file or a tied plate came."""
        try:
            plate_runs = [run for run in self._get_runs() if isinstance(run, PlateRun)]
            if len(plate_runs) > 1:
                return len(group_runs(plate_runs, replace(self._settings, sheet=sheet))) == 1
            return not self._rescans or self._match_rows(sheet, ()) is not None
        except InputError:
            return False

    def find_contradictions(self, sheet: SampleSheet) -> dict[str, str]:
        return {}

    def build_document(self, rows: Rows, sources: Sequence[Document]) -> SampleSheet:
        sheet_rows = tuple({**row, "sample": sample} for sample, row in rows.items())
        file_name = _join_file_names(sources)
        return SampleSheet(file=file_name, sha256=compute_fingerprint(sheet_rows), rows=sheet_rows)

    def _match_rows(self, sheet: SampleSheet, excluded_hashes: Collection[str]) -> Rows:
        settings = self._settings
        rows: Rows = {}
        for run in group_runs(self._get_runs(), replace(settings, sheet=sheet)):
            if isinstance(run, PlateRun):
                qpcr_settings = (settings.chosen_assay or Assay()).qpcr
                rows |= match_plate_sheet(run, qpcr_settings, sheet, settings.run)[0]
            else:
                samples = [s for s in run.samples if s.file.sha256 not in excluded_hashes]
                rows |= match_sheet(sheet, samples, settings.run)[0]
        return {sample: row for sample, row in rows.items() if row}


class MapAdapter:
    """Plate maps, for the run whose parsed inputs `get_runs` returns."""

    def __init__(self, get_runs: Callable[[], Sequence[Run]], settings: Settings) -> None:
        self._get_runs, self._settings = get_runs, settings

    def read_document(self, source: Source) -> PlateMap:
        return read_plate_map(source, self._settings.reader_options)

    def decode_document(self, data: bytes) -> PlateMap:
        return msgspec.json.decode(data, type=PlateMap)

    def list_file_rows(self, plate_map: PlateMap) -> Sequence[Mapping[str, str]]:
        return list_map_rows(plate_map)

    def filter_document(self, plate_map: PlateMap, keep_row: RowFilter) -> PlateMap:
        return plate_map  # `match_rows` selects a plate's entries

    def rename_files(self, plate_map: PlateMap, get_name: Callable[[str], str]) -> PlateMap:
        names = {name: get_name(name) for name in {e.plate for e in plate_map.entries} if name}
        entries = (replace(e, plate=names[e.plate]) if e.plate else e for e in plate_map.entries)
        return replace(plate_map, entries=tuple(entries))

    def restrict_document(self, plate_map: PlateMap, export_names: Collection[str]) -> PlateMap:
        """Limit a map to some of the exports of a run of tied plates."""
        plates = {
            plate.name
            for run in self._list_plate_runs()
            for plate in run.plates
            if any(file.name in export_names for file in plate.all_files)
        }
        rows = {
            key: row
            for key, row in self.match_rows(plate_map).items()
            if row[_MAP_ROW_MARKER] in plates
        }
        document = self.build_document(rows, [plate_map])
        return replace(document, sha256=plate_map.sha256, title_plate=plate_map.title_plate)

    def match_rows(self, plate_map: PlateMap) -> Rows:
        plates = [plate for run in self._list_plate_runs() for plate in run.plates]
        rows: Rows = {}
        # A map whose title fits no plate keeps its rows, to be proposed as a contradiction.
        for plate in [p for p in plates if not is_titled_for_other_plate(plate_map, p)] or plates:
            with suppress(InputError):  # the map has no layout for this plate
                for entry in select_plate_entries(plate, plate_map):
                    row_key = " ".join(filter(None, (plate.name, entry.well, entry.dye)))
                    cells = {k: str(v) for k, v in msgspec.to_builtins(entry).items()}
                    rows[row_key] = rows.get(row_key, {}) | cells | {_MAP_ROW_MARKER: plate.name}
        return rows

    def is_usable(self, plate_map: PlateMap) -> bool:
        """Whether the pipeline accepts the map's title for every plate."""
        plates = (plate for run in self._list_plate_runs() for plate in run.plates)
        return not any(is_titled_for_other_plate(plate_map, plate) for plate in plates)

    def find_contradictions(self, plate_map: PlateMap) -> dict[str, str]:
        """Return, by well, the names of the export that `plate_map` would replace."""
        mapped_plates = {row[_MAP_ROW_MARKER] for row in self.match_rows(plate_map).values()}
        contradictions: dict[str, str] = {}
        for run in self._list_plate_runs():
            for plate in (plate for plate in run.plates if plate.name in mapped_plates):
                wells = [well for well in run.wells if well.plate == plate.name]
                contradictions |= find_contradicted_wells(plate, wells, plate_map)
        return contradictions

    def build_document(self, rows: Rows, sources: Sequence[Document]) -> PlateMap:
        records = [{**row, "plate": row[_MAP_ROW_MARKER]} for row in rows.values()]
        for record in records:
            del record[_MAP_ROW_MARKER]
        entries = msgspec.convert(records, tuple[MapEntry, ...], strict=False)
        blocks = {source.block for source in sources if isinstance(source, PlateMap)} - {None}
        return PlateMap(
            file=_join_file_names(sources),
            sha256=compute_fingerprint(entries),
            entries=entries,
            block=blocks.pop() if len(blocks) == 1 else None,
        )

    def _list_plate_runs(self) -> list[PlateRun]:
        return [run for run in self._get_runs() if isinstance(run, PlateRun)]


def list_map_rows(plate_map: PlateMap) -> list[dict[str, str]]:
    """Return a map's entries as sheet rows, with `plate` as `file`, for `list_companion_keys`."""
    rows = []
    for entry in plate_map.entries:
        row = {column: str(value) for column, value in msgspec.to_builtins(entry).items()}
        if row.get("role") == "unknown":
            del row["role"]
        rows.append(row | {"file": entry.plate} if entry.plate else row)
    return rows
