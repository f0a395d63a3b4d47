"""The particles of one instant."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from volfluid.core.errors import InputError, suggest
from volfluid.core.host import wants_gradient
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.spacing import estimate_spacing

Values: TypeAlias = Tensor | ArrayLike
RELATIVE_SIZE = "relative_size"


def as_tensor(values: Values) -> Tensor:
    """Return a tensor as it is, and anything else as a tensor with a copy of its values."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected an array of numbers, got one of {array.dtype}")
    wide = array.dtype.kind == "u" and array.dtype.itemsize > 1  # torch barely supports these
    return torch.from_numpy(array.astype(np.int64 if wide else array.dtype.newbyteorder("="), "C"))


def is_number(value: object) -> bool:
    """Tell whether an argument is one number, of Python, NumPy or torch."""
    if isinstance(value, Tensor | np.ndarray):
        return math.prod(value.shape) == 1
    return isinstance(value, Real)


def plain_number(name: str, number: float | Tensor) -> float:
    """Return an argument that has no gradient as a float, and refuse one that asks for one."""
    if wants_gradient(number):
        raise InputError(f"{name}: has no gradient; detach it")
    return float(number)


def _vectors(name: str, values: Values) -> Tensor:
    tensor = as_tensor(values)
    if tensor.numel() == 0:
        tensor = tensor.reshape(0, 3)
    if tensor.ndim != 2 or tensor.shape[1] != 3:
        raise InputError(f"{name} must have the shape (N, 3), got {tuple(tensor.shape)}")
    if tensor.dtype not in (torch.float32, torch.float64):
        tensor = tensor.to(torch.float64)
    if not bool(tensor.isfinite().all()):
        bad = (~tensor.isfinite()).any(1).nonzero().flatten()
        raise InputError(
            f"{name} of {len(bad)} of {len(tensor)} particles are not finite, first at index "
            f"{int(bad[0])}: {tensor[bad[0]].tolist()}; remove those particles, or check "
            "whether the simulation blew up"
        )
    return tensor


class Particles:
    """Liquid particles, from arrays or tensors. Tensors keep their device and gradients.

    Attributes:
        positions: (N, 3) float32 or float64, metres.
        velocities: (N, 3) in m/s, or None where unknown.
        ids: (N,) int64; 0 to N - 1 where none are given.
        attributes: further values by name, each with N rows. "relative_size" gives each particle a
            size of its own, in spacings.
    """

    def __init__(
        self,
        positions: Values,
        velocities: Values | None = None,
        *,
        spacing: float | None = None,
        ids: Values | None = None,
        attributes: Mapping[str, Values] | None = None,
    ) -> None:
        self.positions = _vectors("positions", positions)
        self.velocities = None
        if velocities is not None:
            self.velocities = self._rows("velocities", _vectors("velocities", velocities))
        ids = torch.arange(len(self), device=self.positions.device) if ids is None else ids
        self.ids = self._rows("ids", ids).long()
        if not isinstance(attributes, Mapping | None):
            raise InputError('attributes must be a dict by name, as in {"pressure": values}')
        self.attributes = {key: self._rows(key, rows) for key, rows in (attributes or {}).items()}
        if (sizes := sizes_of(self)) is not None and not (
            sizes.ndim == 1 and bool((sizes.isfinite() & (sizes >= 0)).all())
        ):
            raise InputError(f"{RELATIVE_SIZE} must be one number of 0 or more for each particle")
        if spacing is not None and not (is_number(spacing) and 0 < spacing < math.inf):
            raise InputError(f"spacing must be one length above 0, got {spacing!r}")
        self._spacing = None if spacing is None else plain_number("spacing", spacing)

    def _rows(self, name: str, values: Values) -> Tensor:
        tensor = as_tensor(values)
        if tensor.ndim == 0 or len(tensor) != len(self):
            raise InputError(
                f"{name} must have a row for each of {len(self)} particles, "
                f"got the shape {tuple(tensor.shape)}"
            )
        return tensor.to(self.positions.device)

    @property
    def spacing(self) -> float | None:
        """The cube root of the volume per particle: as given, else estimated, else None."""
        if self._spacing is None:
            self._spacing = estimate_spacing(self.positions, sizes_of(self))
        return self._spacing

    def to(self, device: str | torch.device) -> "Particles":
        """Return these particles on `device`."""
        return mapped(self, lambda rows: rows.to(device))

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"Particles({len(self)}, spacing={self._spacing}, device={self.positions.device})"


