"""`doctor`: what this machine has, and whether its GPU gives the CPU's results."""

import importlib.util
import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated

from typer import Option

from volfluid.cli import options
from volfluid.cli.console import say
from volfluid.core.errors import InputError, VolfluidError

_NO_GPU = "only NVIDIA's GPUs can be used, with their driver and a CUDA build of torch"
_SPACING, _SIZE = 0.02, (640, 360)  # as in the demo


def _device(name: str) -> tuple[bool, str]:
    import torch

    from volfluid.core.runtime.devices import count_gpus, select_device

    cpu = f"cpu with {torch.get_num_threads()} threads"
    count, fault = count_gpus()
    if name == "auto" and not count:
        return not fault, f"{cpu}; {fault or _NO_GPU}"
    try:
        device = select_device("cuda" if name == "auto" else name)
    except InputError:
        raise
    except VolfluidError as error:
        return False, str(error)
    if device.type == "cpu":
        return True, cpu
    major, minor = torch.cuda.get_device_capability(device)
    return True, f"{device} of {count}, {torch.cuda.get_device_name(device)}, sm_{major}{minor}"


def _findings(device: str) -> Iterator[tuple[str, bool, str]]:
    """Yield what was checked, whether it is there, and what was found or else the cure."""
    import av

    from volfluid.core.runtime.kernel_cache import cache_folder, usual_cache_folder
    from volfluid.renderers.methods.mesh_raster.opengl import MISSING, USES_EGL, has_opengl

    yield "device", *_device(device)
    can_raster = has_opengl()
    yield (
        "EGL" if USES_EGL else "OpenGL",
        can_raster,
        "mesh-raster can run" if can_raster else MISSING,
    )
    encodes = "libx264" in av.codecs_available
    cure = "this build of av has no x264; run 'pip install --force-reinstall --only-binary av av'"
    yield "encoder", encodes, f"x264, from av {av.__version__}" if encodes else cure
    folder = cache_folder()
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    cure = f"{usual_cache_folder()} is read-only, so each run compiles anew; set XDG_CACHE_HOME"
    kept = folder == usual_cache_folder()
    yield "kernel cache", kept, f"{size / 1e6:.0f} MB in {folder}" if kept else cure
    for extra, module in (("cluster", "distributed"), ("usd", "pxr"), ("viewer", "viser")):
        there = importlib.util.find_spec(module) is not None
        yield (
            extra,
            there,
            module if there else f"optional; install volfluid with the [{extra}] extra",
        )


def _compare_devices(name: str) -> None:
    import torch

    from volfluid.core.runtime import select_device
    from volfluid.pipeline.agreement import agreements, stages

    if (gpu := select_device("cuda" if name == "auto" else name)).type != "cuda":
        raise InputError("--gpu compares a GPU with the CPU; use --device cuda, or leave it out")
    say("running every stage twice on each device; the first time, compiling takes minutes")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("volfluid", "quadrants", "torch"))
    print(f"\n{libraries}, CUDA {torch.version.cuda}, Python {platform.python_version()}")
    print(f"{platform.platform()}, {torch.get_num_threads()} threads\n")
    print(f"| {'stage':<14} | CPU, ms | GPU, ms | difference | result |\n|---|--:|--:|--:|---|")
    faults = 0
    for row in agreements(stages(_SPACING, _SIZE), gpu):
        times = f"{1e3 * row.cpu_seconds:7.1f} | {1e3 * row.gpu_seconds:7.1f}"
        result = row.fault or "ok"
        print(f"| {row.stage:<14} | {times} | {row.difference:10.1e} | {result} |", flush=True)
        faults += row.fault is not None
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
    for name, there, text in _findings(device):
        print(f"{name:<14}{'ok' if there else 'missing':<9}{text}")
    if gpu:
        _compare_devices(device)
