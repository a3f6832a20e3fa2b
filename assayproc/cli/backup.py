"""The `backup`, `restore` and `finish-restore` commands."""

from collections.abc import Sequence
from pathlib import Path

import click

from assayproc.cli.options import print_message, print_warnings, reason_option, workspace_argument
from parsers.core.message_format import format_count, format_truncated_list
lazy from assayproc.cli.revision_output import publish_changes
lazy from assayproc.workspace.audit.verify import IntegrityFault
lazy from assayproc.workspace.holds import decisions
lazy from assayproc.workspace.holds.commands import format_finish_command, list_hold_commands
lazy from assayproc.workspace.ledger import open_ledger
lazy from assayproc.workspace.recovery.backup import create_backup
lazy from assayproc.workspace.recovery.restore import restore_workspace
lazy from assayproc.workspace.recovery.state import list_unfinished_restores


@click.command()
@workspace_argument
@click.option(
    "--out",
    "output_directory",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty directory, on another disk or a share.",
)
def backup(workspace: Path, output_directory: Path) -> None:
    """Copy a workspace, beside a running watcher too, and verify the copy.

    The copy has the ledger, results, archive, logs and the settings files that are in the
    workspace. Inboxes and the outbox are not copied.

    \b
    Example:
      assayproc backup lab --out E:\\backups\\lab-2026-03-12
    """
    with open_ledger(workspace) as ledger:
        verification = create_backup(ledger, output_directory)
    _fail_on_faults(
        verification.faults,
        f"The backup in {output_directory}",
        "Run `assayproc verify` on the workspace, and keep the earlier backups",
    )
    revisions = format_count(len(verification.revisions), "revision")
    print_message(f"Backed up {revisions} to {output_directory}, and verified the copy.")
    click.echo(f"Ledger head: {verification.head}")


@click.command()
@click.argument(
    "backup_directory",
    metavar="BACKUP",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.argument("workspace", type=click.Path(file_okay=False, path_type=Path))
def restore(backup_directory: Path, workspace: Path) -> None:
    """Restore a workspace from a backup. Stop its watcher first.

    BACKUP is a directory that `backup` made or, if only the ledger is damaged, the workspace's
    own `backup` directory. Revisions in WORKSPACE that are newer than the backup are kept. A run
    that may have been delivered after the backup is held until you release it.

    \b
    Examples:
      assayproc restore E:\\backups\\lab-2026-03-12 lab
      assayproc restore lab\\backup lab
    """
    report = restore_workspace(backup_directory, workspace)
    print_message(
        f"Restored {workspace} from a backup whose last event is of {report.backup_time}."
    )
    if adopted := report.adopted_revisions:
        paths = format_truncated_list(revision.path for revision in adopted)
        print_message(f"Adopted {format_count(len(adopted), 'newer revision')}: {paths}.")
    print_warnings(report.warnings)
    for revision in report.held_revisions:
        lines = list_hold_commands(workspace.absolute(), revision)
        click.echo("\n  ".join([f"{revision.run} is {revision.block_note}", *lines]))
    with open_ledger(workspace) as ledger:
        publish_changes(ledger)
        is_unfinished = bool(list_unfinished_restores(ledger))
    _fail_on_faults(report.faults, str(workspace), "Restore from a backup that has those files")
    print_message("Start the watcher, then see `assayproc status` for the runs that it holds.")
    if is_unfinished:
        print_message("Results may have been lost, so it holds each run that may be one of them.")
        print_message(format_finish_command(workspace.absolute()))


@click.command("finish-restore")
@workspace_argument
@reason_option
def finish_restore(workspace: Path, reason: str) -> None:
    """State that every run and correction that a restore lost is back.

    Until then, a run that has no date or is older than the restore is held, because it may be a
    lost one. Runs that are already held still need `release`.

    \b
    Example:
      assayproc finish-restore lab --reason "compared with the LIMS; three plates exported again"
    """
    with open_ledger(workspace) as ledger:
        decisions.finish_restore(ledger, reason=reason)
        publish_changes(ledger)
    print_message("The restore is finished. Runs that are already held still need `release`.")


def _fail_on_faults(faults: Sequence[IntegrityFault], subject: str, fix: str) -> None:
    for fault in faults:
        print_message(str(fault))
    if faults:
        raise click.ClickException(f"{subject} has {format_count(len(faults), 'fault')}. {fix}.")
