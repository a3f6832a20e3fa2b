"""Tables with several Cq values in a row, reshaped to one Cq a row.

The columns are targets (beside a sample column), replicates (beside sample and target columns) or,
only by `--columns`, samples (beside a target column).

Without `--columns`, a column for each target is read as Cq only if the values have decimals, none
is over 50 and their median is at least 15, and if something rules out an expression matrix: a
header or title that says Ct or Cq, a cell such as `Undetermined`, or a common reference gene below
the median gene.
"""

import re
from collections.abc import Container, Mapping, Sequence
from itertools import chain
from statistics import median

from parsers.core.errors import InputError
from parsers.core.limits import MAX_CELLS, MAX_ROWS, check_limit
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.reader_options import Columns
from parsers.qpcr.column_options import (
    ALL_VALUE_COLUMNS,
    is_wide_request,
    list_missing_headers,
    resolve_columns,
)
from parsers.qpcr.dialects import PLAIN_DIALECT
from parsers.qpcr.headers import (
    CQ_KEYS,
    ROW_NUMBER_HEADERS,
    WELL_KEYS,
    is_mean_header,
    is_replicate_header,
    is_statistic_header,
)
from parsers.qpcr.keywords import is_units_row
from parsers.qpcr.layout.lab_tables import (
    REFERENCE_GENE,
    LabTable,
    find_lab_table,
    format_headers,
    is_cq_range,
    make_columns_error,
    make_lab_table,
)
from parsers.qpcr.layout.well_table import Layout
from parsers.tabular.cells import CellRows, is_blank

MAX_WIDE_COLUMNS = 4096  # an OpenArray has 3,072 reactions
COLUMN_HEADER = "Header"  # the added column, where the headers name no sample or target
_MIN_COLUMN_MEDIAN = 5  # a column with a lower median holds efficiencies or ratios
_SUMMARY_ROW = re.compile(
    r"(?i)mean|average|median|total|sum|st(?:d|andard)?[ ._]?dev(?:iation)?\.?"
)
_CQ_WORD = re.compile(r"(?i)(?<![^\W_])(?<![∆△])(?<!delta )c[tq](?![^\W\d_])")
_NO_AMPLIFICATION = re.compile(r"(?i)undetermined|no c[tq]")
# What a header has beside the target's name: `GAPDH Ct`, `Cq (IL6)`, `GAPDH rep 2`, `IL6 mean`.
_QUALIFIER = re.compile(
    r"(?i)(?<![^\s_.(])(?:c[tq](?:[ _.]values?)?(?:[ _.]?\d$)?|rep(?:licate)?[ _.]?\d|mean|average"
    r"|avg)(?![^\s_.()])"
)
_ROW_INDEX = re.compile(r"\d+(?:[.,]0+)?")
_NUMBER_SUFFIX = re.compile(r"(.+?)(?:[ _.#-](\d))?")


def unpivot_wide_table(rows: CellRows, columns: Columns, file: str) -> Layout | None:
    """Return the long form of a wide table that `columns` names, or that must hold Cq values."""
    head = find_lab_table(rows, columns)
    is_requested = is_wide_request(columns)
    if "cq" in columns and not is_requested:
        return None
    if not (
        _select_cq_columns(head, columns) if is_requested else _is_cq_table(head, rows, columns)
    ):
        return None
    lines = [line for line in range(head.start + 1, len(rows)) if not is_blank(rows[line])]
    lines = [line for line in lines if rows[line] != rows[head.start]]
    name_indices = chain.from_iterable(
        indices
        for role, indices in _find_name_columns(head, columns).items()
        if role in ("sample", "target", "well")
    )
    if lines and is_units_row(rows[lines[0]], name_indices, _select_cq_columns(head, columns)):
        del lines[0]
    width = max(len(rows[line]) for line in (head.start, *lines))
    check_limit(width, MAX_WIDE_COLUMNS, "columns of Cq", "Split it", file)
    check_limit(len(lines) * width, MAX_ROWS, "cells of Cq", "Split it", file)
    table = make_lab_table(head.start, rows[head.start], [rows[line] for line in lines])
    if missing := [header for _, header in list_missing_headers(table.labels, columns)]:
        problem = (
            f"has no column {format_truncated_list(map(quote_cell, missing))}, which "
            f"--columns names"
        )
        raise make_columns_error(table, problem, "Correct --columns", file)
    if not (is_requested or _is_cq_table(table, rows, columns)):
        return None
    return _build_long_layout(table, rows[: table.start], lines, columns, file)


