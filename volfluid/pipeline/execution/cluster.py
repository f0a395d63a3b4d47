"""Perform tasks here, or on a Dask cluster while the simulation that makes them still runs."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil
import torch

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.core.runtime import save_kernels
from volfluid.core.runtime.devices import claim_gpu
from volfluid.pipeline.execution.tasks import Done, Task, perform

# Yields each task with its result, in the order in which they end.
Executor = Callable[[Iterable[Task]], Iterator[tuple[Task, Done]]]
_AHEAD = 2  # tasks in flight for each worker
_LOOPBACK = "127.0.0.1"
# With one thread, Dask would limit a worker to the machine's memory divided by its cores.
_WORKER_OPTIONS = "--nthreads 1 --memory-limit 0"
_PATIENCE = 5.0  # seconds of waiting between two looks for paused workers


@functools.cache
def _thread() -> ThreadPoolExecutor:
    """Return a worker's one thread for kernels and EGL, which are both bound to their first."""
    return ThreadPoolExecutor(1)


def _worker_threads(sharers: int) -> int:
    """Return a worker's share of its machine's cores, unless the user has set a number."""
    own, by_nanny = os.environ.get("OMP_NUM_THREADS", ""), os.environ.get("MKL_NUM_THREADS") == "1"
    if own.isdecimal() and not (own == "1" and by_nanny):  # Dask's nanny sets both to 1
        return max(int(own), 1)
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    return max((cores or 1) // sharers, 1)


def _on_worker(task: Task, addresses: list[str], threads: int | None) -> Done:
    import distributed

    if not task.folder.is_dir():
        raise InputError(f"{task.folder}: a worker cannot see it; put -o on a shared file system")
    host = distributed.get_worker().address.rpartition(":")[0]
    sharers = max(sum(address.rpartition(":")[0] == host for address in addresses), 1)
    _thread().submit(torch.set_num_threads, threads or _worker_threads(sharers)).result()
    if task.device in ("auto", "cuda"):
        _thread().submit(claim_gpu).result()
    return _thread().submit(perform, task).result()


def _guarded(work: Callable[[], Done] | None) -> Callable[[], Done | str | None]:
    """Wrap `work` for a worker, which answers with its release instead if that is another one.

    The wrapper is pickled by value and needs nothing from this module, so any release can run it.
    """

    def release() -> str:
        import hashlib
        import importlib
        import pathlib

        if "_release" not in (package := vars(importlib.import_module("volfluid"))):
            files = sorted(pathlib.Path(package["__file__"]).parent.rglob("*.py"))
            code = hashlib.sha1("".join(path.read_text("utf-8") for path in files).encode())
            package["_release"] = f"{package.get('__version__', '0.1.0')}+{code.hexdigest()[:7]}"
        return str(package["_release"])

    import cloudpickle

    ours, payload = release(), cloudpickle.dumps(work)

    def call() -> Done | str | None:
        if (theirs := release()) != ours:
            return f"a worker has volfluid {theirs}, and this machine {ours}; install the same one"
        unpacked: Callable[[], Done] | None = cloudpickle.loads(payload)
        return unpacked() if unpacked else None

    return call


def _keep_kernels() -> None:
    """Workers do not exit cleanly, so they are asked to fill the kernel cache."""
    _thread().submit(save_kernels).result()


@contextlib.contextmanager
def _client(distributed: Any, workers: int | None, scheduler: str | None) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                dashboard_address=None,
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            )
        )
        try:
            client = distributed.Client(address, timeout=15)
        except (OSError, ValueError):
            raise InputError(
                f"--scheduler {scheduler}: no answer; start 'dask scheduler' there"
            ) from None
        if not stack.enter_context(client).nthreads():
            line = f"dask worker {scheduler} {_WORKER_OPTIONS}"
            log.warning(f"waiting for a worker; start one with '{line}'")
        for complaint in filter(None, client.run(_guarded(None)).values()):
            raise InputError(complaint)
        yield client


@contextlib.contextmanager
def executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Yield a way to perform tasks: on local `workers`, through a `scheduler`, or here."""
    if not (workers or scheduler):
        yield lambda tasks: ((task, perform(task)) for task in tasks)
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--workers and --scheduler need Dask; install volfluid[cluster]") from None
    threads = max(torch.get_num_threads() // workers, 1) if workers else None
    with _client(distributed, workers, scheduler) as client:
        yield functools.partial(_on_cluster, distributed, client, threads)


def _next_finished(library: Any, client: Any, futures: list[Any], reported: set[str]) -> list[Any]:
    """Wait for some of the `futures`. A worker that pauses would stall the run in silence."""
    while True:
        with contextlib.suppress(TimeoutError):
            return list(library.wait(futures, _PATIENCE, return_when="FIRST_COMPLETED").done)
        for address, worker in client.scheduler_info()["workers"].items():
            if worker["status"] == "paused" and address not in reported:
                reported.add(address)
                log.warning(
                    f"the worker {address} has paused near its memory limit of "
                    f"{worker['memory_limit'] / 2**30:.2g} GiB; start it again with "
                    f"'{_WORKER_OPTIONS}'"
                )


def _on_cluster(
    library: Any, client: Any, threads: int | None, tasks: Iterable[Task]
) -> Iterator[tuple[Task, Done]]:
    flying: dict[Any, Task] = {}
    paused: set[str] = set()  # the workers that the user has been told of

    def landed(most: int) -> Iterator[tuple[Task, Done]]:
        while len(flying) > most or any(future.done() for future in flying):
            for future in _next_finished(library, client, list(flying), paused):
                task = flying.pop(future)
                try:
                    done = future.result()
                except library.KilledWorker:
                    raise VolfluidError(
                        f"frame {task.number} ended several workers, probably for lack of memory; "
                        f"start them with '{_WORKER_OPTIONS}', or use fewer on each machine"
                    ) from None
                if isinstance(done, str):
                    raise InputError(done)
                yield task, done

    try:
        for task in tasks:
            addresses = list(client.nthreads())
            work = _guarded(functools.partial(_on_worker, task, addresses, threads))
            flying[client.submit(work, pure=False)] = task
            yield from landed(_AHEAD * max(len(addresses), 1) - 1)
    except VolfluidError:  # a simulation that diverges keeps the frames that it has
        yield from landed(0)
        raise
    yield from landed(0)
    client.run(_keep_kernels, on_error="ignore")
