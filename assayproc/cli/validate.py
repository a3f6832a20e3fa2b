"""The `validate` command."""

from pathlib import Path
from typing import Any
lazy from dataclasses import fields

import click

from assayproc.cli.options import formats_option, out_option, print_message, print_warnings
from assayproc.cli.score import add_matrix_options, load_inputs
from parsers.core.names import split_names
lazy from assayproc.output.validation import require_no_validation_output, write_validation
lazy from assayproc.validation.dataset import ValidationOptions
lazy from assayproc.validation.matrix import validate_matrix
lazy from assayproc.validation.model import Statistic
lazy from parsers.core.model import InputFile
lazy from parsers.core.source import load_source

_POSITIVE_TIME = click.FloatRange(0, min_open=True)


@click.command()
@add_matrix_options
@out_option
@click.option("--label", metavar="COLUMN", help="True classes. Default: histology or tissue.")
@click.option("--positive", metavar="VALUE", help="The class that a high score means.")
@click.option("--negative", metavar="VALUE", help="The other class. Default: all the rest.")
@click.option(
    "--prevalence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Of the positive class, such as 0.036: gives PPV and NPV.",
)
@click.option("--time", metavar="COLUMN", help="Follow-up. Default: os_months.")
@click.option("--event", metavar="COLUMN", help="1 for a death. Default: os_event.")
@click.option("--censor-at", type=_POSITIVE_TIME, metavar="TIME", help="End all follow-up here.")
@click.option(
    "--horizon",
    "horizons",
    type=_POSITIVE_TIME,
    metavar="TIME",
    multiple=True,
    help="For the AUC and the risk of death by then. Default, in months: 12, 24, 36 and 60.",
)
@click.option(
    "--adjust", metavar="A,B", default="", help="Columns to adjust the hazard ratios for."
)
@click.option("--treatment", metavar="COLUMN", help="1 for treated. Default: chemo.")
@click.option("--pairs", metavar="COLUMN", help="Distinguishes a specimen's two samples.")
@click.option(
    "--subgroup",
    "subgroups",
    metavar="COLUMN[=A,B|=LOW..HIGH]",
    multiple=True,
    help="Repeat the analyses for each value of COLUMN, or for the named values or range.",
)
@click.option("--grade", metavar="COLUMN", help="Tumor grade. Default: grade.")
@click.option(
    "--markers",
    metavar="A,B",
    default="",
    help="Genes to show for discordant cases. Default, for histology: KRT5, TP63, NKX2-1, NAPSA.",
)
@click.option("--any-population", is_flag=True, help="Include patients that it is not meant for.")
@formats_option
def validate(out: Path, formats: tuple[str, ...], **options: Any) -> None:
    """Measure signatures against the classes and outcomes in a sample sheet.

    Writes statistics.csv, scores.csv, the points of each plot and report.html. Several
    signatures are also compared with each other. For research use only.

    \b
    Examples:
      assayproc validate cohort.csv --scale log2 --signature hamaneh2022
          --signature krt5-agr2 --samples samples.csv --out validation
      assayproc validate cohort.csv --scale log2 --signature gentles2015-mpi
          --samples samples.csv --adjust age,sex --subgroup stage=I --out stage1
      assayproc validate --samples nodules.csv --signature brock --label cancer
          --prevalence 0.036 --out validation
    """
    if not options["samples"]:
        raise click.UsageError("Missing option '--samples': the sheet of classes and outcomes.")

    require_no_validation_output(out)
    options |= {name: split_names(options[name]) for name in ("adjust", "markers")}
    option_values = {field.name: options.pop(field.name) for field in fields(ValidationOptions)}
    validation_options = ValidationOptions(
        **{name: value for name, value in option_values.items() if value}
    )
    matrix, settings = load_inputs(**options)
    path = options["matrix"]
    file = path and InputFile(path.name, load_source(path).sha256)
    validation = validate_matrix(matrix, settings, validation_options, file)
    write_validation(validation, out, formats)
    print_warnings(validation.warnings)
    for result in validation.results:
        heading = ", ".join(filter(None, (result.signature.name, result.subgroup)))
        print_message(f"{heading} (research use only)")
        for line in (*map(_format_statistic, result.statistics), *result.notes):
            print_message(f"  {line}")
    print_message(f"Results: {out / 'report.html'}")


def _format_statistic(row: Statistic) -> str:
    parts = [
        "" if row.value is None else f"{row.value:.3f}",
        "" if row.low is None or row.high is None else f"({row.low:.3f} to {row.high:.3f})",
        "" if row.p is None else f"P {row.p:.2g}",
        f"[{'; '.join(filter(None, (f'n {row.n}', row.detail)))}]",
    ]
    return f"{row.measure}: {' '.join(filter(None, parts))}"
