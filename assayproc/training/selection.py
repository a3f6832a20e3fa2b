"""Select the samples to train on, with a note for each exclusion."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import compress

from assayproc.signatures.clinical import (
    CellError,
    ClinicalValue,
    SampleSheetRow,
    parse_row_value,
)
from assayproc.signatures.model import Population
from assayproc.signatures.population import list_population_violations
from assayproc.validation.outcomes import (
    parse_column_values,
)
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Matrix
from parsers.tabular.cells import to_snake_case


def parse_optional_value(row: SampleSheetRow, column: str) -> ClinicalValue | None:
    """Parse a column that training does not depend on. Return None for an invalid cell."""
    try:
        return parse_row_value(row, column)
    except CellError:
        return None


class SampleSelection:
    """The samples not yet excluded, sorted by name so that matrix order has no effect."""

    def __init__(self, matrix: Matrix, annotations: Mapping[str, SampleSheetRow]) -> None:
        self.rows = {sample: annotations.get(sample, {}) for sample in sorted(matrix.samples)}
        self.notes: list[str] = []

    def filter_samples(self, mask: Iterable[bool], reason: str) -> None:
        """Keep the samples where `mask` is true, and note `reason` for the others."""
        included = dict(compress(self.rows.items(), mask))
        if excluded := [sample for sample in self.rows if sample not in included]:
            self.notes.append(f"Samples left out ({reason}): {format_truncated_list(excluded, 3)}.")
        if not included:
            raise InputError(
                f"no sample is left to train on. {' '.join(self.notes)}",
                "Check the sample sheet against the matrix",
            )
        self.rows = included

    def has_values(self, column: str) -> list[bool]:
        return [value is not None for value in parse_column_values(self.rows, column)]

    def require_column(self, column: str, option: str) -> None:
        if not any(self.has_values(column)):
            columns = sorted({column for row in self.rows.values() for column in row})
            raise InputError(
                f"the sample sheet gives no {column}; its columns are "
                f"{format_truncated_list(columns, 20)}",
                f"Name the right one with {option}",
            )

    def exclude_normal_tissue(self) -> None:
        kinds = (
            (parse_optional_value(row, "tissue"), parse_optional_value(row, "histology"))
            for row in self.rows.values()
        )
        self.filter_samples(("normal" not in kind for kind in kinds), "normal tissue")


def apply_where_filters(selection: SampleSelection, conditions: Iterable[str]) -> None:
    """Apply COLUMN=VALUE filters: OR among one column's values, AND across columns."""
    values_by_column: dict[str, list[str]] = defaultdict(list)
    for condition in conditions:
        column, _, text = map(str.strip, condition.partition("="))
        if not (column and text):
            raise InputError(f"--where {condition} is not understood", "Write COLUMN=VALUE")
        values_by_column[to_snake_case(column)] += map(str.strip, text.split(","))
    for column, names in values_by_column.items():
        selection.require_column(column, "--where")
        try:
            population = Population(only={column: tuple(names)})
        except CellError as error:
            raise InputError(str(error), location="--where") from error
        selection.filter_samples(
            [
                has_value and not list_population_violations(population, row)
                for has_value, row in zip(
                    selection.has_values(column), selection.rows.values(), strict=True
                )
            ],
            f"{column} is not {' or '.join(names)}",
        )
