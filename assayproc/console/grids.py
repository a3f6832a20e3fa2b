"""Editable tables for a run's sample sheet and plate map.

A form field is named after its sample or well, never its position. What is typed becomes a CSV
file, which the ordinary readers validate.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from assayproc.pipeline.settings import Settings
from assayproc.report.plate_layout import TUBES_PER_ROW
from assayproc.watch.companion_rows import MapAdapter, SheetAdapter
from assayproc.watch.inspection import load_archived_source
from assayproc.workspace.revisions import Revision, compute_fingerprint
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.core.model import Plate, PlateRun, Run, Well
from parsers.core.source import Source
from parsers.qpcr.plate_map.apply import apply_plate_map
from parsers.registry import read_source
from parsers.tabular.cells import to_snake_case

MAX_GRID_CELLS = 20_000
_DEFAULT_COLUMNS = ("name", "specimen", "role", "lot", "histology", "tissue")
LOCATOR_COLUMNS = ("sample", "run", "file", "cartridge", "lane")
_MAP_COLUMNS = ("plate", "well", "dye", "sample", "target", "role", "quantity", "omit")


@dataclass(frozen=True)
class GridCell:
    field_name: str
    label: str  # for screen readers
    value: str


@dataclass(frozen=True)
class EditGrid[T]:
    title: str
    column_labels: Sequence[str]
    rows: Sequence[tuple[str, Sequence[T | None]]]  # the row's label and cells; None is no well


class SheetEditor:
    """One row for each sample, prefilled from the run's sheet and overlaid with `form`."""

    def __init__(self, root: Path, revision: Revision, form: Mapping[str, str]) -> None:
        settings, runs = _load_inputs(root, revision)
        adapter = SheetAdapter(lambda: runs, settings, ())
        self._stored_rows = adapter.match_rows(settings.sheet) if settings.sheet else {}
        stored_columns = [column for row in self._stored_rows.values() for column in row]
        added_columns = map(to_snake_case, re.split(r"[,;]", form.get("added_columns", "")))
        self._columns = [
            column
            for column in dict.fromkeys((*_DEFAULT_COLUMNS, *stored_columns, *added_columns))
            if column and column not in LOCATOR_COLUMNS
        ]
        _check_cell_count(len(self._columns) * len(revision.samples))
        self._cells = {
            sample.name: [
                _create_cell(
                    form,
                    (sample.name, column),
                    self._stored_rows.get(sample.name, {}).get(column, ""),
                )
                for column in self._columns
            ]
            for sample in revision.samples
        }

    def build_grids(self) -> list[EditGrid[GridCell]]:
        return [EditGrid("", self._columns, list(self._cells.items()))]

    def build_source(self) -> Source:
        rows = [
            {
                **self._stored_rows.get(sample, {}),
                **{column: cell.value for column, cell in zip(self._columns, cells, strict=True)},
                "sample": sample,
            }
            for sample, cells in self._cells.items()
            if any(cell.value.strip() for cell in cells)
        ]
        if not rows:
            raise InputError("The table is empty", "Fill in a cell, or choose a file")
        return _encode_csv("typed-samples.csv", (*LOCATOR_COLUMNS, *self._columns), rows)


