"""The render methods by name, and users' own methods, surfaces and depth filters."""

import functools
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, get_args

import torch

from volfluid.core.errors import InputError, log, suggest
from volfluid.core.particles import Particles, Values
from volfluid.renderers.api.extensions import Extension, draw_with
from volfluid.renderers.context import COUNTS
from volfluid.renderers.image import Image
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.method import Method
from volfluid.renderers.methods import BUILT_IN
from volfluid.renderers.methods.mesh_raster.opengl import MISSING, has_opengl
from volfluid.scene.layers import best_method, layer_of
from volfluid.scene.look import Render
from volfluid.scene.schema import Scene
from volfluid.solids.glass import require_closed_glass
from volfluid.volume.volume import Volume

if TYPE_CHECKING:
    import trimesh

BUILT_IN_FILTERS = get_args(Render.model_fields["filter"].annotation)
own_methods: dict[str, Extension] = {}
own_surfaces: dict[str, Extension] = {}
own_filters: dict[str, Extension] = {}
# Programs may have taken "surface" before it was built in, and theirs then wins.
_TAKEN = *(name for name in BUILT_IN if name != "surface"), "compare"


def check_name(name: str, taken: Collection[str] = _TAKEN) -> None:
    """Check a name that a user gives, which may also name a folder and a video."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise InputError(
            f"{name!r} cannot name a method or a part of one; use up to 40 letters, digits, - and _"
        )
    if name.lower() in taken:
        raise InputError(f"the name '{name}' is taken by volfluid; choose another")


def register_method(name: str, function: Callable[..., Image | Values]) -> None:
    """Add a render method, for `render` and for the commands that are run in this process.

    `function(frame, (width, height))` returns an `Image`, or (H, W, 3) linear RGB as an array or a
    tensor. `frame.scene` has the camera of that instant and the rest of the look filled in. A
    variant sets the function's further parameters, as in "NAME:gain=2".
    """
    check_name(name)
    own_methods[name] = Extension(name, function, 2)


def register_surface(name: str, function: Callable[..., "Volume | trimesh.Trimesh"]) -> None:
    """Add a way to make a surface, for variants such as "raymarch:surface=NAME:radius=2".

    `function(particles)` returns a `Volume` or a closed mesh, in metres with y up.
    """
    check_name(name, ())
    own_surfaces[name] = Extension(name, function, 1)


def register_filter(name: str, function: Callable[..., Values]) -> None:
    """Add a depth filter to `screen`, for variants such as "screen:filter=NAME:passes=2".

    `function(depth, pixel)` returns the smoothed depth. Both are (H, W) tensors in metres: the
    depth along the view's axis, which is infinite off the liquid, and the width of a pixel there.
    """
    check_name(name, BUILT_IN_FILTERS)
    own_filters[name] = Extension(name, function, 2)


def own_method(extension: Extension) -> Method:
    return Method(functools.partial(draw_with, extension), "frame")


def find_method(name: str) -> Method:
    if name in own_methods:
        return own_method(own_methods[name])
    if name not in BUILT_IN:
        raise InputError(f"unknown method '{name}'; {suggest(name, [*BUILT_IN, *own_methods])}")
    return BUILT_IN[name]


def find_surface(name: str) -> Extension:
    if name not in own_surfaces:
        cure = suggest(name, own_surfaces) if own_surfaces else "add it with vf.register_surface"
        raise InputError(f"unknown surface '{name}'; {cure}")
    return own_surfaces[name]


def require_surface(method: Method, scene: Scene) -> None:
    """Refuse smoke to a method that refracts at a surface, and so would draw a black blob."""
    is_smoke = scene.smoke is not None and "preset" not in scene.material.model_fields_set
    is_smoke = is_smoke or not scene.material.has_surface
    if is_smoke and method.refracts and scene.render.view == "color":
        raise InputError(f"smoke has no surface for this method to draw; use {best_method(scene)}")


def check_drawable(
    method: Method | None, scene: Scene, sample: Callable[[], Particles | None]
) -> None:
    """Refuse now what would fail at the first picture. `sample` gives some of the particles."""
    layer = layer_of(scene)
    if method is not None:
        method.check()
        method.check_scene(scene, sample)
        if method.needs in ("frame", "texture") and scene.render.view in COUNTS:
            raise InputError(
                f"render.view: this method has no '{scene.render.view}'; choose normals or depth"
            )
        if method.needs == "particles" and layer.points is None:
            raise InputError(
                f"{layer.name} has no particles for screen or particles to draw; use "
                f"{layer.methods[0]}"
            )
        require_surface(method, scene)
    load_sky(scene.environment, torch.device("cpu"))
    require_closed_glass(scene)


def default_methods(scene: Scene) -> list[str]:
    """Return the methods of a comparison: those that suit the scene, then the registered ones."""
    names = list(layer_of(scene).methods)
    if "mesh-raster" in names and not has_opengl():
        log.warning(f"{MISSING}. The particles method takes its place.")
        names[names.index("mesh-raster")] = "particles"
    return [*names, *own_methods]
