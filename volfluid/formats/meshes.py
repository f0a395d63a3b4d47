"""Load a mesh in any format that trimesh reads."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from volfluid.core.errors import InputError

if TYPE_CHECKING:
    import trimesh


def read_mesh(path: Path, *, allow_empty: bool = False) -> "trimesh.Trimesh":
    """Return the file's triangles with equal vertices merged, wound outward if they are closed."""
    import trimesh

    try:
        mesh = trimesh.load_mesh(path, process=False)
    except Exception as error:  # its readers fail on a damaged file with errors of every type
        raise InputError(
            f"{path}: not a mesh that trimesh can load ({error}); save it as OBJ, PLY or STL"
        ) from error
    if len(mesh.faces) == 0:
        if allow_empty:
            return mesh
        raise InputError(f"{path}: holds no triangles; export the faces as well as the points")
    if not np.isfinite(mesh.vertices).all():
        raise InputError(f"{path}: some vertices are not finite; repair the mesh")
    mesh.merge_vertices(merge_tex=True, merge_norm=True)
    if mesh.is_watertight and not (mesh.is_winding_consistent and mesh.volume > 0):
        mesh.fix_normals(multibody=False)
    return mesh
