import numpy as np
import pytest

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
