import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import volfluid as vf
from tests.shapes import block


@pytest.mark.parametrize(
    ("arguments", "keys", "message"),
    [
        ([np.zeros((4, 2))], {}, r"shape \(N, 3\)"),
        ([[[0, 0, 0], [0, np.nan, 0]]], {}, "not finite, first at index 1"),
        ([np.zeros((4, 3)), np.zeros((3, 3))], {}, "a row for each of 4"),
        ([np.zeros((4, 3))], {"spacing": -1}, "above 0"),
    ],
)
def test_bad_particles_are_named(arguments, keys, message):
    with pytest.raises(vf.InputError, match=message):
        vf.Particles(*arguments, **keys)


@pytest.mark.parametrize("spacing", [1e-4, 0.02, 30.0])
@pytest.mark.parametrize("counts", [(14, 14, 14), (40, 1, 40)])
def test_spacing_of_a_lattice(counts, spacing):
    assert vf.Particles(block(*counts, spacing=spacing) + 1000).spacing == pytest.approx(
        spacing, rel=0.01
    )


def test_one_particle_has_no_spacing():
    assert vf.Particles([[1, 2, 3]]).spacing is None


def test_spacing_of_every_frame_of_a_dam_break(dam):
    assert [vf.Particles(frame.particles.positions).spacing for frame in dam] == pytest.approx(
        [0.03] * 31, rel=0.03
    )


def test_spacing_of_foreign_dam_breaks(data):
    files = list(data.glob("particles/splashsurf/*dam_break*"))
    assert len(files) == 4
    assert all(0.045 <= vf.read_particles(file).spacing <= 0.051 for file in files)


def _seeded(kind):
    """Return points whose spacing is 1."""
    random = np.random.default_rng(2)
    if kind == "random":
        return random.uniform(0, 20, (8000, 3))
    if kind == "random in 2D":
        return random.uniform(0, 80, (6400, 3)) * [1, 1, 0]
    if kind == "eight to a cell":
        return block(10, 10, 10, spacing=2).repeat(8, 0) + random.uniform(-1, 1, (8000, 3))
    if kind == "thin lattice":
        return block(12, 3, 12)
    if kind.endswith("layers"):
        stretch = np.array([1, float(kind.split()[0]), 1])
        layers = block(24, 10, 24, jitter=0.05) * stretch / np.cbrt(stretch[1])
        return Rotation.from_rotvec([0.3, 0.5, 0.1]).apply(layers)
    return block(16, 16, 16, jitter=float(kind))


@pytest.mark.parametrize(
    "kind",
    [
        "random",
        "random in 2D",
        "eight to a cell",
        "thin lattice",
        "0.2",
        "0.5",
        "1.8 layers",
        "4 layers",
        "0.4 layers",
    ],
)
def test_spacing_however_the_liquid_is_sampled(kind):
    """Of 8,000 random points about half are in the interior, so chance alone is 0.4 %."""
    assert vf.Particles(0.03 * _seeded(kind)).spacing == pytest.approx(0.03, rel=0.01)
