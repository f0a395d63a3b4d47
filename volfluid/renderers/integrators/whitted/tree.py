"""A ray's tree of branches: its state, and how a branch splits at a specular surface.

The tree is cut down in four ways. A branch has a budget of bounces, after which it passes through
liquid and glass unbent. A weak branch loses that budget at once. A negligible branch is not traced
at all, and its sibling takes over its weight, so no light is lost. Nor is a branch traced if the
stack is full, whatever its weight.

The stronger branch of a split is followed first, so each face in its way leaves an echo on the
stack. A pile of glass would fill that. So there the stronger branch waits instead, and the stack
grows only with echoes of echoes, which fade fast.
"""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from volfluid.core.maths.inline import FAR, max_component
from volfluid.core.runtime import InOut, Static, Vec, Vec2, func, qd, struct, vec, vec2
from volfluid.renderers.bsdfs.bsdf import (
    BSDF,
    Lobes,
    reflected_ray,
    reflected_weight,
    transmitted_ray,
    transmitted_weight,
)
from volfluid.renderers.integrators.branch_stack import STACK_DEPTH, BranchStack
from volfluid.renderers.integrators.vertex import (
    is_on_wet_glass,
    is_rough_in_air,
    normal_against,
    specular_sky_part,
)
from volfluid.renderers.integrators.whitted.rays import (
    NEGLIGIBLE_WEIGHT,
    ON_LIQUID,
    ON_ROUGH,
    ON_SPECULAR_SOLID,
    WhittedSettings,
)
from volfluid.renderers.lights.sky import AMBIENT, DIRECT
from volfluid.renderers.shapes.hit import LIQUID, LIQUID_SURFACE, Hit, Ray, is_glass_medium
from volfluid.renderers.world.materials import Materials, ior_of

# A branch's link is LINK_STEP times the number of its parent's segment, plus these flags.
TRANSMITTED = 1
MERGED = 2  # it has taken over its sibling's weight
LINK_STEP = 4
FROM_CAMERA = -1

# Total internal reflections that do not count as bounces, since trapped light would else leak out
# unbent. All branches of a tree share them. Those in the liquid serve only at the last bounce.
_FREE_IN_GLASS = 48  # the wall of a glass pipes light a long way
_FREE_IN_LIQUID = 3  # for each bounce in the budget beyond _FEW_BOUNCES
_FEW_BOUNCES = 5

# Branches on the stack, outside a pile of glass. A glass of wine traps light, and takes half as
# long again if it is given the room that a pile has.
_MOST_PENDING = min(6, STACK_DEPTH)
_NOWHERE = -1

# In a pile of glass, faint echoes are so many that their sum shows. A pile has this many faces or
# more, whose reflectances head-on add up to more than the 0.16 of an empty vessel's four.
_PILE_FACES = 4
_PILE_REFLECTANCE = 0.19
_GAIN_IN_A_PILE = 8.0  # on an echo's strength. It trades their error for time


@struct
class Branch:
    """A ray of the tree, with what it has gone through since the camera."""

    ray: Ray
    weight: Vec  # the product of its Fresnel factors and its transmittances
    travelled: float  # up to the ray's origin, which gives its footprint
    bounces_left: int
    blur: float  # the root of the sum of α² over the rough surfaces that it has met
    sky_part: int  # the version of the sky that it sees; see `lights.sky`
    link: int  # to its parent, for `segments`
    # For the light in a dense liquid: the normal of the surface that it starts from, pointing away
    # from the ray's side. The stack does not keep it, so a popped branch has -direction.
    entry_normal: Vec


@struct
class RayTree:
    """What the branches of one ray share. The first six fields become its `TracedRays`."""

    radiance: Vec
    liquid_normal: Vec
    liquid_distance: float
    label: int
    checker_gain: Vec
    checker_place: Vec2

    segments: int  # that have been traced
    is_on_strongest: int  # whether the branch in hand has taken the stronger way at every split
    is_seen_directly: int  # whether it has met nothing but glass, which may have mirrored it
    strongest_waits_at: int  # its place on the stack while a weaker one goes first; else _NOWHERE
    waits_seen_directly: int  # its `is_seen_directly` meanwhile
    glass_faces: int  # that the strongest branch has passed through
    glass_reflectance: float  # the sum of theirs, head-on
    last_liquid_length: float  # of a segment in the liquid
    free_in_glass: int  # total reflections that are left
    free_in_liquid: int


