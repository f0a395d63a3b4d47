"""Write keys.md from the schema."""

import json
import types
import typing
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

import volfluid as vf
from volfluid.scene.loading.problems import tables_in

PAGE = Path(__file__).with_name("keys.md")
_OPENING = """# Scene keys

This page lists every key of a scene file, which `--set` takes too. [Scenes](scenes.md) and
[Settings, materials and the camera](looks.md) explain how to use them. Lengths are in metres, or in
`input.unit` for particle files, and colours are linear RGB."""


def _choices(annotation: object) -> Iterator[object]:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        yield from parts
    elif origin in (typing.Union, types.UnionType):
        yield from (choice for part in parts for choice in _choices(part))


def _row(key: str, field: FieldInfo) -> str:
    default = field.get_default(call_default_factory=True)
    plain = (
        default not in (None, (), {})
        and not isinstance(default, BaseModel)
        and not field.is_required()
    )
    meaning, choices = " ".join((field.description or "").split()), list(_choices(field.annotation))
    if len(choices) > 1 and not all(f"{choice}" in meaning for choice in choices):
        meaning += f" One of {', '.join(f'`{json.dumps(choice)}`' for choice in choices)}."
    return f"| `{key}` | {f'`{json.dumps(default)}`' if plain else ''} | {meaning} |"


def keys(table: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in table.model_fields.items():
        is_list = typing.get_origin(field.annotation) is tuple and any(tables_in(field.annotation))
        yield (key := prefix + name + "[]" * is_list), field
        for inner in tables_in(field.annotation):
            yield from keys(inner, f"{key}.")


def reference() -> str:
    lines = [_OPENING]
    for key, field in keys(vf.Scene):
        if "." in key:
            lines.append(_row(key.split(".", 1)[1], field))
        elif any(tables_in(field.annotation)):
            title = f"[[{key[:-2]}]]" if key.endswith("[]") else f"[{key}]"
            lines += [
                "",
                f"## `{title}`",
                "",
                field.description or "",
                "",
                "| key | default | meaning |",
                "|---|---|---|",
            ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
