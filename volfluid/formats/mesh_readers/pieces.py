"""What the readers of mesh files share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import log

if TYPE_CHECKING:
    import trimesh

_COARSE = 1e-3  # a step between coordinates, over the size of the mesh


class MeshFile(NamedTuple):
    """A file's triangles in its own coordinates, and what it says about those."""

    mesh: "trimesh.Trimesh"
    metres: float = 1.0  # in its unit
    up: str = "y"


def placed(
    vertices: NDArray[Any], faces: NDArray[Any], matrix: NDArray[np.float64]
) -> "trimesh.Trimesh":
    """Return triangles moved by a (4, 4) matrix. One that mirrors them keeps their outside."""
    import trimesh

    if np.linalg.det(matrix[:3, :3]) < 0:
        faces = faces[:, ::-1]
    return trimesh.Trimesh(vertices @ matrix[:3, :3].T + matrix[:3, 3], faces, process=False)


def joined(meshes: list["trimesh.Trimesh"]) -> "trimesh.Trimesh":
    import trimesh

    return cast(trimesh.Trimesh, trimesh.util.concatenate(meshes)) if meshes else trimesh.Trimesh()


def notice_rounding(path: Path, vertex_arrays: list[NDArray[Any]]) -> None:
    """Say so if the file's own float32 has lost a mesh's shape, far from the origin."""
    for vertices in filter(len, vertex_arrays):
        with np.errstate(all="ignore"):
            singles = vertices.astype(np.float32)
            step = float(np.spacing(np.abs(singles).max()))
            size = np.ptp(vertices, axis=0).max()
        if step > _COARSE * size > 0 and np.array_equal(singles, vertices):
            log.warning(
                f"{path}: this far from its origin, single precision holds its coordinates only "
                f"in steps of {step:g}; export it as OBJ, or about a nearer origin"
            )
            return
