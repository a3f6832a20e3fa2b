"""Add a revision to each of many runs, staging them in parallel and committing them in order.

A child process only stages ahead. If it fails, or an earlier commit makes its revision stale, this
process builds the revision. So the results do not depend on the number of child processes.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

from assayproc.worker import JobError, Worker
from assayproc.workspace.commit import StaleRevisionError, commit_revision, open_staging_directory
from assayproc.workspace.config import load_config
from assayproc.workspace.ledger import Ledger, open_ledger
from assayproc.workspace.next_revision import RevisionOutcome, add_revision
from assayproc.workspace.revisions import Revision, require_revision
from assayproc.workspace.staging import RevisionDraft, write_draft
from parsers.core.errors import InputError

type DraftBuilder = Callable[[Ledger, Revision], RevisionDraft]

_MAX_WORKERS = 4
_MIN_RUNS_PER_WORKER = 12  # starting a child process costs about as much as this many runs


def add_revisions(
    ledger: Ledger,
    runs: Sequence[str],
    build_draft: DraftBuilder,
    expected_revision: int | None = None,
    *,
    dry_run: bool = False,
) -> Iterator[RevisionOutcome]:
    """Yield each run's outcome. `build_draft` must be picklable."""
    worker_count = min(os.process_cpu_count() or 1, _MAX_WORKERS, len(runs) // _MIN_RUNS_PER_WORKER)
    is_parallel = worker_count > 1 and not dry_run and expected_revision is None
    parallel_runs = runs if is_parallel else ()
    with closing(_commit_in_order(ledger, parallel_runs, build_draft, worker_count)) as outcomes:
        for run in runs:
            if outcome := next(outcomes, None):
                yield outcome
                continue
            before, draft = require_revision(ledger, run), partial(build_draft, ledger)
            try:
                outcome = add_revision(ledger, run, draft, expected_revision, dry_run=dry_run)
            except InputError as error:
                outcome = RevisionOutcome(before, error=error)
            yield outcome


def _commit_in_order(
    ledger: Ledger, runs: Sequence[str], build_draft: DraftBuilder, worker_count: int
) -> Generator[RevisionOutcome | None]:
    """Yield each run's outcome, or None if the caller must build its revision."""
    if not runs:
        return
    config = load_config(ledger.root)
    idle_workers: SimpleQueue[Worker] = SimpleQueue()

    def stage_in_worker(directory: Path, before: Revision) -> Revision:
        worker = idle_workers.get()
        try:
            return worker.call(
                _stage_draft, ledger.root, directory, build_draft, before, config.formats
            )
        finally:
            idle_workers.put(worker)

    with ExitStack() as stack:
        for _ in range(worker_count):
            worker = Worker(config.timing.job_seconds, __name__)
            idle_workers.put(stack.enter_context(closing(worker)))
        directory_stacks = stack.enter_context(ExitStack())
        executor = ThreadPoolExecutor(worker_count)
        stack.callback(executor.shutdown, cancel_futures=True)

        def submit_run(run: str) -> tuple[Revision, ExitStack, Path, Future[Revision]]:
            before, cleanup = require_revision(ledger, run), directory_stacks.push(ExitStack())
            directory = cleanup.enter_context(open_staging_directory(ledger))
            return before, cleanup, directory, executor.submit(stage_in_worker, directory, before)

        submissions = map(submit_run, runs)
        pending = deque(islice(submissions, 2 * worker_count))
        while pending:
            before, cleanup, directory, future = pending.popleft()
            outcome = None
            with suppress(InputError, JobError, ChildProcessError, StaleRevisionError):
                after = commit_revision(ledger, directory, future.result())
                outcome = RevisionOutcome(before, after)
            cleanup.close()
            pending.extend(islice(submissions, 1))
            yield outcome


def _stage_draft(
    root: Path, directory: Path, build_draft: DraftBuilder, before: Revision, formats: Sequence[str]
) -> Revision:
    with open_ledger(root) as ledger:
        draft = build_draft(ledger, before)
    return write_draft(root, directory, draft, formats)
