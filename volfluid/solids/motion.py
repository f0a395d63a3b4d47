"""Where the scene itself puts each solid at a given time."""

import functools
from collections.abc import Sequence

import numpy as np

from volfluid.scene.keyframes import Track
from volfluid.scene.physics import Solid
from volfluid.solids.shapes import Array, euler, geometry_of, pose, turn


@functools.lru_cache(maxsize=256)
def _route(solid: Solid) -> tuple[Array, Track | None]:
    keys = solid.keyframes
    rows = [[*key.translation, *key.rotation] for key in keys]
    return geometry_of(solid).pose, Track([key.time for key in keys], rows) if keys else None


def scripted_pose(solid: Solid, time: float) -> Array:
    """Return the (4, 4) pose that the keyframes give, or the starting pose if there are none."""
    start, track = _route(solid)
    if track is None:
        return start
    moved = track(time)
    return pose(start[:3, 3] + moved[:3], euler(moved[3:]) @ start[:3, :3])


def scripted_poses(solids: Sequence[Solid], time: float) -> Array:
    """Return the (S, 4, 4) poses of all `solids`."""
    return np.array([scripted_pose(solid, time) for solid in solids]).reshape(-1, 4, 4)


def poses_after(
    solids: Sequence[Solid], poses: Array, twists: Array | None, time: float, seconds: float
) -> Array:
    """Move `poses` on from a `time`: by their keyframes, or a free solid by its (6,) twist."""
    later = poses.astype(float)
    for index, solid in enumerate(solids):
        if solid.keyframes:
            step = scripted_pose(solid, time + seconds) @ np.linalg.inv(scripted_pose(solid, time))
            later[index] = step @ poses[index]
        elif solid.density and twists is not None:
            shift, spin = seconds * twists[index].reshape(2, 3)
            later[index] = pose(poses[index, :3, 3] + shift, turn(spin) @ poses[index, :3, :3])
    return later
