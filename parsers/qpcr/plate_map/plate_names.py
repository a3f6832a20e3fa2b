"""Matching of the plate names in a plate map to a plate of an export."""

import re

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Plate
from parsers.core.names import tokenize_name
from parsers.core.source import get_base_name
from parsers.qpcr.metadata import derive_plate_name
from parsers.qpcr.plate_map.model import MapEntry, PlateMap
from parsers.tabular.cells import normalize_header

# A plate's number or letter in a tokenized name: `plate 2`, `plate b`, `p 2`, or `2` alone.
_PLATE_ID = re.compile(r"\b(?:plate(?!s\b) ?(?:(?:no|nr|p) )?|pl? (?=\d)|^(?=\d+$))(\d+|[a-z])\b")


def select_plate_entries(plate: Plate, plate_map: PlateMap) -> list[MapEntry]:
    """Return the entries that name no plate, then those that name `plate` or one of its files."""
    names = list(dict.fromkeys(entry.plate for entry in plate_map.entries if entry.plate))
    file_names = (get_base_name(file.name) for file in plate.all_files)
    stems = _list_plate_stems(plate)
    plate_names = (*stems, *file_names)
    matches = [
        name for name in names if _normalize_plate_name(name) == _normalize_plate_name(plate.name)
    ]
    matches = matches or [
        name for name in names if normalize_header(name) in map(normalize_header, plate_names)
    ]
    matches = matches or [name for name in names if _is_in_plate_name(name, plate.name)]
    matches = matches or [
        name for name in names if any(_is_in_plate_name(name, stem) for stem in stems[2:])
    ]
    shared = [entry for entry in plate_map.entries if not entry.plate]
    if len(set(map(_normalize_plate_name, matches))) > 1 or (names and not matches):
        raise InputError(
            f"has {'more than one layout' if matches else 'no layout'} for plate {plate.name}: "
            f"its plates are {format_truncated_list(matches or names)}",
            "Name each plate as its export file is named",
            file=plate_map.file,
        )
    return shared + [entry for entry in plate_map.entries if entry.plate in matches]


def is_titled_for_other_plate(plate_map: PlateMap, plate: Plate) -> bool:
    """Return whether the map's title and the plate's names have different plate numbers."""
    title_ids = _find_plate_ids(plate_map.title_plate)
    export_ids = set().union(*map(_find_plate_ids, _list_plate_stems(plate)))
    return bool(title_ids and export_ids) and export_ids.isdisjoint(title_ids)


def _list_plate_stems(plate: Plate) -> tuple[str, ...]:
    return (plate.name, *(derive_plate_name(file.name) for file in plate.all_files))


def _find_plate_ids(name: str) -> set[str]:
    return set(_PLATE_ID.findall(" ".join(tokenize_name(name))))


def _normalize_plate_name(name: str) -> str:
    """Normalize `name` so that `Plate 02` equals `2`, but `1-12` differs from `11-2`."""
    return " ".join(tokenize_name(name)).removeprefix("plate ")


def _is_in_plate_name(name: str, plate: str) -> bool:
    """Return whether `name` occurs in `plate`, as `Plate 2` does in `2026-03-02_plate2`.

    A bare number or letter must follow the word `plate`.
    """
    words = tokenize_name(name)
    if len(words) == 1 and (words[0].isdigit() or len(words[0]) == 1):
        words = ["plate", *words]
    return f" {' '.join(words)} " in f" {' '.join(tokenize_name(plate))} "
