"""Determine the two training classes from a sample sheet and the options."""

from collections.abc import Mapping
from typing import NamedTuple

from assayproc.signatures.clinical import SampleSheetRow
from assayproc.training.options import ClassOptions
from assayproc.validation.outcomes import normalize_level, parse_class_labels, parse_column_values
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.tabular.cells import to_snake_case

_DEFAULT_LABEL_COLUMNS = ("label", "histology", "tissue", "diagnosis")
# Recognized even if the column has other values too. The positive class is first.
_KNOWN_CLASS_PAIRS = (("luad", "lusc"), ("tumor", "normal"), ("malignant", "benign"))
_POSITIVE_NAMES = "yes luad adenocarcinoma adc tumor tumour malignant cancer case".split()
_NEGATIVE_NAMES = "no lusc squamous scc normal benign control healthy non-malignant".split()


class ClassDefinition(NamedTuple):
    """A label column and its positive and negative values."""

    column: str
    positive: str
    negative: str


def find_classes(rows: Mapping[str, SampleSheetRow], options: ClassOptions) -> ClassDefinition:
    """Return the classes of the first label column that has two, or raise InputError."""
    column_summaries = []
    for column in (to_snake_case(options.label),) if options.label else _DEFAULT_LABEL_COLUMNS:
        names = _list_class_names(rows, column)
        if classes := _choose_class_pair(column, names, options):
            return classes
        if names:
            column_summaries.append(f"{column} has {format_truncated_list(names)}")
    requested_classes = " and ".join(filter(None, (options.positive, options.negative)))
    columns = format_truncated_list(sorted({column for row in rows.values() for column in row}), 20)
    raise InputError(
        f"the sample sheet does not give two "
        f"classes{f' with {requested_classes}' if requested_classes else ''}"
        f"{f' under {options.label}' if options.label else ''}: "
        + ("; ".join(column_summaries) or f"its columns are {columns}"),
        "Name the column with --label, and its classes with --positive and --negative",
    )


def _list_class_names(rows: Mapping[str, SampleSheetRow], column: str) -> list[str]:
    """Return the categories of `column`, each in its first spelling in the sheet."""
    names: dict[str, str] = {}
    for value in parse_column_values(rows, column):
        if value is not None:
            names.setdefault(normalize_level(value), str(value))
    return sorted(names.values(), key=str.casefold)


def _rank_positive_first(name: str) -> tuple[bool, bool]:
    """Return a sort key that puts the positive class first. The SVM's cut-off favours it."""
    level = normalize_level(name)
    return level not in _POSITIVE_NAMES, level in _NEGATIVE_NAMES


def _choose_class_pair(
    column: str, names: list[str], options: ClassOptions
) -> ClassDefinition | None:
    def find_sheet_spelling(name: str) -> str:
        """Return the sheet's spelling of a class that the user typed, or "" if it is absent."""
        try:
            matches = parse_class_labels({n: {column: n} for n in names}, column, name) == 1
        except InputError:
            return ""
        return names[int(matches.argmax())] if matches.any() else ""

    positive, negative = map(find_sheet_spelling, (options.positive, options.negative))
    if (options.positive and not positive) or (options.negative and not negative):
        return None
    names_by_key = {name.casefold(): name for name in names}
    pairs = [
        [names_by_key[name] for name in pair]
        for pair in _KNOWN_CLASS_PAIRS
        if set(pair) <= names_by_key.keys()
    ]
    if len(names) == 2 and not (column == "histology" and not options.label and "normal" in names):
        pairs.append(sorted(names, key=_rank_positive_first))
    if positive and negative:
        pairs = [[positive, negative]]
    for first, second in (order for pair in pairs for order in (pair, pair[::-1])):
        if first != second and positive in ("", first) and negative in ("", second):
            return ClassDefinition(column, first, second)
    return None
