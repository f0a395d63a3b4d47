"""A user's own pictures or meshes: as entries of a comparison, or as the true surface."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.formats.files import file_identity
from volfluid.formats.meshes import read_mesh
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.sequences import find_sequence
from volfluid.pipeline.cache.assets import is_output
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import LOOK_KEY, spelled
from volfluid.pipeline.layout.paths import stored_path
from volfluid.pipeline.layout.records import ExternalCopy, FrameRef
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.run import Run
from volfluid.renderers.api.registry import check_name
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.tables.fields import files_of

_PICTURE_SUFFIXES = r"png|jpe?g|webp|tiff?|exr|hdr"
_MESH_SUFFIXES = r"obj|ply|stl|glb|vt[kpu]"
_PICTURE_FILE = re.compile(rf"\.({_PICTURE_SUFFIXES})$", re.IGNORECASE)
_PICTURE_OR_MESH_FILE = re.compile(rf"\.({_PICTURE_SUFFIXES}|{_MESH_SUFFIXES})$", re.IGNORECASE)


class ExternalVariants(NamedTuple):
    """The entries that a request takes from a user's folders."""

    variants: list[MethodVariant]
    copies: dict[str, ExternalCopy]  # of those whose files the run might have replaced, by name


def external_variants(run: Run, refs: Sequence[FrameRef]) -> ExternalVariants:
    """Return the request's external variants, which must have a file for each of `refs`."""
    variants = []
    copies = {}
    drawn = run.manifest.run.drawn if run.manifest.run else None
    for name, folder in run.job.request.external.items():
        if not (drawn and name in drawn.external):  # a built-in method may have taken it since
            check_name(name)
        copy = _safe_copy(run, name, folder, refs)
        if copy is not None:
            copies[name] = copy
            folder = run.job.folder / copy.folder
        variants.append(_external_variant(name, folder, run.job, refs))
    return ExternalVariants(variants, copies)


def _safe_copy(
    run: Run, name: str, folder: str | Path, refs: Sequence[FrameRef]
) -> ExternalCopy | None:
    """Copy a user's files if they are among the run's own outputs.

    The same command takes the same copy again, so that a "before" stays what it was.
    """
    job = run.job
    manifest = run.manifest
    place = stored_path(Path(folder), job.folder)
    cache_key = digest(place, spelled(job.keys.of_pictures), spelled(job.keys.frames))

    drawn = manifest.run.drawn if manifest.run else None
    earlier = drawn.copies.get(name) if drawn else None
    if earlier and earlier.cache_key == cache_key and manifest.names(f"{earlier.folder}/"):
        return earlier

    files = [entry.path for entry in _external_files(name, folder)]
    if not any(is_output(manifest, path) for path in files):
        return None
    _external_variant(name, folder, job, refs)  # which checks the files before any is copied
    return ExternalCopy(cache_key, run.copy_inputs(files))


def _as_option(name: str, folder: str | Path) -> str:
    return option("external", f"{name}={folder}")


def _external_files(name: str, folder: str | Path) -> list[SequenceEntry]:
    entries = find_sequence(str(folder), _PICTURE_OR_MESH_FILE)
    if not entries:
        raise InputError(_as_option(name, folder) + ": no such folder; check the path")
    return entries


def _files_by_frame(
    label: str, entries: list[SequenceEntry], job: Job, refs: Sequence[FrameRef]
) -> dict[int, Path]:
    """Pair files with frames: in order if there is one for each of the source's, or by number."""
    files = {entry.number: entry.path.resolve() for entry in entries}
    if len(files) == len(job.refs):
        return {ref.number: file for ref, file in zip(job.refs, files.values(), strict=True)}

    for ref in refs:
        if ref.number not in files:
            raise InputError(
                label + f": has no file for frame {ref.number}; number the files as the frames "
                f"are, or give one for each of the {len(job.refs)}"
            )
    return files


def _external_variant(
    name: str, folder: str | Path, job: Job, refs: Sequence[FrameRef]
) -> MethodVariant:
    """Make a variant from a folder of pictures, or of meshes that `mesh-trace` draws."""
    entries = _external_files(name, folder)
    files = _files_by_frame(_as_option(name, folder), entries, job, refs)
    are_pictures = _PICTURE_FILE.search(entries[0].path.name)
    identities = [file_identity(path) for path in files.values()]
    return MethodVariant(
        name=name,
        label=name,
        spec=str(Path(folder).resolve()),
        scene=job.source.world,
        cache_key=digest(identities, job.keys.settings[LOOK_KEY], job.size),
        method=None if are_pictures else BUILT_IN["mesh-trace"],
        files=files,
    )


def true_surfaces(job: Job, refs: Sequence[FrameRef]) -> dict[int, Path]:
    """Return the files of `metrics.truth` by frame number, or nothing if the scene has none."""
    truth = job.scene.metrics.truth
    if truth is None:
        return {}
    path = Path(truth)
    read_mesh(files_of(path)[0], allow_empty=True)  # which refuses a damaged one now
    if path.is_file():
        return {ref.number: path for ref in job.refs}

    entries = find_sequence(f"{glob.escape(str(path.parent))}/{path.name}", _PICTURE_OR_MESH_FILE)
    return _files_by_frame(f"metrics.truth {truth}", entries, job, refs)
