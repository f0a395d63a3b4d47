"""Compile every variant of every kernel for CUDA, assemble it, and judge its launches.

    python -m tests.gpu.assemble 80,90 [MODULE ...]

It needs no GPU, and runs no kernel. The arguments are made up from each kernel's annotations. The
code is compiled for the first capability and assembled for each, since Quadrants' PTX for sm_80 and
sm_90 differs only in its header.
"""

import ast
import dataclasses
import importlib
import inspect
import itertools
import os
import re
import subprocess
import sys
import tempfile
import traceback
from importlib.metadata import distribution
from pathlib import Path

import torch

import volfluid
from tests.gpu.driver import Driver
from volfluid.core import runtime
from volfluid.core.runtime import Static, qd

FEWEST_THREADS, MOST_THREADS, MOST_SPILLED = 32, 256, 64
_REGISTERS, _SHARED = 65_536, 48 << 10  # that a block can have, on sm_80 and sm_90
_DTYPES = {"f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64", "u8": "uint8"}


def package_modules():
    """Yield the name and the path of each of volfluid's modules."""
    root = Path(volfluid.__file__).parent
    for path in sorted(root.rglob("*.py")):
        yield ".".join(path.relative_to(root.parent).with_suffix("").parts), path


def declared_kernels(path):
    """Yield the name of each function in a file that is marked as a kernel, however nested."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        marks = (ast.unparse(mark) for mark in getattr(node, "decorator_list", ()))
        if any(re.match(r"(\w+\.)*kernel\b", mark) for mark in marks):
            yield node.name


def _made_up(kind):
    if dataclasses.is_dataclass(kind):
        return kind(*(_made_up(field.type) for field in dataclasses.fields(kind)))
    if hasattr(kind, "ndim") and not hasattr(kind, "n"):  # a tensor, whose items may be vectors
        item, row = (
            (kind.dtype.dtype, [kind.dtype.n]) if hasattr(kind.dtype, "n") else (kind.dtype, [])
        )
        return torch.zeros([2] * kind.ndim + row, dtype=getattr(torch, _DTYPES[str(item)]))
    return (1,) * kind.n if hasattr(kind, "n") else 1


def calls_of(kernel):
    """Yield each variant's static values, and all of its arguments."""
    kinds = {k: p.annotation for k, p in inspect.signature(kernel).parameters.items()}
    statics = [name for name, kind in kinds.items() if kind is Static]
    for values in itertools.product(*(kernel.variants[name] for name in statics)):
        fixed = dict(zip(statics, values, strict=True))
        yield fixed, [fixed[k] if k in fixed else _made_up(kind) for k, kind in kinds.items()]


def _assembled(ptx, capability):
    """Return the registers and the spilled bytes of each entry."""
    ptxas = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    command = [ptxas, "--verbose", f"--gpu-name=sm_{capability}", "--output-file", os.devnull, "-"]
    done = subprocess.run(command, input=ptx, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    _, *parts = re.split(r"Compiling entry function '(\w+)'", done.stderr.decode())
    return {
        entry: (
            int(re.search(r"Used (\d+) registers", text)[1]),
            sum(map(int, re.findall(r"(\d+) bytes spill stores", text))),
        )
        for entry, text in zip(parts[::2], parts[1::2], strict=True)
    }


def _judged(launches, capability):
    """Return a line about the launches of one variant, and their faults."""
    used, words, faults = {}, [], ["it launches nothing"] * (not launches)
    for launch in launches:
        if launch.entry not in used:
            used |= _assembled(launch.ptx, capability)
        registers, spilled = used[launch.entry]
        if not launch.entry.endswith("_serial"):  # which only works out the next loop's length
            words.append(f"{launch.threads} threads of {registers} registers")
            if not FEWEST_THREADS <= launch.threads <= MOST_THREADS:
                faults.append(f"blocks of {launch.threads} threads")
        if spilled > MOST_SPILLED:
            faults.append(f"it spills {spilled} bytes")
        fits = registers * launch.threads <= _REGISTERS and launch.shared <= _SHARED
        if not (fits and 0 < launch.blocks < 1 << 31):
            faults.append("an illegal launch")
    return ", ".join(words), faults


def check(capabilities, modules):
    """Print a line for each variant. Return how many there are, and how many of them fail."""
    driver, outcomes = Driver(capability=capabilities[0]), []
    runtime.start(qd.cuda, offline_cache=False, src_ll_cache=False, log_level="critical")

    def report(capability, label, words, faults):
        outcomes.append(bool(faults))
        print(f"sm_{capability} {label}: {'FAILS: ' + '; '.join(faults) if faults else words}")

    for module, path in modules:
        for name in declared_kernels(path):
            kernel = getattr(importlib.import_module(module), name, None)
            try:
                calls = list(calls_of(kernel))
            except (AttributeError, KeyError, TypeError):
                calls = []
            if not calls:
                cure = "define it in a module with runtime.kernel, and list its static values"
                report(capabilities[0], f"{module}.{name}", "", [f"it is never reached; {cure}"])
            for fixed, arguments in calls:
                driver.launches.clear()
                label = f"{module}.{name}" + "".join(f" {k}={v}" for k, v in fixed.items())
                try:
                    kernel(*arguments)
                    for capability in capabilities:
                        report(capability, label, *_judged(driver.launches, capability))
                except Exception as error:  # noqa: BLE001 - of the compiler or the assembler
                    report(capabilities[0], label, "", [str(error).strip().splitlines()[-1]])
    return len(outcomes), sum(outcomes)


def main(capabilities, *names):
    named = [(name, Path(importlib.import_module(name).__file__)) for name in names]
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        count, failed = check(
            [int(one) for one in capabilities.split(",")], named or package_modules()
        )
    print(f"sm_{capabilities}: {count} variants, of which {failed} fail")
    return int(failed > 0 or count == 0)


if __name__ == "__main__":
    status = 2
    try:
        status = main(*sys.argv[1:])
    except Exception:  # noqa: BLE001 - it is printed, and the process still has to end as below
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status)
