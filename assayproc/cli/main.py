"""The `assayproc` command. Each subcommand's module is imported only when it is called."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from assayproc.cli.repeated_options import reject_repeated_options
from assayproc.version import VERSION
from parsers.core.errors import InputError
lazy from assayproc.cli.arguments import expand_wildcards

# In the order of --help: command -> module under assayproc.cli.
COMMANDS = {
    "demo": "demo",
    "read": "process",
    "process": "process",
    "template": "process",
    "reference": "process",
    "signatures": "score",
    "score": "score",
    "train": "train",
    "validate": "validate",
    "compare": "study",
    "precision": "study",
    "init": "watch",
    "watch": "watch",
    "status": "watch",
    "service": "watch",
    "serve": "console",
    "user": "console",
    "reprocess": "workspace",
    "release": "workspace",
    "reject": "workspace",
    "apply": "companions",
    "dismiss": "companions",
    "export": "workspace",
    "verify": "verify",
    "backup": "backup",
    "restore": "backup",
    "finish-restore": "backup",
}


class LazyCommandGroup(click.Group):
    """Imports each command on demand, and reports input and OS errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"assayproc.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if name and command and not ctx.resilient_parsing:
            reject_repeated_options(command, name, arguments, ctx)
        return name, command, arguments

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each command's full summary, which click would truncate at the line's end."""
        commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        rows = [
            (name, command.get_short_help_str(200)) for name, command in commands.items() if command
        ]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone
        except OSError as error:
            raise click.ClickException(
                f"{error}. Check the path, the free space, and that no other program has it open."
            ) from error


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="assayproc")
def cli() -> None:
    """QC, normalization and signature scores for nCounter, HTG EdgeSeq and qPCR exports.

    For research use only.

    \b
    Examples:
      assayproc demo
      assayproc process my-run.zip --out results
    """


def get_arguments() -> list[str]:
    """Return the command line's arguments, with wildcards expanded where no shell has done so."""
    return expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]


def main() -> None:
    # Starting a pool of BLAS threads doubles numpy's import time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Tables are many small objects with no cycles: looking for cycles among them, as often as
    # Python does, takes a fifth of a job.
    gc.set_threshold(200_000)
    exit_codes: list[int] = []
    atexit.register(_skip_teardown, exit_codes)  # registered first, so it runs last
    # Redirected output on Windows is in the ANSI code page, which cannot hold every sample name.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        cli(get_arguments(), prog_name="assayproc")
    except SystemExit as request:
        if not isinstance(request.code, int):
            raise
        exit_codes.append(request.code)
    sys.exit(*exit_codes)  # outside `except`, whose traceback holds the command's objects


def _skip_teardown(exit_codes: list[int]) -> None:
    """End the process without destroying each module, which takes 10 ms of a small job.

    Threads have ended, and the libraries' exit handlers have run. After an uncaught exception,
    `exit_codes` is empty, and Python exits as usual.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):  # pythonw has neither
        stream.flush()
    if exit_codes:
        os._exit(exit_codes[0])
