"""Several tables on one worksheet, side by side or under titles, stacked into one table."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import msgspec

from parsers.core.limits import MAX_CELLS, MAX_ROWS, check_limit
from parsers.core.reader_options import Columns
from parsers.qpcr.headers import (
    CQ_KEYS,
    HEADER_SEARCH_ROWS,
    MEAN_CQ_KEYS,
    SAMPLE_KEYS,
    TARGET_KEYS,
    WELL_KEYS,
    classify_header,
)
from parsers.qpcr.keywords import to_header_key
from parsers.qpcr.layout.vendor_tables import iter_header_rows
from parsers.qpcr.layout.well_table import Layout
from parsers.qpcr.positions import normalize_well_name
from parsers.tabular.cells import CellRows, clean_text, is_blank

BLOCK_HEADER = "Block"  # the added column: each row's block title, else its block number
_SPLIT_FIX = "Split it, or give it one row of headers"
_FIELD_KEYS = {"cq": CQ_KEYS, "sample": SAMPLE_KEYS, "target": TARGET_KEYS, "well": WELL_KEYS}


class _Block(msgspec.Struct):
    title: str
    records: list[tuple[int, dict[str, str]]] = []  # line, cells by key


def stack_blocks(rows: CellRows, columns: Columns) -> Layout | None:
    """Return the blocks as one table, or None if the worksheet has only one."""
    named_cq = {to_header_key(header) for header in columns.get("cq", ())}
    value_keys = named_cq or CQ_KEYS | MEAN_CQ_KEYS
    headers = iter_header_rows(rows[:HEADER_SEARCH_ROWS])
    start = next(
        (index for index, row_keys in headers if not row_keys.isdisjoint(value_keys)), None
    )
    if start is None:
        return None
    keys = list(map(to_header_key, rows[start]))
    spans = _split_header(rows[start], keys, value_keys)
    has_wells = not WELL_KEYS.isdisjoint(keys)
    if len(spans) == 1 and (has_wells or rows.count(rows[start]) == 1):
        return None
    check_limit(len(rows) * len(keys), MAX_ROWS, "cells in blocks of Cq", _SPLIT_FIX)
    # A block of means beside blocks of wells is a calculation on them.
    per_well = [span for span in spans if not (named_cq or CQ_KEYS).isdisjoint(keys[span])]
    labels: dict[str, str] = {}
    blocks: list[_Block] = []
    for span in per_well or spans:
        index_by_key = _map_columns(keys, span, spans[0])
        labels = {key: rows[start][index] for key, index in index_by_key.items()} | labels
        blocks += _read_blocks(rows, start, span, index_by_key)
    titles = [block.title for block in blocks]
    if len(spans) == 1 and not any(titles[1:]):
        return None  # headers repeated on a new page
    if not all(titles) or len(set(titles)) < len(titles):
        titles = [str(number) for number in range(1, len(blocks) + 1)]
    order = list(dict.fromkeys(key for b in blocks for _, cells in b.records[:1] for key in cells))
    records = _merge_wells(blocks) if has_wells else _drop_copies(blocks, titles)
    order += [] if has_wells else [BLOCK_HEADER]
    check_limit(len(records) * len(order), MAX_CELLS, "cells in blocks of Cq", _SPLIT_FIX)
    body = [[cells.get(key, "") for key in order] for _, cells in records]
    return Layout(
        rows=[*rows[:start], [labels.get(key, key) for key in order], *body],
        columns=columns,
        source_lines=[*range(start + 1), *(line for line, _ in records)],
    )


def _split_header(
    labels: Sequence[str], keys: Sequence[str], value_keys: Collection[str]
) -> list[slice]:
    """Return each block's columns. A block starts at a name header that the previous one has."""
    last_value = max(index for index, key in enumerate(keys) if key in value_keys)
    starts, seen, has_values = [0], set[str](), False
    for index, key in enumerate(keys[:last_value]):
        is_repeated = bool(key) and key in seen and key not in value_keys and has_values
        if is_repeated and (key in WELL_KEYS or classify_header(labels[index]) != "technical"):
            starts.append(index)
            seen, has_values = set(), False
        seen.add(key)
        has_values = has_values or key in value_keys
    return [slice(left, right) for left, right in pairwise([*starts, len(keys)])]


