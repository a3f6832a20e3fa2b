"""The `reprocess`, `release`, `reject` and `export` commands."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from assayproc.cli.options import (
    accept_option,
    add_settings_options,
    exclude_option,
    formats_option,
    omit_well_option,
    out_option,
    print_message,
    print_warnings,
    reason_option,
    workspace_argument,
)
from assayproc.cli.revision_output import print_outcome, publish_changes
from parsers.core.errors import InputError
from parsers.core.message_format import format_count
lazy from assayproc.workspace.export import export_runs
lazy from assayproc.workspace.holds.decisions import reject_run, release_run
lazy from assayproc.workspace.ledger import Ledger, get_user_and_host, open_ledger
lazy from assayproc.workspace.reprocess import reprocess_runs
lazy from assayproc.workspace.revisions import (
    list_latest_revisions,
    select_run_names,
)

_RUNS_ARGUMENT = click.argument("runs", metavar="[RUN]...", nargs=-1)
_REVISION_OPTION = click.option(
    "--revision",
    "expected_revision",
    type=click.IntRange(min=1),
    metavar="N",
    help="The revision that you checked. If the run has a later one, nothing is done.",
)
_SINCE_OPTION = click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    callback=lambda _context, _option, time: time and time.date(),
    help="Runs dated on or after this day.",
)
_DROPPABLE_SETTINGS = {
    "reference": "reference",
    "samples": "sheet",
    "plate-map": "plate_map",
    "signatures": "signatures",
    "reader-options": "reading",
}


@click.command()
@workspace_argument
@_RUNS_ARGUMENT
@click.option("--all", "all_runs", is_flag=True, help="Every run.")
@_SINCE_OPTION
@reason_option
@add_settings_options
@click.option(
    "--lot", metavar="LOT", default="", help="Correct the lot of samples whose sheet gives none."
)
@click.option(
    "--without",
    "drop",
    type=click.Choice(list(_DROPPABLE_SETTINGS)),
    multiple=True,
    callback=lambda _context, _option, names: [_DROPPABLE_SETTINGS[name] for name in names],
    help="Stop using this setting.",
)
@exclude_option
@accept_option
@click.option("--restore", metavar="SAMPLE", multiple=True, help="Undo --exclude or --accept.")
@omit_well_option
@click.option(
    "--restore-well",
    "restore_wells",
    metavar="[PLATE:]WELL",
    multiple=True,
    help="Undo --omit-well.",
)
@click.option("--reopen", is_flag=True, help="Undo `reject`: the run is held again.")
@_REVISION_OPTION
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
def reprocess(
    workspace: Path,
    runs: tuple[str, ...],
    all_runs: bool,
    since: dt.date | None,
    reason: str,
    dry_run: bool,
    **options: Any,
) -> None:
    """Process runs again from the archive, as new revisions.

    Each run keeps the settings, lot and overrides that you do not change. Verdicts and calls that
    change are printed. Earlier revisions stay as they are.

    \b
    Examples:
      assayproc reprocess lab RUN --exclude S07 --reason "mislabelled tube"
      assayproc reprocess lab --all --reference new.json --reason "new lot" --dry-run
    """
    if not (runs or all_runs or since) or (all_runs and runs):
        raise click.UsageError("Name the runs, or give --since DATE or --all.")
    with open_ledger(workspace) as ledger:
        selected = _require_selected_runs(ledger, runs, since)
        if not runs and not options["reopen"]:
            selected = [
                latest.run
                for latest in list_latest_revisions(ledger, selected)
                if not latest.rejection
            ]
        revised_count = changed_count = unfinished_count = 0
        try:
            for outcome in reprocess_runs(ledger, selected, reason, dry_run=dry_run, **options):
                changed_count += print_outcome(ledger, outcome)
                revised_count += outcome.after is not None
                unfinished_count += outcome.after is None or bool(outcome.after.problem)
        finally:
            if revised_count and not dry_run:
                publish_changes(ledger)
    verb = "Dry run, nothing written. Would reprocess" if dry_run else "Reprocessed"
    print_message(
        f"{verb} {revised_count} of {format_count(len(selected), 'run')}, {changed_count} with "
        f"changes."
    )
    if unfinished_count:
        raise click.ClickException(
            f"{format_count(unfinished_count, 'run')} could not be finished; see above."
        )


@click.command()
@workspace_argument
@click.argument("run")
@reason_option
@_REVISION_OPTION
def release(workspace: Path, run: str, reason: str, expected_revision: int | None) -> None:
    """Give the results of a held run, in a new revision.

    A sample sheet or plate map that caused the hold is not applied. To apply one, use
    `assayproc reprocess` with --samples or --plate-map.

    \b
    Example:
      assayproc release lab RUN --reason "control vial had expired; a fresh one is in range"
    """
    with open_ledger(workspace) as ledger:
        outcome = release_run(
            ledger,
            run,
            reason=reason,
            person=get_user_and_host()[0],
            expected_revision=expected_revision,
        )
        try:
            print_outcome(ledger, outcome)
        finally:
            publish_changes(ledger)
    if outcome.after and outcome.after.hold:
        print_message(f"{outcome.before.run} has a new hold. Check it, then release it again.")
    else:
        print_message(f"Released the calls of {outcome.before.run}.")


@click.command()
@workspace_argument
@click.argument("run")
@reason_option
@_REVISION_OPTION
def reject(workspace: Path, run: str, reason: str, expected_revision: int | None) -> None:
    """Close a held run without results, and list the samples to repeat.

    Its rows in the outbox become `failed`.

    \b
    Example:
      assayproc reject lab RUN --reason "control out of range; the samples will be repeated"
    """
    with open_ledger(workspace) as ledger:
        outcome = reject_run(
            ledger,
            run,
            reason=reason,
            person=get_user_and_host()[0],
            expected_revision=expected_revision,
        )
        publish_changes(ledger)
    if rejected := outcome.after:
        print_message(
            f"{rejected.run}: r{outcome.before.number} -> r{rejected.number}, {rejected.block_note}"
        )
        print_message(f"Samples to repeat: {', '.join(rejected.samples_to_repeat) or 'none'}")


@click.command()
@workspace_argument
@_RUNS_ARGUMENT
@out_option
@_SINCE_OPTION
@formats_option
def export(
    workspace: Path,
    runs: tuple[str, ...],
    out: Path,
    since: dt.date | None,
    formats: tuple[str, ...],
) -> None:
    """Join the latest revisions of all runs, or of some, into one set of tables.

    Runs of one panel, assay and reference are joined. If there are several such cohorts, each gets
    a subdirectory. A sample name that several runs use becomes `name (run)`.

    \b
    Example:
      assayproc export lab --out cohort --format csv,parquet
    """
    with open_ledger(workspace) as ledger:
        written = export_runs(ledger, _require_selected_runs(ledger, runs, since), out, formats)
    for output_directory, cohort in written.items():
        sample_count = sum(len(revision.samples) for revision in cohort.revisions)
        print_message(
            f"{output_directory}: {format_count(len(cohort.revisions), 'run')}, "
            f"{format_count(sample_count, 'sample')}"
        )
        print_warnings(cohort.warnings, "  ")


def _require_selected_runs(ledger: Ledger, runs: Sequence[str], since: dt.date | None) -> list[str]:
    if selected := select_run_names(ledger, runs, since):
        return selected
    raise InputError(
        f"has no runs dated {since} or later" if since else "has no runs yet",
        "`assayproc status` lists its runs and what is waiting",
        file=str(ledger.root),
    )
