"""Fit another simulator's solids to its frames."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles
from volfluid.pipeline.cache.store import frame_name, read_arrays, unpacked
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.importing import spread_picks
from volfluid.scene.axes import Axes
from volfluid.scene.physics import Solid
from volfluid.scene.schema import Scene
from volfluid.solids.containers import Sample, with_containers
from volfluid.solids.mesh_sequences import mesh_files


def _numbered(solid: Solid, frames: list[int]) -> Solid:
    if solid.mesh is None or solid.mesh.frames:
        return solid
    own, path = mesh_files(solid.mesh)[0], solid.mesh.path
    if len(own) == 1 or not (missing := sorted(set(frames) - set(own))):
        return solid
    if len(own) == len(frames):
        mesh = solid.mesh.model_copy(update={"frames": tuple(frames)})
        return solid.model_copy(update={"mesh": mesh})
    if len(missing) == len(frames):
        raise InputError(
            f"{path}: its {len(own)} files are numbered {own[0]} to {own[-1]}, and the "
            f"{len(frames)} frames {frames[0]} to {frames[-1]}; list their frames in mesh.frames"
        )
    log.warning(
        f"{path}: has no file for {len(missing)} frame(s), from frame {missing[0]} on; the solid "
        "stands still there"
    )
    return solid


def with_numbered_meshes(scene: Scene, frames: list[int]) -> Scene:
    """Fill in `mesh.frames` where the files' own numbers are not those of the imported `frames`."""
    solids = tuple(_numbered(solid, frames) for solid in scene.solid) if frames else scene.solid
    return scene if solids == scene.solid else scene.model_copy(update={"solid": solids})


def with_found_containers(
    scene: Scene, refs: list[FrameRef], read: Callable[[FrameRef], Particles], home: Path | None
) -> Scene:
    """Decide, for all imported frames at once, which solids are their containers.

    `read` gives a frame in the files' axes. If its file is gone, the run folder `home` has a copy.
    """

    def positions(ref: FrameRef) -> torch.Tensor:
        if home is None or ref.entry.path.exists():
            return Axes.of(scene.input).points(read(ref).positions)
        arrays = read_arrays(home / frame_name("particles", ref.number, "npz"))
        return unpacked(arrays, torch.device("cpu")).positions

    def samples() -> Iterator[Sample]:
        for ref in (refs[index] for index in sorted(set(spread_picks(len(refs))))):
            with contextlib.suppress(InputError):  # which storing that frame will report
                yield Sample(positions(ref), ref.number, ref.time)

    return with_containers(scene, samples()) if refs else scene
