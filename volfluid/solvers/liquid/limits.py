"""Refuse, before its first step, a scene that could only hang or fail. Units are SI."""

import math

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.limits import MOST_SPEED, MOST_STEPS, MOST_STREAMLINES
from volfluid.scene.schema import Scene
from volfluid.scene.tables.physics import jet_speed, nozzle_area, nozzle_half
from volfluid.solids.shapes import geometry_of

_SINKS_FREELY = 3.0  # spacings of thickness
_SOON = 1.0, 5  # seconds and frames: a tank that overflows within either is a mistake


def _jet_key(scene: Scene, index: int) -> str:
    return f"emitter[{index}].{'speed' if scene.emitter[index].rate is None else 'rate'}"


def check_nozzles(scene: Scene, spacing: float) -> None:
    diagonal = math.dist(scene.tank.min, scene.tank.max) if scene.tank else math.inf
    for index, emitter in enumerate(scene.emitter):
        key = f"emitter[{index}].{'size' if emitter.size else 'radius'}"
        if (length := max(emitter.size or [emitter.radius])) > 2 * diagonal:
            raise InputError(
                f"{key} is {length:g} m, and the tank is only {diagonal:.3g} m across; lower it"
            )
        if (
            math.prod(max(half / spacing, 0.5) for half in nozzle_half(emitter))
            > MOST_STREAMLINES / math.pi
        ):
            raise InputError(
                f"{key} spans over {MOST_STREAMLINES:,} particles, which is the limit; lower it, "
                "or raise fluid.spacing"
            )


def check_sinkers(scene: Scene, spacing: float) -> None:
    """A solid that is small against the particles cannot part them, and rests on them."""
    for index, solid in enumerate(scene.solid):
        if (solid.density or 0.0) <= scene.fluid.density or not (scene.liquid or scene.emitter):
            continue
        width = geometry_of(solid).width
        text = f"solid[{index}] is {width:.3g} m thick, and at a spacing of {spacing:g} m"
        cure = f"set fluid.spacing to {width / _SINKS_FREELY:.2g} or less"
        if width < 0.999 * spacing:
            raise InputError(f"{text} it would lie on the particles; {cure}, or remove its density")
        if width < 0.95 * _SINKS_FREELY * spacing:
            log.warning(f"{text} it sinks too slowly; {cure}")


def check_speeds(scene: Scene, spacing: float, fall: float, start: float) -> None:
    """Take the height that liquid can `fall`, and the top speed at the `start`."""
    fluid = scene.fluid
    speeds = {
        "fluid.gravity": math.sqrt(2 * math.hypot(*fluid.gravity) * fall),
        "fluid.surface_tension": math.sqrt(fluid.surface_tension / fluid.density / spacing),
        "liquid.velocity": start,
    } | {_jet_key(scene, index): jet_speed(one) for index, one in enumerate(scene.emitter)}
    key = max(speeds, key=speeds.__getitem__)
    if not speeds[key] <= MOST_SPEED:
        raise InputError(
            f"{key} gives speeds of {speeds[key]:.3g} m/s, and the limit is {MOST_SPEED:,.0f}; "
            "lower it, or check its unit"
        )


def check_steps(steps: float, cause: str) -> None:
    if not steps <= MOST_STEPS:
        raise InputError(
            f"{cause} would need {steps:.3g} steps for one frame, and the limit is {MOST_STEPS:,}; "
            "raise time.fps or fluid.spacing"
        )


def check_filling(scene: Scene, liquid: float) -> None:
    """Refuse emitters that overfill the tank at once, and warn of later. It holds `liquid` m³."""
    if scene.tank is None or not scene.emitter or scene.drain:
        return
    room = float(np.prod(np.subtract(scene.tank.max, scene.tank.min)))
    times = scene.time.duration * np.geomspace(1e-12, 1, 2000)
    volumes = np.array([
        nozzle_area(one) * jet_speed(one)
        * np.clip(
            np.minimum(times, one.stop or math.inf)
            - np.maximum(times - (one.lifetime or math.inf), one.start), 0, None
        )
        for one in scene.emitter
    ])  # fmt: skip
    total = liquid + volumes.sum(0)
    if total.max() > room:
        at = int((total > room).argmax())
        text = (
            f"{_jet_key(scene, int(volumes[:, at].argmax()))} fills the tank after {times[at]:.2g} "
            "s; lower it, give the emitter a stop or a lifetime, or enlarge the tank"
        )
        if times[at] < max(_SOON[0], _SOON[1] / scene.time.fps) and total.max() > 1.5 * room:
            raise InputError(text)
        log.warning(text)
