"""The `train` command: one subcommand per method, with options generated from its record."""

import os
from pathlib import Path
from typing import Any

import click
from msgspec import inspect

from assayproc.cli.options import (
    FILE,
    PLATFORM,
    SCALE,
    columns_option,
    print_message,
    print_warnings,
    worksheet_option,
)
from assayproc.training.options import METHODS, TrainingOptions, make_options
from parsers.core.names import split_names
lazy from assayproc.output.results import require_new_file
lazy from assayproc.output.training import write_training
lazy from assayproc.pipeline.matrix_input import annotate_samples
lazy from assayproc.pipeline.matrix_loading import load_matrix
lazy from assayproc.pipeline.settings import Settings, load_settings
lazy from assayproc.signatures.model import Signature
lazy from assayproc.signatures.scales import InputScale
lazy from assayproc.training.train import TrainingResult, load_fit_function, train_signature
lazy from parsers.core.model import Platform
lazy from parsers.core.source import load_source


class _MethodGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(METHODS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _build_method_command(METHODS[cmd_name]) if cmd_name in METHODS else None


@click.group(cls=_MethodGroup, subcommand_metavar="METHOD MATRIX ...")
def train() -> None:
    """Train a signature on your own samples, by a paper's method.

    The result is a signature file for --signature. It is your model, not the paper's, and holds
    its performance in cross-validation. A report, NAME.report.html, is written beside it. For
    research use only.

    \b
    Examples:
      assayproc train centroid expression.csv --scale log2 --samples samples.csv --out mine.toml
      assayproc train superpc --help
    """


def _build_method_command(options_type: type[TrainingOptions]) -> click.Command:
    @click.command(
        options_type.method,
        short_help=options_type.__doc__,
        help=f"{options_type.__doc__}\n\n\b\nExample:\n  assayproc train {options_type.method} "
        "expression.csv --scale log2 --samples samples.csv --out mine.toml",
    )
    @click.argument("matrix", type=FILE)
    @click.option("--scale", type=SCALE, required=True, help="The scale of the matrix's values.")
    @click.option(
        "--samples", type=FILE, metavar="SHEET", required=True, help="Classes or follow-up."
    )
    @click.option("--out", type=FILE, required=True, help="A new .toml file, named as you like.")
    @click.option(
        "--platform",
        type=PLATFORM,
        help="Where the matrix is from. The signature then makes no calls on the others.",
    )
    @worksheet_option
    @columns_option
    def command(
        matrix: Path,
        scale: InputScale,
        samples: Path,
        out: Path,
        platform: Platform | None,
        worksheet: tuple[str, ...],
        columns: str,
        **option_values: Any,
    ) -> None:
        require_new_file(out)
        options = make_options(options_type.method, **option_values)
        load_fit_function(options)  # before a large matrix is read
        settings = load_settings(samples=samples, worksheet=worksheet, columns=columns)
        result = _train_from_files(matrix, scale, platform, settings, options, out.stem)
        report_path = write_training(result, out)
        _print_training_summary(result.signature, out)
        print_message(f"Report: {report_path}")

    fields = inspect.type_info(options_type)
    assert isinstance(fields, inspect.StructType)
    command.params += map(_build_option, fields.fields)
    return command


def _train_from_files(
    path: Path,
    scale: InputScale,
    platform: Platform | None,
    settings: Settings,
    options: TrainingOptions,
    name: str,
) -> TrainingResult:
    assert settings.sheet
    matrix = load_matrix(path, scale, platform, settings.reading)
    annotations, warnings = annotate_samples(matrix, settings)
    print_warnings(warnings)
    data = {"matrix": path.name, "sheet": settings.sheet.file}
    return train_signature(
        matrix, annotations, options, name=name, data=data, report_progress=print_message
    )


def _build_option(field: inspect.Field) -> click.Option:
    assert isinstance(field.type, inspect.Metadata)
    field_type, settings = field.type.type, dict[str, Any]()
    if isinstance(field_type, inspect.UnionType):
        field_type = field_type.types[0]
    match field_type:
        case inspect.IntType():
            settings = {"type": click.IntRange(field_type.ge, field_type.le), "metavar": "N"}
        case inspect.FloatType():
            low, high = (
                (field_type.ge if field_type.gt is None else field_type.gt),
                field_type.lt or field_type.le,
            )
            limits = click.FloatRange(
                low, high, field_type.gt is not None, field_type.lt is not None
            )
            settings = {"type": limits, "metavar": "X"}
        case inspect.LiteralType():
            settings = {"type": click.Choice(field_type.values, case_sensitive=False)}
        case inspect.BoolType():
            settings = {"is_flag": True}
        case inspect.VarTupleType() if field.name == "where":
            settings = {"multiple": True, "metavar": "COLUMN=VALUE"}
        case inspect.VarTupleType():
            settings = {"multiple": True, "metavar": "A,B|FILE", "callback": _parse_names_or_file}
    return click.Option(
        [f"--{field.name.replace('_', '-')}"],
        default=field.default,
        show_default=bool(field.default) or field.name == "seed",
        help=(field.type.extra_json_schema or {})["description"],
        **settings,
    )


def _parse_names_or_file(
    _context: click.Context, _option: click.Parameter, texts: list[str]
) -> tuple[str, ...]:
    """Parse comma-separated names, or the path of a file with one name per line."""
    lists = (load_source(text).text if os.path.isfile(text) else text for text in texts)  # noqa: PTH113
    return split_names(",".join(line for text in lists for line in text.splitlines()))


def _print_training_summary(signature: Signature, out: Path) -> None:
    print_message(f"Out of sample, by {signature.performance[0].method}:")
    for row in signature.performance:
        interval = " (95%: {:.3f} to {:.3f})".format(*row.interval) if row.interval else ""
        print_message(f"  {row.measure} {row.value:.3f}{interval}, n = {row.n}")
    for note in signature.notes:
        print_message(f"Note: {note}")
    print_message(
        f"Wrote {out}, with {len(signature.genes)} genes. It is trained on your data and is not "
        "the paper's model. For research use only."
    )
