"""`vf.Frame`: a frame with its scene, which a program may change in place."""

import copy
import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.layers import FrameLayers, SolidsLayer
from volfluid.core.mesh import Mesh
from volfluid.core.particles import Particles, Values, require_finite, require_spacing
from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient
from volfluid.core.pytorch.retained_graph import RetainedGraph
from volfluid.core.pytorch.snapshots import Derived, snapshot
from volfluid.core.runtime import Backend, check_backend
from volfluid.frame.data import NO_PARTICLES, FrameData
from volfluid.frame.surface import FrameSurface, notice_mesh_has_no_gradient
from volfluid.resolving import resolve, resolve_boundaries, resolve_surface
from volfluid.resolving.framing import FALLBACK_SPACING, Extent, extent_of
from volfluid.resolving.lone_frame import with_frame_defaults
from volfluid.resolving.solids import scene_at, with_own_containers
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.loader import SceneLike, as_scene
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene
from volfluid.solids.containers import LiquidSample
from volfluid.solids.motion import scripted_poses
from volfluid.solids.transforms import Array
from volfluid.solvers.simulator import FrameStats
from volfluid.volume.mixture import colors_at
from volfluid.volume.sparse_grid import SparseGrid
from volfluid.volume.splatting.splat import splat_grid
from volfluid.volume.volume import Volume, grid_of

if TYPE_CHECKING:
    import trimesh

_VOXELS_PER_SPACING = 2  # the splat's default, which gives a user's volume a spacing


@dataclass(eq=False)
class _Computed:
    """What has been computed for a frame, and from what. Copies share it until they differ."""

    liquid_state: object  # a snapshot of the particles or the volume
    splat_inputs: object  # and of all else that the surface depends on
    surface: FrameSurface
    volume: Volume | None = None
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
        axes = Axes.of(scene.input)
        if isinstance(liquid, Particles) and axes.changes:
            spacing = scene.fluid.spacing or liquid.spacing
            self._converted = Derived(_in_the_world, liquid, axes, spacing)

        self.number = number
        self.time = time
        self._scene = scene_at(world_scene(scene), number)
        self.poses = _checked_poses(poses, self._scene, time)
        if self._scene.solid and isinstance(liquid, Particles):
            sample = LiquidSample(self.particles.positions, number, time, self.poses)
            self._scene = with_own_containers(self._scene, sample)

        self.twists: Array | None = None
        self.probes: dict[str, Array] = {}
        self.ranges: dict[str, list[float]] = {}
        self.health: FrameStats | None = None
        self.whitewater: Particles | None = None
        self.cubes: Particles | None = None
        self.texture: Tensor | None = None

        self._backend = check_backend(backend)
        self._given_surface: SparseGrid | Mesh | None = None
        self._computed: _Computed | None = None

    @classmethod
    def from_layers(
        cls,
        layers: FrameLayers,
        scene: Scene,
        *,
        number: int,
        time: float,
        backend: str = "compiled",
    ) -> Self:
        """Make a frame of what a simulation has handed over. The `scene` is in the world's axes."""
        smoke = layers.smoke
        fluid: Particles | Volume
        if smoke is not None:
            origin = smoke.origin.tolist()
            fluid = Volume.from_dense(smoke.density, smoke.cell_size, origin, scene.surface.level)
        elif layers.liquid is not None:
            fluid = layers.liquid
        else:
            fluid = Particles([], [], spacing=scene.fluid.spacing)

        poses = layers.solids.poses if len(layers.solids.poses) else None
        frame = cls(fluid, scene, number=number, time=time, poses=poses, backend=backend)
        frame.twists = layers.solids.twists
        frame.probes = layers.probes
        frame.whitewater = layers.whitewater
        frame.cubes = layers.cubes
        frame.texture = None if smoke is None else smoke.texture
        return frame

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
            self.poses = scripted_poses(resolve_boundaries(self._scene), self.time)
            self.twists = None

    @property
    def particles(self) -> Particles:
        liquid = self._current_liquid()
        if not isinstance(liquid, Particles):
            raise InputError(NO_PARTICLES)
        return liquid

    @property
    def volume(self) -> Volume:
        computed = self._current()
        if computed.volume is None:
            grid = computed.surface.volume()
            given = self._own_liquid
            if isinstance(given, Volume) and grid_of(given) is grid:
                computed.volume = given  # the caller's own object, and not a second handle
            else:
                computed.volume = Volume(grid)
        return computed.volume

    @volume.setter
    def volume(self, volume: Volume) -> None:
        """Take a splat that was made before, until the frame changes."""
        computed = self._current()
        surface = replace(computed.surface, known_volume=grid_of(volume), known_mesh=None)
        self._computed = _Computed(computed.liquid_state, computed.splat_inputs, surface)

    @property
    def mesh(self) -> "trimesh.Trimesh":
        computed = self._current()
        if computed.mesh is None or computed.mesh_scene != self.scene:
            computed.mesh = self._colored_mesh().to_trimesh()
            computed.mesh_scene = self.scene
        return computed.mesh

    @property
    def device(self) -> torch.device:
        """Where the frame's tensors are."""
        liquid = self._own_liquid
        return liquid.positions.device if isinstance(liquid, Particles) else grid_of(liquid).device

    @property
    def data(self) -> FrameData:
        """The frame as it is at this moment, as plain data."""
        surface = self._current().surface
        return FrameData(
            liquid=surface.source if isinstance(surface.source, Particles) else None,
            cubes=self.cubes,
            whitewater=self.whitewater,
            solids=SolidsLayer(surface.poses, self.twists),
            texture=self.texture,
            number=self.number,
            time=self.time,
            device=self.device,
            surface=surface,
            has_surface=self.scene.material.has_surface,
            ranges=self.ranges,
        )

    def with_scene(self, scene: Scene, *, afresh: bool = False) -> Self:
        """Return this frame under another `scene`, which has the same solids and any axes.

        It shares what has been computed so far, as far as that still holds and unless `afresh`.
        """
        other = copy.copy(self)
        other._scene = scene_at(world_scene(scene), self.number)
        other._computed = None if afresh else self._current()
        return other

    def with_surface(self, surface: Volume | Mesh) -> Self:
        """Return this frame with a volume or a mesh in place of the one that its particles give."""
        other = copy.copy(self)
        other._given_surface = grid_of(surface) if isinstance(surface, Volume) else surface
        other._computed = None
        return other

    def extent(self) -> Extent:
        """Return how far the liquid reaches in this frame alone."""
        data = self.data
        spacing = self.scene.fluid.spacing or _own_spacing(data.surface.source)
        return extent_of([data.spanning_points()], spacing)

    def resolved_scene(self, aspect: float) -> Scene:
        """Return the scene with its automatic defaults, for pictures of this width over height.

        A scene that a run has resolved stays as it is. Otherwise they follow this frame alone.
        """
        return with_frame_defaults(self.scene, self.extent, aspect)

    def _current_liquid(self) -> Particles | SparseGrid:
        """Return the liquid in the world, as the caller's tensors have it now."""
        if self._converted is not None:
            return self._converted.current()
        if isinstance(self._own_liquid, Volume):
            return grid_of(self._own_liquid)
        return self._own_liquid

    @own_torch_modes()
    def _current(self) -> _Computed:
        """Return what has been computed so far, or start again if its inputs have changed."""
        before = self._computed
        liquid = self._current_liquid()
        liquid_state = snapshot(liquid)
        has_changed = before is not None and before.liquid_state != liquid_state

        scene = self.scene
        spacing = None
        if isinstance(liquid, Particles):
            if has_changed:
                require_finite(liquid)
            spacing = scene.fluid.spacing or liquid.spacing
        boundaries = scene.tank, scene.solid, snapshot(self.poses), self.time
        splat_inputs = spacing, scene.surface, boundaries, self._given_surface
        if before is not None and not has_changed and before.splat_inputs == splat_inputs:
            return before

        splatter = functools.partial(_splat_in_scene, scene, self._backend)
        poses = np.array(self.poses)
        surface = FrameSurface(liquid, poses, self.time, splatter, self._given_surface)
        self._computed = _Computed(liquid_state, splat_inputs, surface)
        return self._computed

    def _colored_mesh(self) -> Mesh:
        """Return the mesh, with the colours of the materials at its vertices if liquids mix."""
        data = self.data
        notice_mesh_has_no_gradient(data.volume)
        colors = None
        if own_materials(self.scene) and data.liquid:
            settings = resolve(self.resolved_scene(aspect=1))
            channels = data.volume.channels
            vertices = data.mesh.vertices
            colors = colors_at(vertices, data.liquid, channels, settings.mixture, settings.spacing)
        return replace(data.mesh, colors=colors)

    def __copy__(self) -> Self:
        """Return a frame that shares the tensors, and what has been computed from them."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a frame without what can be computed again."""
        liquid = self._current_liquid()
        plain = liquid if isinstance(liquid, Particles) else Volume(liquid)
        return vars(self) | {"_own_liquid": plain, "_converted": None, "_computed": None}

    def __repr__(self) -> str:
        return f"Frame({self._own_liquid!r}, number={self.number}, time={self.time:g})"


