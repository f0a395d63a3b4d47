"""The defaults of a scene's look, which follow from its size."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.maths.bounds import corners
from volfluid.scene import environments
from volfluid.scene.layers import layer_of
from volfluid.scene.look import Camera, Floor
from volfluid.scene.materials import Material
from volfluid.scene.mixing import own_materials, with_own_materials
from volfluid.scene.schema import Scene

Array = NDArray[np.float64]

_WATER_TINT = (2.4, 0.72, 0.36)  # absorption over the scene's size
# Index of refraction, and absorption per metre. Pure water's is Pope and Fry's (1997) at 610, 550
# and 460 nm, the sRGB primaries' dominant wavelengths to the nearest 10 nm. Milk is the whole
# milk of Jensen and others (2001), and coffee the diluted espresso of Narasimhan and others
# (2006). The others are by eye. Wine is near their merlot in green and blue, but passes more red:
# their broad red band would leave a glass of it black.
PRESETS: dict[str, tuple[float, tuple[float, float, float] | None]] = {
    "water": (1.333, None),
    "pure-water": (1.333, (0.2644, 0.0565, 0.00979)),
    "sea": (1.34, (0.45, 0.11, 0.13)),
    "murky": (1.333, None),
    "smoke": (1.0, None),
    "honey": (1.49, (3.0, 22.0, 110.0)),
    "oil": (1.47, (7.0, 8.0, 70.0)),
    "wine": (1.345, (40.0, 235.0, 225.0)),
    "milk": (1.35, (1.1, 2.4, 14.0)),
    "coffee": (1.34, (166.9, 228.7, 307.8)),
    "juice": (1.35, (2.0, 32.0, 700.0)),
    "chocolate": (1.48, (1300.0, 3600.0, 6500.0)),
    "clear": (1.333, (0.0, 0.0, 0.0)),
}
_SCATTERING = {"murky": (1.5, 1.9, 2.0), "smoke": (36.0, 38.0, 40.0)}  # likewise
# Per metre, and times 1 - anisotropy, as it is measured. That keeps the look at any anisotropy.
_REDUCED_SCATTERING = {
    "milk": (2550.0, 3210.0, 3770.0),
    "coffee": (25.2, 29.4, 35.6),
    "juice": (420.0, 420.0, 420.0),
    "chocolate": (3200.0, 3000.0, 2800.0),
}
_BLACKEST = 1e-6  # of `material.color`
_AZIMUTH, _ELEVATION = math.radians(24), math.radians(24)
_SLAB = 1.5  # spacings; particles that lie in one plane are 1 thick
_FILL = 0.94  # of the picture's width or height that the bounds take


def _tidy(values: Any, size: float) -> Any:
    """Round to a ten-thousandth of `size`, so that a written scene is easy to read and edit."""
    rounded = np.round(values, 4 - math.floor(math.log10(size))).tolist()
    return tuple(rounded) if isinstance(rounded, list) else rounded


def _filled(table: Any, **defaults: Any) -> Any:
    return table.model_copy(
        update={key: value for key, value in defaults.items() if getattr(table, key) is None}
    )


def _is_slab(extent: Array, spacing: float) -> bool:
    """Tell whether liquid of this (3,) `extent` is the upright slab of a 2D simulation."""
    width, _, depth = extent
    return bool(min(width, depth) < _SLAB * spacing < max(width, depth) / 3)


def _framing(camera: Camera, points: Array, aspect: float, *, is_slab: bool) -> Camera:
    """Look at the long side of (N, 3) `points`, from as near as shows them all.

    The view is from above and aside, but straight at a slab.
    """
    bounds = np.array([points.min(0), points.max(0)])
    extent = bounds[1] - bounds[0]
    azimuth = 0.0 if is_slab else _AZIMUTH
    elevation = 0.0 if is_slab else _ELEVATION
    if extent[2] > 1.5 * extent[0]:
        azimuth += math.pi / 2
    right = np.array([math.cos(azimuth), 0.0, -math.sin(azimuth)])
    back = math.cos(elevation) * np.cross(right, [0, 1, 0]) + [0, math.sin(elevation), 0]
    axes = np.stack([right, np.cross(back, right), back])
    half = math.tan(math.radians(camera.fov) / 2) * _FILL * np.array([aspect, 1.0])
    look_at = np.array(camera.look_at or bounds.mean(0))
    for _ in range(8):  # perspective makes the near side larger, so centre what the camera sees
        seen = (points - look_at) @ axes.T
        distance = (np.abs(seen[:, :2]) / half + seen[:, 2:]).max()
        on_film = seen[:, :2] / (distance - seen[:, 2:])
        if camera.look_at is None and camera.position is None and not camera.orbit:
            look_at = look_at + 0.4 * distance * (on_film.min(0) + on_film.max(0)) @ axes[:2]
    size = float(extent.max())
    filled: Camera = _filled(
        camera, look_at=_tidy(look_at, size), position=_tidy(look_at + distance * back, size)
    )
    assert filled.position is not None
    focus = filled.focus or math.dist(filled.position, look_at)
    if filled.aperture > focus / 2:
        raise InputError(
            f"camera.aperture: a lens of radius {filled.aperture:g} m is too wide to focus at "
            f"{focus:.3g} m; a 50 mm lens at f/{filled.aperture:g} has a radius of "
            f"{0.025 / filled.aperture:.2g}"
        )
    return filled


def _material(material: Material, size: float) -> Material:
    ior, absorption = PRESETS[material.preset]
    scaled = (
        (3.0, 3.0, 3.0) if material.preset == "smoke" else _WATER_TINT,
        _SCATTERING.get(material.preset, (0, 0, 0)),
    )
    tint, scattering = (tuple(float(f"{c / size:.3g}") for c in rgb) for rgb in scaled)
    if reduced := _REDUCED_SCATTERING.get(material.preset):
        scattering = tuple(float(f"{c / (1 - material.anisotropy):.4g}") for c in reduced)
    if material.color is not None:
        depth = material.depth or size / 3
        r, g, b = (float(f"{abs(math.log(max(c, _BLACKEST))) / depth:.6g}") for c in material.color)
        material, absorption = material.model_copy(update={"color": None, "depth": None}), (r, g, b)
    filled: Material = _filled(
        material, ior=ior, absorption=absorption or tint, scattering=scattering
    )
    return filled


def mixed_materials(scene: Scene) -> list[Material]:
    """Return a resolved scene's `[material]`, and then the one for each of its `share_names`."""
    found, shared = [scene.material], scene.material.model_dump(include={"ior", "anisotropy"})
    for own in own_materials(scene):
        assert own.depth is not None
        given = Material(**own.model_dump(exclude={"depth"}), **shared)
        found.append(_material(given, 3 * own.depth))
    return found


