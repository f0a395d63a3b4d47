"""The commands that score: `compare`, `metrics` and `figure`."""

import functools
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.formats.files import write_json
from volfluid.formats.images import read_picture
from volfluid.pipeline.cache.scene_file import write_scene
from volfluid.pipeline.commands.repeating import continued, last_drawn
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import CacheKeys, KeyName, Subject, merged
from volfluid.pipeline.layout import paths
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.plans import videos
from volfluid.pipeline.plans.comparison import Comparison
from volfluid.pipeline.plans.exports import mesh_output
from volfluid.pipeline.plans.score_table import mesh_scores, score_table
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import FigureColumn, Outcome, ReportContent, ReportWriter
from volfluid.pipeline.runs.opening import open_job
from volfluid.pipeline.runs.plan import Plan
from volfluid.pipeline.runs.run import Run
from volfluid.pipeline.runs.summaries import SummaryWriter

_REPORT_FILES = paths.REPORT, paths.REPORT_SCENE


def compare(request: Request, report: ReportWriter) -> Outcome:
    """Make all of a comparison: meshes, pictures, videos, scores and the report."""
    run = Run(open_job(continued(request), draws=True))
    comparison = Comparison(run, takes_stored_pictures=False)
    variants = comparison.pictures.variants
    videos.check_comparison_video(run.job, len(variants))

    command = comparison.command_line()
    video_files = videos.video_files(run.job, [paths.COMPARISON, *(one.name for one in variants)])
    meshed = {ref.number for ref in comparison.refs}
    plan = _scoring_plan(comparison, command, meshed, [*_REPORT_FILES, *video_files])
    plan = replace(plan, forgets_sources=True)  # unless this comparison has further ones

    _store_further_sources(comparison, plan)
    with run.making(plan) as summaries:
        videos.write_variant_videos(summaries, variants)
        videos.write_comparison_video(summaries, variants)
        scores = _write_scores(comparison, summaries, command)
        _write_report(comparison, summaries, command, scores, report)
    return replace(comparison.outcome(), metrics=scores)


def metrics(request: Request, report: ReportWriter) -> Outcome:
    """Score what a run folder last drew. A report that is there is kept current."""
    comparison = _last_comparison(request)
    run = comparison.run
    has_report = bool(run.manifest.names(paths.REPORT))

    # Scores that are known need no mesh, which might replace one of other settings.
    scored = [ref for ref in comparison.refs if ref.number in comparison.scoring.numbers]
    meshed = {ref.number for ref in scored if not mesh_scores(run.job, run.manifest, ref)}
    command = comparison.command_line()
    plan = _scoring_plan(comparison, command, meshed, list(_REPORT_FILES) if has_report else [])
    plan = replace(plan, keeps_settings=_only_looks_back(run.job.request))

    _store_further_sources(comparison, plan)
    with run.making(plan) as summaries:
        scores = _write_scores(comparison, summaries, command)
        if has_report:
            _write_report(comparison, summaries, command, scores, report)
    return replace(comparison.outcome(), metrics=scores)


def figure(
    request: Request,
    number: int | None,
    path: Path,
    check_size: Callable[[tuple[int, int]], object],
    write: Callable[[list[FigureColumn]], None],
) -> Outcome:
    """Score one frame of a run folder if need be, and `write` its columns to `path`.

    `check_size` is given the size of the pictures before any work is done.
    """
    comparison = _last_comparison(request)
    run = comparison.run
    check_size(run.job.size)
    if run.manifest.name_of(path):
        raise InputError(f"{path}: is one of the run's own files; " + paths.OTHER_FOLDER)
    ref = _figure_frame(comparison, number)

    def outputs(ref: FrameRef) -> list[Output]:
        return comparison.pictures.outputs(ref) + comparison.scoring.outputs(ref)

    # It has no `drawing`, so the folder's comparison stays what it was.
    keeps_settings = _only_looks_back(run.job.request)
    plan = Plan([ref], outputs, cache_keys=comparison.cache_keys, keeps_settings=keeps_settings)
    comparison.store_further_sources()
    with run.making(plan):
        columns = _figure_columns(comparison, ref.number)
    with run.clock.stage("figure"):
        write(columns)
    return replace(comparison.outcome(), folder=path)


def _last_comparison(request: Request) -> Comparison:
    """Return what the run folder last drew, or else what `request` names."""
    return Comparison(Run(open_job(last_drawn(request))), takes_stored_pictures=True)


