"""Split a mesh's polygons into triangles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


def _concave(corners: NDArray[np.float64], normal: NDArray[np.float64]) -> Indices:
    """Return the triangles of one polygon with (K, 3) `corners`, as indices among those."""
    import manifold3d

    axis = int(np.abs(normal).argmax())
    plane = [(axis + 1) % 3, (axis + 2) % 3]
    outline: Any = corners[:, plane if normal[axis] > 0 else plane[::-1]]
    return np.asarray(manifold3d.triangulate([np.ascontiguousarray(outline)]), np.int64)


def triangulated(vertices: NDArray[np.float64], counts: Indices, indices: Indices) -> Indices:
    """Return the (F, 3) triangles of polygons that have `counts` of the `indices` each.

    A polygon becomes a fan about its first corner, unless that would reach beyond its outline.
    The triangles keep the order of their polygons.
    """
    starts = np.cumsum(counts) - counts
    sizes = np.maximum(counts - 2, 0)
    firsts = np.cumsum(sizes) - sizes
    polygon = np.repeat(np.arange(len(counts)), sizes)
    second = starts[polygon] + np.arange(len(polygon)) - firsts[polygon] + 1
    faces = indices[np.stack([starts[polygon], second, second + 1], axis=1)]
    a, b, c = vertices[faces.T]
    areas = np.cross(b - a, c - a)
    normals = np.zeros((len(counts), 3))
    np.add.at(normals, polygon, areas)
    is_folded = (areas * normals[polygon]).sum(1) < 0
    for index in np.unique(polygon[is_folded]):
        ring = indices[starts[index] :][: counts[index]]
        triangles = _concave(vertices[ring] - vertices[ring[0]], normals[index])
        if len(triangles) == sizes[index]:  # or else its outline has no inside to follow
            faces[firsts[index] :][: sizes[index]] = ring[triangles]
    return faces
