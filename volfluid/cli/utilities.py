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
        print(f"{name:<18}{path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The file to write; .toml is added.")],
) -> None:
    """Write a commented scene to edit. The name of a bundled scene gives a copy of that one."""
    from volfluid.scene.loader import bundled_scenes, load_scene

    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    bundled = bundled_scenes().get(path.stem)
    contents = {path: (bundled or files("volfluid.cli").joinpath("new_scene.toml")).read_bytes()}
    for needed in map(Path, load_scene(bundled).files if bundled else ()):
        copy = path.with_name(needed.name)
        if not (copy.is_file() and copy.read_bytes() == needed.read_bytes()):
            contents[copy] = needed.read_bytes()
    if taken := next((one for one in contents if one.exists()), None):
        raise InputError(f"{taken}: exists already; move it, or choose another name or folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for one, content in contents.items():
            with one.open("xb") as file:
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
