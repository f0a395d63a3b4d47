"""`mesh-raster`: pyrender rasterises the mesh's front and back, and `gbuffer` shades them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from volfluid.core.maths.tensors import unit
from volfluid.core.transfer import to_device
from volfluid.renderers.cameras.view import View, intrinsics, to_world
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.gbuffer import GBuffer, make_gbuffer, shade_deferred
from volfluid.renderers.method import Method
from volfluid.renderers.methods.mesh_raster.opengl import rasteriser
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.textures.images import least_nearby

# pyrender gets the depth of a parallel view wrong, so the sun is a pinhole this many views away.
_SUN_DISTANCE = 100.0
_NONE = 1e9


class _Raster:
    """A frame's mesh in pyrender, with its normals as vertex colours."""

    def __init__(self, prepared: PreparedFrame) -> None:
        self._pyrender, self._renderer = rasteriser()
        mesh, self._device = prepared.frame.mesh, prepared.device
        self._vertices = prepared.local_points(mesh.vertices).cpu().numpy()
        self._scene = self._pyrender.Scene(bg_color=(0.0, 0.0, 0.0, 0.0))
        self._sides = []  # the mesh, and the same turned inside out
        faces, colors = mesh.faces.cpu().numpy(), np.ones((len(self._vertices), 4), np.float32)
        colors[:, :3] = mesh.normals.cpu().numpy() / 2 + 0.5
        plain = self._pyrender.MetallicRoughnessMaterial(alphaMode="OPAQUE")
        for indices in (faces, faces[:, ::-1]) if len(faces) else ():
            part = self._pyrender.Primitive(
                self._vertices, color_0=colors, indices=indices, material=plain
            )
            self._sides.append(self._scene.add(self._pyrender.Mesh([part])).mesh)

    def _draw(self, view: View, *, back: bool, colored: bool) -> tuple[Any, Any]:
        """Return the colours and the depth of the nearest front or back."""
        for index, side in enumerate(self._sides):
            side.is_visible = index == back
        away = _SUN_DISTANCE * max(view.width, view.height) / view.focal * view.parallel
        focal = view.focal * (away + 1 - view.parallel)
        eye = np.array(view.position) - away * np.array(view.forward)
        depths = (self._vertices - eye.astype(np.float32)) @ np.array(view.forward, np.float32)
        near = max(float(depths.min(initial=_NONE)) - 1, 0.1)
        seen = replace(view, position=tuple(eye), focal=focal)
        far = float(depths.max(initial=near)) + 1
        camera = self._pyrender.IntrinsicsCamera(*intrinsics(seen), near, far)
        node = self._scene.add(camera, pose=to_world(seen))
        self._renderer.viewport_width, self._renderer.viewport_height = view.width, view.height
        flags = self._pyrender.RenderFlags
        if not colored:
            color, depth = None, self._renderer.render(self._scene, flags.FLAT | flags.DEPTH_ONLY)
        else:
            color, depth = self._renderer.render(self._scene, flags.FLAT | flags.RGBA)
        self._scene.remove_node(node)
        distance = torch.from_numpy(np.where(depth > 0, depth - away, _NONE)).float()
        return color, to_device(distance, self._device)

    def gbuffer(self, view: View, submerged: bool) -> GBuffer:
        pixels, front = self._draw(view, back=submerged, colored=True)
        back = front if submerged else self._draw(view, back=True, colored=False)[1]
        color = to_device(torch.from_numpy(pixels.copy()), self._device) / 255
        # The colour is a mean of several samples, but the depth is one's, which can miss at a rim.
        front, back = (torch.where(z < _NONE, z, least_nearby(z)) for z in (front, back))
        coverage = color[..., 3] * (front < _NONE)
        normal = unit(2 * color[..., :3] - color[..., 3:]) * (-1 if submerged else 1)
        return make_gbuffer(front, normal, (back - front).clamp_min(0) * (back < _NONE), coverage)


def _draw(context: RenderContext) -> RawImage:
    return shade_deferred(context, _Raster(context.prepared).gbuffer)


METHOD = Method(
    _draw, "mesh", check=rasteriser, reads=("material", "surface"), refracts=True, version=2
)
