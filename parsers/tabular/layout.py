"""Detection of the header, name column and sample columns in a probe or gene table."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import msgspec

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list, quote_cell
from parsers.core.names import find_duplicate_names
from parsers.core.patterns import compile_lazily
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import get_lane_name, is_rcc_file_name
from parsers.tabular.cells import (
    CellRows,
    clean_text,
    format_cell_address,
    is_blank,
    normalize_header,
)
from parsers.tabular.numbers import parse_number

LAYOUT_SEARCH_ROWS = 200  # the layout is decided on this many rows
_LABEL_SEARCH_ROWS = 80
_CLASS_SEARCH_COLUMNS = 5

# Each in order of preference.
NAME_HEADERS = (
    *("probename", "gene", "genesymbol", "symbol", "hgncsymbol", "hugosymbol", "genename"),
    *("probe", "name", "target", "targetname", "genes", "probes", "mirna", "feature", "geneid"),
    *("probeid", "ensemblgeneid", "ensemblid", "entrezgeneid", "entrezid", "entrez", "idref", "id"),
)
PROBE_HEADERS = frozenset(NAME_HEADERS) - {"id", "name"}  # those two may head sample names
CLASS_HEADERS = ("codeclass", "classname", "class", "probeclass")
SAMPLE_HEADERS = ("sample", "samplename", "sampleid", "samples")
# Headers of annotations that are also plausible sample names. `select_samples` decides them.
AMBIGUOUS_HEADERS = {
    *("id", "name", "gene", "probe", "target", "symbol", "feature", "class", "description"),
    *("comment", "comments", "note", "notes", "chr", "start", "end", "strand", "length"),
}
# Headers that never name a sample: identifiers, and nSolver's own summaries of each probe.
ANNOTATION_HEADERS = {
    *NAME_HEADERS,
    *CLASS_HEADERS,
    *("accession", "nsprobeid", "analytetype", "annotation", "speciesname", "targetsequence"),
    *("samplesabovethreshold", "avgcount", "mincount", "maxcount", "stddev", "positiveflag"),
    *("xsamplesabovethreshold", "xcv"),  # R writes % as X.
} - AMBIGUOUS_HEADERS
_COORDINATE_HEADERS = {"chr", "start", "end"}  # together, as BED files and featureCounts have them
TOTAL_LABELS = {"totalcounts", "total", "totals", "sum"}
SUMMARY_LABELS = {*TOTAL_LABELS, "mean", "average", "median", "stdev"}
UNDETECTED_LABELS = ("undetermined", "undetected", "noct", "nocq")
_ENDOGENOUS = compile_lazily(r"Endogenous(?:\ds?)?")
_GENE_SYMBOL = compile_lazily(r"[A-Z][A-Z\d]+(?:[-_./]?(?:orf)?[A-Z\d]+)?|[A-Z][a-z]+\d\w*|hsa-.+")
_ZERO_FRACTION = compile_lazily(r"[.,]00?$")  # `1,000` may be a thousand
_MIN_SYMBOL_STEMS = 6
_MISSING_LABELS = {"", "na", "nan", "null", "none", "nd", *UNDETECTED_LABELS}


class TableLayout(msgspec.Struct, frozen=True):
    """The header row and the name and class columns of a table, as zero-based indices."""

    header_row: int
    headers: list[str]  # by column of the rows below it
    name_column: int
    class_column: int | None = None
    name_role: str = ""  # `gene` or `sample`, if `--columns` says what the name column lists

    @property
    def corner_header(self) -> str:
        """The normalized header of the name column."""
        return self.name_role or normalize_header(self.headers[self.name_column])

    @property
    def accession_column(self) -> int | None:
        return _find_column_index([normalize_header(cell) for cell in self.headers], ["accession"])

    def drop_name_cell(self, row: list[str]) -> list[str]:
        return row[: self.name_column] + row[self.name_column + 1 :]


def is_number(cell: str) -> bool:
    if cell[:1].isalpha():  # a header or name, which needs no pattern
        return False
    return cell.isdecimal() or parse_number(cell) is not None or parse_number(cell, ",") is not None


def is_mostly_numeric(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value marker: NA, NaN, #N/A, a dash."""
    return normalize_header(cell) in _MISSING_LABELS


