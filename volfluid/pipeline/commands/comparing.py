"""The commands that score: `compare`, `metrics` and `figure`."""

import functools
import json
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.formats.files import write_json
from volfluid.formats.images import read_picture
from volfluid.formats.video import Picture
from volfluid.pipeline.cache.keys import digest, merged
from volfluid.pipeline.cache.kinds import CAMERAS, COMPARISON, REPORT, REPORT_SCENE, SCORES, SOURCES
from volfluid.pipeline.cache.records import ASSETS
from volfluid.pipeline.cache.scene_file import write_scene
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.drawing import (
    chosen_panels,
    external_panels,
    is_built_in,
    known_panel,
    mesh_output,
    remember,
)
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.gallery import Gallery
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.repeating import continued, last_drawn
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.panels import (
    method_panel,
    without_whitewater,
)
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import FigureColumn, Outcome, ReportContent, ReportWriter
from volfluid.pipeline.rollouts import Rollouts
from volfluid.pipeline.run import Run
from volfluid.pipeline.scoring import Scoring
from volfluid.pipeline.unused import notice_unused
from volfluid.scene.layers import layer_of


class _Comparison:
    """A run's panels and their reference. Making one checks all of the request."""

    def __init__(self, request: Request, *, is_stored: bool) -> None:
        self.run = run = Run(request, open_source(request, draws=not is_stored))
        self._rollouts = rollouts = Rollouts(run) if request.others else None
        make = functools.partial(known_panel, run) if is_stored else method_panel
        panels = rollouts.panels + external_panels(run) if rollouts else chosen_panels(run, make)
        self.gallery, scene = Gallery(run, panels), run.source.scene
        is_first = rollouts and not scene.metrics.truth
        self._spec = request.reference or (
            panels[0].name if is_first else layer_of(scene).reference
        )
        reference = {one.name: one for one in panels}.get(self._spec)
        if reference is None:
            reference = method_panel(self._spec, run.source)
            reference = without_whitewater(reference) if rollouts else reference
        self.scoring = Scoring(self.gallery, reference)
        notice_unused(run.source, [*panels, reference], has_attributes=False)
        self.cache_keys = merged(self.gallery.cache_keys, self.scoring.cache_keys, run.mesh_keys)

    def store_sources(self) -> None:
        if self._rollouts:
            self._rollouts.store()

    def remember(self) -> None:
        """Note the comparison, and the command that makes it again in its folder on any machine."""
        run, ours, words = self.run, [], []
        sources = self._rollouts.panels if self._rollouts else []
        for panel in self.gallery.panels:
            if panel in sources or (
                panel.name not in run.request.external and is_built_in(panel.spec)
            ):
                ours.append(panel.spec)
            else:  # a copy of its files, or else its pictures
                copy = run.relative(Path(panel.spec))
                place = copy if copy.startswith(ASSETS) else f"frames/{panel.name}"
                words += ["--external", f"{panel.name}={place}"]
        size, frames = "{}x{}".format(*run.source.size), run.request.frames
        words += [
            "--reference",
            self._spec,
            "--size",
            size,
            "--scene",
            REPORT_SCENE,
            *["--frames", str(frames)] * bool(frames),
        ]
        others = [f"{SOURCES}/{panel.name}" for panel in sources[1:]]
        methods = "--methods", ",".join(dict.fromkeys(ours))
        run.facts["command"] = shlex.join(["volfluid", "compare", ".", *others, *methods, *words])
        names = [panel.label for panel in sources]
        remember(self.gallery, reference=self._spec, others=others, names=names)
        if others:
            run.facts["sources"] = run.facts["drawn"]  # which a later `render` leaves in place


