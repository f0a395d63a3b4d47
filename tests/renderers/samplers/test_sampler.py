"""The numbers that paths draw."""

import pytest
import torch

from volfluid.core.runtime import Cost, Table, kernel, qd, schedule
from volfluid.renderers.integrators.path import surfaces
from volfluid.renderers.samplers.sampler import pixel_sampler

pytestmark = pytest.mark.kernels

SAMPLES = 1024
DIMENSIONS = 5


@kernel
def _draw(pixel: int, vertices: int, kind: int, out: Table) -> None:
    schedule(Cost.LIGHT)
    for index in range(out.shape[0]):
        sampler = pixel_sampler(0, pixel, index)
        for _ in range(vertices):
            sampler.start_vertex(kind)
        for dimension in qd.static(range(DIMENSIONS)):
            u, v = sampler.stratified_2d(dimension)
            out[index, 2 * dimension] = u
            out[index, 2 * dimension + 1] = v


def numbers(pixel, vertices, kind=0):
    out = torch.empty(SAMPLES, 2 * DIMENSIONS)
    _draw(pixel, vertices, kind, out)
    return out


@pytest.mark.parametrize("columns", [1, 4, 32, 1024])
def test_each_dimension_has_one_point_in_every_elementary_interval(columns):
    rows = SAMPLES // columns
    for u, v in numbers(7, 2).T.view(DIMENSIONS, 2, SAMPLES):
        cells = (u * columns).long() * rows + (v * rows).long()
        assert torch.equal(cells.sort().values, torch.arange(SAMPLES))


def test_dimensions_vertices_and_pixels_are_uncorrelated():
    every = torch.cat([numbers(7, 1), numbers(7, 2), numbers(8, 1)], 1)
    correlations = torch.corrcoef(every.T).fill_diagonal_(0)
    # Independent numbers have a mean square of 1 / SAMPLES.
    assert correlations.square().mean() < 2 / SAMPLES
    assert correlations.abs().max() < 0.9


def test_a_specular_surface_repeats_no_numbers_of_the_one_before():
    used = [value for name, value in vars(surfaces).items() if name.endswith("_DIMENSION")]
    both = [numbers(7, vertices, kind=1).view(SAMPLES, DIMENSIONS, 2) for vertices in (1, 2)]
    sequences = torch.cat([drawn[:, used] for drawn in both], 1)
    assert len(sequences.unique(dim=1)[0]) == 2 * len(used) == 8
