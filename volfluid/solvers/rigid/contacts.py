"""The impulses at contacts between solids: inelastic, with friction. Lengths are in spacings.

By Gauss's principle the twists change as little as the contacts allow, measured in kinetic energy.
That is a least-distance problem, which an active-set method solves exactly (Lawson and Hanson,
1974), so a heavy solid can rest on a very light one. Solids that touch form an *island*, and each
island is solved by itself.

Friction's cone is a pyramid, and each of its edges gives one inequality. Those alone would lift a
sliding solid by μ times its slip (Anitescu, 2006). So the solve is repeated with that lift allowed
for, until it stays the same, which gives Coulomb's law.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.rigid.collisions import TANK, ContactPatch

_FRICTION = 0.4  # Coulomb's coefficient, for all pairs of materials
_BAUMGARTE = 0.2  # the share of an overlap that one step undoes; all of it would make solids jump
# A motion of less than this in one step counts as none: that of a contact which stays closed or
# sticks, and an error of the solve.
_NO_MOTION = 3e-4
_MAX_ROUNDS = 20  # of the solve; for a sliding block, each leaves μ² / (1 + μ²) of the error
# A patch gives way as a body would that has this many times its island's mass. So there is a
# solution even for a solid that a script crushes against a wall.
_PATCH_MASS_RATIO = 1e4
# Contacts that resist a motion this weakly, relative to the one that they resist most, leave it
# free. Normals that differ by a degree must not keep a block from sliding.
_WEAK_CONSTRAINT = 1e-2

# The pyramid's edges, along a contact's normal and its two tangents. The first tangent lies along
# the slip. In any other direction, eight edges give at least 0.92 of the friction.
_EDGE_ANGLES = np.arange(8) * np.pi / 4
_EDGES = np.stack(
    [np.ones(8), _FRICTION * np.cos(_EDGE_ANGLES), _FRICTION * np.sin(_EDGE_ANGLES)], 1
)


class Island(NamedTuple):
    """Free solids that touch each other, with all their contacts."""

    solids: list[int]
    patches: list[ContactPatch]


def islands_of(patches: Sequence[ContactPatch], free: Sequence[int]) -> Iterator[Island]:
    """Group the patches, so that no two groups share one of the `free` solids."""
    island_of = {index: Island([index], []) for index in free}
    for patch in patches:
        ends = [island_of[index] for index in (patch.solid, patch.other) if index in island_of]
        if not ends or len(patch.gaps) == 0:  # both solids are held, or no point is left
            continue
        island = ends[0]
        joined = ends[-1]
        if joined is not island:
            island.solids.extend(joined.solids)
            island.patches.extend(joined.patches)
            island_of.update(dict.fromkeys(joined.solids, island))
        island.patches.append(patch)

    for index, island in island_of.items():
        if island.patches and index == island.solids[0]:
            yield island


class _Points(NamedTuple):
    """The C points of some patches, in their order. The first axis has a solid, then the other."""

    solids: NDArray[np.int_]  # (2, C)
    arms: Array  # (2, C, 3) from each one's position
    normals: Array  # (C, 3)
    gaps: Array  # (C,)

    @classmethod
    def of(cls, obstacles: Obstacles, patches: Sequence[ContactPatch]) -> "_Points":
        counts = [len(patch.gaps) for patch in patches]
        solids = np.repeat([(patch.solid, patch.other) for patch in patches], counts, axis=0).T
        positions = np.array([solid.position for solid in obstacles.solids])
        return cls(
            solids,
            arms=np.vstack([patch.points for patch in patches]) - positions[solids],
            normals=np.vstack([patch.normals for patch in patches]),
            gaps=np.concatenate([patch.gaps for patch in patches]),
        )

    def relative_velocities(self, twists: Array) -> Array:
        """Return the (C, 3) velocity of each solid against the other, for (S, 6) `twists`."""
        at_points = np.where((self.solids == TANK)[..., None], 0.0, twists[self.solids])
        own, other = at_points[..., :3] + np.cross(at_points[..., 3:], self.arms)
        return np.asarray(own - other)


def narrowest_gaps(
    obstacles: Obstacles, patches: Sequence[ContactPatch], twists: Array, dt: float
) -> list[Array]:
    """Return the least that each patch's (C,) gaps become in a step, for (S, 6) `twists`."""
    if not patches:
        return []
    points = _Points.of(obstacles, patches)
    opening_speeds = (points.relative_velocities(twists) * points.normals).sum(1)
    ends = np.cumsum([len(patch.gaps) for patch in patches])
    return np.split(points.gaps + dt * opening_speeds.clip(max=0), ends[:-1])


