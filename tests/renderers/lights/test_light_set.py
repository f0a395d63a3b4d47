"""Samples of the lights, against the sum over a sky's texels."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.renderers.lights.test_lamps import sky_with
from volfluid.core.runtime import Vec, Vectors, kernel, qd, vec
from volfluid.renderers.lights.light_set import LightSet, make_light_set, sample_light
from volfluid.renderers.lights.sample import LightSources
from volfluid.renderers.lights.sky import make_sky
from volfluid.resolving import resolve
from volfluid.scene.settings import SkyPicture, SunSettings

CPU = torch.device("cpu")


@kernel
def _irradiance(lights: LightSet, normal: Vec, out: Vectors) -> None:
    for i in range(out.shape[0]):
        total = vec(0.0)
        for index in range(lights.count):
            sample = sample_light(lights, index, vec(0.0), (i + 0.5) / out.shape[0], 0.5)
            total += sample.radiance * qd.max(sample.direction.dot(normal), 0.0) / sample.pdf
        out[i] = total


@pytest.mark.kernels
@pytest.mark.parametrize("sunshine", [0.0, 2.0])
@pytest.mark.parametrize("has_lamps", [False, True])
def test_samples_add_up_to_the_irradiance(sunshine, has_lamps):
    discs = [([1, 2, 0], 0.05, 3.0), ([-1, 0.5, 1], 0.2, 2.0)] if has_lamps else []
    texels, directions, areas = sky_with(128, *discs, ambient=0)
    environment = replace(
        resolve(vf.load_scene("dam_break")).environment,
        sky="gradient",
        picture=SkyPicture(texels),
        sun=SunSettings((0, 3, 4), sunshine),
    )
    sky = make_sky(environment, CPU)
    lights = make_light_set(LightSources(environment, sky.lamps, 1.0, np.zeros(3)), CPU)
    assert lights.count == has_lamps + (sunshine > 0)

    samples = torch.empty((4096, 3))
    _irradiance(lights, (0.0, 1.0, 0.0), samples)
    from_sky = (texels[..., 0] * directions[..., 1].clip(0) * areas).sum()
    # What lies below the lamps' ceiling is ambient. The tolerance is for the texels' quadrature.
    found = samples.mean(0).numpy() + sky.irradiance
    assert found == pytest.approx([from_sky + 0.6 * sunshine] * 3, rel=2e-3)
