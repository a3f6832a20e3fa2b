"""Options and output helpers shared by commands. Heavy imports would slow down --help."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

from assayproc.platforms import PLATFORMS
from parsers.core.names import split_names
lazy from assayproc.tables.csv_format import iter_csv_lines
lazy from assayproc.tables.model import Table

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
SCALE = click.Choice(["log2", "linear", "ct", "dct"], case_sensitive=False)
PLATFORM = click.Choice(list(PLATFORMS), case_sensitive=False)


def combine_options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a decorator that adds `options` in this order."""
    return lambda command: reduce(lambda f, option: option(f), reversed(options), command)


def parse_name_list(
    _context: click.Context, _option: click.Parameter, texts: Sequence[str]
) -> tuple[str, ...]:
    """Merge `--option A --option B` into `A,B`. By default click would silently keep only B."""
    return split_names(",".join(texts))


def _parse_formats(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> tuple[str, ...]:
    formats = parse_name_list(context, option, [text.casefold() for text in texts])
    if not formats or set(formats) - {"csv", "parquet", "xlsx"}:
        raise click.BadParameter("takes csv, parquet or xlsx, or several with commas between")
    return formats


workspace_argument = click.argument("workspace", type=DIRECTORY)
out_option = click.option(
    "--out", type=DIRECTORY, required=True, help="A directory that holds no results yet."
)
reason_option = click.option("--reason", required=True, help="Why, for the ledger and the outputs.")
plate_map_option = click.option(
    "--plate-map", type=FILE, help="qPCR: each well's sample and target."
)
reference_option = click.option(
    "--reference", type=FILE, help="Frozen parameters, from `assayproc reference`."
)
formats_option = click.option(
    "--format",
    "formats",
    default=["csv"],
    multiple=True,
    metavar="csv,parquet,xlsx",
    callback=_parse_formats,
    help="One or more. Default: csv.",
)
no_report_option = click.option("--no-report", is_flag=True, help="Do not write report.html.")
exclude_option = click.option(
    "--exclude", metavar="SAMPLE", multiple=True, help="Fail a sample by hand."
)
accept_option = click.option(
    "--accept", metavar="SAMPLE", multiple=True, help="Use a sample that failed QC."
)
omit_well_option = click.option(
    "--omit-well",
    "omit_wells",
    metavar="[PLATE:]WELL",
    multiple=True,
    help="qPCR: leave a well out by hand. Repeat it, or write A1,A2.",
)
worksheet_option = click.option(
    "--worksheet",
    metavar="[FILE:]NAME",
    multiple=True,
    help="The worksheet to read, in every workbook that has it or in FILE. Repeat for more.",
)
use_file_option = click.option(
    "--use-file",
    metavar="NAME",
    multiple=True,
    help="qPCR: the file to use, where an export differs from its .eds or the plate map.",
)
columns_option = click.option(
    "--columns",
    metavar="ROLE=HEADER,...",
    multiple=True,
    callback=lambda _context, _option, texts: ",".join(texts),
    help="What a lab-made table's columns hold: sample=Group,target=Gene,cq=Ct.Mean,ignore=Notes.",
)
_SETTINGS_OPTIONS = (
    click.option(
        "--assay", metavar="NAME|FILE", help="QC limits and steps. Default: the platform's own."
    ),
    reference_option,
    click.option("--samples", type=FILE, metavar="SHEET", help="Roles, lots and covariates."),
    plate_map_option,
    click.option(
        "--signature",
        "signatures",
        metavar="NAME|FILE",
        multiple=True,
        help="A signature to score; repeat for more. See `assayproc signatures`.",
    ),
    click.option(
        "--housekeeping",
        metavar="A,B",
        multiple=True,
        callback=parse_name_list,
        help="Housekeeping or reference genes, with commas between.",
    ),
    click.option(
        "--calibrator",
        metavar="SAMPLE",
        multiple=True,
        help="qPCR: the sample whose RQ is 1. Repeat it to use the mean dCt of several.",
    ),
    click.option(
        "--calibrator-group",
        metavar="COLUMN=VALUE",
        help="qPCR: the biological group whose RQ is 1, such as group=Control. COLUMN is in the "
        "sample sheet; `group` is otherwise the export's Biogroup.",
    ),
    worksheet_option,
    columns_option,
    use_file_option,
)
# Their values are the keyword arguments of `load_settings`.
add_settings_options = combine_options(*_SETTINGS_OPTIONS)
add_fitting_options = combine_options(*(o for o in _SETTINGS_OPTIONS if o is not reference_option))


def print_message(message: str) -> None:
    """Print to standard error, so that standard output contains only tables."""
    click.echo(message, err=True)


def print_warnings(warnings: Iterable[str], indent: str = "") -> None:
    for warning in warnings:
        print_message(f"{indent}Warning: {warning}")


def print_table(table: Table) -> None:
    """Write `table` to standard output as CSV."""
    sys.stdout.buffer.writelines(iter_csv_lines(table))
    sys.stdout.buffer.flush()