def _map_columns(keys: Sequence[str], span: slice, first_span: slice) -> dict[str, int]:
    """Return a block's column indices under keys that are equal between blocks (`Ct` and `Cq`)."""
    indices = list(range(span.start, span.stop))
    if (
        span != first_span
        and WELL_KEYS.isdisjoint(keys[span])
        and keys[span.start] in keys[first_span]
    ):
        # In `Sample, Target, Cq, Target, Cq`, the sample column belongs to every block.
        indices[:0] = (i for i in range(keys.index(keys[span.start])) if keys[i])
    own_keys = [keys[index] for index in indices]
    index_by_key: dict[str, int] = {}
    for index in indices:
        key = keys[index] or f"#{index - span.start}"
        for name, known in _FIELD_KEYS.items():
            if key in known and sum(block_key in known for block_key in own_keys) == 1:
                key = f"={name}"
        index_by_key[f"{key}#{index}" if key in index_by_key else key] = index
    return index_by_key


def _read_blocks(
    rows: CellRows, start: int, span: slice, index_by_key: dict[str, int]
) -> list[_Block]:
    """Return the blocks in these columns: a new one starts wherever the header is repeated."""
    header = rows[start][span]
    blocks: list[_Block] = []
    previous_line, previous_cells = -1, list[str]()
    for line, row in enumerate(rows):
        if is_blank(cells := row[span]):
            continue
        if line >= start and cells == header:
            filled = set(filter(None, map(clean_text, previous_cells)))
            title = filled.pop() if len(filled) == 1 else ""
            if (
                title
                and blocks
                and blocks[-1].records
                and blocks[-1].records[-1][0] == previous_line
            ):
                blocks[-1].records.pop()
            blocks.append(_Block(title))
        elif blocks:
            record = {key: row[i] if i < len(row) else "" for key, i in index_by_key.items()}
            blocks[-1].records.append((line, record))
        previous_line, previous_cells = line, cells
    return blocks


def _merge_wells(blocks: Sequence[_Block]) -> list[tuple[int, dict[str, str]]]:
    """Return the records, with a pasted copy of a well merged into the original."""
    records = []
    originals: dict[tuple[str, str], dict[str, str]] = {}
    for line, cells in (record for block in blocks for record in block.records):
        well = normalize_well_name(cells.get("=well", "").strip())
        original = originals.setdefault((well, cells.get("=cq", "")), cells) if well else cells
        agrees = all(original.get(key) in (None, "", cell) for key, cell in cells.items() if cell)
        if original is not cells and agrees:
            original.update((key, cell) for key, cell in cells.items() if cell)
        else:
            records.append((line, cells))
    return records


def _drop_copies(
    blocks: Sequence[_Block], titles: Sequence[str]
) -> list[tuple[int, dict[str, str]]]:
    """Return the records with their block's title, without blocks that equal an earlier one."""
    records = []
    seen = set()
    has_titles = all(block.title for block in blocks)
    for block, title in zip(blocks, titles, strict=True):
        rows = (frozenset(pair for pair in cells.items() if pair[1]) for _, cells in block.records)
        if (
            content := (has_titles and block.title, *(row for row in rows if len(row) > 1))
        ) not in seen:
            seen.add(content)
            records += [
                (line, cells | {BLOCK_HEADER: title} if _count_filled(cells) > 1 else cells)
                for line, cells in block.records
            ]
    return records


def _count_filled(cells: dict[str, str]) -> int:
    """Return the number of non-empty cells. A row with only one is a note or a section title."""
    return sum(map(bool, cells.values()))
