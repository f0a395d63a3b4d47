"""A matrix of the host's, applied to points on any device."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.transfer import upload


def affine(rows: NDArray[np.float64], x: Tensor) -> Tensor:
    """Apply the first three `rows` of a matrix, which may have a fourth column, to (N, 3) `x`."""
    matrix = upload(rows[:3], x.device, x.dtype)
    # Not a matrix product, which a GPU may be allowed to round to ten bits.
    turned = (
        (x[:, :1] * matrix[:, 0]).addcmul(x[:, 1:2], matrix[:, 1]).addcmul(x[:, 2:], matrix[:, 2])
    )
    return turned + matrix[:, 3] if rows.shape[1] == 4 else turned
