"""Let a caller look up from long work before each kernel, and give it up by raising."""

import contextlib
from collections.abc import Callable, Iterator

watchers: list[Callable[[], None]] = []


@contextlib.contextmanager
def watched_by(watcher: Callable[[], None]) -> Iterator[None]:
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.pop()
