"""Gradients through a simulation."""

import functools
import gc

import pytest
import torch

import volfluid as vf
from tests.gradients.differences import assert_matches_differences, waves
from tests.shapes import block
from volfluid.solvers import gradients, stepping

SPACING = 0.02
TANK = {"min": [0, 0, 0], "max": [0.4, 0.4, 0.2]}
BALL = {"sphere": {"center": [0.2, 0.0, 0.1], "radius": 0.05}}
START = torch.tensor(block(5, 5, 5, spacing=1.02 * SPACING, jitter=0.02)) + torch.tensor(
    [0.05, 0.01, 0.03]
)
THROW = torch.tensor([0.7, -0.3, 0.1], dtype=torch.float64).expand(len(START), 3)
JET = {"position": [0.3, 0.3, 0.1], "direction": [0, -1, 0], "radius": 0.03, "speed": 1.0}


def scene_with(**keys):
    fluid = {"spacing": SPACING, "viscosity": 0.003} | keys.pop("fluid", {})
    return vf.load_scene(None, {"tank": TANK, "fluid": fluid, "solid": [BALL]} | keys)


def thrown(x=START, v=THROW):
    return vf.Particles(x, v, spacing=SPACING)


def score(frame):
    """A smooth function of where the liquid is and how it moves."""
    x, v = frame.particles.positions, frame.particles.velocities
    return (sum(waves(x, 1, 0.5)).mean(0) + 0.3 * (v * (1 + v)).mean(0)).sum()


def after(scene, initial=None, parameters=None, acceleration=None, seconds=0.05, **more):
    return vf.Simulation(scene, initial, parameters, **more).advance(seconds, acceleration)


CASES = {
    "dfsph": {},
    "wcsph": {"fluid": {"solver": "wcsph"}},
    "thick": {"fluid": {"viscosity": 0.1}, "solid": [BALL | {"slip": False}]},
    "tension": {"fluid": {"surface_tension": 2.0}},
    "moving": {
        "tank": TANK | {"motion": {"rock": [0, 0, 10], "period": 1.0}},
        "solid": [BALL | {"motion": {"shake": [-0.03, 0, 0], "period": 0.8}}],
    },
}


@pytest.fixture
def assert_exact(monkeypatch):
    """Both sides take the same steps. A result still jumps where a solve takes one more iteration
    or a particle strikes a wall, so the differences are tiny ones of the float64 twin."""
    steps = {}
    choose = stepping.choose_time_step

    def held(model, solver, nozzles, state, *rest, **travel):
        return steps.setdefault(state.time, choose(model, solver, nozzles, state, *rest, **travel))

    def check(loss, value, directions=None):
        twin = functools.partial(loss, backend="torch")
        assert_matches_differences(loss, value.double(), 1e-9, directions, twin)

    monkeypatch.setattr(stepping, "choose_time_step", held)
    return check


@pytest.mark.parametrize("case", CASES)
def test_gradients_reach_the_initial_state(case, assert_exact):
    def loss(change, **how):
        initial = thrown(START + 0.05 * change[0], THROW + change[1])
        return score(after(scene_with(**CASES[case]), initial, **how))

    ways = [
        torch.stack([own * (n < 2), own * (n >= 2)]) for n, own in enumerate(waves(START, 4, 0.6))
    ]
    assert_exact(loss, 0 * ways[0], ways)


@pytest.mark.parametrize(
    ("case", "key", "value"),
    [
        ("dfsph", "gravity", [1.0, -9.0, 0.5]),
        ("moving", "gravity", [1.0, -9.0, 0.5]),
        ("dfsph", "viscosity", 0.01),
        ("dfsph", "viscosity", 0.02),  # in several turns
        ("wcsph", "viscosity", 0.02),
        ("thick", "viscosity", 0.1),
        ("dfsph", "surface_tension", 2.0),
    ],
)
def test_gradients_reach_the_parameters(case, key, value, assert_exact):
    scene, value = scene_with(**CASES[case]), torch.tensor(value)

    def loss(own, **how):
        return score(after(scene, thrown(), {f"fluid.{key}": own}, **how))

    assert_exact(loss, value)


def test_gradients_reach_a_controller_in_the_loop_and_both_branches(assert_exact):
    def loss(gains, **how):
        simulation = vf.Simulation(scene_with(emitter=[JET]), thrown(), **how)
        for _ in range(5):
            liquid = simulation.frame.particles
            simulation.advance(0.02, gains[:3] + gains[3:] * liquid.velocities)
        return score(simulation.copy().advance(0.02)) + score(simulation.advance(0.01, gains[:3]))

    assert_exact(loss, torch.tensor([1.0, 2.0, 0.5, -2.0, 1.0, 0.0]))


