"""Share a list of tasks with a second process, if the caller has provided one.

The second process takes tasks from the end of the list, and the caller from the start. The caller
also does any task that failed there, so results do not depend on the second process.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any
lazy from concurrent.futures import Future

# Queues `function(*arguments)` for the second process.
type Submit = Callable[..., Future[Any]]

current_submit: ContextVar[Submit | None] = ContextVar("current_submit", default=None)


def offload_tasks[T](
    function: Callable[..., T], argument_tuples: Sequence[tuple[Any, ...]]
) -> Iterator[T | None]:
    """Start the tasks. Return, in order, each result, or None where the caller must do the task."""
    futures: list[Future[T] | None] = [None] * len(argument_tuples)
    if submit := current_submit.get():
        for index in reversed(range(1, len(futures))):  # the caller would only wait for the first
            futures[index] = submit(function, *argument_tuples[index])
    return (
        None if future is None or future.cancel() or future.exception() else future.result()
        for future in futures
    )
