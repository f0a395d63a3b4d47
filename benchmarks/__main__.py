"""Print the tables of docs/performance.md. Exit with 1 if a ratio that must hold is missed."""

import argparse
import itertools
import sys

import volfluid  # noqa: F401 - it sets torch's thread policy, and so must come first
from benchmarks import (
    base,
    budgets,
    flip,
    goal,
    gradients,
    many_solids,
    orbit,
    reading,
    release,
    suite,
    versus,
)
from volfluid.core.runtime import compile_seconds

_PARTS = {
    part.__name__: part
    for part in (
        versus.solver, flip.mantaflow, flip.real_time, flip.ten_million, flip.untuned, flip.storing,
        versus.meshing, versus.cubes, suite.pictures,
        versus.demo, release.compiling, release.look, orbit.viewer, versus.writing,
        budgets.screen, budgets.startup, budgets.threads, budgets.scaling, budgets.growth,
        budgets.stray, budgets.whitewater, budgets.smoke, reading.frames,
        many_solids.spheres, gradients.gradients, goal.million,
    )
}  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(_PARTS)}, base")
    parser.add_argument("--base", metavar="COMMIT", help="time it too; with base, only that")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*_PARTS, "base"}:
        parser.error(f"unknown part {unknown.pop()}; choose from {', '.join(_PARTS)}")
    if "base" in options.parts and not options.base:
        parser.error("name the commit to time, as in BASE=main")
    names = [name for name in options.parts if name != "base"]
    names = names or [name for name in _PARTS if name != "million"]
    tables = [] if "base" in options.parts else [_PARTS[name]() for name in names]
    tables += [base.against(options.base, names)] if options.base else []
    print("| work | against | volfluid | it | ratio | must | aim |\n" + "|---" * 7 + "|")
    missed = []
    for row in itertools.chain(*tables):
        must, aim = (f"{ratio:g}x" if ratio else "" for ratio in (row.must, row.aim))
        if row.is_missed:
            must += ", **missed**"
            missed.append(row)
        print(f"| {' | '.join(row[:4])} | {row.ratio:.2f}x | {must} | {aim} |", flush=True)
    print(f"\nCompiling or loading kernels took {compile_seconds():.0f} s more in this process.")
    for row in missed:
        print(f"MISSED {row.work}, against {row.against}: {row.ratio:.3g}x, must be {row.must:g}x")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
