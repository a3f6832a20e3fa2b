"""A study's samples from all of its sources as one matrix, with those that are left out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import replace
from typing import Literal

import msgspec
import numpy as np

from assayproc.normalize.state import select_samples
from assayproc.pipeline.blocked_values import select_callable
from assayproc.pipeline.roles import BLANK, get_role
from assayproc.pipeline.settings import Settings
from assayproc.signatures.reasons import Reason, format_reasons
from assayproc.signatures.sample_state import find_differences
from assayproc.study.sources import StudySource, subtract_housekeepers
from assayproc.tables.model import Table, build_table_from_records
from parsers.core.errors import InputError
from parsers.core.message_format import format_count, format_truncated_list
from parsers.core.model import InputFile, Matrix
from parsers.sample_sheet.reader import SampleSheet

_ROW_KEYS = ("sample", "file", "cartridge", "lane", "run")
_SHA256_TAIL = re.compile(r"(?<=[0-9a-f]{8})[0-9a-f]{56}")


class Exclusion(msgspec.Struct, frozen=True):
    """A row of excluded.csv."""

    kind: Literal["sample", "gene"]
    name: str
    cause: str
    detail: str = ""

    @property
    def reason(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


def build_exclusion_table(exclusions: Sequence[Exclusion]) -> Table:
    return build_table_from_records(Exclusion, exclusions, ("kind", "name", "reason"))


class StudyDataset(msgspec.Struct, frozen=True, kw_only=True):
    matrix: Matrix  # the usable samples, on the scale of the input
    # Of every sample, usable or not: its row of the sheet. Where the sheet has no such column,
    # the instrument's files supply `cartridge` or `plate`, and `lot`.
    rows: Mapping[str, Mapping[str, str]]
    unlisted: frozenset[str]  # samples that have no row in the sheet
    sheet: SampleSheet
    exclusions: tuple[Exclusion, ...]
    scale_mismatch: Reason | None  # of most samples
    sources: tuple[StudySource, ...]
    files: tuple[InputFile, ...]
    warnings: tuple[str, ...]

    @property
    def normalization(self) -> Mapping[str, str]:
        """The settings that determined the values. Empty for a matrix of other software."""
        runs = (run for source in self.sources for run in source.runs)
        return next((run.normalization for run in runs if run.normalization), {})

    def exclude_samples(self, exclusions: Sequence[Exclusion]) -> StudyDataset:
        included = set(self.matrix.samples).difference(item.name for item in exclusions)
        matrix = select_samples(self.matrix, included)
        return replace(self, matrix=matrix, exclusions=(*self.exclusions, *exclusions))

    def get_display_name(self, sample: str) -> str:
        return self.rows[sample].get("name") or sample

    def describe_exclusions(self) -> str:
        """Return a sentence that counts the excluded samples by cause, or an empty string."""
        causes = Counter(item.cause for item in self.exclusions)
        counts = format_truncated_list(f"{cause} ({count})" for cause, count in causes.items())
        names = format_truncated_list(item.name for item in self.exclusions)
        return counts and (
            f"Left out {format_count(len(self.exclusions), 'sample')} ({names}): {counts}"
        )


def join_sources(sources: Sequence[StudySource], settings: Settings) -> StudyDataset:
    """Join `sources`, which must have the same genes and normalization and distinct samples."""
    if (sheet := settings.sheet) is None:
        raise InputError("no sample sheet is given", "Give one with --samples")
    if settings.housekeeping:
        sources = [
            subtract_housekeepers(s, settings.housekeeping) if s.matrix.scale == "ct" else s
            for s in sources
        ]
    _require_comparable(sources)
    matrices, exclusions = [], list[Exclusion]()
    for source in sources:
        matrix = select_callable(source.matrix)
        is_measured = ~np.isnan(matrix.values).all(axis=1)
        measured = {name for name, flag in zip(matrix.samples, is_measured, strict=True) if flag}
        by_sample = {name: _find_exclusion(source, name, measured) for name in source.rows}
        exclusions += filter(None, by_sample.values())
        matrices.append(select_samples(matrix, {n for n, item in by_sample.items() if not item}))
    rows = {name: row for source in sources for name, row in source.rows.items()}
    mismatches = {
        sample: reason
        for matrix in matrices
        for sample in matrix.samples
        if (reason := matrix.states[sample].scale_mismatch)
        # Centering a gene changes no difference between samples. Negative values have no log.
        and (reason.code != "looks_centered" or _has_many_negatives(matrix))
    }
    joined = _concatenate_matrices(matrices)
    warnings = [warning for source in sources for warning in source.warnings]
    warnings += _describe_unused_rows(sheet, rows)
    mismatch = next(iter(mismatches.values()), None)
    if mismatch:
        warnings.append(f"In {format_truncated_list(mismatches)}, {mismatch.text}.")
    settings_files = [
        InputFile(item.file, item.sha256) for item in (sheet, settings.plate_map) if item
    ]
    return StudyDataset(
        matrix=joined,
        rows=_add_recorded_columns(rows, sources, sheet),
        unlisted=frozenset(name for name, row in rows.items() if row.keys().isdisjoint(_ROW_KEYS)),
        sheet=sheet,
        exclusions=tuple(exclusions),
        scale_mismatch=mismatch if 2 * len(mismatches) > len(joined.samples) else None,
        sources=tuple(sources),
        files=(
            *dict.fromkeys(file for source in sources for file in source.files),
            *settings_files,
            *settings.files.values(),
        ),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _has_many_negatives(matrix: Matrix) -> bool:
    return matrix.scale == "linear" and bool((matrix.values[:20] < 0).mean() > 0.1)


def _find_exclusion(source: StudySource, sample: str, measured: set[str]) -> Exclusion | None:
    if get_role(source.rows[sample]) == BLANK:
        return Exclusion("sample", sample, "a blank")
    if sample in source.failures:
        return Exclusion("sample", sample, "failed QC", source.failures[sample])
    if sample in measured:
        return None
    state = source.matrix.states.get(sample)
    reasons = state.exclusions if state else ()
    for run in source.runs if state is None else ():
        reasons += run.samples[sample].reasons if sample in run.samples else ()
    cause = "withheld" if reasons else "no normalized values"
    return Exclusion("sample", sample, cause, format_reasons(reasons))


def _require_comparable(sources: Sequence[StudySource]) -> None:
    first, owners = sources[0], dict[str, StudySource]()
    for source in sources:
        if sorted(source.matrix.genes) != sorted(first.matrix.genes):
            differing = sorted({*source.matrix.genes} ^ {*first.matrix.genes})
            raise InputError(
                f"{first.name} and {source.name} have different genes "
                f"({format_truncated_list(differing)})",
                "Give one panel at a time, or the instrument's files with a --reference that "
                "bridges the codesets",
            )
        for sample in source.rows:
            if (owner := owners.setdefault(sample, source)) is not source:
                raise InputError(
                    f"{owner.name} and {source.name} both have a sample named {sample}",
                    "Give each run once. For different samples of one name, give the instrument's "
                    "files or a workspace's export, in which names are unique",
                )
    runs = [(source.name, run) for source in sources for run in source.runs if run.samples]
    if runs and not all(source.runs for source in sources):
        raise InputError(
            "a matrix of other software may be normalized differently from assayproc's results",
            "Give either matrices or results",
        )
    for name, run in runs[1:]:
        first_name, first_run = runs[0]
        if run.recipe != first_run.recipe or run.base_lot != first_run.base_lot:
            settings = find_differences(first_run.normalization or {}, run.normalization or {})
            raise InputError(
                f"the runs of {' and '.join(dict.fromkeys((first_name, name)))} were normalized "
                f"differently ({format_truncated_list(settings) or 'fitted values'}), so their "
                "values do not compare",
                "Give the instrument's files instead, which are then normalized together",
            )


def _concatenate_matrices(matrices: Sequence[Matrix]) -> Matrix:
    first = matrices[0]
    if len(matrices) == 1:
        return first
    values, bounds = [], []
    for matrix in matrices:
        columns = np.argsort(matrix.genes, stable=True)[
            np.argsort(np.argsort(first.genes, stable=True))
        ]
        values.append(matrix.values[:, columns])
        bounds.append(values[-1] * np.nan if matrix.bounds is None else matrix.bounds[:, columns])
    return Matrix(
        samples=tuple(sample for matrix in matrices for sample in matrix.samples),
        genes=first.genes,
        values=np.vstack(values),
        bounds=np.vstack(bounds),
        scale=first.scale,
        platform=first.platform,
    )


def _add_recorded_columns(
    rows: Mapping[str, Mapping[str, str]], sources: Sequence[StudySource], sheet: SampleSheet
) -> dict[str, dict[str, str]]:
    sheet_columns = {key for row in sheet.rows for key in row}
    completed = {name: dict(row) for name, row in rows.items()}
    for run in (run for source in sources for run in source.runs):
        batch_column = "cartridge" if run.assay.platform == "ncounter" else "plate"
        for name in run.samples.keys() & rows.keys():
            sample = run.samples[name]
            batch = _SHA256_TAIL.sub("", ", ".join(sample.batches)).strip()
            for column, value in ((batch_column, batch), ("lot", sample.lot.label)):
                if value and column not in sheet_columns:
                    completed[name][column] = value
    return completed


def _describe_unused_rows(sheet: SampleSheet, rows: Mapping[str, Mapping[str, str]]) -> list[str]:
    used = {tuple(map(row.get, _ROW_KEYS)) for row in rows.values()}
    unused = [
        row.get("sample") or row.get("file") or f"row {line}"
        for line, row in sheet.iter_numbered_rows()
        if tuple(map(row.get, _ROW_KEYS)) not in used
    ]
    if not unused:
        return []
    return [
        f"The input has no sample for {format_count(len(unused), 'row')} of {sheet.file}: "
        f"{format_truncated_list(unused)}."
    ]
