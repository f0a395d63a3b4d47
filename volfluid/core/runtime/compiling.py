"""Take needless work out of compiling a kernel."""

import contextlib
import functools
import gc
from collections.abc import Iterator
from typing import Any

from volfluid.core.runtime.language import qd

# isort: split
from quadrants.lang import _func_base

_source_of = functools.cache(_func_base.get_source_info_and_src)


def options_for(arch: Any) -> dict[str, bool]:
    """Return the options of `qd.init` that make compiling quicker.

    Quadrants' own analysis of the control flow takes half of the back end's time. LLVM does the
    same work again, but SPIR-V has no such later stage.
    """
    return {"cfg_optimization": arch == qd.vulkan}


@contextlib.contextmanager
def quickly() -> Iterator[None]:
    """Read each inlined function's source only once, and pause the garbage collector."""
    plain, was_collecting = _func_base.get_source_info_and_src, gc.isenabled()
    _func_base.get_source_info_and_src = _source_of
    gc.disable()
    try:
        yield
    finally:
        _func_base.get_source_info_and_src = plain
        if was_collecting:
            gc.enable()
