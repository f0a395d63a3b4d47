"""Frames and checkpoints as the run folder keeps them: plain .npz files, in the world."""

import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.layers import FrameLayers, SmokeLayer, SolidsLayer
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import to_host
from volfluid.core.runtime.devices import CPU
from volfluid.formats.files import DigestingStream, atomic_write
from volfluid.frame import Frame
from volfluid.pipeline.layout.paths import particles_file, whitewater_file
from volfluid.scene.schema import Scene
from volfluid.solvers.simulator import Savable, Saved

# An .npz file has no groups, so the name of an array starts with that of its group.
_ATTRIBUTE = "attribute:"
_PROBE = "probe:"
_CUBES = "cubes:"
# In memory these have 64 bits. A file holds them in 32 wherever that changes no value.
_NARROWED = "positions", "ids", f"{_CUBES}positions", f"{_CUBES}ids"


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    """Return float64 or int64 values in 32 bits if all of them fit exactly, or else as they are."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32 if values.dtype.kind == "f" else np.int32, copy=False)
    return narrow if np.array_equal(narrow, values) else values


def write_arrays(path: Path, arrays: Savable, narrowed: Collection[str] = ()) -> str:
    """Write arrays, numbers and tensors, and return the file's SHA-256.

    Tensors on a GPU come over in one read-back. The `narrowed` ones take 32 bits if they fit.
    """
    tensors = {name: one.detach() for name, one in arrays.items() if isinstance(one, Tensor)}
    on_gpu = {name: tensor for name, tensor in tensors.items() if tensor.is_cuda}
    on_host: Savable = arrays | tensors
    if on_gpu:
        on_host.update(zip(on_gpu, to_host(*on_gpu.values()), strict=True))
    for name in on_host.keys() & narrowed:
        on_host[name] = _narrowest(np.asarray(on_host[name]))

    with atomic_write(path) as partial, partial.open("wb") as file, DigestingStream(file) as stream:
        np.savez(stream, **on_host)
        return stream.digest()


def write_checkpoint(path: Path, checkpoint: Savable) -> str:
    """Store a simulation's state, and return the file's SHA-256."""
    return write_arrays(path, checkpoint, narrowed=["ids"])


def read_arrays(path: Path, group: str = "") -> Saved:
    """Return the arrays of a file, or only those of one `group`."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return {name: file[name] for name in file if name.startswith(group)}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is cut short or damaged ({error}); run again") from None


def _members(arrays: Saved, group: str) -> Saved:
    """Return the arrays of a group, under their names within it."""
    return {name.removeprefix(group): one for name, one in arrays.items() if name.startswith(group)}


def _particle_arrays(particles: Particles, group: str = "") -> Savable:
    arrays = {"positions": particles.positions}
    if particles.velocities is not None:
        arrays["velocities"] = particles.velocities
    arrays["ids"] = particles.ids
    for name, values in particles.attributes.items():
        arrays[_ATTRIBUTE + name] = values
    return {group + name: values for name, values in arrays.items()}


def _particles_in(arrays: Saved, device: torch.device, group: str = "") -> Particles:
    """Return the particles of one `group` of a file's arrays. They share those arrays' memory."""
    members = _members(arrays, group)
    attributes = {
        name: torch.from_numpy(one) for name, one in _members(members, _ATTRIBUTE).items()
    }
    particles = Particles(
        torch.from_numpy(members["positions"]).double(),
        torch.from_numpy(members["velocities"]) if "velocities" in members else None,
        spacing=float(arrays["spacing"]),
        ids=torch.from_numpy(members["ids"]),
        attributes=attributes,
    )
    return particles.to(device)


def _smoke_arrays(smoke: SmokeLayer) -> Savable:
    arrays: Savable = {"smoke": smoke.density, "origin": smoke.origin, "cell_size": smoke.cell_size}
    if smoke.texture is not None:
        arrays["texture"] = smoke.texture
    return arrays


