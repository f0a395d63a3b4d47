"""Torch's global modes: keep the caller's from changing results, and ask about gradients."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from volfluid.core.errors import log


@contextlib.contextmanager
def own_torch_modes() -> Iterator[None]:
    """Make new tensors float32 and on the CPU, with no autocast. Each public function uses this."""
    with contextlib.ExitStack() as stack:
        callers_dtype = torch.get_default_dtype()
        if callers_dtype != torch.float32:
            torch.set_default_dtype(torch.float32)
            stack.callback(torch.set_default_dtype, callers_dtype)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


def wants_gradient(*values: object) -> bool:
    """Tell whether autograd would record an operation on any of the `values`."""
    return torch.is_grad_enabled() and any(
        isinstance(value, Tensor) and value.requires_grad for value in values
    )


def notice_detached(what: str, cure: str, *tensors: Tensor | None) -> None:
    """Say so if a gradient is wanted for one of the `tensors`, and will not pass through `what`."""
    if wants_gradient(*tensors):
        log.warning(f"gradients do not pass through {what}, so its input is detached; {cure}")
