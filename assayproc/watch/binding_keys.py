"""The index keys through which a companion file (sample sheet or plate map) refers to a run.

A run's inputs and a companion each produce keys of the form `type|scope|value`. The scope is a
directory relative to the inbox, or `@hash/directory` inside an archive of measurements.

    stem       the export's name without its extension, for `<stem>_samples.csv`
    file, run, cartridge, lane    what a row can name; valid in the scope and below it
    batch      the directory or archive itself
    day        the plates of one directory and date, for `tie_plates`
    sample     a companion's sample name; runs have these in watch_names
    mention    a row's reference without its scope, to find candidates
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from assayproc.signatures.clinical import is_control
from assayproc.watch.state import EXTENSION_PATTERN, Content, Item, ItemKind, normalize_name
from assayproc.workspace.revisions import compute_fingerprint
from parsers.core.source import get_base_name
from parsers.qpcr.keywords import infer_role_from_name
from parsers.sample_sheet.reader import INSTRUMENT_NAME, normalize_sample_name

type Row = Mapping[str, str]

REFERENCE_TYPES = ("file", "run", "cartridge", "lane")
_SUFFIXES: dict[ItemKind, tuple[str, ...]] = {
    "sheet": ("samples?", "sample[ _-]?(?:sheet|list)", "sheet"),
    "map": ("map", "plate[ _-]?map", "layout", "plate[ _-]?layout"),
}
_SUFFIX_PATTERNS = [
    (kind, re.compile(rf"(?:(.+?)[ _.-]+)?{suffix}"))
    for kind, suffixes in _SUFFIXES.items()
    for suffix in suffixes
]
_TRAILING_EXTENSIONS = re.compile(
    r"(?<=.)(\.(csv|tsv|txt|xls[xm]?|rdml?|eds|lc96p|xml|rcc|zip|tar|t?gz))+$"
)
_ABSOLUTE_PATH = re.compile(r"/|[a-z]:/")
_MAX_LABEL_LENGTH = 52  # leaves room for a number


def make_key(key_type: str, scope: str, value: str = "") -> str:
    return f"{key_type}|{scope.casefold()}|{value}"


def get_key_type(key: str) -> str:
    return key.partition("|")[0]


def make_sample_key(name_key: str) -> str:
    return f"sample|{name_key}"


def make_mention_key(root_key: str) -> str:
    return f"mention|{root_key}"


def get_run_label(content: Content) -> str:
    """Return a new run's name before numbering: a cartridge's date and ID, or an export's stem."""
    if content.cartridge:
        date, cartridge_id, scanner_id, _ = content.cartridge
        label = f"{date}_{cartridge_id or scanner_id}"
    else:
        label = EXTENSION_PATTERN.sub("", get_base_name(content.name))
    label = re.sub(r"[^\w.+-]+", "_", label).replace("_-_", "_")
    return label[:_MAX_LABEL_LENGTH].strip("_.+-") or "run"


def get_scope(path: str, content: Content) -> str:
    """Return the directory in which a file's names are resolved."""
    if not content.archive:
        return posixpath.dirname(path)
    return posixpath.dirname(f"@{content.archive}/{content.name[len(path) + 1 :]}")


def make_day_key(plate: Item) -> str:
    date = plate.content.date or f"{datetime.fromisoformat(plate.since).astimezone():%Y-%m-%d}"
    return make_key("day", plate.directory, date)


def list_input_keys(item: Item, run_name: str) -> Iterator[tuple[str, str]]:
    """Yield each key of a run's input with its referent. A key with two referents is ambiguous.

    The referent of a lane's own keys is its hash, so that a second file for it is detected.
    """
    content, stem = item.content, _get_stem(get_base_name(item.name))
    file_referent = item.sha256 if content.cartridge else run_name
    references = [("run", _get_stem(name), run_name) for name in (run_name, get_run_label(content))]
    references += [
        ("file", _get_stem(name), run_name)
        for name in content.samples
        # A table's columns can be lanes. If it only repeats them, their names stay unambiguous.
        if INSTRUMENT_NAME.fullmatch(_get_stem(name)) and item.state != "passed over"
    ]
    if not content.cartridge:
        references.append(("run", stem, run_name))
    elif cartridge_id := content.cartridge[1].casefold():
        references.append(("cartridge", cartridge_id, run_name))
        references.append(("lane", f"{cartridge_id}|{content.lane}", file_referent))
    for scope in dict.fromkeys((item.directory, get_scope(item.path, content))):
        if not content.cartridge:
            yield make_key("stem", scope, stem), run_name
        for ancestor, relative_directory in _list_ancestors(scope):
            for name in dict.fromkeys((stem, posixpath.join(relative_directory, stem))):
                yield make_key("file", ancestor, name), file_referent
            for key_type, value, referent in references:
                yield make_key(key_type, ancestor, value), referent
    if item.directory:
        yield make_key("batch", item.directory), run_name
    if content.archive:
        yield make_key("batch", f"@{content.archive}"), run_name
        yield make_key("stem", item.directory, _get_stem(get_base_name(item.path))), run_name
    if item.kind == "plate":
        yield make_day_key(item), run_name


