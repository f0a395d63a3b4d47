"""A scene as a flat list of its settings, each with the stages that read it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from volfluid.pipeline.keys.defaults import current_defaults, is_table_list
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import SceneTable, Stage

DefaultsOf = Callable[[type[SceneTable]], dict[str, Any]]


class SceneSetting(NamedTuple):
    """One key of a scene."""

    key: str  # dotted, as in "solid.0.color"
    stages: Stage  # that read it
    value: Any  # plain data; True for an optional table, and the length for a list of tables


class _SchemaField(NamedTuple):
    """One key of a kind of table."""

    name: str
    stages: Stage | None  # None if it has those of its table
    default: Any


def _schema_fields(defaults_of: DefaultsOf, kind: type[SceneTable]) -> list[_SchemaField]:
    defaults = defaults_of(kind)
    fields = []
    for name, field in kind.model_fields.items():
        stages = next((mark for mark in field.metadata if isinstance(mark, Stage)), None)
        fields.append(_SchemaField(name, stages, defaults[name]))
    return fields


def non_default_settings(
    scene: Scene, defaults_of: DefaultsOf = current_defaults
) -> list[SceneSetting]:
    """Return the settings that are not at their default, in the order of the schema.

    Cache keys are made of these, so a new key at its default changes none of them.
    """
    fields_of = functools.cache(functools.partial(_schema_fields, defaults_of))
    found = []

    def visit(table: SceneTable, prefix: str, table_stages: Stage | None) -> None:
        """Add a table's settings to `found`. Those that declare no stages have the table's."""
        for field in fields_of(type(table)):
            stages = table_stages if field.stages is None else field.stages
            if stages is None:
                raise TypeError(f"the table [{field.name}] must declare its stages")

            key = prefix + field.name
            value = getattr(table, field.name)
            if isinstance(value, SceneTable):
                if field.default is None:  # it counts as there, even with all its keys at default
                    found.append(SceneSetting(key, stages, True))
                visit(value, f"{key}.", stages)
            elif is_table_list(value):
                found.append(SceneSetting(key, stages, len(value)))
                for index, item in enumerate(value):
                    visit(item, f"{key}.{index}.", stages)
            elif value != field.default:
                found.append(SceneSetting(key, stages, _plain(table, field.name)))

    visit(scene, "", None)
    return found


def _plain(table: SceneTable, name: str) -> Any:
    """Return a setting as plain data. Asking pydantic for each of 1,000s of keyframes is slow."""
    value = getattr(table, name)
    parts = value if isinstance(value, tuple) else (value,)
    if all(type(part) is float for part in parts):
        return value
    return table.model_dump(include={name})[name]
