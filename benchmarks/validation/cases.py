"""Every validation case, with its variants and the bounds of docs/validation.md."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from benchmarks.validation import (
    air,
    bodies,
    capillary,
    compositing,
    gradients,
    interchange,
    liquid,
    loads,
    looks,
    optics,
    thick,
)
from benchmarks.validation.bounds import Bound, at_least, at_most, near
from benchmarks.validation.result import Result

Bounds = Mapping[str, Bound]  # by the figure's name


class Variant(NamedTuple):
    """One run of a case. Its figures that have no bound are only printed."""

    run: Callable[[], Result]
    bounds: Bounds


Case = Mapping[str, Variant]

_VARIED: dict[str, dict[str, Any]] = {
    "1,000 cells": {"cells": 1000},
    "1/100 the size": {"scale": 0.01},
    "100 times the size": {"scale": 100},
    "1 km away": {"shift": 1000},
    "viscosity 0": {"viscosity": 0},
    "viscosity 0.01": {"viscosity": 0.01},
    "viscosity 1": {"viscosity": 1},
}
_INCOMPRESSIBLE = "dfsph", "flip"
_PERIOD = {"period ratio": near(1, 0.03)}
_STABLE = {"most energy": at_most(1.02), "strays": at_most(0)}
_IMPULSES = {"P1 impulse ratio": near(1, 0.2), "P3 impulse ratio": near(1, 0.2)}
_HUPPERT = {"worst front ratio": near(1, 0.1)}
_ON_ITS_RAFT = {"error, cells": near(0, 0.5), "block's shift, cells": at_most(0.1)}
_CULICK = {"speed ratio": near(1, 0.25)}
_AS_BRIGHT = {"radiance ratio": near(1, 0.01), "over the liquid": near(1, 0.02)}
_LIQUID_FLIP = at_most(0.12)


def _each_solver(
    case: Callable[[str], Result],
    dfsph: Bounds,
    wcsph: Bounds | None = None,
    flip: Bounds | None = None,
) -> Case:
    """Return a variant for each solver. By default `wcsph` has no bounds, and `flip` DFSPH's."""
    return {
        "dfsph": Variant(partial(case, "dfsph"), dfsph),
        "wcsph": Variant(partial(case, "wcsph"), wcsph or {}),
        "flip": Variant(partial(case, "flip"), flip or dfsph),
    }


def _incompressible(case: Callable[[str], Result], bounds: Bounds) -> Case:
    return {solver: Variant(partial(case, solver), bounds) for solver in _INCOMPRESSIBLE}


def _many(solver: str, cells: int, duration: float) -> Case:
    return {solver: Variant(partial(liquid.no_tuning, solver, cells, duration=duration), _STABLE)}


