"""A hook that is called before each kernel launch, so that a caller can cancel long work."""

import contextlib
from collections.abc import Callable, Iterator

watchers: list[Callable[[], None]] = []


@contextlib.contextmanager
def watched_by(watcher: Callable[[], None]) -> Iterator[None]:
    """Call `watcher` before each launch within the block. It cancels the work by raising."""
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.pop()
