"""Tanks that move, drains, probes, the start, and liquid that is thick or mixes."""

import itertools
import math

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from benchmarks.validation.loads import readings
from tests.shapes import block

G = 9.81
TANK, POOL = {"max": [0.4, 0.4, 0.1]}, {"box": {"max": [0.4, 0.16, 0.1]}}


def scene(duration, spacing=0.02, fps=10, **tables):
    time = {"duration": duration, "fps": fps}
    return vf.load_scene(None, {"time": time, **tables, "fluid.spacing": spacing})


def run(*arguments, initial=None, **tables):
    return list(vf.simulate(scene(*arguments, **tables), initial))


def probe(name, kind, *position):
    return {"name": name, "kind": kind, "position": position}


def test_archimedes_and_hydrostatics():
    # F = ρ g V and p = ρ g h, as means over the second half. The 3 % are a third of a particle
    # over the box's height. At twice this spacing the force is 2.7 ± 0.5 % too large.
    box = {"name": "box", "box": {"min": [0.08, 0.08, 0.08], "max": [0.2, 0.2, 0.2]}}
    probes = [probe("wall", "pressure", 0, 0.06, 0.14), probe("floor", "pressure", 0.14, 0, 0.14)]
    probes += [probe("top", "height", 0.04, 0, 0.14), probe("v", "velocity", 0.04, 0.2, 0.14)]
    tank, pool = {"max": [0.28, 0.4, 0.28]}, {"box": {"max": [0.28, 0.3, 0.28]}}
    found = readings(scene(0.6, 0.01, tank=tank, liquid=[pool], solid=[box], probe=probes))
    mean = {name: values[found["time"] > 0.3].mean() for name, values in found.items()}
    weight = 1000 * G * 0.12**3
    assert mean["box.fy"] == pytest.approx(weight, rel=0.03)
    assert max(abs(mean["box.fx"]), abs(mean["box.fz"]), abs(mean["box.tz"]) / 0.06) < 0.03 * weight
    assert [mean["wall"], mean["floor"]] == pytest.approx(
        [1000 * G * 0.24, 1000 * G * 0.3], rel=0.03
    )
    assert mean["top"] == pytest.approx(0.3, abs=0.005)
    assert abs(mean["v.y"]) < 0.02 * math.sqrt(G * 0.3)
    assert found["wall"][found["time"] > 0.3].std() < 0.03 * mean["wall"]


def test_an_accelerated_tank_tilts_its_surface(tmp_path):
    # tan θ = a / g. The acceleration sets in over two periods of the first mode, to start no wave.
    t = np.arange(0, 3.001, 0.01)
    x = np.cumsum(np.cumsum(2.0 * (t / 1.55).clip(max=1))) * 0.01**2
    np.savetxt(tmp_path / "x.csv", np.stack([t, x], 1), delimiter=",", header="time,x", comments="")
    tank = TANK | {"motion": {"table": str(tmp_path / "x.csv")}}
    ends = [probe("back", "height", 0.05, 0, 0.05), probe("front", "height", 0.35, 0, 0.05)]
    found = readings(scene(2.5, tank=tank, liquid=[POOL], probe=ends))
    slope = (found["back"] - found["front"])[found["time"] > 1.7].mean() / 0.3
    assert slope == pytest.approx(2.0 / G, rel=0.05)


def test_the_surface_stays_level_in_a_tank_that_tips():
    tipped = {"rotation": [0, 0, 20]}
    keys = [{"time": 0}, {"time": 0.2}, tipped | {"time": 1.8}, tipped | {"time": 9}]
    last = run(2.0, tank=TANK | {"keyframes": keys}, liquid=[POOL])[-1]
    x, normals = last.mesh.triangles_center, last.mesh.face_normals
    top = x[(normals[:, 1] > 0.9) & (np.abs(x[:, 0] - 0.2) < 0.15)]
    assert abs(np.polyfit(top[:, 0], top[:, 1], 1)[0]) < 0.1 * math.tan(math.radians(20))
    assert last.mesh.volume == pytest.approx(0.4 * 0.16 * 0.1, rel=0.05)
    down = np.array([math.sin(math.radians(20)), -math.cos(math.radians(20)), 0])
    assert ((last.mesh.vertices - [0.2, 0.2, 0]) @ down).max() == pytest.approx(0.2, abs=0.003)


