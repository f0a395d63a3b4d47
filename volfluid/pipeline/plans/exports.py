"""The files for other programs: each frame's mesh, points or volume, and a USD stage of all."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

from volfluid.formats.files import copy_file, file_digest
from volfluid.formats.images import write_exr
from volfluid.formats.titles import titles_for
from volfluid.formats.writers.vtk import write_collection
from volfluid.pipeline.cache.assets import store_asset
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import SURFACE_KEY, KeyName, Subject, merged
from volfluid.pipeline.layout import paths
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.outputs import usd
from volfluid.pipeline.outputs.meshes import export_mesh
from volfluid.pipeline.outputs.points import export_points
from volfluid.pipeline.outputs.volumes import export_dense_volume, export_sparse_volume
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.summaries import SummaryWriter
from volfluid.renderers.lights.sky import sky_map
from volfluid.renderers.renderer import Renderer


def mesh_output(job: Job, ref: FrameRef, suffix: str) -> Output:
    name = paths.frame_file(paths.MESHES, ref.number, suffix)
    return Output(name, job.keys.of_mesh(ref), export_mesh)


def write_mesh_collection(summaries: SummaryWriter) -> None:
    """List all the .vtp meshes that the folder holds, with their times, for ParaView."""
    job = summaries.job
    refs = []
    times = {}
    for ref in summaries.held_refs():
        output = mesh_output(job, ref, "vtp")
        if summaries.has(output):
            refs.append(ref)
            times[output.name] = ref.time
    summaries.write(
        paths.MESH_COLLECTION, refs, job.keys.of_meshes, lambda path: write_collection(path, times)
    )


def volume_outputs(job: Job, suffix: str, ref: FrameRef) -> list[Output]:
    name = paths.frame_file(paths.VOLUMES, ref.number, suffix)
    cache_keys = ref.cache_keys | job.keys.named(SURFACE_KEY)
    return [
        Output(name, cache_keys, export_sparse_volume if suffix == "vdb" else export_dense_volume)
    ]


def point_outputs(job: Job, layer: str, suffix: str, ref: FrameRef) -> list[Output]:
    """Return the files of a frame's main `layer` of points, and of its whitewater if it has any."""
    keys_by_layer = {layer: ref.cache_keys}
    if job.scene.whitewater.enabled:
        keys_by_layer["whitewater"] = job.keys.with_whitewater(ref)
    titles = titles_for(job.scene.input.unit, job.scene.input.up)  # which such a file states
    title_keys = {KeyName(Subject.TITLES): digest(titles)} if titles else {}

    outputs = []
    for name, cache_keys in keys_by_layer.items():
        file = paths.frame_file(f"{paths.POINTS}{name}/", ref.number, suffix)
        write = functools.partial(export_points, name)
        outputs.append(Output(file, merged(cache_keys, title_keys), write))
    return outputs


class UsdOutputs:
    """The USD stage of a run, the picture of its sky, and the script that opens it in Blender.

    Attributes:
        summaries: the names of those files.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._sky = sky_map(job.source.settings.environment)  # of a sky with no file of its own
        self.summaries = [paths.USD_STAGE, paths.BLENDER_SCRIPT]
        if self._sky is not None:
            self.summaries.append(paths.USD_SKY)

    def write(self, summaries: SummaryWriter) -> None:
        """Write those of the files that the folder lacks."""
        keys = self._job.keys
        if self._sky is not None:
            planes = dict(zip("RGB", self._sky.transpose(2, 0, 1), strict=True))
            summaries.write(
                paths.USD_SKY, [], keys.of_pictures, lambda to: write_exr(to, planes, {})
            )

        stage_keys = merged(keys.of_meshes, keys.of_pictures)
        stage_keys[KeyName(Subject.USD_FRAMES)] = digest([ref.number for ref in summaries.refs])
        write_stage = functools.partial(_write_stage, summaries)
        summaries.write(paths.USD_STAGE, summaries.refs, stage_keys, write_stage, "writing USD")

        script = Path(usd.__file__).with_name(paths.BLENDER_SCRIPT)
        script_keys = {KeyName(Subject.BLENDER_SCRIPT): digest(file_digest(script))}
        summaries.write(paths.BLENDER_SCRIPT, [], script_keys, functools.partial(copy_file, script))


def _time_codes(job: Job) -> tuple[dict[int, int], float]:
    """Return each frame's time code by its number, and how many of them make a second.

    They are the numbers themselves, unless those count a solver's steps.
    """
    numbers = [ref.number for ref in job.refs]
    strides = (later - earlier for earlier, later in itertools.pairwise(numbers))
    count_steps = min(strides, default=1) > 1
    codes = list(range(len(numbers))) if count_steps else numbers

    duration = job.refs[-1].time - job.refs[0].time
    rate = (codes[-1] - codes[0]) / duration if duration else job.scene.time.fps
    return dict(zip(numbers, codes, strict=True)), float(f"{rate:.6g}")


def _write_stage(summaries: SummaryWriter, path: Path) -> None:
    """Write the command's frames as one stage, which moves with its folder."""
    from volfluid.pipeline.outputs.usd.stage import TimeCodes, write_stage  # which needs usd-core

    job = summaries.job
    refs = summaries.refs
    sky_file = job.source.settings.environment.sky_file
    sky_texture = store_asset(summaries.manifest, sky_file) if sky_file else paths.USD_SKY
    all_codes, rate = _time_codes(job)
    codes = TimeCodes({ref.number: all_codes[ref.number] for ref in refs}, rate)

    def frames() -> Iterator[FrameWork]:
        for done, ref in enumerate(refs):
            job.request.progress("writing USD", done, len(refs))
            yield FrameWork(job.work_inputs, ref.number, Renderer())
        job.request.progress("writing USD", len(refs), len(refs))

    write_stage(path, job.work_inputs, job.size, sky_texture, frames(), codes)
