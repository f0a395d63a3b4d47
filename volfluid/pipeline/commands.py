"""The commands that store particles, meshes, exports and pictures, and `clean`."""

import functools
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.core.particles import require_attributes
from volfluid.pipeline.cache.assets import unused_assets
from volfluid.pipeline.cache.changes import amount
from volfluid.pipeline.cache.keys import merged
from volfluid.pipeline.cache.manifest import PREVIOUS, is_run_folder, manifest_of
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.dataset import Dataset
from volfluid.pipeline.drawing import chosen_panels, mesh_output, remember
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.gallery import Gallery
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.outputs.exports import export_points, export_volume
from volfluid.pipeline.request import Request
from volfluid.pipeline.rollouts import SOURCES
from volfluid.pipeline.run import CAMERAS, Outcome, Run
from volfluid.pipeline.unused import notice_unused
from volfluid.scene.layers import layer_of


def _run(request: Request, *, draws: bool = False) -> Run:
    return Run(request, open_source(request, draws=draws))


def simulate(request: Request) -> Outcome:
    run = _run(request)
    notice_unused(run.source, None)
    with run.making(lambda ref: [], {}):
        if run.manifest.names(CAMERAS):
            run.write_cameras()
    return run.outcome()


def mesh(request: Request, suffix: str) -> Outcome:
    run = _run(request)
    if suffix == "ply" and (names := run.source.scene.mesh.attributes):
        require_attributes(run.producer.sample(), names, "mesh.attributes")
    notice_unused(run.source, None, suffix)
    with run.making(lambda ref: [mesh_output(run, ref, suffix)], {}, [CAMERAS]):
        run.write_cameras()
    return run.outcome()


def export(request: Request, suffix: str) -> Outcome:
    """Write points as "vtk" or "ply", or the volume as "npy" or "vti"."""
    run = _run(request)
    scene = run.source.scene
    main = layer_of(scene)
    layers = [*filter(None, [main.points]), *["whitewater"] * scene.whitewater.enabled]
    if main.points is None and suffix in ("vtk", "ply"):
        raise InputError(
            f"{main.name} has no particles; export its volume with --format vti or npy"
        )

    def outputs(ref: FrameRef) -> list[Output]:
        if suffix in ("npy", "vti"):
            cache_keys = merged(run.producer.keys_of(ref), run.surface_keys)
            return [Output(frame_name("volumes", ref.number, suffix), cache_keys, export_volume)]
        return [
            Output(
                frame_name(f"points/{layer}", ref.number, suffix),
                run.producer.keys_of(ref, whitewater=layer == "whitewater"),
                functools.partial(export_points, layer),
            )
            for layer in layers
        ]

    notice_unused(run.source, None)
    with run.making(outputs, {}, [CAMERAS]):
        run.write_cameras()
    return run.outcome()


def render(request: Request, suffix: str) -> Outcome:
    run = _run(request, draws=True)
    gallery = Gallery(run, chosen_panels(run), suffix)
    notice_unused(run.source, gallery.panels)
    remember(gallery)
    videos = gallery.video_names(*(panel.name for panel in gallery.panels))
    with run.making(gallery.outputs, gallery.cache_keys, [CAMERAS, *videos]):
        run.write_cameras()
        gallery.write_videos()
    return run.outcome()


def render_views(request: Request, count: int, suffix: str) -> Outcome:
    """Write a dataset of `count` views around each frame."""
    dataset = Dataset(run := _run(request, draws=True), count, suffix)
    notice_unused(run.source, [dataset.panel])
    with run.making(dataset.outputs, dataset.cache_keys, dataset.summaries):
        dataset.write_transforms()
    return run.outcome()


def clean(folder: Path) -> str:
    """Delete what a run has set aside, and the assets that it no longer uses. Return how much."""
    count = size = 0
    for one in [folder, *filter(is_run_folder, sorted(folder.glob(f"{SOURCES}/*")))]:
        with (manifest := manifest_of(one)).writing():
            names = manifest.names(PREVIOUS) + unused_assets(manifest)
            count, size = count + len(names), size + manifest.delete(names)
    return amount(count, size)
