"""The videos of a run: one for each variant, and one of all side by side."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.formats.video import LONGEST_SIDE, Picture, write_video
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import CacheKeys, KeyName, Subject, merged
from volfluid.pipeline.layout.paths import COMPARISON
from volfluid.pipeline.layout.records import FrameRef, frame_rate
from volfluid.pipeline.outputs.layouts import VideoLabel, grid, grid_shape, wipe
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.plans.pictures import median_milliseconds, read_pictures, stored_picture
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.summaries import SummaryWriter

# Makes a video's picture from those of its variants, and from how far in it is, from 0 to 1.
_Compose = Callable[[Sequence[Picture], float], Picture]


def video_files(job: Job, stems: Sequence[str]) -> list[str]:
    """Return the names of the videos with these `stems`: an MP4 each, and a GIF if asked for."""
    suffixes = ["mp4", "gif"] if job.scene.video.gif else ["mp4"]
    return [f"{stem}.{suffix}" for stem in stems for suffix in suffixes]


def check_video_size(width: int, height: int) -> None:
    if max(width, height) > LONGEST_SIDE:
        raise InputError(
            option("size") + f" gives a video of {width}x{height}, and the limit is "
            f"{LONGEST_SIDE:,} pixels on a side; lower it"
        )


def check_comparison_video(job: Job, count: int) -> None:
    """Refuse now if the scene's layout cannot show `count` variants."""
    width, height = job.size
    if job.scene.video.layout == "grid":
        columns, rows = grid_shape(count)
        check_video_size(width * columns, height * rows)
    elif count != 2:
        raise InputError(
            f'video.layout "wipe" shows exactly two methods, and there are {count}; name two with '
            + option("methods")
        )


def write_variant_videos(summaries: SummaryWriter, variants: Sequence[MethodVariant]) -> None:
    for variant in variants:
        _write_video(summaries, variant.name, [variant], {}, lambda pictures, _: pictures[0])


def write_comparison_video(summaries: SummaryWriter, variants: Sequence[MethodVariant]) -> None:
    """Write all variants side by side, each labelled with its time for a frame."""
    labels = []
    for variant in variants:
        milliseconds = median_milliseconds(summaries, variant)
        time = "" if milliseconds is None else f"   {milliseconds:,.0f} ms"
        labels.append(VideoLabel(variant.label + time))

    layout = summaries.job.scene.video.layout

    def compose(pictures: Sequence[Picture], progress: float) -> Picture:
        return grid(pictures, labels) if layout == "grid" else wipe(pictures, labels, progress)

    layout_key = digest(layout, [variant.name for variant in variants])
    _write_video(
        summaries, COMPARISON, variants, {KeyName(Subject.VIDEO_LAYOUT): layout_key}, compose
    )


def _video_rate(job: Job, refs: list[FrameRef]) -> float:
    """Return the frames a second: the user's, or else real time as far as the source allows."""
    real_rate = frame_rate(refs) or job.scene.time.fps
    slowest, fastest = job.source.traits.video_rates
    return job.scene.video.fps or min(max(real_rate, slowest), fastest)


def _write_video(
    summaries: SummaryWriter,
    stem: str,
    variants: Sequence[MethodVariant],
    own_keys: CacheKeys,
    compose: _Compose,
) -> None:
    """Write a video of every frame for which the folder has the pictures of all `variants`."""
    job = summaries.job
    refs = [
        ref
        for ref in summaries.held_refs()
        if all(stored_picture(summaries, variant, ref) for variant in variants)
    ]
    rate = _video_rate(job, refs)

    def composed() -> Iterator[Picture]:
        streams = [read_pictures(summaries, variant, refs) for variant in variants]
        for index, pictures in enumerate(zip(*streams, strict=True)):
            yield compose(pictures, index / len(refs))
            job.request.progress(f"video {stem}", index + 1, len(refs))

    def write(path: Path) -> None:
        write_video(path, composed(), rate)

    variant_keys = (variant.cache_keys for variant in variants)
    cache_keys = merged(job.keys.of_pictures, *variant_keys, own_keys)
    cache_keys[KeyName(Subject.VIDEO_RATE)] = digest(rate)
    for name in video_files(job, [stem]):
        summaries.write(name, refs, cache_keys, write, stage="video")