def test_gradients_pass_from_each_frame_to_the_next(assert_exact):
    def loss(velocity, **how):
        scene = scene_with(time={"duration": 0.05, "fps": 200})  # some frames lie within one step
        return sum(map(score, vf.simulate(scene, thrown(v=velocity.expand_as(THROW)), **how)))

    assert_exact(loss, THROW[0])


def test_the_gradient_follows_the_trend_across_the_jumps():
    def loss(velocity):
        frame = after(scene_with(), thrown(v=velocity.expand(len(START), 3)), seconds=0.08)
        return frame.particles.positions.mean(0) @ THROW[0]

    assert_matches_differences(loss, THROW[0], 0.05)


@pytest.mark.parametrize("case", ["dfsph", "wcsph", "tension"])
def test_checkpoints_change_neither_the_frames_nor_the_gradient(case, monkeypatch):
    def run(backend="compiled"):
        v, viscosity = THROW.clone().requires_grad_(), torch.tensor(0.02, requires_grad=True)
        given = {"fluid.viscosity": viscosity}
        frame = after(scene_with(**CASES[case]), thrown(v=v), given, backend=backend)
        return frame.particles.positions, *torch.autograd.grad(score(frame), (v, viscosity))

    whole, twin = run(), run("torch")
    with torch.no_grad():
        given = {"fluid.viscosity": torch.tensor(0.02)}
        plain = after(scene_with(**CASES[case]), thrown(), given)
    monkeypatch.setattr(gradients, "_GRAPH_CAPACITY", 2 * len(START))
    monkeypatch.setattr(gradients, "_MIN_SEGMENT", 5)
    assert torch.equal(whole[0], plain.particles.positions)
    for ours, cut, expected in zip(whole, run(), twin, strict=True):
        assert (ours - cut).norm() <= 1e-5 * ours.norm()
        assert (ours - expected).norm() <= 0.05 * expected.norm()  # as against differences


def test_a_long_run_keeps_few_tensors():
    def held():
        gc.collect()
        return sum(
            type(one) is torch.Tensor and one.shape == START.shape for one in gc.get_objects()
        )

    before = held()
    frame = after(scene_with(), thrown(v=THROW.clone().requires_grad_()), seconds=1.5)
    assert held() - before < frame.health.steps / 8


def test_a_seeded_pool_and_an_empty_start_take_parameters():
    gravity = torch.tensor([0, -9.81, 0], requires_grad=True)
    pool = {"liquid": [{"box": {"min": [0, 0, 0], "max": [0.4, 0.06, 0.2]}}], "solid": []}
    for keys, (low, high) in ((pool, (-1e-4, 1e-4)), ({"emitter": [JET]}, (1e-4, 0.1**2 / 6))):
        scene = scene_with(time={"duration": 0.1}, **keys)
        *_, last = vf.simulate(scene, parameters={"fluid.gravity": gravity})
        (found,) = torch.autograd.grad(last.particles.positions[:, 1].mean(), gravity)
        assert low < found[1] < high  # a pool stays where it is, and a jet falls past its barrel


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda s: after(s, thrown(), {"fluid.density": torch.ones(())}), "no gradient for"),
        (lambda s: after(s, thrown(), {"fluid.viscosity": 0.1}), "expected a tensor"),
        (lambda s: after(s, thrown(), {"fluid.viscosity": -torch.ones(1)}), "fluid.viscosity"),
        (lambda s: after(s, thrown(), acceleration=torch.ones(5, 3)), r"\(125, 3\)"),
        (lambda s: after(s, thrown(), acceleration=[0, torch.nan, 0]), "reaches nan"),
        (lambda s: after(s, thrown(), seconds=0), "seconds above 0"),
        (lambda _: vf.Simulation("ink_2d"), "use vf.simulate"),
    ],
)
def test_bad_input_says_what_is_wrong(act, words):
    with pytest.raises(vf.InputError, match=words):
        act(scene_with())


def test_free_solids_bring_a_notice(caplog):
    scene = scene_with(
        solid=[{"sphere": {"center": [0.2, 0.05, 0.1], "radius": 0.04}, "density": 500}]
    )
    v = THROW.clone().requires_grad_()
    score(after(scene, thrown(v=v))).backward()
    assert "free solids" in caplog.text
    assert v.grad.isfinite().all()