@func
def new_tree(settings: WhittedSettings) -> RayTree:
    """Return the state of a ray that has not met anything yet."""
    return RayTree(
        radiance=vec(0.0),
        liquid_normal=vec(0.0),
        liquid_distance=0.0,
        label=0,
        checker_gain=vec(0.0),
        checker_place=vec2(FAR),
        segments=0,
        is_on_strongest=1,
        is_seen_directly=1,
        strongest_waits_at=_NOWHERE,
        waits_seen_directly=0,
        glass_faces=0,
        glass_reflectance=0.0,
        last_liquid_length=0.0,
        free_in_glass=_FREE_IN_GLASS,
        free_in_liquid=_FREE_IN_LIQUID * (settings.bounces - _FEW_BOUNCES),
    )


@func
def root_branch(settings: WhittedSettings, ray: Ray) -> Branch:
    return Branch(ray, vec(1.0), 0.0, settings.bounces, 0.0, DIRECT, FROM_CAMERA, -ray.direction)


@func
def is_first_segment(settings: WhittedSettings, branch: Branch) -> int:
    return int(branch.bounces_left == settings.bounces)


@func
def _push_branch(stack: InOut[BranchStack], branch: Branch) -> None:
    extras = branch.travelled, branch.bounces_left, branch.blur, branch.sky_part, branch.link
    stack.push(branch.ray, branch.weight, extras)


@func
def pop_branch(tree: InOut[RayTree], stack: InOut[BranchStack]) -> Branch:
    """Return the branch that was pushed last."""
    ray, weight, extras = stack.pop()
    tree.is_on_strongest = int(stack.size == tree.strongest_waits_at)
    tree.is_seen_directly = tree.is_on_strongest & tree.waits_seen_directly
    if tree.is_on_strongest:
        tree.strongest_waits_at = _NOWHERE

    travelled, bounces_left, blur, sky_part, link = extras
    return Branch(
        ray, weight, travelled, int(bounces_left), blur, int(sky_part), int(link), -ray.direction
    )


@func
def record_first_liquid_hit(
    settings: WhittedSettings, tree: InOut[RayTree], branch: Branch, hit: Hit, bsdf: BSDF
) -> int:
    """Note a specular hit in the ray's label, and its depth and normal if it is on the liquid.

    Wet glass counts as the liquid's surface. Nothing is noted unless the tree `is_seen_directly`.
    Return whether this hit has ended that, so that the depth and the normal are final.
    """
    is_last = 0
    if tree.is_seen_directly:
        is_on_liquid = hit.primitive == LIQUID_SURFACE
        if is_first_segment(settings, branch) and not is_on_liquid:
            tree.label = qd.min(tree.label, ON_SPECULAR_SOLID)  # ON_ROUGH is lower, and stays

        if is_on_liquid or is_on_wet_glass(hit):
            tree.liquid_normal = qd.select(is_on_liquid, hit.normal, -hit.normal)
            tree.liquid_distance = qd.max(branch.travelled + hit.distance, 1e-6)
            if tree.label != ON_ROUGH:
                tree.label = ON_LIQUID
        tree.is_seen_directly = int(bsdf.has_transmission and tree.liquid_distance == 0.0)
        is_last = int(not tree.is_seen_directly)
    return is_last


@func
def _child(parent: Branch, hit: Hit, ray: Ray, factor: Vec, link: int) -> Branch:
    """Return a branch that starts where its `parent` has hit a surface."""
    return Branch(
        ray=ray,
        weight=parent.weight * factor,
        travelled=parent.travelled + hit.distance,
        bounces_left=parent.bounces_left - 1,
        blur=parent.blur,
        sky_part=specular_sky_part(parent.blur),
        link=link,
        entry_normal=normal_against(hit, ray.direction),
    )


@func
def _refund_total_reflection(features: Static, tree: InOut[RayTree], branch: InOut[Branch]) -> None:
    """Give a totally reflected branch its bounce back, while the tree has free ones left."""
    if branch.ray.medium == LIQUID and branch.bounces_left == 0 and tree.free_in_liquid > 0:
        tree.free_in_liquid -= 1
        branch.bounces_left += 1
    if qd.static(features.has_glass):
        if is_glass_medium(branch.ray.medium) and tree.free_in_glass > 0:
            tree.free_in_glass -= 1
            branch.bounces_left += 1


@func
def _straighten_if_weak(
    settings: WhittedSettings,
    branch: InOut[Branch],
    strength: float,
    is_first: int,
    is_liquid_dense: int,
) -> None:
    """Make a weak branch cheap: it passes through liquid and glass unbent, and sees no lights.

    A camera's ray is spared at its first split, and at all splits if the liquid is dense, whose
    inside would show. The rays of final gathering, which have `shows_lights` off, are never spared.
    """
    is_spared = (is_first or is_liquid_dense) and settings.shows_lights
    is_weak = strength <= settings.unbent_below and not is_spared
    if is_weak:
        branch.sky_part = AMBIENT
    if is_weak or (settings.is_draft and not is_liquid_dense):
        branch.bounces_left = 0


