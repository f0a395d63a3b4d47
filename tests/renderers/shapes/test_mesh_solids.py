"""A solid made of triangles, against the same shape from a formula."""

import pytest
import trimesh

import volfluid as vf
from tests.shapes import block

SIZE, COLOR, CENTRE = (128, 72), [0.8, 0.2, 0.1], [0, 0.14, 0]
BOX = {"min": [-0.1, 0.04, -0.1], "max": [0.1, 0.24, 0.1]}
SHAPES = {
    "sphere": ({"center": CENTRE, "radius": 0.12}, lambda: trimesh.creation.icosphere(4, 0.12)),
    "box": (BOX, lambda: trimesh.creation.box([0.2] * 3)),
}


def _picture(method, solids):
    keys = {
        "camera": {"position": [0.5, 0.55, 0.9], "look_at": [0, 0.08, 0]},
        "environment.floor": {"height": 0.01, "tile": 0.1, "center": [0, 0, 0]},
        "render": {"samples": 32, "noise": 0},
        "solid": solids,
    }
    pool = vf.Particles(block(30, 5, 30, spacing=0.02) - [0.3, 0, 0.3], spacing=0.02)
    return vf.render(vf.Frame(pool, vf.load_scene(None, keys)), method, size=SIZE)


@pytest.mark.parametrize(
    ("method", "shape"),
    [("raymarch", "box"), *((m, "sphere") for m in ("raymarch", "screen", "pathtrace"))],
)
def test_a_mesh_looks_like_its_formula_above_and_under_water(tmp_path, method, shape):
    formula, triangles = SHAPES[shape]
    triangles().export(path := tmp_path / "solid.ply")
    pose = {"rotation": [10, 30, 20], "color": COLOR}
    exact = _picture(method, [{shape: formula} | pose])
    meshed, absent = (
        vf.image_metrics(_picture(method, solids), exact).flip
        for solids in ([{"mesh": {"path": str(path), "position": CENTRE}} | pose], [])
    )
    # What is left comes from the distance grid that cuts the liquid, and from the irradiance maps.
    assert meshed < absent / 5
