"""The render methods by name, and users' own methods, surfaces and depth filters."""

import functools
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from volfluid.core.errors import InputError, log, suggest
from volfluid.core.particles import Values
from volfluid.renderers.api.extensions import Extension, draw_with
from volfluid.renderers.image import Image
from volfluid.renderers.method import Method
from volfluid.renderers.methods import BUILT_IN
from volfluid.renderers.methods.mesh_raster.opengl import MISSING, has_opengl
from volfluid.renderers.methods.screen.depth_filters import DEPTH_FILTERS
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene
from volfluid.volume.volume import Volume

if TYPE_CHECKING:
    import trimesh

_VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_TAKEN_NAMES = *BUILT_IN, "compare"  # the last is that of a comparison's video

# What a program has registered, by name.
own_methods: dict[str, Extension] = {}
own_surfaces: dict[str, Extension] = {}
own_filters: dict[str, Extension] = {}


def check_name(name: str, taken: Collection[str] = _TAKEN_NAMES) -> None:
    """Check a name that a user gives, which may also name a folder and a video."""
    if not _VALID_NAME.fullmatch(name):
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
    own_methods[name] = Extension(name, function, inputs=2)


def register_surface(name: str, function: Callable[..., "Volume | trimesh.Trimesh"]) -> None:
    """Add a way to make a surface, for variants such as "raymarch:surface=NAME:radius=2".

    `function(particles)` returns a `Volume` or a closed mesh, in metres with y up.
    """
    check_name(name, taken=())
    own_surfaces[name] = Extension(name, function, inputs=1)


def register_filter(name: str, function: Callable[..., Values]) -> None:
    """Add a depth filter to `screen`, for variants such as "screen:filter=NAME:passes=2".

    `function(depth, pixel)` returns the smoothed depth. Both are (H, W) tensors in metres: the
    depth along the view's axis, which is infinite off the liquid, and the width of a pixel there.
    """
    check_name(name, taken=DEPTH_FILTERS)
    own_filters[name] = Extension(name, function, inputs=2)


def own_method(extension: Extension) -> Method:
    """Return a user's function as a method."""
    return Method(functools.partial(draw_with, extension), needs="frame")


def find_method(name: str) -> Method:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name in own_methods:
        return own_method(own_methods[name])
    raise InputError(f"unknown method '{name}'; {suggest(name, [*BUILT_IN, *own_methods])}")


def find_surface(name: str) -> Extension:
    if name in own_surfaces:
        return own_surfaces[name]
    cure = suggest(name, own_surfaces) if own_surfaces else "add it with vf.register_surface"
    raise InputError(f"unknown surface '{name}'; {cure}")


def default_methods(scene: Scene) -> list[str]:
    """Return the methods of a comparison: those that suit the scene, then the registered ones."""
    names = list(layer_of(scene).methods)
    if "mesh-raster" in names and not has_opengl():
        log.warning(f"{MISSING}. The particles method takes its place.")
        names[names.index("mesh-raster")] = "particles"
    return [*names, *own_methods]
