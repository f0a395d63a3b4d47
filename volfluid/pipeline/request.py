"""What a command is asked to do."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from volfluid.core.errors import InputError
from volfluid.scene.loader import SceneLike
from volfluid.scene.schema import Scene


class Progress(Protocol):
    """Is told how much of a stage is done, and any further `detail`."""

    def __call__(self, stage: str, done: float, total: int, detail: str = "") -> None: ...


def no_progress(stage: str, done: float, total: int, detail: str = "") -> None:
    """Show nothing."""


@dataclass(frozen=True)
class Request:
    """The options of the commands. None leaves a choice to the run folder, or to the default."""

    source: str | Path | Scene
    output: Path | None = None
    scene: SceneLike | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    frames: str | None = None
    device: str = "auto"
    backend: str | None = None
    workers: int | None = None
    scheduler: str | None = None
    methods: Sequence[str] | None = None
    size: tuple[int, int] | None = None
    external: Mapping[str, str | Path] = field(default_factory=dict)
    reference: str | None = None
    implied: Collection[str] = ()  # the `overrides` that a preset set, and not the user
    progress: Progress = no_progress
    others: Sequence[str | Path | Scene] = ()  # further sources, to score against the first
    names: Sequence[str] = ()  # of all the sources, if not by their stems
    scratch: Path | None = None  # a temporary folder that holds some of them
    stored_scene: Scene | None = None  # for a run folder to start from, in place of its scene.toml


def chosen_positions(frames: str | None, count: int) -> range:
    """Return the positions among `count` frames that `--frames` picks."""
    parts = (frames or ":").split(":")
    if len(parts) > 3 or not all(re.fullmatch(r"\s*(-?\d+)?\s*", part) for part in parts):
        raise InputError(f"--frames {frames}: expected a count or a slice: 10, 10:20 or 0:60:5")
    numbers = [int(part) if part.strip() else None for part in parts]
    if len(numbers) == 3 and numbers[2] is not None and numbers[2] < 1:
        raise InputError(f"--frames {frames}: expected a step of 1 or more")
    if not (chosen := range(count)[slice(*numbers)]):
        raise InputError(f"--frames {frames}: picks none of {count} frames; positions count from 0")
    return chosen
