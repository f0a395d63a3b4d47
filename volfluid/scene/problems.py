"""Turn a validation failure into one line that names the key, the value and the cure."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from volfluid.core.errors import suggest
from volfluid.scene.schema import Scene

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


def _walk(location: tuple[int | str, ...], unknown: bool) -> tuple[str, type[BaseModel] | None]:
    """Return the dotted key, without pydantic's labels for union members, and its last table."""
    key, table = "", next(tables_in(Scene), None)
    for depth, part in enumerate(location):
        if isinstance(part, int):
            key += f"[{part}]"
        elif table is not None and part in table.model_fields:
            key += f".{part}"
            table = next(tables_in(table.model_fields[part].annotation), None)
        elif unknown and depth == len(location) - 1:
            key += f".{part}"
    return key.lstrip("."), table


def _homes(name: str, table: type[BaseModel] = Scene, prefix: str = "") -> Iterator[str]:
    for key, field in table.model_fields.items():
        if key == name:
            yield prefix + key
        for inner in tables_in(field.annotation):
            yield from _homes(name, inner, f"{prefix}{key}.")


def _shown(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def describe(error: ValidationError) -> tuple[str, str]:
    """Return the dotted key of the first problem, and what is wrong with it."""
    problem = error.errors()[0]
    kind, value = problem["type"], problem["input"]
    key, table = _walk(problem["loc"], kind == "extra_forbidden")
    if kind == "extra_forbidden" and table is not None:
        name = str(problem["loc"][-1])
        homes = list(_homes(name))
        cure = (
            f"did you mean '{homes[0]}'?" if len(homes) == 1 else suggest(name, table.model_fields)
        )
        return key, f"unknown key; {cure}"
    if kind == "missing":
        return key, "this key is needed; add it"
    if kind == "value_error":
        complaint = str(problem["ctx"]["error"])
    else:
        complaint = "expected " + _EXPECTED.get(kind, "another value").format(
            **problem.get("ctx", {})
        )
    whole_table = kind == "value_error" and table is not None and isinstance(value, dict | list)
    return key, complaint if whole_table else f"{complaint}, got {_shown(value)}"
