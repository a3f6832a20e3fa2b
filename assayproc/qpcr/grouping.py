"""Grouping of qPCR plates into runs, and matching of their samples to sheet rows."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from assayproc.qpcr.model import QpcrSettings
from assayproc.qpcr.samples import TiedPlates, build_run_layout
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, PlateRun, Sample
from parsers.qpcr.keywords import parse_role
from parsers.qpcr.merge import join_plate_runs
from parsers.sample_sheet.reader import SampleSheet
lazy from assayproc.qpcr.paired_sheet import redirect_paired_files
lazy from parsers.sample_sheet.matching import match_rows_to_files, match_sheet, replace_rows


def group_plates(
    runs: Sequence[PlateRun],
    settings: QpcrSettings,
    sheet: SampleSheet | None,
    *,
    housekeeping: Sequence[str] = (),
    run_name: str = "",
) -> list[PlateRun]:
    """Return one run per set of tied plates, and one per panel of the other exports.

    A panel is a set of targets with one Cq method and one choice of reference genes, since
    only then do the values belong in one matrix.
    """
    plate_sets = _read_plate_sets(sheet, runs, run_name) if sheet else {}
    groups: dict[Hashable, list[PlateRun]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: [(file.name, file.sha256) for file in run.files]):
        if plate_set := next((plate_sets[f] for f in run.files if f in plate_sets), ""):
            groups[plate_set].append(run)
        else:
            groups[None if settings.tie_plates else _make_panel_key(run, housekeeping)].append(run)
    joined = [
        join_plate_runs(members, TiedPlates if isinstance(key, str) else PlateRun)
        for key, members in groups.items()
    ]
    return _warn_of_target_spellings(joined) if len(joined) > 1 else joined


def match_plate_sheet(
    run: PlateRun, settings: QpcrSettings, sheet: SampleSheet | None, run_name: str = ""
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return each sample's sheet row by its name in qc.csv, and warnings.

    A row with a `file` and no `sample` applies to the whole export. A control's row applies
    on every plate. A patient's row that matches samples on several plates is an error.
    """
    if sheet is None:
        return {}, []
    sheet = redirect_paired_files(sheet, run.plates)
    samples = build_run_layout(run, settings).samples
    patients = {
        sample.original_name.casefold() for sample in samples.values() if sample.is_quantified
    }
    non_patient_names = {
        row["sample"].casefold() for row in sheet.rows if "sample" in row
    } - patients
    # Blanks and standards need no row, and may bear a patient's name.
    sheet_samples = [
        Sample(name=sample.name, file=sample.file, shared_name=sample.original_name)
        for sample in samples.values()
        if sample.original_name
        and (sample.is_quantified or sample.original_name.casefold() in non_patient_names)
    ]
    names = defaultdict(list)
    for sample in sheet_samples:
        names[sample.shared_name.casefold()].append(sample.name)
    sample_rows, export_rows = [], []
    for line, row in sheet.iter_numbered_rows():
        if "sample" not in row:
            export_rows.append((line, row))
        elif "file" not in row and parse_role(row.get("role", "sample")) != "unknown":
            matching_names = names.get(row["sample"].casefold(), [row["sample"]])
            sample_rows += [(line, {**row, "sample": name}) for name in matching_names]
        else:
            sample_rows.append((line, row))
    rows, warnings = (
        match_sheet(replace_rows(sheet, sample_rows), sheet_samples, run_name)
        if sample_rows
        else ({}, [])
    )
    by_file = match_rows_to_files(
        replace_rows(sheet, export_rows), (plate.file for plate in run.plates), run_name
    )
    return {n: {**by_file[s.file], **rows.get(n, {})} for n, s in samples.items()}, warnings


def describe_target_spellings(groups: Sequence[Mapping[str, str]]) -> list[tuple[str, ...]]:
    """Return each group's warnings of targets that another group spells in another letter case.

    Each of `groups` maps its targets to the name of a plate or run that has them.
    """
    # By target in lower case: the first plate that has each spelling.
    plates: dict[str, dict[str, str]] = defaultdict(dict)
    for targets in groups:
        for target, plate in targets.items():
            plates[target.casefold()].setdefault(target, plate)
    warnings: list[tuple[str, ...]] = []
    for targets in groups:
        variants = dict.fromkeys(
            " / ".join(f"{name} on {plate}" for name, plate in spellings.items())
            for target in targets
            if not (spellings := plates[target.casefold()]).keys() <= targets.keys()
        )
        warning = (
            f"Targets that differ only in letter case are kept apart, so their plates have "
            f"separate results: {format_truncated_list(variants)}. If they are one target, "
            "correct the name in a plate map, or export again."
        )
        warnings.append((warning,) if variants else ())
    return warnings


def _warn_of_target_spellings(runs: Sequence[PlateRun]) -> list[PlateRun]:
    targets = [{well.target or well.page: well.plate for well in run.wells} for run in runs]
    return [
        copy.replace(run, warnings=(*run.warnings, *warnings))
        for run, warnings in zip(runs, describe_target_spellings(targets), strict=True)
    ]


def _make_panel_key(run: PlateRun, housekeeping: Sequence[str]) -> Hashable:
    return (
        frozenset(filter(None, (well.target or well.page for well in run.wells)))
        or frozenset(well.dye for well in run.wells),
        frozenset(plate.cq_method for plate in run.plates),
        frozenset(housekeeping or (gene for p in run.plates for gene in p.reference_genes)),
    )


def _read_plate_sets(
    sheet: SampleSheet, runs: Sequence[PlateRun], run_name: str
) -> dict[InputFile, str]:
    """Return each export's `plate_set` from the sample sheet."""
    sheet = redirect_paired_files(sheet, [plate for run in runs for plate in run.plates])
    ties: list[tuple[int, dict[str, str]]] = []
    for line, row in sheet.iter_numbered_rows():
        if "plate_set" in row:
            if "file" not in row:
                raise InputError(
                    "the row has a `plate_set` but no `file`",
                    "Give the name of the plate's export under `file`",
                    file=sheet.file,
                    location=f"row {line}",
                )
            ties.append(
                (line, {key: row[key] for key in ("file", "plate_set", "run") if key in row})
            )
    files = (file for run in runs for file in run.files)
    rows = match_rows_to_files(replace_rows(sheet, ties), files, run_name)
    return {file: row["plate_set"] for file, row in rows.items() if row}
