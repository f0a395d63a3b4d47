"""Many solids share a budget of samples, and are lit as they would be without one."""

import numpy as np
import pytest

import volfluid as vf
from volfluid.renderers.irradiance import detail


def test_many_solids_cost_about_as_much_as_a_hundred():
    assert (detail.detail_levels(np.linspace(0.1, 50, 100)) == detail.FULL_DETAIL).all()
    table, *crumbs = levels = detail.detail_levels(np.array([50.0] + [1.0] * 999))
    assert table == detail.FULL_DETAIL > max(crumbs)
    assert ((levels / detail.FULL_DETAIL) ** 2).sum() <= 100


def _crowd():
    """Draw a slab under 250 small spheres and boxes, in a studio."""
    random = np.random.default_rng(0)
    solids = [{"box": {"min": [-0.2, 0, -0.2], "max": [0.2, 0.04, 0.2]}}]
    for index, centre in enumerate(random.uniform([-0.3, 0.06, -0.3], [0.3, 0.2, 0.3], (250, 3))):
        sphere = {"sphere": {"center": centre.tolist(), "radius": 0.015}}
        box = {"box": {"min": (centre - 0.01).tolist(), "max": (centre + 0.01).tolist()}}
        solids.append((sphere if index % 2 else box) | {"rotation": [10, index, 0]})
    keys = {
        "camera": {"position": [0.4, 0.6, 0.7], "look_at": [0, 0.05, 0]},
        "environment": {"sky": "studio", "floor": {"height": 0, "contrast": 0}},
        "solid": solids,
    }
    frame = vf.Frame(vf.Particles([], spacing=0.01), vf.load_scene(None, keys))
    return vf.render(frame, "raymarch", size=(128, 72)).color.numpy()


def test_a_crowd_is_lit_as_at_the_full_detail(monkeypatch):
    monkeypatch.setattr(detail, "FULL_DETAIL_SOLIDS", 25)  # as with 1,000 solids
    sparse = _crowd()
    monkeypatch.setattr(detail, "FULL_DETAIL_SOLIDS", 1000)
    full = _crowd()
    assert sparse.mean() == pytest.approx(full.mean(), rel=0.01)
    assert 0 < np.abs(sparse - full).mean() < 0.03 * full.mean()
