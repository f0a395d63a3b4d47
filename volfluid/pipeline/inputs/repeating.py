"""Complete a request on a run folder from what that folder last drew or compared."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from volfluid.pipeline.cache.kinds import PICTURES, REPORT_SCENE
from volfluid.pipeline.cache.manifest import Manifest, is_run_folder, manifest_of
from volfluid.pipeline.cache.records import SCENE_FILE
from volfluid.pipeline.cache.scene_file import relative, scene_of
from volfluid.pipeline.request import Request
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene


def _as_drawn(request: Request, folder: Path, drawn: dict[str, Any]) -> Request:
    """Fill in what a request leaves open, from what was noted of some pictures."""
    external = {name: folder / place for name, place in drawn.get("external", {}).items()}
    return replace(
        request,
        frames=request.frames or drawn.get("frames"),
        reference=request.reference or drawn.get("reference"),
        methods=request.methods or drawn.get("methods"),
        others=[folder / place for place in drawn.get("others", ())],
        names=drawn.get("names", ()),
        external=external | dict(request.external),
    )


def _starting_from(request: Request, scene: Scene, folder: Path) -> Request:
    """Let an earlier `scene` stand in for scene.toml. A run that has grown keeps its length."""
    duration = load_scene(folder / SCENE_FILE).time.duration
    return replace(request, stored_scene=load_scene(scene, {"time.duration": duration}))


def last_drawn(request: Request) -> Request:
    """Return the request for the folder's latest pictures, with the settings that they have."""
    manifest = manifest_of(Path(str(request.source)))
    drawn = manifest.facts.get("drawn", {})
    request = _as_drawn(request, manifest.folder, drawn)
    pictures = manifest.names(drawn.get("folder", PICTURES))
    setup = manifest.setup_of(pictures[0]) if pictures else None
    if setup is None:
        return request
    request = replace(request, size=tuple(setup["size"]))
    if setup["settings"] == manifest.facts["settings"]:
        return request
    return _starting_from(request, scene_of(setup["settings"], manifest.folder), manifest.folder)


def _with_stored_sources(request: Request, manifest: Manifest) -> Request:
    """Go on with a comparison of several sources, unless the request is for another one."""
    compared = manifest.facts.get("sources")
    if not compared or request.names:
        return request
    if request.others:
        places = [relative(Path(str(one)), manifest.folder) for one in request.others]
        is_again = places == compared["others"]
        return replace(request, names=compared["names"]) if is_again else request
    compares_methods = len(request.methods or ()) > 1
    return request if compares_methods else _as_drawn(request, manifest.folder, compared)


def continued(request: Request) -> Request:
    """Return what `compare` is to do, if its source is a run folder."""
    if isinstance(request.source, Scene) or not is_run_folder(Path(request.source)):
        return request
    folder = Path(request.source)
    scene = request.scene
    if isinstance(scene, str | Path) and relative(Path(scene), folder) == REPORT_SCENE:
        # It holds all settings. As an overlay, it would not undo the keys that were added since.
        request = _starting_from(replace(request, scene=None), load_scene(scene), folder)
    return _with_stored_sources(request, Manifest(folder))
