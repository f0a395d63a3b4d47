"""volfluid against itself and against fixed budgets: scaling, memory, start-up and smoke."""

import copy
import functools
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

import volfluid as vf
from benchmarks.inputs import SPACING, peers_dam, splash, waves
from benchmarks.timing import ROOT, Row, best, fresh, race, seconds, serving
from benchmarks.workloads import SMOKE_2D, SMOKE_3D
from volfluid.pipeline.commands import exporting, rendering
from volfluid.pipeline.request import Request
from volfluid.renderers.methods import BUILT_IN
from volfluid.resolving import resolve_smoke
from volfluid.solvers.smoke.simulator import SmokeSimulator
from volfluid.solvers.smoke.step import step as smoke_step

_LIBRARIES = (
    "import torch, scipy.spatial, pydantic, typer, rich.progress, vtkmodules.vtkIOLegacy, "
    "vtkmodules.util.numpy_support, quadrants; quadrants.init(arch=quadrants.cpu)"
)


def within(work: str, value: float, most: float, unit: str) -> Row:
    return Row(work, "budget", f"{value:.3g} {unit}", f"{most:g} {unit}", most / value, 1.0)


def screen() -> Iterator[Row]:
    frames = list(itertools.islice(vf.simulate(vf.load_scene("dam_break")), 5, None, 10))

    def drawn(method: str) -> float:
        return seconds(
            lambda: [vf.render(vf.Frame(f.particles, f.scene), method) for f in frames]
        ) / len(frames)

    drawn("screen")
    drawn("raymarch")
    yield race(
        "`screen`, per frame of the demo",
        "`raymarch`",
        (3,),
        lambda: drawn("screen"),
        lambda: drawn("raymarch"),
    )


def startup() -> Iterator[Row]:
    from volfluid.formats.writers.vtk import write_points

    def run(*arguments: str | Path) -> float:
        return seconds(
            lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        )

    with tempfile.TemporaryDirectory() as name:
        write_points(file := Path(name) / "small.vtk", waves(5000).positions.numpy(), {}, 0.0)
        pairs = [
            (run("-m", "volfluid", "mesh", file, "-o", f"{name}/{i}"), run("-c", _LIBRARIES))
            for i in range(6)
        ]
    extra = float(np.median([ours - libraries for ours, libraries in pairs[1:]]))
    yield within("`volfluid mesh` on 5,000 particles, beyond its libraries' start", extra, 2.0, "s")


def _stages() -> dict[str, Callable[[], object]]:
    frame, many = splash(), waves(10**6)
    frame.volume  # noqa: B018 - the copies share it
    return {
        "solver, 22,500 particles,": lambda: list(vf.simulate(peers_dam(SPACING, 0.2))),
        "solver, 180,000 particles,": lambda: list(vf.simulate(peers_dam(0.01, 0.04))),
        "splat, 22,500 particles,": lambda: vf.splat(frame.particles, frame.scene),
        "splat, a million particles,": lambda: vf.splat(many),
        "marcher": lambda: vf.render(copy.copy(frame)),  # a copy has its lighting computed anew
    }


def serve_stages() -> None:
    """Answer each stage's name on stdin with its mean time over at least a second."""
    stages = _stages()
    print(json.dumps(list(stages)), flush=True)
    for line in sys.stdin:
        times = [seconds(stages[line.strip()])]
        while sum(times) < 1:
            times.append(seconds(stages[line.strip()]))
        print(np.mean(times), flush=True)


def threads() -> Iterator[Row]:
    """Two processes take turns, since a process cannot change its number of threads."""
    servers = (serving(serve_stages, OMP_NUM_THREADS=count) for count in "12")
    with next(servers) as one, next(servers) as two:
        stages, _ = one(None), two(None)
        for stage in json.loads(stages):

            def timed(ask: Callable[[str], str], name: str = stage) -> float:
                return float(ask(name))

            ours, theirs = (functools.partial(timed, ask) for ask in (two, one))
            _ = ours(), theirs()  # to warm up
            yield race(f"the {stage} on two threads", "one thread", (1.7,), ours, theirs, 5)


def mesh_time(count: int) -> float:
    """Return microseconds per particle."""
    particles = waves(count)
    _ = vf.Frame(waves(1000)).data.mesh
    return (
        1e6
        * best(lambda: vf.Frame(particles).data.mesh, 2 if count > 10**6 else 7)
        / len(particles)
    )


