"""Draw values in the layout of their plate, card or chip."""

import math
from collections.abc import Sequence
from string import ascii_uppercase

import msgspec
import numpy as np

from assayproc.report import figures as draw
from assayproc.report.page import Json

TUBES_PER_ROW = 12  # of a rotor, which has no grid
_MAX_LABELLED_WELLS = 384  # with more, the wells are too small for text
_MAX_LETTERED_ROWS = 26
_ROW_HEIGHTS = ((12, 36), (24, 28), (math.inf, 12))  # (maximum columns, row height in px)


class PlateCell(msgspec.Struct, frozen=True):
    """One well of a plate figure."""

    position: tuple[int, int]  # row and column from 0
    value: float | None
    text: str  # written in the well
    hover: str
    marker: str = ""  # a key of the `marker_styles` passed to `make_plate_figure`


def compute_plate_shape(
    cells: Sequence[PlateCell], declared_shape: tuple[int, int] | None
) -> tuple[int, int]:
    """Return the rows and columns that contain all `cells` and the `declared_shape`."""
    rows, columns = (max(cell.position[axis] for cell in cells) + 1 for axis in (0, 1))
    return (
        (max(rows, declared_shape[0]), max(columns, declared_shape[1]))
        if declared_shape
        else (rows, columns)
    )


def compute_plate_height(shape: tuple[int, int]) -> int:
    """Return the figure height in pixels."""
    rows, columns = shape
    row_height = next(height for max_columns, height in _ROW_HEIGHTS if columns <= max_columns)
    return 70 + min(720, rows * row_height)


def make_plate_figure(
    cells: Sequence[PlateCell],
    shape: tuple[int, int],
    unit: str,
    marker_styles: dict[str, tuple[str, str]],
    *,
    min_span: float = 0,
    low_is_dark: bool = False,
    lettered: bool = True,
) -> Json:
    """Draw a plate as a heatmap whose colour scale covers at least `min_span`."""
    rows, columns = shape
    has_labels = rows * columns <= _MAX_LABELLED_WELLS
    values = np.full(shape, np.nan)
    hovers = [[""] * columns for _ in range(rows)]
    for cell in cells:
        row, column = cell.position
        values[row, column] = np.nan if cell.value is None else cell.value
        hovers[row][column] = cell.hover
    low, high = draw.compute_axis_range(values.ravel(), min_span=min_span)
    colour_options = {
        "colorscale": draw.BLUES,
        "reversescale": low_is_dark,
        "zmin": low,
        "zmax": high,
    }
    gap = 2 if has_labels else 0.5
    traces = [
        # Grey wells underneath show the plate's outline, and give wells without a value a hover.
        draw.make_heatmap_trace(
            np.zeros(shape), hovers, gap, colorscale=[[0, "#f3f4f6"], [1, "#f3f4f6"]]
        ),
        draw.make_heatmap_trace(values, None, gap, unit, **colour_options),
    ]
    if has_labels:
        y, x = np.array([cell.position for cell in cells]).T + 1
        traces.append(draw.make_text_trace(x, y, [cell.text for cell in cells]))
    for name, style in marker_styles.items():
        if marked := [cell.position for cell in cells if cell.marker == name]:
            y, x = np.array(marked).T + 1
            corner, size = ((0.38, 0.26), 9) if has_labels else ((0, 0), 5)
            trace = draw.make_marker_trace(x + corner[0], y - corner[1], [], name, style, size)
            if has_labels and not style[1].endswith("open"):
                trace["marker"] |= {"line": {"color": "#fff", "width": 1}, "size": 11, "opacity": 1}
            traces.append(trace | {"hoverinfo": "skip"})
    numbers = [str(i + 1) for i in range(max(shape))]
    letters = list(ascii_uppercase) if lettered and rows <= _MAX_LETTERED_ROWS else numbers
    return draw.make_figure(
        traces,
        draw.make_labelled_axis(numbers[:columns], max_ticks=24, showticklabels=lettered),
        draw.make_labelled_axis(
            letters[:rows], max_ticks=24, range=[rows + 0.6, 0.4], showticklabels=lettered
        ),
        margin={"l": 28, "r": 10, "t": 28, "b": 24},
    )
