"""`[environment]`: the sky, the sun and the floor."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo

from volfluid.scene.tables.fields import (
    Colour,
    Direction,
    NotNegative,
    Number,
    Positive,
    Rgb,
    SceneTable,
    Stage,
    Vector,
    existing_file,
)

COMPUTED_SKIES = "gradient", "daylight", "studio"


class FloorTable(SceneTable):
    """`[environment.floor]`: a plane, which may be chequered."""

    height: Annotated[Number | None, Stage.RENDER | Stage.CUBES] = None
    """By default, the tank's bottom or the liquid's underside."""
    colors: Annotated[tuple[Colour, ...], Field(min_length=1, max_length=4)] = (
        (0.56, 0.44, 0.3),
        (0.43, 0.45, 0.46),
        (0.45, 0.49, 0.37),
        (0.56, 0.41, 0.34),
    )
    """One to four tints, linear RGB: one for each quarter of the floor around `center`. The presets
    `studio` and `outdoor` have one of their own."""
    contrast: Annotated[Number, Field(ge=0, le=1)] = 0.45
    """How much darker every other tile is. It is 0 in `studio`, and 0.2 in `outdoor`."""
    tile: Positive | None = None
    """A tile's edge. By default it suits the scene's size."""
    center: Vector | None = None
    """Where the four tints meet; its height is ignored. By default, the middle of the scene."""
    fade: Positive | None = None
    """The distance from `center` beyond which the floor fades into the sky, so that there is no
    horizon. In `studio` and `outdoor` it suits the scene's size, and in `lab` there is none."""


class SunTable(SceneTable):
    """`[environment.sun]`: a directional light."""

    direction: Direction | None = None
    """Toward the sun. By default it stands high, behind the scene and to the left."""
    intensity: NotNegative | None = None
    """Irradiance on a surface that faces it; 0 turns it off. It is 3 under the gradient sky or
    where `direction` is given, and else 0. Under `"daylight"` it is 4, and the air dims and reddens
    a low sun."""


def _sky(value: Any, info: ValidationInfo) -> Any:
    """Take a radiance or the name of a computed sky as it is, and make a file's path absolute."""
    if not isinstance(value, str) or value in COMPUTED_SKIES:
        return value
    if not value.lower().endswith((".hdr", ".exr")):
        raise ValueError(
            'expected "gradient", "daylight", "studio", [r, g, b] or the path of an .hdr or .exr '
            "file"
        )
    return existing_file(value, info)


def _floor(value: Any) -> Any:
    if isinstance(value, str) and value not in ("checker", "none"):
        raise ValueError('expected "checker", "none" or a table')
    if value == "checker":  # also under a preset whose floor is plain
        return {"contrast": FloorTable().contrast}
    return value


class EnvironmentTable(SceneTable):
    """`[environment]`: the sky, the sun and the floor."""

    preset: Literal["lab", "studio", "outdoor"] = "lab"
    """Supplies the sky, the sun and the floor. `studio` is a seamless backdrop under soft boxes,
    `outdoor` is paving under daylight, and `lab` is a chequered floor under the gradient sky."""
    sky: Annotated[Rgb | str, BeforeValidator(_sky)] = "gradient"
    """`"gradient"`, `"daylight"`, `"studio"`, a radiance `[r, g, b]`, or an equirectangular `.hdr`
    or `.exr` file, oriented as Mitsuba's `envmap`. By default it is the preset's."""
    sky_rotation: Number = 0.0
    """Degrees about the vertical, anticlockwise from above. `"daylight"` follows the sun."""
    floor: Annotated[FloorTable | Literal["none"], BeforeValidator(_floor)] = FloorTable()
    """`"checker"`, `"none"` or a table. The floor is only rendered. Add a `[tank]` or a `[[solid]]`
    to catch the liquid."""
    sun: SunTable = SunTable()
    """A distant light."""

    @property
    def sky_file(self) -> Path | None:
        """The path of the sky's picture, if it is read from a file."""
        if isinstance(self.sky, str) and self.sky not in COMPUTED_SKIES:
            return Path(self.sky)
        return None
