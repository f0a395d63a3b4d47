"""The tables that say how the liquid is turned into a surface, and how that is drawn."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from volfluid.scene.fields import (
    Colour,
    Direction,
    Flag,
    Fraction,
    NotNegative,
    Number,
    Positive,
    Rgb,
    Shutter,
    Stage,
    Table,
    Vector,
    Whole,
    existing_file,
    files_of,
    increasing_times,
)
from volfluid.scene.settings import SkyPicture

COMPUTED_SKIES = "gradient", "daylight", "studio"
PLATE_SUFFIXES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".exr", ".hdr"
_BACKGROUNDS = "environment", "transparent"
FieldOfView = Annotated[Number, Field(gt=0, lt=180)]
_Stops = Annotated[Number, Field(ge=-30, le=30)]


class Surface(Table):
    """`[surface]`: how particles become a volume."""

    cells_per_spacing: Annotated[Number, Field(ge=1, le=8)] = 2.0
    """The volume's resolution: a voxel's edge is the particle spacing divided by this."""
    level: Annotated[Number, Field(ge=0.2, le=0.8)] = 0.5
    """The fill fraction at the surface. 0.5 conserves the liquid's volume; less is fatter."""
    smoothing: Annotated[Number, Field(ge=0, le=2.5)] = 1.5
    """The blur of thick liquid, as a standard deviation in spacings. 0 turns it off, and with it
    the correction of the volume."""
    droplets: Fraction = 1.0
    """How much lone particles vary in size, by their ids and about the same mean volume. For files
    that have no ids and do not keep their order, it is 0 by default."""


class CameraKeyframe(Table):
    """`[[camera.keyframes]]`: the view at one time."""

    time: Number = 0.0
    """In seconds."""
    position: Vector | None = None
    """The camera's own `position` by default."""
    look_at: Vector | None = None
    """The camera's own `look_at` by default."""
    fov: FieldOfView | None = None
    """The camera's own `fov` by default."""


class Camera(Table):
    """`[camera]`: a thin lens, its shutter and its motion."""

    position: Vector | None = None
    """By default, a place that frames the whole run."""
    look_at: Vector | None = None
    """By default, the middle of the run."""
    fov: FieldOfView = 35.0
    """Vertical, in degrees."""
    roll: Number = 0.0
    """Degrees about the line of sight, anticlockwise as the camera sees it."""
    shift: tuple[Number, Number] = (0.0, 0.0)
    """The lens shift: how far the picture's middle lies right of and above the line of sight, in
    heights of the picture."""
    pixel_aspect: Annotated[Number, Field(ge=0.5, le=2)] = 1.0
    """A pixel's width over its height."""
    shutter: Shutter = 0.0
    """The share of a frame's time that it is open, up to 2, centred on the frame. Film has 0.5."""
    aperture: NotNegative = 0.0
    """The lens's radius in metres. At 0 all is in focus."""
    focus: Positive | None = None
    """The distance along the line of sight that is sharp. By default it is that of `look_at`."""
    orbit: Number = 0.0
    """Degrees per second about the vertical through `look_at`, anticlockwise from above."""
    keyframes: Annotated[tuple[CameraKeyframe, ...], AfterValidator(increasing_times)] = ()
    """Views to move through, smoothly and without overshoot."""

    @model_validator(mode="after")
    def _looks_somewhere(self) -> Self:
        views: list[Camera | CameraKeyframe] = [self, *self.keyframes]
        for view in views:
            position = view.position or self.position
            if position is not None and position == (view.look_at or self.look_at):
                raise ValueError("expected position and look_at to differ")
        return self


class Floor(Table):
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


class Sun(Table):
    """`[environment.sun]`: a directional light."""

    direction: Direction | None = None
    """Toward the sun. By default it stands high, behind the scene and to the left."""
    intensity: NotNegative | None = None
    """Irradiance on a surface that faces it; 0 turns it off. It is 3 under the gradient sky or
    where `direction` is given, and else 0. Under `"daylight"` it is 4, and the air dims and reddens
    a low sun."""


def _sky(value: Any, info: ValidationInfo) -> Any:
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
    return {"contrast": Floor().contrast} if value == "checker" else value


