"""Find the waves on a pool from the tiles that are seen through them."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import interpolate

import volfluid as vf
from examples.fitting import blurred_loss, minimise, save

SIDE, DEPTH = 0.32, 0.1  # metres


def true_heights(count: int) -> Tensor:
    """Return rings from a pebble on a swell, at (count, count) points."""
    x, z = torch.meshgrid(*[torch.linspace(0, SIDE, count)] * 2, indexing="ij")
    radius = torch.hypot(x - 0.19, z - 0.13)
    return 0.0022 * (90 * radius).cos() / (1 + 8 * radius) + 0.003 * (32 * x + 21 * z).sin()


def pool(heights: Tensor, scene: vf.Scene) -> vf.Frame:
    cell = SIDE / (len(heights) - 1)
    y = torch.arange(-cell, DEPTH + 0.03, cell)[:, None]
    fill = 0.5 + (DEPTH + heights[:, None] - y) / (8 * cell)
    return vf.Frame(vf.Volume.from_dense(fill, cell, (0, -cell, 0)), scene)


def normals(heights: Tensor) -> Tensor:
    """Return those that the camera sees, which leaves out a tenth along each side."""
    x, z = torch.gradient(heights.detach(), spacing=SIDE / (len(heights) - 1))
    seen = slice(len(heights) // 10, -(len(heights) // 10))
    return torch.nn.functional.normalize(torch.stack([-x, x * 0 + 1, -z], 2), dim=2)[seen, seen]


def main(path: Path, count: int = 64, steps: int = 60) -> dict[str, float]:
    middle, tile, size = SIDE / 2, SIDE / count * 2.5, (4 * count, 4 * count)
    scene = vf.load_scene(
        None,
        {
            "camera": {
                "position": [middle, 1.1, middle],
                "look_at": [middle, 0, middle],
                "fov": 15.5,
            },
            "environment": {
                "sky": [1, 1, 1],
                "floor": {"height": 0, "tile": tile, "center": [0] * 3},
            },
        },
    )
    target = vf.render(pool(true_heights(2 * count), scene), "mesh-trace", size=size)

    # The heights are a sum of grids, so that long waves are found as quickly as short ones.
    grids = [torch.zeros(1, 1, count >> n, count >> n, requires_grad=True) for n in range(4)]

    def heights() -> Tensor:
        finer = (interpolate(one, count, mode="bicubic", align_corners=True) for one in grids)
        total = torch.cat(list(finer)).sum((0, 1))
        return total - total.mean()

    def loss(_: int) -> Tensor:
        own = heights()
        bends = own.diff(3, 0).square().mean() + own.diff(3, 1).square().mean()
        return (
            blurred_loss(vf.render(pool(own, scene), size=size).color, target.color, 3)
            + 300 * bends
        )

    def error() -> float:
        cosines = (normals(heights()) * normals(true_heights(count))).sum(2)
        return cosines.clamp_max(1).acos().rad2deg().square().mean().sqrt().item()

    start, before = vf.render(pool(heights(), scene), size=size), error()
    rates = [0.003 * SIDE / count * 2**n for n in range(4)]
    minimise(loss, [{"params": [g], "lr": lr} for g, lr in zip(grids, rates, strict=True)], steps)
    save(path, start, vf.render(pool(heights(), scene), size=size), target)
    return {"degrees at the start": before, "degrees": error()}


if __name__ == "__main__":
    print("errors:", main(Path("waves.png")))
