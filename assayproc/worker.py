"""A child process that does the parsing and arithmetic, so that no file can crash the watcher.

It is started with `subprocess`, since `multiprocessing` would run the caller's script again.
The pickles on its pipes pass between our own two processes and are never stored.
"""

import faulthandler
import gc
import importlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Buffer, Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import IO, Any
lazy import traceback

from parsers.core.errors import InputError

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_START_TIMEOUT_SECONDS = 120  # a first start behind a virus scanner


class JobError(Exception):
    """The job crashed the child process, timed out, or raised an unexpected exception."""

    def __init__(self, problem: str, details: str = "") -> None:
        super().__init__(problem, details)
        self.problem, self.details = problem, details


def wrap_internal_error(error: Exception) -> JobError:
    trace = "".join(traceback.format_exception(error))
    return JobError(
        f"caused an internal error in assayproc ({type(error).__name__}); the log has details",
        trace,
    )


def build_child_environment() -> dict[str, str]:
    """Return the environment in which a child Python imports the same modules as this one."""
    python_path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": python_path}


def _pickle_in_pieces(value: object) -> list[Buffer]:
    """Return the pickle of `value` in pieces, among which a large array is not a copy."""
    pieces: list[Buffer] = []
    pickle.dump(value, SimpleNamespace(write=pieces.append))
    return pieces


class Worker:
    """One long-lived child process, which is replaced if it dies."""

    def __init__(self, timeout_seconds: float, *preload: str) -> None:
        self.timeout_seconds, self._preload = timeout_seconds, preload
        self._child: _ChildProcess | None = None

    def start(self) -> None:
        if self._child is None:
            self._child = _ChildProcess(self._preload)

    def call[**P, T](self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return the job's result. Raise its InputError or OSError, or else JobError."""
        request = _pickle_in_pieces((job, args, kwargs, self.timeout_seconds))
        # A retry in a new child distinguishes a crash caused by the file from an external kill.
        for _ in range(2):
            self.start()
            assert self._child
            try:
                response = self._child.send_request(request, self.timeout_seconds)
            except queue.Empty:
                self.close()
                raise JobError(f"took more than {self.timeout_seconds:g} seconds") from None
            except ChildProcessError:
                self.close()
                raise
            if response is None:
                self.close()
            elif isinstance(response[0], Exception):
                raise response[0]
            else:
                result: T = response[1]
                return result
        raise JobError("crashed the process that worked on it, twice")

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None


class _ChildProcess:
    def __init__(self, preload: tuple[str, ...]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve_requests({preload!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the console may be blocked, or absent
            env=build_child_environment(),
            creationflags=NO_WINDOW,
        )
        self._responses: queue.SimpleQueue[tuple[Any, Any] | None] = queue.SimpleQueue()
        self._is_ready = False
        threading.Thread(
            target=self._read_responses, args=(self._process.stdout,), daemon=True
        ).start()

    def send_request(self, request: list[Buffer], timeout_seconds: float) -> tuple[Any, Any] | None:
        """Return the response, or None if the child died."""
        if not self._is_ready:
            with suppress(queue.Empty):
                self._is_ready = self._responses.get(timeout=_START_TIMEOUT_SECONDS) is not None
            if not self._is_ready:
                raise ChildProcessError(f"{sys.executable} could not start a second process")
        assert self._process.stdin
        try:
            self._process.stdin.writelines(request)
            self._process.stdin.flush()
        except OSError:
            return None
        return self._responses.get(timeout=timeout_seconds)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _read_responses(self, pipe: IO[bytes]) -> None:
        try:
            with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    self._responses.put(pickle.load(pipe))
        finally:
            self._responses.put(None)


def serve_requests(preload: tuple[str, ...]) -> None:
    """Run the child's request loop, until the parent closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the pipe
    gc.disable()  # imports leave almost no garbage, and many objects that live until exit
    for module in preload:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    response: tuple[Exception | None, Any] = (None, None)
    with suppress(EOFError, OSError):
        while True:
            responses.write(pickle.dumps(response))
            responses.flush()
            response = _run_job(*pickle.load(requests))


def _run_job(
    job: Callable[..., Any], args: Any, kwargs: Any, timeout_seconds: float
) -> tuple[Exception | None, Any]:
    # Ends a job that never returns, even if the parent has been killed.
    faulthandler.dump_traceback_later(timeout_seconds + 5, exit=True, file=2)
    try:
        return None, job(*args, **kwargs)
    except (InputError, OSError) as error:
        return error, None
    except Exception as error:  # noqa: BLE001 - the parent logs it and continues
        return wrap_internal_error(error), None
    finally:
        faulthandler.cancel_dump_traceback_later()
