"""Several sources in one comparison, under the look of the first and matched to it by time.

Each further source is stored as a run folder of its own, in sources/NAME/.
"""

import functools
import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.pipeline.cache.keys import digest, stage_key
from volfluid.pipeline.cache.kinds import SOURCES
from volfluid.pipeline.cache.manifest import is_run_folder
from volfluid.pipeline.cache.store import read_frame
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.sources import Source, names_scene, open_source, source_name
from volfluid.pipeline.outputs.panel import OtherFrame, Panel
from volfluid.pipeline.panels import method_panel, without_whitewater
from volfluid.pipeline.run import Run
from volfluid.renderers.registry import check_drawable
from volfluid.scene.axes import world_scene
from volfluid.scene.fields import Stage
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene

_LOOK = "surface", "camera", "material", "environment", "render"
_OTHER_COUNT, _OTHER_SPACING = 1.33, 1.1  # both ratios, from which it is another resolution


def _slug(name: str) -> str:
    slug = re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "source"
    return f"{slug}-source" if slug.lower() == "compare" else slug


def _names(run: Run) -> list[str]:
    """Name each source by its stem, and those that share one by their folder too."""
    given = run.request.source, *run.request.others
    stems = list(run.request.names or map(source_name, given))
    names: list[str] = []
    for stem, source in zip(stems, given, strict=True):
        tries = [stem, *(f"{stem}-{number}" for number in range(2, len(stems) + 1))]
        if stems.count(stem) > 1 and Path(str(source)).exists() and not isinstance(source, Scene):
            tries.insert(0, f"{Path(source).resolve().parent.name}-{stem}")
        taken = {_slug(name).lower() for name in names}
        names.append(next(name for name in tries if _slug(name).lower() not in taken))
    return names


def _opened(first: Run, given: str | Path | Scene, name: str) -> Run:
    """Open a further source. Files that state no axes or unit have the first source's."""
    request, files = first.request, first.source.scene.input
    overrides = {k: v for k, v in request.overrides.items() if not k.startswith("metrics")}
    if names_scene(given) or is_run_folder(Path(str(given))):
        overrides = {k: v for k, v in overrides.items() if not k.startswith("input")}
    else:
        overrides = {k: v for k, v in overrides.items() if k.startswith(("input", "fluid"))}
    folder = first.source.folder / SOURCES / _slug(name)
    overrides["whitewater.enabled"] = False
    own = replace(request, source=given, output=folder, overrides=overrides)
    own = replace(own, scene=None, stored_scene=None, frames=None)
    source = open_source(own, like=files)
    source.name = name
    return Run(replace(own, workers=None, scheduler=None), source)


def _is_timed(source: Source) -> bool:
    stated = source.survey.get("times", {}).values()
    return source.simulated or (bool(stated) and None not in stated)


def _interval(refs: list[FrameRef]) -> float:
    return min((b.time - a.time for a, b in itertools.pairwise(refs)), default=math.inf)


def _untimed_matches(first: Source, other: Source) -> dict[int, int]:
    """Match frames by their numbers, or in order if an array has them or few numbers are shared."""
    ours, theirs = first.refs, other.refs
    at, count = {ref.number: i for i, ref in enumerate(ours)}, min(len(ours), len(theirs))
    shared = {at[ref.number]: j for j, ref in enumerate(theirs) if ref.number in at}
    by_number = 2 * len(shared) >= count and ours[0].place is None and theirs[0].place is None
    if [ref.number for ref in ours[:count]] != [ref.number for ref in theirs[:count]]:
        how = "by their numbers" if by_number else "in order, from the first of each"
        log.warning(f"{other.name}: with no times to go by, its frames are matched {how}")
    return shared if by_number else {position: position for position in range(count)}


def _matches(first: Source, other: Source) -> dict[int, int]:
    """Return the position in `other` for each position in `first` that it has a frame for."""
    if not (_is_timed(first) and _is_timed(other)):
        return _untimed_matches(first, other)
    times, near = np.array([ref.time for ref in other.refs]), _interval(first.refs)
    near = min(near, _interval(other.refs)) / 2 * (1 + 1e-6)
    nearest = (int(np.abs(times - ref.time).argmin()) for ref in first.refs)
    return {i: j for i, j in enumerate(nearest) if abs(times[j] - first.refs[i].time) <= near}


