"""The small commands: `scenes`, `new`, `restore` and `clean`."""

import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument

from volfluid.cli.console import reporting, say
from volfluid.core.errors import InputError

_Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]


def scenes() -> None:
    """List the bundled scenes."""
    from volfluid.scene.loader import bundled_scenes

    for name, path in bundled_scenes().items():
        first_line = path.read_text(encoding="utf-8").splitlines()[0]
        print(f"{name:<18}{first_line.lstrip('# ')}")


def _new_files(path: Path) -> dict[Path, bytes]:
    """Return the content of a new scene at `path`, and of the files that it needs beside it."""
    from volfluid.scene.loader import bundled_scenes, load_scene

    bundled = bundled_scenes().get(path.stem)
    if bundled is None:
        return {path: files("volfluid.cli").joinpath("new_scene.toml").read_bytes()}

    contents = {path: bundled.read_bytes()}
    for needed in map(Path, load_scene(bundled).files):
        content = needed.read_bytes()
        copy = path.with_name(needed.name)
        is_there = copy.is_file() and copy.read_bytes() == content
        if not is_there:
            contents[copy] = content
    return contents


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The file to write; .toml is added.")],
) -> None:
    """Write a commented scene to edit. The name of a bundled scene gives a copy of that one."""
    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    contents = _new_files(path)
    for target in contents:
        if target.exists():
            raise InputError(f"{target}: exists already; move it, or choose another name or folder")

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for target, content in contents.items():
            with target.open("xb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}; choose another name"
        ) from None
    print(path)
    say(f"edit it, then run: volfluid render {path} --methods raymarch")


def restore(
    run: _Run,
    number: Annotated[
        int | None,
        Argument(metavar="N", help="The number of a folder in previous/. By default the latest."),
    ] = None,
) -> None:
    """Bring back the files that a command moved to previous/, and the settings from before it."""
    with reporting(bar=False):
        from volfluid.pipeline.cache import restoring

        print(f"brought back {restoring.restore(run, number)}")


def clean(run: _Run) -> None:
    """Delete the files in previous/, which earlier settings made."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:  # the disk is full, and importing torch asks for this folder
        tempfile.tempdir = str(run)
    with reporting(bar=False):
        from volfluid.pipeline.cache import cleaning

        print(f"deleted {cleaning.clean(run)}")
