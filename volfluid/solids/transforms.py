"""Rotations and rigid poses, as NumPy matrices that act on column vectors."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

_VERTICAL = 1e-6  # the sine of the angle to the vertical, below which a view has no level right


def rotation_matrix(vector: Array) -> Array:
    """Return the (3, 3) rotation about `vector`, by its length in radians."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_rotvec(vector).as_matrix())


def spin_between(before: Array, after: Array) -> Array:
    """Return the rotation vector, in radians, that takes one (3, 3) rotation to another."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_matrix(after @ before.T).as_rotvec())


def euler_matrix(degrees: ArrayLike) -> Array:
    """Return the matrix of rotations about the world's x, then y, then z."""
    if not np.any(degrees):  # most scenes turn nothing, and need not wait for SciPy to load
        return np.eye(3)
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix())


def perpendicular_axes(axis: Array) -> Array:
    """Return two unit rows at right angles to a unit `axis` and to each other."""
    side = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    side /= np.linalg.norm(side)
    return np.stack([side, np.cross(axis, side)])


def view_basis(forward: Array) -> Array:
    """Return the unit rows right, up and forward of a level view along `forward`.

    Looking straight up or down, right is +x.
    """
    forward = forward / np.linalg.norm(forward)
    right = np.cross(forward, [0.0, 1.0, 0.0])
    sine = np.linalg.norm(right)
    right = right / sine if sine > _VERTICAL else np.array([1.0, 0.0, 0.0])
    return np.stack([right, np.cross(right, forward), forward])


def pose(position: ArrayLike, rotation: Array) -> Array:
    """Return the (4, 4) matrix from a shape's frame to the world, or one for each position."""
    matrix = np.zeros((*np.shape(position)[:-1], 4, 4))
    matrix[..., :3, :3] = rotation
    matrix[..., :3, 3] = position
    matrix[..., 3, 3] = 1
    return matrix


def inverse_pose(matrix: Array) -> Array:
    """Return the inverse of a (4, 4) pose."""
    rotation = matrix[:3, :3]
    return pose(-matrix[:3, 3] @ rotation, rotation.T)
