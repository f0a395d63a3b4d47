"""One instant of everything: the liquid, the solids' poses and the scene around them."""

import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from volfluid.core.errors import InputError, log
from volfluid.core.host import notice_detached, own_torch_modes, wants_gradient
from volfluid.core.mesh import Mesh
from volfluid.core.particles import (
    RELATIVE_SIZE,
    Particles,
    Values,
    drifted,
    mapped,
    require_finite,
    require_particles,
    require_spacing,
    sizes_of,
    tensors_of,
)
from volfluid.core.retained import RetainedGraph
from volfluid.core.runtime import check_backend
from volfluid.core.snapshots import Derived, snapshot
from volfluid.framing import Extent, extent_of, resolve_lone_frame
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.defaults import is_resolved
from volfluid.scene.loader import SceneLike, as_scene
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene
from volfluid.solids.containers import Sample, with_own_containers
from volfluid.solids.mesh_sequences import scene_at
from volfluid.solids.motion import poses_after, scripted_poses
from volfluid.solids.shapes import Array
from volfluid.solvers.stepper import FrameStats
from volfluid.volume.mixture import colors_at
from volfluid.volume.splatting.splat import splat_particles
from volfluid.volume.volume import (
    Volume,
    brick_corners,
    channels_of,
    following,
    up_to_date,
    with_retained_graph,
)

if TYPE_CHECKING:
    import trimesh


@dataclass(eq=False)
class _Computed:
    """What has been computed for a frame. Its copies share this while their inputs are equal."""

    liquid: object  # a snapshot of the particles or the volume
    settings: object  # and of all else that the splat reads
    volume: Volume | None = None
    surface: Mesh | None = None
    mesh: "trimesh.Trimesh | None" = None
    mesh_scene: Scene | None = None  # whose materials colour the `mesh`


