"""The commands that write files for other programs: `mesh` and `export`."""

import functools

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.core.particles import require_attributes
from volfluid.formats.particles.readers.usd import NO_USD, has_usd
from volfluid.formats.writers.meshes import CARRY_ATTRIBUTES
from volfluid.pipeline.layout.paths import CAMERAS, MESH_COLLECTION
from volfluid.pipeline.plans import exports
from volfluid.pipeline.plans.unused import notice_unused_attributes
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.runs.opening import open_job
from volfluid.pipeline.runs.plan import Plan
from volfluid.pipeline.runs.run import Run


def _require_attributes(run: Run) -> None:
    """Refuse `mesh.attributes` that the particles do not have."""
    names = run.job.scene.mesh.attributes
    if names:
        require_attributes(run.sample(), names, "mesh.attributes")


def mesh(request: Request, suffix: str) -> Outcome:
    """Write a mesh for each frame, in the format of this `suffix`."""
    run = Run(open_job(request))
    job = run.job
    job.notice_ignored_keys()
    if f".{suffix}" in CARRY_ATTRIBUTES:
        _require_attributes(run)
    else:
        notice_unused_attributes(job)

    has_collection = suffix == "vtp"
    plan = Plan(
        job.requested_refs,
        lambda ref: [exports.mesh_output(job, ref, suffix)],
        summaries=[CAMERAS, MESH_COLLECTION] if has_collection else [CAMERAS],
    )
    with run.making(plan) as summaries:
        if has_collection:
            exports.write_mesh_collection(summaries)
    return run.outcome()


def export(request: Request, suffix: str) -> Outcome:
    """Write points as "vtk" or "ply", the volume as "npy", "vti" or "vdb", or all as "usd"."""
    run = Run(open_job(request))
    run.job.notice_ignored_keys()
    if suffix == "usd":
        _export_stage(run)
    elif suffix in ("vtk", "ply"):
        _export_points(run, suffix)
    else:
        outputs = functools.partial(exports.volume_outputs, run.job, suffix)
        run.make(Plan(run.job.requested_refs, outputs, [CAMERAS]))
    return run.outcome()


def _export_points(run: Run, suffix: str) -> None:
    """Write each frame's particles or cubes, and its whitewater."""
    layer = run.job.source.settings.layer
    if layer.points is None:
        raise InputError(
            f"{layer.name} has no particles; export its volume with "
            + option("format", "vdb")
            + ", vti or npy"
        )
    outputs = functools.partial(exports.point_outputs, run.job, layer.points, suffix)
    run.make(Plan(run.job.requested_refs, outputs, [CAMERAS]))


def _export_stage(run: Run) -> None:
    """Write a liquid's run as USD."""
    layer = run.job.source.settings.layer
    if layer.points != "particles":
        other = option("format", "vtk" if layer.points else "vdb")
        raise InputError(f"USD holds a liquid; export {layer.name} with " + other)
    if not has_usd():
        raise InputError(option("format", "usd") + f" {NO_USD}")
    _require_attributes(run)

    usd = exports.UsdOutputs(run.job)
    with run.making(Plan(run.job.requested_refs, summaries=[CAMERAS, *usd.summaries])) as summaries:
        usd.write(summaries)
