"""Apply a NumPy matrix to points on any device."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.rows import is_long
from volfluid.core.pytorch.autograd import with_pullback
from volfluid.core.pytorch.recycling import recycled_empty
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Cost, Vec, Vectors, floats, kernel, schedule


@kernel
def _transform(
    points: Vectors, x_axis: Vec, y_axis: Vec, z_axis: Vec, translation: Vec, out: Vectors
) -> None:
    """Write the sum of the axes by each point's coordinates, plus the `translation`."""
    schedule(Cost.TINY)
    for i in range(points.shape[0]):
        point = points[i]
        out[i] = point.x * x_axis + point.y * y_axis + point.z * z_axis + translation


def _affine_of_long(rows: NDArray[np.float64], x: Tensor) -> Tensor:
    """As `affine`, by a kernel. It gives the same bytes with a gradient and without."""
    linear = rows[:3, :3]
    translation = rows[:3, 3] if rows.shape[1] == 4 else np.zeros(3)
    out = recycled_empty(x, x.shape)
    x_axis, y_axis, z_axis = linear.T.tolist()
    _transform(floats(x), x_axis, y_axis, z_axis, translation.tolist(), out)
    (result,) = with_pullback([out], [x], lambda gradient: [affine(linear.T, gradient)])
    return result


def affine(rows: NDArray[np.float64], x: Tensor) -> Tensor:
    """Transform (N, 3) points by a matrix's first three `rows`. A fourth column translates."""
    if is_long(x):
        return _affine_of_long(rows, x)
    matrix = upload(rows[:3], x.device, x.dtype)
    # Not a matrix product, which a GPU may be allowed to round to ten bits.
    result = x[:, :1] * matrix[:, 0]
    result = result.addcmul(x[:, 1:2], matrix[:, 1])
    result = result.addcmul(x[:, 2:], matrix[:, 2])
    has_translation = rows.shape[1] == 4
    return result + matrix[:, 3] if has_translation else result
