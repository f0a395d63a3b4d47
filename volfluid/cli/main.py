"""The `volfluid` command: the list of its subcommands, and how it ends on an error."""

import io
import sys
import time
from typing import Annotated, NoReturn

import typer
from typer import Context, Option

from volfluid import __version__
from volfluid.cli import commands, doctor, utilities
from volfluid.cli.console import say
from volfluid.cli.starting import start_quickly
from volfluid.core.errors import InputError, OverrideError, VolfluidError

_FAILURE = 1  # the exit statuses
_BAD_INPUT = 2
_INTERRUPTED = 130  # with which typer ends on Ctrl-C

_COMMANDS = (  # in the order of the help
    commands.compare,
    commands.simulate,
    commands.mesh,
    commands.render,
    commands.export,
    commands.metrics,
    commands.figure,
    commands.info,
    commands.view,
    utilities.scenes,
    utilities.new,
    doctor.doctor,
    utilities.restore,
    utilities.clean,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in _COMMANDS:
    app.command()(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: Context,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Liquid particles in; meshes, pictures and video out."""
    context.meta[commands.STARTED] = time.perf_counter()


def _fail(message: str, status: int) -> NoReturn:
    say("error: " + message)
    sys.exit(status)


def main() -> None:
    """Run the command line. An error that was raised on purpose is one line, with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a folder's name may be no Unicode
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    start_quickly()

    try:
        app(prog_name="volfluid")
    except OverrideError as error:
        _fail("--set " + error.problem, _BAD_INPUT)
    except InputError as error:
        _fail(error.message, _BAD_INPUT)
    except VolfluidError as error:
        _fail(error.message, _FAILURE)
    except MemoryError:
        cure = "lower --size or surface.cells_per_spacing, and run it again"
        _fail(f"out of memory; {cure}", _FAILURE)
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        say("stopped; the same command goes on from here")
        sys.exit(_FAILURE)
