"""The liquid's optics: `[material]`, and the material of a source that has one of its own."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from volfluid.scene.tables.fields import Colour, Number, Positive, Rgb, SceneTable, Stage

_Liquids = Literal[
    "water", "pure-water", "sea", "murky", "honey", "oil", "wine", "milk", "coffee", "juice",
    "chocolate", "clear",
]  # fmt: skip


class OpticsTable(SceneTable):
    """`[material]`: the liquid's optics."""

    preset: Literal[_Liquids, "smoke"] = "water"
    """Supplies `ior`, `absorption` and `scattering`. `water`, `murky` and `smoke` suit the
    scene's size. `smoke` has no surface, and is the default where there is `[smoke]`."""
    ior: Annotated[Number, Field(ge=1, le=3)] | None = None
    """The index of refraction."""
    absorption: Rgb | None = None
    """The absorption coefficient: per metre, linear RGB."""
    color: Colour | None = None
    """What absorption leaves of white light after `depth`, in place of `absorption`."""
    depth: Positive | None = None
    """In metres, for `color`. By default it is a third of the scene's size."""
    scattering: Rgb | None = None
    """The scattering coefficient: per metre, linear RGB. `particles` leaves it out."""
    anisotropy: Annotated[Number, Field(ge=-0.95, le=0.95)] = 0.5
    """The mean cosine of the Henyey-Greenstein phase function: above 0, light scatters forward."""

    @model_validator(mode="after")
    def _absorbs_one_way(self) -> Self:
        if self.color is not None and self.absorption is not None:
            raise ValueError("expected color or absorption, not both; remove one")
        if self.depth is not None and self.color is None:
            raise ValueError("depth needs the color that is left there; add it")
        return self

    @property
    def has_surface(self) -> bool:
        """Whether the volume is a liquid with a surface, and not a density that fades out."""
        return self.preset != "smoke"


class SourceOpticsTable(SceneTable):
    """The material of one source or phase. Its index and its anisotropy are `[material]`'s."""

    preset: Annotated[_Liquids, Stage.RENDER] = "water"
    """As `material.preset`."""
    absorption: Annotated[Rgb | None, Stage.RENDER] = None
    """As `material.absorption`."""
    color: Annotated[Colour | None, Stage.RENDER] = None
    """As `material.color`."""
    depth: Annotated[Positive | None, Stage.RENDER] = None
    """In metres, for `color` and presets that suit the scene. By default a third of its size."""
    scattering: Annotated[Rgb | None, Stage.RENDER] = None
    """As `material.scattering`."""

    @model_validator(mode="after")
    def _absorbs_one_way(self) -> Self:
        if self.color is not None and self.absorption is not None:
            raise ValueError("expected color or absorption, not both; remove one")
        return self


def _preset_or_table(value: Any) -> Any:
    """Take a preset's name for a table, and refuse the keys that only `[material]` has."""
    if isinstance(value, str):
        return {"preset": value}
    for shared in ("anisotropy", "ior"):
        if isinstance(value, dict) and shared in value:
            raise ValueError(f"all liquids share one {shared}; set it in [material]")
    return value


SourceMaterial = Annotated[SourceOpticsTable | None, BeforeValidator(_preset_or_table)]
