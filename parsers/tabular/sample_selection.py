"""Selection of the numeric columns (or rows) of a table that are samples.

`Max`, `CV` and `ID` may head a summary, an annotation or a sample. Such a column is classified by
`--columns` or by what its values prove. Otherwise the reader raises InputError.

The first 200 genes are compared. By header:

- A statistic (`Max counts`, `Mean tumor`): left out if it equals one of the samples' statistics.
- An annotation (`ID`, `class`, `Start`): left out if it holds row numbers, or is in featureCounts'
  `Chr`, `Start`, `End`. With fractions it is a sample, except under `Length`.
- `Accession`, `Entrez ID` and nSolver's summary columns: always left out (see `layout`).
- Any other (`Total RNA`): a sample, unless it equals a statistic of other samples. It is left out
  if they are three or more and it has 8 different values; with less evidence it is an error.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.model import Floats
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import ReaderOptions, format_columns
from parsers.core.source import is_rcc_file_name
from parsers.tabular.cells import normalize_header
from parsers.tabular.layout import (
    AMBIGUOUS_HEADERS,
    LAYOUT_SEARCH_ROWS,
    find_columns,
    is_row_numbers,
)

_AVERAGES = "geomean|mean|average|avg|median|stdev|stddev"
_STATISTICS = (
    f"{_AVERAGES}|maximum|minimum|max|min|totals?|sum|sd|std|dev|sem|cv|variance|standarddeviation"
)
_QUALIFIERS = "counts?|reads|values?|expression|signal|rows?|samples|all|of|grand|overall|raw"
_ANY_STATISTIC = re.compile(_STATISTICS)
_SUMMARY_HEADER = compile_lazily(
    rf"(?:{_QUALIFIERS}){{0,3}}(?:(?:{_STATISTICS})(?:{_QUALIFIERS}){{0,3}}){{1,2}}"
)
# `Total RNA` and `30 min` are ordinary sample names. `Mean tumor` is not.
_STATISTIC_WORD = compile_lazily(rf"(?<![a-z])(?:{_STATISTICS})(?![a-z])", re.IGNORECASE)
_AVERAGE_WORD = compile_lazily(rf"(?<![a-z])(?:{_AVERAGES})(?![a-z])", re.IGNORECASE)
_MAX_DECIMALS = 9
_MIN_ROWS = 8
_SCREENED_ROWS = 16
_SCREENED_DECIMALS = 3
_MAX_GROUP_SIZE = 12  # adjacent samples whose sum or mean is looked for anywhere
_MIN_SUMMARIZED_COLUMNS = 3
_MAX_SUMMARY_COLUMNS = 12  # at one end of a table
_MAX_CANDIDATES = 100  # columns that are compared with the statistics


def select_samples(
    names: Sequence[str],
    get_values: Callable[[int], Floats],
    options: ReaderOptions,
    is_assayproc_table: Callable[[], bool],
) -> tuple[list[int], list[str]]:
    """Return the indices of the `names` that are samples, and the names that are not.

    `get_values(row_count)` returns the first rows, with a column for each name and NaN for no
    value. If `is_assayproc_table()`, every column is a sample, except a
    summary that was added later.
    """
    excluded = set(find_columns(names, options.get_headers("ignore")))
    decided = excluded.union(find_columns(names, options.get_headers("sample")))
    candidates = [i for i, name in enumerate(names) if i not in decided and _is_ambiguous(name)]
    if candidates:
        values = get_values(LAYOUT_SEARCH_ROWS)
        values = np.where(np.isfinite(values), values, np.nan)
        is_result_table = is_assayproc_table()
        if is_result_table:  # a sample with few values could equal a statistic by chance
            summaries = [
                i for i in candidates if normalize_header(names[i]) not in AMBIGUOUS_HEADERS
            ]
            candidates = summaries if len(values) >= _MIN_ROWS else []
        proved, undecided = _classify_candidates(names, values, candidates, excluded)
        if undecided and not is_result_table:
            raise _make_ambiguous_columns_error([names[index] for index in undecided], options)
        excluded |= proved
    indices = [index for index in range(len(names)) if index not in excluded]
    by_value = {i: p for i, p in _find_summaries_by_value(indices, get_values) if i not in decided}
    if (
        undecided := [i for i, is_proved in by_value.items() if not is_proved]
    ) and not is_assayproc_table():
        raise _make_ambiguous_columns_error([names[index] for index in sorted(undecided)], options)
    excluded |= {index for index, is_proved in by_value.items() if is_proved}
    indices = [index for index in indices if index not in excluded]
    return indices, [names[index] for index in sorted(excluded)]


def warn_of_unmatched_columns(names: Sequence[str], options: ReaderOptions) -> list[str]:
    """Return a warning for headers in `--columns` that `names` lacks. An inbox's tables differ."""
    headers = (*options.get_headers("ignore"), *options.get_headers("sample"))
    missing = [header for header in headers if not find_columns(names, [header])]
    return (
        [f"`columns` names headers that the table lacks: {format_truncated_list(missing)}."]
        if missing
        else []
    )


