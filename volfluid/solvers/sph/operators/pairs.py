"""How `@simd` kernels go through a particle's pairs: eight at a time on the CPU, one on a GPU.

A pair stores only its index and its slope. The offset is gathered again from the positions, which
stay in the cache. The eight lanes are four groups, each of which is two quads in one register.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.maths.lanes import LANES, part_of
from volfluid.core.neighbours.search import Rows
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Octets,
    Quads,
    Static,
    Vec,
    Vectors,
    func,
    per_task,
    qd,
    schedule,
)


@dataclass
class Pairs:
    """The neighbours, and room for what is gathered from them: four floats are one load."""

    rows: Rows
    slope: Octets  # a float for each entry of the rows
    points: Quads  # (N, 4) the position, and a value that goes with it
    more: Quads  # (2 N, 4)


@func
def following(at: int, step: int) -> int:
    return int(at + qd.static(per_task(LANES)) * step) & LOW_BITS


@func
def twice(quad: Any) -> Any:
    """Return a quad for each pair of a group. A group has two on the CPU, and one on a GPU."""
    return qd.Vector([quad[k & 3] for k in qd.static(range(4 * per_task(2)))])


@func
def gathered(pairs: Pairs, values: Quads, at: int, first: Static = 0) -> Any:
    """Return the rows of `values` of a group's neighbours. Its second pair is four lanes on."""
    halves = qd.static(range(per_task(2)))
    rows = [values[(first + pairs.rows.neighbour[at + 4 * k]) & LOW_BITS >> 2] for k in halves]
    return qd.Vector([rows[k >> 2][k & 3] for k in qd.static(range(4 * per_task(2)))])


@func
def spread_part(quads: Any, part: Static) -> Any:
    """Return one component of each quad, four times over. Of lanes, that gives a group's own."""
    return qd.Vector([quads[k & 4 | part] for k in qd.static(range(4 * per_task(2)))])


@func
def folded(quads: Any) -> Vec:
    """Sum a group's quads, and leave out the last component."""
    found = quads[:4]
    if qd.static(quads.n > 4):
        found = found + quads[4:]
    return found.xyz


@func
def differences(pairs: Pairs, values: Quads, own: Any, at: int) -> list[Any]:
    """Return `own` less the `values` of each lane's neighbour, by components."""
    groups = [own - gathered(pairs, values, at + k) for k in qd.static(range(per_task(4)))]
    lanes = qd.static(range(per_task(LANES)))
    return [qd.Vector([groups[k & 3][k & 4 | c] for k in lanes]) for c in qd.static(range(3))]


@func
def quad_of(a: Vec) -> Any:
    return qd.Vector([a.x, a.y, a.z, 0.0])


@func
def as_quads(pairs: Pairs, values: Vectors, first: int) -> None:
    """Copy (N, 3) `values` to `pairs.more`, from its row `first` on, in a parallel loop."""
    schedule(Cost.TINY)
    for i in range(values.shape[0]):
        pairs.more[first + i] = quad_of(part_of(values, i))


@func
def turned(quads: Any, turns: Static) -> Any:
    """Return yzx of each quad after one turn, and zxy after two."""
    return qd.Vector([quads[k & 4 | (k % 4 + turns) % 3] for k in qd.static(range(quads.n))])