def is_footnote(row: Sequence[str]) -> bool:
    """Return whether `row` is free text below a table, not a probe with missing values."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if len(filled) == 2:
        return filled[0].endswith(":")
    return len(filled) == 1 and (" " in filled[0] or ":" in filled[0] or filled[0].startswith("#"))


def get_cell(row: Sequence[str], column: int) -> str:
    """Return the cell of `row` at `column`, or "" if the row is shorter."""
    return row[column] if column < len(row) else ""


def find_columns(headers: Sequence[str], requested: Sequence[str]) -> list[int]:
    """Return the indices of the `requested` headers: exact matches, else ignoring case and .RCC."""
    indices = []
    for name in requested:
        exact = [index for index, header in enumerate(headers) if clean_text(header) == name]
        key = get_lane_name(name).casefold()
        indices += exact or [
            index
            for index, header in enumerate(headers)
            if get_lane_name(clean_text(header)).casefold() == key
        ]
    return indices


def get_table_options(options: ReaderOptions) -> ReaderOptions:
    """Return `options` for a count table or matrix. Columns that include `cq` describe qPCR."""
    return NO_OPTIONS if options.get_headers("cq") else options


def require_named_columns(layout: TableLayout, options: ReaderOptions) -> None:
    """Raise unless the headers that `--columns` gives for `target` and `class` were found."""
    for role in ("target", "class"):
        headers = options.get_headers(role)
        if len(headers) > 1 or (headers and len(find_columns(layout.headers, headers)) != 1):
            raise InputError(
                f"`columns` must name exactly one column for {role}, and gives "
                f"{format_truncated_list(map(quote_cell, headers))}; the headers are "
                f"{format_truncated_list(map(quote_cell, layout.headers), 12)}",
                "Correct --columns",
                location=f"row {layout.header_row + 1}",
            )


def find_layout(rows: CellRows, options: ReaderOptions = NO_OPTIONS) -> TableLayout | None:
    """Return the layout of a table of names and numbers, or None if `rows` are not one."""
    head = {index: row for index, row in enumerate(rows[:LAYOUT_SEARCH_ROWS]) if not is_blank(row)}
    spans = {index: _find_filled_span(row) for index, row in head.items()}
    numeric_rows = [
        index
        for index, (start, end) in spans.items()
        if end - start > 1 and any(map(is_number, head[index]))
    ]
    if not numeric_rows:
        return None
    span_counts = Counter(spans[index] for index in reversed(numeric_rows))
    (first_column, width), _ = span_counts.most_common(1)[0]
    # Titles and notes are narrower than the table. R leaves out the heading over the names.
    wide_rows = [
        index for index in head if spans[index][1] >= max(width - 1, 1) and index < numeric_rows[-1]
    ]
    if not wide_rows:
        return None
    labelled = (
        index
        for index in wide_rows
        if has_known_header(rows[index])
        and spans[index][1] > first_column + 1
        and not _is_units_row(rows[index])
    )
    requested = (*options.get_headers("target"), *options.get_headers("class"))
    named = (index for index in wide_rows if find_columns(rows[index], requested))
    header = next(chain(named, labelled), None)
    if header is None:
        number_columns = [
            index
            for index, cell in enumerate(rows[numeric_rows[-1]])
            if index > first_column and is_number(cell)
        ]
        full_rows = (
            index
            for index in wide_rows
            if _is_full_row(rows[index], width - first_column, number_columns)
        )
        header = next(full_rows, wide_rows[0])
        # A row of groups can stand above the samples' names, merged or repeated.
        if header + 1 in wide_rows and header + 1 not in numeric_rows:
            upper, lower = rows[header : header + 2]
            is_repeated = _has_duplicate_cells(upper) and not _has_duplicate_cells(lower)
            header += spans[header][1] < width or is_repeated
    headers = list(rows[header])
    body_rows = [row for index, row in head.items() if index > header]
    if _is_corner_missing(headers, body_rows, width):
        headers.insert(0, "")
    labels = [normalize_header(cell) for cell in headers]
    for column in find_columns(headers, options.get_headers("ignore")):
        labels[column] = "ignored"
    labels = _mask_sample_headers(labels, body_rows, first_column)
    named_class = find_columns(headers, options.get_headers("class"))
    class_column = named_class[0] if named_class else _find_class_column(labels, body_rows)
    if columns := find_columns(headers, options.get_headers("target")):
        return TableLayout(header, headers, columns[0], class_column, "gene")
    for column in find_columns(headers, options.get_headers("sample")):
        if column == first_column or not any(is_number(get_cell(row, column)) for row in body_rows):
            return TableLayout(header, headers, column, class_column, "sample")
    name_column = _find_column_index(labels, NAME_HEADERS)
    sample_column = _find_column_index(labels, SAMPLE_HEADERS)
    if sample_column is not None and (name_column is None or sample_column < name_column):
        name_column = sample_column
    if name_column is None:
        is_numbered = not labels[first_column:][:1] or (
            not labels[first_column]
            and is_row_numbers([get_cell(row, first_column) for row in body_rows])
        )
        name_column = first_column + (
            is_numbered and not is_number(get_cell(body_rows[0], first_column + 1))
        )
        name_column += name_column == class_column
    headers += [""] * (name_column + 1 - len(headers))
    return TableLayout(header, headers, name_column, class_column)


def find_value_columns(
    layout: TableLayout, body: CellRows, options: ReaderOptions
) -> tuple[list[int], list[str]]:
    """Return the columns that may hold values, and the headers of other columns worth reporting.

    `body` is the rows with names. `select_samples` decides which numeric columns are samples.
    """
    head = body[:LAYOUT_SEARCH_ROWS]
    is_rcc = list(map(is_rcc_file_name, layout.headers))
    # nSolver separates its summaries of each probe from the lanes by an empty column.
    before_lanes = layout.headers[: is_rcc.index(True)] if any(is_rcc) else []
    first_sample_column = (
        len(before_lanes) if len(before_lanes) > 2 and not before_lanes[-1].strip() else 0
    )
    declared = set(find_columns(layout.headers, options.get_headers("sample")))
    ignored = set(find_columns(layout.headers, options.get_headers("ignore")))
    keys = list(map(normalize_header, layout.headers))
    coordinates = {*_COORDINATE_HEADERS, "strand", "length"}
    has_coordinates = _COORDINATE_HEADERS.issubset(keys)
    columns: list[int] = []
    excluded: list[str] = []
    for column in range(max(len(layout.headers), *map(len, body))):
        label = get_cell(layout.headers, column).strip()
        if column in (layout.name_column, layout.class_column) or column in ignored:
            continue
        if column in declared:
            columns.append(column)
            continue
        key = get_cell(keys, column)
        has_numbers = any(is_number(get_cell(row, column)) for row in (body if label else head))
        if key in ANNOTATION_HEADERS or label == "%CV":
            if columns and is_number(get_cell(body[0], column)):
                excluded.append(label)
        elif has_coordinates and key in coordinates:
            excluded.append(label)
        elif key in AMBIGUOUS_HEADERS and not (has_numbers and _is_numeric_column(head, column)):
            if key not in (*NAME_HEADERS, *CLASS_HEADERS):
                excluded.append(label)
        elif label and not re.fullmatch(r"Unnamed: \d+", label):
            # Words describe the probe, but a column of NA is a sample without its values.
            is_values = has_numbers or _is_all_missing([get_cell(r, column) for r in head])
            if is_values and column >= first_sample_column:
                columns.append(column)
            else:
                excluded.append(label)
        elif column == 0 and 1 in (layout.name_column, layout.class_column):
            continue  # R's row numbers, which have gaps or are out of order in an edited table
        elif has_numbers and not is_row_numbers([get_cell(row, column) for row in head]):
            raise InputError(
                "a column of numbers has no heading",
                "Type its name there, or delete the column",
                location=f"cell {format_cell_address(layout.header_row, column)}",
            )
    return columns, excluded


def _is_numeric_column(rows: CellRows, column: int) -> bool:
    """Whether most of the column's cells, apart from missing values, are numbers."""
    cells = (get_cell(row, column) for row in rows)
    return is_mostly_numeric([cell for cell in cells if not is_missing(cell)])


