"""Write the glasses and the studio sky that the scenes wine, latte and chocolate use."""

from pathlib import Path

import numpy as np
import trimesh
from scipy.interpolate import splev, splprep

from volfluid.formats.images import write_exr

HERE = Path(__file__).parent
# The glass's outline in millimetres, as (radius, height): under the foot, up the outside, over the
# rim and down the inside.
OUTLINE = [
    (0, 1.2), (10, 1), (24, 0.3), (31, 0.1), (33, 1.1), (31, 2.3), (22, 3.3), (11, 6), (5, 12),
    (3.4, 22), (3.1, 40), (3.6, 54), (7, 63), (18, 70), (31, 80), (39.5, 95), (41.5, 110),
    (39.5, 130), (35.5, 148), (33.4, 156), (32.9, 157.6), (32.1, 158), (31.6, 157.2), (32, 155.6),
    (34.1, 147.6), (38.1, 129.8), (40, 110), (38, 95.5), (29.8, 81.3), (17, 72), (8, 68.8), (0, 68),
]  # fmt: skip
# Each soft box: degrees around from +z toward +x, degrees up, its width and height, its radiance.
SOFT_BOXES = [
    (-62, 32, 22, 46, (13.0, 12.4, 11.4)),
    (75, 28, 9, 50, (7.0, 7.6, 8.6)),
    (170, 58, 50, 16, (5.0, 5.0, 5.0)),
]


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


def studio(height: int = 256) -> np.ndarray:
    polar, turn = np.linspace(0, np.pi, height), (np.arange(2 * height) + 0.5) * np.pi / height
    polar, turn = np.meshgrid(polar, turn, indexing="ij")
    ring = np.sin(polar)
    ways = np.stack([ring * np.sin(turn), np.cos(polar), -ring * np.cos(turn)], 2)
    sky = (0.05 + 0.3 * np.exp(-((ways[..., 1:2] / 0.22) ** 2))) * [1.0, 0.96, 0.92]
    for *degrees, radiance in SOFT_BOXES:
        around, up, width, tall = np.radians(degrees)
        ahead = np.array([np.cos(up) * np.sin(around), np.sin(up), np.cos(up) * np.cos(around)])
        right = np.array([np.cos(around), 0, -np.sin(around)])
        depth = np.maximum(ways @ ahead, 1e-3)
        x = np.abs(ways @ right) / depth / np.tan(width / 2)
        y = np.abs(ways @ np.cross(ahead, right)) / depth / np.tan(tall / 2)
        lit = (
            np.clip((1 - x) * 8, 0, 1) * np.clip((1 - y) * 16, 0, 1) * (1 - 0.3 * y.clip(0, 1) ** 2)
        )
        sky = sky + lit[..., None] * radiance
    return sky.astype(np.float16).astype(np.float32)


if __name__ == "__main__":
    turned(outline(), 64).export(HERE / "wine_glass.ply")
    for name, points in zip(("tumbler", "tumbler_drink"), tumbler(), strict=True):
        turned(points, 96).export(HERE / f"{name}.ply")
    write_exr(HERE / "studio.exr", dict(zip("RGB", studio().transpose(2, 0, 1), strict=True)), {})
