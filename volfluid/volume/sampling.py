"""Read a volume's shell inside kernels. Positions are in voxels from a brick's first voxel."""

from volfluid.core.runtime import LOW_BITS, Floats, Vec, func, qd, vec
from volfluid.volume.bricks import BRICK
from volfluid.volume.volume import APRON, PADDED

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
        low, high = (
            values[at + (i * X_STEP + j * Y_STEP)],
            values[at + (i * X_STEP + j * Y_STEP + 1)],
        )
        lines[2 * i + j] = low + t.z * (high - low)
    near, far = lines[0] + t.y * (lines[1] - lines[0]), lines[2] + t.y * (lines[3] - lines[2])
    return float(near + t.x * (far - near))


@func
def outward_normal(values: Floats, start: int, p: Vec) -> Vec:
    """Return the normal of the cubic B-spline through the voxels, which shows none of them."""
    cell = qd.math.clamp(int(p), 0, BRICK - 1)
    t = p - cell
    s = 1.0 - t
    weight = qd.Matrix.cols(
        [s**3, 4.0 + t * t * (3.0 * t - 6.0), 4.0 + s * s * (3.0 * s - 6.0), t**3]
    )
    slope = qd.Matrix.cols([-s * s, t * (3.0 * t - 4.0), s * (4.0 - 3.0 * s), t * t])
    gradient = vec(0.0)
    for i in range(4):
        at = (start + (cell.x + i) * X_STEP + cell.y * Y_STEP + cell.z) & LOW_BITS
        plane = vec(0.0)
        for j in qd.static(range(4)):
            level, rise = 0.0, 0.0
            for k in qd.static(range(4)):
                value = values[at + (j * Y_STEP + k)]
                level += weight[2, k] * value
                rise += slope[2, k] * value
            plane += vec(weight[1, j] * level, slope[1, j] * level, weight[1, j] * rise)
        gradient += vec(slope[0, i] * plane.x, weight[0, i] * plane.y, weight[0, i] * plane.z)
    normal = vec(0.0, 1.0, 0.0)
    if gradient.norm_sqr() > 1e-20:
        normal = -gradient.normalized()
    return normal
