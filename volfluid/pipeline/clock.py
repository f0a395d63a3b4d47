"""Where a command's time goes."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from volfluid.core.runtime import compile_seconds, wait_for_gpu


class Clock:
    """Adds up wall time by stage.

    Attributes:
        seconds: by the stage's name.
        last: the seconds of the block that ended last.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.last = 0.0

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count the time of a block under `name`, and that of compiling its kernels apart."""
        began = time.perf_counter()
        compiled_before = compile_seconds()
        yield
        wait_for_gpu()

        compiling = compile_seconds() - compiled_before
        if compiling:
            self.seconds["loading kernels"] += compiling
        self.last = time.perf_counter() - began - compiling
        self.seconds[name] += self.last

    def add(self, seconds: Mapping[str, float]) -> None:
        """Count the time that another clock has measured."""
        for name, spent in seconds.items():
            self.seconds[name] += spent
