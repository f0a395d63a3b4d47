"""The reference pictures and the error maps, on a few evenly spaced frames."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from volfluid.formats.files import file_digest
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys import stages
from volfluid.pipeline.keys.digests import digest, versioned
from volfluid.pipeline.keys.names import CacheKeys, KeyName, Subject, merged
from volfluid.pipeline.layout.paths import REFERENCE, error_map_file, frame_file
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.outputs.pictures import store_picture, store_preview
from volfluid.pipeline.outputs.scores import PreviousFrames, ScoreReference, store_error_map
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.plans.external import true_surfaces
from volfluid.pipeline.plans.pictures import check_variant
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.run import Run
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.tables.fields import Stage

# A path-traced reference of more pixels than this is drawn at half the size, to bound its time.
_MOST_TRACED_PIXELS = 1280 * 720


def _is_slow(reference: MethodVariant) -> bool:
    return reference.method == BUILT_IN["pathtrace"]


def _of_true_surface(reference: MethodVariant, surfaces: dict[int, Path]) -> MethodVariant:
    """Let a reference that draws a surface draw the true one, if there is one."""
    if not surfaces or not reference.draws_surface or reference.files:
        return reference
    return replace(
        reference,
        name=f"{reference.name}-truth",
        label=f"{reference.label} of the true surface",
        cache_key=digest(reference.cache_key),
        files=surfaces,
        has_exact_meshes=True,
    )


def _scoring_size(job: Job, reference: MethodVariant) -> Size:
    width, height = job.size
    scale = job.scene.metrics.scale
    if not scale:
        scale = 0.5 if _is_slow(reference) and width * height > _MOST_TRACED_PIXELS else 1.0
    return max(round(width * scale), 1), max(round(height * scale), 1)


def _evenly_spaced(refs: list[FrameRef], count: int) -> list[FrameRef]:
    """Return the middle frame of each of `count` equal parts."""
    return [refs[(2 * part + 1) * len(refs) // (2 * count)] for part in range(count)]


class ScoreOutputs:
    """Names the reference pictures and the error maps. An error map's notes hold its scores.

    Attributes:
        variants: that are scored.
        reference: that they are scored against.
        first_source: the first variant, if they are several sources.
        size: at which all are drawn for scoring.
        numbers: of the frames that are scored.
        cache_keys: of the reference and of how it is used.
    """

    def __init__(
        self,
        run: Run,
        variants: list[MethodVariant],
        reference: MethodVariant,
        refs: Sequence[FrameRef],
    ) -> None:
        job = run.job
        self._job = job
        self._true_surfaces = true_surfaces(job, refs)
        self.variants = variants
        self.first_source = variants[0] if job.request.others else None
        self.reference = _of_true_surface(reference, self._true_surfaces)
        if self.reference not in variants:  # which have been checked
            check_variant(self.reference, run, refs)
        self.size = _scoring_size(job, self.reference)

        readable = [ref for ref in refs if ref.number not in job.source.survey.faults]
        self._previous = {later.number: ref for ref, later in itertools.pairwise(readable)}
        count = min(job.scene.metrics.frames, len(readable))
        if self.first_source and not _is_slow(self.reference):
            count = len(readable)  # to show how the sources drift apart
        self.numbers = [ref.number for ref in _evenly_spaced(readable, count)]

        inputs = [file_digest(path) for path in self._true_surfaces.values()]
        if self.first_source:
            inputs.append("sources")
        key = digest(self.reference.cache_key, self.size, *inputs)
        self.cache_keys = {
            KeyName(Subject.REFERENCE): versioned(key, stages.VERSIONS[Stage.SCORES])
        }

    def reference_file(self, number: int) -> str:
        """Return the name of a frame's reference, which is linear unless it is a user's picture."""
        return frame_file(REFERENCE, number, "png" if self.reference.method is None else "exr")

    def outputs(self, ref: FrameRef) -> list[Output]:
        """Return the files that score a frame, whether or not it is among the `numbers`."""
        reference = self.reference.at(ref.number)
        cache_keys = self._job.keys.of_picture(ref, self.cache_keys)
        if reference.other_frames:
            cache_keys |= reference.cache_keys

        name = self.reference_file(ref.number)
        draw = functools.partial(store_picture, reference, self.size, "reference")
        outputs = [Output(name, cache_keys, draw)]
        preview = frame_file(REFERENCE, ref.number, "png")
        if preview != name:
            outputs.append(Output(preview, cache_keys, functools.partial(store_preview, name)))
        return outputs + [self._error_map(variant, ref, cache_keys) for variant in self.variants]

    def _error_map(self, variant: MethodVariant, ref: FrameRef, shared_keys: CacheKeys) -> Output:
        """Return the output that scores one variant on one frame."""
        number = ref.number
        of_frame = variant.at(number)
        cache_keys = merged(shared_keys, of_frame.cache_keys)

        previous = None
        if self.first_source and number in self._previous:
            previous, previous_key = self._previous_frames(variant, self._previous[number])
            cache_keys[KeyName(Subject.PREVIOUS_FRAME, variant.name, number)] = previous_key

        reference = ScoreReference(
            picture=self.reference_file(number),
            size=self.size,
            true_surface=self._true_surfaces.get(number),
            first_source=self.first_source,
            previous=previous,
        )
        score = functools.partial(store_error_map, of_frame, reference)
        return Output(error_map_file(variant.name, number), cache_keys, score)

    def _previous_frames(self, variant: MethodVariant, ref: FrameRef) -> tuple[PreviousFrames, str]:
        """Return how to load the first source's frame `ref` and the variant's, and their key."""
        stored = self._job.work_inputs.frames
        load_first = functools.partial(stored.read_without_whitewater, ref.number)
        other = variant.other_frames.get(ref.number)
        if other is None:
            return PreviousFrames(load_first, load_first), digest(ref.cache_key, ref.number, None)
        cache_key = digest(ref.cache_key, ref.number, other.cache_key)
        return PreviousFrames(other.load, load_first), cache_key
