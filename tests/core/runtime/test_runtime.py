"""Launching kernels, and keeping them from one process to the next."""

import enum
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import volfluid
from volfluid.core.runtime import Floats, InOut, Static, Vec, func, kernel, qd, struct

_PROBE = """
import torch
from volfluid.core.runtime import Floats, func, kernel

VALUE, UNUSED = 1.0, 7

@func
def value() -> float:
    return VALUE

@kernel
def fill(out: Floats) -> None:
    for i in range(out.shape[0]):
        out[i] = value()

def run():
    fill(out := torch.zeros(1))
    return out.item()
"""
_SCRIPT = """
import json, os, sys
from volfluid.core.runtime import qd
if sys.argv[1:]:
    qd.init(arch=qd.cpu, offline_cache_file_path=sys.argv[1])
from volfluid import probe
cores, value = os.sched_getaffinity(0), probe.run()
kernel = next(k for k in qd.lang.impl.get_runtime().kernels if k.func.__name__ == "fill")
assert os.sched_getaffinity(0) == cores
print(json.dumps([value, kernel.src_ll_cache_observations.cache_loaded]))
qd.reset() if sys.argv[1:] else None
"""


@pytest.mark.slow
def test_kernels_are_kept_until_a_constant_that_they_read_changes(tmp_path):
    shutil.copytree(Path(volfluid.__file__).parent, tmp_path / "volfluid")

    def run(value, *hosts_cache, unused="7"):
        (tmp_path / "volfluid/probe.py").write_text(_PROBE.replace("1.0, 7", f"{value}, {unused}"))
        done = subprocess.run(
            [sys.executable, "-B", "-c", _SCRIPT, *hosts_cache],
            cwd=tmp_path,
            env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
            capture_output=True,
            check=True,
        )
        assert done.stderr == b""
        return json.loads(done.stdout.splitlines()[-1])

    assert run("1.0") == [1, False]
    (lock := tmp_path / "volfluid/kernel_compilation_manager/qdcache.lock").touch()
    os.utime(lock, (0, 0))  # as a process leaves it that was killed long ago
    assert [run("1.0", unused="8"), run("2.0")] == [[1, True], [2, False]]
    assert [run(value, "host") for value in ("3.0", "4.0")] == [[3, False], [4, False]]


@dataclass
class _Inner:
    unused: Floats
    way: Vec
    count: int


@dataclass
class _Outer:
    inner: _Inner
    values: Floats
    scale: float


@kernel
def _combine(outer: _Outer, axis: Static, shift: float, out: Floats) -> None:
    for i in range(outer.inner.count):
        out[i] = outer.values[i] * outer.scale + outer.inner.way[axis] + shift


@pytest.mark.kernels
def test_later_launches_get_their_own_arguments():
    for turn in range(1, 6):
        values, out = torch.arange(9.0) + turn, torch.zeros(9)
        outer = _Outer(_Inner(torch.zeros(1), (turn, -turn, 0.5), turn), values, 2.0 * turn)
        _combine(outer, turn % 2, 0.25 * turn, out)
        expected = values * 2 * turn + outer.inner.way[turn % 2] + 0.25 * turn
        assert out.tolist() == [*expected[:turn].tolist(), *[0] * (9 - turn)]
    with pytest.raises(ValueError, match="contiguous"):
        _combine(outer, 1, 0.0, torch.zeros(18)[::2])
    with pytest.raises(Exception, match="f64"):
        _combine(outer, 1, 0.0, out.double())


class _Features(enum.Flag):
    GLASS = enum.auto()
    FOAM = enum.auto()

    @property
    def has_foam(self):
        return _Features.FOAM in self


@struct
class _Counter:
    count: float

    @func
    def add(self, amount: float) -> None:
        self.count += amount


@func
def _add_inner_count(counter: InOut[_Counter], inner: _Inner) -> None:
    counter.add(inner.count)


@func
def _add_to_a_copy(counter: _Counter, inner: _Inner) -> None:
    counter.add(inner.way.x)


_STEPS = _add_inner_count, _add_to_a_copy


@kernel(features=[_Features(0)])
def _count(outer: _Outer, features: Static, out: Floats) -> None:
    for i in range(out.shape[0]):
        counter = _Counter(1.0)
        counter.add(10.0)
        for step in qd.static(_STEPS):
            step(counter, outer.inner)
        if qd.static(features.has_foam):
            counter.add(1000.0)
        out[i] = counter.count


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("features", "expected"),
    [(_Features(0), 111), (_Features.GLASS, 111), (_Features.GLASS | _Features.FOAM, 1111)],
)
def test_methods_references_tables_of_functions_and_unlisted_flags(features, expected):
    out = torch.zeros(1)
    _count(_Outer(_Inner(out, (0.5, 0, 0), 100), out, 1.0), features, out)
    assert out.item() == expected
