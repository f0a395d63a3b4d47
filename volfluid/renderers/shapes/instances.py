"""Solids as instances: a sphere, a box or a shared mesh, and the pose that places it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.bvh import build_bvh
from volfluid.core.maths.inline import load_vec
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Floats, Vec, func, struct, vec
from volfluid.renderers.shapes.meshes import MeshCache, TriangleMesh
from volfluid.renderers.shapes.records import field_offsets, pack_records, record_size
from volfluid.solids.obstacles import Obstacle
from volfluid.solids.shapes import ShapeKind
from volfluid.solids.transforms import Array

# The values of `Instance.kind`, as plain integers for kernels.
BOX = int(ShapeKind.BOX)
SPHERE = int(ShapeKind.SPHERE)
MESH = int(ShapeKind.MESH)

# The values of `Instance.glass`.
NOT_GLASS = 0
THIN_GLASS = 1  # such as a bottle's wall, through which the liquid shows nearly unbent
BULK_GLASS = 2

_THIN_GLASS_RATIO = 0.1  # of its thickness to its width, at most
_MESH_MAP_SLICES = 4
_LEAST_MESH_HALF = 0.5  # spacings, so that a flat mesh's irradiance maps have some depth
_REACH_MARGIN = 1.001  # against rounding
_BOX_MARGIN = 1e-4  # of a box's greatest coordinate


@struct
class Instance:
    """A solid, as kernels read it."""

    position: Vec  # of the origin of its own frame
    reach: float  # the radius about `position` that holds all of it
    glass: int
    precedence: int  # where glass solids overlap, the highest fills the space. 0 if it is not glass
    kind: int
    x_axis: Vec  # of its own frame, in the world
    y_axis: Vec
    z_axis: Vec
    middle: Vec  # of its bounds, in its own frame
    half: Vec  # half the extent of those, which for a flat mesh is `Instances.map_half`
    mesh_tree: int  # of a mesh: the number of nodes up to the root of its BVH
    first_map: int  # among the irradiance maps
    map_slices: int  # on each of its six sides


_SIZE = record_size(Instance)
_AT = field_offsets(Instance)


@dataclass(frozen=True, eq=False)
class Instances:
    """A frame's S visible solids on the host, with an array for each field of `Instance`."""

    kind: NDArray[np.int64]  # (S,)
    glass: NDArray[np.int64]  # (S,)
    position: Array  # (S, 3)
    rotation: Array  # (S, 3, 3), whose columns are the axes
    middle: Array  # (S, 3)
    half: Array  # (S, 3)
    meshes: dict[int, TriangleMesh]  # by the index of the solid

    def __len__(self) -> int:
        return len(self.kind)

    @functools.cached_property
    def radius(self) -> Array:
        """(S,) of the sphere about its middle that holds each solid."""
        return np.where(self.kind == SPHERE, self.half[:, 0], np.linalg.norm(self.half, axis=1))

    @property
    def precedence(self) -> NDArray[np.int64]:
        """(S,) ranks from 1 up. Smaller glass ranks higher, so what lies within another shows."""
        largest_first = np.argsort(-self.radius, kind="stable")
        ranks = 1 + np.argsort(largest_first)
        return np.where(self.glass == NOT_GLASS, 0, ranks)

    @functools.cached_property
    def map_slices(self) -> NDArray[np.int64]:
        """(S,) slices of irradiance maps on each side. Glass reflects no diffuse light."""
        slices = np.where(self.kind == MESH, _MESH_MAP_SLICES, 1)
        return np.where(self.glass == NOT_GLASS, slices, 0)

    @property
    def map_half(self) -> Array:
        """(S, 3) half the extent of each solid's irradiance maps."""
        return np.where(self.kind[:, None] == MESH, self.half.clip(_LEAST_MESH_HALF), self.half)

    @property
    def map_count(self) -> int:
        """The number of irradiance maps of all solids."""
        return 6 * int(self.map_slices.sum())

    def bounds(self) -> Array:
        """Return the (S, 2, 3) corners of a box around each solid."""
        centre = self.position + np.einsum("sij,sj->si", self.rotation, self.middle)
        turned_half = np.einsum("sij,sj->si", np.abs(self.rotation), self.half)
        half = np.where(self.kind[:, None] == SPHERE, self.half, turned_half)
        return np.stack([centre - half, centre + half], 1)

    def build_tree(self, device: torch.device) -> Tensor:
        """Return the top-level BVH, whose boxes have a margin for float32's rounding."""
        bounds = self.bounds()
        margin = _BOX_MARGIN * np.abs(bounds).max((1, 2))[:, None]
        return build_bvh(
            upload(bounds[:, 0] - margin, device), upload(bounds[:, 1] + margin, device)
        )

    def packed(self, mesh_trees: dict[TriangleMesh, int]) -> NDArray[np.float32]:
        """Return the table that `load_instance` reads, given each mesh's `Instance.mesh_tree`."""
        mesh_tree = np.zeros(len(self))
        for index, mesh in self.meshes.items():
            mesh_tree[index] = mesh_trees[mesh]

        reach = self.radius + np.linalg.norm(self.middle, axis=1)
        maps = 6 * self.map_slices
        return pack_records(
            Instance,
            len(self),
            position=self.position,
            reach=_REACH_MARGIN * reach,
            glass=self.glass,
            precedence=self.precedence,
            kind=self.kind,
            x_axis=self.rotation[:, :, 0],
            y_axis=self.rotation[:, :, 1],
            z_axis=self.rotation[:, :, 2],
            middle=self.middle,
            half=self.map_half,
            mesh_tree=mesh_tree,
            first_map=maps.cumsum() - maps,
            map_slices=self.map_slices,
        )