def _find_name_columns(table: LabTable, columns: Columns) -> dict[str, tuple[int, ...]]:
    indices_by_role = resolve_columns(table.labels, columns)
    named_indices = {index for indices in indices_by_role.values() for index in indices}
    for role in ("sample", "target", "well"):
        index = table.find_column(PLAIN_DIALECT.header_keys[role])
        if role not in indices_by_role and index is not None and index not in named_indices:
            indices_by_role[role] = (index,)
    return indices_by_role


def _select_cq_columns(table: LabTable, columns: Columns) -> list[int]:
    explicit_columns = resolve_columns(table.labels, columns)
    if "cq" in columns and ALL_VALUE_COLUMNS not in columns["cq"]:
        return list(explicit_columns.get("cq", ()))
    assigned_indices = {index for indices in explicit_columns.values() for index in indices}
    indices = [index for index in table.value_indices if index not in assigned_indices]
    selected = table.select_measured(indices) or [
        index for index in table.select_means(indices) if index in table.cq_indices
    ]
    # A table of counts or of log2 expression in the same inbox is left to its own reader.
    return [] if set(selected).isdisjoint(table.cq_indices) else selected


def _is_cq_table(table: LabTable, rows: CellRows, columns: Columns) -> bool:
    """Whether the values are in the range of Cq, and something rules out an expression matrix."""
    names = _find_name_columns(table, columns)
    if not ("sample" in names or "well" in names) or not CQ_KEYS.isdisjoint(table.keys):
        return False
    indices = _select_cq_columns(table, columns)
    if len(indices) < 2 or not is_cq_range(table.get_numbers(indices)):
        return False
    labels = [table.labels[index] for index in indices]
    titles = [cell for row in rows[: table.start] for cell in row]
    mentions_cq = any(map(_CQ_WORD.search, (*titles, *labels))) or any(
        _NO_AMPLIFICATION.fullmatch(cell) for index in indices for cell in table.columns[index]
    )
    if "target" in names:
        mentions_cq = mentions_cq or any(map(_CQ_WORD.search, table.labels))
        return mentions_cq and all(map(is_replicate_header, labels))
    if len({bool(_CQ_WORD.search(label)) for label in labels}) > 1:
        return False
    if any(median(table.get_numbers([i]) or [40]) < _MIN_COLUMN_MEDIAN for i in indices):
        return False
    if any(map(is_replicate_header, labels)) or not all(_parse_names(labels)):
        return False
    return mentions_cq or _has_early_reference_gene(table, indices)


def _has_early_reference_gene(table: LabTable, indices: Sequence[int]) -> bool:
    """Return whether the reference genes have low values, as Cq does and expression does not."""
    levels = {i: median(numbers) for i in indices if (numbers := table.get_numbers([i]))}
    references = [level for i, level in levels.items() if REFERENCE_GENE.search(table.labels[i])]
    other_columns = [
        level for i, level in levels.items() if not REFERENCE_GENE.search(table.labels[i])
    ]
    return bool(references and other_columns) and max(references) < median(other_columns)


def _parse_names(labels: Sequence[str]) -> list[str]:
    """Return the name in each header. `A_1, A_2` and R's `A, A.1` are replicates of A."""
    names = [_QUALIFIER.sub("", label).strip(" _.:-") for label in labels]
    names = [name[1:-1] if re.fullmatch(r"\([^()]*\)", name) else name for name in names]
    names = [re.sub(r"\s*\(\s*\)", "", name) for name in names]
    suffixes: dict[str, list[str]] = {}
    stems = []
    for name in names:
        match = _NUMBER_SUFFIX.fullmatch(name)
        stems.append(match[1] if match else name)
        suffixes.setdefault(stems[-1], []).append((match and match[2]) or "0")
    is_numbered = len(suffixes) > 1 and all(
        len(digits) > 1 and "0123456789".find("".join(digits)) in (0, 1)
        for digits in suffixes.values()
    )
    return stems if is_numbered else names


