"""Tell which closed solids are the containers of particles that were simulated elsewhere.

An obstacle has hardly any of the particles inside it, and a closed container has all of them. So
the line is drawn at half, which is as far from both as can be.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.scene.axes import world_scene
from volfluid.scene.physics import Solid
from volfluid.scene.schema import Scene
from volfluid.solids.mesh_distance import encloses
from volfluid.solids.mesh_sequences import scene_at
from volfluid.solids.motion import scripted_poses
from volfluid.solids.parts import parts_of
from volfluid.solids.shapes import Array, geometry_of, triangles_of

_POINTS = 400  # that are tested in each frame
_LEAST_SHARE = 0.1  # of the liquid, for one of several containers


class Sample(NamedTuple):
    """Where the liquid is in one frame."""

    positions: Tensor  # (N, 3) in the world
    number: int
    time: float
    poses: Array | None = None  # of the solids, if not as the scene moves them


def _inside(solid: Solid, placed: Array, points: Array) -> NDArray[np.bool_]:
    """Tell which (N, 3) world points lie in a solid or its cavities, in the pose `placed`."""
    shape = geometry_of(solid)
    placed = shape.anchor_pose(placed)
    own = (points - placed[:3, 3]) @ placed[:3, :3]
    inside = np.asarray((np.abs(own - shape.middle) < shape.half).all(1))
    if not inside.any():
        return inside
    outline = parts_of(triangles_of(shape), False).outline
    if outline is None:
        return np.zeros_like(inside)
    size = float(shape.half.max())
    inside[inside] = encloses(outline, size, torch.from_numpy(own[inside] / size)).numpy()
    return inside


def _held(world: Scene, indices: list[int], sample: Sample) -> NDArray[np.bool_]:
    """Return a row for each of these solids, which tells which of some particles it holds."""
    count = len(sample.positions)
    chosen = np.random.default_rng(0).choice(count, min(count, _POINTS), replace=False)
    points = sample.positions.detach()[torch.from_numpy(chosen)].cpu().double().numpy()
    scene = scene_at(world, sample.number)
    poses = scripted_poses(scene, sample.time) if sample.poses is None else sample.poses
    return np.stack([_inside(scene.solid[index], poses[index], points) for index in indices])


def _containers(held: NDArray[np.bool_]) -> list[int]:
    """Return the rows of the solids that hold most of the liquid between them, or else none.

    A particle counts only once, so an obstacle in a container is not taken for another one.
    """
    rows = []
    is_loose = np.ones(held.shape[1], bool)
    for row in np.argsort(-held.sum(1), kind="stable").tolist():
        if (held[row] & is_loose).sum() > _LEAST_SHARE * len(is_loose):
            rows.append(row)
            is_loose &= ~held[row]
    return rows if 2 * is_loose.sum() < len(is_loose) else []


def _decided(solid: Solid, is_container: bool) -> Solid:
    changes: dict[str, object] = {"container": is_container}
    if is_container and solid.material == "diffuse":  # which would hide the liquid
        changes["material"] = "glass"
    return solid.model_copy(update=changes)


def with_containers(scene: Scene, samples: Iterable[Sample]) -> Scene:
    """Set `container` on each solid that leaves it open, by some frames of a run.

    The `samples` are read only if there is such a solid. With no particle, nothing is decided.
    """
    indices = [
        i for i, solid in enumerate(scene.solid) if "container" not in solid.model_fields_set
    ]
    if not indices:
        return scene
    world = world_scene(scene)
    held = [_held(world, indices, sample) for sample in samples if len(sample.positions)]
    if not held:
        return scene
    containers = _containers(np.hstack(held))
    solids = list(scene.solid)
    for row, index in enumerate(indices):
        solids[index] = _decided(solids[index], row in containers)
    return scene.model_copy(update={"solid": tuple(solids)})


def with_own_containers(scene: Scene, sample: Sample) -> Scene:
    """As `with_containers`, for a frame by itself. A scene's own liquid is never in its solids."""
    is_simulated = scene.liquid or scene.emitter or scene.dissolve
    return scene if is_simulated else with_containers(scene, [sample])
