"""Image files: 8-bit pictures, and linear radiance as .exr or .hdr."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.limits import require_memory
from volfluid.formats.files import replacing
from volfluid.formats.primaries import REC_709, in_rec_709, interop_chromaticities
from volfluid.formats.radiance import read_hdr

LINEAR_SUFFIXES = (".exr", ".hdr")
_WINDOWS, _LARGEST_HALF = ("dataWindow", "displayWindow"), 65504.0


def to_bytes(picture: Tensor) -> NDArray[np.uint8]:
    """Round values from 0 to 1 to eight bits."""
    return (picture * 255).add_(0.5).byte().cpu().numpy()


def write_picture(path: Path, pixels: NDArray[np.uint8 | np.uint16]) -> None:
    """Write a PNG of grey, RGB or RGBA. FFmpeg takes a third of Pillow's time for the same size."""
    import av

    layout = {(3,): "rgb24", (4,): "rgba", (): "gray" if pixels.itemsize == 1 else "gray16be"}
    rows: Any = np.ascontiguousarray(pixels)
    frame = av.VideoFrame.from_ndarray(rows, layout[pixels.shape[2:]])
    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
    codec.options, codec.thread_count = {"compression_level": "1", "pred": "sub"}, 1
    codec.sample_aspect_ratio = Fraction(1)
    with replacing(path) as partial:
        partial.write_bytes(b"".join(map(bytes, codec.encode(frame) + codec.encode())))


def read_picture(path: Path, *, alpha: bool = False) -> NDArray[np.uint8]:
    """Return an 8-bit picture as (H, W, 3) laid over black, or as (H, W, 4) with its `alpha`."""
    try:
        with Image.open(path) as file:
            ImageOps.exif_transpose(file, in_place=True)
            is_deep = file.mode.startswith("I")  # 16-bit grey, which a conversion would clip
            image = Image.fromarray((np.array(file) >> 8).astype(np.uint8)) if is_deep else file
            if image.has_transparency_data and not alpha:
                black = Image.new("RGBA", image.size, "black")
                image = Image.alpha_composite(black, image.convert("RGBA"))
            return np.array(image.convert("RGBA" if alpha else "RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path}: is cut short, or not a picture ({error}); use PNG, JPEG or EXR"
        ) from None


def write_exr(path: Path, channels: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> None:
    """Write float32 `channels`, each (H, W), and further `header` attributes."""
    import OpenEXR

    planes = {name: np.ascontiguousarray(plane, np.float32) for name, plane in channels.items()}
    with replacing(path) as partial:
        try:
            with partial.open("wb") as file:
                OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, **header}, planes).write(file)
        except RuntimeError as error:
            raise OSError(str(error)) from error


def read_exr(path: Path) -> tuple[dict[str, NDArray[np.float32]], dict[str, Any]]:
    """Return an EXR file's channels, each (H, W), and its header."""
    import OpenEXR

    try:
        with path.open("rb") as data, OpenEXR.File(data, separate_channels=True) as file:
            planes = {name: c.pixels.astype(np.float32) for name, c in file.channels().items()}
            return planes, dict(file.header())
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path}: is cut short, or not EXR ({error}); export it again") from None


def _color_channels(path: Path, names: list[str]) -> list[str]:
    """Return R, G and B, or thrice Y: those with no layer's name, or else of the main layer."""
    known = {name.upper(): name for name in names}
    for letters in ("RGB", "YYY"):
        layers = [name[:-1] for name in known if name.rpartition(".")[2] == letters[1]]
        layers = [one for one in layers if all(one + letter in known for letter in letters)]
        layers = [one for one in layers if letters == "RGB" or one + "X" not in known]
        main: list[str] = [one for one in layers if not one] or [
            one for one in layers if one.endswith(("COMBINED.", "BEAUTY.", "RGBA."))
        ]
        if len(main or layers) == 1:
            return [known[(main or layers)[0] + letter] for letter in letters]
    raise InputError(f"{path}: has the channels {', '.join(names)}; export one R, G and B")


def _displayed(color: NDArray[np.float32], header: dict[str, Any]) -> NDArray[np.float32]:
    """Return an EXR's display window, which is black where its data window does not reach."""
    (first, _), (low, high) = (np.array(header[name])[:, ::-1] for name in _WINDOWS)
    shape = high - low + 1
    if (first == low).all() and tuple(shape) == color.shape[:2]:
        return color
    require_memory(12.0 * math.prod(shape.tolist()), "its display window", "crop it")
    color, (y, x) = color[max(low[0] - first[0], 0) :, max(low[1] - first[1], 0) :], first - low
    whole = np.zeros((*shape, 3), np.float32)
    part = whole[max(y, 0) :, max(x, 0) :][: color.shape[0], : color.shape[1]]
    part[:] = color[: part.shape[0], : part.shape[1]]
    return whole


def _chromaticities(path: Path, header: dict[str, Any]) -> Sequence[float]:
    """Return the primaries that an EXR states, by their numbers or else by a name."""
    if "chromaticities" in header:
        return tuple(header["chromaticities"])
    unnamed = "lin_ap0_scene" if header.get("acesImageContainerFlag") == 1 else "unknown"
    name = str(header.get("colorInteropID", unnamed))
    known = interop_chromaticities(name)
    if known is None and name not in ("unknown", "data", ""):
        log.warning(
            f"{path}: its colour space {name!r} is taken as linear sRGB; save it as that or ACEScg"
        )
    return known or REC_709


def read_linear(path: Path) -> NDArray[np.float32]:
    """Return the (H, W, 3) linear RGB of an .exr or .hdr file, in the primaries of sRGB."""
    chromaticities: Sequence[float]
    if path.suffix.lower() == ".hdr":
        color, chromaticities = read_hdr(path)
    else:
        planes, header = read_exr(path)
        names = _color_channels(path, list(planes))
        color = _displayed(np.stack([planes[name] for name in names], 2), header)
        chromaticities = _chromaticities(path, header)
    if (overflowed := np.isposinf(color)).any():  # a sun that was saved as a half float
        color[overflowed] = max(_LARGEST_HALF, color[np.isfinite(color)].max(initial=0))
        log.warning(f"{path}: its brightest pixels are infinite, and are clamped; save it as float")
    if not np.isfinite(color).all():
        raise InputError(
            f"{path}: holds pixels that are not finite; clamp them and export it again"
        )
    try:
        return in_rec_709(color, chromaticities)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