CASES: dict[str, Case] = {
    "dam_break": _each_solver(
        liquid.dam_break, {"front error": at_most(0.05)}, {"front error": at_most(0.08)}
    ),
    "spheric": _each_solver(
        liquid.spheric,
        {
            "H1 arrival": near(0, 0.2),
            "H2 arrival": near(0, 0.1),
            "H3 arrival": near(0, 0.1),
            "H4 RMS": at_most(0.05),
        },
    ),
    "still_water": _each_solver(
        liquid.still_water,
        {
            "level, cells": near(0, 0.5),
            "pressure ratio": near(1, 0.05),
            "RMS speed / √(gH)": at_most(0.01),
        },
    ),
    "sloshing": _each_solver(
        liquid.sloshing,
        dfsph=_PERIOD | {"amplitude left": at_least(0.5)},
        flip=_PERIOD | {"amplitude left": at_least(0.7)},
    ),
    "violent_sloshing": _incompressible(
        liquid.violent_sloshing, {"volume ratio": near(1, 0.02), "energy's growth": at_most(0.02)}
    ),
    "floating_box": _each_solver(liquid.floating_box, {"submerged": near(0.5, 0.05)}),
    "raft": {
        f"{solver}, density {density}": Variant(partial(bodies.raft, solver, density), _ON_ITS_RAFT)
        for solver, densities in (("dfsph", (20, 2.8)), ("wcsph", (20,)), ("flip", (20, 2.8)))
        for density in densities
    },
    "ball": {
        f"{solver}, density {density}": Variant(partial(bodies.ball, solver, density), bounds)
        for solver in ("dfsph", "wcsph", "flip")
        for density, bounds in (
            (1100, {"ratio": near(1, 0.25)}),
            (900, {"ratio": near(1, 0.25)}),
            (1000, {"rise, mm": near(0, 2.5)}),
        )
    },
    "swinging_drop": {
        f"{solver}, radius {radius}": Variant(
            partial(capillary.swinging_drop, solver, radius),
            {"period ratio": near(1, 0.1), "amplitude left": at_most(0.95)},
        )
        for solver, radii in (("dfsph", range(7, 13)), ("wcsph", (7, 10)), ("flip", (7, 10)))
        for radius in radii
    },
    "sessile_drop": {
        f"{solver}, {angle}°": Variant(
            partial(capillary.sessile_drop, solver, angle, viscosity), {"angle": near(angle, 10)}
        )
        for solver, viscosity, angles in (
            ("dfsph", 2.0, (30, 60, 90, 120, 150)),
            ("flip", 2.0, (30, 60, 90, 120, 150)),
            ("wcsph", 0.5, (30, 60)),  # a thicker liquid would take the steps of dfsph
        )
        for angle in angles
    },
    "capillary_rise": {
        f"{solver}, {angle}°, gap {gap}": Variant(
            partial(capillary.capillary_rise, solver, angle, gap), {"rise ratio": near(1, 0.15)}
        )
        for solver, gap in (("dfsph", 8), ("dfsph", 13), ("wcsph", 8), ("flip", 8))
        for angle in (30, 60)
    },
    "retracting_sheet": {
        solver: Variant(partial(capillary.retracting_sheet, solver), _CULICK)
        for solver in ("dfsph", "wcsph", "flip")
    },
    "shear_wave": {
        **{
            f"{solver}, {name}": Variant(
                partial(liquid.shear_wave, solver, viscosity), {"rate ratio": near(1, 0.1)}
            )
            for solver in _INCOMPRESSIBLE
            for name, viscosity in (("thick", 0.01), ("thin", 2e-4))
        },
        # A thick liquid would take the steps of dfsph.
        "wcsph": Variant(partial(liquid.shear_wave, "wcsph", 2e-4), {}),
    },
    "standing_cube": {
        f"{solver}, {viscosity} m²/s": Variant(
            partial(thick.standing_cube, solver, viscosity), {"change of width": at_most(0.03)}
        )
        for solver in ("dfsph", "wcsph", "flip")
        for viscosity in (5, 500, 50_000)
    },
    "slumping_column": {
        f"{solver}, {viscosity} m²/s": Variant(
            partial(thick.slumping_column, solver, viscosity), {"speed ratio": near(1, 0.1)}
        )
        for solver in _INCOMPRESSIBLE
        for viscosity in (0.05, 500)
    },
    "planar_puddle": _incompressible(thick.planar_puddle, _HUPPERT),
    "round_puddle": _incompressible(thick.round_puddle, _HUPPERT),
    "stokes_ball": {
        f"{solver}, {viscosity} m²/s": Variant(
            partial(thick.sinking_ball, solver, viscosity), {"speed ratio": near(1, 0.15)}
        )
        for solver in _INCOMPRESSIBLE
        for viscosity in (0.02, 5)
    },
    "no_tuning": {
        f"{solver}, {name}": Variant(partial(liquid.no_tuning, solver, **keys), _STABLE)
        for solver in ("dfsph", "wcsph", "flip")
        for name, keys in _VARIED.items()
    },
    "many_dfsph": _many("dfsph", 300_000, duration=0.34),
    "many_wcsph": _many("wcsph", 300_000, duration=0.1),
    "many_flip": _many("flip", 125_000, duration=1.0),  # a million particles
    "faltinsen": {
        f"{solver}, {cell} m": Variant(
            partial(loads.faltinsen, solver, cell), {"RMS error": at_most(0.04)}
        )
        for solver in _INCOMPRESSIBLE
        for cell in (0.04, 0.025, 0.015)
    },
    "impact": {
        f"{solver}, {cell} m": Variant(partial(loads.impact, solver, cell), _IMPULSES)
        for solver in _INCOMPRESSIBLE
        for cell in (0.04, 0.028, 0.02)
    },
    "lobovsky": {
        f"{solver}, {cell} m": Variant(
            partial(loads.lobovsky, solver, cell), {"P1 impulse ratio": near(1, 0.2)}
        )
        for solver in _INCOMPRESSIBLE
        for cell in (0.025, 0.015, 0.01)
    },
    "cavity": {
        "Re 100": Variant(partial(air.cavity, 100), {"largest error": at_most(0.02)}),
        "Re 400": Variant(partial(air.cavity, 400), {"largest error": at_most(0.04)}),
        "Re 400, semi-lagrangian": Variant(
            partial(air.cavity, 400, advection="semi-lagrangian"), {}
        ),
    },
    "taylor_green": {
        "default": Variant(air.taylor_green, {"rate ratio": near(1, 0.03)}),
        "semi-lagrangian": Variant(partial(air.taylor_green, advection="semi-lagrangian"), {}),
        "steps of 3 cells": Variant(partial(air.taylor_green, cfl=3), {}),
    },
    "mitsuba": {
        "pathtrace": Variant(optics.mitsuba, _AS_BRIGHT | {"FLIP to Mitsuba": at_most(0.04)})
    },
    "glass": {"pathtrace": Variant(optics.glass, _AS_BRIGHT)},
    "skies": {
        name: Variant(partial(looks.skies, name), dict.fromkeys(looks.SKIES, _LIQUID_FLIP))
        for name in looks.LIQUIDS
    },
    "presets": {"dam break": Variant(looks.presets, dict.fromkeys(looks.PRESETS, _LIQUID_FLIP))},
    "long_splash": {
        "dfsph": Variant(gradients.long_splash, {"0.2 s": near(1, 0.05), "0.4 s": near(1, 0.05)})
    },
    "blender": {
        "dam break": Variant(
            interchange.blender,
            {
                "frames whose contents differ": at_most(0),
                "error of the mesh's bounds, m": at_most(1e-5),
                "least margin of the volume, voxels": at_least(0),
                "greatest margin of the volume, voxels": at_most(16),
            },
        )
    },
    "compositing": {
        "volfluid": Variant(
            compositing.compositing,
            {
                "the composite's largest error": at_most(1e-3),
                "median error of the depth, m": at_most(1e-4),
                "largest error of the motion, pixels": at_most(0.1),
            },
        )
    },
}
