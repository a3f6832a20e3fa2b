"""A second process for the parsing and writing of one large job."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
lazy from concurrent.futures import ThreadPoolExecutor

from parsers.core.offload import current_submit
from parsers.discovery import iter_files
lazy from assayproc.worker import Worker

_MIN_INPUT_BYTES = 5_000_000  # a smaller job is nearly done when a second process has started
_TASK_TIMEOUT_SECONDS = 600
_PRELOADED_MODULES = ("parsers.registry", "parsers.counts.rcc", "assayproc.tables.writers")


@contextmanager
def use_second_process(input_paths: Sequence[Path]) -> Iterator[None]:
    """Let `offload_tasks` use a child process, if the input is large and there is a second core."""
    sizes = (path.stat().st_size for path in iter_files(input_paths) if path.is_file())
    with ExitStack() as stack:
        if (os.process_cpu_count() or 1) > 1 and any(
            total >= _MIN_INPUT_BYTES for total in accumulate(sizes)
        ):
            worker = stack.enter_context(
                closing(Worker(_TASK_TIMEOUT_SECONDS, *_PRELOADED_MODULES))
            )
            worker.start()  # it imports its modules in parallel with this process
            executor = ThreadPoolExecutor(1)
            stack.callback(executor.shutdown, cancel_futures=True)
            call_in_worker: Callable[..., object] = worker.call
            stack.enter_context(current_submit.set(partial(executor.submit, call_in_worker)))
        yield