def _build_long_layout(
    table: LabTable, title: CellRows, lines: list[int], columns: Columns, file: str
) -> Layout:
    indices = _select_cq_columns(table, columns)
    explicit_columns = _find_name_columns(table, columns)
    labels = [table.labels[index] for index in indices]
    # In `target=A,target=B,cq=Ct A,cq=Ct B`, each Cq column has its own column of targets.
    paired = (
        explicit_columns.pop("target")
        if len(explicit_columns.get("target", ())) == len(indices) > 1
        else ()
    )
    role, names = ("target", labels) if paired else _interpret_headers(labels, explicit_columns)
    _check_names(table, indices, names if role else labels, explicit_columns, file)
    has_replicates = len(set(names)) < len(names) or role == COLUMN_HEADER
    label_columns = _list_kept_columns(
        table, {*indices, *paired}, explicit_columns, has_replicates=has_replicates
    )
    check_limit(
        len(lines) * len(indices) * len(label_columns), MAX_CELLS, "cells", "Split it", file
    )
    header = [*(table.labels[index] for index in label_columns), "Cq", role.title()]
    long_rows, source_lines = [*title, header], list(range(table.start + 1))
    for line, row in zip(lines, table.rows, strict=True):
        cells = row + [""] * (len(table.labels) - len(row))
        shared = [cells[index] for index in label_columns]
        row_names = [cells[index] for index in paired] or names
        # An empty cell may be a reaction that was not run, so it makes no undetected well.
        value_rows = [
            [*shared, cells[index], name]
            for index, name in zip(indices, row_names, strict=True)
            if cells[index].strip()
        ] or [shared]
        long_rows += value_rows
        source_lines += [line] * len(value_rows)
    assigned = {
        name: tuple(f"#{label_columns.index(index) + 1}" for index in role_indices)
        for name, role_indices in resolve_columns(table.labels, columns).items()
        if set(role_indices) <= set(label_columns)
    }
    assigned["ignore"] = tuple(h for h in columns.get("ignore", ()) if not h.startswith("#"))
    assigned["cq"] = (f"#{len(header) - 1}",)
    if role in ("sample", "target"):
        assigned[role] = (f"#{len(header)}",)
    named = {index for role_indices in explicit_columns.values() for index in role_indices}
    other_columns = [table.labels[i] for i in label_columns if i not in named and table.labels[i]]
    meaning = "specimen" if role == COLUMN_HEADER else role or "replicate"
    warning = (
        f"these columns were read as Cq values, one for each {meaning}: "
        f"{format_truncated_list(labels, 12)}"
    )
    return Layout(
        rows=long_rows,
        columns=assigned,
        source_lines=source_lines,
        is_wide=True,
        is_mean=all(map(is_mean_header, labels)),
        warnings=(
            warning
            + (
                f". These were not: {format_truncated_list(other_columns, 12)}"
                if other_columns
                else ""
            ),
        ),
    )


def _interpret_headers(
    labels: list[str], explicit_columns: Container[str]
) -> tuple[str, list[str]]:
    """Return the role that the Cq columns' headers have (none for replicates), and their values."""
    if "target" not in explicit_columns:
        return "target", _parse_names(labels)
    if all(map(is_replicate_header, labels)):
        return "", [""] * len(labels)
    return COLUMN_HEADER if "sample" in explicit_columns else "sample", _parse_names(labels)


def _check_names(
    table: LabTable,
    indices: Sequence[int],
    names: Sequence[str],
    explicit_columns: Mapping[str, tuple[int, ...]],
    file: str,
) -> None:
    """Raise unless every Cq column and every row is named once."""
    name_indices = [
        index for role in ("sample", "target") for index in explicit_columns.get(role, ())
    ]
    cells = (cell for index in name_indices for cell in table.columns[index])
    if not all(names):
        problem = f"column {indices[names.index('')] + 1} has Cq values, but its header has no name"
        fix = "Write the target at the head of every column of Cq values"
    elif not (name_indices or "well" in explicit_columns):
        problem = "has no column that names the rows' samples"
        fix = f"Its headers are {format_headers(table.labels)}. Add a column headed Sample"
    elif any(table.keys[i] and table.keys.count(table.keys[i]) > 1 for i in name_indices):
        problem = "has several wide tables side by side"
        fix = "Join them under one column of names, or put each on a worksheet of its own"
    elif summary := next(filter(_SUMMARY_ROW.fullmatch, cells), None):
        problem = f"has a row named {quote_cell(summary)}, which may be calculated from the others"
        fix = "Delete the calculated rows, or rename it if it was measured"
    else:
        return
    raise InputError(problem, fix, file=file)


def _list_kept_columns(
    table: LabTable,
    value_indices: Container[int],
    explicit_columns: Mapping[str, tuple[int, ...]],
    *,
    has_replicates: bool,
) -> list[int]:
    """Return the columns that are repeated on each of a row's Cq values."""
    names = {
        index for role in ("sample", "target", "plate") for index in explicit_columns.get(role, ())
    }
    label_columns = []
    for index, label in enumerate(table.labels):
        is_well = table.keys[index] in WELL_KEYS or index in explicit_columns.get("well", ())
        is_dropped = (
            index in value_indices
            or index in explicit_columns.get("ignore", ())
            or (is_well and has_replicates)  # one well cannot hold two replicates
            or (index in table.value_indices and is_statistic_header(label))
            or (
                label in ROW_NUMBER_HEADERS and all(map(_ROW_INDEX.fullmatch, table.columns[index]))
            )
        )
        if index in names or not is_dropped:
            label_columns.append(index)
    return label_columns
