"""What runs on a Dask worker."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import distributed
import psutil
import torch

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.core.runtime import save_kernels
from volfluid.core.runtime.devices import claim_gpu
from volfluid.pipeline.execution.tasks import Task, TaskResult, perform
from volfluid.renderers.renderer import Renderer

_RENDERER_ATTRIBUTE = "volfluid_renderer"  # of Dask's worker, which so owns its caches


@functools.cache
def kernel_thread() -> ThreadPoolExecutor:
    """Return a worker's one thread for kernels and EGL, which are both bound to their first."""
    return ThreadPoolExecutor(1)


def _host_of(address: str) -> str:
    host, _, _ = address.rpartition(":")
    return host


def _thread_count(sharers: int) -> int:
    """Return a worker's share of its machine's cores, unless the user has set a number."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    is_set_by_dask = requested == "1" and os.environ.get("MKL_NUM_THREADS") == "1"  # by its nanny
    if requested.isdecimal() and not is_set_by_dask:
        return max(int(requested), 1)

    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    return max((cores or 1) // sharers, 1)


def perform_on_worker(task: Task, addresses: list[str], threads: int | None) -> TaskResult:
    """Perform a task. Without `threads`, share the cores with the other workers' `addresses`."""
    folder = task.inputs.folder
    if not folder.is_dir():
        raise InputError(
            f"{folder}: a worker cannot see it; put "
            + option("output")
            + " on a shared file system"
        )

    worker = distributed.get_worker()
    on_this_host = [_host_of(address) for address in addresses].count(_host_of(worker.address))
    threads = threads or _thread_count(max(on_this_host, 1))
    renderer = vars(worker).setdefault(_RENDERER_ATTRIBUTE, Renderer())

    thread = kernel_thread()
    thread.submit(torch.set_num_threads, threads).result()
    if task.inputs.device in ("auto", "cuda"):
        thread.submit(claim_gpu).result()
    return thread.submit(perform, task, renderer).result()


def keep_kernels() -> None:
    """Fill the kernel cache. Workers do not exit cleanly, so they are asked to."""
    kernel_thread().submit(save_kernels).result()


def with_release_check(
    work: Callable[[], TaskResult] | None,
) -> Callable[[], TaskResult | str | None]:
    """Wrap `work` for a worker, which answers with a complaint if it has another release.

    The wrapper is pickled by value and needs nothing from this module, so any release can run it.
    """

    def release() -> str:
        """Return the version and a hash of the source code, which the package then keeps."""
        import hashlib
        import importlib
        import pathlib

        package = vars(importlib.import_module("volfluid"))
        if "_release" not in package:
            files = sorted(pathlib.Path(package["__file__"]).parent.rglob("*.py"))
            code = hashlib.sha1("".join(path.read_text("utf-8") for path in files).encode())
            package["_release"] = f"{package.get('__version__', '0.1.0')}+{code.hexdigest()[:7]}"
        return str(package["_release"])

    ours = release()
    payload = cloudpickle.dumps(work)

    def call() -> TaskResult | str | None:
        theirs = release()
        if theirs != ours:
            return f"a worker has volfluid {theirs}, and this machine {ours}; install the same one"
        unpickled: Callable[[], TaskResult] | None = cloudpickle.loads(payload)
        return unpickled() if unpickled else None

    return call
