"""Matching of a sample sheet to a matrix, so that the sheet of a run also fits its results."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from assayproc.pipeline.controls import matches_sample_pattern
from assayproc.pipeline.sample_metadata import SampleMetadata
from assayproc.signatures.clinical import is_control
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, Sample
from parsers.sample_sheet.matching import match_rows_to_files, match_sheet, replace_rows
from parsers.sample_sheet.reader import (
    SampleSheet,
    get_row_file_name,
    normalize_file_name,
    normalize_sample_name,
)

_NO_FILE = InputFile("", "")


def match_matrix_sheet(
    sheet: SampleSheet, names: Sequence[str], metadata: Mapping[str, SampleMetadata]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return the sheet's row for each of `names`, and warnings.

    `P1 (plate1)` matches a row `P1` whose `file` or `run` is its own, and a control's row `P1`.
    """
    listed = {row.get("sample") for row in sheet.rows}
    controls = [row for row in sheet.rows if is_control(row) and "sample" in row]
    pooled = {
        name: dict(row)
        for name in names
        if name.endswith(")") and name not in listed
        for row in controls
        if matches_sample_pattern(f"{row['sample']} (*)", name, {})
    }
    sheet_files = {get_row_file_name(row) for row in sheet.rows if "file" in row}
    samples = [_restore_sample(name, metadata.get(name), sheet_files) for name in names]
    run_names = {name: sample.run_names for name, sample in metadata.items()}
    others = [sample for sample in samples if sample.name not in pooled]
    ambiguous = _find_ambiguous_rows(sheet, others, run_names)
    files = dict.fromkeys(sample.file for sample in samples if sample.file.name)
    sample_rows, export_rows = [], []
    for line, row in sheet.iter_numbered_rows():
        if files and "sample" not in row:
            export_rows.append((line, row))
        elif line not in ambiguous:
            sample_rows.append((line, row))
    rows, warnings = (
        match_sheet(replace_rows(sheet, sample_rows), others, run_names=run_names)
        if sample_rows or not export_rows
        else ({}, [])
    )
    if ambiguous:
        warnings.append(
            f"{sheet.file} does not say which plate or run these samples are from, so their rows "
            f"are not used: {format_truncated_list(dict.fromkeys(ambiguous.values()))}. Add a "
            "`file` or `run` column, or use the names of qc.csv."
        )
    rows |= pooled
    by_file = match_rows_to_files(replace_rows(sheet, export_rows), files) if export_rows else {}
    return {s.name: by_file.get(s.file, {}) | rows.get(s.name, {}) for s in samples}, warnings


def _restore_sample(
    name: str, metadata: SampleMetadata | None, sheet_files: Container[str]
) -> Sample:
    if metadata is None:
        return Sample(name=name, file=_NO_FILE)
    # A workspace's export appends the run to a name that several runs have.
    suffix = f" ({metadata.run_names[0]})" if metadata.run_names else ""
    original_name = metadata.original_name or name.removesuffix(suffix)
    named_files = (file for file in metadata.files if normalize_file_name(file) in sheet_files)
    return Sample(
        name=name,
        file=InputFile(next(named_files, metadata.files[0]), "") if metadata.files else _NO_FILE,
        shared_name=original_name if original_name != name else "",
    )


def _find_ambiguous_rows(
    sheet: SampleSheet, samples: Sequence[Sample], run_names: Mapping[str, Sequence[str]]
) -> dict[int, str]:
    """Return by line the names that several plates or runs share, if the row names none of them.

    Only one sample of that name may be in the matrix, since another may have failed QC.
    """
    samples_by_name = defaultdict(list)
    for sample in samples:
        if sample.shared_name:
            samples_by_name[normalize_sample_name(sample.shared_name)].append(sample)
    if not samples_by_name:
        return {}
    exact_names = {sample.name for sample in samples}
    return {
        line: row["sample"]
        for line, row in sheet.iter_numbered_rows()
        if (candidates := samples_by_name.get(normalize_sample_name(row.get("sample", ""))))
        and row["sample"] not in exact_names
        and not any(_matches_source(row, sample, run_names[sample.name]) for sample in candidates)
    }


def _matches_source(row: Mapping[str, str], sample: Sample, run_names: Sequence[str]) -> bool:
    """Whether the row's `file` or `run` is that of `sample`."""
    file = normalize_file_name(sample.file.name)
    if file and get_row_file_name(row) in (file, file.rpartition(".")[0]):
        return True
    return "run" in row and row["run"].casefold() in map(str.casefold, run_names)
