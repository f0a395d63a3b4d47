"""Image files: 8-bit pictures, and linear radiance as .exr or .hdr."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.formats.files import replacing

LINEAR_SUFFIXES = (".exr", ".hdr")


def to_bytes(picture: Tensor) -> NDArray[np.uint8]:
    """Round values from 0 to 1 to eight bits."""
    return (picture * 255).add_(0.5).byte().cpu().numpy()


def write_picture(path: Path, pixels: NDArray[np.uint8]) -> None:
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, compress_level=1)


def read_picture(path: Path) -> NDArray[np.uint8]:
    """Return an 8-bit picture as (H, W, 3). Transparency is laid over black."""
    try:
        with Image.open(path) as file:
            if file.mode.startswith("I"):  # 16-bit grey, which a conversion would clip
                return np.repeat((np.array(file) >> 8).astype(np.uint8)[..., None], 3, 2)
            if not file.has_transparency_data:
                return np.array(file.convert("RGB"))
            black = Image.new("RGBA", file.size, "black")
            return np.array(Image.alpha_composite(black, file.convert("RGBA")).convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path}: not a readable picture ({error}); use PNG, JPEG or EXR"
        ) from None


def write_exr(path: Path, channels: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> None:
    """Write float32 `channels`, each (H, W), and further `header` attributes."""
    import OpenEXR

    planes = {name: np.ascontiguousarray(plane, np.float32) for name, plane in channels.items()}
    with replacing(path) as partial:
        try:
            OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, **header}, planes).write(
                str(partial)
            )
        except RuntimeError as error:
            raise OSError(str(error)) from error


def read_exr(path: Path) -> tuple[dict[str, NDArray[np.float32]], dict[str, Any]]:
    """Return an EXR file's channels, each (H, W), and its header."""
    import OpenEXR

    try:
        with OpenEXR.File(str(path), separate_channels=True) as file:
            planes = {name: c.pixels.astype(np.float32) for name, c in file.channels().items()}
            return planes, dict(file.header())
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{path}: not a readable EXR file ({error}); export it again") from None


def _read_hdr(path: Path) -> NDArray[np.float32]:
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", format="hdr_pipe") as container:
            return np.asarray(next(container.decode(video=0)).to_ndarray(), np.float32)
    except (av.FFmpegError, OSError, StopIteration):
        raise InputError(f"{path}: not a readable Radiance .hdr file; export it again") from None


def read_linear(path: Path) -> NDArray[np.float32]:
    """Return the (H, W, 3) linear RGB of an .exr or .hdr file."""
    if path.suffix.lower() == ".hdr":
        color = _read_hdr(path)
    else:
        planes, _ = read_exr(path)
        names = "RGB" if set("RGB") <= planes.keys() else "YYY"
        if names[0] not in planes:
            raise InputError(f"{path}: has the channels {', '.join(planes)}; export R, G and B")
        color = np.stack([planes[name] for name in names], 2)
    if not np.isfinite(color).all():
        raise InputError(
            f"{path}: holds pixels that are not finite; clamp them and export it again"
        )
    return color
