"""Loading of TOML and JSON files as typed records, with errors that name the key."""

import math
import tomllib
from contextlib import suppress
from typing import Any

import msgspec

from parsers.core.errors import InputError
from parsers.core.limits import MAX_JSON_BYTES, MAX_TOML_BYTES, check_limit
from parsers.core.patterns import compile_lazily
from parsers.core.source import Source
lazy from parsers.core.validation_errors import normalize_choice_case, translate_validation_error

_WRONG_FILE_FIX = "Check that this is the right file"
# tomllib's memory grows with the square of a key's parts: 30 kB of `a.a.a` takes 900 MB.
_OVERLONG_KEY = compile_lazily(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){50}"""
)


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base class of all user-written and stored records. An unknown key is an error."""


def load_toml[T](source: Source, record_type: type[T], *, newest_version: int) -> T:
    """Parse `source` as TOML and validate it as `record_type`."""
    return to_record(parse_toml(source), record_type, source.name, newest_version=newest_version)


def parse_toml(source: Source) -> dict[str, Any]:
    check_limit(len(source.data), MAX_TOML_BYTES, "bytes of TOML", _WRONG_FILE_FIX, source.name)
    if _OVERLONG_KEY.search(source.text):
        raise InputError("has a key of more than 50 parts", _WRONG_FILE_FIX, file=source.name)
    try:
        return tomllib.loads(source.text, parse_float=_parse_finite_float)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"is not valid TOML: {error}",
            "Put text in straight quotes, a Windows path in single ones ('C:\\data'), "
            "and write decimals with a point",
            file=source.name,
        ) from error


def load_json[T](source: Source, record_type: type[T], *, newest_version: int) -> T:
    """Parse `source` as JSON and validate it as `record_type`."""
    check_limit(len(source.data), MAX_JSON_BYTES, "bytes of JSON", _WRONG_FILE_FIX, source.name)
    try:
        table = msgspec.json.decode(source.text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"is not a JSON object: {error}", "Use the file as assayproc wrote it", file=source.name
        ) from error
    return to_record(table, record_type, source.name, newest_version=newest_version)


def to_record[T](
    table: dict[str, Any], record_type: type[T], file: str, *, newest_version: int
) -> T:
    """Validate `table` as `record_type`, rejecting a version above `newest_version`."""
    version = table.get("version", newest_version)
    if isinstance(version, int):
        check_format_version(version, newest_version, file)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(table, record_type)
    table = normalize_choice_case(table, record_type)
    try:
        return msgspec.convert(table, record_type)
    except msgspec.ValidationError as error:
        raise translate_validation_error(str(error), table, record_type, file) from error


def check_format_version(version: int, newest_version: int, file: str) -> None:
    if version > newest_version:
        problem = f"has format version {version}, and this assayproc reads up to {newest_version}"
        raise InputError(problem, "Upgrade assayproc", file=file)


def remove_empty_values(item: Any) -> Any:
    """Recursively remove dictionary entries that are empty or None (which TOML lacks)."""
    if isinstance(item, dict):
        parts = {key: remove_empty_values(value) for key, value in item.items()}
        return {key: value for key, value in parts.items() if value not in (None, "", [], {})}
    return list(map(remove_empty_values, item)) if isinstance(item, list | tuple) else item


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that a setting can have")
    return number
