"""The branches that a ray puts aside, in a local vector of floats."""

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.shapes.hit import Ray

SLOT = 14  # floats of each


@func
def put_aside(stack: Static, place: int, ray: Ray, weight: Vec, state: Vec, more: float) -> None:
    """Store a branch, with four numbers that the tracer gives a meaning to."""
    at = place * SLOT
    for k in qd.static(range(3)):
        stack[at + k], stack[at + 3 + k] = ray.origin[k], ray.direction[k]
        stack[at + 6 + k], stack[at + 9 + k] = weight[k], state[k]
    stack[at + 12], stack[at + 13] = float(ray.medium), more


@func
def taken_up(stack: Static, place: int) -> tuple[Ray, Vec, Vec, float]:
    at = place * SLOT
    origin, direction, weight, state = [
        vec(stack[at + k], stack[at + k + 1], stack[at + k + 2]) for k in qd.static((0, 3, 6, 9))
    ]
    return Ray(origin, direction, int(stack[at + 12])), weight, state, stack[at + 13]
