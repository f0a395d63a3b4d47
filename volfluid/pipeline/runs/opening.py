"""Open what a request names as its source. This is the only place that tells their kinds apart."""

import itertools
import os
import re
from pathlib import Path

from volfluid.core.errors import InputError, log
from volfluid.core.runtime import check_backend
from volfluid.formats.files import name_within
from volfluid.pipeline.cache.manifest import Manifest, is_run_folder
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.settings import non_default_settings
from volfluid.pipeline.layout.paths import SCENE_FILE
from volfluid.pipeline.request import Request, SourceLike
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.sources.files import open_files
from volfluid.pipeline.sources.memory import open_memory
from volfluid.pipeline.sources.simulation import open_simulation
from volfluid.pipeline.sources.source import FrameSource, SourceOptions
from volfluid.pipeline.sources.stored_run import open_stored_run
from volfluid.renderers.cameras.view import Size
from volfluid.scene.defaults.look import is_complete
from volfluid.scene.loader import bundled_scenes, load_scene
from volfluid.scene.loading.overlays import overlaid
from volfluid.scene.schema import Scene
from volfluid.scene.tables.files import InputTable

_DEFAULT_BACKEND = "compiled"
_OUTPUTS = Path("outputs")  # holds the run folders that are not named


def run_folder_of(source: SourceLike) -> Path | None:
    """Return the run folder that a source names, if it names one."""
    if isinstance(source, str | Path) and is_run_folder(Path(source)):
        return Path(source)
    return None


def names_scene(source: SourceLike) -> bool:
    """Tell whether a source is a scene, a scene file, or the name of a bundled scene."""
    if not isinstance(source, str | Path):
        return isinstance(source, Scene)
    path = Path(source)
    return path.suffix.lower() == ".toml" or (str(source) in bundled_scenes() and not path.exists())


def names_particle_files(source: SourceLike) -> bool:
    is_path = isinstance(source, str | Path)
    return is_path and not names_scene(source) and run_folder_of(source) is None


def source_name(source: SourceLike) -> str:
    """Return a short name for a source: its folder's, or its file's stem without any wildcards."""
    if not isinstance(source, str | Path):
        return "scene" if isinstance(source, Scene) else "frames"
    path = Path(source)
    if path.is_dir():
        return path.resolve().name

    stem = path.name.removesuffix(".gz").rsplit(".", 1)[0]
    if not path.is_file():  # a glob
        stem = re.sub(r"\[.*?\]|[*?]", "", stem)
    return stem.strip("._- ") or path.resolve().parent.name


def open_job(
    request: Request,
    *,
    draws: bool = False,
    all_around: bool = False,
    like: InputTable | None = None,
) -> Job:
    """Find out what there is to do. Nothing is written.

    Args:
        request: whose source is opened.
        draws: if not, the command keeps the folder's size, and so its camera and its pictures.
        all_around: whether the command looks at the liquid from all sides.
        like: the unit and the upward axis for particle files that state none.
    """
    home = run_folder_of(request.source)
    if home is not None:
        return _open_run_folder(request, home, all_around=all_around)

    given = request.source
    name = source_name(given)
    origin = _origin(request)
    folder = request.output or _default_folder(name, origin)
    manifest = Manifest(folder)
    kept_size = manifest.run.size if manifest.run and not draws else None
    options = _options(request, kept_size, _DEFAULT_BACKEND, all_around=all_around)

    source: FrameSource
    baseline = Scene()
    if isinstance(given, list):
        source = open_memory(given, load_scene(request.scene, request.overrides), options)
    elif names_scene(given):
        scene = overlaid(given, request.scene, request.overrides)
        source = open_simulation(scene, options, manifest)
        if is_complete(scene):  # it is a run's scene.toml, which spells out every key
            baseline = load_scene(given)
    else:
        scene = load_scene(request.scene, request.overrides)
        are_temporary = _is_temporary(request)
        source = open_files(str(given), scene, options, manifest, like, are_temporary=are_temporary)
    return Job(request, source, name, folder, None, origin, _chosen_keys(request, source, baseline))


def _open_run_folder(request: Request, home: Path, *, all_around: bool) -> Job:
    """Open a stored run, which keeps its name, its size and its backend."""
    manifest = Manifest(home)
    run = manifest.run
    if run is None:
        raise InputError(f"{home}: this run was stopped before it began; run its command again")

    stored_scene = request.stored_scene or load_scene(home / SCENE_FILE)
    scene = overlaid(stored_scene, request.scene, request.overrides)
    options = _options(request, run.size, run.backend, all_around=all_around)
    source = open_stored_run(manifest, run, stored_scene, scene, options)
    chosen_keys = _chosen_keys(request, source, stored_scene)
    return Job(request, source, run.name, request.output or home, home, run.origin, chosen_keys)


def _options(
    request: Request, size: Size | None, backend: str, *, all_around: bool
) -> SourceOptions:
    """Return the request's options. The `size` and the `backend` serve where it names none."""
    return SourceOptions(
        size=request.size or size,
        all_around=all_around,
        backend=check_backend(request.backend or backend),
        device=request.device,
        progress=request.progress,
    )


def _chosen_keys(request: Request, source: FrameSource, baseline: Scene) -> list[str]:
    """Return the keys in which the user has changed a source's scene from the `baseline`."""
    before = {one.key: one.value for one in non_default_settings(baseline)}
    return [
        one.key
        for one in non_default_settings(source.given_scene)
        if before.get(one.key) != one.value and one.key not in request.implied
    ]


def _is_temporary(request: Request) -> bool:
    """Tell whether a request's source is files that last only as long as the command."""
    source = request.source
    if request.scratch is None or not isinstance(source, str | Path):
        return False
    return name_within(Path(source), request.scratch) is not None


def _origin(request: Request) -> str:
    """Return a digest of the source's path. All sources without a lasting path share one."""
    source = request.source
    if not isinstance(source, str | Path) or _is_temporary(request):
        return digest(None)
    return digest(os.path.relpath(Path(source).resolve()))


def _default_folder(name: str, origin: str) -> Path:
    """Return outputs/NAME, or NAME-2 and so on where that holds a run of another source."""
    folder = _OUTPUTS / name
    numbers = itertools.count(2)
    while _stored_origin(folder) not in (None, origin):
        folder = _OUTPUTS / f"{name}-{next(numbers)}"

    if folder.name != name and _stored_origin(folder) is None:
        log.warning(f"outputs/{name} holds a run of another source, so this is {folder}")
    return folder


def _stored_origin(folder: Path) -> str | None:
    run = Manifest(folder).run
    return run.origin if run else None
