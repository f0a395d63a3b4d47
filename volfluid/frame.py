"""One instant of everything: the liquid, the solids' poses and the scene around them."""

import copy
import functools
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from volfluid.core.errors import InputError, log
from volfluid.core.host import notice_detached, own_torch_modes
from volfluid.core.mesh import Mesh
from volfluid.core.particles import Particles, Values, drifted, require_spacing
from volfluid.core.runtime import check_backend
from volfluid.framing import Extent, extent_of, notice_moving_floor
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.defaults import is_resolved
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene
from volfluid.solids.mesh_sequences import scene_at
from volfluid.solids.motion import poses_after, scripted_poses
from volfluid.solids.shapes import Array
from volfluid.solvers.stepper import FrameStats
from volfluid.volume.mixture import colors_at
from volfluid.volume.splatting.splat import splat_particles
from volfluid.volume.volume import Volume, brick_corners, channels_of

if TYPE_CHECKING:
    import trimesh

_COMPUTED = "volume", "_surface", "mesh"


class Frame:
    """One instant, in metres with y up. Its `volume` and `mesh` are computed once, on first use.

    `liquid` is particles or a ready volume. Particles are taken from the axes and the unit of the
    scene's `[input]` into the world. A frame made from a volume has no particles, so only the
    methods that draw a volume or a mesh can draw it.

    Attributes:
        scene: the settings, which are the defaults if none are given.
        number: the frame's number in its run.
        time: in seconds.
        poses: (S, 4, 4), from each solid's own frame to the world.
        twists: (S, 6), the free solids' velocities in m/s and then their spins in rad/s; or None.
        probes: the columns of `probes.csv` by name, for the solver's steps since the frame before.
        ranges: the low and the high end of each attribute over the whole run, where they are known.
        health: how the solver fared on the way here, or None if it was not just simulated.
        whitewater: spray, foam and bubbles, with the attributes "kind" and "radius"; or None.
        cubes: of a dissolving shape, with the attributes "rotation", "size", "color" and "glow";
            or None.
        texture: of 2D smoke, the (H, W, 3) optical depth of its ink, row 0 on top; or None.
    """

    @own_torch_modes()
    def __init__(
        self,
        liquid: Particles | Volume,
        scene: Scene | None = None,
        *,
        number: int = 0,
        time: float = 0.0,
        poses: Values | None = None,
        backend: str = "compiled",
    ) -> None:
        if not isinstance(liquid, Particles | Volume):
            raise InputError(
                f"a frame needs Particles or a Volume, got {type(liquid).__name__}; wrap positions "
                "in Particles(positions, spacing=...)"
            )
        scene = scene or Scene()
        if isinstance(liquid, Particles) and (axes := Axes.of(scene.input)).changes:
            spacing = scene.fluid.spacing or liquid.spacing
            liquid = axes.particles(liquid, spacing and axes.length(spacing))
        self.scene, self.number, self.time = scene_at(world_scene(scene), number), number, time
        self.poses = scripted_poses(self.scene, time) if poses is None else np.asarray(poses)
        if self.poses.shape != (len(self.scene.solid), 4, 4):
            raise InputError(
                f"expected a (4, 4) pose for each of the scene's {len(self.scene.solid)} solids, "
                f"got the shape {self.poses.shape}"
            )
        self.twists: Array | None = None
        self.probes: dict[str, Array] = {}
        self.ranges: dict[str, list[float]] = {}
        self.health: FrameStats | None = None
        self.whitewater: Particles | None = None
        self.cubes: Particles | None = None
        self.texture: torch.Tensor | None = None
        self._liquid, self._backend = liquid, check_backend(backend)
        self._given: Volume | Mesh | None = None  # in place of the liquid's own surface

    @property
    def particles(self) -> Particles:
        if not isinstance(self._liquid, Particles):
            raise InputError("this frame holds a volume and no particles; use raymarch or scatter")
        return self._liquid

    @functools.cached_property
    @own_torch_modes()
    def volume(self) -> Volume:
        if isinstance(self._liquid, Volume):
            return self._liquid
        # It is kept, so it must have its gradient even if a renderer is the first to ask for it.
        with torch.enable_grad():
            return splat_particles(self._liquid, self.scene, self.poses, self.time, self._backend)

    @functools.cached_property
    @own_torch_modes()
    def _surface(self) -> Mesh:
        if not self.scene.material.has_surface:  # thin smoke is no mistake
            return marching_cubes(self.volume)
        return _meshed(self.volume)

    @functools.cached_property
    def mesh(self) -> "trimesh.Trimesh":
        _notice_meshing(self.volume)
        surface, colors = self._surface, None
        if own_materials(self.scene) and (liquid := particles_of(self)):
            scene = (
                self.scene if is_resolved(self.scene) else frame_extent(self).resolve(self.scene, 1)
            )
            colors = colors_at(surface.vertices, liquid, channels_of(self.volume), scene)
        return replace(surface, colors=colors).to_trimesh()

    def __repr__(self) -> str:
        return f"Frame({self._liquid!r}, number={self.number}, time={self.time:g})"


