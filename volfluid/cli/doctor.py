"""`doctor`: what this machine has, and whether its GPU gives the CPU's results."""

import importlib.util
import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated, NamedTuple

from typer import Option

from volfluid.cli import options
from volfluid.cli.console import say
from volfluid.core.errors import InputError, VolfluidError
from volfluid.core.options import with_flags

_NO_GPU = "only NVIDIA's GPUs can be used, with their driver and a CUDA build of torch"
# The devices are compared at the demo's spacing and size.
_SPACING = 0.02
_SIZE = 640, 360
_EXTRAS = {"cluster": "distributed", "usd": "pxr", "viewer": "viser"}  # and the module of each


class _Finding(NamedTuple):
    """The result of one check."""

    is_ok: bool
    text: str  # what was found, or else the cure


def _device(name: str) -> _Finding:
    """Describe the device that `name` selects. Having no GPU is no fault, unless one is broken."""
    import torch

    from volfluid.core.runtime.devices import count_gpus, select_device

    cpu = f"cpu with {torch.get_num_threads()} threads"
    count, fault = count_gpus()
    if name == "auto" and not count:
        return _Finding(not fault, f"{cpu}; " + (fault or _NO_GPU))

    try:
        device = select_device("cuda" if name == "auto" else name)
    except InputError:
        raise
    except VolfluidError as error:
        return _Finding(False, error.message)
    if device.type == "cpu":
        return _Finding(True, cpu)

    model = torch.cuda.get_device_name(device)
    major, minor = torch.cuda.get_device_capability(device)
    return _Finding(True, f"{device} of {count}, {model}, sm_{major}{minor}")


def _encoder() -> _Finding:
    import av

    if "libx264" in av.codecs_available:
        return _Finding(True, f"x264, from av {av.__version__}")
    cure = "run 'pip install --force-reinstall --only-binary av av'"
    return _Finding(False, f"this build of av has no x264; {cure}")


def _kernel_cache() -> _Finding:
    """Give the cache's size, unless its usual folder cannot be written."""
    from volfluid.core.runtime.kernel_cache import cache_folder, usual_cache_folder

    folder = cache_folder()
    usual = usual_cache_folder()
    if folder != usual:
        text = f"{usual} is read-only, so each run compiles anew; set XDG_CACHE_HOME"
        return _Finding(False, text)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return _Finding(True, f"{size / 1e6:.0f} MB in {folder}")


def _extra(name: str, module: str) -> _Finding:
    if importlib.util.find_spec(module) is None:
        return _Finding(False, f"optional; install volfluid with the [{name}] extra")
    return _Finding(True, module)


def _findings(device: str) -> Iterator[tuple[str, _Finding]]:
    """Yield the name and the result of each check, as soon as it is known."""
    from volfluid.renderers.methods.mesh_raster.opengl import MISSING, USES_EGL, has_opengl

    yield "device", _device(device)
    opengl = _Finding(True, "mesh-raster can run") if has_opengl() else _Finding(False, MISSING)
    yield "EGL" if USES_EGL else "OpenGL", opengl
    yield "encoder", _encoder()
    yield "kernel cache", _kernel_cache()
    for name, module in _EXTRAS.items():
        yield name, _extra(name, module)


def _compare_devices(name: str) -> None:
    """Run every stage on the CPU and on a GPU, and print a Markdown table for a bug report."""
    import torch

    from volfluid.core.runtime import select_device
    from volfluid.pipeline.agreement import agreements, stages

    gpu = select_device("cuda" if name == "auto" else name)
    if gpu.type != "cuda":
        raise InputError("--gpu compares a GPU with the CPU; use --device cuda, or leave it out")
    say("running every stage twice on each device; the first time, compiling takes minutes")

    libraries = ", ".join(f"{one} {version(one)}" for one in ("volfluid", "quadrants", "torch"))
    print(f"\n{libraries}, CUDA {torch.version.cuda}, Python {platform.python_version()}")
    print(f"{platform.platform()}, {torch.get_num_threads()} threads\n")
    print(f"| {'stage':<14} | CPU, ms | GPU, ms | difference | result |\n|---|--:|--:|--:|---|")

    faults = 0
    for row in agreements(stages(_SPACING, _SIZE), gpu):
        times = f"{1e3 * row.cpu_seconds:7.1f} | {1e3 * row.gpu_seconds:7.1f}"
        result = with_flags(row.fault or "ok")
        print(f"| {row.stage:<14} | {times} | {row.difference:10.1e} | {result} |", flush=True)
        if row.fault is not None:
            faults += 1
    if faults:
        raise VolfluidError(
            f"{faults} stage(s) fail on {gpu}; use --device cpu, and report this output as a bug"
        )


def doctor(
    gpu: Annotated[
        bool, Option("--gpu", help="Also run every stage on the GPU and the CPU, and compare them.")
    ] = False,
    device: options.Device = "auto",
) -> None:
    """Check the device, OpenGL, the video encoder and the kernel cache."""
    for name, finding in _findings(device):
        status = "ok" if finding.is_ok else "missing"
        print(f"{name:<14}{status:<9}{with_flags(finding.text)}")
    if gpu:
        _compare_devices(device)
