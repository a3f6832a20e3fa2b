"""Process a run from archived inputs, carrying over the lots of earlier revisions."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from assayproc.pipeline.process import process_runs
from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import Settings
from assayproc.workspace import archive
from assayproc.workspace.revisions import ArchivedInput, Revision
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, Run
from parsers.registry import read_sources
lazy from parsers.qpcr.plate_map.confirmation import is_map_name, require_confirmed_map


def process_archived(root: Path, inputs: Sequence[ArchivedInput], settings: Settings) -> Result:
    """Process the archived `inputs`. Raise InputError unless they form exactly one run."""
    results = process_runs(_read_archived(root, inputs, settings), settings)
    if len(results) != 1:
        raise InputError(
            f"with these settings its files are {len(results)} runs, not one",
            "Keep the assay or sample sheet that ties them together",
            file=format_truncated_list(input_file.name for input_file in inputs),
        )
    return results[0]


def check_replacement_map(
    root: Path,
    previous: Revision,
    stored: Settings,
    settings: Settings,
    chosen_files: Sequence[str],
) -> list[str]:
    """Raise InputError if a new plate map contradicts the run, unless `chosen_files` names it.

    Return the other `chosen_files`. An earlier revision's choice does not cover a new map.
    """
    if not (plate_map := settings.plate_map):
        return list(chosen_files)
    if plate_map != stored.plate_map:
        runs = _read_archived(root, previous.inputs, settings)
        require_confirmed_map(runs, plate_map, chosen_files)
    return [name for name in chosen_files if not is_map_name(plate_map, name)]


def _read_archived(root: Path, inputs: Sequence[ArchivedInput], settings: Settings) -> list[Run]:
    sources = (archive.load_archived_source(root, file.sha256, file.name) for file in inputs)
    read_result = read_sources(sources, settings.reader_options)
    if read_result.rejected or not read_result.runs:
        raise (read_result.rejected or read_result.passed_over)[0]
    return read_result.runs


def inherit_lot(previous: Revision, previous_settings: Settings, settings: Settings) -> Settings:
    """Return `settings` with the run's lot, even if that came from a replaced sample sheet."""
    lots = {sample.lot for sample in previous.samples}  # includes "": a blank lot must stay blank
    lot = previous_settings.lot or settings.lot
    if any(lots) and lot not in lots and settings.sheet != previous_settings.sheet:
        lot = min(lots) if len(lots) == 1 else ""
    return replace(settings, lot=lot)


def require_lots(previous: Revision, result: Result) -> None:
    """Raise InputError if a sample has lost the lot that it had in `previous`.

    Only a lot shared by all samples can be inherited without the sheet that gave it.
    """
    samples_without_lot = [
        sample.name
        for sample in previous.samples
        if sample.lot
        and sample.name in result.annotations
        and not result.annotations[sample.name].get("lot")
    ]
    if samples_without_lot:
        raise InputError(
            f"the run has the lots {previous.lot}, and the sheet gives none for "
            f"{format_truncated_list(samples_without_lot)}",
            "Give each sample its lot in a `lot` column",
            file=result.settings.sheet.file if result.settings.sheet else "",
        )


def map_sample_file_hashes(result: Result) -> dict[str, str]:
    """Return the SHA-256 of each sample's input file, by sample."""
    if isinstance(result.run, CountRun):
        return {sample.name: sample.file.sha256 for sample in result.run.samples}
    samples = result.plates.samples if result.plates else {}
    return {name: sample.file.sha256 for name, sample in samples.items()}
