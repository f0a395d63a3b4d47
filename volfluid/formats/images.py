"""Image files: 8-bit pictures, and linear radiance as .exr or .hdr."""

import math
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.limits import require_memory
from volfluid.formats.files import atomic_write
from volfluid.formats.primaries import REC_709, in_rec_709, interop_chromaticities
from volfluid.formats.radiance import read_hdr

LINEAR_SUFFIXES = (".exr", ".hdr")
_LARGEST_HALF = 65504.0  # the largest finite half float


def to_bytes(picture: Tensor) -> NDArray[np.uint8]:
    """Round values from 0 to 1 to eight bits."""
    return (picture * 255).add_(0.5).byte().cpu().numpy()


def write_picture(path: Path, pixels: NDArray[np.uint8 | np.uint16]) -> None:
    """Write a PNG of grey, RGB or RGBA. FFmpeg takes a third of Pillow's time for the same size."""
    import av

    if pixels.ndim == 2:
        pixel_format = "gray" if pixels.itemsize == 1 else "gray16be"
    else:
        pixel_format = {3: "rgb24", 4: "rgba"}[pixels.shape[2]]
    rows: Any = np.ascontiguousarray(pixels)
    frame = av.VideoFrame.from_ndarray(rows, pixel_format)

    codec = av.CodecContext.create("png", "w")
    codec.width = frame.width
    codec.height = frame.height
    codec.pix_fmt = frame.format.name
    codec.sample_aspect_ratio = Fraction(1)
    codec.options = {"compression_level": "1", "pred": "sub"}
    codec.thread_count = 1
    packets = codec.encode(frame) + codec.encode()
    with atomic_write(path) as partial:
        partial.write_bytes(b"".join(map(bytes, packets)))


def read_picture(path: Path, *, alpha: bool = False) -> NDArray[np.uint8]:
    """Return an 8-bit picture as (H, W, 3) laid over black, or as (H, W, 4) with its `alpha`."""
    try:
        with Image.open(path) as file:
            ImageOps.exif_transpose(file, in_place=True)
            image: Image.Image = file
            if file.mode.startswith("I"):  # 16-bit grey, which a conversion would clip
                image = Image.fromarray((np.array(file) >> 8).astype(np.uint8))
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
    with atomic_write(path) as partial:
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


def _layers_with(letters: str, names: Collection[str]) -> list[str]:
    """Return the layers that have all these channels, each as a prefix such as "BEAUTY."."""
    layers = [name[:-1] for name in names if name.rpartition(".")[2] == letters[0]]
    return [layer for layer in layers if all(layer + letter in names for letter in letters)]


def _color_channels(path: Path, names: list[str]) -> list[str]:
    """Return the three channels that hold an EXR's colour. For a grey picture each is its Y.

    Among several layers, that with no name wins, and then one with a main layer's usual name.
    """
    spelled = {name.upper(): name for name in names}
    colour_layers = _layers_with("RGB", spelled)
    grey_layers = [layer for layer in _layers_with("Y", spelled) if layer + "X" not in spelled]
    for letters, layers in (("RGB", colour_layers), ("YYY", grey_layers)):
        unnamed = [layer for layer in layers if not layer]
        main = [layer for layer in layers if layer.endswith(("COMBINED.", "BEAUTY.", "RGBA."))]
        candidates = unnamed or main or layers
        if len(candidates) == 1:
            return [spelled[candidates[0] + letter] for letter in letters]
    raise InputError(f"{path}: has the channels {', '.join(names)}; export one R, G and B")


def _displayed(color: NDArray[np.float32], header: dict[str, Any]) -> NDArray[np.float32]:
    """Return an EXR's display window, which is black where its data window does not reach."""
    data_start, _ = np.array(header["dataWindow"])[:, ::-1]  # as (row, column)
    display_start, display_last = np.array(header["displayWindow"])[:, ::-1]
    shape = display_last - display_start + 1
    if (data_start == display_start).all() and tuple(shape) == color.shape[:2]:
        return color

    require_memory(12.0 * math.prod(shape.tolist()), "its display window", "crop it")
    displayed = np.zeros((*shape, 3), np.float32)
    top, left = data_start - display_start
    source = color[max(-top, 0) :, max(-left, 0) :]
    target = displayed[max(top, 0) :, max(left, 0) :]
    rows, columns = np.minimum(source.shape[:2], target.shape[:2])
    target[:rows, :columns] = source[:rows, :columns]
    return displayed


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

    overflowed = np.isposinf(color)
    if overflowed.any():  # a sun that was saved as a half float
        color[overflowed] = max(_LARGEST_HALF, color[np.isfinite(color)].max(initial=0))
        log.warning(f"{path}: its brightest pixels are infinite, and are clamped; save it as float")
    if not np.isfinite(color).all():
        raise InputError(
            f"{path}: holds pixels that are not finite; clamp them and export it again"
        )
    try:
        return in_rec_709(color, chromaticities)
    except InputError as error:
        raise InputError(f"{path}: " + error.message) from None
