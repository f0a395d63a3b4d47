"""What a scene's solids leave to the frames: which are containers, and which mesh each shows."""

from collections.abc import Iterable
from pathlib import Path

from volfluid.resolving.boundaries import resolve_boundaries
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.schema import Scene
from volfluid.scene.settings import MeshShape
from volfluid.scene.tables.physics import SolidTable
from volfluid.solids.containers import LiquidSample, find_containers
from volfluid.solids.meshes.sequences import file_at


@memoized_on_argument  # so that all frames of a scene share the table, and what is kept on it
def _as_container(solid: SolidTable, is_container: bool) -> SolidTable:
    changes: dict[str, object] = {"container": is_container}
    if is_container and solid.material == "diffuse":  # which would hide the liquid
        changes["material"] = "glass"
    return solid.model_copy(update=changes)


def with_containers(scene: Scene, samples: Iterable[LiquidSample]) -> Scene:
    """Set `container` on each solid that leaves it open, by some frames of a run.

    The `samples` are read only if there is such a solid. With no particle, nothing is decided.
    """
    solids = list(scene.solid)
    undecided = [i for i, solid in enumerate(solids) if "container" not in solid.model_fields_set]
    if not undecided:
        return scene
    containers = find_containers(resolve_boundaries(scene), undecided, samples)
    if containers is None:
        return scene

    for index in undecided:
        solids[index] = _as_container(solids[index], index in containers)
    return scene.model_copy(update={"solid": tuple(solids)})


def with_own_containers(scene: Scene, sample: LiquidSample) -> Scene:
    """As `with_containers`, for a frame by itself. A scene's own liquid is never in its solids."""
    is_simulated = scene.liquid or scene.emitter or scene.dissolve
    return scene if is_simulated else with_containers(scene, [sample])


def _solid_at(solid: SolidTable, number: int) -> SolidTable:
    mesh = solid.mesh
    if mesh is None or Path(mesh.path).is_file():
        return solid
    path = file_at(MeshShape(mesh.path, frames=mesh.frames), number)
    shown = mesh.model_copy(update={"path": str(path), "frames": ()})
    return solid.model_copy(update={"mesh": shown})


def scene_at(scene: Scene, number: int) -> Scene:
    """Return `scene` with each solid's mesh for one frame, as that frame's own `scene` has it."""
    solids = tuple(_solid_at(solid, number) for solid in scene.solid)
    return scene if solids == scene.solid else scene.model_copy(update={"solid": solids})
