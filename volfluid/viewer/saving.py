"""Save what the viewer shows as a file for `--scene`, and name the command that renders it."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

import tomli_w

from volfluid.core.errors import VolfluidError
from volfluid.formats.files import name_within
from volfluid.pipeline.request import Request
from volfluid.renderers.registry import Size
from volfluid.scene.loader import load_scene, scene_data
from volfluid.scene.overrides import flattened, key_parts
from volfluid.scene.schema import Scene

_LOOK = "tank", "camera", "material", "environment", "surface", "render"


def write_look(wanted: Path, scene: Scene, request: Request, changed: Iterable[str]) -> Path:
    """Write the look, and each other table that the `request` or a `changed` key has set.

    The rest stays out, so that the file suits other sources too. It takes a name that is free.
    """
    tables = {*_LOOK, *(key_parts(key)[0] for key in (*request.overrides, *changed))}
    tables |= load_scene(request.scene).model_fields_set
    every = scene_data(scene, lambda file: name_within(file, wanted.parent) or str(file))
    data = {name: table for name, table in every.items() if name in tables - {"input"}}
    if files := scene.input.model_dump(mode="json", exclude_defaults=True):
        data["input"] = files
    path, count = wanted, 1
    while path.exists():
        path = wanted.with_stem(f"{wanted.stem}-{(count := count + 1)}")
    try:
        with path.open("xb") as file:
            tomli_w.dump(data, file)
    except OSError as error:
        raise VolfluidError(
            f"{path}: cannot be written: {error.strerror}; choose another --look"
        ) from None
    return path


def render_command(
    look: Path, scene: Scene, request: Request, method: str, size: Size, position: int
) -> str:
    """Return the command line that draws one frame with a saved `look`."""
    words = ["volfluid", "render", str(request.source), "--scene", str(look), "--methods", method]
    words += ["--size", f"{size[0]}x{size[1]}", "--frames", f"{position}:{position + 1}"]
    kept = [f"{key}." for key in flattened(scene_data(scene))]
    for key, value in request.overrides.items():  # a file cannot say that a key is removed
        is_in_list = any(part.isdecimal() for part in key_parts(key))
        if value is None and not is_in_list and not any(one.startswith(f"{key}.") for one in kept):
            words += ["--set", f"{key}="]
    words += ["--device", request.device] * (request.device != "auto")
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
