"""Find the shape of a splash from eight views, starting from a ball that lies half beside it."""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

import volfluid as vf
from examples.fitting import blurred_loss, minimise, save

HALF, VIEWS = 0.2, 8  # metres from the middle of the grid to its sides
LOOK = {
    "material.absorption": [14, 4, 2],
    "environment": {"sky": [1, 1, 1], "floor": "none"},
    "render.bounces": 6,
}


def collision(spacing: float) -> vf.Frame:
    """Return two balls of water soon after they have met, a little off centre."""
    balls = [
        {
            "sphere": {"center": [-0.07 * way, 0.02 * way, 0], "radius": 0.065},
            "velocity": [way, 0, 0],
        }
        for way in (1, -1)
    ]
    fluid = {"spacing": spacing, "gravity": [0, 0, 0], "viscosity": 0.004, "surface_tension": 0.3}
    return vf.Simulation(vf.load_scene(None, LOOK | {"liquid": balls, "fluid": fluid})).advance(
        0.055
    )


def camera(view: int) -> vf.Camera:
    turn, rise = 2 * math.pi * view / VIEWS + 0.2, (0.7, -0.2, 0.25, -0.6)[view % 4]
    way = math.cos(turn) * math.cos(rise), math.sin(rise), math.sin(turn) * math.cos(rise)
    return vf.Camera(way, (0, 0, 0), 20)


def overlap(ours: vf.Volume, truth: vf.Volume) -> float:
    """Return the intersection over the union, on the true volume's voxels and around them."""
    points = torch.cartesian_prod(*[torch.linspace(-HALF, HALF, 120)] * 3)

    def inside(volume: vf.Volume) -> Tensor:
        dense = volume.dense().detach()
        at = (points - volume.origin.float()) / volume.cell_size / (torch.tensor(dense.shape) - 1)
        where = (2 * at - 1).flip(1).view(1, 1, 1, -1, 3)
        return grid_sample(dense[None, None], where, align_corners=True) > volume.level

    a, b = inside(ours), inside(truth)
    return ((a & b).sum() / (a | b).sum()).item()


def main(path: Path, count: int = 48, steps: int = 250) -> dict[str, float]:
    truth, size, cell = (
        collision(0.8 * HALF / count * 1.5),
        (2 * count, 2 * count),
        2 * HALF / (count - 1),
    )
    targets = [vf.render(truth, "mesh-trace", size=size, camera=camera(n)) for n in range(VIEWS)]

    # A signed distance, as a ball plus a sum of grids from fine to coarse.
    points = torch.cartesian_prod(*[torch.linspace(-HALF, HALF, count)] * 3).view(*[count] * 3, 3)
    ball = (points - torch.tensor([0.06, 0.04, 0.0])).norm(dim=3) - 0.07
    grids = [torch.zeros(1, 1, *[count >> n] * 3, requires_grad=True) for n in range(4)]

    def distance() -> Tensor:
        finer = (interpolate(one, count, mode="trilinear", align_corners=True) for one in grids)
        return ball + torch.cat(list(finer)).sum((0, 1))

    def frame(own: Tensor) -> vf.Frame:
        volume = vf.Volume.from_dense(0.5 - own / (8 * cell), cell, [-HALF] * 3)
        return vf.Frame(volume, vf.load_scene(None, LOOK))

    def loss(step: int) -> Tensor:
        own = distance()
        slopes = torch.stack(torch.gradient(own, spacing=cell))
        bends = sum(own.diff(2, axis).square().mean() for axis in range(3)) / cell**2
        total, liquid = (
            0.02 * (slopes.square().sum(0) - 1).square().mean() + 0.1 * bends,
            frame(own),
        )
        for view in (3 * step % VIEWS, (3 * step + 2) % VIEWS):
            image, target = vf.render(liquid, size=size, camera=camera(view)), targets[view]
            total = total + blurred_loss(image.mask, target.mask, 1)
            total = total + blurred_loss(image.color, target.color, 3)
        return total

    first, rates = frame(distance()), [0.05 * cell * 1.5**n for n in range(4)]
    minimise(loss, [{"params": [g], "lr": lr} for g, lr in zip(grids, rates, strict=True)], steps)
    last, between = frame(distance()), vf.Camera((0.75, 0.35, 0.55), (0, 0, 0), 20)  # a ninth view
    save(path, *(vf.render(one, size=(240, 240), camera=between) for one in (first, last, truth)))
    return {
        "IoU at the start": overlap(first.volume, truth.volume),
        "IoU": overlap(last.volume, truth.volume),
    }


if __name__ == "__main__":
    print(main(Path("splash.png")))