class Frame:
    """One instant, in metres with y up.

    Its `volume` and `mesh` are computed on first use, and again after the particles, the poses or
    the scene have changed.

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
        scene: SceneLike | None = None,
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
        scene = as_scene(scene)
        self._own_liquid = liquid
        self._converted: Derived[Particles] | None = None  # from the axes of `[input]`
        if isinstance(liquid, Particles) and (axes := Axes.of(scene.input)).changes:
            spacing = scene.fluid.spacing or liquid.spacing
            self._converted = Derived(_in_the_world, liquid, axes, spacing)
        self._scene = scene_at(world_scene(scene), number)
        self.number = number
        self.time = time
        if wants_gradient(poses):
            raise InputError("poses: have no gradient; detach them")
        self.poses = scripted_poses(self.scene, time) if poses is None else np.asarray(poses)
        if self.poses.shape != (len(self.scene.solid), 4, 4):
            raise InputError(
                f"expected a (4, 4) pose for each of the scene's {len(self.scene.solid)} solids, "
                f"got the shape {self.poses.shape}"
            )
        if self.scene.solid and isinstance(in_world := self._liquid, Particles):
            sample = Sample(in_world.positions, number, time, self.poses)
            self._scene = with_own_containers(self.scene, sample)
        self.twists: Array | None = None
        self.probes: dict[str, Array] = {}
        self.ranges: dict[str, list[float]] = {}
        self.health: FrameStats | None = None
        self.whitewater: Particles | None = None
        self.cubes: Particles | None = None
        self.texture: torch.Tensor | None = None
        self._backend = check_backend(backend)
        self._given: Volume | Mesh | None = None  # in place of the liquid's own surface
        self._computed: _Computed | None = None
        self._is_pinned = False  # see `pinned`

    @property
    def scene(self) -> Scene:
        return self._scene

    @scene.setter
    def scene(self, given: SceneLike) -> None:
        """Solids that are added or taken away start from their poses in the new scene."""
        scene = as_scene(given)
        if Axes.of(scene.input).changes:
            raise InputError(
                "a frame is in metres with y up already, so its new scene cannot have input.unit "
                "or input.up; make a new Frame"
            )
        self._scene = scene_at(scene, self.number)
        if len(scene.solid) != len(self.poses):
            self.poses = scripted_poses(self._scene, self.time)
            self.twists = None

    @property
    def _liquid(self) -> Particles | Volume:
        """The liquid in the world, as the caller's tensors have it now."""
        if self._converted is not None:
            return self._converted.current()
        if isinstance(self._own_liquid, Volume):
            return up_to_date(self._own_liquid)
        return self._own_liquid

    def _current(self) -> _Computed:
        """Return what has been computed so far, unless its inputs have changed since."""
        before = self._computed
        if before is not None and self._is_pinned:
            return before
        scene = self.scene
        liquid = self._liquid
        state = snapshot(liquid)
        has_changed = before is not None and before.liquid != state
        spacing = None
        if isinstance(liquid, Particles):
            if has_changed:
                require_finite(liquid)
            spacing = scene.fluid.spacing or liquid.spacing
        boundaries = scene.tank, scene.solid, snapshot(self.poses), self.time
        settings = spacing, scene.surface, boundaries, self._given
        if before is not None and not has_changed and before.settings == settings:
            return before
        self._computed = _Computed(state, settings)
        return self._computed

    @property
    def particles(self) -> Particles:
        liquid = self._liquid
        if not isinstance(liquid, Particles):
            raise InputError("this frame holds a volume and no particles; use raymarch or scatter")
        return liquid

    @property
    @own_torch_modes()
    def volume(self) -> Volume:
        if isinstance(self._given, Volume):
            return self._given
        liquid = self._liquid
        if isinstance(liquid, Volume):
            return liquid
        computed = self._current()
        if computed.volume is None:
            computed.volume = self._splatted(liquid)
        return computed.volume

    @volume.setter
    def volume(self, volume: Volume) -> None:
        """Take a splat that was made before, until the frame changes."""
        current = self._current()
        self._computed = _Computed(current.liquid, current.settings, up_to_date(volume))

    # The volume is kept, so it needs its gradient even if a renderer is the first to ask for it.
    @torch.enable_grad()
    def _splatted(self, particles: Particles) -> Volume:
        graph = RetainedGraph()
        inner = copy.copy(particles)
        inner.positions = graph.enter(particles.positions)
        if (sizes := sizes_of(particles)) is not None:
            inner.attributes = particles.attributes | {RELATIVE_SIZE: graph.enter(sizes)}
        volume = splat_particles(inner, self.scene, self.poses, self.time, self._backend)
        return with_retained_graph(volume, graph)

    @property
    @own_torch_modes()
    def _surface(self) -> Mesh:
        if isinstance(self._given, Mesh):
            return self._given
        computed = self._current()
        if computed.surface is None:
            # Smoke may be too thin to have a surface, which is no mistake.
            extract = _meshed if self.scene.material.has_surface else marching_cubes
            computed.surface = extract(self.volume)
        return computed.surface

    @property
    def mesh(self) -> "trimesh.Trimesh":
        computed = self._current()
        if computed.mesh is None or computed.mesh_scene != self.scene:
            computed.mesh = pinned(self)._coloured_surface().to_trimesh()
            computed.mesh_scene = self.scene
        return computed.mesh

    def _coloured_surface(self) -> Mesh:
        _notice_meshing(self.volume)
        surface = self._surface
        colors = None
        if own_materials(self.scene) and (liquid := particles_of(self)):
            scene = resolved_scene(self, aspect=1)
            colors = colors_at(surface.vertices, liquid, channels_of(self.volume), scene)
        return replace(surface, colors=colors)

    def __copy__(self) -> Self:
        """Return a frame that shares the tensors, and what has been computed from them."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a frame without what can be computed again."""
        plain = {"_own_liquid": self._liquid, "_converted": None}
        return vars(self) | plain | {"_computed": None, "_is_pinned": False}

    def __repr__(self) -> str:
        return f"Frame({self._liquid!r}, number={self.number}, time={self.time:g})"


def _in_the_world(particles: Particles, axes: Axes, spacing: float | None) -> Particles:
    """Convert particles, with their `spacing`, from the axes and the unit of their files."""
    graph = RetainedGraph()
    inner = copy.copy(particles)
    inner.positions = graph.enter(particles.positions)
    converted = axes.particles(inner, spacing and axes.length(spacing))
    converted.positions = graph.leave(converted.positions)
    return converted


def _volume_of(particles: Particles, scene: Scene, backend: str) -> Volume:
    return Frame(particles, scene, backend=backend).volume


def splat(
    particles: Particles, scene: SceneLike | None = None, *, backend: str = "compiled"
) -> Volume:
    """Return the volume of `particles`, with the surface settings, tank and solids of `scene`."""
    require_particles("splat", particles)
    settings = as_scene(scene)
    if wants_gradient(*tensors_of(particles)):
        return following(_volume_of, particles, settings, backend)
    return _volume_of(mapped(particles, torch.Tensor.detach), settings, backend)


