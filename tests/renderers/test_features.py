"""A scene is compiled with the flags of what it has, and no others."""

import pytest
import torch

import volfluid as vf
from tests.shapes import block, studio
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.renderer import Renderer

POINTS = block(3, 3, 3, spacing=0.02)


def ball(**keys):
    return {"solid": [{"sphere": {"center": [0.3, 0, 0], "radius": 0.1}, **keys}]}


def features_of(frame):
    prepared = Renderer().context(frame, (8, 8)).prepared
    return prepared.with_liquid(Features.MARCHED).features & ~Features.MARCHED


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, Features.NONE),
        (ball(roughness=0.5), Features.NONE),
        (ball(material="holdout"), Features.NONE),
        (ball(material="glass"), Features.GLASS),
        (ball(material="plastic"), Features.COAT),
        (ball(material="metal", roughness=0.5), Features.METAL | Features.ROUGHNESS),
        ({"material__scattering": [5, 5, 5]}, Features.SCATTERING),
    ],
)
def test_each_material_sets_its_own_flag(keys, expected):
    frame = vf.Frame(vf.Particles(POINTS, spacing=0.02), studio([0, 0, 1], **keys))
    assert features_of(frame) == expected


def test_a_dye_is_a_mixture_that_does_not_scatter():
    dye = [{"keep": {"phase": 0}, "material": {"absorption": [0, 30, 30]}}]
    dyed = vf.Particles(POINTS, spacing=0.02, attributes={"share_0": torch.ones(len(POINTS))})
    assert features_of(vf.Frame(dyed, studio([0, 0, 1], input__phase=dye))) == Features.MIXTURE


@pytest.mark.parametrize("mask", [~Features.NONE, Features.SOLIDS, Features.SURFACE])
def test_the_cuda_check_sees_each_flag_on_and_off(mask):
    listed = combinations_to_check(mask)
    assert len(listed) <= 3
    for flag in mask:
        assert {flag in variant for variant in listed} == {False, True}
    assert all(variant in mask and variant.surface != Features.SURFACE for variant in listed)
