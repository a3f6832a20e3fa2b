"""The options that resolve an ambiguous file: `--worksheet`, `--columns` and `--use-file`."""

import re
from collections.abc import Iterable, Mapping, Sequence

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.serialization import Record
from parsers.core.source import get_base_name

# `ignore` names a column that is not read. `class` applies to count tables only.
COLUMN_ROLES = ("sample", "target", "cq", "well", "plate", "class", "ignore")
_ROLE_SYNONYMS = {"gene": "target", "probe": "target", "ct": "cq"}
# A header may contain commas, so only a comma before `word=` separates two entries.
_ENTRY_SEPARATOR = re.compile(r",(?=\s*\w+\s*=)")

type Names = str | tuple[str, ...]
type Columns = dict[str, tuple[str, ...]]
type ColumnsArgument = str | Mapping[str, str | Sequence[str]]


class ReaderOptions(Record, kw_only=True, frozen=True):
    """How to read a table whose content allows more than one reading."""

    worksheets: tuple[str, ...] = ()  # each NAME (any workbook) or FILE:NAME (that file only)
    columns: Columns = {}  # headers by role; every key is in COLUMN_ROLES
    chosen_files: tuple[str, ...] = ()  # where files of one run differ; a later name prevails

    def get_headers(self, role: str) -> tuple[str, ...]:
        """Return the headers assigned to `role`, in the order given."""
        return self.columns.get(role, ())

    def get_worksheets(self, file: str) -> tuple[list[str], list[str]]:
        """Return the worksheet names given for `file` alone, and those given for any workbook."""
        specific, general = (
            [entry.rpartition(":")[2] for entry in self.worksheets if _get_file_key(entry) == key]
            for key in (get_base_name(file).casefold(), "")
        )
        return specific, general

    def override(self, other: ReaderOptions) -> ReaderOptions:
        """Return these options with `other`'s columns, and its worksheets for the same files."""
        replaced = set(map(_get_file_key, other.worksheets))
        retained_worksheets = tuple(
            entry for entry in self.worksheets if _get_file_key(entry) not in replaced
        )
        return ReaderOptions(
            worksheets=retained_worksheets + other.worksheets,
            columns=other.columns or self.columns,
            chosen_files=self.chosen_files + other.chosen_files,
        )


NO_OPTIONS = ReaderOptions()


def parse_reader_options(
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
) -> ReaderOptions:
    """Validate the values of the options, or their TOML and Python forms."""
    worksheets = _to_names(worksheet or (), "worksheet")
    return ReaderOptions(
        worksheets=worksheets,
        columns=_parse_columns(columns or {}),
        chosen_files=_to_names(use_file or (), "use_file"),
    )


def format_columns(columns: Mapping[str, str | Sequence[str]]) -> str:
    """Return a `--columns` option for an error message, quoted for cmd, PowerShell and sh."""
    entries = (
        f"{role}={header}"
        for role, headers in columns.items()
        for header in _to_names(headers, role)
    )
    return f'--columns "{",".join(entries)}"'


def _get_file_key(entry: str) -> str:
    """Return the FILE of `FILE:NAME`, or "". Excel forbids a colon in a worksheet name."""
    return get_base_name(entry.rpartition(":")[0]).casefold()


def _to_names(value: object, parameter: str) -> tuple[str, ...]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        raise TypeError(f"{parameter} must be a str or a list of str, not {value!r}")
    return tuple(dict.fromkeys(name for item in items if (name := str(item).strip())))


def _parse_columns(argument: ColumnsArgument) -> Columns:
    entries: Iterable[tuple[str, object]]
    if isinstance(argument, str):
        entries = (entry.partition("=")[::2] for entry in _ENTRY_SEPARATOR.split(argument))
    elif isinstance(argument, Mapping):
        entries = argument.items()
    else:
        raise TypeError(f"columns must be a str or a dict, not {type(argument).__name__}")
    columns: Columns = {}
    role_by_header: dict[str, str] = {}
    for key, value in entries:
        role = str(key).strip().casefold()
        role = _ROLE_SYNONYMS.get(role, role)
        if role not in COLUMN_ROLES or not (headers := _to_names(value, f"columns[{key!r}]")):
            raise InputError(
                f"the `columns` entry {quote_cell(str(key))} is not of the form ROLE=HEADER",
                "Write, for example, sample=Group,target=Gene,cq=Ct.Mean. "
                f"The roles are: {', '.join(COLUMN_ROLES)}",
            )
        for header in headers:
            if (other := role_by_header.setdefault(header.casefold(), role)) != role:
                raise InputError(
                    f"`columns` assigns the header {quote_cell(header)} to both {other} and {role}",
                    "Give each header one role",
                )
        columns[role] = tuple(dict.fromkeys((*columns.get(role, ()), *headers)))
    return columns
