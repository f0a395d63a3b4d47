"""`[surface]` and `[render]`: how particles become a volume, and how the methods draw it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from volfluid.scene.tables.fields import (
    Flag,
    Fraction,
    NotNegative,
    Number,
    Positive,
    SceneTable,
    Whole,
    existing_file,
    files_of,
)

PLATE_SUFFIXES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".exr", ".hdr"
_BACKGROUNDS = "environment", "transparent"
_Stops = Annotated[Number, Field(ge=-30, le=30)]


class SurfaceTable(SceneTable):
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


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("expected a low value and then a higher one")
    return ends


def _exposure(value: Any) -> Any:
    if isinstance(value, str) and value != "auto":
        raise ValueError('expected a number of stops, or "auto"')
    return value


def _background(value: Any, info: ValidationInfo) -> Any:
    """Take one of the two words as it is, and make a plate's path absolute."""
    if value in _BACKGROUNDS:
        return value
    if not str(value).lower().endswith(PLATE_SUFFIXES):
        raise ValueError(
            'expected "environment", "transparent", or a picture or a glob that ends in '
            + ", ".join(PLATE_SUFFIXES)
        )
    return existing_file(value, info, exists=files_of)


class RenderTable(SceneTable):
    """`[render]`: the methods' settings."""

    bounces: Annotated[Whole, Field(ge=1, le=64)] = 10
    """Liquid surfaces that a ray of `raymarch` or `mesh-trace` may meet in turn. With glass,
    metal or plastic in the scene, it may meet twice as many surfaces in all. From 6 on, a ray that
    is totally reflected at its last one may go on a little."""
    step: Annotated[Number, Field(ge=0.05, le=2)] = 0.75
    """The march step, in voxels. On drops a step ends at the next face of a cell."""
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
    """The unit on the colour bar. Speed, density and pressure have their SI units by default."""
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
        """The background's path, if it is a picture or a glob."""
        return None if self.background in _BACKGROUNDS else Path(self.background)
