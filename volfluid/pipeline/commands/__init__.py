"""What each command does: a `Request` in, and files in a run folder out."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:  # TEMPORARY
    homes = {"simulate": "simulating", "render": "rendering", "render_views": "rendering"}
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{homes[name]}"), name)
