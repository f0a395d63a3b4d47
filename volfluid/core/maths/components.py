"""Connected components of a graph, by hooking trees together and flattening them.

Each node has a *parent*, which only ever falls, and stays within its component. So although threads
may see each other's writes in any order, every node ends with the lowest one of its component.

A *round* is a kernel of the caller's, who knows the edges. It calls `begin_round`, then `hook` for
each node in a loop of its own, and then `flatten_trees`. A caller with few edges for each node
needs no rounds: it calls `join_trees` once for each edge, and then reads `root_of`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.maths.iteration import DONE, ITERATIONS, SHARED_SLOTS, Lookahead
from volfluid.core.runtime import Cost, Floats, Ints, func, qd, schedule


@func
def root_of(parent: Ints, node: int) -> int:
    """Return the root of a node's tree."""
    root = parent[node]
    while parent[root] != root:
        root = parent[root]
    return int(root)


@func
def join_trees(parent: Ints, node: int, other: int) -> None:
    """Merge two nodes' trees under the lower root, while other threads merge others."""
    first = root_of(parent, node)
    second = root_of(parent, other)
    while first != second:
        higher = qd.max(first, second)
        first = qd.min(first, second)
        former_parent = qd.atomic_min(parent[higher], first)
        second = qd.select(former_parent == higher, first, former_parent)


@func
def begin_round(parent: Ints, status: Floats) -> int:
    """Return how many nodes the round must visit, which is none if the last one changed nothing."""
    count = qd.select(status[DONE] == 0.0, parent.shape[0], 0)
    status[ITERATIONS] = status[ITERATIONS] + (1.0 - status[DONE])
    status[DONE] = 1.0
    return int(count)


@func
def hook(parent: Ints, status: Floats, node: int, its_parent: int, lowest: int) -> None:
    """Hook a node and its parent to the `lowest` parent among its neighbours."""
    if lowest < its_parent:
        qd.atomic_min(parent[its_parent], lowest)
        qd.atomic_min(parent[node], lowest)
        status[DONE] = 0.0


@func
def flatten_trees(parent: Ints, count: int) -> None:
    """Make each node's root its parent. Call it at a kernel's top level."""
    schedule(Cost.LIGHT)
    for node in range(count):
        parent[node] = root_of(parent, node)


def lowest_connected(
    count: int, device: torch.device, do_round: Callable[[Tensor, Tensor], None], rounds: Lookahead
) -> Tensor:
    """Return the (count,) int32 lowest node of each one's component.

    `do_round` is given the parents and the status.
    """
    parent = torch.arange(count, dtype=torch.int32, device=device)
    if count:
        status = torch.zeros(SHARED_SLOTS, dtype=torch.float32, device=device)
        rounds.run(lambda: do_round(parent, status), lambda: status.cpu().numpy())
    return parent
