"""The liquid's and the solids' materials in a USD stage.

Each has a UsdPreviewSurface. Those that refract also have a MaterialX Standard Surface, and custom
properties from which open_in_blender.py builds the same.
"""

from typing import Any, TypeAlias

import numpy as np
import torch

from volfluid.formats.writers.usd import UsdWriter
from volfluid.scene.axes import Axes
from volfluid.scene.settings import MaterialSettings, Settings, SolidSettings
from volfluid.volume.mixture import mixed_colors

Prim: TypeAlias = Any  # a `pxr.Usd.Prim`, which has no type hints
ShaderInputs = dict[str, Any]

MATTE = {"roughness": 1.0, "ior": 1.0}  # a UsdPreviewSurface with no gloss
# UsdPreviewSurface has no refraction that Blender reads, and there an opacity of 0 is invisible.
# So what refracts is previewed as partly opaque, by shares that are chosen by eye.
_LIQUID_OPACITY = 0.5
_GLASS_OPACITY = 0.25
_OPAQUE_BEYOND = 5.0  # transport mean free paths, through which a liquid shows nothing


def bind_solid_material(usd: UsdWriter, prim: Prim, solid: SolidSettings) -> None:
    """Bind a solid's material, which is matte, plastic, metal or glass."""
    if not solid.is_shiny:
        usd.material(prim, {"diffuseColor": solid.color} | MATTE)
        return

    preview = {"diffuseColor": solid.color, "roughness": solid.roughness, "ior": solid.ior}
    if solid.material != "glass":
        usd.material(prim, preview | {"metallic": 1.0 if solid.material == "metal" else 0.0})
        return

    standard = {
        "base": 0.0,
        "specular_roughness": solid.roughness,
        "specular_IOR": solid.ior,
        "transmission": 1.0,
        "transmission_color": solid.color,
    }
    usd.material(prim, preview | {"opacity": _GLASS_OPACITY}, standard)
    usd.note(prim, "transmission", 1.0)


def _standard_liquid(material: MaterialSettings, axes: Axes, thickness: float) -> ShaderInputs:
    """Return a liquid as a Standard Surface.

    That has an extinction of -log(color) / depth, and a scattering of scatter / depth.
    """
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
    usd: UsdWriter, prim: Prim, settings: Settings, axes: Axes, thickness: float
) -> None:
    """Bind `[material]`, for a liquid of about this `thickness` in metres."""
    material = settings.material
    absorption = np.array(material.absorption)
    scattering = np.array(material.scattering)
    reduced_scattering = scattering * (1 - material.anisotropy)

    preview: ShaderInputs = {"roughness": 0.0, "ior": material.ior}
    if reduced_scattering.min() * thickness > _OPAQUE_BEYOND:
        no_shares = torch.zeros((1, len(settings.mixture.share_names)))
        albedo = mixed_colors(no_shares, settings.mixture, settings.spacing)[0]
        mean_free_path = 1 / (absorption + reduced_scattering)
        preview["diffuseColor"] = tuple(albedo.tolist())
        usd.note(prim, "mean_free_path", tuple(mean_free_path.tolist()))
    else:
        there_and_back = np.exp(-absorption * 2 * thickness)
        preview["diffuseColor"] = tuple((0.5 * there_and_back).tolist())  # over a mid-grey floor
        preview |= {"opacity": _LIQUID_OPACITY, "clearcoat": 1.0}
        usd.note(prim, "transmission", 1.0)

    usd.material(prim, preview, _standard_liquid(material, axes, thickness))
    usd.note(prim, "absorption", tuple(absorption.tolist()))
    usd.note(prim, "scattering", tuple(scattering.tolist()))
    usd.note(prim, "anisotropy", float(material.anisotropy))
