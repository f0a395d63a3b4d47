"""The keys that move a tank, a solid or an emitter."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from volfluid.scene.tables.fields import (
    File,
    Number,
    Positive,
    SceneTable,
    Vector,
    increasing_times,
)


class KeyframeTable(SceneTable):
    """A pose at one time."""

    time: Number = 0.0
    """In seconds."""
    translation: Vector = (0.0, 0.0, 0.0)
    """The offset from where the shape is given."""
    rotation: Vector = (0.0, 0.0, 0.0)
    """Degrees, applied after the shape's own `rotation`; 720 is two turns."""


class MotionTable(SceneTable):
    """A sine, or a table of poses."""

    shake: Vector = (0.0, 0.0, 0.0)
    """The sine's amplitude along x, y and z."""
    rock: Vector = (0.0, 0.0, 0.0)
    """The sine's amplitude in degrees about x, y and z."""
    period: Positive | None = None
    """The sine's period, in seconds."""
    phase: Number = 0.0
    """In degrees. The sine is shifted to start at 0, so 90 starts it gently, from rest."""
    table: File | None = None
    """A CSV file in place of the sine, with `time` and any of `x`, `y`, `z`, `rx`, `ry`, `rz`."""
    pivot: Vector | None = None
    """The point that it turns about. By default the centre, or a `position`."""

    @model_validator(mode="after")
    def _is_sine_or_table(self) -> Self:
        is_sine = any(self.shake) or any(self.rock)
        if self.table and (is_sine or self.period or self.phase):
            raise ValueError("expected a sine or a table, not both; remove one")
        if not self.table and not self.period:
            raise ValueError("expected a period in seconds for shake and rock, or a table")
        return self


class MovableTable(SceneTable):
    """Something that the scene can move."""

    keyframes: Annotated[tuple[KeyframeTable, ...], AfterValidator(increasing_times)] = ()
    """Poses to move through, smoothly and without overshoot. Two give a steady speed."""
    motion: MotionTable | None = None
    """A sine or a table, in place of `keyframes`."""

    @model_validator(mode="after")
    def _has_one_script(self) -> Self:
        if self.keyframes and self.motion:
            raise ValueError("expected keyframes or motion, not both; remove one")
        return self


def is_scripted(thing: MovableTable | None) -> bool:
    """Tell whether a table has keyframes or a motion."""
    return thing is not None and bool(thing.keyframes or thing.motion)
