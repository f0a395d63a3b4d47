"""Turn a command's parsed parameters into a request for the pipeline."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from volfluid.cli.options import Quality
from volfluid.core.errors import InputError

if TYPE_CHECKING:
    from volfluid.pipeline.request import Progress, Request

# The value that each preset of --quality gives to a scene key. `normal` has the keys' defaults.
_QUALITY_KEYS: dict[str, dict[str, float]] = {
    "surface.cells_per_spacing": {"draft": 1.5, "normal": 2.0, "final": 3.0},
    "render.antialias": {"draft": 1, "normal": 4, "final": 16},
    "render.bounces": {"draft": 4, "normal": 10, "final": 24},
    "render.samples": {"draft": 32, "normal": 256, "final": 2048},
    "render.noise": {"draft": 0.1, "normal": 0.04, "final": 0.02},
}
# The parameters that are fields of a request as they are.
_UNCHANGED = "scene", "frames", "device", "backend", "workers", "scheduler", "reference"


def _parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", text)
    if not match:
        raise InputError(f"--size {text}: expected a width and a height, as in 640x360")
    return int(match[1]), int(match[2])


def _parse_external(pairs: list[str]) -> dict[str, str]:
    """Return the folder for each name, from texts of the form NAME=DIR."""
    folders = {}
    for pair in pairs:
        name, _, folder = pair.partition("=")
        if not folder or name in folders:
            raise InputError(f"--external {pair}: expected NAME=DIR, each with a name of its own")
        folders[name] = folder
    return folders


def _implied_overrides(quality: str | None, up: str | None) -> dict[str, object]:
    """Return the scene keys that --quality and --up stand for."""
    overrides: dict[str, object] = {}
    if quality:
        overrides |= {key: values[Quality(quality)] for key, values in _QUALITY_KEYS.items()}
    if up:
        overrides["input.up"] = up.lower()
    return overrides


def request_from(parameters: dict[str, Any], progress: "Progress") -> "Request":
    """Return the request for a command's `parameters`. Each command has only some of them."""
    from volfluid.pipeline.request import Request, split_methods
    from volfluid.scene.loading.overrides import parse_settings

    implied = _implied_overrides(parameters.get("quality"), parameters.get("up"))
    explicit = parse_settings(parameters.get("settings") or [])
    methods = parameters.get("methods")
    output = parameters.get("output")
    return Request(
        parameters["source"],
        Path(output) if output else None,
        overrides=implied | explicit,
        methods=None if methods is None else split_methods(methods),
        size=_parse_size(parameters.get("size")),
        external=_parse_external(parameters.get("external") or []),
        implied=implied.keys() - explicit.keys(),
        progress=progress,
        others=parameters.get("others") or (),
        **{name: parameters[name] for name in _UNCHANGED if name in parameters},
    )