def scaling() -> Iterator[Row]:
    from matplotlib.figure import Figure

    counts = [10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7]
    times, memory = zip(*(fresh(mesh_time, count) for count in counts), strict=True)
    figure = Figure((7, 2.6), layout="constrained")
    for axes, values, label in zip(
        figure.subplots(1, 2), (times, memory), ("µs per particle", "peak GB"), strict=True
    ):
        axes.semilogx(counts, values, "o-")
        axes.set(xlabel="particles", ylabel=label, ylim=(0, None))
    figure.savefig(ROOT / "docs/images/scaling.png", dpi=100)
    yield within("memory to mesh 10 million particles", memory[-1], 6.0, "GB")
    yield within("time per particle, 10 million over 100,000", times[-1] / times[0], 1.5, "x")


def stray_times(kinds: list[bool]) -> list[float]:
    """Mesh and draw the same waves in turn, with and without a particle 10 km away."""
    times = []
    for strays in kinds:
        particles = waves(100_000)
        particles.positions[0] += 1e4 * strays
        frame = vf.Frame(particles)
        times.append(seconds(lambda: [vf.render(frame, m) for m in ("raymarch", "mesh-trace")]))  # noqa: B023
    return times


def stray() -> Iterator[Row]:
    times = stray_times([False, True] * 6)
    yield within(
        "time with a stray particle 10 km away", min(times[1::2]) / min(times[::2]), 1.1, "x"
    )
    without, with_it = (fresh(stray_times, [strays])[1] for strays in (False, True))
    yield within("memory with a stray particle 10 km away", with_it / without, 1.1, "x")


def _pipeline_time(count: int, frames: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        for number in range(frames):
            np.save(f"{name}/frame_{number}.npy", waves(count).positions.numpy())

        def run() -> None:
            with tempfile.TemporaryDirectory() as folder:
                request = Request(name, Path(folder), methods=["raymarch"])
                exporting.mesh(request, "obj")
                rendering.render(request, "png")

        return best(run, 2)


def growth() -> Iterator[Row]:
    base, particles, frames = (
        _pipeline_time(*size) for size in ((50_000, 2), (500_000, 2), (50_000, 20))
    )
    yield within(
        "reading, meshing and rendering ten times the particles", particles / base, 12.0, "x"
    )
    yield within("reading, meshing and rendering ten times the frames", frames / base, 12.0, "x")


def crowded_frame() -> None:
    """Draw 300,000 liquid and 500,000 white particles by every method."""
    liquid, index = waves(300_000), torch.arange(500_000)
    frame = vf.Frame(liquid, vf.load_scene(None, {"render.samples": 16}))
    at = (
        liquid.positions[index * 7919 % len(liquid)]
        + SPACING * (index[:, None] * torch.tensor([0.7, 1.3, 2.9])).sin()
    )
    attributes = {"kind": index % 3, "radius": torch.full((len(index),), SPACING / 8)}
    frame.whitewater = vf.Particles(
        at, torch.zeros_like(at), spacing=SPACING, attributes=attributes
    )
    for method in set(BUILT_IN) - {"texture"}:
        vf.render(frame, method)


def whitewater() -> Iterator[Row]:
    yield within(
        "memory to draw 300,000 liquid and 500,000 white particles",
        fresh(crowded_frame)[1],
        2.0,
        "GB",
    )

    def run(enabled: bool, frames: str = "::2") -> float:
        with tempfile.TemporaryDirectory() as folder:
            keys = {"whitewater.enabled": enabled, "time.duration": 1.2}
            return seconds(
                lambda: vf.compare("double_dam_break", folder, overrides=keys, frames=frames)
            )

    run(True, "8:9")
    ratio = float(np.median([run(True) / run(False) for _ in range(3)]))
    yield within("`compare double_dam_break` with whitewater over without", ratio, 1.3, "x")


def _smoke_rate(scene: vf.Scene, steps: int) -> float:
    settings = resolve_smoke(scene)
    assert settings is not None
    simulator = SmokeSimulator(settings, torch.device("cpu"), "compiled")
    state, _ = simulator.start()
    step = functools.partial(smoke_step, simulator.model, state, simulator.air, 0.0, 1 / 30)
    return 1 / float(np.median([seconds(step) for _ in range(3 * steps)][steps:]))


def smoke() -> Iterator[Row]:
    for work, name, keys, steps, least in (
        ("256²", "ink_2d", SMOKE_2D, 40, 60),
        ("128³", "smoke_plume", SMOKE_3D, 3, 2),
    ):
        rate = _smoke_rate(vf.load_scene(name, keys), steps)
        yield Row(
            f"smoke, {work}", "budget", f"{rate:.3g} steps/s", f"{least} steps/s", rate / least, 1.0
        )
