"""The compiled walls, with gradients with respect to the particles' positions and velocities."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import vector_jacobian_product, with_pullback
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Static,
    Symmetrics,
    Vectors,
    floats,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls.compiled import NEAREST, CompiledWalls, contact_at, flat_profile
from volfluid.solvers.walls.reference import PROFILE_STEPS, SolidContact, WallContact, Walls

# A particle that ends further than this from its free flight has struck something. It is in
# spacings, and leaves room for the rounding of float32 positions.
_DEFLECTED = 1e-4


@dataclass
class _ContactGradients:
    """The gradients of the loss with respect to a `WallContact`."""

    density: Floats
    gradient: Vectors
    virial: Symmetrics
    drag: Floats
    moving_gradient: Vectors


@kernel(has_meshes=EITHER)
def _contact_backward(
    walls: Boundaries,
    has_meshes: Static,
    profile: Floats,
    x: Vectors,
    density: Floats,
    grad: _ContactGradients,
    grad_x: Vectors,
) -> None:
    """Take the gradients back to the positions, by central differences across the profile's steps.

    That serves any shape, whose distance would otherwise need second derivatives.
    """
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        loss_change = vec(0.0)
        x_change = vec(0.0)  # as float32 has rounded it
        samples = qd.select(density[i] > 0.0, 6, 0)
        for sample in range(samples):
            axis = sample >> 1
            sign = qd.select(sample & 1, -1.0, 1.0)
            direction = sign * qd.cast(qd.Vector([0, 1, 2]) == axis, qd.f32)
            moved = x[i] + direction * (1 / PROFILE_STEPS)

            contact = contact_at(walls, has_meshes, profile, moved, NEAREST)
            loss = grad.density[i] * contact.density + grad.drag[i] * contact.drag
            loss += grad.gradient[i].dot(contact.gradient)
            loss += grad.moving_gradient[i].dot(contact.moving_gradient)
            loss += grad.virial[i][:3].dot(contact.virial_diagonal)
            loss += grad.virial[i][3:].dot(contact.virial_mixed)

            loss_change += direction * loss
            x_change += direction * (moved - x[i])
        grad_x[i] = loss_change / qd.max(x_change, 1e-6)


class DifferentiableWalls(CompiledWalls):
    """`CompiledWalls` with gradients."""

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> WallContact:
        plain_x = floats(x)
        plain = super().contact(obstacles, plain_x, profile)

        def pullback(*gradients: Tensor) -> list[Tensor]:
            walls = self._on_device(obstacles, obstacles)
            table = flat_profile(profile, plain_x.device)
            grad = _ContactGradients(*gradients)
            grad_x = torch.empty_like(plain_x)
            _contact_backward(walls, self._has_meshes, table, plain_x, plain.density, grad, grad_x)
            return [grad_x]

        outputs = plain.density, plain.gradient, plain.virial, plain.drag, plain.moving_gradient
        density, gradient, virial, drag, moving_gradient = with_pullback(outputs, [x], pullback)
        return WallContact(
            density, gradient, virial, drag, plain.moving_solid, moving_gradient, plain.moving_count
        )

    def solid_contact(
        self, obstacles: Obstacles, x: Tensor, rank: Tensor, profile: Tensor
    ) -> SolidContact:
        plain_x = floats(x)
        solid, *plain = super().solid_contact(obstacles, plain_x, rank, profile)

        def twin(x: Tensor) -> tuple[Tensor, ...]:
            return Walls().solid_contact(obstacles, x, rank, profile)[1:]

        def pullback(*gradients: Tensor) -> tuple[Tensor, ...]:
            # Few particles touch a moving solid, so the twin is quick enough.
            return vector_jacobian_product(twin, [plain_x], gradients)

        return SolidContact(solid, *with_pullback(plain, [x], pullback))

    def move(
        self,
        now: Obstacles,
        later: Obstacles,
        x: Tensor,
        v: Tensor,
        dt: float,
        restitution: float,
        drift: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        assert drift is None, "no solver with gradients has a drift"
        plain_x = floats(x)
        plain_v = floats(v)
        new_x, new_v = super().move(now, later, plain_x, plain_v, dt, restitution)

        def pullback(grad_new_x: Tensor, grad_new_v: Tensor) -> tuple[Tensor, Tensor]:
            # Most particles fly freely.
            grad_x = grad_new_x.clone()
            grad_v = grad_new_v.add(grad_new_x, alpha=dt)

            # The few that struck something are differentiated by running `Walls.move` on them.
            is_deflected = (new_x - plain_x).sub_(plain_v, alpha=dt).abs_() > _DEFLECTED
            struck = (is_deflected | (new_v != plain_v)).any(1).nonzero()[:, 0]
            if len(struck):
                grad_x[struck], grad_v[struck] = vector_jacobian_product(
                    lambda x, v: Walls().move(now, later, x, v, dt, restitution),
                    (plain_x[struck], plain_v[struck]),
                    (grad_new_x[struck], grad_new_v[struck]),
                )
            return grad_x, grad_v

        tracked_x, tracked_v = with_pullback((new_x, new_v), (x, v), pullback)
        return tracked_x, tracked_v
