import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest

import volfluid as vf
from tests.shapes import SMALL, contents
from volfluid.core.runtime import save_kernels
from volfluid.pipeline.execution import cluster
from volfluid.pipeline.execution.worker import kernel_thread

pytestmark = pytest.mark.slow  # each test starts workers

RUN = (
    "compare",
    "dam_break",
    *SMALL,
    "--set",
    "time.duration=0.5",
    "--methods",
    "particles",
    "--reference",
    "particles",
    "--size",
    "48x27",
)


@contextlib.contextmanager
def dask(*arguments, folder=None):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(
        [*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL, cwd=folder
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def appears(find):
    deadline = time.monotonic() + 240
    while not find():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_real_cluster_that_loses_a_worker_gives_the_same_bytes(command, tmp_path):
    command(*RUN, "-o", "alone")
    save_kernels()  # or each worker compiles them anew
    file = tmp_path / "scheduler.json"
    with dask("scheduler", "--port", "0", "--scheduler-file", str(file)):
        appears(lambda: file.is_file() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        worker = "worker", address, "--no-nanny", "--nthreads", "2"
        with dask(*worker) as doomed, dask(*worker):
            halfway = tmp_path / "spread/meshes/frame_0007.obj"
            killer = threading.Thread(target=lambda: (appears(halfway.exists), doomed.kill()))
            killer.start()
            assert command(*RUN, "-o", "spread", "--scheduler", address)[0] == 0
            killer.join()
    assert contents(tmp_path / "spread") == contents(tmp_path / "alone")


def test_local_workers(command, tmp_path):
    for folder, more in (("alone", []), ("spread", ["--workers", 2])):
        assert command("mesh", "dam_break", *SMALL, "-o", folder, *more)[0] == 0
    assert contents(tmp_path / "spread") == contents(tmp_path / "alone")


def test_a_worker_uses_its_cores_and_one_of_another_release_is_refused(command, tmp_path):
    file, other = tmp_path / "scheduler.json", tmp_path / "other"
    shutil.copytree(Path(vf.__file__).parent, other / "volfluid")
    (other / "volfluid/news.py").write_text("# another release")

    def threads():
        import torch

        return kernel_thread().submit(torch.get_num_threads).result()

    with dask("scheduler", "--port", "0", "--scheduler-file", str(file)):
        appears(lambda: file.is_file() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        run = "export", "dam_break", *SMALL, "--frames", 1, "--scheduler", address
        with distributed.Client(address) as client:
            with dask("worker", address, "--nthreads", "1"):  # its nanny sets OMP_NUM_THREADS=1
                assert command(*run, "-o", "same")[0] == 0
                assert list(client.run(threads).values()) == [len(os.sched_getaffinity(0))]
                client.retire_workers(list(client.nthreads()), close_workers=True)
            with dask("worker", address, "--no-nanny", folder=other):
                status, _, err = command(*run, "-o", "different")
    assert (status, "a worker has volfluid" in err) == (2, True)


def test_local_workers_have_no_memory_limit():
    with cluster.connected_client(1, None) as client:
        (worker,) = client.scheduler_info()["workers"].values()
    assert not worker["memory_limit"]


def test_the_advised_worker_has_the_whole_memory_and_a_starved_one_is_named(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(cluster, "_SECONDS_BETWEEN_CHECKS", 0.1)
    file = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask("scheduler", "--port", "0", "--scheduler-file", str(file)))
        appears(lambda: file.is_file() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        client = stack.enter_context(cluster.connected_client(None, address))
        advice = re.search("'dask (worker .*)'", caplog.text)[1]
        manual = (Path(__file__).parents[3] / "docs/clusters.md").read_text()
        assert advice.replace(address, "tcp://head:8786") in manual

        def workers():
            return list(client.scheduler_info()["workers"].values())

        stack.enter_context(dask("worker", address, "--no-nanny", "--memory-limit", "10MB"))
        appears(lambda: [worker["status"] for worker in workers()] == ["paused"])
        future = client.submit(abs, -1)
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(cluster.wait_for_any, client, [future], set())
            try:
                appears(lambda: "has paused near its memory limit" in caplog.text)
            finally:
                stack.enter_context(dask(*advice.split(), "--no-nanny"))
            assert waiting.result() == [future]
        (running,) = (worker for worker in workers() if worker["status"] == "running")
        assert not running["memory_limit"]
        assert caplog.text.count("has paused") == 1