def _spacing(first: Run, other: Run) -> float:
    """Return the first source's spacing, unless the other plainly has another resolution."""

    def differ(a: float, b: float, ratio: float) -> bool:
        return max(a, b) > ratio * min(a, b)

    shared, own = (run.source.extent.spacing for run in (first, other))
    shared = world_scene(first.source.scene).fluid.spacing or shared
    ours, theirs = (run.producer.first_count() for run in (first, other))
    if other.source.simulated or (
        differ(ours, theirs, _OTHER_COUNT) and differ(shared, own, _OTHER_SPACING)
    ):
        if differ(shared, own, _OTHER_SPACING):
            log.warning(
                f"{other.source.name}: keeps its own spacing of {own:g} m, not {shared:g} m"
            )
        return own
    return shared


class Rollouts:
    """Opens the further sources of a `run`, and narrows it to the frames that all sources have.

    Attributes:
        panels: one for each source, the first included.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._name, *names = _names(run)
        others = zip(run.request.others, names, strict=True)
        self._others = [_opened(run, given, name) for given, name in others]
        for one in (run, *self._others):
            if (layer := layer_of(one.source.scene)).points != "particles":
                raise InputError(f"{one.source.name}: holds {layer.name}; compare only liquids")
        matches = [self._readable(other) for other in self._others]
        wanted, run.chosen = run.chosen, [i for i in run.chosen if all(i in m for m in matches)]
        if not run.chosen:
            raise InputError("the sources have no frame at the same time; check them with 'info'")
        if run.request.reference in {one for name in names for one in (name, _slug(name))}:
            raise InputError(f"--reference {run.request.reference}: name that source first instead")
        if len(run.chosen) < len(wanted):
            log.warning(f"only {len(run.chosen)} of {len(wanted)} frames are in every source")
        self._shared = self._first_panel()
        self.panels = [self._shared]
        for other, match in zip(self._others, matches, strict=True):
            other.chosen = sorted({match[position] for position in run.chosen})
            self.panels.append(self._panel(other, match))

    def _readable(self, other: Run) -> dict[int, int]:
        faults, refs = other.source.survey.get("faults", {}), other.source.refs
        matches = _matches(self._run.source, other.source)
        lost = {i: fault for i, j in matches.items() if (fault := faults.get(str(refs[j].number)))}
        if faulty := [lost[position] for position in self._run.chosen if position in lost]:
            log.error(f"{len(faulty)} frame(s) are skipped, first {faulty[0]}")
            self._run.producer.faults += faulty
        return {i: j for i, j in matches.items() if i not in lost}

    def _first_panel(self) -> Panel:
        """Return the first source's panel. Whitewater is left out, since not all may have it."""
        run, source = self._run, self._run.source
        spec, *more = run.request.methods or ["raymarch"]
        if more:
            raise InputError("--methods: several sources are drawn by one method; name only one")
        panel = without_whitewater(method_panel(spec, source))
        scene = world_scene(panel.scene)
        return replace(panel, name=_slug(self._name), label=self._name, scene=scene)

    def _panel(self, other: Run, match: dict[int, int]) -> Panel:
        shared, source = self._shared, other.source
        fluid = shared.scene.fluid.model_copy(update={"spacing": _spacing(self._run, other)})
        look = {name: getattr(shared.scene, name) for name in _LOOK} | {"fluid": fluid}
        own = world_scene(source.scene)
        scene = (own if source.simulated else shared.scene).model_copy(update=look)
        has_walls = [bool(one.tank or one.solid) for one in (shared.scene, scene)]
        if has_walls == [False, True]:
            log.warning(
                f"{source.name}: has a tank or solids that {self._name} lacks, which changes its "
                "picture and its surface; give the first source the same ones with --scene"
            )
        check_drawable(shared.method, scene, other.producer.sample)
        frames = {}
        for position, at in match.items():
            ref = source.refs[at]
            where = source.folder.resolve(), ref.number, own
            load = functools.partial(read_frame, *where, backend=source.backend)
            frame = OtherFrame(digest(ref.cache_key, ref.number), load, source.simulated)
            frames[self._run.source.refs[position].number] = frame
        key = digest(shared.cache_key, stage_key(scene, Stage.RENDER))
        named: dict[str, Any] = {"name": _slug(source.name), "label": source.name}
        return replace(shared, **named, scene=scene, cache_key=key, frames=frames)

    def store(self) -> None:
        """Simulate or import the further sources' frames."""
        for other in self._others:
            with other.making(lambda ref: [], {}):
                self._run.producer.faults += other.producer.faults
            for stage, seconds in other.clock.seconds.items():
                self._run.clock.seconds[stage] += seconds
