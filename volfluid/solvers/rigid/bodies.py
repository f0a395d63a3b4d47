"""The motion of solids, by their scripts or freely, in the tank's frame.

Lengths are in particle spacings, and a particle's mass is 1. A solid's velocity is a twist of six
numbers: linear, then angular.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.scene.settings import MeshShape, SimulationSettings
from volfluid.solids.meshes.morphing import Morph
from volfluid.solids.meshes.sequences import is_sequence
from volfluid.solids.motion import scripted_pose, tank_displacement
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.transforms import Array, inverse_pose, rotation_matrix, spin_between
from volfluid.solvers.control import Control
from volfluid.solvers.model import BodyModel
from volfluid.solvers.rigid.collisions import find_contacts, sample_meshes
from volfluid.solvers.rigid.contacts import ContactProblem, islands_of, narrowest_gaps
from volfluid.solvers.rigid.release import make_releases
from volfluid.solvers.state import BodyState

# A gap that is narrower than this by the end of a step may carry the liquid's load during it. A
# wider one may not: the load would fling a light solid across it, if the liquid did not follow.
_CLOSED_GAP = 0.02


def make_body_model(settings: SimulationSettings, obstacles: Obstacles) -> BodyModel:
    """Sort a scene's solids into fixed, scripted and free ones."""
    scripted = []
    morphs = {}
    for index, obstacle in enumerate(obstacles.solids):
        solid = obstacle.solid
        if obstacle.moves and not solid.is_free:
            scripted.append(index)
        if isinstance(solid.shape, MeshShape) and is_sequence(solid):
            fps = settings.time.fps
            morphs[index] = Morph(solid.shape, obstacles.spacing, fps, solid.container)

    return BodyModel(
        is_free=np.array([obstacle.is_free for obstacle in obstacles.solids], dtype=bool),
        fluid_density=settings.fluid.density,
        scripted=tuple(scripted),
        morphs=morphs,
        mesh_samples=sample_meshes(obstacles),
        tank=settings.boundaries.tank,
        releases=make_releases(obstacles),
    )


# Scripted solids


def scripted_anchor_poses(model: BodyModel, obstacles: Obstacles, time: float) -> dict[int, Array]:
    """Return the pose of each scripted solid's anchor at a `time`, as `Control.poses` has them.

    A solid that is yet to be released counts as scripted.
    """
    held = [index for index, release in model.releases.items() if release.holds_at(time)]
    poses = {}
    for index in (*model.scripted, *held):
        obstacle = obstacles.solids[index]
        pose = scripted_pose(obstacle.solid, time)
        if obstacle.solid.script is not None:  # a script is in the world, and not in the tank
            pose = inverse_pose(tank_displacement(model.tank, time)) @ pose

        if index in model.morphs:
            poses[index] = pose @ model.morphs[index].pose(time)
        else:
            poses[index] = obstacle.geometry.anchor_pose(pose)
    return poses


def place_scripted(
    model: BodyModel, obstacles: Obstacles, poses: Mapping[int, Array], time: float
) -> Obstacles:
    """Put solids into their `poses`, and give those that deform their shapes at a `time`."""
    solids = list(obstacles.solids)
    for index, pose in poses.items():
        solids[index] = obstacles.moved(solids[index], pose)
        if index in model.morphs:
            solids[index] = _morphed(solids[index], model.morphs[index], time)
    return replace(obstacles, solids=tuple(solids))


def with_scripted_solids_at(model: BodyModel, obstacles: Obstacles, time: float) -> Obstacles:
    """Return the obstacles with the scripted solids as they are at a `time`."""
    return place_scripted(model, obstacles, scripted_anchor_poses(model, obstacles, time), time)


def _morphed(obstacle: Obstacle, morph: Morph, time: float) -> Obstacle:
    """Return a solid with its shape at a `time`, and with bounds that hold that shape."""
    grid = morph.grid(time)
    low, high = morph.mesh.bounds if grid.growth is None else grid.bounds * morph.spacing
    half = (high - low) / 2
    geometry = replace(
        obstacle.geometry, middle=low + half, half=half, mesh=morph.mesh, anchor=np.zeros(3)
    )
    return replace(obstacle, geometry=geometry, half=half / morph.spacing, grid=grid)


def with_twists_to_reach(bodies: BodyState, poses: Mapping[int, Array], dt: float) -> BodyState:
    """Give solids the twists that take them to their `poses` in the time `dt`."""
    if not poses:
        return bodies
    twists = bodies.twists.copy()
    for index, pose in poses.items():
        now = bodies.obstacles.solids[index]
        later = bodies.obstacles.moved(now, pose)
        rotation_vector = spin_between(now.rotation, later.rotation)
        twists[index] = np.hstack([later.position - now.position, rotation_vector]) / dt
    return replace(bodies, twists=twists)


# Free solids


class Inertia(NamedTuple):
    """How a free solid resists forces and torques."""

    mass: float
    moment: Array  # (3, 3) the inertia tensor as the solid is now turned, not in its own axes


