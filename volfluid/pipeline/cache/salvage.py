"""Rebuild a run folder's manifest from its files, when run.json or its journal is damaged.

Stored particles are taken to belong to scene.toml. Nothing can vouch for the other files, so they
count as unfinished: the next command moves them to previous/, and makes them again. What is in
previous/ already may have been edited, so `clean` leaves it.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.formats.files import file_digest
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import PHYSICS_KEY, frame_key_name
from volfluid.pipeline.keys.stages import stage_key
from volfluid.pipeline.layout import paths
from volfluid.pipeline.layout.frames import read_arrays
from volfluid.pipeline.layout.records import (
    FileRecord,
    FileRecords,
    FrameRef,
    ManifestContent,
    RunRecord,
    Survey,
)
from volfluid.resolving.framing import FALLBACK_SPACING, extent_of
from volfluid.scene.axes import Axes
from volfluid.scene.layers import layer_of
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import Stage

_BACKEND = "compiled"  # the default. Nothing else in the folder says which one was used
_STORED_FRAMES = f"{paths.PARTICLES}frame_*.npz"

_FRAME_FOLDERS = paths.PARTICLES, paths.WHITEWATER, paths.MESHES, paths.VOLUMES, paths.REFERENCE
# These have a subfolder for each layer, variant or view.
_NESTED_FOLDERS = (
    paths.POINTS,
    paths.PICTURES,
    paths.ERROR_MAPS,
    paths.VIEWS,
    paths.MASKS,
    paths.DEPTHS,
)
_ANY_FRAME_FOLDER = "|".join([*_FRAME_FOLDERS, *(f"{name}[^/]+/" for name in _NESTED_FOLDERS)])
_NUMBERED_OUTPUT = re.compile(rf"({_ANY_FRAME_FOLDER})frame_-?\d{{3,}}\.\w+|transforms\w*\.json")
_NAMED_OUTPUTS = {
    paths.CHECKPOINT,
    paths.CAMERAS,
    paths.PROBES,
    paths.SCORES,
    paths.REPORT,
    paths.REPORT_SCENE,
    paths.MESH_COLLECTION,
    paths.USD_STAGE,
    paths.USD_SKY,
    paths.BLENDER_SCRIPT,
}
_ASSET = re.compile(rf"{paths.ASSETS}[0-9a-f]{{16}}/.+")
_KEPT = re.compile(rf"{paths.PREVIOUS}\d{{3,}}/.+")


def has_frames(folder: Path) -> bool:
    """Tell whether a folder holds what a manifest can be rebuilt from."""
    return (folder / paths.SCENE_FILE).is_file() and any(folder.glob(_STORED_FRAMES))


def records_by_name(folder: Path) -> FileRecords:
    """Return a record for each file that is named as volfluid names its own."""
    # `rglob` alone would not enter a folder such as frames/ that is a link to another disk.
    found = {*folder.rglob("*"), *folder.glob("*/*"), *folder.glob("*/*/*")}
    names = sorted(path.relative_to(folder).as_posix() for path in found if path.is_file())
    stems = [paths.COMPARISON, *(path.name for path in folder.glob(f"{paths.PICTURES}*"))]
    videos = {f"{stem}.{suffix}" for stem in stems for suffix in ("mp4", "gif")}

    records: FileRecords = {}
    for name in names:
        if name in _NAMED_OUTPUTS or name in videos or _NUMBERED_OUTPUT.fullmatch(name):
            records[name] = None
        elif name == paths.SCENE_FILE or _ASSET.fullmatch(name):
            records[name] = FileRecord({})
        elif _KEPT.fullmatch(name):
            records[name] = FileRecord({}, is_edited=True)
    return records


def _readable_frames(folder: Path) -> Iterator[tuple[FrameRef, Tensor]]:
    """Yield each stored frame that can be read, as if imported from there, and its positions."""
    for path in folder.glob(_STORED_FRAMES):
        try:
            number = int(path.stem.removeprefix("frame_"))
            arrays = read_arrays(path)
            time = float(arrays["time"])
            positions = torch.from_numpy(arrays["positions"]).double()
        except (InputError, LookupError, ValueError):
            continue
        name = paths.PARTICLES + path.name
        yield FrameRef(number, time, digest(file_digest(path)), name), positions


def _picture_size(folder: Path, scene: Scene) -> tuple[int, int]:
    try:
        width, height = json.loads((folder / paths.CAMERAS).read_bytes())["size"]
        return int(width), int(height)
    except (OSError, ValueError, LookupError, TypeError):
        return layer_of(scene).size


def rebuilt_manifest(folder: Path) -> ManifestContent:
    """Return the manifest of a folder that `has_frames`. One with a checkpoint was simulated."""
    scene = load_scene(folder / paths.SCENE_FILE)
    records = records_by_name(folder)
    physics_key = None
    if paths.CHECKPOINT in records:
        physics_key = stage_key(scene, Stage.SIMULATION, _BACKEND)
        records[paths.CHECKPOINT] = FileRecord({PHYSICS_KEY: physics_key})

    refs = []

    def recorded_positions() -> Iterator[Tensor]:
        for ref, positions in _readable_frames(folder):
            refs.append(ref)
            stamps = {frame_key_name(ref.number): physics_key or ref.cache_key}
            records[ref.path.as_posix()] = FileRecord(stamps, sha256=file_digest(folder / ref.path))
            yield positions

    spacing = FALLBACK_SPACING  # if scene.toml has lost its own
    if scene.fluid.spacing:
        spacing = Axes.of(scene.input).length(scene.fluid.spacing)
    extent = extent_of(recorded_positions(), spacing)
    if physics_key is None and not refs:
        return ManifestContent(files=records)

    run = RunRecord(
        name=folder.resolve().name,
        extent=extent,
        size=_picture_size(folder, scene),
        backend=_BACKEND,
        files=None if physics_key else sorted(refs),
        survey=Survey(),
        pattern=None,
    )
    return ManifestContent(run=run, files=records)