def _is_ambiguous(name: str) -> bool:
    key = normalize_header(name)
    if not (key in AMBIGUOUS_HEADERS or _ANY_STATISTIC.search(key)) or is_rcc_file_name(name):
        return False
    return _requires_proof(name) or bool(_STATISTIC_WORD.search(name))


def _requires_proof(name: str) -> bool:
    """Whether the column is an error unless its values decide it."""
    key = normalize_header(name)
    is_average = _AVERAGE_WORD.search(name) and not any(map(str.isdigit, name))
    return bool(key in AMBIGUOUS_HEADERS or is_average or _SUMMARY_HEADER.fullmatch(key))


def _classify_candidates(
    names: Sequence[str],
    values: Floats,
    candidates: list[int],
    ignored: set[int],
) -> tuple[set[int], list[int]]:
    """Return the candidates that are proved not to be samples, and the undecided ones."""
    keys = {index: normalize_header(names[index]) for index in candidates}
    excluded, undecided, summaries = set(), [], []
    for index, key in keys.items():
        column = values[:, index]
        if key not in AMBIGUOUS_HEADERS:
            summaries.append(index)
        elif np.isnan(column).all() or _is_row_numbers(column):
            excluded.add(index)
        elif key == "length" or not (column % 1 > 0).any():
            undecided.append(index)
        # Otherwise it is a sample: an identifier, class or position has no fractional part.

    unproved = {index for index in summaries if _requires_proof(names[index])}
    not_samples = ignored | excluded | unproved | set(undecided)
    for index in summaries[:_MAX_CANDIDATES]:
        # A summary covers all samples or those before it.
        others = [i for i in range(len(names)) if i not in not_samples and i != index]
        plain = [i for i in others if i not in keys]
        subsets = {tuple(s) for s in (others, plain, [i for i in others if i < index]) if s}
        if any(
            _is_summary(values[:, index], values[:, list(subset)], index in unproved)
            for subset in subsets
        ):
            excluded.add(index)
    undecided += unproved - excluded
    return excluded, sorted(undecided)


