"""The settings of a scene's sources of liquid, and the particle spacing that suits them."""

import math

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.resolving.boundaries import script_of, shape_of, tank_settings
from volfluid.scene.layers import layer_of
from volfluid.scene.mixing import source_shares
from volfluid.scene.schema import Scene
from volfluid.scene.settings import EmitterSettings, LiquidSettings
from volfluid.scene.tables.physics import EmitterTable
from volfluid.solids.shapes import geometry_of
from volfluid.solvers.extent import source_bounds

_JET_SPEED = 1.0  # m/s, of an emitter that gives neither a speed nor a rate
_PARTICLES = 20_000  # of a scene that gives no spacing
_DRAINED = 0.3  # a guess at the share of a tank with a drain that is full
_ACROSS_NOZZLE = 3  # spacings, at least
_ACROSS_CUBES = 40  # spacings across a shape that crumbles


def liquid_settings(scene: Scene) -> tuple[LiquidSettings, ...]:
    shares = source_shares(scene)
    return tuple(
        LiquidSettings(shape_of(liquid), liquid.velocity, share)
        for liquid, share in zip(scene.liquid, shares, strict=False)
    )


def _nozzle_settings(emitter: EmitterTable, share: str | None) -> EmitterSettings:
    """Return an emitter. `share` is the particle attribute of its own material."""
    if emitter.size is None:
        half_size = emitter.radius, emitter.radius
        area = emitter.radius * emitter.radius * math.pi
    else:
        width, height = emitter.size
        half_size = width / 2, height / 2
        area = width * height

    speed = emitter.speed or _JET_SPEED
    if emitter.rate is not None:
        speed = emitter.rate / area
    return EmitterSettings(
        position=emitter.position,
        direction=emitter.direction,
        half_size=half_size,
        is_round=emitter.size is None,
        area=area,
        speed=speed,
        rate=emitter.rate,
        start=emitter.start,
        stop=emitter.stop or math.inf,
        lifetime=emitter.lifetime or math.inf,
        script=script_of(emitter),
        share=share,
    )


def emitter_settings(scene: Scene) -> tuple[EmitterSettings, ...]:
    shares = source_shares(scene)[len(scene.liquid) :]
    return tuple(map(_nozzle_settings, scene.emitter, shares))


def _liquid_volume(scene: Scene) -> float:
    """Estimate the most liquid that a simulation will hold at one time, in m³."""
    tank = tank_settings(scene.tank) if scene.tank else None
    volume = geometry_of(shape_of(scene.dissolve)).volume if scene.dissolve else 0.0

    liquids = liquid_settings(scene)
    for liquid, (low, high) in zip(liquids, source_bounds(liquids, tank), strict=True):
        whole = geometry_of(liquid.shape).volume or math.inf
        volume += min(whole, float(np.prod(high - low)))

    for emitter in emitter_settings(scene):
        running = max(min(emitter.stop, scene.time.duration) - emitter.start, 0.0)
        volume += emitter.area * emitter.speed * min(running, emitter.lifetime)

    if scene.drain and tank:
        capacity = float(np.prod(np.subtract(tank.max, tank.min)))
        return min(volume, _DRAINED * capacity)
    return volume


def scene_spacing(scene: Scene) -> float:
    """Return `fluid.spacing`, or else one that gives about 20,000 particles."""
    of_layer = layer_of(scene).spacing
    if not (scene.liquid or scene.emitter or scene.dissolve or of_layer):
        raise InputError(
            "the scene has no liquid; add a [[liquid]] or an [[emitter]], or name particle files "
            "as the source and this file with " + option("scene")
        )
    given = scene.fluid.spacing or of_layer
    if given:
        return given

    if scene.dissolve and scene.dissolve.into == "cubes":
        # The spacing then only sets the detail of shadows and of mesh solids.
        size = 2 * geometry_of(shape_of(scene.dissolve)).half.max()
        return float(f"{size / _ACROSS_CUBES:.2g}")

    volume = _liquid_volume(scene)
    if not volume > 0:
        raise InputError("the scene has no liquid in its tank; add a [[liquid]] or an [[emitter]]")
    for_nozzles = [2 * min(one.half_size) / _ACROSS_NOZZLE for one in emitter_settings(scene)]
    spacing = min([np.cbrt(volume / _PARTICLES), *for_nozzles])
    return float(f"{spacing:.2g}")
