"""The small commands: `scenes`, `new` and `doctor`."""

import importlib.util
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument

from volfluid.cli.console import say
from volfluid.core.errors import InputError


def scenes() -> None:
    """List the bundled scenes."""
    from volfluid.scene.loader import bundled_scenes

    for name, path in bundled_scenes().items():
        print(f"{name:<18}{path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The file to write; .toml is added.")],
) -> None:
    """Write a commented scene to edit."""
    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(files("volfluid.cli").joinpath("new_scene.toml").read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}; choose another name"
        ) from None
    print(path)
    say(f"edit it, then run: volfluid compare {path}")


def _findings() -> Iterator[tuple[str, bool, str]]:
    """Yield what was checked, whether it is there, and what was found or else the cure."""
    import av
    import torch

    from volfluid.core.kernel_cache import cache_folder, usual_cache_folder
    from volfluid.renderers.egl import MISSING, has_egl

    if torch.cuda.is_available():
        yield "device", True, f"cuda, {torch.cuda.get_device_name()}"
    else:
        cure = "a GPU needs NVIDIA's driver and a CUDA build of torch"
        yield "device", True, f"cpu with {torch.get_num_threads()} threads; {cure}"
    yield "EGL", has_egl(), "mesh-raster can run" if has_egl() else MISSING
    encodes = "libx264" in av.codecs_available
    cure = "this build of av has no x264; run 'pip install --force-reinstall --only-binary av av'"
    yield "encoder", encodes, f"x264, from av {av.__version__}" if encodes else cure
    folder = cache_folder()
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    cure = f"{usual_cache_folder()} is read-only, so each run compiles anew; set XDG_CACHE_HOME"
    kept = folder == usual_cache_folder()
    yield "kernel cache", kept, f"{size / 1e6:.0f} MB in {folder}" if kept else cure
    for extra, module in (("cluster", "distributed"), ("viewer", "viser")):
        there = importlib.util.find_spec(module) is not None
        yield (
            extra,
            there,
            module if there else f"optional; install volfluid with the [{extra}] extra",
        )


def doctor() -> None:
    """Check the device, EGL, the video encoder and the kernel cache."""
    for name, there, text in _findings():
        print(f"{name:<14}{'ok' if there else 'missing':<9}{text}")
