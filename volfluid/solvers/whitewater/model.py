"""Spray, foam and bubbles (Ihmsen and others, 2012), carried from one frame to the next.

Lengths are in particle spacings, and time is in √(spacing / g), in which gravity is 1. So the
thresholds follow the scene's scale. Whitewater never acts back on the liquid.
"""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.errors import InputError
from volfluid.core.maths.affine import affine
from volfluid.core.maths.tensors import dot, fixed_sum, length, top_speed, uniform, unit
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.particles import Particles, local_origin
from volfluid.core.runtime import floats
from volfluid.core.transfer import constant
from volfluid.scene.movement import is_scripted
from volfluid.scene.physics import gravity_scale
from volfluid.scene.schema import Scene
from volfluid.solids.motion import tank_displacement
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Array, inverse
from volfluid.solvers.sph.operators.wall_kernels import CompiledWalls
from volfluid.solvers.sph.operators.walls import wall_profile
from volfluid.solvers.whitewater.kernels import LiquidField

SPRAY, FOAM, BUBBLE = range(3)
# Of a full neighbourhood of liquid: fewer neighbours make spray, and more make a bubble.
_FEW, _MANY = 0.15, 0.8
# The ranges over which trapped air, a crest's curvature and the squared speed rise from 0 to 1.
_AIR, _CREST, _ENERGY = (2.0, 9.0), (0.6, 2.5), (2.0, 16.0)
_RATE = 3.0  # particles from one of liquid in a unit of time, at most
_LIFE = 6.0, 22.0  # of foam on its own; in a dense patch it lasts up to three times as long
_PATCH = 20.0  # foam particles in a cell that halve its decay
_RISE, _BUBBLE_DRAG, _AIR_DRAG = 0.9, 1.5, 0.02
_RADIUS = (0.06, 0.17, 0.08)  # of each kind, on average
_MOST_SUBSTEPS, _MOST_STRIDES = 8, 64


@dataclass
class _White:
    """Whitewater particles, a row for each. Lengths are in particle spacings."""

    x: Tensor
    v: Tensor
    life: Tensor  # the share of it that is left
    ids: Tensor
    kind: Tensor

    def take(self, chosen: Tensor) -> "_White":
        rows = chosen.nonzero()[:, 0]
        return _White(*(column.index_select(0, rows) for column in vars(self).values()))


