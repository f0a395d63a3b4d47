"""What the commands hand to their callers: an outcome, and the content of a report or a figure."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from volfluid.formats.video import Picture
from volfluid.scene.schema import Scene


@dataclass(frozen=True)
class Outcome:
    """What a command reports when it is done."""

    folder: Path
    faults: list[str]  # why each skipped frame could not be read
    seconds: dict[str, float]  # wall time by stage
    metrics: dict[str, Any] = field(default_factory=dict)  # the content of metrics.json


@dataclass(frozen=True)
class ReportContent:
    """What a report shows besides the scores."""

    name: str  # of the source
    folder: Path  # the run folder, which holds the pictures and probes.csv
    scene: Scene
    settings: dict[str, Any]  # the scene as plain data, with its files named within the run folder
    size: tuple[int, int]  # of the pictures
    numbers: list[int]  # of the frames that were compared
    has_video: bool  # compare.mp4 is there, and has the report's settings
    has_probes: bool
    command: str  # makes the comparison again, from within the run folder


# Writes a report to a path, from its content and that of metrics.json.
ReportWriter = Callable[[ReportContent, dict[str, Any], Path], None]


class FigureColumn(NamedTuple):
    """One picture of a figure. The reference has no error map and no scores."""

    label: str
    picture: Picture
    errors: Picture | None = None
    scores: dict[str, Any] | None = None
