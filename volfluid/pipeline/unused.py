"""A notice for the settings that a command was given, and that nothing in it reads."""

from volfluid.core.errors import notice_no_effect
from volfluid.pipeline.cache.keys import settings
from volfluid.pipeline.inputs.sources import Source
from volfluid.pipeline.outputs.panel import Panel
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.fields import Stage

_OPTIONAL = tuple({key for method in BUILT_IN.values() for key in method.reads})


def _method_name(panel: Panel) -> str:
    return panel.label if panel.files else panel.spec.split(":")[0]


def _ignored_by(panels: list[Panel], keys: list[str], has_meshes: bool) -> list[str]:
    methods = [panel.method for panel in panels if panel.method]
    if not methods or any(method.needs == "frame" for method in methods):  # a user's reads anything
        return []
    read = tuple(key for method in methods for key in method.reads) + ("surface",) * has_meshes
    return [key for key in keys if key.startswith(_OPTIONAL) and not key.startswith(read)]


def notice_unused(
    source: Source, panels: list[Panel] | None, *, has_attributes: bool | None = None
) -> None:
    """Take the `panels` that the command draws. If it writes meshes, say what those hold."""
    scene, chosen = source.scene, source.chosen
    if not source.simulated:
        physics = {key for key, stages, _ in settings(scene) if stages == Stage.SIMULATION}
        unused = [key for key in chosen if key in physics and key.startswith("fluid.")]
        notice_no_effect(unused, "particle files are read, and not simulated")
    if has_attributes is False:
        carried = [key for key in chosen if key == "mesh.attributes"]
        notice_no_effect(carried, "only --format ply and vtp hold them")
    if panels is None:
        return
    if all(panel.scene.render.view != "slice" for panel in panels):
        slicing = [key for key in chosen if key.startswith("render.slice")]
        notice_no_effect(slicing, 'render.view is not "slice"')
    if not any(panel.scene.camera.aperture for panel in panels):
        notice_no_effect([key for key in chosen if key == "camera.focus"], "camera.aperture is 0")
    names = ", ".join(dict.fromkeys(_method_name(panel) for panel in panels if panel.method))
    notice_no_effect(
        _ignored_by(panels, chosen, has_attributes is not None), f"not used by {names}"
    )
    for panel in panels:
        notice_no_effect(
            _ignored_by([panel], list(panel.varies), False), f"not used by {_method_name(panel)}"
        )
