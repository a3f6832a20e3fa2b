"""The `demo` command."""

import secrets
from collections import Counter
from itertools import count
from pathlib import Path

import click

from assayproc.cli.options import DIRECTORY, print_message
from parsers.core.errors import InputError
lazy from assayproc.cli.watch import watch
lazy from assayproc.console.accounts import add_account
lazy from assayproc.demo.lab import add_console_demo, create_demo_workspace, write_inbox_runs
lazy from assayproc.watch.api import watch_workspace
lazy from assayproc.workspace.config import LOOPBACK_ADDRESS, ConsoleConfig
lazy from assayproc.workspace.ledger import open_ledger
lazy from assayproc.workspace.revisions import Revision, find_latest_revision, list_run_states


@click.command()
@click.option("--out", type=DIRECTORY, help="A new directory. Default: assayproc-demo.")
@click.option("--serve", is_flag=True, help="Then keep watching, and serve the console.")
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help="With --serve. Default: 8750."
)
@click.pass_context
def demo(context: click.Context, out: Path | None, serve: bool, port: int | None) -> None:
    """Create a workspace of simulated lung runs, and process them.

    \b
    Examples:
      assayproc demo --out my-demo
      assayproc demo --serve
    """
    if port and not serve:
        raise click.UsageError("--port goes with --serve only.")
    port = port or ConsoleConfig().port
    names = (Path("assayproc-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    out = out or next(path for path in names if not path.exists())
    if any(out.glob("*")):
        raise InputError("is not empty", "Name a new directory", file=str(out))
    print_message("Fitting references on simulated validation runs...")
    create_demo_workspace(out.absolute())
    print_message("Processing simulated nCounter, HTG and qPCR runs from the inboxes...")
    write_inbox_runs(out)
    if serve:
        add_console_demo(out, port)
    watch_workspace(out, once=True)
    click.echo("\nEverything below is simulated. Scores are for research use only.")
    with open_ledger(out) as ledger:
        for state in sorted(list_run_states(ledger), key=lambda state: (state.date, state.run)):
            if revision := find_latest_revision(ledger, state.run):
                click.echo("\n".join(_format_run_summary(revision)))
    click.echo(f"\nResults: {out.absolute() / 'results'}")
    if not serve:
        click.echo(f"Open in a browser: {out.absolute() / 'index.html'}")
        return
    password = secrets.token_hex(6)
    with open_ledger(out) as ledger:
        account = add_account(ledger, "demo", "reviewer", password)
    click.echo(f"\nOpen in a browser: http://{LOOPBACK_ADDRESS}:{port}/")
    click.echo(f"Name: {account.name}\nPassword: {password}\nCtrl+C stops the demo.\n")
    context.invoke(watch, workspace=out, once=False)


def _format_run_summary(revision: Revision) -> list[str]:
    statuses = Counter(sample.status for sample in revision.samples)
    status_counts = ", ".join(f"{statuses[status]} {status}" for status in ("pass", "warn", "fail"))
    lot = f", lot {revision.lot}" if revision.lot else ""
    lines = [f"\n{revision.run} ({revision.platform}{lot}): {status_counts}"]
    lines += [f"  {s.name} failed: {s.reasons}" for s in revision.samples if s.status == "fail"]
    if revision.hold:
        return [*lines, f"  Calls held: {revision.hold}"]
    return [
        *lines,
        *(f"  {signature}: {calls}" for signature, calls in revision.call_counts.items()),
    ]
