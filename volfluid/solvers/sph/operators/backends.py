"""Choose an implementation of the SPH operators."""

from volfluid.core.runtime import Backend
from volfluid.solvers.sph.operators.compiled import CompiledOperators
from volfluid.solvers.sph.operators.differentiable import DifferentiableOperators
from volfluid.solvers.sph.operators.reference import SphOperators


def make_operators(backend: Backend, differentiable: bool = False) -> SphOperators:
    """Return the operators of a `backend`. Those of "torch" are always differentiable."""
    if backend == "torch":
        return SphOperators()
    return DifferentiableOperators() if differentiable else CompiledOperators()
