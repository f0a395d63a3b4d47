"""Tensor arithmetic that is quick on (N, 3) rows and the same for any thread count."""

import torch
from torch import Tensor

# Multiples of these, modulo 1, spread evenly over a line, a square and a cube (Roberts, 2018).
GOLDEN_STEP = 0.6180339887498949
R2_STEPS = 0.7548776662466927, 0.5698402909980532
R3_STEPS = 0.8191725133961645, 0.6710436067037893, 0.5497004779019703

SYMMETRIC_IDENTITY = 1, 1, 1, 0, 0, 0  # xx, yy, zz, yz, zx, xy
VOIGT_INDEX = (0, 5, 4), (5, 1, 3), (4, 3, 2)  # where a symmetric tensor keeps each matrix entry

_BLOCK = 512
_UNSPLIT = 63 * _BLOCK  # torch splits no sum of fewer than 32,768 elements among threads

# The shift and the odd factor of each round of `hash_uniform`, which mixes as SplitMix64 does.
_HASH_ROUNDS = (30, 0x3F58476D1CE4E5B9), (27, 0x14D049BB133111EB), (31, 0x2545F4914F6CDD1D)
_STREAM_STRIDE = 0x1E3779B97F4A7C1


def fixed_sum(values: Tensor) -> Tensor:
    """Sum all elements in a fixed order. That of `torch.sum` depends on the thread count."""
    flat = values if values.ndim == 1 else values.reshape(-1)
    while len(flat) > _UNSPLIT:
        in_blocks = len(flat) // _BLOCK * _BLOCK
        block_sums = flat[:in_blocks].view(-1, _BLOCK).sum(1)
        flat = torch.cat([block_sums, flat[in_blocks:]])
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


def symmetric_outer(a: Tensor) -> Tensor:
    """Return a ⊗ a for (N, 3) vectors, as a symmetric tensor: xx, yy, zz, yz, zx, xy."""
    return torch.cat([a * a, a.roll(-1, 1) * a.roll(-2, 1)], 1)


def symmetric_times(symmetric: Tensor, a: Tensor) -> Tensor:
    """Apply (N, 6) symmetric tensors to (N, 3) vectors."""
    diagonal = symmetric[:, :3]
    mixed = symmetric[:, 3:]
    return diagonal * a + mixed.roll(-2, 1) * a.roll(-1, 1) + mixed.roll(-1, 1) * a.roll(-2, 1)


def smoothstep(x: Tensor, low: float, high: float) -> Tensor:
    """Rise smoothly from 0 at `low` to 1 at `high`."""
    t = ((x - low) / (high - low)).clamp(0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def exclusive_cumsum(counts: Tensor) -> Tensor:
    """Return the total before each of `counts`, and then the whole total, in their dtype.

    On a GPU this is repeatable only for integers.
    """
    total = counts.new_zeros(len(counts) + 1)
    torch.cumsum(counts, 0, dtype=counts.dtype, out=total[1:])
    return total


def add_rows(total: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """Return `total` with each row of `values` added at its `index`, in a repeatable order.

    `index_add` uses float atomics on a GPU, and `index_put` does on the CPU.
    """
    if total.is_cuda:
        return total.index_put((index,), values, accumulate=True)
    return total.index_add(0, index, values)


def lattice(counts: list[int] | tuple[int, ...], device: torch.device | None = None) -> Tensor:
    """Return the (prod(counts), 3) integer points of a box, the last axis fastest."""
    axes = [torch.arange(count, device=device) for count in counts]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)


def hash_uniform(counters: Tensor, stream: int) -> Tensor:
    """Hash int64 `counters` to float32 from 0 up to 1. Each `stream` gives other numbers."""
    bits = counters + (stream + 1) * _STREAM_STRIDE
    for shift, factor in _HASH_ROUNDS:
        bits = (bits ^ (bits >> shift)) * factor
    top_24_bits = (bits >> 39) & 0xFFFFFF
    return top_24_bits * 2.0**-24
