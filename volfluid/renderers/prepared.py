"""One frame, prepared for drawing from any view."""

import functools
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.bounds import bulk_bounds, enclosing
from volfluid.core.mesh import Mesh
from volfluid.core.neighbours.interpolation import interpolate
from volfluid.core.particles import Particles, sizes_of
from volfluid.core.runtime import floats
from volfluid.core.transfer import constant, to_device, to_host, upload
from volfluid.frame.data import FrameData
from volfluid.renderers.bsdfs.materials import make_materials
from volfluid.renderers.cameras.view import focal_length
from volfluid.renderers.features import EXTRAS, MARCHED, MESHES, TRIANGLES
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.lights.sun import sun_of
from volfluid.renderers.media.dense_grid import grid_over
from volfluid.renderers.media.mixture import Mixture, albedo_table, mixture_grid, stand_in
from volfluid.renderers.media.turbidity import Turbidity, turbidity_of
from volfluid.renderers.plates.loading import PlateCache
from volfluid.renderers.shapes.geometry import is_glass, make_geometry
from volfluid.renderers.shapes.intersect import Traceable, World
from volfluid.renderers.shapes.surface import (
    marched_surface,
    no_surface,
    triangle_surface,
    within_walls,
)
from volfluid.resolving import resolve
from volfluid.scene.look import Floor
from volfluid.scene.materials import Material
from volfluid.scene.physics import is_shiny
from volfluid.scene.schema import Scene
from volfluid.solids.debris import Debris, debris_of
from volfluid.solids.glass import as_glass, glass_tank, require_closed_glass
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Array
from volfluid.volume.channels import Channels
from volfluid.volume.mixture import mixed_coefficients, shares_of

T = TypeVar("T")
Arguments = ParamSpec("Arguments")
_MIXTURE_CELL, _MIXTURE_NODES = 0.75, 4_000_000


