"""Tell when a caller's tensors have changed, so that nothing computed from them goes stale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
import xxhash
from torch import Tensor

from volfluid.core.particles import Particles

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Identity:
    """Equal only for the very same tensor. Holding the tensor keeps its `id` from being reused."""

    tensor: Tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.tensor is self.tensor


def _digest(tensor: Tensor) -> int:
    flat = tensor.detach().cpu().reshape(-1).contiguous()
    if len(flat) == 0:
        return 0
    return xxhash.xxh3_64_intdigest(flat.view(torch.uint8).numpy().data)


def _tensor_state(tensor: Tensor) -> object:
    """Return what changes whenever the tensor does.

    torch counts a tensor's in-place changes, but misses those made through `.data` or a NumPy view.
    So the values are hashed too, except on a GPU, where that would make the host wait.
    """
    if tensor.is_inference():  # torch counts no changes of these
        return _Identity(tensor), _digest(tensor)
    digest = _digest(tensor) if tensor.device.type == "cpu" else None
    has_graph = tensor.requires_grad and not torch.is_inference_mode_enabled()
    return _Identity(tensor), tensor._version, digest, has_graph


def snapshot(value: object) -> object:
    """Return a record that equals a later snapshot only if `value` has not changed since.

    It looks into tensors, arrays, particles, lists, tuples and dicts. The rest must be immutable.
    """
    if isinstance(value, Tensor):
        return _tensor_state(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if isinstance(value, Particles):
        return snapshot([value.positions, value.velocities, value.ids, value.attributes])
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    return value


class Derived(Generic[T]):
    """The result of a function, which is computed again when an argument changes in place."""

    def __init__(self, function: Callable[..., T], *arguments: object) -> None:
        self._function = function
        self._arguments = arguments
        self._compute(snapshot(arguments))

    def _compute(self, state: object) -> None:
        # The result is kept, so it needs its gradient even if this caller wants none.
        with torch.enable_grad():
            self._result = self._function(*self._arguments)
        self._state = state

    def current(self) -> T:
        """Return the result for the arguments as they are now."""
        state = snapshot(self._arguments)
        if state != self._state:
            self._compute(state)
        return self._result

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the recipe, since a graph cannot cross to another process."""
        return type(self), (self._function, *self._arguments)
