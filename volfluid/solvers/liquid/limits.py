"""Refuse, before its first step, a scene that could only hang or fail. Units are SI."""

import math
from collections.abc import Iterator

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.limits import MOST_SPEED, MOST_STEPS, MOST_STREAMLINES
from volfluid.scene.settings import EmitterSettings, SimulationSettings
from volfluid.solids.shapes import geometry_of
from volfluid.solids.transforms import Array

_SINKS_FREELY = 3.0  # the thickness, in spacings, from which on a solid parts the particles
# Emitters are taken for a mistake if they fill the tank within so many seconds or frames, and go
# on to put so many times its volume into it.
_TOO_SOON_SECONDS = 1.0
_TOO_SOON_FRAMES = 5
_TOO_FULL = 1.5


def _speed_key(settings: SimulationSettings, index: int) -> str:
    return f"emitter[{index}].{settings.emitters[index].speed_key}"


def check_count(count: int, most_particles: int) -> None:
    """Refuse more first particles than the solver takes."""
    if count > most_particles:
        raise InputError(
            f"the liquid takes {count:,} particles, and the limit is {most_particles:,}; "
            "raise fluid.spacing"
        )


def check_nozzles(settings: SimulationSettings) -> None:
    """Refuse a nozzle that is far larger than the tank, or has too many streamlines."""
    tank = settings.boundaries.tank
    diagonal = math.dist(tank.min, tank.max) if tank else math.inf
    for index, emitter in enumerate(settings.emitters):
        if emitter.is_round:
            key = f"emitter[{index}].radius"
            length = emitter.half_size[0]
        else:
            key = f"emitter[{index}].size"
            length = 2 * max(emitter.half_size)
        if length > 2 * diagonal:
            raise InputError(
                f"{key} is {length:g} m, and the tank is only {diagonal:.3g} m across; lower it"
            )

        half_axes = [max(half / settings.fluid.spacing, 0.5) for half in emitter.half_size]
        if math.prod(half_axes) > MOST_STREAMLINES / math.pi:
            raise InputError(
                f"{key} spans over {MOST_STREAMLINES:,} particles, which is the limit; lower it, "
                "or raise fluid.spacing"
            )


def _thin_sinkers(settings: SimulationSettings, spacings: float) -> Iterator[tuple[str, str]]:
    """Yield a description and a cure for each heavy free solid thinner than so many `spacings`."""
    if not settings.sources:
        return
    spacing = settings.fluid.spacing
    for index, solid in enumerate(settings.boundaries.solids):
        if solid.density is None or solid.density <= settings.fluid.density:
            continue
        width = geometry_of(solid).width
        if width < spacings * spacing:
            fact = f"solid[{index}] is {width:.3g} m thick, and at a spacing of {spacing:g} m"
            yield fact, f"set fluid.spacing to {width / _SINKS_FREELY:.2g} or less"


def check_sinkers(settings: SimulationSettings) -> None:
    """Refuse a heavy free solid that is too thin to part the particles, and would lie on them."""
    for fact, cure in _thin_sinkers(settings, 0.999):
        raise InputError(f"{fact} it would lie on the particles; {cure}, or remove its density")


def warn_of_slow_sinkers(settings: SimulationSettings) -> None:
    """Warn of a heavy free solid that is so thin that the particles hold it up."""
    # The cure is rounded, and must end the warning.
    for fact, cure in _thin_sinkers(settings, 0.95 * _SINKS_FREELY):
        log.warning(f"{fact} it sinks too slowly; {cure}")


def check_speeds(settings: SimulationSettings, fall_height: float, start_speed: float) -> None:
    """Refuse a setting that gives absurd speeds, as a wrong unit does."""
    fluid = settings.fluid
    speeds = {
        "fluid.gravity": math.sqrt(2 * math.hypot(*fluid.gravity) * fall_height),
        "fluid.surface_tension": math.sqrt(fluid.surface_tension / fluid.density / fluid.spacing),
        "liquid.velocity": start_speed,
    }
    for index, emitter in enumerate(settings.emitters):
        speeds[_speed_key(settings, index)] = emitter.speed
    for index, solid in enumerate(settings.boundaries.solids):
        if solid.velocity:
            speeds[f"solid[{index}].velocity"] = math.hypot(*solid.velocity)
        if solid.spin:
            speeds[f"solid[{index}].spin"] = math.hypot(*solid.spin) * geometry_of(solid).reach

    key = max(speeds, key=speeds.__getitem__)
    if not speeds[key] <= MOST_SPEED:
        raise InputError(
            f"{key} gives speeds of {speeds[key]:.3g} m/s, and the limit is {MOST_SPEED:,.0f}; "
            "lower it, or check its unit"
        )


def check_steps(steps_per_frame: float, cause: str) -> None:
    """Refuse a frame that would take endless steps, and name their `cause`."""
    if not steps_per_frame <= MOST_STEPS:
        raise InputError(
            f"{cause} would need {steps_per_frame:.3g} steps for one frame, and the limit is "
            f"{MOST_STEPS:,}; raise time.fps or fluid.spacing"
        )


def _emitted_volume(emitter: EmitterSettings, times: Array) -> Array:
    """Return the volume of an emitter's liquid that exists at each of the `times`."""
    newest = np.minimum(times, emitter.stop)
    oldest = np.maximum(times - emitter.lifetime, emitter.start)
    return np.asarray(emitter.area * emitter.speed * np.clip(newest - oldest, 0, None))


def _times_of_run(settings: SimulationSettings) -> Array:
    return settings.time.duration * np.geomspace(1e-12, 1, 2000)


def greatest_volume(settings: SimulationSettings, start_volume: float) -> float:
    """Return the most liquid that a run is sure to hold. Emitters count unless it can run off."""
    if settings.drains or settings.boundaries.tank is None:
        return start_volume
    times = _times_of_run(settings)
    emitted = sum(_emitted_volume(emitter, times) for emitter in settings.emitters)
    return start_volume + float(np.max(emitted))


def check_filling(settings: SimulationSettings, start_volume: float) -> None:
    """Refuse emitters that overfill the tank at once, and warn of those that do so later."""
    tank = settings.boundaries.tank
    if tank is None or not settings.emitters or settings.drains:
        return
    capacity = float(np.prod(np.subtract(tank.max, tank.min)))
    times = _times_of_run(settings)
    emitted = np.array([_emitted_volume(emitter, times) for emitter in settings.emitters])
    volumes = start_volume + emitted.sum(0)
    if not volumes.max() > capacity:
        return

    first_full = int((volumes > capacity).argmax())
    key = _speed_key(settings, int(emitted[:, first_full].argmax()))
    text = (
        f"{key} fills the tank after {times[first_full]:.2g} s; lower it, give the emitter a stop "
        "or a lifetime, or enlarge the tank"
    )
    too_soon = max(_TOO_SOON_SECONDS, _TOO_SOON_FRAMES / settings.time.fps)
    if times[first_full] < too_soon and volumes.max() > _TOO_FULL * capacity:
        raise InputError(text)
    log.warning(text)
