"""The `compare` and `precision` commands."""

import math
from pathlib import Path
from typing import Any

import click
lazy from msgspec import structs

from assayproc.cli.options import (
    FILE,
    SCALE,
    columns_option,
    combine_options,
    formats_option,
    no_report_option,
    out_option,
    parse_name_list,
    plate_map_option,
    print_message,
    print_warnings,
    reference_option,
    use_file_option,
    worksheet_option,
)
lazy from assayproc.output.study import require_no_study_output, write_comparison, write_precision
lazy from assayproc.pipeline.matrix_input import get_matrix_assay
lazy from assayproc.pipeline.settings import load_settings
lazy from assayproc.report.plotly_script import start_packing_plotly_script
lazy from assayproc.signatures.scales import InputScale
lazy from assayproc.study.acceptance import evaluate_acceptance_limits, find_worst_row
lazy from assayproc.study.comparison import compare_groups
lazy from assayproc.study.dataset import join_sources
lazy from assayproc.study.precision import measure_precision
lazy from assayproc.study.sources import load_sources

_add_study_options = combine_options(
    click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=Path),
    click.option("--samples", type=FILE, metavar="SHEET", required=True, help="The sample sheet."),
    out_option,
    click.option("--scale", type=SCALE, help="INPUT is a normalized matrix on this scale."),
    click.option("--assay", metavar="NAME|FILE", help="Default: the platform's own."),
    reference_option,
    plate_map_option,
    click.option(
        "--housekeeping",
        metavar="A,B",
        multiple=True,
        callback=parse_name_list,
        help="Housekeeping or reference genes, for instrument files or --scale ct.",
    ),
    worksheet_option,
    columns_option,
    use_file_option,
    formats_option,
    no_report_option,
)


@click.command()
@click.option("--group", metavar="COLUMN", required=True, help="The sheet's column of groups.")
@click.option("--baseline", metavar="VALUE", required=True, help="The group to compare with.")
@click.option(
    "--covariate",
    "covariates",
    metavar="COLUMN",
    multiple=True,
    callback=parse_name_list,
    help="A column to adjust for; repeat for more. If it holds numbers, write COLUMN:numeric or "
    "COLUMN:category.",
)
@click.option("--pairs", metavar="COLUMN", default="", help="What pairs share, such as patient.")
@_add_study_options
def compare(
    paths: tuple[Path, ...],
    out: Path,
    group: str,
    baseline: str,
    covariates: tuple[str, ...],
    pairs: str,
    scale: InputScale | None,
    formats: tuple[str, ...],
    no_report: bool,
    **options: Any,
) -> None:
    """Find the genes that differ between each group and a baseline.

    INPUT is instrument files, result directories, or matrices with --scale. Samples with the same
    `specimen` are averaged. Writes comparison.csv, excluded.csv and report.html.

    \b
    Examples:
      assayproc compare runs --samples samples.csv --group tissue --baseline normal
          --pairs patient --out study
      assayproc compare matrix.csv --scale log2 --samples samples.csv --group arm
          --baseline placebo --covariate batch:category --out study
    """
    if not no_report:
        start_packing_plotly_script()
    require_no_study_output(out)
    settings = structs.replace(load_settings(**options), signatures=())
    dataset = join_sources(load_sources(paths, settings, scale), settings)
    comparison = compare_groups(dataset, group, baseline, covariates, pairs)
    write_comparison(comparison, out, formats, report=not no_report)
    print_warnings((*comparison.warnings, *comparison.confounding))
    if count := len(dataset.matrix.genes) - len(comparison.genes):
        print_message(f"Genes left out as undetected in nearly all specimens: {count:,}")
    for contrast in comparison.contrasts:
        print_message(comparison.summarize_contrast(contrast))
    print_message(f"Results: {out if no_report else out / 'report.html'}")


@click.command()
@click.option(
    "--factors",
    metavar="day,run",
    multiple=True,
    callback=parse_name_list,
    help="Columns that differ between replicates, outermost first; each may end in :nested or "
    ":crossed. Default: those of site, instrument, operator, lot, day and run that vary.",
)
@click.option(
    "--signature",
    "signatures",
    metavar="NAME|FILE",
    multiple=True,
    help="A signature whose scores and calls to include; repeat for more.",
)
@_add_study_options
def precision(
    paths: tuple[Path, ...],
    out: Path,
    factors: tuple[str, ...],
    scale: InputScale | None,
    formats: tuple[str, ...],
    no_report: bool,
    **options: Any,
) -> None:
    """Measure the precision of genes and scores, from replicates.

    INPUT is instrument files, result directories, or matrices with --scale. Samples with the same
    `specimen` are replicates. Blanks and the columns `lot` and `input_ng` add the limit of blank,
    lot-to-lot bias and linearity. Writes precision.csv, further tables and report.html. A limit of
    the assay that fails is a result, and exits 0.

    \b
    Example:
      assayproc precision runs --samples samples.csv --factors day,run
          --assay my-assay.toml --out precision
    """
    if not no_report:
        start_packing_plotly_script()
    require_no_study_output(out)
    settings = load_settings(**options)
    assay = get_matrix_assay(settings)
    dataset = join_sources(load_sources(paths, settings, scale), settings)
    study = measure_precision(dataset, factors, settings.signatures)
    study = evaluate_acceptance_limits(study, assay.acceptance)
    write_precision(study, assay.name, out, formats, report=not no_report)
    for label, lines in (
        ("Warning:", study.warnings),
        ("Factor", study.factors.descriptions),
        ("Not estimated:", study.describe_missing_estimates()),
    ):
        for line in lines:
            print_message(f"{label} {line}")
    for row in map(find_worst_row, study.acceptance):
        measure = f"{row.component} {row.measure}".strip()
        value = row.note if math.isnan(row.value) else f"{row.value:.4g}"
        print_message(f"{row.verdict.capitalize()}: {measure} of {row.analyte} ({value})")
    print_message(f"Results: {out if no_report else out / 'report.html'}")
