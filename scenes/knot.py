"""Write knot.ply, the shape that dissolves and melts: a tube along a trefoil, standing upright."""

from pathlib import Path

import numpy as np
import trimesh

ALONG, AROUND = 160, 16

t, turn = np.indices((ALONG, AROUND)).reshape(2, -1, 1) * (
    2 * np.pi / np.array([[[ALONG]], [[AROUND]]])
)
middle = np.hstack(
    [np.sin(t) + 2 * np.sin(2 * t), 2 * np.cos(2 * t) - np.cos(t), -1.2 * np.sin(3 * t)]
)
ahead = np.roll(middle, -AROUND, 0) - np.roll(middle, AROUND, 0)
side = np.cross(ahead, [0, 0, 1])
side, up = (
    way / np.linalg.norm(way, axis=1, keepdims=True) for way in (side, np.cross(ahead, side))
)
points = middle + 0.62 * (np.cos(turn) * side + np.sin(turn) * up)
points = (points - [0, points[:, 1].min(), 0]) / np.ptp(points[:, 1])  # 1 high, on y = 0

a = np.arange(len(points)).reshape(ALONG, AROUND)
b, c, d = np.roll(a, -1, 1), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 0)
colors = 255 * (0.62 + 0.3 * np.cos(t + np.array([0.0, 2.1, 4.2])))
faces = np.stack([a, b, c, a, c, d], 2).reshape(-1, 3)
trimesh.Trimesh(points, faces, vertex_colors=colors.astype(np.uint8)).export(
    Path(__file__).with_suffix(".ply")
)
