"""Run the validation cases, or those that are named. Exit with 1 if a bound is missed."""

import argparse
import sys

from benchmarks.timing import ROOT
from benchmarks.validation.cases import CASES
from benchmarks.validation.running import validate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")
    return validate({name: CASES[name] for name in names}, ROOT / "docs/images")


if __name__ == "__main__":
    sys.exit(main())
