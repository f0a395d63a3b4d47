"""Write the glasses of the scenes wine and latte, the leaf of raindrops and the rock of surge."""

from pathlib import Path

import numpy as np
import trimesh
from scipy.interpolate import splev, splprep

HERE = Path(__file__).parent
# The glass's outline in millimetres, as (radius, height): under the foot, up the outside, over the
# rim and down the inside.
OUTLINE = [
    (0, 1.2), (10, 1), (24, 0.3), (31, 0.1), (33, 1.1), (31, 2.3), (22, 3.3), (11, 6), (5, 12),
    (3.4, 22), (3.1, 40), (3.6, 54), (7, 63), (18, 70), (31, 80), (39.5, 95), (41.5, 110),
    (39.5, 130), (35.5, 148), (33.4, 156), (32.9, 157.6), (32.1, 158), (31.6, 157.2), (32, 155.6),
    (34.1, 147.6), (38.1, 129.8), (40, 110), (38, 95.5), (29.8, 81.3), (17, 72), (8, 68.8), (0, 68),
]  # fmt: skip


def outline() -> np.ndarray:
    curve, knots = splprep(np.transpose(OUTLINE), s=0)
    steps = np.interp(np.arange(3 * len(knots) - 2) / 3, np.arange(len(knots)), knots)
    points = np.transpose(splev(steps, curve))
    points[[0, -1], 0] = 0
    return points - [0, points[:, 1].min()]


def tumbler() -> tuple[np.ndarray, np.ndarray]:
    """Return the outlines of a tumbler and of the drink in it."""
    bend, lip = np.linspace(0, np.pi / 2, 6), np.linspace(0, np.pi, 7)
    inside = [(0, 8), *zip(22 + 10 * np.sin(bend), 18 - 10 * np.cos(bend), strict=True)]
    rim = zip(38.5 - 1.5 * np.cos(lip), 75 + 1.5 * np.sin(lip), strict=True)
    glass = [*inside, *rim, (34.5, 3), (33.6, 0.9), (31.5, 0), (0, 0)]
    return np.array(glass[::-1]), np.array([*inside, (32 + 5 * 27 / 57, 45), (0, 45)])


def turned(points: np.ndarray, sections: int) -> trimesh.Trimesh:
    solid = trimesh.creation.revolve(points / 1000, sections=sections)
    return solid.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0]))


def leaf() -> trimesh.Trimesh:
    """Return a leaf 40 mm long, whose tip points along z. It is hollow along its midrib."""
    rings = 40
    around = 48
    along = (1 - np.cos(np.linspace(0, np.pi, rings + 2)))[:, None] / 2  # from the stalk to the tip
    angle = np.linspace(0, 2 * np.pi, around, endpoint=False)

    # Each ring is a flat ellipse, bent up at both sides, on a midrib that droops toward the tip.
    outline = np.sin(np.pi * along**0.8).clip(min=0)
    x = 11 * outline**0.85 * np.cos(angle)
    thickness = 0.6 * outline**0.3 * np.sin(angle)
    y = thickness + 0.011 * x**2 - 1.5 * along - 2.5 * along**4
    z = np.broadcast_to(40 * along - 20, x.shape)
    vertices = np.stack([x, y, z], 2).reshape(-1, 3) / 1000

    index = np.arange(len(vertices)).reshape(-1, around)
    beside = np.roll(index, -1, 1)
    quads = np.stack([index[:-1], beside[:-1], beside[1:], index[1:]], 2).reshape(-1, 4)
    mesh = trimesh.Trimesh(vertices.round(7), trimesh.geometry.triangulate_quads(quads))
    mesh.update_faces(mesh.nondegenerate_faces(height=1e-9))
    return mesh


def rock() -> trimesh.Trimesh:
    """Return a boulder about 2 m across: a rough ball with flat faces split off it."""
    random = np.random.default_rng(5)
    ball = trimesh.creation.icosphere(subdivisions=4)
    directions = ball.vertices

    # Along each direction the nearest of some planes counts. The power rounds their edges.
    normals = trimesh.unitize(random.normal(size=(26, 3)))
    nearness = (directions @ normals.T).clip(min=0) / random.uniform(0.75, 1.05, len(normals))
    radii = (nearness**40).sum(1) ** (-1 / 40)

    for wavenumber in (5, 11, 23):
        waves = wavenumber * trimesh.unitize(random.normal(size=(12, 3)))
        phases = random.uniform(0, 2 * np.pi, len(waves))
        radii += 0.05 / wavenumber * np.sin(directions @ waves.T + phases).sum(1)
    return trimesh.Trimesh(directions * radii[:, None] * [1.1, 0.85, 1], ball.faces)


if __name__ == "__main__":
    rock().export(HERE / "rock.ply")
    leaf().export(HERE / "leaf.ply")
    turned(outline(), 64).export(HERE / "wine_glass.ply")
    for name, points in zip(("tumbler", "tumbler_drink"), tumbler(), strict=True):
        turned(points, 96).export(HERE / f"{name}.ply")
