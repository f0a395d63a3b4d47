"""`make validation` and `make bench` fail when a bound is missed."""

import math
import sys

import pytest

from benchmarks import __main__ as bench
from benchmarks.data import MissingData
from benchmarks.timing import Row
from benchmarks.validation import __main__ as validation
from benchmarks.validation.bounds import at_least, at_most, near
from benchmarks.validation.cases import CASES, Variant
from benchmarks.validation.result import Result


def _reporting(bounds, **figures):
    result = Result(figures, ("x", "y"), {"": ([0, 1], [0, 1])}, {})
    return {"coarse": Variant(lambda: result, bounds)}


def _lacking_data():
    raise MissingData("needs a table")


@pytest.fixture
def validate(monkeypatch, tmp_path, capsys):
    """Run the command on made-up cases. Return its status and its lines."""
    (tmp_path / "docs/images").mkdir(parents=True)
    monkeypatch.setattr(validation, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "argv", ["validation"])

    def run(**cases):
        monkeypatch.setattr(validation, "CASES", cases)
        return validation.main(), capsys.readouterr().out.splitlines()

    return run


@pytest.mark.parametrize(
    ("bound", "inside", "outside"),
    [
        (at_most(0.05), [0, 0.05], [0.0501, math.inf]),
        (at_least(0.5), [0.5, 2], [0.499]),
        (near(1, 0.2), [0.8, 1.2], [0.7995, 1.201]),
    ],
)
def test_a_bound_includes_its_ends_and_never_a_nan(bound, inside, outside):
    assert all(bound.holds(figure) for figure in inside)
    assert not any(bound.holds(figure) for figure in [*outside, math.nan])


def test_figures_within_their_bounds_pass(validate):
    status, lines = validate(drop=_reporting({"period": near(1, 0.15)}, period=1.1, peak=9))
    assert status == 0
    assert lines == [
        "drop, coarse: period is 1.1, and must be 1 ± 0.15",
        "drop, coarse: peak is 9",
    ]


def test_every_miss_is_named_and_the_other_cases_still_run(validate, tmp_path):
    status, lines = validate(
        drop=_reporting({"period": near(1, 0.15)}, period=1.18),
        renamed=_reporting({"error": at_most(1)}, mistake=0),
        tabled={"coarse": Variant(_lacking_data, {})},
        pool=_reporting({"level": near(0, 0.5)}, level=0.1),
    )
    assert status == 1
    assert [line for line in lines if line.startswith("MISSED")] == [
        "MISSED drop, coarse: period is 1.18, and must be 1 ± 0.15",
        "MISSED renamed, coarse: error is not reported",
    ]
    assert {path.stem for path in tmp_path.glob("docs/images/*")} == {"drop", "renamed", "pool"}


def test_one_solvers_variants_can_be_run_and_leave_the_manuals_plots(validate, tmp_path):
    (missing,) = _reporting({"level": near(0, 0.5)}, level=1).values()
    (holding,) = _reporting({"level": near(0, 0.5)}, level=0).values()
    sys.argv += ["--solver", "flip"]
    status, lines = validate(pool={"dfsph": missing, "flip, 1 m": holding}, air={"Re 9": missing})
    assert (status, lines) == (0, ["pool, flip, 1 m: level is 0, and must be 0 ± 0.5"])
    assert [*tmp_path.rglob("*.png")] == [tmp_path / "outputs/validation/pool.png"]


def test_a_case_without_its_data_does_not_pass(validate):
    status, lines = validate(tabled={"coarse": Variant(_lacking_data, {})})
    assert (status, lines) == (2, ["NOT CHECKED tabled, since it needs a table"])


def test_only_the_variants_that_are_there_for_comparison_have_no_bound():
    free = {label for case in CASES.values() for label, one in case.items() if not one.bounds}
    assert free == {"wcsph", "semi-lagrangian", "Re 400, semi-lagrangian", "steps of 3 cells"}


@pytest.mark.parametrize(
    ("ratio", "must", "status"), [(3, 3, 0), (0.1, None, 0), (2.9, 3, 1), (math.nan, 3, 1)]
)
def test_a_benchmark_fails_under_the_ratio_that_must_hold(ratio, must, status, monkeypatch, capsys):
    monkeypatch.setattr(bench, "_PARTS", {"a": lambda: [Row("work", "peer", "", "", ratio, must)]})
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    assert bench.main() == status
    assert ("MISSED work, against peer" in capsys.readouterr().out) == bool(status)
