"""Free text gives a file its units only where it plainly speaks of the file."""

import math

import pytest

import volfluid as vf
from volfluid.formats.titles import Units, units_in

MM = Units(length=1e-3)
MM_AND_SPEED = Units(length=1e-3, speed=(1, 1))


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("# length_unit = mm", MM),
        ("% Length unit,mm", MM),
        ('"Units";"mm"', MM),
        ("Units:\tmillimeters (mm)", MM),
        ("All values in mm.", MM),
        ("Particle positions (mm)", MM),
        ("# x, y, z in mm", MM),
        ("Coordinates are given in mm", MM),
        ("Time: 0.5 s; Units: mm", MM),
        ("Units: mm, 1000 particles", MM),
        ("File exported by Rhinoceros, units = millimeters", MM),
        ("# This file uses millimeters as units for non-parametric coordinates.", MM),
        ("# Tank: dimensions in cm 40x30x20; coordinates in mm", MM),
        ("positions in mm; inlet, velocity in cm/s", MM),
        ("Units: mm\nlength unit: 0.001 m", MM),
        ("positions in mm and velocities in m/s", MM_AND_SPEED),
        ("position in mm, d in um, velocity in m/s", MM_AND_SPEED),
        ("Units: mm, kg m^-3, m/s", MM_AND_SPEED),
        ("Units: length = mm, velocity = m/s", MM_AND_SPEED),
        ("Units: mm (position), m/s (velocity)", MM_AND_SPEED),
        ("# length unit: mm\n# velocity unit: m/s", MM_AND_SPEED),
        ("units: cgs", Units(length=0.01, time=1)),
        ("Units: kg, mm, ms", Units(length=1e-3, time=1e-3, speed=(1e-3, 1e-3))),
        ("positions in mm, time in ms", Units(length=1e-3, time=1e-3)),
        ("angles in rad", Units(angle=180 / math.pi)),
        ("# up_axis = Z", Units(up="z")),
    ],
)
def test_what_speaks_of_the_file_counts(text, units):
    assert units_in(text.split("\n")) == units


@pytest.mark.parametrize(
    "line",
    [
        "# diameter, unit: mm",
        "# particle diameter, unit: mm",
        "# Nozzle: 2, units: mm",
        "# Tank: dimensions in mm 600x300",
        "# Tank: 600x300, coordinates in mm",
        "# Tank 40x30, all dimensions in cm",
        "# Camera: position in mm",
        "# Probe 1, position in mm",
        "# Probe positions in mm",
        "# Dimensions in mm: 600x300",
        "# length: 40 cm",
        "# time = 5 ms",
        "Dimensions (mm),600,300,200",
        "Time (ms);250",
        "# Units: mm (diameter)",
        "# Units: diameter, mm",
        "# unit in test",
        "# data in, data out",
        "# positions in ms",
        "# mm, s, deg",
    ],
)
def test_what_speaks_of_something_else_does_not(line):
    assert units_in([line]) == Units()


@pytest.mark.parametrize(
    "text",
    ["Units: mm, m", "Units: mm\ncoordinates in m", "x in mm, y in cm", "up: z\nUp axis: y"],
)
def test_contradictions_are_refused(text):
    with pytest.raises(vf.InputError, match=f"states two .*'{text[:5]}"):
        units_in(text.split("\n"))
