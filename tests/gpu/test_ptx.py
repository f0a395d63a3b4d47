"""The code that the solver's kernels become on CUDA. It is read here, and not run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow  # it compiles the solver for CUDA

# The quads that a kernel gathers for each pair, and the single numbers: the neighbour's index, and
# a slope that is stored. `sum_dfsph_terms` stores the slope, and then reads the index again.
_GATHERS = {
    "pressure:sum_density": (1, 1),
    "pressure:sum_dfsph_terms": (2, 2),
    "pressure:sum_density_rate": (2, 2),
    "pressure:apply_pressure": (1, 2),
    "viscous:laplacian": (1, 2),
    "viscous:fit_spin": (2, 2),
    "viscous:viscous_force": (3, 2),
}
_OPERATORS = "volfluid.solvers.sph.operators"
_WITH_TOTALS = (
    f"{_OPERATORS}.pressure:jacobi_iteration",
    "volfluid.core.maths.conjugate_gradients:_update_solution",
)


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    names = [f"{_OPERATORS}.{name}" for name in _GATHERS] + list(_WITH_TOTALS)
    done = subprocess.run(
        [sys.executable, "-m", "tests.gpu.ptx", *names],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    return lambda name: found[name.partition(":")[2]]


@pytest.mark.parametrize("name", _GATHERS)
def test_a_neighbours_quad_is_one_load(name, launches):
    quads, numbers = _GATHERS[name]
    (over_pairs,) = launches(name)[-1]["loops"]
    # An `ld.global` reads one of the kernel's arguments, which is the same for all threads.
    loads = [word for word in over_pairs if re.match(r"ld\.(?!global)", word)]
    assert sorted(loads) == ["ld.b32"] * numbers + ["ld.v4.b32"] * quads


@pytest.mark.parametrize("name", _WITH_TOTALS)
def test_a_total_is_summed_by_whole_blocks_and_no_lone_thread_loops(name, launches):
    alone = [launch for launch in launches(name) if launch["threads"] == 1]
    assert alone
    assert not any(launch["loops"] for launch in alone)
    trees = [
        launch["threads"]
        for launch in launches(name)
        if any(word.startswith("shfl.") for word in launch["instructions"])
    ]
    assert set(trees) == {128 * 128, 128}
