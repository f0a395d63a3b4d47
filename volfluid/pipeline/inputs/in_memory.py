"""Frames that a program holds: a (T, N, 3) array, or a list of `Particles` or of positions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles, Values, as_tensor
from volfluid.pipeline.cache.store import write_arrays
from volfluid.scene.schema import Scene

Named: TypeAlias = str | Path | Scene  # what a command takes as SOURCE
Held: TypeAlias = Values | Sequence[Particles | Values]


def held_frames(source: Any) -> list[Particles]:
    """Return a source's frames. Those of a tensor keep its device and its gradient."""
    frames: Sequence[Any] | Tensor = source
    if not isinstance(source, Sequence):
        frames = as_tensor(source)
        if frames.ndim != 3 or frames.shape[2] != 3:
            raise InputError(f"expected frames of the shape (T, N, 3), got {tuple(frames.shape)}")
    if len(frames) == 0:
        raise InputError("the source has no frames; give at least one")
    particles = []
    for number, frame in enumerate(frames):
        try:
            given = getattr(frame, "particles", frame)
            particles.append(given if isinstance(given, Particles) else Particles(given))
        except InputError as error:
            raise InputError(f"frame {number}: {error}") from None
    return particles


def write_frames(source: Any, folder: Path) -> Path:
    """Write a source's frames as particle files, so that a command can read them."""
    source = list(source) if isinstance(source, Sequence) else source
    for number, one in enumerate(held_frames(source)):
        named: dict[str, Any] = {"positions": one.positions, "velocities": one.velocities}
        named |= {"ids": one.ids, "spacing": one._spacing}
        named["time"] = getattr(source[number], "time", None)
        known = {name: values for name, values in named.items() if values is not None}
        write_arrays(folder / f"frame_{number:06d}.npz", one.attributes | known)
    return folder
