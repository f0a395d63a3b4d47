"""The checks of a picture's size."""

import contextlib
import operator
from collections.abc import Iterable
from typing import SupportsIndex

import torch

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_PIXELS, require_memory
from volfluid.core.options import option
from volfluid.renderers.cameras.view import Size

SMALLER_PICTURE = "lower " + option("size")  # the cure when memory runs out
_BYTES_PER_PIXEL = 300  # a rough allowance for the picture, its layers and a method's buffers


def checked_size(size: Iterable[SupportsIndex]) -> Size:
    """Return a (width, height) as plain integers, if it is one."""
    with contextlib.suppress(TypeError, ValueError):
        width, height = map(operator.index, size)
        if min(width, height) > 0 and width * height <= MOST_PIXELS:
            return width, height
    raise InputError(
        f"size {size}: expected a width and a height from 1, and {MOST_PIXELS:,} pixels at most"
    )


def check_size(size: Size, device: torch.device | None = None) -> None:
    """Refuse a picture that would not fit in memory."""
    width, height = size
    needed = _BYTES_PER_PIXEL * width * height
    require_memory(needed, "a picture of that size", SMALLER_PICTURE, device)
