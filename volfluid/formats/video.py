"""Videos that play in browsers: H.264 in yuv420p, or GIF."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.files import atomic_write

Picture = NDArray[np.uint8]
LONGEST_SIDE = 16384  # of H.264
_BT709 = 1  # H.264's code for that colour matrix, and for those primaries
_SRGB = 13  # its code for the transfer curve of sRGB
_FASTEST_GIF = 50  # frames a second; browsers slow down a GIF that is faster


def _add_h264_stream(container: Any, width: int, height: int, fps: float) -> Any:
    """Add a stream that states its colour space, so that every player shows the same colours."""
    rate = Fraction(fps).limit_denominator(1001)  # as in NTSC's 30000 / 1001
    options = {"crf": "17", "preset": "veryfast"}
    stream = container.add_stream(
        "libx264", rate, options, width=width, height=height, pix_fmt="yuv420p"
    )
    stream.codec_context.colorspace = _BT709
    stream.codec_context.color_primaries = _BT709
    stream.codec_context.color_trc = _SRGB
    return stream


def _write_mp4(path: Path, pictures: Iterable[Picture], fps: float) -> None:
    """Write H.264. Its chroma has half the resolution, so the size is padded to an even one."""
    import av

    with av.open(str(path), "w", format="mp4", options={"movflags": "faststart"}) as container:
        stream: Any = None
        for picture in pictures:
            height, width, _ = picture.shape
            padded = np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            frame = av.VideoFrame.from_ndarray(padded, format="rgb24")
            if stream is None:
                stream = _add_h264_stream(container, frame.width, frame.height, fps)
            container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        container.mux(stream.encode())


def _write_gif(path: Path, pictures: Iterable[Picture], fps: float) -> None:
    """Write a frame at a time, each with a palette of its own."""
    from PIL import GifImagePlugin, Image

    # A GIF counts time in hundredths of a second.
    ticks = (round(index * 100 / min(fps, _FASTEST_GIF)) for index in itertools.count())
    with path.open("wb") as file:
        for picture, (start, end) in zip(pictures, itertools.pairwise(ticks), strict=False):
            image = Image.fromarray(picture).quantize(method=Image.Quantize.MEDIANCUT)
            if start == 0:
                file.writelines(GifImagePlugin.getheader(image, info={"loop": 0})[0])
            delay = 10 * (end - start)
            file.writelines(GifImagePlugin.getdata(image, duration=delay, include_color_table=True))
        file.write(b";")


def write_video(path: Path, pictures: Iterable[Picture], fps: float) -> None:
    """Write one or more (H, W, 3) pictures. An .mp4 of an odd size gains a row or a column."""
    write = _write_gif if path.suffix == ".gif" else _write_mp4
    with atomic_write(path) as partial:
        write(partial, pictures, fps)
