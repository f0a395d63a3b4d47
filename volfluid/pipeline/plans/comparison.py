"""A comparison: its variants, their reference, and the frames that they are compared on."""

import shlex
from pathlib import Path

from volfluid.core.options import option, with_flags
from volfluid.pipeline.keys.names import MESH_KEY, merged
from volfluid.pipeline.layout.paths import (
    ASSETS,
    REPORT_SCENE,
    SOURCES,
    picture_folder,
    stored_path,
)
from volfluid.pipeline.layout.records import Drawing
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.plans.external import external_variants
from volfluid.pipeline.plans.further_sources import FurtherSources
from volfluid.pipeline.plans.pictures import PictureOutputs
from volfluid.pipeline.plans.scoring import ScoreOutputs
from volfluid.pipeline.plans.unused import notice_unused_attributes, notice_unused_look
from volfluid.pipeline.plans.variants import (
    is_built_in,
    method_variant,
    requested_specs,
    stored_variant,
    without_whitewater,
)
from volfluid.pipeline.plans.videos import check_video_size
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.runs.run import Run


class Comparison:
    """What `compare`, `metrics` and `figure` work on. Making one checks all of the request.

    Attributes:
        run: of the first source, whose folder holds all the results.
        refs: the frames that are compared.
        pictures: of each variant.
        scoring: the reference and the error maps.
        cache_keys: of those two, and of the meshes.
    """

    def __init__(self, run: Run, *, takes_stored_pictures: bool) -> None:
        """With `takes_stored_pictures`, a user's method need not be registered in this process."""
        job = run.job
        self.run = run
        self._further = FurtherSources(run) if job.request.others else None
        self.refs = self._further.refs if self._further else job.requested_refs

        if self._further:
            variants = self._further.variants
        elif takes_stored_pictures:
            variants = [stored_variant(spec, run, self.refs) for spec in requested_specs(job)]
        else:
            variants = [method_variant(spec, job) for spec in requested_specs(job)]
        self._external = external_variants(run, self.refs)
        self.pictures = PictureOutputs(run, variants + self._external.variants, self.refs)
        check_video_size(*job.size)

        self._reference_spec = job.request.reference or self._default_reference()
        reference = self._reference_variant()
        self.scoring = ScoreOutputs(run, self.pictures.variants, reference, self.refs)
        mesh_keys = job.keys.named(MESH_KEY)
        self.cache_keys = merged(self.pictures.cache_keys, self.scoring.cache_keys, mesh_keys)

        job.notice_ignored_keys()
        notice_unused_attributes(job)
        notice_unused_look(job, [*self.pictures.variants, reference], writes_meshes=True)

    def _default_reference(self) -> str:
        """Return the first of several sources, or else the scene's most exact method."""
        job = self.run.job
        if self._further and not job.scene.metrics.truth:
            return self._further.variants[0].name
        return job.source.settings.layer.reference

    def _reference_variant(self) -> MethodVariant:
        """Return the variant that the reference names, or else a new one that is only scored."""
        for variant in self.pictures.variants:
            if variant.name == self._reference_spec:
                return variant
        reference = method_variant(self._reference_spec, self.run.job)
        return without_whitewater(reference) if self._further else reference

    @property
    def _sources(self) -> list[MethodVariant]:
        return self._further.variants if self._further else []

    @property
    def _further_folders(self) -> list[str]:
        return [SOURCES + variant.name for variant in self._sources[1:]]

    def drawing(self) -> Drawing:
        """Return the record of this comparison, by which a later command goes on with it."""
        return self.pictures.drawing(self._external.copies).updated(
            reference=self._reference_spec,
            others=self._further_folders,
            names=[variant.label for variant in self._sources],
        )

    def command_line(self) -> str:
        """Return the command that makes this comparison again in its folder, on any machine."""
        job = self.run.job
        source_names = {variant.name for variant in self._sources}
        specs = []
        external = {}
        for variant in self.pictures.variants:
            is_method = variant.name not in job.request.external and is_built_in(variant.spec)
            if is_method or variant.name in source_names:
                specs.append(variant.spec)
            else:
                external[variant.name] = _files_in_folder(variant, job.folder)

        width, height = job.size
        arguments = [("methods", ",".join(dict.fromkeys(specs)))]
        arguments += [("external", f"{name}={folder}") for name, folder in external.items()]
        arguments += [("reference", self._reference_spec), ("size", f"{width}x{height}")]
        arguments.append(("scene", REPORT_SCENE))
        if job.request.frames:
            arguments.append(("frames", job.request.frames))

        words = ["volfluid", "compare", ".", *self._further_folders]
        for name, value in arguments:
            words += [with_flags(option(name)), value]
        return shlex.join(words)

    def store_further_sources(self) -> None:
        if self._further:
            self._further.store()

    def outcome(self) -> Outcome:
        outcome = self.run.outcome()
        return self._further.added_to(outcome) if self._further else outcome


def _files_in_folder(variant: MethodVariant, folder: Path) -> str:
    """Return where a run folder has a user's variant: a copy of its files, or else its pictures."""
    copy = stored_path(Path(variant.spec), folder)
    return copy if copy.startswith(ASSETS) else picture_folder(variant.name).removesuffix("/")
