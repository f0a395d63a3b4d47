"""The `volfluid` command. What needs torch is imported only once a command runs."""

import enum
import io
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Context, Option

from volfluid import __version__
from volfluid.cli import doctor, options, utilities
from volfluid.cli.console import (
    print_facts,
    print_inventory,
    print_scores,
    reporting,
    say,
    say_times,
)
from volfluid.cli.starting import start_quickly
from volfluid.core.errors import InputError, OverrideError, VolfluidError

if TYPE_CHECKING:
    from volfluid.pipeline.request import Request
    from volfluid.pipeline.results import Outcome

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
MeshFormat = enum.StrEnum("MeshFormat", "obj ply vtp stl glb")
PictureFormat = enum.StrEnum("PictureFormat", "png exr")
TableFormat = enum.StrEnum("TableFormat", "table json csv latex")
ExportFormat = enum.StrEnum("ExportFormat", "vtk ply npy vti vdb usd")


def _version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _volfluid(
    context: Context,
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Liquid particles in; meshes, pictures and video out."""
    context.meta["began"] = time.perf_counter()


def _carry_out(
    context: Context,
    command: Callable[["Request"], "Outcome"],
    table: Callable[[dict[str, Any]], str] | None = None,
) -> "Outcome":
    """Run a `command` with progress, and print what came of it, or else its scores as a `table`."""
    with reporting() as progress:
        outcome = command(options.request_from(context.params, progress))
    if table:
        print(table(outcome.metrics), end="")
    else:
        if outcome.metrics:
            print_scores(outcome.metrics)
        print(outcome.folder)
    say_times(outcome.seconds, time.perf_counter() - context.meta["began"])
    if outcome.faults:
        raise InputError(f"{len(outcome.faults)} frame(s) could not be read; the others are done")
    return outcome


@app.command()
def compare(
    context: Context,
    source: options.Source,
    others: options.Others = None,
    output: options.Output = None,
    methods: options.Methods = None,
    size: options.Size = None,
    frames: options.Frames = None,
    quality: options.Preset = None,
    settings: options.Settings = None,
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
    from volfluid.pipeline import comparing
    from volfluid.report.page import write_report

    _carry_out(context, lambda request: comparing.compare(request, write_report))


@app.command()
def simulate(
    context: Context,
    source: options.Source,
    output: options.Output = None,
    frames: options.Frames = None,
    settings: options.Settings = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
) -> None:
    """Particles only."""
    from volfluid.pipeline import commands

    _carry_out(context, commands.simulate)


@app.command()
def mesh(
    context: Context,
    source: options.Source,
    output: options.Output = None,
    suffix: Annotated[
        MeshFormat, Option("--format", help="PLY and VTP also carry velocities.")
    ] = MeshFormat.obj,
    frames: options.Frames = None,
    quality: options.Preset = None,
    settings: options.Settings = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """A closed mesh for each frame."""
    from volfluid.pipeline import exporting

    _carry_out(context, lambda request: exporting.mesh(request, suffix.value))


@app.command()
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
    quality: options.Preset = None,
    settings: options.Settings = None,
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
    from volfluid.pipeline import commands

    if views is None:
        _carry_out(context, lambda request: commands.render(request, suffix.value))
    else:
        _carry_out(context, lambda request: commands.render_views(request, views, suffix.value))


@app.command()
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
    settings: options.Settings = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
    device: options.Device = "auto",
    backend: options.Backend = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Each frame's particles and whitewater, or its volume, or one animated scene."""
    from volfluid.pipeline import exporting

    _carry_out(context, lambda request: exporting.export(request, suffix.value))


@app.command()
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
    settings: options.Settings = None,
    reference: options.Reference = None,
    external: options.External = None,
    device: options.Device = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    form: Annotated[
        TableFormat, Option("--format", help="All but table print the scores and nothing else.")
    ] = TableFormat.table,
) -> None:
    """Scores, printed and stored."""
    from volfluid.metrics.requirements import Requirement
    from volfluid.metrics.tables import FORMATS
    from volfluid.pipeline import comparing
    from volfluid.report.page import write_report

    conditions, table = [Requirement.parse(text) for text in require or []], FORMATS.get(form)
    scores = _carry_out(
        context, lambda asked: comparing.metrics(asked, write_report), table
    ).metrics
    if failures := [failure for one in conditions if (failure := one.failure(scores))]:
        raise VolfluidError("; ".join(failures))


@app.command()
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
    from volfluid.pipeline import comparing
    from volfluid.report.figure import FigureLayout

    layout = FigureLayout(file, zoom or [])
    _carry_out(
        context, lambda asked: comparing.figure(asked, frame, file, layout.check, layout.write)
    )


@app.command()
def info(
    context: Context,
    source: options.Source,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    settings: options.Settings = None,
    scene: options.SceneFile = None,
    up: options.Up = None,
) -> None:
    """The number of frames, what the first one holds, and a run's files with other settings."""
    began = time.perf_counter()
    with reporting() as progress:
        from volfluid.pipeline.inputs.describing import describe
        from volfluid.pipeline.inputs.inventory import inventory

        request = options.request_from(context.params, progress)
        facts = describe(request)
        of_run = inventory(request)
    if as_json:
        print(json.dumps(facts | of_run))
    else:
        print_facts(facts)
        print_inventory(of_run)
    say_times({}, time.perf_counter() - began)


@app.command()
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
    settings: options.Settings = None,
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

        request = options.request_from(context.params, progress)
        serve(request, host, port, look, lambda line: print(line, flush=True))


for _command in (
    utilities.scenes,
    utilities.new,
    doctor.doctor,
    utilities.restore,
    utilities.clean,
):
    app.command()(_command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a folder's name may be no Unicode
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    start_quickly()
    try:
        app(prog_name="volfluid")
    except OverrideError as error:
        say("error: --set " + error.problem)
        sys.exit(2)
    except VolfluidError as error:
        say("error: " + error.message)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        say("error: out of memory; lower --size or surface.cells_per_spacing, and run it again")
        sys.exit(1)
    except SystemExit as stop:
        if stop.code != 130:  # which is how typer ends on Ctrl-C
            raise
        say("stopped; the same command goes on from here")
        sys.exit(1)
