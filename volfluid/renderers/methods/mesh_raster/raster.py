"""`mesh-raster`: pyrender rasterises the mesh's front and back, for deferred shading."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.tensors import unit
from volfluid.core.pytorch.transfer import to_device
from volfluid.renderers.cameras.view import View, intrinsics, to_world
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.gbuffer import GBuffer, make_gbuffer
from volfluid.renderers.deferred.shading import shade_deferred
from volfluid.renderers.method import Method
from volfluid.renderers.methods.mesh_raster.opengl import require_opengl
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.textures.images import least_nearby

# pyrender gets the depth of a parallel view wrong, so the sun is a pinhole this many views away.
_SUN_DISTANCE = 100.0
_NO_DEPTH = 1e9  # where the mesh is missed
_CLIP_MARGIN = 1  # spacings between the mesh and the clipping planes
_NEAREST_CLIP = 0.1  # spacings


class _MeshRasteriser:
    """A frame's mesh in pyrender, with its normals as vertex colours."""

    def __init__(self, prepared: PreparedFrame) -> None:
        self._pyrender, self._offscreen = require_opengl()
        self._device = prepared.device
        self._scene = self._pyrender.Scene(bg_color=(0.0, 0.0, 0.0, 0.0))

        mesh = prepared.frame.mesh
        self._vertices = prepared.local_points(mesh.vertices).cpu().numpy()
        faces = mesh.faces.cpu().numpy()
        colors = np.ones((len(self._vertices), 4), np.float32)
        colors[:, :3] = mesh.normals.cpu().numpy() / 2 + 0.5

        # OpenGL culls back faces, so the back is drawn as a copy that is turned inside out.
        self._sides = {}
        if len(faces):
            self._sides["front"] = self._add_mesh(faces, colors)
            self._sides["back"] = self._add_mesh(faces[:, ::-1], colors)

    def gbuffer(self, view: View, submerged: bool) -> GBuffer:
        """Rasterise the mesh. From within the liquid, the surface in sight is its back."""
        flags = self._pyrender.RenderFlags
        pixels, near = self._render(view, "back" if submerged else "front", flags.RGBA)
        far = near
        if not submerged:
            _, far = self._render(view, "back", flags.DEPTH_ONLY)
        color = to_device(torch.from_numpy(np.array(pixels)), self._device) / 255
        alpha = color[..., 3]

        outward = unit(2 * color[..., :3] - alpha[..., None])  # the colour is premultiplied
        coverage = torch.where(near < _NO_DEPTH, alpha, 0.0)
        thickness = torch.where(far < _NO_DEPTH, (far - near).clamp_min(0), 0.0)
        return make_gbuffer(near, -outward if submerged else outward, thickness, coverage)

    def _add_mesh(self, faces: NDArray[np.int32], colors: NDArray[np.float32]) -> Any:
        material = self._pyrender.MetallicRoughnessMaterial(alphaMode="OPAQUE")
        primitive = self._pyrender.Primitive(
            self._vertices, color_0=colors, indices=faces, material=material
        )
        return self._scene.add(self._pyrender.Mesh([primitive])).mesh

    def _render(self, view: View, side: str, flags: int) -> tuple[NDArray[np.uint8] | None, Tensor]:
        """Return the colours of one side, unless the `flags` ask for depth alone, and its depth."""
        for name, mesh in self._sides.items():
            mesh.is_visible = name == side
        pinhole, pulled_back = _as_pinhole(view)
        camera = self._pyrender.IntrinsicsCamera(*intrinsics(pinhole), *self._clipping(pinhole))

        node = self._scene.add(camera, pose=to_world(pinhole))
        self._offscreen.viewport_width = view.width
        self._offscreen.viewport_height = view.height
        drawn = self._offscreen.render(self._scene, self._pyrender.RenderFlags.FLAT | flags)
        self._scene.remove_node(node)

        pixels, z = drawn if isinstance(drawn, tuple) else (None, drawn)
        depth = torch.from_numpy(np.where(z > 0, z - pulled_back, _NO_DEPTH)).float()
        return pixels, _without_rim_gaps(to_device(depth, self._device))

    def _clipping(self, view: View) -> tuple[float, float]:
        """Return the near and the far plane, as close to the mesh as may be, for precise depths."""
        offsets = self._vertices - np.array(view.position, np.float32)
        depths = offsets @ np.array(view.forward, np.float32)
        near = max(float(depths.min(initial=_NO_DEPTH)) - _CLIP_MARGIN, _NEAREST_CLIP)
        far = float(depths.max(initial=near)) + _CLIP_MARGIN
        return near, far


def _as_pinhole(view: View) -> tuple[View, float]:
    """Return a perspective view that shows about the same, and how far back it has been moved."""
    if not view.parallel:
        return view, 0.0
    distance = _SUN_DISTANCE * max(view.width, view.height) / view.focal
    position = np.array(view.position) - distance * np.array(view.forward)
    return replace(view, position=tuple(position), focal=view.focal * distance), distance


def _without_rim_gaps(depth: Tensor) -> Tensor:
    """Give a missed pixel its neighbours' least depth.

    A pixel's colour is a mean of several samples. Its depth is one's, which can miss at a rim.
    """
    return torch.where(depth < _NO_DEPTH, depth, least_nearby(depth))


def _draw(context: RenderContext) -> RawImage:
    return shade_deferred(context, _MeshRasteriser(context.prepared).gbuffer)


METHOD = Method(
    _draw,
    needs="mesh",
    reads=("material", "surface"),
    refracts=True,
    check_machine=require_opengl,
    version=4,
)
