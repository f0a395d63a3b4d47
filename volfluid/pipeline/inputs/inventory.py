"""What `info` adds for a run folder: its solver, and the files that have other settings."""

from pathlib import Path
from typing import Any

from volfluid.pipeline.cache.changes import other_settings
from volfluid.pipeline.cache.manifest import Manifest, is_run_folder
from volfluid.pipeline.cache.scene_file import relative
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.cache.updating import outdated_names
from volfluid.pipeline.inputs.source_keys import frame_keys, setting_keys
from volfluid.pipeline.inputs.sources import Source, open_source
from volfluid.pipeline.inputs.upgrades import solver_name, stored_version, version_spans
from volfluid.pipeline.request import Request
from volfluid.scene.loader import scene_data


def _solver(source: Source, manifest: Manifest) -> dict[str, Any]:
    names = {ref.number: frame_name("particles", ref.number, "npz") for ref in source.refs}
    versions = {
        number: stored_version(manifest, name)
        for number, name in names.items()
        if manifest.record_of(name)
    }
    return {"name": solver_name(source.scene), "versions": version_spans(versions)}


def inventory(request: Request) -> dict[str, Any]:
    """Return nothing for a source that is not a run folder."""
    folder = Path(str(request.source))
    if not is_run_folder(folder):
        return {}
    source = open_source(request)
    manifest = Manifest(folder)
    outdated = outdated_names(manifest, frame_keys(source) | setting_keys(source))
    present = [name for name in outdated if (folder / name).is_file()]
    settings = scene_data(source.scene, lambda path: relative(path, folder))
    facts = source.facts() | {"settings": settings}
    found: dict[str, Any] = {"other_settings": other_settings(manifest, present, facts)}
    if source.simulated:
        found["solver"] = _solver(source, manifest)
    return found
