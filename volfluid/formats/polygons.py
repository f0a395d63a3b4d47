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
    first_corner = np.cumsum(counts) - counts
    triangle_counts = np.maximum(counts - 2, 0)
    first_triangle = np.cumsum(triangle_counts) - triangle_counts

    polygon = np.repeat(np.arange(len(counts)), triangle_counts)  # of each triangle
    place_in_fan = np.arange(len(polygon)) - first_triangle[polygon]
    hub = first_corner[polygon]
    faces = indices[np.stack([hub, hub + place_in_fan + 1, hub + place_in_fan + 2], axis=1)]

    # A fan leaves its outline where one of its triangles faces against the whole polygon.
    a, b, c = vertices[faces.T]
    triangle_normals = np.cross(b - a, c - a)
    polygon_normals = np.zeros((len(counts), 3))
    np.add.at(polygon_normals, polygon, triangle_normals)
    is_folded = (triangle_normals * polygon_normals[polygon]).sum(1) < 0

    for index in np.unique(polygon[is_folded]):
        ring = indices[first_corner[index] :][: counts[index]]
        triangles = _concave(vertices[ring] - vertices[ring[0]], polygon_normals[index])
        if len(triangles) == triangle_counts[index]:  # or else its outline has no inside
            faces[first_triangle[index] :][: len(triangles)] = ring[triangles]
    return faces
