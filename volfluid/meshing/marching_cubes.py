"""Marching cubes (Lorensen and Cline, 1987) over the narrow band of a sparse grid."""

from volfluid.core.mesh import Mesh
from volfluid.meshing.crossings import find_crossings
from volfluid.meshing.triangles import connect_triangles
from volfluid.meshing.vertices import place_vertices
from volfluid.volume.sparse_grid import SparseGrid


def marching_cubes(grid: SparseGrid) -> Mesh:
    """Return the closed surface at the grid's level, wound outward, with smooth normals."""
    band = grid.narrow_band
    if len(band.bricks) == 0:
        nothing = grid.anchor.new_empty((0, 3))
        return Mesh(nothing, nothing.int(), nothing.float())

    # 1. Find the cells' edges that the surface crosses. Counting those and the triangles gives each
    # vertex and each triangle its index beforehand, so the other passes need no atomics.
    crossings = find_crossings(band)

    # 2. Put one vertex on each crossed edge, where the fill passes the level.
    vertices, normals = place_vertices(band, crossings, grid.placement)

    # 3. Join the vertices of each cell, as the case table has it for the corners that are inside.
    faces = connect_triangles(band, crossings)
    return Mesh(vertices, faces, normals)
