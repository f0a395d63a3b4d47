"""Move data between the host and the device without stalling a GPU more often than needed.

A read-back waits until the GPU has done all its work so far. So does an upload by `new_tensor`,
`torch.tensor(..., device=)` or a plain `.to`, and so does indexing with a list. Code that runs in
every step or frame uses the functions here instead.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def _flat(tensor: Tensor) -> Tensor:
    """Return a tensor's values in a row with no gaps, which can be viewed as bytes."""
    plain = tensor.detach() if tensor.requires_grad else tensor
    flat = plain.reshape(-1)
    return flat if flat.stride(0) == 1 else flat.clone(memory_format=torch.contiguous_format)


def to_host(*tensors: Tensor) -> list[NDArray[Any]]:
    """Return copies of tensors of one device as arrays, in one read-back."""
    # The widest elements go first, so that each part stays aligned.
    order = sorted(range(len(tensors)), key=lambda i: -tensors[i].element_size())
    parts = [_flat(tensors[i]) for i in order]
    if len({part.dtype for part in parts}) > 1:
        parts = [part.view(torch.uint8) for part in parts]

    pieces = torch.cat(parts).cpu().split([len(part) for part in parts])
    piece_of = dict(zip(order, pieces, strict=True))
    return [piece_of[i].view(one.dtype).view(one.shape).numpy() for i, one in enumerate(tensors)]


class ReadBackBatch:
    """Tensors that the host will need. All are read back at once, when the first is asked for."""

    def __init__(self) -> None:
        self._tensors: list[Tensor] = []
        self._arrays: list[NDArray[Any]] = []

    def add(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        """Put a tensor in the batch, and return a function that gives its values."""
        self._tensors.append(tensor)
        return functools.partial(self._get, len(self._tensors) - 1)

    def _get(self, index: int) -> NDArray[Any]:
        if index >= len(self._arrays):
            self._arrays += to_host(*self._tensors[len(self._arrays) :])
        return self._arrays[index]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor.to(device)`. A tensor of the host's is uploaded without waiting.

    It must not be in pinned memory, which the GPU would read only later.
    """
    return tensor.to(device, non_blocking=tensor.is_cpu)


def upload(values: Any, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a copy of the host's `values` on `device`, without waiting for its work so far."""
    return to_device(torch.tensor(values, dtype=dtype), device)


def upload_like(values: Any, like: Tensor) -> Tensor:
    """Return `like.new_tensor(values)`, without waiting for the device."""
    return upload(values, like.device, like.dtype)


@functools.lru_cache(maxsize=64)
def placeholder_tensor(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return shared float32 zeros for a kernel's unused argument. They must not be changed."""
    with torch.inference_mode(False):
        return torch.zeros(shape, dtype=torch.float32, device=device)


@functools.lru_cache(maxsize=256)
def constant(
    values: tuple[Any, ...], device: torch.device, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Return `values` on `device`, uploaded only once. The tensor must not be changed."""
    with torch.inference_mode(False):  # or it could take no part in a later call's gradients
        return upload(values, device, dtype)