def _rising(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def _crowding(x: Tensor, is_foam: Tensor) -> Tensor:
    primes = constant((73856093, 19349663, 83492791), x.device, torch.int64)
    cells = (x / 1.5).floor().long() * primes
    slot = (cells[:, 0] ^ cells[:, 1] ^ cells[:, 2]) & ((1 << 20) - 1)
    return x.new_zeros(1 << 20, dtype=torch.int32).index_add_(0, slot, is_foam.int())[slot]


def _swept(
    walls: CompiledWalls, obstacles: Obstacles, x: Tensor, v: Tensor, dt: float
) -> tuple[Tensor, Tensor]:
    """As `walls.move`, in strides of a spacing at most, which cannot pass a thin solid."""
    strides = math.ceil(float(top_speed(v)) * dt) if obstacles.solids else 1
    for _ in range(strides := min(max(strides, 1), _MOST_STRIDES)):
        x, v = walls.move(obstacles, obstacles, x, v, dt / strides, 0.0)
    return x, v


def _carried(
    white: _White, liquid: LiquidField, obstacles: Obstacles, down: Tensor, dt: float
) -> _White:
    """Move on by `dt`, to the instant of `liquid`, and drop those that are spent."""
    walls, is_spray = CompiledWalls(obstacles, white.x.device), (white.kind == SPRAY)[:, None]
    falling = (white.v + dt * down) / (1 + _AIR_DRAG * dt * length(white.v))[:, None]
    own = torch.where(is_spray, falling, white.v)
    x, struck = _swept(walls, obstacles, white.x, (white.v + own) / 2, dt)
    own = own + struck - (white.v + own) / 2
    fill, slope, flow = liquid.around(x)
    contact = walls.contact(obstacles, x, wall_profile(Smoothing.CUBIC))
    open_share = (1 - contact.share).clamp_min(0.2)
    fill = fill / open_share
    slope = (slope + fill[:, None] * contact.gradient) / open_share[:, None]
    kind = (fill > _FEW).int() + (fill > _MANY).int()

    rise = flow - _RISE * (0.5 + uniform(white.ids, 0))[:, None] * down
    v = torch.where((kind == BUBBLE)[:, None], rise.lerp(own, math.exp(-_BUBBLE_DRAG * dt)), flow)
    v = torch.where((kind == SPRAY)[:, None], own, v)
    to_surface = ((0.5 - fill) / length(slope).clamp_min(0.2)).clamp(-0.7, 0.7) * (kind == FOAM)
    shift = (v - own) * (dt / 2) + to_surface[:, None] * unit(slope)
    x, _ = _swept(walls, obstacles, x, shift, 1.0)

    span = _LIFE[0] + (_LIFE[1] - _LIFE[0]) * uniform(white.ids, 1)
    slowing = (1 + _crowding(x, kind == FOAM) / _PATCH).clamp_max(3)
    stranded = (kind == SPRAY) & (contact.share > 0.1)  # it bursts on a dry wall
    decay = torch.where(kind == FOAM, 1 / slowing, 0.25) + 8.0 * stranded
    life = white.life - dt * decay / span
    return _White(x, v, life, white.ids, kind).take(life > 0)


def _spawned(
    liquid: LiquidField, obstacles: Obstacles, amount: float, room: int, number: int
) -> _White:
    air, crest = liquid.potentials()
    rate = _rising(dot(liquid.v, liquid.v), _ENERGY) * (_rising(air, _AIR) + _rising(crest, _CREST))
    index = torch.arange(len(rate), device=rate.device)
    expected = rate.double() * (amount * _RATE)
    expected *= (room / fixed_sum(expected).clamp_min(1e-9)).clamp_max(1)
    counts = (expected + uniform(index + (number << 32), 2)).long()
    parent = torch.repeat_interleave(counts)[:room]
    ids = torch.arange(len(parent), device=rate.device) + (number << 32)
    offset = torch.stack([uniform(ids, 3 + k) + uniform(ids, 6 + k) - 1 for k in range(3)], 1)
    v = liquid.v[parent]
    kind = torch.full_like(ids, FOAM, dtype=torch.int32)
    scattered = v + 0.12 * length(v)[:, None] * offset
    x, _ = _swept(CompiledWalls(obstacles, v.device), obstacles, liquid.x[parent], offset, 1.1)
    return _White(x, scattered, torch.ones_like(v[:, 0]), ids, kind)


def require_velocities(liquid: Particles, name: str) -> None:
    if liquid.velocities is None and len(liquid):
        raise InputError(
            f"{name} has no velocities, which whitewater needs; export them with the particles, "
            "or set whitewater.enabled = false"
        )


def _placed(particles: Particles, matrix: Array) -> Particles:
    other, v = copy.copy(particles), particles.velocities
    other.positions = affine(matrix, particles.positions)
    other.velocities = None if v is None else affine(matrix[:3, :3], v)
    return other


def next_whitewater(
    earlier: Particles | None,
    liquid: Particles,
    scene: Scene,
    poses: Array,
    time: float,
    elapsed: float,
    number: int,
) -> Particles:
    """Return the whitewater of frame `number` at a `time`, `elapsed` seconds after `earlier`."""
    spacing, device = scene.fluid.spacing, liquid.positions.device
    assert spacing is not None
    require_velocities(liquid, f"frame {number}")
    require_uncrowded(liquid.positions, spacing)
    g = gravity_scale(scene.fluid)
    speed = math.sqrt(g * spacing)
    dt = elapsed * speed / spacing

    # It is worked out in the frame that the tank has at this time.
    placed = tank_displacement(scene.tank, time)
    back, is_moved = inverse(placed), is_scripted(scene.tank)
    if is_moved:
        liquid, earlier = _placed(liquid, back), None if earlier is None else _placed(earlier, back)
    origin = local_origin(liquid.positions, spacing)

    def local(particles: Particles) -> tuple[Tensor, Tensor]:
        v = particles.positions * 0 if particles.velocities is None else particles.velocities
        return floats((particles.positions - origin) / spacing), floats(v / speed)

    x, v = local(liquid)
    white = _White(x[:0], v[:0], x[:0, 0], liquid.ids[:0], liquid.ids[:0].int())
    if earlier is not None and len(x):
        white = _White(
            *local(earlier), earlier.attributes["life"], earlier.ids, earlier.attributes["kind"]
        )
        obstacles = Obstacles.of(scene, spacing, origin.cpu().numpy()).posed(back @ poses)
        down = constant(tuple(back[:3, :3] @ scene.fluid.gravity / g), device)
        steps = min(max(math.ceil(dt), 1), _MOST_SUBSTEPS)
        for left in reversed(range(steps)):  # between frames the liquid is taken to fly straight
            field = LiquidField(x - v * (dt * left / steps), v)
            white = _carried(white, field, obstacles, down, dt / steps)
        room = max(scene.whitewater.limit - len(white.x), 0)
        born = _spawned(field, obstacles, scene.whitewater.amount * dt, room, number)
        born = _carried(born, field, obstacles, down, 1e-3)  # which sorts them into kinds
        white = _White(*map(torch.cat, zip(vars(white).values(), vars(born).values(), strict=True)))
    size = constant(_RADIUS, device)[white.kind.long()] * (0.6 + 0.8 * uniform(white.ids, 9))
    found = Particles(
        white.x.double() * spacing + origin,
        white.v * speed,
        spacing=spacing,
        ids=white.ids,
        attributes={
            "kind": white.kind,
            "radius": spacing * size * white.life.sqrt(),
            "life": white.life,
        },
    )
    return _placed(found, placed) if is_moved else found
