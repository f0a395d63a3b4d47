"""Interpolate padded bricks inside kernels.

A brick is given by the index `start` of its first value in the flat padded `values`. A `point` is
in voxels from the centre of the brick's voxel (0, 0, 0).
"""

from typing import Any

from volfluid.core.runtime import LOW_BITS, Doubles, Floats, Long, Vec, func, qd, vec, vec2
from volfluid.volume.brick_keys import coords_of
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import APRON, X_STRIDE, Y_STRIDE

_FLAT = 1e-20  # a squared gradient below which it has no direction


@func
def voxel_in_world(placement: Doubles, key: Long, point: Vec) -> Any:
    """Return where a point of the brick `key` lies, for a grid's `SparseGrid.placement`.

    The result is float64, so that a far droplet keeps its shape.
    """
    voxel = qd.cast(coords_of(key) * BRICK, qd.f64) + qd.cast(point, qd.f64) + 0.5
    anchor = qd.Vector([placement[0], placement[1], placement[2]])
    return anchor + placement[3] * voxel


@func
def trilinear(values: Floats, start: int, point: Vec) -> float:
    """Interpolate trilinearly at a point, which may lie in the apron."""
    in_padded = point + APRON
    cell = qd.cast(in_padded, qd.i32)
    corner = (start + cell.x * X_STRIDE + cell.y * Y_STRIDE + cell.z) & LOW_BITS

    # The weights do not wait for the values to load, as each of three nested blends would.
    t = in_padded - qd.floor(in_padded)
    shares = qd.Matrix.rows([1.0 - t, t])
    planes = vec2(0.0)
    for i, j in qd.static(qd.ndrange(2, 2)):
        low = values[corner + (i * X_STRIDE + j * Y_STRIDE)]
        high = values[corner + (i * X_STRIDE + j * Y_STRIDE + 1)]
        planes[i] += (shares[j, 1] * shares[0, 2]) * low + (shares[j, 1] * shares[1, 2]) * high
    return float(shares[0, 0] * planes[0] + shares[1, 0] * planes[1])


@func
def cubic_bspline(t: Any) -> tuple[Any, Any]:
    """Return the cubic B-spline's weights and slopes at the nodes -1, 0, 1 and 2, for 0 ≤ t ≤ 1.

    `t` is a vector, and so is each of the results. The weights come times 6 and the slopes times 2,
    since only the direction of a gradient is wanted.
    """
    s = 1.0 - t
    weights = s * s * s, 4.0 + t * t * (3.0 * t - 6.0), 4.0 + s * s * (3.0 * s - 6.0), t * t * t
    slopes = s * (t - 1.0), t * (3.0 * t - 4.0), s * (4.0 - 3.0 * s), t * t
    return weights, slopes


@func
def normal_from_gradient(gradient: Vec) -> Vec:
    """Return the unit vector along which the fill falls, or up where the fill is flat."""
    squared = gradient.dot(gradient)
    normal = gradient * -qd.rsqrt(qd.max(squared, _FLAT))
    return qd.select(squared > _FLAT, normal, vec(0.0, 1.0, 0.0))


@func
def outward_normal(values: Floats, start: int, point: Vec) -> Vec:
    """Return the normal of the fill's tricubic B-spline, which is smooth from cell to cell."""
    cell = qd.math.clamp(int(point), 0, BRICK - 1)
    weights, slopes = cubic_bspline(point - cell)
    weight_x, weight_y, weight_z = [
        qd.Vector([node[axis] for node in weights]) for axis in qd.static(range(3))
    ]
    slope_x, slope_y, slope_z = [
        qd.Vector([node[axis] for node in slopes]) for axis in qd.static(range(3))
    ]

    gradient = vec(0.0)
    for i in range(4):
        # The node -1 of each axis is at `cell` + 1 in the padded brick.
        first = start + (cell.x + i + 1) * X_STRIDE + (cell.y + 1) * Y_STRIDE + cell.z + 1
        first &= LOW_BITS
        plane = vec(0.0)  # its interpolated value, and its slopes along y and z
        for j in qd.static(range(4)):
            line = qd.Vector([values[first + (j * Y_STRIDE + k)] for k in qd.static(range(4))])
            value = line.dot(weight_z)
            plane += vec(weight_y[j] * value, slope_y[j] * value, weight_y[j] * line.dot(slope_z))
        gradient += vec(slope_x[i] * plane.x, weight_x[i] * plane.y, weight_x[i] * plane.z)
    return normal_from_gradient(gradient)
