"""Connected components of the neighbour lists, by hooking trees together and flattening them."""

import torch
from torch import Tensor

from volfluid.core.maths.iteration import DONE, ITERATIONS, SHARED_SLOTS, Lookahead
from volfluid.core.neighbours.search import NeighbourLists, row_entries
from volfluid.core.runtime import LOW_BITS, Cost, Floats, Ints, kernel, qd, schedule


@kernel
def _join_neighbours(lists: NeighbourLists, parent: Ints, status: Floats) -> None:
    """Hook each particle's tree to the lowest one among its neighbours, and flatten the trees.

    A parent only ever falls, and stays within its component. So although threads may see each
    other's writes in any order, every particle ends with the lowest row of its component.
    """
    count = qd.select(status[DONE] == 0.0, parent.shape[0], 0)
    status[ITERATIONS] = status[ITERATIONS] + (1.0 - status[DONE])
    status[DONE] = 1.0

    schedule(Cost.MEDIUM)
    for i in range(count):
        own = parent[i]
        lowest = own
        entry, end, step = row_entries(lists, i)
        while entry < end:
            lowest = qd.min(lowest, parent[lists.neighbour[entry]])
            entry = (entry + step) & LOW_BITS
        if lowest < own:
            qd.atomic_min(parent[own], lowest)
            qd.atomic_min(parent[i], lowest)
            status[DONE] = 0.0

    schedule(Cost.LIGHT)
    for i in range(count):
        root = parent[i]
        while parent[root] != root:
            root = parent[root]
        parent[i] = root


def lowest_connected_rows(lists: NeighbourLists, lookahead: Lookahead) -> Tensor:
    """Return, for each particle, the lowest row that a chain of neighbours leads to."""
    device = lists.count.device
    parent = torch.arange(len(lists.count), dtype=torch.int32, device=device)
    if len(parent):
        status = torch.zeros(SHARED_SLOTS, dtype=torch.float32, device=device)
        lookahead.run(lambda: _join_neighbours(lists, parent, status), lambda: status.cpu().numpy())
    return parent.long()
