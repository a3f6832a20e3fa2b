"""Parsing of the terms in exports and plate maps: headers, roles, booleans and "no Cq"."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from parsers.core.model import Well, WellRole
from parsers.core.patterns import compile_lazily
from parsers.tabular.cells import normalize_header
from parsers.tabular.numbers import parse_number

# A save in a code page without т and Δ leaves `?` or `_` for them, and one in a Russian, Chinese
# or Japanese code page leaves other wrong letters. ΔCt must never pass for Ct.
_GARBLED_CHARACTER = r"(?:[?_]|[^\0-\x7f\s])"
_GARBLED_CT = compile_lazily(rf"(?<![a-z])c(?:т|{_GARBLED_CHARACTER}+(?![a-z]))")
_GARBLED_DELTA = compile_lazily(
    rf"[∆△]|î”|(?<![a-z0-9]){_GARBLED_CHARACTER}(?={_GARBLED_CHARACTER}*c)"
)
CQ_LIKE_HEADER = compile_lazily(r"(?i)(?<![a-z])(?:d{0,2}c[tтqp]|crt|rq)(?![a-z0-9])|^C$")


@lru_cache(maxsize=4096)
def to_header_key(cell: str) -> str:
    """Normalize a qPCR header, repairing StepOne's Cyrillic `Cт` and a garbled Δ."""
    return normalize_header(
        _GARBLED_DELTA.sub("δ", _GARBLED_CT.sub("ct", cell.strip()[:200].casefold()))
    )


@lru_cache(maxsize=256)
def split_header_keys(headers: str) -> tuple[str, ...]:
    """Return the normalized keys of `headers`, written as `Sample Name|Sample`."""
    return tuple(map(to_header_key, headers.split("|"))) if headers else ()


def has_header_set(header_keys: frozenset[str], header_sets: Iterable[str]) -> bool:
    """Return whether `header_keys` has all headers of one of `header_sets`, as in `Well|Fluor`."""
    return any(header_keys.issuperset(split_header_keys(headers)) for headers in header_sets)


_ROLE_WORDS: dict[WellRole, str] = {
    "unknown": "unknown|unkn|unk|sample|patient|target|test|calibrator|reference|endo"
    "|endogenous control|reference gene|housekeeping|housekeeper|goi",
    "ntc": "ntc|no template control|non template control|no template|water",
    "nrt": "nrt|no rt|no rt control|minus rt|rt minus|no reverse transcriptase"
    "|no reverse transcription|no reverse transcription control|non reverse transcription control",
    "standard": "standard|std|stnd|opt",  # RDML's optical calibrator has template, and amplifies
    "positive": "positive|pos|positive control|pos ctrl|pos control",
    "negative": "negative|neg|negative control|neg ctrl|neg control|nac|ntp|npc|blocked ipc"
    "|blank|buffer",
    "ipc": "ipc|internal positive control",
}
_ROLE_BY_KEY = {
    key: role for role, words in _ROLE_WORDS.items() for key in split_header_keys(words)
}
AMBIGUOUS_ROLE_KEYS = split_header_keys("Type|Types|Sample Type")

_NTC_NAME = compile_lazily(
    r"(?<![a-z0-9])(?:ntc\d*|non?[ _-]?template)(?![a-z0-9])"
    r"|^(?:(?:nuclease|[rd]nase)[ _-]?free[ _-]?|depc[ _-]?|d{1,2})?(?:water|h2o)(?:[ _-]?\d\d?)?$"
)
# Knock-down experiments call their non-targeting control NTC too, and that is a sample.
_KNOCK_DOWN = compile_lazily(r"(?<![a-z])(?:(?:si|sh|sg)(?:rna)?|grna|aso)(?![a-z])")
_NRT_NAME = compile_lazily(
    r"(?<![a-z0-9])(?:nrt\d*|(?:no|minus)[ _-]?rt|-rt|rt-(?![ ]))(?![a-z0-9])"
)


@lru_cache(maxsize=1024)
def parse_role(cell: str) -> WellRole | None:
    """Return the role in a Task, Content or Type cell, ignoring CFX's suffix in `Std-01`."""
    return _ROLE_BY_KEY.get(normalize_header(cell).rstrip("0123456789"))


def is_role_column(key: str, cells: Iterable[str]) -> bool:
    """Return whether the column holds well roles.

    In a user's table, `Type` may instead classify patients as positive and negative.
    """
    if key not in AMBIGUOUS_ROLE_KEYS:
        return True
    return any(parse_role(cell) in ("unknown", "ntc", "standard") for cell in set(cells))


@lru_cache(maxsize=4096)
def infer_role_from_name(sample: str) -> WellRole:
    """Infer an NTC or no-RT role from `sample`, as operators often leave the task Unknown."""
    name = sample.casefold()
    if _NTC_NAME.search(name) and not _KNOCK_DOWN.search(name):
        return "ntc"
    return "nrt" if _NRT_NAME.search(name) else "unknown"


