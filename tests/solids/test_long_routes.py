"""Thousands of keyframes, and long motion tables."""

import numpy as np
import pytest

import volfluid as vf
from volfluid.resolving import resolve_boundaries
from volfluid.scene.keyframes import Track
from volfluid.scene.settings import KeyframeScript
from volfluid.scene.tables.movement import KeyframeTable
from volfluid.solvers.extent import swept_bounds

POOL = {
    "tank.max": [0.6, 0.4, 0.2],
    "fluid.spacing": 0.05,
    "liquid": [{"box": {"max": [0.2, 0.2, 0.2]}}],
}
PADDLE = {"box": {"min": [0.4, 0, 0.08], "max": [0.5, 0.1, 0.12]}}


def _script(kind, count, folder):
    """Return the keys that turn a solid once about y, while it rises by 0.1 m, in 10 s."""
    shares = np.linspace(0, 1, count)
    if kind == "keyframes":
        keyframes = [
            {
                "time": 10 * share,
                "translation": [0, 0.1 * share, 0],
                "rotation": [0, 360 * share, 0],
            }
            for share in shares.tolist()
        ]
        return {"keyframes": keyframes}
    path = folder / f"{count}.csv"
    np.savetxt(path, np.outer(shares, [10, 0.1, 360]), delimiter=",", header="t,y,ry", comments="")
    return {"motion": {"table": str(path)}}


@pytest.mark.parametrize("kind", ["keyframes", "table"])
def test_the_work_of_a_simulation_does_not_grow_with_the_route(kind, tmp_path, monkeypatch):
    calls = []

    def count_calls(owner, name):
        original = getattr(owner, name)

        def counted(*arguments):
            calls.append(name)
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count_calls(KeyframeTable, "__hash__")
    count_calls(KeyframeTable, "__eq__")
    count_calls(KeyframeScript, "__hash__")
    count_calls(Track, "__call__")

    def work(count):
        scene = vf.load_scene(None, POOL | {"solid": [PADDLE | _script(kind, count, tmp_path)]})
        calls.clear()
        frame = vf.Simulation(scene).advance(0.02)
        assert frame.poses[0, 1, 3] == pytest.approx(0.05 + 0.1 * 0.02 / 10)
        return len(calls)

    few = work(11)
    assert work(2001) == few > 0


@pytest.mark.parametrize("kind", ["keyframes", "table"])
def test_a_turning_paddle_sweeps_the_circle_of_its_corners(kind, tmp_path):
    scene = vf.load_scene(None, {"solid": [PADDLE | _script(kind, 2001, tmp_path)]})
    radius = np.hypot(0.05, 0.02)
    expected = [[0.45 - radius, 0, 0.1 - radius], [0.45 + radius, 0.2, 0.1 + radius]]
    (paddle,) = resolve_boundaries(scene).solids
    assert swept_bounds(paddle) == pytest.approx(np.array(expected), abs=1e-6)
