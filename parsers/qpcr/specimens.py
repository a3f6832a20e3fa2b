"""Wells that share a sample name but are not technical replicates: mouse `1` of each treatment.

Whether a column that differs among the wells of one sample and target splits that sample:

- Technical (position, curve statistic, flag, `Tech rep`, a number unique to each well): never.
- `Replicate`, `Rep`, `Comment`, `Notes`: if its values form groups (1, 1, 2, 2).
- Any other, or a block's title: yes, unless each value occurs with only one target. In a vendor's
  export, three quarters of the targets must have all of their sample's values.
- Partly filled: if each group, empty cells included, has two wells. A label on the first replicate
  alone applies to all. Anything else raises InputError.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.reader_options import format_columns
from parsers.qpcr.headers import ROW_NUMBER_HEADERS, HeaderKind, classify_header
from parsers.qpcr.keywords import is_no_cq_marker, parse_cq_number
from parsers.tabular.numbers import parse_number

type Parts = tuple[tuple[str, str], ...]  # the (header, cell) pairs that identify a specimen
type SampleKey = tuple[str, Parts]
type CellCounts = dict[tuple[str, str], dict[str, int]]  # one sample's, by plate and target

_KIND_ORDER: tuple[HeaderKind, ...] = ("specimen", "unknown", "ambiguous")
_MIN_FACTORIAL_SHARE = 0.75  # below 1, since wells may have been deleted
_MAX_DOSE_LEVELS = 12  # a column with more distinct non-integer values holds measurements


class ExtraColumn(NamedTuple):
    """A column that is assigned to no field."""

    header: str
    reference: str  # how `--columns` names it
    cells: Sequence[str]


def find_specimens(
    columns: Iterable[ExtraColumn],
    samples: Sequence[str],
    targets: Sequence[str],
    plates: Sequence[str],
    *,
    is_vendor_export: bool = False,
    has_means: bool = False,
) -> tuple[list[str], list[ExtraColumn]]:
    """Return each row's specimen label (empty if none), and the columns that gave the labels.

    `samples` is empty for the rows of controls, which are never split. A vendor's export has many
    per-well columns of its own, so there an unknown column needs more evidence. Means have
    no technical replicates, so with `has_means` a replicate number identifies a specimen.
    """
    samples_only: list[SampleKey] = list(zip(samples, repeat(()), strict=False))
    identities = samples_only  # each row's sample, and the specimen found so far
    used = []
    by_kind = [(classify_header(column.header), column) for column in columns]
    for kind, column in (pair for order in _KIND_ORDER for pair in by_kind if pair[0] == order):
        keys = samples_only if kind == "specimen" else identities
        mixed_counts = _count_mixed_samples(keys, plates, targets, column.cells)
        if not mixed_counts or (kind != "specimen" and _is_measurement_column(column)):
            continue
        if is_vendor_export and kind != "specimen" and not _is_factorial(mixed_counts.values()):
            continue
        rule = "unknown" if has_means and kind == "ambiguous" else kind
        split = {
            key
            for key, sample_group in mixed_counts.items()
            if _should_split_sample(sample_group, rule, column, key[0])
        }
        if split:
            used.append(column)
            identities = [
                (identity[0], (*identity[1], (column.header, cell))) if key in split else identity
                for identity, key, cell in zip(identities, keys, column.cells, strict=True)
            ]
    if not used:
        return [""] * len(samples), used
    return list(map(cache(_format_label), map(itemgetter(1), identities))), used


def _count_mixed_samples(
    keys: Sequence[SampleKey], plates: Sequence[str], targets: Sequence[str], cells: Sequence[str]
) -> dict[SampleKey, CellCounts]:
    """Return the cell counts of each sample whose wells of one target differ in `cells`."""
    if len(set(cells)) == 1:
        return {}
    groups = Counter(zip(keys, plates, targets, cells, strict=True))
    value_counts = Counter(map(itemgetter(0, 1, 2), groups))
    mixed_counts: dict[SampleKey, CellCounts] = {
        key: defaultdict(dict)
        for (key, _, _), count in value_counts.items()
        if count > 1 and key[0]
    }
    for (key, plate, target, cell), count in groups.items() if mixed_counts else ():
        if key in mixed_counts:
            mixed_counts[key][plate, target][cell] = count
    return mixed_counts


def format_specimen_name(sample: str, specimen: str) -> str:
    return f"{sample} ({specimen})" if specimen else sample


def _is_measurement_column(column: ExtraColumn) -> bool:
    """Whether the cells are per-well measurements or unlabelled row numbers, not group labels."""
    cells = [cell for cell in column.cells if not is_no_cq_marker(cell)]
    distinct = set(cells)
    numbers = [
        number for cell in distinct if (number := parse_cq_number(cell) or parse_number(cell))
    ]
    if 2 * len(numbers) <= len(distinct):
        return False
    is_unique = len(distinct) == len(cells)
    if all(number.is_integer() for number in numbers):
        return is_unique and column.header in ROW_NUMBER_HEADERS
    return is_unique or len(numbers) > _MAX_DOSE_LEVELS


def _is_factorial(samples: Iterable[CellCounts]) -> bool:
    """Whether nearly every target has all of its sample's values, as a designed factor has.

    A vendor's per-well result, such as a baseline's last cycle, has that pattern only by chance.
    """
    is_complete = []
    for counts in samples:
        values = set().union(*counts.values())
        is_complete += [
            cells.keys() == values and (len(counts) > 1 or min(cells.values()) > 1)
            for cells in counts.values()
        ]
    return sum(is_complete) >= _MIN_FACTORIAL_SHARE * len(is_complete)


def _should_split_sample(
    counts: CellCounts, kind: HeaderKind, column: ExtraColumn, sample: str
) -> bool:
    mixed_counts = [cells for cells in counts.values() if len(cells) > 1]
    targets_by_cell = defaultdict(set)
    for (_, target), cells in counts.items():
        for cell in filter(None, cells):
            targets_by_cell[cell].add(target)
    has_one_target = len({target for _, target in counts}) == 1
    # A specimen has wells for several targets. A value that does not recur numbers a reaction.
    shared_count = sum(
        has_one_target or len(cell_targets) > 1 for cell_targets in targets_by_cell.values()
    )
    is_text = all(parse_cq_number(cell) is None for cell in targets_by_cell)
    has_two_values = any(len(cells.keys() - {""}) > 1 for cells in mixed_counts)
    has_groups = any(sum(count > 1 for count in cells.values()) > 1 for cells in mixed_counts)
    has_blanks = any("" in cells for cells in mixed_counts)
    if kind == "ambiguous":
        return has_groups and shared_count > 1 and not has_blanks
    if has_blanks and (shared_count or (has_two_values and is_text)):
        if all(count > 1 for cells in mixed_counts for count in cells.values()):
            return True  # the empty cell is a group of its own, such as the untreated wells
        if not has_two_values and all(next(iter(cells)) for cells in mixed_counts):
            return False  # one label, written on the first replicate only
        raise InputError(
            f"the column {quote_cell(column.header or column.reference)} is filled for only some "
            f"wells of sample {sample}, so they may or may not be replicates",
            "Fill it in on every row or, if it does not identify specimens, add "
            + format_columns({"ignore": column.reference}),
        )
    if kind == "specimen" or is_text:
        return has_two_values and (shared_count > 0 or (kind == "unknown" and has_groups))
    return has_two_values and (shared_count > 1 or (shared_count > 0 and has_groups))


def _format_label(pairs: Sequence[tuple[str, str]]) -> str:
    """Return `treated`, or `brep 1, dpi 7` where a bare number would not identify its column."""
    if all(cell and classify_header(header) == "specimen" for header, cell in pairs):
        return " ".join(cell for _, cell in pairs)
    return ", ".join(_format_value(header, cell) for header, cell in pairs)


def _format_value(header: str, cell: str) -> str:
    if not cell:
        return f"no {header or 'label'}"
    if parse_cq_number(cell) is None:
        return cell
    return f"{header} {re.sub(r'\.0+$', '', cell.replace(',', '.'))}".strip()
