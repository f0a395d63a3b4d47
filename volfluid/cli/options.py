"""The options that the commands share, and the request that they add up to."""

import enum
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from volfluid.core.errors import InputError

if TYPE_CHECKING:
    from volfluid.pipeline.request import Progress, Request


class Quality(enum.StrEnum):
    """The presets of `--quality`."""

    draft = "draft"
    normal = "normal"
    final = "final"


_QUALITIES = {
    Quality.draft: (1.5, 1, 4, 32, 0.1),
    Quality.normal: (2.0, 4, 10, 256, 0.04),
    Quality.final: (3.0, 16, 24, 2048, 0.02),
}
_QUALITY_KEYS = (
    "surface.cells_per_spacing",
    *(f"render.{key}" for key in ("antialias", "bounces", "samples", "noise")),
)

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A scene file, a bundled scene, a run folder, a particle file, a folder of them "
        "or a quoted glob.",
    ),
]
Others = Annotated[
    list[str] | None,
    Argument(metavar="[OTHER]...", help="Further sources, which are scored against the first."),
]
Run = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="DIR", help="The run folder. By default outputs/NAME."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a scene key, as in fluid.spacing=0.01. Repeatable.",
    ),
]
SceneFile = Annotated[
    str | None,
    Option("--scene", metavar="FILE", help="Camera, look and tank to lay over the source."),
]
Up = Annotated[str | None, Option("--up", metavar="y|z", help="The particle files' upward axis.")]
Frames = Annotated[
    str | None,
    Option("--frames", metavar="SLICE", help="10 for the first ten, or 10:20, or 0:60:5."),
]
Device = Annotated[str, Option("--device", metavar="auto|cpu|cuda[:N]", help="Where to compute.")]
Backend = Annotated[
    str | None,
    Option(
        "--backend",
        metavar="compiled|torch",
        help="Compiled kernels, or their slow plain-torch twins.",
    ),
]
Workers = Annotated[
    int | None, Option("--workers", metavar="N", help="Hand frames to N local Dask workers.")
]
Scheduler = Annotated[
    str | None,
    Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Hand frames to a Dask cluster that shares the run folder.",
    ),
]
Methods = Annotated[
    str | None,
    Option(
        "--methods",
        metavar="A,B",
        help="Of mesh-raster, mesh-trace, raymarch, screen, particles, scatter, pathtrace and "
        "texture. A variant is written raymarch:bounces=2.",
    ),
]
Size = Annotated[
    str | None,
    Option(
        "--size",
        metavar="WxH",
        help="Of each picture. By default 640x360, or as a run folder that is the source has it.",
    ),
]
Preset = Annotated[
    Quality | None,
    Option("--quality", help="Sets the resolution of the volume and the rays per pixel."),
]
Reference = Annotated[
    str | None,
    Option(
        "--reference",
        metavar="METHOD",
        help="What to score against. By default pathtrace, or the first source.",
    ),
]
External = Annotated[
    list[str] | None,
    Option(
        "--external",
        metavar="NAME=DIR",
        help="Add a folder of pictures or meshes as a method. Repeatable.",
    ),
]


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", text)):
        raise InputError(f"--size {text}: expected a width and a height, as in 640x360")
    return int(found[1]), int(found[2])


def _external(pairs: list[str]) -> dict[str, str]:
    named = {}
    for pair in pairs:
        name, _, folder = pair.partition("=")
        if not folder or name in named:
            raise InputError(f"--external {pair}: expected NAME=DIR, each with a name of its own")
        named[name] = folder
    return named


def request_from(given: dict[str, Any], progress: "Progress") -> "Request":
    """Turn a command's parameters into a request."""
    from volfluid.pipeline.panels import split_methods
    from volfluid.pipeline.request import Request
    from volfluid.scene.loading.overrides import parse_settings

    overrides: dict[str, Any] = {}
    if quality := given.get("quality"):
        overrides |= zip(_QUALITY_KEYS, _QUALITIES[Quality(quality)], strict=True)
    if up := given.get("up"):
        overrides["input.up"] = up.lower()
    plain = ("scene", "frames", "device", "backend", "workers", "scheduler", "reference")
    settings = parse_settings(given.get("settings") or [])
    methods, output = given.get("methods"), given.get("output")
    return Request(
        given["source"],
        Path(output) if output else None,
        overrides=overrides | settings,
        methods=None if methods is None else split_methods(methods),
        size=_size(given.get("size")),
        external=_external(given.get("external") or []),
        implied=overrides.keys() - settings.keys(),
        progress=progress,
        others=given.get("others") or (),
        **{name: given[name] for name in plain if name in given},
    )
