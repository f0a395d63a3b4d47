"""Quadrants on CUDA, over a stand-in for the driver. Each test has a process of its own."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow  # each test compiles for CUDA in a process of its own

_ROOT = Path(__file__).parents[2]
_PROGRAM = """
import contextlib, json, os, sys
import volfluid as vf
import torch
from tests.gpu.driver import Driver, Stream
from tests.gpu.pretend import pretend_gpus
from volfluid.core.runtime import devices, program, qd

def launched(device):
    values = torch.ones(4, device=device)
    devices._exercise(values, roots := torch.zeros_like(values), values.long())
    return roots.tolist()

def error_of(action, *arguments):
    try:
        action(*arguments)
    except vf.VolfluidError as error:
        return str(error)

def use_stream(number):
    torch.cuda.current_stream = lambda _: Stream(number, driver)

use_stream(0)
torch.cuda.default_stream = lambda _: Stream(0, driver)
torch.cuda.device = contextlib.nullcontext
with pretend_gpus(on_cpu=False):
    {}
print(json.dumps(found), flush=True)
os._exit(0)
"""
_FAULTY = """
from volfluid.core.runtime import Floats, Static, kernel, qd

@kernel
def wide(out: Floats) -> None:
    qd.loop_config(block_dim=512)
    for i in range(out.shape[0]):
        out[i] = 1.0

@kernel(size=(4, 32))
def narrow(size: Static, out: Floats) -> None:
    qd.loop_config(block_dim=size)
    for i in range(out.shape[0]):
        out[i] = 1.0

@kernel
def refused(out: Floats) -> None:
    qd.loop_config(block_dim=2048)
    for i in range(out.shape[0]):
        out[i] = 1.0

@kernel
def unlisted(size: Static, out: Floats) -> None:
    out[0] = size

def factory():
    @kernel
    def nested(out: Floats) -> None:
        out[0] = 1.0
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        environment = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": f"{_ROOT}:{tmp_path}"}
        return subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.fixture
def on_driver(python):
    """Run some lines, and return what they leave in `found`, and the lines on stderr."""

    def run(*lines):
        done = python("-c", _PROGRAM.format("\n    ".join(lines)))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stderr.splitlines()

    return run


def test_a_container_an_index_and_the_cpu_afterwards(on_driver):
    found, _ = on_driver(
        "driver = Driver('libcuda.so.1')",
        "launched('cuda:1'); launched('cuda:1')",
        "found = {'shortcuts': len(program.state.relaunches), 'cpu': launched('cpu')}",
        "launched('cuda:1')",
        "found['launches'] = [one.gpu for one in driver.launches if one.threads > 1]",
        "found['other'] = error_of(launched, 'cuda:0')",
    )
    assert found["launches"] == [1, 1, 1]
    assert (found["shortcuts"], found["cpu"]) == (0, [1.0] * 4)
    assert "use a process for each GPU" in found["other"]


def test_kernels_of_all_streams_run_on_the_default_one_in_the_callers_order(on_driver):
    found, _ = on_driver(
        "driver = Driver()",
        "for number in (0, 11, 22): use_stream(number); launched('cuda:0')",
        "found = driver.events",
    )
    assert [event for event, _ in itertools.groupby(found)] == [
        "launch on 0",
        *("0 waits for 11", "launch on 0", "11 waits for 0"),
        *("0 waits for 22", "launch on 0", "22 waits for 0"),
    ]


def _compile_and_save(on_driver, threads):
    """Launch a kernel in a new process, and tell whether it came from the cache."""
    found, _ = on_driver(
        f"driver = Driver(); torch.set_num_threads({threads}); launched('cuda:0')",
        "own = devices._exercise.__wrapped__",
        "kernel = next(k for k in qd.lang.impl.get_runtime().kernels if k.func is own)",
        "found = kernel.src_ll_cache_observations.cache_loaded",
    )
    return found


def test_the_gpus_kernels_are_kept_whatever_the_threads_and_an_abandoned_lock(on_driver, tmp_path):
    folder = tmp_path / "volfluid/ptx_cache_sm_90"
    folder.mkdir(parents=True)
    (folder / "ptxcache.lock").touch()
    os.utime(folder / "ptxcache.lock", (0, 0))  # as a process leaves it that was killed long ago
    assert not _compile_and_save(on_driver, threads=1)
    kept = sorted(folder.iterdir())
    assert folder / "ptxcache.qdb" in kept
    assert _compile_and_save(on_driver, threads=3)
    assert sorted(folder.iterdir()) == kept


def test_an_amd_gpu_is_named_and_needs_no_driver_of_nvidias(on_driver):
    found, said = on_driver(
        "torch.version.hip = '6.2'",
        "from volfluid.cli import doctor",
        "found = [error_of(devices.select_device, 'cuda'), error_of(launched, 'cuda:0')]",
        "found += [doctor._device('auto')[1], str(devices.select_device('auto'))]",
    )
    *messages, chosen = found
    assert chosen == "cpu"
    assert len(said) == 1
    for message in (*messages, *said):
        assert "cuda:0 is an AMD GPU (ROCm 6.2)" in message
        assert "NVIDIA" not in message


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        ("Driver(works=False)", "Quadrants does not start on cuda:0"),
        ("Driver()", "cuda:0 gives a wrong answer"),  # since it runs nothing
    ],
)
def test_only_auto_falls_back_and_says_why_in_one_line(driver, cause, on_driver):
    found, said = on_driver(
        f"driver = {driver}",
        "found = [str(devices.select_device('auto')) for _ in range(2)] + [launched('cpu')]",
        "found.append(error_of(devices.select_device, 'cuda'))",
    )
    assert found[:3] == ["cpu", "cpu", [1.0] * 4]
    assert cause in found[3]
    assert len(said) == 1
    assert f"using the CPU, since {cause}" in said[0]


def test_the_compile_check_fails_what_it_should(python, tmp_path):
    (tmp_path / "faulty.py").write_text(_FAULTY)
    done = python("-m", "tests.gpu.assemble", "80", "faulty")
    lines = dict(re.findall(r"^sm_80 faulty\.(.*?): (.*)", done.stdout, re.M))
    assert done.returncode == 1
    assert lines["wide"] == "FAILS: blocks of 512 threads"
    assert lines["narrow size=4"] == "FAILS: blocks of 4 threads"
    assert lines["narrow size=32"].startswith("32 threads")
    assert lines["refused"].startswith("FAILS")
    assert all("never reached" in lines[name] for name in ("unlisted", "nested"))
