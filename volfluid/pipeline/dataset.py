"""A ring of views of each frame, laid out as NeRF and Gaussian-splatting code expects."""

import functools
import math
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.formats.files import write_json
from volfluid.pipeline.cache.keys import digest, merged
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.transforms import SPLITS, Shot, Transforms, split_of
from volfluid.pipeline.outputs.views import LAYERS, depth_suffix, ring_camera, store_view
from volfluid.pipeline.panels import method_panel
from volfluid.pipeline.run import Run
from volfluid.renderers.camera import camera_at, camera_view
from volfluid.renderers.registry import check_drawable
from volfluid.renderers.renderer import check_size
from volfluid.scene.axes import world_scene
from volfluid.scene.layers import layer_of
from volfluid.scene.look import Camera
from volfluid.solids.shapes import Array

_MOST_VIEWS = 1000
_ALL = "transforms.json"


def _only_panel(run: Run, suffix: str) -> Panel:
    """Return the method that draws the views, if the request makes a dataset."""
    usual = layer_of(run.source.scene).methods
    spec, *more = run.request.methods or ["raymarch" if "raymarch" in usual else usual[0]]
    if more or run.request.external or suffix != "png":
        raise InputError("--views writes PNGs by one method; name one, and no --external")
    panel = method_panel(spec, run.source)
    if panel.method and panel.method.needs == "texture":
        raise InputError("--views: 2D smoke has only one view; leave the option out")
    check_size(run.source.size)
    check_drawable(panel.method, panel.scene, run.producer.sample)
    return panel


def _farthest_depth(camera: Camera, bounds: Array) -> float:
    """Return a bound on the depth of all that lies in the ring, or in the liquid's `bounds`."""
    farthest = 0.0
    for time in [key.time for key in camera.keyframes] or [0.0]:
        position, look_at, _ = camera_at(camera, time)
        distance = math.dist(position, look_at)
        to_corner = float(np.linalg.norm(np.abs(bounds - look_at).max(0)))
        farthest = max(farthest, distance + max(distance, to_corner))
    return farthest


def _notice_unusable(transforms: Transforms) -> None:
    """Say which readers cannot use the dataset that was asked for."""
    if empty := [split for split in SPLITS if not transforms.shots_of(split)]:
        log.warning(f"there are too few pictures for {' and '.join(empty)}; use --views 3 or more")
    if transforms.angle is None:
        log.warning(
            "the Blender and D-NeRF loaders cannot hold a camera with a zoom, a shift or a "
            f"pixel_aspect, and will refuse this dataset; Nerfstudio reads its {_ALL}"
        )


class Dataset:
    """Names the pictures, masks and depth maps of each view, and writes their cameras."""

    def __init__(self, run: Run, count: int, suffix: str) -> None:
        if not 1 <= count <= _MOST_VIEWS:
            raise InputError(f"--views {count}: expected a number from 1 to {_MOST_VIEWS:,}")
        self._run = run
        self._count = count
        self.panel = _only_panel(run, suffix)
        self._camera = world_scene(self.panel.scene).camera
        extent = run.source.extent
        farthest = _farthest_depth(self._camera, np.array(extent.bounds))
        self._depth_suffix = depth_suffix(extent.spacing, farthest)
        self.cache_keys = {"views": digest(self.panel.cache_key, count, self._depth_suffix)}
        self.summaries = [_ALL, *(f"transforms_{split}.json" for split in SPLITS)]

    def _name(self, view: int, layer: str, ref: FrameRef) -> str:
        suffix = self._depth_suffix if layer == "depth" else "png"
        return frame_name(f"{LAYERS[layer]}/view_{view:02d}", ref.number, suffix)

    def _keys(self, ref: FrameRef) -> dict[str, str]:
        frame = self._run.producer.keys_of(ref, whitewater=True)
        return merged(frame, self._run.render_keys, self.cache_keys)

    def outputs(self, ref: FrameRef) -> list[Output]:
        store = functools.partial(store_view, self.panel, self._run.source.size)
        return [
            Output(
                self._name(view, layer, ref),
                self._keys(ref),
                functools.partial(store, view / self._count, layer),
            )
            for view in range(self._count)
            for layer in LAYERS
        ]

    def _shot(self, ref: FrameRef, view: int, split: str) -> Shot:
        camera = ring_camera(self._camera, ref.time, view / self._count)
        return Shot(
            picture=self._name(view, "picture", ref),
            mask=self._name(view, "mask", ref),
            depth=self._name(view, "depth", ref),
            camera=camera_view(camera, ref.time, self._run.source.size),
            frame=ref.number,
            seconds=ref.time,
            view=view,
            split=split,
        )

    def write_transforms(self) -> None:
        """List every frame that the folder has all views of."""
        run = self._run
        refs = run.held(
            lambda ref: all(run.manifest.has(one.name, one.cache_keys) for one in self.outputs(ref))
        )
        shots = [
            self._shot(ref, view, split_of(view, self._count, index, len(refs)))
            for index, ref in enumerate(refs)
            for view in range(self._count)
        ]
        position, look_at, _ = camera_at(self._camera, refs[0].time)
        transforms = Transforms(shots, look_at, math.dist(position, look_at))
        _notice_unusable(transforms)

        def write(split: str | None, path: Path) -> None:
            write_json(path, transforms.part(split) if split else transforms.whole())

        cache_keys = merged(run.render_keys, self.cache_keys)
        for name, split in zip(self.summaries, (None, *SPLITS), strict=True):
            run.summary(name, refs, cache_keys, "storing", functools.partial(write, split))
