"""Read a plate's file, and fit it to the picture."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from volfluid.core.color.tone_mapping import radiance_shown_as
from volfluid.core.errors import InputError, log
from volfluid.core.options import option
from volfluid.formats.files import file_identity
from volfluid.formats.images import LINEAR_SUFFIXES, read_linear, read_picture
from volfluid.renderers.caches import Memo
from volfluid.renderers.cameras.view import Size
from volfluid.scene.settings import Triple

# The floor takes the plate's mean colour within this range, about that from coal to snow.
_LEAST_REFLECTANCE = 0.02
_MOST_REFLECTANCE = 0.8
_KEPT_PLATES = 2  # footage has a file for each frame, so older ones are seldom wanted again


def read_plate(path: Path) -> Tensor:
    """Return (H, W, 3) linear RGB. A picture of 8 bits is taken as sRGB."""
    if path.suffix.lower() in LINEAR_SUFFIXES:
        return torch.from_numpy(read_linear(path).clip(0))
    srgb = torch.from_numpy(read_picture(path)) / 255
    return radiance_shown_as(srgb, 0.0, is_filmic=False)


class PlateCache:
    """Keeps the last plates that were read, each until its file changes."""

    def __init__(self) -> None:
        self._pictures: Memo[Tensor] = Memo(_KEPT_PLATES)
        self._fitted: Memo[Tensor] = Memo(_KEPT_PLATES)
        self._means: Memo[Triple] = Memo(_KEPT_PLATES)
        self._notices: set[str] = set()

    def picture(self, path: Path) -> Tensor:
        """Return a plate at its own size, as (H, W, 3) linear RGB on the CPU."""
        return self._pictures.get((path, file_identity(path)), lambda: read_plate(path))

    def fitted(self, path: Path, size: Size) -> Tensor:
        """Return a plate at the picture's `size`. One of another shape is cropped to its middle."""
        if min(size) < 2:
            problem = f"{path}: a plate needs a picture of 2x2 pixels or more"
            raise InputError(problem + "; raise " + option("size"))
        return self._fitted.get((path, file_identity(path), size), lambda: self._fit(path, size))

    def mean_reflectance(self, path: Path) -> Triple:
        """Return the RGB reflectance of the floor under a plate, as it lights other things."""

        def measure() -> Triple:
            mean = self.picture(path).numpy().mean((0, 1), dtype=float)
            red, green, blue = mean.clip(_LEAST_REFLECTANCE, _MOST_REFLECTANCE).tolist()
            return red, green, blue

        return self._means.get((path, file_identity(path)), measure)

    def _fit(self, path: Path, size: Size) -> Tensor:
        """Crop a plate to the shape of `size`, and resample it."""
        picture = self.picture(path)
        height, width = picture.shape[:2]
        scale = min(width / size[0], height / size[1])  # the plate's pixels for one of ours
        kept_width = max(round(size[0] * scale), 1)
        kept_height = max(round(size[1] * scale), 1)
        if max(width - kept_width, height - kept_height) > max(scale, 1):
            self._notice_cropped(path.parent, width, height)

        left = (width - kept_width) // 2
        top = (height - kept_height) // 2
        cropped = picture[top : top + kept_height, left : left + kept_width]
        planes = cropped.permute(2, 0, 1)[None]
        resampled = interpolate(planes, size[::-1], mode="bilinear", antialias=True)
        return resampled[0].permute(1, 2, 0).contiguous()

    def _notice_cropped(self, folder: Path, width: int, height: int) -> None:
        """Warn once for all the frames of one piece of footage."""
        notice = (
            f"{folder}: the plate is {width}x{height}, another shape than the picture, so it is "
            "cropped; for all of it, add "
        ) + option("size", (width, height))
        if notice not in self._notices:
            self._notices.add(notice)
            log.warning(notice)
