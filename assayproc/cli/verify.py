"""The `verify` command."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from assayproc.cli.options import (
    print_message,
    workspace_argument,
)
from parsers.core.message_format import format_count
lazy from assayproc.workspace.audit.recompute import recompute_revision
lazy from assayproc.workspace.audit.verify import verify_workspace
lazy from assayproc.workspace.holds.commands import quote_argument
lazy from assayproc.workspace.ledger import Ledger, LedgerHead, open_ledger
lazy from assayproc.workspace.revisions import (
    find_latest_revision,
    get_revision_by_event,
)


def _parse_heads(
    _context: click.Context, _option: click.Parameter, texts: Sequence[str]
) -> list[LedgerHead]:
    heads = []
    for text in texts:
        if not (match := re.fullmatch(r"(\d+):([0-9a-f]{64})", text.strip().lower())):
            raise click.BadParameter("give it as `verify` printed it: a number, a colon, a hash.")
        heads.append(LedgerHead(int(match[1]), match[2]))
    return heads


@click.command()
@workspace_argument
@click.option(
    "--recompute", is_flag=True, help="Also redo every revision from the archive, and compare."
)
@click.option(
    "--head",
    "heads",
    metavar="N:HASH",
    multiple=True,
    callback=_parse_heads,
    help="A ledger head that was noted elsewhere, and must still be in the ledger.",
)
def verify(workspace: Path, recompute: bool, heads: list[LedgerHead]) -> None:
    """Check that no ledger row, archived file or result was changed or removed.

    Prints each fault, and exits 1 if there is one. It can run beside the watcher.
    With --recompute, a changed number is a fault. A verdict or call that this version's rules
    would change is listed, and is no fault.

    \b
    Example:
      assayproc verify lab --recompute
    """
    with open_ledger(workspace) as ledger:
        verification = verify_workspace(ledger, heads)
        for fault in verification.faults:
            print_message(str(fault))
        changed_count = _recompute_revisions(ledger, verification.revisions) if recompute else 0
    if verification.faults:
        raise click.ClickException(
            f"{workspace} has {format_count(len(verification.faults), 'fault')}. "
            "Restore what is listed from a backup."
        )
    if changed_count:
        raise click.ClickException(
            f"The stored numbers of {format_count(changed_count, 'revision')} are not reproduced. "
            "Reprocess those runs with --dry-run to see the effect. "
            "If the changelog does not explain it, report the fault."
        )
    revisions = format_count(len(verification.revisions), "revision")
    if recompute:
        revisions += " (recomputed)"
    print_message(f"Intact: {revisions}, {format_count(verification.files, 'file')}.")
    click.echo(f"Ledger head: {verification.head}")


def _recompute_revisions(ledger: Ledger, event_numbers: Sequence[int]) -> int:
    """Print how each revision differs when recomputed; return how many have a changed number."""
    lines: list[str] = []
    changed_count = 0
    with click.progressbar(event_numbers, label="Recomputing", file=sys.stderr) as progress:
        for event_number in progress:
            revision = get_revision_by_event(ledger, event_number)
            faults, rule_changes = recompute_revision(ledger.root, revision)
            changed_count += bool(faults)
            lines += map(str, faults)
            if not rule_changes:
                continue
            lines.append(f"{revision.path} differs under this version's rules:")
            lines += [f"  {change}" for change in rule_changes]
            if find_latest_revision(ledger, revision.run) == revision:
                arguments = (
                    f'{quote_argument(str(ledger.root))} {revision.run} --reason "new rules"'
                )
                lines.append(f"  To apply them: assayproc reprocess {arguments}")
    for line in lines:
        print_message(line)
    return changed_count
