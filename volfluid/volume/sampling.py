"""Read padded bricks inside kernels. Positions are in voxels from a brick's first voxel."""

from typing import Any

from volfluid.core.runtime import LOW_BITS, Floats, Vec, func, qd, vec
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import APRON, PADDED

BRICK_FLOATS = PADDED**3
X_STEP, Y_STEP = PADDED**2, PADDED
FIRST_VOXEL = APRON * (X_STEP + Y_STEP + 1)


@func
def trilinear(values: Floats, start: int, p: Vec) -> float:
    """Interpolate the brick at `start`, whose apron `p` may reach into."""
    cell = qd.cast(p + APRON, qd.i32)
    t = p + APRON - cell
    at = (start + cell.x * X_STEP + cell.y * Y_STEP + cell.z) & LOW_BITS
    lines = qd.Vector.zero(qd.f32, 4)
    for i, j in qd.static(qd.ndrange(2, 2)):
        low = values[at + (i * X_STEP + j * Y_STEP)]
        high = values[at + (i * X_STEP + j * Y_STEP + 1)]
        lines[2 * i + j] = low + t.z * (high - low)
    near, far = lines[0] + t.y * (lines[1] - lines[0]), lines[2] + t.y * (lines[3] - lines[2])
    return float(near + t.x * (far - near))


@func
def spline(t: Any) -> tuple[Any, Any]:
    """Return six times the cubic B-spline's four weights, and twice their slopes, for each `t`."""
    s = 1.0 - t
    weights = s * s * s, 4.0 + t * t * (3.0 * t - 6.0), 4.0 + s * s * (3.0 * s - 6.0), t * t * t
    return weights, (s * (t - 1.0), t * (3.0 * t - 4.0), s * (4.0 - 3.0 * s), t * t)


@func
def against(gradient: Vec) -> Vec:
    size = gradient.dot(gradient)
    return qd.select(size > 1e-20, gradient * -qd.rsqrt(qd.max(size, 1e-20)), vec(0.0, 1.0, 0.0))


@func
def outward_normal(values: Floats, start: int, p: Vec) -> Vec:
    """Return the normal of the cubic B-spline through the voxels, which shows none of them."""
    cell = qd.math.clamp(int(p), 0, BRICK - 1)
    weights, slopes = spline(p - cell)
    x, y, z = [qd.Vector([one[k] for one in weights]) for k in qd.static(range(3))]
    along_x, along_y, along_z = [qd.Vector([one[k] for one in slopes]) for k in qd.static(range(3))]
    gradient = vec(0.0)
    for i in range(4):
        at = (start + (cell.x + i + 1) * X_STEP + (cell.y + 1) * Y_STEP + cell.z + 1) & LOW_BITS
        plane = vec(0.0)
        for j in qd.static(range(4)):
            line = qd.Vector([values[at + (j * Y_STEP + k)] for k in qd.static(range(4))])
            plane += vec(y[j] * line.dot(z), along_y[j] * line.dot(z), y[j] * line.dot(along_z))
        gradient += vec(along_x[i] * plane.x, x[i] * plane.y, x[i] * plane.z)
    return against(gradient)