def _inertia(model: BodyModel, obstacle: Obstacle, spacing: float) -> Inertia:
    volume = obstacle.geometry.volume / spacing**3
    density = obstacle.solid.density or 0.0  # only a free solid has one
    mass = volume * density / model.fluid_density
    own_moment = mass / spacing**2 * obstacle.geometry.gyration
    return Inertia(mass, obstacle.rotation @ own_moment @ obstacle.rotation.T)


def _mass_matrices(model: BodyModel, obstacles: Obstacles) -> Array:
    """Return each solid's mass matrix, as (S, 6, 6). It is zero unless it is free."""
    matrices = np.zeros((len(obstacles.solids), 6, 6))
    for index in np.flatnonzero(model.is_free):
        inertia = _inertia(model, obstacles.solids[index], obstacles.spacing)
        matrices[index, :3, :3] = np.eye(3) * inertia.mass
        matrices[index, 3:, 3:] = inertia.moment
    return matrices


def free_solids(model: BodyModel, control: Control) -> list[int]:
    """Return the solids that forces move in a step: those with a density and no dictated pose."""
    return [index for index in np.flatnonzero(model.is_free).tolist() if index not in control.poses]


def least_mass_per_area(model: BodyModel, obstacles: Obstacles) -> float:
    """Return the least mass that any free solid has for a unit of its surface."""
    least = math.inf
    for index in np.flatnonzero(model.is_free):
        obstacle = obstacles.solids[index]
        mass = _inertia(model, obstacle, obstacles.spacing).mass
        least = min(least, mass / obstacle.geometry.area)
    return least * obstacles.spacing**2


def mechanical_energy(model: BodyModel, bodies: BodyState, gravity: Array, datum: Array) -> float:
    """Return the free solids' kinetic energy, plus their potential energy above the `datum`."""
    total = 0.0
    for index in np.flatnonzero(model.is_free):
        obstacle = bodies.obstacles.solids[index]
        linear, angular = bodies.twists[index].reshape(2, 3)
        inertia = _inertia(model, obstacle, bodies.obstacles.spacing)
        total += inertia.mass * (linear @ linear / 2 - gravity @ (obstacle.position - datum))
        total += angular @ inertia.moment @ angular / 2
    return total


def acceleration_by_load(model: BodyModel, bodies: BodyState, index: int) -> Array:
    """Return the (6,) rate at which the liquid's last load would change a free solid's twist."""
    if bodies.loads is None:
        return np.zeros(6)
    inertia = _inertia(model, bodies.obstacles.solids[index], bodies.obstacles.spacing)
    force, torque = bodies.loads[index].reshape(2, 3)
    return np.hstack([force / inertia.mass, np.linalg.solve(inertia.moment, torque)])


@dataclass(frozen=True, eq=False)
class BodyResponse:
    """How the solids' twists change in one step: by `change`, plus `inverse_mass` @ impulses."""

    change: Array  # (S, 6) through all but the liquid, contacts included
    # (6 S, 6 S) for the liquid's impulses. Solids that press on each other or on a wall answer
    # together. It is zero for a solid that is not free.
    inverse_mass: Array

    @functools.cached_property
    def joined(self) -> NDArray[np.bool_]:
        """Tell for each two solids, as (S, S), whether one yields to an impulse on the other."""
        return np.asarray(self.inverse_mass.reshape(2 * self.change.shape).any((1, 3)))

    def own_inverse_masses(self) -> Array:
        """Return the (S, 6, 6) blocks of a matrix that is at least `inverse_mass` in any direction.

        Each is a solid's own block, times the number of solids that answer together with it.
        """
        blocks = self.inverse_mass.reshape(2 * self.change.shape)
        return np.asarray(np.einsum("sisj,s->sij", blocks, self.joined.sum(1)))


def with_impulses(bodies: BodyState, inverse_mass: Array, impulses: Array, dt: float) -> BodyState:
    """Let the liquid's (S, 6) `impulses` act on the solids, and add them to this step's loads."""
    change = (inverse_mass * impulses.ravel()).sum(1).reshape(-1, 6)
    loads = impulses / dt if bodies.loads is None else bodies.loads + impulses / dt
    return replace(bodies, twists=bodies.twists + change, loads=loads)


def resisted_change(inverse_masses: Tensor, resistance: Tensor, impulses: Tensor) -> Tensor:
    """Return the (S, 6) change of the twists, by `impulses` that lessen as the solids give way.

    It is M⁻¹ (impulses - resistance x change), for (S, 6, 6) `inverse_masses` and `resistance`.
    """
    identity = torch.eye(6, dtype=impulses.dtype, device=impulses.device)
    matrices = identity + (inverse_masses[..., None] * resistance[:, None]).sum(2)
    unresisted = (inverse_masses * impulses[:, None]).sum(2)
    change: Tensor = torch.linalg.solve_ex(matrices, unresisted).result.detach()
    return change


