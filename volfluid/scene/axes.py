"""Between the axes and the unit of particle files, and the world: metres, with y up."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from volfluid.core.particles import Particles
from volfluid.core.units import length_of
from volfluid.scene.look import Floor, Render
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.mixing import own_materials, with_own_materials
from volfluid.scene.movement import Moving
from volfluid.scene.physics import Solid
from volfluid.scene.schema import Scene
from volfluid.scene.transfer import Input

_Z_TO_Y = ((1, 0, 0), (0, 0, 1), (0, -1, 0))


def _changed(table: Any, **changes: Any) -> Any:
    """Apply a function to each of the named keys of `table` that has a value."""
    values = {key: getattr(table, key) for key in changes}
    update = {key: changes[key](value) for key, value in values.items() if value is not None}
    return table.model_copy(update=update)


@dataclass(frozen=True)
class Axes:
    """A quarter turn or none, and a scale."""

    rows: tuple[tuple[int, ...], ...]
    scale: float

    @classmethod
    def of(cls, files: Input) -> "Axes":
        """Return the way from the files to the world."""
        upright = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
        return cls(_Z_TO_Y if files.up == "z" else upright, length_of(files.unit))

    @property
    def inverse(self) -> "Axes":
        return Axes(tuple(zip(*self.rows, strict=True)), 1 / self.scale)

    @property
    def changes(self) -> bool:
        return self.rows[1][1] != 1 or self.scale != 1

    def turned(self, vectors: Tensor) -> Tensor:
        if self.rows[1][1] == 1:
            return vectors
        x, y, z = vectors.unbind(1)
        return torch.stack([x, self.rows[1][2] * z, self.rows[2][1] * y], 1)

    def points(self, points: Tensor) -> Tensor:
        return self.turned(points.double()) * self.scale if self.changes else points

    def particles(self, particles: Particles, spacing: float | None) -> Particles:
        """Convert positions and velocities. The `spacing` is in the new unit."""
        velocities = particles.velocities
        return Particles(
            self.points(particles.positions),
            None if velocities is None else self.points(velocities).to(velocities.dtype),
            spacing=spacing,
            ids=particles.ids,
            attributes=particles.attributes,
        )

    def length(self, value: float) -> float:
        return float(f"{value * self.scale:.15g}")

    def direction(self, vector: Any) -> tuple[float, ...]:
        return tuple((np.array(self.rows) @ np.array(vector, float)).tolist())

    def point(self, vector: Any) -> tuple[float, ...]:
        return tuple(map(self.length, self.direction(vector)))

    def _box(self, box: Any) -> Any:
        low, high = np.sort([self.point(box.min), self.point(box.max)], 0).tolist()
        return box.model_copy(update={"min": tuple(low), "max": tuple(high)})

    def _angles(self, degrees: Any, *, own_axes_turn: bool = True) -> tuple[float, ...]:
        if self.rows[1][1] == 1 or (own_axes_turn and not (degrees[1] and degrees[2])):
            return self.direction(degrees)  # which keeps whole turns
        from scipy.spatial.transform import Rotation

        turn = np.array(self.rows)
        m = turn @ Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
        m = m @ turn.T if own_axes_turn else m
        tilt = math.hypot(m[0, 0], m[1, 0])
        locked = math.atan2(-m[1, 2], m[1, 1]), 0.0
        x, z = (
            locked if tilt < 1e-9 else (math.atan2(m[2, 1], m[2, 2]), math.atan2(m[1, 0], m[0, 0]))
        )
        return tuple(map(math.degrees, (x, math.atan2(-m[2, 0], tilt), z)))

    def _moving(self, thing: Moving) -> Any:
        return _changed(
            thing,
            keyframes=lambda keys: tuple(
                _changed(key, translation=self.point, rotation=self._angles) for key in keys
            ),
            motion=lambda own: _changed(own, shake=self.point, rock=self._angles, pivot=self.point),
        )

    def _solid(self, solid: Solid) -> Any:
        """A mesh is in the files' axes, unless its own file states others."""
        shares_axes = solid.mesh is not None and not solid.mesh.states_axes
        scale = self.length if shares_axes else float
        return _changed(
            self._moving(solid),
            box=self._box,
            sphere=lambda ball: _changed(ball, center=self.point, radius=self.length),
            mesh=lambda mesh: _changed(mesh, position=self.point, scale=scale),
            rotation=lambda angles: self._angles(angles, own_axes_turn=not shares_axes),
        )

    def _view(self, view: Any) -> Any:
        return _changed(view, position=self.point, look_at=self.point)

    def _floor(self, floor: Floor | str) -> Any:
        if not isinstance(floor, Floor):
            return floor
        lengths = dict.fromkeys(("height", "tile", "fade"), self.length)
        return _changed(floor, center=self.point, **lengths)

    def _slice(self, render: Render) -> Render:
        way = np.array(self.rows)[:, "xyz".index(render.slice_axis)]
        at = render.slice_at if way.sum() > 0 else 1 - render.slice_at
        return render.model_copy(update={"slice_axis": "xyz"[np.abs(way).argmax()], "slice_at": at})

    def look(self, scene: Scene) -> Scene:
        """Convert the keys that `resolve_look` fills in."""
        converted: Scene = _changed(
            scene,
            fluid=lambda fluid: _changed(fluid, spacing=self.length),
            camera=lambda camera: _changed(
                self._view(camera),
                keyframes=lambda keys: tuple(map(self._view, keys)),
                aperture=self.length,
                focus=self.length,
            ),
            environment=lambda around: _changed(
                around, floor=self._floor, sun=lambda sun: _changed(sun, direction=self.direction)
            ),
        )
        return converted

    def scene(self, scene: Scene) -> Scene:
        converted: Scene = _changed(
            self.look(scene),
            tank=lambda tank: self._box(self._moving(tank)),
            probe=lambda probes: tuple(_changed(one, position=self.point) for one in probes),
            solid=lambda solids: tuple(map(self._solid, solids)),
            render=lambda render: _changed(self._slice(render), filter_radius=self.length),
            input=lambda files: files.model_copy(update={"up": "y", "unit": "m"}),
        )
        return converted


@memoized_on_argument
def world_scene(scene: Scene) -> Scene:
    """Return `scene` in metres with y up. `[mesh]` stays in the files' axes, as the exports do."""
    axes = Axes.of(scene.input)
    return axes.scene(scene) if axes.changes else scene


def with_look_of(scene: Scene, world: Scene) -> Scene:
    """Give `scene` the resolved look of `world`, in its own axes."""
    back = Axes.of(scene.input).inverse.look(world)
    names = "fluid", "camera", "material", "environment"
    scene = scene.model_copy(update={name: getattr(back, name) for name in names})
    if not own_materials(scene):
        return scene
    resolved = iter(own_materials(world))
    render = scene.render.model_copy(update={"color_by": world.render.color_by})
    return with_own_materials(scene.model_copy(update={"render": render}), lambda _: next(resolved))
