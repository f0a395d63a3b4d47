"""Which sources have a material of their own, and the attributes that carry them.

A particle has a share of each such material. What is left of 1 is `[material]`. The simulation
knows only the shares, so a material can be changed on a finished run.
"""

from collections.abc import Callable
from typing import Any

from volfluid.scene.materials import OwnMaterial
from volfluid.scene.physics import Emitter, Liquid
from volfluid.scene.schema import Scene
from volfluid.scene.transfer import Phase


def _sources(scene: Scene) -> tuple[Liquid | Emitter | Phase, ...]:
    return scene.input.phase or (*scene.liquid, *scene.emitter)


def own_materials(scene: Scene) -> list[OwnMaterial]:
    return [one.material for one in _sources(scene) if one.material]


def source_shares(scene: Scene) -> list[str | None]:
    """Return the attribute of each phase, or else of each liquid and then each emitter."""
    names = iter(share_names(scene))
    return [next(names) if one.material else None for one in _sources(scene)]


def share_names(scene: Scene) -> list[str]:
    return [f"share_{index}" for index in range(len(own_materials(scene)))]


def with_own_materials(scene: Scene, change: Callable[[OwnMaterial], OwnMaterial]) -> Scene:
    def changed(table: Any, name: str) -> Any:
        sources = tuple(
            one.model_copy(update={"material": change(one.material)}) if one.material else one
            for one in getattr(table, name)
        )
        return table.model_copy(update={name: sources}) if sources else table

    if scene.input.phase:
        return scene.model_copy(update={"input": changed(scene.input, "phase")})
    result: Scene = changed(changed(scene, "liquid"), "emitter")
    return result
