"""Make the entries of a comparison from methods and their variants."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace

from volfluid.core.errors import InputError, OverrideError
from volfluid.core.options import option
from volfluid.core.statistics.ranges import Ranges
from volfluid.pipeline.keys.digests import digest, versioned
from volfluid.pipeline.keys.names import method_key_name
from volfluid.pipeline.layout.paths import picture_file
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.run import Run
from volfluid.pipeline.sources.source import FrameSource
from volfluid.renderers.api.registry import default_methods
from volfluid.renderers.api.variants import parse_variant, variant_words
from volfluid.renderers.method import Method
from volfluid.renderers.methods.coloring import foreseen_range
from volfluid.scene.tables.effects import WhitewaterTable
from volfluid.scene.tables.fields import Stage

# A longer name is cut short and given a hash, so that it stays a valid file name.
_LONGEST_NAME = 80
_SHORTENED_NAME = 60


def requested_specs(job: Job) -> Sequence[str]:
    """Return the methods that a request names, or else those that suit its scene."""
    return default_methods(job.scene) if job.request.methods is None else job.request.methods


def _name_and_label(spec: str) -> tuple[str, str]:
    """Return the name of a variant's files, and its label."""
    label = " ".join(variant_words(spec))
    name = re.sub(r"[^\w.]+", "-", label.replace("=-", "=minus ")).strip("-")
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_SHORTENED_NAME]}-{digest(spec)}"
    return name, label


def _color_ranges(method: Method, source: FrameSource) -> tuple[Ranges, list[float] | None]:
    """Return the range of the attribute that a method colours by, in one of two forms.

    It is known from the frames, by name, or else foreseen from the scene.
    """
    if "render.color_" not in method.reads:
        return {}, None
    attribute = source.settings.render.color_by
    known = source.ranges()
    if attribute in known:
        return {attribute: known[attribute]}, None
    return {}, foreseen_range(source.settings, attribute)


def method_variant(spec: str, job: Job) -> MethodVariant:
    """Make a variant from a text such as "raymarch" or "raymarch:bounces=2:step=0.5"."""
    parsed = parse_variant(spec)
    source = job.source
    if parsed.overrides:
        try:
            source = source.with_scene(job.varied(parsed.overrides))
        except OverrideError as error:
            raise InputError(option("methods", spec) + ": " + error.problem) from None

    # A user's function can change without a trace, so its pictures are always drawn again.
    code = variant_words(spec)[0] if parsed.is_built_in else uuid.uuid4()
    look_key = source.stage_keys.key_of(Stage.RENDER, source.backend)
    ranges, foreseen = _color_ranges(parsed.method, source)
    # The look's key does not cover these: a longer run has more ids, and another rate more blur.
    optional = filter(None, [ranges, foreseen, source.settings.shutter_time])
    cache_key = digest(code, look_key, job.size, *optional)

    name, label = _name_and_label(spec)
    return MethodVariant(
        name=name,
        label=label,
        spec=spec,
        scene=source.world,
        cache_key=versioned(cache_key, parsed.method.version),
        method=parsed.method,
        varied_keys=tuple(parsed.overrides),
        surface=parsed.surface,
        ranges=ranges,
    )


def is_built_in(spec: str) -> bool:
    """Tell whether any process can draw a variant, with no function of a user's."""
    try:
        return parse_variant(spec).is_built_in
    except InputError:
        return False


def stored_variant(spec: str, run: Run, refs: Sequence[FrameRef]) -> MethodVariant:
    """As `method_variant`. One that needs another process's functions takes its stored pictures."""
    job = run.job
    if is_built_in(spec) or job.request.overrides:
        return method_variant(spec, job)

    name, label = _name_and_label(spec)
    files = {ref.number: picture_file(name, ref.number) for ref in refs}
    stored_keys = {
        run.manifest.cache_keys(file).get(method_key_name(name)) for file in files.values()
    }
    cache_key = stored_keys.pop()
    if cache_key is None or stored_keys or any(map(run.is_outdated, files.values())):
        return method_variant(spec, job)

    folder = job.folder.resolve()
    return MethodVariant(
        name=name,
        label=label,
        spec=spec,
        scene=job.source.world,
        cache_key=str(cache_key),
        method=None,
        files={number: folder / file for number, file in files.items()},
    )


def without_whitewater(variant: MethodVariant) -> MethodVariant:
    scene = variant.scene.model_copy(update={"whitewater": WhitewaterTable()})
    return replace(variant, scene=scene, cache_key=digest(variant.cache_key, "no whitewater"))


def require_distinct(variants: Sequence[MethodVariant]) -> None:
    """Refuse a choice of no variant, or of two whose files would have one name."""
    if not variants:
        raise InputError(option("methods") + " names no method; name one, such as raymarch")
    names = [variant.name.lower() for variant in variants]
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"'{name}' is named twice; remove one, or vary it as in {name}:bounces=2"
            )
