"""Frames and checkpoints as the run folder keeps them: plain .npz files, in the world."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.transfer import to_host
from volfluid.formats.files import replacing
from volfluid.frame import Frame
from volfluid.scene.schema import Scene
from volfluid.solvers.stepper import Instant, Plume, Saved
from volfluid.volume.volume import Volume

CHECKPOINT = "checkpoint/state.npz"
_ATTRIBUTE, _PROBE = "attribute:", "probe:"


def frame_name(folder: str, number: int, suffix: str) -> str:
    return f"{folder}/frame_{number:04d}.{suffix}"


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Write arrays, numbers and tensors. Those on a GPU come over in one read-back."""
    arrays = {k: v.detach() if isinstance(v, Tensor) else v for k, v in arrays.items()}
    if far := {k: v for k, v in arrays.items() if isinstance(v, Tensor) and v.is_cuda}:
        arrays |= zip(far, to_host(*far.values()), strict=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: Path, prefix: str = "") -> Saved:
    """Return those arrays whose names start with `prefix`."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return {name: file[name] for name in file if name.startswith(prefix)}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is cut short or damaged ({error}); run again") from None


def packed(particles: Particles, prefix: str = "") -> dict[str, Tensor]:
    named = {"positions": particles.positions.double(), "velocities": particles.velocities}
    named |= {"ids": particles.ids} | {_ATTRIBUTE + k: v for k, v in particles.attributes.items()}
    return {prefix + k: rows for k, rows in named.items() if rows is not None}


def unpacked(arrays: Saved, device: torch.device, prefix: str = "") -> Particles:
    start = prefix + _ATTRIBUTE
    return Particles(
        torch.from_numpy(arrays[prefix + "positions"]),
        arrays.get(prefix + "velocities"),
        spacing=float(arrays["spacing"]),
        ids=arrays[prefix + "ids"],
        attributes={k.removeprefix(start): v for k, v in arrays.items() if k.startswith(start)},
    ).to(device)


def write_instant(path: Path, instant: Instant, time: float, spacing: float) -> None:
    fluid = instant.fluid
    arrays: dict[str, Any] = packed(fluid if isinstance(fluid, Particles) else Particles([], []))
    arrays |= fluid.arrays() if isinstance(fluid, Plume) else {}
    for name, points in instant.points.items():
        arrays |= packed(points, f"{name}:")
    arrays |= {"poses": instant.poses} if len(instant.poses) else {}
    arrays |= {} if instant.twists is None else {"twists": instant.twists}
    arrays |= {_PROBE + name: column for name, column in instant.probes.items()}
    write_arrays(path, arrays | {"spacing": spacing, "time": time})


def _probes_in(arrays: Saved) -> Saved:
    return {k.removeprefix(_PROBE): v for k, v in arrays.items() if k.startswith(_PROBE)}


def _read_instant(arrays: Saved, device: torch.device) -> Instant:
    layers = [
        key.split(":")[0] for key in arrays if re.fullmatch(r"(?!attribute:|probe:)\w+:ids", key)
    ]
    points = {name: unpacked(arrays, device, f"{name}:") for name in layers}
    fluid = Plume.stored_in(arrays, device) or unpacked(arrays, device)
    poses = arrays.get("poses", np.zeros((0, 4, 4)))
    return Instant(fluid, poses, points, arrays.get("twists"), _probes_in(arrays))


def frame_of(instant: Instant, scene: Scene, number: int, time: float, backend: str) -> Frame:
    """Return a frame of a world `scene`. An instant with no poses takes those of the keyframes."""
    poses = instant.poses if len(instant.poses) else None
    fluid, texture = instant.fluid, None
    if isinstance(fluid, Plume):
        origin, texture = fluid.origin.tolist(), fluid.texture
        liquid: Particles | Volume = Volume.from_dense(
            fluid.density, fluid.cell_size, origin, scene.surface.level
        )
    else:
        liquid = fluid
    frame = Frame(liquid, scene, number=number, time=time, poses=poses, backend=backend)
    frame.texture, frame.twists, frame.probes = texture, instant.twists, instant.probes
    for name, points in instant.points.items():
        setattr(frame, name, points)
    return frame


def read_frame(
    folder: Path, number: int, scene: Scene, device: torch.device, backend: str
) -> Frame:
    """Return a stored frame without its whitewater."""
    arrays = read_arrays(folder / frame_name("particles", number, "npz"))
    return frame_of(_read_instant(arrays, device), scene, number, float(arrays["time"]), backend)


def read_readings(folder: Path, number: int) -> Saved:
    """Return a stored frame's `probes`, without reading the rest of it."""
    return _probes_in(read_arrays(folder / frame_name("particles", number, "npz"), _PROBE))


def read_whole_frame(
    folder: Path, number: int, scene: Scene, device: torch.device, backend: str
) -> Frame:
    """As `read_frame`, with its whitewater if the scene has any."""
    frame = read_frame(folder, number, scene, device, backend)
    if scene.whitewater.enabled:
        arrays = read_arrays(folder / frame_name("whitewater", number, "npz"))
        frame.whitewater = unpacked(arrays, device)
    return frame
