"""The arguments and the options that several commands share, as annotations for typer."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Quality(enum.StrEnum):
    """The presets of `--quality`."""

    draft = "draft"
    normal = "normal"
    final = "final"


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
Overrides = Annotated[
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
QualityPreset = Annotated[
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
