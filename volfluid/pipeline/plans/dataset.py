"""A ring of views of each frame, laid out as NeRF and Gaussian-splatting code expects."""

import functools
import math
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.options import option
from volfluid.formats.files import write_json
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import KeyName, Subject, merged
from volfluid.pipeline.layout.paths import TRANSFORMS, frame_file
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.outputs.transforms import SPLITS, DatasetShot, Transforms, split_of
from volfluid.pipeline.outputs.views import CameraRing, ViewLayer, depth_suffix, store_view
from volfluid.pipeline.plans.variants import method_variant
from volfluid.pipeline.runs.run import Run
from volfluid.pipeline.runs.summaries import SummaryWriter
from volfluid.renderers.api.checks import check_drawable
from volfluid.renderers.api.sizes import check_size
from volfluid.renderers.cameras.placement import camera_at, camera_view
from volfluid.resolving import resolve
from volfluid.scene.layers import best_method
from volfluid.scene.settings import CameraSettings
from volfluid.solids.transforms import Array

_MOST_VIEWS = 1000  # a guard against a typing error: each view is three files for every frame
_SPLIT_FILES = {split: f"transforms_{split}.json" for split in SPLITS}


def _checked_ring(run: Run, suffix: str) -> CameraRing:
    """Return how the views are drawn, or refuse a request that makes no dataset."""
    job = run.job
    spec, *further = job.request.methods or [best_method(job.scene)]
    if further or job.request.external or suffix != "png":
        raise InputError(
            option("views") + " writes PNGs by one method; name one, and no " + option("external")
        )

    variant = method_variant(spec, job)
    if variant.method is None or variant.method.needs == "texture":
        raise InputError(option("views") + ": 2D smoke has only one view; leave the option out")
    check_size(job.size)
    check_drawable(variant.method, variant.scene, run.sample, run.renderer.assets)
    return CameraRing(variant, variant.method, resolve(variant.scene).camera, job.size)


def _farthest_depth(camera: CameraSettings, bounds: Array) -> float:
    """Return a bound on the depth of all that lies in the ring, or in the liquid's `bounds`."""
    farthest = 0.0
    for time in [keyframe.time for keyframe in camera.keyframes] or [0.0]:
        aim = camera_at(camera, time)
        distance = math.dist(aim.position, aim.look_at)
        to_corner = float(np.linalg.norm(np.abs(bounds - aim.look_at).max(0)))
        farthest = max(farthest, distance + max(distance, to_corner))
    return farthest


def _notice_unusable(transforms: Transforms) -> None:
    """Say which readers cannot use the dataset that was asked for."""
    empty = [split for split in SPLITS if not transforms.shots_of(split)]
    if empty:
        problem = f"there are too few pictures for {' and '.join(empty)}"
        log.warning(f"{problem}; use " + option("views", 3) + " or more")
    if transforms.angle is None:
        log.warning(
            "the Blender and D-NeRF loaders cannot hold a camera with a zoom, a shift or a "
            f"pixel_aspect, and will refuse this dataset; Nerfstudio reads its {TRANSFORMS}"
        )


class DatasetOutputs:
    """Names the picture, the mask and the depth map of each view, and writes their cameras.

    Attributes:
        ring: how the views are drawn.
        cache_keys: of the method, the number of views and the format of the depth.
        summaries: the names of the JSON files.
    """

    def __init__(self, run: Run, count: int, suffix: str) -> None:
        if not 1 <= count <= _MOST_VIEWS:
            raise InputError(
                option("views", count) + f": expected a number from 1 to {_MOST_VIEWS:,}"
            )
        self._job = run.job
        self._count = count
        self.ring = _checked_ring(run, suffix)

        extent = run.job.extent
        farthest = _farthest_depth(self.ring.camera, np.array(extent.bounds))
        self._depth_suffix = depth_suffix(extent.spacing, farthest)
        views_key = digest(self.ring.variant.cache_key, count, self._depth_suffix)
        self.cache_keys = {KeyName(Subject.VIEWS): views_key}
        self.summaries = [TRANSFORMS, *_SPLIT_FILES.values()]

    def _file(self, view: int, layer: ViewLayer, ref: FrameRef) -> str:
        suffix = self._depth_suffix if layer == ViewLayer.DEPTH else "png"
        return frame_file(f"{layer.value}view_{view:02d}/", ref.number, suffix)

    def outputs(self, ref: FrameRef) -> list[Output]:
        """Return the files of all views of a frame, those of one view together."""
        cache_keys = self._job.keys.of_picture(ref, self.cache_keys)
        outputs = []
        for view in range(self._count):
            for layer in ViewLayer:
                store = functools.partial(store_view, self.ring, view / self._count, layer)
                outputs.append(Output(self._file(view, layer, ref), cache_keys, store))
        return outputs

    def _shot(self, ref: FrameRef, view: int, split: str) -> DatasetShot:
        """Describe one view of one frame."""
        camera = self.ring.camera_at(ref.time, view / self._count)
        return DatasetShot(
            picture=self._file(view, ViewLayer.PICTURE, ref),
            mask=self._file(view, ViewLayer.MASK, ref),
            depth=self._file(view, ViewLayer.DEPTH, ref),
            camera=camera_view(camera, ref.time, self._job.size),
            frame=ref.number,
            seconds=ref.time,
            view=view,
            split=split,
        )

    def write_transforms(self, summaries: SummaryWriter) -> None:
        """List every frame that the folder has all views of."""
        refs = [ref for ref in summaries.held_refs() if all(map(summaries.has, self.outputs(ref)))]
        shots = [
            self._shot(ref, view, split_of(view, self._count, position, len(refs)))
            for position, ref in enumerate(refs)
            for view in range(self._count)
        ]
        aim = camera_at(self.ring.camera, refs[0].time)
        transforms = Transforms(shots, aim.look_at, math.dist(aim.position, aim.look_at))
        _notice_unusable(transforms)

        def write_split(split: str, path: Path) -> None:
            write_json(path, transforms.part(split))

        cache_keys = merged(self._job.keys.of_pictures, self.cache_keys)
        summaries.write(TRANSFORMS, refs, cache_keys, lambda to: write_json(to, transforms.whole()))
        for split, name in _SPLIT_FILES.items():
            summaries.write(name, refs, cache_keys, functools.partial(write_split, split))
