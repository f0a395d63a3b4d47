"""COLLADA (.dae), through pycollada.

That library rounds all numbers to float32, which cannot hold map coordinates. So positions and
translations are taken from the text of the elements that it has found.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.checks import MalformedFile
from volfluid.formats.mesh_readers.pieces import MeshFile, joined, placed
from volfluid.formats.polygons import triangulated

if TYPE_CHECKING:
    import trimesh

Array = NDArray[np.float64]


def _numbers(element: Any) -> Array:
    return np.array(element.text.split(), np.float64)


def _matrix(transform: Any) -> Array:
    from collada import scene

    matrix = np.array(transform.matrix, np.float64)
    if isinstance(transform, scene.MatrixTransform):
        matrix = _numbers(transform.xmlnode).reshape(4, 4)
    elif isinstance(transform, scene.TranslateTransform):
        matrix[:3, 3] = _numbers(transform.xmlnode)
    return matrix


def _surfaces(geometry: Any, matrix: Array) -> Iterator["trimesh.Trimesh"]:
    """Yield a geometry's sets of triangles and of polygons, placed by a (4, 4) `matrix`."""
    from collada.polylist import Polylist
    from collada.triangleset import TriangleSet

    for primitive in geometry.primitives:
        if not isinstance(primitive, Polylist | TriangleSet) or primitive.vertex is None:
            continue
        *_, source = primitive.sources["VERTEX"][0]
        vertices = _numbers(source.xmlnode.find("{*}float_array")).reshape(-1, 3)
        faces = np.asarray(primitive.vertex_index, np.int64)
        if isinstance(primitive, Polylist):
            faces = triangulated(vertices, np.asarray(primitive.vcounts, np.int64), faces)
        yield placed(vertices, faces, matrix)


def _meshes(node: Any, matrix: Array) -> Iterator["trimesh.Trimesh"]:
    """Yield the surfaces in and below a node, whose parent is placed by `matrix`."""
    from collada import scene

    if isinstance(node, scene.GeometryNode):
        yield from _surfaces(node.geometry, matrix)
    elif isinstance(node, scene.ControllerNode):
        raise MalformedFile(
            "has a skinned or morphed mesh; apply its modifiers, and export it again"
        )
    elif isinstance(node, scene.NodeNode):
        yield from _meshes(node.node, matrix)
    elif isinstance(node, scene.Node):
        for transform in node.transforms:
            matrix = matrix @ _matrix(transform)
        for child in node.children:
            yield from _meshes(child, matrix)


def read_collada(path: Path) -> MeshFile:
    """Return the surfaces of a file's scene as one mesh, with the file's unit and upward axis."""
    from collada import Collada
    from collada.common import DaeError, DaeUnsupportedError

    try:
        with path.open("rb") as file:
            document = Collada(file)
    except DaeUnsupportedError as error:
        raise MalformedFile(
            f"uses what pycollada cannot read ({error.msg}); save it as OBJ"
        ) from None
    except DaeError as error:
        raise MalformedFile(f"is cut short or damaged ({error.msg}); export it again") from None
    nodes = document.scene.nodes if document.scene else []
    meshes = [mesh for node in nodes for mesh in _meshes(node, np.eye(4))]
    asset = document.assetInfo
    return MeshFile(joined(meshes), asset.unitmeter or 1.0, asset.upaxis[0].lower())
