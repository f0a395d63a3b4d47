"""The sum with which a solve decides on the device."""

import pytest
import torch

from volfluid.core.maths.iteration import fixed_dot, fixed_total, partial_sums
from volfluid.core.runtime import Floats, kernel


@kernel
def _totals(a: Floats, b: Floats, count: int, partial: Floats, out: Floats) -> None:
    out[0] = fixed_total(a, count, partial)
    out[1] = fixed_dot(a, b, count, partial)


@pytest.mark.kernels
@pytest.mark.parametrize("count", [0, 1, 127, 129, 128 * 128, 128 * 128 + 1, 50_000])
def test_a_total_takes_each_value_once(count):
    # Sums of such small whole numbers are exact in float32, in any order.
    a, b = torch.randint(1, 10, (2, 50_001), generator=torch.Generator().manual_seed(0)).float()
    out = torch.zeros(2)
    _totals(a, b, count, partial_sums(a.device).fill_(torch.nan), out)
    assert out.tolist() == [a[:count].sum().item(), (a * b)[:count].sum().item()]
