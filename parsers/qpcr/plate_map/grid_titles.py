"""The title of a plate map's grid, which names its fields, plate and dye."""

import re

import msgspec

from parsers.qpcr.plate_map.cells import MAP_FIELD_BY_HEADER, MapField
from parsers.tabular.cells import normalize_header

_DYES = re.compile(
    r"(?<![a-z0-9])(?:fam|vic|hex|joe|tet|ned|aby|jun|rox|tamra|cy[35](?:\.5)?|sybr|evagreen"
    r"|texas red|quasar ?\d+|atto ?\d+|green|yellow|orange|red|crimson)(?![a-z0-9])",
    re.IGNORECASE,
)
_PLATE_IN_TITLE = re.compile(r"(?i)\bplate[ _:#-]*(?!map|layout|set|plan)([^\s:,()]+)")
_TITLE_STOP_WORDS = re.compile(
    r"(?i)\b(?:plate|map|layout|grid|names?|ids?|by|per|well|of|for|green)\b"
)


class GridTitle(msgspec.Struct, frozen=True):
    """The fields, plate and dye that a grid's title names."""

    fields: tuple[MapField, ...] = ()
    plate: str = ""
    dye: str = ""


def parse_grid_title(lines: list[str]) -> GridTitle:
    """Parse the nearest title in `lines`, such as `Samples` or `Plate 2: target (FAM)`.

    A line counts only if it has no other words, so `Gene expression, May` names no field.
    """
    fields: tuple[MapField, ...] = ()
    plate = dye = ""
    for line in lines:
        text = line.replace("_", " ")[:200]
        if (match := _PLATE_IN_TITLE.search(text)) and normalize_header(
            match[1]
        ) not in MAP_FIELD_BY_HEADER:
            plate, text = plate or f"Plate {match[1]}", text.replace(match[0], " ")
        dyes = _DYES.findall(text)
        parts = re.split(r"(?i)[/|;,&+]|\band\b", _TITLE_STOP_WORDS.sub(" ", _DYES.sub(" ", text)))
        words = [key for key in map(normalize_header, parts) if key]
        if not fields and all(word in MAP_FIELD_BY_HEADER for word in words):
            fields = tuple(MAP_FIELD_BY_HEADER[word] for word in words) or (
                ("target",) if dyes else ()
            )
            dye = dyes[0] if dyes else ""
    return GridTitle(fields, plate, dye)
