"""A rendered image, and its files."""

import functools
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from volfluid.core.color.tone_mapping import radiance_shown_as, tone_map
from volfluid.core.errors import InputError
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.formats.images import (
    LINEAR_SUFFIXES,
    read_exr,
    read_linear,
    read_picture,
    to_bytes,
    write_exr,
    write_picture,
)

DISPLAY_GAMMA = 2.2  # the power law that stands in for sRGB's curve, where colours are made up
_LEAST_ALPHA = 1e-4  # that a premultiplied colour is divided by

# The channels of an EXR file.
_COLOR = "R", "G", "B"
_NORMAL = "normal.X", "normal.Y", "normal.Z"
# Compositors take a bare Z for the scene's depth along the camera's axis, so `Image.depth` has a
# channel of its own. Files that lack that channel are from releases that stored it as Z.
_SCENE_DEPTH = "Z"
_LIQUID_DISTANCE = "distance"
# Those of each of `Image.layers`.
_LAYERS = {
    "foreground": tuple(f"foreground.{part}" for part in "RGBA"),
    "whitewater": tuple(f"whitewater.{part}" for part in "RGBA"),
    "shadow": tuple(f"shadow.{part}" for part in "RGB"),
    "depth": ("depth.Z",),
    "forward": ("forward.u", "forward.v"),
    "backward": ("backward.u", "backward.v"),
    "id": ("IndexOB.X",),
}
_BLENDER_VECTOR = "Vector.X", "Vector.Y", "Vector.Z", "Vector.W"
_RADIANCES = {*_COLOR, *_LAYERS["foreground"][:3], *_LAYERS["whitewater"][:3]}

_Planes = dict[str, Tensor]  # each (H, W), by the name of its channel


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """A rendered picture: float32 tensors on the render's device, with row 0 on top."""

    color: Tensor  # (H, W, 3) linear RGB, before exposure
    mask: Tensor  # (H, W) the liquid's coverage, from 0 to 1
    normal: Tensor  # (H, W, 3) of the first liquid hit, unit and outward, in the world; 0 on a miss
    depth: Tensor  # (H, W) metres along the ray to that hit; infinite on a miss
    exposure: float = 0.0  # stops
    noise: float | None = None  # of a method that samples: the FLIP that its noise alone causes
    alpha: Tensor | None = None  # (H, W) on a transparent background; `color` is premultiplied
    has_geometry: bool = True  # or else `mask`, `normal` and `depth` are unknown, and show a miss
    is_filmic: bool = True  # over a plate it is false, and the picture is shown with no tone curve
    layers: dict[str, Tensor] = field(default_factory=dict)  # for compositing, if asked for
    pixel_aspect: float = 1.0  # a pixel's width over its height
    # Returns the layer "depth", which is traced only when an EXR file needs it for its Z.
    find_scene_depth: Callable[[], Tensor] | None = None

    @own_torch_modes()
    @torch.no_grad()
    def _shown(self) -> Tensor:
        """Return sRGB, with straight alpha as a fourth channel where there is any."""
        if self.alpha is None:
            return tone_map(self.color, self.exposure, is_filmic=self.is_filmic)
        alpha = self.alpha[..., None]
        straight = self.color / alpha.clamp_min(_LEAST_ALPHA)
        return torch.cat([tone_map(straight, self.exposure, is_filmic=self.is_filmic), alpha], 2)

    def srgb(self) -> NDArray[np.uint8]:
        """Return the picture as it is shown: (H, W, 3) uint8, tone-mapped and laid over black."""
        shown = self._shown()
        if self.alpha is not None:
            shown = shown[..., :3] * shown[..., 3:]
        return to_bytes(shown)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        """Give NumPy, Matplotlib and others the picture as it is shown."""
        return self.srgb().astype(dtype or np.uint8, copy=False)

    def _repr_png_(self) -> bytes:
        """Show the picture in a notebook."""
        file = io.BytesIO()
        PIL.Image.fromarray(to_bytes(self._shown())).save(file, "png")
        return file.getvalue()

    def save(self, path: str | Path) -> None:
        """Write a .png as it is shown, or a linear .exr with alpha, geometry and any layers."""
        path = Path(path)
        if path.suffix.lower() == ".png":
            write_picture(path, to_bytes(self._shown()))
        elif path.suffix.lower() == ".exr":
            _save_exr(self, path)
        else:
            raise InputError(f"{path}: an image is saved as .png or .exr; change the suffix")

    @classmethod
    @own_torch_modes()
    def load(cls, path: str | Path) -> "Image":
        """Read what `save` wrote. An 8-bit picture gives the colours that are shown as it is."""
        path = Path(path)
        if not path.is_file():
            raise InputError(f"{path}: no such image file; check the path")
        suffix = path.suffix.lower()
        if suffix not in LINEAR_SUFFIXES:
            return _load_srgb(path)
        own = load_image(path) if suffix == ".exr" else None
        return own or plain_image(torch.from_numpy(read_linear(path)))

    def __repr__(self) -> str:
        return f"Image({self.color.shape[1]}x{self.color.shape[0]}, device={self.color.device})"


