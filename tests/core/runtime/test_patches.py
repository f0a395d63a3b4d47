"""The patches of Quadrants: they are optional, change no result, and leave nothing behind."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from quadrants.lang import _func_base, _kernel_impl_dataclass
from quadrants.lang._fast_caching import function_hasher
from quadrants.lang._pruning import Pruning
from quadrants.lang.ast.ast_transformer_utils import ASTTransformerFuncContext
from quadrants.lang.ast.ast_transformers.call_transformer import CallTransformer
from quadrants.lang.kernel import Kernel

import volfluid
from volfluid.core.runtime import Floats, kernel
from volfluid.core.runtime.patches.fingerprint import fingerprint

_MODULE = """
import enum
from volfluid.core.maths import inline
from volfluid.core.runtime import Floats, Static, func, qd, struct

SCALE = 2.0
UNUSED = 3.0

class Features(enum.Flag):
    GLASS = 1

    @property
    def has_glass(self):
        return Features.GLASS in self

@struct
class Ray:
    t: float

    @func
    def doubled(self):
        return Ray(self.t * 4.0)

@func
def in_a_table():
    return 5.0 * SCALE

TABLE = {"first": (in_a_table,)}

def fill(features: Static, out: Floats) -> None:
    out[0] = Ray(6.0).doubled().t + TABLE["first"][0]() + inline.FAR
"""

_JOB = """
import itertools, sys
if sys.argv[2:]:
    import quadrants
    quadrants.__version_str__ = sys.argv[2]
import torch
import volfluid as vf

scene = vf.load_scene("dam_break", {"fluid.spacing": 0.06})
*_, frame = itertools.islice(vf.simulate(scene, device="cpu"), 3)
image = vf.render(frame, size=(48, 27))
is_patched = "volfluid.core.runtime.patches" in sys.modules
torch.save([is_patched, frame.particles.positions, image.color], sys.argv[1])
"""


def _digest(tmp_path, source):
    path = tmp_path / "kernels.py"
    path.write_text(source)
    module = runpy.run_path(str(path))
    return fingerprint(module["fill"], (module["Features"].GLASS,)).digest


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("SCALE = 2.0", "SCALE = 2.5", True),
        ("4.0", "4.5", True),  # in a struct's method
        ("5.0", "5.5", True),  # in a function that is reached through a table
        ("t: float", "t: int", True),
        ("GLASS in self", "GLASS not in self", True),  # in a property of an argument
        ("out: Floats", "out: qd.types.ndarray(dtype=qd.f64, ndim=1)", True),
        ("UNUSED = 3.0", "UNUSED = 3.5", False),
        ("import enum", "import enum  # a comment, and a line more\n", False),
    ],
)
def test_a_fingerprint_changes_with_what_a_kernel_is_made_of(old, new, matters, tmp_path):
    edited = _MODULE.replace(old, new)
    assert edited != _MODULE
    assert (_digest(tmp_path, edited) != _digest(tmp_path, _MODULE)) == matters


def test_a_fingerprint_changes_with_a_constant_of_another_module(tmp_path, monkeypatch):
    before = _digest(tmp_path, _MODULE)
    monkeypatch.setattr("volfluid.core.maths.inline.FAR", 1e20)
    assert _digest(tmp_path, _MODULE) != before


@kernel
def _faulty(out: Floats) -> None:
    out[0] = undefined  # noqa: F821


def test_quadrants_is_restored_even_when_a_kernel_does_not_compile():
    owners = [_func_base, _kernel_impl_dataclass, function_hasher]
    owners += [Kernel, CallTransformer, Pruning, ASTTransformerFuncContext]

    def code():
        return [
            {name: value for name, value in vars(owner).items() if not name.endswith("counter")}
            for owner in owners
        ]

    before = code()
    with pytest.raises(Exception, match=r'(?s)test_patches\.py", line \d+.*"undefined"'):
        _faulty(torch.zeros(1))
    assert code() == before


def test_the_package_mocks_nothing():
    sources = Path(volfluid.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "unittest" in path.read_text("utf-8")] == []


@pytest.mark.slow  # it translates a solver and a renderer with no shortcut
def test_another_version_of_quadrants_gets_no_patch_and_the_same_results(tmp_path):
    def run(*version):
        environment = os.environ | {"VOLFLUID_NO_PATCHES": ""}
        command = [sys.executable, "-c", _JOB, tmp_path / "results.pt", *version]
        subprocess.run(command, env=environment, check=True)
        return torch.load(tmp_path / "results.pt")

    is_patched, positions, color = run()
    other_is_patched, other_positions, other_color = run("1.4.0")
    assert (is_patched, other_is_patched) == (True, False)
    # A number that is passed by value may let LLVM round a product in another order.
    torch.testing.assert_close(other_positions, positions, atol=1e-5, rtol=0)
    assert (other_color - color).abs().mean() < 1e-4


@pytest.mark.slow  # it translates every kernel, twice each
def test_every_kernel_is_valid_for_quadrants_as_it_ships():
    done = subprocess.run(
        [sys.executable, "-m", "tests.core.runtime.translate"],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"VOLFLUID_NO_PATCHES": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
