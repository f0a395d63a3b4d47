"""Rendered images: a `RawImage` from a method, and an `Image` after post-processing."""

import io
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

    @own_torch_modes()
    @torch.no_grad()
    def _shown(self) -> Tensor:
        """Return sRGB, with straight alpha as a fourth channel where there is any."""
        if self.alpha is None:
            return tone_map(self.color, self.exposure)
        alpha = self.alpha[..., None]
        return torch.cat([tone_map(self.color / alpha.clamp_min(1e-4), self.exposure), alpha], 2)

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
        """Write a .png as it is shown, or a linear .exr with alpha, depth, normals and mask."""
        path = Path(path)
        if path.suffix.lower() == ".png":
            write_picture(path, to_bytes(self._shown()))
        elif path.suffix.lower() == ".exr":
            alpha = torch.ones_like(self.mask) if self.alpha is None else self.alpha
            planes = [*self.color.unbind(2), alpha, *self.normal.unbind(2), self.depth, self.mask]
            names = *_COLOR, "A", *(*_NORMAL, "Z", "mask") * self.has_geometry
            named = zip(names, planes, strict=False)
            header = {"exposure": self.exposure} | (
                {} if self.noise is None else {"noise": self.noise}
            )
            write_exr(path, {name: plane.detach().cpu().numpy() for name, plane in named}, header)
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


@dataclass(frozen=True, eq=False, repr=False)
class RawImage(Image):
    """What a method draws, with what `post` needs in order to finish it."""

    counts: dict[str, Tensor] = field(default_factory=dict)  # per pixel, for the debug views
    color_bar: ColorBar | None = None
    is_exposed: bool = False  # whether it has its motion blur and its depth of field
    supersampled: list[tuple[Tensor, int]] = field(default_factory=list)  # pixels, and further rays


def plain_image(color: Tensor) -> Image:
    """Return an image of linear `color` alone."""
    zero = torch.zeros_like(color)
    return Image(color, zero[..., 0].clone(), zero, zero[..., 0] + torch.inf, has_geometry=False)


def load_image(path: Path) -> Image | None:
    """Return the image that `Image.save` wrote as EXR, or None if another program wrote it."""
    arrays, header = read_exr(path)
    planes = {name: torch.from_numpy(plane) for name, plane in arrays.items()}
    has_geometry = {*_NORMAL, "Z", "mask"} <= planes.keys()
    if not (set(_COLOR) <= planes.keys() and (has_geometry or "exposure" in header)):
        return None
    image = plain_image(torch.stack([planes[name] for name in _COLOR], 2))
    if has_geometry:
        normal = torch.stack([planes[name] for name in _NORMAL], 2)
        image = Image(image.color, planes["mask"], normal, planes["Z"])
    alpha = planes["A"] if "A" in planes and planes["A"].min() < 1 else None
    exposure, noise = header.get("exposure", 0.0), header.get("noise")
    return replace(image, exposure=exposure, noise=noise, alpha=alpha)