def test_a_drain_and_an_emitter_reach_a_steady_count():
    slot = {"position": [0, 0.04, 0.05], "direction": [1, 0, 0], "size": [0.1, 0.08]}
    drain = {"box": {"min": [0.34, 0, 0], "max": [0.4, 0.4, 0.1]}}
    frames = run(2.0, tank=TANK, emitter=[slot | {"rate": 0.006}], drain=[drain])
    counts = [len(frame.particles) for frame in frames[10:]]
    assert np.ptp(counts) < 0.1 * np.mean(counts)
    gone = frames[20].health.retired - frames[10].health.retired
    assert gone * 0.02**3 == pytest.approx(0.006, rel=0.03)
    assert max(float(frame.particles.positions[:, 0].max()) for frame in frames[1:]) <= 0.34


def test_a_nozzle_keeps_its_rate_under_water():
    slot = {"position": [0.02, 0.06, 0.05], "direction": [1, 0, 0], "size": [0.1, 0.06]}
    frames = run(0.8, tank=TANK, liquid=[POOL], emitter=[slot | {"rate": 0.003}])
    gained = len(frames[-1].particles) - len(frames[0].particles)
    assert gained * 0.02**3 == pytest.approx(0.003 * 0.8, rel=0.02)


def test_a_moving_nozzle_gives_the_liquid_its_velocity():
    keys = [{"time": 0}, {"time": 1, "translation": [0.5, 0, 0]}]
    jet = {"radius": 0.03, "speed": 1.0, "keyframes": keys}
    last = run(0.4, emitter=[jet], fluid={"gravity": [0, 0, 0]})[-1].particles
    assert last.velocities.mean(0).tolist() == pytest.approx([0.5, -1, 0], abs=0.02)
    assert float(last.positions[:, 0].mean()) == pytest.approx(0.2, abs=0.005)


def test_the_frame_rate_changes_nothing():
    tables = {"tank": TANK, "liquid": [{"box": {"max": [0.12, 0.2, 0.1]}}]}
    tables["emitter"] = [{"position": [0.3, 0.2, 0.05], "radius": 0.03}]
    slow, fast = (run(0.3, fps=fps, **tables) for fps in (30, 300))
    for one, other in zip(slow, fast[::10], strict=True):
        torch.testing.assert_close(one.particles.positions, other.particles.positions)


@pytest.mark.parametrize(
    ("shape", "volume"),
    [
        ({"box": {"max": [0.337, 0.213, 0.171]}}, 0.337 * 0.213 * 0.171),
        ({"box": {"max": [0.3, 0.2, 0.16]}, "rotation": [10, 20, 30]}, 0.3 * 0.2 * 0.16),
        ({"sphere": {"radius": 0.083}}, 4 / 3 * math.pi * 0.083**3),
    ],
)
def test_the_volume_that_is_asked_for_is_seeded(shape, volume):
    assert len(run(0, liquid=[shape])[0].particles) * 0.02**3 == pytest.approx(volume, rel=0.01)


def test_an_open_mesh_tank_is_filled_and_a_trim_is_told(tmp_path, caplog):
    cup = trimesh.creation.box(bounds=[[0, 0, 0], [0.4, 0.3, 0.4]])
    cup.update_faces(cup.face_normals[:, 1] < 0.5)
    cup.export(tmp_path / "cup.stl")
    solid, liquid = (
        {"mesh": {"path": str(tmp_path / "cup.stl")}},
        {"box": {"max": [0.4, 0.16, 0.4]}},
    )
    assert len(run(0, solid=[solid], liquid=[liquid])[0].particles) == 3200
    assert not caplog.text
    run(0, tank=TANK, liquid=[liquid])
    assert "starts with 0.0064 m³ of its 0.0256 m³" in caplog.text


