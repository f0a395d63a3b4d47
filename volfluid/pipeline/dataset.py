"""A ring of views of each frame, laid out as NeRF and Gaussian-splatting code expects."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np

from volfluid.core.errors import InputError
from volfluid.formats.files import write_json
from volfluid.pipeline.cache.keys import digest, merged
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.outputs.views import LAYERS, ring_camera, store_view
from volfluid.pipeline.panels import method_panel
from volfluid.pipeline.run import Run
from volfluid.renderers.camera import camera_view, intrinsics, to_world
from volfluid.renderers.registry import check_drawable
from volfluid.renderers.renderer import check_size
from volfluid.scene.axes import world_scene
from volfluid.scene.layers import layer_of

_MOST_VIEWS, _HELD_OUT = 1000, 8  # every eighth view is a test view, as in the NeRF papers
_ALL, _SPLITS = "transforms.json", ("train", "val", "test")


class Dataset:
    """Names the pictures, masks and depth maps of each view, and writes their cameras."""

    def __init__(self, run: Run, count: int, suffix: str) -> None:
        request, source = run.request, run.source
        if not 1 <= count <= _MOST_VIEWS:
            raise InputError(f"--views {count}: expected a number from 1 to {_MOST_VIEWS:,}")
        usual = layer_of(source.scene).methods
        spec, *more = request.methods or ["raymarch" if "raymarch" in usual else usual[0]]
        if more or request.external or suffix != "png":
            raise InputError("--views writes PNGs by one method; name one, and no --external")
        self._run, self._count, self.panel = run, count, method_panel(spec, source)
        if self.panel.method and self.panel.method.needs == "texture":
            raise InputError("--views: 2D smoke has only one view; leave the option out")
        check_size(source.size)
        check_drawable(self.panel.method, self.panel.scene, run.producer.sample)
        self._camera = camera = world_scene(self.panel.scene).camera
        # Millimetres, which readers assume, unless 16 bits of them do not span the scene.
        span = 2 * float(np.linalg.norm(np.subtract(camera.position or 0, camera.look_at or 0)))
        self._unit = 10.0 ** max(math.ceil(math.log10(span / 0xFFFF)), -3)
        self.cache_keys = {"views": digest(self.panel.cache_key, count)}
        self.summaries = [_ALL, *(f"transforms_{split}.json" for split in _SPLITS)]

    def _name(self, view: int, layer: str, ref: FrameRef) -> str:
        return frame_name(f"{LAYERS[layer]}/view_{view:02d}", ref.number, "png")

    def _keys(self, ref: FrameRef) -> dict[str, str]:
        frame = self._run.producer.keys_of(ref, whitewater=True)
        return merged(frame, self._run.render_keys, self.cache_keys)

    def outputs(self, ref: FrameRef) -> list[Output]:
        store = functools.partial(store_view, self.panel, self._run.source.size, self._unit)
        return [
            Output(
                self._name(view, layer, ref),
                self._keys(ref),
                functools.partial(store, view / self._count, layer),
            )
            for view in range(self._count)
            for layer in LAYERS
        ]

    def _entry(self, ref: FrameRef, index: int, share: float) -> dict[str, Any]:
        camera = ring_camera(self._camera, ref.time, index / self._count)
        view = camera_view(camera, ref.time, self._run.source.size)
        picture, mask, depth = (self._name(index, layer, ref) for layer in LAYERS)
        entry: dict[str, Any] = {"file_path": picture, "mask_path": mask, "depth_file_path": depth}
        entry |= {"transform_matrix": to_world(view).tolist()}
        entry |= zip(("fl_x", "fl_y", "cx", "cy"), intrinsics(view), strict=True)
        return entry | {"time": share, "seconds": ref.time, "frame": ref.number, "view": index}

    def write_transforms(self) -> None:
        """List every frame that the folder has all views of."""
        run, (width, height) = self._run, self._run.source.size
        refs = run.held(
            lambda ref: all(run.manifest.has(one.name, one.cache_keys) for one in self.outputs(ref))
        )
        start, span = refs[0].time, refs[-1].time - refs[0].time or 1.0
        entries = [
            self._entry(ref, view, (ref.time - start) / span)
            for ref in refs
            for view in range(self._count)
        ]
        shared = {key: entries[0][key] for key in ("fl_x", "fl_y", "cx", "cy")}
        shared |= {"w": width, "h": height, "camera_model": "OPENCV"}
        shared["camera_angle_x"] = 2 * math.atan(width / 2 / shared["fl_x"])
        shared["integer_depth_scale"] = self._unit

        def write(split: str | None, path: Path) -> None:
            chosen = entries
            if split:  # whose readers add the suffix themselves
                is_test = split != "train"
                chosen = [e for e in entries if (e["view"] % _HELD_OUT == _HELD_OUT - 1) == is_test]
                chosen = [e | {"file_path": e["file_path"][:-4]} for e in chosen or entries[-1:]]
            write_json(path, shared | {"frames": chosen})

        cache_keys = merged(run.render_keys, self.cache_keys)
        for name, split in zip(self.summaries, (None, *_SPLITS), strict=True):
            run.summary(name, refs, cache_keys, "storing", functools.partial(write, split))
