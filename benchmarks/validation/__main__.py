"""Run the validation cases, or those that are named; print figures and draw plots."""

import sys
from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from benchmarks.data import MissingData
from benchmarks.timing import ROOT
from benchmarks.validation import (
    air,
    compositing,
    gradients,
    interchange,
    liquid,
    loads,
    looks,
    optics,
)
from benchmarks.validation.result import Result

_SOLVERS = "dfsph", "wcsph"
_VARIED: dict[str, dict[str, float]] = {
    "1,000 particles": {"particles": 1000},
    "1/100 the size": {"scale": 0.01},
    "100 times the size": {"scale": 100},
    "1 km away": {"shift": 1000},
    "viscosity 0": {"viscosity": 0},
    "viscosity 0.01": {"viscosity": 0.01},
    "viscosity 1": {"viscosity": 1},
}
_CASES: dict[str, dict[str, Callable[[], Result]]] = {
    case.__name__: {solver: partial(case, solver) for solver in _SOLVERS}
    for case in (
        liquid.dam_break,
        liquid.spheric,
        liquid.still_water,
        liquid.sloshing,
        liquid.floating_box,
        liquid.swinging_drop,
        liquid.shear_wave,
    )
}
_CASES |= {
    "no_tuning": {
        f"{solver}, {name}": partial(liquid.no_tuning, solver, **keys)  # type: ignore[arg-type]
        for solver in _SOLVERS
        for name, keys in _VARIED.items()
    },
    **{
        f"many_{solver}": {solver: partial(liquid.no_tuning, solver, 300_000, duration=duration)}
        for solver, duration in zip(_SOLVERS, (0.34, 0.1), strict=True)
    },
    "faltinsen": {f"{s} m": partial(loads.faltinsen, s) for s in (0.04, 0.025, 0.015)},
    "impact": {f"{s} m": partial(loads.impact, s) for s in (0.04, 0.028, 0.02)},
    "cavity": {f"Re {number}": partial(air.cavity, number) for number in (100, 400)},
    "taylor_green": {"smoke": air.taylor_green},
    "mitsuba": {"pathtrace": optics.mitsuba},
    "glass": {"pathtrace": optics.glass},
    "skies": {name: partial(looks.skies, name) for name in looks.LIQUIDS},
    "presets": {"dam break": looks.presets},
    "long_splash": {"dfsph": gradients.long_splash},
    "blender": {"dam break": interchange.blender},
    "compositing": {"volfluid": compositing.compositing},
}


def _run(name: str) -> None:
    figure = Figure((7, 3.2), layout="constrained")
    axes, drawn = figure.subplots(), False
    for variant, case in _CASES[name].items():
        result = case()
        print(
            f"{name}, {variant}:",
            ", ".join(f"{key} {value:.4g}" for key, value in result.figures.items()),
            flush=True,
        )
        for label, line in result.ours.items():
            axes.plot(
                *line,
                "--" if "wcsph" in variant else "-",
                linewidth=1.2,
                label=f"{variant} {label}",
            )
        for label, line in result.truth.items():
            axes.plot(*line, "k.", markersize=3, label=None if drawn else label.split(", ")[-1])
            drawn = True
        axes.set(xlabel=result.axes[0], ylabel=result.axes[1])
    figure.legend(loc="outside right upper", fontsize=7, frameon=False)
    figure.savefig(ROOT / f"docs/images/{name}.png", dpi=100)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(_CASES):
        sys.exit(f"unknown case {unknown.pop()}; choose from {', '.join(_CASES)}")
    for chosen in sys.argv[1:] or _CASES:
        try:
            _run(chosen)
        except MissingData as reason:
            print(f"{chosen}: skipped, since it {reason}")
