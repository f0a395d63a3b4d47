"""Tensor arithmetic that is quick on (N, 3) rows and the same for any thread count."""

import torch
from torch import Tensor

# Multiples of these, modulo 1, spread evenly over a line, and over a square (Roberts, 2018).
GOLDEN_STEP, R2_STEPS = 0.6180339887498949, (0.7548776662466927, 0.5698402909980532)
IDENTITY = 1, 1, 1, 0, 0, 0  # as a symmetric tensor; see `outer`
_BLOCK = 512
_UNSPLIT = 63 * _BLOCK  # torch splits no sum of fewer than 32,768 elements


def fixed_sum(values: Tensor) -> Tensor:
    """Sum all elements in fixed blocks. `torch.sum` splits its work by the thread count."""
    flat = values if values.ndim == 1 else values.reshape(-1)
    while len(flat) > _UNSPLIT:
        whole = len(flat) // _BLOCK * _BLOCK
        flat = torch.cat([flat[:whole].view(-1, _BLOCK).sum(1), flat[whole:]])
    return flat.sum()


def fixed_mean(values: Tensor) -> float:
    """Return the mean of all elements by `fixed_sum`, and zero if there are none."""
    return float(fixed_sum(values.detach())) / max(values.numel(), 1)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Return the dot product along a last axis of three, several times faster than `.sum(-1)`."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def length(a: Tensor) -> Tensor:
    """Return the length along a last axis of three, with a finite gradient at zero."""
    return dot(a, a).clamp_min(1e-30).sqrt()


def unit(a: Tensor) -> Tensor:
    """Scale vectors to length 1. Zero stays zero."""
    return a / length(a)[..., None]


def outer(a: Tensor) -> Tensor:
    """Return a ⊗ a for (N, 3) vectors, as a symmetric tensor: xx, yy, zz, yz, zx, xy."""
    return torch.cat([a * a, a.roll(-1, 1) * a.roll(-2, 1)], 1)


def times(symmetric: Tensor, a: Tensor) -> Tensor:
    """Apply (N, 6) symmetric tensors to (N, 3) vectors."""
    diagonal, mixed = symmetric[:, :3], symmetric[:, 3:]
    return diagonal * a + mixed.roll(-2, 1) * a.roll(-1, 1) + mixed.roll(-1, 1) * a.roll(-2, 1)


def smoothstep(x: Tensor, low: float, high: float) -> Tensor:
    """Rise smoothly from 0 at `low` to 1 at `high`."""
    t = ((x - low) / (high - low)).clamp(0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def starts(counts: Tensor) -> Tensor:
    """Return the running total of `counts` from 0, one longer than it, in its dtype.

    On a GPU only a total of integers repeats.
    """
    total = counts.new_zeros(len(counts) + 1)
    torch.cumsum(counts, 0, dtype=counts.dtype, out=total[1:])
    return total


def add_rows(total: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """Return `total` with each row of `values` added at its `index`, in an order that repeats.

    `index_add` uses float atomics on a GPU, and `index_put` does on the CPU.
    """
    if total.is_cuda:
        return total.index_put((index,), values, accumulate=True)
    return total.index_add(0, index, values)


def top_speed(v: Tensor) -> Tensor:
    """Return the greatest length among (N, 3) vectors, or 0 for none, without a gradient."""
    v = v.detach() if v.requires_grad else v
    return torch.linalg.vector_norm(v, dim=1).amax() if len(v) else v.new_zeros(())


def lattice(counts: list[int] | tuple[int, ...], device: torch.device | None = None) -> Tensor:
    """Return the (prod(counts), 3) integer points of a box, the last axis fastest."""
    axes = [torch.arange(count, device=device) for count in counts]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)


def uniform(counters: Tensor, stream: int) -> Tensor:
    """Hash int64 `counters` to float32 from 0 up to 1. Each `stream` gives other numbers."""
    bits = counters + (stream + 1) * 0x1E3779B97F4A7C1
    for shift, factor in (
        (30, 0x3F58476D1CE4E5B9),
        (27, 0x14D049BB133111EB),
        (31, 0x2545F4914F6CDD1D),
    ):
        bits = (bits ^ (bits >> shift)) * factor
    return (bits >> 39 & 0xFFFFFF) * 2.0**-24