def splat(particles: Particles, scene: Scene | None = None, *, backend: str = "compiled") -> Volume:
    """Return the volume of `particles`, with the surface settings, tank and solids of `scene`."""
    return Frame(particles, scene, backend=backend).volume


@own_torch_modes()
def extract_mesh(volume: Volume) -> "trimesh.Trimesh":
    """Return the closed surface of `volume`, wound outward, with smooth vertex normals."""
    if not isinstance(volume, Volume):
        raise InputError(f"expected a Volume, got {type(volume).__name__}; make one with splat")
    _notice_meshing(volume)
    return _meshed(volume).to_trimesh()


def _notice_meshing(volume: Volume) -> None:
    notice_detached("marching cubes", "take a loss from a picture or the volume", volume._values)


def _meshed(volume: Volume) -> Mesh:
    mesh = marching_cubes(volume)
    if len(mesh.faces) == 0 and volume._box is not None and (values := volume.dense()).any():
        low, high = (float(end) for end in values.detach().aminmax())
        log.warning(
            f"the mesh is empty: the volume's level is {volume.level:g}, and its values range from "
            f"{low:g} to {high:g}; choose a level within them"
        )
    return mesh


def surface_of(frame: Frame) -> Mesh:
    """Return the frame's mesh as tensors."""
    return frame._surface


def particles_of(frame: Frame) -> Particles | None:
    return frame._liquid if isinstance(frame._liquid, Particles) else None


def device_of(frame: Frame) -> torch.device:
    liquid = frame._liquid
    return (liquid.positions if isinstance(liquid, Particles) else liquid._values).device


def restyled(frame: Frame, scene: Scene, *, afresh: bool = False) -> Frame:
    """Return `frame` under another world `scene`.

    It shares what has been computed so far, as far as that still holds and unless `afresh`.
    """
    other = copy.copy(frame)
    other.scene = scene_at(scene, frame.number)
    if (afresh or scene.surface != frame.scene.surface) and frame._given is None:
        for name in _COMPUTED:
            vars(other).pop(name, None)
    return other


def moved(frame: Frame, seconds: float) -> Frame:
    """Return `frame` a moment later, as its velocities and its solids' keyframes have it."""
    other, liquid = copy.copy(frame), frame._liquid
    other.time = frame.time + seconds
    other.poses = poses_after(frame.scene, frame.poses, frame.twists, frame.time, seconds)
    other.whitewater, other.cubes = (
        points and drifted(points, seconds) for points in (frame.whitewater, frame.cubes)
    )
    if isinstance(liquid, Particles) and liquid.velocities is not None and frame._given is None:
        other._liquid = drifted(liquid, seconds)
        for name in _COMPUTED:
            vars(other).pop(name, None)
    return other


def computed_stage(frame: Frame) -> str:
    """Return how far a frame has been computed: "particles", "volume" or "mesh"."""
    made = vars(frame)
    return "mesh" if "_surface" in made else "volume" if "volume" in made else "particles"


def keep_computed(frame: Frame, other: Frame) -> None:
    """Let `frame` keep what has since been computed for `other`, which is `restyled` from it."""
    if other.scene.surface == frame.scene.surface and other._given is frame._given:
        vars(frame).update({name: vars(other)[name] for name in _COMPUTED if name in vars(other)})


def with_surface(frame: Frame, surface: Volume | Mesh) -> Frame:
    """Return `frame` with a volume or a mesh in place of the one that its particles would give."""
    other = copy.copy(frame)
    for name in _COMPUTED:
        vars(other).pop(name, None)
    other._given = surface
    setattr(other, "volume" if isinstance(surface, Volume) else "_surface", surface)
    return other


def given_surface(frame: Frame) -> Volume | Mesh | None:
    return frame._given


def liquid_points(frame: Frame) -> torch.Tensor:
    """Return points that span the liquid: its particles, its mesh's vertices, or smoke's bricks."""
    if isinstance(frame._liquid, Particles) and frame._given is None:
        return frame._liquid.positions.detach()
    has_surface = frame.scene.material.has_surface
    return frame._surface.vertices if has_surface else brick_corners(frame.volume)


def frame_extent(frame: Frame) -> Extent:
    liquid, spacing = frame._liquid, frame.scene.fluid.spacing
    if isinstance(liquid, Volume):
        spacing = spacing or 2 * liquid.cell_size
    else:
        spacing = spacing or (require_spacing(liquid) if len(liquid) else 0.02)
    return extent_of([liquid_points(frame)], spacing)


def input_tensors(frame: Frame) -> list[torch.Tensor | None]:
    """Return the tensors that a caller may want a gradient for."""
    liquid = frame._liquid
    if isinstance(liquid, Volume):
        return [liquid._values]
    return [liquid.positions, liquid.velocities, *liquid.attributes.values()]


def resolved_scene(frame: Frame, aspect: float) -> Scene:
    """Return the frame's scene, with its automatic defaults derived from this frame alone."""
    if is_resolved(frame.scene):
        return frame.scene
    scene = frame_extent(frame).resolve(frame.scene, aspect)
    notice_moving_floor(frame.scene, scene)
    return scene
