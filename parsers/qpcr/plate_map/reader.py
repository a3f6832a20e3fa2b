"""Plate maps: user-supplied well contents, for exports that lack them."""

from collections.abc import Iterable
from itertools import takewhile

from parsers.block_boundary import check_block_boundary
from parsers.core.errors import InputError
from parsers.core.limits import check_limit
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import Source, get_base_name
from parsers.qpcr.plate_map import cells as map_cells
from parsers.qpcr.plate_map import grid as map_grids
from parsers.qpcr.plate_map.cells import MapCell
from parsers.qpcr.plate_map.entries import build_map_entries
from parsers.qpcr.plate_map.grid_cells import find_title_plate, iter_grid_cells
from parsers.qpcr.plate_map.model import PlateMap
from parsers.qpcr.positions import PLATE_SHAPES
from parsers.qpcr.unsupported import detect_companion_kind
from parsers.tabular.cells import TabularFile, is_blank
from parsers.tabular.last_cell import check_last_row
from parsers.tabular.merged_cells import read_unmerged_rows

MAX_MAP_CELLS = 500_000  # 200 plates of 384 wells, with two dyes


def is_plate_map(book: TabularFile) -> bool:
    """Return whether a non-export file has a plate map's layout, even with invalid cells."""
    for sheet in book.sheet_names:
        rows = book.get_rows(sheet)
        if detect_companion_kind(rows):
            return False
        table = map_cells.find_well_list(rows, sheet, book.options.columns)
        try:
            grids = map_grids.find_grids(rows[:200], sheet, book.source.name)
        except InputError:
            return True
        if (table and table.is_plate_map_only) or any(map(map_grids.has_name_cells, grids)):
            return True
    return False


def read_plate_map(source: Source, options: ReaderOptions = NO_OPTIONS) -> PlateMap:
    book = TabularFile(source, options)
    cells: list[MapCell] = []
    grids = []
    for sheet in book.sheet_names:
        rows = read_unmerged_rows(book, sheet)
        if table := map_cells.find_well_list(rows, sheet, book.options.columns):
            _append_cells(cells, map_cells.iter_list_cells(rows, table, source.name), source.name)
        else:
            grids += [grid for grid in map_grids.find_grids(rows, sheet, source.name) if grid.cells]
    _append_cells(cells, iter_grid_cells(grids, source.name), source.name)
    if not cells:
        raise InputError(
            "is not a plate map, or names nothing",
            "Use columns headed Well, Sample and Target, or a grid with 1 to 12 along the top "
            "and A to H down the side",
            file=source.name,
        )
    margin = next((grid.unlabelled_margin for grid in grids if grid.unlabelled_margin), "")
    if margin and not {"sample", "target"} <= {cell.field for cell in cells}:
        raise InputError(
            "has names along the edge of a grid, and does not say what they are",
            "Write Target or Sample at the head of that margin, and the other in the grid's top "
            "left cell. If they are only remarks, move them a cell away",
            file=source.name,
            location=margin,
        )
    if not book.is_workbook:  # the rows of the last list or grid, without its header
        last_rows = list(takewhile(lambda row: not is_blank(row), reversed(book.get_rows())))
        check_block_boundary(source)
        check_last_row(source, last_rows[-2::-1])
    sizes = {grid.size for grid in grids}
    return PlateMap(
        file=get_base_name(source.name),
        sha256=source.sha256,
        entries=build_map_entries(cells, source),
        block=next((wells for wells, shape in PLATE_SHAPES.items() if sizes == {shape}), None),
        title_plate=find_title_plate(grids),
    )


def _append_cells(cells: list[MapCell], new_cells: Iterable[MapCell], file: str) -> None:
    for cell in new_cells:
        cells.append(cell)
        check_limit(len(cells), MAX_MAP_CELLS, "entries in a plate map", "Split it", file)
