"""The tank and the solids inside the splat's kernels: the compiled side of `boundaries`."""

from volfluid.core.maths.inline import (
    clear_lowest_bit,
    lesser,
    load_vec,
    lowest_bit,
    min_component,
    shift_left,
)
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
from volfluid.volume.splatting.boundaries import NOTHING_NEAR, OBLIQUE_REACH


@func
def is_tank_turned(walls: Boundaries) -> int:
    """Tell whether the tank's walls may lie at an angle to the grid."""
    return int(walls.tank_turns != 0.0)


@func
def in_tank(walls: Boundaries, point: Vec) -> Vec:
    """Return a point in the frame that the tank's corners are given in, as `Obstacles.in_tank`."""
    local = point
    if is_tank_turned(walls):
        local = to_own(walls.rows, walls.rows.shape[0] - POSE_SIZE, point)
    return local


@func
def tank_distance(walls: Boundaries, point: Vec) -> float:
    """Return the signed distance from the tank's walls, positive inside."""
    local = in_tank(walls, point)
    return min_component(lesser(local - walls.low, walls.high - local))


@func
def near_solids(walls: Boundaries, brick: IntVec, voxel_size: float) -> int:
    """Return a mask with a bit for each solid near a brick. Solids past the 32nd share the bits."""
    middle = (brick + 0.5) * (BRICK * voxel_size)
    reach = OBLIQUE_REACH * voxel_size
    mask = 0
    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        local = to_own(walls.rows, row + POSE, middle)
        # A mesh is taken as its bounding box.
        from_middle = qd.abs(local - load_vec(walls.rows, row + MIDDLE))
        distance = (from_middle - load_vec(walls.rows, row + HALF)).max()
        if walls.rows[row + KIND] != MESH:
            distance, _ = own_distance(walls.rows, walls.grids, row, local, False)
        mask |= shift_left(distance < reach, solid & 31)
    return mask


@func
def solid_distance(walls: Boundaries, near: int, point: Vec) -> float:
    """Return the signed distance from the nearest of the solids in the mask of `near_solids`."""
    nearest = NOTHING_NEAR
    remaining = near
    while remaining != 0:
        solid = lowest_bit(remaining)
        remaining = clear_lowest_bit(remaining)
        while solid < walls.rows.shape[0] // ROW:  # all that share the bit
            local = to_own(walls.rows, solid * ROW + POSE, point)
            distance, _ = own_distance(walls.rows, walls.grids, solid * ROW, local, True)
            nearest = lesser(nearest, distance)
            solid += 32
    return nearest