@own_torch_modes()
def extract_mesh(volume: Volume) -> "trimesh.Trimesh":
    """Return the closed surface of `volume`, wound outward, with smooth vertex normals."""
    if not isinstance(volume, Volume):
        raise InputError(f"expected a Volume, got {type(volume).__name__}; make one with splat")
    volume = up_to_date(volume)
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
    liquid = frame._liquid
    return liquid if isinstance(liquid, Particles) else None


def device_of(frame: Frame) -> torch.device:
    liquid = frame._own_liquid
    return (liquid.positions if isinstance(liquid, Particles) else liquid._values).device


def restyled(frame: Frame, scene: Scene, *, afresh: bool = False) -> Frame:
    """Return `frame` under another world `scene`.

    It shares what has been computed so far, as far as that still holds and unless `afresh`.
    """
    other = _unpinned(frame)
    other._scene = scene_at(scene, frame.number)
    other._computed = None if afresh else frame._current()
    return other


def pinned(frame: Frame) -> Frame:
    """Return a copy that keeps its volume and its mesh, whatever happens to the particles later.

    A picture is drawn from one, so that its backward pass sees the volume that was drawn.
    """
    other = copy.copy(frame)
    other._computed = frame._current()
    other._own_liquid = frame._liquid
    other._converted = None
    other._is_pinned = True
    return other


def _unpinned(frame: Frame) -> Frame:
    other = copy.copy(frame)
    other._is_pinned = False
    return other


def moved(frame: Frame, seconds: float) -> Frame:
    """Return `frame` a moment later, as its velocities and its solids' keyframes have it."""
    other = pinned(frame)
    other.time = frame.time + seconds
    other.poses = poses_after(frame.scene, frame.poses, frame.twists, frame.time, seconds)
    other.whitewater = frame.whitewater and drifted(frame.whitewater, seconds)
    other.cubes = frame.cubes and drifted(frame.cubes, seconds)
    liquid = particles_of(frame)
    if liquid is not None and liquid.velocities is not None and frame._given is None:
        other._own_liquid = drifted(liquid, seconds)
        other._computed = None
    return other


def computed_stage(frame: Frame) -> str:
    """Return how far a frame has been computed: "particles", "volume" or "mesh"."""
    computed = frame._current()
    if computed.surface is not None:
        return "mesh"
    return "particles" if computed.volume is None else "volume"


def frame_snapshot(frame: Frame) -> object:
    """Return a `snapshot` of all that a picture of the frame shows, besides its scene."""
    layers = snapshot([frame.whitewater, frame.cubes, frame.twists])
    return frame._current(), layers, frame.number


def with_surface(frame: Frame, surface: Volume | Mesh) -> Frame:
    """Return `frame` with a volume or a mesh in place of the one that its particles would give."""
    other = _unpinned(frame)
    other._given = up_to_date(surface) if isinstance(surface, Volume) else surface
    other._computed = None
    return other


def given_surface(frame: Frame) -> Volume | Mesh | None:
    return frame._given


def liquid_points(frame: Frame) -> torch.Tensor:
    """Return points that span the liquid: its particles, its mesh's vertices, or smoke's bricks."""
    particles = particles_of(frame)
    if particles is not None and frame._given is None:
        return particles.positions.detach()
    has_surface = frame.scene.material.has_surface
    return frame._surface.vertices if has_surface else brick_corners(frame.volume)


def frame_extent(frame: Frame) -> Extent:
    liquid, spacing = frame._liquid, frame.scene.fluid.spacing
    if isinstance(liquid, Volume):
        spacing = spacing or 2 * liquid.cell_size
    else:
        spacing = spacing or (require_spacing(liquid) if len(liquid) else liquid.spacing or 0.02)
    return extent_of([liquid_points(frame)], spacing)


def input_tensors(frame: Frame) -> list[torch.Tensor | None]:
    """Return the tensors that a caller may want a gradient for."""
    liquid = frame._liquid
    if isinstance(liquid, Volume):
        return [liquid._values]
    return tensors_of(liquid)


def resolved_scene(frame: Frame, aspect: float) -> Scene:
    """Return the frame's scene, with its automatic defaults derived from this frame alone."""
    if is_resolved(frame.scene):
        return frame.scene
    return resolve_lone_frame(frame.scene, frame_extent(frame), aspect)
