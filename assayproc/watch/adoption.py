"""Add to the watcher's tables the revisions that a restore adopted from `results/`."""

import json
import re
from pathlib import Path

from assayproc.watch import inspection
from assayproc.watch.bindings import index_input, record_applied
from assayproc.watch.state import (
    INPUT_KINDS,
    Content,
    WatchedRun,
    create_item,
    get_run_inputs,
    mark_runs_due,
    merge_run,
    save_item,
    save_run,
    select_runs,
)
from assayproc.worker import Worker
from assayproc.workspace.companion_reviews import SETTINGS_FIELDS
from assayproc.workspace.config import WorkspaceConfig
from assayproc.workspace.holds.causes import CompanionKind
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.recovery.state import list_adopted_runs
from assayproc.workspace.revisions import Revision, get_latest_number, list_revisions
from assayproc.workspace.stored_settings import load_stored_settings


def register_adopted_runs(ledger: Ledger, config: WorkspaceConfig, worker: Worker) -> None:
    """Mark the files of adopted runs as processed, and their names and companions as used."""
    rows = ledger.execute_query("SELECT value FROM watch_meta WHERE key = 'last_restore'")
    if not (adopted_runs := list_adopted_runs(ledger, rows[0][0] if rows else 0)):
        return
    histories = [list_revisions(ledger, run_name) for _, run_name in adopted_runs]
    # A run that another has absorbed is registered with that one.
    current = [history for history in histories if get_latest_number(ledger, history[-1].run)]
    inspected = [worker.call(_inspect_history, ledger.root, history) for history in current]
    with ledger.transaction():
        for history, (contents, companions) in zip(current, inspected, strict=True):
            revision = history[-1]
            # Format 1 did not record the inbox.
            _register_run(ledger, revision, revision.inbox or config.inboxes[0].path, contents)
            for kind, sha256 in companions:
                record_applied(ledger, revision.run, kind, [sha256])
        ledger.execute_query(
            "REPLACE INTO watch_meta VALUES ('last_restore', ?)", adopted_runs[-1][0]
        )


def _get_inbox_path(name: str) -> str:
    """Return the path of the inbox file that is, or is the archive of, the input `name`."""
    return re.split(r"(?i)(?:(?<=\.zip)|(?<=\.tar)|(?<=\.tgz)|(?<=\.gz))!", name)[0]


def _inspect_history(
    root: Path, history: list[Revision]
) -> tuple[list[Content], set[tuple[CompanionKind, str]]]:
    """Return the contents of every revision's inputs, and each companion of any revision."""
    all_settings = [load_stored_settings(root, revision.settings) for revision in history]
    companions = {
        (kind, document.sha256)
        for settings in all_settings
        for kind, field in SETTINGS_FIELDS.items()
        if (document := getattr(settings, field))
    }
    # The latest revision's inputs come first. A superseded file's name still counts as used.
    files = dict.fromkeys(file for revision in reversed(history) for file in revision.inputs)
    contents = [
        inspection.inspect_source(
            inspection.load_archived_source(root, file),
            _get_inbox_path(file.name),
            "",
            all_settings[-1].reader_options,
        )
        for file in files
    ]
    return [content for content in contents if content.kind in INPUT_KINDS], companions


def _register_run(ledger: Ledger, revision: Revision, inbox: str, contents: list[Content]) -> None:
    run_name, input_hashes = revision.run, {file.sha256 for file in revision.inputs}
    if existing_runs := select_runs(ledger, "folded = ?", run_name.casefold()):
        inbox = existing_runs[0].inbox
    elif contents:
        key = json.dumps(contents[0].cartridge) if contents[0].cartridge else contents[0].sha256
        run = WatchedRun(
            name=run_name, inbox=inbox, key=key, date=revision.date, since=revision.time
        )
        run.has_new_inputs = False
        save_run(ledger, run)
    for absorbed_name in revision.absorbs:
        merge_run(ledger, absorbed_name, run_name)
    known_hashes = set()
    for item in get_run_inputs(ledger, run_name):
        known_hashes.add(item.sha256)
        if item.sha256 not in input_hashes:
            item.state, item.reason = "replaced", f"was superseded in {revision.path}."
            save_item(ledger, item)
    for content in contents:
        if content.sha256 not in known_hashes:
            item = create_item(inbox, _get_inbox_path(content.name), content, revision.time)
            item.run, item.is_present = run_name, False  # until the scanner finds it
            if content.sha256 in input_hashes:
                save_item(ledger, item, content.name_keys)
            index_input(ledger, item, run_name)
    mark_runs_due(ledger, [run_name])
