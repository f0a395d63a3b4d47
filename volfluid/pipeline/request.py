"""What a command is asked to do."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.core.particles import Particles
from volfluid.scene.loader import SceneLike
from volfluid.scene.schema import Scene

Named: TypeAlias = str | Path | Scene  # a scene, particle files or a run folder
SourceLike: TypeAlias = Named | list[Particles]  # or frames in memory

_SLICE_PART = re.compile(r"\s*(-?\d+)?\s*")


class Progress(Protocol):
    """Is told how much of a stage is done, and any further `detail`."""

    def __call__(self, stage: str, done: float, total: int, detail: str = "") -> None: ...


def no_progress(stage: str, done: float, total: int, detail: str = "") -> None:
    """Show nothing."""


@dataclass(frozen=True)
class Request:
    """The options of the commands. None leaves a choice to the run folder, or to the default."""

    source: SourceLike
    output: Path | None = None  # the run folder to write
    scene: SceneLike | None = None  # to lay over the source's own
    overrides: Mapping[str, Any] = field(default_factory=dict)  # by dotted scene key
    frames: str | None = None  # a count, or a slice of positions such as "10:20"
    device: str = "auto"
    backend: str | None = None
    workers: int | None = None  # the number of local Dask workers
    scheduler: str | None = None  # the address of a Dask cluster
    methods: Sequence[str] | None = None  # each a method, or a variant as in "raymarch:bounces=2"
    size: tuple[int, int] | None = None
    external: Mapping[str, str | Path] = field(default_factory=dict)  # users' folders, by name
    reference: str | None = None  # the variant that the others are scored against
    implied: Collection[str] = ()  # the `overrides` that a preset set, and not the user
    progress: Progress = no_progress
    others: Sequence[Named] = ()  # further sources, to score against the first
    names: Sequence[str] = ()  # of all the sources, if not by their stems
    scratch: Path | None = None  # a temporary folder that holds some of them
    stored_scene: Scene | None = None  # for a run folder to start from, in place of its scene.toml


def split_methods(text: str) -> list[str]:
    """Split a list of methods at the commas that are not within brackets."""
    parts = re.split(r",(?![^\[]*\])", text)
    return [part.strip() for part in parts if part.strip()]


def chosen_positions(frames: str | None, count: int) -> range:
    """Return the positions among `count` frames that a request's `frames` picks."""

    def refusal(problem: str) -> InputError:
        return InputError(option("frames", frames) + f": {problem}")

    parts = (frames or ":").split(":")
    if len(parts) > 3 or not all(map(_SLICE_PART.fullmatch, parts)):
        raise refusal("expected a count or a slice: 10, 10:20 or 0:60:5")
    picks = slice(*(int(part) if part.strip() else None for part in parts))
    if picks.step is not None and picks.step < 1:
        raise refusal("expected a step of 1 or more")

    positions = range(count)[picks]
    if not positions:
        raise refusal(f"picks none of {count} frames; positions count from 0")
    return positions
