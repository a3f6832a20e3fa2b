"""Bring a workspace to a consistent state before a program writes to it."""

from assayproc.workspace import outbox
from assayproc.workspace.commit import LATEST_FILE, recover_staging
from assayproc.workspace.config import load_config
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.recovery.copies import is_copy, renew_marker
from assayproc.workspace.recovery.workspace_files import is_ledger_outdated
lazy from assayproc.workspace.recovery.adoption import find_newer_directories
lazy from assayproc.workspace.recovery.restore import (
    hold_unconfirmed_deliveries,
    reconcile_copied_ledger,
)


def recover_workspace(ledger: Ledger) -> None:
    """Finish interrupted commits, and reconcile a ledger that may be older than the results."""
    with ledger.transaction():
        # A copy's ledger may lack results that the original delivered, or left in `results/`.
        if is_outdated := is_ledger_outdated(ledger) or (
            is_copy(ledger.root)
            and (load_config(ledger.root).outbox or any(find_newer_directories(ledger)))
        ):
            reconcile_copied_ledger(ledger)
    try:
        renew_marker(ledger)
    except OSError:  # an account with read access only can still make a backup
        if is_outdated:
            raise
    if is_outdated:  # the revision that it names may be one that cannot be adopted
        (ledger.root / LATEST_FILE).unlink(missing_ok=True)
    recover_staging(ledger)
    if outbox.list_cancelled_runs(ledger):
        hold_unconfirmed_deliveries(ledger)
