"""Evaluate a sample sheet row against a signature's population and clinical covariates."""

import math

from assayproc.signatures.clinical import (
    CellError,
    ClinicalValue,
    SampleSheetRow,
    format_clinical_value,
    infer_row_value,
    list_enclosing_stages,
    parse_clinical_cell,
    parse_row_value,
    parse_yes_no,
    to_clinical_number,
)
from assayproc.signatures.model import Covariate, Population
from parsers.core.message_format import quote_cell
from parsers.tabular.cells import to_snake_case


def list_population_violations(population: Population, row: SampleSheetRow) -> list[str]:
    """Return the reasons why `row` is outside `population`. Blank cells are assumed to comply."""
    ranges = dict(population.ranges)
    if population.min_tumor_percent is not None:
        ranges["tumor_percent"] = (population.min_tumor_percent, 100)
    reasons = []
    for column in {**population.allowed_values, **ranges}:
        try:
            value = parse_row_value(row, to_snake_case(column))
            if value is None and (value := infer_row_value(row, column)) is None:
                continue
            allowed = population.allowed_values.get(column)
            if allowed and _match_level(column, value, allowed) is None:
                reasons.append(
                    f"{column} is {format_clinical_value(value)}, not {' or '.join(allowed)}"
                )
            if column in ranges:
                (low, high), numeric_value = ranges[column], _require_number(column, value)
                if not low <= numeric_value <= high:
                    violation = f"under {low:g}" if numeric_value < low else f"over {high:g}"
                    reasons.append(f"{column} is {violation}")
        except CellError as error:
            reasons.append(str(error))
    return reasons


def describe_missing_value(row: SampleSheetRow, column: str) -> str:
    """Return why `row` has no valid value for `column`, or "" if it has one."""
    try:
        _require_value(row, column)
    except CellError as error:
        return str(error)
    return ""


def compute_covariate_term(covariate: Covariate, row: SampleSheetRow) -> tuple[float, str]:
    """Return a covariate's contribution to the score, and a note on how its cell was read.

    The term is the level's value, or weight * ((x / per) ** power - center). A missing or
    invalid cell raises CellError; it is never treated as 0.
    """
    column = to_snake_case(covariate.column)
    value = (
        _parse_years_since_quitting(row)
        if column == "years_since_quitting"
        else _require_value(row, column)
    )
    if column == "smoker" and value == "never":
        _parse_years_since_quitting(row)  # `no` may have been meant as "no longer"
    if covariate.weight is None:
        level = _match_level(column, value, tuple(covariate.levels))
        if level is None:
            raise CellError(
                f"{column} {format_clinical_value(value)} has no term in this model, "
                f"which knows {', '.join(covariate.levels)}"
            )
        is_coarser_stage = column == "stage" and parse_clinical_cell(column, level) != value
        return covariate.levels[level], f"stage {value} read as {level}" if is_coarser_stage else ""
    if covariate.yes_no:
        answer = _to_boolean(column, value)
        if answer is None:
            cell = quote_cell(format_clinical_value(value))
            raise CellError(f"{column} {cell} is not understood: write yes or no")
        value = float(answer)
    numeric_value = _require_number(column, value)
    try:
        transformed = math.pow(numeric_value / covariate.per, covariate.power)
    except (OverflowError, ValueError) as error:
        raise CellError(
            f"{column} {format_clinical_value(value)} is outside the model's formula"
        ) from error
    return covariate.weight * (transformed - covariate.center), ""


def _require_value(row: SampleSheetRow, column: str) -> ClinicalValue:
    value = parse_row_value(row, to_snake_case(column))
    if value is None:
        raise CellError(f"the sample sheet gives no {column}")
    return value


def _parse_years_since_quitting(row: SampleSheetRow) -> ClinicalValue:
    smoker = parse_row_value(row, "smoker")
    if smoker not in ("current", "never"):
        return _require_value(row, "years_since_quitting")
    if parse_row_value(row, "years_since_quitting"):
        raise CellError(
            "smoker and years_since_quitting disagree: write former for one who has quit"
        )
    return 0.0


def _require_number(column: str, value: ClinicalValue) -> float:
    numeric_value = to_clinical_number(value)
    if numeric_value is None:
        raise CellError(f"{column} {quote_cell(str(value))} is not understood: write a number")
    return numeric_value


def _to_boolean(column: str, value: ClinicalValue) -> bool | None:
    return value != "never" if column == "smoker" else parse_yes_no(format_clinical_value(value))


def _match_level(column: str, value: ClinicalValue, levels: tuple[str, ...]) -> str | None:
    """Return the level that equals or contains `value`: stage IA2 is in IA, and IA is in I."""
    column = to_snake_case(column)
    # Header normalization is not used here: it would merge ER+ and ER-.
    levels_by_key = {
        format_clinical_value(parse_clinical_cell(column, level) or level).casefold(): level
        for level in levels
    }
    text = format_clinical_value(value)
    for candidate in map(
        str.casefold, list_enclosing_stages(text) if column == "stage" else [text]
    ):
        if candidate in levels_by_key:
            return levels_by_key[candidate]
    answer = _to_boolean(column, value)
    matching_levels = (
        level for level in levels if answer is not None and parse_yes_no(level) is answer
    )
    return next(matching_levels, None)
