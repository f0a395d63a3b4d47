"""The `kernel` decorator: compile a function on its first call, and launch it on its tensors."""

import contextlib
import dataclasses
import enum
import functools
import gc
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import torch

from volfluid.core.runtime import program
from volfluid.core.runtime.internals import USES_PATCHES, current_program, qd
from volfluid.core.runtime.language import F, Static
from volfluid.core.runtime.simd import vector_mode_of
from volfluid.core.runtime.watching import watchers

if USES_PATCHES:  # they import private modules, which another version of Quadrants may lack
    from volfluid.core.runtime import patches

EITHER = False, True  # the values of a static switch

_compile_seconds = 0.0


def compile_seconds() -> float:
    """Return the time so far in kernels' first launches, which compile them or load them."""
    return _compile_seconds


@contextlib.contextmanager
def _timed_as_compiling() -> Iterator[None]:
    global _compile_seconds
    began = time.perf_counter()
    yield
    _compile_seconds += time.perf_counter() - began


@contextlib.contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """Translation makes many small objects, which would have the collector scan all of torch's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _tensors_in(arguments: Iterable[Any]) -> Iterator[torch.Tensor]:
    for argument in arguments:
        if isinstance(argument, torch.Tensor):
            yield argument
        elif dataclasses.is_dataclass(argument):
            yield from _tensors_in(vars(argument).values())


class _Launcher:
    """What `kernel` returns. Calling it launches the kernel, with positional arguments only."""

    def __init__(self, function: Callable[..., Any], variants: Mapping[str, Sequence[Any]]) -> None:
        functools.update_wrapper(self, function)
        self.variants = variants
        self._function = function
        self._static_positions = {
            name: position
            for position, (name, kind) in enumerate(function.__annotations__.items())
            if kind is Static
        }

    @functools.cached_property
    def _kernel(self) -> Any:
        """Quadrants' kernel. It is made late, since most kernels never run in a given process."""
        return qd.kernel(self._function)

    def __call__(self, *args: Any) -> None:
        for watcher in watchers:
            watcher()

        variant = (self._function, *[args[at] for at in self._static_positions.values()])
        relaunch = program.state.relaunches.get(variant)
        if relaunch is not None and relaunch(args):
            return

        device = next(_tensors_in(args)).device
        if not program.can_launch_on(device):
            with _timed_as_compiling():
                program.start_for(device)
        with program.in_stream_order(device):
            if program.state.compiled.get(variant) is current_program():
                self._kernel(*args)
            else:
                self._compile_and_launch(variant, args, device)

    def _compile_and_launch(
        self, variant: program.Variant, args: tuple[Any, ...], device: torch.device
    ) -> None:
        """Launch a variant for the first time in this program, and note it for later launches."""
        self._check_listed(args)
        with _timed_as_compiling(), _garbage_collector_paused(), vector_mode_of(self._function):
            if USES_PATCHES:
                patches.first_launch(self._kernel, args, uses_fastcache=program.is_own_program())
            else:
                self._kernel(*args)

        program.state.compiled[variant] = current_program()
        runs_on_host_memory = device.type == "cpu" and not program.is_on_cuda()
        if USES_PATCHES and runs_on_host_memory:  # `Relaunch` is untested on a GPU
            program.state.relaunches[variant] = patches.Relaunch(self._kernel)

    def _check_listed(self, args: tuple[Any, ...]) -> None:
        for name, listed in self.variants.items():
            value = args[self._static_positions[name]]
            is_allowed = isinstance(value, enum.Flag) or value in listed
            assert is_allowed, f"{name} has a value that is not listed"


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**variants: Sequence[Any]) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **variants: Sequence[Any]) -> Any:
    """Compile `function` on its first call, for the device of its first tensor.

    `variants` lists the values of each `Static` argument. The CUDA check compiles all of them, and
    no other value is launched. An `enum.Flag` has too many combinations for that: list a few that
    cover each flag, and any other may be launched too.
    """
    if function is None:
        return functools.partial(kernel, **variants)
    return _Launcher(function, variants)
