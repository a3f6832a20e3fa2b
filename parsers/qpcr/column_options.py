"""`--columns` for qPCR tables and plate maps: headers by role, as column indices."""

from collections.abc import Sequence

from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import Columns
from parsers.qpcr.dialects import WellField
from parsers.qpcr.keywords import to_header_key
from parsers.tabular.cells import clean_text

ALL_VALUE_COLUMNS = "*"  # as in `cq=*`
FIELD_ROLES: tuple[WellField, ...] = ("sample", "target", "cq", "well", "plate")
_COLUMN_NUMBER = compile_lazily(r"#([1-9]\d{0,5})")
# A shell would interpret these inside double quotes, or `--columns` would split at them.
_UNQUOTABLE = compile_lazily(r"""["“”$`%!\\=\r\n\ufffd]""")


def find_columns(labels: Sequence[str], header: str) -> list[int]:
    """Return the indices of the columns that `header` names. `#3` is the third column."""
    text = clean_text(header).casefold()
    if exact := [i for i, label in enumerate(labels) if clean_text(label).casefold() == text]:
        return exact
    if number := _COLUMN_NUMBER.fullmatch(header):
        return [int(number[1]) - 1] if int(number[1]) <= len(labels) else []
    key = to_header_key(header)
    return [index for index, label in enumerate(labels) if key and to_header_key(label) == key]


def resolve_columns(labels: Sequence[str], columns: Columns) -> dict[str, tuple[int, ...]]:
    """Return the column indices for each role that has at least one of its headers in `labels`."""
    indices_by_role = {
        role: tuple(index for header in headers for index in find_columns(labels, header))
        for role, headers in columns.items()
    }
    return {role: indices for role, indices in indices_by_role.items() if indices}


def list_missing_headers(labels: Sequence[str], columns: Columns) -> list[tuple[WellField, str]]:
    """Return each (role, header) that `labels` lacks. `ignore` may be meant for other files."""
    return [
        (role, header)
        for role in FIELD_ROLES
        for header in columns.get(role, ())
        if header != ALL_VALUE_COLUMNS and not find_columns(labels, header)
    ]


def format_reference(labels: Sequence[str], index: int) -> str:
    """Return how `--columns` names a column: its header if that is usable, else `#N`."""
    header = clean_text(labels[index])
    is_usable = header and not _UNQUOTABLE.search(header) and labels.count(labels[index]) == 1
    return header if is_usable else f"#{index + 1}"


def is_wide_request(columns: Columns) -> bool:
    """Whether `columns` names more than one Cq column."""
    headers = columns.get("cq", ())
    return len(headers) > 1 or ALL_VALUE_COLUMNS in headers