def _only_looks_back(request: Request) -> bool:
    """Tell whether a request is for pictures with earlier settings, which the run won't take."""
    return request.stored_scene is not None and not request.overrides


def _scoring_plan(
    comparison: Comparison, command: str, meshed: set[int], summaries: list[str]
) -> Plan:
    """Plan the pictures and the scores, a mesh for each of the `meshed` frames, and `summaries`."""
    scored = set(comparison.scoring.numbers)

    def outputs(ref: FrameRef) -> list[Output]:
        outputs = [mesh_output(comparison.run.job, ref, "obj")] if ref.number in meshed else []
        outputs += comparison.pictures.outputs(ref)
        if ref.number in scored:
            outputs += comparison.scoring.outputs(ref)
        return outputs

    return Plan(
        comparison.refs,
        outputs,
        summaries=[paths.CAMERAS, paths.SCORES, *summaries],
        cache_keys=comparison.cache_keys,
        drawing=comparison.drawing(),
        command=command,
    )


def _store_further_sources(comparison: Comparison, plan: Plan) -> None:
    comparison.run.require_room(plan)  # first, so that a refusal changes nothing
    comparison.store_further_sources()


def _score_keys(comparison: Comparison, command: str, scores: dict[str, Any]) -> CacheKeys:
    own_keys = {KeyName(Subject.SCORES): digest(scores, command)}
    return merged(comparison.cache_keys, comparison.run.job.keys.of_pictures, own_keys)


def _write_scores(comparison: Comparison, summaries: SummaryWriter, command: str) -> dict[str, Any]:
    """Write metrics.json, and return its content as a reader of that file would get it."""
    with summaries.clock.stage("scoring"):
        scores: dict[str, Any] = json.loads(json.dumps(score_table(summaries, comparison.scoring)))
    cache_keys = _score_keys(comparison, command, scores)
    summaries.write(
        paths.SCORES, summaries.refs, cache_keys, lambda path: write_json(path, scores), "scoring"
    )
    return scores


def _write_report(
    comparison: Comparison,
    summaries: SummaryWriter,
    command: str,
    scores: dict[str, Any],
    report: ReportWriter,
) -> None:
    """Write the report, and beside it the settings that its command needs."""
    run = comparison.run
    job = run.job
    cache_keys = _score_keys(comparison, command, scores)
    if run.probes is not None:
        cache_keys = merged(cache_keys, job.keys.named(*run.probes.key_names))

    video = paths.COMPARISON_VIDEO
    content = ReportContent(
        name=job.name,
        folder=job.folder,
        scene=job.scene,
        settings=summaries.settings,
        size=job.size,
        numbers=[ref.number for ref in summaries.refs],
        has_video=run.manifest.is_intact(video) and not run.is_outdated(video),
        has_probes=run.probes is not None,
        command=command,
    )
    write_page = functools.partial(report, content, scores)
    write_settings = functools.partial(write_scene, settings=summaries.settings)
    summaries.write(paths.REPORT, summaries.refs, cache_keys, write_page, "report")
    summaries.write(paths.REPORT_SCENE, summaries.refs, cache_keys, write_settings, "report")


def _figure_frame(comparison: Comparison, number: int | None) -> FrameRef:
    """Return the compared frame of this number, or else the middle one of those that are scored."""
    if number is None:
        scored = comparison.scoring.numbers
        number = scored[len(scored) // 2]
    for ref in comparison.refs:
        if ref.number == number:
            return ref

    choices = f"from {comparison.refs[0].number} to {comparison.refs[-1].number}"
    raise InputError(option("frame", number) + f": was not compared; choose one {choices}")


def _figure_columns(comparison: Comparison, number: int) -> list[FigureColumn]:
    """Return the reference's picture of a frame, and then each other variant's with its errors."""
    folder = comparison.run.job.folder
    reference = comparison.scoring.reference
    reference_picture = read_picture(folder / paths.frame_file(paths.REFERENCE, number, "png"))

    columns = [FigureColumn(f"{reference.label} (reference)", reference_picture)]
    for variant in comparison.pictures.variants:
        if variant == reference:
            continue
        error_map = paths.error_map_file(variant.name, number)
        picture = read_picture(folder / paths.picture_file(variant.name, number))
        scores = comparison.run.manifest.notes(error_map)
        columns.append(
            FigureColumn(variant.label, picture, read_picture(folder / error_map), scores)
        )
    return columns
