"""Read a source's frames, for a program or the viewer."""

from pathlib import Path

from volfluid.core.runtime import select_device
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.store import frame_name, read_whole_frame
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.inputs.producer import FrameProducer
from volfluid.pipeline.inputs.sources import Source, open_source
from volfluid.pipeline.request import Request
from volfluid.scene.axes import world_scene


class FrameReader:
    """Gives the frames of a request's source by position."""

    def __init__(self, request: Request) -> None:
        self.job: Source = open_source(request, draws=True)
        self._device = select_device(request.device)
        self._ranges = self.job.ranges()
        self._home = Manifest(self.job.home or self.job.folder)
        self._producer = FrameProducer(self.job, self._home, self._device, Clock())
        self.reads_directly = not (self.job.simulated or self.job.scene.whitewater.enabled)
        self.pending_work = "simulating" if self.job.simulated else "adding whitewater"

    def is_stored(self, position: int) -> bool:
        return self._producer.is_stored(self._home, self.job.refs[position])

    def is_written(self, folder: Path, position: int) -> bool:
        layer = "whitewater" if self.job.scene.whitewater.enabled else "particles"
        return (folder / frame_name(layer, self.job.refs[position].number, "npz")).is_file()

    def read_from(self, folder: Path, position: int) -> Frame:
        number = self.job.refs[position].number
        world = world_scene(self.job.scene)
        frame = read_whole_frame(folder, number, world, self._device, self.job.backend)
        frame.ranges = self._ranges
        return frame

    def read(self, position: int) -> Frame:
        if self.is_stored(position):
            return self.read_from(self._home.folder, position)
        ref = self.job.refs[position]
        particles = self.job.read(ref).to(self._device)
        frame = Frame(particles, self.job.scene, number=ref.number, time=ref.time)
        frame.ranges = self._ranges
        return frame