def list_companion_keys(path: str, content: Content, rows: Sequence[Row]) -> dict[str, str]:
    """Return a companion's keys, each with a digest of the rows that it covers.

    Only runs whose keys have a new digest need planning when the file is saved again.
    """
    scope = get_scope(path, content)
    # Controls are in every run, so only patients' rows identify a run, if the file has any.
    has_patients = any(map(_is_patient_row, rows))
    rows_by_key: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        keys = [key for options in list_row_references(row, scope).values() for key in options]
        root_references = list_row_references(row, "").values()
        keys += [make_mention_key(key) for options in root_references for key in options]
        if row.get("sample") and (_is_patient_row(row) or not has_patients):
            keys.append(make_sample_key(normalize_name(row["sample"])))
        for key in dict.fromkeys(keys):
            rows_by_key[key].append(row)
    digests = {key: compute_fingerprint(key_rows) for key, key_rows in rows_by_key.items()}
    return digests | dict.fromkeys(list_whole_file_keys(path, content), compute_fingerprint(rows))


def list_whole_file_keys(path: str, content: Content) -> list[str]:
    """Return the keys of a companion that come from its name and location, not from its rows."""
    scope = get_scope(path, content)
    batch_key = make_key("batch", f"@{content.archive}" if content.archive else scope)
    return [*list_stem_keys(content.name, scope), batch_key]


def list_stem_keys(name: str, scope: str) -> list[str]:
    """Return a key per possible export stem: `x` and `x_plate` for `x_plate_map.csv`."""
    return [make_key("stem", scope, _get_stem(stem)) for _, stem in _match_suffixes(name) if stem]


def get_kind_by_name(name: str) -> ItemKind:
    """Return "sheet" or "map" if `name` ends in a companion's suffix, and otherwise "other"."""
    return next((kind for kind, _ in _match_suffixes(name)), "other")


def list_row_references(row: Row, scope: str) -> dict[str, list[str]]:
    """Return, by column, the alternative keys of the run that a row names."""
    references = {}
    if "file" in row:
        references["file"] = list_file_keys(row["file"], scope)
    if INSTRUMENT_NAME.fullmatch(stem := _get_stem(row.get("sample", ""))):
        references["sample"] = [make_key("file", scope, stem)]
    if "run" in row:
        references["run"] = [make_key("run", scope, _get_stem(row["run"]))]
    if cartridge_id := row.get("cartridge", "").strip().casefold():
        references["cartridge"] = [make_key("cartridge", scope, cartridge_id)]
        if lane := row.get("lane", "").lstrip("0"):
            references["lane"] = [make_key("lane", scope, f"{cartridge_id}|{lane}")]
    return references


def list_file_keys(file_cell: str, scope: str) -> list[str]:
    """Return the keys of a `file` cell, relative to the companion's directory and to the inbox."""
    path = file_cell.replace("\\", "/").casefold().removeprefix("./")
    directory, stem = posixpath.dirname(path), _get_stem(posixpath.basename(path))
    if not directory or _ABSOLUTE_PATH.match(path):
        return [make_key("file", scope, stem)]
    return [make_key("file", start, f"{directory}/{stem}") for start in dict.fromkeys((scope, ""))]


def _match_suffixes(name: str) -> Iterator[tuple[ItemKind, str | None]]:
    """Yield the kind of each suffix that `name` has, with the text before it."""
    stem = _get_stem(get_base_name(name))
    for kind, pattern in _SUFFIX_PATTERNS:
        if match := pattern.fullmatch(stem):
            yield kind, match[1]


def _is_patient_row(row: Row) -> bool:
    return (
        "sample" in row and not is_control(row) and infer_role_from_name(row["sample"]) == "unknown"
    )


def _get_stem(file_name: str) -> str:
    return normalize_sample_name(_TRAILING_EXTENSIONS.sub("", file_name.strip().casefold()))


def _list_ancestors(scope: str) -> Iterable[tuple[str, str]]:
    """Yield `scope` and each directory above it, with the path from there to `scope`."""
    parts = scope.casefold().split("/") if scope else []
    for depth in range(len(parts) + 1):
        yield "/".join(parts[:depth]), "/".join(parts[depth:])
