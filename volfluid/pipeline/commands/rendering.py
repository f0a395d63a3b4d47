"""The commands that store particles and pictures, and `clean`."""

from volfluid.pipeline.cache.kinds import CAMERAS
from volfluid.pipeline.dataset import Dataset
from volfluid.pipeline.drawing import chosen_panels, remember
from volfluid.pipeline.gallery import Gallery
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.run import Run
from volfluid.pipeline.unused import notice_unused


def _run(request: Request, *, draws: bool = False) -> Run:
    return Run(request, open_source(request, draws=draws))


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
