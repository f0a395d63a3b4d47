"""Notices for the settings that a command was given, and that nothing in it reads."""

from collections.abc import Sequence

from volfluid.core.errors import notice_no_effect
from volfluid.core.options import option
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.runs.job import Job
from volfluid.renderers.methods import BUILT_IN

# How those scene keys start that some method reads, and another ignores.
_OPTIONAL_KEYS = tuple({key for method in BUILT_IN.values() for key in method.reads})


def notice_unused_attributes(job: Job) -> None:
    """Say that `mesh.attributes` has no effect, for a command whose meshes cannot hold any."""
    keys = [key for key in job.chosen_keys if key == "mesh.attributes"]
    notice_no_effect(keys, "only " + option("format", "ply") + " and vtp hold them")


def notice_unused_look(
    job: Job, variants: Sequence[MethodVariant], *, writes_meshes: bool = False
) -> None:
    """Say which of the command's settings none of the `variants` that it draws will show."""
    chosen = job.chosen_keys
    if all(variant.scene.render.view != "slice" for variant in variants):
        slicing = [key for key in chosen if key.startswith("render.slice")]
        notice_no_effect(slicing, 'render.view is not "slice"')
    if not any(variant.scene.camera.aperture for variant in variants):
        notice_no_effect([key for key in chosen if key == "camera.focus"], "camera.aperture is 0")

    ignored = _ignored_by(variants, chosen)
    if writes_meshes:
        ignored = [key for key in ignored if not key.startswith("surface")]
    names = dict.fromkeys(_method_name(variant) for variant in variants if variant.method)
    notice_no_effect(ignored, f"not used by {', '.join(names)}")

    for variant in variants:
        ignored = _ignored_by([variant], variant.varied_keys)
        notice_no_effect(ignored, f"not used by {_method_name(variant)}")


def _method_name(variant: MethodVariant) -> str:
    return variant.label if variant.files else variant.spec.split(":")[0]


def _ignored_by(variants: Sequence[MethodVariant], keys: Sequence[str]) -> list[str]:
    """Return those of some scene `keys` that no method of the `variants` reads."""
    methods = [variant.method for variant in variants if variant.method]
    if not methods or any(method.needs == "frame" for method in methods):  # a user's reads anything
        return []
    read = tuple(key for method in methods for key in method.reads)
    return [key for key in keys if key.startswith(_OPTIONAL_KEYS) and not key.startswith(read)]
