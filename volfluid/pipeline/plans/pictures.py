"""The pictures of a run: a file for each variant and frame."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from volfluid.formats.images import read_picture, to_bytes
from volfluid.formats.video import Picture
from volfluid.metrics.images import display_values
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys.names import merged
from volfluid.pipeline.layout.paths import picture_file, picture_folder, stored_path
from volfluid.pipeline.layout.records import Drawing, ExternalCopy, FrameRef
from volfluid.pipeline.outputs.pictures import check_external_pictures, store_picture
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.plans.variants import require_distinct
from volfluid.pipeline.runs.run import Run
from volfluid.pipeline.runs.summaries import SummaryWriter
from volfluid.renderers.api.checks import check_drawable
from volfluid.renderers.api.plates import plates_of
from volfluid.renderers.api.sizes import check_size


def check_variant(
    variant: MethodVariant, run: Run, refs: Sequence[FrameRef], suffix: str = "png"
) -> None:
    """Refuse now what would fail at one of a variant's pictures."""
    check_drawable(variant.method, variant.scene, run.sample, run.renderer.assets)
    numbers = [ref.number for ref in refs]
    plates = plates_of(variant.scene, numbers)
    if plates:
        run.renderer.assets.plates.picture(plates[0])  # which refuses a damaged one
    if variant.method is None:
        files = [variant.files[number] for number in numbers]
        check_external_pictures(variant.spec, files, run.job.size, suffix)


class PictureOutputs:
    """Names the pictures of some variants, with their cache keys. Making one checks the variants.

    Attributes:
        variants: as they are drawn, which for EXR files is with their layers.
        cache_keys: of all those.
    """

    def __init__(
        self, run: Run, variants: list[MethodVariant], refs: Sequence[FrameRef], suffix: str = "png"
    ) -> None:
        require_distinct(variants)
        check_size(run.job.size)
        self._job = run.job
        self._suffix = suffix
        self.variants = [replace(variant, has_layers=suffix == "exr") for variant in variants]
        self.cache_keys = merged(*(variant.cache_keys for variant in self.variants))
        for variant in self.variants:
            check_variant(variant, run, refs, suffix)

    def outputs(self, ref: FrameRef) -> list[Output]:
        """Return each variant's picture of one frame."""
        outputs = []
        for variant in self.variants:
            of_frame = variant.at(ref.number)
            name = picture_file(variant.name, ref.number, self._suffix)
            cache_keys = self._job.keys.of_picture(ref, of_frame.cache_keys)
            store = functools.partial(store_picture, of_frame, self._job.size, variant.name)
            outputs.append(Output(name, cache_keys, store))
        return outputs

    def drawing(self, copies: Mapping[str, ExternalCopy]) -> Drawing:
        """Return the record of what is drawn, by which `metrics` can score it later."""
        request = self._job.request
        specs = [one.spec for one in self.variants if one.name not in request.external]
        external = {
            one.name: stored_path(Path(one.spec), self._job.folder)
            for one in self.variants
            if one.name in request.external
        }
        drawing = Drawing(
            folder=picture_folder(self.variants[0].name),
            frames=request.frames,
            methods=list(dict.fromkeys(specs)),
            external=external,
        )
        return drawing.updated(copies=dict(copies)) if copies else drawing


def stored_picture(summaries: SummaryWriter, variant: MethodVariant, ref: FrameRef) -> Path | None:
    """Return a variant's current picture of a frame, in either format, if the folder has one."""
    cache_keys = summaries.job.keys.of_picture(ref, variant.at(ref.number).cache_keys)
    for suffix in ("png", "exr"):
        name = picture_file(variant.name, ref.number, suffix)
        if summaries.manifest.has(name, cache_keys):
            return summaries.job.folder / name
    return None


def _read_as_srgb(path: Path) -> Picture:
    return read_picture(path) if path.suffix == ".png" else to_bytes(display_values(path))


def read_pictures(
    summaries: SummaryWriter, variant: MethodVariant, refs: Sequence[FrameRef]
) -> Iterator[Picture]:
    """Yield a variant's stored pictures. Another thread reads the next one meanwhile."""
    paths = filter(None, (stored_picture(summaries, variant, ref) for ref in refs))
    with ThreadPoolExecutor(1) as reader:
        pending = None
        for path in paths:
            following = reader.submit(_read_as_srgb, path)
            if pending is not None:
                yield pending.result()
            pending = following
        if pending is not None:
            yield pending.result()


def median_milliseconds(
    summaries: SummaryWriter, variant: MethodVariant, note: str = "ms"
) -> float | None:
    """Return the median of a timing of a variant's PNGs, or None if they were made elsewhere."""
    names = (picture_file(variant.name, ref.number) for ref in summaries.refs)
    notes = [summaries.manifest.notes(name) for name in names]
    if not all(note in one for one in notes):
        return None
    return round(median(float(one[note]) for one in notes), 1)
