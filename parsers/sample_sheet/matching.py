"""Matching of sample sheet rows to samples.

Rows are matched by `sample`, by `file`, or by `cartridge` and `lane`. A `run` column
restricts a row to one run.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import replace

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, Sample
from parsers.core.source import is_rcc_file_name
from parsers.sample_sheet.reader import (
    INSTRUMENT_NAME,
    SampleSheet,
    get_row_file_name,
    normalize_file_name,
    normalize_sample_name,
)
from parsers.sample_sheet.run_column import RunFilter
lazy from parsers.counts.merge import add_name_suffix

_EXPORT_NAME = re.compile(r"(.+)\.(?:csv|tsv|txt|xlsx?|rdml|eds)")
_ABSOLUTE_PATH = re.compile(r"[\\/~]|[A-Za-z]:")
_PATH_SEPARATOR = re.compile(r"[\\/]|\.(?:zip|tar|tgz|tar\.gz)!")
_NumberedRow = tuple[int, dict[str, str]]  # a row's line, and the row


def match_sheet(
    sheet: SampleSheet,
    samples: Sequence[Sample],
    run: str = "",
    *,
    run_names: Mapping[str, Sequence[str]] = {},
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return each sample's row by sample name ({} if it has none), and warnings.

    `run` is the run's name in a workspace. Without it, a row's `run` is compared with the inputs.
    """
    index = _SampleIndex(samples)
    run_filter = None if run else RunFilter(sheet, samples, run_names)
    # Labs reuse cartridge IDs. If `sample` holds lane names, do not fall back to the lane.
    uses_lane_names = any(index.find_by_name(row.get("sample", "")) for row in sheet.rows)
    rows_by_sample: dict[str, list[_NumberedRow]] = defaultdict(list)
    unused = []
    directories = {tuple(_list_parents(row["file"])) for row in sheet.rows if "file" in row}
    has_several_directories = len(directories - {()}) > 1
    for line, row in sheet.iter_numbered_rows():
        if run and row.get("run", run).casefold() != run.casefold():
            continue
        candidates = index.find_by_row(row, uses_lane_names=uses_lane_names)
        # One absolute directory for all rows only says where the files once were.
        if "file" in row and (has_several_directories or not _ABSOLUTE_PATH.match(row["file"])):
            candidates = [
                sample for sample in candidates if not _is_in_other_directory(sample, row)
            ]
        if run_filter:
            candidates = run_filter.select_samples(candidates, row, line)
        if len(candidates) > 1:
            raise InputError(
                f"the row fits {len(candidates)} samples "
                f"({format_truncated_list(sample.name for sample in candidates)})",
                "Give each its own row, with that name under `sample`",
                file=sheet.file,
                location=f"row {line}",
            )
        if candidates:
            rows_by_sample[candidates[0].name].append((line, row))
        else:
            identifiers = (row[key] for key in ("sample", "file") if key in row)
            run_suffix = f" (run {row['run']})" if run_filter and "run" in row else ""
            unused.append((" in ".join(identifiers) or f"row {line}") + run_suffix)

    matched = {
        sample.name: _select_row(
            sheet,
            sample,
            rows_by_sample[sample.name],
            has_run=bool(sample.file.name or run or run_names.get(sample.name)),
        )
        for sample in samples
    }
    warnings = []
    if missing := [name for name, row in matched.items() if not row]:
        warnings.append(
            f"{sheet.file} has no row for {len(missing)} of {len(matched)} samples: "
            f"{format_truncated_list(missing)}."
            + (
                f" Its rows that match no sample: {format_truncated_list(unused)}."
                if unused
                else ""
            )
            + (f" {_suggest_sheet_fix(sheet, index)}" if len(missing) == len(matched) else "")
        )
    return matched, warnings


def match_rows_to_files(
    sheet: SampleSheet, files: Iterable[InputFile], run: str = ""
) -> dict[InputFile, dict[str, str]]:
    """Return each file's row, from a `sheet` whose rows describe whole exports."""
    exports = [Sample(name=file.name, file=file) for file in dict.fromkeys(files)]
    rows, _ = match_sheet(sheet, exports, run)
    return {export.file: rows[export.name] for export in exports}


def replace_rows(sheet: SampleSheet, rows: Sequence[_NumberedRow]) -> SampleSheet:
    return replace(sheet, rows=tuple(row for _, row in rows), lines=tuple(line for line, _ in rows))


def _suggest_sheet_fix(sheet: SampleSheet, index: _SampleIndex) -> str:
    """Suggest a fix for a sheet that matches no sample."""
    rows = sheet.rows[:1000]
    for row in rows:
        for sample in index.find_by_row(row, uses_lane_names=False):
            if _is_in_other_directory(sample, row):
                return (
                    f"{row['file']} is in another directory than {sample.file.name}: "
                    "correct or delete the directory under `file`."
                )
    cells = [cell for row in rows for cell in row.items()]
    for key, text in cells:
        if key not in ("sample", "file") and index.find_by_name(text):
            expected_header = "file" if is_rcc_file_name(text) else "sample"
            return f"Their names are under `{key}`: head that column `{expected_header}`."
    fix = "`assayproc template samples` writes a sheet with the right names"
    if any(key == "sample" and index.has_id(text) for key, text in cells):
        return f"A lane goes by its file's name, as the ID inside is often repeated: {fix}."
    return f"If it is meant for them, {fix}."


