"""Kernels whose vectors stay whole."""

import pytest
import torch

from volfluid.core.maths import lanes
from volfluid.core.runtime import Cost, Floats, Octets, kernel, per_task, qd, schedule, simd, tasks


@kernel
@simd
def _mixed(values: Floats, shift: int, out: Octets, sums: Floats) -> None:
    schedule(Cost.TINY)
    for task in range(tasks(out.shape[0], lanes.LANES)):
        at = task * qd.static(per_task(lanes.LANES))
        own = lanes.load_lanes(values, at + shift)
        found = qd.sqrt(lanes.abs_lanes(own)) + lanes.smoothstep(
            own, -0.5, 0.5
        ) * lanes.lane_indices(at)
        lanes.write_lanes(out, at, found)
        sums[task] = lanes.sum_lanes(lanes.read_lanes(out, at))


@pytest.mark.kernels
@pytest.mark.parametrize("shift", [0, 3])
def test_lanes_compute_what_torch_does_wherever_they_are_loaded_from(shift):
    values = torch.randn(43, generator=torch.Generator().manual_seed(0))
    _mixed(values, shift, out := torch.empty((5, 8)), sums := torch.zeros(40))
    own = values[shift : shift + 40]
    t = (own + 0.5).clamp(0, 1)
    expected = own.abs().sqrt() + t * t * (3 - 2 * t) * torch.arange(40)
    torch.testing.assert_close(out.view(-1), expected)
    torch.testing.assert_close(sums.sum(), expected.sum())
    assert qd.lang.impl.current_cfg().real_matrix_scalarize  # for the kernels that follow
