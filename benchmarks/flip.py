"""The FLIP solver: against Mantaflow and the clock, at ten million particles, and in other scenes.

Each part takes a `coarseness` that multiplies its spacings, for a quick trial.
"""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import volfluid as vf
from benchmarks.budgets import within
from benchmarks.flip_scenes import UNTUNED
from benchmarks.inputs import flip_dam
from benchmarks.timing import Row, blender_peer, fresh, race, seconds, spread
from volfluid.pipeline.commands.simulating import simulate
from volfluid.pipeline.request import Request

# The spacings at which the dam break has so many particles.
_180_THOUSAND = 0.01
_MILLION = 0.005556
_TEN_MILLION = 0.0026

# Ten million particles are timed over three frames, while the column collapses.
_SHORT_RUN = {"time.duration": 0.24, "time.fps": 12.5}


class _Work(NamedTuple):
    """What simulating a scene in memory took, after its first frame."""

    particles: int  # in the last frame
    nanoseconds: float  # of wall time, for each particle and step


def _work_of(scene: vf.Scene) -> _Work:
    frames = vf.simulate(scene)
    counts = [len(next(frames).particles)]
    steps = []

    def run() -> None:
        for frame in frames:
            assert frame.health is not None
            counts.append(len(frame.particles))
            steps.append(frame.health.steps)

    spent = seconds(run)
    spans = zip(steps, counts, counts[1:], strict=False)
    particle_steps = sum(count * (before + after) / 2 for count, before, after in spans)
    return _Work(counts[-1], 1e9 * spent / particle_steps)


def _first_count(scene: vf.Scene) -> int:
    return len(next(vf.simulate(scene)).particles)


def _stored(scene: vf.Scene) -> float:
    """Return the seconds that the command's work takes: seeding, simulating and storing."""
    with tempfile.TemporaryDirectory() as folder:
        return seconds(lambda: simulate(Request(scene, Path(folder))))


def mantaflow(coarseness: float = 1.0) -> Iterator[Row]:
    for fine_spacing, target, rounds in ((_180_THOUSAND, (3, 8), 3), (_MILLION, (6, 15), 2)):
        spacing = fine_spacing * coarseness
        scene = flip_dam(spacing, duration=1.0)
        yield race(
            f"`flip`, {_first_count(scene):,} particles, one simulated second, stored",
            "Mantaflow",
            target,
            functools.partial(_stored, scene),
            functools.partial(blender_peer, "mantaflow", spacing, 1.0),
            rounds,
        )


def real_time() -> Iterator[Row]:
    """Simulate and store the demo, with its ball."""
    scene = vf.load_scene("dam_break", {"fluid.solver": "flip"})
    duration = scene.time.duration
    times = [_stored(scene) for _ in range(5)]
    work = f"`flip`, the demo's {_first_count(scene):,} particles, stored"
    yield Row(work, "real time", spread(times), f"{duration:g} s", duration / median(times), 1.0)


def _short_dam(spacing: float) -> vf.Scene:
    return vf.load_scene(flip_dam(spacing, duration=1.0), _SHORT_RUN)


def short_dam_in_memory(spacing: float) -> _Work:
    return _work_of(_short_dam(spacing))


def short_dam_stored(spacing: float) -> float:
    return _stored(_short_dam(spacing))


def ten_million(coarseness: float = 1.0) -> Iterator[Row]:
    """Each run is a new process. All of its peak memory counts, with that of the libraries."""
    (few, few_time), _ = fresh(short_dam_in_memory, _MILLION * coarseness)
    (many, many_time), in_memory = fresh(short_dam_in_memory, _TEN_MILLION * coarseness)
    _, stored = fresh(short_dam_stored, _TEN_MILLION * coarseness)

    times = f"{many_time:.3g} ns at {many:,} over {few_time:.3g} ns at {few:,}"
    yield within(f"`flip`, a particle's step: {times}", many_time / few_time, 1.5, "x")
    for way, gigabytes in (("`vf.simulate`", in_memory), ("the command", stored)):
        work = f"`flip`, memory for each of {many:,} particles, by {way}"
        yield within(work, 1e9 * gigabytes / many, 250, "bytes")


def untuned(coarseness: float = 1.0) -> Iterator[Row]:
    """Hold each scene against the dam break of a million, in the time for a particle and step."""
    dam = _work_of(flip_dam(_MILLION * coarseness, duration=1.0))
    for name, make_scene in UNTUNED.items():
        with tempfile.TemporaryDirectory() as folder:
            work = _work_of(make_scene(Path(folder), coarseness))
        times = f"{work.nanoseconds:.3g} ns over the dam break's {dam.nanoseconds:.3g} ns"
        text = f"`flip`, {name}, {work.particles:,} particles: {times}"
        yield within(text, work.nanoseconds / dam.nanoseconds, 3, "x")


def storing(coarseness: float = 1.0) -> Iterator[Row]:
    """Hold the time of storing and of reading a million's frames against that of simulating."""
    scene = flip_dam(_MILLION * coarseness, duration=1.0)
    with tempfile.TemporaryDirectory() as folder:
        stages = simulate(Request(scene, Path(folder))).seconds
        frames = vf.Sequence(folder)
        reading = seconds(lambda: [frame.number for frame in frames])
        count = len(frames[0].particles)
        size = Path(folder, "particles/frame_0000.npz").stat().st_size

    def of_frame(total: float) -> str:
        return f"{total / scene.time.frames:.3g} s"

    simulating = stages["simulating"]
    for verb, spent in (("storing", stages["storing"]), ("reading", reading)):
        work = f"{verb} a frame of {count:,} particles, {size / count:.0f} bytes each"
        ratio = simulating / spent
        yield Row(work, "simulating it", of_frame(spent), of_frame(simulating), ratio, 1.0)
