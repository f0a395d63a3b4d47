"""`volfluid restore`: undo the moves of one command. Nothing is computed, and nothing deleted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from volfluid.core.errors import InputError
from volfluid.pipeline.cache.manifest import Manifest, manifest_of
from volfluid.pipeline.cache.notices import amount_text, notice_moves
from volfluid.pipeline.cache.scene_file import store_scene
from volfluid.pipeline.cache.updating import move_outdated, take_back_fitting
from volfluid.pipeline.keys.names import (
    PHYSICS_KEY,
    CacheKeys,
    KeyName,
    frame_key_name,
    merged,
    whitewater_key_name,
)
from volfluid.pipeline.layout.kinds import kind_of
from volfluid.pipeline.layout.paths import (
    MANIFEST_FILE,
    PARTICLES,
    PREVIOUS,
    SCENE_FILE,
    split_kept,
)
from volfluid.pipeline.layout.records import RunRecord
from volfluid.pipeline.migrations.version_1 import simulated_frame_numbers
from volfluid.scene.tables.physics import TimeTable


class _Generation(NamedTuple):
    """One folder in previous/."""

    files: dict[str, str]  # their paths there, by the names that they will have again
    run: RunRecord  # as it was before they were moved


def restore(folder: Path, number: int | None) -> str:
    """Bring back previous/`number`, or the latest, and the settings from then. Return how much."""
    manifest = manifest_of(folder)
    _checked_generation(manifest, number)  # before the lock, so that a refusal changes nothing

    with manifest.writing():
        manifest.forget_missing()
        files, run = _checked_generation(manifest, number)
        size = sum((folder / kept).stat().st_size for kept in files.values())
        frame_keys = _frame_keys(manifest, files.values(), run)

        _make_way(manifest, files, frame_keys)
        for name, kept in files.items():
            manifest.claim(name, copy=name == SCENE_FILE)
            manifest.take_back(kept)
        take_back_fitting(manifest, frame_keys, only_kind=PARTICLES)

        manifest.set_run(run)
        if run.settings is not None:
            store_scene(manifest, run.settings)
        notice_moves(manifest, run.setup)
    return amount_text(len(files), size)


def _checked_generation(manifest: Manifest, number: int | None) -> _Generation:
    """Return the generation of this number, or the latest. Refuse one that cannot come back."""
    present = [
        split_kept(kept) for kept in manifest.kept_names() if (manifest.folder / kept).is_file()
    ]
    generations = {int(kept.generation): kept.generation for kept in present}
    if not generations:
        raise InputError(f"{manifest.folder}: has nothing in {PREVIOUS} to bring back")
    if number is None:
        number = max(generations)
    if number not in generations:
        choices = ", ".join(map(str, generations))
        raise InputError(
            f"{manifest.folder}: has no {PREVIOUS}{number:03d}; choose one of {choices}"
        )

    generation = generations[number]
    run = manifest.run_before(generation)
    if run is None:
        raise InputError(
            f"{manifest.folder / PREVIOUS / generation}: {MANIFEST_FILE} does not say how the run "
            "was before; repeat the command that made these files, with its settings"
        )

    files = {kept.name: str(kept) for kept in present if kept.generation == generation}
    files.pop(MANIFEST_FILE, None)  # a damaged one
    for name in files:
        manifest.require_free(name)
    return _Generation(files, run)


def _frame_numbers(run: RunRecord, key_names: Iterable[KeyName]) -> Sequence[int]:
    if run.files:
        return [ref.number for ref in run.files]
    if run.settings is None:
        return simulated_frame_numbers(key_names)
    return range(TimeTable(**run.settings["time"]).frames)


def _frame_keys(manifest: Manifest, returning: Iterable[str], run: RunRecord) -> CacheKeys:
    """Return the cache keys that the frames of an earlier `run` had.

    The `returning` files tell of some frames. The others have the keys of the files in place,
    unless the particles have changed since.
    """
    current = merged(*map(manifest.cache_keys, manifest.output_names()))
    earlier = merged(*map(manifest.cache_keys, returning))
    keys = current | earlier
    numbers = _frame_numbers(run, keys)
    particle_names = [PHYSICS_KEY, *map(frame_key_name, numbers)]

    have_changed = any(name in current and current[name] != keys[name] for name in particle_names)
    if have_changed and run.files:
        keys |= {frame_key_name(ref.number): ref.cache_key for ref in run.files}
        keys |= earlier
    elif have_changed:  # all frames of a simulation have one key
        physics_key = next(earlier[name] for name in particle_names if name in earlier)
        keys |= dict.fromkeys(particle_names, physics_key)

    names = [*particle_names, *map(whitewater_key_name, numbers)]
    return {name: keys[name] for name in names if name in keys}


def _make_way(manifest: Manifest, files: dict[str, str], frame_keys: CacheKeys) -> None:
    """Set aside what contradicts the frames' keys, or returning `files` of its own kind."""
    move_outdated(manifest, frame_keys, {PARTICLES: ()})

    keys_by_kind: dict[str, dict[KeyName, str]] = defaultdict(dict)
    for name, kept in files.items():
        keys_by_kind[kind_of(name)].update(manifest.cache_keys(kept))
    for kind, cache_keys in keys_by_kind.items():
        move_outdated(manifest, merged(frame_keys, cache_keys), {kind: cache_keys})
