"""All lights of a scene in one table, from which a path tracer samples them without knowing a kind.

The ambient part of the sky is not among them. It is so even that rays find it by sampling a BSDF,
and read it by `sky_radiance` when they escape.
"""

from dataclasses import dataclass
from importlib import import_module

import numpy as np
import torch

from volfluid.core.maths.inline import FAR
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Floats, Vec, func, qd, vec
from volfluid.renderers.lights.sample import LightKind, LightSample, LightSources

_MODULES = ("sun", "lamps")  # of this folder. Each defines a `KIND`
_KINDS: list[LightKind] = [import_module(f"{__package__}.{name}").KIND for name in _MODULES]
_SAMPLERS = tuple(kind.sample for kind in _KINDS)
_HEADER = 2  # floats for each light: the index of its kind, and where its parameters start


@dataclass
class LightSet:
    """The lights that shine, as kernels read them."""

    table: Floats  # each light's header, and then each light's parameters
    count: int


def make_light_set(sources: LightSources, device: torch.device) -> LightSet:
    """Upload the lights of every kind."""
    lights = [
        (index, parameters)
        for index, kind in enumerate(_KINDS)
        for parameters in kind.parameters(sources)
    ]

    headers = []
    first = _HEADER * len(lights)
    for kind_index, parameters in lights:
        headers += [kind_index, first]
        first += len(parameters)

    padding = [0.0]  # a kernel cannot take an empty tensor
    table = np.concatenate([headers, *(parameters for _, parameters in lights), padding])
    return LightSet(upload(table, device), len(lights))


@func
def sample_light(lights: LightSet, index: int, point: Vec, u: float, v: float) -> LightSample:
    """Sample the light that arrives at a `point` from one of the `lights`, by uniform u and v."""
    own_kind = int(lights.table[_HEADER * index])
    first = int(lights.table[_HEADER * index + 1])

    sample = LightSample(vec(0.0, 1.0, 0.0), FAR, vec(0.0), 1.0, 0.0)
    for kind in qd.static(range(len(_SAMPLERS))):
        if kind == own_kind:
            sampler = qd.static(_SAMPLERS[kind])
            sample = sampler(lights.table, first, point, u, v)
    return sample
