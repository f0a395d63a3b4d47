"""Find how a blob was thrown, and how thick it is, from a video of its landing."""

from pathlib import Path

import torch
from torch import Tensor

import volfluid as vf
from examples.fitting import blurred_loss, minimise, save

VELOCITY, VISCOSITY = torch.tensor([0.9, -0.4, 0.25]), torch.tensor(0.008)
SCENE = {
    "tank": {"min": [-0.4, 0, -0.4], "max": [0.6, 0.5, 0.4], "slip": False},
    "camera": {"position": [0.1, 0.3, 0.9], "look_at": [0.08, 0.04, 0.02], "fov": 24},
    "material.absorption": [3, 9, 30],
    "environment.sky": [1, 1, 1],
    "time": {"duration": 0.2, "fps": 25},
}


def main(path: Path, spacing: float = 0.012, width: int = 160, steps: int = 60) -> dict[str, float]:
    points = torch.cartesian_prod(*[torch.arange(-0.066, 0.07, spacing)] * 3)
    blob = points[points.norm(dim=1) < 0.06] + torch.tensor([-0.05, 0.13, 0])
    scene, size = vf.load_scene(None, SCENE), (width, width * 5 // 8)

    def video(velocity: Tensor, viscosity: Tensor, method: str = "raymarch") -> list[vf.Image]:
        thrown = vf.Particles(blob, velocity.expand_as(blob), spacing=spacing)
        _, *frames = vf.simulate(scene, thrown, parameters={"fluid.viscosity": viscosity})
        return [vf.render(frame, method, size=size) for frame in frames]

    targets = video(VELOCITY, VISCOSITY, "mesh-trace")
    velocity = torch.tensor([0.5, 0.0, 0.0], requires_grad=True)
    exponent = torch.tensor(0.0025).log().requires_grad_()

    def loss(_: int) -> Tensor:
        pairs = zip(video(velocity, exponent.exp()), targets, strict=True)
        return torch.stack([blurred_loss(ours.mask, theirs.mask) for ours, theirs in pairs]).sum()

    start = video(velocity, exponent.exp())[-1]
    minimise(loss, [{"params": [velocity], "lr": 0.05}, {"params": [exponent], "lr": 0.12}], steps)
    save(path, start, video(velocity, exponent.exp())[-1], targets[-1])
    print(f"velocity {velocity.tolist()}, viscosity {exponent.exp().item():.5f}")
    return {
        "velocity": ((velocity - VELOCITY).norm() / VELOCITY.norm()).item(),
        "viscosity": abs(exponent.exp() / VISCOSITY - 1).item(),
    }


if __name__ == "__main__":
    print("errors:", main(Path("throw.png")))