@func
def _count_glass_face(tree: InOut[RayTree], hit: Hit, bsdf: BSDF) -> None:
    """Note a surface that a branch passes through, if that is the strongest and this is glass."""
    if tree.is_on_strongest and hit.primitive != LIQUID_SURFACE:
        tree.glass_faces += 1
        tree.glass_reflectance += ((bsdf.eta - 1.0) / (bsdf.eta + 1.0)) ** 2


@func
def _is_in_pile(features: Static, tree: RayTree) -> int:
    has_many_faces = 0
    if qd.static(features.has_glass):
        has_many_faces = int(tree.glass_faces >= _PILE_FACES)
    return int(has_many_faces and tree.glass_reflectance > _PILE_REFLECTANCE)


@func
def _let_stronger_wait(
    tree: InOut[RayTree], place: int, in_hand: InOut[Branch], to_push: InOut[Branch]
) -> None:
    """Swap the branches of a split, so that the stronger one gets this `place` on the stack."""
    stronger = in_hand
    in_hand = to_push
    to_push = stronger

    if tree.is_on_strongest:
        tree.strongest_waits_at = place
        tree.waits_seen_directly = tree.is_seen_directly
    tree.is_on_strongest = 0
    tree.is_seen_directly = 0


@func
def _push_or_merge(
    materials: Materials,
    features: Static,
    settings: WhittedSettings,
    is_first: int,
    is_liquid_dense: int,
    bsdf: BSDF,
    tree: InOut[RayTree],
    stack: InOut[BranchStack],
    stronger: InOut[Branch],
    weaker: InOut[Branch],
) -> None:
    """Push the `weaker` branch of a split, or else add its weight to the `stronger` one.

    In a pile of glass the two change places first. Radiance in a medium is ior² times that in air.
    The two may be in different media, so a weight is judged and handed over as it would be in air.
    """
    is_in_pile = _is_in_pile(features, tree)
    weight_in_air = weaker.weight * ior_of(materials, weaker.ray.medium) ** 2
    strength = max_component(weight_in_air) * qd.select(is_in_pile, _GAIN_IN_A_PILE, 1.0)
    merged_below = qd.select(is_first, NEGLIGIBLE_WEIGHT, settings.merged_below)
    most_pending = qd.select(is_in_pile, STACK_DEPTH, _MOST_PENDING)

    if strength > merged_below and stack.size < most_pending:
        _straighten_if_weak(settings, weaker, strength, is_first, is_liquid_dense)
        # The stack keeps neither a hit on a coat, nor the `entry_normal` into a dense liquid.
        can_wait = bsdf.has_transmission and not (is_liquid_dense and stronger.ray.medium == LIQUID)
        if is_in_pile and can_wait and settings.wants_radiance:
            _let_stronger_wait(tree, stack.size, stronger, weaker)
        _push_branch(stack, weaker)
    else:
        stronger.weight += weight_in_air / ior_of(materials, stronger.ray.medium) ** 2
        stronger.link |= MERGED


@func
def split_branch(
    materials: Materials,
    features: Static,
    settings: WhittedSettings,
    is_liquid_dense: int,
    tree: InOut[RayTree],
    stack: InOut[BranchStack],
    branch: InOut[Branch],
    hit: Hit,
    bsdf: BSDF,
    lobes: Lobes,
) -> None:
    """Turn `branch` into one way on from a hit, usually the stronger, and push the other.

    Under a coat, `branch` stays as it is to be shaded there, less what the coat reflects.
    """
    is_first = is_first_segment(settings, branch)
    link = LINK_STEP * tree.segments
    reflection = _child(
        branch, hit, reflected_ray(branch.ray, hit, bsdf, lobes), reflected_weight(lobes), link
    )
    transmission = _child(
        branch,
        hit,
        transmitted_ray(hit, bsdf, lobes),
        transmitted_weight(bsdf, lobes),
        link + TRANSMITTED,
    )
    if is_rough_in_air(branch.ray, bsdf):  # its highlights have counted the lights
        reflection.sky_part = AMBIENT

    weaker = reflection
    if bsdf.has_diffuse:
        branch.weight *= 1.0 - lobes.reflectance
    elif lobes.reflectance < 0.5:
        branch = transmission
        if qd.static(features.has_glass):
            _count_glass_face(tree, hit, bsdf)
    else:
        branch = reflection
        weaker = transmission
        # The strongest branch has the first claim on the free reflections.
        may_be_free = branch.blur == 0.0 and tree.strongest_waits_at == _NOWHERE
        if lobes.reflectance == 1.0 and may_be_free:
            _refund_total_reflection(features, tree, branch)

    _push_or_merge(
        materials, features, settings, is_first, is_liquid_dense, bsdf, tree, stack, branch, weaker
    )
