"""The cache key of each stage, and the versions of the code behind the stages.

Each scene key declares which stages read it, with a `Stage` in its annotation. A stage's cache key
is a digest of those keys' resolved values, and of the stage's version.
"""

from pathlib import Path
from typing import Any

from volfluid.formats.files import file_digest
from volfluid.formats.meshes import companion_files
from volfluid.pipeline.keys.defaults import omitted_values
from volfluid.pipeline.keys.digests import CacheKey, hash_of
from volfluid.pipeline.keys.settings import non_default_settings
from volfluid.scene.defaults.materials import mixed_materials
from volfluid.scene.layers import layer_of
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import Stage, files_of

# Raise a stage's version when its results change, and users' files of that stage are made again.
# The stages that store particles have none: no upgrade invalidates a simulation.
VERSIONS = {Stage.SURFACE: 3, Stage.RENDER: 3, Stage.MESH: 2, Stage.SCORES: 2}
# Raise a solver's version when its results change. It enters no key. Each stored frame notes it,
# and a run whose frames have two versions says where they meet.
SOLVER_VERSIONS = {
    "dfsph": 4,
    "wcsph": 4,
    "flip": 1,
    "melting": 4,
    "cubes": 3,
    "smoke": 4,
    "whitewater": 5,
}


def solver_version(solver: str) -> int:
    """Return a solver's version, which is 1 until it is listed in `SOLVER_VERSIONS`."""
    return SOLVER_VERSIONS.get(solver, 1)


def _content_hash(path: Path) -> str:
    """Return the hash of a file and of those that it cannot be read without, or of a glob's."""
    if not path.is_file():
        return hash_of({file.name: _content_hash(file) for file in files_of(path)})

    companions = [file_digest(path.parent / name) for name in companion_files(path)]
    if companions:
        return hash_of([file_digest(path), companions])
    return file_digest(path)


class StageKeys:
    """The cache keys of one resolved scene. It lists the settings once, for all the stages."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._settings = non_default_settings(scene, omitted_values)

    def _with_upstream(self, stage: Stage) -> Stage:
        """Return a stage, and the others whose settings its results depend on."""
        if stage == Stage.SIMULATION:
            return stage | layer_of(self.scene).stage
        if stage == Stage.RENDER:
            return stage | Stage.SURFACE
        return stage

    def settings_of(self, stage: Stage) -> dict[str, Any]:
        """Return the values that enter a stage's key, by their dotted names."""
        stages = self._with_upstream(stage)
        return {one.key: one.value for one in self._settings if one.stages & stages}

    def key_of(self, stage: Stage, backend: str | None = None) -> CacheKey:
        """Return a stage's cache key. A file counts by its content, and not by its path."""
        files = self.scene.files
        values = self.settings_of(stage)
        for key, value in values.items():
            if value in files:
                values[key] = _content_hash(Path(value))
        if stage == Stage.MESH and own_materials(self.scene):  # which colour its vertices
            values["materials"] = mixed_materials(self.scene)

        stages = self._with_upstream(stage)
        versions = [version for one, version in VERSIONS.items() if one in stages]
        return CacheKey(hash_of([stage.name, values, versions, backend]))


def stage_key(scene: Scene, stage: Stage, backend: str | None = None) -> CacheKey:
    """Return the cache key of one `stage` of a resolved `scene`."""
    return StageKeys(scene).key_of(stage, backend)
