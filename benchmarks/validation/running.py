"""Run validation cases, print their figures, hold them to their bounds and draw their plots."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.data import MissingData
from benchmarks.validation.cases import Bounds, Case
from benchmarks.validation.result import Result

_LINE_STYLES = {"wcsph": "--", "flip": "-."}  # by the solver that a variant's label starts with


def _judged(label: str, result: Result, bounds: Bounds) -> list[str]:
    """Print a variant's figures with their bounds, and return a line for each one that misses."""
    misses = [f"{label}: {name} is not reported" for name in bounds if name not in result.figures]
    for name, figure in result.figures.items():
        line = f"{label}: {name} is {figure:.4g}"
        if name in bounds:
            line += f", and must be {bounds[name].words}"
            if not bounds[name].holds(figure):
                misses.append(line)
        print(line, flush=True)
    return misses


def _plot(results: Mapping[str, Result], path: Path) -> None:
    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    truth_is_named = False
    for variant, result in results.items():
        style = _LINE_STYLES.get(variant.split(",")[0], "-")
        for label, line in result.ours.items():
            axes.plot(*line, style, linewidth=1.2, label=f"{variant} {label}")
        for label, line in result.truth.items():
            name = None if truth_is_named else label.split(", ")[-1]
            axes.plot(*line, "k.", markersize=3, label=name)
            truth_is_named = True
        axes.set(xlabel=result.axes[0], ylabel=result.axes[1])
    figure.legend(loc="outside right upper", fontsize=7, frameon=False)
    figure.savefig(path, dpi=100)


def validate(cases: Mapping[str, Case], plots: Path) -> int:
    """Run all the `cases`, and list at the end what they missed. Return the exit status.

    It is 1 if a bound is missed, and otherwise 2 if a case lacks its data and could not be checked.
    """
    misses, skips = [], []
    for name, case in cases.items():
        results = {}
        try:
            for label, variant in case.items():
                results[label] = variant.run()
                misses += _judged(f"{name}, {label}", results[label], variant.bounds)
        except MissingData as reason:
            skips.append(f"{name}, since it {reason}")
        else:
            _plot(results, plots / f"{name}.png")
    for skip in skips:
        print(f"NOT CHECKED {skip}")
    for miss in misses:
        print(f"MISSED {miss}")
    if misses:
        return 1
    return 2 if skips else 0