def _contact_axes(normals: Array, velocities: Array) -> Array:
    """Return (C, 3, 3) rows: each normal, the direction of its slip if any, and a third."""
    slips = velocities - normals * (normals * velocities).sum(1, keepdims=True)
    any_tangents = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    is_slipping = np.linalg.norm(slips, axis=1, keepdims=True) > 1e-9
    tangents = np.where(is_slipping, slips, any_tangents)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    return np.stack([normals, tangents, np.cross(normals, tangents)], 1)


def _least_distance(rows: Array, bounds: Array) -> Array:
    """Return the shortest z with `rows` @ z ≥ `bounds`, by non-negative least squares."""
    from scipy.optimize import nnls

    lengths = np.linalg.norm(rows, axis=1)
    scale = (bounds / lengths).max()  # the distance to the farthest plane, so that z is about 1
    if scale <= 0:
        return np.zeros(rows.shape[1])

    matrix = np.vstack([rows.T, bounds / scale]) / lengths
    target = np.zeros(len(matrix))
    target[-1] = 1.0
    weights, _ = nnls(matrix, target, maxiter=30 * len(rows))
    residual = matrix @ weights - target
    return np.asarray(scale * residual[:-1] / (residual @ residual))


class ContactProblem:
    """The C contacts of an island of F free solids, during a step of `dt`.

    A change of those solids' twists is one (6 F,) vector.

    Args:
        obstacles: the solids' poses.
        island: which solids and contacts.
        masses: the (S, 6, 6) mass matrices of all solids.
        twists: the (S, 6) twists that all solids would have without the contacts.
        dt: the step's length.
    """

    def __init__(
        self, obstacles: Obstacles, island: Island, masses: Array, twists: Array, dt: float
    ) -> None:
        from scipy.linalg import block_diag

        patches = island.patches
        self._least_speed = _NO_MOTION / dt
        self._mass = block_diag(*masses[island.solids])
        reaches = [obstacles.solids[index].reach for index in island.solids]
        self._lever = np.concatenate([[1, 1, 1, reach, reach, reach] for reach in reaches])
        self._patch = np.repeat(np.arange(len(patches)), [len(patch.gaps) for patch in patches])

        # A contact may close by its gap within the step, and must open by a part of its overlap.
        points = _Points.of(obstacles, patches)
        velocities = points.relative_velocities(twists)
        axes = _contact_axes(points.normals, velocities)
        gaps = points.gaps
        self._slack = np.einsum("cax,cx->ca", axes, velocities)  # (C, 3)
        self._slack[:, 0] += np.where(gaps > 0, gaps, _BAUMGARTE * gaps) / dt

        jacobian = np.zeros((len(gaps), 3, len(island.solids), 6))
        for solids, arms, sign in zip(points.solids, points.arms, (1, -1), strict=True):
            rows, places = np.nonzero(solids[:, None] == island.solids)
            wrenches = np.dstack([axes[rows], np.cross(arms[rows, None], axes[rows])])
            jacobian[rows, :, places] = sign * wrenches
        self._jacobian = jacobian.reshape(len(gaps), 3, -1)

    def _slack_after(self, change: Array) -> Array:
        """Return the contacts' (C, 3) velocities: along the normal beyond the least, then slip."""
        return np.asarray(self._slack + self._jacobian @ change)

    def _lift_after(self, change: Array) -> Array:
        """Return the (C,) speed at which the pyramid alone would part the sliding contacts."""
        slips = self._slack_after(change)[:, 1:]
        return np.asarray((slips @ _EDGES[:, 1:].T).max(1))

    def solve(self, guess: Array) -> Array:
        """Return the change of the twists. A `guess` at it saves rounds where solids slide."""
        change = np.zeros_like(guess)
        if self._slack[:, 0].min() > -self._least_speed:
            return change

        # The unknowns are scaled so that their squares are energies: the change, and each patch's.
        to_change = np.linalg.inv(np.linalg.cholesky(self._mass)).T
        patch_mass = _PATCH_MASS_RATIO * self._mass.diagonal()[::6].sum()
        giving_way = np.eye(self._patch[-1] + 1)[self._patch] / np.sqrt(patch_mass)
        of_contacts = self._jacobian @ to_change
        edge_slack = self._slack @ _EDGES.T  # (C, E)

        # A few of the inequalities decide. Each round adds those that the last has broken most.
        is_listed = np.zeros(edge_slack.shape, dtype=bool)
        lift = self._lift_after(guess)
        shortfall = -edge_slack - lift[:, None]
        for _ in range(_MAX_ROUNDS):
            is_listed |= self._worst_of_patches(shortfall)
            contacts, edges = np.nonzero(is_listed)
            of_solids = np.einsum("ra,rau->ru", _EDGES[edges], of_contacts[contacts])
            rows = np.hstack([of_solids, giving_way[contacts]])
            unknowns = _least_distance(rows, -edge_slack[contacts, edges] - lift[contacts])
            change = to_change @ unknowns[: len(change)]

            assumed_lift = lift
            lift = self._lift_after(change)
            given = giving_way @ unknowns[len(change) :]
            shortfall = -self._slack_after(change) @ _EDGES.T - (lift + given)[:, None]
            error = max(shortfall.max(), (lift - assumed_lift)[contacts].max())
            if error < _FRICTION * self._least_speed / 2:
                break
        return change

    def _worst_of_patches(self, shortfall: Array) -> NDArray[np.bool_]:
        """Tell which of the (C, E) edges fall shortest among those of their patch and direction."""
        starts = np.flatnonzero(np.diff(self._patch, prepend=-1))
        worst = np.maximum.reduceat(shortfall, starts)[self._patch]
        return np.asarray((shortfall == worst) & (shortfall >= min(shortfall.max(), 0.0)))

    def held(self, change: Array) -> tuple[Array, Array]:
        """Hold the contacts that a solved `change` closes or makes stick, whatever else pushes.

        Returns:
            The change with which they hold exactly, and the (6 F, 6 F) response to further
            impulses. The solve lets them give way a little to the load. Thick liquid would answer
            that motion with a far greater load the other way, step after step.
        """
        slack = self._slack_after(change)
        is_closed = slack[:, 0] < self._least_speed
        sticks = is_closed & (np.linalg.norm(slack[:, 1:], axis=1) < self._least_speed)
        is_held = np.stack([is_closed, sticks, sticks], 1)

        # A spin counts by the speed that it gives the solid's rim, so that all motions compare.
        constraints = self._jacobian[is_held] / self._lever
        squared_strengths, motions = np.linalg.eigh(constraints.T @ constraints)
        is_allowed = squared_strengths <= _WEAK_CONSTRAINT**2 * squared_strengths[-1]
        allowed = motions[:, is_allowed] / self._lever[:, None]
        inverse_mass = allowed @ np.linalg.solve(allowed.T @ self._mass @ allowed, allowed.T)

        # Take back the slack by least squares, with impulses at those contacts alone.
        barred = motions[:, ~is_allowed]
        amounts = slack[is_held] @ constraints @ barred / squared_strengths[~is_allowed]
        excess = barred @ amounts / self._lever
        excess = excess - inverse_mass @ self._mass @ excess
        return change - excess, inverse_mass
