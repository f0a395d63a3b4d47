"""Hold a gradient to central differences."""

import torch


def assert_matches_differences(
    loss, value, step, directions=None, oracle=None, bounds=(0.99, 0.05)
):
    """Compare the slopes of `loss` along some `directions`, by default along each element.

    The `bounds` are on their cosine, and on how far their norms differ. The differences are those
    of the `oracle`, if there is one.
    """
    (gradient,) = torch.autograd.grad(loss(leaf := value.clone().requires_grad_()), leaf)
    if directions is None:
        directions = torch.eye(value.numel(), dtype=value.dtype).view(-1, *value.shape)
    oracle = oracle or loss
    with torch.no_grad():
        rises = [oracle(value + step * way) - oracle(value - step * way) for way in directions]
    expected = torch.stack(rises).double() / (2 * step)
    found = torch.stack([(gradient * way).sum() for way in directions]).double()
    cosine, ratio = (
        float(torch.cosine_similarity(found, expected, 0, 0)),
        float(found.norm() / expected.norm()),
    )
    print(f"cosine {cosine:.4f}, norm {ratio:.3f}")  # which `pytest -s` shows
    assert cosine >= bounds[0], (found, expected)
    assert abs(ratio - 1) <= bounds[1], (found, expected)


def waves(points, count, wavelength, components=3):
    """Return `count` smooth random fields at (..., 3) points, each of (..., components)."""
    random = torch.Generator().manual_seed(0)
    turns = torch.randn((count, 3, components), generator=random).to(points) * (3.6 / wavelength)
    phases = 7 * torch.rand((count, components), generator=random).to(points)
    return [(points @ turn + phase).sin() for turn, phase in zip(turns, phases, strict=True)]
