"""What a command wants to have in its run folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys.names import CacheKeys
from volfluid.pipeline.layout.records import Drawing, FrameRef, RunRecord


def _no_outputs(ref: FrameRef) -> list[Output]:
    return []


@dataclass(frozen=True)
class Plan:
    """The files that a command makes, and what the run folder is to remember of it.

    Attributes:
        refs: the frames to store, in order.
        outputs: lists the files to make from one of them.
        summaries: the names of the files that are made from many frames, after those.
        cache_keys: that the source does not give, such as the methods'. Files of the same kinds
            that they contradict are set aside.
        drawing: what the command draws, if a later one is to score that.
        command: that makes a comparison again.
        forgets_sources: the further sources of an earlier comparison are no longer compared.
        keeps_settings: the folder keeps its scene, since the command only looks at earlier work.
    """

    refs: Sequence[FrameRef]
    outputs: Callable[[FrameRef], list[Output]] = _no_outputs
    summaries: Sequence[str] = ()
    cache_keys: CacheKeys = field(default_factory=dict)
    drawing: Drawing | None = None
    command: str | None = None
    forgets_sources: bool = False
    keeps_settings: bool = False

    def record_after(self, stored: RunRecord | None, own: RunRecord) -> RunRecord:
        """Return a folder's record of its run, from the `stored` one and the command's `own`."""
        record = own
        if stored is not None and self.keeps_settings:
            record = stored
        elif stored is not None:
            record = stored.updated(**{name: getattr(own, name) for name in own.model_fields_set})
            if stored.sources and stored.origin != own.origin:  # compared with another source
                record = record.updated(sources=None)

        if self.forgets_sources:
            record = record.updated(sources=None)
        if self.command is not None:
            record = record.updated(command=self.command)
        if self.drawing is not None:
            record = record.updated(drawn=self.drawing)
            if self.drawing.others:  # a later `render` replaces `drawn`, and leaves this
                record = record.updated(sources=self.drawing)
        return record
