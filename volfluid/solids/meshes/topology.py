"""Split a mesh's faces into closed surfaces and the open rest, by how the faces are joined.

A half-edge is one side of one face. Half-edge `h` belongs to face `h // 3`.
"""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

# A closed surface encloses nothing if its volume is below this, for an area of 1.
_FLAT = 1e-9


def components(count: int, first: Indices, second: Indices) -> Indices:
    """Label the connected components of `count` nodes, which are linked from `first` to `second`.

    The components are numbered in the order of their lowest nodes.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _edges(faces: Indices) -> tuple[Indices, Indices]:
    """Return the edge that each half-edge lies on, and how many faces share that edge."""
    tails = faces.ravel()
    heads = np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(tails, heads) << 32 | np.maximum(tails, heads)
    _, edges, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return edges, counts[edges]


def free_sides(faces: Indices) -> Indices:
    """Return the half-edges that lie on a rim, where the faces do not pair up."""
    _, sharing = _edges(faces)
    return np.flatnonzero(sharing % 2)


def _patches(edges: Indices, sharing: Indices) -> Indices:
    """Label the faces by patch: those that are joined across edges with exactly two faces."""
    paired = np.flatnonzero(sharing == 2)
    pairs = paired[np.argsort(edges[paired])].reshape(-1, 2) // 3
    return components(len(edges) // 3, pairs[:, 0], pairs[:, 1])


def _one_sided(faces: Indices) -> Indices:
    """Drop faces that are only a line, and the backs of pieces that have every face twice."""
    is_triangle = (faces != np.roll(faces, 1, axis=1)).all(1)
    faces = np.compress(is_triangle, faces, axis=0)
    if len(faces) == 0:
        return faces

    corners = np.sort(faces, axis=1)
    order = np.lexsort(corners.T)
    is_same = (corners[order[1:]] == corners[order[:-1]]).all(1)
    repeats = order[1:][is_same]
    is_single = np.ones(len(faces), bool)
    is_single[repeats] = False
    is_single[order[:-1][is_same]] = False

    pieces = components(int(faces.max()) + 1, faces[:, :2].ravel(), faces[:, 1:].ravel())
    piece = pieces[faces[:, 0]]
    is_in_doubled_piece = ~np.isin(piece[repeats], piece[is_single])
    backs: Indices = repeats[is_in_doubled_piece]
    return np.delete(faces, backs, axis=0)


def _closing(faces: Indices, areas: NDArray[np.float64]) -> Mask:
    """Tell which faces are left when open patches are removed until every edge's faces pair up.

    A patch with a free edge is open. Where three patches meet, the smallest is a partition.
    """
    kept = np.arange(len(faces))
    while len(kept):
        edges, sharing = _edges(faces[kept])
        unpaired = np.flatnonzero(sharing % 2)
        if len(unpaired) == 0:
            break

        patches = _patches(edges, sharing)
        open_patches = patches[np.flatnonzero(sharing == 1) // 3]
        if len(open_patches) == 0:
            sizes = np.bincount(patches, areas[kept])
            by_size = unpaired[np.argsort(sizes[patches[unpaired // 3]], kind="stable")]
            _, smallest = np.unique(edges[by_size], return_index=True)
            open_patches = patches[by_size[smallest] // 3]
        kept = kept[~np.isin(patches, open_patches)]
    return np.isin(np.arange(len(faces)), kept)


def _pairs(faces: Indices) -> Indices:
    """Return the half-edges in pairs, as (3F / 2, 2).

    Where parts touch, four or more faces share an edge. Those that run along it one way are paired
    with those that run back, in the file's order, since a file lists one part after another.
    """
    edges, sharing = _edges(faces)
    runs_upward = (faces < np.roll(faces, -1, axis=1)).ravel()
    directed_edges = 2 * edges + runs_upward
    order = np.lexsort((_patches(edges, sharing).repeat(3), directed_edges))

    # The k-th half-edge that runs one way is paired with the k-th that runs back.
    in_order = directed_edges[order]
    ranks = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    return order[np.lexsort((ranks, edges[order]))].reshape(-1, 2)


def _surfaces(faces: Indices) -> tuple[Indices, Mask, Mask]:
    """Label faces that pair up at every edge by their surface.

    Also tell which faces to turn over for each surface to be wound one way, and which lie on a
    surface that has two sides.
    """
    count = len(faces)
    one, other = _pairs(faces).T
    # Nodes from `count` on stand for the faces turned over. Neighbours agree if they run along
    # their edge in opposite ways.
    turn = np.where(faces.ravel()[one] == faces.ravel()[other], count, 0)
    first = np.concatenate([one // 3, one // 3 + count])
    second = np.concatenate([other // 3 + turn, other // 3 + count - turn])
    fronts, backs = components(2 * count, first, second).reshape(2, count)

    labels = np.minimum(fronts, backs)
    is_turned = fronts > backs
    is_two_sided = fronts != backs
    return labels, is_turned, is_two_sided


def _face_areas(vertices: NDArray[np.float64], faces: Indices) -> NDArray[np.float64]:
    a, b, c = vertices[faces.T]
    return np.asarray(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2)


def signed_volume(vertices: NDArray[np.float64], faces: Indices) -> float:
    """Return the volume of a closed surface, which is negative if it is wound inward."""
    a, b, c = vertices[faces.T] - vertices[faces[0, 0]]
    return float((a * np.cross(b, c)).sum() / 6)


def split_faces(vertices: NDArray[np.float64], faces: Indices) -> tuple[list[Indices], Indices]:
    """Return the faces of each closed surface, and all other faces.

    Each closed surface is wound throughout as most of its area is in the file.
    """
    faces = _one_sided(faces)
    areas = _face_areas(vertices, faces)
    is_closing = _closing(faces, areas)
    if not is_closing.any():
        return [], faces

    closed = []
    rest = [faces[~is_closing]]
    faces = faces[is_closing]
    areas = areas[is_closing]
    labels, is_turned, is_two_sided = _surfaces(faces)
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order])) + 1
    for members in np.split(order, starts):
        area = areas[members].sum()
        turned = is_turned[members]
        if areas[members[turned]].sum() > area / 2:
            turned = ~turned
        wound = np.where(turned[:, None], faces[members, ::-1], faces[members])
        has_volume = abs(signed_volume(vertices, wound)) > _FLAT * area**1.5
        if is_two_sided[members[0]] and has_volume:
            closed.append(wound)
        else:
            rest.append(faces[members])
    return closed, np.concatenate(rest)
