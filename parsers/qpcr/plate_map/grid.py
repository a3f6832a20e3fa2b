"""Plate maps in grid layout, shaped like the plate, with their titles and margins.

Grids may be stacked, side by side, on separate worksheets, or transposed. A grid's title is its
top left cell, a line above it, or its worksheet's name. A margin is a row or column of names along
an edge, with its own header; each name applies to its whole column or row of wells.
"""

import re
from collections.abc import Iterator
from copy import replace
from itertools import product, takewhile, zip_longest
from string import ascii_uppercase, digits
from typing import NamedTuple

import msgspec

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.qpcr.headers import HEADER_SEARCH_COLUMNS
from parsers.qpcr.plate_map.cells import ROW_LETTER
from parsers.qpcr.plate_map.grid_titles import GridTitle, parse_grid_title
from parsers.qpcr.positions import WellPosition, parse_row_letters, parse_well_number
from parsers.tabular.cells import CellRows, clean_text, format_cell_location
from parsers.tabular.layout import is_number


class MapGrid(msgspec.Struct, frozen=True):
    sheet: str
    title: GridTitle
    size: tuple[int, int]
    cells: list[tuple[str, str, str]]  # well, text, location
    location: str
    unlabelled_margin: str = ""  # the location of a margin that has no header


class GridMargin(NamedTuple):
    """A row or column along a grid's edge, whose cells name the wells aligned with them."""

    header_cell: WellPosition
    margin_cells: dict[WellPosition, WellPosition]  # the margin cell aligned with each grid cell


def find_grids(rows: CellRows, sheet: str, file: str) -> list[MapGrid]:
    """Return the grids with numbers along the top and letters down the side, or transposed."""
    rows = [row[:HEADER_SEARCH_COLUMNS] for row in rows[:5000]]
    words = {cell for cell in set().union(*rows) if not cell.isdecimal()}
    if not any(ROW_LETTER.fullmatch(clean_text(cell).upper()) for cell in words):
        return []  # avoids searching a count table
    rows = [list(map(clean_text, row)) for row in rows]
    grids = list(_iter_grids(_GridSheet(rows, sheet, file, is_transposed=False)))
    if not grids:
        transposed = [
            list(column) for column in zip_longest(*rows[:HEADER_SEARCH_COLUMNS], fillvalue="")
        ]
        grids = list(_iter_grids(_GridSheet(transposed, sheet, file, is_transposed=True)))
    return grids


def _iter_number_runs(row: list[str]) -> Iterator[tuple[int, list[int]]]:
    """Yield the start index and values of each run of consecutive numbers after column 0."""
    numbers = [parse_well_number(cell) or 0 for cell in row]
    start = 1
    while start < len(row):
        end = start + 1
        while end < len(row) and numbers[start] and numbers[end] == numbers[end - 1] + 1:
            end += 1
        if end - start > 1 and numbers[end - 1] <= 48:
            yield start, numbers[start:end]
        start = end


class _GridSheet(msgspec.Struct, frozen=True):
    rows: CellRows
    name: str
    file: str
    is_transposed: bool

    def get_text(self, line: int, column_index: int) -> str:
        is_in_bounds = 0 <= line < len(self.rows) and 0 <= column_index < len(self.rows[line])
        return self.rows[line][column_index] if is_in_bounds else ""

    def format_location(self, line: int, column_index: int) -> str:
        row, column = (column_index, line) if self.is_transposed else (line, column_index)
        return format_cell_location(self.name, row, column)

    def make_error(self, problem: str, fix: str, position: WellPosition) -> InputError:
        return InputError(problem, fix, file=self.file, location=self.format_location(*position))


def _iter_grids(sheet: _GridSheet) -> Iterator[MapGrid]:
    grid_rows: set[int] = set()  # a grid's own rows, where samples may be numbered 1, 2, 3
    for top, row in enumerate(sheet.rows):
        for left, numbers in _iter_number_runs(row) if top not in grid_rows else ():
            columns = range(left, left + len(numbers))
            letter_column, lines = _find_row_letters(sheet, top, columns)
            if not lines:
                continue
            wells = {
                (line, column_index): f"{sheet.get_text(line, letter_column).upper()}{number}"
                for line in lines
                for column_index, number in zip(columns, numbers, strict=True)
                if sheet.get_text(line, column_index).strip("-–—").casefold()
                not in ("", "empty", "unused")
            }
            edges = [
                GridMargin((line, letter_column), {cell: (line, cell[1]) for cell in wells})
                for line in (top - 1, top + 1, lines[-1] + 1)
                if line not in grid_rows and line not in lines
            ] + [
                GridMargin((top, column_index), {cell: (cell[0], column_index) for cell in wells})
                for column_index in (letter_column - 1, letter_column + 1, columns.stop)
                if column_index not in columns
            ]
            margins = [margin for margin in edges if _is_margin(sheet, margin, wells)]
            labelled_margins = [
                m for m in margins if parse_grid_title([sheet.get_text(*m.header_cell)]).fields
            ]
            header_cells = {margin.header_cell for margin in labelled_margins}
            titles = [sheet.get_text(top, letter_column)]
            if sheet.is_transposed:  # what stands above the grid is now at the start of its rows
                leading_cells = [
                    (top, column_index) for column_index in range(letter_column - 1, -1, -1)
                ]
                titles += [
                    sheet.get_text(*cell) for cell in leading_cells if cell not in header_cells
                ]
            for line in takewhile(
                lambda i: i not in grid_rows, range(top - 1, max(top - 7, -1), -1)
            ):
                if (line, letter_column) not in header_cells:
                    titles.append(
                        " ".join(dict.fromkeys(sheet.rows[line][letter_column : columns.stop]))
                    )
            grid_rows.update(lines, (line for line, _ in header_cells if line != top))
            unlabelled_cells = (m.header_cell for m in margins if m not in labelled_margins)
            grid = MapGrid(
                sheet.name,
                parse_grid_title(titles),
                (len(lines), len(numbers)),
                [(w, sheet.get_text(*c), sheet.format_location(*c)) for c, w in wells.items()],
                sheet.format_location(top, letter_column),
                next((sheet.format_location(*cell) for cell in unlabelled_cells), ""),
            )
            yield grid
            yield from (
                _convert_margin_to_grid(sheet, margin, wells, grid) for margin in labelled_margins
            )


