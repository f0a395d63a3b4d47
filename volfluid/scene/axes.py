"""Between the axes and the unit of particle files, and the world: metres, with y up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.particles import Particles
from volfluid.core.units import length_of
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.mixing import own_materials, with_own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.tables.camera import CameraKeyframeTable, CameraTable
from volfluid.scene.tables.environment import EnvironmentTable, FloorTable
from volfluid.scene.tables.fields import SceneTable
from volfluid.scene.tables.files import InputTable
from volfluid.scene.tables.movement import KeyframeTable, MotionTable, MovableTable
from volfluid.scene.tables.physics import SolidTable
from volfluid.scene.tables.render import RenderTable
from volfluid.scene.tables.shapes import BoxTable

AnyTable = TypeVar("AnyTable", bound=SceneTable)
AnyBox = TypeVar("AnyBox", bound=BoxTable)
AnyMovable = TypeVar("AnyMovable", bound=MovableTable)
AnyView = TypeVar("AnyView", CameraTable, CameraKeyframeTable)

_IDENTITY = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
_Z_TO_Y = ((1, 0, 0), (0, 0, 1), (0, -1, 0))
_GIMBAL_LOCK = 1e-9  # the cosine of the angle about y, below which x and z are one axis


def _converted(table: AnyTable, **conversions: Callable[[Any], object]) -> AnyTable:
    """Apply a function to each of the named keys of `table` that has a value."""
    update = {}
    for key, convert in conversions.items():
        value = getattr(table, key)
        if value is not None:
            update[key] = convert(value)
    return table.model_copy(update=update)


def _each(convert: Callable[[Any], object]) -> Callable[[Sequence[object]], tuple[object, ...]]:
    """Return a conversion for a list of tables."""
    return lambda tables: tuple(map(convert, tables))


def _euler_angles(matrix: NDArray[np.float64]) -> tuple[float, ...]:
    """Return the degrees about x, then y, then z, that give a (3, 3) rotation."""
    cos_y = math.hypot(matrix[0, 0], matrix[1, 0])
    y = math.atan2(-matrix[2, 0], cos_y)
    if cos_y < _GIMBAL_LOCK:
        x = math.atan2(-matrix[1, 2], matrix[1, 1])
        z = 0.0
    else:
        x = math.atan2(matrix[2, 1], matrix[2, 2])
        z = math.atan2(matrix[1, 0], matrix[0, 0])
    return tuple(map(math.degrees, (x, y, z)))


@dataclass(frozen=True)
class Axes:
    """A change of coordinates: a quarter turn about x or none, and then a scale."""

    rows: tuple[tuple[int, ...], ...]  # of the turn's matrix
    scale: float

    @classmethod
    def of(cls, files: InputTable) -> "Axes":
        """Return the change from the files' coordinates to the world's."""
        return cls(_Z_TO_Y if files.up == "z" else _IDENTITY, length_of(files.unit))

    @property
    def inverse(self) -> "Axes":
        return Axes(tuple(zip(*self.rows, strict=True)), 1 / self.scale)

    @property
    def turns(self) -> bool:
        return self.rows != _IDENTITY

    @property
    def changes(self) -> bool:
        """Whether it turns or scales at all."""
        return self.turns or self.scale != 1

    # Tensors

    def turned(self, vectors: Tensor) -> Tensor:
        """Turn (N, 3) vectors, without scaling them."""
        if not self.turns:
            return vectors
        x, y, z = vectors.unbind(1)
        return torch.stack([x, self.rows[1][2] * z, self.rows[2][1] * y], 1)

    def points(self, points: Tensor) -> Tensor:
        """Convert (N, 3) points. If that changes them, the result is float64."""
        if not self.changes:
            return points
        return self.turned(points.double()) * self.scale

    def particles(self, particles: Particles, spacing: float | None) -> Particles:
        """Convert positions and velocities. The `spacing` is in the new unit."""
        velocities = particles.velocities
        if velocities is not None:
            velocities = self.points(velocities).to(velocities.dtype)
        return Particles(
            self.points(particles.positions),
            velocities,
            spacing=spacing,
            ids=particles.ids,
            attributes=particles.attributes,
        )

    # The values of keys

    def length(self, value: float) -> float:
        """Scale a length. It is rounded to 15 digits, so that the inverse gives it back."""
        return float(f"{value * self.scale:.15g}")

    def direction(self, vector: Any) -> tuple[float, ...]:
        return tuple((np.array(self.rows) @ np.array(vector, float)).tolist())

    def point(self, vector: Any) -> tuple[float, ...]:
        return tuple(map(self.length, self.direction(vector)))

    def _angles(self, degrees: Sequence[float], *, own_axes_turn: bool = True) -> tuple[float, ...]:
        """Convert Euler angles. The axes of the thing that they rotate may turn too, or stay."""
        # The turn swaps y and z. Their order matters only if there is an angle about both, and
        # otherwise the angles are only swapped, which keeps whole turns.
        keeps_order = own_axes_turn and not (degrees[1] and degrees[2])
        if not self.turns or keeps_order:
            return self.direction(degrees)
        from scipy.spatial.transform import Rotation

        turn = np.array(self.rows)
        matrix = turn @ Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
        if own_axes_turn:
            matrix = matrix @ turn.T
        return _euler_angles(matrix)

    # Tables

    def _box(self, box: AnyBox) -> AnyBox:
        low, high = np.sort([self.point(box.min), self.point(box.max)], 0).tolist()
        return box.model_copy(update={"min": tuple(low), "max": tuple(high)})

    def _keyframe(self, keyframe: KeyframeTable) -> KeyframeTable:
        return _converted(keyframe, translation=self.point, rotation=self._angles)

    def _motion(self, motion: MotionTable) -> MotionTable:
        return _converted(motion, shake=self.point, rock=self._angles, pivot=self.point)

    def _script(self, thing: AnyMovable) -> AnyMovable:
        return _converted(thing, keyframes=_each(self._keyframe), motion=self._motion)

    def _solid(self, solid: SolidTable) -> SolidTable:
        """Convert a solid. Its mesh is in the files' axes, unless its own file states others."""
        shares_axes = solid.mesh is not None and not solid.mesh.states_axes
        mesh_scale = self.length if shares_axes else float
        return _converted(
            self._script(solid),
            box=self._box,
            sphere=lambda sphere: _converted(sphere, center=self.point, radius=self.length),
            mesh=lambda mesh: _converted(mesh, position=self.point, scale=mesh_scale),
            rotation=lambda angles: self._angles(angles, own_axes_turn=not shares_axes),
            velocity=self.point,
            spin=self.direction,
        )

    def _view(self, view: AnyView) -> AnyView:
        return _converted(view, position=self.point, look_at=self.point)

    def _camera(self, camera: CameraTable) -> CameraTable:
        return _converted(
            self._view(camera), keyframes=_each(self._view), aperture=self.length, focus=self.length
        )

    def _floor(self, floor: FloorTable | str) -> FloorTable | str:
        if isinstance(floor, str):
            return floor
        return _converted(
            floor, center=self.point, height=self.length, tile=self.length, fade=self.length
        )

    def _environment(self, environment: EnvironmentTable) -> EnvironmentTable:
        return _converted(
            environment,
            floor=self._floor,
            sun=lambda sun: _converted(sun, direction=self.direction),
        )

    def _render(self, render: RenderTable) -> RenderTable:
        """Convert the filter's radius and the slice, whose axis may come to point backward."""
        axis = np.array(self.rows)[:, "xyz".index(render.slice_axis)]
        slice_axis = "xyz"[np.abs(axis).argmax()]
        slice_at = render.slice_at if axis.sum() > 0 else 1 - render.slice_at
        render = render.model_copy(update={"slice_axis": slice_axis, "slice_at": slice_at})
        return _converted(render, filter_radius=self.length)

    def look(self, scene: Scene) -> Scene:
        """Convert the keys that `with_defaults` fills in."""
        return _converted(
            scene,
            fluid=lambda fluid: _converted(fluid, spacing=self.length),
            camera=self._camera,
            environment=self._environment,
        )

    def scene(self, scene: Scene) -> Scene:
        """Convert all that a scene for particle files gives in their axes."""
        return _converted(
            self.look(scene),
            tank=lambda tank: self._box(self._script(tank)),
            probe=_each(lambda probe: _converted(probe, position=self.point)),
            solid=_each(self._solid),
            render=self._render,
            input=lambda files: files.model_copy(update={"up": "y", "unit": "m"}),
        )


@memoized_on_argument
def _in_the_world(scene: Scene) -> Scene:
    return Axes.of(scene.input).scene(scene)


def world_scene(scene: Scene) -> Scene:
    """Return `scene` in metres with y up. `[mesh]` stays in the files' axes, as the exports do."""
    return _in_the_world(scene) if Axes.of(scene.input).changes else scene


def with_look_of(scene: Scene, world: Scene) -> Scene:
    """Give `scene` the defaults that have been filled in for its `world` scene, in its own axes."""
    in_own_axes = Axes.of(scene.input).inverse.look(world)
    names = "fluid", "camera", "material", "environment"
    scene = scene.model_copy(update={name: getattr(in_own_axes, name) for name in names})
    if not own_materials(scene):
        return scene

    render = scene.render.model_copy(update={"color_by": world.render.color_by})
    filled_materials = iter(own_materials(world))
    scene = with_own_materials(scene, lambda _: next(filled_materials))
    return scene.model_copy(update={"render": render})
