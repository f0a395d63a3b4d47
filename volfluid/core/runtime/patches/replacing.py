"""Replace attributes of a module or a class for the time of a block."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def replaced(owner: object, **replacements: object) -> Iterator[None]:
    """Set attributes that `owner` itself defines, and restore them afterwards."""
    originals = {name: vars(owner)[name] for name in replacements}
    try:
        for name, replacement in replacements.items():
            setattr(owner, name, replacement)
        yield
    finally:
        for name, original in originals.items():
            setattr(owner, name, original)