@lru_cache(maxsize=4096)
def resolve_well_role(task: str, sample: str) -> WellRole:
    """Return the role in `task`, which may be free text, or else infer it from `sample`."""
    role = parse_role(task) or infer_role_from_name(task)
    return infer_role_from_name(sample) if role == "unknown" else role


GUID = compile_lazily(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def has_placeholder_names(well: Well) -> bool:
    """Return whether sample and target are GUIDs, as for a LightCycler 96's unnamed well."""
    return bool(GUID.fullmatch(well.sample) and GUID.fullmatch(well.target.rpartition("@")[2]))


def match_known_name(name: str, known: Collection[str]) -> str | None:
    """Return the only name in `known` equal to `name`, ignoring case and a final `.0`."""
    if name in known:
        return name
    key = _normalize_name(name)
    matches = {other for other in known if _normalize_name(other) == key}
    return matches.pop() if len(matches) == 1 else None


def _normalize_name(name: str) -> str:
    return name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name.casefold()


# Excel writes a boolean cell in its own language.
_TRUE_WORDS = split_header_keys(
    "true|yes|y|x|checked|omit|omitted|exclude|excluded|outlier|wahr|vrai|verdadero"
    "|verdadeiro|vero|waar|sant|sand|tosi|prawda"
)
_FALSE_WORDS = split_header_keys(
    "|false|no|n|unchecked|falsch|faux|falso|onwaar|falskt|falsk|usann|epätosi|fałsz"
)
_BOOLEAN_BY_WORD = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)


def parse_boolean(cell: str) -> bool | None:
    """Return the state of a checkbox cell, or None if `cell` is not a boolean."""
    number = parse_cq_number(cell)
    return (
        _BOOLEAN_BY_WORD.get(normalize_header(cell))
        if number is None
        else {0.0: False, 1.0: True}.get(number)
    )


# The last line is NaN in the languages of Windows, as CFX writes it.
_NO_CQ_WORDS = frozenset(
    split_header_keys(
        "undetermined|undeterm|undet|und|ud|undetected|undetectable|not detected|not detectable"
        "|not determined|nd|no cq|no ct|no cp|no amp|no amplification|not amplified"
        "|no signal|neg|negative|none"
        "|nan|n. def.|non numérique|neun|non un numero reale|非数字|nan 非数値|null|n/a|inf"
    )
)
NO_CQ_MARKERS = (999, -1, -999)  # these are not kept in `Well.stored_cq`
NO_CQ_NUMBERS = (0, 99, 100)
_UNIT_PUNCTUATION = " -–—()[]"
_NAME_UNITS = frozenset(("", "unit", "units", "text"))
_CQ_UNITS = frozenset(("", "ct", "cq", "cp", "cycle", "cycles", "cycle number"))
_SIMPLE_CQ = compile_lazily(r"[0-9]{1,2}\.[0-9]+")


def parse_cq_number(cell: str) -> float | None:
    """Return the number in a Cq cell, or None. A comma is always a decimal separator."""
    return float(cell) if _SIMPLE_CQ.fullmatch(cell) else parse_number(cell.replace(",", "."))


# A hydrolysis probe gives no melt peak, so its Tm is noise. Some exports name no dye.
# Reporters outside SYBR's channel. Labs enter an intercalating dye as FAM, or as the filter's name.
_PROBE_REPORTER = compile_lazily(
    r"(?i)\b(?:vic|hex|joe|tet|ned|aby|jun|tamra|rox|cy ?\d|tex|quasar)"
)


def may_be_dye_assay(well: Well) -> bool:
    return not _PROBE_REPORTER.search(well.dye)


def parse_melt_temperatures(cells: Iterable[str]) -> tuple[float, ...]:
    """Return the temperatures in `cells`, without empty cells and placeholders such as 0."""
    return select_melt_temperatures([parse_cq_number(cell.strip()) for cell in cells if cell])


def select_melt_temperatures(numbers: Iterable[float | None]) -> tuple[float, ...]:
    return tuple([number for number in numbers if number and 0 < number <= 100])


def is_fractional(cell: str) -> bool:
    number = parse_cq_number(cell.strip())
    return number is not None and not number.is_integer()


def is_no_cq_marker(cell: str) -> bool:
    return normalize_header(cell) in _NO_CQ_WORDS or not cell.strip("-–—.")


def is_units_row(row: list[str], name_indices: Iterable[int], cq_indices: Iterable[int]) -> bool:
    """Whether `row` has only units or dashes at `name_indices` and `cq_indices`: `-,-,cycles`.

    `CT` is a unit only at `cq_indices`, since it is also a usual name for a control sample.
    """
    return all(
        row[index].strip(_UNIT_PUNCTUATION).casefold() in units
        for indices, units in ((name_indices, _NAME_UNITS), (cq_indices, _CQ_UNITS))
        for index in indices
        if index < len(row)
    )
