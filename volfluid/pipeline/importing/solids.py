"""Fit the mesh sequences of another simulator's solids to its frames."""

from volfluid.core.errors import InputError, log
from volfluid.scene.schema import Scene
from volfluid.scene.settings import MeshShape
from volfluid.scene.tables.physics import SolidTable
from volfluid.solids.meshes.sequences import mesh_files


def _with_frames(solid: SolidTable, frames: list[int]) -> SolidTable:
    """Pair a solid's mesh files with the `frames` in order, if their own numbers do not fit."""
    mesh = solid.mesh
    if mesh is None or mesh.frames:
        return solid
    numbers, _ = mesh_files(MeshShape(mesh.path))
    missing = sorted(set(frames) - set(numbers))
    if len(numbers) == 1 or not missing:
        return solid

    if len(numbers) == len(frames):
        numbered = mesh.model_copy(update={"frames": tuple(frames)})
        return solid.model_copy(update={"mesh": numbered})
    if len(missing) == len(frames):
        raise InputError(
            f"{mesh.path}: its {len(numbers)} files are numbered {numbers[0]} to {numbers[-1]}, "
            f"and the {len(frames)} frames {frames[0]} to {frames[-1]}; list their frames in "
            "mesh.frames"
        )
    log.warning(
        f"{mesh.path}: has no file for {len(missing)} frame(s), from frame {missing[0]} on; the "
        "solid stands still there"
    )
    return solid


def with_numbered_meshes(scene: Scene, frames: list[int]) -> Scene:
    """Fill in `mesh.frames` where the files' own numbers are not those of the imported `frames`."""
    solids = tuple(_with_frames(solid, frames) for solid in scene.solid)
    if solids == scene.solid:
        return scene
    return scene.model_copy(update={"solid": solids})