def test_still_water_is_still_from_its_first_frame():
    ball = {"sphere": {"center": [0.15, 0.1, 0.1], "radius": 0.06}}
    tables = {"tank": {"max": [0.3, 0.4, 0.2]}, "liquid": [{"box": {"max": [0.3, 0.3, 0.2]}}]}
    speeds = [
        float(frame.particles.velocities.square().sum(1).mean().sqrt()) / math.sqrt(G * 0.3)
        for frame in run(0.5, fps=30, solid=[ball], **tables)
    ]
    assert max(speeds) < 0.02


def test_honey_falls_as_one_thinning_thread():
    tank = {"min": [-0.1, 0, -0.1], "max": [0.1, 0.15, 0.1], "slip": False}
    jet = {"position": [0, 0.1, 0], "radius": 0.012, "speed": 0.35}
    frames = run(0.3, 0.003, tank=tank, fluid={"viscosity": 5e-3}, emitter=[jet])
    assert [frame.mesh.body_count for frame in frames[1:]] == [1, 1, 1]
    x = frames[-1].mesh.vertices
    rings = (x[np.abs(x[:, 1] - y) < 0.002][:, ::2] for y in np.arange(0.092, 0.05, -0.008))
    radii = [np.linalg.norm(ring - ring.mean(0), axis=1).mean() for ring in rings]
    assert (np.diff(radii) < 0).all()
    assert radii[-1] < 0.75 * radii[0]


@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_mixing_conserves_the_dye(solver):
    column = {"box": {"max": [0.12, 0.2, 0.1]}, "material": "wine"}
    jet = {"position": [0.3, 0.2, 0.05], "radius": 0.03, "stop": 0.1, "material": "milk"}
    fluid = {"diffusivity": 2e-3, "solver": solver}
    frames = run(0.5, tank=TANK, liquid=[column], emitter=[jet], fluid=fluid)
    wine, milk = (frames[-1].particles.attributes[f"share_{index}"] for index in range(2))
    assert float(wine.sum()) == pytest.approx(300, rel=1e-5)
    assert float(milk.sum()) == pytest.approx(len(milk) - 300, rel=1e-5)
    assert 0 <= milk.min() <= milk.max() <= 1
    assert milk.square().sum() < 0.7 * milk.sum()


def test_dye_diffuses_by_ficks_law():
    # A share of 1/2 + cos(k x) / 2 fades as exp(-D k² t). Walls cut 5 % off the particles' sums.
    x = block(16, 12, 12, spacing=0.02)
    wave, tank = np.cos(math.pi * x[:, 0] / 0.32), {"max": [0.32, 0.24, 0.24]}
    start = vf.Particles(x, spacing=0.02, attributes={"share_0": (1 + wave) / 2})
    fluid, dyed = {"gravity": [0, 0, 0], "diffusivity": 0.005}, {"box": tank, "material": "wine"}
    last = run(1.0, initial=start, tank=tank, liquid=[dyed], fluid=fluid)[-1].particles
    left = (2 * last.attributes["share_0"].numpy() - 1) @ wave / (wave @ wave)
    assert -math.log(left) == pytest.approx(0.005 * (math.pi / 0.32) ** 2, rel=0.07)


def test_a_newborn_particle_is_shown_on_its_way_in_a_moving_tank():
    """A weightless thread flies straight, so a frame's velocities lead to the next frame."""
    keyframes = [{"time": 0, "translation": [0, 0, 0]}, {"time": 0.1, "translation": [0.5, 0, 0]}]
    tables = {
        "tank": {"min": [-1, 0, 0], "max": [1, 1, 0.2], "keyframes": keyframes},
        "emitter": [{"position": [0, 0.8, 0.1], "radius": 0.01, "speed": 3, "start": 0.04}],
        "fluid": {"spacing": 0.02, "gravity": [0, 0, 0]},
        "time": {"duration": 0.06, "fps": 5000},
    }
    frames = [frame for frame in vf.simulate(vf.load_scene(None, tables)) if len(frame.particles)]
    assert len(frames[-1].particles) >= 3

    for before, after in itertools.pairwise(frames):
        moved = after.particles.positions[: len(before.particles)] - before.particles.positions
        error = moved / (after.time - before.time) - before.particles.velocities
        assert error.abs().max() < 0.01  # m/s, of the tank's 5
