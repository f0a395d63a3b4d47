"""Perform tasks on a Dask cluster, while the simulation that makes them still runs.

Importing this module needs Dask.
"""

import contextlib
import functools
import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import distributed

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.core.options import option
from volfluid.pipeline.execution.tasks import Task, TaskResult
from volfluid.pipeline.execution.worker import keep_kernels, perform_on_worker, with_release_check

# Most of Dask's functions have no type hints.
DaskClient: TypeAlias = Any
DaskFuture: TypeAlias = Any

_TASKS_PER_WORKER = 2  # in flight: one at work, and one that waits so that the worker never does
_LOOPBACK = "127.0.0.1"
# Of the command `dask worker`. With one thread, it would limit a worker to the machine's memory
# divided by its cores.
_WORKER_OPTIONS = "--nthreads 1 --memory-limit 0"
_CONNECT_SECONDS = 15
_SECONDS_BETWEEN_CHECKS = 5.0  # for paused workers, while no task ends


def _local_cluster(workers: int | None) -> contextlib.AbstractContextManager[object]:
    """Start workers on this machine. They listen on the loopback interface only."""
    return distributed.LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        dashboard_address=None,
        worker_dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
    )


@contextlib.contextmanager
def connected_client(workers: int | None, scheduler: str | None) -> Iterator[DaskClient]:
    """Yield a client of the `scheduler`, or else of so many local `workers`."""
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_cluster(workers))
        try:
            client: DaskClient = distributed.Client(address, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
        except (OSError, ValueError):
            raise InputError(
                option("scheduler", scheduler) + ": no answer; start 'dask scheduler' there"
            ) from None
        stack.enter_context(client)

        if not client.nthreads():
            command = f"dask worker {scheduler} {_WORKER_OPTIONS}"
            log.warning(f"waiting for a worker; start one with '{command}'")
        for complaint in client.run(with_release_check(None)).values():
            if complaint:
                raise InputError(complaint)
        yield client


def wait_for_any(
    client: DaskClient, futures: list[DaskFuture], reported: set[str]
) -> list[DaskFuture]:
    """Wait until some of the `futures` are done, and return those.

    A worker that pauses would stall the run in silence. Each is noticed once, and added to
    `reported`.
    """
    while True:
        with contextlib.suppress(TimeoutError):
            waited = distributed.wait(futures, _SECONDS_BETWEEN_CHECKS, "FIRST_COMPLETED")  # type: ignore[no-untyped-call]
            return list(waited.done)

        for address, worker in client.scheduler_info()["workers"].items():
            if worker["status"] == "paused" and address not in reported:
                reported.add(address)
                log.warning(
                    f"the worker {address} has paused near its memory limit of "
                    f"{worker['memory_limit'] / 2**30:.2g} GiB; start it again with "
                    f"'{_WORKER_OPTIONS}'"
                )


def _result_of(future: DaskFuture, task: Task) -> TaskResult:
    """Return a finished task's result, or raise what went wrong on its worker."""
    try:
        result: TaskResult | str = future.result()
    except distributed.KilledWorker:
        raise VolfluidError(
            f"frame {task.number} ended several workers, probably for lack of memory; "
            f"start them with '{_WORKER_OPTIONS}', or use fewer on each machine"
        ) from None
    if isinstance(result, str):  # a worker with another release has joined since the start
        raise InputError(result)
    return result


def perform_on_cluster(
    client: DaskClient, threads: int | None, tasks: Iterable[Task]
) -> Iterator[tuple[Task, TaskResult]]:
    """Submit tasks as they come, a few for each worker at a time, and yield them as they end."""
    in_flight: dict[DaskFuture, Task] = {}
    paused: set[str] = set()

    def collect(most_in_flight: int) -> Iterator[tuple[Task, TaskResult]]:
        while len(in_flight) > most_in_flight or any(future.done() for future in in_flight):
            for future in wait_for_any(client, list(in_flight), paused):
                task = in_flight.pop(future)
                yield task, _result_of(future, task)

    try:
        for task in tasks:
            addresses = list(client.nthreads())
            work = functools.partial(perform_on_worker, task, addresses, threads)
            in_flight[client.submit(with_release_check(work), pure=False)] = task
            yield from collect(_TASKS_PER_WORKER * max(len(addresses), 1) - 1)
    except VolfluidError:  # a simulation that diverges keeps the frames that it has
        yield from collect(0)
        raise
    yield from collect(0)
    client.run(keep_kernels, on_error="ignore")
