"""The `render` command: pictures and videos, or a dataset of views."""

from volfluid.pipeline.layout.paths import CAMERAS
from volfluid.pipeline.plans.dataset import DatasetOutputs
from volfluid.pipeline.plans.external import external_variants
from volfluid.pipeline.plans.pictures import PictureOutputs
from volfluid.pipeline.plans.unused import notice_unused_look
from volfluid.pipeline.plans.variants import method_variant, requested_specs
from volfluid.pipeline.plans.videos import check_video_size, video_files, write_variant_videos
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.runs.opening import open_job
from volfluid.pipeline.runs.plan import Plan
from volfluid.pipeline.runs.run import Run


def render(request: Request, suffix: str) -> Outcome:
    """Draw each frame by each method, as "png" or "exr", and make a video for each method."""
    run = Run(open_job(request, draws=True))
    job = run.job
    refs = job.requested_refs

    variants = [method_variant(spec, job) for spec in requested_specs(job)]
    external = external_variants(run, refs)
    pictures = PictureOutputs(run, variants + external.variants, refs, suffix)
    check_video_size(*job.size)
    job.notice_ignored_keys()
    notice_unused_look(job, pictures.variants)

    videos = video_files(job, [variant.name for variant in pictures.variants])
    plan = Plan(
        refs,
        pictures.outputs,
        summaries=[CAMERAS, *videos],
        cache_keys=pictures.cache_keys,
        drawing=pictures.drawing(external.copies),
    )
    with run.making(plan) as summaries:
        write_variant_videos(summaries, pictures.variants)
    return run.outcome()


def render_views(request: Request, count: int, suffix: str) -> Outcome:
    """Write a dataset of `count` views around each frame."""
    run = Run(open_job(request, draws=True, all_around=True))
    dataset = DatasetOutputs(run, count, suffix)
    run.job.notice_ignored_keys()
    notice_unused_look(run.job, [dataset.ring.variant])

    plan = Plan(run.job.requested_refs, dataset.outputs, dataset.summaries, dataset.cache_keys)
    with run.making(plan) as summaries:
        dataset.write_transforms(summaries)
    return run.outcome()
