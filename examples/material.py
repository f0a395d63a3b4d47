"""Find a liquid's index of refraction and its absorption from one path-traced picture."""

from pathlib import Path

import torch

import volfluid as vf
from examples.fitting import blurred_loss, minimise, save

TRUTH = {"material.ior": torch.tensor(1.41), "material.absorption": torch.tensor([5.0, 9.0, 15.0])}


def main(path: Path, width: int = 400, steps: int = 40) -> dict[str, float]:
    scene = vf.load_scene(
        None,
        {
            "camera": {"position": [0.25, 0.5, 0.55], "look_at": [0, 0.02, 0], "fov": 30},
            "environment": {
                "sky": [1, 1, 1],
                "floor": {"height": 0, "tile": 0.06, "center": [0] * 3},
            },
            "render": {"samples": 128, "noise": 0},
        },
    )
    # A puddle that is heaped up in two places, 6 and 12 cm high.
    x, y, z = torch.meshgrid(*[torch.arange(-0.24, 0.24, 0.005)] * 3, indexing="ij")
    heaps = 0.14 * (-((x + 0.06) ** 2 + z**2) / 0.1**2).exp()
    heaps += 0.08 * (-((x - 0.1) ** 2 + (z - 0.03) ** 2) / 0.07**2).exp()
    fill = (0.5 + torch.minimum(heaps - 0.02 - y, y + 0.02) / 0.04).clamp(0, 1)
    frame = vf.Frame(vf.Volume.from_dense(fill, 0.005, [-0.24] * 3), scene)
    size = width, width * 3 // 4
    target = vf.render(frame, "pathtrace", size=size, parameters=TRUTH)

    ior, exponents = torch.tensor(1.25, requires_grad=True), torch.ones(3, requires_grad=True)

    def picture() -> vf.Image:
        parameters = {"material.ior": ior, "material.absorption": exponents.exp()}
        return vf.render(frame, size=size, parameters=parameters)

    def loss(_: int) -> torch.Tensor:
        return blurred_loss(picture().color.log(), target.color.log(), 1)

    start = picture()
    for rate in (0.2, 0.05):  # Adam starts again, and forgets the first steps' large gradients
        groups = {"params": [ior], "lr": rate / 10}, {"params": [exponents], "lr": rate}
        minimise(loss, groups, steps)
    save(path, start, picture(), target)
    print(f"index {ior.item():.4f}, absorption {exponents.exp().tolist()}")
    return {
        "index": abs(ior - TRUTH["material.ior"]).item(),
        "absorption": (exponents.exp() / TRUTH["material.absorption"] - 1).abs().max().item(),
    }


if __name__ == "__main__":
    print("errors:", main(Path("material.png")))