class MapEditor:
    """A grid of samples, of targets and of roles for each plate, per dye where wells differ."""

    def __init__(self, root: Path, revision: Revision, form: Mapping[str, str]) -> None:
        settings, runs = _load_inputs(root, revision)
        self._grids: list[EditGrid[GridCell]] = []
        self._rows: list[dict[str, str]] = []
        plate_runs = [run for run in runs if isinstance(run, PlateRun)]
        if stored_map := settings.plate_map:
            # The grids do not show these values, which must survive an edit.
            self._rows = [
                {"plate": row["@plate"]}
                | {key: row.get(key, "") for key in ("well", "dye", "quantity", "omit")}
                for row in MapAdapter(lambda: runs, settings).match_rows(stored_map).values()
                if "quantity" in row or "omit" in row
            ]
            plate_runs = [apply_plate_map(run, stored_map) for run in plate_runs]
        _check_cell_count(3 * sum(len(run.wells) for run in plate_runs))
        for run in plate_runs:
            for plate in run.plates:
                wells = [well for well in run.wells if well.plate == plate.name]
                for field in ("sample", "target", "role"):
                    self._add_grids(form, plate, wells, field)

    def build_grids(self) -> list[EditGrid[GridCell]]:
        return self._grids

    def build_source(self) -> Source:
        return _encode_csv("typed-map.csv", _MAP_COLUMNS, self._rows)

    def _add_grids(
        self, form: Mapping[str, str], plate: Plate, wells: Sequence[Well], field: str
    ) -> None:
        groups = group_wells(wells).values()
        if field == "target":
            is_per_dye = any(len(group) > 1 for group in groups)
        else:
            is_per_dye = any(len({getattr(w, field) for w in group}) > 1 for group in groups)
        for dye in dict.fromkeys(well.dye if is_per_dye else "" for well in wells):
            layer = [well for well in wells if not is_per_dye or well.dye == dye]
            cells = {}
            for name, group in group_wells(layer).items():
                values = {getattr(well, field) for well in group}
                if len(values) > 1:
                    continue  # the export names no dyes, so a map cannot address these separately
                stored = "" if (field, *values) == ("role", "unknown") else values.pop()
                cells[name] = cell = _create_cell(form, (plate.name, name, dye, field), stored)
                # Clearing a role means `unknown`; a blank in the file would retain the export's.
                value = cell.value.strip() or ("unknown" if field == "role" and stored else "")
                if value:
                    self._rows.append({"plate": plate.name, "well": name, "dye": dye, field: value})
            title = f"{plate.name}: {field}s {dye}".strip()
            self._grids.append(arrange_wells(title, layer, cells))


def group_wells(wells: Iterable[Well]) -> dict[str, list[Well]]:
    """Group one plate's records, of which each target has its own, by well name."""
    groups = defaultdict(list)
    for well in wells:
        groups[well.well].append(well)
    return groups


def arrange_wells[T](title: str, wells: Sequence[Well], cells: Mapping[str, T]) -> EditGrid[T]:
    """Lay out `cells`, which are by well name, as on the plate. Tubes are put in rows."""
    positions = {well.position: well.well for well in wells if well.position}
    is_lettered = len(positions) == len(group_wells(wells)) and all(
        row < len(ascii_uppercase) for row, _ in positions
    )
    if not is_lettered:
        positions = {divmod(i, TUBES_PER_ROW): name for i, name in enumerate(group_wells(wells))}
    row_count, column_count = (max(p[axis] for p in positions) + 1 for axis in (0, 1))
    return EditGrid(
        title,
        [str(column + 1) if is_lettered else f"+{column}" for column in range(column_count)],
        [
            (
                ascii_uppercase[row] if is_lettered else positions[row, 0],
                [cells.get(positions.get((row, column), "")) for column in range(column_count)],
            )
            for row in range(row_count)
        ],
    )


def build_plate_views(run: Run) -> list[EditGrid[list[Well]]]:
    """Return each plate of `run` with the records of each well; nothing for a count run."""
    if not isinstance(run, PlateRun):
        return []
    wells_by_plate = defaultdict(list)
    for well in run.wells:
        if not well.is_setup_only:
            wells_by_plate[well.plate].append(well)
    return [
        arrange_wells(name, wells, group_wells(wells)) for name, wells in wells_by_plate.items()
    ]


def _load_inputs(root: Path, revision: Revision) -> tuple[Settings, list[Run]]:
    settings = load_stored_settings(root, revision.settings)
    sources = (load_archived_source(root, file) for file in revision.inputs)
    return settings, [read_source(source, settings.reader_options) for source in sources]


def _create_cell(form: Mapping[str, str], key: tuple[str, ...], stored_value: str) -> GridCell:
    field_name = f"cell-{compute_fingerprint(key)}"  # multipart forms alter quotes in a name
    return GridCell(field_name, " ".join(filter(None, key)), form.get(field_name, stored_value))


def _check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_GRID_CELLS:
        raise InputError(
            f"This run would need {cell_count:,} cells, and the limit is {MAX_GRID_CELLS:,}",
            "Upload a file instead",
        )


def _encode_csv(name: str, columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> Source:
    used_columns = [column for column in columns if any(row.get(column) for row in rows)]
    text = io.StringIO()
    writer = csv.DictWriter(text, used_columns, extrasaction="ignore", quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    return Source(name, text.getvalue().encode(), is_generated=True)