def are_gene_symbols(names: list[str]) -> bool:
    """Return whether most `names` have a gene symbol's form, and varied prefixes unlike S1, S2."""
    symbols = [name for name in names[:LAYOUT_SEARCH_ROWS] if _GENE_SYMBOL.fullmatch(name)]
    stems = {re.sub(r"[\d_.-].*", "", name) for name in symbols}
    is_varied = len(stems) >= max(_MIN_SYMBOL_STEMS, len(symbols) // 10)
    return is_varied and 4 * len(symbols) >= 3 * len(names[:LAYOUT_SEARCH_ROWS])


def is_row_numbers(cells: Sequence[str]) -> bool:
    """Return whether `cells` are consecutive row numbers, as R and pandas write them: 1 or 1.0."""
    return any(
        all(_ZERO_FRACTION.sub("", cell) == str(number) for number, cell in enumerate(cells, start))
        for start in (0, 1)
    )


def _is_all_missing(cells: Sequence[str]) -> bool:
    return all(is_missing(cell) or cell.startswith("#") for cell in cells)


def _find_filled_span(row: list[str]) -> tuple[int, int]:
    """Return the first non-empty column of `row`, and the column after the last."""
    first = next(index for index, cell in enumerate(row) if cell.strip())
    return first, next(index for index in range(len(row), 0, -1) if row[index - 1].strip())


def _is_full_row(row: list[str], cell_count: int, number_columns: list[int]) -> bool:
    """Return whether `row` lacks at most one header cell, or only those over text."""
    filled = {index for index, cell in enumerate(row) if cell.strip()}
    return len(filled) >= cell_count - 1 or (
        len(number_columns) > 1 and filled >= set(number_columns)
    )


def _has_duplicate_cells(row: list[str]) -> bool:
    return bool(find_duplicate_names(filter(None, row)))


def _is_units_row(row: list[str]) -> bool:
    """Detect a row such as TCGA's `gene_id, normalized_count, normalized_count...`."""
    return len(row) > 3 and len(set(row[1:])) == 1


def has_known_header(row: list[str]) -> bool:
    labels = {normalize_header(cell) for cell in row[:10]}
    return not labels.isdisjoint((*NAME_HEADERS, *CLASS_HEADERS, *SAMPLE_HEADERS))


def _is_corner_missing(headers: list[str], body_rows: CellRows, width: int) -> bool:
    """Return whether the row names have no header cell, as in R's `write.table`."""
    if _find_filled_span(headers) != (0, width - 1):
        return False
    rows = [row for row in body_rows if not is_footnote(row)]
    row_names = [row[0].strip() for row in rows]
    is_numbered = is_row_numbers(row_names) or (
        all(map(str.isdecimal, row_names))
        and not find_duplicate_names(row_names)
        and not any(is_number(get_cell(row, 1)) for row in rows)
    )
    # A trailing separator could also mean that the last column lacks its header.
    return is_numbered or (len(headers) == width - 1 and not has_known_header(headers[:1]))


def _mask_sample_headers(labels: list[str], body_rows: CellRows, first_column: int) -> list[str]:
    """Mask headers such as `ID` or `class` that are over numbers, right of the name column."""
    names = [get_cell(row, first_column).strip() for row in body_rows]
    if (
        first_column >= len(labels)
        or any(map(is_number, names))
        or find_duplicate_names(filter(None, names))
    ):
        return labels

    def is_value_column(column: int, label: str) -> bool:
        is_nonadjacent, lacks_name_header = column > first_column + 1, not labels[first_column]
        if label in SAMPLE_HEADERS:
            is_candidate = is_nonadjacent and lacks_name_header
        else:
            is_candidate = label in NAME_HEADERS and (is_nonadjacent or lacks_name_header)
        return (is_candidate or label in AMBIGUOUS_HEADERS) and _is_numeric_column(
            body_rows, column
        )

    return ["" if is_value_column(column, label) else label for column, label in enumerate(labels)]


def _find_class_column(labels: list[str], body_rows: CellRows) -> int | None:
    """Find the class column by its header or, failing that, by `Endogenous` in its cells."""
    column = _find_column_index(labels, CLASS_HEADERS)
    if column is not None and not _is_numeric_column(body_rows, column):
        return column
    cells = (cell for row in body_rows for cell in enumerate(row[:_CLASS_SEARCH_COLUMNS]))
    return next((column for column, text in cells if _ENDOGENOUS.fullmatch(text)), None)


def _find_column_index(headers: list[str], expected_headers: Sequence[str]) -> int | None:
    return next((headers.index(header) for header in expected_headers if header in headers), None)


def index_row_labels(rows: CellRows, first_column: int = 0) -> dict[str, tuple[int, int]]:
    """Map the normalized first cell from `first_column` of each leading row to its position."""
    labels: dict[str, tuple[int, int]] = {}
    for row_index, row in enumerate(rows[:_LABEL_SEARCH_ROWS]):
        cells = row[first_column:] if first_column else row
        if not is_blank(cells):
            column = first_column + _find_filled_span(cells)[0]
            labels.setdefault(normalize_header(row[column]), (row_index, column))
    return labels
