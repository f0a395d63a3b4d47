"""The building blocks of the schema: a strict table, and the kinds of value that keys take."""

import enum
import math
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    ValidationInfo,
)

from volfluid.core.units import LENGTHS, length_name, metres

Value = TypeVar("Value")

# The Unicode categories of controls, surrogates, and separators of lines and paragraphs.
_NOT_ON_ONE_LINE = "Cc", "Cs", "Zl", "Zp"


class Stage(enum.Flag):
    """The stages that read a scene key, whose files are made again when the key changes.

    A key declares them as in `Annotated[Positive, Stage.RENDER]`, or else has those of its table.
    """

    NONE = 0  # it only chooses which files are made, or enters a cache key where it is used
    SIMULATION = enum.auto()
    CUBES = enum.auto()  # the simulation, where that is of cubes
    IMPORT = enum.auto()
    WHITEWATER = enum.auto()
    SURFACE = enum.auto()  # the splat, and so meshes and pictures
    MESH = enum.auto()  # the export of meshes
    RENDER = enum.auto()
    SCORES = enum.auto()
    BOUNDARY = SIMULATION | WHITEWATER | SURFACE


class SceneTable(BaseModel):
    """A TOML table that refuses unknown keys and cannot be changed."""

    __slots__ = ("_memo",)  # for `memoized_on_argument`

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def values_with(self, **changes: object) -> dict[str, Any]:
        """Return the value of each key, with some changed or added."""
        return dict(self) | changes

    def filled_in(self, **defaults: object) -> Self:
        """Return a copy with these values for those of their keys that are None."""
        update = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.model_copy(update=update)


def known(value: Value | None) -> Value:
    """Return the value of a key whose automatic default has been filled in."""
    if value is None:
        raise ValueError("the scene's defaults have not been filled in")
    return value


def _three_numbers(value: Any) -> Any:
    if hasattr(value, "tolist"):  # an array or a tensor
        value = value.tolist()
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError("expected three numbers, as in [0.5, 1, 0]")
    return value


def _decoded_srgb(level: int) -> float:
    """Return the linear value of an 8-bit sRGB level."""
    encoded = level / 255
    if encoded < 0.04045:
        return encoded / 12.92
    return float(((encoded + 0.055) / 1.055) ** 2.4)


def _linear_rgb(value: Any) -> Any:
    """Refuse a colour picker's sRGB, as in "#ff8000" or [255, 128, 0], and give its linear RGB."""
    if isinstance(value, str) and re.fullmatch(r"#?[0-9a-fA-F]{6}", value):
        levels = list(bytes.fromhex(value[-6:]))
    else:
        levels = _three_numbers(value)
        are_bytes = all(type(level) is int and 0 <= level < 256 for level in levels)
        if not are_bytes or max(levels) <= 1:
            return levels

    linear = [round(_decoded_srgb(level), 3) for level in levels]
    raise ValueError(f"expected linear RGB from 0 to 1 (that sRGB colour is {linear})")


def _share_of_frame(value: Any) -> Any:
    """Refuse a shutter angle in degrees, and say what it is as a share of the frame's time."""
    if type(value) in (int, float) and 2 < value <= 720:
        raise ValueError(f"expected a share of the frame's time ({value:g}° is {value / 360:.3g})")
    return value


def _not_zero(value: tuple[float, float, float]) -> tuple[float, float, float]:
    if not any(value):
        raise ValueError("expected a direction, which cannot be all zeros")
    return value


def files_of(name: str | Path) -> list[Path]:
    """Return the file of this name, or else those in one folder that it matches as a glob."""
    path = Path(name)
    if path.is_file():
        return [path]
    return sorted(one for one in path.parent.glob(path.name or "*") if one.is_file())


def existing_file(
    value: Any, info: ValidationInfo, *, exists: Callable[[Path], object] = Path.is_file
) -> str:
    """Return the absolute path of a file that is named relative to the scene file."""
    if not isinstance(value, str | Path):
        raise ValueError("expected a path in quotes")
    folder = (info.context or {}).get("folder", Path())
    for written in (str(value), str(value).replace("\\", "/")):
        path = folder / Path(written).expanduser()
        if exists(path):
            return str(path.resolve())
    raise ValueError(f"expected a file that exists (paths start from {folder.resolve()})")


def _existing_files(value: Any, info: ValidationInfo) -> str:
    return existing_file(value, info, exists=files_of)


def _folder(value: Any, info: ValidationInfo) -> str:
    """Return a folder's absolute path. It need not exist, so that a run opens elsewhere too."""
    return existing_file(value, info, exists=lambda _: True)


def _names(value: Any) -> Any:
    """Take one name or a list of them. A whole number is a name too."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(one) if type(one) is int else one for one in values]


def _column_name(value: str) -> str:
    """Take a name in any script. One that starts as a spreadsheet's formula does is refused."""
    has_controls = any(unicodedata.category(one) in _NOT_ON_ONE_LINE for one in value)
    if not re.match(r"\w", value) or has_controls:
        raise ValueError("expected one line of text that starts with a letter or a digit")
    return value


def _length_unit(value: Any) -> str | float:
    """Return a unit under its usual name, or as its length in metres if it has none."""
    length: Any = metres(value) if isinstance(value, str) else value
    is_number = isinstance(length, int | float) and not isinstance(length, bool)
    if not (is_number and 0 < length < math.inf):
        raise ValueError(f"expected one of {', '.join(LENGTHS)}, or the unit's length in metres")
    return length_name(float(length))


def increasing_times(keyframes: Any) -> Any:
    """Check that keyframes come in order."""
    times = [keyframe.time for keyframe in keyframes]
    if times != sorted(set(times)):
        raise ValueError("expected each keyframe's time to be later than the one before")
    return keyframes


Number = Annotated[float, Strict()]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, Strict()]
Flag = Annotated[bool, Strict()]
Vector = Annotated[tuple[Number, Number, Number], BeforeValidator(_three_numbers)]
Direction = Annotated[Vector, AfterValidator(_not_zero)]
Rgb = Annotated[tuple[NotNegative, NotNegative, NotNegative], BeforeValidator(_three_numbers)]
Colour = Annotated[tuple[Fraction, Fraction, Fraction], BeforeValidator(_linear_rgb)]
Shutter = Annotated[Number, Field(ge=0, le=2), BeforeValidator(_share_of_frame)]
File = Annotated[str, BeforeValidator(existing_file)]
Files = Annotated[str, BeforeValidator(_existing_files)]
Folder = Annotated[str, BeforeValidator(_folder)]
LengthUnit = Annotated[str | float, BeforeValidator(_length_unit)]
Name = Annotated[str, Strict(), AfterValidator(_column_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
