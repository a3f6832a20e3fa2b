"""Sample sheet rows that name a run's `.eds` when its export is read, or the reverse."""

from collections.abc import Sequence

from msgspec.structs import replace

from parsers.core.errors import InputError
from parsers.core.model import InputFile, Plate
from parsers.core.source import get_base_name
from parsers.sample_sheet.reader import SampleSheet
lazy from parsers.qpcr.pairing import is_named_file


def redirect_paired_files(sheet: SampleSheet, plates: Sequence[Plate]) -> SampleSheet:
    """Return `sheet` with each `file` cell that names a paired file changed to the file read."""
    if not any(plate.paired for plate in plates):
        return sheet
    replacements = {}
    for cell in {row["file"] for row in sheet.rows if "file" in row}:
        matches = [p for p in plates if any(_matches_cell(file, cell) for file in p.all_files)]
        if all(_matches_cell(plate.file, cell) for plate in matches):
            continue
        if len(matches) > 1:
            raise InputError(
                f"`file` {cell} fits {len(matches)} plates",
                "Add its directory, or process the plates separately",
                file=sheet.file,
            )
        replacements[cell] = matches[0].file.name
    rows = tuple(
        {**row, "file": replacements[row["file"]]} if row.get("file") in replacements else row
        for row in sheet.rows
    )
    return replace(sheet, rows=rows)


def _matches_cell(file: InputFile, cell: str) -> bool:
    """A cell's directories are compared only if the file's own name has some."""
    if get_base_name(file.name) == file.name:
        cell = get_base_name(cell)
    return any(is_named_file(name, cell) for name in (file.name, file.name.rpartition(".")[0]))
