"""Complete the settings that an earlier release has stored with the keys that were added since."""

from typing import Any

from volfluid.pipeline.keys.defaults import current_defaults, omitted_values
from volfluid.pipeline.layout.records import SceneData
from volfluid.scene.loading.problems import tables_in
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import SceneTable


def _as_stored(value: object) -> object:
    """Return a default as `scene_data` has it. A table's own keys are left to `with_added_keys`."""
    if isinstance(value, SceneTable):
        return {}
    if isinstance(value, tuple):
        return [_as_stored(inner) for inner in value]
    return value


def _completed(value: Any, kind: type[SceneTable]) -> Any:
    """Complete a table or a list of tables. Anything else that stands for one stays as it is."""
    if isinstance(value, dict):
        return with_added_keys(value, kind)
    if isinstance(value, list):
        return [_completed(inner, kind) for inner in value]
    return value


def with_added_keys(stored: SceneData, kind: type[SceneTable] = Scene) -> SceneData:
    """Give each key that a stored table lacks the value that acts as if there were no such key.

    A key whose default is None is not stored while it has that value, and so is left out.
    """
    table = dict(stored)
    omitted = omitted_values(kind)
    for name, default in current_defaults(kind).items():
        field = kind.model_fields[name]
        if name not in table and default is not None and not field.is_required():
            table[name] = _as_stored(omitted[name])

        inner_kind = next(tables_in(field.annotation), None)
        if name in table and inner_kind is not None and issubclass(inner_kind, SceneTable):
            table[name] = _completed(table[name], inner_kind)
    return table
