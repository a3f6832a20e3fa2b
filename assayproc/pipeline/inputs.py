"""Reading of user-supplied paths, where finding no results is an error."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, PlateRun, Run
from parsers.core.reader_options import NO_OPTIONS, ReaderOptions
from parsers.core.source import load_source
from parsers.registry import ReadResult, read_paths
lazy from parsers.counts.merge import join_codesets
lazy from parsers.qpcr.merge import join_plate_runs
lazy from parsers.qpcr.plate_map.apply import apply_plate_map
lazy from parsers.qpcr.plate_map.confirmation import require_confirmed_map
lazy from parsers.qpcr.plate_map.reader import read_plate_map


def read_input_paths(
    paths: Sequence[Path],
    options: ReaderOptions = NO_OPTIONS,
    progress: Callable[[Sequence[Path]], Iterable[Path]] = iter,
    *,
    needs_digests: bool = True,
) -> ReadResult:
    result = read_paths(paths, options, progress, needs_digests=needs_digests)
    if result.runs or result.rejected:
        return result
    if len(result.passed_over) == 1:
        raise result.passed_over[0]
    passed_over = format_truncated_list(
        (f"{error.file} {error.problem}" for error in result.passed_over), 3
    )
    raise InputError(
        "holds no nCounter, HTG or qPCR results" + (f" ({passed_over})" if passed_over else ""),
        "Give RCC files, HTG Parser exports or qPCR results tables",
        file=format_truncated_list(map(str, paths), 3),
    )


def combine_runs(
    runs: Sequence[Run], plate_map: Path | None = None, options: ReaderOptions = NO_OPTIONS
) -> Run:
    """Combine `runs` into one run. Raise InputError if they mix counts and qPCR wells."""
    counts = [run for run in runs if isinstance(run, CountRun)]
    plates = [run for run in runs if isinstance(run, PlateRun)]
    if counts and plates:
        raise InputError(
            "counts and qPCR wells cannot share a table", "Give the files of one platform at a time"
        )
    if counts:
        return join_codesets(counts)
    if plate_map:
        loaded_map = read_plate_map(load_source(plate_map), options)
        require_confirmed_map(plates, loaded_map, options.chosen_files)
        plates = [apply_plate_map(run, loaded_map) for run in plates]
    return join_plate_runs(plates)
