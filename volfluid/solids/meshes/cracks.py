"""Close the cracks in a surface: seams whose two sides meet, but do not share their vertices.

A crack is narrow compared with the mesh, so that it cannot be seen. It is also narrow compared with
the edges along it, which no round opening is, however small. A side is a half-edge, as in
`topology`, and the rim is made of the sides that have no partner.
"""

import numpy as np
from numpy.typing import NDArray

from volfluid.solids.meshes.topology import Indices, components, free_sides

Array = NDArray[np.float64]

_WIDEST_OF_MESH = 1e-3  # the widest crack, over the size of the mesh
_WIDEST_OF_EDGE = 0.1  # and over the length of an edge along it
_CANDIDATES = 16  # how many of the nearest vertices are tried


def _side_corners(faces: Indices, sides: Indices) -> Indices:
    """Return three rows: the tail and the head of each half-edge, and the corner opposite."""
    return faces[sides // 3, (sides + np.arange(3)[:, None]) % 3]


def _nearest(vertices: Array, among: Indices, points: Array) -> Indices:
    """Return a row for each point, with the nearest vertices `among` some, nearest first."""
    from scipy.spatial import KDTree

    ranks = np.arange(min(_CANDIDATES, len(among))) + 1
    found: Indices = KDTree(vertices[among]).query(points, ranks)[1]
    return among[found]


def _welded(vertices: Array, faces: Indices, sides: Indices, widest: float) -> Indices:
    """Make one vertex of those that face each other across a crack."""
    tails, heads, _ = _side_corners(faces, sides)
    lengths = np.linalg.norm(vertices[heads] - vertices[tails], axis=1)
    reach = np.full(len(vertices), widest)
    np.minimum.at(reach, tails, _WIDEST_OF_EDGE * lengths)
    np.minimum.at(reach, heads, _WIDEST_OF_EDGE * lengths)

    rim = np.union1d(tails, heads)
    near = _nearest(vertices, rim, vertices[rim])
    gaps = np.linalg.norm(vertices[near] - vertices[rim, None], axis=2)
    rows, columns = np.nonzero(gaps < reach[rim, None])

    labels = components(len(vertices), rim[rows], near[rows, columns])
    _, firsts = np.unique(labels, return_index=True)
    return firsts[labels[faces]]


def _t_junctions(vertices: Array, corners: Indices, widest: float) -> Indices:
    """Return for each free half-edge a vertex of the rim that lies on it, or else -1."""
    tails, heads, opposite = corners
    middles = (vertices[tails] + vertices[heads]) / 2
    near = _nearest(vertices, np.union1d(tails, heads), middles)
    to_tail = vertices[tails, None] - vertices[near]
    to_head = vertices[heads, None] - vertices[near]
    lengths = np.linalg.norm(vertices[heads] - vertices[tails], axis=1)[:, None]

    is_between = (to_tail * to_head).sum(2) < 0
    double_areas = np.linalg.norm(np.cross(to_tail, to_head), axis=2)
    is_in_line = double_areas < lengths * np.minimum(widest, _WIDEST_OF_EDGE * lengths)
    is_on = is_between & is_in_line & (near != opposite[:, None])
    nearest_on = near[np.arange(len(near)), is_on.argmax(1)]
    return np.where(is_on.any(1), nearest_on, -1)


def _split_at_t_junctions(vertices: Array, faces: Indices, widest: float) -> Indices:
    """Split faces in two, until no vertex of the rim lies on a free edge."""
    sides = free_sides(faces)
    while len(sides):
        corners = _side_corners(faces, sides)
        junctions = _t_junctions(vertices, corners, widest)
        found = np.flatnonzero(junctions >= 0)
        if len(found) == 0:
            break

        split, firsts = np.unique(sides[found] // 3, return_index=True)  # one side of each face
        tails, heads, opposite = corners[:, found[firsts]]
        middles = junctions[found[firsts]]
        faces = np.vstack([faces, np.column_stack([middles, heads, opposite])])
        faces[split] = np.column_stack([tails, middles, opposite])
        sides = free_sides(faces)
    return faces


def stitched(vertices: Array, faces: Indices) -> Indices:
    """Return faces of the same `vertices`, which share their edges wherever they meet."""
    sides = free_sides(faces)
    if len(sides) == 0:
        return faces
    widest = _WIDEST_OF_MESH * float(np.ptp(vertices[faces.ravel()], axis=0).max())
    welded = _welded(vertices, faces, sides, widest)
    return _split_at_t_junctions(vertices, welded, widest)
