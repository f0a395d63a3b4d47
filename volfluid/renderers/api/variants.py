"""A method with settings of its own, written as "raymarch:bounces=2:surface.level=0.4"."""

import functools
import re
from typing import NamedTuple

from volfluid.core.errors import InputError, suggest
from volfluid.renderers.api import registry
from volfluid.renderers.api.extensions import Extension, filter_with
from volfluid.renderers.method import Method
from volfluid.renderers.methods.screen.screen import with_filter
from volfluid.scene.loading.overrides import parse_settings
from volfluid.scene.tables.render import RenderTable

_VARIABLE_TABLES = "render", "surface", "material", "environment", "camera"
_BEFORE_A_KEY = re.compile(r":(?=\s*[\w.\[\]]+\s*=)")  # other colons may be part of a value

# A user's function has one of the roles "method", "surface" and "filter".
_ByRole = dict[str, Extension]
_Values = dict[str, object]


class Variant(NamedTuple):
    """What the text of a variant asks for."""

    spec: str  # that text
    method: Method
    overrides: _Values  # by dotted scene keys
    surface: Extension | None  # a user's, in place of the splat
    is_built_in: bool  # no user's function has a part in it


def variant_words(spec: str) -> list[str]:
    """Return the method's name, and each "key=value"."""
    return [word.strip() for word in _BEFORE_A_KEY.split(spec)]


def parse_variant(spec: str) -> Variant:
    """Parse a variant. A bare key is a parameter of a user's function, or else of `[render]`."""
    if not isinstance(spec, str):
        raise InputError(f'method: expected a name, as in "raymarch", got {type(spec).__name__}')
    name, *assignments = variant_words(spec)
    method = registry.find_method(name)
    values = parse_settings(assignments)

    try:
        functions = _take_functions(name, values)
        functions = _take_parameters(functions, values)
        overrides = _scene_overrides(values)
    except InputError as error:
        raise InputError(f"{spec}: " + error.message) from None

    if "surface" in functions and method.needs in ("particles", "texture"):
        raise InputError(f"{spec}: {name} draws no volume or mesh; use raymarch or mesh-trace")
    if "method" in functions:
        method = registry.own_method(functions["method"])
    if "filter" in functions:
        method = with_filter(functools.partial(filter_with, functions["filter"]))
    return Variant(spec, method, overrides, functions.get("surface"), is_built_in=not functions)


def _take_functions(method_name: str, values: _Values) -> _ByRole:
    """Return the user's functions that a variant names, and remove their names from `values`."""
    functions = {}
    if method_name in registry.own_methods:
        functions["method"] = registry.own_methods[method_name]
    if "surface" in values:
        functions["surface"] = registry.find_surface(str(values.pop("surface")))
    if method_name == "screen":
        for key in ("filter", "render.filter"):
            if str(values.get(key)) in registry.own_filters:
                functions["filter"] = registry.own_filters[str(values.pop(key))]
    return functions


def _take_parameters(functions: _ByRole, values: _Values) -> _ByRole:
    """Return each function with the values of its parameters, and remove those from `values`."""
    bound = {}
    taken: set[str] = set()
    for role, function in functions.items():
        arguments = {}
        for parameter in function.parameters:
            with_role = f"{role}.{parameter.name}"
            key = with_role if with_role in values else parameter.name
            if key in taken:
                raise InputError(f"two functions have a '{key}'; write {with_role} for this one")
            if key in values:
                arguments[parameter.name] = values[key]
                taken.add(key)
            elif parameter.default is parameter.empty:
                raise InputError(f"{role} '{function.name}' needs a value; add :{key}=VALUE")
        bound[role] = function._replace(values=tuple(arguments.items()))

    for key in taken:
        del values[key]
    _refuse_mistyped_parameters(functions, values)
    return bound


def _refuse_mistyped_parameters(functions: _ByRole, values: _Values) -> None:
    """Refuse a bare key that `[render]` lacks, with the functions' parameters as suggestions."""
    names = [parameter.name for one in functions.values() for parameter in one.parameters]
    if not names:
        return  # the scene's own check has the better message
    for key in values:
        if "." not in key and key not in RenderTable.model_fields:
            cure = suggest(key, [*names, *RenderTable.model_fields])
            raise InputError(f"unknown setting '{key}'; {cure}")


def _scene_overrides(values: _Values) -> _Values:
    """Return the values by their full scene keys, if a variant may set those."""
    overrides = {}
    for key, value in values.items():
        dotted = key if "." in key else f"render.{key}"
        if not dotted.startswith(_VARIABLE_TABLES):
            raise InputError(
                f"all methods draw the same particles, so {dotted} cannot vary; a variant sets "
                f"keys of {', '.join(_VARIABLE_TABLES)}"
            )
        overrides[dotted] = value
    return overrides
