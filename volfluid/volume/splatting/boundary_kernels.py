"""The tank and the solids inside the splat's kernels: the compiled side of `boundaries`."""

from volfluid.core.maths.inline import bit, lesser, load_vec, smallest
from volfluid.core.runtime import IntVec, Vec, func, qd
from volfluid.solids.distance_kernels import (
    HALF,
    KIND,
    MESH,
    MIDDLE,
    POSE,
    POSE_SIZE,
    ROW,
    Boundaries,
    own_distance,
    to_own,
)
from volfluid.volume.bricks import BRICK
from volfluid.volume.splatting.boundaries import BRICK_REACH, FAR_OFF


@func
def in_tank(walls: Boundaries, point: Vec) -> Vec:
    """As `Obstacles.in_tank`."""
    own = point
    if walls.tank_turns != 0.0:
        own = to_own(walls.rows, walls.rows.shape[0] - POSE_SIZE, point)
    return own


@func
def tank_distance(walls: Boundaries, point: Vec) -> float:
    """Return the signed distance from the tank's walls, positive inside."""
    own = in_tank(walls, point)
    return smallest(lesser(own - walls.low, walls.high - own))


@func
def near_solids(walls: Boundaries, brick: IntVec, voxel: float) -> int:
    """Return a bit for each solid that is near a brick. Solids past the 32nd share the bits."""
    middle, reach, near = (brick + 0.5) * (BRICK * voxel), BRICK_REACH * voxel, 0
    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        own = to_own(walls.rows, row + POSE, middle)
        beyond = qd.abs(own - load_vec(walls.rows, row + MIDDLE)) - load_vec(walls.rows, row + HALF)
        distance = beyond.max()
        if walls.rows[row + KIND] != MESH:
            distance, _ = own_distance(walls.rows, walls.grids, row, own, False)
        near |= bit(distance < reach, solid & 31)
    return near


@func
def solid_distance(walls: Boundaries, near: int, point: Vec) -> float:
    """Return the signed distance from the nearest of the solids that `near_solids` found."""
    least = FAR_OFF
    for solid in range(walls.rows.shape[0] // ROW * int(near != 0)):
        if near & bit(1, solid & 31):
            own = to_own(walls.rows, solid * ROW + POSE, point)
            distance, _ = own_distance(walls.rows, walls.grids, solid * ROW, own, True)
            least = lesser(least, distance)
    return least
