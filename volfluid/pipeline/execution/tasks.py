"""The work on one stored frame. It needs only the run folder, so it can run on any machine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from volfluid.core.limits import explaining_gpu_memory
from volfluid.core.options import option
from volfluid.pipeline.keys.names import CacheKeys
from volfluid.pipeline.layout.records import Notes
from volfluid.pipeline.outputs.work import FrameWork, WorkInputs
from volfluid.renderers.renderer import Renderer


class Output(NamedTuple):
    """A file to make from a frame."""

    name: str  # within the run folder
    cache_keys: CacheKeys
    make: Callable[[FrameWork, Path], Notes | None]  # writes it to a path


@dataclass(frozen=True)
class Task:
    """The missing files of one frame. It can be pickled."""

    inputs: WorkInputs
    number: int  # of the frame
    outputs: list[Output]


class TaskResult(NamedTuple):
    """What a task reports back."""

    notes: list[Notes | None]  # for each output
    seconds: dict[str, float]  # by stage


@explaining_gpu_memory("lower " + option("size") + " or surface.cells_per_spacing")
def perform(task: Task, renderer: Renderer) -> TaskResult:
    """Make a task's files in their order. The `renderer` keeps what all frames share."""
    work = FrameWork(task.inputs, task.number, renderer)
    notes = [output.make(work, task.inputs.folder / output.name) for output in task.outputs]
    return TaskResult(notes, dict(work.clock.seconds))
