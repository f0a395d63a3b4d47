"""The liquid's and the solids' materials in a USD stage.

Each has a UsdPreviewSurface. Those that refract also have a MaterialX Standard Surface, and custom
properties from which open_in_blender.py builds the same.
"""

from typing import Any

import numpy as np
import torch

from volfluid.formats.usd import Writer
from volfluid.scene.axes import Axes
from volfluid.scene.mixing import share_names
from volfluid.scene.physics import Solid, is_shiny, solid_color
from volfluid.scene.schema import Scene
from volfluid.volume.mixture import mixed_colors

MATTE = {"roughness": 1.0, "ior": 1.0}  # a UsdPreviewSurface with no gloss
# UsdPreviewSurface has no refraction that Blender reads, and there an opacity of 0 is invisible.
_OPACITY = 0.5
_OPAQUE_BEYOND = 5.0  # transport mean free paths, through which a liquid shows nothing


def bind_solid_material(usd: Writer, prim: Any, solid: Solid) -> None:
    color = solid_color(solid)
    if not is_shiny(solid):
        usd.material(prim, {"diffuseColor": color} | MATTE)
        return
    preview = {"diffuseColor": color, "roughness": solid.roughness, "ior": solid.ior}
    if solid.material != "glass":
        usd.material(prim, preview | {"metallic": float(solid.material == "metal")})
        return
    standard = {
        "base": 0.0,
        "specular_roughness": solid.roughness,
        "specular_IOR": solid.ior,
        "transmission": 1.0,
        "transmission_color": color,
    }
    usd.material(prim, preview | {"opacity": _OPACITY / 2}, standard)
    usd.note(prim, "transmission", 1.0)


def _standard_liquid(world: Scene, axes: Axes, thickness: float) -> dict[str, Any]:
    """The extinction is -log(color) / depth, and the scattering is scatter / depth."""
    material = world.material
    scattering = np.array(material.scattering)
    extinction = np.array(material.absorption) + scattering
    depth = thickness / max(thickness * extinction.max(), 1.0)  # which keeps colours within 0 to 1
    return {
        "base": 0.0,
        "specular_roughness": 0.0,
        "specular_IOR": material.ior,
        "transmission": 1.0,
        "transmission_color": tuple(np.exp(-extinction * depth).tolist()),
        "transmission_depth": axes.length(depth),
        "transmission_scatter": tuple((scattering * depth).tolist()),
        "transmission_scatter_anisotropy": material.anisotropy,
    }


def bind_liquid_material(
    usd: Writer, prim: Any, world: Scene, axes: Axes, thickness: float
) -> None:
    """Bind `[material]`, for a liquid of about this `thickness` in metres."""
    material = world.material
    absorption = np.array(material.absorption)
    scattering = np.array(material.scattering)
    reduced_scattering = scattering * (1 - material.anisotropy)
    preview: dict[str, Any] = {"roughness": 0.0, "ior": material.ior}
    if reduced_scattering.min() * thickness > _OPAQUE_BEYOND:
        unmixed = torch.zeros((1, len(share_names(world))))
        preview["diffuseColor"] = tuple(mixed_colors(unmixed, world)[0].tolist())
        usd.note(prim, "mean_free_path", tuple((1 / (absorption + reduced_scattering)).tolist()))
    else:
        preview["diffuseColor"] = tuple((0.5 * np.exp(-absorption * 2 * thickness)).tolist())
        preview |= {"opacity": _OPACITY, "clearcoat": 1.0}
        usd.note(prim, "transmission", 1.0)
    usd.material(prim, preview, _standard_liquid(world, axes, thickness))
    usd.note(prim, "absorption", tuple(absorption.tolist()))
    usd.note(prim, "scattering", tuple(scattering.tolist()))
    usd.note(prim, "anisotropy", float(material.anisotropy))