def is_glass(solid: Obstacle) -> bool:
    return solid.solid.material == "glass"


def _glass_of(solid: Obstacle) -> int:
    """Return `Instance.glass`. A shape's thickness is taken as twice its volume over its area."""
    if not is_glass(solid):
        return NOT_GLASS

    shape = solid.geometry
    thickness = 2 / (1 / shape.half).sum() if shape.mesh is None else 2 * shape.volume / shape.area
    width = 2 * np.median(shape.half)
    return BULK_GLASS if thickness > _THIN_GLASS_RATIO * width else THIN_GLASS


def make_instances(
    solids: Sequence[Obstacle], spacing: float, cache: MeshCache, device: torch.device
) -> Instances:
    """Return the posed `solids` as arrays. Their meshes come from the `cache`."""
    all_parts = [solid.geometry.parts for solid in solids]
    parts_by_solid = {index: parts for index, parts in enumerate(all_parts) if parts is not None}
    meshes = cache.shapes_of(list(parts_by_solid.values()), spacing, device)

    return Instances(
        kind=np.array([solid.geometry.kind for solid in solids], np.int64),
        glass=np.array([_glass_of(solid) for solid in solids], np.int64),
        position=np.reshape([solid.position for solid in solids], (-1, 3)),
        rotation=np.reshape([solid.rotation for solid in solids], (-1, 3, 3)),
        middle=np.reshape([solid.geometry.middle for solid in solids], (-1, 3)) / spacing,
        half=np.reshape([solid.half for solid in solids], (-1, 3)),
        meshes=dict(zip(parts_by_solid, meshes, strict=True)),
    )


@func
def load_instance(table: Floats, index: int) -> Instance:
    """Read one solid. The compiler drops the loads of fields that are not used."""
    row = index * _SIZE
    return Instance(
        load_vec(table, row + _AT.position),
        table[row + _AT.reach],
        int(table[row + _AT.glass]),
        int(table[row + _AT.precedence]),
        int(table[row + _AT.kind]),
        load_vec(table, row + _AT.x_axis),
        load_vec(table, row + _AT.y_axis),
        load_vec(table, row + _AT.z_axis),
        load_vec(table, row + _AT.middle),
        load_vec(table, row + _AT.half),
        int(table[row + _AT.mesh_tree]),
        int(table[row + _AT.first_map]),
        int(table[row + _AT.map_slices]),
    )


@func
def passes_near(table: Floats, index: int, origin: Vec, direction: Vec) -> int:
    """Tell whether a line passes within a solid's `reach`, without reading the whole record."""
    row = index * _SIZE
    offset = load_vec(table, row + _AT.position) - origin
    return int(offset.cross(direction).norm_sqr() < table[row + _AT.reach] ** 2)


@func
def to_object(solid: Instance, vector: Vec) -> Vec:
    """Turn a vector from the world's axes to a solid's own."""
    return vec(solid.x_axis.dot(vector), solid.y_axis.dot(vector), solid.z_axis.dot(vector))


@func
def from_object(solid: Instance, vector: Vec) -> Vec:
    """Turn a vector from a solid's own axes to the world's."""
    return vector.x * solid.x_axis + vector.y * solid.y_axis + vector.z * solid.z_axis
