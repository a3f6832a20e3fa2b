"""The sample sheet's `run` column, for files that are processed outside a workspace.

A row that matches a sample but has another `run`:

- applies, if it has an instrument's lane name, or a run number beside a `file` or `cartridge`;
- is another run's row, if other rows name an input;
- otherwise applies in a `StudySheet`, and raises InputError in any other sheet.
"""

from collections.abc import Mapping, Sequence

from msgspec import structs

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.model import Sample
from parsers.core.names import tokenize_name
from parsers.sample_sheet.reader import INSTRUMENT_NAME, SampleSheet, get_row_file_name


class StudySheet(SampleSheet, frozen=True):
    """A sheet of one study's samples, in which `run` may be a factor and name no input."""


def to_study_sheet(sheet: SampleSheet) -> StudySheet:
    return StudySheet(**structs.asdict(sheet))


class RunFilter:
    """Compares each row's `run` with the names of the runs that its samples come from."""

    def __init__(
        self,
        sheet: SampleSheet,
        samples: Sequence[Sample],
        run_names: Mapping[str, Sequence[str]] = {},
    ) -> None:
        """`run_names` is for samples without a file, such as those of a result directory."""
        self._sheet = sheet
        cells = {row["run"] for row in sheet.rows if "run" in row}
        self._names_by_sample = {
            sample.name: run_names.get(sample.name) or list_run_names(sample)
            for sample in (samples if cells else ())
        }
        self._keys_by_sample = {
            sample: set(map(_to_run_key, names)) for sample, names in self._names_by_sample.items()
        }
        input_keys = set().union(*self._keys_by_sample.values())
        self._has_input_names = not input_keys.isdisjoint(map(_to_run_key, cells))

    def select_samples(
        self, candidates: list[Sample], row: Mapping[str, str], line: int
    ) -> list[Sample]:
        """Return the `candidates` of the row's run. Raise InputError if that run is ambiguous."""
        if "run" not in row or not candidates or not self._names_by_sample[candidates[0].name]:
            return candidates
        key = _to_run_key(row["run"])
        if matches := [s for s in candidates if key in self._keys_by_sample[s.name]]:
            return matches
        if _identifies_measurement(row, candidates[0]):
            return candidates
        if self._has_input_names:
            return []
        if isinstance(self._sheet, StudySheet):
            return candidates
        sample = candidates[0]
        name = self._names_by_sample[sample.name][0]
        raise InputError(
            f"the row's `run` is {quote_cell(row['run'])}, and sample {sample.name} is from "
            f"{name}: the row may describe this sample, or another run's sample of that name",
            f"If it is this run's row, write {name} under `run`, or rename that column to "
            "`batch`. Otherwise add this run's rows, or give no sample sheet",
            file=self._sheet.file,
            location=f"row {line}",
        )


def _identifies_measurement(row: Mapping[str, str], sample: Sample) -> bool:
    """Whether `row` has a lane's unique name, or a file or lane beside a run number."""
    names = (row.get("sample", ""), get_row_file_name(row))
    if any(INSTRUMENT_NAME.match(name) for name in names):
        return True
    has_source = "file" in row or bool(sample.lane and "cartridge" in row)
    return has_source and row["run"].isdecimal()


def list_run_names(sample: Sample) -> tuple[str, ...]:
    """Return the names of the sample's cartridge or export, and of its directory or archive."""
    *parents, file_name = sample.file.name.replace("\\", "/").replace("!", "/").split("/")
    names = [file_name, file_name.rpartition(".")[0]]
    if lane := sample.lane:
        names[:0] = [lane.cartridge, f"{sample.date}_{lane.cartridge or lane.scanner}"]
    names += [name for parent in parents[-1:] for name in (parent, parent.removesuffix(".zip"))]
    return tuple(dict.fromkeys(name for name in names if any(map(str.isalnum, name))))


def _to_run_key(name: str) -> str:
    """Normalize `name` so that `Run 02`, `run2` and `2` are equal."""
    return " ".join(tokenize_name(name)).removeprefix("run ")