def _smoke_in(arrays: Saved, device: torch.device) -> SmokeLayer:
    density = torch.from_numpy(arrays["smoke"]).to(device)
    texture = torch.from_numpy(arrays["texture"]).to(device) if "texture" in arrays else None
    return SmokeLayer(density, arrays["origin"], float(arrays["cell_size"]), texture)


def write_layers(path: Path, layers: FrameLayers, time: float, spacing: float) -> str:
    """Store a frame, but for its whitewater, and return the file's SHA-256.

    A frame with no liquid gets an empty set of particles.
    """
    arrays = _particle_arrays(Particles([], []) if layers.liquid is None else layers.liquid)
    if layers.smoke is not None:
        arrays |= _smoke_arrays(layers.smoke)
    if layers.cubes is not None:
        arrays |= _particle_arrays(layers.cubes, _CUBES)
    if len(layers.solids.poses):
        arrays["poses"] = layers.solids.poses
    if layers.solids.twists is not None:
        arrays["twists"] = layers.solids.twists
    for name, column in layers.probes.items():
        arrays[_PROBE + name] = column
    return write_arrays(path, arrays | {"spacing": spacing, "time": time}, _NARROWED)


def write_whitewater(path: Path, whitewater: Particles, time: float, spacing: float) -> str:
    """Store a frame's whitewater, and return the file's SHA-256."""
    arrays = _particle_arrays(whitewater) | {"spacing": spacing, "time": time}
    return write_arrays(path, arrays, _NARROWED)


def _layers_in(arrays: Saved, device: torch.device, whitewater: Particles | None) -> FrameLayers:
    """Return what `write_layers` has stored, and the `whitewater` from its own file."""
    has_smoke = "smoke" in arrays
    has_cubes = f"{_CUBES}ids" in arrays
    return FrameLayers(
        liquid=None if has_smoke else _particles_in(arrays, device),
        smoke=_smoke_in(arrays, device) if has_smoke else None,
        cubes=_particles_in(arrays, device, _CUBES) if has_cubes else None,
        whitewater=whitewater,
        solids=SolidsLayer(arrays.get("poses", np.zeros((0, 4, 4))), arrays.get("twists")),
        probes=_members(arrays, _PROBE),
    )


def read_particles(folder: Path, number: int) -> Particles:
    """Return the liquid of a stored frame, on the CPU."""
    return _particles_in(read_arrays(folder / particles_file(number)), CPU)


def read_probe_columns(folder: Path, number: int) -> Saved:
    """Return a stored frame's probe readings, without reading the rest of it."""
    return _members(read_arrays(folder / particles_file(number), _PROBE), _PROBE)


class StoredFrames:
    """Reads the frames in a run folder. It can be pickled, and so sent to a worker.

    Attributes:
        world: the frames' scene, in metres with y up.
    """

    def __init__(self, folder: Path, world: Scene, backend: str) -> None:
        self._folder = folder
        self.world = world
        self._backend = backend

    def read(self, number: int, device: torch.device) -> Frame:
        """Return a frame, with its whitewater if the scene has any."""
        whitewater = None
        if self.world.whitewater.enabled:
            whitewater = self.read_whitewater(number, device)
        return self._frame(number, device, whitewater)

    def read_whitewater(self, number: int, device: torch.device) -> Particles:
        return _particles_in(read_arrays(self._folder / whitewater_file(number)), device)

    def read_without_whitewater(self, number: int, device: torch.device) -> Frame:
        return self._frame(number, device, None)

    def _frame(self, number: int, device: torch.device, whitewater: Particles | None) -> Frame:
        arrays = read_arrays(self._folder / particles_file(number))
        layers = _layers_in(arrays, device, whitewater)
        time = float(arrays["time"])
        return Frame.from_layers(
            layers, self.world, number=number, time=time, backend=self._backend
        )
