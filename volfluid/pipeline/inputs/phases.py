"""`[[input.phase]]`: several liquids in one file, or a sequence of files for each."""

import contextlib
import functools
import glob
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError
from volfluid.formats.files import file_identity
from volfluid.formats.particles.cloud import Arrays, Cloud
from volfluid.formats.particles.format import Selection
from volfluid.formats.particles.numbering import Entry
from volfluid.formats.particles.reader import blaming, frame_label, read_cloud
from volfluid.formats.particles.sequences import find_frames
from volfluid.formats.particles.statement import Statement
from volfluid.pipeline.inputs.statements import in_run_axes
from volfluid.scene.fields import files_of
from volfluid.scene.materials import OwnMaterial
from volfluid.scene.mixing import source_shares, with_own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.transfer import Input

Skip = Callable[[Path], object]


def selection_of(scene: Scene) -> Selection:
    return Selection(scene.input.group, Path(scene.input.root) if scene.input.root else None)


def files_settings(scene: Scene) -> Input:
    """Return `[input]` without the phases' looks, which a finished run may change."""
    return with_own_materials(scene, lambda _: OwnMaterial()).input


@functools.lru_cache(16)
def _listed(pattern: Path, selection: Selection, _folder: object) -> dict[int, Entry]:
    if not files_of(pattern):
        return {}
    globbed = f"{glob.escape(str(pattern.parent))}/{pattern.name}"
    named = str(pattern) if pattern.is_file() else globbed
    return {entry.number: entry for entry in find_frames(named, selection)}


def _frames_of(files: str, folder: Path, scene: Scene) -> dict[int, Entry]:
    """The `folder` is SOURCE, or one in it."""
    for pattern in (root / files.replace("\\", "/") for root in (folder, folder.parent)):
        if pattern.parent.is_dir() and (
            frames := _listed(pattern, selection_of(scene), file_identity(pattern.parent))
        ):
            return frames
    names = sorted(path.name for path in folder.iterdir())
    raise InputError(
        f"input.phase: files = '{files}' matches nothing in {folder}, which has names such as "
        f"{', '.join(dict.fromkeys(names[:1] + names[-1:]))}; let it match whole names"
    )


def source_frames(source: str, scene: Scene, skip: Skip = lambda _: False) -> list[Entry]:
    """Return the frames that `source` names. The files of other phases follow from these.

    One phase's files add to what a folder holds besides. Two or more are all that it gives.
    """
    path, named = Path(source).expanduser(), [p.files for p in scene.input.phase if p.files]
    if not (named and path.is_dir()):
        return find_frames(source, selection_of(scene), skip)
    first = list(_frames_of(named[0], path, scene).values())
    if len(named) == 1:
        own = {entry.path for entry in first}
        if any(one.is_file() and one not in own for one in path.rglob(f"*{first[0].path.suffix}")):
            return find_frames(source, selection_of(scene), lambda one: one in own or skip(one))
    return first


def phase_entries(entry: Entry, scene: Scene) -> list[Entry | None]:
    """Return each phase's own file for a frame, if it has `files`."""
    found: list[Entry | None] = []
    for phase in scene.input.phase:
        frames = _frames_of(phase.files, entry.path.parent, scene) if phase.files else {}
        if frames and entry.number not in frames:
            raise InputError(
                f"{entry.path}: no file of '{phase.files}' has its number, {entry.number}; give "
                "each phase a file for each frame"
            )
        found.append(frames.get(entry.number))
    return found


def _distinct(entries: list[Entry | None]) -> list[Entry]:
    return list({(one.path.resolve(), one.place): one for one in entries if one}.values())


def first_statement(entries: list[Entry], scene: Scene) -> Statement:
    """Return what the first frame that can be read states of its units and its upward axis."""
    for entry in entries:
        with contextlib.suppress(InputError):  # which importing that frame will report
            files = _distinct([entry, *phase_entries(entry, scene)])
            clouds = (read_cloud(one.path, one.place, selection_of(scene)) for one in files)
            return functools.reduce(Statement.filled_from, (cloud.stated for cloud in clouds))
    return Statement()


def read_phases(entry: Entry, scene: Scene, first: Statement | None) -> Cloud:
    """Return the particles of all of a frame's files that `[input]` keeps, with their shares.

    `first` is what the sequence's first frame states.
    """
    own = phase_entries(entry, scene)
    parts = []
    for one in _distinct([entry, *own]):
        cloud = read_cloud(one.path, one.place, selection_of(scene))
        cloud = in_run_axes(cloud, first, scene.input)
        with blaming(frame_label(one.path, one.place)):
            cloud = cloud.keep(scene.input.keep) if scene.input.keep else cloud
            left, shares = np.ones(len(cloud.positions), bool), Arrays()
            for phase, file, name in zip(
                scene.input.phase, own, source_shares(scene), strict=False
            ):
                mine = np.zeros_like(left)
                if file is None or file.path.samefile(one.path):
                    mine = left & cloud.matching(phase.keep, "input.phase.keep")
                left &= ~mine
                if name:
                    shares[name] = mine.astype(np.float32)
        parts.append(replace(cloud, attributes=cloud.attributes | shares))
    return parts[0] if len(parts) == 1 else Cloud.merged(Cloud.numbered_apart(parts))
