"""The `read`, `process`, `template` and `reference` commands."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from assayproc.cli.options import (
    FILE,
    PLATFORM,
    SCALE,
    accept_option,
    add_fitting_options,
    add_settings_options,
    columns_option,
    exclude_option,
    formats_option,
    no_report_option,
    omit_well_option,
    out_option,
    plate_map_option,
    print_message,
    print_table,
    use_file_option,
    worksheet_option,
)
from assayproc.cli.summaries import (
    print_labelled_lines,
    print_reference_summary,
    print_result_summary,
)
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
lazy from assayproc.api.runs import fit_reference, write
lazy from assayproc.output.results import require_no_results
lazy from assayproc.output.templates import build_sheet_template, render_assay_template
lazy from assayproc.pipeline.inputs import combine_runs, read_input_paths
lazy from assayproc.pipeline.process import process_read_result
lazy from assayproc.pipeline.settings import load_settings
lazy from assayproc.second_process import use_second_process
lazy from assayproc.tables.run_tables import build_raw_table
lazy from parsers.core.reader_options import ReaderOptions, parse_reader_options
lazy from parsers.registry import ReadResult

_PATHS_ARGUMENT = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=Path)


@click.command()
@_PATHS_ARGUMENT
@plate_map_option
@worksheet_option
@columns_option
@use_file_option
def read(
    paths: tuple[Path, ...],
    plate_map: Path | None,
    worksheet: tuple[str, ...],
    columns: str,
    use_file: tuple[str, ...],
) -> None:
    """Print instrument files as one table, raw.csv.

    A PATH is a file, a directory, or a zip, tar or gz of them.

    \b
    Example:
      assayproc read my-run.zip > raw.csv
    """
    with use_second_process(paths):
        options = parse_reader_options(worksheet, columns, use_file)
        read_result = _read_inputs(paths, options)
    if read_result.runs:
        run = combine_runs(read_result.runs, plate_map, options)
        print_labelled_lines("Warning", run.warnings)
        print_table(build_raw_table(run))
    _exit_on_errors(read_result.rejected)


@click.command()
@_PATHS_ARGUMENT
@out_option
@add_settings_options
@exclude_option
@accept_option
@omit_well_option
@click.option("--reason", default="", help="Why, for the outputs. Needed with a decision by hand.")
@formats_option
@no_report_option
def process(
    paths: tuple[Path, ...], out: Path, formats: tuple[str, ...], no_report: bool, **options: Any
) -> None:
    """Check, normalize and score instrument files.

    A PATH is a file, a directory, or a zip, tar or gz of them. Each panel gets a subdirectory if
    there are several. A sample that fails QC is a result; a bad file is listed, and exits 1.

    \b
    Example:
      assayproc process my-run.zip --signature hamaneh2022 --out results
    """
    with use_second_process(paths):
        require_no_results(out)
        settings = load_settings(**options)
        batch = process_read_result(_read_inputs(paths, settings.reader_options), settings)
        output_directories = write(batch, out, formats=formats, report=not no_report)
    for result, output_directory in zip(batch.results, output_directories, strict=True):
        print_result_summary(result)
        print_message(
            f"  Results: {output_directory if no_report else output_directory / 'report.html'}"
        )
    unfinished = [
        InputError(r.problem.problem, r.problem.fix, r.problem.file or r.name, r.problem.location)
        for r in batch.results
        if r.problem
    ]
    _exit_on_errors([*batch.rejected, *unfinished])


@click.command()
@click.argument("kind", type=click.Choice(["assay", "samples"], case_sensitive=False))
@_PATHS_ARGUMENT
@add_settings_options
def template(kind: str, paths: tuple[Path, ...], **options: Any) -> None:
    """Print a starter assay or sample sheet, filled in from these runs.

    \b
    Examples:
      assayproc template samples my-run.zip > samples.csv
      assayproc template assay my-run.zip > my-assay.toml
    """
    settings = load_settings(**options)
    batch = process_read_result(_read_inputs(paths, settings.reader_options), settings)
    if kind == "samples" and batch.results:
        print_table(build_sheet_template(batch.results))
    elif len(batch.results) > 1:
        raise InputError(
            f"an assay is for one panel, and these hold "
            f"{format_truncated_list(r.name for r in batch.results)}",
            "Give the files of one panel",
        )
    elif batch.results:
        click.echo(render_assay_template(batch.results[0]), nl=False)
    _exit_on_errors(batch.rejected)


@click.command()
@_PATHS_ARGUMENT
@click.option("--out", type=FILE, required=True, help="A new JSON file.")
@add_fitting_options
@click.option(
    "--base-lot", metavar="LOT", help="The lot that sets the scale. Default: the largest."
)
@click.option("--extend", type=FILE, help="An earlier reference to add lots to. Its numbers stay.")
@click.option("--scale", type=SCALE, help="PATH is an expression matrix on this scale.")
@click.option("--platform", type=PLATFORM, help="The matrix is this platform's expression.csv.")
def reference(paths: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Fit and freeze whatever needs other samples: lot factors, means and SDs, targets.

    The sample sheet gives each sample's `lot`; one `specimen` on two lots bridges them.

    \b
    Examples:
      assayproc reference validation-runs --samples samples.csv --out reference.json
      assayproc reference bridge-runs --samples bridge.csv --extend reference.json --out lot2.json
    """
    if options["platform"] and not options["scale"]:
        raise click.UsageError("--platform is for a matrix, which needs --scale too.")
    print_reference_summary(fit_reference(paths, out, **options))
    print_message(f"Reference: {out}")


def _read_inputs(paths: Sequence[Path], options: ReaderOptions) -> ReadResult:
    read_result = read_input_paths(paths, options, progress=_show_progress)
    print_labelled_lines("Passed over", map(str, read_result.passed_over))
    return read_result


def _show_progress(files: Sequence[Path]) -> Iterable[Path]:
    if len(files) < 500 or not sys.stderr.isatty():
        yield from files
    else:
        with click.progressbar(files, label="Reading", file=sys.stderr) as bar:
            yield from bar


def _exit_on_errors(errors: Sequence[InputError]) -> None:
    """Print each distinct error once, with all of its files, and exit 1 if there is any."""
    files_by_error: dict[tuple[str, str, str], list[str]] = {}
    for error in errors:
        files_by_error.setdefault((error.problem, error.fix, error.location), []).append(error.file)
    for (problem, fix, location), files in files_by_error.items():
        print_message(
            f"Error: {InputError(problem, fix, ', '.join(filter(None, files)), location)}"
        )
    if errors:
        sys.exit(1)
