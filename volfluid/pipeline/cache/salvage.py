"""Rebuild a run folder's manifest from its files, when run.json or its journal is damaged.

Stored particles are taken to belong to scene.toml. Nothing can vouch for the other files, so they
count as unfinished: the next command moves them to previous/, and makes them again. What is in
previous/ already may have been edited, so `clean` leaves it.
"""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import torch

from volfluid.core.errors import InputError
from volfluid.formats.files import file_digest
from volfluid.framing import extent_of
from volfluid.pipeline.cache.keys import digest, stage_key
from volfluid.pipeline.cache.records import Record, Records
from volfluid.pipeline.cache.store import CHECKPOINT, read_arrays
from volfluid.scene.axes import world_scene
from volfluid.scene.fields import Stage
from volfluid.scene.layers import layer_of
from volfluid.scene.loader import load_scene

_MADE = re.compile(
    r"(particles|whitewater|meshes|volumes|reference|(points|frames|errors|views|masks|depths)/[^/]+)/frame_-?\d{3,}"
    rf"\.\w+|(cameras|transforms\w*)\.json|metrics\.json|report\.(html|toml)|compare\.(mp4|gif)|{CHECKPOINT}"
    r"|meshes\.pvd|scene\.usdc|sky\.exr|open_in_blender\.py|probes\.csv"
)
_INPUT = re.compile(r"scene\.toml|assets/[0-9a-f]{16}/.+")
_KEPT = re.compile(r"previous/\d{3,}/.+")


def has_frames(folder: Path) -> bool:
    """Tell whether a folder holds what a manifest can be rebuilt from."""
    return (folder / "scene.toml").is_file() and any(folder.glob("particles/frame_*.npz"))


def records_by_name(folder: Path) -> Records:
    """Return a record for each file that is named as volfluid names its own."""
    # `rglob` alone would not enter a folder such as frames/ that is a link to another disk.
    paths = {*folder.rglob("*"), *folder.glob("*/*"), *folder.glob("*/*/*")}
    names = sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())
    videos = {f"{p.name}.{suffix}" for p in folder.glob("frames/*") for suffix in ("mp4", "gif")}
    made: Records = {name: None for name in names if _MADE.fullmatch(name) or name in videos}
    inputs: Records = {name: Record({}) for name in names if _INPUT.fullmatch(name)}
    kept: Records = {name: Record({}, is_edited=True) for name in names if _KEPT.fullmatch(name)}
    return made | inputs | kept


def salvaged(folder: Path) -> tuple[dict[str, Any], Records]:
    """Return the facts and the records of a folder that `has_frames`."""
    scene, records = load_scene(folder / "scene.toml"), records_by_name(folder)
    physics = stage_key(scene, Stage.SIMULATION, "compiled") if CHECKPOINT in records else None
    rows = []

    def positions(path: Path) -> torch.Tensor:
        with contextlib.suppress(InputError, LookupError, ValueError):
            number, arrays = int(path.stem.removeprefix("frame_")), read_arrays(path)
            name, key = f"particles/{path.name}", physics or digest(file_digest(path))
            rows.append([number, float(arrays["time"]), key, name])
            records[name] = Record({f"frame {number}": key}, sha256=file_digest(path))
            return torch.from_numpy(arrays["positions"])
        return torch.zeros((0, 3))

    spacing = world_scene(scene).fluid.spacing or 0.02
    extent = extent_of(map(positions, folder.glob("particles/frame_*.npz")), spacing)
    if physics:
        records[CHECKPOINT] = Record({"physics": physics})
    size = list(layer_of(scene).size)
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        width, height = map(int, json.loads((folder / "cameras.json").read_bytes())["size"])
        size = [width, height]
    facts: dict[str, Any] = {"name": folder.resolve().name, "extent": list(extent), "size": size}
    facts |= {"backend": "compiled", "files": None if physics else sorted(rows), "pattern": None}
    return facts | {"survey": {}} if physics or rows else {}, records
