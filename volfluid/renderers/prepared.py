"""One frame, prepared for drawing from any view."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from volfluid.core.mesh import Mesh
from volfluid.core.neighbours.interpolation import interpolate
from volfluid.core.particles import Particles, sizes_of
from volfluid.core.pytorch.transfer import constant, to_device, upload
from volfluid.core.runtime import floats
from volfluid.core.statistics.bounds import bulk_bounds, enclosing
from volfluid.frame.data import FrameData
from volfluid.renderers.bsdfs.dispatch import KINDS
from volfluid.renderers.cameras.view import focal_length
from volfluid.renderers.features import Features
from volfluid.renderers.intersect import media_at
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.lights.metering import floor_irradiance
from volfluid.renderers.lights.sky import SkyLight
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.shapes.floor_media import (
    FloorMedia,
    dry_beyond,
    sampled_floor,
    unmapped_floor,
)
from volfluid.renderers.shapes.geometry import SceneGeometry, build_geometry
from volfluid.renderers.shapes.instances import Instances, is_glass, make_instances
from volfluid.renderers.shapes.meshes import MeshCache
from volfluid.renderers.shapes.surface import (
    LiquidSurface,
    marched_surface,
    no_surface,
    triangle_surface,
    within_walls,
)
from volfluid.renderers.world.assembly import (
    LiquidOptics,
    mixed_optics,
    specular_features,
    traced_features,
    uniform_optics,
)
from volfluid.renderers.world.materials import material_tables
from volfluid.renderers.world.traceable import Traceable, World
from volfluid.scene.settings import FloorSettings, MaterialSettings, Settings, SolidSettings
from volfluid.solids.dissolving import PaintedTriangles, dissolve_triangles
from volfluid.solids.glass import as_glass, glass_tank
from volfluid.solids.motion import poses_after
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.transforms import Array
from volfluid.volume.channels import Channels
from volfluid.volume.mixture import shares_of

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_LIQUID_MARGIN = 1.5  # spacings: how far the surface may lie beyond the particles' centres


@dataclass(eq=False)
class PreparedFrame:
    """A frame in rendering space: in particle spacings, about the point that is looked at.

    Each part of its world, and its lighting, is built on first use and then serves every view.
    `prepare_frame` makes one.

    Attributes:
        frame: what is drawn, in metres in the world.
        settings: how it is drawn.
        picture_height: in pixels. The lighting's detail suits such a picture by `settings.camera`.
        sky: the environment's sky.
        sun: its sun, which may be dark.
        floor: its floor, which under a plate has that one's colour; or None.
        plate: the frame's file, if the background is a plate.
        meshes: the renderer's cache of the solids' BVHs.
        derived: the results of the functions that are marked `per_frame`.
    """

    frame: FrameData
    settings: Settings
    picture_height: int
    sky: SkyLight
    sun: DirectionalLight
    floor: FloorSettings | None
    plate: Path | None
    meshes: MeshCache
    derived: dict[Hashable, object] = field(default_factory=dict, init=False)
    _worlds: dict[Features, Traceable] = field(default_factory=dict, init=False)

    # Rendering space

    @property
    def device(self) -> torch.device:
        return self.frame.device

    @property
    def spacing(self) -> float:
        """The unit of length, in metres."""
        return self.settings.spacing

    @cached_property
    def origin(self) -> Array:
        """(3,) in metres in the world."""
        return np.array(self.settings.camera.look_at)

    @cached_property
    def pixel_width(self) -> float:
        """The width of a pixel at the origin."""
        # From the camera's own pose and not its keyframes, so that it is the same in every frame.
        camera = self.settings.camera
        distance = float(np.linalg.norm(self.local(np.array(camera.position))))
        return distance / focal_length(camera.fov, self.picture_height)

    def local(self, world: Array) -> Array:
        """Convert (..., 3) points from metres in the world."""
        return (world - self.origin) / self.spacing

    def local_points(self, world: Tensor) -> Tensor:
        """As `local`, to float32 for kernels."""
        origin = constant(tuple(self.origin), world.device, torch.float64)
        return floats((world.detach() - origin) / self.spacing)

    def tensor(self, values: ArrayLike) -> Tensor:
        """Return the host's `values` as float32 on the frame's device."""
        return upload(values, self.device)

    # The floor and the solids

    @property
    def has_floor(self) -> bool:
        return self.floor is not None

    @property
    def floor_irradiance(self) -> Array:
        """The RGB light on a floor that nothing shadows."""
        return floor_irradiance(self.sun, self.sky)

    @cached_property
    def _obstacles(self) -> Obstacles:
        """The tank and all the solids, visible or not, where they are in this frame."""
        boundaries = self.settings.boundaries
        obstacles = Obstacles.of(boundaries, self.spacing, self.origin)
        posed = obstacles.posed(self.frame.solids.poses)
        return posed.with_tank_at(boundaries.tank, self.frame.time)

    @cached_property
    def solids(self) -> list[Obstacle]:
        """The visible solids, and then a glass tank."""
        solids = [solid for solid in self._obstacles.solids if solid.solid.visible]
        tank = glass_tank(self.settings.boundaries.tank, self.frame.time, self.floor)
        if tank is not None:
            solids.append(as_glass(tank, self.spacing, self.origin))
        return solids

    @property
    def _solid_settings(self) -> list[SolidSettings]:
        return [solid.solid for solid in self.solids]

    @cached_property
    def opaque_solids(self) -> list[Obstacle]:
        return [solid for solid in self.solids if not is_glass(solid)]

    @cached_property
    def has_specular_solids(self) -> bool:
        """Whether any solid has a specular lobe, as glass, metal and plastic do."""
        return bool(specular_features(self._solid_settings))

    @cached_property
    def instances(self) -> Instances:
        """The `solids` as arrays."""
        return make_instances(self.solids, self.spacing, self.meshes, self.device)

    @cached_property
    def _cube_triangles(self) -> PaintedTriangles | None:
        """What is left of a dissolving shape, and its cubes; or None."""
        triangles = dissolve_triangles(self.settings.dissolve, self.frame.time, self.frame.cubes)
        if triangles is None:
            return None
        return triangles._replace(corners=self.local_points(triangles.corners))

    @cached_property
    def solid_bounds(self) -> Array:
        """(N, 2, 3) boxes around each of the `solids`, and then one around any cubes."""
        boxes = self.instances.bounds()
        if self._cube_triangles is None:
            return boxes
        cubes = bulk_bounds(self._cube_triangles.corners.view(-1, 3))
        return np.concatenate([boxes, [cubes]])

    @cached_property
    def geometry(self) -> SceneGeometry:
        """The floor, the solids and the cubes, as kernels read them."""
        cubes = self._cube_triangles
        if cubes is not None:
            cubes = PaintedTriangles(*(to_device(part, self.device) for part in cubes))
        return build_geometry(
            self.instances, cubes, self.floor, self.spacing, self.origin, self.device
        )

    def poses_after(self, seconds: float) -> Array:
        """Return the (S, 4, 4) poses in the world of all solids, some `seconds` after the frame."""
        solids = self.frame.solids
        boundaries = self.settings.boundaries
        return poses_after(boundaries, solids.poses, solids.twists, self.frame.time, seconds)

    # The liquid

    @property
    def surface_kind(self) -> Features:
        """MARCHED, or TRIANGLES if the frame was given a mesh as its surface."""
        is_mesh = isinstance(self.frame.surface.given, Mesh)
        return Features.TRIANGLES if is_mesh else Features.MARCHED

    @cached_property
    def liquid_bounds(self) -> Array | None:
        """(2, 3) around the liquid's bulk, or None if there is no liquid."""
        points = self.frame.spanning_points()
        if len(points) == 0:
            return None
        bounds = self.local(bulk_bounds(points))
        bounds[0] -= _LIQUID_MARGIN
        bounds[1] += _LIQUID_MARGIN
        return bounds

    @cached_property
    def photon_target_bounds(self) -> Array | None:
        """(2, 3) around the liquid, any whitewater, and the solids that cast caustics."""
        boxes = [
            self.solid_bounds[index]
            for index, solid in enumerate(self._solid_settings)
            if KINDS[solid.material].casts_caustics
        ]
        if self.liquid_bounds is not None:
            boxes.append(self.liquid_bounds)
        if self.frame.whitewater:
            boxes.append(self.local(bulk_bounds(self.frame.whitewater.positions)))
        if not boxes:
            return None

        bounds = enclosing(boxes)
        bounds[:, 1] = bounds[:, 1].clip(self.geometry.floor_height - 1)  # a spill may fall through
        return bounds

    @cached_property
    def shares(self) -> Tensor | None:
        """The particles' (N, K) shares of the materials, if the liquid is a mixture."""
        if not self.settings.material.has_surface:
            return None
        return shares_of(self.frame.liquid, self.settings.mixture)

    @cached_property
    def optics(self) -> LiquidOptics:
        """What the inside of the liquid, or the smoke, does to light."""
        if self.shares is None or self.liquid_bounds is None:
            return uniform_optics(self.settings.material, self.spacing, self.device)
        positions = self.local_points(self.frame.particles.positions)
        mixture = self.settings.mixture
        return mixed_optics(
            mixture, self.shares, positions, self.liquid_bounds, self.pixel_width, self.spacing
        )

    @property
    def material(self) -> MaterialSettings:
        """The liquid's, which for a mixture is the mean."""
        return self.optics.material

    @property
    def turbidity(self) -> Turbidity | None:
        """How the liquid spreads light, or None if it does not scatter or has no surface."""
        return self.optics.turbidity

    @property
    def particle_sizes(self) -> Tensor | None:
        """(N,) in spacings, or None if they are all 1."""
        sizes = sizes_of(self.frame.particles)
        return None if sizes is None else floats(sizes)

    def values_at(self, points: Tensor, particles: Particles, values: Tensor) -> Tensor:
        """Interpolate the (N, 3) `values` of some `particles` at (M, 3) local points on them."""
        positions = self.local_points(particles.positions)
        found, is_out_of_reach = interpolate(positions, floats(values), floats(points))

        missed = is_out_of_reach.nonzero()[:, 0]
        if len(missed):  # as on particles that are wider than the spacing
            carriers = Particles(positions, attributes={"values": values})
            nearest = Channels(carriers, 1.0).at(points[missed], ["values"], "values")
            found[missed] = nearest.named["values"].to(found.device)
        return found

    # The worlds that rays are traced in

    @cached_property
    def without_liquid(self) -> Traceable:
        """The floor, the solids and the cubes alone. All are diffuse, and glass is left out."""
        materials = material_tables(
            self.floor,
            self.material,
            self.optics.mixture,
            self._solid_settings,
            self.spacing,
            self.device,
        )
        world = World(
            self.geometry, no_surface(self.device), materials, unmapped_floor(self.device)
        )

        features = Features.NONE
        if self.instances.meshes or self.geometry.cube_tree:
            features |= Features.MESHES
        if self.geometry.solid_tree:
            features |= Features.SOLID_TREE
        if self.plate:
            features |= Features.PLATE
        return Traceable(world, features)

    @property
    def with_specular_solids(self) -> Traceable:
        """`without_liquid`, with the solids' true materials."""
        world, features = self.without_liquid
        return Traceable(world, features | specular_features(self._solid_settings))

    def with_liquid(self, kind: Features) -> Traceable:
        """Return the whole world, with a liquid's surface that is MARCHED or TRIANGLES."""
        if kind not in self._worlds:
            world, features = self.without_liquid
            has_whitewater = bool(self.frame.whitewater)
            features |= kind
            features |= traced_features(
                self._solid_settings, self.optics, has_whitewater=has_whitewater
            )
            world = replace(world, liquid=self._surface(kind))
            floor_media = self._floor_media(Traceable(world, features))
            self._worlds[kind] = Traceable(replace(world, floor_media=floor_media), features)
        return self._worlds[kind]

    def _floor_media(self, whole: Traceable) -> FloorMedia:
        """Map the medium on the floor of the `whole` world."""
        floor = unmapped_floor(self.device)
        if not self.has_floor or self.photon_target_bounds is None:
            return floor

        height = self.geometry.floor_height
        liquid = self.liquid_bounds
        if liquid is not None and liquid[0, 1] < height:
            floor = sampled_floor(liquid, height, lambda at: media_at(whole, self.tensor(at)))
        return dry_beyond(floor, self.photon_target_bounds)

    def _surface(self, kind: Features) -> LiquidSurface:
        """Build the BVH over the liquid's surface."""
        frame = self.frame
        if kind == Features.MARCHED:
            step = self.settings.render.step
            surface = marched_surface(frame.volume, self.spacing, self.origin, step)
        else:
            surface = triangle_surface(frame.mesh, self.spacing, self.origin)

        # The splat cuts the liquid off at a tank's walls, and the grid rounds those edges.
        is_splatted = bool(frame.liquid) and frame.surface.given is None
        has_tank = self.settings.boundaries.tank is not None
        if is_splatted and has_tank and self._obstacles.tank_pose is None:
            voxel = 1 / self.settings.surface.cells_per_spacing
            surface = within_walls(surface, self._obstacles.tank, voxel)
        return surface


def per_frame(
    function: Callable[Concatenate[PreparedFrame, Arguments], Result],
) -> Callable[Concatenate[PreparedFrame, Arguments], Result]:
    """Compute `function(prepared, ...)` once for each prepared frame and each set of arguments.

    The result is kept by that frame and dropped with it. The further arguments must be hashable.
    """

    @functools.wraps(function)
    def once(
        prepared: PreparedFrame, /, *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> Result:
        key = function, arguments, tuple(named.items())
        if key not in prepared.derived:
            prepared.derived[key] = function(prepared, *arguments, **named)
        return cast(Result, prepared.derived[key])

    return once
