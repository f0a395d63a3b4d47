"""The marching-cubes case table, generated from one rule for a face.

Corner c of a cube lies at (c >> 2, (c >> 1) & 1, c & 1). Bit c of a *case* is set where corner c is
inside. The edge that starts at corner c along an axis is numbered c + 8 x axis.

The rule: where a face has its inside corners on a diagonal, the surface joins them, which keeps
thin threads whole. That depends on the face alone, so two cubes always agree on it.
"""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor

CASE_SIZE = 16  # entries in the table: the number of triangles, then three edges for each of five
_AXIS_BITS = (4, 2, 1)  # of a corner, for x, y and z
_IN_FACE_COST = 1000  # far more than any sum of squared lengths in a cube

_Triangle = tuple[int, int, int]


def _faces() -> Iterator[list[int]]:
    """Yield each face's corners, anticlockwise from outside."""
    for axis in range(3):
        normal, u, v = (_AXIS_BITS[(axis + turn) % 3] for turn in range(3))
        yield [0, v, u | v, u]
        yield [normal, normal | u, normal | u | v, normal | v]


def _edge(a: int, b: int) -> int:
    """Return the edge between two adjacent corners."""
    return min(a, b) + 8 * _AXIS_BITS.index(a ^ b)


_FACE_EDGES = [{_edge(face[i - 1], face[i]) for i in range(4)} for face in _faces()]


def _segments(case: int) -> dict[int, int]:
    """Return the lines in which the surface meets the faces, each from one edge to the next.

    On each face, a line cuts off each run of corners that are outside.
    """
    next_edge = {}
    for face in _faces():
        is_inside = [(case >> corner) & 1 for corner in face]
        for i in range(4):
            if is_inside[i] and not is_inside[i - 1]:
                run_start = i - 1
                while not is_inside[(run_start - 1) % 4]:
                    run_start -= 1
                before_run = _edge(face[(run_start - 1) % 4], face[run_start])
                next_edge[_edge(face[i - 1], face[i])] = before_run
    return next_edge


def _loops(case: int) -> Iterator[list[int]]:
    """Yield the closed loops of edges around the inside corners, anticlockwise from the air."""
    next_edge = _segments(case)
    while next_edge:
        edge = min(next_edge, key=lambda candidate: (candidate & 7, candidate))
        loop = []
        while edge in next_edge:
            loop.append(edge)
            edge = next_edge.pop(edge)
        yield loop


def _triangulations(loop: list[int]) -> Iterator[list[_Triangle]]:
    """Yield every way to cut a loop into triangles."""
    if len(loop) < 3:
        yield []
    for apex in range(1, len(loop) - 1):
        for before in _triangulations(loop[: apex + 1]):
            for after in _triangulations(loop[apex:]):
                yield [*before, (loop[0], loop[apex], loop[-1]), *after]


def _midpoint(edge: int) -> list[float]:
    point = [1.0 if edge & axis_bit else 0.0 for axis_bit in _AXIS_BITS]
    point[edge >> 3] += 0.5
    return point


@functools.cache
def _side_cost(a: int, b: int) -> float:
    """Prefer no diagonal within a face, which the next cube could draw too; then short sides."""
    shared_faces = sum({a, b} <= edges for edges in _FACE_EDGES)
    squared_length = sum((p - q) ** 2 for p, q in zip(_midpoint(a), _midpoint(b), strict=True))
    return _IN_FACE_COST * shared_faces + squared_length


def _cost(triangles: list[_Triangle]) -> float:
    return sum(_side_cost(a, b) + _side_cost(b, c) + _side_cost(c, a) for a, b, c in triangles)


@functools.cache
def case_table(device: torch.device) -> Tensor:
    """Return the flat (256, CASE_SIZE) int32 table."""
    table = []
    for case in range(256):
        triangles = []
        for loop in _loops(case):
            triangles += min(_triangulations(loop), key=_cost)
        entries = [len(triangles), *(edge for triangle in triangles for edge in triangle)]
        table += entries + [0] * (CASE_SIZE - len(entries))
    return torch.tensor(table, dtype=torch.int32, device=device)
