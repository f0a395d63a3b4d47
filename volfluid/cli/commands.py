"""The commands that work on a source. Each parses its options, calls the library and prints.

Their parameters reach `request_from` through the context. What needs torch is imported only once a
command runs, so that the help appears at once.
"""

import enum
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from volfluid.cli import options
from volfluid.cli.console import reporting, say_times
from volfluid.cli.printing import print_facts, print_inventory, print_scores
from volfluid.cli.requests import request_from
from volfluid.core.errors import InputError, VolfluidError

if TYPE_CHECKING:
    from volfluid.pipeline.request import Request
    from volfluid.pipeline.results import Outcome

STARTED = "started"  # the key in the context's `meta` of the time at which the command began

MeshFormat = enum.StrEnum("MeshFormat", "obj ply vtp stl glb")
PictureFormat = enum.StrEnum("PictureFormat", "png exr")
TableFormat = enum.StrEnum("TableFormat", "table json csv latex")
ExportFormat = enum.StrEnum("ExportFormat", "vtk ply npy vti vdb usd")


def _run(
    context: Context,
    command: Callable[["Request"], "Outcome"],
    format_scores: Callable[[dict[str, Any]], str] | None = None,
) -> "Outcome":
    """Run a `command` with progress, and print its scores and its run folder.

    With `format_scores`, only the text that this makes of the scores is printed.
    """
    with reporting() as progress:
        outcome = command(request_from(context.params, progress))

    if format_scores:
        print(format_scores(outcome.metrics), end="")
    else:
        if outcome.metrics:
            print_scores(outcome.metrics)
        print(outcome.folder)
    say_times(outcome.seconds, time.perf_counter() - context.meta[STARTED])

    if outcome.faults:
        raise InputError(f"{len(outcome.faults)} frame(s) could not be read; the others are done")
    return outcome


