"""Runs a function over many tasks: here, in worker processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from typing import Any, TypeVar

from airwaytree import __version__
from airwaytree.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_CHECK_EVERY_S = 2
_ANSWER_WITHIN_S = 10  # a scheduler that works answers in milliseconds
_NEEDS_GUARD = (
    "The worker processes cannot start. Each imports your script, so its work must stand under "
    '`if __name__ == "__main__":`. Or use no workers.'
)


class WorkersLost(InputError):
    """No further task can be done."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def refuse_in_starting_worker() -> None:
    """A worker imports the user's script. If that starts the study again, it would wait for its parent's lock."""
    if multiprocessing.current_process().name != "MainProcess" and multiprocessing.parent_process() is None:
        raise SystemExit(1)  # the parent says why


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int, scheduler: str | None = None
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Each task with its result as it finishes, or with the error if its worker died. No workers means here."""
    if not tasks or not (workers or scheduler):
        yield from ((task, function(task)) for task in tasks)
        return
    refuse_in_starting_worker()
    pool = _Cluster(scheduler) if scheduler else _Processes(workers)
    with closing(pool):
        # An executor runs one task at a time, so a worker that dies takes just that task with it.
        running: dict[Future[Result], tuple[Task, Executor]] = {}
        waiting = list(reversed(tasks))
        idle: list[Executor] = []
        while waiting or running:
            size = pool.checked_size()
            while waiting and len(running) < size:
                task, executor = waiting.pop(), idle.pop() if idle else pool.new_executor()
                try:
                    running[executor.submit(function, task)] = task, executor
                except BrokenExecutor:  # its worker died between two tasks
                    waiting.append(task)
            wait(running, _CHECK_EVERY_S, FIRST_COMPLETED)
            for future in sorted(filter(Future.done, running), key=lambda future: _error_of(future) is not None):
                task, executor = running.pop(future)
                if error := _error_of(future):
                    pool.checked_size()  # so that no task is blamed for the loss of all workers
                else:
                    idle.append(executor)
                yield task, error or future.result()


def _error_of(future: Future[Any]) -> BaseException | None:
    return ConnectionError("the cluster cancelled it") if future.cancelled() else future.exception()


class _Processes:
    def __init__(self, size: int) -> None:
        self.size, self.stack = size, ExitStack()
        self.starts: list[Future[int]] = []

    def checked_size(self) -> int:
        if self.starts and all(start.done() and start.exception() for start in self.starts):
            raise WorkersLost(_NEEDS_GUARD)
        return self.size

    def new_executor(self) -> Executor:
        executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        self.stack.callback(executor.shutdown, wait=False, cancel_futures=True)
        self.starts.append(executor.submit(int))  # fails only if the worker never gets as far as a task
        return executor

    def close(self) -> None:
        self.stack.close()


class _Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("Running on a cluster needs Dask. Install airwaytree with its cluster extra.") from error
        try:
            self.client = Client(address, timeout=_ANSWER_WITHIN_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}. Check the address.") from error
        self.address, self.checked = address, set[str]()
        self.request: Any = None

    def checked_size(self) -> int:
        """Dask itself waits for ever for a scheduler that has gone, and for a worker that cannot load a task."""
        try:
            threads = self.client.nthreads(callback_timeout=_ANSWER_WITHIN_S)
            versions = self._versions([name for name in ("scheduler", *threads) if name not in self.checked])
        except Exception as error:  # of several kinds, by the moment at which it went
            raise WorkersLost(
                f"The Dask scheduler at {self.address} has stopped answering. Start it, and give the same command "
                "again; finished cases are kept."
            ) from error
        for name, version in versions.items():
            if version != __version__:
                raise WorkersLost(
                    f"Dask's {name if name == 'scheduler' else f'worker {name}'} does not have airwaytree "
                    f"{__version__} ({version}). Install it on the scheduler and on every worker."
                )
        self.checked |= versions.keys()
        if not threads:
            self._wait_for_a_worker()
        return sum(threads[name] for name in threads.keys() & self.checked)

    def _wait_for_a_worker(self) -> None:
        """An adaptive cluster starts one only for a task, and that must be a task that any worker can load."""
        if self.request is None or self.request.done():
            logging.getLogger(__name__).warning("The Dask cluster has no worker. Waiting for one.")
            self.request = self.client.submit(int, pure=False)
        time.sleep(_CHECK_EVERY_S)

    def _versions(self, names: list[str]) -> dict[str, Any]:
        def installed() -> str:  # a nested function travels as code, so it runs where the package is missing
            try:
                return import_module("airwaytree").__version__
            except ImportError as error:
                return str(error)

        workers = [name for name in names if name != "scheduler"]
        versions = self.client.run(installed, workers=workers, on_error="ignore") if workers else {}
        return versions | ({"scheduler": self.client.run_on_scheduler(installed)} if "scheduler" in names else {})

    def new_executor(self) -> Executor:
        return self.client.get_executor(pure=False)

    def close(self) -> None:
        logging.getLogger("distributed.client").addFilter(_is_no_cancellation)
        with suppress(OSError):  # which a time-out is too
            self.client.close(timeout=_CHECK_EVERY_S)


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """Closed while it reconnects, Dask's client logs a traceback that would hide our message."""
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "CancelledError")


def _start_worker() -> None:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)  # the cases are what runs in parallel; the variables reach libraries not yet loaded
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, without a traceback
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
