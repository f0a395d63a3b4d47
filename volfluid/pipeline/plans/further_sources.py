"""Several sources in one comparison, each drawn under the look of the first.

Each further source is stored as a run folder of its own, in sources/NAME/.
"""

import functools
import re
from dataclasses import replace
from pathlib import Path

from volfluid.core.errors import InputError, log
from volfluid.core.options import option
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.stages import stage_key
from volfluid.pipeline.layout.paths import COMPARISON, SOURCES
from volfluid.pipeline.outputs.variant import MethodVariant, OtherFrame
from volfluid.pipeline.plans.matching import FrameMatches, matched_frames
from volfluid.pipeline.plans.variants import method_variant, without_whitewater
from volfluid.pipeline.request import Named, Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.opening import names_particle_files, open_job, source_name
from volfluid.pipeline.runs.plan import Plan
from volfluid.pipeline.runs.run import Run
from volfluid.renderers.api.checks import check_drawable
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import Stage

_SHARED_TABLES = "surface", "camera", "material", "environment", "render"
_LONGEST_FOLDER_NAME = 60
# A source has another resolution if its spacing and its number of particles both differ from the
# first's by these ratios. The second is the cube of the first.
_OTHER_SPACING = 1.1
_OTHER_COUNT = 1.33


class FurtherSources:
    """Opens the further sources of a run, and finds the frames that all sources have.

    Attributes:
        refs: those of the first source's requested frames that every other source has too.
        variants: one for each source, the first included.
    """

    def __init__(self, first: Run) -> None:
        request = first.job.request
        first_name, *names = _distinct_names(request)
        self._others = [
            _open_further(first.job, given, name)
            for given, name in zip(request.others, names, strict=True)
        ]
        for job in (first.job, *(other.job for other in self._others)):
            layer = job.source.settings.layer
            if layer.points != "particles":
                raise InputError(f"{job.name}: holds {layer.name}; compare only liquids")

        self._faults: list[str] = []
        self._matches = [self._readable_matches(first.job, other.job) for other in self._others]
        requested = first.job.requested_refs
        self.refs = [ref for ref in requested if all(ref.number in one for one in self._matches)]
        if not self.refs:
            raise InputError("the sources have no frame at the same time; check them with 'info'")
        if request.reference in {*names, *map(_folder_name, names)}:
            raise InputError(
                option("reference", request.reference) + ": name that source first instead"
            )
        if len(self.refs) < len(requested):
            log.warning(f"only {len(self.refs)} of {len(requested)} frames are in every source")

        shared = _first_variant(first.job, first_name)
        self.variants = [shared]
        for other, matches in zip(self._others, self._matches, strict=True):
            self.variants.append(_further_variant(shared, first, other, matches))

    def _readable_matches(self, first: Job, other: Job) -> FrameMatches:
        """Return the matched frames of `other` that can be read, and note the requested rest."""
        matches = matched_frames(first, other)
        faults = other.source.survey.faults
        wanted = [matches[ref.number] for ref in first.requested_refs if ref.number in matches]
        lost = [faults[ref.number] for ref in wanted if ref.number in faults]
        if lost:
            log.error(f"{len(lost)} frame(s) are skipped, first " + lost[0])
            self._faults += lost
        return {number: ref for number, ref in matches.items() if ref.number not in faults}

    def store(self) -> None:
        """Simulate or import the frames of the further sources that are compared."""
        for other, matches in zip(self._others, self._matches, strict=True):
            numbers = {matches[ref.number].number for ref in self.refs}
            other.make(Plan([ref for ref in other.job.refs if ref.number in numbers]))

    def added_to(self, outcome: Outcome) -> Outcome:
        """Return the first source's `outcome` with the faults and the times of the others."""
        outcomes = [*(other.outcome() for other in self._others), outcome]
        clock = Clock()
        for one in outcomes:
            clock.add(one.seconds)
        faults = self._faults + [fault for one in outcomes for fault in one.faults]
        return replace(outcome, faults=faults, seconds=dict(clock.seconds))


def _folder_name(name: str) -> str:
    """Return a source's name in a form that is safe for its folders and its video."""
    safe = re.sub(r"[^\w.]+", "-", name).strip("-.")[:_LONGEST_FOLDER_NAME] or "source"
    return f"{safe}-source" if safe.lower() == COMPARISON else safe


