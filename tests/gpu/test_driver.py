"""Quadrants on CUDA, over a stand-in for the driver. Each test has a process of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

_ROOT = Path(__file__).parents[2]
_PROGRAM = """
import contextlib, json, os, sys, types
import volfluid as vf
import torch
from tests.gpu.driver import Driver
from tests.gpu.pretend import pretend_gpus
from volfluid.core.runtime import devices, launch

def launched(device):
    values = torch.ones(4, device=device)
    devices._exercise(values, roots := torch.zeros_like(values), values.long())
    return roots.tolist()

def error_of(action, *arguments):
    try:
        action(*arguments)
    except vf.VolfluidError as error:
        return str(error)

stream = types.SimpleNamespace(cuda_stream=0)
torch.cuda.current_stream, torch.cuda.device = lambda _: stream, contextlib.nullcontext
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


def test_a_container_an_index_a_stream_and_the_cpu_afterwards(on_driver):
    found, _ = on_driver(
        "driver = Driver('libcuda.so.1')",
        "launched('cuda:1'); stream.cuda_stream = 1234; launched('cuda:1')",
        "found = {'shortcuts': len(launch._shortcuts), 'cpu': launched('cpu')}",
        "launched('cuda:1')",
        "found['launches'] = [(one.gpu, one.stream) for one in driver.launches if one.threads > 1]",
        "found['other'] = error_of(launched, 'cuda:0')",
    )
    assert found["launches"] == [[1, 0], [1, 1234], [1, 1234]]
    assert (found["shortcuts"], found["cpu"]) == (0, [1.0] * 4)
    assert "use a process for each GPU" in found["other"]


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
