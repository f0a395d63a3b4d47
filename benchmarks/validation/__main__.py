"""Run the validation cases, or those that are named. Exit with 1 if a bound is missed."""

import argparse
import sys

from benchmarks.timing import ROOT
from benchmarks.validation.cases import CASES, Case
from benchmarks.validation.running import validate


def _variants_of(solver: str, cases: dict[str, Case]) -> dict[str, Case]:
    """Return the variants whose labels start with a solver, in the cases that have any."""
    chosen = {
        name: {label: one for label, one in case.items() if label.split(",")[0] == solver}
        for name, case in cases.items()
    }
    return {name: case for name, case in chosen.items() if case}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--solver", help="run only its variants, and plot in outputs/validation")
    arguments = parser.parse_args()
    names = arguments.cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")

    cases = {name: CASES[name] for name in names}
    if arguments.solver is None:
        return validate(cases, ROOT / "docs/images")

    cases = _variants_of(arguments.solver, cases)
    if not cases:
        parser.error(f"none of these cases has a variant for {arguments.solver}")
    plots = ROOT / "outputs/validation"  # since the manual's plots show all solvers
    plots.mkdir(parents=True, exist_ok=True)
    return validate(cases, plots)


if __name__ == "__main__":
    sys.exit(main())
