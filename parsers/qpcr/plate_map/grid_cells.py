"""Conversion of a plate map's grids to one cell for each well and field."""

import re
from collections.abc import Iterator

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.qpcr.plate_map.cells import MapCell
from parsers.qpcr.plate_map.grid import MapGrid
from parsers.qpcr.plate_map.grid_titles import GridTitle, parse_grid_title

_FIELD_SEPARATOR = re.compile(r"[\n|;]| / ")


def find_title_plate(grids: list[MapGrid]) -> str:
    """Return the plate that the grids' titles or worksheets name, if they name exactly one."""
    plates = {grid.title.plate or parse_grid_title([grid.sheet]).plate for grid in grids} - {""}
    return plates.pop() if len(plates) == 1 else ""


def iter_grid_cells(grids: list[MapGrid], file: str) -> Iterator[MapCell]:
    """Yield the cells of `grids`, using the sheet's name for what a title omits."""
    titles = []
    for grid in grids:
        sheet_title = parse_grid_title([grid.sheet])
        effective_title = grid.title if grid.title.fields else sheet_title
        titles.append(
            GridTitle(
                effective_title.fields,
                grid.title.plate or sheet_title.plate,
                effective_title.dye or sheet_title.dye,
            )
        )
    # Sheets with identical titles are separate plates. For one plate, see find_title_plate.
    if len({(t.fields, t.plate, t.dye) for t in titles}) < len(titles):
        titles = [
            GridTitle(title.fields, title.plate or grid.sheet, title.dye)
            for grid, title in zip(grids, titles, strict=True)
        ]
    has_several_plates = len({title.plate for title in titles} - {""}) > 1
    for grid, title in zip(grids, titles, strict=True):
        if not title.fields and sum(other.plate == title.plate for other in titles) > 1:
            raise InputError(
                "this grid does not say what it holds",
                "Write Sample, Target, Role or Quantity in its top left cell",
                file=file,
                location=grid.location,
            )
        for well, text, location in grid.cells:
            fields = title.fields or ("sample", "target")
            parts = _FIELD_SEPARATOR.split(text) if len(fields) > 1 else [text]
            if len(parts) == 1 and len(title.fields) > 1 and text.count("/") == len(fields) - 1:
                parts = text.split("/")
            if len(parts) > len(fields):
                raise InputError(
                    f"{quote_cell(text)} has {len(parts)} parts, for {' and '.join(fields)}",
                    "Name each part in the grid's top left cell, as `Sample | Target | Role`",
                    file=file,
                    location=location,
                )
            for field, part in zip(fields, map(str.strip, parts), strict=False):
                if part:
                    yield MapCell(
                        title.plate if has_several_plates else "",
                        well,
                        title.dye,
                        field,
                        part,
                        location,
                    )