def _mixing(scene: Scene, size: float) -> Scene:
    """Fill in the defaults of a scene whose sources have materials of their own."""
    if not (own := own_materials(scene)):
        return scene
    scene = with_own_materials(scene, lambda one: _filled(one, depth=float(f"{size / 3:.3g}")))
    material, render = scene.material, scene.render
    if "preset" not in material.model_fields_set:
        material = _filled(material, ior=PRESETS[own[0].preset][0])
    if "color_by" not in render.model_fields_set:
        render = render.model_copy(update={"color_by": "material"})
    return scene.model_copy(update={"material": material, "render": render})


def round_length(length: float) -> float:
    """Return the one of 1, 2 or 5 times a power of ten that is nearest to `length`."""
    power = math.floor(math.log10(length))
    choices = [float(f"{lead}e{power}") for lead in (1, 2, 5, 10)]
    return min(choices, key=lambda choice: abs(math.log(choice / length)))


def is_resolved(scene: Scene) -> bool:
    """Tell whether `resolve_look` has nothing left to fill in."""
    floor = scene.environment.floor
    return environments.has_preset(scene.environment) and None not in (
        scene.fluid.spacing,
        scene.camera.position,
        scene.camera.look_at,
        scene.material.ior,
        scene.material.absorption,
        scene.material.scattering,
        scene.environment.sun.direction,
        scene.environment.sun.intensity,
        *(own.depth for own in own_materials(scene)),
        *((floor.height, floor.tile, floor.center) if isinstance(floor, Floor) else ()),
    )


def resolve_look(
    scene: Scene,
    spacing: float,
    bounds: Array,
    underside: float,
    aspect: float,
    framed: Array | None = None,
) -> Scene:
    """Fill in what `scene` leaves open, for a run within (2, 3) `bounds`.

    `underside` is where the floor goes, and `aspect` is width over height. The camera shows the
    (N, 3) points that are `framed`, or else the bounds.
    """
    extent = bounds[1] - bounds[0]
    size = float(np.cbrt(np.prod(np.maximum(extent, extent.max() / 4))))
    scene, environment = _mixing(scene, size), environments.with_preset(scene.environment)
    if isinstance(floor := environment.floor, Floor):
        is_exact = scene.tank is not None and underside == scene.tank.min[1]
        height = underside if is_exact else _tidy(underside, spacing)
        tile = round_length(size / 6)
        floor = _filled(floor, height=height, tile=tile, center=_tidy(bounds.mean(0), size))
        if fade := environments.PRESETS[environment.preset].fade:
            floor = _filled(floor, fade=float(f"{fade * np.linalg.norm(extent):.2g}"))
    framed = corners(bounds) if framed is None else framed
    is_slab = _is_slab(extent, spacing)
    # Light crosses only a slab's thickness, so a tint for the scene's size would leave it clear.
    tinted_size = 2 * spacing if is_slab else size
    material, preset = scene.material, layer_of(scene).material
    if "preset" not in material.model_fields_set and preset != material.preset:
        material = material.model_copy(update={"preset": preset})
    return scene.model_copy(
        update={
            "fluid": _filled(scene.fluid, spacing=spacing),
            "camera": _framing(scene.camera, framed, aspect, is_slab=is_slab),
            "material": _material(material, tinted_size),
            "environment": environment.model_copy(update={"floor": floor}),
        }
    )