def _is_margin(sheet: _GridSheet, margin: GridMargin, wells: dict[WellPosition, str]) -> bool:
    """Return whether the edge holds names, and not a title, remark or part of another grid."""
    header = sheet.get_text(*margin.header_cell)
    texts = [sheet.get_text(*cell) for cell in dict.fromkeys(margin.margin_cells.values())]
    names = set(texts) - {"", header}
    repeats_wells = all(
        sheet.get_text(*margin.margin_cells[cell]).upper()
        in ("", well.rstrip(digits), well.lstrip(ascii_uppercase))
        for cell, well in wells.items()
    )
    is_title = parse_grid_title([" ".join(filter(None, dict.fromkeys(texts)))]) != GridTitle()
    if not names or repeats_wells or is_title or parse_well_number(header):
        return False
    return bool(parse_grid_title([header]).fields) or (
        len(names) > 1 and (not header or all(texts))
    )


def _convert_margin_to_grid(
    sheet: _GridSheet, margin: GridMargin, wells: dict[WellPosition, str], parent: MapGrid
) -> MapGrid:
    """Expand a labelled `margin` to a grid with a value for each well of `parent`."""
    header, cells = sheet.get_text(*margin.header_cell), []
    for cell, well in wells.items():
        position = margin.margin_cells[cell]
        if not sheet.get_text(*position):
            raise sheet.make_error(
                f"the margin headed {quote_cell(header)} says nothing for well {well}",
                "Write the name beside each row or column that it is for, or merge those cells",
                position,
            )
        cells.append((well, sheet.get_text(*position), sheet.format_location(*position)))
    title = replace(parse_grid_title([header]), plate=parent.title.plate)
    return MapGrid(
        parent.sheet, title, parent.size, cells, sheet.format_location(*margin.header_cell)
    )


def _find_row_letters(sheet: _GridSheet, top: int, columns: range) -> tuple[int, list[int]]:
    """Return the column and rows of the grid's letters, or no rows if there is no grid."""
    letter_column = columns.start - 1
    lines = _find_lettered_rows(sheet, top + 1, letter_column, columns)
    if lines or any(
        _iter_number_runs(
            ["", *(sheet.get_text(top + 1, column_index) for column_index in columns)]
        )
    ):
        return letter_column, lines
    # A margin may stand between the wells and their numbers or letters. A table of counts with
    # numbered rows and samples A and B looks the same, but for its cells and its title.
    for first_row, column_index in (
        (top + 1, letter_column - 1),
        (top + 2, letter_column),
        (top + 2, letter_column - 1),
    ):
        lines = _find_lettered_rows(sheet, first_row, column_index, columns)
        texts = {sheet.get_text(*cell) for cell in product(lines, columns)} - {""}
        if texts and (
            parse_grid_title([sheet.get_text(top, column_index)]).fields
            or not all(map(is_number, texts))
        ):
            return column_index, lines
    return letter_column, []


def _find_lettered_rows(
    sheet: _GridSheet, first_row: int, letter_column: int, columns: range
) -> list[int]:
    """Return the rows from `first_row` on that have ascending letters in `letter_column`."""
    lines: list[int] = []
    letters: list[int] = []
    unlettered_row = None  # a filled row that has no letter
    for line in range(first_row, min(len(sheet.rows), first_row + 100)):
        label = sheet.get_text(line, letter_column).upper()
        cells = [sheet.get_text(line, column_index) for column_index in columns]
        if ROW_LETTER.fullmatch(label) and parse_row_letters(label) > max(letters, default=-1):
            lines.append(line)
            letters.append(parse_row_letters(label))
            if unlettered_row is not None:
                break
        elif label or (any(cells) and not lines) or any(_iter_number_runs([label, *cells])):
            break
        elif any(cells) and unlettered_row is None:
            unlettered_row = line
    if not lines or (letters[0] != 0 and letters[1:2] != [letters[0] + 1]):
        return []
    # Below a one-row grid, further names without a letter are data, not a remark.
    continues = unlettered_row == lines[0] + 1 and sum(map(bool, sheet.rows[lines[0] + 1])) > 1
    if unlettered_row is not None and (unlettered_row < lines[-1] or continues):
        raise sheet.make_error(
            "this row of the grid has no letter",
            "Give samples and targets a grid each, or write `sample | target` in one cell",
            (unlettered_row, letter_column),
        )
    return lines


def has_name_cells(grid: MapGrid) -> bool:
    """Return whether `grid` holds names, and not measurements such as a plate reader's."""
    decimal_matches = (re.fullmatch(r"-?\d*[.,]\d+", text) for _, text, _ in grid.cells)
    return bool(grid.title.fields) or not any(decimal_matches)
