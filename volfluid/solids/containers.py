"""Tell which closed solids are the containers of particles that were simulated elsewhere.

An obstacle has hardly any of the particles inside it, and a closed container has all of them. So
the line is drawn at half, which is as far from both as can be.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.scene.settings import BoundarySettings
from volfluid.solids.meshes.distance import encloses
from volfluid.solids.meshes.parts import parts_of
from volfluid.solids.meshes.sequences import boundaries_at
from volfluid.solids.motion import scripted_poses
from volfluid.solids.shapes import Geometry, geometry_of, triangles_of
from volfluid.solids.transforms import Array

Mask = NDArray[np.bool_]

_POINTS = 400  # particles that are tested in each frame
_LEAST_SHARE = 0.1  # of the liquid, for one of several containers


class LiquidSample(NamedTuple):
    """Where the liquid is in one frame."""

    positions: Tensor  # (N, 3) in the world
    number: int
    time: float
    poses: Array | None = None  # (S, 4, 4) of the solids, if not as their scripts move them


class _Trial(NamedTuple):
    """Some particles of one frame, and a solid that may hold them."""

    geometry: Geometry
    points: Array  # (K, 3) those within the solid's bounds, about its anchor
    is_in_bounds: Mask  # (P,) which of the particles those are


def _trials(
    boundaries: BoundarySettings, indices: list[int], sample: LiquidSample
) -> Iterator[_Trial]:
    """Yield a trial for each of these solids, with the same random particles of one frame."""
    count = len(sample.positions)
    chosen = np.random.default_rng(0).choice(count, min(count, _POINTS), replace=False)
    points = sample.positions.detach()[torch.from_numpy(chosen)].cpu().double().numpy()

    boundaries = boundaries_at(boundaries, sample.number)
    poses = scripted_poses(boundaries, sample.time) if sample.poses is None else sample.poses
    for index in indices:
        geometry = geometry_of(boundaries.solids[index])
        placed = geometry.anchor_pose(poses[index])
        own = (points - placed[:3, 3]) @ placed[:3, :3]
        is_in_bounds = (np.abs(own - geometry.middle) < geometry.half).all(1)
        yield _Trial(geometry, own[is_in_bounds], is_in_bounds)


def _is_held(trial: _Trial) -> Mask:
    """Tell which of a trial's particles lie in its solid, or in a cavity of it."""
    is_held = np.zeros_like(trial.is_in_bounds)
    if len(trial.points) == 0:
        return is_held
    outline = parts_of(triangles_of(trial.geometry), False).outline
    if outline is not None:
        size = float(trial.geometry.half.max())
        points = torch.from_numpy(trial.points / size)
        is_held[trial.is_in_bounds] = encloses(outline, size, points).numpy()
    return is_held


def _holding_most(held: dict[int, Mask], count: int) -> set[int]:
    """Return the solids that hold most of `count` particles between them, or else none.

    A particle counts only once, so an obstacle in a container is not taken for another one.
    """
    containers = set()
    is_loose = np.ones(count, bool)
    for index in sorted(held, key=lambda index: -held[index].sum()):
        if (held[index] & is_loose).sum() > _LEAST_SHARE * count:
            containers.add(index)
            is_loose &= ~held[index]
    return containers if 2 * is_loose.sum() < count else set()


def find_containers(
    boundaries: BoundarySettings, indices: list[int], samples: Iterable[LiquidSample]
) -> set[int] | None:
    """Return which of the solids at these `indices` are containers, by some frames of a run.

    With no particle in any of the frames, nothing can be told, and the result is None.
    """
    frames = [
        list(_trials(boundaries, indices, sample)) for sample in samples if len(sample.positions)
    ]
    if not frames:
        return None
    count = sum(len(trials[0].is_in_bounds) for trials in frames)

    held = {}
    for index, trials in zip(indices, zip(*frames, strict=True), strict=True):
        in_bounds = sum(len(trial.points) for trial in trials)
        if in_bounds > _LEAST_SHARE * count:  # most solids are spared the exact test
            held[index] = np.concatenate([_is_held(trial) for trial in trials])
    return _holding_most(held, count)