def body_response(
    model: BodyModel, bodies: BodyState, control: Control, unhindered: Array
) -> BodyResponse:
    """Return the response of solids whose twists would become `unhindered`, were they alone.

    Which contacts are closed depends on the liquid's load, and the load on how the solids yield. So
    the contacts are solved under the last step's load, and then stay as they are for this step.
    """
    dt = control.duration
    obstacles = bodies.obstacles
    free = free_solids(model, control)
    masses = _mass_matrices(model, obstacles)
    expected_impulses = np.zeros_like(unhindered)
    if bodies.loads is not None:
        expected_impulses = control.dt * bodies.loads

    inverse_mass = np.zeros((unhindered.size, unhindered.size))
    places = np.arange(unhindered.size).reshape(-1, 6)  # of each solid's rows in that
    loaded = unhindered.copy()
    for index in free:
        own_inverse = np.linalg.inv(masses[index])
        inverse_mass[np.ix_(places[index], places[index])] = own_inverse
        loaded[index] += own_inverse @ expected_impulses[index]

    patches = find_contacts(obstacles, model.mesh_samples, dt * unhindered)
    with_gaps = zip(patches, narrowest_gaps(obstacles, patches, unhindered, dt), strict=True)
    closed_patches = [patch.where(gaps < _CLOSED_GAP) for patch, gaps in with_gaps]

    twists = unhindered.copy()
    for island in islands_of(closed_patches, free):
        solids = island.solids
        problem = ContactProblem(obstacles, island, masses, loaded, dt)
        by_contacts = problem.solve(guess=(bodies.twists - loaded)[solids].ravel())
        by_contacts, joint_inverse = problem.held(by_contacts)
        inverse_mass[np.ix_(places[solids].ravel(), places[solids].ravel())] = joint_inverse

        # The liquid's true impulses will take the place of the expected ones.
        by_liquid = joint_inverse @ expected_impulses[solids].ravel()
        twists[solids] = loaded[solids] + (by_contacts - by_liquid).reshape(-1, 6)
    return BodyResponse(twists - bodies.twists, inverse_mass)


def _collided_twists(model: BodyModel, bodies: BodyState, control: Control) -> Array:
    """Return the (S, 6) twists, changed so that no free solid runs into anything in a step."""
    obstacles = bodies.obstacles
    twists = bodies.twists.copy()
    dt = control.duration
    patches = find_contacts(obstacles, model.mesh_samples, dt * twists)
    with_gaps = zip(patches, narrowest_gaps(obstacles, patches, twists, dt), strict=True)
    colliding = {(patch.solid, patch.other) for patch, gaps in with_gaps if gaps.min() < 0}
    if not colliding:
        return twists

    masses = _mass_matrices(model, obstacles)
    for island in islands_of(patches, free_solids(model, control)):
        if colliding.isdisjoint((patch.solid, patch.other) for patch in island.patches):
            continue
        problem = ContactProblem(obstacles, island, masses, bodies.twists, dt)
        change = problem.solve(guess=np.zeros(6 * len(island.solids)))
        twists[island.solids] += change.reshape(-1, 6)
    return twists


# All solids


def top_surface_speed(bodies: BodyState) -> float:
    """Return a bound on the speed of any point of any solid."""
    solids = bodies.obstacles.solids
    spacing = bodies.obstacles.spacing
    linear, angular = np.linalg.norm(bodies.twists.reshape(-1, 2, 3), axis=2).T
    farthest_corners = [np.abs(solid.geometry.middle) / spacing + solid.half for solid in solids]
    deformation = [solid.grid.speed if solid.grid else 0.0 for solid in solids]
    return float((linear + angular * np.linalg.norm(farthest_corners, axis=1) + deformation).max())


def top_deformation_speed(obstacles: Obstacles) -> float:
    """Return the highest speed that any solid's change of shape gives its surface."""
    return max((solid.grid.speed for solid in obstacles.solids if solid.grid), default=0.0)


def move_bodies(model: BodyModel, bodies: BodyState, control: Control, time: float) -> BodyState:
    """Solve the contacts, and return the solids at the end of the step that starts at `time`."""
    if not model.any_moves:
        return bodies
    dt = control.duration
    spacing = bodies.obstacles.spacing
    # The liquid may have pushed a solid toward a contact that `body_response` took for open.
    twists = _collided_twists(model, bodies, control)

    solids = list(bodies.obstacles.solids)
    for index in free_solids(model, control):
        solid = solids[index]
        linear, angular = twists[index].reshape(2, 3)
        position = solid.position + dt * linear
        rotation = rotation_matrix(dt * angular) @ solid.rotation
        solids[index] = replace(solid, position=position, rotation=rotation)

        # A turn keeps the angular momentum, and so changes the angular velocity.
        angular_momentum = _inertia(model, solid, spacing).moment @ angular
        turned_moment = _inertia(model, solids[index], spacing).moment
        twists[index, 3:] = np.linalg.solve(turned_moment, angular_momentum)

    obstacles = replace(bodies.obstacles, solids=tuple(solids))
    obstacles = place_scripted(model, obstacles, control.poses, time + dt)
    return replace(bodies, obstacles=obstacles, twists=twists)
