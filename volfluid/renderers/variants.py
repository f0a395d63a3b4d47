"""A method with settings of its own, written as "raymarch:bounces=2:surface.level=0.4"."""

import functools
import re
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, suggest
from volfluid.renderers import registry
from volfluid.renderers.context import Method
from volfluid.renderers.extensions import Extension, filter_with
from volfluid.renderers.methods.screen.screen import with_filter
from volfluid.scene.look import Render
from volfluid.scene.overrides import parse_settings

_DRAWN_FROM = ("render", "surface", "material", "environment", "camera")


class Variant(NamedTuple):
    """What the text of a variant asks for."""

    method: Method
    overrides: dict[str, Any]  # of scene keys
    surface: Extension | None
    is_built_in: bool  # no user's function has a part in it


def _chosen(name: str, settings: dict[str, Any]) -> dict[str, Extension]:
    """Return the user's functions that a variant names, by role. Their names leave `settings`."""
    chosen = {"method": registry.own_methods[name]} if name in registry.own_methods else {}
    if "surface" in settings:
        if (surface := str(settings.pop("surface"))) not in registry.own_surfaces:
            known = registry.own_surfaces
            cure = suggest(surface, known) if known else "add it with vf.register_surface"
            raise InputError(f"unknown surface '{surface}'; {cure}")
        chosen["surface"] = registry.own_surfaces[surface]
    for key in ("filter", "render.filter"):
        if name == "screen" and str(settings.get(key)) in registry.own_filters:
            chosen["filter"] = registry.own_filters[str(settings.pop(key))]
    return chosen


def _bound(chosen: dict[str, Extension], settings: dict[str, Any]) -> dict[str, Extension]:
    """Give each function its parameters, which leave `settings`."""
    bound, taken = {}, set[str]()
    for role, extension in chosen.items():
        values = {}
        for one in extension.parameters:
            if key := next((k for k in (f"{role}.{one.name}", one.name) if k in settings), None):
                if key in taken:
                    raise InputError(
                        f"two functions have a '{key}'; write {role}.{key} for this one"
                    )
                values[one.name] = settings[key]
                taken.add(key)
            elif one.default is one.empty:
                raise InputError(f"{role} '{extension.name}' needs a value; add :{one.name}=VALUE")
        bound[role] = extension._replace(values=tuple(values.items()))
    for key in taken:
        del settings[key]
    known = [one.name for extension in chosen.values() for one in extension.parameters]
    for key in settings if known else ():
        if "." not in key and key not in Render.model_fields:
            raise InputError(
                f"unknown setting '{key}'; {suggest(key, [*known, *Render.model_fields])}"
            )
    return bound


def variant_words(spec: str) -> list[str]:
    """Return the method's name, and each setting."""
    return [part.strip() for part in re.split(r":(?=\s*[\w.\[\]]+\s*=)", spec)]


def parse_variant(spec: str) -> Variant:
    """Parse a variant. A bare key is a parameter of a user's function, or else of `[render]`."""
    if not isinstance(spec, str):
        raise InputError(f'method: expected a name, as in "raymarch", got {type(spec).__name__}')
    words = variant_words(spec)
    method, settings = registry.find_method(words[0]), parse_settings(words[1:])
    try:
        own = _bound(_chosen(words[0], settings), settings)
    except InputError as error:
        raise InputError(f"{spec}: {error}") from None
    overrides = {key if "." in key else f"render.{key}": value for key, value in settings.items()}
    if stray := [key for key in overrides if not key.startswith(_DRAWN_FROM)]:
        raise InputError(
            f"{spec}: all methods draw the same particles, so {stray[0]} cannot vary; a variant "
            f"sets keys of {', '.join(_DRAWN_FROM)}"
        )
    if "surface" in own and method.needs in ("particles", "texture"):
        raise InputError(f"{spec}: {words[0]} draws no volume or mesh; use raymarch or mesh-trace")
    if "method" in own:
        method = registry.own_method(own["method"])
    if "filter" in own:
        method = with_filter(functools.partial(filter_with, own["filter"]))
    return Variant(method, overrides, own.get("surface"), not own)