class Environment(Table):
    """`[environment]`: the sky, the sun and the floor."""

    preset: Literal["lab", "studio", "outdoor"] = "lab"
    """Supplies the sky, the sun and the floor. `studio` is a seamless backdrop under soft boxes,
    `outdoor` is paving under daylight, and `lab` is a chequered floor under the gradient sky."""
    sky: Annotated[Rgb | str, BeforeValidator(_sky)] = "gradient"
    """`"gradient"`, `"daylight"`, `"studio"`, a radiance `[r, g, b]`, or an equirectangular `.hdr`
    or `.exr` file, oriented as Mitsuba's `envmap`. By default it is the preset's."""
    sky_rotation: Number = 0.0
    """Degrees about the vertical, anticlockwise from above. `"daylight"` follows the sun."""
    floor: Annotated[Floor | Literal["none"], BeforeValidator(_floor)] = Floor()
    """`"checker"`, `"none"` or a table. The floor is only rendered. Add a `[tank]` or a `[[solid]]`
    to catch the liquid."""
    sun: Sun = Sun()
    """A distant light."""
    _picture: SkyPicture | None = None

    @property
    def picture(self) -> SkyPicture | None:
        return self._picture

    def under(self, picture: SkyPicture) -> "Environment":
        other = self.model_copy()
        other._picture = picture
        return other

    @property
    def sky_file(self) -> Path | None:
        is_file = isinstance(self.sky, str) and self.sky not in COMPUTED_SKIES
        return Path(str(self.sky)) if is_file else None


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("expected a low value and then a higher one")
    return ends


def _exposure(value: Any) -> Any:
    if isinstance(value, str) and value != "auto":
        raise ValueError('expected a number of stops, or "auto"')
    return value


def _background(value: Any, info: ValidationInfo) -> Any:
    if value in _BACKGROUNDS:
        return value
    if not str(value).lower().endswith(PLATE_SUFFIXES):
        raise ValueError(
            'expected "environment", "transparent", or a picture or a glob that ends in '
            + ", ".join(PLATE_SUFFIXES)
        )
    return existing_file(value, info, exists=files_of)


class Render(Table):
    """`[render]`: the methods' settings."""

    bounces: Annotated[Whole, Field(ge=1, le=64)] = 10
    """Liquid surfaces that a ray of `raymarch` or `mesh-trace` may meet in turn. With glass or
    metal in the scene, it may meet twice as many surfaces in all. From 6 on, a ray that is totally
    reflected at its last one may go on a little."""
    step: Annotated[Number, Field(ge=0.05, le=2)] = 0.75
    """The march step, in voxels."""
    antialias: Literal[1, 4, 8, 16] = 4
    """Rays for a pixel at an edge. 1 turns anti-aliasing off."""
    samples: Annotated[Whole, Field(ge=2, le=1_000_000)] = 256
    """`pathtrace` stops at this many samples per pixel."""
    noise: NotNegative = 0.04
    """`pathtrace` stops earlier, once its noise floor (FLIP over the liquid) is this low."""
    seed: Annotated[Whole, Field(ge=0, le=10_000)] = 0
    """Chooses the random numbers of `pathtrace`."""
    exposure: Annotated[_Stops | Literal["auto"], BeforeValidator(_exposure)] = 0.0
    """In stops, applied before the tone map. `"auto"` meters the sky and the sun, which gives one
    value for the whole run."""
    sun_step: Annotated[Number, Field(ge=0.25, le=8)] = 1.0
    """The step of the march toward the sun in a medium that scatters, in particle spacings."""
    filter: Literal[
        "narrow-range", "bilateral", "bilateral-separable", "gaussian", "curvature-flow"
    ] = "narrow-range"
    """How `screen` smooths its depth."""
    filter_radius: Positive | None = None
    """That filter's reach, as a length in the scene. By default it is two spacings."""
    anisotropic: Flag = True
    """Whether `screen` flattens its splats along the surface."""
    color_by: str = "speed"
    """What `surface` and `particles` colour by: `"speed"`, `"density"`, an attribute, or
    `"material"`, which is the default where liquids mix."""
    color_unit: Annotated[str, Field(max_length=12)] | None = None
    """For the colour bar. Speed, density and pressure have their SI units by default."""
    color_range: Annotated[tuple[Number, Number], AfterValidator(_rising)] | None = None
    """The values at the ends of the colour bar. By default they span the whole run's values.
    Speed, density and a simulation's pressure get a range that suits the scene."""
    view: Literal["color", "normals", "depth", "thickness", "bounces", "steps", "slice"] = "color"
    """The picture itself, or a view for debugging a method."""
    slice_axis: Literal["x", "y", "z"] = "z"
    """The axis across which the `slice` view cuts the volume."""
    slice_at: Fraction = 0.5
    """Where it cuts, from 0 to 1 through the tank or else the liquid."""
    background: Annotated[str, BeforeValidator(_background)] = "environment"
    """With `"transparent"`, frames show only the liquid and its layers, and carry alpha. A picture,
    or a glob with one for each frame, is a plate to put the liquid in."""
    plate_frames: tuple[Whole, ...] = ()
    """For a glob, the frame that each file goes with. By default it is the number in its name, or
    else the files are taken in turn."""

    @property
    def plate(self) -> Path | None:
        return None if self.background in _BACKGROUNDS else Path(self.background)


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.settings

    SkyPicture = volfluid.scene.settings.SkyPicture
else:

    def __getattr__(name):
        import importlib

        moved = {"SkyPicture": ("volfluid.scene.settings", "SkyPicture")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
