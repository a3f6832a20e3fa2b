"""Bring the outbox and the index page up to date after a person's decision."""

from assayproc.watch.index_refresh import refresh_index
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.outbox import deliver_pending


def publish_changes(ledger: Ledger) -> list[str]:
    """Return a warning for each step that fails. The watcher retries it from the ledger."""
    warnings = []
    for task, subject in ((deliver_pending, "the outbox"), (refresh_index, "index.html")):
        try:
            task(ledger)
        except OSError as error:
            warnings.append(
                f"Warning: {subject} is not up to date yet ({error}). The watcher will try again."
            )
    return warnings
