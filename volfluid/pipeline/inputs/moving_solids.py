"""Match the files of a solid that has a mesh for each frame to the frames of a source."""

from volfluid.core.errors import InputError, log
from volfluid.scene.physics import Solid
from volfluid.scene.schema import Scene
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