def _find_summaries_by_value(
    indices: list[int], get_values: Callable[[int], Floats]
) -> Iterator[tuple[int, bool]]:
    """Yield each column that summarizes others, whatever its header, and whether that is proved.

    The most varied of the first rows are screened for a summary beside a range of columns.
    That column, and those that follow it, are then tested in full.
    """
    if len(indices) < 3:
        return
    first_rows = get_values(_SCREENED_ROWS)
    get_all_rows = cache(lambda: get_values(LAYOUT_SEARCH_ROWS))
    for order in (indices, indices[::-1]):
        rows = first_rows[:, order]
        rows = rows[np.isfinite(rows).all(axis=1)]
        ranges = _screen_ranges(rows[np.argsort(-rows.std(axis=1))[: _SCREENED_ROWS // 4]])
        for start, end in islice(ranges, _MAX_CANDIDATES):
            values, following = get_all_rows(), order[end : end + _MAX_SUMMARY_COLUMNS]
            samples = values[:, order[start:end]]
            if not _is_distinct_summary(values[:, following[0]], samples):
                continue
            summaries = [i for i in following if _is_distinct_summary(values[:, i], samples)]
            # The more ranges are tried, the more values can match by chance.
            if start == 0:
                min_count = 2 if summaries == order[end:] else _MIN_ROWS // 2
            else:
                min_count = _MIN_ROWS // 2 if len(order) <= 4 * _MAX_GROUP_SIZE else _MIN_ROWS
            for index in summaries:
                if (count := _count_distinct(values[:, index])) >= min_count:
                    yield index, count >= _MIN_ROWS and end - start >= _MIN_SUMMARIZED_COLUMNS


def _count_distinct(column: Floats) -> int:
    return len(set(column[np.isfinite(column)].tolist()))


def _is_distinct_summary(column: Floats, samples: Floats) -> bool:
    """Whether `column` is a summary that neither a constant nor a repeated sample explains."""
    return (
        _count_distinct(column) > 1
        and not (samples == column[:, np.newaxis]).all(axis=0).any()
        and _equals_statistic(column, samples)
    )


def _screen_ranges(rows: Floats) -> Iterator[tuple[int, int]]:
    """Yield (start, end) where column `end` of `rows` is near a statistic of `start` to `end` - 1.

    All leading columns are tried with the usual statistics, and a group with its sum and mean.
    """
    width = rows.shape[1]
    tolerances = np.full(width, 0.5 * 10.0**-_SCREENED_DECIMALS)
    for decimals in range(_SCREENED_DECIMALS - 1, -1, -1):
        tolerances[(rows.round(decimals) == rows).all(axis=0)] = 0.5 * 10.0**-decimals
    tolerances = tolerances + 1e-6 * np.abs(rows)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for end in range(max(2, width - _MAX_SUMMARY_COLUMNS), width):
            leading = np.sort(rows[:, :end], axis=1)
            statistics = np.array(
                [
                    leading.sum(axis=1),
                    leading.mean(axis=1),
                    leading[:, 0],
                    leading[:, -1],
                    (leading[:, end // 2] + leading[:, (end - 1) // 2]) / 2,
                    np.exp(np.log(leading).mean(axis=1)),
                    leading.std(axis=1, ddof=1),
                ]
            )
            if (np.abs(statistics - rows[:, end]) <= tolerances[:, end]).all(axis=1).any():
                yield 0, end
    sums = rows
    for size in range(2, min(_MAX_GROUP_SIZE + 1, width) if len(rows) else 0):
        sums = sums[:, :-1] + rows[:, size - 1 :]
        for statistic in (sums[:, :-1], sums[:, :-1] / size):
            is_close = (np.abs(statistic - rows[:, size:]) <= tolerances[:, size:]).all(axis=0)
            yield from ((start, start + size) for start in np.flatnonzero(is_close).tolist())


def _is_row_numbers(column: Floats) -> bool:
    return len(column) > 2 and is_row_numbers([f"{value:g}" for value in column])


def _is_summary(column: Floats, samples: Floats, has_summary_header: bool) -> bool:
    """Whether `column` equals a statistic, with enough evidence for its kind of header."""
    has_value = ~np.isnan(column)
    if not has_value.any():
        return has_summary_header
    if not has_summary_header and (
        samples.shape[1] < _MIN_SUMMARIZED_COLUMNS or has_value.sum() < _MIN_ROWS
    ):
        return False  # a sample named `30 min` may be the maximum of so few by chance
    return _equals_statistic(column, samples)


def _equals_statistic(column: Floats, samples: Floats) -> bool:
    """Whether `column` equals a statistic of each row of `samples`, to its own last digit."""
    has_value = ~np.isnan(column)
    column, samples = column[has_value], samples[has_value]
    decimals = next(
        (n for n in range(_MAX_DECIMALS) if (column.round(n) == column).all()), _MAX_DECIMALS
    )
    tolerance = 0.5 * 10.0**-decimals + 1e-6 * np.abs(column)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty rows
        return any(
            (np.abs(column - row) <= tolerance).all() for row in _compute_statistics(samples)
        )


def _compute_statistics(samples: Floats) -> Iterator[Floats]:
    mean = np.nanmean(samples, axis=1)
    yield mean
    yield from (function(samples, axis=1) for function in (np.nanmax, np.nanmin, np.nansum))
    yield np.nanmedian(samples, axis=1)
    yield np.exp(np.nanmean(np.log(samples), axis=1))
    for degrees in (1, 0):
        deviation = np.nanstd(samples, axis=1, ddof=degrees)
        standard_error = deviation / np.sqrt((~np.isnan(samples)).sum(axis=1))
        yield from (
            deviation,
            deviation**2,
            standard_error,
            deviation / mean,
            100 * deviation / mean,
        )


def _make_ambiguous_columns_error(names: list[str], options: ReaderOptions) -> InputError:
    as_samples, as_ignored = (
        format_columns({**options.columns, role: [*options.get_headers(role), *names[:10]]})
        for role in ("sample", "ignore")
    )
    return InputError(
        f"{format_truncated_list(map(quote_cell, names))} may be a sample, or a summary or "
        "annotation of the genes; the values prove neither",
        f"To read it as a sample, add {as_samples}. To leave it out, add {as_ignored}",
    )
