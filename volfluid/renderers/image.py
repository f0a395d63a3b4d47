"""A rendered image, and its files."""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from volfluid.core.display import radiance_shown_as, tone_map
from volfluid.core.errors import InputError
from volfluid.core.host import own_torch_modes
from volfluid.formats.images import (
    LINEAR_SUFFIXES,
    read_exr,
    read_linear,
    read_picture,
    to_bytes,
    write_exr,
    write_picture,
)

_COLOR, _NORMAL = ("R", "G", "B"), ("normal.X", "normal.Y", "normal.Z")
# Compositors take a bare Z for the scene's depth along the camera's axis, so `Image.depth` has a
# channel of its own. Files that lack that channel are from releases that stored it as Z.
_SCENE_DEPTH = "Z"
_LIQUID_DISTANCE = "distance"
# Each of `Image.layers` as the channels of an EXR file.
_LAYERS = {
    "foreground": tuple(f"foreground.{part}" for part in "RGBA"),
    "whitewater": tuple(f"whitewater.{part}" for part in "RGBA"),
    "shadow": tuple(f"shadow.{part}" for part in "RGB"),
    "depth": ("depth.Z",),
    "forward": ("forward.u", "forward.v"),
    "backward": ("backward.u", "backward.v"),
    "id": ("IndexOB.X",),
}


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
        straight = self.color / alpha.clamp_min(1e-4)
        return torch.cat([tone_map(straight, self.exposure, is_filmic=self.is_filmic), alpha], 2)

    def srgb(self) -> NDArray[np.uint8]:
        """Return the picture as it is shown: (H, W, 3) uint8, tone-mapped and laid over black."""
        shown = self._shown()
        return to_bytes(shown if self.alpha is None else shown[..., :3] * shown[..., 3:])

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
            _write_linear(self, path)
        else:
            raise InputError(f"{path}: an image is saved as .png or .exr; change the suffix")

    @classmethod
    @own_torch_modes()
    def load(cls, path: str | Path) -> "Image":
        """Read what `save` wrote. An 8-bit picture gives the colours that are shown as it is."""
        if not (path := Path(path)).is_file():
            raise InputError(f"{path}: no such image file; check the path")
        if path.suffix.lower() == ".exr" and (image := load_image(path)):
            return image
        if path.suffix.lower() in LINEAR_SUFFIXES:
            return plain_image(torch.from_numpy(read_linear(path)))
        shown = torch.from_numpy(read_picture(path, alpha=True)) / 255
        color, alpha = radiance_shown_as(shown[..., :3], 0.0), shown[..., 3]
        if alpha.min() == 1:
            return plain_image(color)
        return replace(plain_image(color * alpha[..., None]), alpha=alpha)

    def __repr__(self) -> str:
        return f"Image({self.color.shape[1]}x{self.color.shape[0]}, device={self.color.device})"


class ColorBar(NamedTuple):
    """The scale of a picture that shows values as colours."""

    title: str
    low: float
    high: float
    start: float = 0.0  # where on the ramp `low` lies


def _scene_depth(image: Image) -> Tensor | None:
    """Return the whole scene's depth along the camera's axis, if it is known."""
    if "depth" in image.layers:
        return image.layers["depth"]
    if image.find_scene_depth is None:
        return None
    depth = image.find_scene_depth()
    return depth if depth.shape == image.mask.shape else None  # a program may have cropped it


@own_torch_modes()
@torch.no_grad()
def _write_linear(image: Image, path: Path) -> None:
    """Over a plate the exposure is applied, so that the layers match the plate's own file."""
    stops = 0.0 if image.is_filmic else image.exposure
    alpha = torch.ones_like(image.mask) if image.alpha is None else image.alpha
    planes = dict(zip(_COLOR, image.color.unbind(2), strict=True), A=alpha)
    if image.has_geometry:
        planes |= zip(_NORMAL, image.normal.unbind(2), strict=True)
        planes |= {_LIQUID_DISTANCE: image.depth, "mask": image.mask}
    if (depth := _scene_depth(image)) is not None:
        planes[_SCENE_DEPTH] = depth
    for name, layer in image.layers.items():
        planes |= zip(_LAYERS[name], layer.view(*alpha.shape, -1).unbind(2), strict=True)
    if "forward" in image.layers:  # as Blender's Vector Blur takes them
        speed = torch.cat([image.layers["backward"], -image.layers["forward"]], 2)
        planes |= zip((f"Vector.{part}" for part in "XYZW"), speed.unbind(2), strict=True)
    for name in {*_COLOR, *_LAYERS["foreground"][:3], *_LAYERS["whitewater"][:3]} & planes.keys():
        planes[name] = planes[name] * 2**stops
    header: dict[str, float] = {"exposure": image.exposure - stops}
    header["pixelAspectRatio"] = image.pixel_aspect
    header |= {} if image.noise is None else {"noise": image.noise}
    header |= {} if image.is_filmic else {"filmic": 0}
    write_exr(path, {name: plane.detach().cpu().numpy() for name, plane in planes.items()}, header)


def plain_image(color: Tensor) -> Image:
    """Return an image of linear `color` alone."""
    zero = torch.zeros_like(color)
    return Image(color, zero[..., 0].clone(), zero, zero[..., 0] + torch.inf, has_geometry=False)


def load_image(path: Path) -> Image | None:
    """Return the image that `Image.save` wrote as EXR, or None if another program wrote it."""
    arrays, header = read_exr(path)
    planes = {name: torch.from_numpy(plane) for name, plane in arrays.items()}
    if _LIQUID_DISTANCE not in planes and {*_NORMAL, _SCENE_DEPTH, "mask"} <= planes.keys():
        planes[_LIQUID_DISTANCE] = planes.pop(_SCENE_DEPTH)
    has_geometry = {*_NORMAL, _LIQUID_DISTANCE, "mask"} <= planes.keys()
    if not (set(_COLOR) <= planes.keys() and (has_geometry or "exposure" in header)):
        return None
    image = plain_image(torch.stack([planes[name] for name in _COLOR], 2))
    if has_geometry:
        normal = torch.stack([planes[name] for name in _NORMAL], 2)
        image = Image(image.color, planes["mask"], normal, planes[_LIQUID_DISTANCE])
    if _SCENE_DEPTH in planes:
        image = replace(
            image, find_scene_depth=functools.partial(torch.clone, planes[_SCENE_DEPTH])
        )
    image = replace(image, pixel_aspect=header["pixelAspectRatio"])
    alpha = planes["A"] if "A" in planes and planes["A"].min() < 1 else None
    exposure, noise = header.get("exposure", 0.0), header.get("noise")
    layers = {
        name: torch.stack([planes[one] for one in channels], 2).squeeze(2)
        for name, channels in _LAYERS.items()
        if set(channels) <= planes.keys()
    }
    image = replace(image, is_filmic=bool(header.get("filmic", 1)), layers=layers)
    return replace(image, exposure=exposure, noise=noise, alpha=alpha)
