"""The particles of one instant."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from volfluid.core.errors import InputError, suggest
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.options import setting
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.statistics.spacing import estimate_spacing

Values: TypeAlias = Tensor | ArrayLike
RELATIVE_SIZE = "relative_size"


def as_tensor(values: Values) -> Tensor:
    """Return a tensor as it is, and anything else as a tensor with a copy of its values."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected an array of numbers, got one of {array.dtype}")
    is_wide_unsigned = array.dtype.kind == "u" and array.dtype.itemsize > 1  # torch barely has them
    dtype = np.dtype(np.int64) if is_wide_unsigned else array.dtype.newbyteorder("=")
    return torch.from_numpy(array.astype(dtype, "C"))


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


def _checked_vectors(name: str, values: Values) -> Tensor:
    """Return an argument as (N, 3) finite floats, or refuse it by its `name`."""
    tensor = as_tensor(values)
    if tensor.numel() == 0:
        tensor = tensor.reshape(0, 3)
    if tensor.ndim != 2 or tensor.shape[1] != 3:
        raise InputError(f"{name} must have the shape (N, 3), got {tuple(tensor.shape)}")
    if tensor.dtype not in (torch.float32, torch.float64):
        tensor = tensor.to(torch.float64)
    # The sum is twenty times as quick to test, and only misleads where it overflows.
    if not (tensor.detach().sum().isfinite() or tensor.isfinite().all()):
        bad = (~tensor.isfinite()).any(1).nonzero().flatten()
        raise InputError(
            f"{name} of {len(bad)} of {len(tensor)} particles are not finite, first at index "
            f"{int(bad[0])}: {tensor[bad[0]].tolist()}; remove those particles, or check "
            "whether the simulation blew up"
        )
    return tensor


def _check_sizes(sizes: Tensor) -> None:
    if sizes.ndim != 1 or not (sizes.isfinite() & (sizes >= 0)).all():
        raise InputError(f"{RELATIVE_SIZE} must be one number of 0 or more for each particle")


def _checked_spacing(spacing: float) -> float:
    if not (is_number(spacing) and 0 < spacing < math.inf):
        raise InputError(f"spacing must be one length above 0, got {spacing!r}")
    return plain_number("spacing", spacing)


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
        self.positions = _checked_vectors("positions", positions)
        self.velocities = None
        if velocities is not None:
            self.velocities = self._checked_rows(
                "velocities", _checked_vectors("velocities", velocities)
            )
        if ids is None:
            ids = torch.arange(len(self), device=self.positions.device)
        self.ids = self._checked_rows("ids", ids).long()

        if not isinstance(attributes, Mapping | None):
            raise InputError('attributes must be a dict by name, as in {"pressure": values}')
        self.attributes = {
            key: self._checked_rows(key, rows) for key, rows in (attributes or {}).items()
        }
        if RELATIVE_SIZE in self.attributes:
            _check_sizes(self.attributes[RELATIVE_SIZE])

        self._spacing = None if spacing is None else _checked_spacing(spacing)

    def _checked_rows(self, name: str, values: Values) -> Tensor:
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
        return map_tensors(self, lambda rows: rows.to(device))

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"Particles({len(self)}, spacing={self._spacing}, device={self.positions.device})"


def as_particles(given: Any) -> Particles:
    """Take `Particles`, (N, 3) positions, or anything that has `particles`, such as a `Frame`."""
    given = getattr(given, "particles", given)
    return given if isinstance(given, Particles) else Particles(given)


def require_particles(name: str, value: object) -> None:
    """Refuse an argument that is not `Particles`."""
    if not isinstance(value, Particles):
        raise InputError(
            f"{name}: expected Particles, got {type(value).__name__}; wrap positions in "
            "vf.Particles(positions, spacing=...)"
        )


def require_finite(particles: Particles) -> None:
    """Check again the positions of particles that have been changed in place."""
    _checked_vectors("positions", particles.positions)


def tensors_of(particles: Particles) -> list[Tensor | None]:
    """Return the tensors that a caller may want a gradient for."""
    return [particles.positions, particles.velocities, *particles.attributes.values()]


def sizes_of(particles: Particles) -> Tensor | None:
    """Return each particle's size in spacings, or None if all are one spacing wide."""
    return particles.attributes.get(RELATIVE_SIZE)


def known_spacing(particles: Particles) -> float | None:
    """Return the spacing that was given or has been estimated already. Estimate none."""
    return particles._spacing


def with_spacing(particles: Particles, spacing: float | None) -> Particles:
    """Return particles that share these ones' tensors, and have another spacing."""
    other = copy.copy(particles)
    other._spacing = spacing
    return other


def liquid_volume(particles: Particles) -> float:
    """Return the volume that the particles stand for, in m³."""
    sizes = sizes_of(particles)
    count = len(particles) if sizes is None else float(fixed_sum(sizes.detach().double() ** 3))
    return count * require_spacing(particles) ** 3


def map_tensors(particles: Particles, change: Callable[[Tensor], Tensor]) -> Particles:
    """Apply `change` to each of the particles' tensors. The result is not checked again."""
    velocities = particles.velocities
    return unchecked_particles(
        change(particles.positions),
        None if velocities is None else change(velocities),
        particles._spacing,
        change(particles.ids),
        {name: change(rows) for name, rows in particles.attributes.items()},
    )


def unchecked_particles(
    positions: Tensor,
    velocities: Tensor | None,
    spacing: float | None,
    ids: Tensor,
    attributes: dict[str, Tensor],
) -> Particles:
    """Make particles that are known to be sound, without the checks, which wait for the device."""
    particles = Particles.__new__(Particles)
    particles.positions = positions
    particles.velocities = velocities
    particles.ids = ids
    particles.attributes = attributes
    particles._spacing = spacing
    return particles


def require_spacing(particles: Particles) -> float:
    """Return the particles' spacing, or say how to supply it."""
    if particles.spacing is None:
        raise InputError(
            f"the spacing cannot be estimated from {len(particles)} particle(s); give it with "
            + setting("fluid.spacing", "METRES")
            + " or Particles(..., spacing=METRES)"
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
    """Refuse any of the `names`, which the scene's `key` gives, that the particles do not have.

    The `others` are allowed too. If there are no particles, any name is.
    """
    if not particles:
        return
    known = [*others, "id", *particles.attributes]
    missing = [name for name in names if name not in known]
    if missing:
        cure = suggest(missing[0], known)
        raise InputError(f"{key}: the particles have no '{missing[0]}'; {cure}")


def local_origin(positions: Tensor, step: float) -> Tensor:
    """Return a multiple of `step` near the bulk of `positions`, as (3,) float64.

    Kernels work in float32 about this point. It comes from a median, so a stray particle cannot
    drag it away.
    """
    if len(positions) == 0:
        return positions.new_zeros(3, dtype=torch.float64)
    stride = 1 + len(positions) // 1024
    sample = positions.detach()[::stride].double()
    median = sample.sort(0).values[(len(sample) - 1) // 2]
    return (median / step).round() * step
