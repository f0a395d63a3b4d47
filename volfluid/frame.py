"""One instant of everything: the liquid, the solids' poses and the scene around them."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from volfluid.core.bounds import bulk_bounds, enclosing
from volfluid.core.errors import InputError
from volfluid.core.mesh import Mesh
from volfluid.core.particles import Particles, require_spacing
from volfluid.core.runtime import check_backend
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.scene.defaults import is_resolved, resolve_look
from volfluid.scene.schema import Scene
from volfluid.solids.motion import scripted_poses
from volfluid.solids.shapes import Array
from volfluid.solvers.extent import swept_bounds
from volfluid.solvers.simulation import Health
from volfluid.volume.splat import splat_particles
from volfluid.volume.volume import Volume

if TYPE_CHECKING:
    import trimesh

WIDE = 16 / 9  # the shape of picture that a camera is framed for, until one is asked for


class Frame:
    """One instant. Its `volume` and `mesh` are computed once, on first use.

    `liquid` is particles or a ready volume. A frame made from a volume has no particles, so only
    the methods that draw a volume or a mesh can draw it.

    Attributes:
        scene: the settings, which are the defaults if none are given.
        number: the frame's number in its run.
        time: in seconds.
        poses: (S, 4, 4), from each solid's own frame to the world.
        health: how the solver fared on the way here, or None if it was not just simulated.
    """

    def __init__(
        self,
        liquid: Particles | Volume,
        scene: Scene | None = None,
        *,
        number: int = 0,
        time: float = 0.0,
        poses: Any = None,
        backend: str = "compiled",
    ) -> None:
        if not isinstance(liquid, Particles | Volume):
            raise InputError(
                f"a frame needs Particles or a Volume, got {type(liquid).__name__}; wrap positions "
                "in Particles(positions, spacing=...)"
            )
        self.scene, self.number, self.time = scene or Scene(), number, time
        self.poses = scripted_poses(self.scene.solid, time) if poses is None else np.asarray(poses)
        if self.poses.shape != (len(self.scene.solid), 4, 4):
            raise InputError(
                f"expected a (4, 4) pose for each of the scene's {len(self.scene.solid)} solids, "
                f"got the shape {self.poses.shape}"
            )
        self.health: Health | None = None
        self._liquid, self._backend = liquid, check_backend(backend)

    @property
    def particles(self) -> Particles:
        if not isinstance(self._liquid, Particles):
            raise InputError("this frame was made from a volume and has no particles; use raymarch")
        return self._liquid

    @functools.cached_property
    def volume(self) -> Volume:
        if isinstance(self._liquid, Volume):
            return self._liquid
        return splat_particles(self._liquid, self.scene, self.poses, self._backend)

    @functools.cached_property
    def _surface(self) -> Mesh:
        return marching_cubes(self.volume)

    @functools.cached_property
    def mesh(self) -> "trimesh.Trimesh":
        return self._surface.to_trimesh()

    def __repr__(self) -> str:
        return f"Frame({self._liquid!r}, number={self.number}, time={self.time:g})"


def surface_of(frame: Frame) -> Mesh:
    """Return the frame's mesh as tensors."""
    return frame._surface


def liquid_points(frame: Frame) -> torch.Tensor:
    """Return points that span the liquid: its particles, or else its mesh's vertices."""
    liquid = frame._liquid
    return liquid.positions.detach() if isinstance(liquid, Particles) else frame._surface.vertices


def survey_points(points: torch.Tensor, spacing: float) -> tuple[Array, float]:
    """Return the bounds of the liquid at one or more `points`, and the height of its underside.

    The underside runs through the centres of the lowest particles, so a floor there is wet.
    """
    bounds = bulk_bounds(points)
    heights = points[:, 1]
    lowest = heights[(heights >= bounds[0, 1]) & (heights <= bounds[0, 1] + spacing / 2)]
    return bounds + np.array([[-0.5], [0.5]]) * spacing, float(lowest.median())


def resolved_around(
    scene: Scene, spacing: float, liquid: Array, underside: float, aspect: float
) -> Scene:
    """Resolve the look of `scene` for liquid within the bounds `liquid`, and its solids and tank."""
    if scene.tank is not None:
        bounds = np.array([scene.tank.min, scene.tank.max])
    else:
        solids = [swept_bounds(solid) for solid in scene.solid if solid.visible]
        bounds = enclosing([liquid, *solids])
        underside = min([underside, *(box[0, 1] for box in solids)])
    return resolve_look(scene, spacing, bounds, underside, aspect)


def resolved_scene(frame: Frame, aspect: float) -> Scene:
    """Return the frame's scene, with whatever it leaves open derived from this frame alone."""
    if is_resolved(frame.scene):
        return frame.scene
    points, liquid = liquid_points(frame), frame._liquid
    if isinstance(liquid, Volume):
        spacing = frame.scene.fluid.spacing or 2 * liquid.cell_size
    else:
        spacing = frame.scene.fluid.spacing or (require_spacing(liquid) if len(liquid) else 0.02)
    found = (
        survey_points(points, spacing) if len(points) else (np.array([[0.0] * 3, [1.0] * 3]), 0.0)
    )
    return resolved_around(frame.scene, spacing, *found, aspect)