def require_particles(name: str, value: object) -> None:
    """Refuse an argument that is not `Particles`."""
    if not isinstance(value, Particles):
        raise InputError(
            f"{name}: expected Particles, got {type(value).__name__}; wrap positions in "
            "vf.Particles(positions, spacing=...)"
        )


def require_finite(particles: Particles) -> None:
    """Check again the positions of particles that have been changed in place."""
    _vectors("positions", particles.positions)


def tensors_of(particles: Particles) -> list[Tensor | None]:
    """Return the tensors that a caller may want a gradient for."""
    return [particles.positions, particles.velocities, *particles.attributes.values()]


def sizes_of(particles: Particles) -> Tensor | None:
    """Return each particle's size in spacings, or None if all are one spacing wide."""
    return particles.attributes.get(RELATIVE_SIZE)


def liquid_volume(particles: Particles) -> float:
    sizes = sizes_of(particles)
    count = len(particles) if sizes is None else float(fixed_sum(sizes.detach().double() ** 3))
    return count * require_spacing(particles) ** 3


def mapped(particles: Particles, change: Callable[[Tensor], Tensor]) -> Particles:
    """Return the particles with each tensor changed in a way that needs no new check."""
    velocities = particles.velocities
    return trusted_particles(
        change(particles.positions),
        None if velocities is None else change(velocities),
        particles._spacing,
        change(particles.ids),
        {name: change(rows) for name, rows in particles.attributes.items()},
    )


def trusted_particles(
    positions: Tensor,
    velocities: Tensor | None,
    spacing: float | None,
    ids: Tensor,
    attributes: dict[str, Tensor],
) -> Particles:
    """Make particles that are known to be sound, without the checks, which wait for the device."""
    made = Particles.__new__(Particles)
    made.positions, made.velocities, made._spacing = positions, velocities, spacing
    made.ids, made.attributes = ids, attributes
    return made


def require_spacing(particles: Particles) -> float:
    """Return the particles' spacing, or say how to supply it."""
    if particles.spacing is None:
        raise InputError(
            f"the spacing cannot be estimated from {len(particles)} particle(s); give it with "
            "--set fluid.spacing=METRES or Particles(..., spacing=METRES)"
        )
    return particles.spacing


def drifted(particles: Particles, seconds: float) -> Particles:
    """Return the particles after they have kept their velocities for a time."""
    other = copy.copy(particles)
    if particles.velocities is not None:
        other.positions = particles.positions + seconds * particles.velocities
    return other


def require_attributes(
    particles: Particles | None, names: Iterable[str], key: str, others: Iterable[str] = ()
) -> None:
    """Refuse the `names` that the scene `key` gives, unless the particles have them or are none."""
    known = [*others, "id", *particles.attributes] if particles else list(names)
    if missing := [name for name in names if name not in known]:
        cure = suggest(missing[0], known)
        raise InputError(f"{key}: the particles have no '{missing[0]}'; {cure}")


def local_origin(positions: Tensor, step: float) -> Tensor:
    """Return a multiple of `step` near the bulk of `positions`, as (3,) float64.

    Kernels work in float32 about this point. It comes from a median, so a stray particle cannot
    drag it away.
    """
    if len(positions) == 0:
        return positions.new_zeros(3, dtype=torch.float64)
    sample = positions.detach()[:: 1 + len(positions) // 1024].double()
    return (sample.sort(0).values[(len(sample) - 1) // 2] / step).round() * step