def _splat_in_scene(
    scene: Scene, backend: Backend, particles: Particles, poses: Array, time: float
) -> SparseGrid:
    """Splat `particles` with the settings of a `scene`, whose look need not be known yet."""
    spacing = scene.fluid.spacing
    if spacing is None:
        spacing = require_spacing(particles) if len(particles) else 1.0
    surface = resolve_surface(scene)
    boundaries = resolve_boundaries(scene)
    return splat_grid(particles, spacing, surface, boundaries, poses, time, backend)


def _in_the_world(particles: Particles, axes: Axes, spacing: float | None) -> Particles:
    """Convert particles, with their `spacing`, from the axes and the unit of their files."""
    graph = RetainedGraph()
    inner = copy.copy(particles)
    inner.positions = graph.enter(particles.positions)
    converted = axes.particles(inner, spacing and axes.length(spacing))
    converted.positions = graph.leave(converted.positions)
    return converted


def _checked_poses(given: Values | None, scene: Scene, time: float) -> Array:
    """Return the (S, 4, 4) poses that were given, or else those of the solids' keyframes."""
    if given is None:
        return scripted_poses(resolve_boundaries(scene), time)
    if wants_gradient(given):
        raise InputError("poses: have no gradient; detach them")
    poses = np.asarray(given)
    if poses.shape != (len(scene.solid), 4, 4):
        raise InputError(
            f"expected a (4, 4) pose for each of the scene's {len(scene.solid)} solids, "
            f"got the shape {poses.shape}"
        )
    return poses


def _own_spacing(liquid: Particles | SparseGrid) -> float:
    """Return the particle spacing in metres, for a scene that states none."""
    if isinstance(liquid, SparseGrid):
        return _VOXELS_PER_SPACING * liquid.cell_size
    if len(liquid) == 0:
        return liquid.spacing or FALLBACK_SPACING
    return require_spacing(liquid)
