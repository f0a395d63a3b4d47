"""Apply a NumPy matrix to points on any device."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.pytorch.transfer import upload


def affine(rows: NDArray[np.float64], x: Tensor) -> Tensor:
    """Transform (N, 3) points by a matrix's first three `rows`. A fourth column translates."""
    matrix = upload(rows[:3], x.device, x.dtype)
    # Not a matrix product, which a GPU may be allowed to round to ten bits.
    result = x[:, :1] * matrix[:, 0]
    result = result.addcmul(x[:, 1:2], matrix[:, 1])
    result = result.addcmul(x[:, 2:], matrix[:, 2])
    has_translation = rows.shape[1] == 4
    return result + matrix[:, 3] if has_translation else result
