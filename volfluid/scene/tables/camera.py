"""`[camera]`, and its keyframes."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from volfluid.scene.tables.fields import (
    NotNegative,
    Number,
    Positive,
    SceneTable,
    Shutter,
    Vector,
    increasing_times,
)

FieldOfView = Annotated[Number, Field(gt=0, lt=180)]


class CameraKeyframeTable(SceneTable):
    """`[[camera.keyframes]]`: the view at one time."""

    time: Number = 0.0
    """In seconds."""
    position: Vector | None = None
    """The camera's own `position` by default."""
    look_at: Vector | None = None
    """The camera's own `look_at` by default."""
    fov: FieldOfView | None = None
    """The camera's own `fov` by default."""


class CameraTable(SceneTable):
    """`[camera]`: a thin lens, its shutter and its motion."""

    position: Vector | None = None
    """By default, a place that frames the whole run."""
    look_at: Vector | None = None
    """By default, the middle of the run."""
    fov: FieldOfView = 35.0
    """The vertical field of view, in degrees."""
    roll: Number = 0.0
    """Degrees about the line of sight, anticlockwise as the camera sees it."""
    shift: tuple[Number, Number] = (0.0, 0.0)
    """The lens shift: how far the picture's middle lies right of and above the line of sight, in
    heights of the picture."""
    pixel_aspect: Annotated[Number, Field(ge=0.5, le=2)] = 1.0
    """A pixel's width over its height."""
    shutter: Shutter = 0.0
    """The share of a frame's time for which the shutter is open, up to 2, centred on the frame.
    Film has 0.5."""
    aperture: NotNegative = 0.0
    """The lens's radius in metres. At 0 all is in focus."""
    focus: Positive | None = None
    """The distance along the line of sight that is sharp. By default it is that of `look_at`."""
    orbit: Number = 0.0
    """Degrees per second about the vertical through `look_at`, anticlockwise from above."""
    keyframes: Annotated[tuple[CameraKeyframeTable, ...], AfterValidator(increasing_times)] = ()
    """Views to move through, smoothly and without overshoot."""

    @model_validator(mode="after")
    def _looks_somewhere(self) -> Self:
        views: list[CameraTable | CameraKeyframeTable] = [self, *self.keyframes]
        for view in views:
            position = view.position or self.position
            if position is not None and position == (view.look_at or self.look_at):
                raise ValueError("expected position and look_at to differ")
        return self
