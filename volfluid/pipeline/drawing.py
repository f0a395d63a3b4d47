"""What a command draws: the panels that it asks for, or those that the run folder last drew."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from volfluid.core.errors import InputError
from volfluid.pipeline.cache.assets import is_output, store_files
from volfluid.pipeline.cache.keys import digest
from volfluid.pipeline.cache.kinds import PICTURES
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.gallery import Gallery
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.sources import Source
from volfluid.pipeline.outputs.exports import export_mesh
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.panels import external_files, external_panel, method_panel, variant_names
from volfluid.pipeline.run import Run
from volfluid.renderers.registry import default_methods
from volfluid.renderers.variants import parse_variant


def mesh_output(run: Run, ref: FrameRef, suffix: str) -> Output:
    return Output(frame_name("meshes", ref.number, suffix), run.mesh_keys_of(ref), export_mesh)


def _external(run: Run, name: str, folder: str | Path) -> Panel:
    """Return a user's panel. Files that this run might replace are copied first.

    The same command takes the same copy again, so that a "before" stays what it was.
    """
    manifest, source = run.manifest, run.source
    key = digest(run.relative(Path(folder)), run.render_keys, run.producer.cache_keys)
    last_key, copies = manifest.facts.get("drawn", {}).get("copies", {}).get(name, (None, ""))
    if last_key != key or not manifest.names(f"{copies}/"):
        entries, copies = external_files(name, folder), ""
        if any(is_output(manifest, entry.path) for entry in entries):
            external_panel(name, folder, source, run.chosen)  # which checks them
            with manifest.writing():
                copies = store_files(manifest, {entry.path.name: entry.path for entry in entries})
    if copies:
        run.facts.setdefault("drawn", {"copies": {}})["copies"][name] = [key, copies]
    return external_panel(name, source.folder / copies if copies else folder, source, run.chosen)


def external_panels(run: Run) -> list[Panel]:
    return [_external(run, *pair) for pair in run.request.external.items()]


def chosen_panels(run: Run, panel: Callable[[str, Source], Panel] = method_panel) -> list[Panel]:
    request, source = run.request, run.source
    specs = default_methods(source.scene) if request.methods is None else request.methods
    return [panel(spec, source) for spec in specs] + external_panels(run)


def remember(gallery: Gallery, **more: Any) -> None:
    """Note what is drawn, for `metrics` to score."""
    run, external = gallery.run, gallery.run.request.external
    theirs = [panel for panel in gallery.panels if panel.name in external]
    specs = (panel.spec for panel in gallery.panels if panel.name not in external)
    run.facts.setdefault("drawn", {}).update(
        more,
        folder=f"{PICTURES}{gallery.panels[0].name}/",
        frames=run.request.frames,
        methods=list(dict.fromkeys(specs)),
        external={panel.name: run.relative(Path(panel.spec)) for panel in theirs},
    )


def is_built_in(spec: str) -> bool:
    """Tell whether any process can draw a variant, with no function of a user's."""
    with contextlib.suppress(InputError):
        return parse_variant(spec).is_built_in
    return False


def known_panel(run: Run, spec: str, source: Source) -> Panel:
    """Return a method's panel. One that needs another process's functions has its pictures."""
    if is_built_in(spec):
        return method_panel(spec, source)
    name, label = variant_names(spec)
    refs = [source.refs[position] for position in run.chosen]
    files = {ref.number: frame_name(f"frames/{name}", ref.number, "png") for ref in refs}
    cache_keys = {run.manifest.cache_keys(file).get(f"method {name}") for file in files.values()}
    are_outdated = any(map(run.is_outdated, files.values()))
    if len(cache_keys) > 1 or None in cache_keys or are_outdated or run.request.overrides:
        return method_panel(spec, source)
    paths = {number: source.folder.resolve() / file for number, file in files.items()}
    return Panel(name, label, spec, source.scene, str(cache_keys.pop()), None, paths)