def _scored(comparison: _Comparison, report: ReportWriter, *, everything: bool) -> Outcome:
    run, gallery, scoring = comparison.run, comparison.gallery, comparison.scoring
    cache_keys = comparison.cache_keys
    reports = everything or bool(run.manifest.names(REPORT))
    videos = gallery.video_names("compare", *(panel.name for panel in gallery.panels))
    summaries = [CAMERAS, SCORES]
    if reports:
        summaries += [REPORT, REPORT_SCENE]
    if everything:
        summaries += videos
    # Scores that are known need no mesh, which might replace one of other settings.
    scored = (ref for ref in run.source.refs if ref.number in scoring.numbers)
    unmeshed = {ref.number for ref in scored if not scoring.mesh_scores(ref)}

    def outputs(ref: FrameRef) -> list[Output]:
        meshes = [mesh_output(run, ref, "obj")] if everything or ref.number in unmeshed else []
        return meshes + gallery.outputs(ref) + scoring.outputs(ref)

    comparison.remember()
    run.require_room(outputs, summaries)
    comparison.store_sources()
    with run.making(outputs, cache_keys, summaries):
        run.write_cameras()
        if everything:
            gallery.write_videos()
            gallery.write_comparison()
        with run.clock.stage("scoring"):
            scores = json.loads(json.dumps(scoring.metrics()))
        cache_keys |= run.render_keys | {"scores": digest(scores, run.facts["command"])}
        run.summary(SCORES, run.refs, cache_keys, "scoring", lambda to: write_json(to, scores))
        if reports:
            cache_keys |= run.probe_keys if run.has_probes else {}
            content = ReportContent(
                run.source.name,
                run.source.folder,
                run.source.scene,
                run.facts["settings"],
                run.source.size,
                [ref.number for ref in run.refs],
                run.manifest.is_intact(COMPARISON) and not run.is_outdated(COMPARISON),
                run.has_probes,
                run.facts["command"],
                run,
            )
            write = functools.partial(report, content, scores)
            run.summary(REPORT, run.refs, cache_keys, "report", write)
            write_settings = functools.partial(write_scene, settings=run.facts["settings"])
            run.summary(REPORT_SCENE, run.refs, cache_keys, "report", write_settings)
    return replace(run.outcome(), metrics=scores)


def compare(request: Request, report: ReportWriter) -> Outcome:
    comparison = _Comparison(continued(request), is_stored=False)
    comparison.gallery.check_layout()
    comparison.run.facts["sources"] = None  # unless this comparison has further ones
    return _scored(comparison, report, everything=True)


def _last_comparison(request: Request) -> _Comparison:
    """Return what the run folder last drew, or else what `request` names."""
    request = last_drawn(request)
    comparison = _Comparison(request, is_stored=True)
    # Looking at earlier pictures does not take the run back to their settings.
    comparison.run.stores_settings = request.stored_scene is None or bool(request.overrides)
    return comparison


def metrics(request: Request, report: ReportWriter) -> Outcome:
    return _scored(_last_comparison(request), report, everything=False)


def figure(
    request: Request,
    number: int | None,
    path: Path,
    check: Callable[[tuple[int, int]], object],
    write: Callable[[list[FigureColumn]], None],
) -> Outcome:
    """Score one frame if need be, and `write` its columns. `check` is given their size first."""
    comparison = _last_comparison(request)
    run, gallery, scoring = comparison.run, comparison.gallery, comparison.scoring
    check(run.source.size)
    if run.manifest.name_of(path):
        raise InputError(f"{path}: is one of the run's own files; choose another -o")
    positions = {run.source.refs[position].number: position for position in run.chosen}
    number = scoring.numbers[len(scoring.numbers) // 2] if number is None else number
    if number not in positions:
        first, *_, last = [*positions, max(positions)]
        raise InputError(f"--frame {number}: was not compared; choose one from {first} to {last}")
    run.chosen, scoring.numbers = [positions[number]], [number]
    run.facts.pop("drawn", None)  # the folder's comparison stays what it was

    def stored(folder: str) -> Picture:
        return read_picture(run.source.folder / frame_name(folder, number, "png"))

    comparison.store_sources()
    with run.making(lambda ref: gallery.outputs(ref) + scoring.outputs(ref), comparison.cache_keys):
        columns = [FigureColumn(f"{scoring.reference.label} (reference)", stored("reference"))]
        for panel in gallery.panels:
            if panel is not scoring.reference:
                pictures = stored(f"frames/{panel.name}"), stored(f"errors/{panel.name}")
                columns.append(
                    FigureColumn(panel.label, *pictures, scoring.scores_at(panel, number))
                )
    with run.clock.stage("figure"):
        write(columns)
    return replace(run.outcome(), folder=path)
