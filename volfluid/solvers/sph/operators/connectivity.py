"""Connected components of the neighbour lists."""

from functools import partial

from torch import Tensor

from volfluid.core.maths.components import begin_round, flatten_trees, hook, lowest_connected
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.neighbours.search import NeighbourLists, row_entries
from volfluid.core.runtime import LOW_BITS, Cost, Floats, Ints, kernel, qd, schedule


@kernel
def _join_neighbours(lists: NeighbourLists, parent: Ints, status: Floats) -> None:
    """Hook each particle's tree to the lowest one among its neighbours, and flatten the trees."""
    count = begin_round(parent, status)
    schedule(Cost.MEDIUM)
    for i in range(count):
        own = parent[i]
        lowest = own
        entry, end, step = row_entries(lists, i)
        while entry < end:
            lowest = qd.min(lowest, parent[lists.neighbour[entry]])
            entry = (entry + step) & LOW_BITS
        hook(parent, status, i, own, lowest)
    flatten_trees(parent, count)


def lowest_connected_rows(lists: NeighbourLists, lookahead: Lookahead) -> Tensor:
    """Return, for each particle, the lowest row that a chain of neighbours leads to."""
    join = partial(_join_neighbours, lists)
    return lowest_connected(len(lists.count), lists.count.device, join, lookahead).long()
