"""Compile kernels for CUDA over the stand-in driver, and print each one's launches as JSON.

    python -m tests.gpu.ptx MODULE:KERNEL ...

A launch is given as its threads, its instructions, and those of its innermost loops.
"""

import importlib
import json
import os
import re
import sys

from tests.gpu.assemble import calls_of
from tests.gpu.driver import Driver
from volfluid.core import runtime
from volfluid.core.runtime import qd


def _instructions(text):
    return re.findall(r"^\t(?:@\S+ )?([a-z][\w.]+)", text, re.M)


def _innermost_loops(body):
    """Yield the code from each innermost loop's header to the last jump back to it."""
    for header in re.finditer(r"^(\$L__\w+):.*\n(?:\s*//.*\n)*", body, re.M):
        if "Inner Loop Header" in header[0]:
            end = body.rfind(f"{header[1]};")
            yield body[header.end() : end]


def _described(launch):
    _, rest = launch.ptx.decode().split(f".entry {launch.entry}(")
    body, _ = rest.split("\n}", 1)
    return {
        "threads": launch.blocks * launch.threads,
        "instructions": _instructions(body),
        "loops": [_instructions(loop) for loop in _innermost_loops(body)],
    }


def launches_of(names):
    """Return the launches of each kernel's first variant, by the kernel's own name."""
    driver = Driver()
    runtime.start(qd.cuda, offline_cache=False, src_ll_cache=False, log_level="critical")
    found = {}
    for module, name in (one.split(":") for one in names):
        kernel = getattr(importlib.import_module(module), name)
        _, arguments = next(calls_of(kernel))
        driver.launches.clear()
        kernel(*arguments)
        found[name] = [_described(launch) for launch in driver.launches]
    return found


if __name__ == "__main__":
    print(json.dumps(launches_of(sys.argv[1:])), flush=True)
    os._exit(0)
