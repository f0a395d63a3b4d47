"""A simulation's checkpoint in a run folder: when it is written, and when it is resumed from."""

from typing import Any

from volfluid.core.errors import InputError
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.keys.names import CacheKeys
from volfluid.pipeline.layout.frames import read_arrays, write_checkpoint
from volfluid.pipeline.layout.paths import CHECKPOINT
from volfluid.solvers.simulator import RunningSimulation, Saved

# Writing a checkpoint takes up to as long as a step of the FLIP solver. So the next one waits for
# about this many steps, which a run that is stopped must take again.
_STEPS_BETWEEN = 30


class StoredCheckpoint:
    """The checkpoint of the simulation with these `cache_keys`, if a run folder has one.

    Attributes:
        frame: the number of the frame that it is at, or -1 if there is none that can be read.
    """

    def __init__(self, manifest: Manifest, cache_keys: CacheKeys) -> None:
        self._manifest = manifest
        self._cache_keys = cache_keys
        self._path = manifest.folder / CHECKPOINT
        progress = self._read("frame") if manifest.has(CHECKPOINT, cache_keys) else None
        self.frame = int(progress["frame"]) if progress else -1

    def _read(self, group: str = "") -> Saved | None:
        try:
            return read_arrays(self._path, group)
        except InputError:  # a damaged one only costs time
            return None

    def resume(self, simulation: RunningSimulation[Any]) -> None:
        """Take a simulation to this checkpoint. If that proves damaged, it counts as none."""
        saved = self._read()
        if saved is None:
            self.frame = -1
        else:
            simulation.resume(saved)

    def is_due(self, simulation: RunningSimulation[Any]) -> bool:
        """Tell whether a simulation has gone far enough beyond it to be worth a new one."""
        steps_since = (simulation.frame - self.frame) * max(simulation.health.steps, 1)
        return self.frame < 0 or steps_since >= _STEPS_BETWEEN

    def write(self, simulation: RunningSimulation[Any]) -> None:
        """Write a simulation's state. An earlier state of it is overwritten, and not kept."""
        if self.frame >= 0:
            write_checkpoint(self._path, simulation.checkpoint())
            return
        self._manifest.claim(CHECKPOINT)
        sha256 = write_checkpoint(self._path, simulation.checkpoint())
        self._manifest.record(CHECKPOINT, self._cache_keys, sha256=sha256)
