"""The cache keys of run folders of version 1, by which their files are recognised and taken over.

These formulas are frozen. A command compares a stored key with the one that version 1 would have
computed for the same settings, and on a match stores the current key in its place.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from volfluid.formats.files import file_digest
from volfluid.pipeline.cache.defaults import without_omitted
from volfluid.scene.fields import Stage
from volfluid.scene.look import Floor
from volfluid.scene.mixing import own_materials
from volfluid.scene.physics import Shape
from volfluid.scene.schema import Scene

_BOUNDARIES = "fluid.spacing", "tank", "solid"
_SURFACE = *_BOUNDARIES, "surface"
# The scene keys that each formula covers. It does not hold for a scene that sets any other.
_COVERED = {
    Stage.SIMULATION: (
        *_BOUNDARIES, "fluid", "liquid", "emitter", "time.fps", "smoke", "dissolve",
        "environment.floor.height",
    ),
    Stage.IMPORT: ("input",),
    Stage.WHITEWATER: (*_BOUNDARIES, "whitewater", "fluid.gravity"),
    Stage.SURFACE: _SURFACE,
    Stage.RENDER: (
        *_SURFACE, "camera", "material", "environment", "render", "whitewater", "dissolve",
        "fluid.gravity", "fluid.density",
    ),
    Stage.MESH: ("mesh",),
}  # fmt: skip


def _form(shape: Shape) -> Any:
    looks = {"color", "visible", "glow", "material", "ior", "roughness"}
    keys = {name: value for name, value in without_omitted(shape).items() if name not in looks}
    if shape.mesh is not None and Path(shape.mesh.path).is_file():  # version 1 had no globs
        keys["mesh"]["path"] = file_digest(Path(shape.mesh.path))
    return keys


def _effects(scene: Scene) -> list[Any]:
    if scene.dissolve is None:
        return [scene.smoke] if scene.smoke else []
    floor = scene.environment.floor
    height = floor.height if isinstance(floor, Floor) else -float("inf")
    cubes = [scene.dissolve.color, height, [solid.visible for solid in scene.solid]]
    return [_form(scene.dissolve), *cubes * (scene.dissolve.into == "cubes")]


def former_value(
    scene: Scene, stage: Stage, backend: str | None, keys: Iterable[str], hashed: Callable[..., str]
) -> Any:
    """Return what stood for a `stage` of `scene`, which sets these `keys` for it, or else None."""
    if not all(key.startswith(_COVERED.get(stage, ())) for key in keys):
        return None
    if stage != Stage.SURFACE and own_materials(scene):  # version 1 had one material
        return None
    fluid, sky = scene.fluid, scene.environment.sky_file
    tank = scene.tank and scene.tank.model_copy(update={"material": "none"})
    boundaries = fluid.spacing, tank, [_form(solid) for solid in scene.solid]
    if stage == Stage.IMPORT:
        return scene.input  # which went into other digests as it is
    if stage == Stage.MESH:
        return hashed([scene.mesh])
    if stage == Stage.WHITEWATER:
        return hashed([boundaries, scene.whitewater, fluid.gravity])
    if stage == Stage.SIMULATION:
        sources = [_form(shape) for shape in scene.liquid], scene.emitter
        return hashed([boundaries, fluid, *sources, scene.time.fps, backend, *_effects(scene)])
    surface = hashed([boundaries, scene.surface, backend])
    if stage == Stage.SURFACE:
        return surface
    tables = scene.camera, scene.material, scene.environment, scene.render, scene.whitewater
    looks = [(solid.color, solid.visible) for solid in scene.solid]
    return hashed(
        [surface, *tables, scene.dissolve, looks, sky and file_digest(sky), fluid.gravity]
    )
