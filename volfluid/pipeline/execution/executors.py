"""Choose where tasks are performed: in this process, or on Dask."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

import torch

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.pipeline.execution.tasks import Task, TaskResult, perform
from volfluid.renderers.renderer import Renderer

# Yields each task with its result, in the order in which they end.
Executor = Callable[[Iterable[Task]], Iterator[tuple[Task, TaskResult]]]


def _perform_here(renderer: Renderer, tasks: Iterable[Task]) -> Iterator[tuple[Task, TaskResult]]:
    for task in tasks:
        yield task, perform(task, renderer)


@contextlib.contextmanager
def executor(workers: int | None, scheduler: str | None, renderer: Renderer) -> Iterator[Executor]:
    """Yield a way to perform tasks: on local `workers`, through a `scheduler`, or else here.

    The `renderer` serves here. Each worker has one of its own.
    """
    if not (workers or scheduler):
        yield functools.partial(_perform_here, renderer)
        return

    try:
        from volfluid.pipeline.execution import cluster
    except ImportError:
        options = option("workers") + " and " + option("scheduler")
        raise InputError(options + " need Dask; install volfluid[cluster]") from None
    threads = max(torch.get_num_threads() // workers, 1) if workers else None
    with cluster.connected_client(workers, scheduler) as client:
        yield functools.partial(cluster.perform_on_cluster, client, threads)
