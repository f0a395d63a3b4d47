"""The commands that write files for other programs: `mesh` and `export`."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.core.particles import require_attributes
from volfluid.core.runtime import select_device
from volfluid.formats.files import copy_file, file_digest
from volfluid.formats.images import write_exr
from volfluid.formats.meshes import CARRY_ATTRIBUTES
from volfluid.formats.particles.readers.usd import NO_USD, has_usd
from volfluid.formats.titles import titles_for
from volfluid.formats.vtk import write_collection
from volfluid.pipeline.cache.assets import store_asset
from volfluid.pipeline.cache.keys import digest, merged
from volfluid.pipeline.cache.kinds import CAMERAS
from volfluid.pipeline.cache.store import frame_name, read_whole_frame
from volfluid.pipeline.drawing import mesh_output
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.sources import Source, open_source
from volfluid.pipeline.outputs import exports
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.run import Run
from volfluid.pipeline.unused import notice_unused
from volfluid.renderers.lights.sky import sky_map
from volfluid.scene.axes import world_scene
from volfluid.scene.layers import layer_of

_COLLECTION, _STAGE, _SCRIPT = "meshes.pvd", "scene.usdc", "open_in_blender.py"


def _require_attributes(run: Run) -> None:
    if names := run.source.scene.mesh.attributes:
        require_attributes(run.producer.sample(), names, "mesh.attributes")


def _write_collection(run: Run) -> None:
    """List all the .vtp meshes that the folder holds."""
    outputs = {ref.number: mesh_output(run, ref, "vtp") for ref in run.source.refs}
    refs = run.held(
        lambda ref: run.manifest.has(outputs[ref.number].name, outputs[ref.number].cache_keys)
    )
    times = {outputs[ref.number].name: ref.time for ref in refs}
    cache_keys = merged(run.surface_keys, run.mesh_keys)
    run.summary(
        _COLLECTION, refs, cache_keys, "storing", lambda path: write_collection(path, times)
    )


def mesh(request: Request, suffix: str) -> Outcome:
    run = Run(request, open_source(request))
    if carries := f".{suffix}" in CARRY_ATTRIBUTES:
        _require_attributes(run)
    notice_unused(run.source, None, has_attributes=carries)
    summaries = [CAMERAS, *[_COLLECTION] * (suffix == "vtp")]
    with run.making(lambda ref: [mesh_output(run, ref, suffix)], {}, summaries):
        run.write_cameras()
        if suffix == "vtp":
            _write_collection(run)
    return run.outcome()


def _time_codes(source: Source) -> tuple[dict[int, int], float]:
    """Return each frame's time code by its number, and how many of them make a second.

    They are the numbers themselves, unless those count a solver's steps.
    """
    numbers, first, last = [ref.number for ref in source.refs], source.refs[0], source.refs[-1]
    are_steps = min((b - a for a, b in itertools.pairwise(numbers)), default=1) > 1
    codes = list(range(len(numbers))) if are_steps else numbers
    span = last.time - first.time
    rate = (codes[-1] - codes[0]) / span if span else source.scene.time.fps
    return dict(zip(numbers, codes, strict=True)), float(f"{rate:.6g}")


def _write_stage(run: Run, path: Path) -> None:
    from volfluid.pipeline.outputs.usd_scene import write_stage

    source, scene, (codes, rate) = run.source, run.source.scene, _time_codes(run.source)
    rest = world_scene(scene), select_device(run.request.device), source.backend
    if sky := scene.environment.sky_file:  # so that the stage moves with its folder
        around = scene.environment.model_copy(update={"sky": f"./{store_asset(run.manifest, sky)}"})
        scene = scene.model_copy(update={"environment": around})

    def frames() -> Iterator[FrameWork]:
        for done, ref in enumerate(run.refs):
            run.request.progress("writing USD", done, len(run.refs))
            load = functools.partial(read_whole_frame, source.folder, ref.number, *rest)
            yield FrameWork(source.folder, ref.number, source.scene, load)
        run.request.progress("writing USD", len(run.refs), len(run.refs))

    write_stage(path, scene, source.size, frames(), [codes[ref.number] for ref in run.refs], rate)


def _export_stage(run: Run) -> None:
    if (layer := layer_of(run.source.scene)).points != "particles":
        other = "vtk" if layer.points else "vdb"
        raise InputError(f"USD holds a liquid; export {layer.name} with --format {other}")
    if not has_usd():
        raise InputError(f"--format usd {NO_USD}")
    from volfluid.pipeline.outputs.usd_scene import SKY_FILE

    _require_attributes(run)
    script = Path(exports.__file__).with_name(_SCRIPT)
    cache_keys = merged(run.surface_keys, run.mesh_keys, run.render_keys)
    sky = sky_map(world_scene(run.source.scene).environment)
    summaries = [CAMERAS, _STAGE, _SCRIPT]
    if sky is not None:
        summaries.append(SKY_FILE)
    with run.making(lambda ref: [], {}, summaries):
        run.write_cameras()
        if sky is not None:
            planes = dict(zip("RGB", sky.transpose(2, 0, 1), strict=True))
            run.summary(
                SKY_FILE, [], run.render_keys, "storing", lambda to: write_exr(to, planes, {})
            )
        cache_keys["stage"] = digest([ref.number for ref in run.refs])
        run.summary(
            _STAGE, run.refs, cache_keys, "writing USD", functools.partial(_write_stage, run)
        )
        own = {"script": digest(file_digest(script))}
        run.summary(_SCRIPT, [], own, "storing", functools.partial(copy_file, script))


def export(request: Request, suffix: str) -> Outcome:
    """Write points as "vtk" or "ply", the volume as "npy", "vti" or "vdb", or all as "usd"."""
    run = Run(request, open_source(request))
    scene = run.source.scene
    main = layer_of(scene)
    layers = [*filter(None, [main.points]), *["whitewater"] * scene.whitewater.enabled]
    if main.points is None and suffix in ("vtk", "ply"):
        raise InputError(
            f"{main.name} has no particles; export its volume with --format vdb, vti or npy"
        )

    titles = titles_for(scene.input.unit, scene.input.up)  # which a file of points states
    title_keys = {"titles": digest(titles)} if titles else {}

    def outputs(ref: FrameRef) -> list[Output]:
        if suffix in ("npy", "vti", "vdb"):
            cache_keys = merged(run.producer.keys_of(ref), run.surface_keys)
            write = exports.export_sparse_volume if suffix == "vdb" else exports.export_volume
            return [Output(frame_name("volumes", ref.number, suffix), cache_keys, write)]
        return [
            Output(
                frame_name(f"points/{layer}", ref.number, suffix),
                run.producer.keys_of(ref, whitewater=layer == "whitewater") | title_keys,
                functools.partial(exports.export_points, layer),
            )
            for layer in layers
        ]

    notice_unused(run.source, None)
    if suffix == "usd":
        _export_stage(run)
    else:
        with run.making(outputs, {}, [CAMERAS]):
            run.write_cameras()
    return run.outcome()