class ColorBar(NamedTuple):
    """The scale of a picture that shows values as colours."""

    title: str
    low: float
    high: float
    start: float = 0.0  # where on the ramp `low` lies


def rounded_end(value: float) -> float:
    """Round an end of a colour bar to two digits."""
    return float(f"{value:.2g}")


def plain_image(color: Tensor) -> Image:
    """Return an image of linear `color` alone."""
    mask = color.new_zeros(color.shape[:2])
    depth = torch.full_like(mask, torch.inf)
    return Image(color, mask, torch.zeros_like(color), depth, has_geometry=False)


def opacity_of(image: Image) -> Tensor:
    """Return the (H, W) alpha, which is 1 throughout for an image that has none."""
    return torch.ones_like(image.mask) if image.alpha is None else image.alpha


def _load_srgb(path: Path) -> Image:
    """Read an 8-bit picture, as the radiance that the tone map shows as that picture."""
    shown = torch.from_numpy(read_picture(path, alpha=True)) / 255
    color = radiance_shown_as(shown[..., :3], 0.0)
    alpha = shown[..., 3]
    if alpha.min() == 1:
        return plain_image(color)
    return replace(plain_image(color * alpha[..., None]), alpha=alpha)


@own_torch_modes()
@torch.no_grad()
def _save_exr(image: Image, path: Path) -> None:
    """Write an EXR file. Over a plate the exposure is applied, to match the plate's own file."""
    applied_stops = 0.0 if image.is_filmic else image.exposure
    planes = _planes_of(image)
    for name in _RADIANCES & planes.keys():
        planes[name] = planes[name] * 2**applied_stops

    header = {"exposure": image.exposure - applied_stops, "pixelAspectRatio": image.pixel_aspect}
    if image.noise is not None:
        header["noise"] = image.noise
    if not image.is_filmic:
        header["filmic"] = 0
    write_exr(path, {name: plane.detach().cpu().numpy() for name, plane in planes.items()}, header)


def _planes_of(image: Image) -> _Planes:
    """Return all the channels of an image's EXR file."""

    def split(channels: Sequence[str], values: Tensor) -> _Planes:
        parts = values.view(*image.mask.shape, len(channels)).unbind(2)
        return dict(zip(channels, parts, strict=True))

    planes = dict(zip(_COLOR, image.color.unbind(2), strict=True))
    planes["A"] = opacity_of(image)
    if image.has_geometry:
        planes |= zip(_NORMAL, image.normal.unbind(2), strict=True)
        planes[_LIQUID_DISTANCE] = image.depth
        planes["mask"] = image.mask

    scene_depth = _scene_depth(image)
    if scene_depth is not None:
        planes[_SCENE_DEPTH] = scene_depth

    for name, layer in image.layers.items():
        planes |= split(_LAYERS[name], layer)
    if "forward" in image.layers:  # once more, as Blender's Vector Blur takes them
        vectors = torch.cat([image.layers["backward"], -image.layers["forward"]], 2)
        planes |= split(_BLENDER_VECTOR, vectors)
    return planes


def _scene_depth(image: Image) -> Tensor | None:
    """Return the whole scene's depth along the camera's axis, if it is known."""
    if "depth" in image.layers:
        return image.layers["depth"]
    if image.find_scene_depth is None:
        return None
    depth = image.find_scene_depth()
    return depth if depth.shape == image.mask.shape else None  # a program may have cropped it


def load_image(path: Path) -> Image | None:
    """Return the image that `Image.save` wrote as EXR, or None if another program wrote it."""
    arrays, header = read_exr(path)
    planes = {name: torch.from_numpy(plane) for name, plane in arrays.items()}

    def has(*channels: str) -> bool:
        return all(channel in planes for channel in channels)

    def stacked(channels: Sequence[str]) -> Tensor:
        return torch.stack([planes[channel] for channel in channels], 2).squeeze(2)

    if not has(_LIQUID_DISTANCE) and has(*_NORMAL, "mask", _SCENE_DEPTH):  # an earlier release's
        planes[_LIQUID_DISTANCE] = planes.pop(_SCENE_DEPTH)
    has_geometry = has(*_NORMAL, "mask", _LIQUID_DISTANCE)
    if not (has(*_COLOR) and (has_geometry or "exposure" in header)):
        return None

    if has_geometry:
        image = Image(stacked(_COLOR), planes["mask"], stacked(_NORMAL), planes[_LIQUID_DISTANCE])
    else:
        image = plain_image(stacked(_COLOR))
    if has(_SCENE_DEPTH):
        find_depth = functools.partial(torch.clone, planes[_SCENE_DEPTH])
        image = replace(image, find_scene_depth=find_depth)

    is_transparent = has("A") and planes["A"].min() < 1
    return replace(
        image,
        exposure=header.get("exposure", 0.0),
        noise=header.get("noise"),
        alpha=planes["A"] if is_transparent else None,
        is_filmic=bool(header.get("filmic", 1)),
        layers={name: stacked(channels) for name, channels in _LAYERS.items() if has(*channels)},
        pixel_aspect=header["pixelAspectRatio"],
    )