class PreparedFrame:
    """A frame's geometry and materials, in particle spacings about the point that is looked at.

    Its BVHs and its lighting are computed on first use, and then serve every view. Their detail
    suits a picture of `size` from the scene's own camera.

    Attributes:
        scene: the frame's scene, with nothing left open.
        pixel: the width of a pixel at the point that is looked at.
        plate: the frame's file, if the background is a plate.
        floor: the scene's, which under a plate has that one's colour.
        solids: the visible ones, and then a glass tank.
        solid_bounds: (2, 3) around each of them, and around any debris.
        without_liquid: the world with the floor, the solids and the debris alone. All are
            diffuse there, and glass is left out.
        shares: (N, K) of the materials, if the liquid is a mixture.
        material: the liquid's, which for a mixture is the mean.
        has_finishes: whether any solid is of glass, metal or plastic.
        surface_kind: MARCHED, or TRIANGLES if the frame was given a mesh as its surface.
        cache: the results of `cached`.
    """

    def __init__(
        self,
        frame: FrameData,
        scene: Scene,
        size: tuple[int, int],
        plate: Path | None,
        plates: PlateCache,
    ) -> None:
        self.frame = frame
        self.device = frame.device
        self.scene = scene  # TEMPORARY
        self.settings = resolve(scene)
        self.sky = load_sky(scene.environment, self.device)
        self.sun = sun_of(scene)
        assert scene.fluid.spacing is not None
        self.spacing = scene.fluid.spacing
        self.origin: Array = np.array(scene.camera.look_at)
        # From the camera's own pose and not its keyframes, so that it is the same in every frame.
        distance = float(np.linalg.norm(self.local(np.array(scene.camera.position))))
        self.pixel = distance / focal_length(scene.camera.fov, size[1])
        self.plate = plate
        self.floor = scene.environment.floor
        if self.plate and isinstance(self.floor, Floor):
            plain = {
                "colors": (plates.mean_reflectance(self.plate),),
                "contrast": 0.0,
                "fade": None,
            }
            self.floor = self.floor.model_copy(update=plain)
        self.has_floor = self.floor != "none"
        self.surface_kind = TRIANGLES if isinstance(frame.surface.given, Mesh) else MARCHED
        self.cache: dict[Hashable, Any] = {}

        obstacles = Obstacles.of(scene, self.spacing, self.origin).posed(frame.solids.poses)
        placed = obstacles.with_tank_at(scene.tank, frame.time)
        self._upright_tank = placed.tank if scene.tank and placed.tank_pose is None else None
        self.solids = [solid for solid in obstacles.solids if solid.solid.visible]
        self.solid_bounds = [
            self.local(solid.geometry.bounds(pose))
            for solid, pose in zip(obstacles.solids, frame.solids.poses, strict=True)
            if solid.solid.visible
        ]
        require_closed_glass(scene)
        if tank := glass_tank(scene, frame.time):
            self.solids.append(as_glass(tank, self.spacing, self.origin))
            self.solid_bounds.append(self.local(tank.bounds()))
        self.has_finishes = any(is_shiny(solid.solid) for solid in self.solids)
        self.opaque_solids = [solid for solid in self.solids if not is_glass(solid)]
        debris = debris_of(scene, frame.time, frame.cubes)
        if debris is not None:
            debris = debris._replace(corners=self.local_points(debris.corners))
            self.solid_bounds.append(bulk_bounds(debris.corners.view(-1, 3)))
            debris = Debris(*(to_device(part, self.device) for part in debris))
        self.geometry = make_geometry(
            self.solids, debris, self.floor, self.spacing, self.origin, self.device
        )
        self.shares = shares_of(frame.liquid, scene) if scene.material.has_surface else None
        self.material = scene.material if self.shares is None else self._mean_material(self.shares)
        materials = make_materials(
            self.floor, self.material, [one.solid for one in self.solids], self.spacing, self.device
        )
        if self.shares is not None:
            materials.mixture = self._mixture(self.shares)
        meshes = debris is not None or any(solid.grid is not None for solid in self.solids)
        world = World(self.geometry, no_surface(self.device), materials)
        self.without_liquid = Traceable(
            world, MESHES * bool(meshes or self.has_finishes or self.plate)
        )

    def _mean_material(self, shares: Tensor) -> Material:
        means = to_host(*mixed_coefficients(shares.mean(0, keepdim=True), self.scene))
        absorption, scattering = (tuple((one[0] / self.spacing).tolist()) for one in means)
        update = {"absorption": absorption, "scattering": scattering}
        return self.scene.material.model_copy(update=update)

    def _mixture(self, shares: Tensor) -> Mixture:
        assert self.liquid_bounds is not None
        cell, x = max(_MIXTURE_CELL, self.pixel), self.local_points(self.frame.particles.positions)
        grid = grid_over(self.liquid_bounds, cell, _MIXTURE_NODES, self.device)
        albedos = albedo_table(self.material.anisotropy, self.material.ior or 1.0)
        albedos = albedos / (self.turbidity.albedo[0] if self.turbidity else 1.0)
        return Mixture(mixture_grid(grid, x, shares, self.scene), self.tensor(albedos))

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` returns. It is called only once for each `key`."""
        if key not in self.cache:
            self.cache[key] = make()
        return cast(T, self.cache[key])

    def with_liquid(self, kind: int) -> Traceable:
        """Return the world with the liquid's surface in it, which is MARCHED or TRIANGLES."""

        def build() -> Traceable:
            place, (world, shapes) = (self.spacing, self.origin), self.without_liquid
            if kind == MARCHED:
                surface = marched_surface(self.frame.volume, *place, self.scene.render.step)
            else:
                surface = triangle_surface(self.frame.mesh, *place)
            tank = self._upright_tank
            if tank is not None and self.frame.liquid and not self.frame.surface.given:
                voxel = 1 / self.scene.surface.cells_per_spacing
                surface = within_walls(surface, tank, voxel)
            is_rich = self.has_finishes or self.turbidity or self.frame.whitewater
            shapes |= EXTRAS * bool(is_rich or self.shares is not None)
            return Traceable(World(world.geometry, surface, world.materials), shapes | kind)

        return self.cached(("world", kind), build)

    @property
    def with_finishes(self) -> Traceable:
        """`without_liquid` with its true materials. It shares the kernels that march a volume."""
        world, shapes = self.without_liquid
        return Traceable(world, MARCHED | EXTRAS if self.has_finishes else shapes)

    @functools.cached_property
    def turbidity(self) -> Turbidity | None:
        """How the liquid spreads light, or None if it is clear or has no surface."""
        material = self.material if self.shares is None else stand_in(self.scene, self.spacing)
        if material and material.scatters and material.has_surface:
            return turbidity_of(material, self.spacing)
        return None

    @functools.cached_property
    def specular_bounds(self) -> Array | None:
        """(2, 3) around all that bends light: liquid, glass, metal and whitewater."""
        pairs = zip(self.solids, self.solid_bounds, strict=False)
        boxes = [box for one, box in pairs if one.solid.material in ("glass", "metal")]
        boxes += [] if self.liquid_bounds is None else [self.liquid_bounds]
        if white := self.frame.whitewater:
            boxes.append(self.local(bulk_bounds(white.positions)))
        if not boxes:
            return None
        bounds = enclosing(boxes)
        bounds[:, 1] = bounds[:, 1].clip(self.geometry.floor_height - 1)  # a spill may fall through
        return bounds

    @functools.cached_property
    def liquid_bounds(self) -> Array | None:
        """(2, 3) around the liquid's bulk, or None if there is no liquid."""
        points = self.frame.spanning_points()
        return self.local(bulk_bounds(points)) + np.array([[-1.5], [1.5]]) if len(points) else None

    def local(self, world: Array) -> Array:
        """Convert (..., 3) points from metres in the world."""
        return (world - self.origin) / self.spacing

    @property
    def particle_sizes(self) -> Tensor | None:
        sizes = sizes_of(self.frame.particles)
        return None if sizes is None else floats(sizes)

    def local_points(self, world: Tensor) -> Tensor:
        """As `local`, to float32 for kernels."""
        origin = constant(tuple(self.origin), world.device, torch.float64)
        return floats((world.detach() - origin) / self.spacing)

    def values_at(self, points: Tensor, particles: Particles, values: Tensor) -> Tensor:
        """Return the (N, 3) `values` of some `particles` at (M, 3) local points on them."""
        x = self.local_points(particles.positions)
        found, far = interpolate(x, floats(values), floats(points))
        if len(missed := far.nonzero()[:, 0]):  # as on particles that are wider than the spacing
            nearest = Channels(Particles(x, values), 1.0).at(points[missed], (), "").velocity
            assert nearest is not None
            found[missed] = nearest.to(found.device)
        return found

    def tensor(self, values: object) -> Tensor:
        """Return the host's `values` as float32 on the frame's device."""
        return upload(values, self.device)


def per_frame(
    function: Callable[Concatenate[PreparedFrame, Arguments], T],
) -> Callable[Concatenate[PreparedFrame, Arguments], T]:
    """Compute `function(prepared, ...)` once for each prepared frame and each set of arguments.

    The result is kept by that frame and dropped with it. The further arguments must be hashable.
    """

    @functools.wraps(function)
    def once(
        prepared: PreparedFrame, /, *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> T:
        key = function, arguments, tuple(named.items())
        return prepared.cached(key, lambda: function(prepared, *arguments, **named))

    return once