def compare(
    context: Context,
    source: options.Source,
    others: options.Others = None,
    output: options.Output = None,
    methods: options.Methods = None,
    size: options.Size = None,
    frames: options.Frames = None,
    quality: options.QualityPreset = None,
    settings: options.Overrides = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    reference: options.Reference = None,
    external: options.External = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """All of it: meshes, frames, a side-by-side video, scores and a report."""
    from volfluid.pipeline.commands import comparing
    from volfluid.report.page import write_report

    _run(context, lambda request: comparing.compare(request, write_report))


def simulate(
    context: Context,
    source: options.Source,
    output: options.Output = None,
    frames: options.Frames = None,
    settings: options.Overrides = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
) -> None:
    """Particles only."""
    from volfluid.pipeline.commands import simulating

    _run(context, simulating.simulate)


def mesh(
    context: Context,
    source: options.Source,
    output: options.Output = None,
    suffix: Annotated[
        MeshFormat, Option("--format", help="PLY and VTP also carry velocities.")
    ] = MeshFormat.obj,
    frames: options.Frames = None,
    quality: options.QualityPreset = None,
    settings: options.Overrides = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """A closed mesh for each frame."""
    from volfluid.pipeline.commands import exporting

    _run(context, lambda request: exporting.mesh(request, suffix.value))


def render(
    context: Context,
    source: options.Source,
    output: options.Output = None,
    methods: options.Methods = None,
    suffix: Annotated[
        PictureFormat, Option("--format", help="EXR is linear, with layers for compositing.")
    ] = PictureFormat.png,
    size: options.Size = None,
    frames: options.Frames = None,
    quality: options.QualityPreset = None,
    settings: options.Overrides = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    external: options.External = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    views: Annotated[
        int | None,
        Option(metavar="N", help="Write a NeRF dataset instead, from a ring of N cameras."),
    ] = None,
) -> None:
    """Frames and a video for each method."""
    from volfluid.pipeline.commands import rendering

    if views is None:
        _run(context, lambda request: rendering.render(request, suffix.value))
    else:
        _run(context, lambda request: rendering.render_views(request, views, suffix.value))


def export(
    context: Context,
    source: options.Source,
    output: options.Output = None,
    suffix: Annotated[
        ExportFormat,
        Option(
            "--format",
            help="vtk and ply hold points, npy, vti and vdb the volume, and usd the scene.",
        ),
    ] = ExportFormat.vtk,
    frames: options.Frames = None,
    settings: options.Overrides = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Each frame's particles and whitewater, or its volume, or one animated scene."""
    from volfluid.pipeline.commands import exporting

    _run(context, lambda request: exporting.export(request, suffix.value))


def metrics(
    context: Context,
    source: options.Run,
    require: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="Exit with 1 unless it holds, as in 'raymarch.flip<0.1'. Repeatable.",
        ),
    ] = None,
    methods: options.Methods = None,
    frames: options.Frames = None,
    settings: options.Overrides = None,
    reference: options.Reference = None,
    external: options.External = None,
    device: options.Device = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    table_format: Annotated[
        TableFormat, Option("--format", help="All but table print the scores and nothing else.")
    ] = TableFormat.table,
) -> None:
    """Scores, printed and stored."""
    from volfluid.metrics.requirements import Requirement
    from volfluid.metrics.tables import FORMATS
    from volfluid.pipeline.commands import comparing
    from volfluid.report.page import write_report

    requirements = [Requirement.parse(text) for text in require or []]
    outcome = _run(
        context,
        lambda request: comparing.metrics(request, write_report),
        FORMATS.get(table_format),
    )

    results = (requirement.failure(outcome.metrics) for requirement in requirements)
    failures = [failure for failure in results if failure]
    if failures:
        raise VolfluidError("; ".join(failures))


def figure(
    context: Context,
    source: options.Run,
    file: Annotated[Path, Option("-o", "--output", metavar="FILE", help="A .png or a .pdf.")],
    frame: Annotated[
        int | None, Option(metavar="N", help="Its number. By default, the middle scored frame.")
    ] = None,
    zoom: Annotated[
        list[str] | None,
        Option(metavar="X,Y,W,H", help="An inset, in pixels from the top left. Repeatable."),
    ] = None,
    device: options.Device = "auto",
) -> None:
    """One frame across the methods or sources, with insets, error maps and scores."""
    from volfluid.pipeline.commands import comparing
    from volfluid.report.figure import FigureLayout

    layout = FigureLayout(file, zoom or [])
    _run(
        context, lambda request: comparing.figure(request, frame, file, layout.check, layout.write)
    )


def info(
    context: Context,
    source: options.Source,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    settings: options.Overrides = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
) -> None:
    """The number of frames, what the first one holds, and a run's files with other settings."""
    with reporting() as progress:
        from volfluid.pipeline.commands.info import describe, inventory

        request = request_from(context.params, progress)
        facts = describe(request)
        of_run = inventory(request)
    if as_json:
        print(json.dumps(facts | of_run))
    else:
        print_facts(facts)
        print_inventory(of_run)
    say_times({}, time.perf_counter() - context.meta[STARTED])


def view(
    context: Context,
    source: options.Source,
    port: Annotated[
        int, Option(min=0, max=65535, help="If it is taken, the next free one is used.")
    ] = 8080,
    host: Annotated[
        str, Option(help="Anyone who can reach this address can use the viewer.")
    ] = "127.0.0.1",
    look: Annotated[
        Path, Option(metavar="FILE", help="Where the save button writes. It never replaces a file.")
    ] = Path("look.toml"),
    settings: options.Overrides = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    device: options.Device = "auto",
    size: Annotated[
        str | None, Option(metavar="WxH", help="Of the output's frame. By default 1280x720.")
    ] = None,
) -> None:
    """A live viewer in the browser."""
    with reporting(bar=False) as progress:
        from volfluid.viewer.server import serve

        request = request_from(context.params, progress)
        serve(request, host, port, look, lambda line: print(line, flush=True))
