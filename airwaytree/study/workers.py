"""Runs a function over many tasks: here, in worker processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from typing import TypeVar

from airwaytree.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int, scheduler: str | None = None
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Each task with its result as it finishes, or with the error if its worker died. No workers means here."""
    if not tasks or not (workers or scheduler):
        yield from ((task, function(task)) for task in tasks)
        return
    with ExitStack() as stack:
        new_lane = _process_lanes(stack)
        if scheduler:
            new_lane, threads = _cluster_lanes(stack, scheduler)
            workers = threads or max(workers, 1)  # an adaptive cluster starts with no workers
        # A lane runs one task at a time, so a worker that dies takes just that task with it.
        running: dict[Future[Result], tuple[Task, Executor]] = {}
        waiting = list(reversed(tasks))
        idle: list[Executor] = []
        while waiting or running:
            while waiting and len(running) < workers:
                task, lane = waiting.pop(), idle.pop() if idle else new_lane()
                try:
                    running[lane.submit(function, task)] = task, lane
                except BrokenExecutor:  # its worker died between two tasks
                    waiting.append(task)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, lane = running.pop(future)
                error = ConnectionError("the cluster cancelled it") if future.cancelled() else future.exception()
                if error is None:
                    idle.append(lane)
                yield task, error or future.result()


def _process_lanes(stack: ExitStack) -> Callable[[], Executor]:
    def new_lane() -> Executor:
        lane = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        stack.callback(lane.shutdown, wait=False, cancel_futures=True)
        return lane

    return new_lane


def _cluster_lanes(stack: ExitStack, scheduler: str) -> tuple[Callable[[], Executor], int]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("Running on a cluster needs Dask. Install airwaytree with its cluster extra.") from error
    try:
        client = stack.enter_context(Client(scheduler, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Check the address.") from error
    return lambda: client.get_executor(pure=False), sum(client.nthreads().values())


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