def _distinct_names(request: Request) -> list[str]:
    """Name each source by its stem, and those that share one by their folder or a number too."""
    sources = [request.source, *request.others]
    stems = list(request.names or map(source_name, sources))
    names: list[str] = []
    for stem, source in zip(stems, sources, strict=True):
        candidates = [stem, *(f"{stem}-{number}" for number in range(2, len(stems) + 1))]
        if stems.count(stem) > 1 and isinstance(source, str | Path) and Path(source).exists():
            candidates.insert(0, f"{Path(source).resolve().parent.name}-{stem}")
        taken = {_folder_name(name).lower() for name in names}
        names.append(next(name for name in candidates if _folder_name(name).lower() not in taken))
    return names


def _open_further(first: Job, source: Named, name: str) -> Run:
    """Open a further source. Files that state no axes or unit have the first source's."""
    given = first.request.overrides
    if names_particle_files(source):  # which take all other settings from the first source
        overrides = {key: given[key] for key in given if key.startswith(("input", "fluid"))}
    else:
        overrides = {key: given[key] for key in given if not key.startswith(("input", "metrics"))}
    overrides["whitewater.enabled"] = False

    request = replace(
        first.request,
        source=source,
        output=first.folder / SOURCES / _folder_name(name),
        overrides=overrides,
        scene=None,
        stored_scene=None,
        frames=None,
        workers=None,
        scheduler=None,
    )
    return Run(replace(open_job(request, like=first.scene.input), name=name))


def _first_variant(job: Job, name: str) -> MethodVariant:
    """Return the first source's variant. Whitewater is left out, since not all may have it."""
    spec, *further = job.request.methods or ["raymarch"]
    if further:
        raise InputError(
            option("methods") + ": several sources are drawn by one method; name only one"
        )
    variant = without_whitewater(method_variant(spec, job))
    return replace(variant, name=_folder_name(name), label=name)


def _differ(a: float, b: float, ratio: float) -> bool:
    return max(a, b) > ratio * min(a, b)


def _drawn_spacing(first: Run, other: Run) -> float:
    """Return the first source's spacing in metres, unless the other has a resolution of its own."""
    shared = first.job.source.settings.spacing
    own = other.job.extent.spacing
    is_exact = other.job.source.traits.has_exact_spacing
    if not _differ(shared, own, _OTHER_SPACING):
        return own if is_exact else shared
    # An estimate may differ only because the liquid is squeezed, and then the count does not.
    if not is_exact and not _differ(first.particle_count(), other.particle_count(), _OTHER_COUNT):
        return shared
    log.warning(f"{other.job.name}: keeps its own spacing of {own:g} m, not {shared:g} m")
    return own


def _further_scene(shared: MethodVariant, first: Run, other: Run) -> Scene:
    """Return the scene that a further source is drawn under, which has the `shared` look."""
    source = other.job.source
    fluid = shared.scene.fluid.model_copy(update={"spacing": _drawn_spacing(first, other)})
    look = {name: getattr(shared.scene, name) for name in _SHARED_TABLES}
    base = source.world if source.traits.has_own_solids else shared.scene
    scene = base.model_copy(update=look | {"fluid": fluid})

    if (scene.tank or scene.solid) and not (shared.scene.tank or shared.scene.solid):
        log.warning(
            f"{other.job.name}: has a tank or solids that {shared.label} lacks, which changes its "
            "picture and its surface; give the first source the same ones with " + option("scene")
        )
    return scene


def _further_variant(
    shared: MethodVariant, first: Run, other: Run, matches: FrameMatches
) -> MethodVariant:
    """Return the variant that draws a further source's frames by the `shared` method."""
    scene = _further_scene(shared, first, other)
    check_drawable(shared.method, scene, other.sample, first.renderer.assets)

    stored = other.job.work_inputs.frames
    has_poses = other.job.source.traits.has_own_solids
    frames = {}
    for number, ref in matches.items():
        load = functools.partial(stored.read_without_whitewater, ref.number)
        frames[number] = OtherFrame(digest(ref.cache_key, ref.number), load, has_poses)

    return replace(
        shared,
        name=_folder_name(other.job.name),
        label=other.job.name,
        scene=scene,
        cache_key=digest(shared.cache_key, stage_key(scene, Stage.RENDER)),
        other_frames=frames,
    )
