"""What a scene holds, as the flags that its kernels are compiled for.

A kernel takes them as `features: Static`, and puts the code for a feature under
`if qd.static(features.has_glass)`. So a scene pays only for what it has. Each combination is
compiled anew, so the caller masks out the flags that a kernel does not depend on.
"""

import enum


class Features(enum.Flag):
    """The compile-time flags of a world."""

    NONE = 0

    # The liquid's surface. At most one of these two is set.
    MARCHED = enum.auto()  # the level set of a volume
    TRIANGLES = enum.auto()

    MESHES = enum.auto()  # solids that are triangle meshes, or dissolve cubes
    SOLID_TREE = enum.auto()  # so many solids that they have a BVH
    PLATE = enum.auto()  # a photograph as the background

    # Specular solids. Without its flag, glass is invisible, and the others are drawn as diffuse.
    # `bsdfs.dispatch` compiles each kind of BSDF under the flag that suits its lobes.
    GLASS = enum.auto()  # which reflects and transmits
    METAL = enum.auto()  # which only reflects
    COAT = enum.auto()  # a reflecting layer over a diffuse base
    ROUGHNESS = enum.auto()  # on any of these three

    WHITEWATER = enum.auto()
    SCATTERING = enum.auto()  # in the liquid, or in any part of a mixture
    MIXTURE = enum.auto()  # the liquid's coefficients vary from place to place

    # Masks.
    SURFACE = MARCHED | TRIANGLES
    SOLIDS = MESHES | SOLID_TREE  # all that a ray depends on if it sees only opaque solids
    SPECULAR_SOLIDS = GLASS | METAL | COAT | ROUGHNESS
    MEDIA = WHITEWATER | SCATTERING | MIXTURE

    @property
    def surface(self) -> "Features":
        """The kind of the liquid's surface: MARCHED, TRIANGLES or NONE."""
        return self & Features.SURFACE

    @property
    def has_liquid(self) -> bool:
        return bool(self.surface)

    @property
    def is_marched(self) -> bool:
        return Features.MARCHED in self

    @property
    def has_meshes(self) -> bool:
        return Features.MESHES in self

    @property
    def has_solid_tree(self) -> bool:
        return Features.SOLID_TREE in self

    @property
    def has_plate(self) -> bool:
        return Features.PLATE in self

    @property
    def has_glass(self) -> bool:
        return Features.GLASS in self

    @property
    def has_roughness(self) -> bool:
        return Features.ROUGHNESS in self

    @property
    def has_specular_solids(self) -> bool:
        return bool(self & Features.SPECULAR_SOLIDS)

    @property
    def has_media(self) -> bool:
        return bool(self & Features.MEDIA)

    @property
    def has_whitewater(self) -> bool:
        return Features.WHITEWATER in self

    @property
    def has_scattering(self) -> bool:
        return Features.SCATTERING in self

    @property
    def has_mixture(self) -> bool:
        return Features.MIXTURE in self


def combinations_to_check(mask: Features) -> tuple[Features, ...]:
    """Return a few combinations of the flags in `mask`, for `@kernel(features=...)`.

    The CUDA check compiles these. Each flag is on in one and off in another, and the fullest comes
    last. If `mask` has a kind of surface, every combination has one.
    """
    others = mask & ~Features.SURFACE
    surfaces = list(mask.surface) or [Features.NONE]
    combinations = [surfaces[0], *(surface | others for surface in reversed(surfaces))]
    return tuple(dict.fromkeys(combinations))
