"""Which sources have a material of their own, and the attributes that carry them.

A particle has a share of each such material. What is left of 1 is `[material]`. The simulation
knows only the shares, so a material can be changed on a finished run.
"""

from collections.abc import Callable
from typing import TypeVar

from volfluid.scene.schema import Scene
from volfluid.scene.tables.files import PhaseTable
from volfluid.scene.tables.materials import SourceOpticsTable
from volfluid.scene.tables.physics import EmitterTable, LiquidTable

AnySource = TypeVar("AnySource", LiquidTable, EmitterTable, PhaseTable)


def _sources(scene: Scene) -> tuple[LiquidTable | EmitterTable | PhaseTable, ...]:
    return scene.input.phase or (*scene.liquid, *scene.emitter)


def own_materials(scene: Scene) -> list[SourceOpticsTable]:
    """Return the materials that sources have of their own, in the order of `share_names`."""
    return [source.material for source in _sources(scene) if source.material]


def share_names(scene: Scene) -> list[str]:
    """Return the particle attribute that holds the share of each of the `own_materials`."""
    return [f"share_{index}" for index in range(len(own_materials(scene)))]


def source_shares(scene: Scene) -> list[str | None]:
    """Return the attribute of each phase, or else of each liquid and then each emitter."""
    names = iter(share_names(scene))
    return [next(names) if source.material else None for source in _sources(scene)]


def with_own_materials(
    scene: Scene, change: Callable[[SourceOpticsTable], SourceOpticsTable]
) -> Scene:
    """Return `scene` with `change` applied to each of its `own_materials`, in their order."""

    def changed(source: AnySource) -> AnySource:
        if source.material is None:
            return source
        return source.model_copy(update={"material": change(source.material)})

    update: dict[str, object] = {}
    if scene.input.phase:
        phases = tuple(map(changed, scene.input.phase))
        update["input"] = scene.input.model_copy(update={"phase": phases})
    if scene.liquid:
        update["liquid"] = tuple(map(changed, scene.liquid))
    if scene.emitter:
        update["emitter"] = tuple(map(changed, scene.emitter))
    return scene.model_copy(update=update)
