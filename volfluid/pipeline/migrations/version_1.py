"""The cache keys of frames in run folders of version 1, by which those frames are taken over.

These formulas are frozen. A command compares a stored key with the one that version 1 would have
computed for the same settings, and on a match stores the current key in its place. Meshes and
pictures need no formula: their stages have changed since, so they are made again.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from volfluid.formats.files import file_digest
from volfluid.pipeline.keys.defaults import without_omitted
from volfluid.pipeline.keys.digests import CacheKey, hash_of
from volfluid.pipeline.keys.names import KeyName, Subject
from volfluid.pipeline.keys.stages import StageKeys
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.tables.environment import FloorTable
from volfluid.scene.tables.fields import Stage
from volfluid.scene.tables.shapes import ShapeTable

_BOUNDARIES = "fluid.spacing", "tank", "solid"
# The scene keys that each formula covers. It does not hold for a scene that sets any other.
_COVERED = {
    Stage.SIMULATION: (
        *_BOUNDARIES,
        "fluid",
        "liquid",
        "emitter",
        "time.fps",
        "smoke",
        "dissolve",
        "environment.floor.height",
    ),
    Stage.IMPORT: ("input",),
    Stage.WHITEWATER: (*_BOUNDARIES, "whitewater", "fluid.gravity"),
}
_LOOKS_OF_A_SHAPE = {"color", "visible", "glow", "material", "ior", "roughness"}


def frames_key(keys: StageKeys, stage: Stage, backend: str | None = None) -> CacheKey:
    """Return the key of the simulation, the import or the whitewater, which version 1's matches."""
    return CacheKey(keys.key_of(stage, backend), former=_former_value(keys, stage, backend))


def simulated_frame_numbers(key_names: Iterable[KeyName]) -> list[int]:
    """Return the frames that some cache keys name. Version 1 did not note a simulation's length."""
    numbers = (name.frame for name in key_names if name.subject == Subject.FRAME)
    return [number for number in numbers if number is not None]


def _former_value(keys: StageKeys, stage: Stage, backend: str | None) -> object:
    """Return what stood for a stage's settings, or None if version 1 could not have had them."""
    scene = keys.scene
    is_covered = all(key.startswith(_COVERED[stage]) for key in keys.settings_of(stage))
    if not is_covered or own_materials(scene):  # version 1 had one material
        return None

    if stage == Stage.IMPORT:
        return scene.input  # which went into other digests as it is
    if stage == Stage.WHITEWATER:
        return hash_of([_boundaries(scene), scene.whitewater, scene.fluid.gravity])

    liquids = [_geometry(shape) for shape in scene.liquid]
    physics = [_boundaries(scene), scene.fluid, liquids, scene.emitter, scene.time.fps, backend]
    return hash_of(physics + _effects(scene))


def _geometry(shape: ShapeTable) -> dict[str, Any]:
    """Return a shape's settings without its looks, and with a mesh as its content's hash."""
    settings = without_omitted(shape)
    geometry = {name: value for name, value in settings.items() if name not in _LOOKS_OF_A_SHAPE}
    if shape.mesh is not None and Path(shape.mesh.path).is_file():  # version 1 had no globs
        geometry["mesh"]["path"] = file_digest(Path(shape.mesh.path))
    return geometry


def _boundaries(scene: Scene) -> list[object]:
    tank = scene.tank.model_copy(update={"material": "none"}) if scene.tank else None
    return [scene.fluid.spacing, tank, [_geometry(solid) for solid in scene.solid]]


def _effects(scene: Scene) -> list[object]:
    """Return the settings of smoke or of a dissolving shape, if the scene has either."""
    if scene.dissolve is None:
        return [scene.smoke] if scene.smoke else []
    if scene.dissolve.into != "cubes":
        return [_geometry(scene.dissolve)]

    floor = scene.environment.floor
    floor_height = floor.height if isinstance(floor, FloorTable) else -float("inf")
    visible = [solid.visible for solid in scene.solid]
    return [_geometry(scene.dissolve), scene.dissolve.color, floor_height, visible]
