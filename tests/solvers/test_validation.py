"""Coarse versions of the cases in docs/validation.md, which state their equations."""

import pytest

from benchmarks.validation import air, liquid, loads
from tests.solvers.liquid.scenes import FAMILIES, each_family, each_solver

pytestmark = pytest.mark.slow  # each is a whole simulation


@pytest.mark.parametrize(
    ("solver", "across", "bound"),
    [*((solver, 20, 0.05) for solver in FAMILIES), ("wcsph", 10, 0.08)],
)
def test_dam_break(solver, across, bound):
    assert liquid.dam_break(solver, across).figures["front error"] < bound


@each_family
def test_spheric(solver):
    figures = liquid.spheric(solver, 0.05).figures
    assert (
        max(abs(figures["H2 arrival"]), abs(figures["H3 arrival"]), abs(figures["H1 arrival"]) / 2)
        < 0.1
    )
    assert figures["H4 RMS"] < 0.05


@each_family
def test_lobovsky(solver):
    # Narrow but not coarse, since a finer spacing is the harder case for the lowest sensor.
    assert loads.lobovsky(solver, 0.01, width=0.04).figures["P1 impulse ratio"] == pytest.approx(
        1, abs=0.2
    )


@each_family
def test_impact(solver):
    figures = loads.impact(solver, 0.04).figures
    assert figures["P1 impulse ratio"] == pytest.approx(1, abs=0.2)
    assert figures["P3 impulse ratio"] == pytest.approx(1, abs=0.2)


@each_family
def test_still_water(solver):
    level, pressure, speed = liquid.still_water(solver).figures.values()
    assert abs(level) < 0.5
    assert pressure == pytest.approx(1, abs=0.05)
    assert speed < 0.01


@each_family
def test_sloshing(solver):
    period, left = liquid.sloshing(solver, 4, 2).figures.values()
    assert period == pytest.approx(1, abs=0.03)
    assert left > 0.5 ** (2 / 5)


@each_family
def test_violent_sloshing(solver):
    volume, growth, _ = liquid.violent_sloshing(solver, wide=4, duration=3).figures.values()
    assert volume == pytest.approx(1, abs=0.02)
    assert growth < 0.02


@each_family
def test_floating_box(solver):
    assert liquid.floating_box(solver, 0.03).figures["submerged"] == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("viscosity", [1e-3, 1.0])  # explicit, and implicit
@each_family
def test_shear_wave(solver, viscosity):
    assert liquid.shear_wave(solver, viscosity).figures["rate ratio"] == pytest.approx(1, abs=0.1)


@each_solver
@pytest.mark.parametrize(
    "keys",
    [{"scale": 0.01}, {"scale": 100}, {"shift": 1000}, {"viscosity": 0}, {"viscosity": 1}],
    ids=str,
)
def test_no_tuning(solver, keys):
    figures = liquid.no_tuning(solver, 1000, duration=0.6, **keys).figures
    assert figures["most energy"] < 1.02
    assert figures["strays"] == 0


def test_cavity():
    assert air.cavity(100, 48).figures["largest error"] < 0.02


def test_taylor_green():
    assert air.taylor_green(32, 0.02).figures["rate ratio"] == pytest.approx(1, abs=0.03)
