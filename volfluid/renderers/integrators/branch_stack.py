"""The stack of branches that an integrator has yet to follow."""

from typing import TYPE_CHECKING, Any, TypeAlias

from volfluid.core.runtime import Static, Vec, func, qd, struct, vec
from volfluid.renderers.shapes.hit import Ray

STACK_DEPTH = 7  # each further one costs every ray local memory, which is scarce on a GPU

# The floats of one entry.
_ORIGIN = 0
_DIRECTION = 3
_WEIGHT = 6
_MEDIUM = 9
_EXTRAS = 10
_EXTRA_COUNT = 5
_ENTRY = _EXTRAS + _EXTRA_COUNT

if TYPE_CHECKING:
    _Entries: TypeAlias = Any
else:
    _Entries = qd.types.vector(STACK_DEPTH * _ENTRY, qd.f32)


@struct
class BranchStack:
    """Rays with their weights, and five extra numbers each that the integrator gives a meaning to.

    They are packed into one vector, since a kernel can index nothing else that is local.
    """

    entries: _Entries
    size: int

    @func
    def push(self, ray: Ray, weight: Vec, extras: Static) -> None:
        """Store a branch. The caller checks that `size` is below STACK_DEPTH."""
        first = self.size * _ENTRY
        for k in qd.static(range(3)):
            self.entries[first + _ORIGIN + k] = ray.origin[k]
            self.entries[first + _DIRECTION + k] = ray.direction[k]
            self.entries[first + _WEIGHT + k] = weight[k]
        self.entries[first + _MEDIUM] = float(ray.medium)
        for k in qd.static(range(_EXTRA_COUNT)):
            self.entries[first + _EXTRAS + k] = float(extras[k])
        self.size += 1

    @func
    def pop(self) -> tuple[Ray, Vec, Static]:
        """Return the last ray, its weight and its extras, as floats."""
        self.size -= 1
        first = self.size * _ENTRY
        origin, direction, weight = [
            vec([self.entries[first + column + k] for k in qd.static(range(3))])
            for column in qd.static((_ORIGIN, _DIRECTION, _WEIGHT))
        ]
        medium = int(self.entries[first + _MEDIUM])
        extras = [self.entries[first + _EXTRAS + k] for k in qd.static(range(_EXTRA_COUNT))]
        return Ray(origin, direction, medium), weight, qd.Vector(extras)


@func
def empty_stack() -> BranchStack:
    return BranchStack(_Entries(0.0), 0)
