"""Turn a validation failure into one line that names the key, the value and the cure."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from volfluid.core.errors import suggest
from volfluid.scene.schema import Scene

_LONGEST_VALUE = 80  # characters of a wrong value that a message shows
# What each of pydantic's types of error expects.
_EXPECTED = {
    "float_type": "a number",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "finite_number": "a finite number",
    "model_type": "a table",
    "dict_type": "a table",
    "tuple_type": "a list (a list of tables is written [[name]])",
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "a number of at least {ge:g}",
    "less_than": "a number below {lt:g}",
    "less_than_equal": "a number of at most {le:g}",
    "literal_error": "{expected}",
    "too_short": "at least {min_length} entries",
    "too_long": "at most {max_length} entries",
}


def tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the tables that a key of this type can hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from tables_in(inner)


def _locate(
    location: tuple[int | str, ...], is_unknown: bool
) -> tuple[str, type[BaseModel] | None]:
    """Return the dotted key of pydantic's `location`, and the last kind of table on its way.

    The location also has labels for the members of unions, which are left out. Its last part is
    kept if it `is_unknown` to the schema.
    """
    key = ""
    table: type[BaseModel] | None = Scene
    for depth, part in enumerate(location):
        if isinstance(part, int):
            key += f"[{part}]"
        elif table is not None and part in table.model_fields:
            key += f".{part}"
            table = next(tables_in(table.model_fields[part].annotation), None)
        elif is_unknown and depth == len(location) - 1:
            key += f".{part}"
    return key.lstrip("."), table


def _keys_named(name: str, table: type[BaseModel] = Scene, prefix: str = "") -> Iterator[str]:
    """Yield each dotted key of the schema that ends in `name`."""
    for key, field in table.model_fields.items():
        if key == name:
            yield prefix + key
        for inner in tables_in(field.annotation):
            yield from _keys_named(name, inner, f"{prefix}{key}.")


def _cure_for_unknown(name: str, table: type[BaseModel]) -> str:
    """Suggest the one table that has a key of this name, or else a similar key of this `table`."""
    elsewhere = list(_keys_named(name))
    if len(elsewhere) == 1:
        return f"did you mean '{elsewhere[0]}'?"
    return suggest(name, table.model_fields)


def _shown(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    if len(text) <= _LONGEST_VALUE:
        return text
    return text[: _LONGEST_VALUE - 3] + "..."


def describe(error: ValidationError) -> tuple[str, str]:
    """Return the dotted key of the first problem, and what is wrong with it."""
    problem = error.errors()[0]
    kind = problem["type"]
    value = problem["input"]
    key, table = _locate(problem["loc"], is_unknown=kind == "extra_forbidden")

    if kind == "extra_forbidden" and table is not None:
        return key, f"unknown key; {_cure_for_unknown(str(problem['loc'][-1]), table)}"
    if kind == "missing":
        return key, "this key is needed; add it"
    if kind != "value_error":
        expected = _EXPECTED.get(kind, "another value").format(**problem.get("ctx", {}))
        return key, f"expected {expected}, got {_shown(value)}"

    complaint = str(problem["ctx"]["error"])  # of one of the schema's own validators
    is_about_a_table = table is not None and isinstance(value, dict | list)
    return key, complaint if is_about_a_table else f"{complaint}, got {_shown(value)}"
