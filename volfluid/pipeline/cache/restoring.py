"""`volfluid restore`: undo the moves of one command. Nothing is computed, and nothing deleted."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.pipeline.cache.changes import amount, notice_moves
from volfluid.pipeline.cache.keys import merged
from volfluid.pipeline.cache.kinds import PARTICLES, kind_of
from volfluid.pipeline.cache.manifest import SCENE_FILE, Manifest, manifest_of, split_kept
from volfluid.pipeline.cache.records import MANIFEST_FILE, PREVIOUS, Facts
from volfluid.pipeline.cache.scene_file import store_scene
from volfluid.pipeline.cache.updating import move_outdated, take_back_fitting
from volfluid.scene.physics import Time


def _chosen(manifest: Manifest, number: int | None) -> tuple[dict[str, str], Facts]:
    """Return a generation's files by the names that they will have, and the facts before it."""
    present = [kept for kept in manifest.kept_names() if (manifest.folder / kept).is_file()]
    generations = {int(name): name for name, _ in map(split_kept, present)}
    if not generations:
        raise InputError(f"{manifest.folder}: has nothing in {PREVIOUS} to bring back")
    number = max(generations) if number is None else number
    if number not in generations:
        raise InputError(
            f"{manifest.folder}: has no {PREVIOUS}{number:03d}; choose one of "
            + ", ".join(map(str, generations))
        )
    place = f"{PREVIOUS}{generations[number]}/"
    facts = manifest.facts_before(generations[number])
    if not facts:
        raise InputError(
            f"{manifest.folder / place}: {MANIFEST_FILE} does not say how the run was before; "
            "repeat the command that made these files, with its settings"
        )
    files = {kept.removeprefix(place): kept for kept in present if kept.startswith(place)}
    files.pop(MANIFEST_FILE, None)  # a damaged one
    for name in files:
        manifest.require_free(name)
    return files, facts


def _frame_numbers(facts: Facts, key_names: Iterable[str]) -> Sequence[int]:
    if facts["files"]:
        return [number for number, *_ in facts["files"]]
    if "settings" in facts:
        return range(Time(**facts["settings"]["time"]).frames)
    # Version 1 did not note a simulation's length.
    return [int(name.removeprefix("frame ")) for name in key_names if name.startswith("frame ")]


def _frame_keys(manifest: Manifest, returning: list[str], facts: Facts) -> dict[str, str]:
    """Return the cache keys of the frames that the run had, when it had these `facts`."""
    current = merged(*map(manifest.cache_keys, manifest.output_names()))
    earlier = merged(*map(manifest.cache_keys, returning))
    keys = current | earlier
    numbers = _frame_numbers(facts, keys)
    of_particles = ["physics", *(f"frame {number}" for number in numbers)]
    if any(current.get(name) not in (None, keys.get(name)) for name in of_particles):
        # The particles have changed since, also in the frames that no returning file tells of.
        if facts["files"]:
            keys |= {f"frame {number}": key for number, _, key, *_ in facts["files"]} | earlier
        else:  # all frames of a simulation have one key
            simulation = next(earlier[name] for name in of_particles if name in earlier)
            keys |= dict.fromkeys(of_particles, simulation)
    names = [*of_particles, *(f"whitewater {number}" for number in numbers)]
    return {name: keys[name] for name in names if name in keys}


def restore(folder: Path, number: int | None) -> str:
    """Bring back previous/`number`, or the latest, and the settings from then. Return how much."""
    manifest = manifest_of(folder)
    _chosen(manifest, number)  # so that a refusal changes nothing
    with manifest.writing():
        manifest.forget_missing()
        files, facts = _chosen(manifest, number)
        size = sum((folder / kept).stat().st_size for kept in files.values())
        frame_keys = _frame_keys(manifest, list(files.values()), facts)
        move_outdated(manifest, frame_keys, {PARTICLES: ()})
        kinds: dict[str, dict[str, str]] = {}
        for name, kept in files.items():
            kinds.setdefault(kind_of(name), {}).update(manifest.cache_keys(kept))
        for kind, cache_keys in kinds.items():
            move_outdated(manifest, frame_keys | cache_keys, {kind: cache_keys})
        for name, kept in files.items():
            manifest.claim(name, copy=name == SCENE_FILE)
            manifest.take_back(kept)
        take_back_fitting(manifest, frame_keys, only=PARTICLES)
        manifest.facts = dict(facts)
        if "settings" in facts:
            store_scene(manifest, facts["settings"])
        notice_moves(manifest, facts)
    return amount(len(files), size)
