"""The commands that store particles and pictures, and `clean`."""

from pathlib import Path

from volfluid.pipeline.cache.assets import unused_assets
from volfluid.pipeline.cache.changes import amount
from volfluid.pipeline.cache.manifest import PREVIOUS, is_run_folder, manifest_of
from volfluid.pipeline.dataset import Dataset
from volfluid.pipeline.drawing import chosen_panels, remember
from volfluid.pipeline.gallery import Gallery
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.request import Request
from volfluid.pipeline.rollouts import SOURCES
from volfluid.pipeline.run import CAMERAS, Outcome, Run
from volfluid.pipeline.unused import notice_unused


def _run(request: Request, *, draws: bool = False) -> Run:
    return Run(request, open_source(request, draws=draws))


def simulate(request: Request) -> Outcome:
    run = _run(request)
    notice_unused(run.source, None)
    with run.making(lambda ref: [], {}):
        if run.manifest.names(CAMERAS):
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
    run = Run(request, open_source(request, draws=True, all_around=True))
    dataset = Dataset(run, count, suffix)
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
