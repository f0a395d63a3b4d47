"""Frames and checkpoints as the run folder keeps them: plain .npz files, in the world."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.layers import FrameLayers, SmokeLayer, SolidsLayer
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import to_host
from volfluid.core.runtime.devices import CPU
from volfluid.formats.files import atomic_write
from volfluid.frame import Frame
from volfluid.pipeline.layout.paths import particles_file, whitewater_file
from volfluid.scene.schema import Scene
from volfluid.solvers.simulator import Savable, Saved

# An .npz file has no groups, so the name of an array starts with that of its group.
_ATTRIBUTE = "attribute:"
_PROBE = "probe:"
_CUBES = "cubes:"


def write_arrays(path: Path, arrays: Savable) -> None:
    """Write arrays, numbers and tensors. Those on a GPU come over in one read-back."""
    tensors = {name: one.detach() for name, one in arrays.items() if isinstance(one, Tensor)}
    on_gpu = {name: tensor for name, tensor in tensors.items() if tensor.is_cuda}
    on_host: Savable = arrays | tensors
    if on_gpu:
        on_host.update(zip(on_gpu, to_host(*on_gpu.values()), strict=True))

    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez(file, **on_host)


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
    arrays = {"positions": particles.positions.double()}
    if particles.velocities is not None:
        arrays["velocities"] = particles.velocities
    arrays["ids"] = particles.ids
    for name, values in particles.attributes.items():
        arrays[_ATTRIBUTE + name] = values
    return {group + name: values for name, values in arrays.items()}


def _particles_in(arrays: Saved, device: torch.device, group: str = "") -> Particles:
    """Return the particles of one `group` of a file's arrays."""
    members = _members(arrays, group)
    particles = Particles(
        torch.from_numpy(members["positions"]),
        members.get("velocities"),
        spacing=float(arrays["spacing"]),
        ids=members["ids"],
        attributes=_members(members, _ATTRIBUTE),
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


def write_layers(path: Path, layers: FrameLayers, time: float, spacing: float) -> None:
    """Store a frame, but for its whitewater. One with no liquid gets an empty set of particles."""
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
    write_arrays(path, arrays | {"spacing": spacing, "time": time})


def write_whitewater(path: Path, whitewater: Particles, time: float, spacing: float) -> None:
    write_arrays(path, _particle_arrays(whitewater) | {"spacing": spacing, "time": time})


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
            whitewater = _particles_in(read_arrays(self._folder / whitewater_file(number)), device)
        return self._frame(number, device, whitewater)

    def read_without_whitewater(self, number: int, device: torch.device) -> Frame:
        return self._frame(number, device, None)

    def _frame(self, number: int, device: torch.device, whitewater: Particles | None) -> Frame:
        arrays = read_arrays(self._folder / particles_file(number))
        layers = _layers_in(arrays, device, whitewater)
        time = float(arrays["time"])
        return Frame.from_layers(
            layers, self.world, number=number, time=time, backend=self._backend
        )
