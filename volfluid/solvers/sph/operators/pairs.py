"""How `@simd` kernels go through a particle's pairs: eight at a time on the CPU, one on a GPU.

A pair stores only the neighbour's index and the kernel's slope. Its offset is gathered again from
the positions, which stay in the cache. What is gathered is padded to a *quad* of four floats, since
that is one load. Kernels hold the gathered values in one of two layouts:

- **By groups.** A group is one register with the quads of two pairs, those of the lanes g and
  g + 4. Four groups cover the eight lanes. This needs no shuffle, and suits sums of vectors.
- **By axes.** `lane_differences` transposes the groups into an x, a y and a z register with a lane
  for each pair. This suits arithmetic on each pair's distance.

On a GPU there is one group, of one pair.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.maths.lanes import LANES, broadcast, read_vec
from volfluid.core.neighbours.search import NeighbourLists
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

GROUPS = 4
_PAIRS_IN_GROUP = LANES // GROUPS
_QUAD_INDEX_BITS = LOW_BITS >> 2  # as `LOW_BITS`, for an index of rows of four floats


@dataclass
class Pairs:
    """The neighbour lists, and the padded copies of what kernels gather through them."""

    lists: NeighbourLists
    slope: Octets  # a float for each entry of the lists
    points: Quads  # (N, 4) the position, and the pressure impulse
    scratch: Quads  # (2 N, 4) room for two more vectors of each particle, such as its velocity


@func
def next_entry(entry: int, step: int) -> int:
    """Return the entry of a neighbour list that follows the lanes which start at `entry`."""
    return int(entry + qd.static(per_task(LANES)) * step) & LOW_BITS


@func
def to_quad(a: Vec) -> Any:
    return qd.Vector([a.x, a.y, a.z, 0.0])


@func
def copy_to_scratch(pairs: Pairs, values: Vectors, first_row: int) -> None:
    """Copy (N, 3) `values` to `pairs.scratch` as quads, in a parallel loop."""
    schedule(Cost.TINY)
    for i in range(values.shape[0]):
        pairs.scratch[first_row + i] = to_quad(read_vec(values, i))


@func
def repeat_quad(quad: Any) -> Any:
    """Return a group that has the same quad for each of its pairs."""
    return qd.Vector([quad[k & 3] for k in qd.static(range(4 * per_task(_PAIRS_IN_GROUP)))])


@func
def zero_group() -> Any:
    return qd.Vector.zero(qd.f32, qd.static(4 * per_task(_PAIRS_IN_GROUP)))


@func
def gather_group(pairs: Pairs, values: Quads, entry: int, first_row: Static = 0) -> Any:
    """Return the quads in `values` of the neighbours at a list's `entry` and `GROUPS` further."""
    quads = [
        values[(first_row + pairs.lists.neighbour[entry + GROUPS * k]) & _QUAD_INDEX_BITS]
        for k in qd.static(range(per_task(_PAIRS_IN_GROUP)))
    ]
    return qd.Vector([quads[k >> 2][k & 3] for k in qd.static(range(4 * len(quads)))])


@func
def broadcast_component(group: Any, component: Static) -> Any:
    """Fill each quad of a group with one of its components.

    Given eight lanes in place of a group, this picks the values of the group number `component`.
    """
    size = qd.static(4 * per_task(_PAIRS_IN_GROUP))
    return qd.Vector([group[(k & 4) | component] for k in qd.static(range(size))])


@func
def rotate_components(group: Any, turns: Static) -> Any:
    """Return yzx of each quad for one turn, and zxy for two, as a cross product needs them."""
    return qd.Vector([group[(k & 4) | (k % 4 + turns) % 3] for k in qd.static(range(group.n))])


@func
def sum_group(group: Any) -> Vec:
    """Add up a group's quads, and leave out the fourth component."""
    quad = group[:4]
    if qd.static(group.n > 4):
        quad = quad + group[4:]
    return quad.xyz


@func
def lane_differences(pairs: Pairs, values: Quads, own: Any, entry: int) -> list[Any]:
    """Return the group `own` minus each lane's neighbour's `values`, as lanes of x, y and z."""
    groups = [
        own - gather_group(pairs, values, entry + group)
        for group in qd.static(range(per_task(GROUPS)))
    ]
    lanes = qd.static(range(per_task(LANES)))
    return [
        qd.Vector([groups[lane & 3][(lane & 4) | axis] for lane in lanes])
        for axis in qd.static(range(3))
    ]


@func
def zeros_by_axis() -> list[Any]:
    return [broadcast(0.0) for _ in qd.static(range(3))]


@func
def dot_by_axis(a: list[Any], b: list[Any]) -> Any:
    """Return the dot product in each lane of two vectors that are given as x, y and z lanes."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