def _select_row(
    sheet: SampleSheet, sample: Sample, rows: list[_NumberedRow], *, has_run: bool
) -> dict[str, str]:
    """Select the most specific of `rows`: by run, then file, then lane. Raise on a conflict."""
    if len(rows) == 1:
        return dict(rows[0][1])
    file, lane = normalize_file_name(sample.file.name), _get_sample_lane_key(sample)
    if has_run:
        rows = [(line, row) for line, row in rows if "run" in row] or rows
    rows = [(line, row) for line, row in rows if get_row_file_name(row) == file] or rows
    rows = [(line, row) for line, row in rows if _get_row_lane_key(row) == lane] or rows
    for line, row in rows[1:]:
        if row != rows[0][1]:
            raise InputError(
                f"sample {sample.name} has two different rows",
                "Delete one of them",
                file=sheet.file,
                location=f"rows {rows[0][0]} and {line}",
            )
    return dict(rows[0][1]) if rows else {}


class _SampleIndex:
    """Samples indexed by every identifier that a sheet row can use."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples_by_key: dict[tuple[str, str], list[Sample]] = defaultdict(list)
        for sample in samples:
            # With the suffixed name that it gets in a run where another sample has its name.
            names = {sample.name, sample.shared_name}
            if sample.file.sha256:
                names.add(add_name_suffix(sample, sample.file.sha256).name)
            keys = {
                ("name", sample.name),
                *(("loose name", normalize_sample_name(name)) for name in names if name),
                ("file", normalize_file_name(sample.file.name)),
                ("lane", _get_sample_lane_key(sample) or ""),
                ("id", sample.lane.sample_id if sample.lane else ""),
            }
            for key in keys:
                self._samples_by_key[key].append(sample)

    def find_by_name(self, name: str) -> list[Sample]:
        return self._get_samples("name", name) or self._get_samples(
            "loose name", normalize_sample_name(name)
        )

    def has_id(self, name: str) -> bool:
        return bool(self._get_samples("id", name))

    def find_by_row(self, row: dict[str, str], *, uses_lane_names: bool) -> list[Sample]:
        """Return the samples that `row` names; its file and lane break ties or are the fallback."""
        name, file = row.get("sample", ""), get_row_file_name(row)
        by_name = [
            sample for sample in self.find_by_name(name) if not _is_from_other_export(sample, file)
        ]
        by_file = self._get_samples("file", file)
        by_lane = self._get_samples("lane", _get_row_lane_key(row))
        is_rcc = is_rcc_file_name(row.get("file", ""))
        if is_rcc and not by_file:  # a table's columns are named after their RCC files
            by_file = self.find_by_name(file)
        if by_name:
            if by_file:  # a row about another file of this run is not about this sample
                by_name = _intersect_samples(by_name, by_file)
            return _intersect_samples(by_name, by_lane) or by_name
        if file:
            candidates = _intersect_samples(by_file, by_lane) or by_file
            # A plate's file holds many samples; a name that is none of theirs means none of them.
            return [sample for sample in candidates if sample.lane or is_rcc or not name]
        is_lane_name = uses_lane_names or is_rcc_file_name(name) or INSTRUMENT_NAME.fullmatch(name)
        return [] if name and is_lane_name else by_lane

    def _get_samples(self, kind: str, key: str) -> list[Sample]:
        return self._samples_by_key.get((kind, key), []) if key else []


def _intersect_samples(samples: list[Sample], others: list[Sample]) -> list[Sample]:
    names = {sample.name for sample in others}
    return [sample for sample in samples if sample.name in names]


def _is_from_other_export(sample: Sample, file: str) -> bool:
    """Return whether `file` is not the export of `sample`: every plate has a Sample 1."""
    export_match = _EXPORT_NAME.fullmatch(file)
    if not export_match or sample.lane or not sample.file.name:
        return False
    sample_file = normalize_file_name(sample.file.name)
    return export_match[1] not in (sample_file, sample_file.rpartition(".")[0])


def _is_in_other_directory(sample: Sample, row: dict[str, str]) -> bool:
    """Whether the row's `file` has the name of the sample's file, and another directory.

    The trailing directories that both paths state are compared; for an absolute path, only the
    last, because the data may have been moved. An instrument's own file name is unique anywhere.
    """
    path = row.get("file", "")
    if not (stated := _list_parents(path)):
        return False
    file = get_row_file_name(row)
    if file != normalize_file_name(sample.file.name) or INSTRUMENT_NAME.fullmatch(file):
        return False
    actual = _list_parents(sample.file.name)
    if _ABSOLUTE_PATH.match(path):
        stated = stated[:1]
    return any(a != b for a, b in zip(stated, actual, strict=False))


def _list_parents(path: str) -> list[str]:
    """Return the directories and archives of `path`, innermost first. `run.zip` is `run`."""
    parts = _PATH_SEPARATOR.split(path.casefold())[:-1]
    return [part for part in reversed(parts) if part not in ("", ".", "..")]


def _get_row_lane_key(row: dict[str, str]) -> str:
    return _make_lane_key(row.get("cartridge", ""), row.get("lane", ""))


def _get_sample_lane_key(sample: Sample) -> str | None:
    return _make_lane_key(sample.lane.cartridge, str(sample.lane.number)) if sample.lane else None


def _make_lane_key(cartridge: str, lane: str) -> str:
    return f"{cartridge.strip().casefold()}\n{lane.lstrip('0')}" if cartridge and lane else ""
