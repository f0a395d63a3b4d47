"""Complete a request on a run folder from what that folder last drew or compared."""

from dataclasses import replace
from pathlib import Path

from volfluid.pipeline.cache.manifest import Manifest, manifest_of
from volfluid.pipeline.cache.scene_file import stored_scene
from volfluid.pipeline.layout.paths import PICTURES, REPORT_SCENE, SCENE_FILE, stored_path
from volfluid.pipeline.layout.records import Drawing
from volfluid.pipeline.request import Request
from volfluid.pipeline.runs.opening import run_folder_of
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene


def last_drawn(request: Request) -> Request:
    """Return the request for the folder's latest pictures, with the settings that they have."""
    manifest = manifest_of(Path(str(request.source)))
    run = manifest.run
    if run is None:
        return request
    drawn = run.drawn or Drawing()
    request = _as_drawn(request, manifest.folder, drawn)

    pictures = manifest.names(drawn.folder or PICTURES)
    setup = manifest.setup_of(pictures[0]) if pictures else None
    if setup is None:
        return request
    request = replace(request, size=setup.size)
    if setup.settings == run.settings:
        return request
    return _starting_from(request, stored_scene(setup.settings, manifest.folder), manifest.folder)


def continued(request: Request) -> Request:
    """Return what `compare` is to do. On a run folder, it goes on with that folder's sources."""
    folder = run_folder_of(request.source)
    if folder is None:
        return request

    overlay = request.scene
    if isinstance(overlay, str | Path) and stored_path(Path(overlay), folder) == REPORT_SCENE:
        # It holds all settings. As an overlay, it would not undo the keys that were added since.
        request = _starting_from(replace(request, scene=None), load_scene(overlay), folder)

    run = Manifest(folder).run
    if run is None or run.sources is None or request.names:
        return request
    return _with_stored_sources(request, folder, run.sources)


def _as_drawn(request: Request, folder: Path, drawn: Drawing) -> Request:
    """Fill in what a request leaves open, from what was noted of some pictures."""
    external: dict[str, str | Path] = {
        name: folder / place for name, place in drawn.external.items()
    }
    return replace(
        request,
        frames=request.frames or drawn.frames,
        reference=request.reference or drawn.reference,
        methods=request.methods or drawn.methods,
        others=[folder / place for place in drawn.others],
        names=drawn.names,
        external=external | dict(request.external),
    )


def _starting_from(request: Request, scene: Scene, folder: Path) -> Request:
    """Let an earlier `scene` stand in for scene.toml. A run that has grown keeps its length."""
    duration = load_scene(folder / SCENE_FILE).time.duration
    return replace(request, stored_scene=load_scene(scene, {"time.duration": duration}))


def _with_stored_sources(request: Request, folder: Path, compared: Drawing) -> Request:
    """Go on with a comparison of several sources, unless the request is for another one."""
    if request.others:
        places = [stored_path(Path(str(other)), folder) for other in request.others]
        return replace(request, names=compared.names) if places == compared.others else request

    compares_methods = len(request.methods or ()) > 1
    return request if compares_methods else _as_drawn(request, folder, compared)
