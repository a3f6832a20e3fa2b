"""The `signatures` and `score` commands."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import click

from assayproc.cli.options import (
    FILE,
    PLATFORM,
    SCALE,
    columns_option,
    combine_options,
    print_message,
    print_table,
    print_warnings,
    reference_option,
    worksheet_option,
)
from parsers.core.errors import InputError
from parsers.core.source import Source, load_source
lazy from assayproc.pipeline.call_counts import summarize_calls
lazy from assayproc.pipeline.matrix_input import annotate_samples, score_matrix
lazy from assayproc.pipeline.matrix_loading import load_matrix
lazy from assayproc.pipeline.settings import Settings, load_settings
lazy from assayproc.signatures.catalog import load_catalog, load_signature
lazy from assayproc.signatures.descriptions import format_signature_details, format_signature_list
lazy from assayproc.signatures.model import format_signature_toml
lazy from assayproc.signatures.scales import InputScale
lazy from assayproc.signatures.scoring import create_scores_table
lazy from assayproc.validation.matrix import build_matrix_from_sheet
lazy from parsers.core.model import Matrix, Platform

_MAX_REASONS_SHOWN = 3
# The arguments of `load_inputs`.
add_matrix_options = combine_options(
    click.argument("matrix", type=FILE, required=False),
    click.option("--scale", type=SCALE, help="The matrix's scale. ct: Ct as measured. dct: ΔCt."),
    click.option(
        "--signature",
        "signatures",
        metavar="NAME|FILE",
        multiple=True,
        help="Repeat for more. See `assayproc signatures`.",
    ),
    click.option("--samples", type=FILE, metavar="SHEET", help="Histology, covariates, outcomes."),
    reference_option,
    click.option("--assay", metavar="NAME|FILE", help="For its signatures, gates and gene names."),
    click.option("--platform", type=PLATFORM, help="The platform that measured the matrix."),
    worksheet_option,
    columns_option,
)


def _start_loading_source(path: Path) -> Callable[[], Source]:
    """Call `load_source` in a thread, and return a function that waits for its result.

    Reading releases the GIL, so a large file loads while the caller imports modules.
    """
    sources: list[Source] = []

    def load_in_thread() -> None:
        with suppress(InputError):  # `wait_for_source` repeats the call, and raises
            sources.append(load_source(path))

    def wait_for_source() -> Source:
        thread.join()
        return sources.pop() if sources else load_source(path)

    thread = Thread(target=load_in_thread, daemon=True)
    thread.start()
    return wait_for_source


def load_inputs(
    matrix: Path | None, scale: InputScale | None, platform: Platform | None, **options: Any
) -> tuple[Matrix, Settings]:
    """Load the matrix and settings of `score` or `validate`, checking the option combination."""
    if matrix and not scale:
        raise click.UsageError("Missing option '--scale': log2, linear, ct or dct.")
    if not (matrix or options["samples"]):
        raise click.UsageError("Give a MATRIX, or --samples for a model that needs no genes.")
    wait_for_source = _start_loading_source(matrix) if matrix else None
    settings = load_settings(**options)
    if not settings.signatures:
        raise click.UsageError("Missing option '--signature'. `assayproc signatures` lists them.")
    if matrix and scale and wait_for_source:
        return load_matrix(matrix, scale, platform, settings.reading, wait_for_source()), settings
    return build_matrix_from_sheet(settings), settings


@click.command()
@click.argument("name", metavar="[NAME|FILE]", required=False)
@click.option("--toml", is_flag=True, help="Print its file, as a start for your own.")
def signatures(name: str | None, toml: bool) -> None:
    """List the signatures, or describe one.

    \b
    Examples:
      assayproc signatures
      assayproc signatures hamaneh2022
    """
    if name:
        format_signature = format_signature_toml if toml else format_signature_details
        click.echo(format_signature(load_signature(name)).rstrip())
    elif toml:
        raise click.UsageError("--toml needs a signature's name.")
    else:
        click.echo(format_signature_list(load_catalog()))
        print_message("For research use only. `assayproc signatures NAME` describes one.")


@click.command()
@add_matrix_options
def score(**options: Any) -> None:
    """Score an expression matrix, and print scores.csv.

    MATRIX is CSV, TSV, xlsx or Parquet, with genes in rows or in columns; log2 and linear values
    must be normalized already. The nodule models need only --samples. Where there is no call,
    `note` says why. For research use only.

    \b
    Examples:
      assayproc score expression.csv --scale log2 --signature hamaneh2022 > scores.csv
      assayproc score --samples nodules.csv --signature brock --signature mayo
    """
    matrix, settings = load_inputs(**options)

    annotations, warnings = annotate_samples(matrix, settings, is_study=False)
    print_warnings(warnings)
    scores = score_matrix(matrix, settings, annotations)
    print_table(create_scores_table(scores))
    for signature in settings.signatures:
        rows = [row for row in scores if row.signature == signature.name]
        call_counts = summarize_calls(rows).get(signature.name, "no sample to score")
        print_message(f"{signature.name} (research use only): {call_counts}")
        reasons = Counter(row.note for row in rows if not row.call)
        for reason, count in reasons.most_common(_MAX_REASONS_SHOWN):
            print_message(f"  {count} of {len(rows)}: {reason}")
